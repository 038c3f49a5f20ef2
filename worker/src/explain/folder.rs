//! What one thread has counted, batch by batch.

use arrow::array::BooleanArray;
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter;
use icegauge_common::encoding::fingerprint;
use icegauge_common::schema::Type;
use icegauge_common::value::Value;
use icegauge_common::{Error, Result};
use icegauge_measure::explain::{Code, Counting, Explained, FailedRule, Layer, Missed};
use icegauge_scan::keys::{KeyMap, Keys};
use icegauge_scan::nested::Frame;
use icegauge_scan::read::Values;

use super::coder::Coder;
use crate::rules::{Judge, Scope};

/// A value is frequent in a row group if one row in so many has it.
const FREQUENT: u64 = 64;

pub(super) struct Folder {
    pub explained: Explained,
    /// The bytes that the pool has given for it.
    pub reserved: u64,
    coders: Vec<Coder>,
    rows: u64,
}

/// How many rows have been counted, in all and under each code of each axis.
pub(super) struct RowsSoFar(u64, Vec<Vec<u64>>);

impl Folder {
    pub(super) fn new(counting: &Counting) -> Self {
        let coders = counting.dimensions.iter().map(|_| Coder::default()).collect();
        Self { explained: Explained::empty(counting), reserved: 0, coders, rows: 0 }
    }

    /// Returns, for each rule, the row of each miss.
    pub(super) fn fold(
        &mut self,
        counting: &Counting,
        judges: &mut [Judge],
        frame: &Frame,
        live: Option<&BooleanBuffer>,
    ) -> Result<Vec<Vec<usize>>> {
        let rows: Vec<u32> = live.map_or_else(|| (0..frame.rows as u32).collect(), |it| it.set_indices_u32().collect());
        let Explained { cube, missed, .. } = &mut self.explained;
        let mut codes = Vec::new();
        for ((coder, dimension), axis) in self.coders.iter_mut().zip(&counting.dimensions).zip(&mut cube.axes) {
            codes.push(coder.codes(&frame.items(&dimension.column)?.values, &rows, dimension, axis)?);
        }
        cube.count(Layer::Rows, &codes);
        self.rows += rows.len() as u64;

        // Only the live rows have codes.
        let mut places = vec![0; frame.rows];
        rows.iter().enumerate().for_each(|(place, row)| places[*row as usize] = place);
        let codes_of = |rows: &[usize]| -> Vec<Vec<Code>> {
            codes.iter().map(|codes| rows.iter().map(|row| codes[places[*row]]).collect()).collect()
        };
        let mut missed_rows = Vec::new();
        for (index, (judge, rule)) in judges.iter_mut().zip(&counting.rules).enumerate() {
            let (scope, judged, misses) = judge.masks(frame, live).map_err(|error| withheld(error, rule))?;
            let rows_of = |mask: &BooleanBuffer| mask.set_indices().map(|item| scope.row(item)).collect::<Vec<_>>();
            let judged = judged.unwrap_or_else(|| BooleanBuffer::new_set(scope.length));
            let counted = match live {
                _ if rule.measurement.counts_elements() => judged,
                Some(live) => live & &!&judged,
                None => !&judged,
            };
            cube.count(Layer::Scope(index), &codes_of(&rows_of(&counted)));
            let rows = misses.as_ref().map(rows_of).unwrap_or_default();
            cube.count(Layer::Misses(index), &codes_of(&rows));
            if let Some(misses) = misses.filter(|_| rule.wants_values && !rows.is_empty()) {
                count_values(&mut missed[index], rule, &scope, misses)?;
            }
            missed_rows.push(rows);
        }
        Ok(missed_rows)
    }

    pub(super) fn rows_so_far(&self) -> RowsSoFar {
        RowsSoFar(self.rows, self.explained.cube.axes.iter().map(|axis| axis.counts(Layer::Rows).to_vec()).collect())
    }

    /// Credits a commit with the rows that have been counted since.
    pub(super) fn note_load(&mut self, commit: i64, RowsSoFar(total, by_code): &RowsSoFar) {
        let total = self.rows - total;
        let load = self.explained.loads.entry(commit).or_default();
        load.rows += total;
        for (index, (axis, before)) in self.explained.cube.axes.iter().zip(by_code).enumerate() {
            for (code, value) in axis.values() {
                let rows = axis.count(Layer::Rows, code) - before.get(usize::from(code)).unwrap_or(&0);
                if rows * FREQUENT >= total {
                    *load.frequent.entry((index, fingerprint(value))).or_default() += rows;
                }
            }
        }
    }
}

fn withheld(error: Error, rule: &FailedRule) -> Error {
    if rule.measurement.reads_redacted { Error::new("it failed on a value that is redacted") } else { error }
}

fn count_values(missed: &mut Missed, rule: &FailedRule, scope: &Scope, misses: BooleanBuffer) -> Result<()> {
    if missed.values.is_none() {
        return Ok(());
    }
    let mask = BooleanArray::new(misses, None);
    let chosen = scope.items.iter().map(|items| Ok(Values::Plain(filter(&items.key().to_array()?, &mask)?)));
    let columns: Vec<Values> = chosen.collect::<Result<_>>()?;
    let types: Vec<Type> = rule.measurement.columns.iter().map(|column| column.ty().clone()).collect();
    let keys = Keys::with_nulls(&columns, &types)?;
    let (mut firsts, mut counts) = (KeyMap::default(), vec![0; keys.len()]);
    (0..keys.len()).for_each(|row| counts[*firsts.entry(keys.get(row), row).0] += 1);
    for (row, count) in counts.into_iter().enumerate().filter(|(_, count)| *count > 0) {
        let values: Vec<Value> = columns.iter().zip(&types).map(|(column, ty)| column.value(row, ty)).collect();
        missed.add_value(fingerprint(&values), values.into_iter().map(Value::shortened).collect(), count);
    }
    Ok(())
}
