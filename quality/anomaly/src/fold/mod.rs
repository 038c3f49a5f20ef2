//! From the batches of one row group to a state.
//!
//! Each period that is met gets a slot. A row costs one look-up of its slot, by its time's dictionary code where it has
//! one, and rows of periods that are too old cost no more. A coded column is counted by slot and code, so that a cell
//! sees each of its values once.

mod values;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use foldhash::HashMap;
use icegauge_common::schema::Type;
use icegauge_common::value::{integers, parse_instant};
use icegauge_common::{Error, Result};

use crate::spec::DAY;
use crate::state::{Cell, Period, too_many};
use crate::{Every, Periodic, Periods};

/// The slot of the rows that have no period.
const TIMELESS: u32 = 0;
const UNKNOWN: u32 = u32::MAX;
/// The most counters for pairs of a slot and a code.
const MOST_COUNTERS: usize = 1 << 18;

/// A column of a batch.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// The values, or else their dictionary.
    pub array: &'a ArrayRef,
    pub codes: Option<&'a [u32]>,
    /// The items that have a value. No mask means all.
    pub present: Option<&'a BooleanBuffer>,
}

pub struct Folder<'a> {
    spec: &'a Periodic,
    /// Of the column. With none, rows are counted.
    ty: Option<&'a Type>,
    /// The sequence number and the snapshot that the file came with.
    commit: Option<Period>,
    slots: Slots,
    /// The time's dictionary that was met last, with the time and the slot of each entry.
    times: Option<(ArrayRef, Vec<i64>, Vec<u32>)>,
    counted: Option<Counted>,
    /// The slot of each item of the batch, and then each item that is kept with its slot.
    item_slots: Vec<u32>,
    picks: Vec<(u32, u32)>,
}

/// The cells are out of the state while the row group is folded.
struct Slots {
    numbers: HashMap<Period, u32>,
    periods: Vec<Period>,
    cells: Vec<Option<Box<Cell>>>,
    is_kept: Vec<bool>,
    /// The items of each, nulls included.
    items: Vec<u64>,
}

struct Counted {
    dictionary: ArrayRef,
    /// By slot and then by code.
    counters: Vec<u32>,
    /// The code and the slot of each counter that is not zero.
    touched: Vec<(u32, u32)>,
}

impl<'a> Folder<'a> {
    pub fn new(spec: &'a Periodic, commit: Option<(i64, i64)>) -> Self {
        let slots = Slots {
            numbers: HashMap::default(),
            periods: vec![(i64::MIN, 0)],
            cells: vec![None],
            is_kept: vec![false],
            items: vec![0],
        };
        let ty = spec.ty.as_ref();
        Self { spec, ty, commit, slots, times: None, counted: None, item_slots: Vec::new(), picks: Vec::new() }
    }

    /// Folds `length` items, or those of them that are `chosen`. They are rows, unless `owners` has the row of each.
    pub fn fold(
        &mut self,
        state: &mut Periods,
        length: usize,
        chosen: Option<&BooleanBuffer>,
        owners: Option<&[u32]>,
        time: Option<Input>,
        column: Option<Input>,
    ) -> Result<()> {
        self.picks.clear();
        match chosen {
            Some(chosen) => self.picks.extend(chosen.set_indices().map(|item| (item as u32, 0))),
            None => self.picks.extend((0..length as u32).map(|item| (item, 0))),
        }
        self.find_slots(owners, time)?;
        self.slots.admit(state)?;

        let mut kept = 0;
        for (at, slot) in self.item_slots.iter().enumerate() {
            self.slots.items[*slot as usize] += 1;
            self.picks[kept] = (self.picks[at].0, *slot);
            kept += usize::from(self.slots.is_kept[*slot as usize]);
        }
        self.picks.truncate(kept);
        let Some(column) = column else { return Ok(()) };
        if let Some(present) = column.present {
            self.picks.retain(|(item, slot)| {
                let is_present = present.value(*item as usize);
                if !is_present && let Some(cell) = &mut self.slots.cells[*slot as usize] {
                    cell.nulls += 1;
                }
                is_present
            });
        }
        self.add(column);
        Ok(())
    }

    /// Puts the cells back. It must be called once, after the last batch.
    pub fn flush(&mut self, state: &mut Periods) {
        self.hand_over();
        let Slots { periods, cells, items, .. } = &mut self.slots;
        state.timeless += items[TIMELESS as usize];
        for ((period, cell), items) in periods.iter().zip(cells).zip(items) {
            let Some(mut cell) = cell.take() else { continue };
            cell.count += *items;
            if let Some((_, snapshot)) = self.commit.filter(|_| self.ty.is_none()) {
                *cell.commits.entry(snapshot).or_default() += *items;
            }
            state.cells.insert(*period, cell);
        }
        state.trim();
    }

    fn find_slots(&mut self, owners: Option<&[u32]>, time: Option<Input>) -> Result<()> {
        let (slots, found) = (&mut self.slots, &mut self.item_slots);
        found.clear();
        let Some(((column, every), time)) = self.spec.clock.as_ref().zip(time) else {
            if !self.picks.is_empty() {
                found.resize(self.picks.len(), slots.of(self.commit));
            }
            return Ok(());
        };
        let rows = self.picks.iter().map(|(item, _)| owners.map_or(*item, |owners| owners[*item as usize]) as usize);
        let has_time = |row: usize| time.present.is_none_or(|present| present.value(row));
        if let Some(codes) = time.codes {
            let (_, seconds, known) = match &mut self.times {
                Some(times) if Arc::ptr_eq(&times.0, time.array) => times,
                times => times.insert((
                    time.array.clone(),
                    seconds(time.array, column.ty())?,
                    vec![UNKNOWN; time.array.len()],
                )),
            };
            found.extend(rows.map(|row| {
                let code = codes[row] as usize;
                if !has_time(row) {
                    return TIMELESS;
                }
                if known[code] == UNKNOWN {
                    known[code] = slots.at(*every, seconds[code]);
                }
                known[code]
            }));
        } else {
            // Every period is a whole number of these, and neighbouring rows are often in the same one.
            let grain = if every.is_whole_days() { DAY } else { 60 };
            let (seconds, mut last) = (seconds(time.array, column.ty())?, (0..0, TIMELESS));
            found.extend(rows.map(|row| {
                if !has_time(row) {
                    return TIMELESS;
                }
                if !last.0.contains(&seconds[row]) {
                    let start = seconds[row].saturating_sub(seconds[row].rem_euclid(grain));
                    last = (start..start.saturating_add(grain), slots.at(*every, seconds[row]));
                }
                last.1
            }));
        }
        Ok(())
    }

    fn add(&mut self, column: Input) {
        let Some(ty) = self.ty else { return };
        let width = column.array.len();
        let counters = self.slots.periods.len().saturating_mul(width);
        let Some(codes) = column.codes.filter(|_| counters <= MOST_COUNTERS) else {
            let index = |item: u32| column.codes.map_or(item, |codes| codes[item as usize]);
            let items = self.picks.iter().map(|(item, slot)| (index(*item), *slot, 1));
            return values::add(&mut self.slots.cells, self.spec, ty, column.array, items);
        };
        if !self.counted.as_ref().is_some_and(|counted| Arc::ptr_eq(&counted.dictionary, column.array)) {
            self.hand_over();
        }
        let fresh = || Counted { dictionary: column.array.clone(), counters: Vec::new(), touched: Vec::new() };
        let counted = self.counted.get_or_insert_with(fresh);
        counted.counters.resize(counters, 0);
        let mut all = 0;
        for (item, slot) in &self.picks {
            let code = codes[*item as usize];
            let counter = &mut counted.counters[*slot as usize * width + code as usize];
            if *counter == 0 {
                counted.touched.push((code, *slot));
            }
            *counter += 1;
            all |= *counter;
        }
        if all >= 1 << 30 {
            self.hand_over();
        }
    }

    fn hand_over(&mut self) {
        let Some((Counted { dictionary, counters, touched }, ty)) = self.counted.take().zip(self.ty) else { return };
        let rows = |code: u32, slot: u32| counters[slot as usize * dictionary.len() + code as usize];
        let items = touched.into_iter().map(|(code, slot)| (code, slot, rows(code, slot)));
        values::add(&mut self.slots.cells, self.spec, ty, &dictionary, items);
    }
}

impl Slots {
    fn at(&mut self, every: Every, second: i64) -> u32 {
        self.of(every.period_of(second).map(|period| (period, 0)))
    }

    fn of(&mut self, period: Option<Period>) -> u32 {
        let Some(period) = period else { return TIMELESS };
        *self.numbers.entry(period).or_insert_with(|| {
            self.periods.push(period);
            self.periods.len() as u32 - 1
        })
    }

    /// Gives each new slot its cell, unless it is too old to be kept.
    fn admit(&mut self, state: &mut Periods) -> Result<()> {
        let known = self.cells.len();
        if known == self.periods.len() {
            return Ok(());
        }
        state.raise_floor(self.periods[1..].iter().map(|period| period.0));
        for period in &self.periods[known..] {
            self.cells.push((period.0 >= state.floor).then(|| state.cells.remove(period).unwrap_or_default()));
        }
        for (period, cell) in self.periods.iter().zip(&mut self.cells) {
            cell.take_if(|_| period.0 < state.floor);
        }
        self.is_kept = self.cells.iter().map(Option::is_some).collect();
        self.items.resize(self.periods.len(), 0);
        too_many(self.cells.iter().flatten().count()).map_or(Ok(()), |cause| Err(Error::new(cause)))
    }
}

/// Since 1970. A text that is no time gets one that no period has.
fn seconds(array: &ArrayRef, ty: &Type) -> Result<Vec<i64>> {
    Ok(match ty {
        Type::String => {
            let second = |text: Option<&str>| text.and_then(parse_instant).map_or(i64::MIN, |time| time.timestamp());
            array.as_string::<i32>().iter().map(second).collect()
        }
        Type::Date => integers(ty, array)?.iter().map(|days| days * DAY).collect(),
        Type::Timestamp { nanos: true, .. } => {
            integers(ty, array)?.iter().map(|ticks| ticks.div_euclid(1_000_000_000)).collect()
        }
        _ => integers(ty, array)?.iter().map(|ticks| ticks.div_euclid(1_000_000)).collect(),
    })
}
