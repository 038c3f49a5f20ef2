//! Having workers write files.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};

use futures::FutureExt;
use futures::future::join_all;
use icegauge_common::Result;
use icegauge_measure::task::{Task, Work};
use icegauge_measure::write::{Input, Origin, Step, WriteTask};
use icegauge_scan::plan::{Plan, cost};
use icegauge_scan::split::{Choice, Slice, Split};
use icegauge_storage::Access;
use icegauge_write::rows::Written;
use icegauge_write::{Committer, NewFile, Target};
use roaring::RoaringTreemap;

use super::Writer;
use super::queries::BoundQuery;
use crate::scheduler::Traffic;

/// Each task ends with files that are not full, so a load is cut into as few as keep the workers busy.
const LEAST_TASK_BYTES: u64 = 64 << 20;
const MOST_TASK_BYTES: u64 = 8 << 30;
const MOST_SPLITS: usize = 16_384;

/// Some rows of some files, by their recorded paths.
pub(super) type Positions = HashMap<String, RoaringTreemap>;

/// Rows to write, with further columns that have one value each.
#[derive(Clone)]
pub(super) struct Rows {
    pub from: Source,
    pub constants: Vec<(String, Option<String>)>,
}

#[derive(Clone)]
pub(super) enum Source {
    Splits(Plan, Vec<Split>),
    /// With the column that each of its results is for.
    Query(BoundQuery, Vec<String>),
    /// An Arrow IPC stream.
    Given(Vec<u8>),
}

impl From<Source> for Rows {
    fn from(from: Source) -> Self {
        Self { from, constants: Vec::new() }
    }
}

impl Rows {
    /// With fresh credentials.
    async fn input(&self) -> Result<Input> {
        let origin = match &self.from {
            Source::Splits(plan, splits) => {
                Origin::Table(Box::new(plan.slice(splits.clone()).await?), plan.table.schema.fields.clone())
            }
            Source::Query(query, names) => Origin::Query(Box::new(query.for_worker().await?), names.clone()),
            Source::Given(bytes) => Origin::Given(bytes.clone()),
        };
        Ok(Input { origin, constants: self.constants.clone() })
    }

    pub(super) fn plan(&self) -> Option<&Plan> {
        if let Source::Splits(plan, _) = &self.from { Some(plan) } else { None }
    }

    fn splits(&self) -> &[Split] {
        if let Source::Splits(_, splits) = &self.from { splits } else { &[] }
    }
}

/// A split for each of the plan's files that has some of the positions: of those rows, or else of all its others.
pub(super) async fn chosen(plan: &Plan, positions: &Positions, is_inverted: bool) -> Result<Vec<Split>> {
    let choose = |split: &Split| {
        let choice = Choice::new(positions.get(&split.file.path)?.clone());
        Some(split.whole(Some(if is_inverted { choice.inverted() } else { choice })))
    };
    Ok(plan.all_splits().await?.iter().filter(|split| split.is_first()).filter_map(choose).collect())
}

pub(super) fn paths<'a>(files: impl IntoIterator<Item = &'a NewFile>) -> Vec<String> {
    files.into_iter().map(|file| file.path.clone()).collect()
}

impl Writer<'_> {
    pub(super) async fn write_rows(&self, target: &Target, rows: Vec<Rows>, wants_digest: bool) -> Result<Written> {
        let work = |rows: Vec<Rows>| {
            move || {
                let rows = rows.clone();
                async move {
                    let mut inputs = Vec::new();
                    for rows in &rows {
                        inputs.push(rows.input().await?);
                    }
                    Ok((Step::Append { inputs, wants_digest }, Slice::default()))
                }
            }
        };
        self.run_all(target, self.shared_out(rows).into_iter().map(work).collect()).await
    }

    /// For the live rows of these splits, each of which must be a whole file.
    pub(super) async fn write_deletes(&self, target: &Target, plan: &Plan, files: Vec<Split>) -> Result<Vec<NewFile>> {
        let work = |rows: Vec<Rows>| {
            let (plan, splits) = (plan.clone(), rows.iter().flat_map(Rows::splits).cloned().collect::<Vec<_>>());
            move || {
                let (plan, splits) = (plan.clone(), splits.clone());
                async move {
                    let partition = |split: &Split| {
                        Some((split.file.partition, plan.found().partitions.get(&split.file.partition)?.clone()))
                    };
                    let partitions: BTreeMap<_, _> = splits.iter().filter_map(partition).collect();
                    Ok((Step::Delete(partitions), plan.slice(splits).await?))
                }
            }
        };
        let tasks = self.shared_out(vec![Source::Splits(plan.clone(), files).into()]);
        Ok(self.run_all(target, tasks.into_iter().map(work).collect()).await?.files)
    }

    /// The rows of each task.
    fn shared_out(&self, all: Vec<Rows>) -> Vec<Vec<Rows>> {
        let total: u64 = all.iter().flat_map(Rows::splits).map(cost).sum();
        let even = total.div_ceil(self.coordinator.scheduler.capacity().workers.max(1) as u64);
        let size = self.coordinator.task_size.unwrap_or(even.clamp(LEAST_TASK_BYTES, MOST_TASK_BYTES));
        let (mut tasks, mut task, mut bytes, mut count) = (Vec::new(), Vec::new(), 0, 0);
        for rows in all {
            let Source::Splits(plan, splits) = &rows.from else {
                task.push(rows);
                continue;
            };
            let mut own = Vec::new();
            for (at, split) in splits.iter().enumerate() {
                own.push(split.clone());
                (bytes, count) = (bytes + cost(split), count + 1);
                let is_full = bytes >= size || count >= MOST_SPLITS;
                if is_full || at + 1 == splits.len() {
                    let from = Source::Splits(plan.clone(), std::mem::take(&mut own));
                    task.push(Rows { from, constants: rows.constants.clone() });
                }
                if is_full {
                    tasks.push(std::mem::take(&mut task));
                    (bytes, count) = (0, 0);
                }
            }
        }
        tasks.extend(Some(task).filter(|task| !task.is_empty()));
        tasks
    }

    /// If one fails, those that have not begun are left out, and the others' files are deleted.
    async fn run_all<F>(&self, target: &Target, steps: Vec<impl Fn() -> F + Send + Sync>) -> Result<Written>
    where
        F: Future<Output = Result<(Step, Slice)>> + Send + 'static,
    {
        let has_failed = &AtomicBool::new(false);
        let run = |step| async move {
            let done = self.run_task(target, step, || has_failed.load(Ordering::Relaxed)).await;
            done.inspect_err(|_| has_failed.store(true, Ordering::Relaxed))
        };
        let (mut all, mut failure) = (Written::default(), None);
        for done in join_all(steps.into_iter().map(run).collect::<Vec<_>>()).await {
            match done {
                Ok(written) => {
                    all.files.extend(written.files);
                    all.digest.merge(written.digest);
                }
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        let Some(error) = failure else { return Ok(all) };
        Committer::default().discard(&target.storage, paths(&all.files)).await;
        Err(error)
    }

    /// `step` is called again for each attempt, so that its credentials are fresh.
    pub(super) async fn run_task<F>(
        &self,
        target: &Target,
        step: impl Fn() -> F + Send + Sync,
        is_spare: impl Fn() -> bool + Send + Sync,
    ) -> Result<Written>
    where
        F: Future<Output = Result<(Step, Slice)>> + Send + 'static,
    {
        let layout = target.layout()?;
        let make = || {
            let (source, allowed, layout) = (target.source.clone(), target.access.allowed.clone(), layout.clone());
            let (step, is_spare) = (step(), is_spare());
            async move {
                let nothing = Step::Append { inputs: Vec::new(), wants_digest: false };
                let (step, slice) = if is_spare { (nothing, Slice::default()) } else { step.await? };
                let access = Access { allowed, entry: None, ..source.access().await? };
                let work = Work::Write(Box::new(WriteTask { layout, access, step }));
                Ok(Task { job: String::new(), id: 0, slice, work, peers: Vec::new(), batch_rows: None })
            }
            .boxed()
        };
        let done = self.job.queue.run_with(make, &Traffic::Rows).await?;
        self.totals.lock().count(&done);
        Ok(done.outcome.written)
    }
}
