//! A column's figures for each period. Every part is a sum, an extreme or a union, so states merge in any order.

mod numbers;
mod text;
mod values;

use std::collections::BTreeMap;

use chrono::Utc;
use icegauge_common::column_ref::ColumnRef;
use serde::{Deserialize, Serialize};

pub(crate) use self::numbers::Numbers;
pub(crate) use self::text::{Text, Trait};
pub(crate) use self::values::{Counts, Distinct, SKETCH_ERROR};
use crate::Periodic;

/// Only periods in the future can be so many.
const MOST_PERIODS: usize = 100_000;

/// A period's number and 0, or a commit's sequence number and its snapshot's id.
pub(crate) type Period = (i64, i64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Periods {
    kept: usize,
    /// The first period that had not ended when the rows were read. The clock only advances, so a stored state has
    /// all the periods that a later run keeps.
    present: i64,
    /// Older periods have been dropped.
    pub(crate) floor: i64,
    pub(crate) cells: BTreeMap<Period, Box<Cell>>,
    /// How many rows have no period.
    pub(crate) timeless: u64,
}

/// One column in one period.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Cell {
    /// Nulls included.
    pub count: u64,
    pub nulls: u64,
    /// Blank texts, or floats that are not finite.
    pub void: u64,
    /// Of the values, or else of their lengths.
    pub numbers: Numbers,
    pub distinct: Distinct,
    pub text: Text,
    /// In the state of the rows: how many came with each snapshot.
    pub commits: BTreeMap<i64, u64>,
}

impl Periods {
    pub fn new(spec: &Periodic, _: &[ColumnRef]) -> Self {
        let present = spec.every().and_then(|every| every.period_of(Utc::now().timestamp())).unwrap_or(i64::MAX);
        Self { kept: spec.kept, present, floor: i64::MIN, cells: BTreeMap::new(), timeless: 0 }
    }

    pub fn merge(&mut self, other: Self) {
        self.present = self.present.max(other.present);
        self.floor = self.floor.max(other.floor);
        self.timeless += other.timeless;
        for (period, cell) in other.cells.into_iter().filter(|(period, _)| period.0 >= self.floor) {
            match self.cells.get_mut(&period) {
                Some(known) => known.merge(*cell),
                None => drop(self.cells.insert(period, cell)),
            }
        }
        self.trim();
    }

    /// How many rows, or values, the files that a snapshot added still hold.
    pub fn rows_of_commit(&self, id: i64) -> u64 {
        self.cells.iter().filter(|(period, _)| period.1 == id).map(|(_, cell)| cell.count).sum()
    }

    /// Takes a commit's figures from a state that has that commit alone.
    pub fn replace(&mut self, id: i64, alone: &Self) {
        self.cells.retain(|period, _| period.1 != id);
        self.cells.extend(alone.cells.clone());
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> u64 {
        let cell =
            |cell: &Cell| size_of::<Cell>() + cell.distinct.bytes() + cell.text.bytes() + 32 * cell.commits.len();
        self.cells.values().map(|it| cell(it) as u64).sum()
    }

    /// Why it must be given up, if it must.
    pub fn is_too_large(&self) -> Option<String> {
        too_many(self.cells.len())
    }

    /// Given some periods that have rows.
    pub(crate) fn raise_floor(&mut self, periods: impl Iterator<Item = i64>) {
        let mut ended: Vec<i64> = periods.filter(|period| (self.floor..self.present).contains(period)).collect();
        if ended.len() > self.kept {
            let surplus = ended.len() - self.kept;
            self.floor = *ended.select_nth_unstable(surplus).1;
        }
    }

    pub(crate) fn trim(&mut self) {
        let periods: Vec<i64> = self.cells.keys().map(|period| period.0).collect();
        self.raise_floor(periods.into_iter());
        self.cells = self.cells.split_off(&(self.floor, i64::MIN));
    }
}

pub(crate) fn too_many(periods: usize) -> Option<String> {
    let advice = "give a longer `every`, or another `time`";
    (periods > MOST_PERIODS).then(|| format!("the rows fall into more than {MOST_PERIODS} periods; {advice}"))
}

impl Cell {
    /// How many are not null.
    pub(crate) fn values(&self) -> u64 {
        self.count - self.nulls
    }

    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.nulls += other.nulls;
        self.void += other.void;
        self.numbers.merge(&other.numbers);
        self.distinct.merge(other.distinct);
        self.text.merge(other.text);
        other.commits.into_iter().for_each(|(commit, rows)| *self.commits.entry(commit).or_default() += rows);
    }
}
