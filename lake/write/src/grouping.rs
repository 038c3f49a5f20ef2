//! The partitions that rows fall into, and the order that the table wants within a file.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{SortColumn, SortOptions, cast, concat_batches, lexsort_to_indices, nullif, take_record_batch};
use arrow::row::{RowConverter, SortField};
use hashbrown::HashMap;
use iceberg::spec::Transform;
use iceberg::transform::create_transform_function;
use icegauge_common::schema::{Column, FieldId};
use icegauge_common::value::Value;
use icegauge_common::{Context, Result};

use crate::layout::SortPart;
use crate::{Layout, from_iceberg};

/// The rows of one partition among some batches.
pub(crate) struct Partition {
    /// The same for the same values.
    pub key: Vec<u8>,
    pub values: Vec<Value>,
    /// Each row's batch and its index there, or `None` for all the rows.
    pub rows: Option<Vec<(usize, usize)>>,
}

/// `batches` have the layout's schema.
pub(crate) fn partitions(layout: &Layout, batches: &[RecordBatch]) -> Result<Vec<Partition>> {
    let parts: Vec<_> = layout.partition.iter().enumerate().filter(|(_, part)| part.transform != "void").collect();
    let nulls = vec![Value::Null; layout.partition.len()];
    if parts.is_empty() {
        return Ok(vec![Partition { key: Vec::new(), values: nulls, rows: None }]);
    }
    let converter = RowConverter::new(parts.iter().map(|(_, part)| SortField::new(part.ty.to_arrow())).collect())?;
    let (mut found, mut indices) = (Vec::<Partition>::new(), HashMap::<Vec<u8>, usize>::new());
    for (number, batch) in batches.iter().enumerate() {
        let values = parts.iter().map(|(_, part)| {
            Ok(cast(&transformed(layout, batch, part.source_id, &part.transform)?, &part.ty.to_arrow())?)
        });
        let values: Vec<ArrayRef> = values.collect::<Result<_>>()?;
        let mut index = 0;
        for (row, key) in converter.convert_columns(&values)?.iter().enumerate() {
            if found.get(index).is_none_or(|last| last.key != key.data()) {
                index = *indices.entry_ref(key.data()).or_insert(found.len());
            }
            if index == found.len() {
                let mut own = nulls.clone();
                parts
                    .iter()
                    .zip(&values)
                    .for_each(|((at, part), values)| own[*at] = Value::from_array(values, row, &part.ty));
                found.push(Partition { key: key.data().to_vec(), values: own, rows: Some(Vec::new()) });
            }
            found[index].rows.iter_mut().for_each(|rows| rows.push((number, row)));
        }
    }
    if let [only] = &mut found[..] {
        only.rows = None;
    }
    Ok(found)
}

pub(crate) fn sorted(layout: &Layout, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>> {
    let Some(first) = batches.first().filter(|_| !layout.sort.is_empty()) else { return Ok(batches) };
    let all = concat_batches(first.schema_ref(), &batches)?;
    drop(batches);
    let order: UInt32Array = lexsort_to_indices(&sort_keys(layout, &all)?, None)?;
    Ok(vec![take_record_batch(&all, &order)?])
}

pub(crate) fn sort_keys(layout: &Layout, batch: &RecordBatch) -> Result<Vec<SortColumn>> {
    let key = |part: &SortPart| {
        let options = Some(SortOptions { descending: part.descending, nulls_first: part.nulls_first });
        Ok(SortColumn { values: transformed(layout, batch, part.source_id, &part.transform)?, options })
    };
    layout.sort.iter().map(key).collect()
}

fn transformed(layout: &Layout, batch: &RecordBatch, source: FieldId, transform: &str) -> Result<ArrayRef> {
    let column =
        layout.schema.by_id(source).context(|| "the table is partitioned or sorted by a column that it lacks")?;
    let root = batch.column_by_name(&column.0[0].name).context(|| "a column was not written")?;
    apply(transform, member(root, &column)?).context(|| format!("{transform} of `{}`", column.name()))
}

/// A column's values within those of its top-level field. They are null where a struct above it is.
pub(crate) fn member(root: &ArrayRef, column: &Column) -> Result<ArrayRef> {
    column.0[1..].iter().try_fold(root.clone(), |values, member| {
        let parent = values
            .as_struct_opt()
            .context(|| "the table is partitioned or sorted by a field inside a list or a map")?;
        let child = parent.column_by_name(&member.name).context(|| "a field was not written")?;
        parent.nulls().map_or(Ok(child.clone()), |valid| Ok(nullif(child, &(!valid.inner()).into())?))
    })
}

pub(crate) fn apply(transform: &str, values: ArrayRef) -> Result<ArrayRef> {
    let function = transform.parse::<Transform>().and_then(|transform| create_transform_function(&transform));
    function.and_then(|function| function.transform(values)).map_err(from_iceberg)
}
