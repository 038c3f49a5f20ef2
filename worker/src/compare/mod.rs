//! A worker's part in a comparison of rows.
//!
//! `collecting` turns rows into digests and scatters them into buckets. In each bucket, `keyed`, `bags` or `cells` pairs
//! off the two sides, as the pairing's method says. `steps` and `sending` are the tasks that read one side alone.

mod bags;
mod bucket;
mod cells;
mod collecting;
mod keyed;
mod operand;
mod sending;
mod steps;
mod sums;

use std::sync::Arc;

use icegauge_common::Result;
use icegauge_measure::compare::{CompareTask, Method, Pairing, Step};
use icegauge_measure::keys::{Bucketing, Findings, Misses, RowGroupId};
use icegauge_measure::partial::Partial;
use icegauge_measure::task::Outcome;
use icegauge_scan::rows::{LiveRows, Rows};
use icegauge_scan::split::Slice;

use self::bucket::{Bucket, Table};
pub(crate) use self::collecting::collect;
use crate::Worker;
use crate::keys::{Store, each_bucket, mask_of};
use crate::worker::Sink;

pub(crate) async fn pair_off(
    worker: &Worker,
    store: Store,
    bucketing: &Bucketing,
    pairing: &Arc<Pairing>,
    _: &Sink,
) -> Result<Findings> {
    let matcher = |limit: u64| {
        let (pairing, held) = (pairing.clone(), worker.memory().reservation("the positions of the rows that differ"));
        let (mut keys, mut rows, mut pairs) = (Table::default(), Table::default(), Table::default());
        move |store: &Store, number: u32, findings: &mut Findings| {
            // Two tables may be in use, and each may have room for twice its entries.
            let (bucket, found) = (Bucket { store, number, limit: limit / 4 }, &mut findings.compared);
            bucket.in_parts(|part| match pairing.method {
                Method::Bags => bags::pair_off(&part, &mut rows, |key, _| Some(key), found),
                Method::Sums(_) => keyed::pair_off(&part, &pairing, &mut keys, &mut rows, found),
                Method::Cells { first, decides } => cells::compare(&part, &pairing, first, decides, &mut pairs, found),
            })?;
            held.resize(keys.room() + rows.room() + pairs.room() + found.bytes());
            Ok(Vec::new())
        }
    };
    each_bucket(worker, store, bucketing, None, matcher).await
}

/// The task has a slice of its own, since its side may be another table than the job's.
pub(crate) async fn run(worker: Worker, task: CompareTask, _: Slice, sink: Sink) -> Result<Outcome> {
    let CompareTask { slice, only, step } = task;
    let rows = worker.rows(slice).await?;
    match step {
        Step::Count => walk(&rows, only, |_, _| std::future::ready(Ok(()))).await,
        Step::CountByDeletes => steps::count_by_deletes(&rows).await,
        Step::Survey { key, filter_words } => steps::survey(&rows, key, filter_words).await,
        Step::Fetch(operands) => steps::fetch(&rows, only, operands).await,
        Step::Send { columns, layout } => sending::send(&rows, only, columns, layout, sink).await,
    }
}

/// Visits the live rows of each row group, or `only` some of them.
async fn walk<F: Future<Output = Result<()>> + Send + 'static>(
    rows: &Arc<Rows>,
    only: Option<Arc<Misses>>,
    visit: impl Fn(Arc<Rows>, LiveRows) -> F + Send + Sync + 'static,
) -> Result<Outcome> {
    let (source, listed) = (rows.clone(), only.clone());
    rows.walk(
        move |row_group| listed.as_ref().is_none_or(|listed| listed.0.contains_key(&RowGroupId::of(row_group))),
        move |live_rows| {
            let positions = only.as_ref().and_then(|only| only.0.get(&RowGroupId::of(&live_rows.row_group)));
            let narrowed =
                positions.map(|positions| live_rows.narrowed(mask_of(positions, 0, live_rows.row_group.rows)));
            visit(source.clone(), narrowed.unwrap_or(live_rows))
        },
    )
    .await?;
    Ok(outcome(rows))
}

fn outcome(rows: &Rows) -> Outcome {
    let partial = Partial { facts: std::mem::take(&mut rows.facts.lock()), states: Vec::new() };
    Outcome { partial, bytes_read: rows.storage.bytes_read(), ..Outcome::default() }
}
