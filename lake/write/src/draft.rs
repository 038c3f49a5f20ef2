//! A table's next version. Its snapshots can be read, and so judged, before anyone else can see them.

use iceberg::spec::{SnapshotReference, SnapshotRetention, TableMetadata, TableMetadataBuilder};
use iceberg::{TableRequirement, TableUpdate};
use icegauge_common::Result;
use icegauge_table::Table;
use icegauge_table::locate::Current;
use itertools::Itertools;
use serde_json::{Value as Json, json};

use crate::{Target, from_iceberg};

pub struct Draft<'a> {
    pub(crate) target: &'a Target,
    /// With all the updates so far.
    pub(crate) metadata: TableMetadata,
    pub(crate) updates: Vec<TableUpdate>,
    pub(crate) requirements: Vec<TableRequirement>,
    /// Its manifests and manifest lists, which nothing else needs.
    pub(crate) own_files: Vec<String>,
}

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
            json: self.json_of(&self.metadata)?,
            is_at_home: true,
        };
        Table::from_current(&current, &[])
    }

    /// The library has no branches or tags in version 1, where Java has them. So they come from the table and the updates.
    pub(crate) fn json_of(&self, metadata: &TableMetadata) -> Result<Json> {
        let (mut json, mut refs) =
            (json_of(metadata)?, self.target.json["refs"].as_object().cloned().unwrap_or_default());
        if let Some(id) = self.target.table.metadata.current_snapshot_id {
            refs.entry("main").or_insert(json!({"snapshot-id": id, "type": "branch"}));
        }
        for update in &self.updates {
            match update {
                TableUpdate::SetSnapshotRef { ref_name, reference } => {
                    drop(refs.insert(ref_name.clone(), json!(reference)))
                }
                TableUpdate::RemoveSnapshotRef { ref_name } => drop(refs.remove(ref_name)),
                _ => {}
            }
        }
        json["refs"] = refs.into();
        Ok(json)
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
        let metadata = &target.table.metadata;
        let before = metadata
            .refs
            .get(branch)
            .map(|it| it.snapshot_id)
            .or(metadata.current_snapshot_id.filter(|_| branch == "main"));
        // The log must not say that the branch was ever at a snapshot that was only tried.
        self.updates
            .retain(|update| !matches!(update, TableUpdate::SetSnapshotRef { ref_name, .. } if ref_name == branch));
        self.require(TableRequirement::RefSnapshotIdMatch { r#ref: branch.to_owned(), snapshot_id: before });
        self.require(TableRequirement::CurrentSchemaIdMatch { current_schema_id: target.metadata.current_schema_id() });
        let retention = match json {
            Json::Null => SnapshotRetention::branch(None, None, None),
            json => serde_json::from_value::<SnapshotReference>(json.clone())?.retention,
        };
        self.update(|builder| builder.set_ref(branch, SnapshotReference::new(snapshot_id, retention)))
    }

    /// Takes out these branches and tags, and these snapshots with their statistics. The commit fails if any branch or
    /// tag has moved.
    pub fn expire(&mut self, refs: &[String], snapshots: &[i64]) -> Result<()> {
        let metadata = &self.target.table.metadata;
        for (name, reference) in &metadata.refs {
            self.require(TableRequirement::RefSnapshotIdMatch {
                r#ref: name.clone(),
                snapshot_id: Some(reference.snapshot_id),
            });
        }
        self.updates.extend(refs.iter().map(|name| TableUpdate::RemoveSnapshotRef { ref_name: name.clone() }));
        self.update(|builder| {
            let builder = builder.remove_snapshots(snapshots);
            Ok(snapshots
                .iter()
                .fold(builder, |builder, id| builder.remove_statistics(*id).remove_partition_statistics(*id)))
        })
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
