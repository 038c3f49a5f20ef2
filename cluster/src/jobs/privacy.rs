//! What a caller may be given of a job's results: nothing from a file that it could not read itself, and no value that
//! has been redacted since.

use icegauge_common::Result;
use icegauge_common::history::WITHHELD;
use icegauge_common::report::Report;
use tonic::Status;

use super::handle::TrackedJob;
use super::record::{End, Record, Results};
use super::{Handle, status};
use crate::flight::Answer;
use crate::tokens::Caller;

pub(super) fn no_such_job() -> Status {
    Status::not_found("there is no such job, or it has expired, or the token may not see it")
}

impl TrackedJob {
    pub(super) fn is_visible_to(&self, caller: &Caller) -> bool {
        let running = self.running.lock().as_ref().map(|job| job.footprint());
        self.read(|record| {
            // A job under the caller's own limits has read nothing outside them, whatever it planned to read.
            let is_own = record.owner == caller.name && record.scope == caller.scope;
            record.is_visible_to(caller)
                && (is_own || caller.scope.allows(running.as_ref().unwrap_or(&record.footprint)))
        })
    }
}

impl Handle {
    /// A job comes to more tables and files as it runs, so this is asked again after each result has been taken.
    pub(super) fn check_reader(&self) -> Answer<()> {
        self.reader.as_ref().is_none_or(|reader| self.entry.is_visible_to(reader)).then_some(()).ok_or_else(no_such_job)
    }

    /// Also says whether a column has been redacted since the job ended.
    pub(super) async fn stored_report(&self, results: &Results) -> Answer<(Report, bool)> {
        self.check_reader()?;
        let mut report = self.registry.0.store.report(results).await.map_err(status)?;
        let ended_at = self.entry.read(|record| record.ended.as_ref().map(|(at, _)| *at));
        let Some((state, ended_at)) = self.registry.coordinator().state.as_ref().zip(ended_at) else {
            return Ok((report, false));
        };
        // A comparison names the folder of its other table, which may differ from where that was found.
        let changes = report.rules.iter().flat_map(|rule| &rule.changes).chain(&report.changes);
        let mut tables = self.entry.read(|record| record.tables.clone());
        tables.extend(changes.map(|changes| (None, changes.from.location.clone())));
        let redactions = state.redactions_with(&report.table.location, &tables).await.map_err(status)?;
        let was_redacted = redactions.hide_in_report(&mut report, ended_at);
        Ok((report, was_redacted))
    }

    /// The error of an earlier job on the same table may quote a value of a column that this job has redacted.
    pub(super) async fn withhold_earlier_errors(&self, results: &Results) -> Result<()> {
        let Some(table) = self.entry.read(|record| record.tables.first().cloned()) else { return Ok(()) };
        let is_it =
            |(name, location): &(Option<String>, String)| (name.is_some() && *name == table.0) || *location == table.1;
        let erred_at = |record: &Record| match &record.ended {
            Some((at, End::Error(message))) if message != WITHHELD && record.tables.iter().any(is_it) => Some(*at),
            _ => None,
        };
        let entries: Vec<_> = self.registry.0.entries.lock().values().cloned().collect();
        let erred: Vec<_> = entries.iter().filter_map(|entry| Some((entry, entry.read(erred_at)?))).collect();
        let Some(state) = self.registry.coordinator().state.as_ref().filter(|_| !erred.is_empty()) else {
            return Ok(());
        };
        let store = &self.registry.0.store;
        let redactions = state.redactions(&store.report(results).await?.table.location).await?;
        for (entry, at) in erred.into_iter().filter(|(_, at)| redactions.has_any_after(*at)) {
            let _writing = entry.writing.lock().await;
            entry.record.send_modify(|record| record.ended = Some((at, End::Error(WITHHELD.into()))));
            store.put(&entry.read(Record::clone)).await?;
        }
        Ok(())
    }

    pub(super) async fn check_stored_rows(&self, results: &Results) -> Answer<()> {
        if self.stored_report(results).await?.1 {
            return Err(Status::failed_precondition(
                "a column of the table has been redacted since the job ended, so its rows are withheld; run it again",
            ));
        }
        Ok(())
    }
}
