//! The columns among which segments are sought.

use std::collections::HashMap;

use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::{ColumnReport, Figures};
use icegauge_common::schema::FieldId;
use icegauge_measure::explain::{Dimension, MOST_PAIRED_VALUES, MOST_VALUES};
use icegauge_measure::measurement::Measurement;
use icegauge_scan::plan::Plan;
use itertools::Itertools;

use crate::bind::Redaction;

/// The columns of a row group are decoded together, and each holds some pages on each thread.
const MEMORY_FOR_A_COLUMN: u64 = 8 << 20;
const COLUMNS: (usize, usize) = (32, 1000);
/// Each pair costs about a nanosecond for each row, so the more rows, the fewer columns are paired.
const PAIRS_TIMES_ROWS: u64 = 4_000_000_000;
const PAIRED_COLUMNS: (usize, usize) = (24, 100);

/// With a note for each limit that left columns out. `profiled` tells, where there is a profile, which are of no use.
pub(super) fn choose(
    plan: &Plan,
    redaction: &Redaction,
    measurements: &[&Measurement],
    profiled: &[ColumnReport],
    memory: u64,
) -> (Vec<Dimension>, Vec<String>) {
    let profiles: HashMap<FieldId, &Figures> =
        profiled.iter().filter_map(|column| Some((column.field_id, column.profile.as_ref()?))).collect();
    let columns = plan.table.schema.columns();
    let plain = columns.iter().filter(|column| column.ty().is_ordered() && !column.is_element()).map(ColumnRef::new);
    let others = plain.filter(|column| {
        !redaction.touches([&column.root]) && !measurements.iter().all(|measurement| is_own(measurement, column))
    });
    let useful = others.filter_map(|column| {
        let figures = profiles.get(&column.column().field().id).copied();
        dimension(column, figures)
    });
    // Those with few values make the likeliest segments, and cost least.
    let mut all: Vec<Dimension> = useful.sorted_by_key(|(_, values)| *values).map(|(dimension, _)| dimension).collect();

    let mut notes = Vec::new();
    let most = ((memory / MEMORY_FOR_A_COLUMN) as usize).clamp(COLUMNS.0, COLUMNS.1);
    if all.len() > most {
        notes.push(format!("Segments were sought among {most} of {} columns.", all.len()));
        all.truncate(most);
    }
    let most = (2 * PAIRS_TIMES_ROWS / plan.rows_expected().max(1)).isqrt() as usize;
    let most = most.clamp(PAIRED_COLUMNS.0, PAIRED_COLUMNS.1);
    let paired = all.iter().filter(|dimension| dimension.is_paired).count();
    if paired > most {
        notes.push(format!("Segments of two conditions were sought among {most} of {paired} columns."));
        all.iter_mut().filter(|it| it.is_paired).skip(most).for_each(|dimension| dimension.is_paired = false);
    }
    all.sort_by_key(|dimension| dimension.column.column().field().id);
    (all, notes)
}

/// Whether the rule tests this column, a struct that holds it, or a value that is computed from either.
pub(super) fn is_own(measurement: &Measurement, column: &ColumnRef) -> bool {
    let ids = column.column().ids();
    measurement.columns.iter().any(|own| match &own.computed {
        Some(sql) => sql.columns.iter().any(|root| root.id == column.root.id),
        None => ids.contains(&own.column().field().id),
    })
}

/// With about how many values it has, unless it cannot tell any rows apart.
fn dimension(column: ColumnRef, figures: Option<&Figures>) -> Option<(Dimension, u64)> {
    let unknown = Dimension { column, is_full: false, is_paired: true };
    let Some((figures, distinct)) = figures.and_then(|figures| Some((figures, figures.distinct?))) else {
        return Some((unknown, MOST_PAIRED_VALUES as u64));
    };
    // A profile counts a timestamp's instants and not its days. Its count may be an estimate.
    let values = if unknown.is_by_day() { distinct.min(MOST_PAIRED_VALUES as u64) } else { distinct };
    let is_surely_over = |limit: usize| values > (limit + limit / 10) as u64;
    let (is_full, has_nulls) = (is_surely_over(MOST_VALUES), figures.nulls > 0);
    let is_useful = if has_nulls { figures.nulls < figures.count } else { values > 1 && !is_full };
    let is_paired = has_nulls || !is_surely_over(MOST_PAIRED_VALUES);
    is_useful.then_some((Dimension { is_full, is_paired, ..unknown }, values))
}
