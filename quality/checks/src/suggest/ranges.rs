//! `range`, for numbers and times.
//!
//! A value is no outlier for being far out: delays and prices have long tails. It is one if a gap parts it from the
//! rest. So each tail is cut at limits that lie twice as far out each time, and the values beyond each are counted.

use chrono::{Datelike, NaiveDate};
use icegauge_common::schema::Type;
use icegauge_common::words::counted;
use serde_json::Value as Json;

use super::guess::Profiled;
use super::{Details, Guess, Promise, are_few};

/// The first limit is Tukey's fence: this many times the spread between the quartiles, beyond the nearer one.
const FIRST_LIMIT: f64 = 1.5;
const MOST_LIMITS: i32 = 12;
/// A tail that has this many values in one step, and none in the next, has ended.
const ABRUPT_END: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Side {
    Low,
    High,
}

impl Side {
    pub fn key(self) -> &'static str {
        if self == Self::Low { "min" } else { "max" }
    }

    fn sign(self) -> f64 {
        if self == Self::Low { -1.0 } else { 1.0 }
    }
}

/// A round number: so many times a power of ten.
#[derive(Clone, Copy)]
struct Round {
    units: f64,
    exponent: i32,
}

const ZERO: Round = Round { units: 0.0, exponent: 0 };

/// A column's values on a line. Times are in years.
struct Spread<'a> {
    it: &'a Profiled<'a>,
    is_time: bool,
    least: f64,
    most: f64,
    /// Where the bulk of the values starts and ends, and its width, which is never zero.
    bulk: (f64, f64),
    width: f64,
}

/// The outliers on one side.
struct Outliers {
    count: u64,
    /// It has room for the other values to grow.
    limit: Round,
    /// No other value lies beyond this.
    edge: f64,
}

pub(super) fn limits_to_probe(it: &Profiled) -> Vec<(Side, String)> {
    let Some(spread) = Spread::new(it) else { return Vec::new() };
    let signs = spread.sign_limits().into_iter().flatten().map(|limit| (Side::Low, limit));
    let of_tail = |side| spread.tail_limits(side).into_iter().map(move |limit| (side, limit));
    let limits = signs.chain(of_tail(Side::Low)).chain(of_tail(Side::High));
    limits.map(|(side, limit)| (side, spread.spelled(limit))).collect()
}

pub(super) fn range(it: &Profiled, details: &Details) -> Option<Guess> {
    let spread = Spread::new(it)?;
    let low = spread.negatives(details).or_else(|| spread.beyond_gap(Side::Low, details));
    let high = spread.beyond_gap(Side::High, details);
    let text = |value: &Json| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let (least, most) = (text(&it.figures.min), text(&it.figures.max));
    let (promise, why) = if spread.is_time {
        let first = low.as_ref().map_or(Round { units: spread.least.floor(), exponent: 0 }, |low| low.limit);
        (Promise::Since(spread.spelled(first)), format!("the earliest today is on {}", least.get(..10)?))
    } else {
        let (min, max) = spread.with_headroom(low.as_ref(), high.as_ref())?;
        let max = (!it.is_counter()).then(|| spread.spelled(max));
        let seen = if least == most { format!("always {least}") } else { format!("{least} to {most}") };
        let room = if max.is_some() { "with room to spare" } else { "and ids grow" };
        (Promise::Range { min: spread.spelled(min), max }, format!("{seen} today, {room}"))
    };
    let told = |found: &Option<Outliers>, end: &str, value: &str| {
        found.as_ref().map(|found| format!("{}, {end} {value}", counted(found.count, "outlier")))
    };
    let down_to = if spread.is_time { "as early as" } else { "as low as" };
    let told: Vec<_> = [told(&low, down_to, &least), told(&high, "as high as", &most)].into_iter().flatten().collect();
    let why = if told.is_empty() { why } else { format!("CHECK: {}", told.join("; ")) };
    Some(Guess { outliers: low.iter().chain(&high).map(|found| found.count).sum(), ..Guess::new(promise, why) })
}

impl Round {
    fn value(self) -> f64 {
        self.units * 10f64.powi(self.exponent)
    }
}

impl<'a> Spread<'a> {
    fn new(it: &'a Profiled<'a>) -> Option<Self> {
        let figures = it.figures;
        let is_time = matches!(it.column.ty(), Type::Date | Type::Timestamp { .. });
        let is_finite = figures.nans.unwrap_or(0) + figures.infinities.unwrap_or(0) == 0;
        if !(is_time || (it.column.ty().is_number() && is_finite)) {
            return None;
        }
        let place = |value: &Json| match value.as_str() {
            Some(text) if is_time => {
                let day: NaiveDate = text.get(..10)?.parse().ok()?;
                Some(f64::from(day.year()) + f64::from(day.ordinal0()) / 366.0)
            }
            Some(text) => text.parse().ok(),
            None => value.as_f64(),
        };
        let (least, most) = (place(&figures.min)?, place(&figures.max)?);
        let quantile = |at: &str| place(figures.quantiles.as_ref()?.get(at)?);
        let (middle, wide) = (quantile("0.25").zip(quantile("0.75")), quantile("0.01").zip(quantile("0.99")));
        let bulk = middle.filter(|(low, high)| low < high).or(wide).unwrap_or((least, most));
        let size = bulk.0.abs().max(bulk.1.abs());
        let width = match bulk.1 - bulk.0 {
            width if is_time => width.max(1.0),
            0.0 => size.max(1.0),
            width => width.max(size * 1e-9),
        };
        Some(Self { it, is_time, least, most, bulk, width })
    }

    /// `value`, rounded outwards to the leading digit of `step`.
    fn rounded(&self, value: f64, step: f64, side: Side) -> Option<Round> {
        let finest = if self.is_time || matches!(self.it.column.ty(), Type::Int | Type::Long) { 0 } else { i32::MIN };
        let exponent = step.is_normal().then(|| step.log10().floor() as i32)?.max(finest);
        let units = side.sign() * (side.sign() * value / 10f64.powi(exponent)).ceil();
        units.is_finite().then_some(Round { units, exponent })
    }

    fn spelled(&self, limit: Round) -> String {
        let Round { units, exponent } = limit;
        match exponent {
            _ if self.is_time => format!("{:04.0}-01-01", limit.value()),
            _ if units == 0.0 => "0".to_owned(),
            -9..0 => format!("{:.*}", -exponent as usize, limit.value()),
            0..=15 => format!("{units}{}", "0".repeat(exponent as usize)),
            _ => format!("{units}.0e{exponent:+}"),
        }
    }

    /// Those that some value lies beyond, if they are enough to show a gap. Times and ids grow, so they have no high tail.
    fn tail_limits(&self, side: Side) -> Vec<Round> {
        let (start, end) = match side {
            Side::Low => (self.bulk.0, self.least),
            Side::High if self.is_time || self.it.is_counter() => return Vec::new(),
            Side::High => (self.bulk.1, self.most),
        };
        let limit = |doublings| {
            let distance = FIRST_LIMIT * self.width * 2f64.powi(doublings);
            let limit = self.rounded(start + side.sign() * distance, distance / 2.0, side)?;
            (side.sign() * (end - limit.value()) > 0.0).then_some(limit)
        };
        let limits: Vec<_> = (0..MOST_LIMITS).map_while(limit).collect();
        if limits.len() < 2 { Vec::new() } else { limits }
    }

    /// Zero and a little below it, if the bulk is not negative and some value is.
    fn sign_limits(&self) -> Option<[Round; 2]> {
        let near = self.rounded(-self.width / 4.0, self.width / 8.0, Side::Low)?;
        (!self.is_time && self.least < 0.0 && self.bulk.0 >= 0.0).then_some([ZERO, near])
    }

    fn beyond(&self, side: Side, limit: Round, details: &Details) -> Option<u64> {
        details.beyond.get(&(self.it.id(), side, self.spelled(limit))).copied()
    }

    /// A few negative values need no gap, unless they lie close to zero as the end of a tail does.
    fn negatives(&self, details: &Details) -> Option<Outliers> {
        let [all, far] = self.sign_limits()?.map(|limit| self.beyond(Side::Low, limit, details));
        let (count, values) = (all?, self.it.values());
        let is_odd = count <= values / 1000 || far? * 3 >= count * 2;
        (are_few(count, values) && is_odd).then_some(Outliers { count, limit: ZERO, edge: 0.0 })
    }

    fn beyond_gap(&self, side: Side, details: &Details) -> Option<Outliers> {
        let limits = self.tail_limits(side);
        let counts: Vec<u64> = limits.iter().map(|limit| self.beyond(side, *limit, details)).collect::<Option<_>>()?;
        let starts_gap = |&at: &usize| {
            let is_empty = |steps: usize| counts.get(at + steps) == Some(&counts[at]);
            let is_abrupt = at == 0 || counts[at - 1].saturating_sub(counts[at]) >= ABRUPT_END;
            are_few(counts[at], self.it.values()) && is_empty(if is_abrupt { 1 } else { 2 })
        };
        let at = (0..counts.len()).find(starts_gap)?;
        Some(Outliers { count: counts[at], limit: limits[at + 1], edge: limits[at].value() })
    }

    /// Half the span again on each side, rounded outwards, but on the short side of skewed values only that side's
    /// length again. Values that are all on one side of zero stay there.
    fn with_headroom(&self, below: Option<&Outliers>, above: Option<&Outliers>) -> Option<(Round, Round)> {
        let (low, high) = (below.map_or(self.least, |it| it.edge), above.map_or(self.most, |it| it.edge));
        let size = low.abs().max(high.abs());
        let is_constant = self.it.figures.min == self.it.figures.max || (low == high && size < 1e15);
        // The floor keeps the headroom far above what a double rounds off a 19-digit number.
        let span = if is_constant { size.max(1.0) } else { (high - low).max(size * 1e-6) };
        let room = |reach: f64| if is_constant { span } else { span.min(2.0 * reach.max(self.width).max(size * 1e-6)) };
        let (under, over) = (room(self.bulk.1 - low), room(high - self.bulk.0));
        let min = self.rounded(low - under / 2.0, under, Side::Low)?;
        let max = self.rounded(high + over / 2.0, over, Side::High)?;
        let min = if low >= 0.0 && (self.it.is_counter() || min.units < 0.0) { ZERO } else { min };
        let max = if high < 0.0 && max.units > 0.0 { ZERO } else { max };
        Some((below.map_or(min, |it| it.limit), above.map_or(max, |it| it.limit)))
    }
}
