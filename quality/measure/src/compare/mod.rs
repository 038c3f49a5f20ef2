//! The tasks of a comparison of rows.
//!
//! The rows of the two sides meet in buckets as digests, by a [`Pairing`], and what differs comes back as positions in
//! [`Compared`]. Each [`CompareTask`] reads some rows of one side, before or after that.

mod compared;
mod key_filter;
mod margin;

use std::sync::Arc;

use icegauge_common::column_ref::ColumnRef;
use icegauge_common::schema::{Field, Type};
use icegauge_scan::split::Slice;
use serde::{Deserialize, Serialize};

pub use self::compared::{Cell, ColumnChanges, Compared, KeyBounds, MAX_EXAMPLES, Place};
pub use self::key_filter::KeyFilter;
pub use self::margin::{Margin, Tolerance};
use crate::keys::{Collection, Misses};
use crate::measurement::{Kind, Measurement, RowRule, Test};
use crate::task::FailedRows;

/// The indices of the two sides, in all that comes in pairs.
pub const OLD: usize = 0;
pub const NEW: usize = 1;

/// One side of a column that is compared.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Operand {
    /// The members of its structs have the same names on both sides.
    pub column: ColumnRef,
    /// The type that it takes on before it is digested, where its own has other digests than the other side's.
    pub converted: Option<Type>,
    pub margin: Option<Margin>,
    /// Whether its values must stay on the worker.
    pub is_redacted: bool,
}

/// How the rows of two sides pair off.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pairing {
    /// Each side's columns, those of the key first.
    pub operands: [Vec<Operand>; 2],
    pub key_columns: usize,
    pub method: Method,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Method {
    /// All the columns are the key, and equal rows pair off.
    Bags,
    /// A row is its key and the sums of its other columns' digests. Of the rows that the sides share, only those whose
    /// keys pass the filter take part.
    Sums(Option<KeyFilter>),
    /// A row is its key, which is known to occur once on each side, and a word for each other column.
    Cells {
        /// The index of the first of these columns among all that are not of the key.
        first: usize,
        /// Whether it is still open if the rows count as changed, since a margin may cover all that differs.
        decides: bool,
    },
}

/// Whose rows a collection has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Side(usize),
    /// They lie in files that both sides have. Only their keys are read, as the new side has them.
    Shared,
}

impl Role {
    /// A pairing has its own columns, so the measurement of its collection tells no more than the role.
    pub fn measurement(self) -> Measurement {
        let test = if self == Self::Shared { Test::Anything } else { Test::NotListed };
        let kind = Kind::Rule(Box::new(RowRule::new(test)));
        Measurement { kind, ..Measurement::profile(ColumnRef::top_level(Field::optional(0, "", Type::Unknown))) }
    }

    pub fn of(collection: &Collection) -> Self {
        match collection.measurement.rule() {
            Some(rule) if rule.test == Test::Anything => Self::Shared,
            _ => Self::Side(collection.is_judged.into()),
        }
    }
}

/// A task of a comparison that is no step of the meeting of its keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CompareTask {
    pub slice: Slice,
    /// The rows that it is about, if not all.
    pub only: Option<Arc<Misses>>,
    pub step: Step,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    /// Counts the live rows.
    Count,
    /// Counts the rows that the manifests claim, less those that are deleted by position. It opens no data file.
    CountByDeletes,
    /// Finds the bounds of the key's columns, and adds each key to a filter of so many words, if any.
    Survey { key: Vec<Operand>, filter_words: Option<usize> },
    /// Returns each row's cells.
    Fetch(Vec<Operand>),
    /// Sends whole rows. A column that the side lacks is `None`, and comes as nulls.
    Send { columns: Vec<Option<Field>>, layout: Layout },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Layout {
    /// These columns, the last of which holds the word.
    Changed(Vec<Field>, String),
    /// The failed rows of the rule of this name.
    Failed(FailedRows, String),
}
