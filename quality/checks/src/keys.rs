//! The keys of a rule: how an editor is told of them, and how those that checks share are read.

use icegauge_common::schema::ColumnName;
use icegauge_common::yaml::{Content, Node};
use icegauge_common::{Context, Error, Result};

use crate::{Limits, Metric, scalar};

#[derive(Clone, Copy)]
pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub presence: Presence,
    /// For an editor.
    pub help: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    Optional,
    Required,
    /// A rule has exactly one of the keys that are so.
    Alternative,
    /// A rule has at least one of the keys that are so.
    AtLeastOne,
}

/// What a key's value looks like.
#[derive(Clone, Copy)]
pub enum Shape {
    Text,

    Value,
    Values,
    /// A number from 0 up, perhaps in percent.
    Amount,
    Limit,
    Column,
    /// The column that is checked, for which `expr` or `columns` may stand.
    Subject,
    Columns,
    /// Other tables by name.
    Tables,
    TypedColumns,
    Metric,
    Words(fn() -> Vec<&'static str>),
}

pub const COLUMN: Key = Key::required("column", Shape::Subject);
pub const OPTIONAL_COLUMN: Key = Key::optional("column", Shape::Subject);
pub const SCORED_COLUMN: Key = Key::optional("column", Shape::Column).help("The column that the rule is scored under.");
pub const EXPR: Key =
    Key::optional("expr", Shape::Values).help("SQL that gives a value for each row, in place of `column`.");
pub const EACH_COLUMN: Key = COLUMNS.help("A rule for each of these. `*` in a name stands for any text.");
pub const COLUMNS: Key = Key::optional("columns", Shape::Columns);
pub const MIN: Key = Key { presence: Presence::AtLeastOne, ..Key::optional("min", Shape::Limit) };
pub const MAX: Key = Key { name: "max", ..MIN };
pub const METRIC: Key = Key::required("metric", Shape::Metric);
pub const SQL: Key = Key::required("sql", Shape::Text);

impl Key {
    pub const fn optional(name: &'static str, shape: Shape) -> Self {
        Self { name, shape, presence: Presence::Optional, help: None }
    }

    pub const fn required(name: &'static str, shape: Shape) -> Self {
        Self { presence: Presence::Required, ..Self::optional(name, shape) }
    }

    pub const fn alternative(self) -> Self {
        Self { presence: Presence::Alternative, ..self }
    }

    pub const fn help(self, help: &'static str) -> Self {
        Self { help: Some(help), ..self }
    }
}

pub fn names<T>(choices: &[(&'static str, T)]) -> Vec<&'static str> {
    choices.iter().map(|(name, _)| *name).collect()
}

/// Text that is not blank.
pub fn words(node: &Node) -> Result<String> {
    Some(node.text()?.trim()).filter(|text| !text.is_empty()).map(str::to_owned).context(|| "it is blank")
}

pub fn column(node: &Node) -> Result<ColumnName> {
    match &node.content {
        Content::List(parts) if !parts.is_empty() => node.texts().map(ColumnName::Parts),
        Content::Map(_) if node.get("expr").is_some() => {
            node.only(&["expr"])?;
            node.required("expr", words).map(ColumnName::Expression)
        }
        _ => Ok(ColumnName::Text(node.text()?.to_owned())),
    }
}

pub fn columns(node: &Node) -> Result<Vec<ColumnName>> {
    node.items().iter().map(column).collect()
}

pub fn some_columns(node: &Node) -> Result<Vec<ColumnName>> {
    Some(columns(node)?).filter(|columns| !columns.is_empty()).context(|| "name at least one column")
}

pub fn its_column(rule: &Node) -> Result<ColumnName> {
    optional_column(rule)?.context(|| "`column` is missing")
}

/// The rule's `column`, or its `expr`.
pub fn optional_column(rule: &Node) -> Result<Option<ColumnName>> {
    match (rule.optional("column", column)?, rule.optional("expr", words)?) {
        (Some(_), Some(_)) => Err(Error::new("give `column` or `expr`, not both")),
        (column, sql) => Ok(column.or(sql.map(ColumnName::Expression))),
    }
}

pub fn its_key(rule: &Node) -> Result<Vec<ColumnName>> {
    Some(its_columns(rule)?).filter(|columns| !columns.is_empty()).context(|| "`column` or `columns` is missing")
}

pub fn its_columns(rule: &Node) -> Result<Vec<ColumnName>> {
    let expressions = |node: &Node| node.items().iter().map(|sql| words(sql).map(ColumnName::Expression)).collect();
    match (
        rule.optional("column", column)?,
        rule.optional("columns", some_columns)?,
        rule.optional("expr", expressions)?,
    ) {
        (Some(_), Some(_), _) => Err(Error::new("give `column` or `columns`, not both")),
        (Some(_), _, Some(_)) | (_, Some(_), Some(_)) => Err(Error::new("give columns or `expr`, not both")),
        (one, several, computed) => Ok(several.or(computed).unwrap_or_else(|| one.into_iter().collect())),
    }
}

pub fn limits(rule: &Node, read: fn(&Node) -> Result<String>) -> Result<Limits> {
    // Programs that write JSON give an open end as null.
    let end = |key| rule.optional(key, |node| (!node.is_null()).then(|| read(node)).transpose()).map(Option::flatten);
    match (end("min")?, end("max")?) {
        (None, None) => Err(Error::new("give `min`, `max` or both")),
        (min, max) => scalar::between(min.map(scalar::inclusive), max.map(scalar::inclusive)),
    }
}

pub fn its_metric(rule: &Node) -> Result<(Metric, Option<ColumnName>)> {
    let metric = rule.required("metric", Metric::read)?;
    match (metric, optional_column(rule)?) {
        (Metric::Rows, Some(_)) => Err(Error::new("`rows` takes no column; `count` counts a column's values")),
        (metric, None) if metric != Metric::Rows => Err(Error::new("`column` is missing")),
        figure => Ok(figure),
    }
}
