//! From a column's cells to the series that are watched.

use icegauge_common::anomalies::Metric;
use icegauge_common::schema::Type;
use itertools::Itertools;

use crate::categories;
use crate::detect::{LEAST_HISTORY, Sample, Scale, Side, median};
use crate::spec::DAY;
use crate::state::{Cell, SKETCH_ERROR, Trait};
use crate::timeline::Timeline;

/// The fewest values of which a mean is taken, and a standard deviation.
const FOR_MEAN: u64 = 10;
const FOR_SPREAD: u64 = 30;
/// Duplicates are watched in a column in which at most this share of the values usually repeats.
const NEARLY_UNIQUE: f64 = 0.2;

pub(crate) type Cells<'a> = [(usize, &'a Cell)];

pub(crate) struct Figure {
    pub metric: Metric,
    pub scale: Scale,
    pub side: Side,
    pub samples: Vec<Sample>,
    pub has_seasons: bool,
    /// The category or the shape that it is about.
    pub value: Option<String>,
    /// Or else an example of those that it counts, by period.
    pub examples: Vec<(usize, String)>,
}

impl Figure {
    pub(crate) fn new(metric: Metric, scale: Scale, side: Side, samples: Vec<Sample>) -> Self {
        Self { metric, scale, side, samples, has_seasons: true, value: None, examples: Vec::new() }
    }

    pub(crate) fn of_rows(timeline: &Timeline) -> Self {
        let rows = timeline.slots.iter().enumerate();
        let samples = rows.filter_map(|(at, slot)| Some(Sample { at, value: slot.rows? as f64, noise: 0.0 }));
        Self::new(Metric::Rows, Scale::Rows, Side::Both, samples.collect())
    }
}

pub(crate) fn of_column(timeline: &Timeline, cells: &Cells, ty: &Type, counts_only: bool) -> Vec<Figure> {
    // A column that was added is null in all the periods before.
    let cells = &cells[cells.iter().position(|(_, cell)| cell.values() > 0).unwrap_or(0)..];
    let mut figures = vec![share(Metric::NullShare, cells, |cell| (cell.nulls, cell.count))];
    if *ty == Type::String || ty.is_float() {
        let metric = if ty.is_float() { Metric::NanShare } else { Metric::BlankShare };
        figures.push(share(metric, cells, |cell| (cell.void, cell.values())));
    }
    if counts_only {
        return figures;
    }
    if *ty == Type::String {
        let traits = [
            (Metric::UpperCaseShare, Trait::UpperCase),
            (Metric::LowerCaseShare, Trait::LowerCase),
            (Metric::DigitShare, Trait::Digit),
            (Metric::PaddedShare, Trait::Padded),
            (Metric::NonAsciiShare, Trait::NonAscii),
        ];
        figures
            .extend(traits.map(|(metric, it)| share(metric, cells, |cell| (cell.text.rows_with(it), cell.values()))));
        figures.extend(categories::of_shapes(cells));
    }
    if ty.is_ordered() && *ty != Type::Boolean {
        figures.extend(distinct(cells));
    }
    if matches!(ty, Type::Date | Type::Timestamp { .. }) {
        let offset = |at: usize| timeline.slots[at].start.timestamp() as f64 / DAY as f64;
        figures.extend(distribution(cells, [Metric::MeanOffset, Metric::MinOffset, Metric::MaxOffset], 0.5, offset));
        return figures;
    }
    let cells = &cells[..until_it_names_periods(cells)];
    if ty.is_number() {
        figures.push(share(Metric::ZeroShare, cells, |cell| (cell.numbers.zeros, cell.numbers.count)));
        figures.push(share(Metric::NegativeShare, cells, |cell| (cell.numbers.negatives, cell.numbers.count)));
        let [mean, min, max] = distribution(cells, [Metric::Mean, Metric::Min, Metric::Max], 0.0, |_| 0.0);
        if climbs(cells) {
            figures.extend([min, max].map(|figure| Figure { has_seasons: false, ..figure }));
        } else {
            figures.extend([mean, min, max].into_iter().chain(size_and_spread(cells)));
        }
    } else if matches!(ty, Type::String | Type::Binary | Type::List(_) | Type::Map(_)) {
        figures.extend(distribution(cells, [Metric::MeanLength, Metric::MinLength, Metric::MaxLength], 0.0, |_| 0.0));
    }
    if categories::has_them(ty) {
        figures.extend(categories::of_values(cells, ty));
    }
    figures
}

/// A column such as `month` or `batch_id` has one value in each period, and moves on. That is plain by its third value.
/// Returns how many cells come before that.
fn until_it_names_periods(cells: &Cells) -> usize {
    let mut seen = Vec::new();
    for (index, (_, cell)) in cells.iter().enumerate().filter(|(_, (_, cell))| cell.values() > 1) {
        let Some(Ok((key, ..))) = cell.distinct.counts().map(|counts| counts.iter().exactly_one()) else { break };
        if !seen.contains(&key) {
            seen.push(key);
        }
        if seen.len() == 3 {
            return index;
        }
    }
    cells.len()
}

/// Whether each of the first periods lies above the one before, as those of a serial number do. Its mean and its spread
/// then only repeat the row count.
fn climbs(cells: &Cells) -> bool {
    let first = with_numbers(cells, 1).take(LEAST_HISTORY).map(|(_, cell)| &cell.numbers);
    first.clone().count() == LEAST_HISTORY && first.tuple_windows().all(|(before, after)| after.min > before.mean())
}

fn share(metric: Metric, cells: &Cells, parts: impl Fn(&Cell) -> (u64, u64)) -> Figure {
    let parts = cells.iter().map(|(at, cell)| (*at, parts(cell))).filter(|(_, (_, whole))| *whole > 0);
    let samples = parts.map(|(at, (part, whole))| Sample::share(at, part, whole));
    Figure::new(metric, Scale::Share, Side::Both, samples.collect())
}

fn with_numbers<'a>(cells: &'a Cells, least: u64) -> impl Iterator<Item = (usize, &'a Cell)> + Clone {
    cells.iter().copied().filter(move |(_, cell)| cell.numbers.count >= least)
}

/// The size of the values, by the first periods.
fn size(cells: &Cells, origin: impl Fn(usize) -> f64) -> f64 {
    let size =
        |(at, cell): (usize, &Cell)| (cell.numbers.mean() - origin(at)).abs() / 2.0 + cell.numbers.stddev() / 2.0;
    let mut sizes = with_numbers(cells, 1).map(size).filter(|size| *size > 0.0).take(LEAST_HISTORY).collect_vec();
    median(&mut sizes).map_or(1.0, |size| (2.0 * size).min(f64::MAX))
}

/// The mean, the minimum and the maximum, each less its period's `origin`.
fn distribution(cells: &Cells, metrics: [Metric; 3], least_move: f64, origin: impl Fn(usize) -> f64) -> [Figure; 3] {
    let mean = |(at, cell): (usize, &Cell)| {
        let noise = cell.numbers.stddev() / (cell.numbers.count as f64).sqrt();
        Sample { at, value: cell.numbers.mean() - origin(at), noise }
    };
    let extremes = |pick: fn(&Cell) -> f64| {
        with_numbers(cells, 1).map(|(at, cell)| Sample { at, value: pick(cell) - origin(at), noise: 0.0 }).collect()
    };
    let scale = Scale::Extreme(size(cells, &origin).max(2.0 * least_move));
    [
        Figure::new(
            metrics[0],
            Scale::Linear(least_move),
            Side::Both,
            with_numbers(cells, FOR_MEAN).map(mean).collect(),
        ),
        Figure::new(metrics[1], scale, Side::Low, extremes(|cell| cell.numbers.min)),
        Figure::new(metrics[2], scale, Side::High, extremes(|cell| cell.numbers.max)),
    ]
}

/// A long tail makes the mean noisy, and leaves the mean of the logarithms steady.
fn size_and_spread(cells: &Cells) -> [Figure; 2] {
    let magnitude = |(at, cell): (usize, &Cell)| {
        let count = Some(cell.numbers.count - cell.numbers.zeros).filter(|count| *count >= FOR_MEAN)?;
        let (value, deviation) = cell.numbers.magnitude()?;
        Some(Sample { at, value, noise: deviation / (count as f64).sqrt() })
    };
    let spread = |(at, cell): (usize, &Cell)| Sample {
        at,
        value: cell.numbers.stddev(),
        noise: (cell.numbers.count as f64).sqrt().recip(),
    };
    let spreads = with_numbers(cells, FOR_SPREAD).map(spread).collect();
    [
        Figure::new(Metric::Magnitude, Scale::Log, Side::Both, with_numbers(cells, 1).filter_map(magnitude).collect()),
        Figure::new(Metric::Stddev, Scale::Spread(size(cells, |_| 0.0)), Side::Both, spreads),
    ]
}

fn distinct(cells: &Cells) -> Vec<Figure> {
    let count = |(at, cell): (usize, &Cell)| Sample {
        at,
        value: cell.distinct.count(cell.numbers.count),
        noise: if cell.distinct.counts().is_some() { 0.0 } else { Scale::count_noise(1.5 * SKETCH_ERROR) },
    };
    let counts = with_numbers(cells, FOR_MEAN).map(count).collect();
    let duplicates =
        Figure { side: Side::High, ..share(Metric::DuplicateShare, cells, |cell| cell.distinct.repeats()) };
    let mut first = duplicates.samples.iter().take(LEAST_HISTORY).map(|sample| sample.value).collect_vec();
    let is_nearly_unique = median(&mut first).is_some_and(|share| share <= NEARLY_UNIQUE);
    [Figure::new(Metric::Distinct, Scale::Count, Side::Both, counts)]
        .into_iter()
        .chain(is_nearly_unique.then_some(duplicates))
        .collect()
}
