//! What stands for the columns of a row that are not its key: the sum of their digests, and a weighted sum.
//!
//! The weighted sum has the low half of each digest times its column's number. If two rows differ in one column, their
//! weighted sums differ by that column's number times as much as their sums do. So the column is known without a second
//! read, as an error-correcting code locates one error.

use icegauge_scan::digest::Digest;

pub(super) const BYTES: usize = 24;

#[derive(Clone, Copy, Default)]
pub(super) struct Sums {
    pub plain: Digest,
    weighted: u64,
}

impl Sums {
    /// `None` for an empty payload.
    #[inline(always)]
    pub(super) fn read(payload: &[u8]) -> Option<Self> {
        let (plain, weighted) = payload.split_first_chunk()?;
        Some(Self { plain: u128::from_le_bytes(*plain), weighted: u64::from_le_bytes(*weighted.first_chunk()?) })
    }

    /// Adds the digest of a cell in the column at this index.
    #[inline(always)]
    pub(super) fn add(payload: &mut [u8; BYTES], column: usize, digest: Digest) {
        let Self { plain, weighted } = Self::read(payload).unwrap_or_default();
        let weighted = weighted.wrapping_add((digest as u64).wrapping_mul(column as u64 + 1));
        payload[..16].copy_from_slice(&plain.wrapping_add(digest).to_le_bytes());
        payload[16..].copy_from_slice(&weighted.to_le_bytes());
    }

    #[inline(always)]
    pub(super) fn minus(self, other: Self) -> Self {
        Self { plain: self.plain.wrapping_sub(other.plain), weighted: self.weighted.wrapping_sub(other.weighted) }
    }

    /// Of a difference between two rows: the index of the column in which they differ, if there is only one.
    pub(super) fn only_column(self, columns: usize) -> Option<usize> {
        // With more zeros at its end, several numbers could give the same product.
        let step = Some(self.plain as u64).filter(|step| step.trailing_zeros() < 32)?;
        (0..columns).find(|column| step.wrapping_mul(*column as u64 + 1) == self.weighted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_column_is_located_and_several_never_pass_for_one() {
        let mut rng = fastrand::Rng::with_seed(3);
        let sums = |digests: &[Digest]| {
            let mut payload = [0; BYTES];
            digests.iter().enumerate().for_each(|(column, digest)| Sums::add(&mut payload, column, *digest));
            Sums::read(&payload).unwrap()
        };
        for _ in 0..5000 {
            let old: Vec<Digest> = (0..rng.usize(2..40)).map(|_| rng.u128(..)).collect();
            let count = rng.usize(1..4);
            let (mut new, changed) = (old.clone(), rng.choose_multiple(0..old.len(), count));
            changed.iter().for_each(|column| new[*column] = if rng.bool() { 0 } else { rng.u128(..) });
            let expected = (changed.len() == 1).then_some(changed[0]);
            assert_eq!(sums(&new).minus(sums(&old)).only_column(old.len()), expected);
        }
    }
}
