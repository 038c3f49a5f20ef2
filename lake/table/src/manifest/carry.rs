//! The entries of manifests, carried into a new snapshot. Each file's record keeps its bytes, so nothing is lost of it,
//! and what it inherited is written out.

use std::cmp::Ordering;

use icegauge_common::schema::FieldId;
use icegauge_common::value::Value;
use icegauge_common::{Context, Error, Result};
use serde_json::{Value as Json, json};

use super::entries::Status;
use super::ids::entry;
use super::{ManifestEntry, ManifestFile, PartitionSummary, datum, fixed};
use crate::avro::{AvroField, AvroType, Cursor, Header, Logical, Writer, put_long};
use crate::metadata::Metadata;

const AVRO_SCHEMA: &str = "avro.schema";
/// What may be inherited, and an older manifest has no field for.
const INHERITED: [FieldId; 2] = [entry::SEQUENCE_NUMBER, entry::FILE_SEQUENCE_NUMBER];

/// What the new snapshot makes of a live entry.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Kept,
    Removed,
    /// The snapshot adds the file as its own.
    Added,
    /// The new manifest does not mention it.
    LeftOut,
}

pub struct Carried<'a> {
    pub bytes: &'a [u8],
    pub file: &'a ManifestFile,
    /// Its live ones, in order.
    pub entries: &'a [(ManifestEntry, Fate)],
}

/// Manifests of one spec can be carried into one if this is the same for them. `None` if it cannot be carried at all.
pub fn record_layout(bytes: &[u8]) -> Result<Option<Vec<u8>>> {
    let header = Header::parse(bytes)?;
    Ok(header.metadata.get(AVRO_SCHEMA).filter(|_| fixed::as_written(&header, bytes).is_none()).cloned())
}

/// Gives the new manifest, and what a list must say of it but for its path and its own sequence number.
/// `min_sequence_number` is -1 if it keeps no earlier file.
pub fn carry(parts: &[Carried], metadata: &Metadata, snapshot_id: i64) -> Result<(Vec<u8>, ManifestFile)> {
    let first = parts.first().context(|| "there is no manifest")?;
    let layout = record_layout(first.bytes)?;
    layout.as_ref().context(|| "its header does not describe its records, so it cannot be written again")?;
    let mut header = Header::parse(first.bytes)?;
    let own = header.schema.fields();
    let data_file = datum::ids(own, entry::NAMES).iter().position(|id| *id == entry::DATA_FILE);
    let data_file = data_file.context(|| "it is no manifest")?;
    let lacking = |fields: &[AvroField], wanted: &[FieldId], is_needed: bool| -> Vec<FieldId> {
        let known = datum::ids(fields, entry::NAMES);
        wanted.iter().copied().filter(|id| is_needed && !known.contains(id)).collect()
    };
    let has_row_ids = metadata.format_version >= 3 && !first.file.holds_deletes;
    let added = [
        lacking(own, &INHERITED, metadata.format_version >= 2),
        lacking(own[data_file].ty.fields(), &[entry::FIRST_ROW_ID], has_row_ids),
    ];
    widen(&mut header, data_file, &added)?;
    let mut writer = Writer::like(&header);
    for part in parts {
        if record_layout(part.bytes)? != layout {
            return Err(Error::new("manifests of different layouts cannot be one"));
        }
        append(&mut writer, part, &added, snapshot_id).context(|| &part.file.path)?;
    }
    let entries = || parts.iter().flat_map(|part| part.entries);
    let of = |wanted: Fate| entries().filter(move |(_, fate)| *fate == wanted).map(|(entry, _)| entry);
    let (files, rows) = (|fate| Some(of(fate).count() as u64), |fate| Some(of(fate).map(|entry| entry.records).sum()));
    let bytes = writer.finish()?;
    let listed = ManifestFile {
        length: Some(bytes.len() as u64),
        added_snapshot_id: Some(snapshot_id),
        min_sequence_number: of(Fate::Kept).map(|entry| entry.sequence_number).min().unwrap_or(-1),
        added_files: files(Fate::Added),
        existing_files: files(Fate::Kept),
        deleted_files: files(Fate::Removed),
        added_rows: rows(Fate::Added),
        existing_rows: rows(Fate::Kept),
        deleted_rows: rows(Fate::Removed),
        first_row_id: None,
        partitions: summaries(parts, metadata).unwrap_or_default(),
        ..first.file.clone()
    };
    Ok((bytes, listed))
}

/// Adds fields at the end of an entry, and of its file.
fn widen(header: &mut Header, data_file: usize, [of_entry, of_file]: &[Vec<FieldId>; 2]) -> Result<()> {
    let text = header.metadata.get_mut(AVRO_SCHEMA).context(|| "it has no schema")?;
    let mut schema: Json = serde_json::from_slice(text)?;
    for (pointer, ids) in [("/fields".to_owned(), of_entry), (format!("/fields/{data_file}/type/fields"), of_file)] {
        for (id, name) in ids.iter().filter_map(|id| entry::NAMES.iter().find(|(known, _)| known == id)) {
            let fields = schema.pointer_mut(&pointer).and_then(Json::as_array_mut);
            let field = json!({"name": name, "type": ["null", "long"], "default": null, "field-id": id});
            fields.context(|| "its schema cannot be given a field")?.push(field);
        }
    }
    *text = serde_json::to_vec(&schema)?;
    Ok(())
}

fn append(writer: &mut Writer, part: &Carried, added: &[Vec<FieldId>; 2], snapshot_id: i64) -> Result<()> {
    let header = Header::parse(part.bytes)?;
    let fields = header.schema.fields();
    let (ids, optional_long) =
        (datum::ids(fields, entry::NAMES), AvroType::Union(vec![AvroType::Null, AvroType::Long(Logical::None)]));
    let (mut live, mut record) = (part.entries.iter(), Vec::new());
    header.records(&part.bytes[header.length..], |cursor| {
        let values: Vec<&[u8]> = fields.iter().map(|field| cursor.raw(&field.ty)).collect::<Result<_>>()?;
        let long = |id| match ids.iter().position(|known| *known == id) {
            Some(at) => datum::long(&mut Cursor::new(values[at]), &fields[at].ty),
            None => Ok(None),
        };
        let status = super::entries::status(long(entry::STATUS)?)?;
        if status == Status::Deleted {
            return Ok(());
        }
        let (old, fate) = live.next().context(|| "it has more entries than were read")?;
        let is_inherited = status == Status::Added || part.file.sequence_number == 0;
        let file_sequence_number =
            long(entry::FILE_SEQUENCE_NUMBER)?.or(is_inherited.then_some(part.file.sequence_number));
        let (new, first_row_id) = match fate {
            Fate::LeftOut => return Ok(()),
            Fate::Kept => {
                ([Some(0), old.snapshot_id, Some(old.sequence_number), file_sequence_number], old.first_row_id)
            }
            Fate::Added => ([Some(1), Some(snapshot_id), None, None], old.first_row_id),
            Fate::Removed => {
                ([Some(2), Some(snapshot_id), Some(old.sequence_number), file_sequence_number], old.first_row_id)
            }
        };
        let changed = [entry::STATUS, entry::SNAPSHOT_ID, entry::SEQUENCE_NUMBER, entry::FILE_SEQUENCE_NUMBER];
        let new = |id: &FieldId| changed.iter().position(|changed| changed == id).map(|at| new[at]);
        record.clear();
        for ((field, id), value) in fields.iter().zip(&ids).zip(&values) {
            match new(id) {
                Some(new) => put(&mut record, &field.ty, new).context(|| &field.name)?,
                None if *id == entry::DATA_FILE => {
                    let first_row_id = first_row_id.map(|id| id as i64);
                    put_file(&mut record, &field.ty, value, first_row_id)?;
                    added[1].iter().try_for_each(|_| put(&mut record, &optional_long, first_row_id))?;
                }
                None => record.extend_from_slice(value),
            }
        }
        added[0].iter().try_for_each(|id| put(&mut record, &optional_long, new(id).flatten()))?;
        writer.append(&record)
    })?;
    live.next().map_or(Ok(()), |_| Err(Error::new("it has fewer entries than were read")))
}

fn put_file(record: &mut Vec<u8>, ty: &AvroType, bytes: &[u8], first_row_id: Option<i64>) -> Result<()> {
    let (AvroType::Record(fields), Some(_)) = (ty, first_row_id) else {
        record.extend_from_slice(bytes);
        return Ok(());
    };
    let mut cursor = Cursor::new(bytes);
    for (field, id) in fields.iter().zip(datum::ids(fields, entry::NAMES)) {
        let value = cursor.raw(&field.ty)?;
        match id {
            entry::FIRST_ROW_ID => put(record, &field.ty, first_row_id)?,
            _ => record.extend_from_slice(value),
        }
    }
    Ok(())
}

fn put(record: &mut Vec<u8>, ty: &AvroType, value: Option<i64>) -> Result<()> {
    if let AvroType::Union(branches) = ty {
        let branch = branches.iter().position(|branch| matches!(branch, AvroType::Null) == value.is_none());
        put_long(record, branch.context(|| "its type cannot hold the value")? as i64);
    } else if value.is_none() {
        return Err(Error::new("it cannot be null"));
    }
    value.iter().for_each(|value| put_long(record, *value));
    Ok(())
}

/// What holds for the partitions of all. `None` if that is not known.
fn summaries(parts: &[Carried], metadata: &Metadata) -> Option<Vec<PartitionSummary>> {
    let (first, others) = parts.split_first()?;
    let (mut all, spec) = (first.file.partitions.clone(), metadata.specs.get(&first.file.spec_id?)?);
    for other in others.iter().map(|part| &part.file.partitions) {
        if [all.len(), other.len()] != [spec.fields.len(); 2] {
            return None;
        }
        for ((ours, theirs), field) in all.iter_mut().zip(other).zip(&spec.fields) {
            let either = |ours: Option<bool>, theirs: Option<bool>| Some(ours? || theirs?);
            ours.contains_null = either(ours.contains_null, theirs.contains_null);
            ours.contains_nan = either(ours.contains_nan, theirs.contains_nan);
            for (own, other, outward) in
                [(&mut ours.lower, &theirs.lower, Ordering::Less), (&mut ours.upper, &theirs.upper, Ordering::Greater)]
            {
                let value = |bytes: &Vec<u8>| Value::from_binary(bytes, &field.ty);
                let is_further = match (&*own, other) {
                    (Some(own), Some(other)) => value(other)?.compare(&value(own)?)? == outward,
                    (own, _) => own.is_none(),
                };
                if is_further {
                    own.clone_from(other);
                }
            }
        }
    }
    Some(all)
}
