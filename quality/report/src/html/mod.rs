//! The report as one page that needs nothing else.

pub mod chart;
mod column;

use chart::Trend;
use column::Card;
use icegauge_common::report::{PartitionReport, Report};
use icegauge_common::{Result, words};
use itertools::Itertools;
use minijinja::Value;
use serde::Serialize;

use crate::dashboard::Frame;
use crate::view::{ScoredLine, Summary, Values};
use crate::{Health, Options, Run, anomalies, templates};

/// By name.
pub(crate) const TEMPLATES: &[(&str, &str)] = &[
    ("junit.xml", include_str!("../../templates/junit.xml")),
    ("base.html", include_str!("../../templates/base.html")),
    ("parts.html", include_str!("../../templates/parts.html")),
    ("report.html", include_str!("../../templates/report.html")),
    ("report/verdict.html", include_str!("../../templates/report/verdict.html")),
    ("report/rules.html", include_str!("../../templates/report/rules.html")),
    ("report/evidence.html", include_str!("../../templates/report/evidence.html")),
    ("report/partitions.html", include_str!("../../templates/report/partitions.html")),
    ("report/columns.html", include_str!("../../templates/report/columns.html")),
    ("report/health.html", include_str!("../../templates/report/health.html")),
];

/// A table can have millions. They come worst first.
const MOST_PARTITIONS: usize = 1000;

#[derive(Serialize)]
struct Page<'a> {
    summary: Summary,
    /// Indexes into the summary's rules.
    worst_first: Vec<usize>,
    /// For each of those rules, the drawing that its check has of its own.
    drawings: Vec<Option<Value>>,
    trends: Vec<Trend>,
    partitions: Vec<Partition<'a>>,
    partition_count: usize,
    columns: Vec<Card<'a>>,
    health: &'a Option<Health>,
    location: &'a str,
    scanned: String,
    runs_href: Option<&'a str>,
}

#[derive(Serialize)]
struct Partition<'a> {
    name: &'a str,
    rows: u64,
    score: Option<f64>,
    rules: Vec<ScoredLine>,
}

/// On a dashboard, the page has its frame and a link to the table's other runs.
pub fn report(report: &Report, options: &Options, dashboard: Option<(&Frame, &str)>) -> Result<String> {
    let summary = Summary::new(report, options, Values::Shown);
    let runs = options.history.iter().cloned().chain([Run::from(report)]).collect_vec();
    let partitions = report.partitions.as_deref().unwrap_or_default();
    let rules = summary.rules.iter().flat_map(|rule| rule.columns.iter().map(move |name| (name, rule.outcome)));
    let outcomes = rules.into_grouping_map().min();
    let page = Page {
        worst_first: summary.worst_first_indexes(),
        drawings: summary
            .rules
            .iter()
            .map(|rule| rule.anomalies.as_ref().map(anomalies::section).transpose())
            .try_collect()?,
        trends: Trend::of_runs(&runs),
        partitions: partitions.iter().take(MOST_PARTITIONS).map(partition).collect(),
        partition_count: partitions.len(),
        columns: report.columns.iter().map(|column| Card::new(column, outcomes.get(&column.name).copied())).collect(),
        health: &options.health,
        location: &report.table.location,
        scanned: words::time(report.started_at),
        runs_href: dashboard.map(|(_, href)| href),
        summary,
    };
    templates::page("report.html", page, dashboard.map(|(frame, _)| frame))
}

fn partition(partition: &PartitionReport) -> Partition<'_> {
    let rules = partition.rules.iter().map(|rule| ScoredLine::new(rule, None)).collect();
    Partition { name: &partition.partition, rows: partition.rows, score: partition.score, rules }
}
