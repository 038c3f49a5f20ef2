//! When each of a table's columns was last redacted, under `redacted/TABLE/`. What was stored before then is left as it
//! is, and is shown without the column's values. So are the runs of other tables whose rules read this one.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use icegauge_common::Result;
use icegauge_common::history::{Redacted, RunSummary};
use icegauge_common::report::Report;
use serde::{Deserialize, Serialize};

use super::table_key;
use crate::past::table_folder;
use crate::state::State;
use crate::state::record::SharedList;

#[derive(Serialize, Deserialize)]
pub(super) struct Redaction {
    at: DateTime<Utc>,
    columns: Redacted,
}

/// Those that bear on a run or a job.
pub struct Redactions {
    own: Vec<Redaction>,
    /// Of the other tables that it read.
    others: Vec<Redaction>,
}

fn after(redactions: &[Redaction], time: DateTime<Utc>) -> impl Iterator<Item = &Redacted> {
    redactions.iter().filter(move |redaction| redaction.at > time).map(|redaction| &redaction.columns)
}

impl Redactions {
    pub(super) fn hide_in_run(&self, run: &mut RunSummary, mut report: Option<&mut Report>) {
        for redacted in after(&self.own, run.started_at) {
            if redacted.was_applied_to(run) {
                continue;
            }
            redacted.hide_in_summary(run);
            if let Some(report) = report.as_deref_mut() {
                redacted.hide_in_report(report);
                if report.unfinished {
                    report.reason.clone_from(&run.error);
                }
            }
        }
        for redacted in after(&self.others, run.started_at) {
            redacted.hide_in_summary_elsewhere(run);
            report.iter_mut().for_each(|report| redacted.hide_in_report_elsewhere(report));
        }
    }

    /// Whether a column has been redacted since this time.
    pub fn has_any_after(&self, time: DateTime<Utc>) -> bool {
        after(&self.own, time).chain(after(&self.others, time)).next().is_some()
    }

    /// Takes out of a report what has been redacted since it was made. Says whether there was any such column.
    pub fn hide_in_report(&self, report: &mut Report, made_at: DateTime<Utc>) -> bool {
        let new: Vec<_> = after(&self.own, made_at).filter(|redacted| !redacted.is_applied_in(report)).collect();
        new.iter().for_each(|redacted| redacted.hide_in_report(report));
        let elsewhere: Vec<_> = after(&self.others, made_at).collect();
        elsewhere.iter().for_each(|redacted| redacted.hide_in_report_elsewhere(report));
        !new.is_empty() || !elsewhere.is_empty()
    }
}

fn folder(key: &str) -> String {
    format!("redacted/{key}")
}

/// The keys of the tables that a run read beside its own, which is the first.
pub(super) fn other_keys(key: &str, sources: &[(Option<String>, String)]) -> BTreeSet<String> {
    let mut keys = sources.iter().map(|(_, location)| table_key(table_folder(location)));
    let own = keys.next();
    keys.filter(|other| other != key && Some(other) != own.as_ref()).collect()
}

impl State {
    /// Of the table in this folder.
    pub async fn redactions(&self, table: &str) -> Result<Redactions> {
        self.redactions_with(table, &[]).await
    }

    /// With those of the other tables among the names and locations that a job opened.
    pub async fn redactions_with(&self, table: &str, sources: &[(Option<String>, String)]) -> Result<Redactions> {
        let key = table_key(table);
        self.redactions_under(&key, &other_keys(&key, sources)).await
    }

    pub(super) async fn redactions_under(&self, key: &str, other_keys: &BTreeSet<String>) -> Result<Redactions> {
        let mut others = Vec::new();
        for other in other_keys {
            others.extend(self.read_redactions(other).await?.items);
        }
        Ok(Redactions { own: self.read_redactions(key).await?.items, others })
    }

    /// A record that is damaged may have named any column.
    async fn read_redactions(&self, key: &str) -> Result<SharedList<Redaction>> {
        let mut list = self.read_shared(&folder(key)).await?;
        let columns = Redacted { everything: true, ..Redacted::default() };
        list.items.extend(list.is_damaged.then(|| Redaction { at: Utc::now(), columns }));
        Ok(list)
    }

    pub(super) async fn note_redaction(&self, key: &str, redacted: &Redacted) -> Result<()> {
        if !redacted.everything && redacted.field_ids.is_empty() {
            return Ok(());
        }
        let mut list = self.read_redactions(key).await?;
        list.items.push(Redaction { at: Utc::now(), columns: redacted.clone() });
        list.items.sort_by(|a, b| a.columns.cmp(&b.columns).then(b.at.cmp(&a.at)));
        list.items.dedup_by(|later, first| later.columns == first.columns);
        self.write_shared(&list).await
    }
}
