//! Finding columns by name, in a time that does not grow with the table's width.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::schema::{Column, ColumnName, Schema};
use crate::{Error, Result, near_match};

/// A near match is sought among all the columns, so only this many unknown names get one.
const MOST_HINTS: usize = 100;

pub struct ColumnIndex<'a> {
    schema: &'a Schema,
    /// By the dotted name in lower case.
    columns: HashMap<String, Vec<Column<'a>>>,
    hints_given: AtomicUsize,
}

impl<'a> ColumnIndex<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        let mut columns: HashMap<String, Vec<Column>> = HashMap::new();
        for column in schema.columns() {
            columns.entry(column.name().to_lowercase()).or_default().push(column);
        }
        Self { schema, columns, hints_given: AtomicUsize::new(0) }
    }

    /// The columns that have this name in any case.
    pub fn named(&self, name: &str) -> &[Column<'a>] {
        self.columns.get(&name.to_lowercase()).map_or(&[], Vec::as_slice)
    }

    /// An exact spelling wins over one that differs in case, and then a top-level name over a dotted path.
    pub fn find(&self, name: &ColumnName) -> Result<Column<'a>> {
        if let ColumnName::Expression(_) = name {
            return Err(Error::new("it takes the name of a column here, and no `expr`"));
        }
        let candidates = self.named(&name.to_string());
        for fold in [str::to_owned, str::to_lowercase] {
            let matches = |column: &&Column| match name {
                ColumnName::Text(text) | ColumnName::Expression(text) => fold(&column.name()) == fold(text),
                ColumnName::Parts(parts) => column.0.iter().map(|f| fold(&f.name)).eq(parts.iter().map(|p| fold(p))),
            };
            let mut found: Vec<&Column> = candidates.iter().filter(matches).collect();
            if found.iter().any(|column| column.0.len() == 1) {
                found.retain(|column| column.0.len() == 1);
            }
            match found.as_slice() {
                [] => {}
                [only] => return Ok((*only).clone()),
                several => {
                    let paths: Vec<String> = several.iter().map(|column| format!("{:?}", column.parts())).collect();
                    return Err(Error::new(format!("`{name}` could be any of {}", paths.join(", "))));
                }
            }
        }
        Err(Error::new(format!("the table has no column `{name}`{}", self.hint(name))))
    }

    fn hint(&self, name: &ColumnName) -> String {
        if self.hints_given.fetch_add(1, Ordering::Relaxed) >= MOST_HINTS {
            return String::new();
        }
        near_match(&name.to_string(), self.schema.columns().iter().map(Column::name))
    }
}
