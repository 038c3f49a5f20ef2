//! Digests of rows: 128 bits that are equal exactly when the values are, but for a chance of about 2^-128.
//!
//! A digest depends on values and names alone, and not on a file's format or encoding, on field ids or on the order of
//! columns. These are equal:
//!
//! - an `int`, a `long` and a `decimal` of any precision and scale that are the same number;
//! - a `float` and its `double`, and all NaNs, but not -0.0 and 0.0;
//! - a `date` and a `timestamp` in either unit that are the same instant;
//! - text, binary, fixed and UUID values with the same bytes;
//! - maps with the same entries in any order, and structs with the same members by name;
//! - variants with the same value, however it is encoded or shredded.
//!
//! A cell's digest is XXH3-128 of its value, seeded by its column's name, and 0 for a null. A row's is the sum of its
//! cells', so columns can be added one at a time. XXH3 is no defence against values that were crafted to collide.

mod cells;
mod table;
#[cfg(test)]
mod tests;
mod value;
mod variant;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::BooleanBuffer;
use icegauge_common::schema::Field;
use serde::{Deserialize, Serialize};

use self::cells::Target;
pub use self::table::sum_of;
use self::value::Seed;
use crate::read::Values;

/// Evenly spread, but for 0, which is the digest of nulls.
pub type Digest = u128;

/// Digests the batches of one column, and each dictionary once.
pub struct ColumnDigester {
    field: Field,
    seed: Seed,
    /// The dictionary that was met last, and the digest of each entry.
    dictionary: Option<(ArrayRef, Vec<Digest>)>,
}

impl ColumnDigester {
    pub fn new(field: &Field) -> Self {
        Self { field: field.clone(), seed: Seed::ROW.below(&field.name), dictionary: None }
    }

    /// The digest of each cell. The values are in the [faithful](crate::read::faithful) form.
    pub fn of(&mut self, values: &Values) -> Vec<Digest> {
        let mut digests = vec![0; values.rows()];
        self.add_to(values, &mut digests);
        digests
    }

    /// Adds the digest of each cell to that of its row.
    pub fn add_to(&mut self, values: &Values, rows: &mut [Digest]) {
        self.fold(values, rows, cells::accumulate);
    }

    /// Calls `take` with each row whose cell is not null, and that cell's digest.
    pub fn fold<T>(&mut self, values: &Values, rows: &mut [T], take: impl Fn(&mut T, Digest)) {
        assert_eq!(values.rows(), rows.len(), "each row has one digest");
        match values {
            Values::Plain(array) => cells::fold(array, &self.field.ty, self.seed, rows, take),
            Values::Coded { dictionary, codes } => {
                let known = self.dictionary.take().filter(|(known, _)| Arc::ptr_eq(known, dictionary));
                let known =
                    known.unwrap_or_else(|| (dictionary.clone(), cells::of(dictionary, &self.field.ty, self.seed)));
                let entries = self.dictionary.insert(known).1.as_slice();
                Target::new(rows, codes.nulls(), take).by_value(codes.values(), |code| entries[code as usize]);
            }
        }
    }
}

/// Digests batches of whole rows.
pub struct RowDigester(Vec<ColumnDigester>);

impl RowDigester {
    pub fn new(fields: &[Field]) -> Self {
        Self(fields.iter().map(ColumnDigester::new).collect())
    }

    /// The digest of each row of a batch, whose columns are the fields in their order.
    pub fn of(&mut self, columns: &[Values], rows: usize) -> Vec<Digest> {
        assert_eq!(columns.len(), self.0.len(), "each field has one column");
        let mut digests = vec![0; rows];
        for (digester, values) in self.0.iter_mut().zip(columns) {
            digester.add_to(values, &mut digests);
        }
        digests
    }
}

/// The digest of a bag of rows. It depends on how often each row occurs, and not on their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sum {
    pub rows: u64,
    pub digest: Digest,
}

impl Sum {
    /// Adds the rows that are in the mask, or all.
    pub fn add(&mut self, rows: &[Digest], live: Option<&BooleanBuffer>) {
        // Rows are sums of cells. Without a second hash, two rows could swap a column's values unnoticed.
        let add = |row: Digest| self.merge(Self { rows: 1, digest: Seed::ROW.nested(row) });
        match live {
            Some(live) => live.set_indices().map(|row| rows[row]).for_each(add),
            None => rows.iter().copied().for_each(add),
        }
    }

    #[inline]
    pub fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.digest = self.digest.wrapping_add(other.digest);
    }
}
