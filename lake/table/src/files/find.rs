//! Whether a location is an Iceberg table or plain files, and which files those are.

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use glob::Pattern;
use icegauge_common::location::{self, Location};
use icegauge_common::{Error, ErrorKind, Result};
use icegauge_storage::Storage;

use super::name::{is_glob, is_hidden, names_files};
use super::remains;
use crate::locate::{self, Current};

const LISTED_AT_ONCE: usize = 32;
/// Links can lead in a circle.
const MAX_DEPTH: usize = 32;
const MAX_ENTRIES: usize = 1_000_000;

pub enum Found {
    Iceberg(Current),
    Files(Listing),
}

pub struct Listing {
    /// The file, the folder or the glob.
    pub location: String,
    pub named: Named,
    /// The folder in which the search began.
    pub base: String,
    /// At least one, in order of their locations.
    pub files: Vec<FoundFile>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Named {
    File,
    Folder,
    Glob,
}

#[derive(Clone)]
pub struct FoundFile {
    pub location: String,
    pub size: u64,
    pub modified: DateTime<Utc>,
}

/// A table wins over files, and a name that exists wins over a glob of the same spelling.
pub async fn find(storage: &Storage, location: &str) -> Result<Found> {
    if locate::is_metadata_name(location::split(location).1) {
        return locate::current(storage, location).await.map(Found::Iceberg);
    }
    if !names_files(location) {
        return folder_or_glob(storage, location).await;
    }
    match one_file(storage, location).await {
        Ok(Some(file)) => Ok(Found::Files(file)),
        Ok(None) => folder_or_glob(storage, location).await,
        Err(error) if error.kind == ErrorKind::Transient => Err(error),
        // Credentials for a folder, such as `out.parquet/`, need not cover the folder's own name.
        Err(error) => {
            folder_or_glob(storage, location).await.map_err(|other| if is_glob(location) { other } else { error })
        }
    }
}

async fn folder_or_glob(storage: &Storage, location: &str) -> Result<Found> {
    if let Some(current) = locate::in_folder(storage, location).await? {
        return Ok(Found::Iceberg(current));
    }
    let is_named_as_data = names_files(location);
    if !is_named_as_data && let Ok(Some(file)) = one_file(storage, location).await {
        return Ok(Found::Files(file));
    }
    let listing = |named, base: &str, files| Listing { location: location.into(), named, base: base.into(), files };
    match walk(storage, location, &[]).await {
        Ok(files) if !files.is_empty() => return Ok(Found::Files(listing(Named::Folder, location, files))),
        Ok(_) if is_glob(location) => {}
        Ok(_) if is_named_as_data => return Err(Error::not_found("no such file").within(location)),
        Ok(_) => return Err(locate::no_table(storage, location).await),
        Err(error) => return Err(locate::of_tables(storage, location).await.unwrap_or(error.within(location))),
    }
    let (base, segments) = split_glob(location);
    let files = walk(storage, base, &segments).await.map_err(|error| error.within(location))?;
    if files.is_empty() {
        return Err(Error::not_found("no file matches it").within(location));
    }
    Ok(Found::Files(listing(Named::Glob, base, files)))
}

async fn one_file(storage: &Storage, location: &str) -> Result<Option<Listing>> {
    if Location::parse(location).segments().next().is_none() {
        return Ok(None);
    }
    let (size, modified) = match storage.file(location).await?.size_and_time().await {
        Err(error) if error.is_not_found() => return Ok(None),
        found => found?,
    };
    let files = vec![FoundFile { location: location.to_owned(), size, modified }];
    Ok(Some(Listing { location: location.into(), named: Named::File, base: location::split(location).0.into(), files }))
}

/// The folder before the first wildcard, and the segments after it.
fn split_glob(glob: &str) -> (&str, Vec<Segment>) {
    let path = Location::parse(glob).path;
    let first = path.find(['*', '?', '[']).unwrap_or(path.len());
    let end = glob.len() - path.len() + path[..first].rfind('/').unwrap_or(0);
    let segments = glob[end..].split('/').filter(|text| !text.is_empty());
    let segments = segments.map(|text| Segment { text: text.to_owned(), pattern: Pattern::new(text).ok() });
    (if end == 0 { "/" } else { &glob[..end] }, segments.collect())
}

struct Segment {
    text: String,
    pattern: Option<Pattern>,
}

impl Segment {
    fn is_any_depth(&self) -> bool {
        self.text == "**"
    }

    /// A wildcard does not match a hidden name, unless the segment starts as that does.
    fn matches(&self, name: &str) -> bool {
        let is_seen = !is_hidden(name) || is_hidden(&self.text);
        name == self.text || (is_seen && self.pattern.as_ref().is_some_and(|pattern| pattern.matches(name)))
    }
}

/// Where a search can stand after this name, as indices of the segments that are to match next. One past the last means
/// that all have matched, and then all that lies below is taken.
fn advance(segments: &[Segment], places: &[usize], name: &str) -> Vec<usize> {
    let after = |place: &usize| match segments.get(*place) {
        Some(segment) if !segment.is_any_depth() => segment.matches(name).then_some(place + 1),
        _ => (!is_hidden(name)).then_some(*place),
    };
    past_any_depth(segments, places.iter().filter_map(after).collect())
}

/// `**` matches no folder too.
fn past_any_depth(segments: &[Segment], mut places: Vec<usize>) -> Vec<usize> {
    for (place, segment) in segments.iter().enumerate() {
        if segment.is_any_depth() && places.contains(&place) {
            places.push(place + 1);
        }
    }
    places.sort_unstable();
    places.dedup();
    places
}

/// Lists only the folders in which a match can lie. With no segments, every file matches.
async fn walk(storage: &Storage, base: &str, segments: &[Segment]) -> Result<Vec<FoundFile>> {
    let mut level = vec![(base.to_owned(), past_any_depth(segments, vec![0]))];
    let mut files = Vec::new();
    for _ in 0..MAX_DEPTH {
        let list = |(folder, places): (String, Vec<usize>)| async move {
            Result::<_>::Ok((storage.list(&folder).await?, folder, places))
        };
        let mut listings = stream::iter(std::mem::take(&mut level)).map(list).buffered(LISTED_AT_ONCE).boxed();
        while let Some((listing, folder, places)) = listings.try_next().await? {
            let is_taken_whole = places.contains(&segments.len());
            if is_taken_whole && listing.has_doubled_slash {
                return Err(Error::new(format!("some keys have two slashes after {folder}, and cannot be listed")));
            }
            for name in &listing.folders {
                let child = location::join(&folder, name);
                if let Some(kind) = remains::of_folder(name).filter(|_| is_taken_whole) {
                    return Err(remains::refusal(&child, kind));
                }
                let places = advance(segments, &places, name);
                level.extend((!places.is_empty()).then_some((child, places)));
            }
            // A link that leads out of the allowed locations is refused when it is opened, and never left out.
            let withheld = listing.withheld.iter().map(|name| (name, 0, DateTime::UNIX_EPOCH));
            let listed = listing.files.iter().map(|file| (&file.name, file.size, file.modified));
            for (name, size, modified) in listed.chain(withheld) {
                if advance(segments, &places, name).contains(&segments.len()) {
                    let location = location::join(&folder, name);
                    if let Some(kind) = remains::of_file(name) {
                        return Err(remains::refusal(&location, kind));
                    }
                    files.push(FoundFile { location, size, modified });
                }
            }
            if files.len() + level.len() > MAX_ENTRIES {
                return Err(Error::new("it holds more than 1,000,000 files and folders; name a part of it"));
            }
        }
        if level.is_empty() {
            files.sort_by(|a, b| a.location.cmp(&b.location));
            return Ok(files);
        }
    }
    Err(Error::new(format!("its folders are more than {MAX_DEPTH} deep; does a link lead in a circle?")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(glob: &str, path: &str) -> bool {
        let (base, segments) = split_glob(glob);
        let names = path[base.len()..].split('/').filter(|name| !name.is_empty());
        let places = names.fold(past_any_depth(&segments, vec![0]), |places, name| advance(&segments, &places, name));
        places.contains(&segments.len())
    }

    #[test]
    fn a_glob_matches_files_and_all_below_the_folders_that_it_matches() {
        for path in ["s3://b/a.csv", "s3://b/x/y/a.csv", "s3://b/_k=1/a.csv", "s3://b/x.csv/part-0"] {
            assert!(matches("s3://b/**/*.csv", path), "{path}");
        }
        for path in ["s3://b/a.csv.crc", "s3://b/_temporary/a.csv", "s3://b/x/.a.csv", "s3://b/x.csv/_SUCCESS"] {
            assert!(!matches("s3://b/**/*.csv", path), "{path}");
        }
        assert!(!matches("/t/*.csv", "/t/x/a.csv"));
        assert!(matches("/t/[old]/_?.csv", "/t/[old]/_a.csv"));
    }
}
