//! The detector for a figure that each run of a rule measures once.

use chrono::{DateTime, Utc};
use icegauge_common::anomalies::Band;

use super::{Detector, Sample, Scale, Seasons, Side, Strictness};

/// The chance that is allowed for a false alarm.
const CHANCE: f64 = 0.002;

#[derive(Clone, Copy, Debug)]
pub struct RunFigure {
    pub figure: f64,
    /// Of the snapshot that it was measured on.
    pub time: Option<DateTime<Utc>>,
}

/// The band of the last figure, if there are `least` before it. `is_count` says that they are counts.
pub fn band_of_last(figures: &[RunFigure], is_count: bool, least: usize) -> Option<Band> {
    let seasons = Seasons::of_commits(&figures.iter().map(|run| run.time).collect::<Vec<_>>());
    let sample = |(at, run): (usize, &RunFigure)| Sample { at, value: run.figure, noise: 0.0 };
    let samples: Vec<Sample> = figures.iter().enumerate().map(sample).collect();
    let detector = Detector {
        scale: if is_count { Scale::Rows } else { Scale::Linear(0.0) },
        side: Side::Both,
        strictness: Strictness::new(CHANCE),
        least_history: least,
        seasons: &seasons,
    };
    detector.judge(&samples, figures.len().checked_sub(1)?..figures.len()).last()?.band
}
