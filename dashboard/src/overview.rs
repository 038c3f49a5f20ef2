//! The first page, and that of a domain or a product: how each table stands. Each line is one series.

use std::collections::HashMap;

use axum::extract::rejection::FormRejection;
use axum::response::Response;
use axum::{Extension, Form};
use chrono::Utc;
use http::{HeaderMap, StatusCode};
use icegauge_common::location;
use icegauge_common::report::Status;
use icegauge_monitor::project::Table as Entry;
use icegauge_monitor::{Latest, Project};
use icegauge_report::Run;
use icegauge_report::dashboard::{self, Selection, Table};

use crate::Shared;
use crate::access::Visitor;
use crate::page::{Problem, drawn};
use crate::reading::Reading;
use crate::tables::{series_href, title};
use crate::verdicts::{Index, Series, shown_beside};

/// The script sends it when an open page fetches itself again.
const REFRESH: &str = "icegauge-refresh";

pub(crate) async fn page(
    site: Shared,
    Extension(visitor): Extension<Visitor>,
    headers: HeaderMap,
    selection: Result<Form<Selection>, FormRejection>,
) -> Response {
    let page = async {
        let Form(selection) = selection.map_err(|why| Problem(StatusCode::BAD_REQUEST, why.body_text()))?;
        let (reading, visitor) = (site.readings.get(headers.contains_key(REFRESH)).await?, visitor.clone());
        drawn(move || dashboard::overview(&lines(&reading, &visitor), &selection, reading.at, &visitor.frame)).await
    };
    visitor.show(page.await)
}

/// The project's tables, and then the others that have runs.
fn lines(Reading { project, tries, tables, .. }: &Reading, visitor: &Visitor) -> Vec<Table> {
    let index = Index::new(tables);
    let mut lines = Vec::new();
    // By the index of a table, the series that stand for the project's entries.
    let mut listed: HashMap<usize, Vec<&Series>> = HashMap::new();
    if let Some(project) = project {
        let mut entries = Vec::new();
        for (entry, tried) in project.tables.iter().zip(tries) {
            let found = index.series_for(&entry.request);
            found.iter().for_each(|&(table, series)| listed.entry(table).or_default().push(series));
            entries.push(entry_line(entry, found.map(|(_, series)| series), tried.as_ref(), visitor));
        }
        lines = grouped(project, &entries);
    }
    let is_listed = |series: &Series| {
        let entry = series.last.series.entry.as_ref();
        entry.is_some_and(|entry| project.as_ref().is_some_and(|project| project.name == entry.project))
    };
    for (table, series) in tables.iter().enumerate() {
        let listed = listed.remove(&table).unwrap_or_default();
        // An entry that has left the project file has no line, unless its table would vanish with it.
        let others = series.iter().filter(|it| index.is_current(it) && (listed.is_empty() || !is_listed(it)));
        let shown = shown_beside(&listed, others.collect()).into_iter().filter(|series| visitor.knows(&series.last));
        lines.extend(shown.map(|series| line(series, visitor)));
    }
    lines
}

fn entry_line(entry: &Entry, found: Option<&Series>, tried: Option<&Latest>, visitor: &Visitor) -> Option<Table> {
    let mut line = match found.filter(|series| visitor.knows(&series.last)) {
        Some(series) => line(series, visitor),
        None if visitor.covers(&entry.request) => line_without_series(found.is_some(), tried, visitor),
        None => return None,
    };
    // A job that was cancelled or refused leaves no run, and the one before it must not pass for the present.
    let unkept = tried.filter(|tried| tried.run.is_none() && !line.is_withheld).filter(|tried| {
        found.is_none_or(|series| series.last.started_at < tried.started_at && !series.last.unfinished)
    });
    let unknown = "the last scan could not finish, and left no run; its log has the cause";
    if let Some(error) = entry.fault.as_ref().map(|fault| &*fault.message).or(unkept.map(|_| unknown)) {
        let time = tried.map_or_else(Utc::now, |tried| tried.ended_at);
        line.runs.push(Run { time, status: Status::Error, error: Some(error.into()), ..Run::default() });
        line.problems.clear();
    }
    Some(Table { name: entry.name.clone(), series: None, ..line })
}

fn line(Series { last, earlier, .. }: &Series, visitor: &Visitor) -> Table {
    let known = Table { name: title(last).to_owned(), href: Some(series_href(last)), ..Table::default() };
    if !visitor.sees(last) {
        return Table { is_withheld: true, ..known };
    }
    let rules = last.series.rules.as_ref().filter(|_| last.series.entry.is_none());
    Table {
        series: dashboard::series_label(rules.map(|rules| location::split(&rules.path).1.to_owned()), &last.scope),
        runs: earlier.iter().rev().filter(|run| visitor.sees(run)).chain([last]).map(Run::from).collect(),
        problems: dashboard::Problem::of(last),
        ..known
    }
}

/// The project's own record has its last verdict, though the history may have lost that run or not say whose it was.
fn line_without_series(is_hidden: bool, tried: Option<&Latest>, visitor: &Visitor) -> Table {
    match tried.and_then(|tried| tried.run.as_ref()) {
        Some(run) if visitor.sees(run) => {
            Table { runs: vec![run.into()], problems: dashboard::Problem::of(run), ..Table::default() }
        }
        run => Table { is_withheld: is_hidden || run.is_some(), ..Table::default() },
    }
}

/// A product or a domain is shown only to a visitor who covers all of it, since the mean of a part is not its score.
fn grouped(project: &Project, lines: &[Option<Table>]) -> Vec<Table> {
    let (whole, partial): (Vec<_>, Vec<_>) =
        project.products.iter().partition(|product| product.tables.iter().all(|index| lines[*index].is_some()));
    let mut tables = Vec::new();
    for (index, line) in lines.iter().enumerate().filter_map(|(index, line)| Some((index, line.as_ref()?))) {
        let before = tables.len();
        for product in whole.iter().filter(|product| product.tables.contains(&index)) {
            let domain = product.domain.clone().filter(|_| partial.iter().all(|other| other.domain != product.domain));
            tables.push(Table { product: Some(product.name.clone()), domain, ..line.clone() });
        }
        if tables.len() == before {
            tables.push(line.clone());
        }
    }
    tables
}
