//! How each table of a project stands, and what its webhooks know of that. It is one record a table, under `monitor/`.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use icegauge_common::Result;
use icegauge_common::encoding::fingerprint;
use icegauge_common::history::RunSummary;
use icegauge_common::report::{Report, RuleReport, Status, TableInfo};
use icegauge_common::request::Request;
use icegauge_coordinator::State;
use icegauge_coordinator::state::{Holder, Lock};
use serde::{Deserialize, Serialize};

use crate::Project;
use crate::alerts::{Alerts, Scanned, Told};
use crate::patterns::Listed;
use crate::project::Table;

/// The checks that read another table, or more than the one pass does.
const READ_MORE: [&str; 6] = ["lookup", "query", "failed_rows", "reconcile", "same_rows", "anomaly"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Standing {
    pub latest: Option<Latest>,
    /// Whether any scan has found a row.
    #[serde(default)]
    had_rows: bool,
    /// By webhook.
    pub(crate) told: BTreeMap<String, Told>,
    /// Of a pattern.
    #[serde(default)]
    pub(crate) listed: Option<Listed>,
}

/// The last try to scan a table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Latest {
    pub started_at: DateTime<Utc>,
    pub ended_at: DateTime<Utc>,
    /// `None` if the scan could not finish.
    pub run: Option<RunSummary>,
    /// How many in a row ended in an error whose cause may pass.
    pub failures: u32,
    /// See [`subject`].
    pub(crate) subject: Option<u64>,
    /// When the clock alone could change what watching the table found.
    #[serde(default)]
    pub(crate) holds_until: Option<DateTime<Utc>>,
}

impl Latest {
    pub fn status(&self) -> Status {
        self.run.as_ref().map_or(Status::Error, |run| run.status)
    }

    pub fn score(&self) -> Option<f64> {
        self.run.as_ref()?.score
    }
}

/// What a scan is of. When it changes, there is a new snapshot or there are new rules. A change of the schema makes no
/// snapshot, so a table that is watched goes by its metadata file.
pub(crate) fn subject(request: &Request, table: &TableInfo) -> u64 {
    fingerprint(&(request, &table.snapshot_id, request.watch.map(|_| &table.metadata_file))) as u64
}

/// Whether the same scan could end without its error. Only a fault in a rule's own text, or one that the table's schema
/// shows, is sure to last until the rules or the table change.
fn may_do_better(report: &Report) -> bool {
    let depends_on_more = |rule: &RuleReport| rule.message_is_data || READ_MORE.contains(&&*rule.check);
    let mut errors = report.rules.iter().filter(|rule| rule.status == Status::Error);
    report.status == Status::Error && (report.reason.is_some() || errors.any(depends_on_more))
}

impl Standing {
    pub async fn load(state: &State, project: &Project, table: usize) -> Result<Self> {
        Self::of(state, &project.tables[table]).await
    }

    pub(crate) async fn of(state: &State, table: &Table) -> Result<Self> {
        Ok(state.read_record(&record(table)).await?.unwrap_or_default())
    }
}

pub(crate) fn record(table: &Table) -> String {
    let project = table.request.entry.as_ref().map_or("", |entry| &entry.project);
    format!("monitor/{:032x}", fingerprint(&(project, &table.name, &table.request.table)))
}

pub struct Monitor {
    /// As its file has it.
    pub(crate) project: Arc<Project>,
    pub(crate) state: State,
    pub(crate) alerts: Alerts,
}

impl Monitor {
    pub fn new(project: Arc<Project>, state: State) -> Result<Self> {
        Ok(Self { alerts: Alerts::new(&project)?, project, state })
    }

    /// Only one process at a time may run a project on a state, or each would send every alert. See [`State::lock`].
    pub async fn lock(&self, own: Holder, held_by: impl FnMut(Holder) -> Result<()>) -> Result<Lock> {
        self.state.lock(&format!("project-{:032x}", fingerprint(&self.project.name)), own, held_by).await
    }

    /// Takes in a scan that was made outside a coordinator's watch. `None` is one that could not finish.
    pub async fn scanned(
        &self,
        table: &Table,
        request: &Request,
        started_at: DateTime<Utc>,
        report: Option<&Report>,
    ) -> Result<()> {
        let mut standing = Standing::of(&self.state, table).await?;
        let subject = report.map(|report| subject(request, &report.table));
        self.note(table, &mut standing, Latest { started_at, subject, ..Latest::default() }, report).await?;
        self.deliver(table, &mut standing).await
    }

    /// Alerts are stored before they are sent, so a crash loses none.
    pub(crate) async fn note(
        &self,
        table: &Table,
        standing: &mut Standing,
        begun: Latest,
        report: Option<&Report>,
    ) -> Result<()> {
        let failures = standing.latest.as_ref().map_or(0, |latest| latest.failures);
        let failures = if report.is_none_or(may_do_better) { failures.saturating_add(1) } else { 0 };
        let mut run = None;
        if let Some(report) = report {
            // Without its id an alert only lacks its link, and is better sent than not.
            let id = self.state.id_of_entry_run(report).await.ok().flatten();
            run = Some(RunSummary::new(id.unwrap_or_default(), report));
        }
        let watched = report.iter().flat_map(|report| &report.rules).filter_map(|rule| rule.anomalies.as_ref());
        let holds_until = watched.filter_map(|found| found.holds_until).min();
        let before = standing.latest.as_ref().and_then(|latest| latest.run.as_ref());
        standing.had_rows |= before.is_some_and(|run| run.rows > 0);
        let latest = standing.latest.insert(Latest { ended_at: Utc::now(), run, failures, holds_until, ..begun });
        self.alerts.queue(table, &mut standing.told, &Scanned { latest, report, had_rows: standing.had_rows });
        self.save(table, standing).await
    }

    pub(crate) async fn save(&self, table: &Table, standing: &Standing) -> Result<()> {
        self.state.write_record(&record(table), standing).await
    }

    /// Sends the alerts that wait. Those that cannot be sent wait on.
    pub(crate) async fn deliver(&self, table: &Table, standing: &mut Standing) -> Result<()> {
        let waiting = |standing: &Standing| standing.told.values().map(Told::waiting).sum::<usize>();
        let before = waiting(standing);
        let sent = self.alerts.send(&mut standing.told).await;
        if waiting(standing) != before {
            self.save(table, standing).await?;
        }
        sent
    }
}

#[cfg(test)]
mod tests {
    use icegauge_coordinator::state::RECORD_VERSION;
    use icegauge_golden::{Layout, assert_pinned};

    use super::*;

    #[test]
    fn the_record_is_pinned() {
        assert_pinned("project-record", RECORD_VERSION, &Layout::json().with::<Standing>("standing").text());
    }
}
