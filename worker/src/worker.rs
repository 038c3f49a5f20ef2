//! The worker's handle: what its tasks share, and the entry for running one.

use std::sync::{Arc, OnceLock};

use datafusion::execution::runtime_env::RuntimeEnv;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use icegauge_common::encoding::fingerprint;
use icegauge_common::{Error, ErrorKind, Result};
use icegauge_measure::keys::Sections;
use icegauge_measure::task::{Output, Task, Work};
use icegauge_scan::Reader;
use icegauge_scan::budget::{Budget, Threads, spawn};
use icegauge_scan::cache::Cache;
use icegauge_scan::memory::{Pool, Reclaim};
use icegauge_scan::rows::{RowFilter, Rows};
use icegauge_scan::split::Slice;
use icegauge_storage::{Access, Recent, Storage};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit, mpsc};

use crate::engine::{self, Peers};
use crate::keys::{self, KeySet};
use crate::meter::Meters;
use crate::rules::Expression;
use crate::scan::{Compiled, Pass};
use crate::watchdog::Watchdog;
use crate::{compare, explain, fetch, huge_pages, write};

/// The most that is kept of what one job's key checks have fetched.
const MOST_RECENT: u64 = 256 << 20;

pub(crate) type AccessPolicy = Arc<dyn Fn(Access) -> Access + Send + Sync>;

#[derive(Clone)]
pub struct Worker {
    pub(crate) shared: Arc<Shared>,
    pub(crate) peers: Option<Arc<dyn Peers>>,
    policy: Option<AccessPolicy>,
    write_policy: Option<AccessPolicy>,
    /// Of the task that it runs.
    pub(crate) batch_rows: Option<u64>,
}

pub(crate) struct Shared {
    pub reader: Arc<Reader>,
    runtime: OnceLock<Arc<RuntimeEnv>>,
    pub references: Arc<Cache<KeySet>>,
    pub compiled: Cache<Compiled>,
    pub meters: Meters,
    /// By the job.
    recent: Arc<Cache<Recent>>,
    storages: Cache<Storage>,
    watchdog: Watchdog,
    /// One permit for each thread that may be writing rows, with its share of the memory.
    writers: Semaphore,
}

/// Where a task puts what it yields. Sending waits while the receiver is behind.
#[derive(Clone)]
pub(crate) struct Sink {
    sender: mpsc::Sender<(Output, OwnedSemaphorePermit)>,
    /// One permit for each KiB that may wait.
    room: Arc<Semaphore>,
    most_kib: u32,
}

impl Sink {
    pub(crate) async fn send(&self, output: Output) -> Result<()> {
        let bytes = match &output {
            Output::Rows(batch) => batch.get_array_memory_size(),
            Output::Keys(sections) => sections.bytes.len(),
            Output::Progress(_) | Output::Done(_) => 0,
        };
        let kib = (bytes >> 10).min(self.most_kib as usize) as u32;
        let permit = self.room.clone().acquire_many_owned(kib).await.map_err(Error::caused_by)?;
        self.sender.send((output, permit)).await.map_err(|_| Error::transient("the task was cancelled"))
    }
}

impl Worker {
    /// Call it within the runtime that is to do the I/O.
    pub fn new(budget: Budget) -> Result<Self> {
        let reader = Reader::new(budget)?;
        let shared = Shared {
            runtime: OnceLock::new(),
            references: Cache::within(&reader.memory),
            compiled: Cache::of_entries(64),
            meters: Meters::new(),
            recent: Cache::within(&reader.memory),
            storages: Cache::of_entries(64),
            writers: Semaphore::new(budget.threads),
            watchdog: Watchdog::new(budget, reader.memory.clone()),
            reader,
        };
        Ok(Self { shared: Arc::new(shared), peers: None, policy: None, write_policy: None, batch_rows: None })
    }

    /// Lets queries spread over other workers.
    pub fn with_peers(self, peers: Arc<dyn Peers>) -> Self {
        Self { peers: Some(peers), ..self }
    }

    /// Passes the storage settings of every task and query plan through `policy` before they are used.
    pub fn with_access_policy(self, policy: Arc<dyn Fn(Access) -> Access + Send + Sync>) -> Self {
        Self { policy: Some(policy), ..self }
    }

    /// For the settings with which files are written, as well.
    pub fn with_write_policy(self, policy: Arc<dyn Fn(Access) -> Access + Send + Sync>) -> Self {
        Self { write_policy: Some(policy), ..self }
    }

    pub fn budget(&self) -> Budget {
        self.shared.reader.budget
    }

    pub fn memory(&self) -> &Pool {
        &self.shared.reader.memory
    }

    pub(crate) fn threads(&self) -> &Threads {
        &self.shared.reader.threads
    }

    /// It is made for the first query, since it needs a folder on disk.
    pub(crate) fn runtime(&self) -> Arc<RuntimeEnv> {
        self.shared.runtime.get_or_init(|| engine::runtime(self.memory())).clone()
    }

    pub(crate) async fn query_alarm(&self) -> Error {
        self.shared.watchdog.query_alarm(self.runtime().disk_manager.clone()).await
    }

    /// Dropping the stream cancels the task.
    pub fn run(&self, task: Task) -> BoxStream<'static, Result<Output>> {
        self.run_with_keys(task, stream::empty().boxed())
    }

    /// For a task that matches these sections.
    pub fn run_with_keys(
        &self,
        task: Task,
        sections: BoxStream<'static, Result<Sections>>,
    ) -> BoxStream<'static, Result<Output>> {
        let worker = Self { batch_rows: task.batch_rows, ..self.clone() };
        let reading = task.slice.reading.clone();
        let reads_redacted = matches!(&task.work, Work::Query(query) if query.reads_redacted);
        let outputs = self.streamed(|sink| async move {
            let shared = worker.shared.clone();
            let work = async {
                match task.work {
                    Work::Scan(scan) => Pass::new(&worker, scan, sink.clone()).await?.run(task.slice).await,
                    Work::Keys(step) => keys::run(worker, *step, task.slice, sections, sink.clone()).await,
                    Work::Fetch(rows) => fetch::run(&worker, rows, task.slice).await,
                    Work::Compare(step) => compare::run(worker, *step, task.slice, sink.clone()).await,
                    Work::Explain(step) => explain::run(worker, *step, task.slice, sink.clone()).await,
                    Work::Write(step) => write::run(worker, *step, task.slice, sink.clone()).await,
                    Work::Query(query) => worker.metered_query(*query, task.slice, &task.peers, &sink).await,
                }
            };
            let outcome = tokio::select! {
                outcome = work => outcome?,
                error = shared.watchdog.task_alarm(task.job) => return Err(error),
            };
            sink.send(Output::Done(Box::new(outcome))).await
        });
        let conceal = move |error: Error| match error.kind {
            // The coordinator logs it before it tries again, and the engine takes some faults of the data for the network's.
            ErrorKind::Transient if reads_redacted => {
                Error::transient("a query failed, and the cause could quote a redacted value")
            }
            _ => Error { message: reading.conceal(&error.message), ..error },
        };
        outputs.map(move |output| output.map_err(&conceal)).boxed()
    }

    /// Runs `work` on the I/O runtime. The stream has what it sends, and then its error, if any.
    pub(crate) fn streamed<F>(&self, work: impl FnOnce(Sink) -> F) -> BoxStream<'static, Result<Output>>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (sender, mut receiver) = mpsc::channel(2 * self.shared.reader.budget.threads + 2);
        let most_kib = ((self.memory().size() / 64) >> 10).clamp(1, 1 << 20) as u32;
        let sink = Sink { sender, room: Arc::new(Semaphore::new(most_kib as usize)), most_kib };
        let running = spawn(&self.threads().io, work(sink));
        let failure = stream::once(running).filter_map(|result| async { result.err().map(Err) });
        stream::poll_fn(move |context| receiver.poll_recv(context)).map(|(output, _)| Ok(output)).chain(failure).boxed()
    }

    pub(crate) async fn rows(&self, slice: Slice) -> Result<Arc<Rows>> {
        self.rows_through(slice, |storage| storage).await
    }

    /// For the steps of a key check, which read the same ranges in turn. An object store is asked for each only once.
    pub(crate) async fn rows_to_read_again(&self, slice: Slice) -> Result<Arc<Rows>> {
        let start = async {
            // What earlier jobs have left.
            self.shared.recent.reclaim();
            let (held, most) =
                (self.memory().reservation("the keys' pages"), MOST_RECENT.min(self.memory().size() / 16));
            Ok(Recent::new(move |bytes| held.bytes() + bytes <= most && held.try_grow(bytes).is_ok()))
        };
        let recent = self.shared.recent.get(slice.job.into(), start).await?;
        self.rows_through(slice, |storage| storage.with_recent(recent)).await
    }

    async fn rows_through(&self, slice: Slice, adapt: impl FnOnce(Storage) -> Storage) -> Result<Arc<Rows>> {
        huge_pages::allow_for(&slice);
        let filter = slice.reading.filter.as_ref().map(Expression::new).transpose()?;
        let filter = filter.map(|filter| Box::new(filter) as Box<dyn RowFilter>);
        let storage = self.storage(&slice.access).await?.with_count(self.shared.meters.count_of(&slice).await);
        Ok(Rows::new(self.shared.reader.clone(), adapt(storage), slice, filter))
    }

    pub(crate) async fn turn_to_write(&self, threads: usize) -> Result<SemaphorePermit<'_>> {
        self.shared.writers.acquire_many(threads as u32).await.map_err(Error::caused_by)
    }

    pub(crate) async fn storage_for_writing(&self, access: Access) -> Result<Storage> {
        let access = self.write_policy.iter().fold(access, |access, policy| policy(access));
        Ok(Storage::clone(&*self.storage(&access).await?))
    }

    /// Clients outlive a task, so that its successors find their connections open.
    async fn storage(&self, access: &Access) -> Result<Arc<Storage>> {
        let access = self.policy.as_ref().map_or_else(|| access.clone(), |policy| policy(access.clone()));
        let storage = self.shared.storages.get(fingerprint(&access), async { Ok(Storage::new(access.clone())) });
        storage.await
    }
}
