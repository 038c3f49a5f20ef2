//! The profiles of a table that is too wide for memory. As many as fit are made in the one pass, and the others in
//! waves after it. Of those only the figures are kept, so they are never stored for later scans.

use std::collections::HashSet;

use icegauge_measure::measurement::{Kind, Measurement};
use icegauge_measure::partial::State;
use icegauge_profile::Profile;

use crate::bind::Need;
use crate::run::{Indices, Run};

/// Takes the profiles that do not fit out of the one pass, and gives the waves in which to make them.
pub(crate) fn defer(run: &Run, memory: u64) -> Vec<Indices> {
    let measurements = &run.bound.measurements;
    let rows = Some(run.plan.rows_expected()).filter(|rows| *rows > 0 || run.plan.table.snapshot.is_none());
    let bytes = |measurement: &Measurement| match measurement.kind {
        Kind::Rule(_) | Kind::Periods(_) => 0,
        Kind::Profile => {
            Profile::most_bytes(measurement.columns[0].ty(), rows.filter(|_| !measurement.counts_elements()))
        }
    };
    // A profile may be in the totals and in tasks at once. Those of the one pass stay while the waves are made.
    if measurements.iter().map(bytes).sum::<u64>() <= memory / 4 {
        return Vec::new();
    }
    let judged = run.bound.rules.iter().filter_map(|rule| match rule.need {
        Need::Measurement(index) => Some(index),
        _ => None,
    });
    let judged: HashSet<usize> = judged.collect();
    let mut waves = vec![Indices::new()];
    let mut filled: u64 = judged.iter().map(|index| bytes(&measurements[*index])).sum();
    for (index, measurement) in measurements
        .iter()
        .enumerate()
        .filter(|(index, measurement)| measurement.kind == Kind::Profile && !judged.contains(index))
    {
        let room = if waves.len() == 1 { memory / 8 } else { memory / 4 };
        if filled > 0 && filled + bytes(measurement) > room {
            waves.push(Indices::new());
            filled = 0;
        }
        filled += bytes(measurement);
        waves.last_mut().into_iter().for_each(|wave| _ = wave.insert(index));
    }
    let deferred = waves.split_off(1);
    run.totals.lock().deferred = deferred.iter().flatten().copied().collect();
    deferred
}

/// Keeps the figures of a finished wave, and frees its profiles.
pub(crate) fn condense(run: &Run, wave: &Indices) {
    let mut totals = run.totals.lock();
    for index in wave {
        // A state that has failed is never stored.
        let gone = State::Failed("only its figures were kept".into());
        if let State::Profile(profile) = std::mem::replace(&mut totals.partial.states[*index], gone) {
            totals.figures.insert(*index, profile.figures(run.bound.measurements[*index].columns[0].ty()));
        }
    }
}
