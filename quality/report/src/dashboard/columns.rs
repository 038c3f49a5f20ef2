//! Each column's figures from run to run.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use icegauge_common::report::{Figures, Report};
use icegauge_common::{Error, Result, words};
use itertools::Itertools;
use minijinja::{Value, context};
use serde_json::Value as Json;

use super::Frame;
use crate::html::chart::{Sample, Trend};
use crate::templates::page;

/// The figures that are followed, by their names in [`Figures::named`].
const FIGURES: [(&str, &str); 10] = [
    ("null_percent", "Nulls"),
    ("distinct", "Distinct"),
    ("blanks", "Blanks"),
    ("nans", "NaNs"),
    ("min", "Minimum"),
    ("median", "Median"),
    ("mean", "Mean"),
    ("max", "Maximum"),
    ("stddev", "Standard deviation"),
    ("mean_length", "Mean length"),
];

/// The columns of the latest run that has a profile, each with its figures in the runs up to that.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    all: Vec<Column>,
    /// Of the table in which their field ids hold.
    uuid: Option<String>,
}

#[derive(Clone, Debug, Default)]
struct Column {
    name: String,
    type_name: String,
    field_id: i32,
    /// By the figure's name, oldest first.
    readings: HashMap<&'static str, Vec<Reading>>,
    /// Of its latest run. A figure that it lacked then is not shown as if it were current.
    time: DateTime<Utc>,
}

#[derive(Clone, Debug)]
struct Reading {
    time: DateTime<Utc>,
    value: Json,
    text: String,
}

impl Columns {
    /// Runs must come oldest first. A column is known by its field id, so it keeps its past when it is renamed.
    /// Among plain files, or in a table that has been made anew, only its name can tell.
    pub fn add(&mut self, report: &Report) {
        let profiled = report.columns.iter().filter_map(|it| Some((it, it.profile.as_ref()?))).collect_vec();
        if profiled.is_empty() {
            return;
        }
        let ids_hold = self.uuid.is_some() && self.uuid == report.table.uuid;
        let identity = |id: i32, name: &str| if ids_hold { id.to_string() } else { name.to_owned() };
        let mut earlier: HashMap<_, _> =
            self.all.drain(..).map(|column| (identity(column.field_id, &column.name), column.readings)).collect();
        self.uuid.clone_from(&report.table.uuid);
        for (column, figures) in profiled {
            let mut readings = earlier.remove(&identity(column.field_id, &column.name)).unwrap_or_default();
            for (name, value) in figures.named() {
                if !value.is_null() && FIGURES.iter().any(|(followed, _)| *followed == name) {
                    let text = text(name, &value, figures);
                    readings.entry(name).or_default().push(Reading { time: report.started_at, value, text });
                }
            }
            let (name, type_name) = (column.name.clone(), column.type_name.clone());
            self.all.push(Column { name, type_name, field_id: column.field_id, readings, time: report.started_at });
        }
    }

    /// Of the latest run that has a profile.
    pub(super) fn time(&self) -> Option<DateTime<Utc>> {
        self.all.first().map(|column| column.time)
    }

    /// For a table's page. A column's own page is at `href`, followed by its field id.
    pub(super) fn rows(&self, href: &str) -> Vec<Value> {
        let row = |column: &Column| {
            let [nulls, distinct, mean, length] =
                ["null_percent", "distinct", "mean", "mean_length"].map(|name| column.figure(name));
            context! {
                name => column.name, type => column.type_name, href => format!("{href}{}", column.field_id),
                figures => [nulls, distinct, mean.or(length)],
            }
        };
        self.all.iter().map(row).collect()
    }

    /// Every figure of one column. `table` is the title and the link of the table's page.
    pub fn page(&self, field_id: i32, table: (&str, &str), frame: &Frame) -> Result<String> {
        let column = self.all.iter().find(|column| column.field_id == field_id);
        let column = column.ok_or_else(|| Error::not_found("no run has a profile of that column"))?;
        let view = context! {
            name => column.name, type => column.type_name, table => table.0, table_href => table.1,
            scanned => words::time(column.time),
            figures => FIGURES.iter().filter_map(|(name, _)| column.figure(name)).collect_vec(),
        };
        page("dashboard/column.html", view, Some(frame))
    }
}

impl Column {
    /// Its latest value, and its trend if it is a number.
    fn figure(&self, name: &str) -> Option<Value> {
        let (_, title) = FIGURES.iter().find(|(followed, _)| *followed == name)?;
        let readings = self.readings.get(name)?;
        let latest = readings.last().filter(|reading| reading.time == self.time)?;
        let numbers = readings.iter().filter_map(|it| Some((it, self.number(&it.value)?))).collect_vec();
        let samples = numbers.iter().map(|&(it, value)| Sample { when: words::time(it.time), value, failed: false });
        let show = |value: f64| numbers.iter().rfind(|(_, other)| *other == value).map(|(it, _)| it.text.clone());
        let trend = Trend::new(title, &samples.collect_vec(), |value| show(value).unwrap_or_default());
        Some(context! { title, trend, latest => latest.text })
    }

    /// A decimal is kept as text, so that no digit is lost.
    fn number(&self, value: &Json) -> Option<f64> {
        let decimal = || value.as_str().filter(|_| self.type_name.starts_with("decimal"))?.parse().ok();
        value.as_f64().or_else(decimal)
    }
}

fn text(name: &str, value: &Json, figures: &Figures) -> String {
    let text = match (name, value.as_u64()) {
        ("null_percent", _) => words::share(figures.nulls, figures.count),
        ("distinct" | "blanks" | "nans", Some(count)) => words::count(count),
        _ => words::figure(value),
    };
    words::about(figures.is_estimate(name), text)
}
