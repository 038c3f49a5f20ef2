//! Which of a folder's metadata files is the current one. Where two answers are possible, it refuses.

use futures::{StreamExt, TryStreamExt, stream};
use icegauge_common::location::{self, Location};
use icegauge_common::{Context, Error, Result};
use icegauge_storage::{Listing, Storage};
use serde_json::Value as Json;

use crate::files::is_glob;
use crate::metadata::read_json;
use crate::schema_json::{integer, items};

pub const HINT_NAMES: [&str; 2] = ["version-hint.text", "version-hint.txt"];
/// How many files that the chosen one does not name as its ancestors are opened, to see whose they are.
const MAX_STRANGERS: usize = 32;
const MAX_LISTED: usize = 12;
const MAX_LISTINGS: usize = 32;

/// The location and the content of a table's current metadata file.
pub struct Current {
    pub location: String,
    pub json: Json,
    /// The table is known to lie at its recorded location, wherever this file does.
    pub is_at_home: bool,
}

pub fn is_metadata_name(name: &str) -> bool {
    !name.starts_with('.') && (name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz"))
}

/// The number in `v7.metadata.json` or `00007-<uuid>.metadata.json`.
pub fn version_of(name: &str) -> Option<u64> {
    let digits = match name.strip_prefix('v') {
        Some(rest) => rest.split(['.', '-']).next()?,
        // A bare UUID can start with digits too, but with eight.
        None => name.split(['.', '-']).next().filter(|digits| digits.len() != 8 || name.len() != 50)?,
    };
    digits.parse().ok()
}

/// What a version hint holds to name a metadata file: the number of `v7.metadata.json`, or else the name's stem.
pub fn hint_for(name: &str) -> String {
    match version_of(name).filter(|_| name.starts_with('v')) {
        Some(number) => number.to_string(),
        None => name.trim_end_matches(".metadata.json").to_owned(),
    }
}

/// `table` is a metadata file, a table's folder, or its `metadata` folder.
pub async fn current(storage: &Storage, table: &str) -> Result<Current> {
    if [".json", ".json.gz"].iter().any(|ending| table.ends_with(ending)) {
        return named(storage, table).await;
    }
    match in_folder(storage, table).await? {
        Some(found) => Ok(found),
        None => Err(no_table(storage, table).await),
    }
}

/// `None` if neither the folder nor its `metadata` folder holds a metadata file.
pub(crate) async fn in_folder(storage: &Storage, table: &str) -> Result<Option<Current>> {
    let mut has_doubled_slash = false;
    for folder in [location::join(table, "metadata"), table.to_owned()] {
        let listing = match storage.list(&folder).await {
            Err(_) if storage.file(table).await?.exists().await.unwrap_or(false) => break,
            listing => listing?,
        };
        has_doubled_slash = listing.has_doubled_slash;
        if let Some(found) = current_in(storage, folder, listing).await? {
            return later_of_both_folders(storage, table, found).await.map(Some);
        }
    }
    if has_doubled_slash { behind_doubled_slash(storage, table).await } else { Ok(None) }
}

/// A catalog's answer stands in for the file.
async fn named(storage: &Storage, file: &str) -> Result<Current> {
    let Some(entry) = storage.catalog_entry() else { return read(storage, file.to_owned()).await };
    let mut found = match entry.metadata.as_ref().filter(|_| entry.metadata_file == file) {
        Some(content) => {
            // It must lie in an allowed location all the same.
            storage.file(file).await?;
            Current { location: file.to_owned(), json: read_json(content).context(|| file)?, is_at_home: false }
        }
        None => read(storage, file.to_owned()).await?,
    };
    found.is_at_home = !crate::table::is_registered_copy(storage, &found).await?;
    Ok(found)
}

/// A commit may come after the listing: the hint then names a version that it lacks, or a listed one is gone. So a
/// refusal stands only if the folder's versions have stayed the same.
async fn current_in(storage: &Storage, folder: String, listing: Listing) -> Result<Option<Current>> {
    let listed = |listing: Listing| {
        let names = listing.files.into_iter().map(|file| file.name).collect();
        MetadataFolder { storage, folder: folder.clone(), names }
    };
    let mut seen = listed(listing);
    if seen.newest_first().is_empty() {
        return Ok(None);
    }
    for _ in 1..MAX_LISTINGS {
        let refusal = match seen.current().await {
            Ok(found) => return Ok(Some(found)),
            Err(refusal) => refusal,
        };
        match storage.list(&folder).await.map(listed) {
            Ok(now) if !now.newest_first().is_empty() && now.newest_first() != seen.newest_first() => seen = now,
            _ => return Err(refusal),
        }
    }
    seen.current().await.map(Some)
}

/// In an object store, some writers keep the slash that a table's location ends in, and add their own.
async fn behind_doubled_slash(storage: &Storage, table: &str) -> Result<Option<Current>> {
    let folder = format!("{}//metadata", table.trim_end_matches('/'));
    let listing = storage.list(&folder).await?;
    current_in(storage, folder, listing).await
}

/// Writers of both kinds may have taken turns.
async fn later_of_both_folders(storage: &Storage, table: &str, found: Current) -> Result<Current> {
    let ends_in_slash = found.json["location"].as_str().is_some_and(|location| location.ends_with('/'));
    if !ends_in_slash || Location::parse(table).is_local() {
        return Ok(found);
    }
    let Some(other) = behind_doubled_slash(storage, table).await? else { return Ok(found) };
    if other.json["table-uuid"] != found.json["table-uuid"] {
        let names = format!("{}, {}", found.location, other.location);
        return Err(Error::new(format!("the folder holds two tables; name one of: {names}")).within(table));
    }
    let order =
        |file: &Current| (version_of(location::split(&file.location).1), integer(&file.json["last-updated-ms"]));
    Ok(if order(&other) > order(&found) { other } else { found })
}

/// The metadata files that a folder's version hint may mean. `names` are the files in the folder.
pub async fn hinted(storage: &Storage, folder: &str, names: Vec<String>) -> Result<Vec<String>> {
    let folder = MetadataFolder { storage, folder: folder.to_owned(), names };
    let files = folder.newest_first();
    let meant = if files.is_empty() { files } else { folder.hinted(&files).await? };
    Ok(meant.into_iter().map(str::to_owned).collect())
}

/// The folders below `folder`, up to `depth` levels down, that hold a `metadata` folder.
pub async fn tables_below(storage: &Storage, folder: &str, depth: usize, most_folders: usize) -> Result<Vec<String>> {
    let mut level = vec![folder.to_owned()];
    let mut tables = Vec::new();
    for _ in 0..=depth {
        level.truncate(most_folders);
        let list = |folder: String| async move { Ok::<_, Error>((storage.list(&folder).await?.folders, folder)) };
        let listings: Vec<_> = stream::iter(std::mem::take(&mut level)).map(list).buffered(16).try_collect().await?;
        for (children, parent) in listings {
            if children.iter().any(|child| child == "metadata") {
                tables.push(parent);
            } else {
                level.extend(children.iter().filter(|c| !c.starts_with('.')).map(|c| location::join(&parent, c)));
            }
        }
    }
    tables.sort();
    Ok(tables)
}

pub(crate) async fn no_table(storage: &Storage, table: &str) -> Error {
    let is_file = async { storage.file(table).await?.exists().await }.await.unwrap_or(false);
    let listing = storage.list(table).await.unwrap_or_default();
    let is_empty = listing.files.is_empty() && listing.folders.is_empty();
    let reason = if is_file {
        "it is a file, but no Iceberg metadata file (*.metadata.json)"
    } else if is_empty && is_glob(table) {
        "it is no Iceberg table, but a glob"
    } else if is_empty {
        "no such folder, or an empty one"
    } else if let Some(error) = of_tables(storage, table).await {
        return error;
    } else {
        "it is no Iceberg table: it has no metadata/*.metadata.json"
    };
    Error::not_found(reason).within(table)
}

/// The error for a folder that is no table, but holds some.
pub(crate) async fn of_tables(storage: &Storage, folder: &str) -> Option<Error> {
    let below = tables_below(storage, folder, 3, 200).await.ok()?;
    let names =
        below.iter().filter(|found| *found != folder).map(|found| found[folder.len()..].trim_start_matches('/'));
    let names = Some(some_of(names.collect())).filter(|names| !names.is_empty())?;
    Some(Error::not_found(format!("it is a folder of tables; name one of them: {names}")).within(folder))
}

fn some_of(names: Vec<&str>) -> String {
    let more = if names.len() > MAX_LISTED { format!(" and {} more", names.len() - MAX_LISTED) } else { String::new() };
    names[..names.len().min(MAX_LISTED)].join(", ") + &more
}

async fn read(storage: &Storage, location: String) -> Result<Current> {
    let json = read_json(&storage.file(&location).await?.read().await?).context(|| &location)?;
    Ok(Current { location, json, is_at_home: false })
}

struct MetadataFolder<'a> {
    storage: &'a Storage,
    folder: String,
    names: Vec<String>,
}

impl MetadataFolder<'_> {
    fn newest_first(&self) -> Vec<&str> {
        let mut files: Vec<&str> =
            self.names.iter().map(String::as_str).filter(|name| is_metadata_name(name)).collect();
        files.sort_by_key(|name| std::cmp::Reverse((version_of(name), *name)));
        files
    }

    async fn current(&self) -> Result<Current> {
        let files = self.newest_first();
        let hinted = self.hinted(&files).await?;
        let newest: Vec<&str> = files.iter().copied().filter(|name| version_of(name) == version_of(files[0])).collect();
        match hinted.as_slice() {
            [only] if version_of(only).is_none() || newest.contains(only) => return self.read(only).await,
            _ if newest.len() > 1 => return Err(self.ambiguous("several files have the highest version", newest)),
            _ => {}
        }
        let chosen = self.read(files[0]).await?;
        if let Some(hinted) = hinted.first() {
            // A hint that lags is followed forward as Java does, while each next version is there.
            let (from, to) = (version_of(hinted).unwrap_or(0), version_of(files[0]).unwrap_or(0));
            let mut later: Vec<u64> = files.iter().filter_map(|name| version_of(name)).filter(|v| *v > from).collect();
            later.dedup();
            let is_same_table = self.read(hinted).await?.json["table-uuid"] == chosen.json["table-uuid"];
            if later.len() as u64 != to - from || !is_same_table {
                return Err(
                    self.ambiguous("the highest version does not follow from the hinted one", vec![files[0], hinted])
                );
            }
        } else if let Some(rival) = self.rival(&chosen, &files).await? {
            return Err(
                self.ambiguous("they are not of one history, and no version hint decides", vec![files[0], rival])
            );
        }
        Ok(chosen)
    }

    /// The files that the version hint may mean: it holds a number, a file's name, or the start of one.
    async fn hinted<'n>(&self, files: &[&'n str]) -> Result<Vec<&'n str>> {
        let Some(hint) = HINT_NAMES.iter().find(|hint| self.names.iter().any(|name| name == *hint)) else {
            return Ok(Vec::new());
        };
        let path = location::join(&self.folder, hint);
        let bytes = self.storage.file(&path).await?.read().await?;
        let text = String::from_utf8_lossy(&bytes);
        let hint = location::split(text.trim_start_matches('\u{feff}').trim()).1;
        let number = hint.parse::<u64>().ok();
        let is_meant = |name: &&str| match number {
            Some(_) => version_of(name) == number,
            None => [name, name.trim_start_matches('v')]
                .iter()
                .any(|name| name.strip_prefix(hint).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))),
        };
        let mut meant: Vec<&str> = files.iter().copied().filter(is_meant).collect();
        // Beside a file that has the name that Java would open, others with its number are someone's copies.
        let is_standard =
            |name: &&str| ["", ".gz"].iter().any(|gz| name.starts_with(&format!("v{hint}{gz}.metadata.json")));
        if meant.iter().any(is_standard) {
            meant.retain(is_standard);
        }
        if meant.is_empty() && number.or(version_of(hint)) > version_of(files[0]) {
            let advice = format!("if the copy is whole, name a metadata file such as {}", files[0]);
            return Err(Error::new(format!("{path}: it names version {hint}, which is not there; {advice}")));
        }
        Ok(meant)
    }

    /// A file that is no ancestor of the chosen one and could be current: another table's, or a later one.
    async fn rival<'n>(&self, chosen: &Current, files: &[&'n str]) -> Result<Option<&'n str>> {
        let log = items(&chosen.json["metadata-log"]).iter().filter_map(|entry| entry["metadata-file"].as_str());
        let ancestors: Vec<&str> = log.map(|path| location::split(path).1).collect();
        let mut strangers: Vec<&str> = files[1..].iter().copied().filter(|name| !ancestors.contains(name)).collect();
        if let Some(unnumbered) = strangers.iter().find(|name| version_of(name).is_none()) {
            return Ok(Some(unnumbered));
        }
        if strangers.len() > MAX_STRANGERS {
            // A table that was made again in the same folder starts from the lowest numbers.
            strangers.drain(MAX_STRANGERS / 2..strangers.len() - MAX_STRANGERS / 2);
        }
        let updated = |file: &Current| integer(&file.json["last-updated-ms"]);
        let others = futures::future::join_all(strangers.iter().map(|name| self.read(name))).await;
        // A stranger that cannot be read is what a failed commit leaves.
        let is_rival = |other: &Result<Current>| {
            other.as_ref().is_ok_and(|other| {
                let uuid = &other.json["table-uuid"];
                (!uuid.is_null() && *uuid != chosen.json["table-uuid"]) || updated(other) > updated(chosen)
            })
        };
        Ok(strangers.into_iter().zip(&others).find(|(_, other)| is_rival(other)).map(|(name, _)| name))
    }

    async fn read(&self, name: &str) -> Result<Current> {
        read(self.storage, location::join(&self.folder, name)).await
    }

    fn ambiguous(&self, why: &str, names: Vec<&str>) -> Error {
        let message = format!("the current metadata file is unclear ({why}); name one of: {}", some_of(names));
        Error::new(message).within(&self.folder)
    }
}
