//! The rules, worst first, with what is known of each failure below its line.

use console::Style;
use icegauge_common::words;
use itertools::Itertools;

use super::grid::{self, Cell, Fit};
use super::{Page, look};
use crate::anomalies;
use crate::inert::{inert, sql_lines};
use crate::view::{Outcome, Rule, ScoredLine, Summary, label};

const MOST_EXAMPLES: usize = 3;
const INDENT: usize = 4;

pub fn write(page: &mut Page, summary: &Summary) {
    let (quiet, rules): (Vec<&Rule>, Vec<&Rule>) = summary.worst_first().partition(|rule| is_quiet(rule));
    if rules.is_empty() {
        return;
    }
    let mut columns = vec![("status", Fit::Left), ("rule", Fit::Cut), ("score", Fit::Right)];
    let with_nulls = rules.iter().any(|rule| rule.ignored_nulls > 0);
    columns.extend(with_nulls.then_some(("nulls ignored", Fit::Right)));
    columns.extend([("needs", Fit::Right), ("result", Fit::Left)]);
    let rows = rules.iter().map(|rule| row(rule, with_nulls)).collect_vec();
    let mut lines = grid::lines(&columns, &rows, page.options).into_iter();
    page.heading("Rules");
    page.lines.extend(lines.next());
    for (rule, line) in rules.iter().zip(lines) {
        page.lines.push(line);
        details(page, rule);
    }
    if !quiet.is_empty() {
        page.note(0, &format!("and {} with nothing to report", words::counted(quiet.len() as u64, "not_empty rule")));
    }
}

/// A bare scan gives each column such a rule. Where it found nothing, it would only repeat the column's line.
fn is_quiet(rule: &Rule) -> bool {
    let found_nothing = matches!(rule.outcome, Outcome::Passed | Outcome::NoData) && rule.missed == 0;
    rule.like_default && rule.about.is_none() && found_nothing
}

/// A verdict in words can be of any length, so a long one goes below the line.
fn result_fits(rule: &Rule) -> bool {
    !rule.needs.is_empty() || rule.result.len() <= 30
}

fn row(rule: &Rule, with_nulls: bool) -> Vec<Cell> {
    let (mark, style) = look(rule.outcome);
    let status = Cell::styled(format!("{mark} {}", label(rule.outcome)), style);
    let nulls = if rule.ignored_nulls > 0 { words::count(rule.ignored_nulls) } else { String::new() };
    let mut cells = vec![status, Cell::new(&rule.name), Cell::new(&rule.score)];
    cells.extend(with_nulls.then(|| Cell::new(nulls)));
    cells.extend([Cell::new(&rule.needs), Cell::new(if result_fits(rule) { &rule.result } else { "" })]);
    cells
}

fn details(page: &mut Page, rule: &Rule) {
    let result = (!result_fits(rule)).then(|| rule.result.clone());
    let remarks = result.into_iter().chain(rule.remarks()).join(", ");
    for note in rule.about.iter().chain([&remarks]).filter(|note| !note.is_empty()) {
        page.note(INDENT, note);
    }
    if !rule.outcome.needs_attention() {
        return;
    }
    let causes = rule.causes.iter().flat_map(|causes| &causes.sentences).cloned();
    let groups = rule.groups.iter().take(MOST_EXAMPLES).map(group);
    rule.demand_remark.iter().cloned().chain(causes).chain(groups).for_each(|text| sentence(page, &text));
    let examples = rule.examples.sentences.iter().map(|example| format!("e.g. {example}"));
    if rule.examples.placed {
        for line in examples.take(MOST_EXAMPLES) {
            let line = fitted(page, &line);
            page.wrapped(INDENT, [line], "", &Style::new().dim());
        }
    } else {
        // Nothing else names the gaps or groups that fail, so all are there, each with its figures.
        examples.for_each(|example| sentence(page, &example));
    }
    if let Some(found) = &rule.anomalies {
        page.lines.push(anomalies::lines(found, page.options));
        found.notes.iter().for_each(|note| page.note(INDENT, note));
    }
    // It is neither cut nor wrapped, so that it can be copied.
    for (at, line) in rule.brief_sql().into_iter().flat_map(sql_lines).enumerate() {
        let line = if at == 0 { format!("{:INDENT$}SQL: {line}", "") } else { format!("{:INDENT$}{line}", "") };
        page.lines.push(grid::paint(&line, &Style::new().dim(), page.options));
    }
}

/// One of its words can be a value of any length.
fn sentence(page: &mut Page, text: &str) {
    let words = text.split(' ').map(|word| fitted(page, word)).collect_vec();
    page.wrapped(INDENT, words, " ", &Style::new().dim());
}

fn group(group: &ScoredLine) -> String {
    match &group.observed {
        Some(figure) => format!("{} has {figure}", group.name),
        None => format!("{} scores {} ({} missed)", group.name, group.score, words::count(group.missed)),
    }
}

fn fitted(page: &Page, text: &str) -> String {
    grid::cut(&inert(text), page.options.width.saturating_sub(INDENT).max(20))
}
