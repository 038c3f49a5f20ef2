//! By how much two numbers may differ and still count as equal.

use icegauge_common::schema::Type;
use icegauge_common::value::DecimalText;
use icegauge_common::{Context, Result};
use serde::{Deserialize, Serialize};

/// As a user gives it.
#[derive(Clone, Debug)]
pub struct Tolerance {
    number: String,
    value: f64,
    is_percent: bool,
}

/// A tolerance for one column. It compares *words*: the bits of a `double`, or the unscaled value of a decimal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Margin {
    /// The type that both sides take on.
    pub ty: Type,
    limit: Limit,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Limit {
    /// Of the last digit of a decimal.
    Units(u128),
    Amount(f64),
    /// Of the larger of the two magnitudes.
    Percent(f64),
}

impl Tolerance {
    pub fn parse(text: &str) -> Result<Self> {
        let number = text.trim().strip_suffix('%').unwrap_or(text).trim();
        let value = DecimalText::parse(number).and_then(|_| number.parse::<f64>().ok());
        let value = value.filter(|value| value.is_finite() && *value >= 0.0);
        let value = value.context(|| format!("`{text}` is no amount such as 0.01, or percentage such as 0.5%"))?;
        Ok(Self { number: number.to_owned(), value, is_percent: text.trim().ends_with('%') })
    }

    /// For a column whose two sides have this type in common, if it is one of numbers.
    pub fn margin(&self, common: &Type) -> Option<Margin> {
        let scale = match common {
            Type::Float | Type::Double => None,
            Type::Int | Type::Long => Some(0),
            Type::Decimal { scale, .. } => Some(*scale),
            _ => return None,
        };
        let limit = match scale {
            _ if self.is_percent => Limit::Percent(self.value),
            Some(scale) => Limit::Units(DecimalText::parse(&self.number)?.floor(scale).0.unsigned_abs()),
            None => Limit::Amount(self.value),
        };
        Some(Margin { ty: scale.map_or(Type::Double, |scale| Type::Decimal { precision: 38, scale }), limit })
    }
}

impl Margin {
    /// The word of a null, which no decimal and no `double` has.
    pub const NULL: u128 = 1 << 127;

    pub fn covers(&self, old: u128, new: u128) -> bool {
        if old == new || old == Self::NULL || new == Self::NULL {
            return old == new;
        }
        let (gap, magnitude) = if self.ty == Type::Double {
            let [old, new] = [old, new].map(|word| f64::from_bits(word as u64));
            if !(old.is_finite() && new.is_finite()) {
                return old.is_nan() && new.is_nan();
            }
            ((old - new).abs(), old.abs().max(new.abs()))
        } else {
            let [old, new] = [old, new].map(|word| word as i128);
            (old.abs_diff(new) as f64, old.unsigned_abs().max(new.unsigned_abs()) as f64)
        };
        match self.limit {
            Limit::Units(units) => (old as i128).abs_diff(new as i128) <= units,
            Limit::Amount(amount) => gap <= amount,
            Limit::Percent(percent) => gap <= magnitude * percent / 100.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn margin(tolerance: &str, ty: &str) -> Margin {
        Tolerance::parse(tolerance).unwrap().margin(&ty.parse().unwrap()).unwrap()
    }

    #[test]
    fn exact_numbers_are_held_to_the_last_digit() {
        let covers = |tolerance, ty, old: i128, new: i128| margin(tolerance, ty).covers(old as u128, new as u128);
        assert!(covers("0.01", "decimal(9,2)", -100, -101) && !covers("0.019", "decimal(9,2)", 100, 102));
        assert!(!covers("0.9", "long", i64::MAX.into(), (i64::MAX - 1).into()));
        assert!(covers("1%", "int", 99, 100) && !covers("1%", "int", 98, 100));
        assert!(!covers("1e60", "long", 0, Margin::NULL as i128));
    }

    #[test]
    fn no_margin_reaches_what_is_not_finite() {
        let covers = |old: f64, new: f64| margin("200%", "float").covers(old.to_bits().into(), new.to_bits().into());
        assert!(covers(f64::NAN, -f64::NAN) && covers(f64::INFINITY, f64::INFINITY) && covers(0.0, -0.0));
        assert!(!covers(f64::INFINITY, 1.0) && !covers(f64::INFINITY, f64::NEG_INFINITY) && !covers(f64::NAN, 1.0));
    }

    #[test]
    fn what_is_no_amount_is_refused() {
        assert!(
            ["", "%", "-1", "nan", "inf", "1e999", "1,5", "1%%"].iter().all(|text| Tolerance::parse(text).is_err())
        );
    }
}
