//! Finding a table's files in the store before they are read or reused.
//!
//! Only the coordinator looks for a file anywhere but where it is expected, since only it sees every file and can tell
//! that two of them would be read from one location.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use icegauge_common::location;
use icegauge_common::{Error, ErrorKind, Result};
use icegauge_storage::{File, Storage, identity_of};
use icegauge_table::manifest::ManifestFile;
use icegauge_table::metadata::{Manifests, Snapshot};
use parking_lot::Mutex;

use super::Opened;
use crate::facts::{Facts, Warning};
use crate::split::{InStore, Reading};

const SOUGHT_AT_ONCE: usize = 32;

/// How far a job relies on earlier work.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Caching {
    /// It uses nothing from other jobs, and leaves nothing for them.
    #[default]
    Off,
    /// It reads everything, and its results are stored.
    Refresh,
    /// It uses what is stored or cached of the files that have not changed.
    On,
}

/// What the tables of one job share when their files are found.
#[derive(Clone)]
pub struct FileFinder {
    caching: Caching,
    /// It stands in for a version that is not known, and so matches that of no other job.
    pub(super) nonce: u64,
    /// Each file that is read from another location than the expected one, in words.
    fallbacks: Arc<Mutex<BTreeSet<String>>>,
    /// What was odd about the tables that are plain files, by their locations. Of two openings, the later counts.
    pub(super) remarks: Arc<Mutex<HashMap<String, Vec<String>>>>,
}

/// Which recorded path each location of one table is read for.
#[derive(Default)]
pub(super) struct Claims {
    /// By the location's identity: the recorded path's identity, and that path unless it is the location itself.
    owners: HashMap<u128, (u128, Option<Box<str>>)>,
    /// The names of the data and delete files that were not where they were expected.
    pub sought_names: HashSet<String>,
}

impl FileFinder {
    pub fn new(caching: Caching) -> Self {
        Self { caching, nonce: fastrand::u64(1..), fallbacks: Arc::default(), remarks: Arc::default() }
    }

    pub fn facts(&self) -> Facts {
        let remarks = self.remarks.lock().values().flatten().cloned().collect();
        let mut facts = Facts { remarks, ..Facts::default() };
        self.fallbacks.lock().iter().for_each(|file| facts.note(Warning::FoundElsewhere, file));
        facts
    }

    pub(super) fn checks_versions(&self) -> bool {
        self.caching != Caching::Off
    }

    /// Workers share what they have loaded only among the tasks that have the same.
    pub(super) fn cache_scope(&self) -> u64 {
        if self.caching == Caching::On { 0 } else { self.nonce }
    }
}

impl Opened {
    pub(super) async fn manifests(&self, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        match &snapshot.manifests {
            Manifests::List(path) => self.table.parse_list(&self.read_metadata(path).await?, snapshot, path),
            Manifests::Inline(_) => self.table.manifests(&self.storage().await?, snapshot).await,
        }
    }

    /// A manifest or a manifest list.
    pub(super) async fn read_metadata(&self, path: &str) -> Result<Bytes> {
        if self.table.is_files() {
            // Their manifest is in memory.
            return Ok(Bytes::new());
        }
        let resolver = &self.table.resolver;
        let read = |file: File| async move { Ok((file.read().await?, file.location)) };
        let (bytes, location) =
            self.renewing(|| async move { resolver.with(&self.storage().await?, path, None, read).await }).await?;
        self.claim(path, &location)?;
        if resolver.expected(path).as_deref() != Some(&*location) {
            self.finder.fallbacks.lock().insert(fallback(path, &location));
        }
        Ok(bytes)
    }

    /// What the store says of some data or delete files, given by their recorded paths and sizes. A file that is
    /// missing or refused is no error here: no stored work matches it, and the task that reads it says what is wrong.
    pub(super) async fn find(&self, files: &[(&str, u64)], reading: &Reading) -> Result<Vec<InStore>> {
        let found = self.find_quietly(files).await;
        let found = found.map_err(|error| Error { message: reading.conceal(&error.message), ..error })?;
        for ((path, _), found) in files.iter().zip(&found) {
            if let Some(location) = &found.elsewhere {
                self.finder.fallbacks.lock().insert(fallback(&reading.conceal(path), &reading.conceal(location)));
                self.claims.lock().sought_names.insert(location::split(path).1.to_owned());
            }
        }
        Ok(found)
    }

    /// As [`Self::find`], with no warning.
    pub(super) async fn find_quietly(&self, files: &[(&str, u64)]) -> Result<Vec<InStore>> {
        self.renewing(|| self.find_once(files)).await
    }

    /// A store or a signer may refuse a catalog's credentials before their stated end, so `work` gets new ones once.
    async fn renewing<T, F: Future<Output = Result<T>>>(&self, work: impl Fn() -> F) -> Result<T> {
        match work().await {
            Err(error) if error.kind == ErrorKind::Transient && self.source.name.is_some() => {}
            done => return done,
        }
        self.source.distrust_access().await;
        work().await
    }

    async fn find_once(&self, files: &[(&str, u64)]) -> Result<Vec<InStore>> {
        let resolver = &self.table.resolver;
        let mut locations: Vec<Option<String>> = files.iter().map(|(path, _)| resolver.expected(path)).collect();
        let mut found = vec![InStore::default(); files.len()];
        let is_asked = |index: &usize| self.finder.checks_versions() || resolver.may_be_elsewhere(files[*index].0);
        let asked: Vec<usize> = (0..files.len()).filter(is_asked).collect();
        if !asked.is_empty() {
            let storage = self.storage().await?;
            let missing = self.look(&storage, asked, &locations, &mut found).await?;
            let missing = missing.into_iter().map(|index| (index, files[index].0.to_owned(), files[index].1));
            let moved = self.seek(&storage, missing.collect()).await?;
            for (index, location) in &moved {
                found[*index].elsewhere = Some(location.clone());
                locations[*index] = Some(location.clone());
            }
            self.look(&storage, moved.into_iter().map(|(index, _)| index).collect(), &locations, &mut found).await?;
        }
        for ((path, _), location) in files.iter().zip(&locations) {
            location.iter().try_for_each(|location| self.claim(path, location))?;
        }
        Ok(found)
    }

    /// Notes the versions of the files at these indices, and gives the indices of those that are missing.
    async fn look(
        &self,
        storage: &Storage,
        indices: Vec<usize>,
        locations: &[Option<String>],
        found: &mut [InStore],
    ) -> Result<Vec<usize>> {
        let mut versions =
            storage.versions(indices.iter().filter_map(|i| locations[*i].clone()).collect()).await?.into_iter();
        let mut missing = Vec::new();
        for index in indices {
            let version = locations[index].as_ref().and_then(|_| versions.next());
            if version.as_ref().is_none_or(|version| version.as_ref().is_err_and(Error::is_not_found)) {
                missing.push(index);
            }
            found[index].version = version.and_then(Result::ok).unwrap_or(self.finder.nonce);
        }
        Ok(missing)
    }

    /// Takes indices, recorded paths and sizes, and gives the indices and locations of the files that it finds.
    async fn seek(&self, storage: &Storage, missing: Vec<(usize, String, u64)>) -> Result<Vec<(usize, String)>> {
        let seek = |(index, path, size): (usize, String, u64)| async move {
            let found = self.table.resolver.seek(storage, &path, Some(size)).await?;
            Result::<_>::Ok(found.map(|file| (index, file.location.to_string())))
        };
        let sought: Vec<_> = stream::iter(missing).map(seek).buffered(SOUGHT_AT_ONCE).boxed().try_collect().await?;
        Ok(sought.into_iter().flatten().collect())
    }

    fn claim(&self, path: &str, location: &str) -> Result<()> {
        let recorded = self.table.resolver.identity(path);
        let stored = if path == location { recorded } else { identity_of(location) };
        let mut claims = self.claims.lock();
        let owner =
            claims.owners.entry(stored).or_insert_with(|| (recorded, (recorded != stored).then(|| path.into())));
        if owner.0 == recorded {
            return Ok(());
        }
        Err(icegauge_storage::collision([owner.1.as_deref().unwrap_or(location), path], location))
    }
}

fn fallback(path: &str, location: &str) -> String {
    format!("{path} (read at {location})")
}
