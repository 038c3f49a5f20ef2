//! Past runs, and what differs between two, for a terminal.

use icegauge_common::diff::{ColumnDiff, Diff, FigureDiff, Side, Verdict};
use icegauge_common::history::RunSummary;
use icegauge_common::report::{Figures, Scope};
use icegauge_common::{location, words};
use itertools::Itertools;

use super::table;
use crate::view::{Values, label, scope_facts};
use crate::{Options, inert};

const COLUMN_FIGURES: [&str; 7] = ["nulls", "null_percent", "distinct", "min", "median", "mean", "max"];

fn scope(scope: &Scope) -> String {
    let columns = (!scope.columns.is_empty()).then(|| format!("columns {}", scope.columns.join(", ")));
    scope_facts(scope, Values::Shown).into_iter().chain(columns).join(", ")
}

pub fn history(runs: &[RunSummary], options: &Options) -> String {
    let row = |run: &RunSummary| {
        let snapshot = run.table.snapshot_id.clone().unwrap_or_else(|| "–".into());
        let count = |count| if run.unfinished { "–".into() } else { words::count(count) };
        let entry = run.series.entry.as_ref().map(|entry| entry.name.as_str());
        let rules = run.series.rules.as_ref().map(|rules| location::split(&rules.path).1);
        let series = entry.or(rules).map(str::to_owned).into_iter().chain([scope(&run.scope)]);
        let series = series.filter(|words| !words.is_empty()).join(", ");
        let failed = count(run.failed_rules.len() as u64);
        [run.id.clone(), label(run.status), words::score(run.score), count(run.rows), failed, snapshot, series]
    };
    let titles = ["run", "status", "score", "rows", "failed rules", "snapshot", "series"];
    let cause = runs.last().and_then(|last| last.error.as_ref());
    let cause = cause.map(|cause| format!("\nThe last run ended in an error: {}\n", inert(cause)));
    table(titles, runs.iter().map(row), options) + &cause.unwrap_or_default()
}

/// One column's profile in each run that has one.
pub fn column_history(runs: &[(RunSummary, Figures)], options: &Options) -> String {
    let row = |(run, figures): &(RunSummary, Figures)| {
        let named = figures.named();
        let cell = |wanted: &str| {
            let figure = named.iter().filter(|(name, _)| *name == wanted).map(|(_, it)| words::figure(it)).join("");
            words::about(figures.is_estimate(wanted), figure)
        };
        [run.id.clone(), words::count(run.rows)].into_iter().chain(COLUMN_FIGURES.map(cell)).chain([scope(&run.scope)])
    };
    table(["run", "rows"].into_iter().chain(COLUMN_FIGURES).chain(["scope"]), runs.iter().map(row), options)
}

pub fn diff(diff: &Diff, options: &Options) -> String {
    let (from, to) = (&diff.from.table, &diff.to.table);
    let side = |(end, side): (&str, &Side)| {
        let name = match (from.location == to.location, from.name == to.name) {
            (true, _) => end.to_owned(),
            (false, false) => format!("{end} {}", side.table.name),
            (false, true) => format!("{end} {}", side.table.location),
        };
        let snapshot = side.table.snapshot_id.clone().unwrap_or_else(|| "–".into());
        let committed = side.table.committed_at.map(words::time).unwrap_or_default();
        [name, snapshot, committed, words::count(side.rows), words::score(side.score), scope(&side.scope)]
    };
    let sides = [("from", &diff.from), ("to", &diff.to)].map(side);
    let mut parts = vec![table(["", "snapshot", "committed", "rows", "score", "scope"], sides, options)];
    if !diff.schema.is_empty() {
        let text = |side: &Option<String>| side.clone().unwrap_or_default();
        let rows = diff.schema.iter().map(|it| [it.column.clone(), it.change.into(), text(&it.from), text(&it.to)]);
        parts.push(table(["column", "schema", "from", "to"], rows, options));
    }
    if !diff.columns.is_empty() {
        parts.push(table(["column", "figure", "from", "to", "change"], diff.columns.iter().flat_map(lines), options));
    }
    if !diff.rules.is_empty() {
        let verdict = |it: &Verdict| format!("{} {}", label(it.status), words::score(it.score));
        let rows = diff.rules.iter().map(|rule| [rule.name.clone(), verdict(&rule.from), verdict(&rule.to)]);
        parts.push(table(["rule", "from", "to"], rows, options));
    }
    if parts.len() == 1 {
        parts.push("No column or rule that both sides have differs.\n".into());
    }
    parts.join("\n")
}

/// The largest change first.
fn lines(column: &ColumnDiff) -> Vec<[String; 5]> {
    let line = |figure: &FigureDiff| {
        let digits = words::Digits::to_tell_apart([&figure.from, &figure.to], []);
        let [from, to] = [&figure.from, &figure.to].map(|value| words::about(figure.estimated, digits.figure(value)));
        let [from, to] = [from, to].map(|text| super::grid::cut(&text, 32));
        let change = figure.change.clone().map(|change| words::about(figure.estimated, change));
        [String::new(), figure.name.into(), from, to, change.unwrap_or_default()]
    };
    let mut lines: Vec<_> = column.figures.iter().map(line).collect();
    if let Some(shift) = column.mix_shift {
        let place = column.figures.partition_point(|figure| figure.size > shift / 100.0);
        let change = format!("{shift:.2}% of values");
        lines.insert(place, [String::new(), "mix".into(), String::new(), String::new(), change]);
    }
    lines.iter_mut().take(1).for_each(|first| first[0].clone_from(&column.name));
    lines
}
