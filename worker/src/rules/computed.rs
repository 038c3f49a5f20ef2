//! A value that SQL computes for each row, in the place of a column. SQL on one column runs on its dictionary.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use icegauge_common::Result;
use icegauge_common::filter::Sql;
use icegauge_common::schema::Schema;
use icegauge_common::value::plain_column;
use icegauge_scan::normal;
use icegauge_scan::read::Values;
use icegauge_sql::explain;

use super::Memo;

pub(super) struct Computation {
    expr: Arc<dyn PhysicalExpr>,
    schema: SchemaRef,
}

/// The result for each entry of a dictionary. `None` if some entry fails, or if a null gives a value.
pub(super) type Results = Memo<Option<ArrayRef>>;

impl Computation {
    pub(super) fn new(sql: &Sql) -> Result<Self> {
        Ok(Self { expr: icegauge_sql::compile_value(sql)?, schema: Schema { fields: sql.columns.clone() }.to_arrow() })
    }

    /// What it gives for a row outside `wanted` means nothing, and no such row can make it fail.
    pub(super) fn evaluate(
        &self,
        columns: &[Values],
        rows: usize,
        wanted: Option<&BooleanBuffer>,
        memo: &mut Results,
    ) -> Result<Values> {
        if let [Values::Coded { dictionary, codes }] = columns
            && !is_volatile(&self.expr)
            && let Some(results) = memo.get(dictionary, || Ok(self.of_entries(dictionary)))?
        {
            return Ok(match results.logical_null_count() {
                0 => Values::Coded { dictionary: results.clone(), codes: codes.clone() },
                _ => Values::Plain(take(results, codes, None)?),
            });
        }
        let arrays = columns.iter().map(Values::to_array).collect::<Result<_>>()?;
        self.run(arrays, rows, wanted).map(Values::Plain)
    }

    fn of_entries(&self, dictionary: &ArrayRef) -> Option<ArrayRef> {
        let of_null = self.run(vec![new_null_array(dictionary.data_type(), 1)], 1, None).ok()?;
        self.run(vec![dictionary.clone()], dictionary.len(), None).ok().filter(|_| of_null.logical_null_count() == 1)
    }

    fn run(&self, arrays: Vec<ArrayRef>, rows: usize, wanted: Option<&BooleanBuffer>) -> Result<ArrayRef> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?;
        let result = match wanted {
            Some(wanted) => self.expr.evaluate_selection(&batch, &BooleanArray::new(wanted.clone(), None)),
            None => self.expr.evaluate(&batch),
        };
        let (array, ty) = plain_column(&result.and_then(|result| result.into_array(rows)).map_err(explain)?)?;
        // Arithmetic can give a second zero, and NaNs of any payload.
        if ty.is_float() {
            normal::Normalizer::new(&ty).apply(&Values::Plain(array))?.values.to_array()
        } else {
            Ok(array)
        }
    }
}
