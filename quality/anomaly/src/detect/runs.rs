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

/// The band of the last figure, if there are `least` before it.
pub fn band_of_last(figures: &[RunFigure], least: usize) -> Option<Band> {
    let seasons = Seasons::of_commits(&figures.iter().map(|run| run.time).collect::<Vec<_>>());
    let sample = |(at, run): (usize, &RunFigure)| Sample { at, value: run.figure, noise: 0.0 };
    let samples: Vec<Sample> = figures.iter().enumerate().map(sample).collect();
    let detector = Detector {
        scale: Scale::Linear(0.0),
        side: Side::Both,
        strictness: Strictness::new(CHANCE),
        least_history: least,
        seasons: &seasons,
    };
    detector.judge(&samples, figures.len().checked_sub(1)?..figures.len()).last()?.band
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_usual(past: &[f64], figure: f64) -> bool {
        let figures: Vec<RunFigure> =
            past.iter().chain([&figure]).map(|it| RunFigure { figure: *it, time: None }).collect();
        band_of_last(&figures, 5).is_some_and(|band| (band.low..=band.high).contains(&figure))
    }

    #[test]
    fn one_wild_figure_does_not_widen_what_is_usual() {
        let past = [100.0, 103.0, 98.0, 5000.0, 101.0, 97.0];
        assert_eq!([105.0, 93.0, 150.0, 0.0].map(|figure| is_usual(&past, figure)), [true, true, false, false]);
    }

    #[test]
    fn steady_growth_is_usual() {
        let grown: Vec<f64> = (1..=40).map(|day| f64::from(day) * 1000.0).collect();
        assert!((5..40).all(|day| is_usual(&grown[..day], grown[day])));
        assert!(!is_usual(&grown, 80_000.0));
    }

    #[test]
    fn figures_that_never_moved_allow_a_little() {
        assert_eq!([1005.0, 1050.0].map(|figure| is_usual(&[1000.0; 9], figure)), [true, false]);
        assert!(!is_usual(&[0.0; 9], 1.0));
    }

    #[test]
    fn a_quiet_saturday_is_usual_and_a_quiet_tuesday_is_not() {
        let days: Vec<f64> =
            (0..57).map(|day| if day % 7 == 5 { 300.0 } else { 1000.0 } + f64::from(day * 7 % 11)).collect();
        assert!((7..57).all(|day| is_usual(&days[..day], days[day])));
        assert!(!is_usual(&days, 300.0));
    }
}
