//! The digest of a variant's value. One value has many encodings: its dictionary of names may hold more or be in
//! another order, integers come in four widths, and a shredded one is encoded anew when it is read.

use chrono::{DateTime, NaiveTime, Utc};
use icegauge_common::{Error, Result};
use parquet::variant::Variant;

use super::Digest;
use super::value::Seed;
use crate::guard::guarded;

const MAX_DEPTH: usize = 256;

/// One that is damaged or too deep is taken as its bytes, so that it equals only an exact copy.
pub(super) fn digest(metadata: &[u8], value: Option<&[u8]>, seed: Seed) -> Digest {
    // A missing value is a variant's own null, which is not a null cell.
    let Some(value) = value else { return null(seed) };
    let by_value = guarded(|| Walk { values_left: value.len() }.digest(Variant::new(metadata, value), seed, 0));
    by_value.unwrap_or_else(|_| seed.below("metadata").bytes(metadata).wrapping_add(seed.below("value").bytes(value)))
}

fn null(seed: Seed) -> Digest {
    seed.below("null").nested(0)
}

struct Walk {
    /// Each value takes a byte at least. Offsets that overlap could claim any number of them.
    values_left: usize,
}

impl Walk {
    fn digest(&mut self, variant: Variant, seed: Seed, depth: usize) -> Result<Digest> {
        if depth > MAX_DEPTH || self.values_left == 0 {
            return Err(Error::new("a variant is too deep, or claims more values than it holds"));
        }
        self.values_left -= 1;
        // Unlike a column's, a variant's type is part of its value.
        let instant = |ty: &str, at: DateTime<Utc>| {
            seed.below(ty).list([seed.integer(at.timestamp()), seed.integer(at.timestamp_subsec_nanos().into())])
        };
        Ok(match variant {
            Variant::Null => null(seed),
            Variant::BooleanTrue => seed.boolean(true),
            Variant::BooleanFalse => seed.boolean(false),
            Variant::Int8(value) => seed.integer(value.into()),
            Variant::Int16(value) => seed.integer(value.into()),
            Variant::Int32(value) => seed.integer(value.into()),
            Variant::Int64(value) => seed.integer(value),
            Variant::Decimal4(value) => seed.decimals(value.scale())(value.integer().into()),
            Variant::Decimal8(value) => seed.decimals(value.scale())(value.integer().into()),
            Variant::Decimal16(value) => seed.decimals(value.scale())(value.integer()),
            Variant::Float(value) => seed.float(value.into()),
            Variant::Double(value) => seed.float(value),
            Variant::Date(date) => instant("date", date.and_time(NaiveTime::MIN).and_utc()),
            Variant::Time(time) => instant("time", DateTime::UNIX_EPOCH + (time - NaiveTime::MIN)),
            Variant::TimestampMicros(at) | Variant::TimestampNanos(at) => instant("timestamptz", at),
            Variant::TimestampNtzMicros(at) | Variant::TimestampNtzNanos(at) => instant("timestamp", at.and_utc()),
            Variant::String(text) => seed.bytes(text.as_bytes()),
            Variant::ShortString(text) => seed.bytes(text.as_str().as_bytes()),
            Variant::Binary(bytes) => seed.below("binary").bytes(bytes),
            Variant::Uuid(uuid) => seed.below("uuid").bytes(uuid.as_bytes()),
            Variant::List(list) => {
                let elements = list.iter().map(|element| self.digest(element, seed, depth + 1));
                seed.below("list").list(elements.collect::<Result<Vec<_>>>()?)
            }
            Variant::Object(object) => {
                let mut members: Digest = 0;
                for (name, member) in object.iter() {
                    members = members.wrapping_add(self.digest(member, seed.below(name), depth + 1)?);
                }
                seed.below("object").nested(members)
            }
        })
    }
}
