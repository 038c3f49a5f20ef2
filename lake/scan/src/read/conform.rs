//! From an array as a file stores it to the [`faithful`] form of the table's type. What cannot be converted is an
//! error, and never a null.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Decimal128Array, FixedSizeBinaryArray, Int64Array, ListArray, MapArray,
    StructArray, make_array, new_null_array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, FieldRef, Int64Type, TimeUnit};
use icegauge_common::schema::{Field, Type};
use icegauge_common::value::{Value, ticks_per_day, unscaled};
use icegauge_common::{Context, Error, Result};
use parquet::variant::{VariantArray, unshred_variant};

use super::projection::{Origin, Projected};
use super::{Values, faithful};
use crate::guard::guarded;

pub(super) fn column(array: &ArrayRef, column: &Projected) -> Result<Values> {
    conform(array, Some(&column.origin), &column.field, &faithful::data_type(&column.field.ty)).map(Values::Plain)
}

/// An array of one partition value or default.
pub(super) fn single(value: &Value, field: &Field) -> Result<ArrayRef> {
    from_normal(&Value::to_array(&[value], &field.ty)?, field)
}

/// Of an array in the form that [`Type::to_arrow`] gives.
pub(super) fn from_normal(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    conform(array, None, field, &faithful::data_type(&field.ty))
}

/// Without an origin, the array has the table's fields in their order.
fn conform(array: &ArrayRef, origin: Option<&Origin>, field: &Field, wanted: &DataType) -> Result<ArrayRef> {
    if let Some(Origin::Constant(value)) = origin {
        return Values::constant(value, field, array.len())?.to_array();
    }
    let child = |array: &ArrayRef, index: usize, wanted: &FieldRef| {
        conform(array, origin.map(|origin| &origin.children()[index]), &field.ty.children()[index], wanted.data_type())
    };
    match (&field.ty, wanted, array.data_type()) {
        (_, _, DataType::Null) => Ok(new_null_array(wanted, array.len())),
        (Type::Struct(_), DataType::Struct(fields), DataType::Struct(stored_fields)) => {
            let stored = array.as_struct();
            let by_name: HashMap<&str, &ArrayRef> =
                stored_fields.iter().map(|field| field.name().as_str()).zip(stored.columns()).rev().collect();
            let member = |(index, wanted): (usize, &FieldRef)| {
                let source = match origin.map(|origin| &origin.children()[index]) {
                    Some(Origin::Read { name, .. }) => by_name.get(name.as_str()).context(|| "a member is missing")?,
                    Some(Origin::Constant(_)) => array,
                    None => stored.column(index),
                };
                null_under(child(source, index, wanted)?, array.nulls())
            };
            let members = fields.iter().enumerate().map(member).collect::<Result<_>>()?;
            Ok(Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                members,
                array.nulls().cloned(),
                array.len(),
            )?))
        }
        (Type::Variant, DataType::Struct(fields), DataType::Struct(_)) => {
            let whole = unshredded(array.as_struct()).context(|| format!("field `{}`", field.name))?;
            let members = fields.iter().map(|field| match whole.column_by_name(field.name()) {
                Some(bytes) => primitive(bytes.clone(), &Type::Binary),
                None => Ok(new_null_array(&DataType::Binary, array.len())),
            });
            Ok(Arc::new(StructArray::try_new(fields.clone(), members.collect::<Result<_>>()?, array.nulls().cloned())?))
        }
        (Type::List(_), DataType::List(_), DataType::List(_))
        | (Type::Map(_), DataType::Map(..), DataType::Map(..)) => with_items(array, wanted, child),
        _ => primitive(array.clone(), &field.ty).context(|| format!("field `{}`", field.name)),
    }
}

/// A list or a map as the type `wanted`, with its elements, or its keys and values, converted.
pub(crate) fn with_items(
    array: &ArrayRef,
    wanted: &DataType,
    mut convert: impl FnMut(&ArrayRef, usize, &FieldRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    match wanted {
        DataType::List(element) => {
            let list = array.as_list::<i32>();
            let elements = convert(list.values(), 0, element)?;
            Ok(Arc::new(ListArray::try_new(element.clone(), list.offsets().clone(), elements, nulls)?))
        }
        DataType::Map(entries, _) => {
            let DataType::Struct(pair) = entries.data_type() else { unreachable!("a map's entries are structs") };
            let map = array.as_map();
            let columns = vec![convert(map.keys(), 0, &pair[0])?, convert(map.values(), 1, &pair[1])?];
            let pairs = StructArray::try_new(pair.clone(), columns, None)?;
            Ok(Arc::new(MapArray::try_new(entries.clone(), map.offsets().clone(), pairs, nulls, false)?))
        }
        _ => unreachable!("only lists and maps have items"),
    }
}

/// A shredded variant keeps some of its value in typed columns. The library's messages could quote that value.
fn unshredded(stored: &StructArray) -> Result<StructArray> {
    if stored.column_by_name("typed_value").is_none() {
        return Ok(stored.clone());
    }
    guarded(|| {
        let whole = VariantArray::try_new(stored).and_then(|shredded| unshred_variant(&shredded));
        whole
            .map(VariantArray::into_inner)
            .map_err(|_| Error::new("its shredded variants are not as the spec has them"))
    })
}

/// A member of a null struct is null. Arrow allows any value there, and SQL would read it.
fn null_under(member: ArrayRef, parent: Option<&NullBuffer>) -> Result<ArrayRef> {
    let is_covered = |parent: &NullBuffer| member.nulls().map_or(parent.null_count() == 0, |own| own.contains(parent));
    if parent.is_none_or(is_covered) || *member.data_type() == DataType::Null {
        return Ok(member);
    }
    let nulls = NullBuffer::union(parent, member.nulls());
    let Some(inner) = member.as_struct_opt() else {
        return Ok(make_array(member.to_data().into_builder().nulls(nulls).build()?));
    };
    let columns =
        inner.columns().iter().map(|column| null_under(column.clone(), nulls.as_ref())).collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new_with_length(inner.fields().clone(), columns, nulls, inner.len())?))
}

/// Integers and bytes that a file does not annotate are taken to be in the table's unit or scale.
pub(super) fn primitive(array: ArrayRef, ty: &Type) -> Result<ArrayRef> {
    use DataType::{
        Binary, BinaryView, Date32, FixedSizeBinary, Float32, Int32, Int64, Time32, Time64, Timestamp, Utf8,
    };
    let stored = array.data_type().clone();
    let wanted = faithful::data_type(ty);
    Ok(match (ty, &stored) {
        _ if stored == wanted => array,
        (Type::Double, Float32) | (Type::Float | Type::Double, DataType::Float16) => checked_cast(&array, &wanted)?,
        (Type::Uuid, Utf8 | Binary | FixedSizeBinary(_)) => uuids(checked_cast(&array, &Binary)?.as_binary())?,
        (Type::Int | Type::Long, _) if stored.is_integer() => checked_cast(&array, &wanted)?,
        (Type::Date, Int32) | (Type::Time | Type::Timestamp { .. }, Int64) | (Type::Int, Date32) => {
            retag(&array, wanted)?
        }
        (Type::Time, Time32(unit) | Time64(unit)) | (Type::Timestamp { .. }, Timestamp(unit, _)) => {
            rescale(&array, per_day(*unit), ty)?
        }
        (Type::Timestamp { .. }, Date32) => rescale(&array, 1, ty)?,
        (Type::Decimal { scale, .. }, _) => {
            Arc::new(decimals(&array, *scale)?.context(|| mismatch(&stored, ty))?.with_data_type(wanted))
        }
        (
            Type::String | Type::Binary | Type::Fixed(_) | Type::Spatial(_),
            Utf8 | Binary | BinaryView | FixedSizeBinary(_),
        ) => checked_cast(&checked_cast(&array, &Binary)?, &wanted)?,
        _ => return Err(Error::new(mismatch(&stored, ty))),
    })
}

/// The same field with each of its primitive types replaced, in order: how a decoder is asked for another form.
pub(super) fn with_leaves(field: &FieldRef, replace: &mut dyn FnMut(&DataType) -> DataType) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| with_leaves(field, replace)).collect()),
        DataType::List(element) => DataType::List(with_leaves(element, replace)),
        DataType::Map(entries, sorted) => DataType::Map(with_leaves(entries, replace), *sorted),
        leaf => replace(leaf),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

fn mismatch(stored: &DataType, ty: &Type) -> String {
    format!("it is stored as {stored}, which cannot be read as {ty}")
}

pub(super) fn out_of_range() -> Error {
    Error::new("a value is out of its type's range")
}

/// Arrow's own message would quote the value, which may be a redacted one.
fn checked_cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() }).map_err(|_| out_of_range())
}

/// The same bytes as another type of the same width.
pub(super) fn retag(array: &dyn Array, data_type: DataType) -> Result<ArrayRef> {
    Ok(make_array(array.to_data().into_builder().data_type(data_type).build()?))
}

fn per_day(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 86_400,
        TimeUnit::Millisecond => 86_400_000,
        _ => ticks_per_day(unit == TimeUnit::Nanosecond),
    }
}

/// A finer unit is rounded down, also before 1970.
fn rescale(array: &ArrayRef, stored_per_day: i64, ty: &Type) -> Result<ArrayRef> {
    let wanted_per_day = ticks_per_day(matches!(ty, Type::Timestamp { nanos: true, .. }));
    let narrow = array.data_type().primitive_width() == Some(4);
    let ticks = if narrow {
        checked_cast(&retag(array, DataType::Int32)?, &DataType::Int64)?
    } else {
        retag(array, DataType::Int64)?
    };
    let ticks = ticks.as_primitive::<Int64Type>();
    let scaled: Int64Array = match (wanted_per_day / stored_per_day, stored_per_day / wanted_per_day) {
        (1, _) => ticks.clone(),
        (0, divisor) => ticks.unary(|n| n.div_euclid(divisor)),
        (factor, _) => ticks.try_unary(|n| n.checked_mul(factor).ok_or_else(out_of_range))?,
    };
    retag(&scaled, ty.to_arrow())
}

fn decimals(array: &ArrayRef, scale: u8) -> Result<Option<Decimal128Array>> {
    let nulls = array.nulls().cloned();
    Ok(Some(match *array.data_type() {
        DataType::Decimal128(_, stored) if stored == scale as i8 => array.as_primitive().clone(),
        DataType::Decimal32(_, stored)
        | DataType::Decimal64(_, stored)
        | DataType::Decimal128(_, stored)
        | DataType::Decimal256(_, stored)
            if stored <= scale as i8 =>
        {
            checked_cast(array, &DataType::Decimal128(38, scale as i8))?.as_primitive().clone()
        }
        DataType::UInt64 if scale == 0 => checked_cast(array, &DataType::Decimal128(38, 0))?.as_primitive().clone(),
        DataType::Int32 | DataType::Int64 => {
            checked_cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().unary(i128::from)
        }
        DataType::FixedSizeBinary(width @ 1..=16) => {
            let bytes = array.as_fixed_size_binary().value_data();
            let width = width as usize;
            // Sixteen bytes are loaded whatever the width, and the shift drops those of the next values.
            let value = |start: usize| match bytes[start..].first_chunk() {
                Some(wide) => i128::from_be_bytes(*wide) >> (128 - 8 * width),
                None => unscaled(&bytes[start..start + width]).unwrap_or(0),
            };
            Decimal128Array::new((0..array.len()).map(|index| value(index * width)).collect(), nulls)
        }
        DataType::Binary | DataType::FixedSizeBinary(_) => {
            let bytes = checked_cast(array, &DataType::Binary)?;
            let values =
                bytes.as_binary::<i32>().iter().map(|b| b.map(|b| unscaled(b).ok_or_else(out_of_range)).transpose());
            values.collect::<Result<_>>()?
        }
        _ => return Ok(None),
    }))
}

/// Some writers store a UUID as its text.
fn uuids(stored: &BinaryArray) -> Result<ArrayRef> {
    let parse = |bytes| uuid::Uuid::from_slice(bytes).or_else(|_| uuid::Uuid::try_parse_ascii(bytes));
    let mut bytes = Vec::with_capacity(16 * stored.len());
    for value in stored {
        let uuid = value.map(parse).transpose().map_err(|_| Error::new("a value is no UUID"))?;
        bytes.extend_from_slice(uuid.unwrap_or_default().as_bytes());
    }
    Ok(Arc::new(FixedSizeBinaryArray::try_new(16, bytes.into(), stored.nulls().cloned())?))
}

#[cfg(test)]
mod tests {
    use arrow::array::{Date32Array, Int32Array, TimestampNanosecondArray};

    use super::*;

    fn texts(array: impl Array + 'static, ty: &str) -> Result<Vec<String>> {
        let ty = ty.parse().unwrap();
        let array = primitive(Arc::new(array), &ty)?;
        Ok((0..array.len()).map(|row| Value::from_array(&array, row, &ty).to_text(&ty)).collect())
    }

    #[test]
    fn every_encoding_of_a_decimal_gives_the_same_values() {
        let values = [-129i32, 0, 70000, -1, 5, 6];
        let bytes = values.map(|value| value.to_be_bytes()[1..].to_vec());
        let expected = ["-1.29", "0.00", "700.00", "-0.01", "0.05", "0.06"];
        assert_eq!(texts(Int32Array::from(values.to_vec()), "decimal(20,2)").unwrap(), expected);
        assert_eq!(
            texts(FixedSizeBinaryArray::try_from_iter(bytes.iter()).unwrap(), "decimal(9,2)").unwrap(),
            expected
        );
        assert_eq!(texts(BinaryArray::from_iter_values(&bytes), "decimal(9,2)").unwrap(), expected);
    }

    #[test]
    fn members_of_a_null_struct_are_null_at_every_depth() {
        let inner = StructArray::try_from(vec![("a", Arc::new(Int32Array::from(vec![1, 2])) as ArrayRef)]).unwrap();
        let masked = null_under(Arc::new(inner), Some(&NullBuffer::from(vec![true, false]))).unwrap();
        assert_eq!(masked.as_struct().column(0).as_primitive(), &Int32Array::from(vec![Some(1), None]));
    }

    #[test]
    fn times_take_the_tables_unit() {
        assert_eq!(
            texts(TimestampNanosecondArray::from(vec![-1]), "timestamp").unwrap(),
            ["1969-12-31T23:59:59.999999"]
        );
        assert_eq!(texts(Date32Array::from(vec![1]), "timestamp_ns").unwrap(), ["1970-01-02T00:00:00"]);
    }

    #[test]
    fn what_does_not_fit_is_an_error_and_no_null() {
        assert_eq!(texts(Int64Array::from(vec![1 << 40]), "int").unwrap_err(), out_of_range());
        let message = texts(Int32Array::from(vec![1]), "string").unwrap_err().message;
        assert_eq!(message, "it is stored as Int32, which cannot be read as string");
    }
}
