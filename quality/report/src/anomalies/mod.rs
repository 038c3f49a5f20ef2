//! Drawing anomalies: each in a sentence, with its series and its band.

mod chart;
mod text;

use icegauge_common::anomalies::{Anomalies, Anomaly, AnomalyReport};
use icegauge_common::report::Status;
use icegauge_common::{Result, words};
use minijinja::{Value, context};
use serde::Serialize;

use self::chart::Chart;
pub(crate) use self::text::lines;
pub use self::text::text;
use crate::templates;

/// By name.
pub(crate) const TEMPLATES: &[(&str, &str)] = &[
    ("anomalies.html", include_str!("../../templates/anomalies/page.html")),
    ("anomalies/chart.html", include_str!("../../templates/anomalies/chart.html")),
    ("anomalies/findings.html", include_str!("../../templates/anomalies/findings.html")),
    ("anomalies/series.html", include_str!("../../templates/anomalies/series.html")),
];

/// How many columns' charts a page has.
const MOST_CHARTS: usize = 300;

#[derive(Serialize)]
struct Incident<'a> {
    period: String,
    summary: &'a str,
    commit: Option<&'a str>,
    evidence: Vec<&'a str>,
    /// How many figures moved besides those of `evidence`.
    more: usize,
    chart: Option<Chart>,
}

/// A page that stands alone.
pub fn html(report: &AnomalyReport) -> Result<String> {
    let state = match report.status {
        Status::Passed => "passed",
        Status::Failed | Status::Error => "failed",
        Status::NoData => "no data",
    };
    let view = context! {
        name => report.table.name,
        state,
        verdict => verdict(&report.found),
        facts => facts(&report.found),
        warnings => report.warnings,
        findings => section(&report.found)?,
        series => series(&report.found)?,
        has_series => !report.found.series.is_empty(),
    };
    templates::page("anomalies.html", view, None)
}

/// The findings, newest period first, and the notes.
pub(crate) fn section(found: &Anomalies) -> Result<Value> {
    let periods = found.anomalies.chunk_by(|a, b| a.period == b.period);
    let incidents: Vec<Incident> = periods.rev().flatten().map(Incident::new).collect();
    let notes: Vec<String> = found.notes.iter().map(|note| sentence(note)).collect();
    templates::render("anomalies/findings.html", context! { incidents, notes, is_judged => !found.judged.is_empty() })
        .map(Value::from_safe_string)
}

/// The charts of the row count and of each column.
pub(crate) fn series(found: &Anomalies) -> Result<Value> {
    let shown = found.series.iter().take(MOST_CHARTS);
    let charts: Vec<Chart> =
        shown.filter_map(|it| Chart::new(it.metric.title(it.column.as_deref()), it.metric, &it.points)).collect();
    let more = found.series.len().saturating_sub(MOST_CHARTS);
    templates::render("anomalies/series.html", context! { charts, more }).map(Value::from_safe_string)
}

impl<'a> Incident<'a> {
    fn new(anomaly: &'a Anomaly) -> Self {
        let finding = &anomaly.finding;
        Self {
            period: period(&anomaly.period),
            summary: &finding.summary,
            commit: anomaly.snapshot_id.as_deref(),
            evidence: anomaly.evidence.iter().map(|finding| finding.summary.as_str()).collect(),
            more: anomaly.evidence_count.saturating_sub(anomaly.evidence.len()),
            chart: Chart::new(finding.subject(), finding.metric, &anomaly.series),
        }
    }
}

/// `2026-03-01`, or `2026-03-01 14:00 UTC`
fn period(label: &str) -> String {
    chrono::DateTime::parse_from_rfc3339(label).map_or_else(|_| label.to_owned(), |time| words::time(time.to_utc()))
}

fn sentence(note: &str) -> String {
    let (first, rest) = note.split_at(note.ceil_char_boundary(1));
    format!("{}{rest}.", first.to_uppercase())
}

fn facts(found: &Anomalies) -> Vec<String> {
    let periods = match &found.time {
        Some(time) => format!("periods of {} by {time}", found.every),
        None => "each load is a period".into(),
    };
    let judged = match &found.judged[..] {
        [] => None,
        [only] => Some(format!("judged {}", period(only))),
        [first, .., last] => Some(format!("judged {} to {}", period(first), period(last))),
    };
    [periods].into_iter().chain(judged).collect()
}

fn verdict(found: &Anomalies) -> String {
    let judged = words::counted(found.judged.len() as u64, "period");
    match (found.anomalies.len(), found.judged.len()) {
        (0, 0) => "no period could be judged".into(),
        (0, _) => format!("no anomaly in {judged}"),
        (1, 0) => "1 anomaly".into(),
        (1, _) => format!("1 anomaly in {judged}"),
        (count, 0) => format!("{count} anomalies"),
        (count, _) => format!("{count} anomalies in {judged}"),
    }
}
