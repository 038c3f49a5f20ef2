//! `length`: the size of the value is within limits.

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
pub struct Length {
    pub column: ColumnName,
    pub limits: Limits,
    /// The JSON whose items are counted, if the column is text. A contract gives it.
    pub notation: Option<Notation>,
}

pub static KIND: Kind = Kind {
    name: "length",
    subject: Subject::Rows,
    dimension: Dimension::Conformity,
    keys: &[keys::COLUMN, keys::MIN, keys::MAX],
    read,
    manual: r"
The value's length is within `min` and `max`, ends included. It is in code points for a string, in bytes for binary,
in entries for a list or a map, and in fields that are not null for a struct.

```yaml
rules:
  - {check: length, column: skus, min: 1, max: 3}
```
",
};

fn read(rule: &Node) -> Result<Check> {
    Ok(Check::rows(Length {
        column: keys::its_column(rule)?,
        limits: keys::limits(rule, scalar::size)?,
        notation: None,
    }))
}

impl Demand for Length {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn columns(&self) -> &[ColumnName] {
        std::slice::from_ref(&self.column)
    }

    fn sentence(&self) -> String {
        format!("a length of {}", self.limits.sentence())
    }
}

impl RowCheck for Length {
    fn test(&self, columns: &[ColumnRef]) -> Result<RowTest<'_>> {
        let ty = columns[0].ty();
        let has_length = ty.is_repeated()
            || matches!(ty, Type::String | Type::Uuid | Type::Binary | Type::Fixed(_) | Type::Struct(_));
        super::require(&columns[0], has_length, "only strings, binary values, lists, maps and structs have a length")?;
        let interval = self.limits.interval(&Type::Long)?;
        Ok(RowTest::Value(match &self.notation {
            Some(notation) if *ty == Type::String => Test::ReadsWithin(notation.clone(), interval),
            _ => Test::LengthWithin(interval),
        }))
    }
}
