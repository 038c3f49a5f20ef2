//! Single values: partition values, defaults, bounds, literals in rules, and what a report shows.

mod arrays;
mod integers;
mod text;

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub use self::arrays::{cast_exactly, narrowest_type, nearest_type, plain_column};
pub use self::integers::{integers, natives, widen};
pub use self::text::{DecimalText, parse_instant};
use crate::schema::{FieldId, Type};

/// A report cuts a longer value and marks the cut with `…`.
pub const MAX_SHOWN_BYTES: usize = 1024;

/// What a value means depends on its [`Type`]. Dates and times are `Int`s in the type's unit, and a UUID is `Text`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// Unscaled.
    Decimal(i128),
    Text(String),
    Bytes(Vec<u8>),
    Struct(Vec<(FieldId, Value)>),
    List(Vec<Value>),
    Map(Vec<(Value, Value)>),
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The order of two values of one type. A null, a NaN or a nested value has none.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => Some(a.cmp(b)),
            (Self::Int(a), Self::Int(b)) => Some(a.cmp(b)),
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(b),
            (Self::Decimal(a), Self::Decimal(b)) => Some(a.cmp(b)),
            (Self::Text(a), Self::Text(b)) => Some(a.cmp(b)),
            (Self::Bytes(a), Self::Bytes(b)) => Some(a.cmp(b)),
            _ => None,
        }
    }

    /// Decodes Iceberg's binary form of a single value. It goes by length, since a bound that was written before
    /// its column was promoted keeps its old width.
    pub fn from_binary(bytes: &[u8], ty: &Type) -> Option<Self> {
        let four = || <[u8; 4]>::try_from(bytes).ok();
        let eight = || <[u8; 8]>::try_from(bytes).ok();
        let int = || four().map(|b| i64::from(i32::from_le_bytes(b)));
        Some(match ty {
            Type::Boolean => Self::Bool(*bytes.first()? != 0),
            Type::Timestamp { nanos, .. } if bytes.len() == 4 => Self::Int(int()?.checked_mul(ticks_per_day(*nanos))?),
            Type::Int | Type::Long | Type::Date | Type::Time | Type::Timestamp { .. } => {
                Self::Int(int().or(eight().map(i64::from_le_bytes))?)
            }
            Type::Float | Type::Double => {
                Self::Float(four().map(|b| f32::from_le_bytes(b).into()).or(eight().map(f64::from_le_bytes))?)
            }
            Type::Decimal { .. } => Self::Decimal(unscaled(bytes)?),
            Type::String => Self::Text(str::from_utf8(bytes).ok()?.to_owned()),
            Type::Uuid => Self::Text(uuid::Uuid::from_slice(bytes).ok()?.to_string()),
            Type::Fixed(_) | Type::Binary => Self::Bytes(bytes.to_vec()),
            _ => return None,
        })
    }

    /// Without the bytes that no report shows.
    pub fn shortened(mut self) -> Self {
        match &mut self {
            Self::Text(text) => text.truncate(text.ceil_char_boundary(MAX_SHOWN_BYTES + 1)),
            Self::Bytes(bytes) => bytes.truncate(MAX_SHOWN_BYTES + 1),
            _ => {}
        }
        self
    }

    /// The value as a report holds it: integers with every digit, decimals and times as text, long values cut.
    pub fn to_json(&self, ty: &Type) -> Json {
        self.json(ty, MAX_SHOWN_BYTES)
    }

    /// As [`Self::to_json`], with nothing cut.
    pub fn to_whole_json(&self, ty: &Type) -> Json {
        self.json(ty, usize::MAX)
    }

    fn json(&self, ty: &Type, most: usize) -> Json {
        let child = |index: usize| ty.children().get(index).map_or(&Type::Unknown, |field| &field.ty);
        match self {
            Self::Null => Json::Null,
            Self::Bool(value) => (*value).into(),
            Self::Int(value) if !ty.is_temporal() => (*value).into(),
            // Through text, a float's 0.1 stays 0.1 and does not become 0.10000000149011612.
            Self::Float(value) if value.is_finite() => self.to_text(ty).parse::<f64>().unwrap_or(*value).into(),
            Self::Text(text) if text.len() > most => format!("{}…", &text[..text.floor_char_boundary(most)]).into(),
            Self::Bytes(bytes) if bytes.len() > most => format!("{}…", hex::encode(&bytes[..most])).into(),
            Self::Struct(values) => {
                let fields = ty.children().iter().zip(values);
                fields.map(|(field, (_, value))| (field.name.clone(), value.json(&field.ty, most))).collect()
            }
            Self::List(items) => items.iter().map(|item| item.json(child(0), most)).collect(),
            Self::Map(entries) => entries.iter().map(|(k, v)| (k.to_text(child(0)), v.json(child(1), most))).collect(),
            _ => self.to_text(ty).into(),
        }
    }
}

pub fn ticks_per_day(nanos: bool) -> i64 {
    if nanos { 86_400_000_000_000 } else { 86_400_000_000 }
}

/// A big-endian two's-complement integer, if it fits.
pub fn unscaled(bytes: &[u8]) -> Option<i128> {
    let fill = if *bytes.first()? >= 0x80 { 0xff } else { 0 };
    let (padding, digits) = bytes.split_at(bytes.len().saturating_sub(16));
    let mut wide = [fill; 16];
    wide[16 - digits.len()..].copy_from_slice(digits);
    padding.iter().all(|byte| *byte == fill).then_some(i128::from_be_bytes(wide))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn bounds_written_before_a_promotion_decode_by_length() {
        assert_eq!(Value::from_binary(&(-7i32).to_le_bytes(), &Type::Long), Some(Value::Int(-7)));
        assert_eq!(Value::from_binary(&1.5f32.to_le_bytes(), &Type::Double), Some(Value::Float(1.5)));
        let timestamp = Type::Timestamp { zoned: false, nanos: false };
        assert_eq!(Value::from_binary(&2i32.to_le_bytes(), &timestamp), Some(Value::Int(172_800_000_000)));
        assert_eq!(Value::from_binary(&[1, 2, 3], &Type::Long), None);
    }

    #[test]
    fn values_keep_their_type_in_json() {
        assert_eq!(Value::Int(i64::MAX).to_json(&Type::Long), json!(9_223_372_036_854_775_807i64));
        assert_eq!(Value::Float(0.1f32.into()).to_json(&Type::Float), json!(0.1));
        assert_eq!(Value::Float(f64::NEG_INFINITY).to_json(&Type::Double), json!("-Infinity"));
        assert_eq!(Value::Decimal(-5).to_json(&Type::Decimal { precision: 9, scale: 2 }), json!("-0.05"));
        let long = Value::Text(format!("a{}", "é".repeat(600))).to_json(&Type::String);
        assert_eq!(long, json!(format!("a{}…", "é".repeat(511))));
    }
}
