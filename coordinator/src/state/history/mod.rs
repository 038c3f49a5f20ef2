//! Every run of every table.
//!
//! - `days`: the runs themselves, under `history/`. A run is one file, written once and in one step.
//! - `recent`: the latest runs of each series, under `series/`. It is all that keeping a run reads, so that costs the
//!   same however long the history is.
//! - `redactions`: what earlier runs may no longer show, under `redacted/`.
//! - `commits`: the table's latest commits, under `commits/`.
//! - `retention`: deleting old runs.
//!
//! Runs are given oldest first. Those that are given to be shown have passed through the table's redactions.

mod commits;
mod days;
#[cfg(test)]
mod pinned;
mod recent;
mod redactions;
mod retention;

use std::collections::hash_map::{Entry, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use icegauge_common::encoding::fingerprint;
use icegauge_common::history::{Redacted, RunSummary};
use icegauge_common::location::Location;
use icegauge_common::report::{Report, Scope};
use icegauge_common::{Error, Result};
use tokio::sync::Mutex;

pub(crate) use self::commits::KEPT_COMMITS;
use self::recent::{Group, TREND};
pub use self::redactions::Redactions;
use self::redactions::other_keys;
use super::State;
use super::record::READS_AT_ONCE;
use crate::past::table_folder;

/// The runs of one table are kept one at a time in each process, so that each follows the one before.
static TURNS: [Mutex<()>; 64] = [const { Mutex::const_new(()) }; 64];

pub(crate) fn run_id(time: DateTime<Utc>, salt: u128) -> String {
    format!("{}-{:06x}", time.format("%Y%m%dT%H%M%S%3fZ"), salt & 0xff_ffff)
}

/// A table is known by its folder, however that is spelled. So a copy has a history of its own, and a table that is
/// replaced in its folder goes on with the old one.
pub fn table_key(folder: &str) -> String {
    let folder = Location::parse(folder);
    format!("{:032x}", fingerprint(&(folder.store(), folder.segments().collect::<Vec<_>>())))
}

/// Keys and ids come from users, and must not lead out of the history.
fn is_plain(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

impl State {
    /// The last `most` wanted runs of the table in this folder, of those that finished. They are as they were kept, and
    /// not to be shown. It reads no further back than it must.
    pub async fn latest_runs(
        &self,
        table: &str,
        most: usize,
        wanted: impl Fn(&RunSummary) -> bool,
    ) -> Result<Vec<RunSummary>> {
        let key = table_key(table);
        let wanted = |run: &RunSummary| !run.unfinished && wanted(run);
        let mut runs = self.last_runs(&key).await?.items;
        runs.retain(wanted);
        match runs.len().checked_sub(most) {
            Some(surplus) => Ok(runs.split_off(surplus)),
            None => self.read_days(&key, most, wanted).await,
        }
    }

    /// The last `most` wanted runs of the table with this [`table_key`], to be shown.
    pub async fn runs(&self, key: &str, most: usize, wanted: impl Fn(&RunSummary) -> bool) -> Result<Vec<RunSummary>> {
        if !is_plain(key) {
            return Ok(Vec::new());
        }
        self.to_show(key, self.read_days(key, most, wanted).await?).await
    }

    /// The latest runs of each series that has this scope, finished or not. They are as they were kept, and not to be
    /// shown. For the whole table they include those of every project entry.
    pub async fn recent_runs(&self, table: &str, scope: &Scope) -> Result<Vec<RunSummary>> {
        Ok(self.recent(&table_key(table), &Group::of_scope(scope)).await?.items)
    }

    /// For each table that has runs, those that say how it stands, to be shown: the latest runs of each project entry
    /// and of each series over the whole table, or else its last run.
    pub async fn tables(&self) -> Result<Vec<Vec<RunSummary>>> {
        let keys = self.list("history").await?.folders;
        let of_table = |key: String| async move {
            let mut runs = self.recent(&key, &Group::Main).await?.items;
            if runs.is_empty() {
                runs = self.read_days(&key, 1, |_| true).await?;
            }
            self.to_show(&key, runs).await
        };
        let tables: Vec<_> = stream::iter(keys).map(of_table).buffer_unordered(READS_AT_ONCE).try_collect().await?;
        Ok(tables.into_iter().filter(|runs| !runs.is_empty()).collect())
    }

    /// A run of the table with this [`table_key`], to be shown.
    pub async fn run(&self, key: &str, id: &str) -> Result<(RunSummary, Report)> {
        let missing = || Error::not_found(format!("the table has no run `{id}`; `icegauge history` lists them"));
        if !is_plain(key) || !is_plain(id) {
            return Err(missing());
        }
        let (mut summary, mut report) = self.read_run(key, id).await?.ok_or_else(missing)?;
        let redactions = self.redactions_under(key, &other_keys(key, &summary.sources)).await?;
        redactions.hide_in_run(&mut summary, Some(&mut report));
        Ok((summary, report))
    }

    /// The runs of its series that a stored run is drawn with.
    pub async fn runs_before(&self, key: &str, run: &RunSummary) -> Result<Vec<RunSummary>> {
        // Runs that were stored without a series do not say since when a rule has failed, so all of them are read.
        let most = if run.series.is_inferred { usize::MAX } else { TREND };
        let mut runs = self.read_days(key, most, |other| run.comes_after(other)).await?;
        if runs.last().is_some_and(|last| last.series.is_inferred) && !run.series.is_inferred {
            runs = self.read_days(key, usize::MAX, |other| run.comes_after(other)).await?;
        }
        recent::follow_inferred(&mut runs);
        runs.drain(..runs.len().saturating_sub(TREND));
        self.to_show(key, runs).await
    }

    /// The same for the report of a run that was kept a moment ago. For any other report there are none.
    pub async fn runs_before_report(&self, report: &Report) -> Result<Vec<RunSummary>> {
        let key = table_key(&report.table.location);
        let mut groups = vec![Group::of_scope(&report.scope), Group::Main];
        groups.dedup();
        for group in groups {
            let runs = self.recent(&key, &group).await?.items;
            if let Some(own) = runs.iter().find(|run| run.started_at == report.started_at) {
                return Ok(runs.iter().filter(|run| own.comes_after(run)).cloned().collect());
            }
        }
        Ok(Vec::new())
    }

    /// The id under which the report of a project's entry was kept a moment ago.
    pub async fn id_of_entry_run(&self, report: &Report) -> Result<Option<String>> {
        let runs = self.recent(&table_key(&report.table.location), &Group::Main).await?.items;
        Ok(runs.into_iter().rfind(|run| run.started_at == report.started_at).map(|run| run.id))
    }

    /// Adds a run to the history and to its series. It replaces a run of the same id.
    pub(crate) async fn keep_run(&self, mut run: RunSummary, report: &Report, redacted: &Redacted) -> Result<()> {
        let key = table_key(&report.table.location);
        self.note_redaction(&key, redacted).await?;
        // Other tables' runs know this one by where its metadata lies, which may be outside its folder.
        if let Some(as_source) = run.sources.first().map(|(_, location)| table_key(table_folder(location)))
            && as_source != key
        {
            self.note_redaction(&as_source, redacted).await?;
        }
        let turn = BuildHasherDefault::<DefaultHasher>::default().hash_one(&key) as usize % TURNS.len();
        let _turn = TURNS[turn].lock().await;
        let group = Group::of(&run);
        let (mut recent, mut last) = tokio::try_join!(self.recent_to_change(&key, &group), self.last_runs(&key))?;
        self.claim_inferred(&key, &run, &mut recent.items).await?;
        run.join_series(&recent.items, report);
        self.write_run(&key, &run, report).await?;
        for runs in [&mut recent.items, &mut last.items] {
            runs.retain(|other| other.id != run.id);
            runs.push(run.clone());
        }
        recent::tidy(&mut recent.items);
        recent::keep_last(&mut last.items);
        retention::forget_old(&mut recent.items, self.retention);
        let (listed, listed_last, indexed) =
            tokio::join!(self.write_shared(&recent), self.write_shared(&last), self.index_run(&key, &run));
        listed.and(listed_last)?;
        if let Err(error) = indexed.and(self.delete_old_runs(&key).await) {
            tracing::warn!(%error, "the history could not be tidied");
        }
        Ok(())
    }

    async fn to_show(&self, key: &str, mut runs: Vec<RunSummary>) -> Result<Vec<RunSummary>> {
        let mut known = HashMap::new();
        for run in &mut runs {
            let redactions = match known.entry(other_keys(key, &run.sources)) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    let redactions = self.redactions_under(key, entry.key()).await?;
                    entry.insert(redactions)
                }
            };
            redactions.hide_in_run(run, None);
        }
        Ok(runs)
    }
}
