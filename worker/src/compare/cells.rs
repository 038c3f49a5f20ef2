//! Pairs of rows that are known to differ are compared column by column.

use icegauge_common::Result;
use icegauge_measure::compare::{Compared, NEW, OLD, Pairing};
use icegauge_scan::digest::Digest;

use super::bucket::{Entry, Part, Table};

/// An old row.
#[derive(Default)]
pub(super) struct Waiting {
    key: Digest,
    /// The number of its section, and its position.
    row: (u32, u32),
    /// Where its words start.
    words: usize,
}

impl Entry for Waiting {
    fn new(key: Digest) -> Self {
        Self { key, ..Self::default() }
    }

    fn digest(&self) -> Digest {
        self.key
    }
}

/// Half a digest is enough to tell the columns of a changed row, but not to decide that it is the same after all.
pub(super) fn word_bytes(decides: bool) -> usize {
    if decides { 16 } else { 8 }
}

/// Returns whether the table fitted.
pub(super) fn compare(
    part: &Part,
    pairing: &Pairing,
    first: usize,
    decides: bool,
    table: &mut Table<Waiting>,
    found: &mut Compared,
) -> Result<bool> {
    table.clear();
    let (mut row_groups, mut words) = (Vec::new(), Vec::new());
    let has_fitted = part.each_section(OLD, |section| {
        row_groups.push(section.row_group);
        part.each_row(section, |key, position, payload| {
            *table.entry(key) = Waiting { key, row: (row_groups.len() as u32 - 1, position), words: words.len() };
            words.extend_from_slice(payload);
        });
        part.fits(table.bytes() + words.len() as u64)
    })?;
    if !has_fitted {
        return Ok(false);
    }
    let (columns, width) = (&pairing.operands[NEW][pairing.key_columns..], word_bytes(decides));
    let whole = |word: &[u8]| word.first_chunk().copied().map_or(0, u128::from_le_bytes);
    part.each_section(NEW, |section| {
        part.each_row(section, |key, position, payload| {
            let Some(old) = table.position(key).map(|at| &table.entries[at]) else { return };
            let pair = [(row_groups[old.row.0 as usize], old.row.1), (section.row_group, position)];
            let cells = words[old.words..].chunks_exact(width).zip(payload.chunks_exact(width));
            let mut differs = false;
            for ((column, operand), (old, new)) in (first..).zip(columns).zip(cells) {
                if old != new && !operand.margin.as_ref().is_some_and(|margin| margin.covers(whole(old), whole(new))) {
                    found.note_difference(column, pair);
                    differs = true;
                }
            }
            if differs && decides {
                found.changed.iter_mut().zip(pair).for_each(|(changed, (row_group, at))| changed.insert(row_group, at));
            }
        });
        true
    })
}
