//! Making the summary of some keys.

use std::collections::{BTreeMap, BTreeSet};

use arrow::buffer::BooleanBuffer;
use icegauge_common::Result;
use icegauge_common::schema::Type;
use icegauge_measure::keys::{Hashes, Hashing, Misses, RowGroupId, Span, Spans, Summary};
use icegauge_scan::keys::Keys;
use icegauge_scan::memory::Reservation;
use icegauge_scan::read::Values;
use parking_lot::Mutex;
use roaring::RoaringBitmap;

/// A row's hash while it is held, and then packed.
const ROW_BYTES: u64 = 14;

pub(crate) struct Summariser {
    types: Vec<Type>,
    hashing: Hashing,
    row_groups: Mutex<BTreeMap<RowGroupId, Noted>>,
    met: Mutex<BTreeSet<Span>>,
    held: Reservation,
}

/// Of a row group's batches so far.
struct Noted {
    span: Span,
    /// Its last key, as long as they ascend.
    last: Option<Vec<u8>>,
    positions: RoaringBitmap,
    hashes: Vec<Vec<u64>>,
}

impl Summariser {
    pub(super) fn new(types: Vec<Type>, hashing: Hashing, held: Reservation) -> Self {
        Self { types, hashing, row_groups: Mutex::default(), met: Mutex::default(), held }
    }

    /// A row group's batches come in order. `first` is the position of this one's first row.
    pub(crate) fn note(
        &self,
        columns: &[Values],
        present: Option<&BooleanBuffer>,
        row_group: RowGroupId,
        first: usize,
    ) -> Result<()> {
        let keys = Keys::new(columns, &self.types)?.only(present)?;
        let Some(end) = keys.len().checked_sub(1) else { return Ok(()) };
        let ascends = keys.ascend();
        let (least, greatest) = if ascends { (0, end) } else { keys.extremes() };
        let (least, greatest) = (keys.get(least).ordered(), keys.get(greatest).ordered());
        let span = Span::new(&least, &greatest);
        if let Hashing::UnlessApartFrom(others) = &self.hashing
            && others.meets(&span)
        {
            let met: BTreeSet<&Span> = (0..=end).filter_map(|row| others.around(&keys.get(row).ordered())).collect();
            self.met.lock().extend(met.into_iter().cloned());
        }

        let before = self.row_groups.lock().remove(&row_group);
        let follows = before.as_ref().is_none_or(|noted| noted.last.as_deref().is_some_and(|last| *last < *least));
        let start = || Noted { span: span.clone(), last: None, positions: RoaringBitmap::new(), hashes: Vec::new() };
        let mut noted = before.unwrap_or_else(start);
        noted.span.widen(&span);
        noted.last = (follows && ascends).then(|| greatest.to_vec());
        if !matches!(self.hashing, Hashing::Never) {
            self.held.try_grow(keys.len() as u64 * ROW_BYTES)?;
            noted.hashes.push(keys.hashes());
            let mut insert = |(from, to)| _ = noted.positions.insert_range((first + from) as u32..(first + to) as u32);
            match present {
                Some(present) => present.set_slices().for_each(insert),
                None => insert((0, keys.len())),
            }
        }
        self.row_groups.lock().insert(row_group, noted);
        Ok(())
    }

    pub(super) fn finish(&self) -> Summary {
        let (row_groups, met) = (std::mem::take(&mut *self.row_groups.lock()), std::mem::take(&mut *self.met.lock()));
        let spans: BTreeMap<_, _> = row_groups.iter().map(|(id, noted)| (*id, noted.span.clone())).collect();
        let needs_hashes = match self.hashing {
            Hashing::Never => false,
            Hashing::Always => true,
            Hashing::UnlessApartFrom(_) => {
                let ascend = row_groups.values().all(|noted| noted.last.is_some());
                !(ascend && met.is_empty() && Spans::overlapping(spans.values()).is_empty())
            }
        };
        Summary { spans, hashes: needs_hashes.then(|| packed(row_groups)), met }
    }
}

fn packed(row_groups: BTreeMap<RowGroupId, Noted>) -> Hashes {
    let (mut rows, mut batches) = (Misses::default(), Vec::new());
    for (id, Noted { mut positions, hashes, .. }) in row_groups {
        positions.optimize();
        rows.0.insert(id, positions);
        batches.extend(hashes);
    }
    Hashes::new(&rows, batches.into_iter().flatten())
}
