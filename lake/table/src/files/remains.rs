//! The files of an Iceberg, Delta, Hudi or transactional Hive table include rows that were deleted or replaced. So what
//! looks like such a table, whole or broken, is not read as plain files.

use icegauge_common::location;
use icegauge_common::{Error, ErrorKind, Result};
use icegauge_storage::Storage;

use super::{Listing, Named};
use crate::locate::{HINT_NAMES, is_metadata_name};

const HAZARD: &str = "whose files may hold rows that were deleted or replaced";
const ICEBERG: &str = "an Iceberg table";

/// The kind of table that has a folder of this name.
pub(super) fn of_folder(name: &str) -> Option<&'static str> {
    let is_numbered = |prefix: &&str| {
        let number = name.strip_prefix(*prefix).and_then(|rest| rest.split('_').next());
        number.is_some_and(|number| number.len() >= 7 && number.starts_with('0') && number.parse::<u64>().is_ok())
    };
    match name {
        "metadata" => Some(ICEBERG),
        "_delta_log" => Some("a Delta table"),
        ".hoodie" => Some("a Hudi table"),
        _ => ["base_", "delta_", "delete_delta_"].iter().any(is_numbered).then_some("a transactional Hive table"),
    }
}

/// The kind of table that has a file of this name.
pub(super) fn of_file(name: &str) -> Option<&'static str> {
    let is_list = name.starts_with("snap-") && name.ends_with(".avro");
    let is_delete_file = ["-deletes.parquet", "-deletes.orc", "-deletes.avro"].iter().any(|end| name.ends_with(end));
    let is_metadata = is_metadata_name(name) || HINT_NAMES.contains(&name) || name.ends_with(".puffin");
    (is_list || is_delete_file || is_metadata).then_some(ICEBERG)
}

pub(super) fn refusal(part: &str, kind: &str) -> Error {
    Error::new(format!(
        "it is no Iceberg table: it has no metadata/*.metadata.json. Nor is it read as plain files, since {part} looks \
         like part of {kind}, {HAZARD}; to read data files as they are, give a glob that matches only them"
    ))
}

/// Refuses a folder that holds the data of an Iceberg table, whose metadata may be lost. A file or a glob is what the
/// user asked for, and gets a warning. `with_ids` are the files that have Iceberg's field ids.
pub async fn refuse_iceberg_data(storage: &Storage, listing: &Listing, with_ids: &[&str]) -> Result<Option<String>> {
    let Some(sign) = sign_of_iceberg(storage, listing, with_ids).await? else { return Ok(None) };
    match listing.named {
        Named::Folder => Err(refusal(&sign, ICEBERG).within(&listing.location)),
        Named::File | Named::Glob => {
            Ok(Some(format!("{sign} looks like part of {ICEBERG}, {HAZARD}; no delete was applied")))
        }
    }
}

async fn sign_of_iceberg(storage: &Storage, listing: &Listing, with_ids: &[&str]) -> Result<Option<String>> {
    let Some(first) = listing.files.first().map(|file| file.location.as_str()) else { return Ok(None) };
    for (end, _) in first.rmatch_indices("/data/") {
        let metadata = location::join(&first[..end], "metadata");
        match storage.list(&metadata).await {
            Ok(found) if found.files.iter().any(|file| of_file(&file.name).is_some()) => {
                return Ok(Some(first[..end + "/data".len()].to_owned()));
            }
            Err(error) if error.kind == ErrorKind::Transient => return Err(error),
            // The folder above may be one that cannot be read.
            _ => {}
        }
    }
    let written_by_iceberg = |file: &&&str| {
        let mut folders = file.rsplit('/').skip(1).skip_while(|folder| folder.contains('='));
        folders.next() == Some("data") || is_numbered_by_task(location::split(file).1)
    };
    Ok(with_ids.iter().find(written_by_iceberg).map(|file| format!("{file}, which has field ids,")))
}

/// As `00000-0-b46f09e5-….parquet` is.
fn is_numbered_by_task(name: &str) -> bool {
    let mut parts = name.split('-');
    let is_number = |part: &str| part.parse::<u64>().is_ok();
    parts.next().is_some_and(|part| part.len() == 5 && is_number(part)) && parts.next().is_some_and(is_number)
}
