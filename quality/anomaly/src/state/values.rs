//! The distinct values of a period: the count of each while they are few, and then a sample of them.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// A longer text is named by its start.
const NAME_BYTES: usize = 80;
const SLOTS: usize = 128;
/// The relative standard error of a sketch's count.
pub(crate) const SKETCH_ERROR: f64 = 0.09;

/// The rows of each value. A key is a number's own bits, or the hash of a text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Counts {
    /// The most values that it may have.
    limit: u16,
    /// In the order of their keys.
    entries: Vec<Entry>,
    names: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Entry {
    key: u64,
    rows: u64,
    /// Where its name lies in `names`.
    name: (u32, u32),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Distinct {
    Few(Counts),
    Many(Sketch),
}

/// One-permutation MinHash. Values are shared out among slots, and each slot keeps the greatest 31-bit hash that it has
/// met, followed by a bit that says whether that value came again. So it samples values whatever their frequency, and a
/// column without duplicates shows exactly none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sketch(Vec<u32>);

impl Counts {
    /// Returns false, and adds nothing, if the value would be one too many.
    #[inline]
    pub(crate) fn add(&mut self, key: u64, name: &str, rows: u64, limit: u16) -> bool {
        match self.entries.binary_search_by_key(&key, |entry| entry.key) {
            Ok(at) => self.entries[at].rows += rows,
            Err(_) if self.entries.len() >= limit.into() => return false,
            Err(at) => {
                let start = self.names.len() as u32;
                self.names.push_str(&name[..name.floor_char_boundary(NAME_BYTES)]);
                self.entries.insert(at, Entry { key, rows, name: (start, self.names.len() as u32) });
                self.limit = limit;
            }
        }
        true
    }

    /// Returns false if together they have too many values.
    pub(crate) fn merge(&mut self, other: &Self) -> bool {
        other.iter().all(|(key, name, rows)| self.add(key, name, rows, other.limit))
    }

    /// Each value's key, name and rows.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (u64, &str, u64)> {
        let name = |entry: &Entry| self.names.get(entry.name.0 as usize..entry.name.1 as usize).unwrap_or_default();
        self.entries.iter().map(move |entry| (entry.key, name(entry), entry.rows))
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn rows_of(&self, key: u64) -> u64 {
        self.entries.binary_search_by_key(&key, |entry| entry.key).map_or(0, |at| self.entries[at].rows)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.entries.capacity() * size_of::<Entry>() + self.names.capacity()
    }
}

impl Default for Distinct {
    fn default() -> Self {
        Self::Few(Counts::default())
    }
}

impl Distinct {
    #[inline]
    pub(crate) fn add(&mut self, key: u64, name: &str, rows: u64, limit: u16) {
        match self {
            Self::Many(sketch) => sketch.add(key, rows),
            Self::Few(counts) => {
                if !counts.add(key, name, rows, limit) {
                    let mut sketch = Sketch(vec![0; SLOTS]);
                    sketch.add_all(counts);
                    sketch.add(key, rows);
                    *self = Self::Many(sketch);
                }
            }
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        match (&mut *self, other) {
            (_, Self::Few(theirs)) => {
                theirs.iter().for_each(|(key, name, rows)| self.add(key, name, rows, theirs.limit))
            }
            (Self::Few(ours), Self::Many(mut sketch)) => {
                sketch.add_all(ours);
                *self = Self::Many(sketch);
            }
            (Self::Many(ours), Self::Many(theirs)) => {
                ours.0.iter_mut().zip(theirs.0).for_each(|(ours, theirs)| *ours = joined(*ours, theirs));
            }
        }
    }

    pub(crate) fn counts(&self) -> Option<&Counts> {
        if let Self::Few(counts) = self { Some(counts) } else { None }
    }

    /// How many there are among so many values. Past the limit it is an estimate.
    pub(crate) fn count(&self, values: u64) -> f64 {
        match self {
            Self::Few(counts) => counts.len() as f64,

            // The greatest hash of a slot lies an exponential distance below the top, and an empty slot says only that
            // the distance is over 1.
            Self::Many(Sketch(slots)) => {
                let distances: f64 = slots.iter().map(|slot| f64::from(!slot) / f64::from(u32::MAX)).sum();
                (SLOTS as f64 * self.repeats().1 as f64 / distances).round().min(values as f64)
            }
        }
    }

    /// How many of a sample of the distinct values occur more than once, and the size of the sample.
    pub(crate) fn repeats(&self) -> (u64, u64) {
        let (repeated, all) = match self {
            Self::Few(counts) => (counts.entries.iter().filter(|entry| entry.rows > 1).count(), counts.len()),
            Self::Many(Sketch(slots)) => {
                (slots.iter().filter(|slot| *slot & 1 == 1).count(), slots.iter().filter(|slot| **slot > 0).count())
            }
        };
        (repeated as u64, all as u64)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.counts().map_or(4 * SLOTS, Counts::bytes)
    }
}

impl Sketch {
    #[inline]
    fn add(&mut self, key: u64, rows: u64) {
        let hash = xxh3_64(&key.to_le_bytes());
        let slot = &mut self.0[hash as usize % SLOTS];
        *slot = joined(*slot, ((hash >> 32) as u32).max(2) & !1 | u32::from(rows > 1));
    }

    fn add_all(&mut self, counts: &Counts) {
        counts.entries.iter().for_each(|entry| self.add(entry.key, entry.rows));
    }
}

#[inline]
fn joined(a: u32, b: u32) -> u32 {
    a.max(b) | u32::from((a | 1 == b | 1) & (a > 0))
}
