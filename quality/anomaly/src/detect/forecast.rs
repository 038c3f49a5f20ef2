//! Several simple forecasts of one series, each with a record of its own errors. All rest on medians.

use std::collections::VecDeque;

use super::seasons::Seasons;

/// How many errors a forecast keeps, and how many it needs.
const ERRORS: usize = 90;
const LEAST_ERRORS: usize = 4;
/// The 97th percentile of the absolute value of a standard normal variable, and the inverse of its mean.
pub(super) const NORMAL_97: f64 = 2.17;
const PER_MEAN: f64 = 1.25;
/// The level, the trend, and one for each cycle.
pub(super) const METHODS: usize = 5;
/// The hours of the week are favoured, since the hours of the day do better on all but a few of them.
const HANDICAPS: [f64; METHODS] = [1.0, 1.0, 1.0, 1.0, 0.6];
/// Over how many periods the methods are compared.
const SCORED: f64 = 60.0;

pub(super) type Forecasts = [Option<f64>; METHODS];

/// The last `N` numbers.
#[derive(Clone, Copy)]
pub(super) struct Recent<const N: usize> {
    values: [f64; N],
    count: usize,
}

#[derive(Clone, Default)]
pub(super) struct Errors {
    sizes: VecDeque<f64>,
    sum: f64,
    /// The mean of all errors, with those of anomalies cut short, and how many it counts.
    score: f64,
    scored: f64,
}

#[derive(Clone, Default)]
pub(super) struct Forecaster {
    level: Recent<14>,
    /// The last value with its period, and how far the last values moved in a period.
    last: Option<(f64, usize)>,
    steps: Recent<7>,
    cycles: [Cycle; 3],
    pub errors: [Errors; METHODS],
}

#[derive(Clone, Default)]
struct Cycle {
    /// The last values at each place in it.
    places: Vec<Recent<5>>,
    /// How far the last values lay from those, which follows a trend.
    offsets: Recent<5>,
}

impl<const N: usize> Default for Recent<N> {
    fn default() -> Self {
        Self { values: [0.0; N], count: 0 }
    }
}

impl<const N: usize> Recent<N> {
    pub(super) fn push(&mut self, value: f64) {
        self.values[self.count % N] = value;
        self.count += 1;
    }

    pub(super) fn values(&self) -> &[f64] {
        &self.values[..self.count.min(N)]
    }

    pub(super) fn median(&self) -> Option<f64> {
        let mut values = self.values;
        median(&mut values[..self.count.min(N)])
    }

    fn shift(&mut self, amount: f64) {
        self.values.iter_mut().for_each(|value| *value += amount);
    }
}

pub(crate) fn median(values: &mut [f64]) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

impl Errors {
    pub(super) fn len(&self) -> usize {
        self.sizes.len()
    }

    /// Their standard deviation if they were normal, by their mean. It is quick, and never above [`Self::deviation`].
    pub(super) fn least_deviation(&self) -> f64 {
        PER_MEAN * self.sum.max(0.0) / self.len() as f64
    }

    /// By their 97th percentile, which allows for a long tail.
    pub(super) fn deviation(&self) -> f64 {
        let mut sizes: Vec<f64> = self.sizes.iter().copied().collect();
        // After three weeks, no season can account for an error that stands alone.
        let rank = (sizes.len() * 97 / 100).min(sizes.len() - if sizes.len() >= 21 { 2 } else { 1 });
        (*sizes.select_nth_unstable_by(rank, f64::total_cmp).1 / NORMAL_97).max(self.least_deviation())
    }

    fn push(&mut self, size: f64) {
        self.sizes.push_back(size);
        self.sum += size;
        if self.sizes.len() > ERRORS
            && let Some(oldest) = self.sizes.pop_front()
        {
            // Taking a huge one away would leave only its rounding.
            self.sum = if oldest > self.sum / 2.0 { self.sizes.iter().sum() } else { self.sum - oldest };
        }
    }
}

impl Forecaster {
    pub(super) fn forecasts(&self, at: usize, seasons: &Seasons) -> Forecasts {
        let trend = self.last.zip(self.steps.median()).map(|((last, then), step)| last + step * (at - then) as f64);
        let [a, b, c] = std::array::from_fn(|index| {
            let cycle: &Cycle = &self.cycles[index];
            let offset = cycle.offsets.median().filter(|_| cycle.offsets.count >= 3);
            Some(cycle.usual(seasons.keys[index]?)? + offset.unwrap_or(0.0))
        });
        [self.level.median(), trend, a, b, c]
    }

    /// The method that has erred least, with a margin for those that have seldom been tried.
    pub(super) fn best(&self, forecasts: &Forecasts) -> Option<(usize, f64)> {
        let cost = |method: usize| {
            let errors = &self.errors[method];
            errors.score * HANDICAPS[method] * (1.0 + 3.0 / errors.len() as f64)
        };
        let tried = (0..METHODS).filter(|method| self.errors[*method].len() >= LEAST_ERRORS);
        tried.filter_map(|method| Some((method, forecasts[method]?))).min_by(|a, b| cost(a.0).total_cmp(&cost(b.0)))
    }

    /// Whether the period has a place in a cycle that no earlier one had.
    pub(super) fn is_unseen(forecasts: &Forecasts, seasons: &Seasons) -> bool {
        seasons.keys.iter().zip(&forecasts[2..]).any(|(key, forecast)| key.is_some() && forecast.is_none())
    }

    /// No error counts for more than `most`.
    pub(super) fn score(&mut self, value: f64, forecasts: &Forecasts, most: f64) {
        let span = SCORED.max(2.0 * self.cycles[2].places.len() as f64);
        for (errors, forecast) in self.errors.iter_mut().zip(forecasts) {
            let Some(forecast) = forecast else { continue };
            errors.scored = span.min(errors.scored + 1.0);
            errors.score += ((value - forecast).abs().min(most) - errors.score) / errors.scored;
        }
    }

    pub(super) fn learn_errors(&mut self, value: f64, forecasts: &Forecasts) {
        for (errors, forecast) in self.errors.iter_mut().zip(forecasts) {
            forecast.iter().for_each(|forecast| errors.push((value - forecast).abs()));
        }
    }

    pub(super) fn learn_value(&mut self, value: f64, at: usize, seasons: &Seasons) {
        self.level.push(value);
        if let Some((last, then)) = self.last.replace((value, at)).filter(|(_, then)| *then < at) {
            self.steps.push((value - last) / (at - then) as f64);
        }
        for (cycle, key) in self.cycles.iter_mut().zip(seasons.keys) {
            let Some(key) = key else { continue };
            cycle.usual(key).into_iter().for_each(|usual| cycle.offsets.push(value - usual));
            cycle.places.resize(cycle.places.len().max(usize::from(key) + 1), Recent::default());
            cycle.places[usize::from(key)].push(value);
        }
    }

    /// Moves each method to a new level, by the error that it has been making.
    pub(super) fn shift(&mut self, amounts: [f64; METHODS]) {
        self.level.shift(amounts[0]);
        self.last = self.last.map(|(last, then)| (last + amounts[1], then));
        for (cycle, amount) in self.cycles.iter_mut().zip(&amounts[2..]) {
            cycle.places.iter_mut().for_each(|place| place.shift(*amount));
        }
    }
}

impl Cycle {
    fn usual(&self, key: u16) -> Option<f64> {
        self.places.get(usize::from(key))?.median()
    }
}
