//! The rows that miss a rule, as workers send them.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow::datatypes::SchemaRef;
use icegauge_common::Result;
use icegauge_common::schema::{Field, Schema, Type};
use serde::{Deserialize, Serialize};

pub const RULE: &str = "_rule";
pub const FILE: &str = "_file";
pub const POSITION: &str = "_pos";
const DETAIL: &str = "_detail";
/// These two follow from the verdicts, so the coordinator adds them.
pub const SEVERITY: &str = "_severity";
pub const BLOCKING: &str = "_blocking";

/// Asks for each row that misses a rule, once for each rule.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailedRows {
    /// The table's columns, less the redacted ones.
    pub columns: Vec<Field>,
    /// For each measurement, the names of the rules that it serves.
    pub rules: Vec<Vec<String>>,
    /// Whether some rule's failures are no rows of the table, and so need `_detail`.
    pub has_details: bool,
}

impl FailedRows {
    /// The columns, then `_rule`, `_file`, `_pos` and perhaps `_detail`. A column that has the name of one that is added
    /// gets a `_` after it.
    pub fn schema(&self) -> SchemaRef {
        let mut added = vec![(RULE, Type::String), (FILE, Type::String), (POSITION, Type::Long)];
        added.extend(self.has_details.then_some((DETAIL, Type::String)));
        let mut fields = self.columns.clone();
        for name in added.iter().map(|(name, _)| *name).chain([SEVERITY, BLOCKING]) {
            let mut free = name.to_owned();
            while fields.iter().any(|field| field.name == free) {
                free.push('_');
            }
            fields.iter_mut().filter(|field| field.name == name).for_each(|field| field.name.clone_from(&free));
        }
        fields.extend(added.into_iter().map(|(name, ty)| Field::optional(0, name, ty)));
        Schema { fields }.to_arrow()
    }

    /// `columns` are [`Self::columns`]. `origin` is the rows' file and their positions in it, and `details` is JSON.
    pub fn batch(
        &self,
        schema: &SchemaRef,
        mut columns: Vec<ArrayRef>,
        rule: &str,
        rows: usize,
        origin: Option<(&str, ArrayRef)>,
        details: Option<ArrayRef>,
    ) -> Result<RecordBatch> {
        let repeated = |text: &str| Arc::new(StringArray::new_repeated(text, rows)) as ArrayRef;
        let nulls = |ty: Type| new_null_array(&ty.to_arrow(), rows);
        columns.push(repeated(rule));
        columns.extend(match origin {
            Some((file, positions)) => [repeated(file), positions],
            None => [nulls(Type::String), nulls(Type::Long)],
        });
        columns.extend(self.has_details.then(|| details.unwrap_or_else(|| nulls(Type::String))));
        Ok(RecordBatch::try_new(schema.clone(), columns)?)
    }
}
