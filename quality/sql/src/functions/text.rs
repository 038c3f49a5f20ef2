//! Values as text, and functions of text that DataFusion lacks.

use serde::de::IgnoredAny;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int64Type};
use icegauge_common::value::{Value, nearest_type, plain_column};
use icegauge_common::{Context, Error, Result};
use regex::Regex;

use super::{Arguments, Function, Types, try_convert};
use crate::types::{self, is_time};

pub(super) const ALL: &[Function] = &[
    Function { name: "regexp_extract", parameters: "text, pattern, group", returns: extract_type, run: extract },
    Function {
        name: "json_or_null",
        parameters: "text",
        returns: |types| Ok(matches!(types.of[..], [DataType::Utf8 | DataType::Null]).then_some(DataType::Utf8)),
        run: json_or_null,
    },
    Function {
        name: "octet_length",
        parameters: "text or bytes",
        returns: |types| {
            Ok(matches!(types.of[..], [DataType::Utf8 | DataType::Binary | DataType::Null]).then_some(DataType::Int32))
        },
        run: |call| Ok(arrow::compute::kernels::length::length(&call.array(0, &DataType::Binary)?)?),
    },
];

/// As PostgreSQL and DuckDB print them.
pub(super) fn print(array: &ArrayRef) -> Result<ArrayRef> {
    let texts: StringArray = match array.data_type() {
        DataType::Float32 => array.as_primitive::<Float32Type>().iter().map(|value| value.map(float)).collect(),
        DataType::Float64 => array.as_primitive::<Float64Type>().iter().map(|value| value.map(float)).collect(),
        DataType::FixedSizeBinary(16) => {
            let uuids = array.as_fixed_size_binary().iter().map(|bytes| uuid::Uuid::from_slice(bytes?).ok());
            uuids.map(|uuid| uuid.map(|uuid| uuid.to_string())).collect()
        }
        ty if is_time(ty) || matches!(ty, DataType::Timestamp(..)) => {
            let array = try_convert(array, &types::plain(ty))?;
            let ty = nearest_type(array.data_type());
            let text = |row: usize| clock_text(&Value::from_array(&array, row, &ty).to_text(&ty));
            (0..array.len()).map(|row| array.is_valid(row).then(|| text(row))).collect()
        }
        ty if ty.is_nested() => {
            let (array, ty) = plain_column(array)?;
            let text = |row: usize| Value::from_array(&array, row, &ty).to_whole_json(&ty).to_string();
            (0..array.len()).map(|row| array.is_valid(row).then(|| text(row))).collect()
        }
        _ => return Ok(cast(array, &DataType::Utf8)?),
    };
    Ok(Arc::new(texts))
}

fn float(value: impl std::fmt::Debug) -> String {
    let text = format!("{value:?}").to_lowercase();
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}

/// From ISO 8601 to a space before the time, no zeros at the end of a fraction, and a zone in hours.
fn clock_text(iso: &str) -> String {
    let (time, zone) = iso.strip_suffix("+00:00").map_or((iso, ""), |time| (time, "+00"));
    let time = if time.contains('.') { time.trim_end_matches('0') } else { time };
    time.trim_start_matches('+').replace('T', " ") + zone
}

/// The functions that look into JSON stop at what they seek, and would find it in a text that is cut short.
fn json_or_null(call: &Arguments) -> Result<ArrayRef> {
    let texts = call.array(0, &DataType::Utf8)?;
    let is_broken = |text: Option<&str>| text.map(|text| serde_json::from_str::<IgnoredAny>(text).is_err());
    Ok(nullif(&texts, &texts.as_string::<i32>().iter().map(is_broken).collect())?)
}

fn extract_type(types: &Types) -> Result<Option<DataType>> {
    let [DataType::Utf8 | DataType::Null, _, group] = &types.of[..] else { return Ok(None) };
    Regex::new(types.text(1)?).map_err(Error::caused_by)?;
    Ok(group.is_integer().then_some(DataType::Utf8))
}

fn extract(call: &Arguments) -> Result<ArrayRef> {
    let regex = Regex::new(&call.text(1)?).map_err(Error::caused_by)?;
    let texts = call.array(0, &DataType::Utf8)?;
    let groups = call.array(2, &DataType::Int64)?;
    let mut found = regex.capture_locations();
    let pairs = texts.as_string::<i32>().iter().zip(groups.as_primitive::<Int64Type>());
    let extracted = pairs.map(|(text, group)| {
        let Some((text, group)) = text.zip(group) else { return Ok(None) };
        let index = usize::try_from(group).ok().filter(|index| *index < regex.captures_len());
        let index = index.context(|| format!("the pattern of `regexp_extract` has no group {group}"))?;
        let span = regex.captures_read(&mut found, text).and_then(|_| found.get(index));
        Ok(Some(span.map_or("", |(start, end)| &text[start..end])))
    });
    Ok(Arc::new(extracted.collect::<Result<StringArray>>()?))
}
