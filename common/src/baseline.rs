//! What a `drift` rule remembers. Each run hands it on whole, so no number of runs and no retention can lose it.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    /// The column whose values the figures show, unless they are counts.
    pub shown_column: Option<String>,
    /// The last figures that were accepted, oldest first.
    pub accepted: Vec<Accepted>,
    /// For a rule with no `max_change`: the last figures, accepted or not, oldest first. Seasons are learnt from them.
    pub seen: Vec<Seen>,
    /// How many runs have had their figure accepted.
    pub runs: usize,
    /// The rows of the last run, if its figure was not accepted.
    pub refused: Option<String>,
    /// The snapshot of the last run.
    pub snapshot: Option<i64>,
    /// Under `--since last-passed`, the snapshot after which the last run's load began.
    pub load_start: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Accepted {
    pub figure: f64,
    /// A hash of the snapshot and the filters that it was measured on.
    pub rows: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    pub figure: f64,
    /// As in [`Accepted`].
    pub rows: String,
    /// Of the snapshot.
    pub time: Option<DateTime<Utc>>,
}

impl Baseline {
    const MOST_KEPT: usize = 30;
    /// Three months of nightly runs, in whole weeks.
    const MOST_SEEN: usize = 98;

    /// Leaves in `seen` what a run over these rows is compared with. Until a figure has been seen, those that were
    /// accepted serve.
    pub fn prepare_for(&mut self, rows: &str) {
        if self.seen.is_empty() {
            let seen = |Accepted { figure, rows }| Seen { figure, rows, time: None };
            self.seen = self.accepted.iter().cloned().map(seen).collect();
        }
        self.seen.retain(|earlier| earlier.rows != rows);
    }

    pub fn see(&mut self, seen: Seen) {
        self.seen.push(seen);
        self.seen.drain(..self.seen.len().saturating_sub(Self::MOST_SEEN));
    }

    /// A second figure of the same rows replaces the first.
    pub fn accept(&mut self, accepted: Accepted) {
        self.accepted.retain(|earlier| earlier.rows != accepted.rows);
        self.accepted.push(accepted);
        self.accepted.drain(..self.accepted.len().saturating_sub(Self::MOST_KEPT));
        self.runs += 1;
        self.refused = None;
    }
}
