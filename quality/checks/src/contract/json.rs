//! An object that the table holds as JSON text. Its properties are computed from that.

use icegauge_common::schema::{ColumnName, Type};
use icegauge_common::yaml::Node;

use super::{Compiler, Path, sql, stored_column, types};

impl Compiler<'_> {
    /// Whether the contract allows the property to be text, and the table has it so.
    pub(super) fn is_text(&self, property: &Node, path: &Path) -> bool {
        let in_table = || self.index.find(&stored_column(path)).is_ok_and(|column| *column.ty() == Type::String);
        types::may_be_text(property) && !self.is_in_json(path) && in_table()
    }

    /// The column of JSON text that a path leads into, and the keys within it.
    fn split_at_json<'p>(&self, path: &'p Path) -> Option<(&'p Path, &'p Path)> {
        (1..path.len()).map(|at| path.split_at(at)).find(|(column, _)| self.json_columns.contains(*column))
    }

    pub(super) fn is_in_json(&self, path: &Path) -> bool {
        self.split_at_json(path).is_some()
    }

    pub(super) fn column(&self, path: &Path) -> ColumnName {
        if self.is_in_json(path) { ColumnName::Expression(self.field(path)) } else { stored_column(path) }
    }

    /// The table's column that holds it.
    pub(super) fn holder(&self, path: &Path) -> ColumnName {
        stored_column(self.split_at_json(path).map_or(path, |(column, _)| column))
    }

    /// As SQL. What comes from JSON is text.
    pub(super) fn field(&self, path: &Path) -> String {
        let Some((column, keys)) = self.split_at_json(path) else { return sql::field(path) };
        let step = |(index, key): (usize, &String)| {
            format!(" {} '{}'", if index + 1 == keys.len() { "->>" } else { "->" }, key.replace('\'', "''"))
        };
        format!("({}{})", sql::field(column), keys.iter().enumerate().map(step).collect::<String>())
    }
}
