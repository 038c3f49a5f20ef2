//! Sharing the tasks of `--explain` among workers, and merging what they give.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use icegauge_common::Result;
use icegauge_measure::explain::{Counting, Digests, ExplainTask, Explained, Step};
use icegauge_measure::task::Work;
use icegauge_scan::plan::{Plan, pack};
use icegauge_scan::split::Split;

use crate::execute::{ASSUMED_MEMORY, dispatch, references};
use crate::keys::each;
use crate::run::Run;
use crate::scheduler::Traffic;
use crate::{Coordinator, Job};

/// A message of digests stays well within what gRPC carries.
const MOST_ROOM: u64 = 512 << 20;

pub(super) struct Passes<'a> {
    pub coordinator: &'a Coordinator,
    pub job: &'a Job,
    pub run: &'a Arc<Run>,
}

impl Passes<'_> {
    /// The least that any worker has, or the coordinator.
    pub(super) fn memory(&self) -> u64 {
        let scheduler = &self.coordinator.scheduler;
        scheduler.capacity().least_memory.unwrap_or(ASSUMED_MEMORY).min(scheduler.memory().size())
    }

    /// For each of the things that grow in a pass.
    pub(super) fn room(&self) -> u64 {
        (self.memory() / 16).min(MOST_ROOM)
    }

    pub(super) async fn count(&self, plan: &Plan, splits: Vec<Split>, counting: &Counting) -> Result<Explained> {
        let step = |splits: &[Split]| {
            let mut own = counting.clone();
            let listed = own.rules.iter_mut().flat_map(|rule| &mut rule.listed);
            listed.for_each(|listed| *listed = Arc::new(listed.within(splits)));
            Step::Count(own)
        };
        self.run_all(plan, splits, Explained::empty(counting), step).await
    }

    pub(super) async fn find(&self, plan: &Plan, splits: Vec<Split>, digests: Vec<u128>) -> Result<Vec<Digests>> {
        let step = Step::Find(plan.table.schema.fields.clone(), Arc::new(digests));
        Ok(self.run_all(plan, splits, Explained::default(), |_| step.clone()).await?.found)
    }

    async fn run_all(
        &self,
        plan: &Plan,
        splits: Vec<Split>,
        mut all: Explained,
        step: impl Fn(&[Split]) -> Step,
    ) -> Result<Explained> {
        let Self { coordinator, job, run } = self;
        let rows = splits.iter().map(Split::rows).fold(0, u64::saturating_add);
        job.expect_rows(rows);
        let workers = coordinator.scheduler.capacity().workers;
        let shares = pack(stream::iter([Ok(splits)]).boxed(), rows, workers, coordinator.task_size);
        let shares: Vec<Vec<Split>> = shares.try_collect().await?;
        let task = |splits: Vec<Split>| {
            let (plan, step) = (plan.clone(), step(&splits));
            dispatch(job, run, Vec::new(), Traffic::Rows, move |run| {
                work(run, plan.clone(), splits.clone(), step.clone())
            })
        };
        let held = coordinator.scheduler.memory().reservation("the counts of --explain");
        let tasks = shares.into_iter().map(task).collect();
        each(tasks, |done| {
            all.merge(done.outcome.explained);
            held.try_resize(all.bytes()).map(|()| true)
        })
        .await?;
        Ok(all)
    }
}

/// For one attempt, with fresh credentials.
async fn work(run: Arc<Run>, plan: Plan, splits: Vec<Split>, mut step: Step) -> Result<Work> {
    if let Step::Count(counting) = &mut step {
        let measurements: Vec<_> = counting.rules.iter().map(|rule| rule.measurement.clone()).collect();
        counting.references = references(&run, &measurements).await?;
    }
    Ok(Work::Explain(Box::new(ExplainTask { slice: plan.slice(splits).await?, step })))
}
