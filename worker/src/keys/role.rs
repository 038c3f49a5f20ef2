//! What a pass does for a key check.

use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use icegauge_common::Result;
use icegauge_measure::keys::{Misses, RowGroupId, Sections};
use icegauge_scan::read::{RowGroup, Values};
use roaring::RoaringBitmap;

use super::sections::Collector;
use super::summary::Summariser;
use super::survey::Survey;

pub(crate) enum KeyRole {
    None,
    /// It looks for runs of keys in order. All rows pass for now.
    Survey(Arc<Survey>),
    /// It notes what a rescan needs of the keys. All rows pass for now.
    Summarise(Arc<Summariser>),
    /// It sends the keys on. All rows pass for now.
    Collect(Collector),
    /// It sends on the keys of the rows whose fingerprints met.
    Confirm(Collector, Arc<Misses>),
    /// It fails the rows that were found.
    Judge(Arc<Misses>),
    /// It reads only as far as the first rows that were found.
    Illustrate(Arc<Misses>),
}

impl KeyRole {
    pub(crate) fn wants(&self, row_group: &RowGroup) -> bool {
        !matches!(self, Self::Confirm(..) | Self::Illustrate(_)) || self.listed(row_group).is_some()
    }

    /// The items of the row group, if the pass needs no others.
    pub(crate) fn only_listed(&self, row_group: &RowGroup) -> Option<&RoaringBitmap> {
        self.listed(row_group).filter(|_| !matches!(self, Self::Judge(_)))
    }

    /// Which of `length` items from the position `first` did not fail; `None` for all.
    pub(crate) fn unlisted(&self, row_group: &RowGroup, first: usize, length: usize) -> Option<BooleanBuffer> {
        self.listed(row_group)
            .filter(|_| !matches!(self, Self::Confirm(..)))
            .map(|positions| !&mask_of(positions, first, length))
    }

    /// Takes a batch's keys, and returns them if they are to be sent on. `first` is the position of its first item.
    pub(crate) fn take(
        &self,
        columns: impl FnOnce() -> Vec<Values>,
        present: Option<&BooleanBuffer>,
        row_group: &RowGroup,
        first: usize,
    ) -> Result<Option<Sections>> {
        match (self, self.listed(row_group)) {
            (Self::Survey(survey), _) => survey.note(&columns(), present, RowGroupId::of(row_group)).map(|()| None),
            (Self::Summarise(summariser), _) => {
                summariser.note(&columns(), present, RowGroupId::of(row_group), first).map(|()| None)
            }
            (Self::Collect(collector), _) => {
                collector.collect(&columns(), present, RowGroupId::of(row_group), first).map(Some)
            }
            (Self::Confirm(collector, _), Some(positions)) => {
                let columns = columns();
                let suspects = mask_of(positions, first, columns[0].rows());
                let collect = || collector.collect(&columns, Some(&suspects), RowGroupId::of(row_group), first);
                (suspects.count_set_bits() > 0).then(collect).transpose()
            }
            _ => Ok(None),
        }
    }

    fn listed(&self, row_group: &RowGroup) -> Option<&RoaringBitmap> {
        let (Self::Confirm(_, misses) | Self::Judge(misses) | Self::Illustrate(misses)) = self else { return None };
        misses.0.get(&RowGroupId::of(row_group))
    }
}

/// Which of `length` items from the position `first` are among `positions`.
pub(crate) fn mask_of(positions: &RoaringBitmap, first: usize, length: usize) -> BooleanBuffer {
    let mut mask = BooleanBufferBuilder::new(length);
    mask.append_n(length, false);
    positions.range(first as u32..(first + length) as u32).for_each(|at| mask.set_bit(at as usize - first, true));
    mask.finish()
}
