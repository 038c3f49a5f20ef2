//! The pages of one table: all its runs, those of one series, a column of that, and a run's report.

use axum::Extension;
use axum::extract::Path;
use axum::response::Response;
use futures::{StreamExt, stream};
use icegauge_common::Result;
use icegauge_common::history::RunSummary;
use icegauge_common::location;
use icegauge_common::report::Report;
use icegauge_coordinator::State;
use icegauge_coordinator::state::table_key;
use icegauge_report::dashboard::{self, Past, Problem, Runs, StoredRun};
use icegauge_report::{Options, Run};

use crate::Shared;
use crate::access::Visitor;
use crate::page::{Page, drawn, missing};

const RUNS_LISTED: usize = 500;
/// Anomalies and columns' figures come from whole reports, of so many runs.
const REPORTS_READ: usize = 30;
const READS_AT_ONCE: usize = 4;

pub(crate) fn table_href(folder: &str) -> String {
    format!("/tables/{}", table_key(folder))
}

pub(crate) fn series_href(run: &RunSummary) -> String {
    format!("{}/series/{}", table_href(&run.table.location), run.series.id)
}

/// A project's name for the table, or else its own.
pub(crate) fn title(run: &RunSummary) -> &str {
    run.series.entry.as_ref().map_or(&run.table.name, |entry| &entry.name)
}

pub(crate) async fn all_runs(
    site: Shared,
    Extension(visitor): Extension<Visitor>,
    Path(key): Path<String>,
) -> Response {
    visitor.show(runs_page(&site, &visitor, &key, None).await)
}

pub(crate) async fn series(
    site: Shared,
    Extension(visitor): Extension<Visitor>,
    Path((key, id)): Path<(String, String)>,
) -> Response {
    visitor.show(runs_page(&site, &visitor, &key, Some(&id)).await)
}

async fn runs_page(site: &Shared, visitor: &Visitor, key: &str, series: Option<&str>) -> Page {
    let wanted = |run: &RunSummary| series.is_none_or(|id| run.series.id == id);
    let state = &site.dashboard.state;
    let runs = state.runs(key, RUNS_LISTED, wanted).await?;
    let last = runs.iter().rfind(|run| visitor.knows(run)).ok_or_else(missing)?;
    let stored = |run: &RunSummary| {
        if !visitor.sees(run) {
            return StoredRun { run: Run { time: run.started_at, ..Run::default() }, ..StoredRun::default() };
        }
        let rules = run.series.rules.as_ref().map(|rules| location::split(&rules.path).1.to_owned());
        let entry = run.series.entry.as_ref().map(|entry| entry.name.clone()).filter(|_| series.is_none());
        let without_rules = run.default_rules.then(|| "no rules".to_owned());
        StoredRun {
            run: run.into(),
            problems: Problem::of(run),
            href: Some(format!("/tables/{key}/{}", run.id)),
            series: dashboard::series_label(entry.or(rules).or(without_rules), &run.scope),
            snapshot_id: run.table.snapshot_id.clone(),
        }
    };
    let is_one_series = runs.iter().all(|run| run.series.id == last.series.id);
    let page = Runs {
        title: if series.is_some() { title(last) } else { &last.table.name }.to_owned(),
        table_href: series.map(|_| table_href(&last.table.location)),
        is_one_series,
        runs: runs.iter().map(stored).collect(),
        commits: state.commits(key).await?,
        past: if is_one_series { past(state, key, &runs, visitor).await? } else { Past::default() },
        columns_href: format!("{}/columns/", series_href(last)),
    };
    let frame = visitor.frame;
    drawn(move || dashboard::runs(&page, &frame)).await
}

pub(crate) async fn column(
    site: Shared,
    Extension(visitor): Extension<Visitor>,
    Path((key, id, field_id)): Path<(String, String, String)>,
) -> Response {
    let page = async {
        let (state, field_id) = (&site.dashboard.state, field_id.parse().map_err(|_| missing())?);
        let runs = state.runs(&key, REPORTS_READ, |run| run.series.id == id).await?;
        let last = runs.last().ok_or_else(missing)?;
        let columns = past(state, &key, &runs, &visitor).await?.columns;
        Ok(columns.page(field_id, (title(last), &series_href(last)), &visitor.frame)?)
    };
    visitor.show(page.await)
}

/// Of the runs of one series. If the latest is withheld, no older one stands in.
async fn past(state: &State, key: &str, runs: &[RunSummary], visitor: &Visitor) -> Result<Past> {
    let mut past = Past::default();
    if !runs.last().is_some_and(|last| visitor.sees(last)) {
        return Ok(past);
    }
    let seen = runs[runs.len().saturating_sub(REPORTS_READ)..].iter().filter(|run| visitor.sees(run));
    let reads: Vec<_> = seen.map(|run| state.run(key, &run.id)).collect();
    let mut reports = stream::iter(reads).buffered(READS_AT_ONCE);
    while let Some(read) = reports.next().await {
        match read {
            Ok((_, report)) => past.add(report),
            // It is damaged, or has just been deleted for its age.
            Err(error) if error.is_not_found() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(past)
}

pub(crate) async fn report(
    site: Shared,
    Extension(visitor): Extension<Visitor>,
    Path((key, id)): Path<(String, String)>,
) -> Response {
    let page = async {
        let state = &site.dashboard.state;
        let (run, mut report) = state.run(&key, &id).await?;
        if !visitor.sees(&run) {
            return Err(missing());
        }
        report.table.name = title(&run).to_owned();
        report_page(report, &state.runs_before(&key, &run).await?, series_href(&run), &visitor).await
    };
    visitor.show(page.await)
}

/// `earlier` are the runs of its series before it.
pub(crate) async fn report_page(report: Report, earlier: &[RunSummary], runs_href: String, visitor: &Visitor) -> Page {
    // How a run stands to the one before would give that one away, and no other may pass for it.
    let is_comparable = earlier.last().is_some_and(|last| visitor.sees(last));
    let history = earlier.iter().filter(|run| is_comparable && visitor.sees(run)).map(Run::from).collect();
    let frame = visitor.frame;
    drawn(move || dashboard::report(&report, &Options { history, ..Options::default() }, &runs_href, &frame)).await
}
