//! Keys on their way to their buckets. A section has the keys of one batch that fall in one bucket, each with its
//! position in its row group, and with a payload if the operation needs one.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use bytes::{Buf, BufMut};
use icegauge_common::schema::Type;
use icegauge_common::{Context, Result};
use icegauge_measure::keys::{Bucketing, LaneIndex, Operation, RowGroupId, Sections};
use icegauge_scan::keys::{Key, Keys};
use icegauge_scan::read::Values;
use sha2::{Digest, Sha256};

use super::intervals;

/// The length of the section, the width of its keys (0 if they vary), that of their payloads, and the row group.
const HEADER_BYTES: usize = 8 + 1 + 4 + 16 + 8;
/// A longer value is compared by this many bytes and the SHA-256 of the whole.
const KEPT_BYTES: usize = 4096;

pub(crate) struct Collector {
    pub bucketing: Bucketing,
    pub is_judged: bool,
}

/// What travels beside the keys of a batch: `width` bytes for each, end to end.
#[derive(Clone, Copy, Default)]
pub(crate) struct Payloads<'a> {
    pub bytes: &'a [u8],
    pub width: usize,
}

pub(crate) struct Section<'a> {
    pub row_group: RowGroupId,
    width: u8,
    payload_width: usize,
    records: &'a [u8],
}

impl Collector {
    /// `first` is the position of the batch's first item in its row group.
    pub(crate) fn collect(
        &self,
        columns: &[Values],
        present: Option<&BooleanBuffer>,
        row_group: RowGroupId,
        first: usize,
    ) -> Result<Sections> {
        let (Operation::Disjoint { .. }, [key @ .., from, to]) = (&self.bucketing.operation, columns) else {
            return self.scatter(&self.keys(columns)?, Payloads::default(), present, row_group, first);
        };
        let keys = if key.is_empty() { Keys::Narrow(vec![0; from.rows()]) } else { self.keys(key)? };
        let ends = Payloads { bytes: &intervals::ends(from, to)?, width: intervals::ENDS_BYTES };
        self.scatter(&keys, ends, present, row_group, first)
    }

    pub(crate) fn keys(&self, columns: &[Values]) -> Result<Keys> {
        let Bucketing { types, fingerprints, .. } = &self.bucketing;
        let shorten =
            |(values, ty): (&Values, _)| if *fingerprints { Ok(values.clone()) } else { shortened(values, ty) };
        let columns: Vec<Values> = columns.iter().zip(types).map(shorten).collect::<Result<_>>()?;
        Ok(match Keys::new(&columns, types)? {
            keys @ Keys::Bytes(_) if *fingerprints => Keys::Narrow(keys.hashes()),
            keys => keys,
        })
    }

    /// The keys that are `present`, each with its payload, and with its index plus `first` as its position.
    pub(crate) fn scatter(
        &self,
        keys: &Keys,
        payloads: Payloads,
        present: Option<&BooleanBuffer>,
        row_group: RowGroupId,
        first: usize,
    ) -> Result<Sections> {
        u32::try_from(first + keys.len()).context(|| "a row group has over four billion elements")?;
        let mut items: Vec<u32> =
            present.map_or_else(|| (0..keys.len() as u32).collect(), |mask| mask.set_indices_u32().collect());
        let Bucketing { round, rounds, .. } = self.bucketing;
        if rounds > 1 {
            // Every bit of the hash has another use, so they are mixed again.
            let round_of = |hash: u64| (hash.wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32) as u32 % rounds;
            items.retain(|item| round_of(keys.get(*item as usize).hash()) == round);
        }
        let scatter = Scatter { collector: self, items, payloads, row_group, first: first as u32 };
        Ok(match keys {
            Keys::Narrow(keys) => {
                scatter.run(8, |item| (Key::Packed(keys[item].into()), keys[item].to_le_bytes(), &[]))
            }
            Keys::Wide(keys) => scatter.run(16, |item| (Key::Packed(keys[item]), keys[item].to_le_bytes(), &[])),
            Keys::Bytes(keys) => scatter
                .run(0, |item| (Key::Bytes(keys.value(item)), keys.value_length(item).to_le_bytes(), keys.value(item))),
        })
    }
}

/// A shortened value is longer than any that is kept whole, and so equals none of those.
fn shortened(values: &Values, ty: &Type) -> Result<Values> {
    if !matches!(ty, Type::String | Type::Binary | Type::Fixed(_)) {
        return Ok(values.clone());
    }
    let shorten = |array: &ArrayRef| -> Result<ArrayRef> {
        let array = cast(array, &DataType::Binary)?;
        let all = array.as_binary::<i32>();
        if all.value_offsets().windows(2).all(|ends| (ends[1] - ends[0]) as usize <= KEPT_BYTES) {
            return Ok(array);
        }
        Ok(Arc::new(BinaryArray::from_iter_values((0..all.len()).map(|row| match all.value(row) {
            long if long.len() > KEPT_BYTES => Cow::Owned([&long[..KEPT_BYTES], &Sha256::digest(long)[..]].concat()),
            short => Cow::Borrowed(short),
        }))))
    };
    Ok(match values {
        Values::Coded { dictionary, codes } if dictionary.len() <= codes.len() => {
            Values::Coded { dictionary: shorten(dictionary)?, codes: codes.clone() }
        }
        _ => Values::Plain(shorten(&values.to_array()?)?),
    })
}

struct Scatter<'a> {
    collector: &'a Collector,
    items: Vec<u32>,
    payloads: Payloads<'a>,
    row_group: RowGroupId,
    first: u32,
}

impl Scatter<'_> {
    /// A counting sort by bucket. A record is the item's position, the two parts that `record` gives, and its payload.
    fn run<'k, const N: usize>(&self, width: u8, record: impl Fn(usize) -> (Key<'k>, [u8; N], &'k [u8])) -> Sections {
        let count = self.collector.bucketing.buckets;
        let Payloads { bytes: payloads, width: payload_width } = self.payloads;
        let mut sizes = vec![0usize; count as usize];
        let bucket_of = |item: &u32| {
            let (key, _, tail) = record(*item as usize);
            // A hash table uses the lowest and the highest bits of the hash, so a bucket goes by the middle ones.
            let bucket = ((key.hash() >> 32 & 0xff_ffff) * u64::from(count)) >> 24;
            sizes[bucket as usize] += 4 + N + tail.len() + payload_width;
            bucket as u32
        };
        let buckets: Vec<u32> = self.items.iter().map(bucket_of).collect();
        let used = || sizes.iter().zip(0..count).filter(|(bytes, _)| **bytes > 0);
        let mut bytes = vec![0; used().map(|(length, _)| HEADER_BYTES + length).sum()];
        let mut cursors = vec![0; count as usize];
        let (mut index, mut start) = (LaneIndex::default(), 0);
        for (length, bucket) in used() {
            let mut header = &mut bytes[start..];
            header.put_u64_le(*length as u64);
            header.put_u8(width);
            header.put_u32_le(payload_width as u32);
            header.put_u128_le(self.row_group.file);
            header.put_u64_le(self.row_group.first);
            cursors[bucket as usize] = start + HEADER_BYTES;
            start += HEADER_BYTES + length;
            index.push(2 * bucket + u32::from(self.collector.is_judged), HEADER_BYTES + length);
        }
        for (item, bucket) in self.items.iter().zip(buckets) {
            let ((_, head, tail), cursor) = (record(*item as usize), &mut cursors[bucket as usize]);
            let slot = &mut bytes[*cursor..*cursor + 4 + N + tail.len()];
            slot[..4].copy_from_slice(&(self.first + item).to_le_bytes());
            slot[4..4 + N].copy_from_slice(&head);
            slot[4 + N..].copy_from_slice(tail);
            *cursor += slot.len();
            if payload_width > 0 {
                bytes[*cursor..][..payload_width]
                    .copy_from_slice(&payloads[*item as usize * payload_width..][..payload_width]);
                *cursor += payload_width;
            }
        }
        Sections { index, bytes: bytes.into() }
    }
}

impl<'a> Section<'a> {
    /// Takes one section from the front of `bytes`.
    #[inline]
    pub(super) fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let mut header = bytes.split_off(..HEADER_BYTES)?;
        let (length, width) = (header.get_u64_le(), header.get_u8());
        let payload_width = header.get_u32_le() as usize;
        let row_group = RowGroupId { file: header.get_u128_le(), first: header.get_u64_le() };
        Some(Self { row_group, width, payload_width, records: bytes.split_off(..length as usize)? })
    }

    /// Calls `visit` with each key whose hash is `wanted`, and its position.
    #[inline(always)]
    pub(super) fn each_where(&self, wanted: impl FnMut(u64) -> bool, mut visit: impl FnMut(Key, u32)) {
        self.each_record(wanted, |key, position, _| visit(key, position));
    }

    /// As [`Self::each_where`], with each key's payload.
    #[inline(always)]
    pub(crate) fn each_record(
        &self,
        mut wanted: impl FnMut(u64) -> bool,
        mut visit: impl FnMut(Key<'a>, u32, &'a [u8]),
    ) {
        let mut rest = self.records;
        if self.width == 0 {
            while !rest.is_empty() {
                let (position, length) = (rest.get_u32_le(), rest.get_u32_le() as usize);
                let key = Key::Bytes(rest.split_off(..length).unwrap_or_default());
                let payload = rest.split_off(..self.payload_width).unwrap_or_default();
                if wanted(key.hash()) {
                    visit(key, position, payload);
                }
            }
            return;
        }
        let key_end = 4 + usize::from(self.width);
        for record in rest.chunks_exact(key_end + self.payload_width) {
            let low = (&record[4..]).get_u64_le();
            let high = if self.width == 16 { (&record[12..]).get_u64_le() } else { 0 };
            let key = Key::Packed(u128::from(high) << 64 | u128::from(low));
            if wanted(key.hash()) {
                visit(key, (&record[..4]).get_u32_le(), &record[key_end..]);
            }
        }
    }
}
