//! Which delete files may apply to a data file. Those of one file go with it; the others form one set for each
//! partition and one for the table, so that the plan grows with the sum of the files and not with their product.

use std::collections::HashMap;
use std::sync::Arc;

use icegauge_common::column_ref::ColumnRef;
use icegauge_common::encoding::fingerprint;
use icegauge_common::location::Location;
use icegauge_common::{Context, Error, Result};
use icegauge_table::Table;
use icegauge_table::manifest::{Content, Format, Manifest, ManifestEntry};

use super::partition_id;
use crate::split::{DataFile, DeleteFile, DeleteKind, DeleteSet, InStore, PartitionId, names_file};

#[derive(Default)]
pub(super) struct DeleteFileIndex {
    /// By the data file's path less its scheme and host.
    own: HashMap<String, Vec<Own>>,
    /// Each with the highest data sequence number to which some file of it applies. `None` is for all partitions.
    shared: HashMap<Option<PartitionId>, (u128, i64)>,
    sets: HashMap<u128, Arc<DeleteSet>>,
    /// For each set, its files' reaches from the highest down, each with the sum of the files' hashes so far.
    sums: HashMap<u128, Vec<(i64, u128)>>,
}

struct Own {
    named: String,
    partition: PartitionId,
    file: DeleteFile,
}

impl DeleteFileIndex {
    /// `found` has one item for each entry of the manifests.
    pub(super) fn new(table: &Table, manifests: Vec<Manifest>, found: Vec<InStore>) -> Result<Self> {
        let mut found = found.into_iter();
        let mut index = Self::default();
        let mut sets = HashMap::<Option<PartitionId>, DeleteSet>::new();
        for manifest in manifests {
            let spec = &table.metadata.specs[&manifest.spec_id];
            for entry in manifest.entries {
                let partition = partition_id(spec, &entry.partition);
                let in_store = found.next().unwrap_or_default();
                let file = |kind| {
                    let ManifestEntry { format, size, records, sequence_number, .. } = entry;
                    DeleteFile { path: entry.path.clone(), format, size, records, sequence_number, kind, in_store }
                };
                match (entry.content, only_file(&entry)) {
                    (Content::Data, _) => {
                        return Err(corrupt(format!("a manifest of deletes lists the data file {}", entry.path)));
                    }
                    (Content::EqualityDeletes, _) => {
                        let set = sets.entry((!spec.is_unpartitioned()).then_some(partition)).or_default();
                        let key = key(table, &entry)?;
                        let key_index = set.keys.iter().position(|known| *known == key).unwrap_or(set.keys.len());
                        set.keys.extend((key_index == set.keys.len()).then_some(key));
                        set.files.push(file(DeleteKind::Equality(key_index)));
                    }
                    (Content::PositionDeletes, Some(named)) => {
                        let own = Own { file: file(position_kind(&entry)?), partition, named };
                        index.own.entry(Location::parse(&own.named).path.to_owned()).or_default().push(own);
                    }
                    (Content::PositionDeletes, None) if entry.format == Format::Puffin => {
                        return Err(corrupt(format!("a deletion vector in {} names no data file", entry.path)));
                    }
                    (Content::PositionDeletes, None) => {
                        sets.entry(Some(partition)).or_default().files.push(file(DeleteKind::Positions))
                    }
                }
            }
        }
        for (scope, mut set) in sets {
            set.id = fingerprint(&(&table.metadata.uuid, &table.resolver, &table.metadata.name_mapping, &set));
            index.shared.insert(scope, (set.id, set.files.iter().map(DeleteFile::reach).max().unwrap_or(i64::MIN)));
            index.sums.insert(set.id, running_sums(&set));
            index.sets.insert(set.id, Arc::new(set));
        }
        Ok(index)
    }

    pub(super) fn set(&self, id: u128) -> Option<Arc<DeleteSet>> {
        self.sets.get(&id).cloned()
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &DeleteFile> {
        self.own.values().flatten().map(|own| &own.file).chain(self.sets.values().flat_map(|set| &set.files))
    }

    pub(super) fn applying_to<'a>(&'a self, files: impl IntoIterator<Item = &'a DataFile>) -> Vec<&'a DeleteFile> {
        let (mut own, mut oldest) = (Vec::new(), HashMap::<u128, i64>::new());
        for file in files {
            own.extend(&file.own_deletes);
            for set in &file.delete_sets {
                let oldest = oldest.entry(*set).or_insert(i64::MAX);
                *oldest = file.sequence_number.min(*oldest);
            }
        }
        let reaching =
            |(set, oldest): (u128, i64)| self.sets[&set].files.iter().filter(move |file| file.reach() >= oldest);
        own.into_iter().chain(oldest.into_iter().flat_map(reaching)).collect()
    }

    /// A hash of those files of a set that apply to data of this sequence number.
    pub(super) fn reaching(&self, id: u128, sequence_number: i64) -> u128 {
        let sums = self.sums.get(&id).map_or(&[][..], Vec::as_slice);
        sums[..sums.partition_point(|(reach, _)| *reach >= sequence_number)].last().map_or(0, |(_, sum)| *sum)
    }

    pub(super) fn attach(&self, data: &mut DataFile) -> Result<()> {
        let shared = [Some(data.partition), None].into_iter().filter_map(|scope| self.shared.get(&scope));
        data.delete_sets = shared.filter(|(_, reach)| *reach >= data.sequence_number).map(|(id, _)| *id).collect();
        let own = self.own.get(Location::parse(&data.path).path).into_iter().flatten();
        for own in own.filter(|own| own.file.reach() >= data.sequence_number && names_file(&own.named, &data.path)) {
            if own.partition != data.partition {
                return Err(corrupt(format!(
                    "{} deletes from {}, but is in another partition",
                    own.file.path, data.path
                )));
            }
            data.own_deletes.push(own.file.clone());
        }
        let is_vector = |file: &DeleteFile| matches!(file.kind, DeleteKind::Vector(_));
        if data.own_deletes.iter().any(is_vector) {
            data.own_deletes.retain(is_vector);
            if data.own_deletes.len() > 1 {
                return Err(corrupt(format!("{} has more than one deletion vector", data.path)));
            }
        }
        Ok(())
    }
}

fn running_sums(set: &DeleteSet) -> Vec<(i64, u128)> {
    let hash = |file: &DeleteFile| {
        // A key's index in the set depends on the set's other files.
        let key = if let DeleteKind::Equality(key_index) = file.kind { Some(&set.keys[key_index]) } else { None };
        (file.reach(), fingerprint(&(&file.path, file.size, file.records, file.sequence_number, key, &file.in_store)))
    };
    let mut sums: Vec<(i64, u128)> = set.files.iter().map(hash).collect();
    sums.sort_unstable_by(|a, b| b.cmp(a));
    for index in 1..sums.len() {
        sums[index].1 = sums[index].1.wrapping_add(sums[index - 1].1);
    }
    sums
}

fn corrupt(what: String) -> Error {
    Error::new(format!("the table's metadata is corrupt: {what}"))
}

/// The one data file that a position delete file names. Bounds that were cut short are never equal.
fn only_file(entry: &ManifestEntry) -> Option<String> {
    let paths = entry.stats.first().filter(|paths| paths.lower == paths.upper);
    let bound = || String::from_utf8(paths?.lower.clone()?).ok().filter(|path| !path.is_empty());
    entry.referenced_data_file.clone().or_else(bound)
}

fn position_kind(entry: &ManifestEntry) -> Result<DeleteKind> {
    match (entry.format, entry.content_offset, entry.content_size) {
        (Format::Puffin, Some(offset), Some(size)) => Ok(DeleteKind::Vector(offset..offset.saturating_add(size))),
        (Format::Puffin, ..) => Err(corrupt(format!("a deletion vector in {} has no offset or size", entry.path))),
        _ => Ok(DeleteKind::Positions),
    }
}

/// A key column may have been dropped since, and still counts.
fn key(table: &Table, entry: &ManifestEntry) -> Result<Vec<ColumnRef>> {
    let mut ids = entry.equality_ids.clone();
    ids.sort_unstable();
    ids.dedup();
    let mut key = Vec::new();
    for id in ids {
        let column = table
            .metadata
            .any_column(id)
            .context(|| format!("{} deletes by field {id}, which no schema has", entry.path))?;
        for column in column.with_descendants() {
            match column.ty() {
                ty if ty.is_ordered() && !column.is_element() => key.push(ColumnRef::new(&column)),
                icegauge_common::schema::Type::Struct(_) => {}
                ty => {
                    return Err(Error::new(format!(
                        "{} deletes by `{}`, and a {ty} cannot be a key",
                        entry.path,
                        column.name()
                    )));
                }
            }
        }
    }
    if key.is_empty() { Err(corrupt(format!("the equality deletes in {} have no key", entry.path))) } else { Ok(key) }
}

#[cfg(test)]
mod tests {
    use icegauge_common::schema::{Field, Type};

    use super::*;

    /// The hash for data of sequence number 5, under equality deletes with these sequence numbers and key fields.
    fn hash(deletes: &[(i64, i32)]) -> u128 {
        let mut set = DeleteSet::default();
        for (key_index, (sequence_number, field)) in deletes.iter().copied().enumerate() {
            let path = format!("{sequence_number}.parquet");
            let kind = DeleteKind::Equality(key_index);
            set.keys.push(vec![ColumnRef::top_level(Field::optional(field, "key", Type::Long))]);
            set.files.push(DeleteFile {
                path,
                format: Format::Parquet,
                size: 9,
                records: 1,
                sequence_number,
                kind,
                in_store: InStore::default(),
            });
        }
        DeleteFileIndex { sums: [(0, running_sums(&set))].into(), ..DeleteFileIndex::default() }.reaching(0, 5)
    }

    #[test]
    fn only_the_deletes_that_reach_a_file_are_in_its_hash() {
        let known = hash(&[(6, 1), (8, 2)]);
        assert_eq!(hash(&[(8, 2), (5, 3), (2, 1), (6, 1)]), known);
        assert_eq!(hash(&[(5, 1)]), hash(&[]));
        for other in [&[(8, 2)][..], &[(6, 1), (8, 2), (9, 1)], &[(6, 2), (8, 1)]] {
            assert_ne!(hash(other), known);
        }
    }
}
