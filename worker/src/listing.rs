//! The failures of a rule that are no rows of the table: groups, gaps, or the rows of a query.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow::compute::{CastOptions, SortOptions, cast_with_options};
use arrow::datatypes::SchemaRef;
use arrow::row::{RowConverter, SortField};
use icegauge_common::Result;
use icegauge_common::schema::{Field, Type};
use icegauge_common::value::{Value, nearest_type, plain_column};
use icegauge_measure::partial::{MAX_LISTED, Tally};
use icegauge_measure::task::FailedRows;
use serde_json::{Map, Value as Json};

pub(crate) struct Listing(Option<(FailedRows, SchemaRef)>);

/// One column of some failures.
struct Listed {
    name: String,
    values: ArrayRef,
    ty: Type,
}

impl Listing {
    pub(crate) fn new(wanted: Option<FailedRows>) -> Self {
        Self(wanted.map(|wanted| (wanted.clone(), wanted.schema())))
    }

    /// Keeps the first failures in the tally: those of the greatest rank, and then in the order of their values. Gives
    /// them all as failed rows, if those are wanted.
    pub(crate) fn take(
        &self,
        failures: &RecordBatch,
        ranks: Option<ArrayRef>,
        tally: &mut Tally,
    ) -> Result<Option<RecordBatch>> {
        let mut columns: Vec<Listed> = Vec::new();
        for (field, values) in failures.schema_ref().fields().iter().zip(failures.columns()) {
            let mut name = field.name().clone();
            while columns.iter().any(|column| column.name == name) {
                name.push('_');
            }
            let (values, ty) = plain_column(values)?;
            columns.push(Listed { name, values, ty });
        }
        keep_first(&columns, ranks, tally)?;
        let Some((wanted, schema)) = &self.0 else { return Ok(None) };
        let rows = failures.num_rows();
        let mut own = Vec::new();
        for field in &wanted.columns {
            let found = columns.iter().enumerate().find_map(|(index, column)| Some((index, column.as_field(field)?)));
            own.push(found.map_or_else(
                || new_null_array(&field.ty.to_arrow(), rows),
                |(index, values)| {
                    columns.remove(index);
                    values
                },
            ));
        }
        let details = (0..rows).map(|row| object(&columns, row, Value::to_whole_json));
        let details = (!columns.is_empty()).then(|| Arc::new(StringArray::from_iter_values(details)) as ArrayRef);
        wanted.batch(schema, own, &wanted.rules[0][0], rows, None, details).map(Some)
    }
}

impl Listed {
    /// Its values as the table's column, if it has that name and loses nothing by that type.
    fn as_field(&self, field: &Field) -> Option<ArrayRef> {
        let is_it = self.name == field.name && self.ty == nearest_type(&field.ty.to_arrow());
        let strictly = CastOptions { safe: false, ..CastOptions::default() };
        is_it.then(|| cast_with_options(&self.values, &field.ty.to_arrow(), &strictly).ok())?
    }
}

fn keep_first(columns: &[Listed], ranks: Option<ArrayRef>, tally: &mut Tally) -> Result<()> {
    let descending = SortOptions { descending: true, nulls_first: false };
    let plain = columns
        .iter()
        .filter(|column| column.ty.is_ordered())
        .map(|column| (column.values.clone(), SortOptions::default()));
    let (arrays, fields): (Vec<_>, Vec<_>) = ranks
        .map(|ranks| (ranks, descending))
        .into_iter()
        .chain(plain)
        .map(|(values, order)| (values.clone(), SortField::new_with_options(values.data_type().clone(), order)))
        .unzip();
    let orders = (!arrays.is_empty()).then(|| RowConverter::new(fields)?.convert_columns(&arrays)).transpose()?;
    for row in 0..columns.first().map_or(0, |column| column.values.len()) {
        let order = orders.as_ref().map_or(&[][..], |orders| orders.row(row).data());
        let last = tally.listed.last_key_value().filter(|_| tally.listed.len() >= MAX_LISTED);
        if last.is_none_or(|(last, _)| order < &last[..]) {
            let listed = object(columns, row, Value::to_json);
            tally.listed.insert([order, listed.as_bytes()].concat(), listed);
            tally.trim_examples();
        }
    }
    Ok(())
}

fn object(columns: &[Listed], row: usize, json: fn(&Value, &Type) -> Json) -> String {
    let member = |Listed { name, values, ty }: &Listed| {
        let value = match (Value::from_array(values, row, ty), ty) {
            // Such as the sum of some integers.
            (Value::Decimal(whole), Type::Decimal { scale: 0, .. }) if i64::try_from(whole).is_ok() => {
                Json::from(whole as i64)
            }
            (value, _) => json(&value, ty),
        };
        (name.clone(), value)
    };
    Json::Object(columns.iter().map(member).collect::<Map<_, _>>()).to_string()
}
