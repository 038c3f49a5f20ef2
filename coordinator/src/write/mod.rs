//! Writes. Workers make the files, the rules judge a draft of the table that has them, and only then is it committed.
//!
//! - `exec` and `load` turn a request into rows, and `queries` finds the tables of a statement.
//! - `append` commits rows, `publish` a branch, and `delete` deletes. Each drafts its commit again after a lost race.
//! - `maintain` looks after a table's files.
//! - `gate` judges a draft, and `quarantine` keeps the rows that block it.
//! - `tasks` has workers write files, `load_ids` knows a repeat, and `results` keeps a report's rules in a table.

mod append;
mod delete;
mod exec;
mod gate;
mod load;
mod load_ids;
mod maintain;
mod publish;
mod quarantine;
mod queries;
mod results;
mod tasks;

use std::sync::Arc;

use chrono::{DateTime, Utc};
use icegauge_catalog::Source;
use icegauge_common::definition::Definition;
use icegauge_common::encoding::fingerprint;
use icegauge_common::report::{REPORT_VERSION, Report, Work};
use icegauge_common::request::Request;
use icegauge_common::writing::{Write, Written};
use icegauge_common::{Context, Error, ErrorKind, Result, Subject};
use icegauge_scan::plan::Opened;
use icegauge_storage::{Access, Storage};
use icegauge_table::Selector;
use icegauge_table::metadata::Snapshot;
use icegauge_write::{Committer, Draft, Outcome, Target, definition};
use parking_lot::Mutex;

pub(crate) use self::results::add_results;
use crate::bind::Redaction;
use crate::run::Totals;
use crate::{Coordinator, Job, redact};

const MAIN: &str = "main";

struct Writer<'a> {
    coordinator: &'a Coordinator,
    job: &'a Job,
    request: &'a Request,
    now: DateTime<Utc>,
    /// The same for each attempt at a job, so that a later one finds an earlier one's commit.
    seed: u128,
    /// All that is known to be redacted so far.
    redaction: Mutex<Redaction>,
    totals: Mutex<Totals>,
}

pub(crate) async fn run(
    coordinator: &Coordinator,
    job: &Job,
    request: &Request,
    asked: &Write,
    now: DateTime<Utc>,
) -> Result<Report> {
    if let Some(cause) = &request.rules_error {
        return Err(Error::new(cause));
    }
    if request.quarantine.is_some() && request.rules.is_none() {
        return Err(Error::new("--quarantine takes the rows that break a rule; give --rules too"));
    }
    if request.dry_run || request.since.is_some() || request.filter.is_some() || request.scope().time_travel {
        return Err(Error::new("a write takes none of `dry_run`, `since`, `where`, `snapshot` and `as_of`"));
    }
    let coordinator = &exec::connected(coordinator, asked)?;
    let writer = Writer::new(coordinator, job, request, now);
    let report = match asked {
        Write::Exec { sql, earlier } => writer.exec(sql, earlier).await,
        Write::Load { sources, create, id } => writer.load(sources, *create, id.as_deref()).await,
        Write::Publish => writer.publish().await,
        Write::Maintain(asked) => Box::pin(writer.maintain(asked)).await,
    };
    report.map_err(|error| writer.redacted(error))
}

impl<'a> Writer<'a> {
    fn new(coordinator: &'a Coordinator, job: &'a Job, request: &'a Request, now: DateTime<Utc>) -> Self {
        let seed = if job.submitted_at.is_some() { fingerprint(&job.id) } else { uuid::Uuid::new_v4().as_u128() };
        let redaction = Mutex::new(Redaction::by_names(request));
        Self { coordinator, job, request, now, seed, redaction, totals: Mutex::default() }
    }

    fn branch(&self) -> &str {
        self.request.reference.as_deref().unwrap_or(MAIN)
    }

    /// The id of one of the job's snapshots.
    fn snapshot_id(&self, purpose: impl serde::Serialize) -> i64 {
        (fingerprint(&(self.seed, purpose)) as i64 & i64::MAX).max(1)
    }

    fn admit(&self, source: &Source) -> Result<()> {
        (self.job.may_write)(source).and_then(|()| self.job.admit(source))
    }

    async fn target(&self, name: &str) -> Result<Target> {
        let found = self.coordinator.catalogs.find(name, &self.request.base).await;
        let source = found.map_err(|error| self.job.not_found(name, error))?;
        self.admit(&source)?;
        Target::load(source, self.coordinator.writable.clone()).await
    }

    /// A table that its first commit will make.
    async fn unborn(&self, name: &str, table: &Definition) -> Result<Target> {
        let Coordinator { catalogs, writable, .. } = self.coordinator;
        definition::create(catalogs, name, &self.request.base, table, writable.clone(), &|source| self.admit(source))
            .await
    }

    /// The table, which is made if it is not there.
    async fn target_or_new(&self, name: &str, table: impl FnOnce() -> Definition) -> Result<Target> {
        match self.target(name).await {
            Err(error) if error.kind == ErrorKind::Transient => Err(error),
            Err(error) => {
                let made = async { commit_change(self.unborn(name, &table()).await?, |_| Ok(())).await };
                match made.await {
                    Err(failure) if failure.kind != ErrorKind::Exists => Err(failure),
                    _ => self.target(name).await.map_err(|later| if later.is_not_found() { error } else { later }),
                }
            }
            found => found,
        }
    }

    /// For reading a draft, or the table as it was loaded.
    fn open(&self, draft: &Draft, selector: &Selector) -> Result<Arc<Opened>> {
        self.open_alone(draft, selector).map(Arc::new)
    }

    fn open_alone(&self, draft: &Draft, selector: &Selector) -> Result<Opened> {
        let target = draft.target();
        let access = Access { allowed: self.coordinator.allowed.clone(), ..target.access.clone() };
        let opened = Opened::of(target.source.clone(), draft.table()?, access.clone(), Storage::new(access), selector);
        Ok(self.coordinator.for_job(opened?, self.request, self.job))
    }

    /// What was written, with the scan that judged it, if any.
    fn report(&self, target: Option<&Target>, judged: Option<Report>, written: Written) -> Report {
        let written = Some(Written { judged: judged.as_ref().map(|report| report.status), ..written });
        let table = target.map(|target| target.table.info(target.name(), None)).unwrap_or_default();
        let bare = || Report { version: REPORT_VERSION, table, started_at: self.now, ..Report::default() };
        let (report, own) = (judged.unwrap_or_else(bare), self.totals.lock().work());
        let Work { tasks, retries, workers, .. } = report.work;
        let work = Work {
            tasks: tasks + own.tasks,
            retries: retries + own.retries,
            workers: workers.max(own.workers),
            ..report.work.clone()
        };
        Report { written, work, ..report }
    }

    fn told(&self, target: &Target, summary: String) -> Report {
        self.report(Some(target), None, Written { summary, ..Written::default() })
    }

    /// Rows are written whole, so the error of any may quote a redacted value.
    fn redacted(&self, error: Error) -> Error {
        let redaction = self.redaction.lock();
        match error.subject == Some(Subject::Value) && !redaction.is_empty() {
            true => Error::new(format!("a value does not fit, or {}", redact::WITHHELD)),
            false => redact::error(self.request, &redaction, error),
        }
    }
}

/// Commits what needs no files of its own.
async fn commit_change(mut target: Target, change: impl Fn(&mut Draft) -> Result<()>) -> Result<()> {
    let mut committer = Committer::default();
    loop {
        let mut draft = Draft::new(&target);
        change(&mut draft).and_then(|()| draft.table()).context(|| target.name())?;
        if draft.is_empty() {
            return Ok(());
        }
        match committer.commit(draft).await? {
            Outcome::Committed => return Ok(()),
            Outcome::Again(now) => target = *now,
        }
    }
}

/// A figure of a snapshot's summary.
fn summed(snapshot: &Snapshot, key: &str) -> u64 {
    snapshot.summary.get(key).and_then(|text| text.parse().ok()).unwrap_or(0)
}
