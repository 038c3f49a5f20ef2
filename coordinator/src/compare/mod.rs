//! A comparison of rows.

use std::sync::Arc;

use icegauge_common::report::Report;
use icegauge_common::{Error, Result};

use crate::bind::BoundRule;
use crate::run::Run;
use crate::{Coordinator, Job};
use chrono::{DateTime, Utc};
use icegauge_common::report::RuleReport;
use icegauge_common::request::Request;
use icegauge_measure::task::FailedRows;
use icegauge_scan::plan::Plan;
use serde::{Deserialize, Serialize};

/// It opens its own tables, and passes its errors through `redact::error`. Changed rows go to `job.live.lock().spools`.
pub(crate) async fn run(_: &Coordinator, _: &Job, _: &Request, _: DateTime<Utc>) -> Result<Report> {
    Err(Error::new("not built"))
}

/// A bound `same_rows` rule.
pub(crate) struct SameRows {
    pub reads_redacted: bool,
}

/// What it found.
#[derive(Serialize, Deserialize)]
pub(crate) struct Sameness {}

impl SameRows {
    /// The rows that it reads, of any table.
    pub(crate) fn plans<'a>(&'a self, run: &'a Run) -> Vec<&'a Plan> {
        vec![&run.plan]
    }

    /// A hash of all that its answer depends on, if that may be stored.
    pub(crate) async fn identity(&self, _: &Run) -> Result<Option<u128>> {
        Ok(None)
    }

    /// Failed rows go to `job.live.lock().spools`, made by [`FailedRows::batch`].
    pub(crate) async fn answer(
        &self,
        _: &Coordinator,
        _: &Job,
        _: &Arc<Run>,
        _: Option<FailedRows>,
    ) -> Result<Sameness> {
        Err(Error::new("not built"))
    }

    /// Sets the counts, the unit, the examples and the changes. The rule's tolerance then gives the score and the status.
    pub(crate) fn describe(&self, _: &Run, _: &BoundRule, _: &Sameness, _: &mut RuleReport) {}
}
