//! An open table, and the choice of its snapshot.

use chrono::{DateTime, Utc};
use icegauge_common::location::{self, Location};
use icegauge_common::report::TableInfo;
use icegauge_common::schema::Schema;
use icegauge_common::{Context, Error, ErrorKind, Result, near_match};
use icegauge_storage::{Resolver, Storage};

use crate::files::Files;
use crate::locate::{self, Current};
use crate::manifest::{self, Manifest, ManifestFile, Wanted};
use crate::metadata::{Manifests, Metadata, Snapshot};

pub struct Table {
    pub metadata: Metadata,
    /// Where the metadata file was read.
    pub metadata_file: String,
    pub resolver: Resolver,
    /// `None` for an Iceberg table.
    pub(crate) files: Option<Files>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Selector {
    #[default]
    Current,
    Snapshot(i64),
    Reference(String),
    AsOf(DateTime<Utc>),
}

/// The rows of a snapshot under a schema. A table that was never written to has no snapshot.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub snapshot: Option<&'a Snapshot>,
    pub schema: &'a Schema,
}

impl Table {
    /// Opens a table's folder or metadata file. `maps` are `FROM`, `TO` pairs for recorded paths.
    pub async fn open(storage: &Storage, table: &str, maps: &[(String, String)]) -> Result<Self> {
        Self::from_current(&locate::current(storage, table).await?, maps)
    }

    pub fn from_current(current: &Current, maps: &[(String, String)]) -> Result<Self> {
        let metadata = Metadata::from_json(&current.json).context(|| &current.location)?;
        let moved_to = moved_to(&metadata, location::split(&current.location).0).filter(|_| !current.is_at_home);
        let resolver = Resolver { recorded: metadata.location.clone(), moved_to, maps: maps.to_vec() };
        Ok(Self { metadata, metadata_file: current.location.clone(), resolver, files: None })
    }

    /// Whether it is plain files, which have no commits.
    pub fn is_files(&self) -> bool {
        self.files.is_some()
    }

    /// Refuses plain files. `what` is the option or command that needs a table's commits.
    pub fn require_commits(&self, what: &str) -> Result<()> {
        if self.is_files() {
            return Err(Error::new(format!("{what} needs an Iceberg table, and plain files have no commits")));
        }
        Ok(())
    }

    /// The name of its folder.
    pub fn name(&self) -> &str {
        self.files.as_ref().map_or(location::split(self.resolver.root()).1, |files| &files.name)
    }

    /// What a report says of it.
    pub fn info(&self, name: &str, snapshot: Option<&Snapshot>) -> TableInfo {
        TableInfo {
            name: name.to_owned(),
            location: self.resolver.root().to_owned(),
            snapshot_id: snapshot.map(|snapshot| snapshot.id.to_string()),
            metadata_file: self.metadata_file.clone(),
            uuid: self.metadata.uuid.clone(),
            format_version: self.metadata.format_version,
            committed_at: snapshot
                .filter(|_| !self.is_files())
                .and_then(|snapshot| DateTime::from_timestamp_millis(snapshot.timestamp_ms)),
        }
    }

    /// The present and a branch have the current schema; time travel and a tag have their snapshot's.
    pub fn view(&self, selector: &Selector) -> Result<View<'_>> {
        let metadata = &self.metadata;
        if let Some(files) = &self.files {
            return Ok(View { snapshot: Some(files.snapshot(selector)?), schema: metadata.current_schema() });
        }
        let (id, is_past) = match selector {
            Selector::Current => (metadata.current_snapshot_id, false),
            Selector::Snapshot(id) => (Some(*id), true),
            Selector::Reference(name) => match metadata.refs.get(name) {
                Some(reference) => (Some(reference.snapshot_id), reference.is_tag),
                None if name == "main" => (metadata.current_snapshot_id, false),
                None => {
                    let hint = near_match(name, metadata.refs.keys());
                    return Err(Error::new(format!("the table has no branch or tag `{name}`{hint}")));
                }
            },
            // After a rollback only the log, and not the parents, says what was current at a time.
            Selector::AsOf(time) => {
                let entry = metadata.snapshot_log.iter().rfind(|(at, _)| *at <= time.timestamp_millis());
                (Some(entry.context(|| format!("the table has no snapshot as old as {}", time.to_rfc3339()))?.1), true)
            }
        };
        let find =
            |id| metadata.snapshot(id).context(|| format!("the table has no snapshot {id}; it may have expired"));
        let snapshot = id.map(find).transpose()?;
        let own_schema = snapshot.filter(|_| is_past).and_then(|snapshot| metadata.schemas.get(&snapshot.schema_id?));
        Ok(View { snapshot, schema: own_schema.unwrap_or(metadata.current_schema()) })
    }

    pub async fn manifests(&self, storage: &Storage, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        if let Some(files) = &self.files {
            return Ok(files.manifest_list());
        }
        let path = match &snapshot.manifests {
            Manifests::Inline(paths) => {
                let file = |path: &String| ManifestFile { path: path.clone(), ..ManifestFile::default() };
                return Ok(paths.iter().map(file).collect());
            }
            Manifests::List(path) => path,
        };
        self.parse_list(&self.resolver.read(storage, path).await?, snapshot, path)
    }

    pub fn parse_list(&self, bytes: &[u8], snapshot: &Snapshot, path: &str) -> Result<Vec<ManifestFile>> {
        let files = manifest::read_list(bytes).context(|| self.location_of(path))?;
        // Cut after its header or between two blocks, an Avro file is still valid.
        for (kind, holds_deletes) in [("data", false), ("delete", true)] {
            let were_added = snapshot.claimed(&format!("added-{kind}-files")).is_some_and(|added| added > 0);
            if were_added && !files.iter().any(|file| file.holds_deletes == holds_deletes) {
                let reason = format!("it is cut short: it lists no {kind} manifest, though its snapshot added one");
                return Err(Error::new(reason).within(self.location_of(path)));
            }
        }
        Ok(files)
    }

    /// This takes CPU time in proportion to the manifest, so it belongs off the async threads.
    pub fn parse_manifest(&self, bytes: &[u8], file: &ManifestFile, wanted: &Wanted) -> Result<Manifest> {
        if let Some(files) = &self.files {
            return Ok(files.manifest(self.metadata.default_spec_id, wanted));
        }
        manifest::read_entries(bytes, file, &self.metadata, wanted).context(|| self.location_of(&file.path))
    }

    fn location_of(&self, path: &str) -> String {
        self.resolver.expected(path).unwrap_or_else(|| path.to_owned())
    }
}

/// A catalog may keep a table's metadata file anywhere, so that alone says nothing. The table has moved only if the
/// top of its current snapshot lies beside that file too.
pub(crate) async fn is_registered_copy(storage: &Storage, current: &Current) -> Result<bool> {
    let folder = location::split(&current.location).0;
    // Most files lie where they are expected, and then need not be parsed twice.
    let home = location::join(current.json["location"].as_str().unwrap_or_default(), "metadata");
    if home.contains(':') && location::same(&home, folder) {
        return Ok(false);
    }
    let table = Table::from_current(current, &[])?;
    if table.resolver.moved_to.is_none() {
        return Ok(false);
    }
    let top = table.view(&Selector::Current)?.snapshot.and_then(|snapshot| match &snapshot.manifests {
        Manifests::List(path) => Some(path),
        Manifests::Inline(paths) => paths.first(),
    });
    let Some(top) = top else { return Ok(location::split(folder).1 == "metadata") };
    let copied = location::join(folder, location::split(top).1);
    match async { storage.file(&copied).await?.exists().await }.await {
        Err(error) if error.kind == ErrorKind::Transient => Err(error),
        // Credentials for a table's own folder are refused outside it.
        found => Ok(found.unwrap_or(false)),
    }
}

/// The table's folder, if its metadata file was found somewhere that the table would not have put it.
fn moved_to(metadata: &Metadata, found_in: &str) -> Option<String> {
    let lists = metadata.snapshots.iter().rev().take(1).filter_map(|snapshot| match &snapshot.manifests {
        Manifests::List(path) => Some(location::split(path).0.to_owned()),
        Manifests::Inline(_) => None,
    });
    let homes = [location::join(&metadata.location, "metadata"), metadata.location.clone()].into_iter().chain(lists);
    let mut homes = homes.chain(metadata.properties.get("write.metadata.path").cloned());
    let is_absolute = Location::parse(&metadata.location).path.starts_with('/') || metadata.location.contains("://");
    if is_absolute && homes.any(|home| location::same(&home, found_in)) {
        return None;
    }
    let (parent, name) = location::split(found_in);
    Some(if name == "metadata" { parent } else { found_in }.to_owned())
}
