//! `same_rows`: another table, or another snapshot, has the same rows.

use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::Dimension;
use icegauge_common::schema::ColumnName;
use icegauge_common::yaml::Node;
use icegauge_common::{Error, Result};
use icegauge_measure::compare::Tolerance;
use itertools::Itertools;

use super::{Check, Demand, Kind, RowCheck, RowTest, Subject};
use crate::keys::{self, Key, Presence, Shape};

#[derive(Debug, Default)]
pub struct SameRows {
    /// `None` for the scanned table.
    pub table: Option<String>,
    pub reference: Option<String>,
    pub table_where: Option<String>,
    /// `None` for the identifier fields.
    pub key: Option<Vec<ColumnName>>,
    pub columns: Vec<ColumnName>,
    pub ignore: Vec<ColumnName>,
    pub tolerance: Option<String>,
}

pub static KIND: Kind = Kind {
    name: "same_rows",
    subject: Subject::Rows,
    dimension: Dimension::Consistency,
    keys: &[
        Key { presence: Presence::AtLeastOne, ..Key::optional("table", Shape::Text) },
        Key { presence: Presence::AtLeastOne, ..Key::optional("ref", Shape::Value) }
            .help("A branch, a tag, a snapshot's id or a time."),
        Key::optional("table_where", Shape::Text).help("SQL. It picks the other table's rows, in place of `where`."),
        Key::optional("key", Shape::Columns).help("The identifier fields by default. `[]` compares rows as bags."),
        Key::optional("columns", Shape::Columns).help("Only these are compared."),
        Key::optional("ignore", Shape::Columns).help("These are not compared."),
        Key::optional("tolerance", Shape::Amount).help("By how much two numbers may differ."),
    ],
    read,
    manual: r"
Another table has the same rows, as [`diff --rows`](diff.md) compares them. `table` is what `icegauge scan` would take,
and a relative path starts at the rules file. `ref` is a branch, a tag, a snapshot's id or a time of that table, or of the
scanned one if there is no `table`. `key`, `columns`, `ignore` and `tolerance` are as the options of `diff`.

A row that is the same passes. One that is changed fails, and so does one that only one of the tables has. If the schemas
differ, no row passes. `where` and `--where` narrow both tables, unless `table_where` picks the other's rows. `--since`
narrows neither. Among the failed rows, one that the scanned table lacks has the other table's `_file` and `_pos`.

```yaml
rules:
  - {check: same_rows, ref: main, key: order_id}
```
",
};

fn read(rule: &Node) -> Result<Check> {
    let tolerance = |node: &Node| keys::words(node).and_then(|text| Tolerance::parse(&text).map(|_| text));
    let check = SameRows {
        table: rule.optional("table", keys::words)?,
        reference: rule.optional("ref", keys::words)?,
        table_where: rule.optional("table_where", keys::words)?,
        key: rule.optional("key", keys::columns)?,
        columns: rule.optional("columns", keys::some_columns)?.unwrap_or_default(),
        ignore: rule.optional("ignore", keys::columns)?.unwrap_or_default(),
        tolerance: rule.optional("tolerance", tolerance)?,
    };
    if check.table.is_none() && check.reference.is_none() {
        return Err(Error::new("give `table`, `ref` or both"));
    }
    Ok(Check::rows(check))
}

impl Demand for SameRows {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn columns(&self) -> &[ColumnName] {
        &[]
    }

    fn sentence(&self) -> String {
        let other = self.table.iter().chain(&self.reference).join(" at ");
        let listed = |words: &str, names: &[ColumnName]| {
            (!names.is_empty()).then(|| format!("{words} {}", names.iter().join(", ")))
        };
        let limits = [
            listed("by", self.key.as_deref().unwrap_or_default()),
            listed("in", &self.columns),
            listed("but for", &self.ignore),
            self.tolerance.as_ref().map(|tolerance| format!("within {tolerance}")),
        ];
        std::iter::once(format!("the same rows as {other}")).chain(limits.into_iter().flatten()).join(", ")
    }

    fn sql(&self) -> Option<&str> {
        self.table_where.as_deref()
    }
}

impl RowCheck for SameRows {
    fn test(&self, _: &[ColumnRef]) -> Result<RowTest<'_>> {
        Ok(RowTest::SameRows(self))
    }
}
