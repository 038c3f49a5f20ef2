//! Keeping the state small after a scan. Whatever replaces an entry is written before that is deleted.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use futures::{StreamExt, stream};
use icegauge_common::encoding::fingerprint;
use icegauge_common::report::Scope;
use icegauge_common::request::Request;
use icegauge_measure::partial::Partial;

use super::cover::Cover;
use super::store::{Kind, StateEntry};
use super::{AT_ONCE, Reuse, Stored, Usage};
use crate::run::{FACTS, Indices};

/// How many series of a table are kept: so many that scan all of it, and as many that scan a part.
const MOST_SERIES: usize = 8;
/// Parts are folded once this many are small.
const FOLD_AT: usize = 8;
/// A part is small below this cost, or below a quarter of a task of a full scan.
const SMALL_COST: u64 = 16 << 20;
const SMALL_PARTS_FOR_A_WORKER: u64 = 64;

/// The same for the scans that one command makes as the table and its rules change. The first letter tells scans of
/// the whole table from the others, so that a burst of those does not push these out.
pub(super) fn series(request: &Request) -> String {
    let Scope { reference, time_travel, filter, since, columns, only } = request.scope();
    let rows = (reference, filter, since.is_some(), time_travel);
    let measured = (&request.rules_file, &request.object, only, columns, request.no_profile, request.by_partition);
    let hash = fingerprint(&(&rows, measured, &request.maps, &request.redact, request.no_values)) as u64;
    format!("{}{hash:016x}", if rows == (None, None, false, false) { 'w' } else { 'p' })
}

impl Reuse {
    /// Call it only when every split has been merged.
    pub(crate) async fn tidy(&self, workers: usize) {
        let usage = std::mem::take(&mut *self.usage.lock());
        let mut kept = usage.asked_for.clone();
        let small = (usage.cost / (SMALL_PARTS_FOR_A_WORKER * workers.max(1) as u64)).max(SMALL_COST);
        let (total, parts, mark) = futures::join!(
            self.keep_total(&usage),
            self.keep_parts(&usage, small),
            self.store.write(Kind::Mark, &(), &[])
        );
        kept.extend(total.into_iter().chain(parts).chain(self.tolerate(mark).map(|entry| entry.name)));
        if self.run.totals.lock().unkept.is_some() {
            return;
        }
        let retired = self.retired_series();
        let is_useless = |entry: &&StateEntry| {
            if entry.series == self.store.series || usage.damaged.contains(&entry.name) {
                !kept.contains(&entry.name)
            } else {
                retired.contains(&entry.series)
            }
        };
        let useless: Vec<StateEntry> = self.listed.iter().filter(is_useless).cloned().collect();
        let delete =
            |entry: StateEntry| async move { self.tolerate(self.store.delete(&entry).await).unwrap_or_default() };
        stream::iter(useless).for_each_concurrent(AT_ONCE, delete).await;
    }

    async fn keep_total(&self, usage: &Usage) -> Option<String> {
        if usage.merged.len() <= 1 {
            return usage.merged.first().cloned();
        }
        let (head, body) = {
            let partial = &self.run.totals.lock().partial;
            self.pack(usage.splits.clone(), usage.cost, Some(&partial.facts), partial.states.iter().enumerate())?
        };
        self.tolerate(self.store.write(Kind::Total, &head, &body).await).map(|entry| entry.name)
    }

    /// The names of the parts that cover the table once, after the small ones among them have been folded.
    async fn keep_parts(&self, usage: &Usage, small: u64) -> Vec<String> {
        let mut cover = Cover::new(&usage.splits, self.run.indices());
        let mut take = |stored: &Stored| cover.take(&stored.head.splits, self.offered(&stored.head, |_| false));
        let written = usage.written.iter().rev().filter(|stored| !take(stored).is_empty());
        let mut kept: Vec<String> = written.map(|stored| stored.entry.name.clone()).collect();
        let mut alike: BTreeMap<Indices, Vec<&Stored>> = BTreeMap::new();
        for stored in usage.valid.iter().filter(|s| s.entry.kind == Kind::Part && s.entry.series == self.store.series) {
            match take(stored) {
                taken if taken.is_empty() => {}
                taken if stored.head.cost < small => alike.entry(taken).or_default().push(stored),
                _ => kept.push(stored.entry.name.clone()),
            }
        }
        for (indices, mut parts) in alike {
            // Files of one age tend to be compacted or deleted together.
            parts.sort_by_key(|stored| stored.entry.modified);
            let folds = parts.len() >= FOLD_AT;
            while !parts.is_empty() {
                let mut cost = 0;
                let is_short = |stored: &&&Stored| {
                    cost += stored.head.cost;
                    cost - stored.head.cost < small
                };
                let count = parts.iter().take_while(is_short).count();
                let run: Vec<&Stored> = parts.drain(..count).collect();
                match if folds && count > 1 { self.fold(&run, &indices).await } else { None } {
                    Some(folded) => kept.push(folded),
                    None => kept.extend(run.iter().map(|stored| stored.entry.name.clone())),
                }
            }
        }
        kept
    }

    async fn fold(&self, parts: &[&Stored], indices: &Indices) -> Option<String> {
        let mut sum = Partial::empty(&self.run.bound.measurements);
        let mut splits = Vec::new();
        let mut cost = 0;
        for stored in parts {
            // A part that is damaged is left out, and so is deleted with the others.
            let Ok(partial) = self.load(stored, indices).await else { continue };
            partial.merge_into(&mut sum);
            splits.extend(&stored.head.splits);
            cost += stored.head.cost;
        }
        let states = sum.states.iter().enumerate().filter(|(index, _)| indices.contains(index));
        let (head, body) = self.pack(splits, cost, indices.contains(&FACTS).then_some(&sum.facts), states)?;
        self.tolerate(self.store.write(Kind::Part, &head, &body).await).map(|entry| entry.name)
    }

    /// The other series like this one that have not run for the longest.
    fn retired_series(&self) -> HashSet<String> {
        let own = &self.store.series;
        let mut others: Vec<&StateEntry> =
            self.listed.iter().filter(|entry| entry.series != *own && entry.series.starts_with(&own[..1])).collect();
        others.sort_by_key(|entry| Reverse(entry.modified));
        let mut seen = HashSet::new();
        let by_last_use = others.into_iter().map(|entry| &entry.series).filter(|series| seen.insert(*series));
        by_last_use.skip(MOST_SERIES - 1).cloned().collect()
    }
}
