//! Making a table, and altering its schema, partitioning and properties.

use std::collections::{BTreeMap, HashMap};

use iceberg::TableRequirement;
use iceberg::spec::{
    FormatVersion, PrimitiveType, Schema, SortOrder, TableMetadataBuilder, Transform, UnboundPartitionSpec,
};
use icegauge_catalog::{Catalogs, Keeper, NewTable, Source};
use icegauge_common::definition::{Alteration, CONNECTION, Definition, NewColumn, PartitionTerm};
use icegauge_common::schema::{Column, ColumnName, Field, FieldId, Schema as OurSchema, Type};
use icegauge_common::{Context, Error, ErrorKind, Result, location};
use icegauge_storage::{Access, Storage};
use icegauge_table::locate::Current;
use icegauge_table::parse_schema;
use serde_json::{Value as Json, json};

use crate::draft::json_of;
use crate::{Draft, Target, from_iceberg};

const FORMAT_VERSION: &str = "format-version";
const FIRST_PARTITION_ID: i64 = 1000;

/// A table that its first commit will make. `admit` is asked before anything is written. A name that is taken is an
/// error of the kind [`ErrorKind::Exists`].
pub async fn create(
    catalogs: &Catalogs,
    name: &str,
    base: &str,
    definition: &Definition,
    writable: Option<Vec<String>>,
    admit: &(dyn Fn(&Source) -> Result<()> + Sync),
) -> Result<Target> {
    let mut last_id = 0;
    let mut fields = Vec::new();
    for column in &definition.columns {
        add_column(&mut fields, column, &mut last_id)?;
    }
    let mut schema = json!({"type": "struct", "schema-id": 0, "fields": fields});
    let ours = parse_schema(&schema)?;
    ours.fields.first().context(|| "a table needs a column")?;
    let key = definition.primary_key.iter().map(|name| Ok(find(&ours, std::slice::from_ref(name))?.field().id));
    schema["identifier-field-ids"] = key.collect::<Result<Vec<FieldId>>>()?.into();
    let partition = definition
        .partitioning
        .iter()
        .zip(FIRST_PARTITION_ID..)
        .map(|(term, id)| partition_field(&ours, term, Some(id)));
    let spec = json!({"spec-id": 0, "fields": partition.collect::<Result<Vec<_>>>()?});
    let mut sort = Vec::new();
    for part in &definition.sort {
        let (direction, nulls) =
            (if part.descending { "desc" } else { "asc" }, if part.nulls_first { "nulls-first" } else { "nulls-last" });
        let source = find(&ours, &part.term.column)?.field().id;
        sort.push(
            json!({"source-id": source, "transform": part.term.transform, "direction": direction, "null-order": nulls}),
        );
    }
    let order = json!({"order-id": i32::from(!sort.is_empty()), "fields": sort});
    let mut properties: HashMap<String, String> = definition.properties.clone().into_iter().collect();
    properties.entry("write.parquet.compression-codec".into()).or_insert("zstd".into());
    let version = properties.remove(FORMAT_VERSION).map_or(Ok(FormatVersion::V2), |text| format_version(&text))?;
    let first_version = |location: &str| {
        let schema: Schema = serde_json::from_value(schema.clone()).context(|| "its columns")?;
        schema.check_format_compatibility(version).map_err(from_iceberg)?;
        let (spec, order): (UnboundPartitionSpec, SortOrder) =
            (serde_json::from_value(spec.clone())?, serde_json::from_value(order.clone())?);
        let builder = TableMetadataBuilder::new(schema, spec, order, location.to_owned(), version, properties.clone());
        json_of(&builder.and_then(TableMetadataBuilder::build).map_err(from_iceberg)?.metadata)
    };
    // A mistake is found before a catalog hears of it.
    first_version("/")?;

    let mut asked = properties.clone();
    asked.insert(FORMAT_VERSION.into(), (version as u8).to_string());
    let request = json!({"schema": schema, "partition-spec": spec, "write-order": order, "properties": asked});
    let (location, connection) = (definition.location.as_deref(), properties.get(CONNECTION).map(String::as_str));
    let new = catalogs.reserve(NewTable { name, base, location, connection, request }, admit).await?;
    let access = Access { allowed: writable, ..new.source.access().await? };
    let storage = Storage::new(access.clone());
    if new.is_born {
        return Target::load(new.source, access.allowed).await;
    }
    let json = new.staged.map_or_else(|| first_version(&new.folder), Ok)?;
    let folder = location::join(new.folder.trim_end_matches('/'), "metadata");
    storage.file(&folder).await?;
    if new.source.keeper() == Keeper::Folder
        && storage.list(&folder).await?.files.iter().any(|file| file.name.contains(".metadata.json"))
    {
        return Err(Error::of_kind(ErrorKind::Exists, format!("{} holds a table already", new.folder)));
    }
    let current = Current { location: location::join(&folder, "unwritten.metadata.json"), json, is_at_home: true };
    let target = Target::of(new.source, access, storage, current, false)?;
    target.layout()?.require_settings()?;
    Ok(target)
}

impl Draft<'_> {
    pub fn alter(&mut self, alteration: &Alteration) -> Result<()> {
        match alteration {
            Alteration::AddColumns { .. } | Alteration::DropColumns { .. } | Alteration::RenameColumn { .. } => {
                self.alter_schema(alteration)
            }
            Alteration::AddPartitionField(term) => self.alter_spec(term, true),
            Alteration::DropPartitionField(term) => self.alter_spec(term, false),
            Alteration::DropBranch { name, if_present } => self.drop_branch(name, *if_present),
            Alteration::SetProperties(properties) => self.set_properties(properties.clone()),
            Alteration::UnsetProperties(keys) => self.update(|builder| builder.remove_properties(keys)),
        }
    }

    fn drop_branch(&mut self, name: &str, if_present: bool) -> Result<()> {
        match self.target.table.metadata.refs.get(name) {
            _ if name == "main" => Err(Error::new("`main` cannot be dropped")),
            Some(reference) if reference.is_tag => Err(Error::new(format!("`{name}` is a tag, and no branch"))),
            Some(_) => self.expire(&[name.to_owned()], &[]),
            None if if_present => Ok(()),
            None => Err(Error::new(format!("it has no branch `{name}`"))),
        }
    }

    fn set_properties(&mut self, mut properties: BTreeMap<String, String>) -> Result<()> {
        if let Some(version) = properties.remove(FORMAT_VERSION) {
            let version = format_version(&version)?;
            self.update(|builder| builder.upgrade_format_version(version))?;
        }
        let mut layout = self.target.layout()?;
        layout.properties.extend(properties.clone());
        layout.require_settings()?;
        self.update(|builder| builder.set_properties(properties.into_iter().collect()))
    }

    fn alter_schema(&mut self, alteration: &Alteration) -> Result<()> {
        let before = &self.target.metadata;
        self.require(TableRequirement::CurrentSchemaIdMatch { current_schema_id: before.current_schema_id() });
        self.require(TableRequirement::LastAssignedFieldIdMatch { last_assigned_field_id: before.last_column_id() });
        self.require(TableRequirement::DefaultSpecIdMatch { default_spec_id: before.default_partition_spec_id() });
        let mut schema = serde_json::to_value(self.metadata.current_schema())?;
        let (ours, mut last_id) = (parse_schema(&schema)?, self.metadata.last_column_id());
        match alteration {
            Alteration::AddColumns { columns, if_absent } => {
                for column in columns {
                    let path = [&column.parent[..], std::slice::from_ref(&column.field.name)].concat();
                    if column.field.required {
                        return Err(Error::new(format!(
                            "`{}` cannot be NOT NULL, since earlier rows have no value for it",
                            column.field.name
                        )));
                    }
                    if !(*if_absent && find(&ours, &path).is_ok()) {
                        let parent =
                            if column.parent.is_empty() { Vec::new() } else { find(&ours, &column.parent)?.ids() };
                        add_column(members(&mut schema, &parent)?, column, &mut last_id)?;
                    }
                }
            }
            Alteration::DropColumns { paths, if_present } => {
                for path in paths.iter().filter(|path| !*if_present || find(&ours, path).is_ok()) {
                    let column = find(&ours, path)?;
                    self.require_unused(&column)?;
                    let (ids, id) = (column.ids(), column.field().id);
                    let siblings = members(&mut schema, &ids[..ids.len() - 1])?;
                    siblings.retain(|field| field["id"] != id);
                    siblings
                        .first()
                        .context(|| format!("`{}` is the last column, and cannot be dropped", column.name()))?;
                }
            }
            Alteration::RenameColumn { path, name } => {
                let ids = find(&ours, path)?.ids();
                let siblings = members(&mut schema, &ids[..ids.len() - 1])?;
                require_free(siblings.iter().filter(|field| field["id"] != ids[ids.len() - 1]), name)?;
                siblings
                    .iter_mut()
                    .filter(|field| field["id"] == ids[ids.len() - 1])
                    .for_each(|field| field["name"] = name.as_str().into());
            }
            _ => {}
        }
        let schema: Schema = serde_json::from_value(schema).context(|| "its new columns")?;
        schema.check_format_compatibility(self.metadata.format_version()).map_err(from_iceberg)?;
        self.update(|builder| builder.add_current_schema(schema))
    }

    /// Engines fail on a partition spec, even an earlier one, whose column is gone.
    fn require_unused(&self, column: &Column) -> Result<()> {
        let ids: Vec<FieldId> = column.clone().with_descendants().iter().map(|column| column.field().id).collect();
        let metadata = &self.metadata;
        let uses = [
            (
                "partitioned",
                metadata.default_partition_spec().fields().iter().any(|field| ids.contains(&field.source_id)),
            ),
            (
                "or was partitioned",
                metadata
                    .partition_specs_iter()
                    .flat_map(|spec| spec.fields())
                    .any(|field| ids.contains(&field.source_id)),
            ),
            ("sorted", metadata.default_sort_order().fields.iter().any(|field| ids.contains(&field.source_id))),
            ("identified", metadata.current_schema().identifier_field_ids().any(|id| ids.contains(&id))),
        ];
        let used = uses.into_iter().find(|(_, is_used)| *is_used);
        used.map_or(Ok(()), |(how, _)| {
            Err(Error::new(format!("`{}` cannot be dropped, since the table is {how} by it", column.name())))
        })
    }

    fn alter_spec(&mut self, term: &PartitionTerm, is_added: bool) -> Result<()> {
        let before = &self.target.metadata;
        self.require(TableRequirement::CurrentSchemaIdMatch { current_schema_id: before.current_schema_id() });
        self.require(TableRequirement::DefaultSpecIdMatch { default_spec_id: before.default_partition_spec_id() });
        self.require(TableRequirement::LastAssignedPartitionIdMatch {
            last_assigned_partition_id: before.last_partition_id(),
        });
        let (metadata, schema) =
            (&self.metadata, parse_schema(&serde_json::to_value(self.metadata.current_schema())?)?);
        let mut fields: Vec<Json> =
            serde_json::from_value(serde_json::to_value(metadata.default_partition_spec().fields())?)?;
        let named = partition_field(&schema, term, None);
        let is_like = |field: &Json| {
            named.as_ref().is_ok_and(|named| ["source-id", "transform"].iter().all(|key| field[key] == named[key]))
        };
        let is_v1 = metadata.format_version() == FormatVersion::V1;
        if is_added {
            let mut new = named.clone()?;
            if fields.iter().any(is_like) {
                return Err(Error::new("the table is partitioned by that already"));
            }
            let all: Vec<Json> = metadata
                .partition_specs_iter()
                .flat_map(|spec| spec.fields())
                .map(serde_json::to_value)
                .collect::<Result<_, _>>()?;
            // A field that comes back keeps its id and its name, since readers merge all specs into one type.
            match all.iter().find(|field| is_like(field)).filter(|_| !is_v1) {
                Some(earlier) => new = earlier.clone(),
                None => {
                    new["field-id"] = (metadata.last_partition_id() + 1).into();
                    if all.iter().any(|field| field["name"] == new["name"]) && new["transform"] != "identity" {
                        new["name"] =
                            format!("{}_{}", new["name"].as_str().unwrap_or_default(), new["field-id"]).into();
                    }
                }
            }
            fields.push(new);
        } else {
            let has_name = |field: &Json| {
                field["transform"] != "void"
                    && term.transform == "identity"
                    && [field["name"].as_str().unwrap_or_default()] == term.column[..]
            };
            let at = fields.iter().position(is_like).or_else(|| fields.iter().position(has_name));
            let at = at.context(|| "the table has no such partition field")?;
            if is_v1 {
                // Version 1 knows a field by its position.
                fields[at]["name"] =
                    format!("{}_{}", fields[at]["name"].as_str().unwrap_or_default(), fields[at]["field-id"]).into();
                fields[at]["transform"] = "void".into();
            } else {
                fields.remove(at);
            }
        }
        let spec: UnboundPartitionSpec = serde_json::from_value(json!({"fields": fields}))?;
        self.update(|builder| builder.add_default_partition_spec(spec))
    }
}

fn format_version(text: &str) -> Result<FormatVersion> {
    let versions = [FormatVersion::V1, FormatVersion::V2, FormatVersion::V3];
    let found = versions.into_iter().find(|version| (*version as u8).to_string() == text.trim());
    found.context(|| format!("`{FORMAT_VERSION}` is 1, 2 or 3, and not `{text}`"))
}

fn find<'a>(schema: &'a OurSchema, path: &[String]) -> Result<Column<'a>> {
    schema.find(&ColumnName::Parts(path.to_vec()))
}

fn partition_field(schema: &OurSchema, term: &PartitionTerm, id: Option<i64>) -> Result<Json> {
    let column = find(schema, &term.column)?;
    if (term.transform.as_str(), column.ty()) == ("identity", &Type::Uuid) || column.is_element() {
        return Err(Error::new(format!("a table cannot be partitioned by `{}` itself", column.name())));
    }
    let takes_it = || {
        let (transform, ty): (Transform, PrimitiveType) =
            (term.transform.parse().ok()?, serde_json::from_value(column.ty().to_string().into()).ok()?);
        transform.result_type(&ty.into()).ok()
    };
    takes_it()
        .context(|| format!("`{}` is a {}, which `{}` does not take", column.name(), column.ty(), term.transform))?;
    let name = term.name.clone().unwrap_or_else(|| match term.transform.split('[').next().unwrap_or_default() {
        "identity" => column.name(),
        "truncate" => format!("{}_trunc", column.name()),
        kind => format!("{}_{kind}", column.name()),
    });
    Ok(json!({"source-id": column.field().id, "field-id": id, "name": name, "transform": term.transform}))
}

/// The fields of the struct at the end of a path of ids.
fn members<'a>(schema: &'a mut Json, path: &[FieldId]) -> Result<&'a mut Vec<Json>> {
    let mut ty = schema;
    for id in path {
        let part = ["element", "key", "value"].into_iter().find(|part| ty[format!("{part}-id")] == *id);
        ty = match part {
            Some(part) => &mut ty[part],
            None => &mut ty["fields"]
                .as_array_mut()
                .into_iter()
                .flatten()
                .find(|field| field["id"] == *id)
                .context(|| "a field is gone")?["type"],
        };
    }
    ty.get_mut("fields").and_then(Json::as_array_mut).context(|| "only a struct has columns")
}

/// Names that differ only in case would be one to most engines.
fn require_free<'a>(mut siblings: impl Iterator<Item = &'a Json>, name: &str) -> Result<()> {
    let is_taken =
        siblings.any(|field| field["name"].as_str().is_some_and(|known| known.to_lowercase() == name.to_lowercase()));
    (!is_taken).then_some(()).context(|| format!("there is a column `{name}` already"))
}

fn add_column(siblings: &mut Vec<Json>, column: &NewColumn, last_id: &mut FieldId) -> Result<()> {
    require_free(siblings.iter(), &column.field.name)?;
    let mut field = field_json(&column.field, last_id)?;
    column.comment.iter().for_each(|comment| field["doc"] = comment.as_str().into());
    siblings.push(field);
    Ok(())
}

fn field_json(field: &Field, last_id: &mut FieldId) -> Result<Json> {
    *last_id += 1;
    let id = *last_id;
    let mut children = Vec::new();
    for child in field.ty.children() {
        add_column(&mut children, &child.clone().into(), last_id)?;
    }
    let ty = match (&field.ty, &children[..]) {
        (Type::List(_), [item]) => {
            json!({"type": "list", "element-id": item["id"], "element": item["type"], "element-required": item["required"]})
        }
        (Type::Map(_), [key, value]) => json!({
            "type": "map", "key-id": key["id"], "key": key["type"],
            "value-id": value["id"], "value": value["type"], "value-required": value["required"],
        }),
        (Type::Struct(_), _) => json!({"type": "struct", "fields": children}),
        (Type::Variant | Type::Spatial(_) | Type::Unknown, _) => {
            return Err(Error::new(format!("`{}` would be a {}, which is not written; cast it", field.name, field.ty)));
        }
        (plain, _) => plain.to_string().into(),
    };
    Ok(json!({"id": id, "name": field.name, "required": field.required, "type": ty}))
}
