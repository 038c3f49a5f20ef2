//! From text to the values of a type. Arrow's readers would cut digits off a decimal and the time off a date, so they
//! give only text.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, PrimitiveArray, StringArray, StructArray,
    new_empty_array,
};
use arrow::compute::kernels::cast_utils::{Parser, parse_decimal};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Field as ArrowField, Float64Type, Int32Type, Int64Type,
    TimestampMicrosecondType,
};
use icegauge_common::schema::{Field, Type};
use icegauge_common::value::Value;
use icegauge_common::{Error, Result};

use crate::read::with_items;

/// The field's form with text in the place of each plain value.
pub(super) fn as_text(field: &Field) -> ArrowField {
    let data_type = match &field.ty {
        Type::Struct(members) => DataType::Struct(members.iter().map(as_text).collect()),
        Type::List(element) => DataType::List(Arc::new(as_text(element))),
        Type::Map(entry) => {
            let pair = vec![as_text(&entry[0]).with_nullable(false), as_text(&entry[1])];
            DataType::Map(Arc::new(ArrowField::new_struct("entries", pair, false)), false)
        }
        _ => DataType::Utf8,
    };
    ArrowField::new(&field.name, data_type, true)
}

/// From text, or the form of [`as_text`], to that of [`Type::to_arrow`]. The error may quote a value.
pub(super) fn convert(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    let (children, wanted) = (field.ty.children(), field.ty.to_arrow());
    match (array.as_string_opt(), &wanted) {
        (Some(_), _) if field.ty == Type::String => Ok(array.clone()),
        (Some(texts), _) if children.is_empty() => primitive(texts, &field.ty),
        (Some(texts), _) => convert(&nested(texts, field)?, field),
        (None, DataType::Struct(fields)) => {
            let members = array.as_struct().columns().iter().zip(children);
            let members = members.map(|(member, child)| convert(member, child)).collect::<Result<_>>()?;
            Ok(Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                members,
                array.nulls().cloned(),
                array.len(),
            )?))
        }
        (None, _) => with_items(array, &wanted, |items, index, _| convert(items, &children[index])),
    }
}

/// In CSV, a struct, a list or a map is its JSON.
fn nested(texts: &StringArray, field: &Field) -> Result<ArrayRef> {
    let builder = arrow::json::ReaderBuilder::new_with_field(as_text(field)).with_coerce_primitive(true);
    // A member that the type lacks must not go unseen.
    let mut decoder = builder.with_strict_mode(true).with_batch_size(texts.len() + 1).build_decoder()?;
    for (text, rows) in texts.iter().zip(1..) {
        decoder.decode(text.unwrap_or("null").as_bytes())?;
        decoder.decode(b"\n")?;
        if decoder.len() != rows || decoder.has_partial_record() {
            return Err(misfit());
        }
    }
    Ok(decoder.flush()?.map_or_else(|| new_empty_array(as_text(field).data_type()), |batch| batch.column(0).clone()))
}

/// The usual types take a short cut for their usual spellings.
fn primitive(texts: &StringArray, ty: &Type) -> Result<ArrayRef> {
    let integer = |text: &str| if let Value::Int(value) = Value::try_parse(text, ty)? { Some(value) } else { None };
    match *ty {
        Type::Boolean => {
            let values = texts.iter().map(|text| text.map(|text| boolean(text).ok_or_else(misfit)).transpose());
            Ok(Arc::new(values.collect::<Result<BooleanArray>>()?))
        }
        Type::Int => {
            each::<Int32Type>(texts, ty, |text| Int32Type::parse(text).or_else(|| Some(integer(text)? as i32)))
        }
        Type::Long => each::<Int64Type>(texts, ty, |text| Int64Type::parse(text).or_else(|| integer(text))),
        Type::Double => each::<Float64Type>(texts, ty, |text| {
            let rare = || if let Value::Float(value) = Value::try_parse(text, ty)? { Some(value) } else { None };
            Float64Type::parse(text).filter(|value| value.is_finite()).or_else(rare)
        }),
        Type::Decimal { precision, scale } => each::<Decimal128Type>(texts, ty, |text| {
            let rare = || if let Value::Decimal(value) = Value::try_parse(text, ty)? { Some(value) } else { None };
            let usual =
                is_short_decimal(text, scale).then(|| parse_decimal::<Decimal128Type>(text, precision, scale as i8));
            usual.and_then(Result::ok).or_else(rare)
        }),
        Type::Date => each::<Date32Type>(texts, ty, |text| {
            let usual = (text.len() == 10).then(|| Date32Type::parse(text));
            usual.flatten().or_else(|| Some(integer(text)? as i32))
        }),
        Type::Timestamp { nanos: false, .. } => each::<TimestampMicrosecondType>(texts, ty, integer),
        _ => {
            let value = |text: Option<&str>| text.map_or(Some(Value::Null), |text| Value::try_parse(text, ty));
            let values: Vec<Value> = texts.iter().map(value).collect::<Option<_>>().ok_or_else(misfit)?;
            Value::to_array(&values.iter().collect::<Vec<_>>(), ty)
        }
    }
}

fn each<T: ArrowPrimitiveType>(
    texts: &StringArray,
    ty: &Type,
    parse: impl Fn(&str) -> Option<T::Native>,
) -> Result<ArrayRef> {
    let mut values = Vec::with_capacity(texts.len());
    for text in texts {
        values.push(text.map_or(Some(Default::default()), &parse).ok_or_else(misfit)?);
    }
    Ok(Arc::new(PrimitiveArray::<T>::new(values.into(), texts.nulls().cloned()).with_data_type(ty.to_arrow())))
}

/// Whether it is digits, with no more of them after its point than the scale keeps.
fn is_short_decimal(text: &str, scale: u8) -> bool {
    let unsigned = text.as_bytes().strip_prefix(b"-").unwrap_or(text.as_bytes());
    let whole = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let is_kept = |fraction: &[u8]| fraction.len() <= scale.into() && fraction.iter().all(u8::is_ascii_digit);
    (1..=38).contains(&whole) && (whole == unsigned.len() || unsigned[whole..].strip_prefix(b".").is_some_and(is_kept))
}

/// The short forms are those that databases export.
fn boolean(text: &str) -> Option<bool> {
    let is_any = |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(text.trim()));
    if is_any(["true", "t", "1"]) { Some(true) } else { is_any(["false", "f", "0"]).then_some(false) }
}

fn misfit() -> Error {
    Error::new("a value does not fit its type")
}
