//! A comparison of rows: for `diff --rows`, for `same_rows`, and for `--since` after files were rewritten.
//!
//! - `alignment` matches the fields of two schemas, and `columns` makes the key and the other operands of them.
//! - `search` finds the rows that differ, with the `tasks` that it needs. It leaves out the files that are `shared`.
//! - `examples` fetches a few of those rows, and `found` puts the result into a report's terms.
//! - `request` and `same_rows` are the command and the check.

mod alignment;
mod columns;
mod examples;
mod found;
mod request;
mod same_rows;
mod search;
mod shared;
mod tasks;

use std::sync::Arc;

use icegauge_common::Result;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::schema::Field;
use icegauge_measure::compare::{Method, NEW, OLD, Operand, Pairing, Role};
use icegauge_measure::keys::Misses;
use icegauge_scan::plan::Plan;
use icegauge_scan::split::Split;

pub(crate) use self::columns::Wishes;
pub(crate) use self::request::run;
pub(crate) use self::same_rows::{SameRows, Sameness};
pub(crate) use self::search::Sides;
use self::tasks::{Tasks, input};
use crate::run::Run;
use crate::{Coordinator, Job};

/// Some splits of a plan, and the columns by which their rows are compared.
pub(crate) struct Side {
    pub plan: Plan,
    pub splits: Vec<Split>,
    pub fields: Vec<Field>,
}

/// The live rows of `new` that no equal row of `old` pairs off. The same sides always give the same positions.
pub(crate) async fn unpaired(
    coordinator: &Coordinator,
    job: &Job,
    run: &Arc<Run>,
    old: Side,
    new: Side,
) -> Result<Misses> {
    let operand = |field: &Field| Operand {
        column: ColumnRef::top_level(field.clone()),
        converted: None,
        margin: None,
        is_redacted: true,
    };
    let operands = [&old, &new].map(|side| side.fields.iter().map(operand).collect());
    let pairing = Pairing { operands, key_columns: new.fields.len(), method: Method::Bags };
    let inputs = [input(&old.plan, old.splits, Role::Side(OLD)), input(&new.plan, new.splits, Role::Side(NEW))];
    let [_, added] = Tasks { coordinator, job, run }.meet(&inputs, pairing).await?.findings.compared.unpaired;
    Ok(added)
}
