//! One job, in the hands of a caller that may see it.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use chrono::SecondsFormat;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use icegauge_common::report::{self, Report};
use icegauge_coordinator::Job;
use icegauge_proto::job::State;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::record::{End, Record, Results};
use super::{Registry, status};
use crate::flight::{Answer, Answers};
use crate::tokens::{Caller, Role};

/// How often progress and new rows are passed on. A job's end is passed on at once.
pub(super) const TICK: Duration = Duration::from_millis(200);
/// Running figures cost about as much as a report does.
const FIGURES_TICK: Duration = Duration::from_secs(1);

pub(super) struct TrackedJob {
    pub record: watch::Sender<Record>,
    pub running: Mutex<Option<Arc<Job>>>,
    pub cancelled: CancellationToken,
    /// Held while the record is written.
    pub writing: Arc<tokio::sync::Mutex<()>>,
}

impl TrackedJob {
    pub fn new(record: Record) -> Arc<Self> {
        Arc::new(Self {
            record: watch::Sender::new(record),
            running: Mutex::default(),
            cancelled: Default::default(),
            writing: Arc::default(),
        })
    }

    pub fn read<T>(&self, read: impl FnOnce(&Record) -> T) -> T {
        read(&self.record.borrow())
    }
}

#[derive(Clone)]
pub struct Handle {
    pub(super) registry: Registry,
    pub(super) entry: Arc<TrackedJob>,
    /// Who has asked for it, if that was not by submitting it.
    pub(super) reader: Option<Caller>,
}

impl Handle {
    pub fn id(&self) -> String {
        self.entry.read(|record| record.id.clone())
    }

    fn running(&self) -> Option<Arc<Job>> {
        self.entry.running.lock().clone()
    }

    /// Its state and progress.
    pub fn describe(&self) -> icegauge_proto::Job {
        let (running, record) = (self.running(), self.entry.read(Record::clone));
        let time = |at: chrono::DateTime<chrono::Utc>| at.to_rfc3339_opts(SecondsFormat::Millis, true);
        let mut job = icegauge_proto::Job {
            submitted_at: time(record.submitted_at),
            ended_at: record.ended.as_ref().map(|(at, _)| time(*at)),
            id: record.id,
            table: record.table,
            owner: record.owner,
            is_query: record.is_query,
            resumed: record.resumed,
            ..Default::default()
        };
        let state = match (record.ended.map(|(_, end)| end), running) {
            (Some(End::Reported(results)), _) => {
                (job.has_report, job.score) = (true, results.score);
                (job.rows_read, job.rows_expected) = (results.rows, results.rows);
                match results.status {
                    report::Status::Passed | report::Status::NoData => State::Passed,
                    report::Status::Failed => State::Failed,
                    report::Status::Error => State::Error,
                }
            }
            (Some(End::Error(message)), _) => {
                job.message = message;
                State::Error
            }
            (Some(End::Cancelled), _) => {
                job.message = CANCELLED.into();
                State::Cancelled
            }
            (None, running) => {
                if self.registry.coordinator().scheduler.capacity().workers == 0 {
                    job.message = "waiting for a worker to join".into();
                } else if self.registry.0.probation.holds_up(&job.id) && running.is_none() {
                    job.message = "waiting while a job that may have stopped a coordinator runs alone".into();
                }
                running.map_or(State::Queued, |running| {
                    let progress = running.progress();
                    (job.rows_read, job.rows_expected) = (progress.rows_read, progress.rows_expected);
                    State::Running
                })
            }
        };
        job.set_state(state);
        job.set_kind(record.kind.into());
        job
    }

    /// The job now and whenever it changes, until it has ended.
    pub fn watch(&self) -> Answers<icegauge_proto::Job> {
        let next = |(job, last): (Self, Option<icegauge_proto::Job>)| async move {
            if last.as_ref().is_some_and(|last| last.ended_at.is_some()) {
                return Ok(None);
            }
            loop {
                let now = job.describe();
                job.check_reader()?;
                if last.as_ref() != Some(&now) {
                    return Ok(Some((now.clone(), (job, Some(now)))));
                }
                job.ended_within(TICK).await?;
            }
        };
        stream::try_unfold((self.clone(), None), next).boxed()
    }

    pub async fn cancel(&self, caller: &Caller) -> Answer<()> {
        let is_own =
            matches!(caller.role, Role::Submit | Role::Write) && self.entry.read(|record| record.owner == caller.name);
        if !is_own && caller.role != Role::Admin {
            return Err(Status::permission_denied("only the token that submitted a job, or an admin's, may cancel it"));
        }
        self.entry.cancelled.cancel();
        self.ended().await.map(drop)
    }

    /// Waits for the job's end.
    pub async fn report(&self) -> Answer<Report> {
        Ok(self.stored_report(&results(self.ended().await?)?).await?.0)
    }

    /// The report, or the running figures, or nothing if there are none yet.
    pub async fn report_so_far(&self) -> Answer<Option<Report>> {
        let running = self.running();
        if self.entry.read(|record| record.ended.is_some()) {
            return self.report().await.map(Some);
        }
        let figures = tokio::task::spawn_blocking(move || running?.partial_report()).await;
        self.check_reader()?;
        Ok(figures.ok().flatten().map(|report| Report { partial: true, ..report }))
    }

    /// Running figures whenever they cover more rows, and last the report.
    pub fn reports(&self) -> Answers<Report> {
        let next = |state: Option<(Self, Option<u64>)>| async move {
            let Some((job, last_rows)) = state else { return Ok(None) };
            loop {
                if last_rows.is_some() {
                    job.ended_within(FIGURES_TICK).await?;
                }
                match job.report_so_far().await? {
                    Some(report) if !report.partial => return Ok(Some((report, None))),
                    Some(report) if Some(report.rows) != last_rows => {
                        let rows = report.rows;
                        return Ok(Some((report, Some((job, Some(rows))))));
                    }
                    _ => drop(job.ended_within(TICK).await?),
                }
            }
        };
        stream::try_unfold(Some((self.clone(), None)), next).boxed()
    }

    /// The failed rows, or those of a query, as tasks are accepted. They are all there only if no error ends the stream.
    pub fn rows(&self) -> Answers<RecordBatch> {
        let job = self.clone();
        let begin = async move {
            loop {
                if let Some(running) = job.running() {
                    return Ok(job.live_rows(running));
                }
                if let Some(end) = job.ended_within(TICK).await? {
                    let results = results(end)?;
                    job.check_stored_rows(&results).await?;
                    return Ok(job.registry.0.store.rows(&results).map_err(status).boxed());
                }
            }
        };
        begin.try_flatten_stream().boxed()
    }

    fn live_rows(self, running: Arc<Job>) -> Answers<RecordBatch> {
        let next = move |sent: usize| {
            let (job, running) = (self.clone(), running.clone());
            async move {
                let mut end = None;
                loop {
                    if let Some(spool) = running.spools().get(sent) {
                        job.check_reader()?;
                        return Ok(Some((stream::iter(spool.batches().map_err(status)?).map_err(status), sent + 1)));
                    }
                    match end {
                        Some(end) => return results(end).map(|_| None),
                        None => end = job.ended_within(TICK).await?,
                    }
                }
            }
        };
        stream::try_unfold(0, next).try_flatten().boxed()
    }

    async fn ended(&self) -> Answer<End> {
        let mut record = self.entry.record.subscribe();
        tokio::select! {
            biased;
            Ok(record) = record.wait_for(|record| record.ended.is_some()) => Ok(record.end().expect("it has ended").clone()),
            () = self.registry.closed() => Err(deposed()),
        }
    }

    async fn ended_within(&self, time: Duration) -> Answer<Option<End>> {
        tokio::time::timeout(time, self.ended()).await.ok().transpose()
    }
}

const CANCELLED: &str = "the job was cancelled";

fn results(end: End) -> Answer<Results> {
    match end {
        End::Reported(results) => Ok(results),
        End::Error(message) => Err(Status::failed_precondition(message)),
        End::Cancelled => Err(Status::failed_precondition(CANCELLED)),
    }
}

pub(super) fn deposed() -> Status {
    Status::unavailable("this coordinator has stopped leading; the next one resumes the job")
}
