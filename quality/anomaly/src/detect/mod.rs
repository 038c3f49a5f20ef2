//! The band of each point of a series, from the points before it.
//!
//! A point is forecast by whichever method has erred least. Its band reaches well beyond that method's own past errors,
//! further where those are few, and never less far than chance alone would put a sample of its size. A point outside
//! it is not learnt from, unless it turns out to be a new level or a season.

mod forecast;
mod model;
mod runs;
mod scale;
mod seasons;

use std::collections::HashMap;
use std::ops::Range;

use icegauge_common::anomalies::Band;

pub(crate) use self::forecast::median;
use self::forecast::{Forecaster, Forecasts, Recent};
use self::model::{Limits, Model};
pub use self::runs::{RunFigure, band_of_last};
use self::scale::Trials;
pub(crate) use self::scale::{Sample, Scale, Strictness};
pub(crate) use self::seasons::Seasons;

/// How many earlier periods a figure needs.
pub(crate) const LEAST_HISTORY: usize = 7;
/// A change that lasts this many periods is the new level.
const LASTING: usize = 3;
/// For so many periods after that, a return to the old level is no news.
const RETURN_WITHIN: usize = 30;
/// A figure that was reported in so many of the last 16 periods has become noisier, and its errors are learnt.
const OFTEN: u32 = 4;

/// On which sides of its band a figure is news.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Side {
    Both,
    Low,
    High,
}

#[derive(Clone, Copy)]
pub(crate) struct Detector<'a> {
    pub scale: Scale,
    pub side: Side,
    pub strictness: Strictness,
    pub least_history: usize,
    /// Of each period of the timeline, or none for a figure that has no seasons.
    pub seasons: &'a [Seasons],
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Judged {
    pub outcome: Outcome,
    /// Of a point that is outside it, or that was to be drawn.
    pub band: Option<Band>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Outcome {
    /// There was too little history.
    #[default]
    Unjudged,
    Usual,
    Reported {
        /// How far it lies from its forecast, where 1 is the band's edge.
        strength: f64,
        /// Whether it is a share that had always been 0, or always 1.
        is_novel: bool,
    },
    /// It is outside its band as the one before was.
    Continued,
}

struct Replay<'a> {
    detector: Detector<'a>,
    model: Model,
    /// The points outside their bands since the last that was inside, each with its distance from its forecast.
    run: Vec<(Sample, f64, Forecasts)>,
    /// The model before the last lasting change, and the period of that.
    former: Option<(Model, usize)>,
    /// For each place in a cycle whose last point was outside its band: that point, and how many alike came in a row.
    odd: HashMap<(usize, u16), (f64, usize)>,
    /// How far the last edges of months lay from their forecasts: the certain ones, and all.
    edges: HashMap<(bool, u16), (Recent<3>, Recent<4>)>,
    /// A bit for each of the last periods that was reported.
    reports: u16,
}

impl<'a> Detector<'a> {
    fn seasons_of(&self, sample: &Sample) -> &'a Seasons {
        self.seasons.get(sample.at).unwrap_or(&Seasons::NONE)
    }

    /// One verdict for each sample. Those of the periods that are `drawn` have their bands.
    pub(crate) fn judge(self, samples: &[Sample], drawn: Range<usize>) -> Vec<Judged> {
        let mut replay = Replay {
            detector: self,
            model: Model::default(),
            run: Vec::new(),
            former: None,
            odd: HashMap::new(),
            edges: HashMap::new(),
            reports: 0,
        };
        let wild = self.wild_start(samples);
        let judge = |(index, sample): (usize, &Sample)| {
            if Some(index) == wild {
                replay.model.learnt += 1;
                return Judged::default();
            }
            replay.next(sample, drawn.contains(&sample.at))
        };
        samples.iter().enumerate().map(judge).collect()
    }

    /// One of the first samples that lies far from all the others, and would make any later one seem usual. A table's
    /// first period is often a part of one, or a backfill. Any other may be a weekend, and must lie much further.
    fn wild_start(self, samples: &[Sample]) -> Option<usize> {
        // An event that is merely rare is worth knowing of.
        let first = samples.get(..self.least_history).filter(|_| self.scale != Scale::Share)?;
        let values: Vec<f64> = first.iter().map(|sample| self.scale.forward(sample.value)).collect();
        let centre = median(&mut values.clone())?;
        let mut distances: Vec<(usize, f64)> = values.iter().map(|value| (value - centre).abs()).enumerate().collect();
        distances.sort_by(|a, b| b.1.total_cmp(&a.1));
        let [(index, furthest), (_, next), ..] = distances[..] else { return None };
        let is_manyfold = first[index].value.abs() > 10.0 * self.scale.back(centre).abs();
        (furthest > 5.0 * next && (index == 0 || is_manyfold)).then_some(index)
    }
}

impl Replay<'_> {
    fn next(&mut self, sample: &Sample, is_drawn: bool) -> Judged {
        let detector = self.detector;
        let (seasons, value) = (detector.seasons_of(sample), detector.scale.forward(sample.value));
        let is_exact = is_drawn || seasons.edge.is_some();
        self.return_to_former_level(sample, value);
        let forecasts = self.model.forecaster.forecasts(sample.at, seasons);
        self.reports <<= 1;
        let Some(plain) = self.model.limits(&detector, sample, &forecasts, is_exact) else {
            self.model.forecaster.score(value, &forecasts, f64::MAX);
            self.model.forecaster.learn_errors(value, &forecasts);
            self.model.learn_value(&detector, sample);
            return Judged::default();
        };
        let is_plain = plain.holds(value, Side::Both);
        let most =
            if (value - plain.forecast).abs() <= plain.least_reach { plain.least_reach } else { plain.reach(value) };
        self.model.forecaster.score(value, &forecasts, most.max(plain.least_reach));
        let mut limits = self.at_edge_of_month(plain, seasons, value);
        let is_seasonal = self.is_seasonal(&mut limits, seasons, value, is_plain);
        let is_usual = limits.holds(value, detector.side);
        let band = (is_drawn || !is_usual).then(|| self.band(&limits, sample));
        let is_unseen = Forecaster::is_unseen(&forecasts, seasons);
        let is_novel = detector.scale == Scale::Share && self.model.trials.is_constant();

        // What a month's edge accounts for is kept apart from the other days.
        if is_usual && !is_plain && !is_seasonal && seasons.edge.is_some() {
            self.run.clear();
            return Judged { outcome: Outcome::Usual, band };
        }
        if is_usual && !is_seasonal || self.reports.count_ones() >= OFTEN {
            self.model.forecaster.learn_errors(value, &forecasts);
        }
        if is_usual || is_unseen {
            self.model.learn_value(&detector, sample);
        }
        if is_usual {
            self.run.clear();
            return Judged { outcome: Outcome::Usual, band };
        }

        let distance = value - limits.forecast;
        let continues = self.run.first().is_some_and(|(_, first, _)| (0.0..2.0).contains(&(distance / first)));
        if !continues {
            self.run.clear();
            self.reports |= 1;
        }
        self.run.push((*sample, distance, forecasts));
        if self.run.len() >= LASTING && !is_unseen {
            self.accept_new_level();
        }
        let strength = (distance.abs() / limits.reach(value)).min(f64::MAX);
        Judged { outcome: if continues { Outcome::Continued } else { Outcome::Reported { strength, is_novel } }, band }
    }

    /// An edge may do what earlier ones did. If the last certain ones all stood out, a certain one must.
    fn at_edge_of_month(&mut self, plain: Limits, seasons: &Seasons, value: f64) -> Limits {
        let Some(edge) = seasons.edge else { return plain };
        let (certain, all) = self.edges.entry(edge.key).or_default();
        let reach = |offset: f64| {
            [plain.forecast - plain.low, plain.high - plain.forecast].map(|reach| reach + offset.abs() / 4.0)
        };
        let stands_out = |offset: &f64| !plain.holds(plain.forecast + offset, Side::Both);
        let mut limits = plain;
        if let Some(offset) = certain.median().filter(|_| edge.is_certain && certain.values().len() > 1)
            && certain.values().iter().all(|earlier| stands_out(earlier) && earlier * offset > 0.0)
        {
            let forecast = plain.forecast + offset;
            limits = Limits { forecast, low: forecast, high: forecast, ..plain };
            certain.values().iter().for_each(|offset| limits.allow(plain.forecast + offset, reach(*offset)));
        } else {
            // One odd edge among several usual ones was an anomaly.
            let odd: Vec<f64> = all.values().iter().copied().filter(stands_out).collect();
            if 2 * odd.len() >= all.values().len() {
                odd.iter().for_each(|offset| limits.allow(plain.forecast + offset, reach(*offset)));
            }
        }
        all.push(value - plain.forecast);
        if edge.is_certain {
            certain.push(value - plain.forecast);
        }
        limits
    }

    /// Whether the last periods at its place in a cycle were outside their bands just as it is. A young series needs
    /// one of them, and another two.
    fn is_seasonal(&mut self, limits: &mut Limits, seasons: &Seasons, value: f64, is_plain: bool) -> bool {
        let places = seasons.keys.iter().enumerate().filter_map(|(cycle, key)| Some((cycle, (*key)?)));
        if is_plain || limits.holds(value, self.detector.side) {
            if !self.odd.is_empty() {
                places.for_each(|place| _ = self.odd.remove(&place));
            }
            return false;
        }
        let needed = if self.model.learnt < 3 * LEAST_HISTORY { 1 } else { 2 };
        let reach = limits.reach(value).max((value - limits.forecast).abs() / 4.0);
        let mut is_seasonal = false;
        for place in places {
            let alike = self.odd.get(&place).filter(|(last, _)| (value - last).abs() <= reach).copied();
            if let Some((last, _)) = alike.filter(|(_, count)| *count >= needed && self.run.is_empty()) {
                limits.allow(last, [reach; 2]);
                is_seasonal = true;
            }
            self.odd.insert(place, (value, alike.map_or(1, |(_, count)| count + 1)));
        }
        is_seasonal
    }

    fn accept_new_level(&mut self) {
        let (detector, run) = (self.detector, std::mem::take(&mut self.run));
        self.former = Some((self.model.clone(), run[0].0.at));
        self.model.forecaster.shift(std::array::from_fn(|method| {
            let error = |(sample, _, forecasts): &(Sample, f64, Forecasts)| {
                Some(detector.scale.forward(sample.value) - forecasts[method]?)
            };
            median(&mut run.iter().filter_map(error).collect::<Vec<_>>()).unwrap_or(0.0)
        }));
        self.model.trials = Trials::default();
        run.iter().for_each(|(sample, ..)| self.model.learn_value(&detector, sample));
    }

    fn return_to_former_level(&mut self, sample: &Sample, value: f64) {
        let detector = self.detector;
        self.former.take_if(|(_, since)| sample.at > *since + RETURN_WITHIN);
        let distance = |model: &Model| {
            let forecasts = model.forecaster.forecasts(sample.at, detector.seasons_of(sample));
            let limits = model.limits(&detector, sample, &forecasts, false)?;
            Some((limits.holds(value, Side::Both), (value - limits.forecast).abs()))
        };
        let has_returned = |(former, _): &mut (Model, usize)| match (distance(former), distance(&self.model)) {
            (Some((true, from_former)), Some((false, from_present))) => from_former < from_present,
            _ => false,
        };
        if let Some((former, _)) = self.former.take_if(has_returned) {
            self.model = former;
        }
    }

    /// On a side that is no news, the band takes the sample in.
    fn band(&self, limits: &Limits, sample: &Sample) -> Band {
        let Detector { scale, side, .. } = self.detector;
        let (mut low, mut high) = (scale.back(limits.low), scale.back(limits.high));
        if matches!(scale, Scale::Rows | Scale::Count | Scale::Tally) {
            (low, high) = (low.ceil(), high.floor().max(low.ceil()));
        }
        let value = scale.forward(sample.value);
        if side == Side::High || value >= limits.low {
            low = low.min(sample.value);
        }
        if side == Side::Low || value <= limits.high {
            high = high.max(sample.value);
        }
        Band { low, high }
    }
}
