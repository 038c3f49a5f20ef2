//! The pieces of a table that workers read, and what they need to read them.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::filter::Sql;
use icegauge_common::location::Location;
use icegauge_common::schema::FieldId;
use icegauge_common::value::Value;
use icegauge_common::{Context, Result};
use icegauge_storage::{Access, Resolver, Version};
use icegauge_table::Table;
use icegauge_table::files::PlainFile;
use icegauge_table::manifest::Format;
use icegauge_table::metadata::NameMapping;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

/// A hash of a spec's id and a partition's values.
pub type PartitionId = u128;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    /// As recorded. So are `size` and `records`, and either may be wrong.
    pub path: String,
    pub format: Format,
    pub size: u64,
    pub records: u64,
    pub sequence_number: i64,
    /// The snapshot that added it, as its manifest says.
    pub snapshot_id: Option<i64>,
    /// The id of its first row, in a table that keeps row lineage.
    pub first_row_id: Option<u64>,
    pub partition: PartitionId,
    /// The values of the columns that it is partitioned by, for a file that lacks them.
    pub constants: Vec<(FieldId, Value)>,
    /// Position deletes, or the deletion vector, of this file alone.
    pub own_deletes: Vec<DeleteFile>,
    /// The ids of the delete sets of which some file applies to it.
    pub delete_sets: Vec<u128>,
    pub in_store: InStore,
    /// Which of its rows the plan has, if not all that are live.
    pub choice: Option<Choice>,
    /// `None` in an Iceberg table.
    pub plain: Option<Arc<PlainFile>>,
}

/// Some of a file's rows, by their positions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    /// A Roaring bitmap in its portable form.
    positions: Bytes,
    listed: u64,
    /// Whether it has the rows that are not listed.
    pub is_inverted: bool,
}

/// What the store said of a file when it was planned. It is asked only where that matters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct InStore {
    /// Its location, if it is not where it is expected.
    pub elsewhere: Option<String>,
    pub version: Version,
}

/// The row groups or stripes of a file whose midpoints lie in `range`. A file's ranges run from 0 to `u64::MAX`,
/// so each row group has one owner whatever the file's true size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Split {
    pub file: Arc<DataFile>,
    pub range: Range<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeleteFile {
    pub path: String,
    pub format: Format,
    pub size: u64,
    pub records: u64,
    pub sequence_number: i64,
    pub kind: DeleteKind,
    pub in_store: InStore,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DeleteKind {
    Positions,
    /// The bytes of a deletion vector within its file.
    Vector(Range<u64>),
    /// By the key at this index in [`DeleteSet::keys`].
    Equality(usize),
}

/// The delete files that the data files of one partition share, or those that apply to all partitions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeleteSet {
    /// A hash of the rest, under which a worker keeps what it has loaded.
    pub id: u128,
    pub keys: Vec<Vec<ColumnRef>>,
    pub files: Vec<DeleteFile>,
}

/// How the files of a table become its rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub resolver: Resolver,
    pub name_mapping: Option<NameMapping>,
    /// Only the rows for which it is true are scanned.
    pub filter: Option<Sql>,
    /// Whether an error of the filter could quote a redacted value.
    pub filter_reads_redacted: bool,
    /// The columns and partition fields whose folders would give redacted values away.
    pub hidden_folders: Vec<String>,
}

/// Some of a table's rows: all that a worker needs to read them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Slice {
    pub reading: Arc<Reading>,
    pub access: Access,
    pub splits: Vec<Split>,
    pub delete_sets: Vec<Arc<DeleteSet>>,
    /// What a worker has loaded for one slice serves only those that have the same.
    pub cache_scope: u64,
    /// The same for the slices of one job, and for no others.
    pub job: u64,
    /// A worker counts the bytes of the slices that have the same one together.
    pub meter: Option<u64>,
}

/// Whether the path in a position delete is a data file's recorded one. Where that has no scheme, some engines still
/// give theirs in deletes.
pub fn names_file(named: &str, recorded: &str) -> bool {
    named == recorded || Location::parse(named).path == recorded
}

impl Slice {
    /// Where a worker keeps what it has loaded under this id.
    pub fn cache_key(&self, id: u128) -> u128 {
        id ^ u128::from(self.cache_scope)
    }
}

impl Choice {
    pub fn new(mut positions: RoaringTreemap) -> Self {
        positions.optimize();
        let mut bytes = Vec::with_capacity(positions.serialized_size());
        positions.serialize_into(&mut bytes).expect("writing to a vector cannot fail");
        Self { positions: bytes.into(), listed: positions.len(), is_inverted: false }
    }

    /// The file's other rows.
    pub fn inverted(&self) -> Self {
        Self { is_inverted: !self.is_inverted, ..self.clone() }
    }

    pub fn positions(&self) -> Result<RoaringTreemap> {
        RoaringTreemap::deserialize_from(&self.positions[..]).context(|| "a task's choice of rows is damaged")
    }

    /// How many rows it has of a file of this many.
    pub fn rows(&self, records: u64) -> u64 {
        if self.is_inverted { records.saturating_sub(self.listed) } else { self.listed }
    }

    pub fn bytes(&self) -> u64 {
        self.positions.len() as u64
    }
}

impl DeleteFile {
    /// What tells it from a snapshot's other entries: its path, and where it starts if it is a vector.
    pub fn key(&self) -> (String, Option<u64>) {
        (self.path.clone(), if let DeleteKind::Vector(range) = &self.kind { Some(range.start) } else { None })
    }

    /// The highest data sequence number to which it applies.
    pub fn reach(&self) -> i64 {
        self.sequence_number.saturating_sub(matches!(self.kind, DeleteKind::Equality(_)).into())
    }
}

impl Split {
    /// Of its whole file, or of a choice of that file's rows.
    pub fn whole(&self, choice: Option<Choice>) -> Self {
        let file = choice.map_or_else(
            || self.file.clone(),
            |choice| Arc::new(DataFile { choice: Some(choice), ..DataFile::clone(&self.file) }),
        );
        Self { file, range: 0..u64::MAX }
    }

    /// One split of each file is its first, and stands for it in counts of files.
    pub fn is_first(&self) -> bool {
        self.range.start == 0
    }

    /// About how many bytes it holds.
    pub fn bytes(&self) -> u64 {
        self.range.end.min(self.file.size).saturating_sub(self.range.start)
    }

    /// About how many rows it holds.
    pub fn rows(&self) -> u64 {
        let records = self.file.choice.as_ref().map_or(self.file.records, |choice| choice.rows(self.file.records));
        (records as f64 * (self.bytes().max(1) as f64 / self.file.size.max(1) as f64)) as u64
    }
}

impl Reading {
    /// Every row, with nothing hidden.
    pub fn of(table: &Table) -> Self {
        Self {
            resolver: table.resolver.clone(),
            name_mapping: table.metadata.name_mapping.clone(),
            filter: None,
            filter_reads_redacted: false,
            hidden_folders: Vec::new(),
        }
    }

    pub fn conceal(&self, text: &str) -> String {
        conceal(text, &self.hidden_folders)
    }
}

/// A path, or a message that holds one, without the values of the folders `NAME=VALUE` of these names.
pub fn conceal(text: &str, hidden_folders: &[String]) -> String {
    if hidden_folders.is_empty() {
        return text.to_owned();
    }
    let conceal = |segment: &str| {
        // A store's error quotes a URL, in which the sign is escaped.
        let mut names = ["=", "%3D", "%3d"].into_iter().filter_map(|sign| Some(segment.split_once(sign)?.0));
        let hidden = names.find(|name| hidden_folders.iter().any(|hidden| is_folder_name(hidden, name)));
        hidden.map_or_else(|| segment.to_owned(), |name| format!("{name}=redacted"))
    };
    text.split('/').map(conceal).collect::<Vec<_>>().join("/")
}

/// Writers escape the odd characters of a field's name in different ways, so an escaped name may be any field's. A
/// folder may also be named for a part of the field, as `email_trunc` and `address.city` are.
fn is_folder_name(field: &str, folder: &str) -> bool {
    let rest = folder.split_at_checked(field.len()).filter(|(start, _)| start.to_lowercase() == field.to_lowercase());
    rest.is_some_and(|(_, rest)| rest.is_empty() || rest.starts_with(['_', '.']))
        || folder.contains(['%', '+'])
        || folder.contains("_x")
}
