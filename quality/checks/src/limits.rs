//! A rule's limits: as they were typed, in words, and as exact values of a type.

use std::fmt::{self, Display};
use std::ops::Bound;

use icegauge_common::schema::Type;
use icegauge_common::value::{DecimalText, Value};
use icegauge_common::{Context, Error, Result};
use icegauge_measure::measurement::Interval;
use icegauge_measure::notation::{ISO_TIME, ISO_TIMESTAMP, Notation};
use itertools::Itertools;

use crate::scalar::{quoting, value};
use crate::{Evidence, Observed, Verdict};

/// A figure or a value is acceptable when it is within the ends that are given, or, if `outside`, when it is not.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    pub min: Option<End>,
    pub max: Option<End>,
    pub outside: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct End {
    pub text: String,
    pub inclusive: bool,
}

impl Limits {
    pub(crate) fn ends(&self) -> impl Iterator<Item = &End> {
        self.min.iter().chain(&self.max)
    }

    /// As they are displayed, but for `between 1 and 5`.
    pub fn sentence(&self) -> String {
        match (&self.min, &self.max) {
            (Some(min), Some(max)) if min != max && min.inclusive && max.inclusive => {
                format!("{}between {} and {}", if self.outside { "not " } else { "" }, min.text, max.text)
            }
            _ => self.to_string(),
        }
    }

    pub fn interval(&self, ty: &Type) -> Result<Interval> {
        if let (Some(min), Some(max)) = (&self.min, &self.max) {
            let comparable = if ty.is_number() { &Type::Double } else { ty };
            if value(&min.text, comparable)?.compare(&value(&max.text, comparable)?).is_some_and(|order| order.is_gt())
            {
                return Err(quoting(Error::new(format!(
                    "its least value, {}, is above its greatest, {}",
                    min.text, max.text
                ))));
            }
        }
        self.interval_by(|end, is_min| bound(end, is_min, ty))
    }

    /// For the values that text in a notation stands for. A time may be given in ISO 8601, or as the text has it.
    pub(crate) fn interval_in(&self, notation: &Notation) -> Result<Interval> {
        let mut readers = vec![notation.reader()?];
        match notation {
            Notation::Integer => return self.interval(&Type::Decimal { precision: 38, scale: 0 }),
            Notation::Number => return self.interval(&Type::Double),
            Notation::Temporal { zone, .. } => {
                for pattern in [ISO_TIME, ISO_TIMESTAMP] {
                    readers.insert(0, Notation::Temporal { pattern: pattern.into(), zone: zone.clone() }.reader()?);
                }
            }
            Notation::Boolean | Notation::JsonArray | Notation::JsonObject => {}
        }
        self.interval_by(|end, _| {
            let value = readers.iter().find_map(|read| read(end.text.trim()));
            let value = value.context(|| format!("the limit `{}` is not written as {notation}", end.text))?;
            Ok(with(value, end.inclusive))
        })
    }

    fn interval_by(&self, bound: impl Fn(&End, bool) -> Result<Bound<Value>>) -> Result<Interval> {
        let bound = |end: &Option<End>, is_min| {
            end.as_ref().map_or(Ok(Bound::Unbounded), |end| bound(end, is_min).map_err(quoting))
        };
        Ok(Interval { min: bound(&self.min, true)?, max: bound(&self.max, false)?, outside: self.outside })
    }

    /// Against numbers, true and false count as 1 and 0.
    pub(crate) fn judge(&self, observed: &Observed, evidence: &Evidence) -> Result<Verdict> {
        let Observed { value, ty, is_estimate } = observed;
        let verdict = Verdict {
            observed: Some(value.to_json(ty)),
            expected: Some(self.to_string()),
            message: is_estimate.then(|| "observed is an estimate, far from the limits".into()),
            ..Verdict::default()
        };
        let is_met = match (value, self.interval(ty)) {
            (Value::Null, _) => return Ok(verdict.without_a_figure(evidence)),
            (Value::Bool(truth), Err(_)) => self.interval(&Type::Int)?.contains(&Value::Int((*truth).into())),
            (_, interval) => interval?.contains(value),
        };
        Ok(Verdict { is_met: Some(is_met), ..verdict })
    }
}

/// Such as `at least 1 and under 5`.
impl Display for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = |end: &Option<End>, inclusive: &str, exclusive: &str| {
            end.as_ref().map(|end| format!("{} {}", if end.inclusive { inclusive } else { exclusive }, end.text))
        };
        let within = match (&self.min, &self.max) {
            (Some(min), Some(max)) if min == max && min.inclusive => format!("exactly {}", min.text),
            (min, max) => {
                [words(min, "at least", "over"), words(max, "at most", "under")].into_iter().flatten().join(" and ")
            }
        };
        write!(f, "{}{within}", if self.outside { "not " } else { "" })
    }
}

fn with(value: Value, inclusive: bool) -> Bound<Value> {
    if inclusive { Bound::Included(value) } else { Bound::Excluded(value) }
}

/// A limit need not be a value of the type: for an `int`, at least 0.5 means above 0, and at most 1e99 means any.
fn bound(end: &End, is_min: bool, ty: &Type) -> Result<Bound<Value>> {
    let (scale, least, greatest): (u8, i128, i128) = match ty {
        Type::Int => (0, i32::MIN.into(), i32::MAX.into()),
        Type::Long => (0, i64::MIN.into(), i64::MAX.into()),
        Type::Decimal { scale, .. } => (*scale, i128::MIN, i128::MAX),
        Type::Float if Value::try_parse(&end.text, ty).is_none() => {
            return Ok(with(value(&end.text, &Type::Double)?, false));
        }
        _ => return Ok(with(value(&end.text, ty)?, end.inclusive)),
    };
    let (floor, exact) = DecimalText::parse(&end.text).context(|| format!("`{}` is no number", end.text))?.floor(scale);
    let nearest = floor.clamp(least, greatest);
    let inclusive = if exact && nearest == floor { end.inclusive } else { is_min == (floor < least) };
    Ok(with(
        if let Type::Decimal { .. } = ty { Value::Decimal(nearest) } else { Value::Int(nearest as i64) },
        inclusive,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passing(min: &str, max: &str, values: &[i64]) -> Vec<i64> {
        let end = |text: &str| Some(End { text: text.into(), inclusive: true });
        let interval = Limits { min: end(min), max: end(max), outside: false }.interval(&Type::Long).unwrap();
        values.iter().copied().filter(|value| interval.contains(&Value::Int(*value))).collect()
    }

    #[test]
    fn limits_need_not_be_values_of_the_type() {
        assert_eq!(passing("-0.5", "1.5", &[-1, 0, 1, 2]), [0, 1]);
        assert_eq!(passing("-1e30", "1e30", &[i64::MIN, i64::MAX]), [i64::MIN, i64::MAX]);
        assert_eq!(passing("1e30", "1e31", &[i64::MAX]), [0; 0]);
        assert_eq!(passing("0", "9223372036854775806", &[i64::MAX - 1, i64::MAX]), [i64::MAX - 1]);
    }
}
