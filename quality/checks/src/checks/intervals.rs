//! `intervals`: a key's periods do not overlap.

use icegauge_common::Result;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::Dimension;
use icegauge_common::schema::ColumnName;
use icegauge_common::schema::Type;
use icegauge_common::yaml::Node;
use icegauge_measure::measurement::Test;

use super::{Check, Demand, Kind, RowCheck, RowTest, Subject};
use crate::keys;
use crate::keys::{Key, Shape};

const GAPS: [(&str, bool); 3] = [("allow", false), ("ignore", false), ("fail", true)];

#[derive(Debug)]
pub struct Intervals {
    /// The key, and then `from` and `to`.
    pub columns: Vec<ColumnName>,
    pub gaps_fail: bool,
}

pub static KIND: Kind = Kind {
    name: "intervals",
    subject: Subject::Rows,
    dimension: Dimension::Consistency,
    keys: &[
        Key::optional("key", Shape::Columns),
        Key::required("from", Shape::Column),
        Key::required("to", Shape::Column),
        Key::optional("gaps", Shape::Words(|| keys::names(&GAPS))),
    ],
    read,
    manual: r"
The periods of each `key` do not overlap. A period ends just before `to`, and a null end is open. Every row that overlaps
another fails, and so does one that ends before it starts; one that ends as it starts is empty, and passes. With
`gaps: fail`, so does a row that starts later than all the earlier ones have ended. With no `key`, all rows are compared.

```yaml
rules:
  - {check: intervals, name: one open order at a time, key: customer_id, from: ordered_at, to: shipped_at, severity: warn}
```
",
};

fn read(rule: &Node) -> Result<Check> {
    let mut columns = rule.optional("key", keys::some_columns)?.unwrap_or_default();
    columns.extend([rule.required("from", keys::column)?, rule.required("to", keys::column)?]);
    Ok(Check::rows(Intervals {
        columns,
        gaps_fail: rule.optional("gaps", |word| word.one_of(&GAPS))?.unwrap_or(false),
    }))
}

impl Demand for Intervals {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn columns(&self) -> &[ColumnName] {
        &self.columns
    }

    fn sentence(&self) -> String {
        let gaps = if self.gaps_fail { ", and leaves no gap" } else { "" };
        format!("a period that overlaps no other of its key{gaps}")
    }
}

impl RowCheck for Intervals {
    fn test(&self, columns: &[ColumnRef]) -> Result<RowTest<'_>> {
        super::require_plain(columns)?;
        let (from, to) = (&columns[columns.len() - 2], &columns[columns.len() - 1]);
        super::require(from, from.ty().is_number() || from.ty().is_temporal(), "a period needs numbers or times")?;
        let is_alike = match (from.ty(), to.ty()) {
            (Type::Int | Type::Long, Type::Int | Type::Long)
            | (Type::Float | Type::Double, Type::Float | Type::Double) => true,
            (Type::Decimal { scale, .. }, Type::Decimal { scale: other, .. }) => scale == other,
            (from, to) => from == to,
        };
        super::require(to, is_alike, &format!("`from` is a {}; cast one of them with `{{expr: ...}}`", from.ty()))?;
        Ok(RowTest::Meeting(Test::Disjoint { gaps_fail: self.gaps_fail }))
    }
}
