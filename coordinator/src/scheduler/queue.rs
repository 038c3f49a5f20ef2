//! One job's view of the scheduler: it sees each task through retries and duplicates to exactly one result.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use futures::StreamExt;
use futures::future::{BoxFuture, Either, select};
use icegauge_common::{Error, ErrorKind, Result, Subject};
use icegauge_measure::task::{Outcome, Output, Task, Work};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::traffic::Received;
use super::{Placement, Scheduler, Slot, Traffic};
use crate::keys::Written;
use crate::spool::Spool;

/// The waits between a task's tries. Together they outlast the time in which a dead worker is still a member.
pub(super) const PAUSES_MS: [u64; 6] = [10, 250, 1000, 3000, 5000, 8000];
/// A scan straggles once it has taken this many times as long as the job's finished ones did on average.
const STRAGGLING: u32 = 3;
/// How often a task is looked at for straggling, and so the least time that it has.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Queue {
    shared: Arc<Shared>,
    rows_read: Arc<AtomicU64>,
}

struct Shared {
    scheduler: Scheduler,
    key: u64,
    job: String,
    next_task: AtomicU64,
    /// The time that finished scans took in all, and their number.
    finished: Mutex<(Duration, u32)>,
}

#[derive(Debug)]
pub struct Done {
    pub outcome: Outcome,
    pub rows: Option<Spool>,
    pub(crate) keys: Vec<Written>,
    pub worker: String,
    pub retries: u64,
}

type Make<'a> = &'a (dyn Fn() -> BoxFuture<'static, Result<Task>> + Send + Sync);

/// What the attempts at one task share.
struct Attempts<'a> {
    queue: &'a Shared,
    rows_read: &'a AtomicU64,
    make: Make<'a>,
    traffic: &'a Traffic,
    id: u64,
    batch_rows: Option<u64>,
    /// The most rows that any attempt has read.
    furthest: AtomicU64,
    /// Only scans are duplicated. A query spreads over the other workers already.
    is_scan: AtomicBool,
}

impl Queue {
    pub(super) fn new(scheduler: Scheduler, key: u64, job: &str) -> Self {
        let (next_task, finished) = Default::default();
        let shared = Shared { scheduler, key, job: job.to_owned(), next_task, finished };
        Self { shared: Arc::new(shared), rows_read: Arc::default() }
    }

    /// The same queue, with a count of rows of its own.
    pub(crate) fn counted_apart(&self) -> Self {
        Self { shared: self.shared.clone(), rows_read: Arc::default() }
    }

    /// Runs a task and gives its one accepted result. `make` is called for each attempt, so that credentials are fresh;
    /// the task's `job`, `id` and `peers` are filled in here. Transient errors and lost workers are retried a bounded
    /// number of times, on other workers if there are any. Dropping the future cancels the task.
    pub async fn run(&self, make: impl Fn() -> BoxFuture<'static, Result<Task>> + Send + Sync) -> Result<Done> {
        self.run_with(make, &Traffic::Rows).await
    }

    pub(crate) async fn run_with(
        &self,
        make: impl Fn() -> BoxFuture<'static, Result<Task>> + Send + Sync,
        traffic: &Traffic,
    ) -> Result<Done> {
        let Shared { scheduler, key, job, next_task, .. } = &*self.shared;
        let id = next_task.fetch_add(1, Relaxed);
        let mut attempts = Attempts {
            queue: &self.shared,
            rows_read: &self.rows_read,
            make: &make,
            traffic,
            id,
            batch_rows: None,
            furthest: 0.into(),
            is_scan: false.into(),
        };
        let mut tried = Vec::new();
        loop {
            let slot = scheduler.slot(*key, Placement::Avoiding(tried.clone())).await;
            let (worker, retries) = (slot.address.clone(), tried.len());
            let error = match attempts.with_duplicate(slot).await {
                Ok(done) => {
                    let mut state = scheduler.state.lock();
                    state.totals.accepted += 1;
                    state.members.entry(done.worker.clone()).and_modify(|member| member.status.done += 1);
                    return Ok(Done { retries: retries as u64, ..done });
                }
                Err(error) if error.kind == ErrorKind::Transient => error,
                Err(error) => return Err(error),
            };
            if let Some(Subject::BatchRows(rows)) = error.subject
                && attempts.batch_rows.is_none_or(|before| rows < before)
            {
                attempts.batch_rows = Some(rows);
                continue;
            }
            let Some(pause) = PAUSES_MS.get(retries) else {
                return Err(Error::transient(format!("{error} (gave up after {} tries)", retries + 1)));
            };
            tracing::info!(job, task = id, worker, %error, "a task will be tried again");
            scheduler.state.lock().totals.retried += 1;
            tried.push(worker);
            sleep(Duration::from_millis(*pause)).await;
        }
    }

    /// The rows that the job's tasks have read, with none counted twice.
    pub fn rows_read(&self) -> u64 {
        self.rows_read.load(Relaxed)
    }
}

impl Attempts<'_> {
    /// The first result wins, and the other attempt is dropped with all that it has sent.
    async fn with_duplicate(&self, slot: Slot) -> Result<Done> {
        let Shared { scheduler, key, job, .. } = self.queue;
        let placement = Placement::DuplicateOf(slot.address.clone());
        let spare = Box::pin(async {
            self.straggles().await;
            scheduler.slot(*key, placement).await
        });
        let (spare, first) = match select(Box::pin(self.attempt(slot)), spare).await {
            Either::Left((result, _)) => return result,
            Either::Right(both) => both,
        };
        tracing::info!(job, task = self.id, worker = spare.address, "a slow task is given to a second worker");
        scheduler.state.lock().totals.duplicated += 1;
        match select(first, Box::pin(self.attempt(spare))).await.factor_first() {
            (Err(error), other) if error.kind == ErrorKind::Transient => other.await,
            (result, _) => result,
        }
    }

    async fn straggles(&self) {
        let started = Instant::now();
        loop {
            sleep(PATIENCE).await;
            let (total, count) = *self.queue.finished.lock();
            if self.is_scan.load(Relaxed) && count > 0 && started.elapsed() > total / count * STRAGGLING {
                return;
            }
        }
    }

    async fn attempt(&self, slot: Slot) -> Result<Done> {
        let lost = || Err(Error::transient(format!("the worker {} was lost", slot.address)));
        slot.lost.run_until_cancelled(self.collect(&slot)).await.unwrap_or_else(lost)
    }

    async fn collect(&self, slot: &Slot) -> Result<Done> {
        let (started, peers) = (Instant::now(), self.queue.scheduler.peers(&slot.address));
        let task = Task {
            job: self.queue.job.clone(),
            id: self.id,
            peers,
            batch_rows: self.batch_rows,
            ..(self.make)().await?
        };
        self.is_scan.store(matches!(task.work, Work::Scan(_)), Relaxed);
        let mut outputs = match self.traffic {
            Traffic::KeysFrom(exchange, buckets) => {
                slot.executor.run_with_keys(task, exchange.clone().read(buckets.clone()))
            }
            _ => slot.executor.run(task),
        };
        let (mut received, mut rows_read) = (Received::new(self.traffic), 0);
        while let Some(output) = outputs.next().await {
            match output
                .map_err(|error| if received.is_final() { Error { kind: ErrorKind::Fatal, ..error } } else { error })?
            {
                Output::Rows(batch) => received.rows(batch).await?,
                Output::Keys(sections) => received.keys(sections)?,
                Output::Progress(rows) => {
                    rows_read += rows;
                    let counted = self.furthest.fetch_max(rows_read, Relaxed);
                    self.rows_read.fetch_add(rows_read.saturating_sub(counted), Relaxed);
                }
                Output::Done(outcome) => {
                    let outcome = *outcome;
                    if self.is_scan.load(Relaxed) {
                        let mut finished = self.queue.finished.lock();
                        *finished = (finished.0 + started.elapsed(), finished.1 + 1);
                    }
                    let (rows, keys) = received.finish()?;
                    return Ok(Done { outcome, rows, keys, worker: slot.address.clone(), retries: 0 });
                }
            }
        }
        Err(Error::transient(format!("the worker {} ended a task without a result", slot.address)))
    }
}
