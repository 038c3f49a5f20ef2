//! The number that a statistic takes of each value. A float becomes an integer that sorts as it does.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type};
use icegauge_common::schema::Type;
use icegauge_common::value::{Value, integers, natives, widen};
use icegauge_common::{Context, Result};
use icegauge_measure::groups::Quantity;
use icegauge_profile::is_blank;
use icegauge_scan::read::Values;
use xxhash_rust::xxh3::xxh3_128;

use crate::rules::{Memo, lengths};

/// For a value that lacks the quantity. No decimal is so small.
pub(super) const NONE: i128 = i128::MIN;

/// What it gives for a null means nothing.
pub(super) fn quantities(
    values: &Values,
    ty: &Type,
    quantity: Quantity,
    memo: &mut Memo<Vec<i128>>,
) -> Result<Vec<i128>> {
    match values {
        _ if quantity == Quantity::Presence => Ok(vec![0; values.rows()]),
        Values::Plain(array) => of_array(array, ty, quantity),
        Values::Coded { dictionary, codes } => {
            let entries = memo.get(dictionary, || of_array(dictionary, ty, quantity))?;
            Ok(codes.values().iter().map(|code| entries[*code as usize]).collect())
        }
    }
}

fn of_array(array: &ArrayRef, ty: &Type, quantity: Quantity) -> Result<Vec<i128>> {
    let only = |numbers: Vec<i128>, test: fn(f64) -> bool| {
        numbers.into_iter().map(|number| if test(float_of(number)) { number } else { NONE }).collect()
    };
    Ok(match quantity {
        Quantity::Presence => vec![0; array.len()],
        Quantity::Finite if ty.is_float() => only(ordered(array, ty)?, f64::is_finite),
        Quantity::Value | Quantity::Finite => ordered(array, ty)?,
        Quantity::Nan if ty.is_float() => only(ordered(array, ty)?, f64::is_nan),
        Quantity::Nan => vec![NONE; array.len()],
        Quantity::Length => widen(&lengths(array, ty)),
        Quantity::Blank => {
            array.as_string::<i32>().iter().map(|text| if text.is_some_and(is_blank) { 0 } else { NONE }).collect()
        }
        Quantity::Period(step) => {
            let values = integers(ty, array)?;
            let period = |(row, value): (usize, &i64)| {
                step.period_of(*value).map(i128::from).or_else(|| array.is_null(row).then_some(NONE))
            };
            values
                .iter()
                .enumerate()
                .map(period)
                .collect::<Option<_>>()
                .context(|| "a time lies beyond the calendar")?
        }
    })
}

/// Integers in the order of the values. Text and bytes give their hashes, which only tell them apart.
pub(crate) fn ordered(array: &ArrayRef, ty: &Type) -> Result<Vec<i128>> {
    Ok(match ty {
        Type::Float => natives::<Float32Type>(array).iter().map(|value| number_of((*value).into())).collect(),
        Type::Double => natives::<Float64Type>(array).iter().map(|value| number_of(*value)).collect(),
        Type::Decimal { .. } => natives::<Decimal128Type>(array).to_vec(),
        Type::String | Type::Uuid | Type::Binary | Type::Fixed(_) => {
            let bytes = cast(array, &DataType::Binary)?;
            bytes.as_binary::<i32>().iter().map(|bytes| (xxh3_128(bytes.unwrap_or_default()) >> 1) as i128).collect()
        }
        _ => widen(&integers(ty, array)?),
    })
}

/// As `f64::total_cmp` orders them. It is its own inverse.
fn flipped(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

fn number_of(float: f64) -> i128 {
    flipped(float.to_bits() as i64).into()
}

#[inline]
pub(super) fn float_of(number: i128) -> f64 {
    f64::from_bits(flipped(number as i64) as u64)
}

pub(super) fn value_of(number: i128, ty: &Type) -> Value {
    match ty {
        Type::Float | Type::Double => Value::Float(float_of(number)),
        Type::Decimal { .. } => Value::Decimal(number),
        _ => Value::Int(number as i64),
    }
}
