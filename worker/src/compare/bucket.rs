//! One bucket's rows, and the table in which they meet.

use hashbrown::HashTable;
use icegauge_common::Result;
use icegauge_scan::digest::Digest;
use icegauge_scan::keys::Key;

use crate::keys::{Section, Store};

/// A part this small is matched whatever it takes.
const FINEST_MASK: u64 = 0xf_ffff;

pub(super) struct Bucket<'a> {
    pub store: &'a Store,
    pub number: u32,
    /// The bytes that a table's entries may take.
    pub limit: u64,
}

/// The rows of a bucket whose keys have some bits.
pub(super) struct Part<'a> {
    bucket: &'a Bucket<'a>,
    mask: u64,
    bits: u64,
}

impl Bucket<'_> {
    /// `attempt` says whether its table fitted. If not, it is called again for each half of the part.
    pub(super) fn in_parts(&self, mut attempt: impl FnMut(Part) -> Result<bool>) -> Result<()> {
        let mut parts = vec![(0, 0)];
        while let Some((mask, bits)) = parts.pop() {
            if !attempt(Part { bucket: self, mask, bits })? {
                parts.extend([(2 * mask + 1, bits), (2 * mask + 1, bits | (mask + 1))]);
            }
        }
        Ok(())
    }
}

impl Part<'_> {
    /// Calls `visit` with each section of a side, in the same order every time, until it says false. Returns whether
    /// it saw them all.
    #[inline]
    pub(super) fn each_section(&self, side: usize, visit: impl FnMut(&Section) -> bool) -> Result<bool> {
        self.bucket.store.each_section(2 * self.bucket.number + side as u32, visit)
    }

    /// Calls `visit` with the key, the position and the payload of each of its rows in a section, by position.
    #[inline(always)]
    pub(super) fn each_row(&self, section: &Section, mut visit: impl FnMut(Digest, u32, &[u8])) {
        section.each_record(
            |_| true,
            |key, position, payload| match key {
                Key::Packed(key) if (key >> 64) as u64 & self.mask == self.bits => visit(key, position, payload),
                Key::Packed(_) | Key::Bytes(_) => {}
            },
        );
    }

    pub(super) fn fits(&self, bytes: u64) -> bool {
        bytes <= self.bucket.limit || self.mask >= FINEST_MASK
    }
}

/// Entries by digest, in the order in which they came. The index is small enough to stay in the processor's cache.
#[derive(Default)]
pub(super) struct Table<T> {
    index: HashTable<u32>,
    pub entries: Vec<T>,
}

/// An entry holds its own digest, which saves the padding of a pair.
pub(super) trait Entry {
    fn new(digest: Digest) -> Self;
    fn digest(&self) -> Digest;
}

impl<T: Entry> Table<T> {
    pub(super) fn clear(&mut self) {
        self.index.clear();
        self.entries.clear();
    }

    #[inline(always)]
    pub(super) fn position(&self, digest: Digest) -> Option<usize> {
        self.index.find(digest as u64, |at| self.entries[*at as usize].digest() == digest).map(|at| *at as usize)
    }

    #[inline(always)]
    pub(super) fn entry(&mut self, digest: Digest) -> &mut T {
        let at = self.position(digest).unwrap_or_else(|| {
            let Self { index, entries } = self;
            index.insert_unique(digest as u64, entries.len() as u32, |at| entries[*at as usize].digest() as u64);
            entries.push(T::new(digest));
            entries.len() - 1
        });
        &mut self.entries[at]
    }

    /// What its entries take.
    pub(super) fn bytes(&self) -> u64 {
        (self.entries.len() * (size_of::<T>() + size_of::<u64>())) as u64
    }

    /// What it has allocated.
    pub(super) fn room(&self) -> u64 {
        (self.entries.capacity() * size_of::<T>() + self.index.allocation_size()) as u64
    }
}
