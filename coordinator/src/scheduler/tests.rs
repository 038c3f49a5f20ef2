use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use futures::future::{BoxFuture, join_all};
use futures::{FutureExt, StreamExt, stream};
use icegauge_common::{Error, ErrorKind};
use icegauge_measure::task::{Scan, Work};
use icegauge_scan::split::{Reading, Slice};
use icegauge_storage::Resolver;
use tokio::sync::Semaphore;

use super::*;

/// Sends one row and ten rows of progress for each task, and ends it when the test lets it.
struct Fake {
    given: Mutex<Vec<Task>>,
    may_end: Arc<Semaphore>,
    error: Option<Error>,
}

impl Executor for Fake {
    fn run(&self, task: Task) -> BoxStream<'static, Result<Output>> {
        let row = RecordBatch::try_from_iter([("id", Arc::new(UInt64Array::from(vec![task.id])) as ArrayRef)]).unwrap();
        self.given.lock().push(task);
        let (may_end, error) = (self.may_end.clone(), self.error.clone());
        let end = async move {
            may_end.acquire().await.unwrap().forget();
            error.map_or(Ok(Output::Done(Box::default())), Err)
        };
        stream::iter([Ok(Output::Rows(row)), Ok(Output::Progress(10))]).chain(end.into_stream()).boxed()
    }
}

impl Fake {
    fn jobs(&self) -> String {
        self.given.lock().iter().map(|task| task.job.as_str()).collect()
    }
}

const ALL: usize = 1000;

fn join(scheduler: &Scheduler, address: &str, may_end: usize, error: Option<Error>) -> Arc<Fake> {
    let fake = Arc::new(Fake { given: Mutex::default(), may_end: Arc::new(Semaphore::new(may_end)), error });
    scheduler.join(address, 1, 1 << 30, fake.clone());
    fake
}

fn task() -> BoxFuture<'static, Result<Task>> {
    let resolver = Resolver { recorded: String::new(), moved_to: None, maps: vec![] };
    let reading = Arc::new(Reading {
        resolver,
        name_mapping: None,
        filter: None,
        filter_reads_redacted: false,
        hidden_folders: vec![],
    });
    let slice = Slice { reading, ..Slice::default() };
    async {
        Ok(Task {
            job: String::new(),
            id: 0,
            slice,
            work: Work::Scan(Scan::default()),
            peers: vec![],
            batch_rows: None,
        })
    }
    .boxed()
}

fn start(queue: &Queue, tasks: usize) -> tokio::task::JoinHandle<Vec<Result<Done>>> {
    let queue = queue.clone();
    tokio::spawn(async move { join_all((0..tasks).map(|_| queue.run(task))).await })
}

/// The runtime has one thread, so this lets every task go as far as it can.
async fn settle() {
    for _ in 0..100 {
        tokio::task::yield_now().await;
    }
}

fn row_count(done: &Done) -> usize {
    done.rows.as_ref().unwrap().batches().unwrap().map(|batch| batch.unwrap().num_rows()).sum()
}

#[tokio::test]
async fn a_small_job_does_not_wait_for_a_huge_one() {
    let scheduler = Scheduler::new();
    let worker = join(&scheduler, "w", 0, None);
    let _huge = start(&scheduler.job("H"), 50);
    settle().await;
    let small = start(&scheduler.job("s"), 3);
    settle().await;
    assert_eq!(worker.jobs(), "HHs");
    assert_eq!((scheduler.load().running, scheduler.load().waiting), (3, 50));
    for _ in 0..7 {
        worker.may_end.add_permits(1);
        settle().await;
    }
    assert!(small.is_finished(), "{}", worker.jobs());
}

#[tokio::test]
async fn a_failed_attempt_counts_for_nothing() {
    let scheduler = Scheduler::new();
    join(&scheduler, "a", ALL, Some(Error::transient("reset")));
    join(&scheduler, "b", ALL, None);
    let queue = scheduler.job("j");
    let done: Vec<Done> = start(&queue, 8).await.unwrap().into_iter().map(Result::unwrap).collect();
    assert!(done.iter().all(|done| done.worker == "b" && done.retries <= 1 && row_count(done) == 1));
    assert!(done.iter().any(|done| done.retries == 1));
    assert_eq!((queue.rows_read(), scheduler.load().accepted), (80, 8));
}

#[tokio::test]
async fn a_fatal_error_is_not_retried() {
    let scheduler = Scheduler::new();
    let worker = join(&scheduler, "a", ALL, Some(Error::not_found("f.parquet")));
    assert_eq!(scheduler.job("j").run(task).await.unwrap_err().kind, ErrorKind::NotFound);
    assert_eq!(worker.jobs(), "j");
}

#[tokio::test(start_paused = true)]
async fn tries_are_bounded() {
    let scheduler = Scheduler::new();
    let worker = join(&scheduler, "a", ALL, Some(Error::transient("f.parquet: reset")));
    let error = scheduler.job("j").run(task).await.unwrap_err();
    assert_eq!(error.message, "f.parquet: reset (gave up after 7 tries)");
    assert_eq!(worker.jobs().len(), queue::PAUSES_MS.len() + 1);
}

#[tokio::test]
async fn a_lost_workers_tasks_go_to_one_that_joins() {
    let scheduler = Scheduler::new();
    join(&scheduler, "a", 0, None);
    let job = start(&scheduler.job("j"), 5);
    settle().await;
    scheduler.leave("a");
    join(&scheduler, "b", ALL, None);
    assert_eq!(job.await.unwrap().into_iter().map(|done| done.unwrap().retries).sum::<u64>(), 2);
}

#[tokio::test]
async fn a_draining_worker_finishes_what_it_has() {
    let scheduler = Scheduler::new();
    let draining = join(&scheduler, "a", 0, None);
    let job = start(&scheduler.job("j"), 5);
    settle().await;
    scheduler.drain("a");
    draining.may_end.add_permits(ALL);
    settle().await;
    assert_eq!((scheduler.capacity().workers, scheduler.load().accepted), (0, 2));
    join(&scheduler, "b", ALL, None);
    assert!(job.await.unwrap().into_iter().all(|done| done.unwrap().retries == 0));
}

#[tokio::test]
async fn a_straggler_is_duplicated_and_counts_once() {
    let scheduler = Scheduler::new();
    join(&scheduler, "a", 0, None);
    join(&scheduler, "b", ALL, None);
    let queue = scheduler.job("j");
    let done = tokio::time::timeout(Duration::from_secs(60), start(&queue, 6)).await.unwrap().unwrap();
    assert!(done.iter().flatten().map(|done| (done.worker.as_str(), row_count(done))).eq([("b", 1); 6]));
    assert_eq!((queue.rows_read(), scheduler.load().running), (60, 0));
    assert!(scheduler.load().duplicated > 0);
}

#[tokio::test]
async fn a_dropped_job_frees_its_slots() {
    let scheduler = Scheduler::new();
    join(&scheduler, "a", 0, None);
    let job = start(&scheduler.job("j"), 5);
    settle().await;
    job.abort();
    settle().await;
    assert_eq!((scheduler.load(), scheduler.workers()[0].running), (Load::default(), 0));
}

#[tokio::test]
async fn peers_are_bounded_and_begin_with_the_head() {
    let scheduler = Scheduler::new();
    let first = join(&scheduler, "w00", ALL, None);
    scheduler.job("j").run(task).await.unwrap();
    assert!(first.given.lock()[0].peers.is_empty());
    for number in 1..40 {
        join(&scheduler, &format!("w{number:02}"), ALL, None);
    }
    let peers = scheduler.peers("w39");
    assert_eq!((peers.len(), peers[0].as_str(), peers[1].as_str()), (32, "w39", "w00"));
}

#[tokio::test]
async fn the_last_task_waits_for_an_idle_worker() {
    let scheduler = Scheduler::new();
    let (_slow, quick) = (join(&scheduler, "a", 0, None), join(&scheduler, "b", 0, None));
    let _job = start(&scheduler.job("j"), 3);
    settle().await;
    assert_eq!((scheduler.load().running, scheduler.load().waiting), (2, 1));
    quick.may_end.add_permits(ALL);
    settle().await;
    assert_eq!(quick.jobs(), "jj");
}
