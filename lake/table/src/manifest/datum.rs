//! Single values of a manifest, any of which may be optional.

use arrow::datatypes::TimeUnit;
use icegauge_common::schema::{FieldId, Type};
use icegauge_common::value::{Value, ticks_per_day};
use icegauge_common::{Context, Error, Result};

use crate::avro::{AvroField, AvroType, Cursor, Logical};

/// The id of each field of a record. One that has none is known by its name in the spec.
pub(super) fn ids(fields: &[AvroField], names: &[(FieldId, &str)]) -> Vec<FieldId> {
    let by_name = |field: &AvroField| names.iter().find(|(_, name)| *name == field.name).map(|(id, _)| *id);
    fields.iter().map(|field| field.id.or_else(|| by_name(field)).unwrap_or(-1)).collect()
}

pub(super) fn long(cursor: &mut Cursor, ty: &AvroType) -> Result<Option<i64>> {
    match cursor.branch(ty)? {
        AvroType::Null => Ok(None),
        AvroType::Int(_) | AvroType::Long(_) => cursor.long().map(Some),
        AvroType::Boolean => Ok(Some(cursor.take(1)?[0].into())),
        _ => Err(Error::new("a field that should be a number is not")),
    }
}

pub(super) fn count(cursor: &mut Cursor, ty: &AvroType) -> Result<Option<u64>> {
    Ok(long(cursor, ty)?.and_then(|count| count.try_into().ok()))
}

pub(super) fn bytes<'a>(cursor: &mut Cursor<'a>, ty: &AvroType) -> Result<Option<&'a [u8]>> {
    match cursor.branch(ty)? {
        AvroType::Null => Ok(None),
        AvroType::Bytes(_) | AvroType::String => cursor.bytes().map(Some),
        AvroType::Fixed(length, _) => cursor.take(*length).map(Some),
        _ => Err(Error::new("a field that should be text or bytes is not")),
    }
}

pub(super) fn text<'a>(cursor: &mut Cursor<'a>, ty: &AvroType) -> Result<Option<&'a str>> {
    bytes(cursor, ty)?.map(str::from_utf8).transpose().context(|| "a path or a name is not UTF-8")
}

/// Calls `read` with the fields of each item of an array or a map. An array of plain values has one field.
pub(super) fn each<'a>(
    cursor: &mut Cursor<'a>,
    ty: &AvroType,
    mut read: impl FnMut(&mut Cursor<'a>, &[AvroField]) -> Result<()>,
) -> Result<()> {
    match cursor.branch(ty)? {
        AvroType::Null => Ok(()),
        AvroType::Map(entry) => cursor.items(|cursor| read(cursor, entry.as_slice())),
        AvroType::Array(element) if element.ty.fields().is_empty() => {
            cursor.items(|cursor| read(cursor, std::slice::from_ref(element)))
        }
        AvroType::Array(element) => cursor.items(|cursor| match cursor.branch(&element.ty)? {
            AvroType::Null => Ok(()),
            record => read(cursor, record.fields()),
        }),
        _ => Err(Error::new("a field that should be a list is not")),
    }
}

/// A partition value as the table's type. It may become a column's value, so one that does not fit is an error.
pub(super) fn partition_value(cursor: &mut Cursor, written: &AvroType, ty: &Type) -> Result<Value> {
    let written = cursor.branch(written)?;
    let value = match (written, ty) {
        (AvroType::Null, _) => Some(Value::Null),
        (_, Type::Unknown) => Some(Value::Bytes(cursor.raw(written)?.to_vec())),
        (AvroType::Boolean, Type::Boolean) => Some(Value::Bool(cursor.take(1)?[0] != 0)),
        (AvroType::Int(logical) | AvroType::Long(logical), _) => integer(cursor.long()?, *logical, ty),
        (AvroType::Float | AvroType::Double, Type::Float | Type::Double) => {
            Value::from_binary(cursor.raw(written)?, ty)
        }
        (AvroType::String, _) => Value::try_parse(cursor.string()?, ty),
        (AvroType::Bytes(_) | AvroType::Fixed(..), _) => {
            bytes(cursor, written)?.and_then(|b| Value::from_binary(b, ty))
        }
        _ => None,
    };
    value.context(|| format!("a partition value is no {ty}"))
}

fn integer(value: i64, logical: Logical, ty: &Type) -> Option<Value> {
    let written_per_day = match logical {
        Logical::Date => Some(1),
        Logical::Time(TimeUnit::Millisecond) | Logical::Timestamp { unit: TimeUnit::Millisecond, .. } => {
            Some(86_400_000)
        }
        Logical::Time(unit) | Logical::Timestamp { unit, .. } => Some(ticks_per_day(unit == TimeUnit::Nanosecond)),
        _ => None,
    };
    let per_day = match ty {
        Type::Int | Type::Long | Type::Date => return Some(Value::Int(value)),
        Type::Time => ticks_per_day(false),
        Type::Timestamp { nanos, .. } => ticks_per_day(*nanos),
        _ => return None,
    };
    let ticks = (i128::from(value) * i128::from(per_day)).div_euclid(written_per_day.unwrap_or(per_day).into());
    ticks.try_into().ok().map(Value::Int)
}
