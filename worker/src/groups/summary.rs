//! What is kept of a group's numbers, and the figure that follows from it.

use bytes::{Buf, BufMut};
use icegauge_common::schema::Type;
use icegauge_common::value::Value;
use icegauge_common::{Context, Result};
use icegauge_measure::groups::{Aggregate, Quantity, Statistic};

use super::quantities::{NONE, float_of, value_of};

#[derive(Clone, Copy, Default)]
pub(super) struct Summary {
    pub rows: u64,
    /// How many rows have the quantity.
    count: u64,
    /// Their sum, least or greatest. A sum of floats is two of them, of which the second holds what the first lost.
    folded: i128,
}

#[derive(Clone, Copy)]
pub(super) enum Fold {
    Nothing,
    Sum,
    FloatSum,
    Min,
    Max,
}

impl Fold {
    pub(super) fn of(statistic: &Statistic) -> Self {
        match statistic.aggregate {
            Aggregate::Sum | Aggregate::Mean if number_type(statistic).is_float() => Self::FloatSum,
            Aggregate::Sum | Aggregate::Mean => Self::Sum,
            Aggregate::Min => Self::Min,
            Aggregate::Max => Self::Max,
            _ => Self::Nothing,
        }
    }
}

impl Summary {
    pub(super) const BYTES: usize = 32;

    /// Adds a row. Says false if the sum overflows.
    #[inline(always)]
    pub(super) fn add(&mut self, number: i128, fold: Fold) -> bool {
        let folded = if let Fold::FloatSum = fold { packed(float_of(number), 0.0) } else { number };
        self.merge(Self { rows: 1, count: u64::from(number != NONE), folded }, fold)
    }

    #[inline(always)]
    pub(super) fn merge(&mut self, other: Self, fold: Fold) -> bool {
        self.rows += other.rows;
        if other.count == 0 {
            return true;
        }
        let folded = match fold {
            _ if self.count == 0 => Some(other.folded),
            Fold::Nothing => Some(0),
            Fold::Sum => self.folded.checked_add(other.folded),
            Fold::FloatSum => Some(float_sum(self.folded, other.folded)),
            Fold::Min => Some(self.folded.min(other.folded)),
            Fold::Max => Some(self.folded.max(other.folded)),
        };
        self.count += other.count;
        self.folded = folded.unwrap_or_default();
        folded.is_some()
    }

    pub(super) fn write(self, bytes: &mut Vec<u8>) {
        bytes.put_u64_le(self.rows);
        bytes.put_u64_le(self.count);
        bytes.put_i128_le(self.folded);
    }

    pub(super) fn read(mut bytes: &[u8]) -> Self {
        Self { rows: bytes.get_u64_le(), count: bytes.get_u64_le(), folded: bytes.get_i128_le() }
    }

    /// Of the statistic's type.
    pub(super) fn figure(self, statistic: &Statistic) -> Value {
        let (ty, nulls) = (number_type(statistic), self.rows - self.count);
        let (high, low) = unpacked(self.folded);
        let float_sum = if high.is_finite() { high + low } else { high };
        match statistic.aggregate {
            Aggregate::Rows => Value::Int(self.rows as i64),
            Aggregate::Count => Value::Int(self.count as i64),
            Aggregate::Nulls => Value::Int(nulls as i64),
            Aggregate::NullPercent => Value::Float(100.0 * nulls as f64 / self.rows as f64),
            _ if self.count == 0 => Value::Null,
            Aggregate::Sum if ty.is_float() => Value::Float(float_sum),
            Aggregate::Sum => Value::Decimal(self.folded),
            Aggregate::Mean if ty.is_float() => Value::Float(float_sum / self.count as f64),
            Aggregate::Mean => Value::Float(self.folded as f64 / (unit(ty) * self.count as f64)),
            Aggregate::Min | Aggregate::Max => value_of(self.folded, ty),
            Aggregate::Distinct | Aggregate::Quantile(_) | Aggregate::Stddev => Value::Null,
        }
    }
}

/// The figure of a group whose numbers these are, in ascending order and each with its count.
pub(super) fn figure_of_values(
    values: impl Iterator<Item = (i128, u64)> + Clone,
    statistic: &Statistic,
) -> Result<Value> {
    let (ty, count) = (number_type(statistic), values.clone().map(|(_, count)| count).sum::<u64>());
    Ok(match statistic.aggregate {
        Aggregate::Distinct => Value::Int(values.count() as i64),
        Aggregate::Quantile(at) if count > 0 => {
            let rank = (u128::from(count) * u128::from(at)).div_ceil(1000) as u64;
            let mut ranks = values.scan(0, |seen, (number, count)| {
                *seen += count;
                Some((number, *seen))
            });
            value_of(ranks.find(|(_, seen)| *seen >= rank).context(|| "a group has lost values")?.0, ty)
        }
        Aggregate::Stddev if count > 1 => {
            // Distances from the least value keep the digits that large numbers would lose.
            let least = values.clone().next().map_or(0, |(number, _)| number);
            let distance = |number: i128| {
                if ty.is_float() {
                    float_of(number) - float_of(least)
                } else {
                    number.abs_diff(least) as f64 / unit(ty)
                }
            };
            let mean =
                values.clone().map(|(number, times)| distance(number) * times as f64).sum::<f64>() / count as f64;
            let squares: f64 = values.map(|(number, times)| (distance(number) - mean).powi(2) * times as f64).sum();
            Value::Float((squares / (count - 1) as f64).sqrt())
        }
        _ => Value::Null,
    })
}

fn number_type(statistic: &Statistic) -> &Type {
    if statistic.quantity == Quantity::Length { &Type::Long } else { &statistic.input }
}

pub(super) fn scale(ty: &Type) -> u8 {
    if let Type::Decimal { scale, .. } = ty { *scale } else { 0 }
}

/// How many of a type's numbers make 1.
pub(super) fn unit(ty: &Type) -> f64 {
    10f64.powi(scale(ty).into())
}

fn packed(high: f64, low: f64) -> i128 {
    (u128::from(high.to_bits()) << 64 | u128::from(low.to_bits())) as i128
}

fn unpacked(sum: i128) -> (f64, f64) {
    (f64::from_bits((sum >> 64) as u64), f64::from_bits(sum as u64))
}

/// Knuth's two-sum. With twice a double's digits, the order of the rows does not show once it is rounded.
#[inline(always)]
fn float_sum(a: i128, b: i128) -> i128 {
    let ((a, a_low), (b, b_low)) = (unpacked(a), unpacked(b));
    let high = a + b;
    let b_part = high - a;
    packed(high, (a - (high - b_part)) + (b - b_part) + (a_low + b_low))
}
