//! A rule's result in words.

use icegauge_common::anomalies::Anomalies;
use icegauge_common::report::{Counts, RuleReport, Scored, Severity, Status, Unit};
use icegauge_common::words;
use itertools::Itertools;
use serde::Serialize;
use serde_json::Value as Json;

use super::causes::Causes;
use super::examples::Examples;
use super::{Outcome, Values, label};
use crate::Run;

const WITHHELD: &str = "its error may quote a value; the text and JSON reports have it";
/// In bytes. A list of allowed values can make one of any length.
const LONGEST_BRIEF_SQL: usize = 2000;

#[derive(Serialize)]
pub struct Rule {
    pub name: String,
    pub columns: Vec<String>,
    pub dimension: String,
    pub tags: Vec<String>,
    pub description: Option<String>,
    pub owner: Option<String>,
    /// Those two in one line.
    pub about: Option<String>,
    pub demands: Option<String>,
    /// What it demands, unless its result says so.
    pub demand_remark: Option<String>,
    pub file: Option<String>,
    /// That file, with its line.
    pub source: Option<String>,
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
    pub examples: Examples,
    pub causes: Option<Causes>,
    /// Whether `--explain` would add them.
    pub awaits_causes: bool,
    pub sql: Option<String>,
    /// They have a drawing of their own in each format that shows values.
    #[serde(skip)]
    pub anomalies: Option<Anomalies>,
}

/// A group of a rule, or a rule within a partition.
#[derive(Serialize)]
pub struct ScoredLine {
    pub name: String,
    pub score: String,
    pub missed: u64,
    pub ignored_nulls: u64,
    /// The group's figure, which then stands in place of its score.
    pub observed: Option<String>,
}

impl Rule {
    pub fn new(rule: &RuleReport, history: &[Run], values: Values) -> Self {
        let failed = rule.status == Status::Failed;
        let began = history.last().filter(|_| failed).and_then(|last| last.failing_since.get(&rule.name));
        let since = began.map(|time| words::time(*time));
        let shown = values == Values::Shown;
        let groups = rule.groups.iter().flat_map(|groups| &groups.worst).filter(|_| shown);
        let group = |group: &Scored| ScoredLine {
            observed: group.observed.as_ref().map(|seen| figure(seen, rule)),
            ..ScoredLine::new(group, rule.threshold)
        };
        let description = rule.description.as_ref().map(|text| text.split_whitespace().join(" "));
        let about = description.iter().cloned().chain(rule.owner.iter().map(|owner| format!("owner: {owner}")));
        let about = about.reduce(|description, owner| format!("{description} ({owner})"));
        let result = result(rule, values);
        let is_told = rule.expected.as_ref().is_some_and(|expected| result.contains(expected));
        Self {
            name: rule.name.clone(),
            columns: rule.columns.clone(),
            dimension: label(rule.dimension),
            tags: rule.tags.clone(),
            description,
            owner: rule.owner.clone(),
            about,
            demands: rule.demands.clone(),
            demand_remark: rule.demands.as_ref().filter(|_| !is_told).map(|demands| format!("demands: {demands}")),
            file: rule.file.clone(),
            source: source(rule),
            like_default: rule.check == "not_empty" && rule.severity == Severity::Warn,
            outcome: Outcome::new(rule.status, rule.severity),
            score: words::score_against(rule.score, rule.threshold),
            score_value: rule.score,
            needs: needs(rule),
            missed: rule.counts.misses(),
            ignored_nulls: rule.counts.ignored_nulls,
            result,
            notes: notes(rule, values),
            new: failed && since.is_none() && !history.is_empty(),
            since,
            groups: groups.map(group).collect(),
            examples: Examples::new(if shown { &rule.examples } else { &[] }),
            causes: rule.causes.as_ref().map(|causes| Causes::new(causes, values)),
            awaits_causes: rule.causes.is_none()
                && rule.changes.is_none()
                && rule.examples.iter().any(|example| example.file.is_some()),
            sql: rule.sql.clone().filter(|_| shown || !rule.sql_is_data),
            anomalies: drawn_anomalies(rule, values).cloned(),
        }
    }

    /// Its SQL, for a format that has little room. Cut short, it would select other rows.
    pub fn brief_sql(&self) -> Option<&str> {
        let too_long = "-- It is long. The HTML and JSON reports have it.";
        self.sql.as_deref().map(|sql| if sql.len() <= LONGEST_BRIEF_SQL { sql } else { too_long })
    }

    /// The notes, since when it fails, and where a failed rule is written. An error's message has that already.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let since = self.since.iter().map(|time| format!("failing since {time}"));
        let source = self.source.iter().filter(|_| matches!(self.outcome, Outcome::Failed | Outcome::Warning));
        let new = self.new.then(|| "new in this run".into());
        self.notes.iter().cloned().chain(since).chain(new).chain(source.map(|source| format!("written in {source}")))
    }
}

impl ScoredLine {
    pub fn new(scored: &Scored, threshold: Option<f64>) -> Self {
        Self {
            name: scored.name.clone(),
            score: words::score_against(scored.score, threshold),
            missed: scored.counts.misses(),
            ignored_nulls: scored.counts.ignored_nulls,
            observed: None,
        }
    }
}

fn drawn_anomalies(rule: &RuleReport, values: Values) -> Option<&Anomalies> {
    rule.anomalies.as_ref().filter(|found| values == Values::Shown && !found.anomalies.is_empty())
}

/// Such as `common.yaml, line 4`.
fn source(rule: &RuleReport) -> Option<String> {
    let file = rule.file.as_ref()?;
    Some(rule.line.map_or_else(|| file.clone(), |line| format!("{file}, line {line}")))
}

fn noun(rule: &RuleReport) -> &'static str {
    match rule.unit {
        Some(Unit::Rows) | None => "row",
        Some(Unit::Elements) => "element",
        Some(Unit::Groups) => "group",
        Some(Unit::Periods) => "period",
    }
}

/// Whether `per` judges the rule's rows group by group. A rule may also count the groups themselves.
fn is_per_group(rule: &RuleReport) -> bool {
    rule.groups.is_some() && rule.unit != Some(Unit::Groups)
}

fn needs(rule: &RuleReport) -> String {
    // With `per`, a rule can fail though its own score is above the threshold.
    let each = if is_per_group(rule) { " each" } else { "" };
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
        Status::Passed | Status::Failed if rule.unit == Some(Unit::Periods) => {
            let Counts { passed, failed, .. } = rule.counts;
            format!("{} of {} missing", words::count(failed), words::counted(passed + failed, noun(rule)))
        }
        _ if rule.unit.is_some() => tally(&rule.counts, noun(rule)),
        // Its message lists the faults.
        _ if rule.check == "schema" => label(rule.status),
        _ => match rule.anomalies.as_ref().map(|found| found.anomalies.len() as u64) {
            Some(1) => "1 anomaly".into(),
            Some(found) => format!("{} anomalies", words::count(found)),
            None => verdict(rule, values),
        },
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

/// With the digits that keep a near miss from reading as if it met its limit.
fn figure(seen: &Json, rule: &RuleReport) -> String {
    words::figure_against(seen, rule.expected.as_deref().or(rule.demands.as_deref()).unwrap_or_default())
}

fn verdict(rule: &RuleReport, values: Values) -> String {
    let withheld = rule.observed_is_data && values == Values::Withheld;
    let observed = rule.observed.as_ref().filter(|_| !withheld).map(|seen| format!("saw {}", figure(seen, rule)));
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
    // The message only sums up the anomalies.
    let message = rule.message.clone().filter(|_| drawn_anomalies(rule, values).is_none());
    match (withheld.or(message), rule.line) {
        (Some(message), Some(line)) if rule.status == Status::Error && !message.contains(&format!("line {line}")) => {
            notes.push(format!("{}: {message}", source(rule).unwrap_or_else(|| format!("line {line}"))));
        }
        (message, _) => notes.extend(message),
    }
    if rule.unit.is_some() && rule.observed.is_some() {
        notes.push(verdict(rule, values));
    }
    if let kinds @ [_, _, ..] = misses(&rule.counts).as_slice() {
        notes.extend(kinds.iter().map(|(count, kind)| format!("{} {kind}", words::count(*count))));
    }
    if let Some(keys @ 1..) = rule.duplicate_keys {
        notes.push(words::counted(keys, "duplicate key"));
        notes.extend(rule.surplus_rows.map(|rows| words::counted(rows, "surplus row")));
    }
    if let Some(groups) = rule.groups.as_ref().filter(|_| is_per_group(rule)) {
        notes.push(format!("{} of {} failed", words::count(groups.failed), words::counted(groups.total, "group")));
    }
    if let outside @ 1.. = rule.counts.ignored.saturating_sub(rule.counts.ignored_nulls) {
        notes.push(format!("{} outside its filter", words::counted(outside, noun(rule))));
    }
    notes
}
