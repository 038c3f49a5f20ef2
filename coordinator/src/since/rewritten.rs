//! Telling new rows from earlier ones in files that hold both.

use std::collections::HashMap;
use std::sync::Arc;

use icegauge_common::Result;
use icegauge_common::encoding::fingerprint;
use icegauge_measure::keys::Misses;
use icegauge_scan::plan::{Plan, Rewritten};
use icegauge_scan::split::Split;
use roaring::RoaringTreemap;

use crate::bind::Bound;
use crate::compare::{Side, unpaired};
use crate::run::{Reason, Run};
use crate::{Coordinator, Job};

/// The positions of the rows that no equal row of the old files pairs off, by the path of their file. The work counts as
/// the run's.
pub(super) async fn new_rows(
    coordinator: &Coordinator,
    job: &Job,
    run: &Run,
    Rewritten { old, new }: Rewritten,
) -> Result<HashMap<String, RoaringTreemap>> {
    let comparison = Run::new(run.request.clone(), run.now, new.clone(), run.redaction.clone(), Bound::default());
    let comparison = Arc::new(comparison);
    let (old_splits, new_splits) = futures::try_join!(old.all_splits(), new.all_splits())?;
    let part = job.part(old_splits.iter().chain(new_splits).map(Split::rows).fold(0, u64::saturating_add));
    let side = |plan: &Plan, splits: &[Split]| Side {
        plan: plan.clone(),
        splits: splits.to_vec(),
        fields: plan.table.schema.fields.clone(),
    };
    let found = unpaired(coordinator, &part, &comparison, side(&old, old_splits), side(&new, new_splits)).await?;

    let reason = if coordinator.state.is_some() { Reason::Rewritten } else { Reason::NoState };
    let mut totals = run.totals.lock();
    totals.count_work_of(&comparison.totals.lock());
    totals.note(old_splits, reason);
    totals.note(new_splits, reason);
    Ok(by_path(found, new_splits))
}

pub(crate) fn by_path(found: Misses, splits: &[Split]) -> HashMap<String, RoaringTreemap> {
    let paths: HashMap<u128, &String> = splits.iter().map(|it| (fingerprint(&it.file.path), &it.file.path)).collect();
    let mut files = HashMap::<String, RoaringTreemap>::new();
    for (row_group, rows) in found.0 {
        let positions = files.entry(paths[&row_group.file].clone()).or_default();
        positions.extend(rows.into_iter().map(|row| row_group.first + u64::from(row)));
    }
    files
}
