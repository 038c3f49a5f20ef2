//! A column's card.

use icegauge_common::report::{ColumnReport, Figures, Histogram, Sizes, Unit};
use icegauge_common::words::{self, Digits, about};
use serde::Serialize;
use serde_json::Value as Json;

use super::chart::{percent, rounded};
use crate::view::Outcome;

const QUANTILES: [(&str, &str); 5] =
    [("0.01", "1%"), ("0.25", "25%"), ("0.5", "median"), ("0.75", "75%"), ("0.99", "99%")];
/// A column with no more values than this needs no histogram.
const FEW: usize = 5;

#[derive(Default, Serialize)]
pub struct Card<'a> {
    name: &'a str,
    type_name: &'a str,
    score: Option<f64>,
    /// Of its worst rule.
    outcome: Option<Outcome>,
    /// What stands in place of a chart.
    note: Option<&'static str>,
    bars: Vec<Bar>,
    bars_estimated: bool,
    /// What is written under the histogram's two ends.
    ends: [String; 2],
    /// The first of them are its chart, if it has no bars.
    top: Vec<Top>,
    figures: Vec<(&'static str, String)>,
    quantiles: Vec<(&'static str, String)>,
    null_share: Option<f64>,
    distinct: Option<u64>,
}

#[derive(Serialize)]
struct Bar {
    x: f64,
    width: f64,
    height: f64,
    label: String,
    count: String,
    share: String,
}

#[derive(Serialize)]
struct Top {
    label: String,
    count: String,
    share: String,
    width: f64,
}

impl<'a> Card<'a> {
    pub fn new(column: &'a ColumnReport, outcome: Option<Outcome>) -> Self {
        let card =
            Self { name: &column.name, type_name: &column.type_name, score: column.score, outcome, ..Self::default() };
        let Some(profile) = &column.profile else { return card };
        let ranked = profile.quantiles.iter().flat_map(|quantiles| quantiles.values());
        let digits = Digits::to_tell_apart(ranked.chain([&profile.min, &profile.max]), profile.mean);
        let histogram = profile.histogram.as_ref().filter(|_| profile.distinct.is_none_or(|all| all > FEW as u64));
        let bars = histogram.map(|histogram| bars(column, histogram, profile)).unwrap_or_default();
        let top = top(profile);
        Self {
            note: (bars.is_empty() && top.is_empty()).then(|| note(column, profile)),
            ends: [&profile.min, &profile.max].map(|end| shown(column, digits, end)),
            figures: figures(column, profile, digits, bars.is_empty()),
            quantiles: quantiles(column, profile, digits),
            null_share: (profile.count > 0).then(|| profile.nulls as f64 / profile.count as f64),
            distinct: profile.distinct,
            bars_estimated: histogram.is_some_and(|histogram| histogram.estimated),
            bars,
            top,
            ..card
        }
    }
}

fn estimated(profile: &Figures, figure: &str) -> bool {
    profile.estimated.iter().any(|name| name == figure)
}

fn shown(column: &ColumnReport, digits: Digits, figure: &Json) -> String {
    let text = digits.figure(figure);
    if column.type_name.starts_with("timestamp") { text.replace('T', " ").replace("+00:00", " UTC") } else { text }
}

fn note(column: &ColumnReport, profile: &Figures) -> &'static str {
    match () {
        () if column.redacted => "Its values are redacted",
        () if profile.count == 0 => "No values",
        () if profile.nulls == profile.count => "Every value is null",
        () if profile.distinct.is_none() => "Its fields have their own cards",
        () if estimated(profile, "top") => "No value stands out",
        () => "No value repeats",
    }
}

fn bars(column: &ColumnReport, histogram: &Histogram, profile: &Figures) -> Vec<Bar> {
    let bins = &histogram.bins;
    let most = bins.iter().map(|bin| bin.count).max().unwrap_or(0);
    let step = 100.0 / bins.len() as f64;
    let digits = Digits::to_tell_apart(bins.iter().map(|bin| &bin.from).chain([&profile.max]), []);
    let about = |text| about(histogram.estimated, text);
    let bar = |at: usize| {
        let from = shown(column, digits, &bins[at].from);
        let to = match bins.get(at + 1) {
            Some(next) => format!("under {}", shown(column, digits, &next.from)),
            None => shown(column, digits, &profile.max),
        };
        Bar {
            x: rounded(step * at as f64),
            width: rounded(step),
            height: percent(bins[at].count, most, 2.5),
            label: if from == to { from } else { format!("{from} to {to}") },
            count: about(words::count(bins[at].count)),
            share: about(words::share(bins[at].count, profile.count)),
        }
    };
    (0..bins.len()).filter(|at| bins[*at].count > 0).map(bar).collect()
}

fn top(profile: &Figures) -> Vec<Top> {
    let most = profile.top.first().map_or(0, |top| top.count);
    // Of many values that occur once each, the ten smallest say nothing.
    if most == 1 && profile.distinct.is_some_and(|all| all > profile.top.len() as u64) {
        return Vec::new();
    }
    let about = |text| about(estimated(profile, "top"), text);
    let tops = profile.top.iter().map(|top| Top {
        label: words::value(&top.value),
        count: about(words::count(top.count)),
        share: about(words::share(top.count, profile.count)),
        width: percent(top.count, most, 0.5),
    });
    tops.collect()
}

fn figures(column: &ColumnReport, profile: &Figures, digits: Digits, with_ends: bool) -> Vec<(&'static str, String)> {
    let portion = |part| match part {
        0 => "0".into(),
        _ => format!("{} ({})", words::count(part), words::share(part, profile.count)),
    };
    let some = |part: Option<u64>| part.filter(|part| *part > 0).map(portion);
    let end = |end: &Json| (with_ends && !end.is_null()).then(|| shown(column, digits, end));
    let sizes = |sizes: &Sizes| match (sizes.min?, sizes.max?) {
        (min, max) if min == max => Some(words::count(min)),
        (min, max) => Some(format!("{} to {}, mean {:.1}", words::count(min), words::count(max), sizes.mean?)),
    };
    let figures = [
        ("Elements", (profile.unit == Unit::Elements).then(|| words::count(profile.count))),
        ("Nulls", Some(portion(profile.nulls))),
        ("Blanks", some(profile.blanks)),
        ("Empty", some(profile.empties)),
        ("NaNs", some(profile.nans)),
        ("Infinite", some(profile.infinities)),
        ("Distinct", profile.distinct.map(|all| about(estimated(profile, "distinct"), words::count(all)))),
        ("Mean", profile.mean.map(|mean| digits.number(mean))),
        ("Std. dev.", profile.stddev.map(words::number)),
        ("Length", profile.length.as_ref().and_then(sizes)),
        ("Size", profile.size.as_ref().and_then(sizes)),
        ("Min", end(&profile.min)),
        ("Max", end(&profile.max)),
    ];
    figures.into_iter().filter_map(|(name, figure)| Some((name, figure?))).collect()
}

fn quantiles(column: &ColumnReport, profile: &Figures, digits: Digits) -> Vec<(&'static str, String)> {
    let quantile = |(key, name): (&str, &'static str)| {
        let value = profile.quantiles.as_ref()?.get(key).filter(|value| !value.is_null())?;
        Some((name, about(estimated(profile, "quantiles"), shown(column, digits, value))))
    };
    QUANTILES.into_iter().filter_map(quantile).collect()
}
