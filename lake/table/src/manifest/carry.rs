//! A manifest's entries, carried into a new snapshot. Each file's record keeps its bytes, so nothing is lost of it.

use icegauge_common::{Context, Error, Result};

use super::entries::Status;
use super::ids::entry;
use super::{ManifestEntry, ManifestFile, datum, fixed};
use crate::avro::{AvroType, Header, Writer, put_long};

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

/// `entries` are the manifest's live ones, in order, each with its fate. Gives the new manifest, and what a list must
/// say of it but for its path and its own sequence number. `min_sequence_number` is -1 if it keeps no earlier file.
pub fn carry(
    bytes: &[u8],
    file: &ManifestFile,
    entries: &[(ManifestEntry, Fate)],
    snapshot_id: i64,
) -> Result<(Vec<u8>, ManifestFile)> {
    let header = Header::parse(bytes)?;
    if fixed::as_written(&header, bytes).is_some() {
        return Err(Error::new("its header does not describe its records, so it cannot be written again"));
    }
    let fields = header.schema.fields();
    let ids = datum::ids(fields, entry::NAMES);
    let (mut writer, mut live, mut record) = (Writer::like(&header), entries.iter(), Vec::new());
    header.records(&bytes[header.length..], |cursor| {
        let values: Vec<&[u8]> = fields.iter().map(|field| cursor.raw(&field.ty)).collect::<Result<_>>()?;
        let long = |id| match ids.iter().position(|known| *known == id) {
            Some(at) => datum::long(&mut crate::avro::Cursor::new(values[at]), &fields[at].ty),
            None => Ok(None),
        };
        let status = super::entries::status(long(entry::STATUS)?)?;
        if status == Status::Deleted {
            return Ok(());
        }
        let (old, fate) = live.next().context(|| "it has more entries than were read")?;
        let file_sequence_number =
            long(entry::FILE_SEQUENCE_NUMBER)?.or((status == Status::Added).then_some(file.sequence_number));
        let new = match fate {
            Fate::LeftOut => return Ok(()),
            Fate::Kept => [Some(0), old.snapshot_id, Some(old.sequence_number), file_sequence_number],
            Fate::Added => [Some(1), Some(snapshot_id), None, None],
            Fate::Removed => [Some(2), Some(snapshot_id), Some(old.sequence_number), file_sequence_number],
        };
        record.clear();
        let changed = [entry::STATUS, entry::SNAPSHOT_ID, entry::SEQUENCE_NUMBER, entry::FILE_SEQUENCE_NUMBER];
        for ((field, id), value) in fields.iter().zip(&ids).zip(&values) {
            match changed.iter().position(|changed| changed == id) {
                Some(at) => put(&mut record, &field.ty, new[at]).context(|| &field.name)?,
                None => record.extend_from_slice(value),
            }
        }
        writer.append(&record)
    })?;
    let of = |wanted: Fate| entries.iter().filter(move |(_, fate)| *fate == wanted).map(|(entry, _)| entry);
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
        ..file.clone()
    };
    Ok((bytes, listed))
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
