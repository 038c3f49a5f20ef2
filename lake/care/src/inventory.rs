//! Every file that a table's snapshots need, with where it was found or why it was not.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures::{StreamExt, TryStreamExt, stream};
use icegauge_common::location::{self, Location};
use icegauge_common::{Error, ErrorKind, Result};
use icegauge_storage::{File, Listed, Resolver, Storage, collision, identity_of};
use icegauge_table::manifest::{Manifest, ManifestEntry, ManifestFile, Wanted};
use icegauge_table::metadata::{Manifests, Snapshot};
use icegauge_table::{Table, integer};
use itertools::Itertools;
use serde_json::Value as Json;

use crate::compute;

/// The keys of a metadata file that list statistics files.
pub const STATISTICS: [&str; 2] = ["statistics", "partition-statistics"];
const PARALLEL_READS: usize = 16;

/// What lies in a table's folder, by the path below it.
pub type Listing = Arc<HashMap<String, Listed>>;

/// Snapshots share manifests and manifests share files, so each is held once and known by its index.
pub struct Inventory {
    /// `None` on a store that cannot list.
    pub listing: Option<Listing>,
    /// In the order of the table's snapshots.
    pub snapshots: Vec<SnapshotItem>,
    pub manifests: Vec<ManifestItem>,
    /// Those that are live in some snapshot. The file of a deleted entry may be long gone.
    pub files: Vec<FileItem>,
    /// With the id of the snapshot that each describes.
    pub statistics: Vec<(i64, Item)>,
}

/// A file that the table refers to.
pub struct Item {
    /// As recorded.
    pub path: String,
    pub recorded_size: Option<u64>,
    /// An error if it is missing or of no use.
    pub found: Result<Found>,
    /// Whether it was not where it was expected, and was found by the end of its path.
    pub was_sought: bool,
}

pub struct Found {
    pub location: String,
    pub size: u64,
}

pub struct SnapshotItem {
    pub id: i64,
    /// Version 1 may have none.
    pub list: Option<Item>,
    /// Whether that has fewer files than the snapshot says.
    pub is_short: bool,
    pub manifests: Vec<usize>,
}

pub struct ManifestItem {
    pub item: Item,
    pub added_snapshot_id: Option<i64>,
    pub is_miscounted: bool,
    pub files: Vec<usize>,
}

/// A data file, a delete file, or one deletion vector of a Puffin file.
pub struct FileItem {
    pub item: Item,
    pub spec_id: i32,
    pub entry: ManifestEntry,
}

impl Item {
    fn new(resolver: &Resolver, path: &str, recorded_size: Option<u64>, found: Result<Found>) -> Self {
        let is_expected = |found: &Found| {
            !resolver.may_be_elsewhere(path) || resolver.expected(path).is_some_and(|expected| found.is_at(&expected))
        };
        let was_sought = found.as_ref().is_ok_and(|found| !is_expected(found));
        Self { path: path.to_owned(), recorded_size, found, was_sought }
    }

    /// Whether it was found, and an engine that follows the recorded path would not get there.
    pub fn has_moved(&self) -> bool {
        self.found.as_ref().is_ok_and(|found| !found.is_at(&self.path))
    }

    /// The true size and the recorded one, if they differ.
    pub fn wrong_size(&self) -> Option<(u64, u64)> {
        Some((self.found.as_ref().ok()?.size, self.recorded_size?)).filter(|(size, recorded)| size != recorded)
    }

    pub fn found(&self) -> Result<&Found> {
        self.found.as_ref().map_err(Error::clone)
    }
}

impl Inventory {
    /// A file that is missing or damaged is noted. Any other failure of the store is an error.
    /// `listing` is that of the table's folder, if the caller has one.
    pub async fn take(storage: &Storage, table: &Arc<Table>, json: &Json, listing: Option<Listing>) -> Result<Self> {
        let finder = Finder { storage, table };
        let listing = async {
            match listing {
                Some(listing) => Ok(Some(listing)),
                None => list(storage, table.resolver.root()).await,
            }
        };
        let (listing, (snapshots, manifests, entries)) = futures::try_join!(listing, finder.walk())?;
        let listed = listing.clone().unwrap_or_default();
        let file = async |(spec_id, entry): (i32, ManifestEntry)| {
            finder.find(&listed, &entry.path, Some(entry.size)).await.map(|item| FileItem { item, spec_id, entry })
        };
        let files = stream::iter(entries).map(file).buffered(4 * PARALLEL_READS).try_collect().await?;

        let mut statistics = Vec::new();
        for file in STATISTICS.iter().filter_map(|key| json[key].as_array()).flatten() {
            if let (Some(id), Some(path)) = (integer(&file["snapshot-id"]), file["statistics-path"].as_str()) {
                statistics.push((id, finder.find(&listed, path, file["file-size-in-bytes"].as_u64()).await?));
            }
        }
        let mut inventory = Self { listing, snapshots, manifests, files, statistics };
        if inventory.shares_a_location() {
            inventory.reject_collisions(&table.resolver);
        }
        Ok(inventory)
    }

    /// Whether two paths that are spelt differently lead to one file, which is rare and quick to rule out.
    fn shares_a_location(&self) -> bool {
        let mut paths: HashMap<u128, &str> = HashMap::default();
        let mut found = self.items().filter_map(|item| Some((item.found.as_ref().ok()?, item.path.as_str())));
        found.any(|(found, path)| *paths.entry(identity_of(&found.location)).or_insert(path) != path)
    }

    /// Where two recorded paths lead to one file, it counts only for one that expects it there, and only if no other
    /// does too.
    fn reject_collisions(&mut self, resolver: &Resolver) {
        let mut owners: HashMap<u128, Vec<(String, bool)>> = HashMap::default();
        for item in self.items().unique_by(|item| resolver.identity(&item.path)) {
            if let Ok(found) = &item.found {
                owners.entry(identity_of(&found.location)).or_default().push((item.path.clone(), item.was_sought));
            }
        }
        owners.retain(|_, paths| paths.len() > 1);
        let lists = self.snapshots.iter_mut().filter_map(|snapshot| snapshot.list.as_mut());
        let manifests = self.manifests.iter_mut().map(|manifest| &mut manifest.item);
        let files = self.files.iter_mut().map(|file| &mut file.item);
        for item in lists.chain(manifests).chain(files).chain(self.statistics.iter_mut().map(|(_, item)| item)) {
            let Ok(found) = &item.found else { continue };
            let is_rival = |(path, was_sought): &&(String, bool)| {
                resolver.identity(path) != resolver.identity(&item.path) && (item.was_sought || !was_sought)
            };
            if let Some((rival, _)) = owners.get(&identity_of(&found.location)).into_iter().flatten().find(is_rival) {
                item.found = Err(collision([&item.path, rival], &found.location));
            }
        }
    }

    /// The manifest lists and the manifests.
    pub fn metadata_items(&self) -> impl Iterator<Item = &Item> {
        let lists = self.snapshots.iter().filter_map(|snapshot| snapshot.list.as_ref());
        lists.chain(self.manifests.iter().map(|manifest| &manifest.item))
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        let statistics = self.statistics.iter().map(|(_, item)| item);
        self.metadata_items().chain(self.files.iter().map(|file| &file.item)).chain(statistics)
    }

    /// For each snapshot, why it cannot be read, if so.
    pub fn faults(&self) -> Vec<Option<&Error>> {
        fn fault(item: &Item) -> Option<&Error> {
            item.found.as_ref().err()
        }
        let manifests = self.manifests.iter().map(|manifest| {
            fault(&manifest.item).or_else(|| manifest.files.iter().find_map(|at| fault(&self.files[*at].item)))
        });
        let manifests: Vec<Option<&Error>> = manifests.collect();
        let snapshots = self.snapshots.iter().map(|snapshot| {
            snapshot.list.as_ref().and_then(fault).or_else(|| snapshot.manifests.iter().find_map(|at| manifests[*at]))
        });
        snapshots.collect()
    }

    /// What some of the snapshots need.
    pub fn part(&self, is_chosen: impl Fn(i64) -> bool) -> Reachable<'_> {
        fn picked<T>(all: &[T], indexes: impl Iterator<Item = usize>) -> Vec<&T> {
            let mut seen = HashSet::default();
            indexes.filter(|at| seen.insert(*at)).map(|at| &all[at]).collect()
        }
        let snapshots: Vec<&SnapshotItem> = self.snapshots.iter().filter(|it| is_chosen(it.id)).collect();
        let manifests = picked(&self.manifests, snapshots.iter().flat_map(|it| it.manifests.iter().copied()));
        let files = picked(&self.files, manifests.iter().flat_map(|it| it.files.iter().copied()));
        let statistics = self.statistics.iter().filter(|(id, _)| is_chosen(*id)).map(|(_, item)| item).collect();
        Reachable { snapshots, manifests, files, statistics }
    }
}

pub struct Reachable<'a> {
    pub snapshots: Vec<&'a SnapshotItem>,
    pub manifests: Vec<&'a ManifestItem>,
    pub files: Vec<&'a FileItem>,
    pub statistics: Vec<&'a Item>,
}

impl<'a> Reachable<'a> {
    /// Nobody knows what a lost manifest refers to, or the lost end of one. An Avro file that is cut short may still parse.
    pub fn require_whole_metadata(&self) -> Result<()> {
        let lists = self.snapshots.iter().filter_map(|snapshot| Some((snapshot.list.as_ref()?, snapshot.is_short)));
        for (item, is_miscounted) in lists.chain(self.manifests.iter().map(|it| (&it.item, it.is_miscounted))) {
            if Some(item.found()?.size) < item.recorded_size || is_miscounted {
                return Err(Error::new(format!("{} does not hold what the table says that it does", item.path)));
            }
        }
        Ok(())
    }

    pub fn items(&self) -> impl Iterator<Item = &'a Item> {
        let lists = self.snapshots.iter().filter_map(|snapshot| snapshot.list.as_ref());
        let manifests = self.manifests.iter().map(|it| &it.item);
        let files = self.files.iter().map(|it| &it.item);
        lists.chain(manifests).chain(files).chain(self.statistics.iter().copied())
    }
}

/// `None` if the store cannot list.
pub async fn list(storage: &Storage, folder: &str) -> Result<Option<Listing>> {
    let files = unless_unsupported(storage.list_all(folder).await)?;
    Ok(files.map(|files| Arc::new(files.into_iter().map(|file| (file.name.clone(), file)).collect())))
}

pub fn unless_unsupported<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind == ErrorKind::Unsupported => Ok(None),
        result => result.map(Some),
    }
}

/// The path of a file below a folder, if it lies there.
pub fn below(file: &str, folder: &str) -> Option<String> {
    Location::parse(file).below(&Location::parse(folder))
}

fn pushed<T>(all: &mut Vec<T>, one: T) -> usize {
    all.push(one);
    all.len() - 1
}

struct Finder<'a> {
    storage: &'a Storage,
    table: &'a Arc<Table>,
}

impl Finder<'_> {
    /// Reads each manifest list and manifest once. Gives the live entries too, with their specs' ids.
    async fn walk(&self) -> Result<(Vec<SnapshotItem>, Vec<ManifestItem>, Vec<(i32, ManifestEntry)>)> {
        let mut snapshots = Vec::new();
        let mut listed = Vec::new();
        let mut known = HashMap::default();
        let mut lists = stream::iter(&self.table.metadata.snapshots).map(|it| self.list(it)).buffered(PARALLEL_READS);
        while let Some((snapshot, list, files)) = lists.try_next().await? {
            let index = |file: ManifestFile| {
                *known.entry((file.path.clone(), file.length)).or_insert_with(|| pushed(&mut listed, file))
            };
            let (id, is_short) = (snapshot.id, snapshot.short_list(&files).is_some());
            snapshots.push(SnapshotItem { id, list, is_short, manifests: files.into_iter().map(index).collect() });
        }

        let mut manifests = Vec::new();
        let mut entries = Vec::new();
        let mut known = HashMap::default();
        let mut read = stream::iter(listed).map(|file| self.manifest(file)).buffered(PARALLEL_READS);
        while let Some((mut item, manifest)) = read.try_next().await? {
            if let Some(Manifest { spec_id, entries: own, is_miscounted }) = manifest {
                let index = |entry: ManifestEntry| {
                    let key = (entry.path.clone(), entry.content_offset, entry.size);
                    *known.entry(key).or_insert_with(|| pushed(&mut entries, (spec_id, entry)))
                };
                (item.files, item.is_miscounted) = (own.into_iter().map(index).collect(), is_miscounted);
            }
            manifests.push(item);
        }
        Ok((snapshots, manifests, entries))
    }

    /// Asks the store only about a file that the listing does not show where it is expected.
    async fn find(&self, listing: &Listing, path: &str, recorded_size: Option<u64>) -> Result<Item> {
        let resolver = &self.table.resolver;
        let listed = resolver.expected(path).and_then(|location| {
            let file = listing.get(&below(&location, resolver.root())?)?;
            // A copy may have kept a doubled slash, or lost it.
            let has_lost = !file.has_doubled_slash && Location::parse(&location).path.contains("//");
            let location = if has_lost { location::join(resolver.root(), &file.name) } else { location };
            Some(Found { size: file.size, location })
        });
        let size =
            |file: File| async move { Ok(Found { size: file.size().await?, location: file.location.to_string() }) };
        let found = match listed {
            Some(found) => Ok(found),
            None => unless_missing(Box::pin(resolver.with(self.storage, path, recorded_size, size)).await)?,
        };
        Ok(Item::new(resolver, path, recorded_size, found))
    }

    /// A file that cannot be parsed counts as one that is missing.
    async fn parsed<T: Send + 'static>(
        &self,
        path: &str,
        recorded_size: Option<u64>,
        parse: impl FnOnce(&Table, &[u8]) -> Result<T> + Send + 'static,
    ) -> Result<(Item, Option<T>)> {
        let read = |file: File| async move { Ok((file.read().await?, file.location.to_string())) };
        let read = unless_missing(self.table.resolver.with(self.storage, path, None, read).await)?;
        let table = self.table.clone();
        let parse = move || {
            let (bytes, location) = read?;
            Ok((Found { location, size: bytes.len() as u64 }, parse(&table, &bytes)?))
        };
        let (found, parsed) = match compute(move || Ok(parse())).await? {
            Ok((found, parsed)) => (Ok(found), Some(parsed)),
            Err(fault) => (Err(fault), None),
        };
        Ok((Item::new(&self.table.resolver, path, recorded_size, found), parsed))
    }

    async fn list<'s>(&self, snapshot: &'s Snapshot) -> Result<(&'s Snapshot, Option<Item>, Vec<ManifestFile>)> {
        let Manifests::List(path) = &snapshot.manifests else {
            return Ok((snapshot, None, self.table.manifests(self.storage, snapshot).await?));
        };
        let own = snapshot.clone();
        let own_path = path.clone();
        let parse = move |table: &Table, bytes: &[u8]| table.parse_list(bytes, &own, &own_path);
        let (item, files) = self.parsed(path, None, parse).await?;
        Ok((snapshot, Some(item), files.unwrap_or_default()))
    }

    async fn manifest(&self, file: ManifestFile) -> Result<(ManifestItem, Option<Manifest>)> {
        let path = file.path.clone();
        let length = file.length;
        let added_snapshot_id = file.added_snapshot_id;
        let parse = move |table: &Table, bytes: &[u8]| table.parse_manifest(bytes, &file, &Wanted::default());
        let (item, manifest) = self.parsed(&path, length, parse).await?;
        Ok((ManifestItem { item, added_snapshot_id, is_miscounted: false, files: Vec::new() }, manifest))
    }
}

/// Fails, unless the failure is only that the file is missing.
fn unless_missing<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(error) if !error.is_not_found() => Err(error),
        result => Ok(result),
    }
}

impl Found {
    /// Whether an engine that follows the recorded path gets here.
    pub fn is_at(&self, path: &str) -> bool {
        self.location == path || location::same(&self.location, path)
    }
}
