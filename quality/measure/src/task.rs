//! What a coordinator asks of a worker, and what comes back.

use crate::write::WriteTask;
use icegauge_write::rows::Written;
use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;

use chrono::{DateTime, Utc};
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::filter::Sql;
use icegauge_common::schema::{Schema, Type};
use icegauge_common::value::Value;
use icegauge_profile::Exactness;
use icegauge_scan::split::Slice;
use serde::{Deserialize, Serialize};

use crate::compare::CompareTask;
use crate::explain::{ExplainTask, Explained};
pub use crate::failed_rows::FailedRows;
use crate::keys::{Findings, KeyTask, Sections};
use crate::measurement::Measurements;
use crate::partial::{Partial, State, Tally};

/// Changes with the encoding or the meaning of a task or a partial. Peers must agree on it, and stored partials of
/// another version are computed again.
pub const WIRE_VERSION: u32 = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    /// For logs.
    pub job: String,
    pub id: u64,
    pub slice: Slice,
    pub work: Work,
    /// The workers over which a query may spread.
    pub peers: Vec<String>,
    /// The most rows in a query's batches, once an attempt has found the rows to be wide.
    pub batch_rows: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Work {
    Scan(Scan),
    Keys(Box<KeyTask>),
    Query(Box<Query>),
    Fetch(Fetch),
    Compare(Box<CompareTask>),
    Explain(Box<ExplainTask>),
    Write(Box<WriteTask>),
}

/// One pass over the slice that makes all the measurements.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scan {
    pub measurements: Measurements,
    /// For each measurement, how many values the job has profiled so far. The more, the fewer a sample must take.
    pub seen: Vec<u64>,
    /// How many rows the whole job is likely to scan, or 0.
    pub rows_expected: u64,
    pub exactness: Exactness,
    /// The other tables of lookups that are small enough for each worker to hold, by id.
    pub references: Vec<(u128, Arc<Reference>)>,
    pub failed_rows: Option<FailedRows>,
}

/// The keys of a lookup's other table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reference {
    pub slice: Slice,
    pub key: Vec<ColumnRef>,
    /// The types in which the keys of the two tables are compared.
    pub types: Vec<Type>,
}

/// Asks for some columns of a few rows. They come back as the examples of a tally, in which a hash stands for each
/// path, since that may hold a redacted value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fetch {
    /// By their files' recorded paths, and their positions.
    pub rows: BTreeSet<(String, u64)>,
    pub columns: Vec<ColumnRef>,
}

/// A question about the slice, which is the table `t` unless its schema is empty.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Query {
    pub statement: Statement,
    pub schema: Schema,
    /// `t` and `new_rows` hold only the rows for which it is true.
    pub filter: Option<Sql>,
    /// The table [`NEW_ROWS`], which has the schema of `t`.
    pub new_rows: Option<Slice>,
    pub others: Vec<(String, Schema, Slice)>,
    /// Whether it reads a redacted column, so that its errors must not quote what they met.
    pub reads_redacted: bool,
    pub now: DateTime<Utc>,
}

/// The name under which a rule's query finds the rows that arrived.
pub const NEW_ROWS: &str = "new_rows";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Statement {
    Sql(String),
    Figure(Box<ExactFigure>),
    Failures(Box<Failures>),
}

/// A query whose rows are a rule's failures. The answer is a tally.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failures {
    pub sql: String,
    /// The indices of the results that may be shown.
    pub shown: Vec<usize>,
    pub failed_rows: Option<FailedRows>,
}

/// A figure of a column's values that its profile cannot give exactly. The answer is one row with one value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExactFigure {
    pub column: ColumnRef,
    /// The values that count as null.
    pub missing: Vec<Value>,
    pub figure: Figure,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Figure {
    Distinct,
    /// The finite value at this rank, where the least has rank 1.
    AtRank(u64),
    GreatestUpTo(Value),
}

/// A task yields any number of `Rows`, `Keys` and `Progress`, and then one `Done`.
#[derive(Debug)]
pub enum Output {
    /// Failed rows, or the rows of a query.
    Rows(RecordBatch),
    Keys(Sections),
    /// How many more rows have been read.
    Progress(u64),
    Done(Box<Outcome>),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub partial: Partial,
    pub bytes_read: u64,
    /// Of a key check.
    pub findings: Findings,
    pub explained: Explained,
    pub written: Written,
}

impl Outcome {
    pub fn of_tally(tally: Tally) -> Self {
        Self { partial: Partial { states: vec![State::Tally(tally)], ..Partial::default() }, ..Self::default() }
    }

    pub fn merge(&mut self, other: Self) {
        self.partial.merge(other.partial);
        self.bytes_read += other.bytes_read;
        self.findings.merge(other.findings);
        self.explained.merge(other.explained);
    }

    /// For a key check's pass over rows that are counted elsewhere, or not at all. Of its partial only a failure stays.
    pub fn uncounted(self) -> Self {
        let emptied = |state| if let State::Failed(_) = state { state } else { State::Tally(Tally::default()) };
        let states = self.partial.states.into_iter().map(emptied).collect();
        Self { partial: Partial { states, ..Partial::default() }, ..self }
    }
}
