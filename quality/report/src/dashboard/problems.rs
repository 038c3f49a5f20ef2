//! What was wrong in a run, in brief.

use icegauge_common::history::RunSummary;
use icegauge_common::report::Status;
use icegauge_common::words;
use itertools::Itertools;
use minijinja::{Value, context};
use serde::Serialize;

use crate::view::label;

/// So many are shown of any kind, and so many if they are errors. The others are folded away.
const SHOWN: usize = 3;
const ERRORS_SHOWN: usize = 8;

/// A rule that failed, or something that watching found.
#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    pub(super) kind: Kind,
    pub(super) name: String,
}

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Error,
    /// In a run that was stored without its rules' severities.
    Failure,
    Anomaly,
    Warning,
}

impl Problem {
    /// Worst first.
    pub fn of(run: &RunSummary) -> Vec<Self> {
        let kind = |name: &String| match &run.warned_rules {
            Some(warned) if warned.contains(name) => Kind::Warning,
            Some(_) => Kind::Error,
            None if run.status == Status::Passed => Kind::Warning,
            None => Kind::Failure,
        };
        let rules = run.failed_rules.iter().map(|name| Self { kind: kind(name), name: name.clone() });
        let findings = run.findings.iter().map(|name| Self { kind: Kind::Anomaly, name: name.clone() });
        // The findings say all that the rule which watches a table would.
        let rules =
            rules.filter(|rule| run.findings.is_empty() || (rule.kind, &*rule.name) != (Kind::Warning, "anomaly"));
        rules.chain(findings).sorted_by_key(|problem| problem.kind).collect()
    }

    pub(super) fn text(&self) -> String {
        format!("{} {}", label(self.kind), self.name)
    }
}

impl Kind {
    fn counted(self, count: usize) -> String {
        match self {
            Self::Anomaly if count > 1 => format!("{} anomalies", words::count(count as u64)),
            _ => words::counted(count as u64, label(self)),
        }
    }
}

/// The worst few and those that are `sought`, and then the others with what they are: `2 errors, 1 warning`.
pub(super) fn listed(problems: &[Problem], sought: impl Fn(&Problem) -> bool) -> Value {
    let most = problems.iter().filter(|problem| problem.kind <= Kind::Failure).count().clamp(SHOWN, ERRORS_SHOWN);
    // Folding one away would save no line.
    let most = if problems.len() == most + 1 { problems.len() } else { most };
    let (shown, folded): (Vec<_>, Vec<_>) = problems.iter().enumerate().partition(|(at, it)| *at < most || sought(it));
    let [shown, folded] = [shown, folded].map(|list| list.into_iter().map(|(_, problem)| problem).collect_vec());
    let kinds = folded.iter().map(|problem| problem.kind).dedup_with_count();
    context! { more => kinds.map(|(count, kind)| kind.counted(count)).join(", "), shown, folded }
}
