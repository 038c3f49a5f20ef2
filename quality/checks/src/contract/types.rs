//! Which Iceberg types keep a property's promise about its type.

use icegauge_common::Result;
use icegauge_common::yaml::Node;
use icegauge_measure::notation::{ISO_DATE, ISO_TIME, ISO_TIMESTAMP, Notation};
use itertools::Itertools;

use super::keys::has_word;
use crate::checks::schema::Wanted;
use crate::scalar;

const TIMESTAMPS: &str = "timestamp timestamptz timestamp_ns timestamptz_ns";

const LOGICAL: [(&str, &str); 11] = [
    ("string", "string uuid"),
    ("integer", "int long"),
    ("number", "int long float double decimal"),
    ("boolean", "boolean"),
    ("time", "time"),
    ("timestamp", TIMESTAMPS),
    // Version 3.0 had this one type for everything on a calendar.
    ("date", "date timestamp timestamptz timestamp_ns timestamptz_ns"),
    ("array", "list"),
    ("object", "struct map variant"),
    ("map", "map"),
    ("vector", "list"),
];

/// Warehouses' names for types, and what such a column is in an Iceberg table.
const PHYSICAL: [(&str, &str); 14] = [
    ("string text varchar nvarchar varchar2 char nchar character", "string"),
    ("uuid uniqueidentifier", "uuid string"),
    ("int integer tinyint smallint bigint long int32 int64", "int long"),
    ("decimal numeric", "decimal"),
    ("number", "int long decimal"),
    ("float double real float32 float64", "float double"),
    ("bool boolean", "boolean"),
    ("date", "date"),
    ("time", "time"),
    ("datetime timestamp timestamptz timestamp_tz timestamp_ntz timestamp_ltz timestamp_ns timestamptz_ns", TIMESTAMPS),
    ("binary varbinary bytes bytea blob fixed", "binary fixed"),
    ("array list", "list"),
    ("struct record row map object", "struct map"),
    ("json jsonb variant", "string struct map variant"),
];

/// The narrowest logical type for a column. Binary has none.
pub fn logical_type(type_name: &str) -> Option<&'static str> {
    let name = family(type_name);
    LOGICAL.iter().find(|(_, types)| has_word(types, &name)).map(|(logical, _)| *logical)
}

/// A physical type is exact only `for_iceberg`: another server's `int` or `timestamp` need not be Iceberg's.
pub fn wanted(property: &Node, for_iceberg: bool) -> Result<Wanted> {
    let logical = property.optional("logicalType", |word| word.one_of(&LOGICAL))?;
    let physical = property.text_of("physicalType");
    if for_iceberg && let Some(Ok(exact)) = physical.map(str::parse) {
        return Ok(Wanted::Exactly(exact));
    }

    let options = property.get("logicalTypeOptions");
    let zoned = options.map(|options| options.optional("timezone", Node::flag)).transpose()?.flatten();
    let names = logical.into_iter().chain(physical_types(property)).flat_map(str::split_whitespace).unique();
    let fits_zone =
        |name: &&str| !name.starts_with("timestamp") || zoned.is_none_or(|zoned| zoned == name.contains("tz"));
    let names: Vec<String> = names.filter(fits_zone).map(Into::into).collect();
    Ok(if names.is_empty() { Wanted::Any } else { Wanted::OneOf(names) })
}

fn physical_types(property: &Node) -> Option<&'static str> {
    let name = family(property.text_of("physicalType")?);
    PHYSICAL.iter().find(|(names, _)| has_word(names, &name)).map(|(_, types)| *types)
}

/// Whether its `physicalType` lets it be a string column, whatever its logical type.
pub fn may_be_text(property: &Node) -> bool {
    physical_types(property).is_some_and(|types| has_word(types, "string"))
}

pub fn is_json(property: &Node) -> bool {
    property.text_of("physicalType").is_some_and(|name| has_word("json jsonb", &family(name)))
}

/// How a string column must spell the property's logical type, if that is no string. In version 3.0 a `date` may have a
/// time too.
pub fn notation(property: &Node, options: Option<&Node>, is_version_3_0: bool) -> Option<Notation> {
    let temporal = |iso: &str| {
        let format = options.and_then(|options| options.text_of("format")).filter(|format| !names_iso_8601(format));
        let zone = options.and_then(|options| scalar::zone(options.get("defaultTimezone")?).ok());
        Notation::Temporal { pattern: format.unwrap_or(iso).to_owned(), zone: zone.map(|zone| zone.name().to_owned()) }
    };
    let has_time = is_version_3_0
        || options.and_then(|options| options.text_of("format")).is_some_and(|format| format.ends_with("time"));
    Some(match property.text_of("logicalType")?.trim().to_lowercase().as_str() {
        "boolean" => Notation::Boolean,
        "integer" => Notation::Integer,
        "number" => Notation::Number,
        "array" | "vector" => Notation::JsonArray,
        "object" | "map" => Notation::JsonObject,
        "date" if !has_time => temporal(ISO_DATE),
        "date" | "timestamp" => temporal(ISO_TIMESTAMP),
        "time" => temporal(ISO_TIME),
        _ => return None,
    })
}

/// Tools that import JSON Schema give its names in the place of a pattern.
fn names_iso_8601(format: &str) -> bool {
    has_word("date time datetime iso8601 rfc3339", &format.replace(['-', '_', ' '], "").to_lowercase())
}

/// `varchar` for `VARCHAR(18)`.
fn family(name: &str) -> String {
    name.trim().split(['(', '<', '[', ' ']).next().unwrap_or_default().to_lowercase()
}
