//! A condition on rows: as its author wrote it, and as much of it as a table's statistics can answer.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::schema::Field;
use crate::value::Value;

/// A SQL expression that has been checked against the schema.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sql {
    pub text: String,
    /// The top-level columns that it reads.
    pub columns: Vec<Field>,
    /// The time of the run, if the result depends on the clock or on chance.
    pub now: Option<DateTime<Utc>>,
}

/// Something that holds for every row that passes a filter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Predicate {
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
    /// On the filter's column at this index.
    Test(usize, ColumnTest),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ColumnTest {
    IsNull,
    IsNotNull,
    Compares(Comparison, Value),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Comparison {
    Eq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
}
