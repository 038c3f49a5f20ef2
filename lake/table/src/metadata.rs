//! A table's metadata file, in format versions 1 to 3.

use std::collections::BTreeMap;
use std::io::Read;

use icegauge_common::schema::{Column, Field, FieldId, MappedField, Schema};
use icegauge_common::{Context, Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::manifest::ManifestFile;
use crate::partition::{PartitionField, PartitionSpec, Transform};
use crate::schema_json::{self, id, integer, items};

const MAX_BYTES: u64 = 2 << 30;

#[derive(Clone, Debug)]
pub struct Metadata {
    /// 0 for plain files.
    pub format_version: u8,
    pub uuid: Option<String>,
    pub location: String,
    pub last_updated_ms: i64,
    pub schemas: BTreeMap<i32, Schema>,
    pub current_schema_id: i32,
    /// Those of the current schema.
    pub identifier_field_ids: Vec<FieldId>,
    pub specs: BTreeMap<i32, PartitionSpec>,
    pub default_spec_id: i32,
    pub snapshots: Vec<Snapshot>,
    pub current_snapshot_id: Option<i64>,
    pub refs: BTreeMap<String, Reference>,
    /// When each snapshot became the current one: the time in milliseconds, and its id.
    pub snapshot_log: Vec<(i64, i64)>,
    /// The recorded paths of earlier metadata files.
    pub metadata_log: Vec<String>,
    pub properties: BTreeMap<String, String>,
    pub name_mapping: Option<NameMapping>,
}

/// How the fields of a file without field ids are found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NameMapping {
    pub names: Vec<MappedField>,
    /// Those of the current schema, by which a reader tells that the mapping misses one.
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub id: i64,
    pub parent_id: Option<i64>,
    pub sequence_number: i64,
    pub timestamp_ms: i64,
    pub schema_id: Option<i32>,
    pub manifests: Manifests,
    pub summary: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub enum Manifests {
    List(String),
    /// Version 1 may name the manifests in the snapshot itself.
    Inline(Vec<String>),
}

#[derive(Clone, Debug)]
pub struct Reference {
    pub snapshot_id: i64,
    pub is_tag: bool,
}

/// The file's JSON. Whether it is gzipped is told by its content, since its name can say anything.
pub fn read_json(bytes: &[u8]) -> Result<Json> {
    let mut plain = Vec::new();
    if bytes.starts_with(&[0x1f, 0x8b]) {
        flate2::bufread::MultiGzDecoder::new(bytes).take(MAX_BYTES).read_to_end(&mut plain)?;
    }
    let text = if plain.is_empty() { bytes } else { &plain };
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    // Like Java's reader, this ignores what follows the first value.
    let first = serde_json::Deserializer::from_slice(text).into_iter().next();
    first.context(|| "it is empty")?.context(|| "it is not valid JSON")
}

impl Metadata {
    pub fn from_json(json: &Json) -> Result<Self> {
        let version = integer(&json["format-version"]).context(|| "it is no Iceberg metadata file")?;
        if !(1..=3).contains(&version) {
            return Err(Error::new(format!("Iceberg format version {version} is not supported, only 1 to 3")));
        }
        let properties = texts(&json["properties"]);
        if properties.contains_key("encryption.key-id") || !items(&json["encryption-keys"]).is_empty() {
            return Err(Error::new("the table is encrypted, and encrypted tables are not supported"));
        }
        let schema_id = |schema: &Json| id(&schema["schema-id"]).unwrap_or(0);
        let listed = json["schemas"].as_array().map_or(std::slice::from_ref(&json["schema"]), Vec::as_slice);
        let schemas = listed.iter().map(|schema| Ok((schema_id(schema), schema_json::schema(schema)?)));
        let name_mapping = properties.get("schema.name-mapping.default").map(|text| serde_json::from_str(text));
        let reference = |json: &Json| {
            Some(Reference { snapshot_id: integer(&json["snapshot-id"])?, is_tag: json["type"] == "tag" })
        };
        let refs = json["refs"].as_object().into_iter().flatten();
        let log_entry = |entry: &Json| Some((integer(&entry["timestamp-ms"])?, integer(&entry["snapshot-id"])?));
        let mut metadata = Self {
            format_version: version as u8,
            uuid: text(&json["table-uuid"]),
            location: text(&json["location"]).context(|| "it has no `location`")?,
            last_updated_ms: integer(&json["last-updated-ms"]).unwrap_or(0),
            schemas: schemas.collect::<Result<_>>()?,
            current_schema_id: id(&json["current-schema-id"]).unwrap_or_else(|| schema_id(&json["schema"])),
            identifier_field_ids: Vec::new(),
            specs: BTreeMap::new(),
            default_spec_id: id(&json["default-spec-id"]).unwrap_or(0),
            snapshots: items(&json["snapshots"]).iter().map(snapshot).collect::<Result<_>>()?,
            current_snapshot_id: integer(&json["current-snapshot-id"]).filter(|id| *id != -1),
            refs: refs.filter_map(|(name, json)| Some((name.clone(), reference(json)?))).collect(),
            snapshot_log: items(&json["snapshot-log"]).iter().filter_map(log_entry).collect(),
            metadata_log: items(&json["metadata-log"])
                .iter()
                .filter_map(|entry| text(&entry["metadata-file"]))
                .collect(),
            name_mapping: None,
            properties,
        };
        if !metadata.schemas.contains_key(&metadata.current_schema_id) {
            return Err(Error::new(format!("it lacks its current schema, {}", metadata.current_schema_id)));
        }
        let current = listed.iter().rfind(|schema| schema_id(schema) == metadata.current_schema_id);
        let identifiers = current.into_iter().flat_map(|schema| items(&schema["identifier-field-ids"]));
        metadata.identifier_field_ids = identifiers.filter_map(id).collect();
        let names = name_mapping.transpose().context(|| "its name mapping")?;
        metadata.name_mapping =
            names.map(|names| NameMapping { names, fields: metadata.current_schema().fields.clone() });
        let specs: Vec<(i32, &Json)> = match json["partition-specs"].as_array() {
            Some(specs) => specs.iter().map(|spec| (id(&spec["spec-id"]).unwrap_or(0), &spec["fields"])).collect(),
            None => vec![(0, &json["partition-spec"])],
        };
        metadata.specs =
            specs.iter().map(|(id, fields)| Ok((*id, metadata.spec(*id, fields)?))).collect::<Result<_>>()?;
        Ok(metadata)
    }

    /// A property's value, if the table has it.
    pub fn setting<T: std::str::FromStr>(&self, key: &str) -> Result<Option<T>> {
        setting(&self.properties, key)
    }

    pub fn current_schema(&self) -> &Schema {
        &self.schemas[&self.current_schema_id]
    }

    pub fn snapshot(&self, id: i64) -> Option<&Snapshot> {
        self.snapshots.iter().find(|snapshot| snapshot.id == id)
    }

    /// A snapshot and those of its ancestors that have not expired, newest first.
    pub fn ancestry<'a>(&'a self, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Snapshot> {
        let by_id: BTreeMap<i64, &Snapshot> = self.snapshots.iter().map(|snapshot| (snapshot.id, snapshot)).collect();
        let parent = move |child: &&Snapshot| by_id.get(&child.parent_id?).copied();
        std::iter::successors(Some(snapshot), parent).take(self.snapshots.len())
    }

    /// A field as the newest schema that has it says. Deletes and partition specs outlive the columns that they name.
    pub fn any_column(&self, id: FieldId) -> Option<Column<'_>> {
        std::iter::once(self.current_schema()).chain(self.schemas.values().rev()).find_map(|schema| schema.by_id(id))
    }

    fn spec(&self, spec_id: i32, fields: &Json) -> Result<PartitionSpec> {
        let fields = items(fields).iter().zip(1000..).map(|(json, assigned_id)| {
            let source = id(&json["source-id"]).or_else(|| id(&json["source-ids"][0]));
            let source_id = source.context(|| "a partition field has no source")?;
            let transform = Transform::parse(json["transform"].as_str().unwrap_or_default());
            Ok(PartitionField {
                id: id(&json["field-id"]).unwrap_or(assigned_id),
                name: text(&json["name"]).unwrap_or_default(),
                source_id,
                ty: transform.result_type(self.any_column(source_id).map(|column| column.ty())),
                transform,
            })
        });
        Ok(PartitionSpec { id: spec_id, fields: fields.collect::<Result<_>>()? })
    }
}

impl Snapshot {
    /// `append`, `replace`, `overwrite` or `delete`. Version 1 need not say.
    pub fn operation(&self) -> Option<&str> {
        self.summary.get("operation").map(String::as_str)
    }

    /// A figure of the summary. Real tables get these wrong, so no result comes from one.
    pub fn claimed(&self, key: &str) -> Option<u64> {
        self.summary.get(key)?.parse().ok()
    }

    /// The path of its manifest list, if that has fewer live files than the summary counts.
    pub fn short_list(&self, listed: &[ManifestFile]) -> Option<&str> {
        let Manifests::List(path) = &self.manifests else { return None };
        let live = listed.iter().try_fold(0u64, |sum, file| sum.checked_add(file.live_files()?))?;
        let total = self.claimed("total-data-files")?.saturating_add(self.claimed("total-delete-files").unwrap_or(0));
        (live < total).then_some(path.as_str())
    }
}

/// `true` and `false` may be in any case.
pub fn setting<T: std::str::FromStr>(properties: &BTreeMap<String, String>, key: &str) -> Result<Option<T>> {
    let parse = |text: &String| {
        text.trim().to_lowercase().parse().ok().context(|| format!("the table's `{key}` cannot be `{text}`"))
    };
    properties.get(key).map(parse).transpose()
}

fn snapshot(json: &Json) -> Result<Snapshot> {
    let snapshot_id = integer(&json["snapshot-id"]).context(|| "a snapshot has no id")?;
    let manifests = match (text(&json["manifest-list"]), json["manifests"].as_array()) {
        (Some(list), _) => Manifests::List(list),
        (None, Some(paths)) => Manifests::Inline(paths.iter().filter_map(text).collect()),
        (None, None) => return Err(Error::new(format!("snapshot {snapshot_id} has no manifest list"))),
    };
    Ok(Snapshot {
        id: snapshot_id,
        parent_id: integer(&json["parent-snapshot-id"]).filter(|id| *id != -1),
        sequence_number: integer(&json["sequence-number"]).unwrap_or(0),
        timestamp_ms: integer(&json["timestamp-ms"]).unwrap_or(0),
        schema_id: id(&json["schema-id"]),
        manifests,
        summary: texts(&json["summary"]),
    })
}

fn text(json: &Json) -> Option<String> {
    json.as_str().map(str::to_owned)
}

fn texts(json: &Json) -> BTreeMap<String, String> {
    let members = json.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    members.map(|(key, value)| (key.clone(), text(value).unwrap_or_else(|| value.to_string()))).collect()
}
