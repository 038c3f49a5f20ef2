//! What a worker says of a file that it has written.

use std::ops::Range;

use icegauge_common::schema::FieldId;
use icegauge_common::value::Value;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NewFile {
    pub path: String,
    pub size: u64,
    pub records: u64,
    pub spec_id: i32,
    pub partition: Vec<Value>,
    /// The one by which deletes apply to it, if that is not its commit's.
    pub sequence_number: Option<i64>,
    pub sort_order_id: Option<i32>,
    pub split_offsets: Vec<i64>,
    pub columns: Vec<ColumnMetrics>,
    /// `None` for a data file.
    pub deleted: Option<Deleted>,
}

/// What a delete file deletes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deleted {
    pub data_file: String,
    /// How many rows were live until now.
    pub rows: u64,
    /// Where a deletion vector lies in its file.
    pub vector: Option<Range<u64>>,
    /// The delete files whose positions a vector has taken in, each with its offset if it is a vector too.
    pub replaces: Vec<(String, Option<u64>)>,
}

/// What is missing is unknown. Bounds are in Iceberg's binary form.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ColumnMetrics {
    pub id: FieldId,
    pub size: u64,
    pub values: Option<u64>,
    pub nulls: Option<u64>,
    pub nans: Option<u64>,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}
