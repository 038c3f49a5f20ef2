//! The jobs of one term of leadership: admitting them, finding them, and letting old ones go.
//!
//! - `handle`: one job, as a caller may see it. `run`: the task that drives it, and alone writes its record.
//! - `record` and `store`: what outlives the coordinator. `probation`: the job that kills coordinators.

mod handle;
mod privacy;
mod probation;
mod record;
mod run;
mod store;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use icegauge_common::request::Request;
use icegauge_common::{Error, ErrorKind, Result, location};
use icegauge_coordinator::Coordinator;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tonic::Status;
use uuid::Uuid;

pub use self::handle::Handle;
use self::handle::TrackedJob;
use self::probation::Probation;
use self::record::{Kind, RECORD_VERSION, Record};
pub(crate) use self::store::{FolderLedger, Ledger, Store};
use crate::blame::Blame;
use crate::flight::Answer;
use crate::tokens::{Caller, Role};

/// The most jobs that are kept after their end.
const MAX_ENDED: usize = 1000;
/// Of a table's name and of a message: a record must stay small.
const MAX_TEXT: usize = 4000;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Jobs")]
pub struct Limits {
    /// How many jobs run at once
    #[arg(long, value_name = "N", default_value = "64", value_parser = clap::value_parser!(u16).range(1..))]
    pub max_jobs: u16,
    /// How many more may wait; past that a job is refused
    #[arg(long, value_name = "N", default_value = "256")]
    pub max_queued: u16,
    /// How long a job and its results are kept after its end
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = humantime::parse_duration)]
    pub keep_jobs: Duration,
}

#[derive(Clone)]
pub struct Registry(Arc<Shared>);

struct Shared {
    coordinator: Coordinator,
    store: Store,
    limits: Limits,
    entries: Mutex<HashMap<String, Arc<TrackedJob>>>,
    turns: Semaphore,
    probation: Probation,
    alarm: watch::Receiver<bool>,
    blame: Blame,
    /// Cancelled when this process leads no more. Jobs then stop where they are, for the next leader to resume.
    term: CancellationToken,
}

impl Registry {
    /// Loads the records, and resumes the jobs that had not ended.
    pub(crate) async fn open(
        coordinator: Coordinator,
        store: Store,
        limits: Limits,
        alarm: watch::Receiver<bool>,
        blame: Blame,
        term: CancellationToken,
    ) -> Result<Self> {
        let mut records = store.records().await?;
        records.sort_by_key(|record| record.submitted_at);
        let turns = Semaphore::new(limits.max_jobs.into());
        let probation = Probation::default();
        let registry = Self(Arc::new(Shared {
            coordinator,
            store,
            limits,
            entries: Mutex::default(),
            turns,
            probation,
            alarm,
            blame,
            term,
        }));
        let mut resumed = Vec::new();
        for mut record in records {
            let verdict = record.ended.is_none().then(|| record.take_over());
            let entry = TrackedJob::new(record);
            let job = Handle { registry: registry.clone(), entry: entry.clone(), reader: None };
            registry.0.entries.lock().insert(job.id(), entry);
            resumed.extend(verdict.map(|verdict| (job, verdict)));
        }
        registry.0.probation.begin(resumed.iter().map(|(job, _)| job.entry.read(Record::clone)).collect());
        resumed.into_iter().for_each(|(job, verdict)| run::resume(job, verdict));
        Ok(registry)
    }

    /// Returns once the job is stored. An `id` that the caller has submitted before gives that job.
    pub async fn submit(&self, caller: &Caller, id: Option<&str>, request: Request) -> Answer<Handle> {
        let id = id.map_or(Ok(Uuid::new_v4()), Uuid::parse_str);
        let id = id.map_err(|_| Status::invalid_argument("a job's id must be a UUID"))?.to_string();
        let tables = self.check(caller, &request).await?;
        // An entry's name could be that of any table.
        let request = Request { entry: request.entry.filter(|_| caller.scope.is_everything()), ..request };
        let entry = TrackedJob::new(Record {
            version: RECORD_VERSION,
            id: id.clone(),
            table: request.table.clone(),
            is_query: Kind::of(&request) == Kind::Query,
            kind: Kind::of(&request),
            owner: caller.name.clone(),
            scope: caller.scope.clone(),
            may_write: matches!(caller.role, Role::Write | Role::Admin),
            tables,
            pins: Default::default(),
            footprint: Default::default(),
            resumed: 0,
            restarts: 0,
            crashes: 0,
            alarm: None,
            submitted_at: Utc::now(),
            ended: None,
        });
        let job = Handle { registry: self.clone(), entry, reader: None };
        {
            let mut entries = self.0.entries.lock();
            if let Some(entry) = entries.get(&id) {
                let is_own = entry.read(|record| record.owner == caller.name) && entry.is_visible_to(caller);
                let earlier = is_own.then(|| Handle { entry: entry.clone(), ..job });
                return earlier.ok_or_else(|| Status::already_exists(format!("the id {id} is taken")));
            }
            let Limits { max_jobs, max_queued, .. } = self.0.limits;
            let unended = entries.values().filter(|entry| entry.read(|record| record.ended.is_none())).count();
            if unended >= usize::from(max_jobs) + usize::from(max_queued) {
                return Err(Status::resource_exhausted(format!(
                    "the queue is full (--max-jobs {max_jobs}, --max-queued {max_queued}); try again when a job has ended"
                )));
            }
            entries.insert(id, job.entry.clone());
        }
        run::start(job.clone(), request).await?;
        Ok(job)
    }

    /// Refuses what can be refused at once. Gives the tables, if they had to be found for that.
    async fn check(&self, caller: &Caller, request: &Request) -> Answer<Vec<(Option<String>, String)>> {
        let Caller { name, role, scope } = caller;
        let Request { table, base, maps, compare, .. } = request;
        let tables: Vec<&String> = [table].into_iter().chain(compare.iter().flat_map(|it| &it.table)).collect();
        if !matches!(role, Role::Submit | Role::Write | Role::Admin) {
            return Err(Status::permission_denied(format!(
                "the role of the token `{name}` does not allow it to submit"
            )));
        }
        if matches!(Kind::of(request), Kind::Write | Kind::Maintenance) || request.results.is_some() {
            if !matches!(role, Role::Write | Role::Admin) {
                return Err(Status::permission_denied(read_only(name)));
            }
            if self.0.coordinator.writable.as_ref().is_some_and(Vec::is_empty) {
                return Err(Status::permission_denied(
                    "the coordinator writes to no table, since it has no --allow-write",
                ));
            }
        }
        if tables.iter().any(|table| table.is_empty() || table.len() > MAX_TEXT) {
            return Err(Status::invalid_argument(format!("`table` must be given, in at most {MAX_TEXT} bytes")));
        }
        let mut locations = tables.iter().copied().chain([base]).chain(maps.iter().flat_map(|(from, to)| [from, to]));
        locations.try_for_each(|text| location::refuse_secrets(text)).map_err(status)?;
        if scope.is_everything() {
            return Ok(Vec::new());
        }
        if !maps.is_empty() && scope.folders().is_none() {
            let why = format!("the token `{name}` is limited to tables by name, and --map could lead to any other");
            return Err(Status::permission_denied(why));
        }
        let mut found = Vec::new();
        // A write's table need not exist yet.
        for table in tables.into_iter().filter(|_| request.write.is_none()) {
            // Whether a table outside the scope exists is not the caller's to know.
            match self.0.coordinator.catalogs.find(table, base).await {
                Ok(it) if scope.covers(it.name.as_deref(), &it.location) => found.push((it.name, it.location)),
                Err(error) if scope.covers(Some(table), table) => return Err(status(error)),
                _ => return Err(Status::permission_denied(format!("{table}: {}", outside_scope(name)))),
            }
        }
        Ok(found)
    }

    /// A job that the caller may not see is not found.
    pub fn get(&self, caller: &Caller, id: &str) -> Answer<Handle> {
        let entry = self.0.entries.lock().get(id.trim()).cloned();
        let entry = entry.filter(|entry| entry.is_visible_to(caller));
        Ok(Handle {
            registry: self.clone(),
            entry: entry.ok_or_else(privacy::no_such_job)?,
            reader: Some(caller.clone()),
        })
    }

    /// Newest first.
    pub fn list(&self, caller: &Caller) -> Vec<Handle> {
        let mut entries: Vec<_> = self.0.entries.lock().values().cloned().collect();
        entries.retain(|entry| entry.is_visible_to(caller));
        entries.sort_by_cached_key(|entry| std::cmp::Reverse(entry.read(|record| record.submitted_at)));
        entries
            .into_iter()
            .map(|entry| Handle { registry: self.clone(), entry, reader: Some(caller.clone()) })
            .collect()
    }

    /// What jobs are run with: its catalogs, state and scheduler.
    pub fn coordinator(&self) -> &Coordinator {
        &self.0.coordinator
    }

    /// Returns when this process leads no more, and the registry is of no more use.
    pub async fn closed(&self) {
        self.0.term.cancelled().await;
    }

    /// Deletes old jobs, for as long as it is polled.
    pub(crate) async fn expire(&self) {
        let keep = self.0.limits.keep_jobs;
        loop {
            tokio::time::sleep(keep.clamp(Duration::from_secs(1), Duration::from_secs(60))).await;
            let end = |(id, entry): (&String, &Arc<TrackedJob>)| {
                Some((entry.read(|job| Some(job.ended.as_ref()?.0))?, id.clone()))
            };
            let mut ended: Vec<_> = self.0.entries.lock().iter().filter_map(end).collect();
            ended.sort();
            let too_old = ended.partition_point(|(at, _)| (Utc::now() - at).to_std().is_ok_and(|age| age > keep));
            for (_, job) in &ended[..too_old.max(ended.len().saturating_sub(MAX_ENDED))] {
                match self.0.store.delete(job).await {
                    Ok(()) => drop(self.0.entries.lock().remove(job)),
                    Err(error) => tracing::warn!(job, %error, "an old job could not be deleted"),
                }
            }
        }
    }
}

fn read_only(name: &str) -> String {
    format!("the token `{name}` lacks the role `write`")
}

fn outside_scope(name: &str) -> String {
    format!("it is not among the tables that the token `{name}` may touch")
}

fn shortened(message: &str) -> String {
    let end = message.floor_char_boundary(MAX_TEXT);
    format!("{}{}", &message[..end], if end < message.len() { "…" } else { "" })
}

pub(crate) fn status(error: Error) -> Status {
    let message = shortened(&error.message);
    match error.kind {
        ErrorKind::Transient => Status::unavailable(message),
        _ => Status::failed_precondition(message),
    }
}
