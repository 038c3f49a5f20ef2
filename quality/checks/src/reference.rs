//! The editor's schema and the manual's sections, made from the checks' own files.

use itertools::Itertools;
use serde_json::{Map, Value as Json, json};

use crate::checks::{KINDS, Kind, Subject};
use crate::file::RULE_KEYS;
use crate::keys::{Key, Presence, Shape, names};
use crate::metric::METRICS;
use crate::other_table;

/// A section in Markdown for each check of the subject.
pub fn manual(subject: Subject) -> String {
    let section = |kind: &&Kind| format!("### {}\n{}", kind.name, kind.manual);
    let kinds = || KINDS.iter().filter(|kind| kind.subject == subject);
    let row = |kind: &&Kind| {
        let keys = kind.keys.iter().map(|key| format!("`{}`", key.name)).join(", ");
        let dimension = format!("{:?}", kind.dimension).to_lowercase();
        format!("| [`{0}`](#{0}) | {keys} | {dimension} |\n", kind.name)
    };
    let rows: String = kinds().map(row).collect();
    format!("| Check | Keys | Default dimension |\n| --- | --- | --- |\n{rows}\n{}", kinds().map(section).join("\n"))
}

/// The JSON Schema of a rules file.
pub fn editor_schema() -> Json {
    let mut common = properties(RULE_KEYS);
    common.insert("check".into(), json!({"enum": KINDS.iter().map(|kind| kind.name).collect_vec()}));
    let by_check = KINDS.iter().map(|kind| {
        let is_it = json!({"properties": {"check": {"const": kind.name}}, "required": ["check"]});
        json!({"if": is_it, "then": defined(&format!("{}_rule", kind.name))})
    });
    let percentile = json!({"type": "string", "pattern": r"^p[0-9]{1,2}(\.[0-9])?$"});
    let scalar = json!({"type": ["string", "number", "boolean", "null"]});
    let mut definitions = json!({
        "variable": {"type": "string", "pattern": r"\$\{.+\}"},
        "value": {"type": ["string", "number", "boolean"]},
        "values": {"type": ["array", "string", "number", "boolean"], "items": scalar},
        "amount": {"type": ["number", "string"], "minimum": 0},
        "limit": scalar,
        "column": {
            "description": "A name, a dotted path, a list of path parts, or {expr: SQL}.",
            "anyOf": [defined("value"), defined("expr"), {"type": "array", "items": defined("value"), "minItems": 1}]
        },
        "expr": {"type": "object", "properties": {"expr": {"type": "string"}}, "required": ["expr"], "additionalProperties": false},
        "columns": {"anyOf": [defined("value"), defined("expr"), {"type": "array", "items": defined("column")}]},
        "metric": {"anyOf": [{"enum": names(&METRICS)}, percentile, defined("variable")]},
        "common_key": {"enum": common.keys().collect_vec()},
        "rule": {
            "type": "object",
            "required": ["check"],
            "properties": common,
            "not": {"required": ["threshold", "max_failed"]},
            "allOf": by_check.collect_vec()
        }
    });
    for kind in KINDS {
        definitions[format!("{}_rule", kind.name)] = check_schema(kind);
    }
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "icegauge rules",
        "type": "object",
        "properties": {
            "rules": {"type": "array", "items": defined("rule")},
            "redact": {"description": "Columns whose values stay out of every output.", "allOf": [defined("columns")]},
            "include": {"description": "More rules files, by paths that start at this one.", "allOf": [defined("values")]},
            "$schema": {"type": "string"}
        },
        "patternProperties": {"^x-": {"description": "Free to hold anchors."}},
        "additionalProperties": false,
        "anyOf": [{"required": ["rules"]}, {"required": ["redact"]}, {"required": ["include"]}],
        "definitions": definitions
    })
}

fn check_schema(kind: &Kind) -> Json {
    let (all_keys, subject) = (kind.all_keys(), kind.subject_key());
    let others = || kind.keys.iter().filter(move |key| subject.is_none_or(|subject| subject.name != key.name));
    let named = |presence| others().filter(move |key| key.presence == presence).map(|key| key.name);
    let first_paragraph = kind.manual.trim_start().split("\n\n").next().unwrap_or_default();
    let own_keys = json!({"enum": all_keys.iter().map(|key| key.name).collect_vec()});
    let mut schema = json!({
        "description": first_paragraph.replace('\n', " "),
        "properties": properties(&all_keys),
        "propertyNames": {"anyOf": [defined("common_key"), own_keys, {"pattern": "^x-"}]},
        "required": named(Presence::Required).collect_vec()
    });
    if subject.is_some_and(|key| key.presence == Presence::Required) {
        let choices = ["column", "expr", "columns"].map(|name| json!({"required": [name]}));
        schema["allOf"] = json!([{"oneOf": choices}]);
    }
    for (keyword, presence) in [("oneOf", Presence::Alternative), ("anyOf", Presence::AtLeastOne)] {
        let choices = named(presence).map(|name| json!({"required": [name]})).collect_vec();
        if !choices.is_empty() {
            schema[keyword] = choices.into();
        }
    }
    schema
}

fn properties(keys: &[Key]) -> Map<String, Json> {
    let property = |key: &Key| {
        let mut schema = shape_schema(key.shape);
        if let Some(help) = key.help {
            // Draft 7 ignores whatever stands beside a reference.
            if schema.get("$ref").is_some() {
                schema = json!({"allOf": [schema]});
            }
            schema["description"] = help.into();
        }
        (key.name.to_owned(), schema)
    };
    keys.iter().map(property).collect()
}

fn shape_schema(shape: Shape) -> Json {
    match shape {
        Shape::Text => json!({"type": "string"}),
        Shape::Tables => {
            let keys = properties(&[other_table::TABLE, other_table::REF, other_table::TABLE_WHERE]);
            let table = json!({"type": ["string", "object"], "properties": keys, "required": ["table"], "additionalProperties": false});
            json!({"type": "object", "additionalProperties": table})
        }
        Shape::Value => defined("value"),
        Shape::Values => defined("values"),
        Shape::Amount => defined("amount"),
        Shape::Limit => defined("limit"),
        Shape::Column | Shape::Subject => defined("column"),
        Shape::Columns => defined("columns"),
        Shape::TypedColumns => json!({"type": ["object", "array", "string"]}),
        Shape::Metric => defined("metric"),
        Shape::Words(words) => json!({"anyOf": [{"enum": words()}, defined("variable")]}),
    }
}

fn defined(name: &str) -> Json {
    json!({"$ref": format!("#/definitions/{name}")})
}
