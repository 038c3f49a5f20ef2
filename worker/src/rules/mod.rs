//! Row rules. Each verdict is a bit mask over a batch, and a test of one column runs once for each dictionary entry.

mod computed;
mod expression;
mod groups;
mod judge;
mod limits;
mod pattern;
mod predicate;
mod scoping;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use icegauge_common::Result;
use icegauge_scan::bits::mask_where;

pub(crate) use self::expression::Expression;
pub(crate) use self::judge::Judge;
pub(crate) use self::predicate::lengths;
pub(crate) use self::scoping::{Prepared, Scope, Scoping};

/// What was computed for the entries of the dictionary that was met last.
pub(crate) struct Memo<T>(Option<(ArrayRef, T)>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Memo<T> {
    pub(crate) fn get(&mut self, dictionary: &ArrayRef, compute: impl FnOnce() -> Result<T>) -> Result<&T> {
        let known = match self.0.take().filter(|(known, _)| Arc::ptr_eq(known, dictionary)) {
            Some(known) => known,
            None => (dictionary.clone(), compute()?),
        };
        Ok(&self.0.insert(known).1)
    }
}

/// A bit for each entry of a dictionary, ready to be looked up by code.
pub(crate) enum Lookup {
    Same(bool),
    /// A byte can index it without a check.
    Few(Box<[bool; 256]>),
    Many(Vec<bool>),
}

impl Lookup {
    fn new(bits: &BooleanBuffer) -> Self {
        match bits.count_set_bits() {
            0 => Self::Same(false),
            set if set == bits.len() => Self::Same(true),
            _ if bits.len() <= 256 => Self::Few(Box::new(std::array::from_fn(|at| at < bits.len() && bits.value(at)))),
            _ => Self::Many(bits.iter().collect()),
        }
    }

    fn gather(&self, codes: &[u32]) -> BooleanBuffer {
        match self {
            Self::Same(true) => BooleanBuffer::new_set(codes.len()),
            Self::Same(false) => BooleanBuffer::new_unset(codes.len()),
            Self::Few(bits) => mask_where(codes, |code| bits[usize::from(*code as u8)]),
            Self::Many(bits) => mask_where(codes, |code| bits[*code as usize]),
        }
    }
}

pub(crate) fn is_true(truth: &BooleanArray) -> BooleanBuffer {
    truth.nulls().map_or_else(|| truth.values().clone(), |valid| truth.values() & valid.inner())
}

/// Both masks, where no mask means all.
pub(crate) fn both(a: Option<BooleanBuffer>, b: Option<&BooleanBuffer>) -> Option<BooleanBuffer> {
    match (a, b) {
        (Some(a), Some(b)) => Some(&a & b),
        (a, b) => a.or_else(|| b.cloned()),
    }
}
