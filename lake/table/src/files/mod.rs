//! Plain data files as a table: a file, a folder or a glob of them.
//!
//! - `find` tells them from an Iceberg table and lists them, and `name` says what a file's name tells.
//! - `remains` keeps the files of a table that has deletes and old versions from being taken for its rows.
//! - [`Table::of_files`] makes the table, with one manifest that exists only in memory.

mod file;
mod find;
mod name;
mod remains;

use icegauge_common::encoding::fingerprint;
use icegauge_common::location::split;
use icegauge_common::schema::{Field, MappedField, Schema};
use icegauge_common::{Error, Result};
use icegauge_storage::Resolver;

pub use self::file::{Chunk, Compression, PlainFile, Text};
pub use self::find::{Found, FoundFile, Listing, Named, find};
pub use self::name::{above_partitions, format_of, is_glob, names_files};
pub use self::remains::refuse_table_data;
use crate::manifest::{ColumnStats, Manifest, ManifestEntry, ManifestFile, Wanted};
use crate::metadata::{Manifests, Metadata, NameMapping, Snapshot};
use crate::partition::PartitionSpec;
use crate::{Selector, Table};

pub(crate) struct Files {
    /// That of a glob starts at the last folder that it spells out.
    pub name: String,
    /// It stands for the files as they are now, and has the time of the newest. It is no commit: the metadata does not
    /// list it.
    snapshot: Snapshot,
    entries: Vec<ManifestEntry>,
}

impl Table {
    /// `version` is a hash that changes whenever one of the files does.
    pub fn of_files(
        listing: &Listing,
        schema: Schema,
        spec: PartitionSpec,
        entries: Vec<ManifestEntry>,
        version: u64,
    ) -> Self {
        let location = listing.location.as_str();
        let written_ms = listing.files.iter().map(|file| file.modified.timestamp_millis()).max().unwrap_or(0);
        let snapshot = Snapshot {
            id: (version >> 1) as i64,
            parent_id: None,
            sequence_number: 0,
            timestamp_ms: written_ms,
            schema_id: None,
            manifests: Manifests::Inline(Vec::new()),
            summary: Default::default(),
        };
        let metadata = Metadata {
            format_version: 0,
            // With an identity, stored work outlives a change to some of the files.
            uuid: Some(uuid::Uuid::from_u128(fingerprint(&location)).to_string()),
            location: location.to_owned(),
            last_updated_ms: written_ms,
            name_mapping: Some(NameMapping { names: mapping(&schema.fields), fields: Vec::new() }),
            schemas: [(0, schema)].into(),
            current_schema_id: 0,
            identifier_field_ids: Vec::new(),
            default_spec_id: spec.id,
            specs: [(spec.id, spec)].into(),
            snapshots: Vec::new(),
            current_snapshot_id: None,
            refs: Default::default(),
            snapshot_log: Vec::new(),
            metadata_log: Vec::new(),
            properties: Default::default(),
        };
        let resolver = Resolver { recorded: location.to_owned(), moved_to: None, maps: Vec::new() };
        let name = match listing.named {
            Named::Glob => location[split(&listing.base).0.len()..].trim_start_matches('/'),
            Named::File | Named::Folder => split(location).1,
        };
        let files = Files { name: name.to_owned(), snapshot, entries };
        Self { metadata, metadata_file: location.to_owned(), resolver, files: Some(files) }
    }

    /// Whether it is text files, or has columns that are folders.
    pub fn has_inferred_types(&self) -> bool {
        let mut entries = self.files.iter().flat_map(|files| &files.entries);
        entries.any(|entry| !entry.partition.is_empty() || matches!(entry.plain.as_deref(), Some(PlainFile::Text(_))))
    }

    /// The locations of its files, if it is plain files.
    pub fn plain_files(&self) -> impl Iterator<Item = &str> {
        self.files.iter().flat_map(|files| &files.entries).map(|entry| entry.path.as_str())
    }
}

fn mapping(fields: &[Field]) -> Vec<MappedField> {
    let mapped = |field: &Field| MappedField {
        id: Some(field.id),
        names: vec![field.name.clone()],
        fields: mapping(field.ty.children()),
    };
    fields.iter().map(mapped).collect()
}

impl Files {
    pub(crate) fn snapshot(&self, selector: &Selector) -> Result<&Snapshot> {
        let lacking = match selector {
            Selector::Current => return Ok(&self.snapshot),
            Selector::Snapshot(id) if *id == self.snapshot.id => return Ok(&self.snapshot),
            Selector::Snapshot(_) | Selector::AsOf(_) => "earlier snapshots",
            Selector::Reference(_) => "branches or tags",
        };
        Err(Error::new(format!("plain files have no {lacking}, and can only be read as they are now")))
    }

    /// The manifest goes by the path of its first file.
    pub(crate) fn manifest_list(&self) -> Vec<ManifestFile> {
        let file = |first: &ManifestEntry| ManifestFile {
            path: first.path.clone(),
            added_files: Some(self.entries.len() as u64),
            existing_files: Some(0),
            live_rows: self.entries.iter().fold(0, |sum, entry| sum.saturating_add(entry.records)),
            ..ManifestFile::default()
        };
        self.entries.first().map(file).into_iter().collect()
    }

    pub(crate) fn manifest(&self, spec_id: i32, wanted: &Wanted) -> Manifest {
        let stats = vec![ColumnStats::default(); wanted.stats.len()];
        let entries = self.entries.iter().map(|entry| ManifestEntry { stats: stats.clone(), ..entry.clone() });
        Manifest { spec_id, entries: entries.collect(), is_miscounted: false }
    }
}
