//! Rows or elements, by where they lie.

use std::collections::BTreeMap;

use icegauge_common::encoding::fingerprint;
use icegauge_scan::read::RowGroup;
use icegauge_scan::split::{DataFile, Split};
use roaring::RoaringBitmap;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RowGroupId {
    /// A hash of its file's path.
    pub file: u128,
    /// The position of its first row in the file.
    pub first: u64,
}

/// The rows or elements that fail a key check, or may, by their positions in their row groups.
#[derive(Clone, Debug, Default)]
pub struct Misses(pub BTreeMap<RowGroupId, RoaringBitmap>);

impl RowGroupId {
    pub fn of(row_group: &RowGroup) -> Self {
        Self { file: fingerprint(&row_group.data_file().path), first: row_group.first }
    }
}

impl Misses {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn count(&self) -> u64 {
        self.0.values().map(RoaringBitmap::len).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.0.values().map(|positions| positions.serialized_size() as u64).sum()
    }

    #[inline]
    pub fn insert(&mut self, row_group: RowGroupId, position: u32) {
        self.0.entry(row_group).or_default().insert(position);
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(row_group, positions)| *self.0.entry(row_group).or_default() |= positions);
    }

    pub fn shared_with(&self, other: &Self) -> Self {
        let shared = |(id, positions): (&RowGroupId, &RoaringBitmap)| Some((*id, positions & other.0.get(id)?));
        Self(self.0.iter().filter_map(shared).filter(|(_, positions)| !positions.is_empty()).collect())
    }

    pub fn has_file(&self, file: &DataFile) -> bool {
        self.in_file(file).next().is_some()
    }

    /// Those in the files of the splits.
    pub fn within(&self, splits: &[Split]) -> Self {
        let files = splits.chunk_by(|a, b| a.file.path == b.file.path).map(|splits| &splits[0].file);
        Self(files.flat_map(|file| self.in_file(file)).map(|(id, positions)| (*id, positions.clone())).collect())
    }

    fn in_file(&self, file: &DataFile) -> impl Iterator<Item = (&RowGroupId, &RoaringBitmap)> {
        let file = fingerprint(&file.path);
        self.0.range(RowGroupId { file, first: 0 }..=RowGroupId { file, first: u64::MAX })
    }
}

impl Serialize for Misses {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|(row_group, positions)| {
            let mut bytes = Vec::new();
            positions.serialize_into(&mut bytes).expect("writing to a vector cannot fail");
            (row_group, bytes::Bytes::from(bytes))
        }))
    }
}

impl<'de> Deserialize<'de> for Misses {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bitmap = |(row_group, bytes): (RowGroupId, bytes::Bytes)| {
            Ok((row_group, RoaringBitmap::deserialize_from(&bytes[..]).map_err(D::Error::custom)?))
        };
        Vec::deserialize(deserializer)?.into_iter().map(bitmap).collect::<Result<_, _>>().map(Self)
    }
}
