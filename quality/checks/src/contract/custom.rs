//! A `custom` rule for the engine `icegauge`, whose `implementation` is a rule as a rules file has it.

use icegauge_common::schema::ColumnName;
use icegauge_common::yaml::{self, Content, KeyValue, Node};
use icegauge_common::{Error, Result};

use super::quality::{dimension, is_mild};
use super::{Compiler, Path};
use crate::checks::KINDS;
use crate::{Rule, file};

pub const ENGINE: &str = "icegauge";

impl Compiler<'_> {
    /// What the implementation does not say, the quality rule around it does. `columns` may make several.
    pub(super) fn custom_rules(&self, node: &Node, path: &Path) -> Result<Vec<Rule>> {
        let implementation = node.required("implementation", |it| match &it.content {
            Content::Text(text) => Ok(yaml::load(text.as_bytes())?),
            _ => Ok(it.clone()),
        })?;
        let mut entries =
            implementation.entries().map_err(|_| Error::new("`implementation` must be one rule"))?.to_vec();
        let line = node.line;
        let at_line = |content| Node { line, content };
        let text = |text: &str| at_line(Content::Text(yaml::unfillable(text).to_string()));
        let mut add = |key: &str, value: Node| {
            entries.extend(implementation.get(key).is_none().then(|| KeyValue { key: key.into(), line, value }));
        };
        let check = implementation.text_of("check").unwrap_or_default().trim();
        let kind = KINDS.iter().find(|kind| kind.name.eq_ignore_ascii_case(check));
        let takes_column = kind.is_some_and(|kind| kind.keys.iter().any(|key| key.name == "column"));
        if takes_column && !path.is_empty() && ["columns", "expr"].iter().all(|key| implementation.get(key).is_none()) {
            match self.column(path) {
                ColumnName::Text(name) => add("column", text(&name)),
                ColumnName::Parts(parts) => {
                    add("column", at_line(Content::List(parts.iter().map(|it| text(it)).collect())))
                }
                ColumnName::Expression(sql) => add("expr", text(&sql)),
            }
        }
        node.text_of("name").or(node.text_of("id")).into_iter().for_each(|name| add("name", text(name)));
        node.get("tags").into_iter().for_each(|tags| add("tags", tags.clone()));
        if is_mild(node) {
            add("severity", text("warn"));
        }
        let value = at_line(Content::List(vec![at_line(Content::Map(entries))]));
        let root = at_line(Content::Map(vec![KeyValue { key: "rules".into(), line, value }]));
        let mut rules = file::read(&root, self.contract.variables, &self.contract.options.schema)?.rules;
        if let Some(dimension) = dimension(node)?.filter(|_| implementation.get("dimension").is_none()) {
            rules.iter_mut().for_each(|rule| rule.dimension = dimension);
        }
        Ok(rules)
    }
}
