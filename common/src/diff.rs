//! What differs between two reports. One table's columns are matched by field id, so a rename is no drop.

mod change;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::Value as Json;

use self::change::{Change, Profiled};
use crate::report::{ColumnReport, Figures, Report, RuleReport, Scope, Status, TableInfo};
use crate::schema::Type;
use crate::value::Value;

/// An estimate of a distinct count is within this share of the true one.
const DISTINCT_ERROR: f64 = 0.03;
/// Their names as figures, and their keys in a report.
const QUANTILES: [(&str, &str); 5] =
    [("p1", "0.01"), ("p25", "0.25"), ("median", "0.5"), ("p75", "0.75"), ("p99", "0.99")];

#[derive(Debug, Serialize)]
pub struct Diff {
    pub from: Side,
    pub to: Side,
    pub schema: Vec<SchemaChange>,
    /// Those that both sides profiled, and that differ by more than the error of their estimates. The largest change is first.
    pub columns: Vec<ColumnDiff>,
    /// Those that both sides ran, with another status or score: first those with another status, and then by score.
    pub rules: Vec<RuleDiff>,
}

#[derive(Debug, Serialize)]
pub struct Side {
    pub table: TableInfo,
    pub started_at: DateTime<Utc>,
    pub scope: Scope,
    pub rows: u64,
    pub score: Option<f64>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct SchemaChange {
    pub column: String,
    /// `added`, `dropped`, `renamed` or `retyped`.
    pub change: &'static str,
    pub from: Option<String>,
    pub to: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct ColumnDiff {
    pub name: String,
    /// That of its largest change, the mix's included.
    pub size: f64,
    /// The largest change is first.
    pub figures: Vec<FigureDiff>,
    /// How far the mean moved, in pooled standard deviations.
    pub mean_shift: Option<f64>,
    /// The percentage of values that would have to change to turn one mix into the other: the total variation
    /// distance. It is known where `top` lists every value on both sides.
    pub mix_shift: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct FigureDiff {
    pub name: &'static str,
    pub from: Json,
    pub to: Json,
    pub estimated: bool,
    /// Such as `+12`, `×5.84` or `-3 d`. Text has none.
    pub change: Option<String>,
    /// From 0 to 1, on one scale for all figures and columns.
    pub size: f64,
}

#[derive(Debug, Serialize)]
pub struct RuleDiff {
    pub name: String,
    pub from: Verdict,
    pub to: Verdict,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Verdict {
    pub status: Status,
    pub score: Option<f64>,
}

impl Diff {
    pub fn new(from: &Report, to: &Report) -> Self {
        // A table that was made anew has new field ids, and a copy keeps the UUID but gives out ids of its own.
        let by_id = (&from.table.uuid, &from.table.location) == (&to.table.uuid, &to.table.location);
        let key = |column: &ColumnReport| if by_id { vec![column.field_id.to_string()] } else { column.path.clone() };
        let mut old: HashMap<_, _> = from.columns.iter().map(|column| (key(column), column)).collect();
        // A column that `--columns` left out was neither added nor dropped.
        let list_the_same = from.scope.columns == to.scope.columns;
        let mut schema = Vec::new();
        let mut columns = Vec::new();
        let mut note = |column: &ColumnReport, change, from: Option<&String>, to: Option<&String>| {
            if list_the_same || (from.is_some() && to.is_some()) {
                schema.push(SchemaChange { column: column.name.clone(), change, from: from.cloned(), to: to.cloned() });
            }
        };
        for new in &to.columns {
            let Some(old) = old.remove(&key(new)) else {
                note(new, "added", None, Some(&new.type_name));
                continue;
            };
            if old.path.last() != new.path.last() {
                note(new, "renamed", Some(&old.name), Some(&new.name));
            }
            if old.type_name != new.type_name {
                note(new, "retyped", Some(&old.type_name), Some(&new.type_name));
            }
            columns.extend(ColumnDiff::new(old, new));
        }
        for dropped in from.columns.iter().filter(|column| old.contains_key(&key(column))) {
            note(dropped, "dropped", Some(&dropped.type_name), None);
        }
        columns.sort_by(|a, b| b.size.total_cmp(&a.size));
        Self { from: Side::new(from), to: Side::new(to), schema, columns, rules: rules(from, to) }
    }
}

impl Side {
    fn new(report: &Report) -> Self {
        let Report { table, started_at, scope, rows, score, .. } = report;
        Self { table: table.clone(), started_at: *started_at, scope: scope.clone(), rows: *rows, score: *score }
    }
}

impl ColumnDiff {
    fn new(old: &ColumnReport, new: &ColumnReport) -> Option<Self> {
        let (a, b) = (old.profile.as_ref()?, new.profile.as_ref()?);
        let is_hidden = old.redacted || new.redacted;
        let changed = |((name, from), (_, to)): ((&'static str, Json), (&str, Json))| {
            let estimated = a.is_estimate(name) || b.is_estimate(name);
            let is_known = !is_hidden || !(from.is_null() || to.is_null());
            let is_noise = estimated && is_within_error(name, old, new);
            if !is_known || is_noise || !differs(name, &from, &to) {
                return None;
            }
            let (before, after) = (Profiled { column: old, figures: a }, Profiled { column: new, figures: b });
            let Change { words, size } = change::of(name, (before, &from), (after, &to)).unwrap_or_default();
            Some(FigureDiff { name, from, to, estimated, change: words, size })
        };
        let mut figures: Vec<_> = a.named().into_iter().zip(b.named()).filter_map(changed).collect();
        figures.sort_by(|a, b| b.size.total_cmp(&a.size));
        let mean_shift = mean_shift(a, b).filter(|_| figures.iter().any(|figure| figure.name == "mean"));
        let mix_shift = mix_shift(a, b).filter(|shift| *shift > 0.0);
        let differs = !figures.is_empty() || mix_shift.is_some();
        let size = figures.iter().map(|figure| figure.size).fold(mix_shift.unwrap_or(0.0) / 100.0, f64::max);
        differs.then(|| Self { name: new.name.clone(), size, figures, mean_shift, mix_shift })
    }
}

/// A mean and a standard deviation are compared to nine digits.
fn differs(name: &str, from: &Json, to: &Json) -> bool {
    match (name, from.as_f64(), to.as_f64()) {
        ("mean" | "stddev", Some(from), Some(to)) => (from - to).abs() > 1e-9 * from.abs().max(to.abs()),
        _ => from != to,
    }
}

/// Whether the true figure could be the same on both sides.
fn is_within_error(name: &str, old: &ColumnReport, new: &ColumnReport) -> bool {
    let Some(((low, high), (other_low, other_high))) = bounds(name, old).zip(bounds(name, new)) else { return false };
    let is_at_most = |a: &Value, b: &Value| a.compare(b).is_some_and(Ordering::is_le);
    is_at_most(&low, &other_high) && is_at_most(&other_low, &high)
}

/// Between which values a distinct count or a quantile truly lies.
fn bounds(name: &str, column: &ColumnReport) -> Option<(Value, Value)> {
    let figures = column.profile.as_ref()?;
    if name == "distinct" {
        let margin = if figures.is_estimate(name) { DISTINCT_ERROR } else { 0.0 };
        let distinct = figures.distinct? as f64;
        return Some((Value::Float(distinct * (1.0 - margin)), Value::Float(distinct * (1.0 + margin))));
    }
    let index = QUANTILES.iter().position(|(known, _)| *known == name)?;
    let quantile = |index: usize| figures.quantiles.as_ref()?.get(QUANTILES.get(index)?.1);
    let (low, high) = match figures.quantile_bounds.as_ref().and_then(|all| all.get(QUANTILES[index].1)) {
        Some(bounds) => (&bounds[0], &bounds[1]),
        // A run that was kept without bounds says no more than that the quantiles are in order.
        None if figures.is_estimate(name) => (
            index.checked_sub(1).and_then(quantile).unwrap_or(&figures.min),
            quantile(index + 1).unwrap_or(&figures.max),
        ),
        None => (quantile(index)?, quantile(index)?),
    };
    let ty: Type = column.type_name.parse().ok()?;
    let value = |json: &Json| Value::parse(&json.as_str().map_or_else(|| json.to_string(), str::to_owned), &ty).ok();
    Some((value(low)?, value(high)?))
}

fn mean_shift(a: &Figures, b: &Figures) -> Option<f64> {
    let pooled = a.stddev?.hypot(b.stddev?) / std::f64::consts::SQRT_2;
    Some((b.mean? - a.mean?) / pooled).filter(|shift| shift.is_finite())
}

fn mix_shift(a: &Figures, b: &Figures) -> Option<f64> {
    let mut gaps: BTreeMap<String, f64> = BTreeMap::new();
    for (side, sign) in [(a, -1.0), (b, 1.0)] {
        let values = side.count - side.nulls;
        if values == 0 || !side.estimated.is_empty() || side.top.iter().map(|top| top.count).sum::<u64>() != values {
            return None;
        }
        for top in &side.top {
            *gaps.entry(top.value.to_string()).or_default() += sign * top.count as f64 / values as f64;
        }
    }
    Some(50.0 * gaps.values().map(|gap| gap.abs()).sum::<f64>())
}

fn rules(from: &Report, to: &Report) -> Vec<RuleDiff> {
    let verdict = |rule: &RuleReport| Verdict { status: rule.status, score: rule.score };
    let old: HashMap<_, _> = from.rules.iter().map(|rule| (&rule.name, rule)).collect();
    let both = |new: &RuleReport| {
        Some(RuleDiff { name: new.name.clone(), from: verdict(old.get(&new.name)?), to: verdict(new) })
    };
    let mut rules: Vec<_> = to.rules.iter().filter_map(both).filter(|rule| rule.from != rule.to).collect();
    let has_turned = |rule: &RuleDiff| rule.from.status != rule.to.status;
    let moved = |rule: &RuleDiff| rule.from.score.zip(rule.to.score).map_or(100.0, |(from, to)| (to - from).abs());
    rules.sort_by(|a, b| has_turned(b).cmp(&has_turned(a)).then(moved(b).total_cmp(&moved(a))));
    rules
}
