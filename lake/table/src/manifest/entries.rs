//! A manifest's entries: its data files or delete files.

use std::sync::Arc;

use icegauge_common::schema::FieldId;
use icegauge_common::value::Value;
use icegauge_common::{Context, Error, Result};

use super::ids::entry;
use super::{ManifestFile, datum, fixed};
use crate::avro::{AvroField, AvroType, Cursor, Header};
use crate::files::PlainFile;
use crate::manifest::Format;
use crate::metadata::Metadata;
use crate::partition::PartitionSpec;

/// What to keep beyond the few hundred bytes that every live entry needs.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// The columns whose statistics are decoded.
    pub stats: Vec<FieldId>,
    /// Whether to keep the entries of files that the manifest's snapshot removed.
    pub deleted: bool,
}

#[derive(Debug)]
pub struct Manifest {
    pub spec_id: i32,
    pub entries: Vec<ManifestEntry>,
    /// Whether it has another number of live entries than its manifest list says.
    pub is_miscounted: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Status {
    #[default]
    Existing,
    Added,
    Deleted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Content {
    #[default]
    Data,
    PositionDeletes,
    EqualityDeletes,
}

#[derive(Clone, Debug, Default)]
pub struct ManifestEntry {
    pub status: Status,
    /// The snapshot that added the file, or removed it.
    pub snapshot_id: Option<i64>,
    /// The data sequence number, by which deletes apply.
    pub sequence_number: i64,
    pub content: Content,
    /// As recorded.
    pub path: String,
    pub format: Format,
    /// One value for each field of the manifest's spec.
    pub partition: Vec<Value>,
    pub records: u64,
    pub size: u64,
    /// The id of its first row, in a table that keeps row lineage.
    pub first_row_id: Option<u64>,
    pub split_offsets: Vec<u64>,
    pub equality_ids: Vec<FieldId>,
    pub referenced_data_file: Option<String>,
    /// Where a deletion vector lies in its file.
    pub content_offset: Option<u64>,
    pub content_size: Option<u64>,
    /// One for each of [`Wanted::stats`].
    pub stats: Vec<ColumnStats>,
    /// `None` in an Iceberg table.
    pub plain: Option<Arc<PlainFile>>,
}

/// What is missing is unknown, never zero.
#[derive(Clone, Debug, Default)]
pub struct ColumnStats {
    pub values: Option<u64>,
    pub nulls: Option<u64>,
    pub nans: Option<u64>,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

/// Reads to the real end of the file, whatever length the manifest list gives.
pub fn read_entries(bytes: &[u8], file: &ManifestFile, metadata: &Metadata, wanted: &Wanted) -> Result<Manifest> {
    let header = Header::parse(bytes)?;
    let declared = read_as(&header, bytes, file, metadata, wanted);
    // The bytes may fit both ways. The wrong one garbles the record counts, which follow the partition values.
    let has_listed_rows = |manifest: &Manifest| {
        let live = manifest.entries.iter().filter(|entry| entry.status != Status::Deleted);
        live.fold(0, |sum: u64, entry| sum.saturating_add(entry.records)) == file.live_rows
    };
    match fixed::as_written(&header, bytes) {
        Some(written) if !declared.as_ref().is_ok_and(has_listed_rows) => {
            read_as(&written, bytes, file, metadata, wanted)
        }
        _ => declared,
    }
}

fn read_as(
    header: &Header,
    bytes: &[u8],
    file: &ManifestFile,
    metadata: &Metadata,
    wanted: &Wanted,
) -> Result<Manifest> {
    let in_header = || str::from_utf8(header.metadata.get("partition-spec-id")?).ok()?.parse().ok();
    let spec_id = file.spec_id.or_else(in_header).unwrap_or(metadata.default_spec_id);
    let spec = metadata.specs.get(&spec_id).context(|| format!("its partition spec, {spec_id}, is not the table's"))?;
    let fields = header.schema.fields();
    let ids = datum::ids(fields, entry::NAMES);
    let data_file = &fields[ids.iter().position(|id| *id == entry::DATA_FILE).context(|| "it is no manifest")?];
    let reader = FileReader::new(data_file.ty.fields(), spec, wanted)?;

    let mut entries = Vec::new();
    let (mut live, mut next_row_id) = (0, file.first_row_id);
    header.records(&bytes[header.length..], |cursor| {
        let mut entry =
            ManifestEntry { stats: vec![ColumnStats::default(); wanted.stats.len()], ..ManifestEntry::default() };
        let mut sequence_number = None;
        for (AvroField { ty, .. }, id) in fields.iter().zip(&ids) {
            match *id {
                entry::STATUS => entry.status = status(datum::long(cursor, ty)?)?,
                entry::SNAPSHOT_ID => entry.snapshot_id = datum::long(cursor, ty)?.or(file.added_snapshot_id),
                entry::DATA_FILE => cursor.branch(ty).and_then(|_| reader.read(cursor, &mut entry))?,
                entry::SEQUENCE_NUMBER => sequence_number = datum::long(cursor, ty)?,
                _ => cursor.skip(ty)?,
            }
        }
        // A version 1 manifest has no such field, and its files come before every delete.
        entry.sequence_number = sequence_number.unwrap_or(file.sequence_number);
        if entry.status != Status::Deleted && entry.first_row_id.is_none() {
            entry.first_row_id = next_row_id;
            next_row_id = next_row_id.map(|id| id.saturating_add(entry.records));
        }
        live += u64::from(entry.status != Status::Deleted);
        if entry.status != Status::Deleted || wanted.deleted {
            entries.push(entry);
        }
        Ok(())
    })?;
    let listed = file.live_files().unwrap_or(live);
    if live < listed && file.length.is_some_and(|length| length > bytes.len() as u64) {
        return Err(Error::new(format!("it is cut short: it has {live} of the {listed} entries in its manifest list")));
    }
    Ok(Manifest { spec_id, entries, is_miscounted: live != listed })
}

pub(super) fn status(code: Option<i64>) -> Result<Status> {
    pick(code, [Status::Existing, Status::Added, Status::Deleted])
}

pub(super) fn content(code: Option<i64>) -> Result<Content> {
    pick(code, [Content::Data, Content::PositionDeletes, Content::EqualityDeletes])
}

fn pick<T: Copy>(code: Option<i64>, choices: [T; 3]) -> Result<T> {
    let code = code.unwrap_or(0);
    choices.get(code as usize).copied().context(|| format!("an entry has the unknown status or content {code}"))
}

struct FileReader<'a> {
    fields: &'a [AvroField],
    ids: Vec<FieldId>,
    spec: &'a PartitionSpec,
    /// For each field of the written partition tuple, its position in the spec.
    positions: Vec<Option<usize>>,
    wanted: &'a Wanted,
}

impl<'a> FileReader<'a> {
    fn new(fields: &'a [AvroField], spec: &'a PartitionSpec, wanted: &'a Wanted) -> Result<Self> {
        let ids = datum::ids(fields, entry::NAMES);
        if !ids.contains(&entry::FILE_PATH) {
            return Err(Error::new("its entries have no file path"));
        }
        let tuple = ids.iter().position(|id| *id == entry::PARTITION).map_or(&[][..], |at| fields[at].ty.fields());
        let by_id = |written: &AvroField| spec.fields.iter().position(|field| Some(field.id) == written.id);
        let mut positions: Vec<Option<usize>> = tuple.iter().map(by_id).collect();
        if positions.contains(&None) && tuple.len() == spec.fields.len() {
            positions = (0..tuple.len()).map(Some).collect();
        }
        if positions.iter().flatten().count() < spec.fields.len() && !spec.is_unpartitioned() {
            return Err(Error::new(format!("its partition tuples do not fit the table's spec {}", spec.id)));
        }
        Ok(Self { fields, ids, spec, positions, wanted })
    }

    fn read(&self, cursor: &mut Cursor, entry: &mut ManifestEntry) -> Result<()> {
        entry.partition = vec![Value::Null; self.spec.fields.len()];
        for (AvroField { ty, .. }, id) in self.fields.iter().zip(&self.ids) {
            match *id {
                entry::FILE_PATH => {
                    entry.path = datum::text(cursor, ty)?.context(|| "an entry has no path")?.to_owned()
                }
                entry::FILE_FORMAT => entry.format = datum::text(cursor, ty)?.unwrap_or_default().parse()?,
                entry::PARTITION => self.partition(cursor, ty, &mut entry.partition)?,
                entry::RECORD_COUNT => entry.records = datum::count(cursor, ty)?.unwrap_or(0),
                entry::FILE_SIZE_IN_BYTES => entry.size = datum::count(cursor, ty)?.unwrap_or(0),
                entry::VALUE_COUNTS
                | entry::NULL_VALUE_COUNTS
                | entry::NAN_VALUE_COUNTS
                | entry::LOWER_BOUNDS
                | entry::UPPER_BOUNDS
                    if !entry.stats.is_empty() =>
                {
                    self.stats(cursor, ty, *id, &mut entry.stats)?
                }
                entry::SPLIT_OFFSETS => datum::each(cursor, ty, |cursor, item| {
                    datum::count(cursor, &item[0].ty).map(|offset| entry.split_offsets.extend(offset))
                })?,
                entry::CONTENT => entry.content = content(datum::long(cursor, ty)?)?,
                entry::EQUALITY_IDS => datum::each(cursor, ty, |cursor, item| {
                    datum::long(cursor, &item[0].ty).map(|id| entry.equality_ids.extend(id.map(|id| id as FieldId)))
                })?,
                entry::REFERENCED_DATA_FILE => entry.referenced_data_file = datum::text(cursor, ty)?.map(str::to_owned),
                entry::FIRST_ROW_ID => entry.first_row_id = datum::count(cursor, ty)?,
                entry::CONTENT_OFFSET => entry.content_offset = datum::count(cursor, ty)?,
                entry::CONTENT_SIZE_IN_BYTES => entry.content_size = datum::count(cursor, ty)?,
                _ => cursor.skip(ty)?,
            }
        }
        Ok(())
    }

    fn partition(&self, cursor: &mut Cursor, ty: &AvroType, values: &mut [Value]) -> Result<()> {
        for (written, position) in cursor.branch(ty)?.fields().iter().zip(&self.positions) {
            match *position {
                Some(at) => values[at] = datum::partition_value(cursor, &written.ty, &self.spec.fields[at].ty)?,
                None => cursor.skip(&written.ty)?,
            }
        }
        Ok(())
    }

    fn stats(&self, cursor: &mut Cursor, ty: &AvroType, which: FieldId, stats: &mut [ColumnStats]) -> Result<()> {
        datum::each(cursor, ty, |cursor, pair| {
            let [key, AvroField { ty, .. }] = pair else { return Err(Error::new("its statistics are no maps")) };
            let column = datum::long(cursor, &key.ty)?;
            let Some(at) = self.wanted.stats.iter().position(|id| Some(i64::from(*id)) == column) else {
                return cursor.skip(ty);
            };
            match which {
                entry::VALUE_COUNTS => stats[at].values = datum::count(cursor, ty)?,
                entry::NULL_VALUE_COUNTS => stats[at].nulls = datum::count(cursor, ty)?,
                entry::NAN_VALUE_COUNTS => stats[at].nans = datum::count(cursor, ty)?,
                entry::LOWER_BOUNDS => stats[at].lower = datum::bytes(cursor, ty)?.map(<[u8]>::to_vec),
                _ => stats[at].upper = datum::bytes(cursor, ty)?.map(<[u8]>::to_vec),
            }
            Ok(())
        })
    }
}
