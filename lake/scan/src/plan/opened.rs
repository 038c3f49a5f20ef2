//! A table at one snapshot, and the means to read it for as long as a scan takes.

use icegauge_catalog::Source;
use icegauge_common::csv::CsvOptions;
use icegauge_common::schema::Schema;
use icegauge_common::{Context, Error, Result};
use icegauge_storage::{Access, Storage};
use icegauge_table::metadata::{Manifests, Snapshot};
use icegauge_table::{Selector, Table};
use parking_lot::Mutex;

use super::FootprintRecorder;
use super::finder::{Caching, Claims, FileFinder};
use crate::memory::Pool;

pub struct Opened {
    pub name: String,
    pub table: Table,
    pub snapshot: Option<Snapshot>,
    pub schema: Schema,
    pub source: Source,
    pub finder: FileFinder,
    pub(super) claims: Mutex<Claims>,
    /// The pool in which its plans keep their lists of files.
    pub memory: Pool,
    recorder: Option<FootprintRecorder>,
    allowed: Option<Vec<String>>,
    storage: Mutex<(Access, Storage)>,
}

/// How a table that is plain files is read.
#[derive(Clone, Copy)]
pub struct FileOptions<'a> {
    pub csv: &'a CsvOptions,
    /// The table whose types the columns of a text file take, by name.
    pub read_as: Option<&'a Schema>,
}

impl Opened {
    /// As [`Self::new`], for a source that may be plain files.
    pub async fn with_options(
        source: Source,
        pinned: Option<String>,
        allowed: Option<Vec<String>>,
        maps: &[(String, String)],
        selector: &Selector,
        _: FileOptions<'_>,
    ) -> Result<Self> {
        Self::new(source, pinned, allowed, maps, selector).await
    }

    /// `pinned` is a metadata file to open instead of the current one.
    pub async fn new(
        source: Source,
        pinned: Option<String>,
        allowed: Option<Vec<String>>,
        maps: &[(String, String)],
        selector: &Selector,
    ) -> Result<Self> {
        let access = Access { allowed: allowed.clone(), ..source.access().await? };
        let storage = Storage::new(access.clone());
        let table = Table::open(&storage, pinned.as_ref().unwrap_or(&source.location), maps).await?;
        if allowed.is_some() {
            // History and stored partials go by the table's folder, so metadata must not claim one that is not allowed.
            storage.file(table.resolver.root()).await?;
        }
        let name = source.name.clone().unwrap_or_else(|| table.name().to_owned());
        let view = table.view(selector).context(|| &name)?;
        let snapshot = view.snapshot.cloned();
        let schema = view.schema.clone();
        Ok(Self {
            name,
            table,
            snapshot,
            schema,
            source,
            finder: FileFinder::new(Caching::Off),
            claims: Mutex::default(),
            memory: Pool::default(),
            recorder: None,
            allowed,
            storage: Mutex::new((access, storage)),
        })
    }

    pub fn found_by(self, finder: FileFinder) -> Self {
        Self { finder, ..self }
    }

    /// Has its plans note where their files lie.
    pub fn recorded_by(self, recorder: Option<FootprintRecorder>) -> Self {
        let list = self.snapshot.as_ref().and_then(|snapshot| match &snapshot.manifests {
            Manifests::List(path) => Some(path.as_str()),
            Manifests::Inline(_) => None,
        });
        recorder.iter().for_each(|recorder| recorder.note_table(&self.table, list));
        Self { recorder, ..self }
    }

    pub(super) fn note_files<'a>(&self, paths: impl IntoIterator<Item = &'a str>) {
        if let Some(recorder) = &self.recorder {
            recorder.note_files(&self.table, paths);
        }
    }

    pub async fn access(&self) -> Result<Access> {
        Ok(Access { allowed: self.allowed.clone(), ..self.source.access().await? })
    }

    /// The same clients, until the credentials are renewed.
    pub async fn storage(&self) -> Result<Storage> {
        let access = self.access().await?;
        let mut current = self.storage.lock();
        if current.0 != access {
            *current = (access.clone(), Storage::new(access));
        }
        Ok(current.1.clone())
    }

    /// A file that has gone may have expired with its snapshot, so its error names that too.
    pub fn with_snapshot(&self, error: Error) -> Error {
        match &self.snapshot {
            Some(snapshot) if error.is_not_found() => {
                Error::not_found(format!("{error}; snapshot {} of {} needs it", snapshot.id, self.name))
            }
            _ => error,
        }
    }
}
