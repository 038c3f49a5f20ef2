//! The pass that finds why rules fail.
//!
//! It cannot know beforehand where the misses gather, so it counts rows and misses under every value of every column,
//! and under every pair of values, in a [`Cube`]. It also counts the misses of each commit, and the values that miss.

mod cube;
mod grid;
mod missed;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use icegauge_common::column_ref::ColumnRef;
use icegauge_common::schema::{Field, Type};
use icegauge_scan::split::Slice;
use serde::{Deserialize, Serialize};

pub use self::cube::{Axis, Code, Cube, Layer, MOST_PAIRED_VALUES, MOST_VALUES, NULL, OTHER};
pub use self::missed::{Digests, Missed};
use crate::keys::Misses;
use crate::measurement::Measurement;
use crate::task::Reference;

/// It has a slice of its own, which may be of an earlier snapshot.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExplainTask {
    pub slice: Slice,
    pub step: Step,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    Count(Counting),
    /// Finds the rows that have these digests of these fields.
    Find(Vec<Field>, Arc<Vec<u128>>),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counting {
    pub rules: Vec<FailedRule>,
    pub dimensions: Vec<Dimension>,
    /// As in a scan.
    pub references: Vec<(u128, Arc<Reference>)>,
    /// The commits whose files may hold rows that others brought. Their failing rows come back as digests of `fields`.
    pub rewrites: BTreeSet<i64>,
    pub fields: Vec<Field>,
    /// The bytes that the pairs of a cube may take.
    pub room: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailedRule {
    pub measurement: Measurement,
    /// The rows that fail, if it is a key check.
    pub listed: Option<Arc<Misses>>,
    pub wants_values: bool,
    /// The bytes that its values may take, and so may its digests.
    pub room: u64,
}

/// A column whose values may make a segment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dimension {
    pub column: ColumnRef,
    /// Whether it is known to have too many values, so that only its nulls count.
    pub is_full: bool,
    /// Whether it is counted together with each other column that is.
    pub is_paired: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Explained {
    pub cube: Cube,
    /// One for each rule.
    pub missed: Vec<Missed>,
    /// By the commit that wrote the files.
    pub loads: BTreeMap<i64, Load>,
    /// Of [`Step::Find`].
    pub found: Vec<Digests>,
}

/// What the rows of a commit are like.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Load {
    pub rows: u64,
    /// The rows of each dimension's frequent values, by its index and the value's fingerprint. A value is counted only
    /// in the row groups where it is frequent.
    pub frequent: BTreeMap<(usize, u128), u64>,
}

impl Dimension {
    /// A timestamp counts by its day in UTC.
    pub fn is_by_day(&self) -> bool {
        matches!(self.column.ty(), Type::Timestamp { .. })
    }

    pub fn ty(&self) -> &Type {
        if self.is_by_day() { &Type::Date } else { self.column.ty() }
    }
}

impl Explained {
    pub fn empty(counting: &Counting) -> Self {
        Self {
            cube: Cube::new(&counting.dimensions, counting.rules.len(), counting.room),
            missed: counting.rules.iter().map(|rule| Missed::new(rule.room)).collect(),
            ..Self::default()
        }
    }

    /// The default merges with any other.
    pub fn merge(&mut self, other: Self) {
        self.cube.merge(other.cube);
        if self.missed.is_empty() {
            self.missed = other.missed;
        } else {
            self.missed.iter_mut().zip(other.missed).for_each(|(missed, other)| missed.merge(other));
        }
        for (commit, other) in other.loads {
            let load = self.loads.entry(commit).or_default();
            load.rows += other.rows;
            other.frequent.into_iter().for_each(|(value, rows)| *load.frequent.entry(value).or_default() += rows);
        }
        self.found.extend(other.found);
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> u64 {
        let loads: usize = self.loads.values().map(|load| 64 * (1 + load.frequent.len())).sum();
        let rows = self.missed.iter().map(Missed::bytes).chain(self.found.iter().map(Digests::bytes));
        self.cube.bytes() + rows.sum::<u64>() + loads as u64
    }
}
