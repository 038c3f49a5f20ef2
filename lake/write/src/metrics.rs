//! The statistics that a manifest keeps of a file's columns, from its footer and as the table's settings allow.

use std::cmp::Ordering;
use std::collections::HashMap;

use icegauge_common::schema::{Column, FieldId, Type};
use icegauge_common::value::Value;
use icegauge_common::{Context, Result};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use crate::Layout;
use crate::files::ColumnMetrics;

const DEFAULT_WIDTH: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    None,
    Counts,
    /// Bounds of text and bytes are cut to this length.
    Bounds(usize),
}

/// `nans` has the counts of the top-level floats.
pub(crate) fn of_file(
    layout: &Layout,
    footer: &ParquetMetaData,
    nans: &HashMap<FieldId, u64>,
) -> Result<Vec<ColumnMetrics>> {
    let leaves = layout.schema.columns().into_iter().filter(|column| column.ty().children().is_empty());
    let mut all = Vec::new();
    for (index, column) in leaves.enumerate() {
        let (id, mode) = (column.field().id, mode(layout, &column, index)?);
        let chunks: Vec<&ColumnChunkMetaData> =
            footer.row_groups().iter().map(|row_group| row_group.column(index)).collect();
        let size = chunks.iter().map(|chunk| chunk.compressed_size() as u64).sum();
        let mut metrics = ColumnMetrics { id, size, ..ColumnMetrics::default() };
        // A footer counts an empty list as a null element.
        if mode != Mode::None && !column.is_element() {
            metrics.values = Some(chunks.iter().map(|chunk| chunk.num_values() as u64).sum());
            metrics.nulls = chunks.iter().map(|chunk| chunk.statistics()?.null_count_opt()).sum();
            metrics.nans = nans.get(&id).copied();
            if let Mode::Bounds(width) = mode
                && let Some((least, greatest)) = range(&chunks, column.ty())
            {
                metrics.lower = binary(&lower(least, column.ty(), width), column.ty());
                metrics.upper = upper(greatest, column.ty(), width).and_then(|bound| binary(&bound, column.ty()));
            }
        }
        all.push(metrics);
    }
    Ok(all)
}

/// A column that the table is sorted by has bounds unless its own setting says otherwise.
pub(crate) fn mode(layout: &Layout, column: &Column, index: usize) -> Result<Mode> {
    let read = |key: &str| {
        let parse = |text: String| {
            let text = text.to_lowercase();
            let width = || text.strip_prefix("truncate(")?.strip_suffix(')')?.parse().ok().filter(|width| *width > 0);
            let named = [("none", Mode::None), ("counts", Mode::Counts), ("full", Mode::Bounds(usize::MAX))];
            let mode =
                named.into_iter().find(|(name, _)| *name == text).map(|(_, mode)| mode).or(width().map(Mode::Bounds));
            mode.context(|| format!("the table's `{key}` cannot be `{text}`"))
        };
        layout.setting(key)?.map(parse).transpose()
    };
    if let Some(own) = read(&format!("write.metadata.metrics.column.{}", column.name()))? {
        return Ok(own);
    }
    let most_inferred = layout.setting("write.metadata.metrics.max-inferred-column-defaults")?.unwrap_or(100);
    let inferred = if index < most_inferred { Mode::Bounds(DEFAULT_WIDTH) } else { Mode::None };
    let is_sorted = layout.sort.iter().any(|part| part.source_id == column.field().id);
    Ok(match read("write.metadata.metrics.default")?.unwrap_or(inferred) {
        Mode::None | Mode::Counts if is_sorted => Mode::Bounds(DEFAULT_WIDTH),
        mode => mode,
    })
}

/// A row group's bounds hold even where the footer has cut them. `None` if one that has values has none.
fn range(chunks: &[&ColumnChunkMetaData], ty: &Type) -> Option<(Value, Value)> {
    let mut range: Option<(Value, Value)> = None;
    for chunk in chunks {
        let statistics = chunk.statistics()?;
        if statistics.null_count_opt() == Some(chunk.num_values() as u64) {
            continue;
        }
        // Parquet has the narrow decimals as little-endian integers, and the rest as Iceberg does.
        let decode = |bytes: &[u8]| match (ty, Value::from_binary(bytes, &Type::Long)) {
            (Type::Decimal { precision: ..=18, .. }, Some(Value::Int(unscaled))) => {
                Some(Value::Decimal(unscaled.into()))
            }
            _ => Value::from_binary(bytes, ty),
        };
        let (mut least, mut greatest) = (decode(statistics.min_bytes_opt()?)?, decode(statistics.max_bytes_opt()?)?);
        least.compare(&greatest)?;
        if let Some((so_far_least, so_far_greatest)) = range {
            least = if least.compare(&so_far_least)? == Ordering::Less { least } else { so_far_least };
            greatest =
                if greatest.compare(&so_far_greatest)? == Ordering::Greater { greatest } else { so_far_greatest };
        }
        range = Some((least, greatest));
    }
    range
}

fn lower(least: Value, ty: &Type, width: usize) -> Value {
    match (least, ty) {
        (Value::Text(text), Type::String) => Value::Text(text.chars().take(width).collect()),
        (Value::Bytes(bytes), Type::Binary) => Value::Bytes(bytes.into_iter().take(width).collect()),
        (least, _) => least,
    }
}

/// What is cut must be raised, and `None` is left if nothing of that length is greater.
fn upper(greatest: Value, ty: &Type, width: usize) -> Option<Value> {
    fn raised<T: Copy>(kept: Vec<T>, next: impl Fn(T) -> Option<T>) -> Option<Vec<T>> {
        let (at, last) = kept.iter().enumerate().rev().find_map(|(at, item)| Some((at, next(*item)?)))?;
        Some([&kept[..at], &[last]].concat())
    }
    match (greatest, ty) {
        (Value::Text(text), Type::String) if text.chars().count() > width => {
            let raised = raised(text.chars().take(width).collect(), |char| (char..=char::MAX).nth(1))?;
            Some(Value::Text(raised.into_iter().collect()))
        }
        (Value::Bytes(bytes), Type::Binary) if bytes.len() > width => {
            raised(bytes[..width].to_vec(), |byte| byte.checked_add(1)).map(Value::Bytes)
        }
        (greatest, _) => Some(greatest),
    }
}

/// Iceberg's binary form of a single value.
pub(crate) fn binary(value: &Value, ty: &Type) -> Option<Vec<u8>> {
    Some(match (value, ty) {
        (Value::Bool(truth), _) => vec![(*truth).into()],
        (Value::Int(number), Type::Int | Type::Date) => i32::try_from(*number).ok()?.to_le_bytes().to_vec(),
        (Value::Int(number), _) => number.to_le_bytes().to_vec(),
        (Value::Float(number), Type::Float) => (*number as f32).to_le_bytes().to_vec(),
        (Value::Float(number), _) => number.to_le_bytes().to_vec(),
        (Value::Decimal(unscaled), _) => unscaled.to_be_bytes().to_vec(),
        (Value::Text(text), Type::Uuid) => uuid::Uuid::try_parse(text).ok()?.as_bytes().to_vec(),
        (Value::Text(text), _) => text.as_bytes().to_vec(),
        (Value::Bytes(bytes), Type::Fixed(length)) => {
            Some(bytes.clone()).filter(|bytes| bytes.len() == *length as usize)?
        }
        (Value::Bytes(bytes), _) => bytes.clone(),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_that_is_cut_still_holds() {
        let cut = |text: &str| upper(Value::Text(text.into()), &Type::String, 2);
        assert_eq!(cut("ab"), Some(Value::Text("ab".into())));
        assert_eq!(cut("abc"), Some(Value::Text("ac".into())));
        assert_eq!(cut("a\u{d7ff}c"), Some(Value::Text("a\u{e000}".into())));
        assert_eq!(cut("a\u{10ffff}c"), Some(Value::Text("b".into())));
        assert_eq!(upper(Value::Bytes(vec![255, 255, 0]), &Type::Binary, 2), None);
        assert_eq!(lower(Value::Text("äöü".into()), &Type::String, 2), Value::Text("äö".into()));
    }
}
