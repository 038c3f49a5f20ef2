//! The verdict on a table, and what it rests on.

use icegauge_common::report::{NotRun, Report, Scope, Status, TableInfo, Work};
use icegauge_common::words;
use itertools::Itertools;
use serde::Serialize;

use super::{Outcome, Rule, Values, label};
use crate::{Options, Run};

#[derive(Serialize)]
pub struct Summary {
    pub name: String,
    pub outcome: Outcome,
    pub reason: Option<String>,
    pub empty: bool,
    pub partial: bool,
    pub unfinished: bool,
    pub score: Option<f64>,
    pub dimensions: Vec<(String, f64)>,
    /// Such as `10,000 rows` and `snapshot 83…`.
    pub facts: Vec<String>,
    /// Such as `2 failed, 1 warning, 9 passed`.
    pub tally: String,
    /// How this run stands to the earlier ones.
    pub change: Vec<String>,
    /// In the order of the rules file.
    pub rules: Vec<Rule>,
    pub not_run: Vec<NotRun>,
    pub warnings: Vec<String>,
    pub work: String,
    pub started_at: String,
    pub seconds: f64,
}

impl Summary {
    pub fn new(report: &Report, options: &Options, values: Values) -> Self {
        let mut rules = report.rules.iter().map(|rule| Rule::new(rule, &options.history, values)).collect_vec();
        // Where there is one rules file, only an error needs to name it.
        if rules.iter().map(|rule| &rule.file).all_equal() {
            rules.iter_mut().for_each(|rule| rule.source = None);
        }
        let unread = rules.iter_mut().filter(|rule| report.dry_run && rule.outcome == Outcome::NoData);
        unread.for_each(|rule| rule.result = "can run".into());
        Self {
            name: report.table.name.clone(),
            outcome: report.status.into(),
            reason: report.reason.clone(),
            empty: report.rows == 0 && !report.partial && !report.dry_run && !report.unfinished,
            partial: report.partial,
            unfinished: report.unfinished,
            score: report.score,
            dimensions: report.dimensions.iter().map(|(dimension, score)| (label(dimension), *score)).collect(),
            facts: facts(report, values),
            tally: if report.unfinished { "the scan could not finish".into() } else { tally(&rules) },
            change: change(report, &options.history),
            rules,
            not_run: report.not_run.clone(),
            warnings: report.warnings.clone(),
            work: if report.unfinished { String::new() } else { work(&report.work) },
            started_at: report.started_at.format("%Y-%m-%dT%H:%M:%S").to_string(),
            seconds: report.work.seconds,
        }
    }

    pub fn worst_first_indexes(&self) -> Vec<usize> {
        let score = |rule: &Rule| rule.score_value.unwrap_or(100.0);
        let order = |a: &Rule, b: &Rule| a.outcome.cmp(&b.outcome).then(score(a).total_cmp(&score(b)));
        (0..self.rules.len()).sorted_by(|a, b| order(&self.rules[*a], &self.rules[*b])).collect()
    }

    pub fn worst_first(&self) -> impl Iterator<Item = &Rule> {
        self.worst_first_indexes().into_iter().map(|at| &self.rules[at])
    }
}

fn facts(report: &Report, values: Values) -> Vec<String> {
    if report.unfinished {
        return scope_facts(&report.scope, values).into_iter().chain(snapshot(&report.table)).collect();
    }
    let top_level = report.columns.iter().filter(|column| column.path.len() <= 1).count() as u64;
    let mut facts =
        vec![if report.dry_run { "dry run: no row was read".into() } else { words::counted(report.rows, "row") }];
    facts.extend((top_level > 0).then(|| words::counted(top_level, "column")));
    facts.extend(scope_facts(&report.scope, values));
    facts.push(snapshot(&report.table).unwrap_or("no snapshot".into()));
    facts.extend(report.table.committed_at.map(|time| format!("committed {}", words::time(time))));
    facts
}

/// Plain files have no format version, and the id of their snapshot is only a hash of their own versions.
fn snapshot(table: &TableInfo) -> Option<String> {
    let id = table.snapshot_id.as_ref()?;
    Some(if table.format_version == 0 { "plain files".into() } else { format!("snapshot {id}") })
}

/// How a run's rows and rules differ from those of a plain scan.
pub fn scope_facts(scope: &Scope, values: Values) -> Vec<String> {
    // A filter compares with data values, and so may hold some.
    let filter = |sql| if values == Values::Shown { format!("where {sql}") } else { "filtered".into() };
    let facts = [
        scope.reference.as_ref().map(|name| format!("ref {name}")),
        scope.time_travel.then(|| "time travel".into()),
        scope.filter.as_ref().map(filter),
        scope.since.as_ref().map(|snapshot| format!("since {snapshot}")),
        (!scope.only.is_empty()).then(|| format!("rules tagged {}", scope.only.join(", "))),
    ];
    facts.into_iter().flatten().collect()
}

fn tally(rules: &[Rule]) -> String {
    if rules.is_empty() {
        return "no rules".into();
    }
    let counts = rules.iter().map(|rule| rule.outcome).sorted().dedup_with_count();
    let phrase = |(count, outcome): (usize, Outcome)| match outcome {
        Outcome::Error => format!("{} could not run", words::count(count as u64)),
        Outcome::Warning => words::counted(count as u64, "warning"),
        Outcome::NoData => format!("{} with no data", words::count(count as u64)),
        Outcome::Failed | Outcome::Passed => format!("{} {}", words::count(count as u64), label(outcome)),
    };
    format!("{}: {}", words::counted(rules.len() as u64, "rule"), counts.map(phrase).join(", "))
}

fn change(report: &Report, history: &[Run]) -> Vec<String> {
    let Some(last) = history.last() else { return Vec::new() };
    let before = match last.rows {
        Some(rows) => format!("The run before scored {} on {}.", words::score(last.score), words::counted(rows, "row")),
        None => "The run before could not finish.".into(),
    };
    vec![standing(report, last), before]
}

fn standing(report: &Report, last: &Run) -> String {
    let streak = |verb| {
        format!("{verb} since {} ({} runs).", words::time(last.streak.since), words::count(last.streak.runs + 1))
    };
    let status_of = |name: &String| report.rules.iter().find(|rule| rule.name == *name).map(|rule| rule.status);
    match (last.status == Status::Passed, report.status == Status::Passed) {
        (true, true) => streak("Passing"),
        (false, false) => streak("Failing"),
        (false, true)
            if last.failing_since.keys().any(|name| matches!(status_of(name), None | Some(Status::NoData))) =>
        {
            "It passes, but not every rule that failed before was judged.".into()
        }
        (false, true) => format!("Recovered since {}.", words::time(last.time)),
        (true, false) => {
            // The run before may have passed only because it did not judge a rule that has been failing all along.
            let unjudged = last.failing_since.iter().filter(|(name, _)| !last.failed_rules.contains(name));
            let still_failing = unjudged.filter(|(name, _)| status_of(name) == Some(Status::Failed));
            match still_failing.map(|(_, since)| *since).min() {
                Some(since) => format!("Failing since {}.", words::time(since)),
                None => format!("It last passed at {}.", words::time(last.time)),
            }
        }
    }
}

fn work(work: &Work) -> String {
    let because = work.read_because.iter().map(|(why, files)| format!("{} {why}", words::count(*files))).join(", ");
    let because = if because.is_empty() { because } else { format!("; {because}") };
    let mut read =
        format!("Read {} ({}{because})", words::counted(work.files_read, "file"), words::bytes(work.bytes_read));
    if work.workers > 1 {
        read += &format!(" on {}", words::counted(work.workers, "worker"));
    }
    let others = [
        (work.files_reused, "file", "reused"),
        (work.files_pruned, "file", "pruned"),
        (work.retries, "task", "retried"),
    ];
    let others = others.into_iter().filter(|(count, ..)| *count > 0);
    let others = others.map(|(count, noun, verb)| format!(", {} {verb}", words::counted(count, noun))).join("");
    format!("{read} in {}{others}.", words::seconds(work.seconds))
}
