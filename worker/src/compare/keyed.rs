//! Rows meet by key. A key that each side has once is the same or changed. Under a repeated one, equal rows pair off.

use icegauge_common::Result;
use icegauge_measure::compare::{Compared, NEW, OLD, Operand, Pairing, Place};
use icegauge_scan::digest::Digest;

use super::bags::{self, Bag};
use super::bucket::{Entry, Part, Table};
use super::sums::Sums;

#[derive(Default)]
pub(super) struct Keyed {
    key: Digest,
    /// The new row's sums less the old one's.
    difference: Sums,
    /// On each side: the number of its row's section, and its position.
    rows: [(u32, u32); 2],
    /// These stop at 255.
    counts: [u8; 2],
    shared: u8,
}

impl Entry for Keyed {
    fn new(key: Digest) -> Self {
        Self { key, ..Self::default() }
    }

    fn digest(&self) -> Digest {
        self.key
    }
}

impl Keyed {
    /// A key that only shared files have does not count: whether it gets here is up to a filter.
    fn is_repeated(&self) -> bool {
        let most = self.counts[OLD].max(self.counts[NEW]);
        most > 1 || (most == 1 && self.shared > 0)
    }
}

/// Returns whether the table of keys fitted.
pub(super) fn pair_off(
    part: &Part,
    pairing: &Pairing,
    keys: &mut Table<Keyed>,
    bags: &mut Table<Bag>,
    found: &mut Compared,
) -> Result<bool> {
    keys.clear();
    let mut row_groups = Vec::new();
    for side in [OLD, NEW] {
        let has_fitted = part.each_section(side, |section| {
            let number = row_groups.len() as u32;
            row_groups.push(section.row_group);
            part.each_row(section, |key, position, payload| {
                let entry = keys.entry(key);
                match Sums::read(payload) {
                    Some(sums) => {
                        entry.counts[side] = entry.counts[side].saturating_add(1);
                        entry.rows[side] = (number, position);
                        entry.difference = sums.minus(entry.difference);
                    }
                    None => entry.shared = entry.shared.saturating_add(1),
                }
            });
            part.fits(keys.bytes())
        })?;
        if !has_fitted {
            return Ok(false);
        }
    }
    let (columns, mut repeated) = (&pairing.operands[NEW][pairing.key_columns..], 0);
    for entry in &keys.entries {
        let place = |side: usize| (row_groups[entry.rows[side].0 as usize], entry.rows[side].1);
        match entry.counts {
            _ if entry.is_repeated() => repeated += 1,
            [1, 1] if entry.difference.plain == 0 => found.same += 1,
            [1, 1] => note_change([OLD, NEW].map(place), entry.difference, columns, found),
            [0, 0] => {}
            [old, _] => {
                let side = if old == 1 { OLD } else { NEW };
                let (row_group, position) = place(side);
                found.unpaired[side].insert(row_group, position);
            }
        }
    }
    if repeated > 0 {
        found.duplicate_keys += repeated;
        pair_off_repeated(part, keys, bags, found)?;
    }
    Ok(true)
}

fn note_change(pair: [Place; 2], difference: Sums, columns: &[Operand], found: &mut Compared) {
    let marks = match difference.only_column(columns.len()).filter(|column| columns[*column].margin.is_none()) {
        Some(column) => {
            found.note_difference(column, pair);
            &mut found.changed
        }
        None => &mut found.undecided,
    };
    marks.iter_mut().zip(pair).for_each(|(marks, (row_group, position))| marks.insert(row_group, position));
}

/// One key can have any number of rows. Where they are too many for a table, they are left for a meeting of their own,
/// which spreads them over all buckets.
fn pair_off_repeated(part: &Part, keys: &Table<Keyed>, bags: &mut Table<Bag>, found: &mut Compared) -> Result<()> {
    let digest_of = |key: Digest, payload: &[u8]| {
        let is_repeated = keys.entries[keys.position(key)?].is_repeated();
        Sums::read(payload).filter(|_| is_repeated).map(|sums| sums.plain.wrapping_add(key))
    };
    if bags::pair_off(part, bags, digest_of, found)? {
        return Ok(());
    }
    for side in [OLD, NEW] {
        part.each_section(side, |section| {
            part.each_row(section, |key, position, payload| {
                if digest_of(key, payload).is_some() {
                    found.crowded[side].insert(section.row_group, position);
                }
            });
            true
        })?;
    }
    Ok(())
}
