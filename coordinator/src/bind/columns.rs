//! The columns that a rule names, by name or in SQL. A rule's cost does not grow with the table's width.

use std::collections::{BTreeSet, HashMap};

use chrono::{DateTime, Utc};
use icegauge_checks::{quoting, sql_text};
use icegauge_common::column_index::ColumnIndex;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::filter::Sql;
use icegauge_common::schema::{ColumnName, FieldId, Schema};
use icegauge_common::{Context, Error, Result, Subject};
use parking_lot::Mutex;

pub(super) struct Columns<'a> {
    pub index: ColumnIndex<'a>,
    schema: &'a Schema,
    /// Of the top-level fields.
    positions: HashMap<FieldId, usize>,
    pub now: DateTime<Utc>,
    /// Many rules share one `where`.
    conditions: Mutex<HashMap<String, Result<Sql>>>,
}

impl<'a> Columns<'a> {
    pub(super) fn new(schema: &'a Schema, now: DateTime<Utc>) -> Self {
        let positions = schema.fields.iter().enumerate().map(|(position, field)| (field.id, position)).collect();
        Self { index: ColumnIndex::new(schema), schema, positions, now, conditions: Mutex::default() }
    }

    /// Columns that have a value for the same things: each row, or each element of one list or map.
    pub(super) fn find(&self, names: &[ColumnName]) -> Result<Vec<ColumnRef>> {
        let columns: Vec<ColumnRef> = names.iter().map(|name| self.find_one(name)).collect::<Result<_>>()?;
        let owner = |column: &ColumnRef| {
            column.column().0.iter().rev().skip(1).find(|field| field.ty.is_repeated()).map(|field| field.id)
        };
        let owners: Vec<_> = columns.iter().map(owner).collect();
        if owners.windows(2).any(|pair| pair[0] != pair[1]) {
            return Err(Error::new(
                "its columns must all belong to the row, or all to the elements of one list or map",
            ));
        }
        Ok(columns)
    }

    fn find_one(&self, name: &ColumnName) -> Result<ColumnRef> {
        let ColumnName::Expression(text) = name else { return Ok(ColumnRef::new(&self.index.find(name)?)) };
        let bound = icegauge_sql::bind_value(text, self.schema, self.now).map_err(|error| of_sql(error, text));
        bound.map(|(sql, ty)| ColumnRef::computed(sql, ty)).context(|| "`expr`")
    }

    /// It is tried with only the columns that it seems to name. All of them give the better error.
    pub(super) fn condition(&self, text: &str) -> Result<Sql> {
        let bind = || {
            let named = sql_text::possible_names(text).flat_map(|name| self.index.named(name));
            let positions: BTreeSet<usize> = named.map(|column| self.positions[&column.0[0].id]).collect();
            let fields = positions.into_iter().map(|position| self.schema.fields[position].clone()).collect();
            condition(text, &Schema { fields }, self.now).or_else(|_| condition(text, self.schema, self.now))
        };
        self.conditions.lock().entry(text.to_owned()).or_insert_with(bind).clone()
    }
}

pub(crate) fn condition(text: &str, schema: &Schema, now: DateTime<Utc>) -> Result<Sql> {
    icegauge_sql::bind(text, schema, now).map_err(|error| of_sql(error, text))
}

/// The engine's errors may quote the values in the SQL. That for an unknown column does not, unless its name is a value
/// in the wrong quotes.
pub(super) fn of_sql(error: Error, text: &str) -> Error {
    match &error.subject {
        Some(Subject::UnknownColumn(name)) if !text.contains(&format!("\"{name}\"")) => error,
        _ => quoting(error),
    }
}
