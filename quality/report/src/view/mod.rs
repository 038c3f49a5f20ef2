//! A report put into words, once for every format. The strings here are raw: each format escapes them.

mod causes;
mod examples;
mod rule;
mod summary;

use icegauge_common::report::{Severity, Status};
use serde::Serialize;

pub use rule::{Rule, ScoredLine};
pub use summary::{Summary, scope_facts};

/// Whether data values may be shown. What is withheld never enters a view, so no layout can leak it.
#[derive(Clone, Copy, PartialEq)]
pub enum Values {
    Shown,
    Withheld,
}

/// A status with its severity, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Outcome {
    #[serde(rename = "error")]
    Error,
    #[serde(rename = "failed")]
    Failed,
    #[serde(rename = "warning")]
    Warning,
    #[serde(rename = "no data")]
    NoData,
    #[serde(rename = "passed")]
    Passed,
}

impl Outcome {
    pub fn new(status: Status, severity: Severity) -> Self {
        match (status, severity) {
            (Status::Error, _) => Self::Error,
            (Status::Failed, Severity::Error) => Self::Failed,
            (Status::Failed, Severity::Warn) => Self::Warning,
            (Status::NoData, _) => Self::NoData,
            (Status::Passed, _) => Self::Passed,
        }
    }

    pub fn needs_attention(self) -> bool {
        self <= Self::Warning
    }
}

impl From<Status> for Outcome {
    fn from(status: Status) -> Self {
        Self::new(status, Severity::Error)
    }
}

/// The name that a variant has when it is serialised.
pub fn label(variant: impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
}
