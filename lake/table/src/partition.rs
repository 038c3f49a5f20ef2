//! Partition specs, their transforms, and a file's partition.

use chrono::{Datelike, NaiveDate};
use icegauge_common::schema::{FieldId, Type};
use icegauge_common::value::{Value, ticks_per_day};

#[derive(Clone, Debug, PartialEq)]
pub struct PartitionSpec {
    pub id: i32,
    pub fields: Vec<PartitionField>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PartitionField {
    pub id: FieldId,
    pub name: String,
    pub source_id: FieldId,
    pub transform: Transform,
    /// The type of its values: `Unknown` where the transform or the source column is.
    pub ty: Type,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transform {
    Identity,
    Bucket(u32),
    Truncate(u32),
    Year,
    Month,
    Day,
    Hour,
    Void,
    /// It prunes nothing, but its values still tell partitions apart.
    Unknown,
}

impl PartitionSpec {
    pub fn is_unpartitioned(&self) -> bool {
        self.fields.iter().all(|field| field.transform == Transform::Void)
    }

    /// Such as `day=2024-01-01/region=eu`. A value of a field that `hide` picks is left out.
    pub fn label(&self, values: &[Value], hide: impl Fn(&PartitionField) -> bool) -> String {
        if self.is_unpartitioned() {
            return "(unpartitioned)".into();
        }
        let parts = self.fields.iter().zip(values).filter(|(field, _)| field.transform != Transform::Void);
        let parts = parts.map(|(field, value)| {
            format!("{}={}", field.name, if hide(field) { "redacted".into() } else { field.describe(value) })
        });
        parts.collect::<Vec<_>>().join("/")
    }
}

impl PartitionField {
    fn describe(&self, value: &Value) -> String {
        let day = |days: i64| Value::Int(days).to_text(&Type::Date);
        match (self.transform, value) {
            (Transform::Year, Value::Int(years)) => years.saturating_add(1970).to_string(),
            (Transform::Month, Value::Int(n)) => format!("{}-{:02}", 1970 + n.div_euclid(12), n.rem_euclid(12) + 1),
            (Transform::Hour, Value::Int(n)) => format!("{}-{:02}", day(n.div_euclid(24)), n.rem_euclid(24)),
            _ => value.to_text(&self.ty),
        }
    }
}

impl Transform {
    /// As metadata spells it.
    pub fn name(self) -> Option<String> {
        Some(match self {
            Self::Bucket(count) => format!("bucket[{count}]"),
            Self::Truncate(width) => format!("truncate[{width}]"),
            Self::Identity => "identity".into(),
            Self::Year => "year".into(),
            Self::Month => "month".into(),
            Self::Day => "day".into(),
            Self::Hour => "hour".into(),
            Self::Void => "void".into(),
            Self::Unknown => return None,
        })
    }

    pub(crate) fn parse(text: &str) -> Self {
        let text = text.to_lowercase();
        let width = |name: &str| text.strip_prefix(name)?.strip_suffix(']')?.trim().parse().ok().filter(|n| *n > 0);
        match text.as_str() {
            "identity" => Self::Identity,
            "year" => Self::Year,
            "month" => Self::Month,
            "day" => Self::Day,
            "hour" => Self::Hour,
            "void" => Self::Void,
            _ => width("bucket[").map(Self::Bucket).or(width("truncate[").map(Self::Truncate)).unwrap_or(Self::Unknown),
        }
    }

    pub(crate) fn result_type(self, source: Option<&Type>) -> Type {
        match self {
            Self::Identity | Self::Truncate(_) => source.cloned().unwrap_or(Type::Unknown),
            Self::Bucket(_) | Self::Year | Self::Month | Self::Hour => Type::Int,
            Self::Day => Type::Date,
            Self::Void | Self::Unknown => Type::Unknown,
        }
    }

    /// Whether a larger value never lands in a smaller partition.
    pub fn keeps_order(self) -> bool {
        !matches!(self, Self::Bucket(_) | Self::Void | Self::Unknown)
    }

    /// The partition value of a source value, where that is certain.
    pub fn apply(self, value: &Value, ty: &Type) -> Option<Value> {
        Some(match (self, value) {
            (Self::Identity, _) => value.clone(),
            (Self::Bucket(buckets), _) => {
                let hash = murmur3::murmur3_32(&mut hashed_form(value, ty)?.as_slice(), 0).ok()?;
                Value::Int(((hash & i32::MAX as u32) % buckets).into())
            }
            (Self::Truncate(width), Value::Int(n)) => Value::Int(n.checked_sub(n.rem_euclid(width.into()))?),
            (Self::Truncate(width), Value::Decimal(n)) => Value::Decimal(n.checked_sub(n.rem_euclid(width.into()))?),
            (Self::Truncate(width), Value::Text(text)) => Value::Text(text.chars().take(width as usize).collect()),
            (Self::Truncate(width), Value::Bytes(b)) => Value::Bytes(b[..b.len().min(width as usize)].to_vec()),
            (Self::Year | Self::Month | Self::Day | Self::Hour, Value::Int(ticks)) => {
                let per_day = if let Type::Timestamp { nanos, .. } = ty { ticks_per_day(*nanos) } else { 1 };
                let date = || NaiveDate::from_epoch_days(ticks.div_euclid(per_day).try_into().ok()?);
                Value::Int(match self {
                    Self::Hour => ticks.checked_div_euclid(per_day / 24)?,
                    Self::Day => ticks.div_euclid(per_day),
                    Self::Month => i64::from(date()?.year() - 1970) * 12 + i64::from(date()?.month0()),
                    _ => i64::from(date()?.year() - 1970),
                })
            }
            _ => return None,
        })
    }
}

/// The bytes that the spec's appendix on hashing gives for a value.
fn hashed_form(value: &Value, ty: &Type) -> Option<Vec<u8>> {
    Some(match (value, ty) {
        (Value::Int(nanos), Type::Timestamp { nanos: true, .. }) => nanos.div_euclid(1000).to_le_bytes().to_vec(),
        (Value::Int(n), _) => n.to_le_bytes().to_vec(),
        (Value::Decimal(n), _) => num_bigint::BigInt::from(*n).to_signed_bytes_be(),
        (Value::Text(text), Type::Uuid) => uuid::Uuid::try_parse(text).ok()?.as_bytes().to_vec(),
        (Value::Text(text), _) => text.as_bytes().to_vec(),
        (Value::Bytes(bytes), _) => bytes.clone(),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(transform: &str, text: &str, ty: &str) -> Value {
        let ty = ty.parse().unwrap();
        Transform::parse(transform).apply(&Value::parse(text, &ty).unwrap(), &ty).unwrap()
    }

    #[test]
    fn buckets_match_the_hashes_in_the_spec() {
        for (text, ty, hash) in [
            ("34", "int", 2017239379),
            ("14.20", "decimal(9,2)", -500754589),
            ("2017-11-16", "date", -653330422),
            ("2017-11-16T22:31:08.000001001", "timestamp_ns", -1207196810),
            ("iceberg", "string", 1210000089),
            ("f79c3e09-677c-4bbd-a479-3f349cb785e7", "uuid", 1488055340),
        ] {
            assert_eq!(apply("bucket[1000]", text, ty), Value::Int(((hash & i32::MAX) % 1000).into()), "{ty}");
        }
    }

    #[test]
    fn transforms_round_down_before_zero() {
        assert_eq!(apply("truncate[10]", "-1", "int"), Value::Int(-10));
        for transform in ["year", "month", "day", "hour"] {
            assert_eq!(apply(transform, "1969-12-31T23:59:59", "timestamp"), Value::Int(-1));
        }
    }
}
