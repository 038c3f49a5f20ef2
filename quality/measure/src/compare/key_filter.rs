//! A Bloom filter of the digests of keys, with all the bits of a key in one word.

use serde::{Deserialize, Serialize};

const KEYS_IN_WORD: u64 = 4;
/// It travels with each task.
const MOST_WORDS: u64 = 1 << 18;
/// A fuller filter lets most keys pass.
const MOST_KEYS_IN_WORD: u64 = 32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyFilter(Vec<u64>);

impl KeyFilter {
    /// The size of a filter for so many keys, if one is of any use.
    pub fn words_for(keys: u64) -> Option<usize> {
        (keys <= MOST_WORDS * MOST_KEYS_IN_WORD).then(|| (keys / KEYS_IN_WORD).clamp(64, MOST_WORDS) as usize)
    }

    pub fn new(words: usize) -> Self {
        Self(vec![0; words])
    }

    #[inline]
    pub fn insert(&mut self, digest: u128) {
        let (word, bits) = self.bits_of(digest);
        self.0[word] |= bits;
    }

    #[inline]
    pub fn may_contain(&self, digest: u128) -> bool {
        let (word, bits) = self.bits_of(digest);
        self.0[word] & bits == bits
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(ours, theirs)| *ours |= theirs);
    }

    #[inline]
    fn bits_of(&self, digest: u128) -> (usize, u64) {
        let word = (u64::from(digest as u32) * self.0.len() as u64) >> 32;
        let rest = (digest >> 32) as u64;
        (word as usize, 1 << (rest & 63) | 1 << (rest >> 6 & 63) | 1 << (rest >> 12 & 63))
    }
}
