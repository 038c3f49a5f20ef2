//! `columns` on a check of one column, which makes a rule for each.

use icegauge_common::schema::{ColumnName, Schema};
use icegauge_common::yaml::{Content, KeyValue, Node};
use icegauge_common::{Context, Error, Result};
use itertools::Itertools;

use crate::checks::KINDS;
use crate::keys;

/// `None` if the rule stands for itself alone.
pub(crate) fn columns(rule: &Node, schema: &Schema) -> Result<Option<Vec<ColumnName>>> {
    let check = rule.text_of("check").unwrap_or_default().trim();
    let has_one_column = KINDS.iter().any(|kind| kind.name.eq_ignore_ascii_case(check) && kind.subject_key().is_some());
    if !has_one_column || rule.get("columns").is_none() {
        return Ok(None);
    }
    let mut all = Vec::new();
    for name in keys::its_columns(rule)? {
        match &name {
            ColumnName::Text(text) if text.contains('*') && schema.find(&name).is_err() => {
                all.extend(matching(text, schema).context(|| "`columns`")?);
            }
            _ => all.push(name),
        }
    }
    Ok(Some(all.into_iter().unique_by(ColumnName::to_string).collect()))
}

/// A pattern reaches below the top only as far as it has dots. Case does not count.
fn matching(pattern: &str, schema: &Schema) -> Result<Vec<ColumnName>> {
    let parts = pattern.split('*').map(regex::escape).join(".*");
    let regex = regex::Regex::new(&format!("(?si)^{parts}$")).map_err(|_| Error::new("the pattern is too long"))?;
    let depth = pattern.split('.').count();
    let columns = schema
        .columns()
        .into_iter()
        .filter(|column| [1, depth].contains(&column.0.len()) && regex.is_match(&column.name()));
    let names: Vec<_> = columns.map(|column| ColumnName::Parts(column.parts())).collect();
    Some(names).filter(|names| !names.is_empty()).context(|| format!("no column matches `{pattern}`"))
}

/// The rule with this `column` in the place of its `columns`. A name that was given gets the column after it.
pub(crate) fn rule_for(rule: &Node, column: &ColumnName) -> Node {
    let node = |content| Node { line: rule.line, content };
    let text = |text: &str| node(Content::Text(text.to_owned()));
    let entry = |key: &str, value| KeyValue { key: key.to_owned(), line: rule.line, value };
    let value = match column {
        ColumnName::Text(name) => text(name),
        ColumnName::Parts(parts) => node(Content::List(parts.iter().map(|part| text(part)).collect())),
        ColumnName::Expression(sql) => node(Content::Map(vec![entry("expr", text(sql))])),
    };
    let entries = rule.entries().unwrap_or_default().iter().map(|old| match (old.key.as_str(), old.value.text()) {
        ("columns", _) => entry("column", value.clone()),
        ("name", Ok(name)) => entry("name", text(&format!("{name} ({column})"))),
        _ => old.clone(),
    });
    node(Content::Map(entries.collect()))
}
