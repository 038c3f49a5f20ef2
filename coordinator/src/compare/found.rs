//! The result of a comparison: as it may be stored, as a report has it, and as whole rows.

use std::cmp::Reverse;

use icegauge_common::Result;
use icegauge_common::changes::{ChangeCounts, ChangedRow, Changes, RowChange};
use icegauge_common::schema::Field;
use icegauge_measure::compare::{Layout, NEW, OLD, Step};
use icegauge_measure::keys::Misses;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::examples::{Example, Row};
use super::search::{Differences, Sides};
use super::tasks::{Tasks, narrowed};
use crate::spool::Spool;

#[derive(Serialize, Deserialize)]
pub(super) struct Found {
    same: u64,
    added: u64,
    removed: u64,
    changed: u64,
    duplicate_keys: u64,
    /// Most first, each by its index among the columns that are not of the key.
    columns: Vec<(usize, u64)>,
    pub examples: Vec<Example>,
}

impl Sides {
    pub(super) async fn found(&self, tasks: Tasks<'_>, differences: &Differences) -> Result<Found> {
        let compared = &differences.compared;
        let columns = compared.columns.iter().map(|(column, changes)| (*column, changes.rows));
        let columns: Vec<(usize, u64)> = columns.sorted_by_key(|(_, rows)| Reverse(*rows)).collect();
        let ranked: Vec<usize> = columns.iter().map(|(column, _)| *column).collect();
        Ok(Found {
            same: compared.same,
            added: compared.unpaired[NEW].count(),
            removed: compared.unpaired[OLD].count(),
            changed: compared.changed[NEW].count(),
            duplicate_keys: compared.duplicate_keys,
            examples: self.examples(tasks, differences, &ranked).await?,
            columns,
        })
    }

    /// Without its examples.
    pub(super) fn changes(&self, found: &Found) -> Changes {
        let (key, others) = self.columns.names.split_at(self.columns.key_columns);
        let Found { same, added, removed, changed, duplicate_keys, .. } = *found;
        let columns = found.columns.iter().map(|(column, rows)| (others[*column].clone(), (*rows).into())).collect();
        let old = &self.plans[OLD].table;
        Changes {
            counts: ChangeCounts { same, added, removed, changed, columns, duplicate_keys },
            from: old.table.info(&old.name, old.snapshot.as_ref()),
            key: key.to_vec(),
            tolerance: self.tolerance.clone(),
            schema: self.columns.schema.clone(),
            examples: Vec::new(),
        }
    }

    pub(super) fn changed_row(&self, Example { change, sides }: &Example) -> ChangedRow {
        let side = if *change == RowChange::Removed { OLD } else { NEW };
        let mut shown = [OLD, NEW].map(|side| sides[side].as_ref().map(|row| self.shown(side, row)));
        let key = shown[side].as_mut().map(|(key, _)| std::mem::take(key)).unwrap_or_default();
        let operands = sides[side].iter().flat_map(|row| &row.values).map(|(operand, _)| *operand);
        let redacted = operands.filter(|operand| self.columns.operands[side][*operand].is_redacted);
        let redacted = redacted.map(|operand| self.columns.names[operand].clone()).collect();
        let [before, after] = shown.map(|shown| shown.map(|(_, values)| values));
        ChangedRow { change: *change, key, before, after, redacted }
    }

    /// A row's key and its other values, less those that are redacted.
    pub(super) fn shown(&self, side: usize, row: &Row) -> (Map<String, Json>, Map<String, Json>) {
        let (mut key, mut values) = (Map::new(), Map::new());
        for (index, value) in &row.values {
            let operand = &self.columns.operands[side][*index];
            if !operand.is_redacted {
                let part = if *index < self.columns.key_columns { &mut key } else { &mut values };
                part.insert(self.columns.names[*index].clone(), value.to_json(operand.column.ty()));
            }
        }
        (key, values)
    }
}

impl Differences {
    /// Reads some rows of a side in these columns.
    pub(super) async fn rows(
        &self,
        tasks: Tasks<'_>,
        side: usize,
        rows: Misses,
        columns: Vec<Option<Field>>,
        layout: Layout,
    ) -> Result<Vec<Spool>> {
        Ok(tasks.step(&narrowed(&self.inputs[side], rows), Step::Send { columns, layout }).await?.1)
    }
}
