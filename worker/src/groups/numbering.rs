//! Numbers for the groups that rows fall into, in the order in which they are met. Null is a value like any other.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::take;
use icegauge_common::Result;
use icegauge_common::schema::Type;
use icegauge_scan::keys::{Key, KeyMap, Keys};
use icegauge_scan::read::Values;

/// Up to this many combinations of dictionary codes are indices into an array.
const MOST_COMBINATIONS: usize = 1 << 18;
const UNSEEN: u32 = u32::MAX;
const PENDING: u32 = u32::MAX - 1;

pub(crate) struct Numbering {
    pub types: Vec<Type>,
    numbers: KeyMap<u32>,
    count: u32,
    /// The dictionaries that were met last, and the number of each combination of their codes.
    dictionaries: Vec<ArrayRef>,
    combinations: Vec<u32>,
}

impl Numbering {
    pub(crate) fn new(types: Vec<Type>) -> Self {
        Self { types, numbers: KeyMap::default(), count: 0, dictionaries: Vec::new(), combinations: Vec::new() }
    }

    pub(super) fn count(&self) -> usize {
        self.count as usize
    }

    pub(super) fn clear(&mut self) {
        self.numbers.clear();
        self.dictionaries.clear();
        self.count = 0;
    }

    /// The number of each row's group, and the first row of each group that is new.
    pub(crate) fn number(&mut self, columns: &[Values], rows: usize) -> Result<(Vec<u32>, Vec<u32>)> {
        if columns.is_empty() {
            let is_new = std::mem::replace(&mut self.count, 1) == 0;
            return Ok((vec![0; rows], is_new.then_some(0).into_iter().collect()));
        }
        let Some(mut codes) = self.combined_codes(columns, rows) else { return self.by_values(columns) };
        let mut unseen = Vec::new();
        for (row, code) in codes.iter().enumerate() {
            let number = &mut self.combinations[*code as usize];
            if *number == UNSEEN {
                *number = PENDING;
                unseen.push(row as u32);
            }
        }
        let mut first_rows = Vec::new();
        if !unseen.is_empty() {
            let indices = UInt32Array::from(unseen.clone());
            let picked = columns.iter().map(|values| picked(values, &indices).map(Values::Plain));
            let (numbers, firsts) = self.by_values(&picked.collect::<Result<Vec<_>>>()?)?;
            unseen
                .iter()
                .zip(numbers)
                .for_each(|(row, number)| self.combinations[codes[*row as usize] as usize] = number);
            first_rows.extend(firsts.iter().map(|first| unseen[*first as usize]));
        }
        codes.iter_mut().for_each(|code| *code = self.combinations[*code as usize]);
        Ok((codes, first_rows))
    }

    /// One code for each row, if every column has a dictionary and they are small enough.
    fn combined_codes(&mut self, columns: &[Values], rows: usize) -> Option<Vec<u32>> {
        let coded = columns.iter().map(|values| match values {
            Values::Coded { dictionary, codes } => Some((dictionary, codes)),
            Values::Plain(_) => None,
        });
        let coded: Vec<(&ArrayRef, &UInt32Array)> = coded.collect::<Option<_>>()?;
        let combinations =
            coded.iter().try_fold(1usize, |product, (dictionary, _)| product.checked_mul(dictionary.len() + 1));
        let combinations = combinations.filter(|count| *count <= MOST_COMBINATIONS)?;
        let is_known = self.dictionaries.len() == coded.len()
            && self.dictionaries.iter().zip(&coded).all(|(known, (now, _))| Arc::ptr_eq(known, now));
        if !is_known {
            self.dictionaries = coded.iter().map(|(dictionary, _)| ArrayRef::clone(dictionary)).collect();
            self.combinations.clear();
            self.combinations.resize(combinations, UNSEEN);
        }
        let mut combined = vec![0; rows];
        for (dictionary, codes) in coded {
            let null = dictionary.len() as u32;
            combined.iter_mut().zip(codes.values()).for_each(|(all, code)| *all = *all * (null + 1) + code);
            // The code under a null is 0.
            codes.nulls().iter().for_each(|valid| (!valid.inner()).set_indices().for_each(|row| combined[row] += null));
        }
        Some(combined)
    }

    fn by_values(&mut self, columns: &[Values]) -> Result<(Vec<u32>, Vec<u32>)> {
        let keys = Keys::with_nulls(columns, &self.types)?;
        let mut first_rows = Vec::new();
        let mut last: Option<(Key, u32)> = None;
        let number = |row: usize| {
            let key = keys.get(row);
            if let Some((_, number)) = last.filter(|(before, _)| *before == key) {
                return number;
            }
            let (number, is_new) = self.numbers.entry(key, self.count);
            if is_new {
                self.count += 1;
                first_rows.push(row as u32);
            }
            last = Some((key, *number));
            *number
        };
        Ok(((0..keys.len()).map(number).collect(), first_rows))
    }
}

pub(super) fn picked(values: &Values, rows: &UInt32Array) -> Result<ArrayRef> {
    Ok(match values {
        Values::Plain(array) => take(array, rows, None)?,
        Values::Coded { dictionary, codes } => take(dictionary, &take(codes, rows, None)?, None)?,
    })
}
