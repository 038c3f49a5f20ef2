//! Anomalies for a terminal. The newest and the verdict come last, where they are still in sight.

use crate::text::wrapped;
use console::Style;
use icegauge_common::anomalies::{Anomalies, AnomalyReport};
use icegauge_common::report::Status;
use itertools::Itertools;

use super::chart::{Chart, Mark};
use super::{Incident, facts, sentence, verdict};
use crate::{Options, inert};

const CHART_ROWS: usize = 6;
const MOST_EVIDENCE: usize = 4;

pub fn text(report: &AnomalyReport, options: &Options) -> String {
    let (found, bold) = (&report.found, Style::new().bold());
    let mut all = wrapped(0, &report.table.name, &bold, options);
    all.extend(wrapped(0, &facts(found).join(" · "), &Style::new(), options));
    all.extend(
        found
            .anomalies
            .iter()
            .flat_map(|it| [String::new()].into_iter().chain(incident(0, &Incident::new(it), options))),
    );
    let remarks = found.notes.iter().map(|note| sentence(note)).chain(report.warnings.iter().cloned()).collect_vec();
    all.extend((!remarks.is_empty()).then(String::new));
    all.extend(remarks.iter().flat_map(|remark| wrapped(0, remark, &Style::new().dim(), options)));
    let (word, style) = match report.status {
        Status::Passed => ("✓ USUAL", bold.green()),
        Status::Failed | Status::Error => ("✗ UNUSUAL", bold.red()),
        Status::NoData => ("– NO DATA", bold),
    };
    all.extend([String::new(), paint(&format!("{word}  {}", verdict(found)), &style, options)]);
    all.join("\n") + "\n"
}

/// The findings, for a rule's section of a scan's report.
pub(crate) fn lines(found: &Anomalies, options: &Options) -> String {
    found.anomalies.iter().flat_map(|anomaly| incident(4, &Incident::new(anomaly), options)).join("\n")
}

fn incident(indent: usize, incident: &Incident, options: &Options) -> Vec<String> {
    let commit = incident.commit.map(|id| format!(" · snapshot {id}")).unwrap_or_default();
    let heading = paint(&inert(&incident.period), &Style::new().bold(), options)
        + &paint(&inert(&commit), &Style::new().dim(), options);
    let mut lines = vec![format!("{:indent$}{heading}", "")];
    lines.extend(wrapped(indent + 2, incident.summary, &Style::new(), options));
    lines.extend(incident.chart.iter().flat_map(|it| chart(indent + 2, it, options)));
    let more = incident.more + incident.evidence.len().saturating_sub(MOST_EVIDENCE);
    let evidence = incident.evidence.iter().take(MOST_EVIDENCE).map(|summary| format!("+ {summary}"));
    let evidence = evidence.chain((more > 0).then(|| format!("+ And {more} more.")));
    lines.extend(evidence.flat_map(|summary| wrapped(indent + 2, &summary, &Style::new().dim(), options)));
    lines
}

/// A column for each period. The band is shaded, and a figure outside it is a cross.
fn chart(indent: usize, chart: &Chart, options: &Options) -> Vec<String> {
    let row_of = |y: f64| (y / 100.0 * (CHART_ROWS - 1) as f64).round() as usize;
    let cell = |row: usize, mark: &Mark| match mark.band {
        _ if row == row_of(mark.y) && mark.is_outside => paint("✗", &Style::new().red().bold(), options),
        _ if row == row_of(mark.y) => "•".into(),
        Some((top, bottom)) if (row_of(top)..=row_of(bottom)).contains(&row) => {
            paint("░", &Style::new().dim(), options)
        }
        _ => " ".into(),
    };
    let width = indent + chart.low.len().max(chart.high.len());
    let line = |row: usize| {
        let label = match row {
            0 => &chart.high,
            _ if row == CHART_ROWS - 1 => &chart.low,
            _ => "",
        };
        format!("{label:>width$} │{}", chart.points.iter().map(|mark| cell(row, mark)).join("")).trim_end().to_owned()
    };
    let gap = chart.points.len().saturating_sub(chart.from.len() + chart.to.len()).max(2);
    let axis = format!("{:width$}  {}{:gap$}{}", "", inert(&chart.from), "", inert(&chart.to));
    (0..CHART_ROWS).map(line).chain([paint(&axis, &Style::new().dim(), options)]).collect()
}

fn paint(text: &str, style: &Style, options: &Options) -> String {
    style.clone().force_styling(options.color).apply_to(text).to_string()
}
