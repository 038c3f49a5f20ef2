//! The task that drives one job from its request to its stored results.

use std::convert::Infallible;
use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use chrono::Utc;
use futures::{FutureExt, TryFutureExt};
use icegauge_catalog::Source;
use icegauge_common::request::Request;
use icegauge_common::{Error, Result};
use icegauge_coordinator::{Coordinator, Job};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tracing::Instrument;

use super::handle::{TICK, deposed};
use super::record::{Alarm, End, Record, Results};
use super::{Handle, outside_scope, read_only, shortened, status};
use crate::flight::Answer;
use crate::tokens::allowed_by_both;

/// Storing results takes the CPU for long stretches. On threads of its own it delays no ping and no lease.
static THREADS: LazyLock<Runtime> = LazyLock::new(|| {
    // Those that write files are kept, since none can start during a stack overflow, when the alarm must be recorded.
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.max_blocking_threads(32).thread_keep_alive(Duration::from_secs(u32::MAX.into()));
    builder.enable_all().build().expect("threads can be started")
});

/// Tasks are sized by the workers that there are, so a resumed job lets them find the new leader first.
const REGATHERING: Duration = Duration::from_secs(1);

/// Stores the job and starts it. A caller that hangs up meanwhile stops neither.
pub(super) async fn start(job: Handle, request: Request) -> Answer<()> {
    let (tell, stored) = oneshot::channel();
    spawn(job.clone(), async move {
        let shared = &job.registry.0;
        let id = job.id();
        let stored = shared.store.put_request(&id, &request).and_then(|()| job.save()).await;
        if stored.is_err() {
            shared.entries.lock().remove(&id);
        }
        tell.send(stored.clone()).ok();
        if stored.is_ok() {
            tracing::info!(owner = job.entry.read(|record| record.owner.clone()), "a job was submitted");
            job.conclude(job.run(&request)).await;
        }
    });
    stored.await.map_err(|_| deposed())?.map_err(|error| status(error.within("the job could not be stored")))
}

/// `verdict` is an error if the job is set aside.
pub(super) fn resume(job: Handle, verdict: Result<()>) {
    spawn(job.clone(), async move {
        tracing::info!("a job is resumed");
        let resumed = async {
            if let Err(error) = verdict {
                return Err(job.keep_as_run(error).await);
            }
            job.save().await?;
            let request = job.registry.0.store.request(&job.id()).await?;
            tokio::time::sleep(REGATHERING).await;
            job.run(&request).await
        };
        job.conclude(resumed).await;
    });
}

fn spawn(job: Handle, work: impl Future<Output = ()> + Send + 'static) {
    let span = tracing::info_span!("job", job = job.id());
    THREADS.spawn(job.registry.0.term.clone().run_until_cancelled_owned(work).instrument(span));
}

impl Handle {
    /// The write goes on if the caller is dropped, and the next waits for it, so that none lands after a later one.
    async fn save(&self) -> Result<()> {
        let writing = self.entry.writing.clone().lock_owned().await;
        let job = self.clone();
        let (tell, saved) = oneshot::channel();
        spawn(self.clone(), async move {
            let _writing = writing;
            tell.send(job.registry.0.store.put(&job.entry.read(Record::clone)).await).ok();
        });
        // Only the end of the term stops the write, and that drops this task too.
        saved.or_else(|_| pending::<Result<_, Error>>()).await?
    }

    async fn run(&self, request: &Request) -> Result<Results> {
        let shared = &self.registry.0;
        let record = self.entry.read(Record::clone);
        shared.probation.admit(&record.id).await;
        let _turn = shared.turns.acquire().await.map_err(Error::caused_by)?;
        let scheduler = &shared.coordinator.scheduler;
        if !request.dry_run && !request.commits {
            scheduler.staffed().await;
        }
        if record.resumed > 0 {
            self.entry.record.send_modify(|record| record.restarts += 1);
            self.save().await?;
        }
        let allowed = allowed_by_both(shared.coordinator.allowed.clone(), record.scope.folders());
        let writable = allowed_by_both(shared.coordinator.writable.clone(), allowed.clone());
        let coordinator = Coordinator { allowed, writable, ..shared.coordinator.clone() };
        let mut job = Job::new(&record.id, scheduler.job(&record.id));
        let entry = Arc::downgrade(&self.entry);
        let (scope, owner) = (record.scope.clone(), record.owner.clone());
        let known = scope.clone();
        let refusal = Error::new(outside_scope(&owner));
        job.may_know =
            Arc::new(move |table| if known.covers(Some(table), table) { Ok(()) } else { Err(refusal.clone()) });
        let (within, writer, may_write) = (scope.clone(), owner.clone(), record.may_write);
        job.may_write =
            Arc::new(move |source: &Source| match within.covers(source.name.as_deref(), &source.location) {
                true if may_write => Ok(()),
                true => Err(Error::new(read_only(&writer))),
                false => Err(Error::new(outside_scope(&writer))),
            });
        job.may_read = Arc::new(move |source: &Source| {
            if !scope.covers(source.name.as_deref(), &source.location) {
                return Err(Error::new(outside_scope(&owner)));
            }
            let table = (source.name.clone(), source.location.clone());
            if let Some(entry) = entry.upgrade().filter(|entry| !entry.read(|record| record.tables.contains(&table))) {
                entry.record.send_modify(|record| record.tables.push(table));
            }
            Ok(())
        });
        job.pin(record.pins.clone());
        job.submitted_at = Some(record.submitted_at);
        let job = Arc::new(job);
        *self.entry.running.lock() = Some(job.clone());
        let run = async {
            let report = job.run_on(coordinator, request.clone()).await?;
            shared.store.put_results(&record.id, &report, job.spools()).await
        };
        tokio::select! {
            // The job is followed before it can start a task or raise an alarm.
            biased;
            error = shared.blame.follow(&record.id) => Err(self.keep_as_run(error).await),
            Err(error) = self.keep_record(&job) => Err(error),
            never = shared.probation.serve(&record).then(|()| pending()) => never,
            results = run => results,
        }
    }

    /// Puts into the history an error that stopped the job from outside its scan.
    async fn keep_as_run(&self, error: Error) -> Error {
        let Self { registry, entry, .. } = self;
        let coordinator = registry.coordinator();
        let running = entry.running.lock().as_deref().cloned();
        let mut job = running.unwrap_or_else(|| Job::new(self.id(), coordinator.scheduler.job(&self.id())));
        job.submitted_at = Some(entry.read(|record| record.submitted_at));
        let kept = async {
            let request = registry.0.store.request(&job.id).await?;
            coordinator.keep_failure(&request, &job, Utc::now(), &error).await
        };
        if let Err(error) = kept.await {
            tracing::warn!(%error, "the run was not kept");
        }
        error
    }

    /// Records each table's metadata file once it is open, and this process's alarm. Returns only if that fails.
    async fn keep_record(&self, job: &Job) -> Result<Infallible> {
        let mut alarm = self.registry.0.alarm.clone();
        alarm.mark_unchanged();
        loop {
            let noted = self.entry.read(|record| record.alarm);
            let state = tokio::select! {
                Ok(()) = alarm.changed() => (*alarm.borrow_and_update()).then(|| self.company()),
                () = tokio::time::sleep(TICK) => noted,
            };
            let pins = job.pins();
            if state != noted || self.entry.read(|record| record.pins != pins) {
                self.entry.record.send_modify(|record| (record.pins, record.alarm) = (pins, state));
                self.save().await?;
            }
        }
    }

    fn company(&self) -> Alarm {
        let running = self.registry.0.entries.lock().values().filter(|entry| entry.running.lock().is_some()).count();
        if running > 1 { Alarm::WithOthers } else { Alarm::Alone }
    }

    /// Nobody learns of the end before it is stored, so that no later leader tells another story.
    async fn conclude(&self, run: impl Future<Output = Result<Results>>) {
        let end = match self.entry.cancelled.run_until_cancelled(AssertUnwindSafe(run).catch_unwind()).await {
            Some(Ok(Ok(results))) => End::Reported(results),
            Some(Ok(Err(error))) => End::Error(shortened(&error.message)),
            Some(Err(_)) => End::Error("a fault in icegauge stopped the job; the coordinator's log has more".into()),
            None => End::Cancelled,
        };
        if let End::Reported(results) = &end
            && let Err(error) = self.withhold_earlier_errors(results).await
        {
            tracing::warn!(%error, "the errors of earlier jobs could not be redacted");
        }
        let footprint = self.entry.running.lock().as_ref().map(|job| job.footprint()).unwrap_or_default();
        let _writing = self.entry.writing.lock().await;
        let mut record =
            Record { footprint, alarm: None, ended: Some((Utc::now(), end)), ..self.entry.read(Record::clone) };
        let store = &self.registry.0.store;
        let stored = store.put(&record).await;
        if let Err(error) = &stored {
            record.ended = Some((Utc::now(), End::Error(shortened(&format!("its end could not be stored: {error}")))));
        }
        self.entry.record.send_replace(record);
        *self.entry.running.lock() = None;
        self.registry.0.probation.release(&self.id());
        let job = self.describe();
        tracing::info!(state = job.state().as_str_name(), rows = job.rows_read, "a job has ended");
        if let Err(error) = async {
            stored?;
            store.delete_request(&job.id).await
        }
        .await
        {
            tracing::warn!(%error, "the state could not be written");
        }
    }
}
