//! The verdict of `anomaly`.

use icegauge_common::anomalies::Anomaly;
use icegauge_common::report::{RuleReport, Status};
use icegauge_common::{Error, Result};

use super::Judge;
use crate::anomalies::Watched;

/// How many anomalies the rule's message tells.
const MOST_TOLD: usize = 3;

impl Judge<'_> {
    /// While the scan runs, there is no verdict.
    pub(super) fn anomalies(&self, watched: &Watched, report: &mut RuleReport) -> Result<()> {
        let Some(found) = watched.found.get() else { return Ok(()) };
        let found = found.as_ref().map_err(Error::clone)?;
        (report.status, report.score) = match (found.anomalies.is_empty(), found.judged.is_empty()) {
            (false, _) => (Status::Failed, Some(0.0)),
            (true, false) => (Status::Passed, Some(100.0)),
            (true, true) => (Status::NoData, None),
        };
        let mut newest_first: Vec<&Anomaly> = found.anomalies.iter().collect();
        newest_first.sort_by(|a, b| b.period.cmp(&a.period));
        let told = newest_first.iter().take(MOST_TOLD).map(|it| format!("{}: {}", it.period, it.without_values()));
        let mut told: Vec<String> = told.collect();
        if newest_first.len() > MOST_TOLD {
            told.push(format!("And {} more.", newest_first.len() - MOST_TOLD));
        }
        let message = if told.is_empty() { found.notes.join("; ") } else { told.join(" ") };
        report.message = Some(message).filter(|message| !message.is_empty());
        report.anomalies = Some(found.clone());
        Ok(())
    }
}
