//! `failed_rows`: a query returns no row.

use icegauge_common::Result;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::Dimension;
use icegauge_common::schema::ColumnName;
use icegauge_common::yaml::Node;

use super::{Check, Demand, Kind, RowCheck, RowTest, Subject};
use crate::{OtherTable, keys, other_table};

#[derive(Debug)]
pub struct FailedRows {
    pub sql: String,
    /// Other tables that the SQL may name, by those names.
    pub tables: Vec<(String, OtherTable)>,
    /// The one that it is scored under.
    pub column: Option<ColumnName>,
}

pub static KIND: Kind = Kind {
    name: "failed_rows",
    subject: Subject::Rows,
    dimension: Dimension::Accuracy,
    keys: &[keys::SQL, other_table::TABLES, keys::SCORED_COLUMN],
    read,
    manual: r"
The rows that a query returns are the failures, as in a dbt singular test. It sees the tables that [`query`](#query)
does. Each row counts as `failed`, and the rest of the scanned rows as `passed`.

If it reads a redacted column, its rows are shown only where it selects `*` or bare column names straight from tables.

```yaml
rules:
  - check: failed_rows
    name: orders before their customer joined
    sql: SELECT t.* FROM t JOIN c ON t.customer_id = c.id WHERE t.ordered_at < c.joined_on
    tables: {c: customers}
```
",
};

fn read(rule: &Node) -> Result<Check> {
    Ok(Check::rows(FailedRows {
        sql: rule.required("sql", keys::words)?,
        tables: OtherTable::read_all(rule)?,
        column: rule.optional("column", keys::column)?,
    }))
}

impl Demand for FailedRows {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn columns(&self) -> &[ColumnName] {
        self.column.as_slice()
    }

    fn sentence(&self) -> String {
        format!("no row from {}", crate::names::brief(&self.sql))
    }

    fn sql(&self) -> Option<&str> {
        Some(&self.sql)
    }

    fn tables(&self) -> Vec<&OtherTable> {
        self.tables.iter().map(|(_, table)| table).collect()
    }
}

impl RowCheck for FailedRows {
    fn test(&self, _: &[ColumnRef]) -> Result<RowTest<'_>> {
        Ok(RowTest::Query { sql: &self.sql, tables: &self.tables })
    }
}
