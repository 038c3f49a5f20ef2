//! Files by location, on any store.
//!
//! A location is a URL or an absolute path whose characters are literal: nothing in it is percent-decoded.
//!
//! - `access`, `layers` and `security`: the settings, how their sources combine, and those that are refused.
//! - `s3`, `oss`, `gcs` and `azure` open a `store` from them, with `aws` and `encryption`.
//! - `wire` finishes and signs each request, with `slashes` and `signer`. `http` sends it and explains its failure.
//! - [`client`] is HTTP for catalogs and their signers.

mod access;
pub mod aws;
mod azure;
pub mod client;
mod encryption;
pub mod expiring;
mod file;
mod gcs;
mod http;
mod identity;
mod layers;
mod oss;
mod ranges;
mod recent;
mod resolver;
mod s3;
mod security;
mod signer;
mod slashes;
mod store;
mod stores;
mod upload;
mod versions;
mod wire;

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use chrono::{DateTime, Utc};
use futures::TryStreamExt;
use icegauge_common::location::{self, Location};
use icegauge_common::{Context, Result};
use object_store::ObjectMeta;

pub use self::access::{Access, CatalogEntry, Properties, Settings, Vended};
pub use self::file::File;
pub use self::http::{encode, endpoint};
pub use self::identity::Identity;
pub use self::layers::overlay;
pub use self::recent::Recent;
pub use self::resolver::{Resolver, collision, identity_of};
pub use self::security::refuse_unsupported;
pub use self::signer::Signer;
use self::stores::Stores;
pub use self::upload::Upload;
pub use self::versions::Version;

/// A cheap handle that keeps one client for each bucket and counts the bytes read through it.
#[derive(Clone)]
pub struct Storage {
    stores: Arc<Stores>,
    bytes_read: Arc<AtomicU64>,
    recent: Option<Arc<Recent>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    /// The path below the folder that was listed, with one slash for each run of them.
    pub name: String,
    /// Whether the file's key has such a run.
    pub has_doubled_slash: bool,
    pub size: u64,
    pub modified: DateTime<Utc>,
}

#[derive(Debug, Default)]
pub struct Listing {
    pub files: Vec<Listed>,
    pub folders: Vec<String>,
    /// Whether there are keys in which two slashes follow the folder's name.
    pub has_doubled_slash: bool,
    /// The names of the links that lead out of the allowed locations, which are not among `files`.
    pub withheld: Vec<String>,
}

impl Storage {
    pub fn new(access: Access) -> Self {
        Self { stores: Arc::new(Stores::new(access)), bytes_read: Arc::default(), recent: None }
    }

    /// The same clients, adding the bytes that they read to this count.
    pub fn with_count(&self, bytes_read: Arc<AtomicU64>) -> Self {
        Self { bytes_read, ..self.clone() }
    }

    /// The same clients, asking an object store only for the ranges that are not in `recent`.
    pub fn with_recent(self, recent: Arc<Recent>) -> Self {
        Self { recent: Some(recent), ..self }
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    /// `None` unless the table was found by its name, in a catalog that records its metadata file.
    pub fn catalog_entry(&self) -> Option<&CatalogEntry> {
        self.stores.access.entry.as_ref()
    }

    /// Makes no request for the file.
    pub async fn file(&self, location: &str) -> Result<File> {
        location::refuse_secrets(location)?;
        let (store, path) = self.stores.get(&Location::parse(location)).await.context(|| location)?;
        let bytes_read = self.bytes_read.clone();
        let recent = self.recent.clone().filter(|_| !Location::parse(location).is_local());
        Ok(File { store: store.objects.clone(), writer: store, path, location: location.into(), bytes_read, recent })
    }

    /// What lies directly in a folder. A folder that does not exist is empty. On a store that cannot list, such as
    /// S3 Tables, this and [`Self::list_all`] fail with [`icegauge_common::ErrorKind::Unsupported`].
    pub async fn list(&self, folder: &str) -> Result<Listing> {
        let folder = self.file(folder).await?;
        let found = folder.request(async |store, path| store.list_with_delimiter(Some(&path)).await).await?;
        let names = || found.common_prefixes.iter().filter_map(|path| path.filename());
        let (mut files, mut withheld) = (Vec::new(), Vec::new());
        for object in &found.objects {
            match self.listed(&folder, object) {
                Some(file) => files.push(file),
                None => withheld.extend(object.location.filename().map(str::to_owned)),
            }
        }
        Ok(Listing {
            files,
            withheld,
            folders: names().filter(|name| !slashes::is_mark(name)).map(str::to_owned).collect(),
            has_doubled_slash: names().any(slashes::is_mark),
        })
    }

    /// Every file below a folder, at any depth.
    pub async fn list_all(&self, folder: &str) -> Result<Vec<Listed>> {
        let folder = self.file(folder).await?;
        let storage = self.clone();
        let within = folder.clone();
        let listing = folder.request(async move |store, path| {
            store
                .list(Some(&path))
                .try_filter_map(|object| ready(Ok(storage.listed(&within, &object))))
                .try_collect()
                .await
        });
        listing.await
    }

    /// A local listing follows symbolic links, and must not show what lies outside the allowed locations.
    fn listed(&self, folder: &File, object: &ObjectMeta) -> Option<Listed> {
        if Location::parse(&folder.location).is_local() {
            self.stores.access.check_local(format!("/{}", object.location).as_ref()).ok()?;
        }
        let name = slashes::single(object.location.as_ref().get(folder.path.as_ref().len()..)?);
        let has_doubled_slash = object.location.as_ref().split('/').any(slashes::is_mark);
        Some(Listed { name, has_doubled_slash, size: object.size, modified: object.last_modified })
    }
}

#[cfg(test)]
mod tests;
