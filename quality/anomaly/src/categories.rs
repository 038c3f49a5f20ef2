//! The series of a column's categories, and of the shapes of its text: the shares of the common ones, and those that
//! are new or gone.

use std::cmp::Reverse;

use foldhash::HashMap;
use icegauge_common::anomalies::Metric;
use icegauge_common::schema::Type;
use icegauge_common::value::Value;
use itertools::Itertools;
use serde_json::Value as Json;

use crate::detect::{LEAST_HISTORY, Sample, Scale, Side};
use crate::figures::{Cells, Figure};
use crate::state::Counts;

/// A value gets a series of its own from the first period in which it has this share, and so many rows.
const COMMON: (f64, u64) = (0.02, 5);
const MOST_VALUES: usize = 32;
const MOST_SHAPES: usize = 6;
/// A value is missed if it was in so many periods in a row, and its least share of them would make so many rows.
const STEADY: usize = 2 * LEAST_HISTORY;
const MISSED_ROWS: f64 = 10.0;
/// A segment accounts for at least this share of a change in the row count.
const MOSTLY: f64 = 0.7;

/// What the periods so far say of one value.
struct Seen<'a> {
    name: &'a str,
    /// The index of the last period that had it, how many in a row had, and its least share of those.
    last: usize,
    streak: usize,
    least_share: f64,
}

pub(crate) fn has_them(ty: &Type) -> bool {
    matches!(ty, Type::String | Type::Boolean | Type::Int | Type::Long)
}

pub(crate) fn of_values(cells: &Cells, ty: &Type) -> Vec<Figure> {
    let periods = cells.iter().filter_map(|(at, cell)| Some((*at, cell.distinct.counts()?, cell.values())));
    let name = |key: u64, name: &str| match json(key, name, ty) {
        Json::String(text) => text,
        other => other.to_string(),
    };
    let periods = periods.filter(|(.., values)| *values > 0).collect_vec();
    let (new, gone) = new_and_gone(&periods, Metric::NewCategoryShare, name);
    let mut figures = shares(&periods, Metric::CategoryShare, MOST_VALUES, name);
    figures.extend([new, gone]);
    figures
}

pub(crate) fn of_shapes(cells: &Cells) -> Vec<Figure> {
    let periods = cells.iter().filter_map(|(at, cell)| Some((*at, cell.text.shapes.as_ref()?, cell.values())));
    let periods = periods.filter(|(.., values)| *values > 0).collect_vec();
    let mut figures = shares(&periods, Metric::ShapeShare, MOST_SHAPES, |_, shape| shape.to_owned());
    figures.push(new_and_gone(&periods, Metric::NewShapeShare, |_, shape| shape.to_owned()).0);
    figures
}

fn json(key: u64, name: &str, ty: &Type) -> Json {
    match ty {
        Type::String => name.into(),
        Type::Boolean => (key == 1).into(),
        _ => Value::Int(key as i64).to_json(ty),
    }
}

fn shares(
    periods: &[(usize, &Counts, u64)],
    metric: Metric,
    most: usize,
    name: impl Fn(u64, &str) -> String,
) -> Vec<Figure> {
    let mut figures: Vec<(u64, Figure)> = Vec::new();
    for (at, counts, values) in periods {
        if figures.len() < most {
            let least = COMMON.1.max((COMMON.0 * *values as f64) as u64);
            let common = counts.iter().filter(|(key, _, rows)| *rows >= least && figures.iter().all(|it| it.0 != *key));
            for (key, text, _) in common.sorted_by_key(|(.., rows)| Reverse(*rows)).take(most - figures.len()) {
                let figure = Figure::new(metric, Scale::Share, Side::Both, Vec::new());
                figures.push((key, Figure { value: Some(name(key, text)), ..figure }));
            }
        }
        for (key, figure) in &mut figures {
            figure.samples.push(Sample::share(*at, counts.rows_of(*key), *values));
        }
    }
    figures.into_iter().map(|(_, figure)| figure).collect()
}

/// The share of the rows whose value no earlier period had, and the number of steady values that are missing.
fn new_and_gone(
    periods: &[(usize, &Counts, u64)],
    metric: Metric,
    name: impl Fn(u64, &str) -> String,
) -> (Figure, Figure) {
    let mut new = Figure::new(metric, Scale::Share, Side::High, Vec::new());
    let mut gone = Figure::new(Metric::VanishedCategories, Scale::Tally, Side::High, Vec::new());
    let mut seen: HashMap<u64, Seen> = HashMap::default();
    for (index, (at, counts, values)) in periods.iter().enumerate() {
        let (mut new_rows, mut commonest) = (0, None);
        for (key, text, rows) in counts.iter() {
            let known = seen.entry(key).or_insert_with(|| {
                new_rows += rows;
                commonest = commonest.max(Some((rows, key, text)));
                Seen { name: text, last: index, streak: 0, least_share: 1.0 }
            });
            if known.last + 1 != index {
                (known.streak, known.least_share) = (0, 1.0);
            }
            known.least_share = known.least_share.min(rows as f64 / *values as f64);
            (known.last, known.streak) = (index, known.streak + 1);
        }
        let Some((_, before, _)) = index.checked_sub(1).map(|index| periods[index]) else { continue };
        new.samples.push(Sample::share(*at, new_rows, *values));
        new.examples.extend(commonest.map(|(_, key, text)| (*at, name(key, text))));

        let is_missed = |(_, it): &(u64, &Seen)| it.streak >= STEADY && it.least_share * *values as f64 >= MISSED_ROWS;
        let missing = before.iter().map(|(key, ..)| (key, &seen[&key])).filter(|(_, it)| it.last < index);
        let missed = missing.filter(is_missed).collect_vec();
        gone.samples.push(Sample { at: *at, value: missed.len() as f64, noise: 0.0 });
        let commonest = missed.iter().max_by(|a, b| a.1.least_share.total_cmp(&b.1.least_share));
        gone.examples.extend(commonest.map(|(key, it)| (*at, name(*key, it.name))));
    }
    (new, gone)
}

/// The value that accounts for most of the change in a row count, far beyond its own share, and by how far.
pub(crate) fn carrier(usual: &Counts, odd: &Counts, ty: &Type) -> Option<(Json, f64)> {
    let total = |counts: &Counts| counts.iter().map(|(.., rows)| rows as f64).sum::<f64>();
    let (before, change) = (total(usual), total(odd) - total(usual));
    let excess = |(key, name, _): (u64, &str, u64)| {
        let carried = (odd.rows_of(key) as f64 - usual.rows_of(key) as f64) / change;
        let share = usual.rows_of(key) as f64 / before;
        // A column such as `weekday` has one value in a period, and carries nothing.
        let is_part = usual.len() > 1 && (MOSTLY..2.0 - MOSTLY).contains(&carried) && carried - share >= 0.3;
        is_part.then(|| (json(key, name, ty), carried.min(1.0) - share))
    };
    usual.iter().chain(odd.iter()).filter_map(excess).max_by(|a, b| a.1.total_cmp(&b.1))
}
