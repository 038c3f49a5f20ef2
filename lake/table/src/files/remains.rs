//! The files of an Iceberg, Delta, Hudi or transactional Hive table include rows that were deleted or replaced. So what
//! looks like such a table, whole or broken, is not read as plain files.

use futures::future::join_all;
use icegauge_common::location;
use icegauge_common::{Error, Result};
use icegauge_storage::Storage;

use super::{Listing, Named, above_partitions};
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

/// Refuses a folder that holds the data of such a table, whose metadata lies above it or is lost. A file or a glob is what
/// the user asked for, and gets a warning. `with_ids` are the files that have Iceberg's field ids.
pub async fn refuse_table_data(storage: &Storage, listing: &Listing, with_ids: &[&str]) -> Result<Option<String>> {
    let by_ids = || {
        let file = with_ids.iter().find(|file| is_laid_out_by_iceberg(file))?;
        Some((format!("{file}, which has field ids,"), ICEBERG))
    };
    let Some((part, kind)) = table_around(storage, &listing.files[0].location).await.or_else(by_ids) else {
        return Ok(None);
    };
    match listing.named {
        Named::Folder => Err(refusal(&part, kind).within(&listing.location)),
        Named::File | Named::Glob => {
            Ok(Some(format!("{part} looks like part of {kind}, {HAZARD}; no delete was applied")))
        }
    }
}

/// The folder and the kind of a table in which a file lies. The folders above the file may be closed to the user.
async fn table_around(storage: &Storage, file: &str) -> Option<(String, &'static str)> {
    let root = above_partitions(location::split(file).0);
    let of_iceberg = file.rmatch_indices("/data/").map(|(end, _)| (&file[..end], "metadata"));
    let look = |(root, name): (&str, &'static str)| {
        let (folder, part) =
            (location::join(root, name), location::join(root, if name == "metadata" { "data" } else { "" }));
        async move {
            let files = storage.list(&folder).await.ok()?.files;
            let is_sign = files.iter().any(|file| name != "metadata" || of_file(&file.name).is_some());
            is_sign.then_some(part).zip(of_folder(name))
        }
    };
    let looks: Vec<_> = of_iceberg.chain([(root, "_delta_log"), (root, ".hoodie")]).map(look).collect();
    join_all(looks).await.into_iter().flatten().next()
}

fn is_laid_out_by_iceberg(file: &str) -> bool {
    let (folder, name) = location::split(file);
    location::split(above_partitions(folder)).1 == "data" || is_numbered_by_task(name)
}

/// As `00000-0-b46f09e5-….parquet` is.
fn is_numbered_by_task(name: &str) -> bool {
    let mut parts = name.split('-');
    let is_number = |part: &str| part.parse::<u64>().is_ok();
    parts.next().is_some_and(|part| part.len() == 5 && is_number(part)) && parts.next().is_some_and(is_number)
}
