//! `lookup`: another table has the key.

use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::Dimension;
use icegauge_common::schema::ColumnName;
use icegauge_common::yaml::Node;
use icegauge_common::{Error, Result};
use itertools::Itertools;

use super::{Check, Demand, Kind, RowCheck, RowTest, Subject};
use crate::keys::{Key, Shape};
use crate::{OtherTable, keys, other_table};

#[derive(Debug)]
pub struct Lookup {
    pub columns: Vec<ColumnName>,
    pub table: OtherTable,
    pub key: Vec<ColumnName>,
}

pub static KIND: Kind = Kind {
    name: "lookup",
    subject: Subject::Rows,
    dimension: Dimension::Consistency,
    keys: &[
        keys::COLUMN.alternative(),
        keys::COLUMNS.alternative(),
        keys::EXPR.alternative(),
        other_table::TABLE,
        Key::optional("key", Shape::Columns),
        other_table::TABLE_WHERE,
        other_table::REF,
    ],
    read,
    manual: r"
Another table has the key. `table` is what `icegauge scan` would take, and a relative path starts at the rules file.
`key` names the other table's columns, in the same order; it defaults to the same names. If `table` is the scanned
table, the keys are those of all the scanned snapshot's rows, whatever `--where` or `--since` leaves out. `table_where`
is SQL that picks the other table's rows, and `ref` names a branch or a tag of it.

```yaml
rules:
  - {check: lookup, column: customer_id, table: customers, key: id}
  - {check: lookup, column: customer_id, table: customers, key: id, table_where: joined_on IS NOT NULL, ref: main}
```
",
};

fn read(rule: &Node) -> Result<Check> {
    let own = keys::its_key(rule)?;
    // `key` is spelled as its counterpart is: a list is one path beside `column`, and several columns beside `columns`.
    let key = match rule.get("column") {
        Some(_) => rule.optional("key", keys::column)?.map(|key| vec![key]),
        None => rule.optional("key", keys::columns)?,
    };
    let key = key.unwrap_or_else(|| own.clone());
    if key.iter().any(|name| matches!(name, ColumnName::Expression(_))) {
        return Err(Error::new("`key` must name the columns of the other table"));
    }
    if key.len() != own.len() {
        return Err(Error::new(format!("`columns` has {} and `key` has {}; they go in pairs", own.len(), key.len())));
    }
    Ok(Check::rows(Lookup { columns: own, table: OtherTable::read(rule)?, key }))
}

impl Demand for Lookup {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn columns(&self) -> &[ColumnName] {
        &self.columns
    }

    fn sentence(&self) -> String {
        format!("among the values of {} in {}", self.key.iter().join(", "), self.table)
    }

    fn tables(&self) -> Vec<&OtherTable> {
        vec![&self.table]
    }
}

impl RowCheck for Lookup {
    fn test(&self, columns: &[ColumnRef]) -> Result<RowTest<'_>> {
        super::require_plain(columns)?;
        Ok(RowTest::Lookup { table: &self.table, key: &self.key })
    }
}
