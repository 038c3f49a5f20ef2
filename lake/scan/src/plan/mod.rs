//! From a snapshot to splits. Delete manifests are read first; data manifests are then read in parallel, and their
//! splits are given out as they come.

mod arrivals;
mod deletes;
mod finder;
mod footprint;
mod identity;
mod opened;
mod pack;
mod prune;
mod since;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use icegauge_common::encoding::fingerprint;
use icegauge_common::filter::Predicate;
use icegauge_common::location::{self, Location};
use icegauge_common::schema::Field;
use icegauge_common::value::Value;
use icegauge_common::{Error, Result};
use icegauge_table::manifest::{Content, DELETE_PATH_ID, Manifest, ManifestFile, Wanted};
use icegauge_table::metadata::Snapshot;
use icegauge_table::partition::{PartitionSpec, Transform};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use self::deletes::DeleteFileIndex;
pub use self::finder::{Caching, FileFinder};
pub use self::footprint::FootprintRecorder;
pub use self::identity::SplitId;
pub use self::opened::{FileOptions, Opened};
pub use self::pack::{Splits, cost, pack};
use self::prune::Pruner;
pub use self::since::Rewritten;
use self::since::{Share, Subset};
use crate::facts::{Facts, Warning};
use crate::memory::Reservation;
use crate::split::{DataFile, DeleteFile, PartitionId, Reading, Slice, Split};

const MANIFESTS_AHEAD: usize = 32;
/// How many times its stored size a manifest may take while it is decoded.
const MANIFEST_EXPANSION: u64 = 16;
/// What a file takes in a plan and in its tasks, besides its path.
const FILE_BYTES: usize = 512;

#[derive(Clone)]
pub struct Plan {
    pub table: Arc<Opened>,
    pub reading: Arc<Reading>,
    inner: Arc<Inner>,
    subset: Subset,
    all: Arc<OnceCell<Vec<Split>>>,
}

struct Inner {
    manifests: Vec<ManifestFile>,
    deletes: DeleteFileIndex,
    pruner: Option<Arc<Pruner>>,
    found: Mutex<Found>,
    files: Arc<Reservation>,
}

/// What planning has come across.
#[derive(Default)]
pub struct Found {
    pub partitions: BTreeMap<PartitionId, (i32, Vec<Value>)>,
    /// By manifest, so that reading one twice counts once.
    pub pruned: BTreeMap<usize, u64>,
    pub warnings: BTreeSet<(Warning, String)>,
    /// The manifest that lists each file which a plan of earlier rows has left out as new.
    left_out: HashMap<u128, usize>,
}

/// Two NaNs are one partition, as the spec asks.
fn partition_id(spec: &PartitionSpec, values: &[Value]) -> PartitionId {
    let plain = |value: &Value| {
        if matches!(value, Value::Float(v) if v.is_nan()) { Value::Float(f64::NAN) } else { value.clone() }
    };
    fingerprint(&(spec.id, values.iter().map(plain).collect::<Vec<_>>()))
}

impl Plan {
    /// `pruning` is a predicate on some columns, which must hold for every row that is wanted.
    pub async fn new(table: Arc<Opened>, reading: Reading, pruning: Option<(Vec<Field>, Predicate)>) -> Result<Self> {
        let pruner = pruning.map(|(columns, predicate)| Arc::new(Pruner::new(columns, predicate)));
        let manifests = match &table.snapshot {
            Some(snapshot) => table.manifests(snapshot).await.map_err(|e| table.with_snapshot(e))?,
            None => Vec::new(),
        };
        let short_list = table.snapshot.as_ref().and_then(|snapshot| snapshot.short_list(&manifests));
        let warning = short_list.map(|path| (Warning::ShortManifestList, path.to_owned()));
        let plan = Self::of_manifests(table, Arc::new(reading), pruner, manifests).await?;
        plan.found().warnings.extend(warning);
        Ok(plan)
    }

    /// The live rows of another snapshot, under this plan's schema, filter and pruning. The data manifests that
    /// `unlike` lists too are left unread.
    pub async fn at(&self, snapshot: &Snapshot, unlike: Option<&Snapshot>) -> Result<Self> {
        let mut manifests = self.table.manifests(snapshot).await?;
        if let Some(other) = unlike {
            let shared: HashSet<String> = self.table.manifests(other).await?.into_iter().map(|it| it.path).collect();
            manifests.retain(|file| file.holds_deletes || !shared.contains(&file.path));
        }
        Self::of_manifests(self.table.clone(), self.reading.clone(), self.inner.pruner.clone(), manifests).await
    }

    async fn of_manifests(
        table: Arc<Opened>,
        reading: Arc<Reading>,
        pruner: Option<Arc<Pruner>>,
        mut manifests: Vec<ManifestFile>,
    ) -> Result<Self> {
        let mut found = Found::default();
        // Oldest first, so that a task holds files of one age.
        manifests.reverse();
        let (delete_files, manifests): (Vec<_>, Vec<_>) = manifests.into_iter().partition(|file| file.holds_deletes);
        let wanted = Wanted { stats: vec![DELETE_PATH_ID], deleted: false };
        let files = Arc::new(table.memory.reservation("the lists of the table's files"));
        let read = |file| {
            let files = files.clone();
            read_manifest(table.clone(), file, wanted.clone(), move |manifest| {
                files.try_grow(listed_bytes(manifest.entries.iter().map(|entry| &entry.path))).map(|()| manifest)
            })
        };
        let delete_manifests: Vec<Manifest> = stream::iter(delete_files.clone())
            .map(read)
            .buffered(manifests_ahead(&table, &delete_files))
            .boxed()
            .try_collect()
            .await?;
        table.note_files(delete_files.iter().map(|file| file.path.as_str()));
        table.note_files(
            delete_manifests.iter().flat_map(|manifest| &manifest.entries).map(|entry| entry.path.as_str()),
        );
        let miscounted = delete_files.iter().zip(&delete_manifests).filter(|(_, manifest)| manifest.is_miscounted);
        found.warnings.extend(miscounted.map(|(file, _)| (Warning::MiscountedManifest, file.path.clone())));
        let entries = delete_manifests.iter().flat_map(|manifest| &manifest.entries);
        let recorded: Vec<(&str, u64)> = entries.map(|entry| (entry.path.as_str(), entry.size)).collect();
        let in_store = table.find(&recorded, &reading).await?;
        let deletes = DeleteFileIndex::new(&table.table, delete_manifests, in_store)
            .map_err(|e| Error::new(reading.conceal(&e.message)))?;
        let inner = Inner { manifests, deletes, pruner, found: Mutex::new(found), files };
        Ok(Self { table, reading, inner: Arc::new(inner), subset: Subset::All, all: Arc::default() })
    }

    /// As the manifest list has it.
    pub fn rows_expected(&self) -> u64 {
        if let Subset::Arrived(since) = &self.subset {
            return since.rows();
        }
        self.inner.manifests.iter().fold(0, |sum, file| sum.saturating_add(file.live_rows))
    }

    /// The splits of each manifest, by partition and then by age.
    pub fn splits(&self) -> Splits<'static> {
        let plan = self.clone();
        if self.is_found_at_once() {
            stream::once(async move { Ok(plan.all_splits().await?.to_vec()) }).boxed()
        } else {
            plan.split_stream()
        }
    }

    pub async fn all_splits(&self) -> Result<&[Split]> {
        Ok(self.all.get_or_try_init(|| self.clone().split_stream().try_concat()).await?)
    }

    /// Whether an object store is asked about every file. One listing then serves all the manifests.
    fn is_found_at_once(&self) -> bool {
        let resolver = &self.table.table.resolver;
        let asks = self.table.finder.checks_versions() || resolver.moved_to.is_some();
        asks && !Location::parse(resolver.root()).is_local()
    }

    fn split_stream(self) -> Splits<'static> {
        let manifests = stream::iter(0..self.inner.manifests.len());
        let plan = self.clone();
        let ahead = manifests_ahead(&self.table, &self.inner.manifests);
        let found = if self.is_found_at_once() {
            let each = manifests.map(move |index| plan.clone().manifest_splits(index)).buffered(ahead);
            let plan = self.clone();
            stream::once(each.boxed().try_concat().and_then(move |splits| plan.find(splits))).boxed()
        } else {
            let read = move |index| {
                let plan = plan.clone();
                async move { plan.clone().find(plan.manifest_splits(index).await?).await }
            };
            manifests.map(read).buffered(ahead).boxed()
        };
        let table = self.table.clone();
        let mut paths = HashSet::new();
        let once_only = move |splits: Result<Vec<Split>>| {
            let splits = splits?;
            let mut is_new = |split: &Split| paths.insert(table.table.resolver.identity(&split.file.path));
            match splits.iter().find(|split| split.is_first() && !is_new(split)) {
                Some(twice) => Err(listed_twice(&twice.file.path)),
                None => Ok(splits),
            }
        };
        found.map(once_only).chain(stream::once(self.check_namesakes().map_ok(|()| Vec::new()))).boxed()
    }

    /// Adds what the store says of their files.
    async fn find(self, mut splits: Vec<Split>) -> Result<Vec<Split>> {
        let resolver = &self.table.table.resolver;
        let is_at_home =
            resolver.maps.is_empty() && !splits.iter().any(|split| resolver.may_be_elsewhere(&split.file.path));
        if is_at_home && !self.table.finder.checks_versions() {
            return Ok(splits);
        }
        let files: Vec<&mut [Split]> = splits.chunk_by_mut(|a, b| Arc::ptr_eq(&a.file, &b.file)).collect();
        let recorded: Vec<(&str, u64)> =
            files.iter().map(|own| (own[0].file.path.as_str(), own[0].file.size)).collect();
        let found = self.table.find(&recorded, &self.reading).await?;
        for (own, in_store) in files.into_iter().zip(found) {
            if in_store != own[0].file.in_store {
                let file = Arc::new(DataFile { in_store, ..DataFile::clone(&own[0].file) });
                own.iter_mut().for_each(|split| split.file = file.clone());
            }
        }
        Ok(splits)
    }

    /// A file that was found by the end of its path may really be another, which the plan left out or had no need to
    /// look for.
    async fn check_namesakes(self) -> Result<()> {
        let names = self.table.claims.lock().sought_names.clone();
        if names.is_empty() {
            return Ok(());
        }
        let table = self.table.clone();
        let read = move |file| read_manifest(table.clone(), file, Wanted::default(), Ok);
        let mut manifests = stream::iter(self.inner.manifests.clone()).map(read).buffered(MANIFESTS_AHEAD).boxed();
        while let Some(Manifest { entries, .. }) = manifests.try_next().await? {
            let namesakes = entries.iter().filter(|entry| names.contains(location::split(&entry.path).1));
            let recorded: Vec<(&str, u64)> = namesakes.map(|entry| (entry.path.as_str(), entry.size)).collect();
            let found = self.table.find_quietly(&recorded).await;
            found.map_err(|error| Error { message: self.reading.conceal(&error.message), ..error })?;
        }
        Ok(())
    }

    /// The splits with their delete sets, and with fresh credentials.
    pub async fn slice(&self, splits: Vec<Split>) -> Result<Slice> {
        let ids: BTreeSet<u128> = splits.iter().flat_map(|split| &split.file.delete_sets).copied().collect();
        let delete_sets = ids.iter().filter_map(|id| self.inner.deletes.set(*id)).collect();
        let cache_scope = self.table.finder.cache_scope();
        Ok(Slice {
            reading: self.reading.clone(),
            access: self.table.access().await?,
            splits,
            delete_sets,
            cache_scope,
            job: self.table.finder.nonce,
            meter: None,
        })
    }

    /// Those of the snapshot, whether or not they apply to any data file.
    pub fn delete_files(&self) -> impl Iterator<Item = &DeleteFile> {
        self.inner.deletes.files()
    }

    /// The delete files that apply to any of these data files, each once.
    pub fn deletes_of<'a>(&'a self, files: impl IntoIterator<Item = &'a DataFile>) -> Vec<&'a DeleteFile> {
        self.inner.deletes.applying_to(files)
    }

    /// The warnings of planning, with those about where the job's other tables' files were found.
    pub fn facts(&self) -> Facts {
        let mut facts = self.table.finder.facts();
        self.found().warnings.iter().for_each(|(warning, path)| facts.note(*warning, path));
        facts
    }

    pub fn found(&self) -> parking_lot::MutexGuard<'_, Found> {
        self.inner.found.lock()
    }

    async fn manifest_splits(self, index: usize) -> Result<Vec<Split>> {
        let file = self.inner.manifests[index].clone();
        let pruner = self.inner.pruner.as_deref();
        if self.subset.leaves_out(&file) {
            return Ok(Vec::new());
        }
        let spec = file.spec_id.and_then(|id| self.table.table.metadata.specs.get(&id));
        if pruner.zip(spec).is_some_and(|(pruner, spec)| !pruner.may_match_manifest(&file, spec)) {
            self.found().pruned.insert(index, file.live_files().unwrap_or(0));
            return Ok(Vec::new());
        }
        let wanted = Wanted { stats: pruner.map(Pruner::column_ids).unwrap_or_default(), deleted: false };
        read_manifest(self.table.clone(), file, wanted, move |manifest| self.splits_of(index, manifest)).await
    }

    fn splits_of(&self, index: usize, manifest: Manifest) -> Result<Vec<Split>> {
        let spec = &self.table.table.metadata.specs[&manifest.spec_id];
        let path = &self.inner.manifests[index].path;
        let mut splits = Vec::new();
        let mut partitions = BTreeMap::new();
        let mut pruned = 0;
        for entry in manifest.entries {
            if entry.content != Content::Data {
                return Err(Error::new(format!("{path}: it is listed as a manifest of data, but holds delete files")));
            }
            if self.inner.pruner.as_ref().is_some_and(|pruner| !pruner.may_match(&entry, spec)) {
                pruned += 1;
                continue;
            }
            let choice = match self.subset.share_of(&entry.path, path)? {
                // A file that was committed again is new by its path, which would hide its earlier rows.
                Share::None if matches!(self.subset, Subset::Earlier(_)) => {
                    let identity = self.table.table.resolver.identity(&entry.path);
                    if *self.found().left_out.entry(identity).or_insert(index) != index {
                        return Err(listed_twice(&entry.path));
                    }
                    continue;
                }
                Share::None => continue,
                Share::Some(choice) => Some(choice),
                Share::All => None,
            };
            let identities =
                spec.fields.iter().zip(&entry.partition).filter(|(field, _)| field.transform == Transform::Identity);
            let mut file = DataFile {
                partition: partition_id(spec, &entry.partition),
                constants: identities.map(|(field, value)| (field.source_id, value.clone())).collect(),
                path: entry.path,
                format: entry.format,
                size: entry.size,
                records: entry.records,
                sequence_number: entry.sequence_number,
                snapshot_id: entry.snapshot_id,
                first_row_id: entry.first_row_id,
                choice,
                plain: entry.plain,
                ..DataFile::default()
            };
            self.inner.deletes.attach(&mut file)?;
            partitions.entry(file.partition).or_insert((spec.id, entry.partition));
            match file.choice {
                // Each split would carry the positions to its worker.
                Some(_) => splits.push(Split { file: Arc::new(file), range: 0..u64::MAX }),
                None => splits.extend(pack::cut(file, &entry.split_offsets)),
            }
        }
        splits.sort_by_key(|split| (split.file.partition, split.file.sequence_number));
        let files = splits.iter().filter(|split| split.is_first()).map(|split| split.file.path.as_str());
        self.table.note_files(files.chain([path.as_str()]));
        let mut found = self.found();
        found.partitions.extend(partitions);
        if found.pruned.insert(index, pruned).is_none() {
            self.inner
                .files
                .try_grow(listed_bytes(splits.iter().filter(|split| split.is_first()).map(|split| &split.file.path)))?;
        }
        found.warnings.extend(manifest.is_miscounted.then(|| (Warning::MiscountedManifest, path.clone())));
        Ok(splits)
    }
}

fn listed_twice(path: &str) -> Error {
    Error::new(format!("the table's metadata is corrupt: it lists {path} twice"))
}

fn listed_bytes<'a>(paths: impl Iterator<Item = &'a String>) -> u64 {
    paths.map(|path| (FILE_BYTES + path.len()) as u64).sum()
}

fn manifests_ahead(table: &Opened, manifests: &[ManifestFile]) -> usize {
    let largest = manifests.iter().filter_map(|file| file.length).max().unwrap_or(0);
    (table.memory.size() / 8 / MANIFEST_EXPANSION / largest.max(1)).clamp(1, MANIFESTS_AHEAD as u64) as usize
}

/// Decoding, and `then`, run off the async threads.
async fn read_manifest<T: Send + 'static>(
    table: Arc<Opened>,
    file: ManifestFile,
    wanted: Wanted,
    then: impl FnOnce(Manifest) -> Result<T> + Send + 'static,
) -> Result<T> {
    let bytes = table.read_metadata(&file.path).await.map_err(|error| table.with_snapshot(error))?;
    tokio::task::spawn_blocking(move || then(table.table.parse_manifest(&bytes, &file, &wanted)?))
        .await
        .map_err(Error::caused_by)?
}
