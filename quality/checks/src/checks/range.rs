//! `range`: the value is within limits.

use icegauge_common::Result;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::Dimension;
use icegauge_common::schema::{ColumnName, Type};
use icegauge_common::yaml::Node;
use icegauge_measure::measurement::Test;
use icegauge_measure::notation::Notation;

use super::{Check, Demand, Kind, RowCheck, RowTest, Subject};
use crate::{Limits, keys, scalar};

#[derive(Debug)]
pub struct Range {
    pub column: ColumnName,
    pub limits: Limits,
    /// What the values stand for, if the column is text. A contract gives it.
    pub notation: Option<Notation>,
}

pub static KIND: Kind = Kind {
    name: "range",
    subject: Subject::Rows,
    dimension: Dimension::Accuracy,
    keys: &[keys::COLUMN, keys::MIN, keys::MAX],
    read,
    manual: r"
The value is within `min` and `max`, ends included. Give either or both. NaN fails any range. As a limit on a
timestamp, a date is its midnight. A string column takes no numeric limits, since as text 10 comes before 9.

```yaml
rules:
  - {check: range, column: total, min: 0, max: 9999.99}
  - {check: range, column: ordered_at, min: 2026-01-01}
```
",
};

fn read(rule: &Node) -> Result<Check> {
    Ok(Check::rows(Range {
        column: keys::its_column(rule)?,
        limits: keys::limits(rule, scalar::bound)?,
        notation: None,
    }))
}

impl Demand for Range {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn columns(&self) -> &[ColumnName] {
        std::slice::from_ref(&self.column)
    }

    fn sentence(&self) -> String {
        self.limits.sentence()
    }
}

impl RowCheck for Range {
    fn test(&self, columns: &[ColumnRef]) -> Result<RowTest<'_>> {
        super::require_plain(columns)?;
        let column = &columns[0];
        let is_text = *column.ty() == Type::String;
        if let Some(notation) = self.notation.as_ref().filter(|_| is_text) {
            return Ok(RowTest::Value(Test::ReadsWithin(notation.clone(), self.limits.interval_in(notation)?)));
        }
        let is_numeric = self.limits.ends().all(|end| end.text.parse::<f64>().is_ok());
        super::require(column, !(is_text && is_numeric), "as text 10 comes before 9; use an `expression` with CAST")?;
        Ok(RowTest::Value(Test::Within(self.limits.interval(column.ty())?)))
    }
}
