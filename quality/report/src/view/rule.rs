//! A rule's result in words.

use icegauge_common::report::{Counts, Example, RuleReport, Scored, Severity, Status, Unit};
use icegauge_common::words;
use serde::Serialize;

use super::{Outcome, Values, label};
use crate::Run;

const WITHHELD: &str = "its error may quote a value; the text and JSON reports have it";

#[derive(Serialize)]
pub struct Rule {
    pub name: String,
    pub columns: Vec<String>,
    pub dimension: String,
    pub tags: Vec<String>,
    /// Whether it is of the kind that a scan with no rules file gives each column.
    pub like_default: bool,
    pub outcome: Outcome,
    pub score: String,
    pub score_value: Option<f64>,
    /// Such as `99.5` or `≤ 10 missed`; empty for a rule that judges the whole table.
    pub needs: String,
    pub missed: u64,
    pub ignored_nulls: u64,
    /// What came of it, in a few words.
    pub result: String,
    /// What else there is to know.
    pub notes: Vec<String>,
    /// When it began to fail, if that was in an earlier run.
    pub since: Option<String>,
    /// Whether it fails now and did not when it was last judged.
    pub new: bool,
    pub groups: Vec<ScoredLine>,
    pub examples: Vec<Row>,
}

/// A group of a rule, or a rule within a partition.
#[derive(Serialize)]
pub struct ScoredLine {
    pub name: String,
    pub score: String,
    pub missed: u64,
    pub ignored_nulls: u64,
}

#[derive(Serialize)]
pub struct Row {
    pub values: Vec<(String, String)>,
    pub all_null: bool,
    pub file: String,
    /// With its partition's folders, if it lies in any.
    pub file_name: String,
    pub pos: u64,
}

impl Rule {
    pub fn new(rule: &RuleReport, history: &[Run], values: Values) -> Self {
        let failed = rule.status == Status::Failed;
        let began = history.last().filter(|_| failed).and_then(|last| last.failing_since.get(&rule.name));
        let since = began.map(|time| words::time(*time));
        let shown = values == Values::Shown;
        let groups = rule.groups.iter().flat_map(|groups| &groups.worst);
        Self {
            name: rule.name.clone(),
            columns: rule.columns.clone(),
            dimension: label(rule.dimension),
            tags: rule.tags.clone(),
            like_default: rule.check == "not_empty" && rule.severity == Severity::Warn,
            outcome: Outcome::new(rule.status, rule.severity),
            score: words::score_against(rule.score, rule.threshold),
            score_value: rule.score,
            needs: needs(rule),
            missed: rule.counts.misses(),
            ignored_nulls: rule.counts.ignored_nulls,
            result: result(rule, values),
            notes: notes(rule, values),
            new: failed && since.is_none() && !history.is_empty(),
            since,
            groups: groups.filter(|_| shown).map(|group| ScoredLine::new(group, rule.threshold)).collect(),
            examples: rule.examples.iter().filter(|_| shown).map(Row::new).collect(),
        }
    }

    /// The notes, and since when it fails.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let since = self.since.iter().map(|time| format!("failing since {time}"));
        self.notes.iter().cloned().chain(since).chain(self.new.then(|| "new in this run".into()))
    }
}

impl ScoredLine {
    pub fn new(scored: &Scored, threshold: Option<f64>) -> Self {
        Self {
            name: scored.name.clone(),
            score: words::score_against(scored.score, threshold),
            missed: scored.counts.misses(),
            ignored_nulls: scored.counts.ignored_nulls,
        }
    }
}

impl Row {
    fn new(example: &Example) -> Self {
        let file = example.file.clone().unwrap_or_default();
        let parts: Vec<&str> = file.split('/').collect();
        let folders = parts.iter().rev().skip(1).take_while(|folder| folder.contains('=')).count();
        Self {
            values: example.values.iter().map(|(name, value)| (name.clone(), words::value(value))).collect(),
            all_null: example.values.values().all(|value| value.is_null()),
            file: file.clone(),
            file_name: parts[parts.len() - 1 - folders..].join("/"),
            pos: example.pos.unwrap_or_default(),
        }
    }
}

fn noun(rule: &RuleReport) -> &'static str {
    if rule.unit == Some(Unit::Elements) { "element" } else { "row" }
}

fn needs(rule: &RuleReport) -> String {
    // With `per`, a rule can fail though its own score is above the threshold.
    let each = if rule.groups.is_some() { " each" } else { "" };
    match (rule.max_failed, rule.threshold) {
        _ if rule.unit.is_none() => String::new(),
        (Some(most), _) => format!("≤ {} missed{each}", words::count(most)),
        (None, threshold) => threshold.map(|score| format!("{score}{each}")).unwrap_or_default(),
    }
}

fn result(rule: &RuleReport, values: Values) -> String {
    match rule.status {
        Status::Error => "could not run".into(),
        Status::NoData => "nothing to judge".into(),
        _ if rule.unit.is_some() => tally(&rule.counts, noun(rule)),
        // Its message lists the faults.
        _ if rule.check == "schema" => label(rule.status),
        _ => verdict(rule, values),
    }
}

fn tally(counts: &Counts, noun: &str) -> String {
    let judged = words::counted(counts.passed + counts.misses(), noun);
    let kinds = misses(counts);
    match kinds.as_slice() {
        [] => format!("{judged} passed"),
        [(count, kind)] => format!("{} of {judged} {kind}", words::count(*count)),
        _ => format!("{} of {judged} missed", words::count(counts.misses())),
    }
}

fn misses(counts: &Counts) -> Vec<(u64, &'static str)> {
    let kinds = [(counts.failed, "failed"), (counts.miscast, "miscast"), (counts.empty, "empty")];
    kinds.into_iter().filter(|(count, _)| *count > 0).collect()
}

fn verdict(rule: &RuleReport, values: Values) -> String {
    let withheld = rule.observed_is_data && values == Values::Withheld;
    // Unrounded, or a near miss could read as if it met its limit.
    let observed = rule.observed.as_ref().filter(|_| !withheld).map(|seen| format!("saw {}", words::value(seen)));
    // What `drift` expects comes from the data of earlier runs.
    let expected = rule.expected.as_ref().filter(|_| !(withheld && rule.check == "drift"));
    match (observed, expected) {
        (Some(observed), Some(expected)) => format!("{observed}, expected {expected}"),
        (Some(observed), None) => observed,
        (None, Some(expected)) => format!("expected {expected}"),
        (None, None) => label(rule.status),
    }
}

fn notes(rule: &RuleReport, values: Values) -> Vec<String> {
    let mut notes = Vec::new();
    let withheld = (rule.message_is_data && values == Values::Withheld).then(|| WITHHELD.to_owned());
    match (withheld.or_else(|| rule.message.clone()), rule.line) {
        (Some(message), Some(line)) if rule.status == Status::Error && !message.contains(&format!("line {line}")) => {
            notes.push(format!("line {line}: {message}"));
        }
        (message, _) => notes.extend(message),
    }
    if let kinds @ [_, _, ..] = misses(&rule.counts).as_slice() {
        notes.extend(kinds.iter().map(|(count, kind)| format!("{} {kind}", words::count(*count))));
    }
    if let Some(keys @ 1..) = rule.duplicate_keys {
        notes.push(words::counted(keys, "duplicate key"));
        notes.extend(rule.surplus_rows.map(|rows| words::counted(rows, "surplus row")));
    }
    if let Some(groups) = &rule.groups {
        notes.push(format!("{} of {} failed", words::count(groups.failed), words::counted(groups.total, "group")));
    }
    if let outside @ 1.. = rule.counts.ignored.saturating_sub(rule.counts.ignored_nulls) {
        notes.push(format!("{} outside its filter", words::counted(outside, noun(rule))));
    }
    notes
}
