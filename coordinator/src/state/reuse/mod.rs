//! Stored partials, which serve both a rescan and a coordinator that takes over a job.
//!
//! A partial is stored with the ids of its splits and the hashes of its measurements. It serves a later scan that has
//! all those splits, for the measurements that they share. Nothing is ever invalidated: what has changed has another
//! hash. So an entry that is lost, damaged or deleted by another scan costs only the time to measure it again.

mod cover;
mod keys;
#[cfg(test)]
mod pinned;
mod recall;
mod store;
mod tidy;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use icegauge_common::encoding::{encode, fingerprint};
use icegauge_common::{Result, location};
use icegauge_measure::partial::State as Measured;
use icegauge_measure::task::WIRE_VERSION;
use icegauge_scan::facts::Facts;
use icegauge_scan::plan::{SplitId, cost};
use icegauge_scan::split::Split;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub(crate) use self::keys::KeyStore;
pub(crate) use self::recall::Unread;
use self::store::{EntryStore, Kind, StateEntry, id_of};
use super::State;
use crate::judge::Answer;
use crate::run::{FACTS, Indices, Run, SparsePartial};

/// Changes with the layout of an entry.
const FORMAT_VERSION: u32 = 2;
/// Entries that are read or deleted at once.
const AT_ONCE: usize = 32;

pub(crate) struct Reuse {
    run: Arc<Run>,
    store: EntryStore,
    /// What was stored when the scan began.
    listed: Vec<StateEntry>,
    /// The hash of each measurement that may be stored, by its index, and the other way round.
    keys: HashMap<usize, u128>,
    indices: HashMap<u128, usize>,
    usage: Mutex<Usage>,
}

/// What a scan has learnt of the entries, for tidying up after it.
#[derive(Default)]
struct Usage {
    /// The older partials whose splits are all unchanged.
    valid: Vec<Stored>,
    /// The names of the partials that went into the result.
    merged: Vec<String>,
    written: Vec<Stored>,
    /// The names of the partials that could not be read.
    damaged: HashSet<String>,
    /// The names of the answers that this scan asked for, and of its key checks' entries.
    asked_for: HashSet<String>,
    splits: Vec<SplitId>,
    cost: u64,
}

struct Stored {
    entry: StateEntry,
    head: Head,
}

#[derive(Serialize, Deserialize)]
struct Head {
    splits: Vec<SplitId>,
    /// What reading them costs.
    cost: u64,
    has_facts: bool,
    /// For each state in the body, its measurement's hash and whether any row missed.
    states: Vec<(u128, bool)>,
}

type Body = (Facts, Vec<Measured>);

impl Reuse {
    /// `None` if the rows that are scanned depend on the clock.
    pub(crate) async fn open(state: &State, run: &Arc<Run>) -> Result<Option<Self>> {
        if run.plan.reading.filter.as_ref().is_some_and(|sql| sql.now.is_some()) {
            return Ok(None);
        }
        // By its location and not its UUID, so that what a dropped table left is cleared away by its successor.
        let table = fingerprint(run.plan.reading.resolver.root());
        let store = EntryStore {
            storage: state.storage.clone(),
            folder: location::join(&state.root, &format!("partials/{table:032x}")),
            series: tidy::series(&run.request),
            basis: fingerprint(&(FORMAT_VERSION, WIRE_VERSION, env!("CARGO_PKG_VERSION"), run.plan.basis())),
        };
        let storable = run.bound.measurements.iter().enumerate().filter(|(_, measurement)| measurement.is_storable());
        let keys: HashMap<_, _> = storable.map(|(index, measurement)| (index, fingerprint(measurement))).collect();
        let indices = keys.iter().map(|(index, key)| (*key, *index)).collect();
        Ok(Some(Self { run: run.clone(), listed: store.list().await?, store, keys, indices, usage: Mutex::default() }))
    }

    /// Stores what a task measured.
    pub(crate) async fn keep(&self, splits: &[Split], partial: &SparsePartial) {
        let ids = splits.iter().map(|split| self.run.plan.split_id(split)).collect();
        let states = partial.states.iter().map(|(index, state)| (*index, state));
        let Some((head, body)) = self.pack(ids, splits.iter().map(cost).sum(), partial.facts.as_ref(), states) else {
            return;
        };
        if let Some(entry) = self.tolerate(self.store.write(Kind::Part, &head, &body).await) {
            let mut usage = self.usage.lock();
            usage.merged.push(entry.name.clone());
            usage.written.push(Stored { entry, head });
        }
    }

    /// Notes splits as part of the scan.
    pub(crate) fn planned(&self, splits: &[Split]) -> Vec<SplitId> {
        let ids: Vec<SplitId> = splits.iter().map(|split| self.run.plan.split_id(split)).collect();
        let mut usage = self.usage.lock();
        usage.splits.extend(&ids);
        usage.cost = splits.iter().map(cost).fold(usage.cost, u64::saturating_add);
        ids
    }

    /// `question` is a hash of all that the answer depends on.
    pub(crate) async fn answer(&self, question: u128) -> Option<Answer> {
        let fits =
            |entry: &&StateEntry| entry.kind == Kind::Answer && self.store.fits(entry) && entry.id == id_of(&question);
        let entry = self.listed.iter().find(fits).filter(|_| !self.run.request.no_cache)?;
        let answer = self.store.body(entry).await.ok()?;
        self.usage.lock().asked_for.insert(entry.name.clone());
        Some(answer)
    }

    pub(crate) async fn keep_answer(&self, question: u128, answer: &Answer) {
        let entry = self.tolerate(self.store.write(Kind::Answer, &question, &encode(answer)).await);
        self.usage.lock().asked_for.extend(entry.map(|entry| entry.name));
    }

    /// `None` if none of it may be stored.
    fn pack<'a>(
        &self,
        splits: Vec<SplitId>,
        cost: u64,
        facts: Option<&Facts>,
        states: impl Iterator<Item = (usize, &'a Measured)>,
    ) -> Option<(Head, Vec<u8>)> {
        let keyed = |(index, state): (usize, &'a Measured)| match state {
            Measured::Failed(_) => None,
            Measured::Profile(_) | Measured::Periods(_) => Some(((*self.keys.get(&index)?, false), state)),
            Measured::Tally(tally) => Some(((*self.keys.get(&index)?, tally.counts.misses() > 0), state)),
        };
        let (keys, states): (Vec<_>, Vec<_>) = states.filter_map(keyed).unzip();
        let head = Head { splits, cost, has_facts: facts.is_some(), states: keys };
        (head.has_facts || !states.is_empty()).then(|| (head, encode(&(facts.unwrap_or(&Facts::default()), states))))
    }

    /// The indices for which a partial has a state, but for those that `refuses` rules out by their misses.
    fn offered(&self, head: &Head, refuses: impl Fn(usize) -> bool) -> Indices {
        let index = |(key, missed): &(u128, bool)| self.indices.get(key).filter(|index| !(*missed && refuses(**index)));
        head.states.iter().filter_map(index).copied().chain(head.has_facts.then_some(FACTS)).collect()
    }

    async fn load(&self, stored: &Stored, taken: &Indices) -> Result<SparsePartial> {
        let (facts, states): Body = self.store.body(&stored.entry).await?;
        let index = |(key, _): &(u128, bool)| self.indices.get(key).copied().filter(|index| taken.contains(index));
        let states = stored.head.states.iter().zip(states).filter_map(|(key, state)| Some((index(key)?, state)));
        Ok(SparsePartial { facts: taken.contains(&FACTS).then_some(facts), states: states.collect() })
    }

    /// A scan's result is right whether or not it could be stored.
    fn tolerate<T>(&self, result: Result<T>) -> Option<T> {
        let warn = |error: &_| {
            self.run.totals.lock().unkept.get_or_insert_with(|| format!("work was not kept for later scans: {error}"));
        };
        result.inspect_err(warn).ok()
    }
}
