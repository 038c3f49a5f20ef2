//! `allowed`: the value is one of a list.

use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::Dimension;
use icegauge_common::schema::ColumnName;
use icegauge_common::words;
use icegauge_common::yaml::{Content, Node};
use icegauge_common::{Context, Error, Result};
use icegauge_measure::measurement::Test;

use super::{Check, Demand, Kind, RowCheck, RowTest, Subject};
use crate::keys::{Key, Shape};
use crate::{keys, scalar};

/// How many values the sentence names.
const MOST_NAMED: usize = 10;

#[derive(Debug)]
pub struct Allowed {
    pub column: ColumnName,
    pub values: Vec<String>,
}

pub static KIND: Kind = Kind {
    name: "allowed",
    subject: Subject::Rows,
    dimension: Dimension::Conformity,
    keys: &[keys::COLUMN, Key::required("values", Shape::Values)],
    read,
    manual: r"
The value is one of `values`. Case and spaces count.

```yaml
rules:
  - {check: allowed, column: address.country, values: [DE, FR, GB, NL, NO]}
```
",
};

fn read(rule: &Node) -> Result<Check> {
    let values = rule.required("values", |node| match &node.content {
        Content::Text(text) if text.contains(',') => Err(Error::new("write a list in brackets, as in [a, b]")),
        _ => Some(scalar::values(node)?).filter(|values| !values.is_empty()).context(|| "list at least one value"),
    })?;
    Ok(Check::rows(Allowed { column: keys::its_column(rule)?, values }))
}

impl Demand for Allowed {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn columns(&self) -> &[ColumnName] {
        std::slice::from_ref(&self.column)
    }

    fn sentence(&self) -> String {
        let named =
            self.values.iter().take(MOST_NAMED).map(|value| crate::names::brief(value)).collect::<Vec<_>>().join(", ");
        match self.values.len().saturating_sub(MOST_NAMED) {
            0 => format!("one of {named}"),
            more => format!("one of {named} and {} more", words::count(more as u64)),
        }
    }
}

impl RowCheck for Allowed {
    fn test(&self, columns: &[ColumnRef]) -> Result<RowTest<'_>> {
        super::require_plain(columns)?;
        let values = self.values.iter().map(|text| scalar::value(text, columns[0].ty())).collect::<Result<_>>()?;
        Ok(RowTest::Value(Test::OneOf(values)))
    }
}
