//! A table that may be written to, as it was when it was loaded.

use crate::Draft;
use icegauge_common::schema::{Schema, Type};
use std::collections::BTreeMap;

use iceberg::spec::{NullOrder, SortDirection, TableMetadata, Transform};
use icegauge_catalog::{Keeper, Source};
use icegauge_common::location;
use icegauge_common::{Context, Error, Result};
use icegauge_storage::{Access, Storage};
use icegauge_table::locate::{self, Current, is_metadata_name, version_of};
use icegauge_table::metadata::Snapshot;
use icegauge_table::{Table, parse_schema};
use serde_json::Value as Json;

use crate::layout::{Layout, PartitionPart, SortPart};

pub struct Target {
    pub source: Source,
    pub table: Table,
    /// With the locations that may be written to.
    pub access: Access,
    pub storage: Storage,
    pub(crate) metadata: TableMetadata,
    pub json: Json,
    /// Whether it exists yet. If not, its first commit makes it.
    pub is_born: bool,
}

impl Target {
    /// `writable` are the only locations that may be written to, with all below them. `None` allows all.
    pub async fn load(source: Source, writable: Option<Vec<String>>) -> Result<Self> {
        let access = Access { allowed: writable, ..source.access().await? };
        let storage = Storage::new(access.clone());
        let current = locate::current(&storage, &source.location).await?;
        let name = source.name.clone().unwrap_or_else(|| source.location.clone());
        let target = Self::of(source, access, storage, current, true).and_then(Self::checked).context(|| name)?;
        target.storage.file(target.table.resolver.root()).await?;
        Ok(target)
    }

    pub(crate) fn of(
        source: Source,
        access: Access,
        storage: Storage,
        current: Current,
        is_born: bool,
    ) -> Result<Self> {
        let table = Table::from_current(&current, &[])?;
        let mut json = current.json.clone();
        // Those that were made under version 1 have none.
        for snapshot in json
            .get_mut("snapshots")
            .and_then(Json::as_array_mut)
            .into_iter()
            .flatten()
            .filter(|it| it["sequence-number"].is_null())
        {
            snapshot["sequence-number"] = 0.into();
        }
        let metadata = serde_json::from_value(json).map_err(|error| {
            let mut columns = table.metadata.schemas.values().flat_map(Schema::columns);
            match columns.find(|column| matches!(column.ty(), Type::Variant | Type::Spatial(_) | Type::Unknown)) {
                Some(column) => Error::new(format!(
                    "`{}` is of the type {}, and a table that has one is not written to",
                    column.name(),
                    column.ty()
                )),
                None => breach_of_spec(&current.json)
                    .map_or_else(|| Error::caused_by(error), Error::new)
                    .within("its metadata cannot be written again without loss"),
            }
        })?;
        Ok(Self { source, table, access, storage, metadata, json: current.json, is_born })
    }

    fn checked(self) -> Result<Self> {
        if let Some(found) = &self.table.resolver.moved_to {
            let recorded = &self.table.resolver.recorded;
            return Err(Error::new(format!(
                "it lies in {found}, but its metadata says {recorded}; `icegauge relocate` it first"
            )));
        }
        let file = location::split(&self.table.metadata_file).1;
        match self.source.keeper() {
            Keeper::Folder if is_metadata_name(location::split(&self.source.location).1) => Err(Error::new(
                "a metadata file is one version of a table; write to its name in its catalog, or to its folder",
            )),
            Keeper::Folder if !file.starts_with('v') || version_of(file).is_none() => Err(Error::new(format!(
                "by the name of {file}, it belongs to a catalog, which would not see this commit; write to its name there"
            ))),
            Keeper::Folder | Keeper::Pointer => match lost(&self.json, &Draft::new(&self).json_of(&self.metadata)?) {
                Some(key) => Err(Error::new(format!("`{key}` of its metadata would be lost in writing it again"))),
                None => Ok(self),
            },
            Keeper::Rest => Ok(self),
        }
    }

    /// As it is now.
    pub async fn reload(&self) -> Result<Self> {
        let target = Self::load(self.source.again().await?, self.access.allowed.clone()).await?;
        if self.is_born && target.table.metadata.uuid != self.table.metadata.uuid {
            return Err(Error::new(format!("{} was dropped and made anew meanwhile", self.name())));
        }
        Ok(target)
    }

    pub fn name(&self) -> &str {
        self.source.name.as_deref().unwrap_or(self.table.resolver.root())
    }

    /// The snapshot that a branch is at. A branch that is not there yet starts at `main`.
    pub fn head(&self, branch: &str) -> Result<Option<&Snapshot>> {
        let metadata = &self.table.metadata;
        let id = match metadata.refs.get(branch) {
            None if branch.trim().is_empty() => return Err(Error::new("the name of the branch is empty")),
            Some(reference) if reference.is_tag => {
                return Err(Error::new(format!("`{branch}` is a tag, and only a branch is written to")));
            }
            Some(reference) if !metadata.starts_from_main(branch) => Some(reference.snapshot_id),
            _ => metadata.current_snapshot_id,
        };
        id.map(|id| metadata.snapshot(id).context(|| format!("its branch `{branch}` is at a snapshot that it lacks")))
            .transpose()
    }

    pub fn folder(&self, property: &str, name: &str) -> String {
        let own = self.table.metadata.properties.get(property).map(|folder| folder.trim_end_matches('/').to_owned());
        own.unwrap_or_else(|| location::join(self.metadata.location().trim_end_matches('/'), name))
    }

    pub fn layout(&self) -> Result<Layout> {
        let (ours, order) = (&self.table.metadata, self.metadata.default_sort_order());
        let mut schema = serde_json::to_value(self.metadata.current_schema())?;
        use_write_defaults(&mut schema);
        let spec = ours.specs.get(&ours.default_spec_id).context(|| "it lacks its partition spec")?;
        let partition =
            spec.fields.iter().zip(self.metadata.default_partition_spec().fields()).map(|(field, theirs)| {
                PartitionPart {
                    name: field.name.clone(),
                    source_id: field.source_id,
                    transform: theirs.transform.to_string(),
                    ty: field.ty.clone(),
                }
            });
        let sort = order.fields.iter().filter(|field| field.transform != Transform::Void).map(|field| SortPart {
            source_id: field.source_id,
            transform: field.transform.to_string(),
            descending: field.direction == SortDirection::Descending,
            nulls_first: field.null_order == NullOrder::First,
        });
        let properties: BTreeMap<_, _> =
            ours.properties.clone().into_iter().filter(|(key, _)| key.starts_with("write.")).collect();
        Ok(Layout {
            schema: parse_schema(&schema)?,
            spec_id: spec.id,
            partition: partition.collect(),
            sort_order_id: order.order_id as i32,
            sort: sort.collect(),
            folder: self.folder("write.data.path", "data"),
            format_version: ours.format_version,
            properties,
        })
    }
}

fn use_write_defaults(json: &mut Json) {
    if let Some(field) = json.as_object_mut().filter(|object| object.contains_key("id")) {
        field.remove("initial-default");
        let default = field.remove("write-default");
        field.extend(default.map(|default| ("initial-default".to_owned(), default)));
    }
    match json {
        Json::Object(members) => members
            .iter_mut()
            .filter(|(key, _)| *key != "initial-default")
            .for_each(|(_, inner)| use_write_defaults(inner)),
        Json::Array(items) => items.iter_mut().for_each(use_write_defaults),
        _ => {}
    }
}

/// What a scan puts up with, and the library refuses without saying why.
fn breach_of_spec(json: &Json) -> Option<String> {
    let mut ids = json["snapshots"].as_array().into_iter().flatten().map(|snapshot| &snapshot["snapshot-id"]);
    if let Some(id) = ids.find(|id| !id.is_i64()) {
        return Some(format!("the snapshot id {id} is no long"));
    }
    (json["format-version"] == 3 && json["next-row-id"].is_null()).then(|| "it lacks `next-row-id`".into())
}

/// The path of something in `before` that `after` lacks, or has otherwise.
fn lost(before: &Json, after: &Json) -> Option<String> {
    /// The members of these lists have no order, and are told apart by these keys. Nor have a schema's identifier fields.
    const IDS: [&str; 4] = ["snapshot-id", "spec-id", "order-id", "schema-id"];
    /// A later version has lists in the place of these, or leaves them out where they say nothing.
    const SPARE: [&str; 2] = ["schema", "partition-spec"];
    let says_nothing = |json: &Json| match json {
        Json::Array(items) => items.is_empty(),
        Json::Object(members) => members.is_empty(),
        other => other.is_null() || *other == -1 || *other == 0,
    };
    match (before, after) {
        (_, Json::Null) if says_nothing(before) => None,
        (Json::Object(members), Json::Object(_)) => {
            let is_spare = |key: &str| SPARE.contains(&key) && members.contains_key(&format!("{key}s"));
            let mut members = members.iter().filter(|(key, _)| !is_spare(key));
            members.find_map(|(key, value)| {
                lost(value, &after[key])
                    .map(|inner| if inner.is_empty() { key.clone() } else { format!("{key}.{inner}") })
            })
        }
        (Json::Array(items), Json::Array(others)) if items.len() == others.len() => {
            let in_order = |items: &'_ [Json]| {
                let mut indices: Vec<usize> = (0..items.len()).collect();
                indices.sort_by_key(|at| IDS.iter().find_map(|id| items[*at][id].as_i64()).or(items[*at].as_i64()));
                indices
            };
            in_order(items)
                .into_iter()
                .zip(in_order(others))
                .find_map(|(ours, theirs)| lost(&items[ours], &others[theirs]))
        }
        // Writers differ in the spaces of a type's name, and in the last slash of a location.
        (Json::String(text), Json::String(other)) => {
            let bare = |text: &str| text.trim_end_matches('/').replace(' ', "");
            (text != other && bare(text) != bare(other)).then(String::new)
        }
        (Json::Number(number), Json::Number(other)) if number.is_f64() || other.is_f64() => {
            (number.as_f64().map(|it| it as f32) != other.as_f64().map(|it| it as f32)).then(String::new)
        }
        _ => (before != after).then(String::new),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_would_be_lost_is_named() {
        let before = json!({"snapshots": [{"snapshot-id": 2, "own": "x"}, {"snapshot-id": 1}], "refs": {}, "type": "decimal(9, 2)"});
        let after = |own: Json| json!({"snapshots": [{"snapshot-id": 1}, {"snapshot-id": 2, "own": own}], "type": "decimal(9,2)"});
        assert_eq!(lost(&before, &after("x".into())), None);
        assert_eq!(lost(&before, &after(Json::Null)), Some("snapshots.own".into()));
    }

    #[test]
    fn identifier_fields_have_no_order() {
        let schema = |ids: [i32; 3]| json!({"identifier-field-ids": ids});
        assert_eq!(lost(&schema([1, 3, 2]), &schema([3, 2, 1])), None);
        assert_eq!(lost(&schema([1, 3, 2]), &schema([1, 3, 4])), Some("identifier-field-ids".into()));
    }

    #[test]
    fn a_breach_of_the_spec_is_named() {
        let of_version_3 = |id: u64| json!({"format-version": 3, "snapshots": [{"snapshot-id": id}]});
        assert_eq!(breach_of_spec(&of_version_3(1 << 63)).unwrap(), "the snapshot id 9223372036854775808 is no long");
        assert_eq!(breach_of_spec(&of_version_3(1)).unwrap(), "it lacks `next-row-id`");
        assert_eq!(breach_of_spec(&json!({"format-version": 2, "snapshots": []})), None);
    }
}
