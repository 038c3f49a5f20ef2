//! What a property promises by its own keys and its `logicalTypeOptions`.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use chrono_tz::Tz;
use icegauge_common::value::DecimalText;
use icegauge_common::yaml::{self, Content, Node};
use icegauge_common::{Context, Error, Result};
use icegauge_measure::notation::Notation;

use crate::checks::allowed::Allowed;
use crate::checks::conversion::{Conversion, Target};
use crate::checks::expression::Expression;
use crate::checks::length::Length;
use crate::checks::not_null::NotNull;
use crate::checks::pattern::{JsonText, Pattern};
use crate::checks::range::Range;
use crate::checks::unique::Unique;

use super::objects::{named, physical_name, physical_path};
use super::secrets::{holds_secret, is_secret};
use super::{Compiler, KeyPart, Path, below, keys, name_at, types};
use crate::{Check, End, Limits, pattern, scalar};

/// Each rule below a property repeats its name.
const MAX_NAME_BYTES: usize = 1024;
const IN_JSON: &str = "the items of an array in JSON text are not checked";

/// What holds for a property because of those above it.
#[derive(Clone, Copy, Default)]
pub struct Above {
    /// There is a value for each element of a list or map, which SQL on rows cannot reach.
    repeated: bool,
    redacted: bool,
}

impl Compiler<'_> {
    pub(super) fn properties(&mut self, parent: &Node, path: &Path, above: Above) {
        for property in parent.items_of("properties") {
            match physical_name(property) {
                Some(name) if name.len() > MAX_NAME_BYTES => {
                    let error =
                        Error::new(format!("a property's name is longer than the limit of {MAX_NAME_BYTES} bytes"));
                    self.add(property.line, "contract", path, Err(error));
                }
                Some(name) => self.property(property, &below(path, name), above),
                None => self.add(property.line, "contract", path, Err(Error::new("a property needs a `name`"))),
            }
        }
    }

    fn property(&mut self, node: &Node, path: &Path, above: Above) {
        self.unknown_keys(node, keys::PROPERTY, path);
        if node.text_of("semanticType") == Some("measure") {
            return self.not_run(node.line, name_at("measure", path), "a measure is computed, and is no column");
        }
        let first = self.set.rules.len();
        let redacted = above.redacted || is_secret(node);
        if redacted && !above.redacted {
            self.set.redact.push(self.holder(path));
        }
        match types::wanted(node, self.contract.is_for_iceberg()) {
            Ok(_) if self.is_in_json(path) => {}
            Ok(wanted) => self.columns.push((self.column(path), wanted)),
            Err(error) => self.add(node.line, "schema", path, Err(error)),
        }
        let has_members = node.get("properties").or_else(|| node.get("logicalTypeOptions")?.get("required")).is_some();
        if !above.repeated && has_members && self.is_text(node, path) {
            self.json_columns.insert(path.to_vec());
        }
        let is_key = self.is_set(node, "primaryKey", path);
        if self.is_set(node, "required", path) || is_key {
            self.not_null(node.line, path, above);
        }
        if is_key {
            let position = node.get("primaryKeyPosition").and_then(|position| scalar::count(position).ok());
            self.key.push(KeyPart {
                position: position.unwrap_or(u64::MAX),
                line: node.line,
                column: self.column(path),
            });
        }
        if self.is_set(node, "unique", path) {
            self.add(node.line, "unique", path, Ok(Some(Check::rows(Unique { columns: vec![self.column(path)] }))));
        }
        self.add(node.line, "allowed", path, self.allowed(node, path));
        let options = node.get("logicalTypeOptions").filter(|options| !options.is_null());
        match options.map(|options| options.filled(self.contract.variables)).transpose() {
            Ok(options) => self.logical_type(node, options.as_ref(), path, above),
            Err(error) => self.add(options.unwrap_or(node).line, "contract", path, Err(error)),
        }
        self.relationships(node, path);
        self.quality(node, path);

        self.properties(node, path, Above { redacted, ..above });
        let entry = |part| node.get("map").and_then(|map| map.get(part));
        for (name, inner) in [("element", node.get("items")), ("key", entry("key")), ("value", entry("value"))] {
            match inner {
                Some(inner) if self.is_in_json(path) => self.items_in_json(inner, &below(path, name)),
                Some(inner) => self.property(inner, &below(path, name), Above { repeated: true, redacted }),
                None => {}
            }
        }
        self.own_from(first, node);
    }

    fn items_in_json(&mut self, items: &Node, path: &Path) {
        if holds_secret(items) {
            self.set.redact.push(self.holder(path));
        }
        self.not_run(items.line, name_at("items", path), IN_JSON);
    }

    fn is_set(&mut self, node: &Node, key: &str, path: &Path) -> bool {
        let flag = node.optional(key, |flag| Ok(!flag.is_null() && flag.flag()?));
        flag.unwrap_or_else(|error| {
            self.add(node.line, "contract", path, Err(error));
            None
        }) == Some(true)
    }

    /// A field is required of an object that is there: whether the object must be there is its own `required`.
    fn not_null(&mut self, line: usize, path: &Path, above: Above) {
        self.add(line, "not_null", path, Ok(Some(Check::rows(NotNull { column: self.column(path) }))));
        let parent = path.split_last().map(|(_, parent)| parent).filter(|parent| !parent.is_empty() && !above.repeated);
        let filter = parent.map(|parent| format!("{} IS NOT NULL", self.field(parent)));
        if let Some(rule) = self.set.rules.last_mut() {
            rule.filter = filter;
        }
    }

    /// Before 3.2 had `enum`, tools put it among the options, or in a custom property, as a list or as JSON text.
    fn allowed(&self, node: &Node, path: &Path) -> Result<Option<Check>> {
        let custom = node.items_of("customProperties").iter().find(|custom| custom.text_of("property") == Some("enum"));
        let option = node.get("logicalTypeOptions").and_then(|options| options.get("enum"));
        let Some(list) = node.get("enum").or(option).or_else(|| custom?.get("value")) else { return Ok(None) };
        let list = match &list.content {
            Content::Text(json) => yaml::load(json.as_bytes()).context(|| "`enum`")?,
            _ => list.filled(self.contract.variables)?,
        };
        let values = list.items().iter().map(|item| item.get("value").unwrap_or(item)).filter(|item| !item.is_null());
        let values = values.map(|value| value.text().map(Into::into)).collect::<Result<_>>().context(|| "`enum`")?;
        Ok(Some(Check::rows(Allowed { column: self.column(path), values })))
    }

    /// The `schema` rule accepts text where the `physicalType` does, so then each value must spell the logical type.
    fn logical_type(&mut self, property: &Node, options: Option<&Node>, path: &Path, above: Above) {
        let version = self.contract.root.text_of("apiVersion").unwrap_or_default();
        let notation = types::notation(property, options, version.trim_start_matches('v').starts_with("3.0"));
        if let Some(notation) = notation.clone().filter(|_| types::may_be_text(property) || self.is_in_json(path)) {
            let check = Check::rows(Conversion { column: self.column(path), target: Target::Logical(notation) });
            self.add(property.line, "type", path, Ok(Some(check)));
        } else if types::is_json(property) && !names_json(options) && self.is_text(property, path) {
            self.add(property.line, "pattern", path, Ok(Some(Check::rows(JsonText { column: self.column(path) }))));
        }
        if let Some(options) = options {
            self.options(property, options, notation, path, above);
        }
    }

    fn options(&mut self, property: &Node, options: &Node, notation: Option<Notation>, path: &Path, above: Above) {
        self.unknown_keys(options, keys::OPTIONS, path);
        let line = options.line;
        let own = self.column(path);
        let column = || own.clone();
        let range = |limits| Check::rows(Range { column: column(), limits, notation: notation.clone() });
        self.add(line, "range", path, bounds(options).map(|limits| limits.map(range)));
        for (min, max, notation) in [
            ("minLength", "maxLength", None),
            ("minItems", "maxItems", Some(Notation::JsonArray)),
            ("minProperties", "maxProperties", Some(Notation::JsonObject)),
            ("dimensions", "dimensions", Some(Notation::JsonArray)),
        ] {
            let length = |limits| Check::rows(Length { column: column(), limits, notation });
            self.add(line, "length", path, sizes(options, min, max).map(|limits| limits.map(length)));
        }
        let matches = |regex| Check::rows(Pattern { column: column(), regex });
        self.add(line, "pattern", path, options.optional("pattern", |node| pattern::search(node.text()?).map(matches)));

        if let Some(format) = options.text_of("format") {
            let logical_type = property.text_of("logicalType").map(|name| name.trim().to_lowercase());
            match (logical_type.as_deref(), string_format(format)) {
                (Some("integer"), _) => self.add(line, "range", path, width(format).map(|limits| limits.map(range))),
                (Some("string") | None, _) if names_json(Some(options)) => {
                    self.add(line, "pattern", path, Ok(Some(Check::rows(JsonText { column: column() }))));
                }
                (Some("string") | None, Some(regex)) => self.add(line, "pattern", path, Ok(Some(matches(regex)))),
                (Some("string") | None, None) => {
                    self.not_run(line, name_at("format", path), format!("there is no check for the format `{format}`"));
                }
                // A date's is part of its notation, and a float's only says how it is stored.
                _ => {}
            }
        }

        let scored = self.holder(path);
        let on_rows = |sql: String| match above.repeated {
            true => Err(Error::new("it cannot be checked inside a list or a map")),
            false => Ok(Check::rows(Expression { sql, columns: vec![scored.clone()] })),
        };
        let field = self.field(path);
        let (is_in_json, may_be_text) = (self.is_in_json(path), types::may_be_text(property));
        let multiple =
            options.optional("multipleOf", |step| on_rows(multiple_of(&field, step, may_be_text || is_in_json)?));
        self.add_named(line, "multipleOf", path, multiple);
        let has_unique_items = self.is_set(options, "uniqueItems", path);
        if has_unique_items && is_in_json {
            self.not_run(line, name_at("uniqueItems", path), IN_JSON);
        } else if has_unique_items {
            let check = on_rows(format!("array_length(array_distinct({field})) = array_length({field})"));
            self.add_named(line, "uniqueItems", path, check.map(Some));
        }

        for name in options.items_of("required").iter().filter_map(|name| name.text().ok()) {
            let own_flag = named(property.items_of("properties"), name).and_then(|child| child.get("required"));
            if !own_flag.is_some_and(|flag| flag.flag() == Ok(true)) {
                self.not_null(line, &[path, &physical_path(Some(property), [name])].concat(), above);
            }
        }
    }

    /// For an expression, whose SQL the contract's author never saw.
    fn add_named(&mut self, line: usize, kind: &str, path: &Path, check: Result<Option<Check>>) {
        let added = self.set.rules.len();
        self.add(line, kind, path, check);
        if let Some(rule) = self.set.rules.get_mut(added) {
            rule.name = name_at(kind, path);
        }
    }
}

fn names_json(options: Option<&Node>) -> bool {
    options.and_then(|options| options.text_of("format")).is_some_and(|name| name.trim().eq_ignore_ascii_case("json"))
}

/// The regex of a format, by its name in a rules file or in OpenAPI.
fn string_format(name: &str) -> Option<String> {
    let name = name.trim().to_lowercase();
    let name = match name.as_str() {
        "date-time" => "datetime",
        "byte" => "base64",
        other => other,
    };
    pattern::FORMATS.iter().find(|(known, _)| *known == name).map(|(_, regex)| regex.clone())
}

fn some_limits(min: Option<End>, max: Option<End>) -> Result<Option<Limits>> {
    (min.is_some() || max.is_some()).then(|| scalar::between(min, max)).transpose()
}

fn sizes(options: &Node, min: &str, max: &str) -> Result<Option<Limits>> {
    let end = |key| options.optional(key, |node| scalar::size(node).map(scalar::inclusive));
    some_limits(end(min)?, end(max)?)
}

fn bounds(options: &Node) -> Result<Option<Limits>> {
    let is_zoned = options.get("timezone").is_some_and(|flag| flag.flag() == Ok(true));
    let zone = options.optional("defaultTimezone", scalar::zone)?.filter(|_| is_zoned);
    let value = |key| options.optional(key, |node| scalar::bound(node).map(|text| in_zone(text, zone)));
    let end = |plain, exclusive| match (value(plain)?, options.get(exclusive).map(Node::flag)) {
        (text, None) => Ok(text.map(scalar::inclusive)),
        // In 3.0 the exclusive key is a flag on the plain one.
        (text, Some(Ok(is_exclusive))) => Ok(text.map(|text| End { text, inclusive: !is_exclusive })),
        (None, Some(Err(_))) => Ok(value(exclusive)?.map(|text| End { text, inclusive: false })),
        (Some(_), Some(Err(_))) => Err(Error::new(format!("give `{plain}` or `{exclusive}`, not both"))),
    };
    some_limits(end("minimum", "exclusiveMinimum")?, end("maximum", "exclusiveMaximum")?)
}

/// Gives a time that has no offset the one that it has in the zone.
fn in_zone(text: String, zone: Option<Tz>) -> String {
    let midnight = || text.parse::<NaiveDate>().map(|day| day.and_time(NaiveTime::MIN));
    let local = text.replacen(' ', "T", 1).parse::<NaiveDateTime>().or_else(|_| midnight()).ok();
    let instant = local.zip(zone).and_then(|(local, zone)| local.and_local_timezone(zone).earliest());
    instant.map_or(text, |instant| instant.to_rfc3339())
}

/// The range of an integer format such as `u8`. A signed one of 64 bits or more holds any Iceberg integer.
fn width(format: &str) -> Result<Option<Limits>> {
    let end = |value: i128| Some(scalar::inclusive(value.to_string()));
    match (format.get(..1), format.get(1..).and_then(|bits| bits.parse::<u32>().ok())) {
        (Some("i"), Some(bits @ (8 | 16 | 32))) => some_limits(end(-1 << (bits - 1)), end((1 << (bits - 1)) - 1)),
        (Some("u"), Some(bits @ (8 | 16 | 32))) => some_limits(end(0), end((1 << bits) - 1)),
        (Some("i"), Some(64 | 128)) => Ok(None),
        (Some("u"), Some(64 | 128)) => some_limits(end(0), None),
        _ => Err(Error::new(format!("`format`: `{format}` is no integer format such as i32 or u8"))),
    }
}

/// A fraction is judged in decimal digits, as it was meant: in binary, 0.3 is no multiple of 0.1.
fn multiple_of(field: &str, step: &Node, may_be_text: bool) -> Result<String> {
    let typed = scalar::number(step)?;
    let step = DecimalText::parse(&typed).map(|step| (step.floor(0), step.floor(18)));
    match step {
        Some(((whole @ 1..=0x7fff_ffff_ffff_ffff, true), _)) if !may_be_text => {
            Ok(format!("abs({field} % {whole}) = 0"))
        }
        Some((_, (scaled @ 1.., true))) => {
            let (whole, fraction) = (scaled / 10i128.pow(18), scaled % 10i128.pow(18));
            let value = format!("TRY_CAST(CAST({field} AS VARCHAR) AS DECIMAL(38, 18))");
            let step = format!("CAST('{whole}.{fraction:018}' AS DECIMAL(38, 18))");
            Ok(format!("CASE WHEN {field} IS NOT NULL THEN ({value} % {step} = 0) IS TRUE END"))
        }
        _ => Err(Error::new(format!("`{typed}` must be above 0, with at most 18 decimal places"))),
    }
}
