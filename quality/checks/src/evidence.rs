//! What a check on the table is given, and what it answers.

use chrono::{DateTime, Utc};
use icegauge_common::baseline::Baseline;
use icegauge_common::column_index::ColumnIndex;
use icegauge_common::schema::{Schema, Type};
use icegauge_common::value::Value;
use icegauge_measure::measurement::Measurement;
use icegauge_measure::partial::State;
use icegauge_profile::Profile;
use icegauge_table::metadata::{Metadata, Snapshot};
use serde_json::Value as Json;

pub struct Evidence<'a> {
    pub schema: &'a Schema,
    pub columns: &'a ColumnIndex<'a>,
    pub metadata: &'a Metadata,
    pub snapshot: Option<&'a Snapshot>,
    /// The one time by which every rule is judged.
    pub now: DateTime<Utc>,
    /// How many were scanned.
    pub rows: u64,
    /// Whether the user accepts a scan of no rows.
    pub allow_empty: bool,
    /// What its need made the workers measure.
    pub measured: Option<(&'a Measurement, &'a State)>,
    /// To its query, or to its question.
    pub answer: Option<Observed>,
    /// For a trend, unless this run is unlike the earlier ones.
    pub past: Option<Past<'a>>,
}

#[derive(Clone, Copy)]
pub struct Past<'a> {
    pub baseline: &'a Baseline,
    /// Whether each run judges a load of its own, and the one before this was not accepted.
    pub follows_odd_load: bool,
}

#[derive(Clone, Debug)]
pub struct Observed {
    pub value: Value,
    pub ty: Type,
    pub is_estimate: bool,
}

/// The fields are those of the rule's report.
#[derive(Debug, Default)]
pub struct Verdict {
    /// `None` if there was nothing to judge.
    pub is_met: Option<bool>,
    pub observed: Option<Json>,
    pub observed_is_data: bool,
    pub expected: Option<String>,
    /// It must quote no data value.
    pub message: Option<String>,
}

impl<'a> Evidence<'a> {
    /// With the type of its column.
    pub fn profile(&self) -> Option<(&'a Profile, &'a Type)> {
        match self.measured? {
            (measurement, State::Profile(profile)) => Some((profile, measurement.columns[0].ty())),
            (_, State::Tally(_) | State::Periods(_) | State::Failed(_)) => None,
        }
    }
}

impl Verdict {
    /// A figure that does not exist is within no limits, unless there are no rows and the user accepts that.
    pub(crate) fn without_a_figure(self, evidence: &Evidence) -> Self {
        if evidence.rows == 0 && evidence.allow_empty {
            return Self { is_met: None, ..self };
        }
        Self { is_met: Some(false), message: Some("there is no value to hold against the limits".into()), ..self }
    }
}
