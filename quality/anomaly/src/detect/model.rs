//! What has been learnt of a series, and the band that follows from it.

use super::forecast::{Forecaster, Forecasts, NORMAL_97, Recent};
use super::scale::Trials;
use super::{Detector, Sample, Scale, Side};

/// A band reaches at least this many times the 97th percentile of past errors.
const MARGIN: f64 = 2.7;

#[derive(Clone, Default)]
pub(super) struct Model {
    pub forecaster: Forecaster,
    pub noise: Recent<7>,
    pub trials: Trials,
    pub learnt: usize,
}

/// A band on the figure's scale.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub forecast: f64,
    pub low: f64,
    pub high: f64,
    /// What the forecast's mean error alone allows.
    pub least_reach: f64,
}

impl Limits {
    pub(super) fn holds(&self, value: f64, side: Side) -> bool {
        (value >= self.low || side == Side::High) && (value <= self.high || side == Side::Low)
    }

    pub(super) fn reach(&self, value: f64) -> f64 {
        if value > self.forecast { self.high - self.forecast } else { self.forecast - self.low }
    }

    /// Widens it to take in a band of the same reach around another centre.
    pub(super) fn allow(&mut self, centre: f64, [below, above]: [f64; 2]) {
        (self.low, self.high) = (self.low.min(centre - below), self.high.max(centre + above));
    }
}

impl Model {
    /// Unless `is_exact`, a band that already holds the sample is not worked out further.
    pub(super) fn limits(
        &self,
        detector: &Detector,
        sample: &Sample,
        forecasts: &Forecasts,
        is_exact: bool,
    ) -> Option<Limits> {
        let Detector { scale, strictness, .. } = *detector;
        let (method, forecast) = self.forecaster.best(forecasts).filter(|_| self.learnt >= detector.least_history)?;
        let (errors, forecast) = (&self.forecaster.errors[method], scale.possible(forecast));
        let least_reach = errors.least_deviation() * MARGIN * NORMAL_97;
        let around =
            |[below, above]: [f64; 2]| Limits { forecast, low: forecast - below, high: forecast + above, least_reach };
        if !is_exact && (scale.forward(sample.value) - forecast).abs() <= least_reach {
            return Some(around([least_reach; 2]));
        }
        let (deviation, usual_noise) = (errors.deviation(), self.noise.median().unwrap_or(0.0));
        // Errors that are no larger than chance explains need fewer of them to be believed.
        let freedom = 0.7 * errors.len() as f64 + if deviation < 2.0 * usual_noise { 5.0 } else { 1.0 };
        let mut reach = deviation * scale.tail() * strictness.t(freedom).max(MARGIN * NORMAL_97);
        let mut sample = *sample;
        if scale == Scale::Share {
            reach *= (sample.noise / usual_noise).max(1.0);
        } else {
            sample.noise = sample.noise.max(usual_noise);
        }
        Some(around(scale.least_reach(forecast, &sample, self.trials, strictness).map(|least| least.max(reach))))
    }

    pub(super) fn learn_value(&mut self, detector: &Detector, sample: &Sample) {
        self.forecaster.learn_value(detector.scale.forward(sample.value), sample.at, detector.seasons_of(sample));
        self.noise.push(sample.noise);
        if detector.scale == Scale::Share {
            self.trials.add(sample);
        }
        self.learnt += 1;
    }
}
