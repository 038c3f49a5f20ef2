//! A snapshot's manifest list.

use icegauge_common::{Error, Result};

use super::datum;
use super::ids::list;
use crate::avro::{AvroField, Cursor, Header};

#[derive(Clone, Debug, Default)]
pub struct ManifestFile {
    /// As recorded.
    pub path: String,
    pub length: Option<u64>,
    pub spec_id: Option<i32>,
    pub holds_deletes: bool,
    pub sequence_number: i64,
    pub added_snapshot_id: Option<i64>,
    pub added_files: Option<u64>,
    pub existing_files: Option<u64>,
    /// Added and existing, as far as the list says.
    pub live_rows: u64,
    /// One for each field of its spec, or none.
    pub partitions: Vec<PartitionSummary>,
    /// The rest is only for a writer to hand on.
    pub min_sequence_number: i64,
    pub deleted_files: Option<u64>,
    pub added_rows: Option<u64>,
    pub existing_rows: Option<u64>,
    pub deleted_rows: Option<u64>,
    pub first_row_id: Option<u64>,
    pub is_encrypted: bool,
}

#[derive(Clone, Debug, Default)]
pub struct PartitionSummary {
    pub contains_null: Option<bool>,
    pub contains_nan: Option<bool>,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

impl ManifestFile {
    pub fn live_files(&self) -> Option<u64> {
        self.added_files?.checked_add(self.existing_files?)
    }
}

pub fn read_list(bytes: &[u8]) -> Result<Vec<ManifestFile>> {
    let header = Header::parse(bytes)?;
    let fields = header.schema.fields();
    let ids = datum::ids(fields, list::NAMES);
    if !ids.contains(&list::MANIFEST_PATH) {
        return Err(Error::new("it is no manifest list"));
    }
    let mut files = Vec::new();
    header.records(&bytes[header.length..], |cursor| {
        let mut file = ManifestFile::default();
        for (AvroField { ty, .. }, id) in fields.iter().zip(&ids) {
            match *id {
                list::MANIFEST_PATH => file.path = datum::text(cursor, ty)?.unwrap_or_default().to_owned(),
                list::MANIFEST_LENGTH => file.length = datum::count(cursor, ty)?,
                list::PARTITION_SPEC_ID => file.spec_id = datum::long(cursor, ty)?.map(|id| id as i32),
                list::ADDED_SNAPSHOT_ID => file.added_snapshot_id = datum::long(cursor, ty)?,
                list::ADDED_FILES_COUNT => file.added_files = datum::count(cursor, ty)?,
                list::EXISTING_FILES_COUNT => file.existing_files = datum::count(cursor, ty)?,
                list::PARTITIONS => {
                    datum::each(cursor, ty, |cursor, fields| summary(cursor, fields).map(|s| file.partitions.push(s)))?
                }
                list::ADDED_ROWS_COUNT => file.added_rows = datum::count(cursor, ty)?,
                list::EXISTING_ROWS_COUNT => file.existing_rows = datum::count(cursor, ty)?,
                list::DELETED_ROWS_COUNT => file.deleted_rows = datum::count(cursor, ty)?,
                list::DELETED_FILES_COUNT => file.deleted_files = datum::count(cursor, ty)?,
                list::FIRST_ROW_ID => file.first_row_id = datum::count(cursor, ty)?,
                list::KEY_METADATA => file.is_encrypted = datum::bytes(cursor, ty)?.is_some_and(|key| !key.is_empty()),
                list::MIN_SEQUENCE_NUMBER => file.min_sequence_number = datum::long(cursor, ty)?.unwrap_or(0),
                list::SEQUENCE_NUMBER => file.sequence_number = datum::long(cursor, ty)?.unwrap_or(0),
                list::CONTENT => file.holds_deletes = datum::long(cursor, ty)?.is_some_and(|content| content != 0),
                _ => cursor.skip(ty)?,
            }
        }
        file.live_rows = file.added_rows.unwrap_or(0).saturating_add(file.existing_rows.unwrap_or(0));
        files.push(file);
        Ok(())
    })?;
    Ok(files)
}

fn summary(cursor: &mut Cursor, fields: &[AvroField]) -> Result<PartitionSummary> {
    let mut summary = PartitionSummary::default();
    for (AvroField { ty, .. }, id) in fields.iter().zip(datum::ids(fields, list::NAMES)) {
        match id {
            list::CONTAINS_NULL => summary.contains_null = datum::long(cursor, ty)?.map(|flag| flag != 0),
            list::CONTAINS_NAN => summary.contains_nan = datum::long(cursor, ty)?.map(|flag| flag != 0),
            list::LOWER_BOUND => summary.lower = datum::bytes(cursor, ty)?.map(<[u8]>::to_vec),
            list::UPPER_BOUND => summary.upper = datum::bytes(cursor, ty)?.map(<[u8]>::to_vec),
            _ => cursor.skip(ty)?,
        }
    }
    Ok(summary)
}
