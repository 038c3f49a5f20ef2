//! The steps of a table's upkeep, and what each has done or would do.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, near_match};

/// In the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Lifecycle,
    Compact,
    Manifests,
    Expire,
    Metadata,
    Orphans,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Maintenance {
    /// Without it, nothing is changed.
    pub apply: bool,
    /// With none, all but `orphans`.
    pub only: Vec<Step>,
    /// Leaves out the steps for which the table's health gives no cause.
    pub if_worth_it: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Maintained {
    pub applied: bool,
    pub steps: Vec<StepReport>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    #[default]
    NothingToDo,
    /// It would be done with `--apply`.
    Planned,
    Done,
    /// The table's own settings rule it out.
    Skipped,
    /// It could not be finished, or could not be done safely. The counts are of what it did before that.
    Error,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepReport {
    pub step: Step,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub status: StepStatus,
    /// In a sentence or two.
    pub summary: String,
    /// Taken out of the current snapshot by `lifecycle`, `compact` and `manifests`, and deleted by the others.
    pub files_removed: u64,
    pub bytes_removed: u64,
    pub files_added: u64,
    pub bytes_added: u64,
    /// Those that it committed, or else those that it expired.
    pub snapshots: Vec<String>,
    /// The first [`MOST_LISTED`] of `files_removed`. Their folders may hold data values.
    pub removed: Vec<String>,
}

pub const MOST_LISTED: usize = 10_000;

impl Step {
    pub const ALL: [Self; 6] =
        [Self::Lifecycle, Self::Compact, Self::Manifests, Self::Expire, Self::Metadata, Self::Orphans];

    pub fn name(self) -> &'static str {
        match self {
            Self::Lifecycle => "lifecycle",
            Self::Compact => "compact",
            Self::Manifests => "manifests",
            Self::Expire => "expire",
            Self::Metadata => "metadata",
            Self::Orphans => "orphans",
        }
    }
}

impl FromStr for Step {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let names = Self::ALL.map(Self::name);
        let unknown = || Error::new(format!("the steps are {}{}", names.join(", "), near_match(text.trim(), names)));
        Self::ALL.into_iter().find(|step| step.name().eq_ignore_ascii_case(text.trim())).ok_or_else(unknown)
    }
}

impl Maintenance {
    pub fn steps(&self) -> impl Iterator<Item = Step> {
        let is_asked =
            |step: &Step| if self.only.is_empty() { *step != Step::Orphans } else { self.only.contains(step) };
        Step::ALL.into_iter().filter(is_asked)
    }
}

impl Outcome {
    pub fn of(status: StepStatus, summary: impl Into<String>) -> Self {
        Self { status, summary: summary.into(), ..Self::default() }
    }

    pub fn note_removed(&mut self, path: &str, bytes: u64) {
        (self.files_removed, self.bytes_removed) = (self.files_removed + 1, self.bytes_removed.saturating_add(bytes));
        self.removed.extend((self.removed.len() < MOST_LISTED).then(|| path.to_owned()));
    }
}
