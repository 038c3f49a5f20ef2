//! A table's commits as periods. A load whose rows have since been compacted, deleted or overwritten is read again from
//! its own files, which stay for as long as its snapshot does.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use icegauge_anomaly::{Commit, Periods, schema_changes};
use icegauge_common::encoding::fingerprint;
use icegauge_common::{Context, Error, ErrorKind, Result};
use icegauge_measure::partial::Partial;
use icegauge_measure::task::{Scan, Work};
use icegauge_scan::plan::{Opened, pack};
use icegauge_scan::split::Split;
use icegauge_table::metadata::Snapshot;

use super::Watch;
use crate::bind::Bound;
use crate::execute::dispatch;
use crate::judge::Answer;
use crate::run::{Reason, Run};
use crate::scheduler::Traffic;

/// How many loads before those that are judged are read again, at most. Each may be as large as the table.
const MOST_RECOUNTED: usize = 28;
const LOADS_AT_ONCE: usize = 4;
const TASKS_AT_ONCE: usize = 256;

/// Those that lead to the snapshot that is read, oldest first.
pub(super) fn of(table: &Opened) -> Vec<Commit> {
    let metadata = &table.table.metadata;
    let head = table.snapshot.iter().filter(|_| !table.table.is_files());
    let mut ancestry: Vec<&Snapshot> = head.flat_map(|head| metadata.ancestry(head)).collect();
    ancestry.reverse();
    let commit = |(index, snapshot): (usize, &&Snapshot)| {
        let parent = index.checked_sub(1).and_then(|index| ancestry[index].schema_id);
        let schemas = parent.zip(snapshot.schema_id).filter(|(before, after)| before != after);
        let schemas =
            schemas.and_then(|(before, after)| metadata.schemas.get(&before).zip(metadata.schemas.get(&after)));
        Commit {
            id: snapshot.id,
            sequence_number: snapshot.sequence_number,
            time: time(snapshot.timestamp_ms),
            is_load: is_load(snapshot),
            rewrites: snapshot.operation().is_some_and(|operation| operation != "append"),
            claimed_rows: snapshot.claimed("added-records"),
            is_recounted: false,
            schema_changes: schemas.map(|(before, after)| schema_changes(before, after)).unwrap_or_default(),
        }
    };
    ancestry.iter().enumerate().map(commit).collect()
}

/// A change of schema makes no snapshot.
pub(super) fn uncommitted_changes(table: &Opened) -> Vec<String> {
    let metadata = &table.table.metadata;
    let committed = table.snapshot.as_ref().and_then(|head| metadata.schemas.get(&head.schema_id?));
    let changes = committed.filter(|_| !table.table.is_files()).map(|before| schema_changes(before, &table.schema));
    changes.unwrap_or_default()
}

pub(super) fn time(milliseconds: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(milliseconds).unwrap_or_default()
}

/// An append is a load even of no rows. A delete that rewrites files is an `overwrite` too, but it adds fewer rows than
/// it removes and leaves other files alone.
fn is_load(commit: &Snapshot) -> bool {
    let [added, removed] = ["added-records", "deleted-records"].map(|key| commit.claimed(key).unwrap_or(0));
    let replaces_all =
        commit.claimed("total-records") == Some(added) || commit.summary.contains_key("replace-partitions");
    match commit.operation() {
        Some("replace" | "delete") => false,
        Some("overwrite") => added > 0 && (added >= removed || replaces_all),
        _ => true,
    }
}

impl Watch<'_> {
    /// The ids of the last loads of which some rows may no longer be in the files that they came in.
    pub(super) fn loads_to_recount(self, commits: &[Commit], rows: &Periods) -> Vec<i64> {
        let last_rewrite = commits.iter().rposition(|commit| commit.rewrites);
        let Some(last_rewrite) = last_rewrite.filter(|_| self.watched.periodic.time().is_none()) else {
            return Vec::new();
        };
        let loads = commits.iter().enumerate().rev().filter(|(_, commit)| commit.is_load);
        let is_lost = |(index, load): &(usize, &Commit)| {
            *index < last_rewrite && load.claimed_rows != Some(rows.rows_of_commit(load.id))
        };
        loads.take(self.watched.last + MOST_RECOUNTED).filter(is_lost).map(|(_, load)| load.id).collect()
    }

    /// Leaves out a load whose files are gone. The report then says what could not be judged.
    pub(super) async fn recount(self, loads: &[i64]) -> Result<Vec<(i64, Partial)>> {
        let recount = |id: i64| async move {
            match self.stored_or_measured(id).await {
                Ok(partial) => Ok(Some((id, partial))),
                Err(error) if error.kind == ErrorKind::Transient => Err(error),
                Err(error) => {
                    tracing::debug!(%error, "a load cannot be read again");
                    Ok::<_, Error>(None)
                }
            }
        };
        let recounts: Vec<_> = loads.iter().copied().map(recount).collect();
        let recounts: Vec<_> = stream::iter(recounts).buffered(LOADS_AT_ONCE).try_collect().await?;
        Ok(recounts.into_iter().flatten().collect())
    }

    async fn stored_or_measured(self, load: i64) -> Result<Partial> {
        let reuse = self.reuse.filter(|_| self.watched.own.iter().all(|measurement| measurement.is_storable()));
        let question = fingerprint(&("load", load, &self.watched.own));
        if let Some(reuse) = reuse
            && let Some(Answer::Load(partial)) = reuse.answer(question).await
        {
            return Ok(*partial);
        }
        let partial = self.measure_load(load).await?;
        if let Some(reuse) = reuse {
            reuse.keep_answer(question, &Answer::Load(Box::new(partial.clone()))).await;
        }
        Ok(partial)
    }

    async fn measure_load(self, load: i64) -> Result<Partial> {
        let Self { coordinator, job, run, watched, .. } = self;
        let metadata = &run.plan.table.table.metadata;
        let snapshot = metadata.snapshot(load).context(|| "the snapshot has expired")?;
        let plan = run.plan.at(snapshot, snapshot.parent_id.and_then(|id| metadata.snapshot(id))).await?;
        let own = plan.all_splits().await?.iter().filter(|split| split.file.snapshot_id == Some(load));
        let splits: Vec<Split> = own.cloned().collect();
        run.totals.lock().note(&splits, Reason::NoState);
        let rows = splits.iter().map(Split::rows).fold(0, u64::saturating_add);
        job.live.lock().rows_expected += rows;

        let then = &Arc::new(Run::new(run.request.clone(), run.now, plan, run.redaction.clone(), Bound::default()));
        let scan = &Scan { measurements: watched.own.clone(), ..Scan::default() };
        let measure =
            |splits| dispatch(job, then, splits, Traffic::Rows, |_| std::future::ready(Ok(Work::Scan(scan.clone()))));
        let workers = coordinator.scheduler.capacity().workers;
        let tasks = pack(stream::iter([Ok(splits)]).boxed(), rows, workers, coordinator.task_size);
        let mut tasks = tasks.map_ok(measure).try_buffer_unordered(TASKS_AT_ONCE).boxed();
        let mut sum = Partial::empty(&watched.own);
        while let Some(done) = tasks.try_next().await? {
            run.totals.lock().count(&done);
            sum.merge(done.outcome.partial);
        }
        Ok(sum)
    }
}
