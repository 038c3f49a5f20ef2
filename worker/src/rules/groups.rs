//! The counts of a rule's `per` groups within one row group.

use arrow::buffer::BooleanBuffer;
use icegauge_common::Result;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::value::Value;
use icegauge_measure::partial::group_bytes;
use icegauge_scan::read::Values;

use super::scoping::Scope;
use crate::groups::Numbering;

/// How many items are in each of a scope's three masks, and how many of the last pass.
pub(super) type Sizes = [u64; 4];

pub(super) struct Groups {
    numbering: Numbering,
    values: Vec<Vec<Value>>,
    /// How many items each group has, live or not, and how many of them each mask leaves out.
    items: Vec<u64>,
    left_out: Vec<Sizes>,
    /// About what they take here, and then in a tally.
    pub bytes: u64,
}

impl Groups {
    pub(super) fn new(by: &[ColumnRef]) -> Self {
        let numbering = Numbering::new(by.iter().map(|column| column.ty().clone()).collect());
        Self { numbering, values: Vec::new(), items: Vec::new(), left_out: Vec::new(), bytes: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.values.len()
    }

    pub(super) fn count(&mut self, keys: &[Values], scope: &Scope, masks: [&Option<BooleanBuffer>; 4]) -> Result<()> {
        let (numbers, first_rows) = self.numbering.number(keys, keys[0].rows())?;
        for row in first_rows {
            let values: Vec<Value> =
                keys.iter().zip(&self.numbering.types).map(|(key, ty)| key.value(row as usize, ty)).collect();
            self.bytes += 2 * group_bytes(values.iter().map(key_bytes).sum(), values.len());
            self.values.push(values);
        }
        self.items.resize(self.values.len(), 0);
        self.left_out.resize(self.values.len(), Sizes::default());
        let number = |item: usize| numbers[scope.row(item)] as usize;
        (0..scope.length).for_each(|item| self.items[number(item)] += 1);
        for (index, mask) in masks.into_iter().enumerate().filter_map(|(index, mask)| Some((index, mask.as_ref()?))) {
            (!mask).set_indices().for_each(|item| self.left_out[number(item)][index] += 1);
        }
        Ok(())
    }

    /// The groups that have live items.
    pub(super) fn sizes(self) -> impl Iterator<Item = (Vec<Value>, Sizes)> {
        let sizes = self.items.into_iter().zip(self.left_out).map(|(items, out)| out.map(|out| items - out));
        self.values.into_iter().zip(sizes).filter(|(_, sizes)| sizes[0] > 0)
    }
}

fn key_bytes(value: &Value) -> usize {
    match value {
        Value::Text(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        _ => 16,
    }
}
