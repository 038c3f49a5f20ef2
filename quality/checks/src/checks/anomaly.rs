//! `anomaly`.

use icegauge_common::Result;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::Dimension;
use icegauge_common::schema::ColumnName;
use icegauge_common::yaml::Node;

use super::{Check, Demand, Kind, Subject, TableCheck, TableNeed};
use crate::{Evidence, Verdict};

#[derive(Debug, Default)]
pub struct Anomaly {}

pub static KIND: Kind =
    Kind { name: "anomaly", subject: Subject::Table, dimension: Dimension::Consistency, keys: &[], read, manual: "" };

fn read(_: &Node) -> Result<Check> {
    Ok(Check::table(Anomaly {}))
}

impl Demand for Anomaly {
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

impl TableCheck for Anomaly {
    fn need(&self, _: Option<&ColumnRef>) -> Result<TableNeed<'_>> {
        Ok(TableNeed::Anomalies(self))
    }

    fn judge(&self, _: &Evidence) -> Result<Verdict> {
        Ok(Verdict::default())
    }
}
