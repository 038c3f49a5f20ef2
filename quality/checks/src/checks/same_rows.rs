//! `same_rows`.

use icegauge_common::Result;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::Dimension;
use icegauge_common::schema::ColumnName;
use icegauge_common::yaml::Node;

use super::{Check, Demand, Kind, RowCheck, RowTest, Subject};

#[derive(Debug, Default)]
pub struct SameRows {}

pub static KIND: Kind =
    Kind { name: "same_rows", subject: Subject::Rows, dimension: Dimension::Consistency, keys: &[], read, manual: "" };

fn read(_: &Node) -> Result<Check> {
    Ok(Check::rows(SameRows {}))
}

impl Demand for SameRows {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn columns(&self) -> &[ColumnName] {
        &[]
    }

    fn sentence(&self) -> String {
        String::new()
    }
}

impl RowCheck for SameRows {
    fn test(&self, _: &[ColumnRef]) -> Result<RowTest<'_>> {
        Ok(RowTest::SameRows(self))
    }
}
