//! Sums and extremes of finite numbers. They are kept as integers, so no figure depends on the order of the rows.

use serde::{Deserialize, Serialize};

/// A float's bits, less this many, are its base-2 logarithm to within 0.09, in fixed point.
const LOG_SHIFT: u32 = 36;
const LOG_UNIT: f64 = (1u64 << (52 - LOG_SHIFT)) as f64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Numbers {
    pub count: u64,
    pub zeros: u64,
    pub negatives: u64,
    pub min: f64,
    pub max: f64,
    sum: Sum,
    squares: Sum,
    /// Of the absolute values that are not zero.
    logs: u128,
    log_squares: u128,
}

/// Floats fall into bins of 32 exponents. The two highest bins that occur are summed exactly, and the rest is dropped.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Sum {
    bin: u8,
    high: i128,
    low: i128,
}

impl Default for Numbers {
    fn default() -> Self {
        let (sum, min, max) = (Sum::default(), f64::MAX, f64::MIN);
        Self { count: 0, zeros: 0, negatives: 0, min, max, sum, squares: sum, logs: 0, log_squares: 0 }
    }
}

impl Numbers {
    #[inline]
    pub(crate) fn add(&mut self, value: f64, rows: u32) {
        let count = u64::from(rows);
        self.count += count;
        self.zeros += if value == 0.0 { count } else { 0 };
        self.negatives += if value < 0.0 { count } else { 0 };
        self.min = if value < self.min { value } else { self.min };
        self.max = if value > self.max { value } else { self.max };
        self.sum.add(value, rows);
        self.squares.add((value * value).min(f64::MAX), rows);
        let log = value.abs().to_bits() >> LOG_SHIFT;
        self.logs += u128::from(log * count);
        self.log_squares += u128::from(log * log) * u128::from(count);
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.zeros += other.zeros;
        self.negatives += other.negatives;
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        self.sum.merge(other.sum);
        self.squares.merge(other.squares);
        self.logs += other.logs;
        self.log_squares += other.log_squares;
    }

    pub(crate) fn mean(&self) -> f64 {
        self.sum.over(self.count).max(self.min).min(self.max)
    }

    pub(crate) fn stddev(&self) -> f64 {
        let variance = self.squares.over(self.count) - self.mean().powi(2);
        variance.max(0.0).sqrt().min(self.max / 2.0 - self.min / 2.0)
    }

    /// About the geometric mean of the absolute values that are not zero, and the deviation of their natural logarithms.
    pub(crate) fn magnitude(&self) -> Option<(f64, f64)> {
        let count = Some((self.count - self.zeros) as f64).filter(|count| *count > 0.0)?;
        let mean = self.logs as f64 / count;
        let deviation = (self.log_squares as f64 / count - mean * mean).max(0.0).sqrt();
        Some((f64::from_bits((mean as u64) << LOG_SHIFT), deviation / LOG_UNIT * std::f64::consts::LN_2))
    }
}

impl Sum {
    #[inline]
    fn add(&mut self, value: f64, rows: u32) {
        let bits = value.to_bits();
        let exponent = (bits >> 52) as u32 & 0x7ff;
        let mantissa = if exponent == 0 { 0 } else { (bits & ((1 << 52) - 1) | 1 << 52) as i64 };
        let signed = if value < 0.0 { -mantissa } else { mantissa };
        // The offset puts 1 in the middle of a bin.
        let (bin, shift) = ((exponent + 17) / 32, (exponent + 17) % 32);
        let high = i128::from(signed) * i128::from(i64::from(rows) << shift);
        self.merge(Self { bin: bin as u8, high, low: 0 });
    }

    #[inline]
    fn merge(&mut self, mut other: Self) {
        if other.bin > self.bin {
            std::mem::swap(self, &mut other);
        }
        match self.bin - other.bin {
            0 => (self.high, self.low) = (self.high.wrapping_add(other.high), self.low.wrapping_add(other.low)),
            1 => self.low = self.low.wrapping_add(other.high),
            _ => {}
        }
    }

    fn over(self, count: u64) -> f64 {
        let mean = (self.high as f64 + self.low as f64 / 2f64.powi(32)) / count as f64;
        // In two steps, since the whole power of two may be no float.
        let exponent = 32 * i32::from(self.bin) - 17 - 1075;
        mean * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2)
    }
}
