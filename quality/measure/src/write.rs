//! The tasks that write files. None of them changes a table: only a coordinator commits.

use icegauge_common::schema::Field;
use icegauge_common::value::Value;
use icegauge_scan::split::Slice;
use icegauge_storage::Access;
use icegauge_write::Layout;
use icegauge_write::deletes::Partitions;
use serde::{Deserialize, Serialize};

use crate::task::Query;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteTask {
    pub layout: Layout,
    /// To the table that is written to.
    pub access: Access,
    pub step: Step,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    /// Writes these rows as data files.
    Append { inputs: Vec<Input>, wants_digest: bool },
    /// Writes deletes for the live rows of the task's slice.
    Delete(Partitions),
    /// Writes the live rows of the task's slice again, and proves them the same. `partition` is that of all its files,
    /// if they have one under the layout's spec.
    Compact { fields: Vec<Field>, partition: Option<Vec<Value>> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    pub origin: Origin,
    /// Further columns, each with one value as text, or a null.
    pub constants: Vec<(String, Option<String>)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Origin {
    Table(Box<Slice>, Vec<Field>),
    /// With a name for each of its results.
    Query(Box<Query>, Vec<String>),
    /// An Arrow IPC stream.
    Given(Vec<u8>),
}

impl From<Origin> for Input {
    fn from(origin: Origin) -> Self {
        Self { origin, constants: Vec::new() }
    }
}
