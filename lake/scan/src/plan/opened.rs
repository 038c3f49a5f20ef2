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
use crate::read::files;
use crate::split::conceal;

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
    /// As [`Self::with_options`], with the defaults for plain files.
    pub async fn new(
        source: Source,
        pinned: Option<String>,
        allowed: Option<Vec<String>>,
        maps: &[(String, String)],
        selector: &Selector,
    ) -> Result<Self> {
        let files = FileOptions { csv: &CsvOptions::default(), read_as: None };
        Self::with_options(source, pinned, allowed, maps, selector, files).await
    }

    /// `pinned` is a metadata file to open instead of the current one.
    pub async fn with_options(
        source: Source,
        pinned: Option<String>,
        allowed: Option<Vec<String>>,
        maps: &[(String, String)],
        selector: &Selector,
        options: FileOptions<'_>,
    ) -> Result<Self> {
        let access = Access { allowed: allowed.clone(), ..source.access().await? };
        let storage = Storage::new(access.clone());
        let location = pinned.as_ref().unwrap_or(&source.location);
        let is_from_catalog = source.name.is_some() || storage.catalog_entry().is_some();
        let (table, remarks) = match is_from_catalog {
            true => (Table::open(&storage, location, maps).await?, Vec::new()),
            false => files::open(&storage, location, maps, options).await?,
        };
        if allowed.is_some() {
            // History and stored partials go by the table's folder, so metadata must not claim one that is not allowed.
            storage.file(table.resolver.root()).await?;
        }
        let location = location.clone();
        let opened = Self::of(source, table, access, storage, selector)?;
        opened.finder.remarks.lock().insert(location, remarks);
        Ok(opened)
    }

    /// For metadata that is at hand, such as that of a commit which has not been made.
    pub fn of(source: Source, table: Table, access: Access, storage: Storage, selector: &Selector) -> Result<Self> {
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
            allowed: access.allowed.clone(),
            storage: Mutex::new((access, storage)),
        })
    }

    pub fn found_by(self, finder: FileFinder) -> Self {
        let remarks = self.finder.remarks.lock().clone();
        finder.remarks.lock().extend(remarks);
        Self { finder, ..self }
    }

    /// An error of opening, without the value of any folder `NAME=VALUE` that it names. Which columns are redacted is
    /// only known once a table is open.
    pub fn without_folder_values(error: Error) -> Error {
        let names = error.message.split('/').filter_map(|folder| folder.split_once('=').or(folder.split_once("%3D")));
        let names: Vec<String> = names.map(|(name, _)| name.to_owned()).filter(|name| !name.contains(": ")).collect();
        Error::of_kind(error.kind, conceal(&error.message, &names))
    }

    /// Whether some of its types were inferred from text, and so would follow [`FileOptions::read_as`].
    pub fn has_inferred_types(&self) -> bool {
        self.table.has_inferred_types()
    }

    /// Has its plans note where their files lie.
    pub fn recorded_by(self, recorder: Option<FootprintRecorder>) -> Self {
        let list = self.snapshot.as_ref().and_then(|snapshot| match &snapshot.manifests {
            Manifests::List(path) => Some(path.as_str()),
            Manifests::Inline(_) => None,
        });
        match &recorder {
            Some(recorder) if self.table.is_files() => recorder.note_files(&self.table, self.table.plain_files()),
            Some(recorder) => recorder.note_table(&self.table, list),
            None => {}
        }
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
            Some(snapshot) if error.is_not_found() && !self.table.is_files() => {
                Error::not_found(format!("{error}; snapshot {} of {} needs it", snapshot.id, self.name))
            }
            _ => error,
        }
    }
}
