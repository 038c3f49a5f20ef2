//! From a column's values to the codes of its axis.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Date32Array};
use icegauge_common::Result;
use icegauge_common::schema::Type;
use icegauge_common::value::{Value, integers, ticks_per_day};
use icegauge_measure::explain::{Axis, Code, Dimension, NULL, OTHER};
use icegauge_scan::keys::{Key, KeyMap, Keys};
use icegauge_scan::read::Values;

/// A longer value is prose or a payload, and names no segment.
const MOST_VALUE_BYTES: usize = 256;
/// For an entry of a dictionary that no row has used yet.
const UNSEEN: Code = Code::MAX;

#[derive(Default)]
pub(super) struct Coder {
    known: KeyMap<Code>,
    /// The dictionary that was met last, and the code of each of its entries.
    coded: Option<(ArrayRef, Entries, Vec<Code>)>,
}

/// Values in a dimension's own type.
struct Entries {
    array: ArrayRef,
    ty: Type,
    keys: Keys,
}

impl Coder {
    /// The codes of the values in these rows. Only those become values of the axis.
    pub(super) fn codes(
        &mut self,
        values: &Values,
        rows: &[u32],
        dimension: &Dimension,
        axis: &mut Axis,
    ) -> Result<Vec<Code>> {
        if axis.is_full() {
            *self = Self::default();
            return Ok(of_rows(values, rows, |_| OTHER));
        }
        Ok(match values {
            Values::Plain(array) => {
                let entries = Entries::new(array, dimension)?;
                of_rows(values, rows, |row| self.code(&entries, row, axis))
            }
            Values::Coded { dictionary, codes } => {
                let (entries, mut seen) = match self.coded.take().filter(|(it, ..)| Arc::ptr_eq(it, dictionary)) {
                    Some((_, entries, seen)) => (entries, seen),
                    None => (Entries::new(dictionary, dimension)?, vec![UNSEEN; dictionary.len()]),
                };
                let used = codes.values();
                let codes = of_rows(values, rows, |row| {
                    let entry = used[row] as usize;
                    if seen[entry] == UNSEEN {
                        seen[entry] = self.code(&entries, entry, axis);
                    }
                    seen[entry]
                });
                self.coded = Some((dictionary.clone(), entries, seen));
                codes
            }
        })
    }

    fn code(&mut self, entries: &Entries, index: usize, axis: &mut Axis) -> Code {
        let key = entries.keys.get(index);
        if axis.is_full() || matches!(key, Key::Bytes(bytes) if bytes.len() > MOST_VALUE_BYTES) {
            return OTHER;
        }
        let (code, is_new) = self.known.entry(key, OTHER);
        if is_new {
            *code = axis.add(Value::from_array(&entries.array, index, &entries.ty));
        }
        *code
    }
}

impl Entries {
    fn new(array: &ArrayRef, dimension: &Dimension) -> Result<Self> {
        let array: ArrayRef = match dimension.column.ty() {
            ty @ Type::Timestamp { nanos, .. } => {
                let (ticks, day) = (integers(ty, array)?, ticks_per_day(*nanos));
                Arc::new(Date32Array::from_iter_values(ticks.iter().map(|ticks| ticks.div_euclid(day) as i32)))
            }
            _ => array.clone(),
        };
        let ty = dimension.ty().clone();
        Ok(Self { keys: Keys::new(&[Values::Plain(array.clone())], std::slice::from_ref(&ty))?, array, ty })
    }
}

#[inline(always)]
fn of_rows(values: &Values, rows: &[u32], mut code: impl FnMut(usize) -> Code) -> Vec<Code> {
    let rows = rows.iter().map(|row| *row as usize);
    match values.nulls() {
        Some(nulls) => rows.map(|row| if nulls.is_null(row) { NULL } else { code(row) }).collect(),
        None => rows.map(code).collect(),
    }
}
