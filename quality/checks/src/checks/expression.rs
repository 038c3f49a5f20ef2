//! `expression`: a condition in SQL holds.

use icegauge_common::Result;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::Dimension;
use icegauge_common::schema::ColumnName;
use icegauge_common::yaml::Node;

use super::{Check, Demand, Kind, RowCheck, RowTest, Subject};
use crate::keys;

#[derive(Debug)]
pub struct Expression {
    pub sql: String,
    /// Those that it is scored under; when empty, those that the SQL names.
    pub columns: Vec<ColumnName>,
}

pub static KIND: Kind = Kind {
    name: "expression",
    subject: Subject::Rows,
    dimension: Dimension::Accuracy,
    keys: &[keys::SQL, keys::SCORED_COLUMN, keys::COLUMNS],
    read,
    manual: r"
A condition in [SQL](sql.md) is true. NULL is treated as a null value is.
The rule is scored under the columns that it reads, unless it gives `column` or `columns`.

```yaml
rules:
  - {check: expression, name: ships after it is ordered, sql: shipped_at > ordered_at}
```
",
};

fn read(rule: &Node) -> Result<Check> {
    Ok(Check::rows(Expression { sql: rule.required("sql", keys::words)?, columns: keys::its_columns(rule)? }))
}

impl Demand for Expression {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn columns(&self) -> &[ColumnName] {
        &self.columns
    }

    fn sentence(&self) -> String {
        crate::names::brief(&self.sql)
    }

    fn sql(&self) -> Option<&str> {
        Some(&self.sql)
    }
}

impl RowCheck for Expression {
    fn test(&self, _: &[ColumnRef]) -> Result<RowTest<'_>> {
        Ok(RowTest::Condition(&self.sql))
    }
}
