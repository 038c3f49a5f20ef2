//! One request at work, as those who wait for it see it.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use arrow::array::RecordBatch;
use chrono::{DateTime, Utc};
use icegauge_catalog::Source;
use icegauge_common::footprint::Footprint;
use icegauge_common::report::Report;
use icegauge_common::request::Request;
use icegauge_common::{Error, Result};
use icegauge_scan::plan::FootprintRecorder;
use icegauge_scan::plan::{Caching, FileFinder};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::sync::oneshot;
use tracing::Instrument;

use crate::marking::Marking;
use crate::past::Subject;
use crate::run::Run;
use crate::scheduler::{Queue, Traffic};
use crate::spool::Spool;
use crate::{Coordinator, judge};

/// Planning recurses over SQL.
const STACK_BYTES: usize = 16 << 20;
/// A part keeps back its first forecast divided by this.
const RESERVE: u64 = 10;

pub type MayRead = Arc<dyn Fn(&Source) -> Result<()> + Send + Sync>;
pub type MayKnow = Arc<dyn Fn(&str) -> Result<()> + Send + Sync>;
/// The metadata file that a job opened for each table, by the table's name or folder, and what its `--since` came to.
pub type Pins = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Job {
    pub id: String,
    /// Of a job that outlives its coordinator.
    pub submitted_at: Option<DateTime<Utc>>,
    /// Asked for every table before it is opened, those of lookups and queries too.
    pub may_read: MayRead,
    /// Asked as well for every table before it is written to.
    pub may_write: MayRead,
    /// Asked for a table that cannot be found, before the job says why. Its refusal must be that of `may_read`.
    pub may_know: MayKnow,
    pub(crate) queue: Queue,
    pub(crate) live: Arc<Mutex<Live>>,
    /// Which of the job's parts this is, if it is not the whole.
    part: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Live {
    pub pins: Pins,
    finder: Option<FileFinder>,
    /// The name and the location of each table that was opened.
    pub sources: Vec<(Option<String>, String)>,
    /// Whether the caller may not read a table that the job came to.
    pub was_refused: bool,
    pub subject: Subject,
    pub footprint: FootprintRecorder,
    pub run: Option<Arc<Run>>,
    pub spools: Vec<Spool>,
    pub marking: Marking,
    pub result_stream: Option<mpsc::Sender<RecordBatch>>,
    /// Of all its passes together, but for those of its parts.
    pub rows_expected: u64,
    /// Of stored partials, which no task reports.
    pub rows_reused: u64,
    parts: Vec<Forecast>,
    pace: Pace,
}

/// Work whose size comes to light only as it goes, such as a key check. Its tasks are run through the job that it
/// derefs to, and it has ended when it is dropped.
pub(crate) struct Part(Job);

/// A part's work, in rows.
struct Forecast {
    queue: Queue,
    /// Of work that no task reports.
    counted: u64,
    /// How much will have been done when its present step ends.
    until: u64,
    /// What is taken to be left even then, since another step may follow.
    reserve: u64,
}

/// The share of the work that is done. When more work turns up it slows down, and never goes back.
#[derive(Default)]
struct Pace {
    done: u64,
    share: f64,
}

/// Both figures count deleted rows too. The second comes from the manifest list, so it is only a guide. Each of several
/// passes over the rows counts as a share of them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    pub rows_read: u64,
    pub rows_expected: u64,
}

impl Job {
    pub fn new(id: impl Into<String>, queue: Queue) -> Self {
        Self {
            id: id.into(),
            submitted_at: None,
            may_read: Arc::new(|_| Ok(())),
            may_write: Arc::new(|_| Ok(())),
            may_know: Arc::new(|_| Ok(())),
            queue,
            live: Arc::default(),
            part: None,
        }
    }

    /// Runs the request on a thread of its own. Planning can compute for long without yielding, and this way it delays
    /// neither other jobs nor a caller that cancels by dropping the future.
    pub async fn run_on(&self, coordinator: Coordinator, request: Request) -> Result<Report> {
        let job = self.clone();
        let (mut sender, receiver) = oneshot::channel();
        let work = move || async move {
            let report = tokio::select! {
                biased;
                () = sender.closed() => return,
                report = coordinator.run(&request, &job) => report,
            };
            sender.send(report).ok();
        };
        let (runtime, span) = (Handle::current(), tracing::Span::current());
        std::thread::Builder::new()
            .name("job".into())
            .stack_size(STACK_BYTES)
            .spawn(move || runtime.block_on(work().instrument(span)))?;
        receiver.await.map_err(|_| Error::new("a fault in icegauge stopped the job; the log has more"))?
    }

    /// For work on its behalf that is no part of its result, and that its readers need not be allowed.
    pub(crate) fn apart(&self) -> Self {
        Self { may_read: Arc::new(|_| Ok(())), live: Arc::default(), part: None, ..self.clone() }
    }

    pub(crate) fn admit(&self, source: &Source) -> Result<()> {
        (self.may_read)(source).inspect_err(|_| self.live.lock().was_refused = true)?;
        self.live.lock().sources.push((source.name.clone(), source.location.clone()));
        Ok(())
    }

    /// Whether a table exists is not for a caller to know who may not read it.
    pub(crate) fn not_found(&self, table: &str, error: Error) -> Error {
        (self.may_know)(table).inspect_err(|_| self.live.lock().was_refused = true).err().unwrap_or(error)
    }

    /// The id of its run in the history, if it may be resumed: each attempt comes to the same one.
    pub(crate) fn run_id(&self) -> Option<String> {
        self.submitted_at.map(|at| crate::state::run_id(at, icegauge_common::encoding::fingerprint(&self.id)))
    }

    /// The same for all the job's tables.
    pub(crate) fn finder(&self, caching: Caching) -> FileFinder {
        self.live.lock().finder.get_or_insert_with(|| FileFinder::new(caching)).clone()
    }

    pub fn progress(&self) -> Progress {
        let mut live = self.live.lock();
        let read = self.queue.rows_read() + live.rows_reused;
        let rows = live.run.as_ref().map(|run| run.plan.rows_expected()).filter(|rows| *rows > 0);
        let rows = rows.unwrap_or(live.rows_expected);
        if rows == 0 {
            return Progress { rows_read: read, rows_expected: read };
        }
        let done = live.parts.iter().map(Forecast::done).fold(read, u64::saturating_add);
        // Causes are sought once all else is done.
        let for_causes = if live.run.as_ref().is_some_and(|run| run.request.explain) { rows / RESERVE } else { 0 };
        let own = live.rows_expected.saturating_sub(read).saturating_add(for_causes);
        let left = live.parts.iter().map(Forecast::left).fold(own, u64::saturating_add);
        Progress { rows_read: (live.pace.advance(done, left) * rows as f64).round() as u64, rows_expected: rows }
    }

    /// Sets aside some of the job's progress for work on about this many rows.
    pub(crate) fn part(&self, rows: u64) -> Part {
        let (queue, mut live) = (self.queue.counted_apart(), self.live.lock());
        live.parts.push(Forecast { queue: queue.clone(), counted: 0, until: rows, reserve: rows / RESERVE });
        Part(Self { queue, part: Some(live.parts.len() - 1), ..self.clone() })
    }

    /// Says that a part's next step is on about this many rows.
    pub(crate) fn expect_rows(&self, rows: u64) {
        self.revise(|part| part.until = part.done().saturating_add(rows));
    }

    /// Counts a part's work that no task has reported.
    pub(crate) fn count_rows(&self, rows: u64) {
        self.revise(|part| part.counted += rows);
    }

    fn revise(&self, change: impl FnOnce(&mut Forecast)) {
        if let Some(part) = self.part {
            change(&mut self.live.lock().parts[part]);
        }
    }

    /// The figures of the partials that have been merged so far.
    pub fn partial_report(&self) -> Option<Report> {
        let run = self.live.lock().run.clone()?;
        Some(Report { partial: true, ..judge::report(&run, &Default::default()) })
    }

    /// Asks for the rows of the job's query as they come. Then they need no disk, and no limit applies to them. A small
    /// result is still in [`Self::spools`], whole or not at all.
    pub fn stream_result(&self) -> mpsc::Receiver<RecordBatch> {
        let (sender, receiver) = mpsc::channel(1);
        self.live.lock().result_stream = Some(sender);
        receiver
    }

    /// Where the rows of a query go.
    pub(crate) fn result_traffic(&self) -> Result<Traffic> {
        match self.live.lock().result_stream.take() {
            Some(sender) => Ok(Traffic::Streamed(sender)),
            None => Traffic::limited_result(),
        }
    }

    /// The failed rows, or the rows of a query. The list grows as tasks are accepted, unless a verdict that
    /// is still open decides whether a row blocks.
    pub fn spools(&self) -> Vec<Spool> {
        let live = self.live.lock();
        live.marking.apply(&live.spools)
    }

    /// Where the files lie that it has come to so far. It is noted only where there is a state.
    pub fn footprint(&self) -> Footprint {
        self.live.lock().footprint.footprint()
    }

    pub fn pins(&self) -> Pins {
        self.live.lock().pins.clone()
    }

    /// Makes the run open these metadata files, whatever has been committed since.
    pub fn pin(&self, pins: Pins) {
        self.live.lock().pins.extend(pins);
    }
}

impl Deref for Part {
    type Target = Job;

    fn deref(&self) -> &Job {
        &self.0
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        self.0.revise(|part| (part.until, part.reserve) = (0, 0));
    }
}

impl Forecast {
    fn done(&self) -> u64 {
        self.queue.rows_read().saturating_add(self.counted)
    }

    fn left(&self) -> u64 {
        self.until.saturating_sub(self.done()).saturating_add(self.reserve)
    }
}

impl Pace {
    /// What is left of the whole is spread evenly over the work that is now known to be left.
    fn advance(&mut self, done: u64, left: u64) -> f64 {
        if done > self.done {
            let step = (done - self.done) as f64;
            self.share += (1.0 - self.share) * step / (step + left as f64);
            self.done = done;
        }
        self.share
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scheduler::Scheduler;

    #[test]
    fn progress_slows_down_for_work_that_turns_up_and_ends_with_the_last_part() {
        let job = Job::new("", Scheduler::new().job(""));
        job.live.lock().rows_expected = 2100;
        let keys = job.part(1000);
        job.live.lock().rows_reused = 1600;
        assert_eq!(job.progress(), Progress { rows_read: 1050, rows_expected: 2100 });
        keys.expect_rows(1500);
        assert_eq!(job.progress().rows_read, 1050);
        job.live.lock().rows_reused = 2100;
        assert_eq!(job.progress().rows_read, 1300);
        keys.count_rows(1500);
        assert_eq!(job.progress().rows_read, 2050);
        keys.count_rows(1);
        drop(keys);
        assert_eq!(job.progress().rows_read, 2100);
    }
}
