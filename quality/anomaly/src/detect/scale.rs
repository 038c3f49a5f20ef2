//! Each kind of figure is forecast on a scale on which its noise is about even, and has a least reach of its own.

use std::f64::consts::PI;

/// Counts are taken to vary by their square root, or by this share of themselves where that is more.
const COUNT_SHARE: f64 = 0.1;
/// A smaller move of a mean is no news, however steady it has been.
const LEAST_MOVE: f64 = 0.02;
/// An event that is expected less often than this in a period is judged by its exact distribution.
const RARE: f64 = 10.0;
/// The chance that is allowed for the first sight of an event. It comes once in the life of a series.
const FIRST_SIGHT: f64 = 1e-3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scale {
    /// A count that may be steadier than chance would make it.
    Rows,
    Count,
    /// A count of things of which even one is news.
    Tally,
    Share,
    /// With the least move that counts.
    Linear(f64),
    Log,
    /// A standard deviation, with the size of the column's values.
    Spread(f64),
    /// A minimum or a maximum, with the size of the column's values.
    Extreme(f64),
}

/// One period's figure.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    /// The period's index in the timeline.
    pub at: usize,
    pub value: f64,
    /// Its standard error on its scale. A share's is one over the root of its sample's size.
    pub noise: f64,
}

/// How unlikely a figure must be to be reported.
#[derive(Clone, Copy)]
pub(crate) struct Strictness {
    chance: f64,
    /// The normal deviate that has this chance, on both sides together.
    pub z: f64,
}

/// The events and the trials of the shares that were learnt from.
#[derive(Clone, Copy, Default)]
pub(super) struct Trials {
    events: f64,
    all: f64,
}

impl Sample {
    pub(crate) fn share(at: usize, part: u64, whole: u64) -> Self {
        Self { at, value: part as f64 / whole as f64, noise: (whole as f64).sqrt().recip() }
    }

    fn trials(&self) -> f64 {
        self.noise.powi(-2).round()
    }
}

impl Strictness {
    pub(crate) fn new(chance: f64) -> Self {
        let log = -2.0 * (chance / 2.0).ln();
        Self { chance, z: (log - (2.0 * PI * (log - (2.0 * PI * log).ln())).ln()).sqrt() }
    }

    /// The same chance under Student's t, by Wallace's approximation.
    pub(super) fn t(self, freedom: f64) -> f64 {
        (freedom * (self.z.powi(2) * (freedom - 1.5) / (freedom - 1.0).powi(2)).exp_m1()).sqrt()
    }
}

impl Trials {
    pub(super) fn add(&mut self, sample: &Sample) {
        self.events += (sample.value * sample.trials()).round();
        self.all += sample.trials();
    }

    /// Whether a share has always been 0, or always 1.
    pub(super) fn is_constant(self) -> bool {
        self.events == 0.0 || self.events == self.all
    }

    /// The greatest share that a rare event may have in so many more trials, by the negative binomial distribution.
    /// One event is always allowed.
    fn rare_limit(self, events: f64, trials: f64, strictness: Strictness) -> Option<f64> {
        if events / self.all * trials >= RARE {
            return None;
        }
        let chance = if events < 0.5 { FIRST_SIGHT } else { strictness.chance };
        let part = trials / (trials + self.all);
        let mut exactly = (1.0 - part).powf(events + 1.0);
        let (mut count, mut more) = (0.0, 1.0 - exactly);
        while count < 1.0 || more > chance && count < trials {
            exactly *= part * (events + 1.0 + count) / (count + 1.0);
            count += 1.0;
            more -= exactly;
        }
        Some(((count + 0.5) / trials).min(1.0))
    }
}

impl Scale {
    /// A relative error of a large count, on its scale.
    pub(crate) fn count_noise(error: f64) -> f64 {
        error / COUNT_SHARE
    }

    pub(super) fn forward(self, value: f64) -> f64 {
        match self {
            Self::Rows | Self::Count | Self::Tally => 2.0 / COUNT_SHARE * (COUNT_SHARE * value.sqrt()).asinh(),
            Self::Share => 2.0 * value.sqrt().asin(),
            Self::Linear(_) => value.clamp(-1e300, 1e300),
            Self::Log => value.max(f64::MIN_POSITIVE).ln(),
            Self::Spread(size) => (value + size / 100.0).ln(),
            Self::Extreme(size) => (value / size).clamp(-1e300, 1e300).asinh(),
        }
    }

    pub(super) fn back(self, scaled: f64) -> f64 {
        let value = match self {
            Self::Rows | Self::Count | Self::Tally => {
                ((scaled.max(0.0) * COUNT_SHARE / 2.0).sinh() / COUNT_SHARE).powi(2)
            }
            Self::Share => (scaled.clamp(0.0, PI) / 2.0).sin().powi(2),
            Self::Linear(_) => scaled,
            Self::Log => scaled.exp(),
            Self::Spread(size) => (scaled.exp() - size / 100.0).max(0.0),
            Self::Extreme(size) => scaled.sinh() * size,
        };
        value.clamp(f64::MIN, f64::MAX)
    }

    /// A forecast that the figure can reach.
    pub(super) fn possible(self, scaled: f64) -> f64 {
        match self {
            Self::Rows | Self::Count | Self::Tally => scaled.max(0.0),
            Self::Share => scaled.clamp(0.0, PI),
            Self::Linear(_) | Self::Log | Self::Spread(_) | Self::Extreme(_) => scaled,
        }
    }

    /// By how much more than others it may stray, for the long tail of its errors.
    pub(super) fn tail(self) -> f64 {
        if matches!(self, Self::Spread(_) | Self::Extreme(_)) { 1.5 } else { 1.0 }
    }

    /// How far below and above the forecast chance alone may put a sample, whatever the past errors were.
    pub(super) fn least_reach(self, forecast: f64, sample: &Sample, past: Trials, strictness: Strictness) -> [f64; 2] {
        let by_chance = strictness.z * sample.noise;
        let reach = match self {
            // One row in a period that has none, or 3% of many.
            Self::Rows => (2.1 / (forecast * COUNT_SHARE / 2.0).cosh()).max(0.6),
            Self::Count => strictness.z * sample.noise.max(1.0),
            Self::Tally => 1.0,
            Self::Linear(least) => (1.2 * by_chance).max(LEAST_MOVE * forecast.abs()).max(least),
            Self::Log => (1.2 * by_chance).max(LEAST_MOVE),
            Self::Spread(_) => by_chance.max(0.4),
            Self::Extreme(_) => 0.7,
            Self::Share => {
                let (usual, share) = ((1.1 * by_chance).max(LEAST_MOVE), self.back(forecast));
                let limit = |events: f64, share: f64| {
                    past.rare_limit(events.max(share * past.all), sample.trials(), strictness)
                };
                let below = limit(past.all - past.events, 1.0 - share).map(|rest| forecast - self.forward(1.0 - rest));
                let above = limit(past.events, share).map(|most| self.forward(most) - forecast);
                return [below, above].map(|reach| reach.map_or(usual, |reach| reach.max(1e-9)));
            }
        };
        [reach; 2]
    }
}
