//! The tests of one value.

use arrow::array::{Array, ArrayRef, AsArray, StringArray, StructArray};
use arrow::buffer::BooleanBuffer;
use icegauge_common::Result;
use icegauge_common::schema::Type;
use icegauge_common::value::{DecimalText, Value};
use icegauge_measure::measurement::{Interval, Test};
use icegauge_measure::notation::NotationReader;
use icegauge_profile::{code_points, is_blank};
use icegauge_scan::read::Values;
use serde::de::IgnoredAny;

use super::limits::{integers_within, within};
use super::pattern::Pattern;
use super::{Lookup, Memo};
use crate::keys::KeySet;

pub(crate) enum Predicate {
    NotBlank,
    OneOf(KeySet),
    Matches(Pattern),
    Within(Interval),
    LengthWithin(Interval),
    ConvertsTo(Type),
    IsJson,
    Reads(NotationReader, Option<Interval>),
}

/// Runs a test of plain values on a column. What it says of a null means nothing.
pub(super) fn lifted(
    values: &Values,
    memo: &mut Memo<Lookup>,
    test: impl Fn(&ArrayRef) -> Result<BooleanBuffer>,
) -> Result<BooleanBuffer> {
    match values {
        Values::Plain(array) => test(array),
        Values::Coded { dictionary, codes } => {
            Ok(memo.get(dictionary, || Ok(Lookup::new(&test(dictionary)?)))?.gather(codes.values()))
        }
    }
}

impl Predicate {
    /// `None` for a test that is not of one value, or that every value passes.
    pub(super) fn new(test: &Test, ty: &Type) -> Result<Option<Self>> {
        Ok(Some(match test {
            Test::NotBlank if *ty == Type::String => Self::NotBlank,
            Test::OneOf(values) => Self::one_of(values, ty)?,
            Test::Matches(regex) => Self::Matches(Pattern::new(regex)?),
            Test::Within(interval) => Self::Within(interval.clone()),
            Test::LengthWithin(interval) => Self::LengthWithin(interval.clone()),
            Test::ConvertsTo(target) if target != ty && *target != Type::String => Self::ConvertsTo(target.clone()),
            Test::IsJson => Self::IsJson,
            Test::ReadsAs(notation) => Self::Reads(notation.reader()?, None),
            Test::ReadsWithin(notation, interval) => Self::Reads(notation.reader()?, Some(interval.clone())),
            Test::Anything
            | Test::NotBlank
            | Test::ConvertsTo(_)
            | Test::Holds(_)
            | Test::Known(_)
            | Test::Disjoint { .. }
            | Test::NotListed => return Ok(None),
        }))
    }

    pub(super) fn one_of(values: &[Value], ty: &Type) -> Result<Self> {
        let values = Values::Plain(Value::to_array(&values.iter().collect::<Vec<_>>(), ty)?);
        Ok(Self::OneOf(KeySet::of(&values, ty)?))
    }

    pub(super) fn test(&self, array: &ArrayRef, ty: &Type) -> Result<BooleanBuffer> {
        Ok(match self {
            Self::NotBlank => {
                let strings = array.as_string::<i32>();
                BooleanBuffer::collect_bool(strings.len(), |row| !is_blank(strings.value(row)))
            }
            Self::OneOf(set) => set.contains(&[Values::Plain(array.clone())])?,
            Self::Matches(pattern) => pattern.matches(&texts(array, ty)),
            Self::Within(interval) => within(array, ty, interval)?,
            Self::LengthWithin(interval) => integers_within(&lengths(array, ty), interval),
            Self::IsJson => {
                let texts = texts(array, ty);
                BooleanBuffer::collect_bool(texts.len(), |row| {
                    serde_json::from_str::<IgnoredAny>(texts.value(row)).is_ok()
                })
            }
            Self::Reads(read, interval) => {
                let texts = texts(array, ty);
                let is_within = |value: Value| interval.as_ref().is_none_or(|interval| interval.contains(&value));
                BooleanBuffer::collect_bool(texts.len(), |row| read(texts.value(row)).is_some_and(is_within))
            }
            Self::ConvertsTo(target) => {
                let texts = texts(array, ty);
                BooleanBuffer::collect_bool(texts.len(), |row| converts(texts.value(row), ty, target))
            }
        })
    }
}

/// In code points, bytes, entries, or fields that are not null.
pub(crate) fn lengths(array: &ArrayRef, ty: &Type) -> Vec<u32> {
    let sizes = |offsets: &[i32]| offsets.windows(2).map(|ends| (ends[1] - ends[0]) as u32).collect();
    match ty {
        Type::List(_) => sizes(array.as_list::<i32>().value_offsets()),
        Type::Map(_) => sizes(array.as_map().value_offsets()),
        Type::Struct(_) => fields_present(array.as_struct()),
        _ => code_points(array),
    }
}

/// How many fields of each struct are not null.
fn fields_present(structs: &StructArray) -> Vec<u32> {
    let mut counts = vec![structs.num_columns() as u32; structs.len()];
    for valid in structs.columns().iter().filter_map(Array::logical_nulls) {
        (!valid.inner()).set_indices().for_each(|row| counts[row] -= 1);
    }
    counts
}

/// A value that is no string is tested as a report would print it.
fn texts(array: &ArrayRef, ty: &Type) -> StringArray {
    let printed = || (0..array.len()).map(|row| Value::from_array(array, row, ty).to_text(ty));
    array.as_string_opt().cloned().unwrap_or_else(|| StringArray::from_iter_values(printed()))
}

fn converts(text: &str, source: &Type, target: &Type) -> bool {
    match (source, target) {
        (Type::String, Type::Binary) | (Type::Float, Type::Double) => true,
        (Type::String, Type::Fixed(length)) => text.len() == *length as usize,
        (Type::Binary | Type::Fixed(_), Type::Fixed(length)) => text.len() == 2 * *length as usize,
        // Any 15 digits survive a double, and any 6 a float.
        (_, Type::Double) if is_plain_number(text, 15) => true,
        (_, Type::Float) if is_plain_number(text, 6) => true,
        // A float holds a number without loss if it prints as the same number, or is that very integer, as 2^63 is.
        (_, Type::Float | Type::Double) => Value::try_parse(text, target).is_some_and(|value| {
            DecimalText::parse(&value.to_text(target)) == DecimalText::parse(text)
                || matches!(value, Value::Float(float) if format!("{float:.0}") == text)
        }),
        _ => Value::try_parse(text, target).is_some(),
    }
}

fn is_plain_number(text: &str, most_digits: usize) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let digits = unsigned.iter().filter(|byte| byte.is_ascii_digit()).count();
    let has_one_point =
        digits + 1 == unsigned.len() && unsigned.get(1..digits).is_some_and(|inner| inner.contains(&b'.'));
    (1..=most_digits).contains(&digits) && (digits == unsigned.len() || has_one_point)
}
