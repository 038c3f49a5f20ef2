//! The `quality` rules of an object or a property.

use icegauge_common::report::{Dimension, Severity};
use icegauge_common::yaml::{Content, Node, unknown};
use icegauge_common::{Context, Error, Result};
use regex::Regex;

use super::objects::physical_path;
use super::{Compiler, Path, custom, invalid, keys, name_at, sql};
use crate::checks::allowed::Allowed;
use crate::checks::metric::MetricWithin;
use crate::checks::not_null::NotNull;
use crate::checks::pattern::Pattern;
use crate::checks::query::Query;
use crate::checks::unique::Unique;
use crate::{Check, Counted, End, Limits, Metric, Rule, Tolerance, names, pattern, scalar};

/// The standard leaves `severity` open. These only warn, as in datacontract-cli.
const MILD: [&str; 6] = ["info", "warning", "warn", "low", "minor", "trivial"];

const DIMENSION_SYNONYMS: [(&str, Dimension); 7] = [
    ("ac", Dimension::Accuracy),
    ("cp", Dimension::Completeness),
    ("cf", Dimension::Conformity),
    ("cs", Dimension::Consistency),
    ("cv", Dimension::Coverage),
    ("tm", Dimension::Timeliness),
    ("uq", Dimension::Uniqueness),
];

#[derive(Clone, Copy, PartialEq)]
enum Library {
    Nulls,
    Missing,
    Invalid,
    Duplicates,
    Rows,
}

/// The five metrics, then what 3.0 called them.
const LIBRARY: [(&str, Library); 9] = [
    ("nullValues", Library::Nulls),
    ("missingValues", Library::Missing),
    ("invalidValues", Library::Invalid),
    ("duplicateValues", Library::Duplicates),
    ("rowCount", Library::Rows),
    ("nullCheck", Library::Nulls),
    ("validValues", Library::Invalid),
    ("duplicateCount", Library::Duplicates),
    ("countCheck", Library::Rows),
];

impl Compiler<'_> {
    pub(super) fn quality(&mut self, element: &Node, path: &Path) {
        for node in element.items_of("quality") {
            self.unknown_keys(node, keys::QUALITY, path);
            let metric = node.text_of("metric").or(node.text_of("rule"));
            let is_prose = metric.is_none() && node.get("description").is_some() && operators(node) == Ok(None);
            let implied = match node.get("query") {
                Some(_) => "sql",
                None if is_prose => "text",
                None => "library",
            };
            let kind = node.text_of("type").unwrap_or(implied).to_lowercase();
            let given = node.text_of("name").or(node.text_of("id")).map(str::to_owned);
            let described = || node.text_of("description").filter(|_| kind != "library").map(names::brief);
            let name = given.or_else(described).unwrap_or_else(|| name_at(metric.unwrap_or(&kind), path));
            let is_ours = node.text_of("engine").is_some_and(|name| name.trim().eq_ignore_ascii_case(custom::ENGINE));
            let first = self.set.rules.len();
            match kind.as_str() {
                "text" => self.not_run(node.line, name, "it is prose"),
                "custom" if is_ours => {
                    let broken = |error| vec![Rule { line: Some(node.line), ..invalid(name, "custom", error) }];
                    let rules = self.custom_rules(node, path).unwrap_or_else(broken);
                    self.set.rules.extend(rules);
                }
                "custom" => {
                    let engine = node.text_of("engine").unwrap_or("unnamed");
                    self.not_run(node.line, name, format!("it is for another engine ({engine})"));
                }
                _ => {
                    let rule = self.quality_rule(node, &kind, path, name.clone());
                    let rule = rule.unwrap_or_else(|error| invalid(name, metric.unwrap_or(&kind), error));
                    let tags = node.get("tags").and_then(|tags| tags.texts().ok()).unwrap_or_default();
                    self.set.rules.push(Rule { line: Some(node.line), tags, ..rule });
                }
            }
            self.describe_from(first, node);
        }
    }

    fn quality_rule(&self, typed: &Node, kind: &str, path: &Path, name: String) -> Result<Rule> {
        let node = &self.filled_but_for_prose(typed)?;
        let rule = match kind {
            "sql" => {
                let query = sql::for_engine(
                    typed.required("query", Node::text)?,
                    self.contract,
                    self.object,
                    &self.field(path),
                )?;
                let column = (!path.is_empty()).then(|| self.holder(path));
                Rule::new(
                    name,
                    Check::table(Query {
                        sql: query.sql,
                        limits: limits(node)?,
                        tables: query.tables.into_iter().map(|(name, table)| (name, table.into())).collect(),
                        column,
                    }),
                )
            }
            "library" => self.library_rule(node, path, name)?,
            _ => return Err(Error::new(unknown("type", kind, ["library", "sql", "text", "custom"].into_iter()))),
        };
        let severity = if is_mild(node) { Severity::Warn } else { Severity::Error };
        Ok(Rule { severity, dimension: dimension(node)?.unwrap_or(rule.dimension), ..rule })
    }

    /// A query and its description may hold placeholders such as `${table}`, which are no variables.
    fn filled_but_for_prose(&self, node: &Node) -> Result<Node> {
        let mut entries = node.entries()?.to_vec();
        entries.retain(|entry| !["query", "description", "name"].contains(&entry.key.as_str()));
        Node { line: node.line, content: Content::Map(entries) }.filled(self.contract.variables)
    }

    fn library_rule(&self, node: &Node, path: &Path, name: String) -> Result<Rule> {
        let key = if node.get("metric").is_none() && node.get("rule").is_some() { "rule" } else { "metric" };
        let metric = node.required(key, |word| word.one_of(&LIBRARY))?;
        let units = [("rows", false), ("row", false), ("percent", true), ("percentage", true), ("%", true)];
        let percent = node.optional("unit", |word| word.one_of(&units))?.unwrap_or(false);
        let arguments = node.get("arguments").filter(|arguments| !arguments.is_null());
        let known: &[&str] = match metric {
            Library::Missing => &["missingValues"],
            Library::Invalid => &["validValues", "pattern"],
            Library::Duplicates => &["properties"],
            Library::Nulls | Library::Rows => &[],
        };
        arguments.map(|arguments| arguments.only(known)).transpose().context(|| "`arguments`")?;
        // 3.0 had no `arguments`, and put `validValues` beside the rule's other keys.
        let arguments = arguments.unwrap_or(node);
        let own = || (!path.is_empty()).then(|| self.column(path)).context(|| "this metric belongs under a property");

        let (check, what) = match metric {
            Library::Rows if percent => return Err(Error::new("a row count cannot be in percent")),
            Library::Rows => {
                return Ok(Rule::new(
                    name,
                    Check::table(MetricWithin { metric: Metric::Rows, column: None, limits: limits(node)? }),
                ));
            }
            Library::Nulls | Library::Missing => (Check::rows(NotNull { column: own()? }), Counted::Misses),
            Library::Invalid => {
                let regex = arguments.optional("pattern", |node| pattern::search(node.text()?))?;
                let check = match (arguments.optional("validValues", scalar::values)?, regex) {
                    (None, None) => return Err(Error::new("`arguments` needs `validValues` or `pattern`")),
                    (None, Some(regex)) => Check::rows(Pattern { column: own()?, regex }),
                    (Some(mut values), regex) => {
                        if let Some(regex) = regex.as_deref().map(Regex::new).transpose().map_err(Error::caused_by)? {
                            values.retain(|value| regex.is_match(value));
                        }
                        Check::rows(Allowed { column: own()?, values })
                    }
                };
                (check, Counted::Misses)
            }
            Library::Duplicates => {
                let names = arguments.optional("properties", Node::texts)?.unwrap_or_default();
                let columns = match names.as_slice() {
                    [] => vec![own().context(|| "without `arguments.properties`")?],
                    _ => names
                        .iter()
                        .map(|name| self.column(&physical_path(Some(self.object), [name.as_str()])))
                        .collect(),
                };
                (Check::rows(Unique { columns }), Counted::DuplicateKeys)
            }
        };
        // A rule of 3.0 that lists valid values, or checks for nulls, had no operator and allowed no miss.
        let limits = match operators(node)? {
            None if key == "rule" => scalar::between(None, Some(scalar::inclusive("0".into())))?,
            _ => limits(node)?,
        };
        for end in [&limits.min, &limits.max].into_iter().flatten() {
            end.text.parse::<f64>().ok().context(|| format!("the limit `{}` is not a number", end.text))?;
        }
        Ok(Rule {
            tolerance: Tolerance::Counted { what, percent, limits },
            missing_values: arguments.optional("missingValues", scalar::values)?.unwrap_or_default(),
            ..Rule::new(name, check)
        })
    }
}

pub(super) fn is_mild(rule: &Node) -> bool {
    rule.text_of("severity").is_some_and(|word| MILD.contains(&word.trim().to_lowercase().as_str()))
}

pub(super) fn dimension(rule: &Node) -> Result<Option<Dimension>> {
    rule.optional("dimension", |word| word.one_of(&DIMENSION_SYNONYMS).or_else(|_| word.one_of(&scalar::DIMENSIONS)))
}

fn limits(node: &Node) -> Result<Limits> {
    operators(node)?.context(|| "an operator such as `mustBe: 0` is missing")
}

/// One operator, or one for each end.
fn operators(node: &Node) -> Result<Option<Limits>> {
    let end = |node: &Node, inclusive| scalar::bound(node).map(|text| Some(End { text, inclusive }));
    let mut all: Option<Limits> = None;
    for entry in node.entries()? {
        let value = &entry.value;
        let read = || match (entry.key.replace("Not", "").as_str(), value.items()) {
            ("mustBe", _) => scalar::between(end(value, true)?, end(value, true)?).map(Some),
            ("mustBeGreaterThan", _) => scalar::between(end(value, false)?, None).map(Some),
            ("mustBeGreaterOrEqualTo", _) => scalar::between(end(value, true)?, None).map(Some),
            ("mustBeLessThan", _) => scalar::between(None, end(value, false)?).map(Some),
            ("mustBeLessOrEqualTo", _) => scalar::between(None, end(value, true)?).map(Some),
            // The standard defines it as `mustBeGreaterThan` with `mustBeLessThan`.
            ("mustBeBetween", [low, high]) => scalar::between(end(low, false)?, end(high, false)?).map(Some),
            ("mustBeBetween", _) => Err(Error::new("give two numbers, as in [0, 100]")),
            _ => Ok(None),
        };
        let Some(limits) = read().context(|| format!("`{}`", entry.key))? else { continue };
        let limits = Limits { outside: entry.key.contains("Not"), ..limits };
        all = Some(match all {
            None => limits,
            Some(first)
                if first.min.is_some() != limits.min.is_some() && first.max.is_some() != limits.max.is_some() =>
            {
                scalar::between(first.min.or(limits.min), first.max.or(limits.max))?
            }
            Some(_) => return Err(Error::new("give one operator, or one for each end")),
        });
    }
    Ok(all)
}
