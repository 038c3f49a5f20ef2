//! The checks that judge the rows of a group together: `metric` with `per`, `reconcile` and `continuous`.
//!
//! `collect` gives each row a group, by `numbering`, and a number, by `quantities`. It folds those into a `summary` for
//! each group, or counts each of them, and scatters the results as a key check does. `verdicts` merges and judges the
//! groups of each bucket.

mod collect;
mod numbering;
mod quantities;
mod summary;
mod verdicts;

use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use icegauge_common::Result;
use icegauge_common::schema::Type;
use icegauge_measure::groups::Grouping;

pub(crate) use self::collect::collect;
pub(crate) use self::numbering::Numbering;
pub(crate) use self::quantities::ordered;
pub(crate) use self::verdicts::judge;

/// Text is compared as its stored bytes.
fn key_type(ty: &Type) -> DataType {
    if matches!(ty, Type::String | Type::Uuid) { DataType::Binary } else { ty.to_arrow() }
}

/// Turns a group's values into bytes that can be read back, and that sort as they do. A partition is its id.
fn key_converter(grouping: &Grouping) -> Result<RowConverter> {
    let partition = grouping.partitions.iter().map(|_| DataType::Binary);
    let types = grouping.by.iter().map(|column| key_type(&column.field.ty)).chain(partition);
    Ok(RowConverter::new(types.map(SortField::new).collect())?)
}
