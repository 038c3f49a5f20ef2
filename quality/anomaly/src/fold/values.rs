//! What a cell keeps of a value of each type.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, Time64MicrosecondType,
    TimestampMicrosecondType, TimestampNanosecondType,
};
use icegauge_common::schema::Type;
use icegauge_common::value::{natives, ticks_per_day};
use icegauge_profile::{byte_parts, is_blank};
use xxhash_rust::xxh3::xxh3_64;

use crate::Periodic;
use crate::state::Cell;

/// The most values that a period may have for them to be categories.
const FEW_TEXTS: u16 = 256;
const FEW_NUMBERS: u16 = 16;

/// Each item is an index into the array, a slot and a number of rows.
pub(super) fn add(
    cells: &mut [Option<Box<Cell>>],
    spec: &Periodic,
    ty: &Type,
    array: &ArrayRef,
    items: impl Iterator<Item = (u32, u32, u32)>,
) {
    let items = Items { cells, items, counts_only: spec.counts_only };
    let integer = |value: i64| (value as f64, value as u64);
    let float = |value: f64| (value, value.to_bits());
    match ty {
        Type::Float => items.numbers(natives::<Float32Type>(array), |value| float(value.into())),
        Type::Double => items.numbers(natives::<Float64Type>(array), float),
        Type::String => {
            let texts = array.as_string::<i32>();
            items.each(|cell, index, rows| add_text(cell, texts.value(index), rows, spec.counts_only));
        }
        _ if spec.counts_only => {}
        Type::Int => items.numbers(natives::<Int32Type>(array), |value| integer(value.into())),
        Type::Long => items.numbers(natives::<Int64Type>(array), integer),
        Type::Date => items.numbers(natives::<Date32Type>(array), |days| integer(days.into())),
        Type::Time => items.numbers(natives::<Time64MicrosecondType>(array), integer),
        Type::Timestamp { nanos, .. } => {
            let ticks = if *nanos {
                natives::<TimestampNanosecondType>(array)
            } else {
                natives::<TimestampMicrosecondType>(array)
            };
            let day = ticks_per_day(*nanos) as f64;
            items.numbers(ticks, |ticks| (ticks as f64 / day, ticks as u64));
        }
        Type::Decimal { scale, .. } => {
            let unit = 10f64.powi((*scale).into());
            items.numbers(natives::<Decimal128Type>(array), |value| match i64::try_from(value) {
                Ok(narrow) => (narrow as f64 / unit, narrow as u64),
                Err(_) => (value as f64 / unit, xxh3_64(&value.to_le_bytes())),
            });
        }
        Type::Boolean => {
            let truths = array.as_boolean();
            items.each(|cell, index, rows| cell.distinct.add(truths.value(index).into(), "", rows.into(), FEW_NUMBERS));
        }
        Type::Uuid | Type::Binary | Type::Fixed(_) => {
            let (offsets, bytes) = byte_parts(array);
            items.each(|cell, index, rows| {
                let value = &bytes[offsets[index] as usize..offsets[index + 1] as usize];
                cell.numbers.add(value.len() as f64, rows);
                cell.distinct.add(xxh3_64(value), "", rows.into(), FEW_NUMBERS);
            });
        }
        Type::List(_) | Type::Map(_) => {
            let ends = array.as_list_opt::<i32>().map_or_else(|| array.as_map().value_offsets(), |l| l.value_offsets());
            items.each(|cell, index, rows| cell.numbers.add((ends[index + 1] - ends[index]).into(), rows));
        }
        Type::Struct(_) | Type::Variant | Type::Spatial(_) | Type::Unknown => {}
    }
}

#[inline]
fn add_text(cell: &mut Cell, text: &str, rows: u32, counts_only: bool) {
    cell.void += if is_blank(text) { rows.into() } else { 0 };
    if !counts_only {
        let length = if text.is_ascii() { text.len() } else { text.chars().count() };
        cell.numbers.add(length as f64, rows);
        cell.distinct.add(xxh3_64(text.as_bytes()), text, rows.into(), FEW_TEXTS);
        cell.text.add(text, rows.into());
    }
}

struct Items<'a, I> {
    cells: &'a mut [Option<Box<Cell>>],
    items: I,
    counts_only: bool,
}

impl<I: Iterator<Item = (u32, u32, u32)>> Items<'_, I> {
    #[inline]
    fn each(self, mut visit: impl FnMut(&mut Cell, usize, u32)) {
        for (index, slot, rows) in self.items {
            if let Some(cell) = &mut self.cells[slot as usize] {
                visit(cell, index as usize, rows);
            }
        }
    }

    /// `read` gives a value as a float, and as a key.
    #[inline]
    fn numbers<N: Copy>(self, values: &[N], read: impl Fn(N) -> (f64, u64)) {
        let counts_only = self.counts_only;
        self.each(|cell, index, rows| {
            let (number, key) = read(values[index]);
            if !number.is_finite() {
                cell.void += u64::from(rows);
            } else if !counts_only {
                cell.numbers.add(number, rows);
                cell.distinct.add(key, "", rows.into(), FEW_NUMBERS);
            }
        });
    }
}
