//! A few of the rows that differ, with their values.

use std::collections::BTreeMap;

use icegauge_common::changes::RowChange;
use icegauge_common::encoding::fingerprint;
use icegauge_common::value::Value;
use icegauge_common::{Context, Result};
use icegauge_measure::compare::{Cell, MAX_EXAMPLES, NEW, OLD, Place, Step};
use icegauge_measure::keys::Misses;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::search::{Differences, Sides};
use super::tasks::{Tasks, narrowed};

/// Of changed rows. There are more than [`MAX_EXAMPLES`] only to show more columns.
const MOST_CHANGED: usize = 10;
/// Of a row, beside its key.
const MOST_COLUMNS: usize = 40;

#[derive(Serialize, Deserialize)]
pub(super) struct Example {
    pub change: RowChange,
    pub sides: [Option<Row>; 2],
}

#[derive(Serialize, Deserialize)]
pub(super) struct Row {
    pub file: String,
    pub position: u64,
    /// By the operand's index.
    pub values: Vec<(usize, Value)>,
}

/// The cells of some rows of one side, in some operands.
struct Fetched<'a> {
    differences: &'a Differences,
    side: usize,
    operands: Vec<usize>,
    cells: BTreeMap<Place, Vec<Cell>>,
}

impl Sides {
    /// `ranked` has the columns that differ, most first.
    pub(super) async fn examples(
        &self,
        tasks: Tasks<'_>,
        differences: &Differences,
        ranked: &[usize],
    ) -> Result<Vec<Example>> {
        let (changed, added, removed) = futures::try_join!(
            self.changed(tasks, differences, ranked),
            self.unpaired(tasks, differences, NEW),
            self.unpaired(tasks, differences, OLD),
        )?;
        Ok(changed.into_iter().chain(added).chain(removed).collect())
    }

    async fn changed(&self, tasks: Tasks<'_>, differences: &Differences, ranked: &[usize]) -> Result<Vec<Example>> {
        let nth_of_each = |nth: usize| {
            ranked.iter().filter_map(move |column| differences.compared.columns[column].examples.iter().nth(nth))
        };
        let count = ranked.len().clamp(MAX_EXAMPLES, MOST_CHANGED);
        let pairs: Vec<[Place; 2]> =
            (0..MAX_EXAMPLES).flat_map(nth_of_each).copied().unique_by(fingerprint).take(count).collect();
        let key_columns = self.columns.key_columns;
        let differing = ranked.iter().take(MOST_COLUMNS).map(|column| key_columns + column).sorted();
        let operands: Vec<usize> = (0..key_columns).chain(differing).collect();
        let fetch = |side: usize| {
            let places = pairs.iter().map(|pair| pair[side]).collect();
            self.fetch(tasks, differences, side, places, operands.clone())
        };
        let (old, new) = futures::try_join!(fetch(OLD), fetch(NEW))?;
        let example = |pair: &[Place; 2]| {
            let (before, after) = (old.cells_of(pair[OLD])?, new.cells_of(pair[NEW])?);
            let is_shown = |at: usize| {
                let margin = self.columns.operands[NEW][operands[at]].margin.as_ref();
                let (a, b) = (before[at].word, after[at].word);
                at < key_columns || (a != b && !margin.is_some_and(|margin| margin.covers(a, b)))
            };
            let sides = [Some(old.row(pair[OLD], is_shown)?), Some(new.row(pair[NEW], is_shown)?)];
            Ok(Example { change: RowChange::Changed, sides })
        };
        pairs.iter().map(example).collect()
    }

    async fn unpaired(&self, tasks: Tasks<'_>, differences: &Differences, side: usize) -> Result<Vec<Example>> {
        let all = differences.compared.unpaired[side].0.iter();
        let all = all.flat_map(|(row_group, positions)| positions.iter().map(|position| (*row_group, position)));
        let places: Vec<Place> = all.take(MAX_EXAMPLES).collect();
        let operands = (0..self.columns.names.len()).take(self.columns.key_columns + MOST_COLUMNS).collect();
        let fetched = self.fetch(tasks, differences, side, places.clone(), operands).await?;
        let example = |place: Place| {
            let row = Some(fetched.row(place, |_| true)?);
            Ok(match side {
                OLD => Example { change: RowChange::Removed, sides: [row, None] },
                _ => Example { change: RowChange::Added, sides: [None, row] },
            })
        };
        places.into_iter().map(example).collect()
    }

    async fn fetch<'a>(
        &self,
        tasks: Tasks<'_>,
        differences: &'a Differences,
        side: usize,
        places: Vec<Place>,
        operands: Vec<usize>,
    ) -> Result<Fetched<'a>> {
        let mut rows = Misses::default();
        places.into_iter().for_each(|(row_group, position)| rows.insert(row_group, position));
        let step = Step::Fetch(operands.iter().map(|index| self.columns.operands[side][*index].clone()).collect());
        let (outcome, _) = tasks.step(&narrowed(&differences.inputs[side], rows), step).await?;
        Ok(Fetched { differences, side, operands, cells: outcome.findings.compared.cells })
    }
}

impl Fetched<'_> {
    fn cells_of(&self, place: Place) -> Result<&Vec<Cell>> {
        self.cells.get(&place).context(
            || "a row was gone when it was read again: a file has been replaced, or the filter depends on chance",
        )
    }

    /// `is_shown` takes an index among the operands that were fetched.
    fn row(&self, place: Place, is_shown: impl Fn(usize) -> bool) -> Result<Row> {
        let cells = self.operands.iter().zip(self.cells_of(place)?).enumerate().filter(|(at, _)| is_shown(*at));
        let input = &self.differences.inputs[self.side];
        let mut paths = input.splits.iter().map(|split| &split.file.path);
        let path = paths.find(|path| fingerprint(*path) == place.0.file).context(|| "a row lies in no file")?;
        Ok(Row {
            file: input.plan.reading.conceal(path),
            position: place.0.first + u64::from(place.1),
            values: cells.map(|(_, (operand, cell))| (*operand, cell.value.clone())).collect(),
        })
    }
}
