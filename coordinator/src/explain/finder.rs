//! The segments under which one rule's misses gather.
//!
//! A segment's score is its evidence, less the price of having picked each of its conditions among so many. It must
//! stand out in the table, and each condition of a pair must stand out among the rows that meet the other.

use icegauge_common::causes::Segment;
use icegauge_common::encoding::fingerprint;
use icegauge_common::value::Value;
use icegauge_measure::explain::{Code, Cube, Dimension, Layer};
use icegauge_measure::measurement::Measurement;
use itertools::Itertools;

use super::dimensions::is_own;
use super::evidence::Count;
use super::mirrors::{Likeness, Mirrors};

const MOST_SEGMENTS: usize = 3;
/// A segment holds at least one in so many of the misses.
const LEAST_SHARE: u64 = 20;
/// Misses that fall at random reach it less than once in 400 times.
const LEAST_SCORE: f64 = 6.0;
/// For a second condition. A needless one only narrows a segment that is real.
const LEAST_NARROWING_SCORE: f64 = 3.0;
/// A number with more values than this is rather a measure than a code, as a route's distance is. Where names select the
/// same rows they tell more, so it ranks lower by about the price of a condition.
const MOST_CODES: usize = 50;
const MEASURE_HANDICAP: f64 = 6.0;

pub(super) struct Finder<'a> {
    pub cube: &'a Cube,
    pub dimensions: &'a [Dimension],
    /// Its index in the cube.
    pub rule: usize,
    pub measurement: &'a Measurement,
    /// How many misses come of one accident. The rows that share a key are often copies, and count as one witness.
    pub clump: f64,
}

struct Condition<'a> {
    axis: usize,
    code: Code,
    value: &'a Value,
    count: Count,
    price: f64,
    handicap: f64,
    likeness: Likeness,
}

struct Candidate<'a> {
    conditions: Vec<&'a Condition<'a>>,
    count: Count,
}

impl Finder<'_> {
    /// Most misses first.
    pub(super) fn segments(&self, mirrors: Option<&Mirrors>) -> Vec<Segment> {
        let Some(axis) = self.cube.axes.first() else { return Vec::new() };
        let whole = self.count(|layer| Some(axis.counts(layer).iter().sum())).unwrap_or_default();
        let conditions = self.conditions(whole, mirrors);
        let mut tries = [Likeness::None, Likeness::Wider].into_iter().map(|most| {
            let allowed = conditions.iter().filter(|condition| condition.likeness <= most).collect_vec();
            self.best(self.candidates(&allowed), whole)
        });
        let found = tries.find(|found| !found.is_empty()).unwrap_or_default();
        found.iter().sorted_by_key(|it| std::cmp::Reverse(it.count.misses)).map(|it| self.segment(it)).collect()
    }

    fn count(&self, of: impl Fn(Layer) -> Option<u64>) -> Option<Count> {
        let scope = of(Layer::Scope(self.rule))?;
        let rows = if self.measurement.counts_elements() { scope } else { of(Layer::Rows)? - scope };
        Some(Count { misses: of(Layer::Misses(self.rule))?, rows })
    }

    /// Those that enough of the misses meet, in an order that does not depend on how the work went.
    fn conditions(&self, whole: Count, mirrors: Option<&Mirrors>) -> Vec<Condition<'_>> {
        let axes = self.cube.axes.iter().enumerate();
        let others = axes.filter(|(index, _)| !is_own(self.measurement, &self.dimensions[*index].column));
        let met = |axis: usize| {
            let axis = &self.cube.axes[axis];
            axis.values().filter(move |(code, _)| axis.count(Layer::Rows, *code) > 0)
        };
        let varied = others.filter(|(index, axis)| {
            met(*index).any(|(code, _)| axis.count(Layer::Rows, code) < axis.counts(Layer::Rows).iter().sum())
        });
        let (varied, mut conditions) = (varied.collect_vec(), Vec::new());
        for (index, axis) in varied.iter().copied() {
            let values = met(index).count();
            let price = ((varied.len() * values) as f64).ln();
            let is_measure = self.dimensions[index].ty().is_number() && values > MOST_CODES;
            let handicap = if is_measure { MEASURE_HANDICAP } else { 0.0 };
            for (code, value) in met(index) {
                let count = self.count(|layer| Some(axis.count(layer, code))).unwrap_or_default();
                if count.misses > 0 && count.misses * LEAST_SHARE >= whole.misses {
                    let rows = axis.count(Layer::Rows, code);
                    let likeness = mirrors.map(|it| it.likeness((index, fingerprint(value)), rows, count.misses));
                    let likeness = likeness.unwrap_or(Likeness::None);
                    conditions.push(Condition { axis: index, code, value, count, price, handicap, likeness });
                }
            }
        }
        conditions.sort_by_cached_key(|it| (it.axis, it.value.to_text(self.dimensions[it.axis].ty())));
        conditions
    }

    fn candidates<'c>(&self, conditions: &[&'c Condition<'c>]) -> Vec<Candidate<'c>> {
        let alone = conditions.iter().map(|it| Candidate { conditions: vec![*it], count: it.count });
        let pair = |(a, b): (&&'c Condition<'c>, &&'c Condition<'c>)| {
            let count = self.together(a, b)?;
            let narrows = |added: &Condition, other: &Condition| {
                count.evidence_within(other.count) / self.clump - added.price >= LEAST_NARROWING_SCORE
            };
            (narrows(a, b) && narrows(b, a)).then(|| Candidate { conditions: vec![*a, *b], count })
        };
        alone.chain(conditions.iter().tuple_combinations().filter_map(pair)).collect()
    }

    /// The rows that meet both, if they were counted.
    fn together(&self, a: &Condition, b: &Condition) -> Option<Count> {
        if a.axis == b.axis {
            return Some(if a.code == b.code { a.count } else { Count::default() });
        }
        self.count(|layer| self.cube.count_of_pair(layer, (a.axis, a.code), (b.axis, b.code)))
    }

    /// Each after the first is judged by the misses that those before it surely leave.
    fn best<'c>(&self, mut candidates: Vec<Candidate<'c>>, whole: Count) -> Vec<Candidate<'c>> {
        let (mut chosen, mut rest) = (Vec::<Candidate>::new(), whole);
        while chosen.len() < MOST_SEGMENTS {
            let scored = candidates.iter().enumerate().filter_map(|(index, candidate)| {
                let shared: u64 = chosen.iter().map(|other| self.most_shared_misses(candidate, other)).sum();
                let own = candidate.count.less(Count { misses: shared, rows: shared });
                let price: f64 = candidate.conditions.iter().map(|condition| condition.price).sum();
                let score = own.evidence_within(rest) / self.clump - price;
                let rank = score - candidate.conditions.iter().map(|condition| condition.handicap).sum::<f64>();
                (own.misses * LEAST_SHARE >= whole.misses && score >= LEAST_SCORE).then_some((index, own, rank))
            });
            let Some((index, own, _)) = scored.min_by(|a, b| b.2.total_cmp(&a.2)) else { break };
            rest = rest.less(own);
            chosen.push(candidates.remove(index));
        }
        chosen
    }

    fn most_shared_misses(&self, a: &Candidate, b: &Candidate) -> u64 {
        let crossed = a.conditions.iter().cartesian_product(&b.conditions);
        let bounds = crossed.filter_map(|(a, b)| self.together(a, b)).map(|count| count.misses);
        bounds.fold(a.count.misses.min(b.count.misses), u64::min)
    }

    fn segment(&self, Candidate { conditions, count }: &Candidate) -> Segment {
        let named = conditions.iter().map(|condition| {
            let dimension = &self.dimensions[condition.axis];
            let name = dimension.column.column().name();
            let is_day = dimension.is_by_day() && !condition.value.is_null();
            (if is_day { Segment::day_of(&name) } else { name }, condition.value.to_json(dimension.ty()))
        });
        Segment { conditions: named.collect(), misses: count.misses, rows: count.rows }
    }
}
