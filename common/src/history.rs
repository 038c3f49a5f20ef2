//! A past run in brief, as lists and trends show it.
//!
//! - [`Series`]: which runs of a table are compared with each other.
//! - [`Redacted`]: the values that a stored run may no longer show.

mod redacted;
mod series;

use std::collections::{BTreeMap, HashSet};

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub use self::redacted::{Redacted, WITHHELD};
pub use self::series::{ProjectEntry, RulesFile, Series};
use crate::baseline::Baseline;
use crate::encoding::fingerprint;
use crate::footprint::Footprint;
use crate::location;
use crate::report::{Dimension, Report, Scope, Severity, Status, TableInfo};

/// How many failures of rules that have left the rules file are remembered. A name with a date in it never comes back.
const MOST_ABSENT_RULES: usize = 100;

/// It holds no data value but those of `figures` and `baselines`, and those that a filter, a rule's name or an error quotes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunSummary {
    /// It starts with the run's time, so ids sort as runs do.
    pub id: String,
    pub started_at: DateTime<Utc>,
    pub table: TableInfo,
    pub scope: Scope,
    pub default_rules: bool,
    pub status: Status,
    pub score: Option<f64>,
    pub dimensions: BTreeMap<Dimension, f64>,
    pub rows: u64,
    /// Of either severity.
    pub failed_rules: Vec<String>,
    /// Those of `failed_rules` whose severity is `warn`. Runs that were stored without it do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warned_rules: Option<Vec<String>>,
    /// What its anomalies are about, such as `Nulls in dep_time`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<String>,
    /// What `metric` and `drift` rules observed, by what they measured.
    pub figures: BTreeMap<String, f64>,
    /// What its `drift` rules hand on, by their series and by what they measured.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub baselines: BTreeMap<String, Baseline>,
    /// If it passed: hashes of its filter, and of what each rule of severity `error` demanded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub demands: Vec<String>,
    /// The catalog's name, if any, and the location of each table that it read. The scanned one is first.
    pub sources: Vec<(Option<String>, String)>,
    #[serde(default)]
    pub footprint: Footprint,
    #[serde(default)]
    pub series: Series,
    /// Whether the scan ended before it had any figure.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unfinished: bool,
    /// Why the status is `error`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// When each rule began to fail, of those that the series has not seen to pass since.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub failing_since: BTreeMap<String, DateTime<Utc>>,
    #[serde(default)]
    pub streak: Streak,
    /// The [`Redacted::id`] of what it was kept without.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redaction: Option<String>,
}

/// The latest runs of a series, up to some run, that all passed or all did not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Streak {
    pub since: DateTime<Utc>,
    pub runs: u64,
}

impl RunSummary {
    pub fn new(id: String, report: &Report) -> Self {
        let failed = report.rules.iter().filter(|rule| rule.status == Status::Failed);
        let warned = failed.clone().filter(|rule| rule.severity == Severity::Warn);
        let anomalies = failed.clone().flat_map(|rule| &rule.anomalies).flat_map(|found| &found.anomalies);
        Self {
            id,
            started_at: report.started_at,
            table: report.table.clone(),
            scope: report.scope.clone(),
            default_rules: report.default_rules,
            status: report.status,
            score: report.score,
            dimensions: report.dimensions.clone(),
            rows: report.rows,
            failed_rules: failed.map(|rule| rule.name.clone()).collect(),
            warned_rules: Some(warned.map(|rule| rule.name.clone()).collect()),
            findings: anomalies.map(|it| it.finding.metric.title(it.finding.column.as_deref())).unique().collect(),
            unfinished: report.unfinished,
            error: cause_of_error(report),
            ..Self::default()
        }
    }

    /// Whether it covered the whole table as it then was.
    pub fn is_whole(&self) -> bool {
        self.scope == Scope::default()
    }

    /// Whether it is of the table that a user names so. A relative path starts at the folder `base`.
    pub fn is_of(&self, table: &str, base: &str) -> bool {
        let path = location::absolute(&location::join(base, table)).unwrap_or_default();
        let is_named = |found: &str| location::same(table, found) || location::same(&path, found);
        let scanned = self.sources.first();
        scanned.is_some_and(|(name, found)| name.as_deref() == Some(table) || is_named(found))
            || is_named(&self.table.location)
    }

    /// Carries on what the series knew at its previous run. A failure lasts until its rule is seen to pass: one that
    /// could not run, had no data or was left out has not recovered. Without the run's `report`, every rule that did
    /// not fail has passed, unless the run ended in an error.
    pub fn follow(&mut self, previous: Option<&Self>, report: Option<&Report>) {
        let is_passed = |run: &Self| run.status == Status::Passed;
        self.streak = match previous.filter(|previous| is_passed(previous) == is_passed(self)) {
            Some(previous) => Streak { runs: previous.streak.runs + 1, ..previous.streak },
            None => Streak { since: self.started_at, runs: 1 },
        };
        let mut failing = previous.map(|previous| previous.failing_since.clone()).unwrap_or_default();
        match report {
            Some(report) if !report.unfinished => forget_recovered(&mut failing, report),
            None if self.status != Status::Error => failing.retain(|name, _| self.failed_rules.contains(name)),
            _ => {}
        }
        for name in &self.failed_rules {
            failing.entry(name.clone()).or_insert(self.started_at);
        }
        self.failing_since = failing;
    }
}

fn forget_recovered(failing: &mut BTreeMap<String, DateTime<Utc>>, report: &Report) {
    for rule in report.rules.iter().filter(|rule| rule.status == Status::Passed) {
        failing.remove(&rule.name);
    }
    let present: HashSet<&String> = report.rules.iter().map(|rule| &rule.name).collect();
    let absent = failing.iter().filter(|(name, _)| !present.contains(name));
    let mut absent: Vec<_> = absent.map(|(name, since)| (*since, name.clone())).collect();
    absent.sort();
    for (_, name) in absent.iter().rev().skip(MOST_ABSENT_RULES) {
        failing.remove(name);
    }
}

fn cause_of_error(report: &Report) -> Option<String> {
    let of_a_rule = || {
        let rule = report.rules.iter().find(|rule| rule.status == Status::Error)?;
        Some(format!("{}: {}", rule.name, rule.message.as_deref().unwrap_or("it could not run")))
    };
    (report.status == Status::Error).then(|| report.reason.clone().or_else(of_a_rule))?
}

/// For what is kept in every run.
pub fn short_hash(value: &impl Serialize) -> String {
    format!("{:016x}", fingerprint(value) as u64)
}

/// A hash that tells scopes apart.
pub fn scope_id(scope: &Scope) -> String {
    // The binary form leaves out what is absent without a trace, so a `where` could pass for a `ref`.
    short_hash(&serde_json::json!(scope).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::RuleReport;

    /// The day on which the rule `r` began to fail, after a run a day with each of these statuses of it.
    fn since(days: &[Option<Status>]) -> Option<i64> {
        let mut previous: Option<RunSummary> = None;
        for (day, status) in days.iter().enumerate() {
            let rules = status.iter().map(|&status| RuleReport { name: "r".into(), status, ..RuleReport::default() });
            let started_at = DateTime::from_timestamp(day as i64, 0).unwrap();
            let report = Report { started_at, rules: rules.collect(), ..Report::default() };
            let mut run = RunSummary::new(String::new(), &report);
            run.follow(previous.as_ref(), Some(&report));
            previous = Some(run);
        }
        previous?.failing_since.get("r").map(DateTime::timestamp)
    }

    #[test]
    fn a_failure_lasts_until_its_rule_is_seen_to_pass() {
        let [passed, failed, error, no_data] =
            [Status::Passed, Status::Failed, Status::Error, Status::NoData].map(Some);
        assert_eq!(since(&[passed, failed, error, no_data, None, failed]), Some(1));
        assert_eq!(since(&[failed, passed, failed]), Some(2));
        assert_eq!(since(&[failed, error, passed]), None);
        assert_eq!(since(&[failed; 200]), Some(0));
    }

    #[test]
    fn scopes_with_the_same_text_differ() {
        let text = Some("audit".to_owned());
        let by_ref = Scope { reference: text.clone(), ..Scope::default() };
        assert_ne!(scope_id(&by_ref), scope_id(&Scope { since: text, ..Scope::default() }));
    }
}
