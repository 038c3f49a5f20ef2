//! Opening a location that is an Iceberg table, or else plain files.
//!
//! Each file is described first. `columns` joins their fields, and `folders` adds those of Hive's layout.

mod columns;
mod folders;
mod kinds;

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use icegauge_common::encoding::fingerprint;
use icegauge_common::schema::Schema;
use icegauge_common::{Context, Error, Result};
use icegauge_storage::Storage;
use icegauge_table::Table;
use icegauge_table::files::{self, Found, FoundFile, Listing, Named, PlainFile, format_of};
use icegauge_table::manifest::{DELETE_PATH_ID, Format, ManifestEntry, Status};
use tokio::runtime::Handle;

use self::columns::Columns;
use super::describe::describe;
use super::{Kind, text};
use crate::budget::spawn;
use crate::plan::FileOptions;

const MOST_AT_ONCE: u64 = 32;
/// About how much is fetched at once, and the most that one file adds to that.
const FETCHED_BYTES: u64 = 64 << 20;
const FETCHED_OF_TEXT: u64 = 32 << 20;

/// With what is odd about the files, in words.
pub(crate) async fn open(
    storage: &Storage,
    location: &str,
    maps: &[(String, String)],
    options: FileOptions<'_>,
) -> Result<(Table, Vec<String>)> {
    let table = match files::find(storage, location).await? {
        Found::Iceberg(current) => Table::from_current(&current, maps)?,
        Found::Files(listing) if may_be_metadata(storage, &listing).await? => {
            Table::open(storage, location, maps).await?
        }
        Found::Files(listing) => return Box::pin(of_files(storage, listing, options)).await,
    };
    Ok((table, Vec::new()))
}

/// A metadata file may have any name that ends in `.json`.
async fn may_be_metadata(storage: &Storage, listing: &Listing) -> Result<bool> {
    let location = &listing.location;
    if listing.named != Named::File || !(location.ends_with(".json") || location.ends_with(".json.gz")) {
        return Ok(false);
    }
    let file = storage.file(location).await?;
    let is_text = text::has_several_records(&file, listing.files[0].size, format_of(location).1).await;
    Ok(!is_text.unwrap_or(false))
}

async fn of_files(storage: &Storage, listing: Listing, options: FileOptions<'_>) -> Result<(Table, Vec<String>)> {
    let files = kinds::of(storage, &listing, options.csv).await?;
    let is_text = files.iter().any(|(_, kind)| matches!(kind.format, Format::Csv | Format::JsonLines));
    let versions = storage.versions(files.iter().map(|(file, _)| file.location.clone()).collect()).await?;
    let versions =
        versions.into_iter().zip(&files).map(|(version, (file, _))| version.map_err(|it| it.in_file(&file.location)));
    let versions: Vec<u64> = versions.collect::<Result<_>>()?;
    let version = fingerprint(&(files.iter().map(|(file, _)| &file.location).collect::<Vec<_>>(), &versions)) as u64;

    let largest = files.iter().filter(|_| is_text).map(|(file, _)| file.size).max().unwrap_or(0);
    let at_once = (FETCHED_BYTES / largest.clamp(1, FETCHED_OF_TEXT)).min(MOST_AT_ONCE) as usize;
    let start = |((file, kind), version): ((FoundFile, Kind), u64)| {
        let storage = storage.clone();
        spawn(&Handle::current(), async move {
            let format = kind.format;
            let description = describe(storage.file(&file.location).await?, file.size, version, kind).await?;
            Ok((file, format, description))
        })
    };
    let mut described = stream::iter(files.into_iter().zip(versions)).map(start).buffered(at_once).boxed();
    let mut columns = Columns::default();
    let mut entries = Vec::new();
    let mut with_ids = Vec::new();
    while let Some((FoundFile { location, size, .. }, format, description)) = described.try_next().await? {
        if description.fields.iter().any(|field| field.id == DELETE_PATH_ID) && listing.files.len() > 1 {
            return Err(Error::new("it is part of an Iceberg table, and lists its deleted rows; name that table")
                .in_file(&location));
        }
        with_ids.extend(description.fields.iter().any(|field| field.id != 0).then(|| location.clone()));
        // A text file that has not even a header holds no rows.
        if description.fields.is_empty() && description.rows == 0 {
            continue;
        }
        columns.add(&location, format, &description).map_err(|error| error.in_file(&location))?;
        entries.push(ManifestEntry {
            status: Status::Added,
            path: location,
            format,
            size,
            records: description.rows,
            split_offsets: description.split_offsets.clone(),
            plain: Some(Arc::new(description.text.clone().map_or(PlainFile::Binary, PlainFile::Text))),
            ..ManifestEntry::default()
        });
    }

    let with_ids: Vec<&str> = with_ids.iter().map(String::as_str).collect();
    let of_a_table = if is_text { None } else { files::refuse_table_data(storage, &listing, &with_ids).await? };
    let (mut fields, mut remarks) = columns.finish(options.read_as.filter(|_| is_text));
    remarks.extend(of_a_table);
    let stored = fields.len();
    (stored > 0).then_some(()).context(|| format!("{}: it is empty, and names no columns", listing.location))?;
    fields.extend(folders::columns(&listing.base, &mut entries, &fields, options.read_as)?);
    columns::number(&mut fields);
    let spec = folders::spec(&fields[stored..]);
    Ok((Table::of_files(&listing, Schema { fields }, spec, entries, version), remarks))
}
