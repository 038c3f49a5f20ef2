//! The survey of a JSON Lines file, which has one object on each line.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, stream};
use icegauge_common::Result;
use icegauge_common::schema::{Field, Type};
use icegauge_storage::File;
use icegauge_table::files::{Compression, Text};
use serde_json::Value as Json;

use super::infer::{Seen, common_type, type_of};
use super::pieces;
use super::survey::{self, Blocks, Fault, Part};
use crate::read::Description;
use crate::read::describe::{decimal, list};

const BOM: &[u8] = "\u{feff}".as_bytes();
/// Of one object. Keys that are really values would make a column each.
const MAX_MEMBERS: usize = 10_000;

/// What the rows of a block hold.
#[derive(Default)]
struct Findings {
    /// The rows that made the block's type wider, with their lines. They alone can make the file's so.
    widening: Vec<(u64, Json)>,
    members: HashMap<String, Seen>,
}

/// Whether a `.json` file starts as JSON Lines do. It may be a table's metadata, which is one object.
pub(crate) async fn has_several_records(file: &File, size: u64, compression: Option<Compression>) -> Result<bool> {
    let start = pieces::read(file, size, compression).try_next().await?.unwrap_or_default();
    let mut lines = lines(start.strip_prefix(BOM).unwrap_or(&start)).map(|(_, line)| line);
    let first = lines.next().and_then(|line| serde_json::from_slice::<Json>(line).ok());
    Ok(first.is_some_and(|first| first.is_object() && first.get("format-version").is_none()) && lines.next().is_some())
}

/// Those that are not blank, each with its index among all.
pub(super) fn lines(bytes: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    (0..).zip(bytes.split(|byte| *byte == b'\n')).filter(|(_, line)| !line.iter().all(|byte| b" \t\r".contains(byte)))
}

pub(super) async fn describe(mut blocks: Blocks) -> Result<Description> {
    let mut first = blocks.try_next().await?.unwrap_or_default();
    let skipped =
        first.first_mut().filter(|part| part.starts_with(BOM)).map_or(0, |part| part.split_to(BOM.len()).len());
    let blocks = stream::iter([Ok(first)]).chain(blocks).boxed();
    let mut all = Type::Struct(Vec::new());
    let mut seen: HashMap<String, Seen> = HashMap::new();
    let absorb = |Part { found, .. }: Part<Findings>, first_line| {
        found.members.into_iter().for_each(|(name, part)| seen.entry(name).or_default().absorb(&part, first_line));
        let mut widen_by = |line, row| widen(&mut all, row).map_err(|cause| Fault { line, cause }.at(first_line));
        found.widening.iter().try_for_each(|(line, row)| widen_by(*line, row).map(drop))
    };
    let chunks = survey::walk(blocks, (skipped as u64, 1), survey_rows, absorb).await?;
    let fields = all.children().to_vec();
    let columns: Vec<String> = fields.iter().map(|field| field.name.clone()).collect();
    let seen = columns.iter().map(|name| seen.remove(name).unwrap_or_default()).collect();
    Ok(Description { fields, seen, text: Some(Text { columns, chunks, ..Text::default() }), ..Description::default() })
}

fn survey_rows(text: &str) -> Result<Part<Findings>, Fault> {
    let mut all = Type::Struct(Vec::new());
    let (mut rows, mut found) = (0, Findings::default());
    for (line, bytes) in lines(text.as_bytes()) {
        let row = object(bytes).map_err(|cause| Fault { line, cause })?;
        let is_widening = widen(&mut all, &row).map_err(|cause| Fault { line, cause })?;
        for (name, value) in row.as_object().into_iter().flatten() {
            if is_widening {
                found.members.entry(name.clone()).or_default();
            }
            if let Some(seen) = found.members.get_mut(name).filter(|_| !value.is_null()) {
                seen.count(value.as_str().filter(|text| !type_of(text).is_temporal()), line);
            }
        }
        found.widening.extend(is_widening.then_some((line, row)));
        rows += 1;
    }
    Ok(Part { bytes: text.len(), lines: text.matches('\n').count() as u64, rows, found })
}

/// The error follows `line N`.
fn object(line: &[u8]) -> Result<Json, String> {
    let cause = match serde_json::from_slice::<Json>(line) {
        Ok(row) if row.is_object() => return Ok(row),
        Err(error) if line.trim_ascii_start().starts_with(b"{") && !error.is_eof() => {
            format!("at its byte {} is something that JSON lacks, such as NaN or a stray comma", error.column())
        }
        _ => "each line must hold one, with no list or comment around them".to_owned(),
    };
    Err(format!("is not one whole JSON object; {cause}"))
}

/// Makes the type hold the value too, and says whether that changed it. The error follows `line N`.
fn widen(ty: &mut Type, value: &Json) -> Result<bool, String> {
    let scalar = match (value, &mut *ty) {
        (Json::Null, _) => return Ok(false),
        (Json::Object(_) | Json::Array(_), Type::Unknown) => {
            *ty = if value.is_object() { Type::Struct(Vec::new()) } else { list(Type::Unknown) };
            return widen(ty, value).map(|_| true);
        }
        (Json::Object(members), Type::Struct(fields)) => return widen_members(fields, members),
        (Json::Array(items), Type::List(element)) => {
            return items.iter().try_fold(false, |is_changed, item| Ok(is_changed | widen(&mut element.ty, item)?));
        }
        (Json::Object(_) | Json::Array(_), _) | (_, Type::Struct(_) | Type::List(_)) => {
            return Err("differs from an earlier one in whether a member is an object, a list or a plain value".into());
        }
        (_, Type::String) => return Ok(false),
        (Json::Bool(_), _) => Type::Boolean,
        (Json::Number(number), _) if number.is_i64() => Type::Long,
        (Json::Number(number), _) if number.is_u64() => decimal(38, 0),
        (Json::Number(_), _) => Type::Double,
        (Json::String(text), _) => Some(type_of(text)).filter(Type::is_temporal).unwrap_or(Type::String),
    };
    let wider = common_type(ty, &scalar);
    Ok(std::mem::replace(ty, wider) != *ty)
}

fn widen_members(fields: &mut Vec<Field>, members: &serde_json::Map<String, Json>) -> Result<bool, String> {
    let mut is_changed = false;
    let mut next = 0;
    for (name, value) in members {
        // Most rows have their members in one order.
        let index = match (next..fields.len()).chain(0..next).find(|index| fields[*index].name == *name) {
            Some(index) => index,
            None if fields.len() == MAX_MEMBERS => return Err("brings an object's keys to more than 10,000".into()),
            None => {
                is_changed = true;
                fields.push(Field::optional(0, name, Type::Unknown));
                fields.len() - 1
            }
        };
        is_changed |= widen(&mut fields[index].ty, value)?;
        next = index + 1;
    }
    Ok(is_changed)
}
