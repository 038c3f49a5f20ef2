//! One rule's misses: their commits, their values, and the digests of those that must be followed back.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};

use icegauge_common::encoding::encode;
use icegauge_common::value::Value;
use icegauge_scan::split::PartitionId;
use serde::{Deserialize, Serialize};

const MOST_VALUES: usize = 100_000;
/// What a value takes in its map, besides its own bytes.
const ENTRY_BYTES: u64 = 128;

/// What outgrows its room is dropped whole, so that whatever is left is exact.
#[derive(Debug, Serialize, Deserialize)]
pub struct Missed {
    /// The misses in the files of each commit, rewrites included.
    pub by_commit: BTreeMap<Option<i64>, u64>,
    /// By their fingerprint, since long values are cut.
    pub values: Option<HashMap<u128, (Vec<Value>, u64)>>,
    /// The rows in the files of rewrites.
    pub rewritten: Option<Vec<Digests>>,
    value_bytes: u64,
    digest_bytes: u64,
    room: u64,
}

/// Some rows of one file.
#[derive(Debug, Serialize, Deserialize)]
pub struct Digests {
    /// The one that wrote the file.
    pub commit: Option<i64>,
    pub partition: PartitionId,
    /// Each with its misses, of which a row with a list can have several.
    pub rows: Vec<(u128, u32)>,
}

impl Digests {
    pub(super) fn bytes(&self) -> u64 {
        (self.rows.len() * size_of::<(u128, u32)>()) as u64
    }
}

impl Missed {
    pub(super) fn new(room: u64) -> Self {
        let (values, rewritten) = (Some(HashMap::new()), Some(Vec::new()));
        Self { by_commit: BTreeMap::new(), values, rewritten, value_bytes: 0, digest_bytes: 0, room }
    }

    pub fn add_value(&mut self, fingerprint: u128, values: Vec<Value>, count: u64) {
        match self.values.as_mut().map(|all| all.entry(fingerprint)) {
            None => {}
            Some(Entry::Occupied(known)) => known.into_mut().1 += count,
            Some(Entry::Vacant(new)) => {
                self.value_bytes += ENTRY_BYTES + encode(&values).len() as u64;
                new.insert((values, count));
            }
        }
        if self.value_bytes > self.room || self.values.as_ref().is_some_and(|all| all.len() > MOST_VALUES) {
            (self.values, self.value_bytes) = (None, 0);
        }
    }

    pub fn add_rewritten(&mut self, digests: Digests) {
        let Some(rewritten) = &mut self.rewritten else { return };
        self.digest_bytes += digests.bytes();
        rewritten.push(digests);
        if self.digest_bytes > self.room {
            (self.rewritten, self.digest_bytes) = (None, 0);
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        other.by_commit.into_iter().for_each(|(commit, misses)| *self.by_commit.entry(commit).or_default() += misses);
        match other.values {
            Some(all) => all.into_iter().for_each(|(hash, (values, count))| self.add_value(hash, values, count)),
            None => (self.values, self.value_bytes) = (None, 0),
        }
        match other.rewritten {
            Some(all) => all.into_iter().for_each(|digests| self.add_rewritten(digests)),
            None => (self.rewritten, self.digest_bytes) = (None, 0),
        }
    }

    pub(super) fn bytes(&self) -> u64 {
        self.value_bytes + self.digest_bytes
    }
}
