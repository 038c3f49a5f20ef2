//! Row lineage, which format version 3 keeps. A row that moves to another file takes both its columns along.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array};
use arrow::datatypes::Int64Type;
use icegauge_common::Result;
use icegauge_common::schema::{Field, FieldId, Type};
use icegauge_scan::read::{Batch, RowGroup, Values};

const ROW_ID: FieldId = 2_147_483_540;
const LAST_UPDATED: FieldId = 2_147_483_539;

pub(crate) fn fields() -> [Field; 2] {
    [(ROW_ID, "_row_id"), (LAST_UPDATED, "_last_updated_sequence_number")]
        .map(|(id, name)| Field::optional(id, name, Type::Long))
}

/// Gives the rows that have no lineage of their own that of their file, if these fields ask for it.
pub(crate) fn inherit(batch: &mut Batch, fields: &[Field], row_group: &RowGroup) -> Result<()> {
    let file = row_group.data_file();
    let Some(first_row_id) = file.first_row_id else { return Ok(()) };
    let first = (first_row_id + row_group.first) as i64 + batch.offset as i64;
    for (values, field) in
        batch.columns.iter_mut().zip(fields).filter(|(_, field)| [ROW_ID, LAST_UPDATED].contains(&field.id))
    {
        let inherited = |row: i64| if field.id == ROW_ID { first + row } else { file.sequence_number };
        let stored = values.to_array()?;
        let all = stored.as_primitive::<Int64Type>().iter().zip(0..).map(|(own, row)| own.unwrap_or(inherited(row)));
        *values = Values::Plain(Arc::new(Int64Array::from_iter_values(all)));
    }
    Ok(())
}
