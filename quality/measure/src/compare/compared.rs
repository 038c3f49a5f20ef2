//! What the tasks of a comparison find.

use std::collections::{BTreeMap, BTreeSet};

use icegauge_common::value::Value;
use serde::{Deserialize, Serialize};

use super::KeyFilter;
use crate::keys::{Misses, RowGroupId};

/// Of added rows, of removed ones, and of those that changed in each column.
pub const MAX_EXAMPLES: usize = 5;

/// A row: its row group, and its position there.
pub type Place = (RowGroupId, u32);

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Compared {
    pub same: u64,
    pub duplicate_keys: u64,
    /// The rows that were removed, and those that were added.
    pub unpaired: [Misses; 2],
    pub changed: [Misses; 2],
    /// Pairs of rows that differ, in columns that their sums do not tell, or perhaps within a margin.
    pub undecided: [Misses; 2],
    /// The rows under repeated keys, where a bucket had too many to pair off.
    pub crowded: [Misses; 2],
    /// By the column's index among those that are not of the key.
    pub columns: BTreeMap<usize, ColumnChanges>,
    /// By the column's index in the key.
    pub key_bounds: BTreeMap<usize, KeyBounds>,
    pub key_filter: Option<KeyFilter>,
    pub cells: BTreeMap<Place, Vec<Cell>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ColumnChanges {
    pub rows: u64,
    /// The first pairs of rows that differ in it.
    pub examples: BTreeSet<[Place; 2]>,
}

/// Where the values of one column of the key lie.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct KeyBounds {
    /// The least and the greatest, of each row group.
    pub ranges: Vec<(Value, Value)>,
    pub has_nulls: bool,
    /// Some value lies in no range.
    pub is_open: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cell {
    /// Null, if it is redacted.
    pub value: Value,
    /// Its digest, or its number if it has a margin.
    pub word: u128,
}

impl Compared {
    pub fn merge(&mut self, other: Self) {
        self.same += other.same;
        self.duplicate_keys += other.duplicate_keys;
        let ours = [&mut self.unpaired, &mut self.changed, &mut self.undecided, &mut self.crowded];
        let theirs = [other.unpaired, other.changed, other.undecided, other.crowded];
        for (ours, theirs) in ours.into_iter().flatten().zip(theirs.into_iter().flatten()) {
            ours.merge(theirs);
        }
        for (column, changes) in other.columns {
            let all = self.columns.entry(column).or_default();
            all.rows += changes.rows;
            changes.examples.into_iter().for_each(|pair| all.offer(pair));
        }
        for (column, bounds) in other.key_bounds {
            let all = self.key_bounds.entry(column).or_default();
            all.ranges.extend(bounds.ranges);
            all.has_nulls |= bounds.has_nulls;
            all.is_open |= bounds.is_open;
        }
        match (&mut self.key_filter, other.key_filter) {
            (Some(all), Some(filter)) => all.merge(&filter),
            (all @ None, filter) => *all = filter,
            (Some(_), None) => {}
        }
        self.cells.extend(other.cells);
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> u64 {
        [&self.unpaired, &self.changed, &self.undecided, &self.crowded].into_iter().flatten().map(Misses::bytes).sum()
    }

    pub fn note_difference(&mut self, column: usize, pair: [Place; 2]) {
        let changes = self.columns.entry(column).or_default();
        changes.rows += 1;
        changes.offer(pair);
    }
}

impl ColumnChanges {
    fn offer(&mut self, pair: [Place; 2]) {
        if self.examples.len() < MAX_EXAMPLES || self.examples.last().is_some_and(|last| pair < *last) {
            self.examples.insert(pair);
        }
        if self.examples.len() > MAX_EXAMPLES {
            self.examples.pop_last();
        }
    }
}
