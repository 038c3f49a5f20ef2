//! The figures of a table's periods, and what is unusual among them.

use icegauge_common::column_ref::ColumnRef;
use serde::{Deserialize, Serialize};

/// How a measurement's rows fall into periods, and what is kept of each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Periodic {}

/// The mergeable figures of each period.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Periods {}

impl Periodic {
    /// The column by which rows fall into periods.
    pub fn time(&self) -> Option<&ColumnRef> {
        None
    }

    /// Whether its state holds values of the columns, and so may not be stored if one is redacted.
    pub fn holds_values(&self) -> bool {
        true
    }
}

impl Periods {
    pub fn new(_: &Periodic, _columns: &[ColumnRef]) -> Self {
        Self {}
    }

    pub fn merge(&mut self, _: Self) {}

    /// Why it is past a limit, if it is.
    pub fn is_too_large(&self) -> Option<String> {
        None
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> u64 {
        0
    }
}
