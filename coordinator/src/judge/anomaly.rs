//! The verdict of `anomaly`.

use icegauge_common::report::RuleReport;
use icegauge_common::{Error, Result};

use super::Judge;
use crate::anomalies::Watched;

impl Judge<'_> {
    /// None of its measurements has failed. While the scan runs, they hold only some rows.
    pub(super) fn anomalies(&self, _: &Watched, _: &mut RuleReport) -> Result<()> {
        Err(Error::new("not built"))
    }
}
