//! The tasks of a key check, which is a rule for which rows must meet: `unique`, or a lookup in a large table.
//!
//! Each row's key and position are scattered into buckets by hash, and travel as [`Sections`]. In each bucket the real
//! values are compared, which gives the [`Misses`]. Keys that lie in order are proved unique without that, by [`Runs`].
//! A [`Summary`] is what a later scan needs to leave most rows unread.

mod hashes;
mod misses;
mod runs;
mod sections;
mod spans;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use icegauge_common::schema::Type;
use icegauge_scan::split::Slice;
use serde::{Deserialize, Serialize};

pub use self::hashes::{Hashes, Sought};
pub use self::misses::{Misses, RowGroupId};
pub use self::runs::Runs;
pub use self::sections::{LaneIndex, Sections};
pub use self::spans::{Span, Spans};
use crate::compare::{Compared, Pairing};
use crate::groups::Grouping;
use crate::measurement::Measurement;
use crate::partial::Tally;
use crate::task::FailedRows;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum KeyTask {
    /// Looks for runs of keys in order, and stops at the first key that is out of order.
    Survey(Vec<Collection>, Vec<Type>),
    /// Counts the rows, and makes a [`Summary`] of their keys.
    Summarise(Vec<Collection>, Vec<Type>, Hashing),
    /// Sends the keys back, in sections.
    Collect(Vec<Collection>, Bucketing),
    /// Matches the sections that come with the task. They are all that there are of some buckets.
    Match(Bucketing),
    /// Both steps, for a worker that makes the whole check.
    CollectAndMatch(Vec<Collection>, Bucketing),
    /// Counts the task's slice again, now that the rows that fail are known.
    Judge(Measurement, Arc<Misses>, Option<FailedRows>),
    /// Reads only as far as the first of these rows, for examples.
    Illustrate(Measurement, Arc<Misses>),
}

/// The keys of some rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Collection {
    pub slice: Slice,
    pub measurement: Measurement,
    /// If not, its keys are only looked in: they are a lookup's other table, or were there before `--since`.
    pub is_judged: bool,
    /// Only the keys of these rows are wanted.
    pub suspects: Option<Arc<Misses>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bucketing {
    /// The types in which keys are compared.
    pub types: Vec<Type>,
    /// There are two lanes for each: the even one for keys that are only looked in, the odd one for those judged.
    pub buckets: u32,
    /// About how many keys each has.
    pub bucket_keys: u64,
    pub operation: Operation,
    /// Whether a key of bytes is sent as its hash alone.
    pub fingerprints: bool,
    /// Keys that are too many for the coordinator's disk are divided by hash among several rounds.
    pub round: u32,
    pub rounds: u32,
}

/// What is done with the keys that meet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operation {
    /// A key must be alone.
    Unique,
    /// A key must be among those that are only looked in.
    Lookup,
    /// The periods of a key must not overlap.
    Disjoint { gaps_fail: bool },
    /// A key is a group, whose rows are judged together.
    Groups(Arc<Grouping>),
    /// The rows of two sides pair off.
    Compare(Arc<Pairing>),
}

/// Whether a summary has hashes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Hashing {
    Never,
    Always,
    /// Not if its keys ascend in each row group, the spans of those lie apart, and no key lies in one of these.
    UnlessApartFrom(Arc<Spans>),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    /// Of each row group that has a key.
    pub spans: BTreeMap<RowGroupId, Span>,
    pub hashes: Option<Hashes>,
    /// The task's spans in which some key lies.
    pub met: BTreeSet<Span>,
}

/// What a task found. It is a bit or so for each row that failed, and two keys for each run.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    pub misses: Misses,
    pub duplicate_keys: u64,
    pub surplus_rows: u64,
    pub runs: Runs,
    /// Of the groups that were judged.
    pub groups: Tally,
    pub compared: Compared,
    /// It is of one task, and is not merged.
    pub summary: Summary,
}

impl KeyTask {
    /// Sets the keys that it reads, which each attempt does anew with fresh credentials.
    pub fn reading(mut self, keys: Vec<Collection>) -> Self {
        match &mut self {
            Self::Survey(own, _) | Self::Summarise(own, ..) | Self::Collect(own, _) | Self::CollectAndMatch(own, _) => {
                *own = keys
            }
            Self::Match(_) | Self::Judge(..) | Self::Illustrate(..) => {}
        }
        self
    }
}

impl Findings {
    pub fn merge(&mut self, other: Self) {
        self.misses.merge(other.misses);
        self.duplicate_keys += other.duplicate_keys;
        self.surplus_rows += other.surplus_rows;
        self.runs.merge(other.runs);
        self.groups.merge(other.groups);
        self.compared.merge(other.compared);
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> u64 {
        self.misses.bytes() + self.compared.bytes()
    }
}
