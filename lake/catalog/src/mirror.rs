//! What Glue and Hive show of an Iceberg table: its pointer among their parameters, and a copy of its columns.

use icegauge_common::definition::CONNECTION;
use icegauge_common::{Context, Result};
use icegauge_storage::{Properties, Settings};
use serde_json::Value as Json;

use crate::Commit;
use crate::catalog::Pointer;

pub const METADATA_LOCATION: &str = "metadata_location";

pub struct Column {
    pub name: String,
    /// In Hive's words.
    pub ty: String,
    pub comment: Option<String>,
}

/// They hold tables of many formats, and mark Iceberg's in their parameters.
pub fn pointer(parameters: &Properties) -> Result<Pointer> {
    let is_iceberg = parameters.text("table_type").is_some_and(|kind| kind.eq_ignore_ascii_case("iceberg"));
    let location = parameters.text(METADATA_LOCATION).filter(|_| is_iceberg);
    let location =
        location.context(|| "it is not an Iceberg table: it has no `table_type` ICEBERG with a `metadata_location`")?;
    Ok(Pointer { location: location.to_owned(), connection: parameters.text(CONNECTION).map(str::to_owned) })
}

/// The parameters after a commit.
pub fn parameters(mut parameters: Properties, commit: &Commit) -> Properties {
    // Engines would take these for the new version's.
    let is_stale =
        |key: &str| key.starts_with("current-") || ["numFiles", "numRows", "totalSize", CONNECTION].contains(&key);
    parameters.retain(|key, _| !is_stale(key));
    let own = [
        ("table_type", Some("ICEBERG")),
        (METADATA_LOCATION, Some(commit.file)),
        ("previous_metadata_location", commit.previous),
        (CONNECTION, commit.connection()),
    ];
    parameters.extend(own.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned()))));
    parameters
}

pub fn columns(commit: &Commit) -> Vec<Column> {
    let metadata = commit.metadata;
    let current = items(&metadata["schemas"]).iter().find(|it| it["schema-id"] == metadata["current-schema-id"]);
    let column = |field: &Json| Column {
        name: text(&field["name"]).to_owned(),
        ty: hive_type(&field["type"]),
        comment: field["doc"].as_str().map(|doc| doc.chars().take(255).collect()),
    };
    current.into_iter().flat_map(|schema| items(&schema["fields"])).map(column).collect()
}

fn hive_type(ty: &Json) -> String {
    match ty.as_str().unwrap_or(text(&ty["type"])) {
        "list" => format!("array<{}>", hive_type(&ty["element"])),
        "map" => format!("map<{},{}>", hive_type(&ty["key"]), hive_type(&ty["value"])),
        "struct" => {
            let member = |field: &Json| format!("{}:{}", text(&field["name"]), hive_type(&field["type"]));
            format!("struct<{}>", items(&ty["fields"]).iter().map(member).collect::<Vec<_>>().join(","))
        }
        "long" => "bigint".into(),
        name @ ("boolean" | "int" | "float" | "double" | "date" | "binary") => name.into(),
        name if name.starts_with("decimal") => name.replace(' ', ""),
        name if name.starts_with("timestamp") => "timestamp".into(),
        name if name.starts_with("fixed") => "binary".into(),
        _ => "string".into(),
    }
}

fn items(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

fn text(json: &Json) -> &str {
    json.as_str().unwrap_or_default()
}
