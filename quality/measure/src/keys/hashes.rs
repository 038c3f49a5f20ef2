//! The hashes of keys in the order of their rows, at five and a half bytes a row. They tell a rescan which earlier rows
//! may share a key with the new ones. Only the keys themselves can say that they do.

use bytes::{Buf, BufMut, Bytes};
use icegauge_common::encoding::{decode, encode};
use icegauge_common::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Misses;

const BITS: u32 = 44;
const MASK: u64 = (1 << BITS) - 1;
/// Two hashes fill so many bytes.
const PAIR_BYTES: usize = 11;

/// The number of hashes, their pairs, and the positions of their rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hashes(pub Bytes);

/// Some hashes, to be sought among many more.
pub struct Sought {
    /// A Bloom filter, which spares nearly all searches of `sorted`.
    words: Vec<u64>,
    sorted: Vec<u64>,
}

impl Hashes {
    /// There is a hash for each of the rows, in their order.
    pub fn new(rows: &Misses, mut hashes: impl Iterator<Item = u64>) -> Self {
        let positions = encode(rows);
        let mut bytes = Vec::with_capacity(8 + (rows.count() as usize).div_ceil(2) * PAIR_BYTES + positions.len());
        bytes.put_u64_le(rows.count());
        while let Some(first) = hashes.next() {
            let pair = u128::from(first & MASK) | u128::from(hashes.next().unwrap_or(0)) << BITS;
            bytes.extend_from_slice(&pair.to_le_bytes()[..PAIR_BYTES]);
        }
        bytes.extend(positions);
        Self(bytes.into())
    }

    /// The rows whose hashes are sought.
    pub fn rows_with(&self, sought: &Sought) -> Result<Misses> {
        let mut found = Vec::new();
        let positions = self.each(|index, hash| {
            if sought.has(hash) {
                found.push(index as u64);
            }
        })?;
        let (mut rows, mut start, mut found) = (Misses::default(), 0, found.into_iter().peekable());
        for (row_group, positions) in decode::<Misses>(positions)?.0 {
            let end = start + positions.len();
            let (mut positions, mut next) = (positions.into_iter(), start);
            while let Some(index) = found.next_if(|index| *index < end) {
                rows.insert(row_group, positions.nth((index - next) as usize).context(damaged)?);
                next = index + 1;
            }
            start = end;
        }
        Ok(rows)
    }

    /// Visits each hash with its index, and gives the bytes that follow them.
    #[inline(always)]
    fn each(&self, mut visit: impl FnMut(usize, u64)) -> Result<&[u8]> {
        let mut rest = &self.0[..];
        let count = rest.try_get_u64_le().context(damaged)? as usize;
        let pairs = rest.split_off(..count.div_ceil(2).saturating_mul(PAIR_BYTES)).context(damaged)?;
        for (number, pair) in pairs.as_chunks::<PAIR_BYTES>().0.iter().enumerate() {
            visit(2 * number, (&pair[..8]).get_u64_le() & MASK);
            if 2 * number + 1 < count {
                visit(2 * number + 1, (&pair[PAIR_BYTES - 8..]).get_u64_le() >> (64 - BITS));
            }
        }
        Ok(rest)
    }
}

fn damaged() -> &'static str {
    "the hashes of some keys are damaged"
}

impl Sought {
    /// What it holds for each row, with the hashes from which it is made.
    pub const ROW_BYTES: u64 = 32;

    pub fn new(all: &[Hashes]) -> Result<Self> {
        let mut sorted = Vec::new();
        for hashes in all {
            hashes.each(|_, hash| sorted.push(hash))?;
        }
        sorted.sort_unstable();
        let mut words = vec![0; (sorted.len() / 2).next_power_of_two()];
        for hash in &sorted {
            let (word, bits) = bits_of(*hash, words.len());
            words[word] |= bits;
        }
        Ok(Self { words, sorted })
    }

    pub fn has_repeats(&self) -> bool {
        self.sorted.windows(2).any(|pair| pair[0] == pair[1])
    }

    #[inline(always)]
    fn has(&self, hash: u64) -> bool {
        let (word, bits) = bits_of(hash, self.words.len());
        self.words[word] & bits == bits && self.sorted.binary_search(&hash).is_ok()
    }
}

#[inline(always)]
fn bits_of(hash: u64, words: usize) -> (usize, u64) {
    (hash as usize & (words - 1), 1 << (hash >> 26 & 63) | 1 << (hash >> 32 & 63) | 1 << (hash >> 38 & 63))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keys::RowGroupId;

    /// Each row is a row group's number, a position and a hash, in order.
    fn hashes_of(rows: &[(u64, u32, u64)]) -> (Misses, Hashes) {
        let mut positions = Misses::default();
        rows.iter().for_each(|(first, position, _)| positions.insert(RowGroupId { file: 1, first: *first }, *position));
        let hashes = Hashes::new(&positions, rows.iter().map(|row| row.2));
        (positions, hashes)
    }

    #[test]
    fn exactly_the_rows_with_a_sought_hash_are_found() {
        let mut rng = fastrand::Rng::with_seed(8);
        for _ in 0..300 {
            let values: Vec<u64> = (0..40).map(|_| rng.u64(..)).chain([0]).collect();
            let mut rows = |most: u64| -> Vec<_> {
                let all = (0..most).flat_map(|row_group| (0..20).map(move |position| (row_group, position * 9000)));
                all.filter_map(|(first, at)| Some((first, at, *values.get(rng.usize(..80))?))).collect()
            };
            let (old, new) = (rows(4), rows(1));
            let sought = Sought::new(&[hashes_of(&new).1]).unwrap();

            let times = |hash| new.iter().filter(|row| row.2 == hash).count();
            let expected: Vec<_> = old.iter().filter(|row| times(row.2) > 0).copied().collect();
            assert_eq!(hashes_of(&old).1.rows_with(&sought).unwrap().0, hashes_of(&expected).0.0);
            assert_eq!(sought.has_repeats(), new.iter().any(|row| times(row.2) > 1));
        }
    }

    #[test]
    fn a_row_takes_under_six_bytes_even_among_scattered_nulls() {
        let rows: Vec<_> = (0..300_000).filter(|row| row % 3 > 0).map(|row| (0, row, u64::from(row))).collect();
        assert!(hashes_of(&rows).1.0.len() < 6 * rows.len());
    }
}
