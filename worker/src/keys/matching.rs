//! Where keys meet. Each bucket is matched in a table that is small enough to stay in the processor's cache.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use arrow::array::RecordBatch;
use icegauge_common::Result;
use icegauge_measure::keys::{Bucketing, Findings, Operation, RowGroupId};
use icegauge_measure::task::Output;
use icegauge_scan::keys::KeyMap;

use super::repeats::RepeatFilter;
use super::store::Store;
use crate::Worker;
use crate::worker::Sink;

/// The first row that had a key: the number of its section and its position, or one of the two marks below.
type First = (u32, u32);
/// The key has only been met among the rows that are not judged.
const UNJUDGED: First = (u32::MAX, 0);
const REPORTED: First = (u32::MAX, 1);

pub(super) async fn find_misses(worker: &Worker, store: Store, bucketing: &Bucketing) -> Result<Findings> {
    let (is_unique, bucket_keys) = (matches!(bucketing.operation, Operation::Unique), bucketing.bucket_keys);
    let matcher = |table_limit: u64| {
        let held = worker.memory().reservation("the keys");
        let mut table = KeyMap::default();
        move |store: &Store, bucket: u32, findings: &mut Findings| {
            let repeats = is_unique.then(|| store.repeats(bucket, bucket_keys.min(table_limit / 8))).transpose()?;
            store.match_bucket(bucket, repeats.as_ref(), &mut table, table_limit, findings)?;
            // The table keeps the room that it has had.
            held.resize(table.bytes().max(held.bytes()));
            Ok(Vec::new())
        }
    };
    each_bucket(worker, store, bucketing, None, matcher).await
}

/// Shares the buckets that have keys among the threads. `matcher` is given the bytes that one thread's table may take,
/// and makes that thread's function. The rows that the function returns go to the sink.
pub(crate) async fn each_bucket<M>(
    worker: &Worker,
    store: Store,
    bucketing: &Bucketing,
    sink: Option<&Sink>,
    matcher: impl Fn(u64) -> M,
) -> Result<Findings>
where
    M: FnMut(&Store, u32, &mut Findings) -> Result<Vec<RecordBatch>> + Send + 'static,
{
    let _stops_the_threads = store.cancelled.clone().drop_guard();
    let (store, next, budget) = (Arc::new(store), Arc::new(AtomicU32::new(0)), worker.budget());
    let table_limit = (budget.memory / 8 / budget.threads as u64).max(1 << 20);
    let buckets = bucketing.buckets;
    let share = |mut match_bucket: M| {
        let (store, next, sink) = (store.clone(), next.clone(), sink.cloned());
        worker.threads().cpu(async move {
            let mut findings = Findings::default();
            while let bucket = next.fetch_add(1, Ordering::Relaxed)
                && bucket < buckets
            {
                if let Some((sink, rows)) = &store.progress {
                    sink.send(Output::Progress(*rows)).await?;
                }
                if !store.has_bucket(bucket) {
                    continue;
                }
                let batches = match_bucket(&store, bucket, &mut findings)?;
                if let Some(sink) = &sink {
                    for batch in batches {
                        sink.send(Output::Rows(batch)).await?;
                    }
                }
                tokio::task::yield_now().await;
            }
            Ok(findings)
        })
    };
    let shares: Vec<_> = (0..budget.threads).map(|_| share(matcher(table_limit))).collect();
    let mut findings = Findings::default();
    futures::future::try_join_all(shares).await?.into_iter().for_each(|found| findings.merge(found));
    Ok(findings)
}

impl Store {
    fn repeats(&self, bucket: u32, keys: u64) -> Result<RepeatFilter> {
        let mut repeats = RepeatFilter::new(keys);
        for lane in [2 * bucket, 2 * bucket + 1] {
            self.each_section(lane, |section| {
                repeats.add(section);
                true
            })?;
        }
        Ok(repeats)
    }

    /// A `unique` check has a filter of repeats, and a lookup has none. A bucket whose distinct keys outgrow `limit` is matched
    /// again in halves, by more bits of the hash.
    fn match_bucket(
        &self,
        bucket: u32,
        repeats: Option<&RepeatFilter>,
        table: &mut KeyMap<First>,
        limit: u64,
        findings: &mut Findings,
    ) -> Result<()> {
        let mut shares = vec![(0u64, 0u64)];
        while let Some((mask, bits)) = shares.pop() {
            let is_ours = |hash: u64| {
                repeats.is_none_or(|repeats| repeats.may_repeat(hash))
                    && hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40 & mask == bits
            };
            let fits = |table: &KeyMap<First>| table.bytes() <= limit || mask >= 0xffff;
            let (mut row_groups, mut duplicate_keys, mut surplus_rows) = (Vec::<RowGroupId>::new(), 0, 0);
            let mut miss = |row_group: RowGroupId, position: u32| findings.misses.insert(row_group, position);
            table.clear();
            let is_done = self.each_section(2 * bucket, |section| {
                section.each_where(is_ours, |key, _| _ = table.entry(key, UNJUDGED));
                fits(table)
            })? && self.each_section(2 * bucket + 1, |section| {
                if repeats.is_none() {
                    section.each_where(is_ours, |key, position| {
                        if table.get(key).is_none() {
                            miss(section.row_group, position);
                        }
                    });
                    return true;
                }
                row_groups.push(section.row_group);
                let number = row_groups.len() as u32 - 1;
                section.each_where(is_ours, |key, position| {
                    if let (first, false) = table.entry(key, (number, position)) {
                        row_groups.get(first.0 as usize).inspect(|row_group| miss(**row_group, first.1));
                        miss(section.row_group, position);
                        duplicate_keys += u64::from(std::mem::replace(first, REPORTED) != REPORTED);
                        surplus_rows += 1;
                    }
                });
                fits(table)
            })?;
            if is_done {
                findings.duplicate_keys += duplicate_keys;
                findings.surplus_rows += surplus_rows;
            } else {
                shares.extend([(2 * mask + 1, bits), (2 * mask + 1, bits | (mask + 1))]);
            }
        }
        Ok(())
    }
}
