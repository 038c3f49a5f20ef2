//! A table's next version. Its snapshots can be read, and so judged, before anyone else can see them.

use std::collections::{BTreeMap, HashMap, HashSet};

use bytes::Bytes;
use chrono::Utc;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{
    self, FormatVersion, Operation, SnapshotReference, SnapshotRetention, Summary, TableMetadata, TableMetadataBuilder,
    UNASSIGNED_SEQUENCE_NUMBER,
};
use iceberg::{TableRequirement, TableUpdate};
use icegauge_common::{Context, Error, Result, location};
use icegauge_table::Table;
use icegauge_table::locate::Current;
use icegauge_table::manifest::{Fate, ManifestEntry, ManifestFile, Wanted, carry};
use itertools::Itertools;
use serde_json::Value as Json;

use crate::{NewFile, Target, from_iceberg, manifests};

/// About 8 MB of entries, for a table of some twenty columns.
const FILES_IN_A_MANIFEST: usize = 10_000;
const MANIFESTS_AT_ONCE: usize = 16;

pub struct Draft<'a> {
    pub(crate) target: &'a Target,
    /// With all the updates so far.
    pub(crate) metadata: TableMetadata,
    pub(crate) updates: Vec<TableUpdate>,
    pub(crate) requirements: Vec<TableRequirement>,
    /// Its manifests and manifest lists, which nothing else needs.
    pub(crate) own_files: Vec<String>,
}

/// What one snapshot does.
#[derive(Default)]
pub struct Change {
    /// Data files, and delete files.
    pub files: Vec<NewFile>,
    /// A snapshot of another branch, and those of its line whose appended files this one adds too.
    pub replayed: Option<(i64, HashSet<i64>)>,
    pub summary: BTreeMap<String, String>,
}

/// The figures of a snapshot's summary, by the names that follow `added-` and `total-`.
#[derive(Default)]
struct Figures(BTreeMap<&'static str, (u64, u64)>);

impl<'a> Draft<'a> {
    pub fn new(target: &'a Target) -> Self {
        let requirement = if target.is_born {
            TableRequirement::UuidMatch { uuid: target.metadata.uuid() }
        } else {
            TableRequirement::NotExist
        };
        Self {
            target,
            metadata: target.metadata.clone(),
            updates: Vec::new(),
            requirements: vec![requirement],
            own_files: Vec::new(),
        }
    }

    pub fn target(&self) -> &'a Target {
        self.target
    }

    pub fn is_empty(&self) -> bool {
        self.updates.is_empty() && self.target.is_born
    }

    /// For reading. Its metadata is in no file.
    pub fn table(&self) -> Result<Table> {
        let current = Current {
            location: self.target.table.metadata_file.clone(),
            json: json_of(&self.metadata)?,
            is_at_home: true,
        };
        Table::from_current(&current, &[])
    }

    pub(crate) fn update(
        &mut self,
        change: impl FnOnce(TableMetadataBuilder) -> iceberg::Result<TableMetadataBuilder>,
    ) -> Result<()> {
        let built = change(self.metadata.clone().into_builder(None))
            .and_then(TableMetadataBuilder::build)
            .map_err(from_iceberg)?;
        self.metadata = built.metadata;
        self.updates.extend(built.changes);
        Ok(())
    }

    pub(crate) fn require(&mut self, requirement: TableRequirement) {
        if self.target.is_born && !self.requirements.contains(&requirement) {
            self.requirements.push(requirement);
        }
    }

    pub fn set_property(&mut self, key: &str, value: String) -> Result<()> {
        self.update(|builder| builder.set_properties([(key.to_owned(), value)].into()))
    }

    /// The commit fails if the branch has moved since the table was loaded, or the schema has changed.
    pub fn move_branch(&mut self, branch: &str, snapshot_id: i64) -> Result<()> {
        let (target, json) = (self.target, &self.target.json["refs"][branch]);
        target.head(branch)?;
        let before = target.metadata.snapshot_for_ref(branch).map(|snapshot| snapshot.snapshot_id());
        self.require(TableRequirement::RefSnapshotIdMatch { r#ref: branch.to_owned(), snapshot_id: before });
        self.require(TableRequirement::CurrentSchemaIdMatch { current_schema_id: target.metadata.current_schema_id() });
        let retention = match json {
            Json::Null => SnapshotRetention::branch(None, None, None),
            json => serde_json::from_value::<SnapshotReference>(json.clone())?.retention,
        };
        self.update(|builder| builder.set_ref(branch, SnapshotReference::new(snapshot_id, retention)))
    }

    /// Writes its manifests and its list. No branch has it yet.
    pub async fn add_snapshot(&mut self, id: i64, parent: Option<i64>, change: &Change) -> Result<()> {
        let (table, mut figures) = (self.table()?, Figures::default());
        let mut listed = self.new_manifests(id, &change.files, &table).await?;
        change.files.iter().for_each(|file| figures.add_file(file));
        if let Some((head, commits)) = &change.replayed {
            let is_replayed = |entry: &ManifestEntry| entry.snapshot_id.is_some_and(|id| commits.contains(&id));
            let mut manifests = self.manifests_of(&table, Some(*head)).await?;
            manifests
                .retain(|file| !file.holds_deletes && file.added_snapshot_id.is_none_or(|id| commits.contains(&id)));
            let fate = |entry: &ManifestEntry| if is_replayed(entry) { Fate::Added } else { Fate::LeftOut };
            listed.extend(
                self.carried(&table, manifests, id, fate, &mut figures).await?.into_iter().filter_map(|(_, new)| new),
            );
        }
        let mut earlier = self.manifests_of(&table, parent).await?;
        earlier.retain(|file| file.live_files() != Some(0));
        let replaced: HashSet<_> =
            change.files.iter().flat_map(|file| &file.deleted).flat_map(|deleted| &deleted.replaces).cloned().collect();
        let holders = earlier.iter().filter(|file| file.holds_deletes && !replaced.is_empty()).cloned().collect();
        let fate = |entry: &ManifestEntry| {
            if replaced.contains(&(entry.path.clone(), entry.content_offset)) { Fate::Removed } else { Fate::Kept }
        };
        let mut rewritten: HashMap<String, _> =
            self.carried(&table, holders, id, fate, &mut figures).await?.into_iter().collect();
        for file in &earlier {
            listed.push(rewritten.remove(&file.path).flatten().map_or_else(|| manifests::listed(file), Ok)?);
        }

        let (bytes, assigned) = manifests::write_list(listed, id, parent, &self.metadata).await?;
        let list = self.write_file(&format!("snap-{id}-"), bytes).await?;
        let has = |are_deletes: bool| change.files.iter().any(|file| file.deleted.is_some() == are_deletes);
        let operation = match (has(false), has(true)) {
            (_, false) => Operation::Append,
            (false, true) => Operation::Delete,
            (true, true) => Operation::Overwrite,
        };
        let mut summary =
            figures.summary(parent.and_then(|id| table.metadata.snapshot(id)).map(|parent| &parent.summary));
        summary.extend(
            [("engine-name", "icegauge"), ("engine-version", env!("CARGO_PKG_VERSION"))]
                .map(|(key, value)| (key.into(), value.into())),
        );
        summary.extend(change.summary.clone());
        let snapshot = spec::Snapshot::builder()
            .with_snapshot_id(id)
            .with_parent_snapshot_id(parent)
            .with_sequence_number(self.metadata.next_sequence_number())
            // Another writer's clock may be ahead of ours.
            .with_timestamp_ms(Utc::now().timestamp_millis().max(self.metadata.last_updated_ms()))
            .with_manifest_list(list)
            .with_summary(Summary { operation, additional_properties: summary })
            .with_schema_id(self.metadata.current_schema_id());
        let snapshot = match self.metadata.format_version() {
            FormatVersion::V3 => snapshot.with_row_range(self.metadata.next_row_id(), assigned).build(),
            FormatVersion::V1 | FormatVersion::V2 => snapshot.build(),
        };
        self.update(|builder| builder.add_snapshot(snapshot))
    }

    async fn manifests_of(&self, table: &Table, snapshot: Option<i64>) -> Result<Vec<ManifestFile>> {
        let Some(id) = snapshot else { return Ok(Vec::new()) };
        let snapshot = table.metadata.snapshot(id).context(|| format!("the snapshot {id} has expired"))?;
        let manifests = table.manifests(&self.target.storage, snapshot).await?;
        match snapshot.short_list(&manifests) {
            Some(path) => Err(Error::new(format!(
                "{path} lists fewer files than its snapshot says, and a commit on it would lose the rest for good"
            ))),
            None => Ok(manifests),
        }
    }

    async fn new_manifests(&mut self, id: i64, files: &[NewFile], table: &Table) -> Result<Vec<spec::ManifestFile>> {
        let mut listed = Vec::new();
        let kinds = files.iter().into_group_map_by(|file| (file.deleted.is_some(), file.spec_id));
        for some in kinds
            .into_iter()
            .sorted_by_key(|(kind, _)| *kind)
            .map(|(_, files)| files)
            .collect_vec()
            .iter()
            .flat_map(|files| files.chunks(FILES_IN_A_MANIFEST))
            .collect_vec()
        {
            let (bytes, entry) = manifests::write(some, id, &self.metadata, &table.metadata).await?;
            listed.push(spec::ManifestFile { manifest_path: self.write_file("", bytes).await?, ..entry });
        }
        Ok(listed)
    }

    /// For each manifest's path, the one that takes its place, if the snapshot adds or removes any of its entries.
    async fn carried(
        &mut self,
        table: &Table,
        manifests: Vec<ManifestFile>,
        id: i64,
        fate: impl Fn(&ManifestEntry) -> Fate,
        figures: &mut Figures,
    ) -> Result<Vec<(String, Option<spec::ManifestFile>)>> {
        let storage = &self.target.storage;
        let read = |file: ManifestFile| async move {
            table.resolver.read(storage, &file.path).await.map(|bytes| (file, bytes))
        };
        let (mut read, mut all) = (stream::iter(manifests).map(read).buffered(MANIFESTS_AT_ONCE).boxed(), Vec::new());
        while let Some((file, bytes)) = read.try_next().await? {
            let entries = table.parse_manifest(&bytes, &file, &Wanted::default())?.entries;
            let entries =
                entries.into_iter().map(|entry| (fate(&entry), entry)).map(|(fate, entry)| (entry, fate)).collect_vec();
            let mut new = None;
            if entries.iter().any(|(_, fate)| matches!(fate, Fate::Added | Fate::Removed)) {
                entries.iter().for_each(|(entry, fate)| figures.add_entry(entry, *fate));
                let (bytes, listed) = carry(&bytes, &file, &entries, id).context(|| &file.path)?;
                let path = self.write_file("", bytes.into()).await?;
                new = Some(manifests::listed(&ManifestFile {
                    path,
                    sequence_number: UNASSIGNED_SEQUENCE_NUMBER,
                    ..listed
                })?);
            }
            all.push((file.path, new));
        }
        Ok(all)
    }

    async fn write_file(&mut self, prefix: &str, bytes: Bytes) -> Result<String> {
        let folder = self.target.folder("write.metadata.path", "metadata");
        let path = location::join(&folder, &format!("{prefix}{}.avro", uuid::Uuid::new_v4()));
        self.own_files.push(path.clone());
        self.target.storage.file(&path).await?.write(bytes).await?;
        Ok(path)
    }
}

impl Figures {
    fn add_file(&mut self, file: &NewFile) {
        let size = file
            .deleted
            .as_ref()
            .and_then(|deleted| deleted.vector.as_ref())
            .map_or(file.size, |range| range.end - range.start);
        self.count(file.deleted.is_some(), file.records, size, true);
    }

    fn add_entry(&mut self, entry: &ManifestEntry, fate: Fate) {
        if matches!(fate, Fate::Added | Fate::Removed) {
            // Only data files are replayed, and only deletes by position replaced.
            self.count(
                fate == Fate::Removed,
                entry.records,
                entry.content_size.unwrap_or(entry.size),
                fate == Fate::Added,
            );
        }
    }

    fn count(&mut self, are_deletes: bool, records: u64, size: u64, is_added: bool) {
        let (files, rows) = if are_deletes { ("delete-files", "position-deletes") } else { ("data-files", "records") };
        for (name, amount) in [(files, 1), (rows, records), ("files-size", size)] {
            let (added, removed) = self.0.entry(name).or_default();
            *if is_added { added } else { removed } += amount;
        }
    }

    /// A total is left out where the parent has none.
    fn summary(&self, parent: Option<&BTreeMap<String, String>>) -> HashMap<String, String> {
        let mut summary = HashMap::new();
        for name in ["data-files", "delete-files", "records", "files-size", "position-deletes", "equality-deletes"] {
            let (added, removed) = self.0.get(name).copied().unwrap_or_default();
            let before = parent.map_or(Some(0), |parent| parent.get(&format!("total-{name}"))?.parse::<u64>().ok());
            let total = before.and_then(|before| before.checked_add(added)?.checked_sub(removed));
            let figures = [
                ("added", Some(added).filter(|it| *it > 0)),
                ("removed", Some(removed).filter(|it| *it > 0)),
                ("total", total),
            ];
            summary.extend(
                figures.into_iter().filter_map(|(kind, figure)| Some((format!("{kind}-{name}"), figure?.to_string()))),
            );
        }
        summary
    }
}

/// The library keeps these lists in hash maps, and some readers take their last items for the newest.
pub(crate) fn json_of(metadata: &TableMetadata) -> Result<Json> {
    let mut json = serde_json::to_value(metadata)?;
    let orders = [
        ("schemas", &["schema-id"][..]),
        ("partition-specs", &["spec-id"]),
        ("sort-orders", &["order-id"]),
        ("snapshots", &["sequence-number", "timestamp-ms"]),
    ];
    for (list, keys) in orders {
        let items = json.get_mut(list).and_then(Json::as_array_mut);
        items
            .into_iter()
            .for_each(|items| items.sort_by_cached_key(|item| keys.iter().map(|key| item[key].as_i64()).collect_vec()));
    }
    Ok(json)
}
