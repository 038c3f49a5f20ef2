//! The stored entries of one table. Each is one file that is written in one step and can be checked alone,
//! so scans that share a state or are killed need no lock and leave nothing half done.
//!
//! A file is a head, a body, and a checksum of both. Its name is `SERIES.BASIS.KIND.ID.LENGTH`, where the last two are
//! the head's hash and length, so that a head can be read and trusted alone.

use bytes::Bytes;
use chrono::{DateTime, Utc};
use icegauge_common::encoding::{decode, encode};
use icegauge_common::{Context, Error, Result, location};
use icegauge_storage::{File, Storage};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// What one task measured, or several small ones.
    Part,
    /// All of a scan's parts, merged. It spares the next scan from loading them.
    Total,
    /// Of a key check or a query.
    Answer,
    /// Its time says when its series last ran.
    Mark,
    /// What a key check knows of the files that it has read. It is replaced by each scan that learns more.
    Index,
    /// Of the keys in some of those files.
    Hashes,
}

const KINDS: [(Kind, &str); 6] = [
    (Kind::Part, "part"),
    (Kind::Total, "total"),
    (Kind::Answer, "answer"),
    (Kind::Mark, "mark"),
    (Kind::Index, "index"),
    (Kind::Hashes, "hashes"),
];

#[derive(Clone, Debug)]
pub(super) struct StateEntry {
    pub name: String,
    pub series: String,
    pub kind: Kind,
    pub modified: DateTime<Utc>,
    basis: u128,
    /// See [`id_of`].
    pub id: u128,
    head_length: u64,
}

#[derive(Clone)]
pub(super) struct EntryStore {
    pub storage: Storage,
    pub folder: String,
    /// Names the scans that repeat this one. Any scan may use an entry, but only its own series judges it useless.
    pub series: String,
    /// A hash of what all usable entries share: the versions, the table's identity and how its files are read.
    pub basis: u128,
}

impl StateEntry {
    fn parse(name: &str, modified: DateTime<Utc>) -> Option<Self> {
        let [series, basis, kind, id, head_length] = name.split('.').collect::<Vec<_>>()[..] else { return None };
        Some(Self {
            name: name.to_owned(),
            series: series.to_owned(),
            kind: KINDS.iter().find(|(_, word)| *word == kind)?.0,
            modified,
            basis: u128::from_str_radix(basis, 16).ok()?,
            id: u128::from_str_radix(id, 16).ok()?,
            head_length: head_length.parse().ok()?,
        })
    }
}

/// The id of the entries that have this head.
pub(super) fn id_of(head: &impl Serialize) -> u128 {
    xxh3_128(&encode(head))
}

impl EntryStore {
    pub(super) async fn list(&self) -> Result<Vec<StateEntry>> {
        let files = self.storage.list(&self.folder).await?.files;
        Ok(files.iter().filter_map(|file| StateEntry::parse(&file.name, file.modified)).collect())
    }

    pub(super) fn fits(&self, entry: &StateEntry) -> bool {
        entry.basis == self.basis
    }

    pub(super) async fn head<H: DeserializeOwned>(&self, entry: &StateEntry) -> Result<H> {
        let bytes = self.file(&entry.name).await?.read_range(0..entry.head_length).await?;
        decode((xxh3_128(&bytes) == entry.id).then_some(&bytes).context(|| damaged(&entry.name))?)
    }

    pub(super) async fn body<B: DeserializeOwned + Send + 'static>(&self, entry: &StateEntry) -> Result<B> {
        self.with_body(entry, |body| decode(&body)).await
    }

    /// `work` runs off the async threads.
    pub(super) async fn with_body<T: Send + 'static>(
        &self,
        entry: &StateEntry,
        work: impl FnOnce(Bytes) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let bytes = self.file(&entry.name).await?.read().await?;
        let entry = entry.clone();
        let checked = move || {
            let body = || {
                let (content, checksum) = bytes.split_last_chunk()?;
                let (head, body) = content.split_at_checked(usize::try_from(entry.head_length).ok()?)?;
                (xxh3_128(head) == entry.id && xxh3_128(content) == u128::from_le_bytes(*checksum)).then_some(body)
            };
            work(bytes.slice_ref(body().context(|| damaged(&entry.name))?))
        };
        tokio::task::spawn_blocking(checked).await.map_err(Error::caused_by)?
    }

    /// `body` is encoded already, so that no lock is held while it is written.
    pub(super) async fn write(&self, kind: Kind, head: &impl Serialize, body: &[u8]) -> Result<StateEntry> {
        let mut bytes = encode(head);
        let word = KINDS.iter().find(|(known, _)| *known == kind).map_or("", |(_, word)| word);
        let name = format!("{}.{:032x}.{word}.{:032x}.{}", self.series, self.basis, xxh3_128(&bytes), bytes.len());
        bytes.reserve(body.len() + size_of::<u128>());
        bytes.extend_from_slice(body);
        bytes.extend(xxh3_128(&bytes).to_le_bytes());
        self.file(&name).await?.write(bytes.into()).await?;
        StateEntry::parse(&name, Utc::now()).context(|| format!("{name} is no name for an entry"))
    }

    pub(super) async fn delete(&self, entry: &StateEntry) -> Result<()> {
        self.file(&entry.name).await?.delete().await
    }

    async fn file(&self, name: &str) -> Result<File> {
        self.storage.file(&location::join(&self.folder, name)).await
    }
}

fn damaged(name: &str) -> String {
    format!("the stored entry {name} is damaged")
}
