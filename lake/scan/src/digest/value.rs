//! The digest of one value. Each kind of value has one canonical form, which all its types share.

use arrow::datatypes::i256;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use super::Digest;

pub(super) const NANOS_PER_DAY: i64 = 86_400_000_000_000;
/// Exact numbers are hashed as multiples of 10^-18. Any `long` times 10^18 fits in 128 bits.
const SCALE: u8 = 18;
/// The largest scale of a decimal.
const FULL_SCALE: u8 = 38;

/// Where in a row a value stands, so that the same value has another digest anywhere else.
#[derive(Clone, Copy)]
pub(super) struct Seed(u64);

/// Keeps apart values of different kinds whose canonical bytes are the same.
#[derive(Clone, Copy)]
enum Kind {
    Boolean = 1,
    Number,
    Float,
    Instant,
    Time,
    Bytes,
    Nested,
    Element,
}

impl Seed {
    pub(super) const ROW: Self = Self(0x243f_6a88_85a3_08d3);

    /// The seed of a column or a member.
    pub(super) fn below(self, name: &str) -> Self {
        Self(xxh3_64_with_seed(name.as_bytes(), self.0))
    }

    #[inline(always)]
    fn hash(self, kind: Kind, bytes: &[u8]) -> Digest {
        xxh3_128_with_seed(bytes, self.0 ^ (kind as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    #[inline(always)]
    pub(super) fn boolean(self, value: bool) -> Digest {
        self.hash(Kind::Boolean, &u64::from(value).to_le_bytes())
    }

    #[inline(always)]
    pub(super) fn integer(self, value: i64) -> Digest {
        self.hash(Kind::Number, &(i128::from(value) * 10i128.pow(SCALE as u32)).to_le_bytes())
    }

    /// The function from a decimal's unscaled value to its digest.
    pub(super) fn decimals(self, scale: u8) -> impl Fn(i128) -> Digest {
        let factor = SCALE.checked_sub(scale).map(|digits| 10i64.pow(digits.into()));
        move |unscaled| match (i64::try_from(unscaled), factor) {
            (Ok(narrow), Some(factor)) => {
                self.hash(Kind::Number, &(i128::from(narrow) * i128::from(factor)).to_le_bytes())
            }
            _ => self.wide_decimal(unscaled, scale),
        }
    }

    #[inline(never)]
    fn wide_decimal(self, unscaled: i128, scale: u8) -> Digest {
        let power = |digits: u8| 10i128.pow(digits.into());
        let rescaled = match scale.checked_sub(SCALE) {
            Some(surplus) => (unscaled % power(surplus) == 0).then(|| unscaled / power(surplus)),
            None => unscaled.checked_mul(power(SCALE - scale)),
        };
        match rescaled {
            Some(rescaled) => self.hash(Kind::Number, &rescaled.to_le_bytes()),
            None => {
                let full = i256::from_i128(unscaled).wrapping_mul(i256::from_i128(power(FULL_SCALE - scale)));
                self.hash(Kind::Number, &full.to_le_bytes())
            }
        }
    }

    #[inline(always)]
    pub(super) fn float(self, value: f64) -> Digest {
        let bits = if value.is_nan() { u64::MAX } else { value.to_bits() };
        self.hash(Kind::Float, &bits.to_le_bytes())
    }

    /// A date or a timestamp, in ticks since 1970.
    #[inline(always)]
    pub(super) fn instant(self, ticks: i64, nanos_per_tick: i64) -> Digest {
        self.hash(Kind::Instant, &(i128::from(ticks) * i128::from(nanos_per_tick)).to_le_bytes())
    }

    #[inline(always)]
    pub(super) fn time(self, micros: i64) -> Digest {
        self.hash(Kind::Time, &micros.to_le_bytes())
    }

    #[inline(always)]
    pub(super) fn bytes(self, bytes: &[u8]) -> Digest {
        self.hash(Kind::Bytes, bytes)
    }

    /// A value that is not null, from the sum of its parts' digests.
    #[inline(always)]
    pub(super) fn nested(self, parts: Digest) -> Digest {
        self.hash(Kind::Nested, &parts.to_le_bytes())
    }

    /// A list, from its elements' digests in their order.
    pub(super) fn list(self, elements: impl IntoIterator<Item = Digest>) -> Digest {
        // Digests are evenly spread, but for that of a null, so no position makes one element look like another.
        let placed =
            |(element, position): (Digest, u128)| self.hash(Kind::Element, &(element ^ position).to_le_bytes());
        self.nested(elements.into_iter().zip(0..).map(placed).fold(0, Digest::wrapping_add))
    }

    /// A map, from the sum of the key's and the value's digest for each entry, in any order.
    pub(super) fn map(self, entries: impl IntoIterator<Item = Digest>) -> Digest {
        let bound = |entry: Digest| self.hash(Kind::Element, &entry.to_le_bytes());
        self.nested(entries.into_iter().map(bound).fold(0, Digest::wrapping_add))
    }
}
