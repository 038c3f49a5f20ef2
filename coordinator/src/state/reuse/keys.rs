//! The stored entries of one key check: its index, and the hashes that the index names.

use std::collections::{HashMap, HashSet};

use icegauge_common::encoding::{encode, fingerprint};
use icegauge_common::{Context, Result};
use icegauge_measure::keys::Hashes;
use parking_lot::Mutex;

use super::Reuse;
use super::store::{EntryStore, Kind, StateEntry, id_of};
use crate::keys::Index;

pub(crate) struct KeyStore<'a> {
    reuse: &'a Reuse,
    /// Its basis has the check in it.
    store: EntryStore,
    /// By their ids.
    hashes: Mutex<HashMap<u128, StateEntry>>,
}

impl Reuse {
    /// `check` is a hash of all that decides a row's key and its count. The entries outlive this scan.
    pub(crate) fn keys(&self, check: u128) -> KeyStore<'_> {
        let store = EntryStore { basis: fingerprint(&(self.store.basis, check)), ..self.store.clone() };
        let mut listed: Vec<&StateEntry> = self.listed.iter().filter(|entry| store.fits(entry)).collect();
        self.usage.lock().asked_for.extend(listed.iter().map(|entry| entry.name.clone()));
        listed.sort_by_key(|entry| entry.modified);
        let hashes = listed.into_iter().filter(|entry| entry.kind == Kind::Hashes).map(|it| (it.id, it.clone()));
        KeyStore { reuse: self, hashes: Mutex::new(hashes.collect()), store }
    }
}

impl KeyStore<'_> {
    /// That of this series, or else the newest of any other.
    pub(crate) async fn index(&self) -> Option<Index> {
        let indexes = self.reuse.listed.iter().filter(|entry| entry.kind == Kind::Index && self.store.fits(entry));
        let entry = indexes.max_by_key(|entry| (entry.series == self.store.series, entry.modified))?;
        self.store.body(entry).await.ok()
    }

    /// Hashes that it does not name are deleted after the scan.
    pub(crate) async fn keep_index(&self, index: &Index) {
        let written = self.reuse.tolerate(self.store.write(Kind::Index, &(), &encode(index)).await);
        let named: HashSet<u128> = index.hashed().map(|segment| id_of(&segment)).collect();
        let (hashes, asked_for) = (self.hashes.lock(), &mut self.reuse.usage.lock().asked_for);
        let listed = self.reuse.listed.iter().filter(|entry| self.store.fits(entry));
        listed.for_each(|entry| _ = asked_for.remove(&entry.name));
        asked_for.extend(named.iter().filter_map(|id| hashes.get(id)).chain(&written).map(|entry| entry.name.clone()));
    }

    pub(crate) fn has_hashes(&self, segment: u128) -> bool {
        self.hashes.lock().contains_key(&id_of(&segment))
    }

    /// `work` runs off the async threads.
    pub(crate) async fn with_hashes<T: Send + 'static>(
        &self,
        segment: u128,
        work: impl FnOnce(Hashes) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let entry =
            self.hashes.lock().get(&id_of(&segment)).cloned().context(|| "some hashes of keys are not stored")?;
        self.store.with_body(&entry, |body| work(Hashes(body))).await
    }

    pub(crate) async fn keep_hashes(&self, segment: u128, hashes: &Hashes) -> Result<()> {
        let written = self.reuse.tolerate(self.store.write(Kind::Hashes, &segment, &hashes.0).await);
        let entry = written.context(|| "the hashes of some keys could not be stored")?;
        self.hashes.lock().insert(entry.id, entry);
        Ok(())
    }
}
