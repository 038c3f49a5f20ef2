//! What an alert tells of, and its words. This is the one place that decides what of a report may leave in one.

use chrono::{DateTime, Utc};
use icegauge_common::anomalies::{Anomaly, Band, Metric};
use icegauge_common::report::{RuleReport, Severity, Status};
use icegauge_common::words;
use icegauge_report::inert;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

const MOST_CHARACTERS: usize = 200;
/// The checks on rows whose sentence is a limit. That of another may list a column's values.
const LIMITED: [&str; 2] = ["range", "length"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(super) enum Event {
    ScanFailed,
    ScanRecovered,
    /// A pattern could not be listed, or matches nothing.
    ListingFailed,
    ListingRecovered,
    TableAdded {
        table: String,
    },
    TableVanished {
        table: String,
    },
    /// It has not one row, though it had some before or has rules that gate it.
    TableEmpty,
    TableFilled,
    RuleFailed(Box<Failure>),
    /// It could not run.
    RuleError {
        rule: String,
        #[serde(default)]
        owner: Option<String>,
    },
    RuleRecovered {
        rule: String,
    },
    Anomaly(Box<Oddity>),
    ScoreLow {
        score: f64,
        limit: f64,
    },
    ScoreRecovered {
        score: f64,
        limit: f64,
    },
    ScoreDropped {
        score: f64,
        from: f64,
    },
    DropRecovered {
        score: f64,
        from: f64,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Failure {
    rule: String,
    severity: Severity,
    description: Option<String>,
    owner: Option<String>,
    score: Option<f64>,
    misses: Option<u64>,
    failed_groups: Option<u64>,
    observed: Option<Json>,
    /// What the figure or the score had to be, in words.
    expected: Option<String>,
    /// What each value had to be.
    demands: Option<String>,
    /// The one that brought most of the misses.
    commit: Option<Commit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Oddity {
    rule: String,
    severity: Severity,
    description: Option<String>,
    owner: Option<String>,
    period: String,
    column: Option<String>,
    metric: Metric,
    observed: Option<f64>,
    expected: Option<Band>,
    summary: String,
    commit: Option<Commit>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Commit {
    snapshot_id: String,
    committed_at: Option<DateTime<Utc>>,
    operation: Option<String>,
    writer: Option<String>,
    misses: Option<u64>,
}

impl Event {
    pub fn of_rule(report: &RuleReport) -> Self {
        let rule = report.name.clone();
        match report.status {
            Status::Failed => Self::RuleFailed(Box::new(Failure::new(report))),
            Status::Error => Self::RuleError { rule, owner: report.owner.clone() },
            Status::Passed | Status::NoData => Self::RuleRecovered { rule },
        }
    }

    pub fn anomaly(rule: &RuleReport, anomaly: &Anomaly) -> Self {
        let finding = &anomaly.finding;
        let may_show = !finding.metric.shows_values();
        Self::Anomaly(Box::new(Oddity {
            rule: rule.name.clone(),
            severity: rule.severity,
            description: rule.description.clone(),
            owner: rule.owner.clone(),
            period: anomaly.period.clone(),
            column: finding.column.clone(),
            metric: finding.metric,
            observed: may_show.then_some(finding.observed),
            expected: may_show.then_some(finding.expected),
            summary: anomaly.without_values(),
            commit: anomaly.snapshot_id.clone().map(|snapshot_id| Commit { snapshot_id, ..Commit::default() }),
        }))
    }

    pub fn line(&self) -> String {
        let shown = |score: &f64| words::score(Some(*score));
        match self {
            Self::ScanFailed => "✗ The scan could not finish; its history has the cause".into(),
            Self::ScanRecovered => "✓ The scan finishes again".into(),
            Self::ListingFailed => "✗ It could not be listed or matches nothing, so tables go unwatched".into(),
            Self::ListingRecovered => "✓ Its tables are listed again".into(),
            Self::TableAdded { table } => format!("+ {} is new", plain(table)),
            Self::TableVanished { table } => format!("✗ {} has vanished", plain(table)),
            Self::TableEmpty => "✗ There is not one row".into(),
            Self::TableFilled => "✓ There are rows again".into(),
            Self::RuleFailed(failure) => failure.line(),
            Self::RuleError { rule, .. } => format!("✗ {} could not run", plain(rule)),
            Self::RuleRecovered { rule } => format!("✓ {} has recovered", plain(rule)),
            Self::Anomaly(oddity) => format!("✗ {}: {}", plain(&oddity.period), plain(&oddity.summary)),
            Self::ScoreLow { limit, .. } => format!("✗ The score is under {limit}"),
            Self::ScoreRecovered { limit, .. } => format!("✓ The score is at least {limit} again"),
            Self::ScoreDropped { score, from } => {
                format!("✗ The score dropped from {} to {}", shown(from), shown(score))
            }
            Self::DropRecovered { from, .. } => format!("✓ The score is back near {}", shown(from)),
        }
    }

    /// What goes under its line.
    pub fn details(&self) -> Vec<String> {
        let (description, owner, commit) = match self {
            Self::RuleFailed(it) => (&it.description, &it.owner, &it.commit),
            Self::Anomaly(it) => (&it.description, &it.owner, &it.commit),
            Self::RuleError { owner, .. } => (&None, owner, &None),
            _ => return Vec::new(),
        };
        let owner = owner.as_ref().map(|owner| format!("Owner: {}", plain(owner)));
        description.as_deref().map(plain).into_iter().chain(owner).chain(commit.as_ref().map(Commit::line)).collect()
    }
}

impl Failure {
    fn new(rule: &RuleReport) -> Self {
        // What `drift` expects comes from earlier values. A rule with no sentence is on a redacted column.
        let is_limit_data = rule.observed_is_data && (rule.check == "drift" || rule.demands.is_none());
        let tolerance = match (rule.max_failed, rule.threshold) {
            _ if rule.unit.is_none() => None,
            (Some(most), _) => Some(format!("at most {} missed", words::count(most))),
            (None, least) => least.map(|least| format!("a score of {least}")),
        };
        let likely = rule.causes.as_ref().and_then(|causes| causes.commits.first());
        Self {
            rule: rule.name.clone(),
            severity: rule.severity,
            description: rule.description.clone(),
            owner: rule.owner.clone(),
            score: rule.score,
            misses: rule.unit.map(|_| rule.counts.misses()),
            failed_groups: rule.groups.as_ref().map(|groups| groups.failed),
            observed: rule.observed.clone().filter(|_| !rule.observed_is_data),
            expected: rule.expected.clone().filter(|_| !is_limit_data).or(tolerance),
            demands: rule.demands.clone().filter(|_| LIMITED.contains(&rule.check.as_str())),
            commit: likely.and_then(|cause| {
                Some(Commit {
                    snapshot_id: cause.snapshot_id.clone()?,
                    committed_at: cause.committed_at,
                    operation: cause.operation.clone(),
                    writer: cause.writer.clone(),
                    misses: Some(cause.misses),
                })
            }),
        }
    }

    fn line(&self) -> String {
        let demands = self.demands.as_ref().map(|demands| format!(" ({})", plain(demands))).unwrap_or_default();
        let saw = [
            self.observed.as_ref().map(|figure| {
                format!("saw {}", plain(&words::figure_against(figure, self.expected.as_deref().unwrap_or_default())))
            }),
            self.misses.map(|misses| format!("score {}, {} missed", words::score(self.score), words::count(misses))),
            self.failed_groups.map(|groups| format!("in {}", words::counted(groups, "group"))),
        ];
        let saw = Some(saw.into_iter().flatten().join(", ")).filter(|saw| !saw.is_empty());
        let facts = saw.into_iter().chain(self.expected.as_ref().map(|it| format!("needs {}", plain(it)))).join("; ");
        format!("✗ {}{demands} fails{}{facts}", plain(&self.rule), if facts.is_empty() { "" } else { ": " })
    }
}

impl Commit {
    fn line(&self) -> String {
        let parts = [
            Some(plain(&self.snapshot_id)),
            self.operation.as_deref().map(plain),
            self.writer.as_deref().map(|writer| format!("by {}", plain(writer))),
            self.committed_at.map(words::time),
            self.misses.map(|misses| format!("with {} of the misses", words::count(misses))),
        ];
        format!("Likely commit: {}", parts.into_iter().flatten().join(", "))
    }
}

/// A user's text, on one short line.
pub(super) fn plain(text: &str) -> String {
    inert(&text.lines().join(" ")).chars().take(MOST_CHARACTERS).collect()
}
