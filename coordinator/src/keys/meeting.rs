//! The tasks by which keys meet: some collect the keys of their splits, and then others match some buckets each.

use std::sync::Arc;

use futures::future::try_join_all;
use futures::stream::{self, FuturesUnordered};
use futures::{StreamExt, TryStreamExt};
use icegauge_common::Result;
use icegauge_common::schema::Type;
use icegauge_measure::keys::{Bucketing, KeyTask, Operation};
use icegauge_measure::partial::Partial;
use icegauge_measure::task::{Outcome, Work};
use icegauge_scan::plan::pack;
use parking_lot::Mutex;

use super::{Exchange, Input, rows_of};
use crate::execute::dispatch;
use crate::run::Run;
use crate::scheduler::{Done, Traffic};
use crate::spool::Spool;
use crate::{Coordinator, Job};

/// About how many keys a bucket should get, and how many buckets a batch can be scattered into at little cost.
const BUCKET_KEYS: u64 = 1 << 17;
const MAX_BUCKETS: u64 = 512;
/// A cluster's only worker makes a check of up to this many rows by itself. Losing it costs a second or two.
const MOST_ROWS_ALONE: u64 = 16 << 20;
/// As in a scan, so that the fast workers take more.
const TASKS_FOR_A_WORKER: u64 = 16;
/// About a second's work, which is what a lost task costs.
const MOST_TASK_ROWS: u64 = 8 << 20;
/// Fewer keys are not worth a task.
const LEAST_MATCHED_KEYS: u64 = 1 << 18;
/// A packed key with its position and its share of a header. Longer keys are found out when the disk is full.
const LEAST_KEY_BYTES: u64 = 14;
/// So many keys are matched in the time that it takes to read and scatter one.
const MATCHED_FOR_ONE_READ: u64 = 2;
/// More rounds cannot help if one key alone fills the disk.
const MOST_RESTARTS: usize = 4;
const MOST_ROUNDS: u64 = 1024;

pub(crate) struct Meeting<'a> {
    pub coordinator: &'a Coordinator,
    pub job: &'a Job,
    pub run: &'a Arc<Run>,
    /// Of all the inputs.
    rows: u64,
    /// What is found in no rows.
    nothing: Partial,
    /// The rows that its tasks have sent.
    pub spools: Mutex<Vec<Spool>>,
}

impl<'a> Meeting<'a> {
    /// The partial of an outcome is that of the first input's measurement.
    pub(crate) fn new(coordinator: &'a Coordinator, job: &'a Job, run: &'a Arc<Run>, inputs: &[Input]) -> Self {
        let nothing = Partial::empty(inputs.first().map_or(&[], |first| std::slice::from_ref(&first.measurement)));
        Self { coordinator, job, run, rows: rows_of(inputs), nothing, spools: Mutex::default() }
    }

    pub(crate) fn bucketing(&self, types: Vec<Type>, operation: Operation) -> Bucketing {
        let workers = self.coordinator.scheduler.capacity().workers.max(1) as u64;
        let buckets = (self.rows / BUCKET_KEYS).max(8 * workers).min(MAX_BUCKETS);
        Bucketing {
            types,
            buckets: buckets as u32,
            bucket_keys: self.rows / buckets,
            operation,
            fingerprints: false,
            round: 0,
            rounds: 1,
        }
    }

    /// Whether each step is one task, in which the keys never leave their worker.
    pub(crate) fn is_alone(&self) -> bool {
        let scheduler = &self.coordinator.scheduler;
        let is_small = self.coordinator.task_size.is_none() && self.rows <= MOST_ROWS_ALONE;
        scheduler.is_in_process() || (is_small && scheduler.capacity().workers == 1)
    }

    pub(super) fn nothing_found(&self) -> Outcome {
        Outcome { partial: self.nothing.clone(), ..Outcome::default() }
    }

    /// The outcome, if the keys lie in order and so are unique.
    pub(super) async fn survey(&self, inputs: &[Input], types: &[Type]) -> Result<Option<Outcome>> {
        let survey = |share| self.task(KeyTask::Survey(Vec::new(), types.to_vec()), share, Traffic::Rows);
        let shares = self.shares(inputs).await?;
        let mut found = self.nothing_found();
        each(shares.into_iter().map(survey).collect(), |done| {
            found.merge(done.outcome);
            Ok(!found.findings.runs.is_broken)
        })
        .await?;
        Ok((!found.findings.runs.is_broken).then_some(found))
    }

    pub(crate) async fn meet(&self, inputs: &[Input], bucketing: Bucketing) -> Result<Outcome> {
        if self.is_alone() {
            self.job.expect_rows(rows_of(inputs));
            let task = KeyTask::CollectAndMatch(Vec::new(), bucketing);
            return Ok(self.task(task, inputs.to_vec(), Traffic::Rows).await?.outcome);
        }
        let keys = bucketing.bucket_keys * u64::from(bucketing.buckets);
        let mut rounds = keys.saturating_mul(LEAST_KEY_BYTES).div_ceil(Exchange::capacity()?.max(1));
        let mut restarts = 0;
        let spools_before = self.spools.lock().len();
        'all_rounds: loop {
            rounds = rounds.clamp(1, MOST_ROUNDS);
            self.job.expect_rows(rounds.saturating_mul(rows_of(inputs)).saturating_add(keys / MATCHED_FOR_ONE_READ));
            let mut found = self.nothing_found();
            for round in 0..rounds as u32 {
                let bucket_keys = bucketing.bucket_keys / rounds;
                let bucketing = Bucketing { round, rounds: rounds as u32, bucket_keys, ..bucketing.clone() };
                let exchange = Arc::new(Exchange::new(self.coordinator.scheduler.memory())?);
                match self.collect(inputs, &bucketing, &exchange).await {
                    // Every round reads all the rows.
                    Ok(collected) => found.merge(if round == 0 { collected } else { collected.uncounted() }),
                    Err(_) if exchange.is_full() && restarts < MOST_RESTARTS && rounds < MOST_ROUNDS => {
                        restarts += 1;
                        self.spools.lock().truncate(spools_before);
                        rounds *= 3;
                        continue 'all_rounds;
                    }
                    Err(error) => return Err(error),
                }
                found.merge(self.match_buckets(&bucketing, &exchange).await?);
            }
            return Ok(found);
        }
    }

    async fn collect(&self, inputs: &[Input], bucketing: &Bucketing, exchange: &Arc<Exchange>) -> Result<Outcome> {
        let task = KeyTask::Collect(Vec::new(), bucketing.clone());
        let collect = |share| self.task(task.clone(), share, Traffic::KeysInto(exchange.clone()));
        let shares = self.shares(inputs).await?;
        let mut found = self.nothing_found();
        each(shares.into_iter().map(collect).collect(), |done| {
            exchange.accept(done.keys);
            found.merge(done.outcome);
            Ok(true)
        })
        .await?;
        Ok(found)
    }

    async fn match_buckets(&self, bucketing: &Bucketing, exchange: &Arc<Exchange>) -> Result<Outcome> {
        let buckets = u64::from(bucketing.buckets);
        let keys = bucketing.bucket_keys * buckets;
        let worthwhile = if self.coordinator.task_size.is_some() { buckets } else { keys / LEAST_MATCHED_KEYS };
        let tasks = (TASKS_FOR_A_WORKER * self.workers_for(keys)).min(worthwhile).clamp(1, buckets);

        let first_bucket = |number: u64| (buckets * number / tasks) as u32;
        let traffic = |number: u64| Traffic::KeysFrom(exchange.clone(), first_bucket(number)..first_bucket(number + 1));
        let held = self.coordinator.scheduler.memory().reservation("the positions of the rows that fail");
        let mut found = self.nothing_found();
        each(
            (0..tasks)
                .map(|number| self.task(KeyTask::Match(bucketing.clone()), Vec::new(), traffic(number)))
                .collect(),
            |done| {
                self.job.count_rows(keys / tasks / MATCHED_FOR_ONE_READ);
                found.merge(done.outcome);
                held.try_resize(found.findings.bytes()).map(|()| true)
            },
        )
        .await?;
        Ok(found)
    }

    /// The inputs of each task of a step.
    pub(crate) async fn shares(&self, inputs: &[Input]) -> Result<Vec<Vec<Input>>> {
        if self.is_alone() {
            return Ok(vec![inputs.to_vec()]);
        }
        let (rows, mut shares) = (rows_of(inputs), Vec::new());
        for input in inputs {
            let splits = stream::iter([Ok(input.splits.clone())]).boxed();
            let mut tasks = pack(splits, rows, self.workers_for(rows) as usize, self.coordinator.task_size);
            while let Some(splits) = tasks.try_next().await? {
                shares.push(vec![input.with_splits(splits)]);
            }
        }
        Ok(shares)
    }

    /// The number of workers by which tasks are sized. It is more than there are if the tasks would be too long.
    fn workers_for(&self, rows: u64) -> u64 {
        let workers = self.coordinator.scheduler.capacity().workers as u64;
        workers.max(rows / (TASKS_FOR_A_WORKER * MOST_TASK_ROWS)).max(2)
    }

    pub(super) async fn task(&self, task: KeyTask, inputs: Vec<Input>, traffic: Traffic) -> Result<Done> {
        let work = move |_| {
            let (inputs, task) = (inputs.clone(), task.clone());
            async move {
                let collections = try_join_all(inputs.into_iter().map(Input::collection)).await?;
                Ok(Work::Keys(Box::new(task.reading(collections))))
            }
        };
        let mut done = dispatch(self.job, self.run, Vec::new(), traffic, work).await?;
        self.spools.lock().extend(done.rows.take());
        Ok(done)
    }
}

/// Runs the tasks, and hands over their results as they come. If `take` says false, the rest are cancelled.
pub(crate) async fn each(
    mut tasks: FuturesUnordered<impl Future<Output = Result<Done>>>,
    mut take: impl FnMut(Done) -> Result<bool>,
) -> Result<()> {
    while let Some(done) = tasks.try_next().await?
        && take(done)?
    {}
    Ok(())
}
