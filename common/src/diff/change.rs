//! How much a figure changed: in words, and as a size by which unlike figures of unlike columns can be ranked.

use serde_json::Value as Json;

use crate::report::{ColumnReport, Figures};
use crate::schema::Type;
use crate::value::{Value, ticks_per_day};
use crate::words;

/// One row can move an end, so it counts for less than a figure of all the rows.
const WEIGHT_OF_AN_END: f64 = 0.5;
const SECONDS_PER_DAY: f64 = 86_400.0;

#[derive(Default)]
pub(super) struct Change {
    pub words: Option<String>,
    /// From 0 to 1.
    pub size: f64,
}

/// A column's profile, and the type by which its values are read.
#[derive(Clone, Copy)]
pub(super) struct Profiled<'a> {
    pub column: &'a ColumnReport,
    pub figures: &'a Figures,
}

/// `None` if a side lacks the figure, or its values have no distance, as text has not.
pub(super) fn of(name: &str, (old, from): (Profiled, &Json), (new, to): (Profiled, &Json)) -> Option<Change> {
    if matches!(name, "min" | "p1" | "p25" | "median" | "p75" | "p99" | "max" | "mean") {
        let moved = new.position(to)? - old.position(from)?;
        // The new spread would hide the very change that widened it.
        let spread = old.spread().filter(|spread| *spread > 0.0).or_else(|| new.spread()).unwrap_or(0.0);
        let weight = if matches!(name, "min" | "max") { WEIGHT_OF_AN_END } else { 1.0 };
        let is_time = new.ty().is_some_and(|ty| ty.is_temporal());
        let words = if is_time { signed(moved, duration) } else { signed(moved, words::number) };
        let size = weight * moved.abs() / (moved.abs() + spread);
        return size.is_finite().then_some(Change { words: Some(words), size });
    }
    let (from, to) = (from.as_f64()?, to.as_f64()?);
    let (old_share, new_share) = (from / old.figures.count as f64, to / new.figures.count as f64);
    let difference = || signed(to - from, words::number);
    let (words, size) = match name {
        "null_percent" => (difference() + " points", between_shares(old.null_share(), new.null_share())),
        // A count that only grew with the table has not changed by much.
        "nulls" | "nans" | "blanks" => (difference(), between_shares(old_share, new_share)),
        "distinct" => (difference(), between_amounts(from, to).min(between_amounts(old_share, new_share))),
        "min_length" | "max_length" => (difference(), WEIGHT_OF_AN_END * between_amounts(from + 1.0, to + 1.0)),
        _ => (ratio(from, to), between_amounts(from, to)),
    };
    Some(Change { words: Some(words), size: if size.is_finite() { size } else { 0.0 } })
}

impl Profiled<'_> {
    fn ty(self) -> Option<Type> {
        self.column.type_name.parse().ok()
    }

    fn null_share(self) -> f64 {
        self.figures.nulls as f64 / self.figures.count as f64
    }

    /// A number as it is, and a time in seconds.
    fn position(self, value: &Json) -> Option<f64> {
        let (Some(text), Some(ty)) = (value.as_str(), self.ty()) else { return value.as_f64() };
        let ticks_per_day = match ty {
            Type::Decimal { .. } => return text.parse().ok(),
            Type::Date => 1,
            Type::Time => ticks_per_day(false),
            Type::Timestamp { nanos, .. } => ticks_per_day(nanos),
            _ => return None,
        };
        let Value::Int(ticks) = Value::parse(text, &ty).ok()? else { return None };
        Some(ticks as f64 * (SECONDS_PER_DAY / ticks_per_day as f64))
    }

    /// Its standard deviation, or else that of values which lie evenly between its ends.
    fn spread(self) -> Option<f64> {
        let range = || Some(self.position(&self.figures.max)? - self.position(&self.figures.min)?);
        self.figures.stddev.or_else(|| Some(range()? / 12f64.sqrt()))
    }
}

/// By Cohen's h, for which 0% and 5% are further apart than 50% and 55%. It compares with a move in standard
/// deviations, so it is bounded as that is, and then stretched to reach 1.
fn between_shares(a: f64, b: f64) -> f64 {
    let bounded = |h: f64| h / (h + 1.0);
    bounded(2.0 * (a.sqrt().asin() - b.sqrt().asin()).abs()) / bounded(std::f64::consts::PI)
}

/// Halving and doubling are both 0.5.
fn between_amounts(a: f64, b: f64) -> f64 {
    (a - b).abs() / a.max(b)
}

fn signed(amount: f64, words: impl Fn(f64) -> String) -> String {
    format!("{}{}", if amount < 0.0 { '-' } else { '+' }, words(amount.abs()))
}

/// `-12%`, `×5.84`
fn ratio(from: f64, to: f64) -> String {
    match to / from {
        factor if !factor.is_finite() => signed(to - from, words::number),
        factor if factor >= 2.0 => format!("×{}", three_digits(factor)),
        factor => signed(100.0 * (factor - 1.0), three_digits) + "%",
    }
}

fn duration(seconds: f64) -> String {
    let units = [(SECONDS_PER_DAY, "d"), (3600.0, "h"), (60.0, "min")];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= *length).unwrap_or((1.0, "s"));
    let amount = seconds / length;
    format!("{} {unit}", if amount >= 100.0 { words::count(amount.round() as u64) } else { three_digits(amount) })
}

fn three_digits(value: f64) -> String {
    words::number(format!("{value:.2e}").parse().unwrap_or(value))
}
