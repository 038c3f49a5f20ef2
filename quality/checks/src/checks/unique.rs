//! `unique`: no other row has the key.

use icegauge_common::Result;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::Dimension;
use icegauge_common::schema::ColumnName;
use icegauge_common::yaml::Node;
use icegauge_measure::measurement::Test;

use super::{Check, Demand, Kind, RowCheck, RowTest, Subject};
use crate::keys;

#[derive(Debug)]
pub struct Unique {
    pub columns: Vec<ColumnName>,
}

pub static KIND: Kind = Kind {
    name: "unique",
    subject: Subject::Rows,
    dimension: Dimension::Uniqueness,
    keys: &[keys::COLUMN.alternative(), keys::COLUMNS.alternative(), keys::EXPR.alternative()],
    read,
    manual: r"
No other row has the same key. It is exact at any size. For the keys A, A, A, B the report has `failed` 3,
`duplicate_keys` 1 and `surplus_rows` 2. With `where`, only the rows that it selects are compared with each other.

```yaml
rules:
  - {check: unique, column: order_id}
  - {check: unique, columns: [customer_id, ordered_at]}
  - {check: unique, expr: [lower(email), order_id]}
```
",
};

fn read(rule: &Node) -> Result<Check> {
    Ok(Check::rows(Unique { columns: keys::its_key(rule)? }))
}

impl Demand for Unique {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn columns(&self) -> &[ColumnName] {
        &self.columns
    }

    fn sentence(&self) -> String {
        "in no other row".into()
    }
}

impl RowCheck for Unique {
    fn test(&self, columns: &[ColumnRef]) -> Result<RowTest<'_>> {
        super::require_plain(columns)?;
        Ok(RowTest::Meeting(Test::NotListed))
    }
}
