//! Merging the records of one bucket's groups, and judging each group.

use std::ops::Bound;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, RecordBatch, StringArray};
use arrow::row::RowConverter;
use bytes::Buf;
use icegauge_common::schema::Type;
use icegauge_common::value::{DecimalText, Value};
use icegauge_common::{Context, Result};
use icegauge_measure::groups::{
    EXPECTED, FIRST_MISSING, GroupTest, Grouping, LAST_MISSING, Leeway, MISSING, OBSERVED, REDACTED, Statistic, Step,
};
use icegauge_measure::keys::{Bucketing, Findings};
use icegauge_measure::measurement::Interval;
use icegauge_measure::partial::Tally;
use icegauge_scan::keys::{Key, KeyMap};
use icegauge_scan::memory::Reservation;

use super::collect::OVERFLOW;
use super::key_converter;
use super::quantities::NONE;
use super::summary::{Fold, Summary, figure_of_values, scale, unit};
use crate::Worker;
use crate::keys::{Store, each_bucket};
use crate::listing::Listing;
use crate::worker::Sink;

/// How far apart two sums of floats may be, as a share of the larger, for having been added in different orders.
const ROUNDING: f64 = 1e-9;
/// Entries are merged once there are this many, and then whenever they have doubled.
const LOOSE_ENTRIES: usize = 1 << 20;
/// About what a failure takes, in all the forms that it passes through.
const FAILURE_BYTES: usize = 256;

/// One thread's groups, of one bucket at a time.
struct Bucket {
    grouping: Arc<Grouping>,
    converter: Arc<RowConverter>,
    listing: Arc<Listing>,
    held: Reservation,
    numbers: KeyMap<u32>,
    /// The groups' keys end to end, and where each ends.
    keys: Vec<u8>,
    ends: Vec<usize>,
    /// For each lane: the other side or the earlier rows, and then the judged ones.
    summaries: Vec<[Summary; 2]>,
    entries: Vec<Entry>,
}

#[derive(Clone, Copy)]
struct Entry {
    group: u32,
    number: i128,
    /// One for each lane.
    words: [u64; 2],
}

struct Failure {
    group: usize,
    /// The further from passing, the earlier it is listed.
    distance: f64,
    figures: Vec<Value>,
}

pub(crate) async fn judge(
    worker: &Worker,
    store: Store,
    bucketing: &Bucketing,
    grouping: &Arc<Grouping>,
    sink: &Sink,
) -> Result<Findings> {
    let (converter, listing) =
        (Arc::new(key_converter(grouping)?), Arc::new(Listing::new(grouping.failed_rows.clone())));
    let matcher = |_| {
        let mut groups = Bucket {
            grouping: grouping.clone(),
            converter: converter.clone(),
            listing: listing.clone(),
            held: worker.memory().reservation("the groups of a rule"),
            numbers: KeyMap::default(),
            keys: Vec::new(),
            ends: Vec::new(),
            summaries: Vec::new(),
            entries: Vec::new(),
        };
        move |store: &Store, bucket: u32, findings: &mut Findings| {
            groups.read(store, bucket)?;
            let failures = groups.judge(&mut findings.groups)?;
            groups.held.try_resize(groups.bytes() + (failures.len() * FAILURE_BYTES) as u64)?;
            let batches = failures.chunks(8192).map(|some| groups.list(some, &mut findings.groups));
            batches.filter_map(Result::transpose).collect()
        }
    };
    each_bucket(worker, store, bucketing, Some(sink), matcher).await
}

impl Bucket {
    fn bytes(&self) -> u64 {
        let vectors = self.keys.capacity()
            + 8 * self.ends.capacity()
            + size_of::<[Summary; 2]>() * self.summaries.capacity()
            + size_of::<Entry>() * self.entries.capacity();
        self.numbers.bytes() + vectors as u64
    }

    fn read(&mut self, store: &Store, bucket: u32) -> Result<()> {
        self.numbers.clear();
        self.keys.clear();
        self.ends.clear();
        self.summaries.clear();
        self.entries.clear();
        let folds = match &self.grouping.test {
            GroupTest::Within(statistic, _) => (!statistic.aggregate.needs_values()).then(|| [Fold::of(statistic); 2]),
            GroupTest::Equal(ours, theirs, _) => Some([Fold::of(theirs), Fold::of(ours)]),
            GroupTest::Continuous(..) => None,
        };
        let (mut fits, mut held, mut most_entries) = (true, Ok(()), LOOSE_ENTRIES);
        for lane in 0..2 {
            store.each_section(2 * bucket + lane as u32, |section| {
                section.each_record(
                    |_| true,
                    |key, _, mut payload| {
                        let group = self.number(key);
                        if let Some(folds) = folds {
                            self.summaries.resize(self.ends.len(), Default::default());
                            fits &= self.summaries[group as usize][lane].merge(Summary::read(payload), folds[lane]);
                        } else {
                            let mut entry = Entry { group, number: payload.get_i128_le(), words: [0; 2] };
                            entry.words[lane] = payload.get_u64_le();
                            self.entries.push(entry);
                        }
                    },
                );
                if self.entries.len() > most_entries {
                    self.merge_entries();
                    most_entries = most_entries.max(2 * self.entries.len());
                }
                if self.bytes() > self.held.bytes() {
                    held = self.held.try_resize(self.bytes());
                }
                held.is_ok()
            })?;
            held.clone()?;
        }
        self.merge_entries();
        fits.then_some(()).context(|| OVERFLOW)
    }

    #[inline]
    fn number(&mut self, key: Key) -> u32 {
        let (number, is_new) = self.numbers.entry(key, self.ends.len() as u32);
        if is_new && let Key::Bytes(bytes) = key {
            self.keys.extend_from_slice(bytes);
            self.ends.push(self.keys.len());
        }
        *number
    }

    /// Sorts them, and leaves one for each group and number.
    fn merge_entries(&mut self) {
        let are_bits = matches!(self.grouping.test, GroupTest::Continuous(..));
        self.entries.sort_unstable_by_key(|entry| (entry.group, entry.number));
        self.entries.dedup_by(|later, kept| {
            let is_same = (later.group, later.number) == (kept.group, kept.number);
            for (word, more) in kept.words.iter_mut().zip(later.words).filter(|_| is_same) {
                *word = if are_bits { *word | more } else { *word + more };
            }
            is_same
        });
    }

    fn judge(&self, tally: &mut Tally) -> Result<Vec<Failure>> {
        let mut failures = Vec::new();
        let mut count = |group: usize, distance: Option<f64>, figures: &[Value]| match distance {
            None => tally.counts.passed += 1,
            Some(distance) => {
                tally.counts.failed += 1;
                failures.push(Failure { group, distance, figures: figures.to_vec() });
            }
        };
        let entries = self.entries.chunk_by(|a, b| a.group == b.group);
        match &self.grouping.test {
            GroupTest::Within(statistic, interval) => {
                for (group, [_, summary]) in self.summaries.iter().enumerate() {
                    let figure = summary.figure(statistic);
                    count(group, outside(&figure, interval), &[figure]);
                }
                for entries in entries {
                    let values =
                        entries.iter().filter(|entry| entry.number != NONE).map(|entry| (entry.number, entry.words[1]));
                    let figure = figure_of_values(values, statistic)?;
                    count(entries[0].group as usize, outside(&figure, interval), &[figure]);
                }
            }
            GroupTest::Equal(our_statistic, their_statistic, leeway) => {
                let comparison = Comparison::new(our_statistic, their_statistic, leeway);
                for (group, [theirs, ours]) in self.summaries.iter().enumerate() {
                    let figure = |summary: &Summary, statistic| {
                        if summary.rows == 0 { Value::Null } else { summary.figure(statistic) }
                    };
                    let figures = [figure(ours, our_statistic), figure(theirs, their_statistic)];
                    let is_lacking = ours.rows == 0 || theirs.rows == 0;
                    count(group, if is_lacking { Some(f64::INFINITY) } else { comparison.apart(&figures) }, &figures);
                }
            }
            GroupTest::Continuous(step, ty) => {
                entries.for_each(|entries| gaps(entries, *step, ty, tally, &mut failures))
            }
        }
        Ok(failures)
    }

    /// Gives their failed rows, if those are wanted.
    fn list(&self, failures: &[Failure], tally: &mut Tally) -> Result<Option<RecordBatch>> {
        let grouping = &*self.grouping;
        let parser = self.converter.parser();
        let key = |failure: &Failure| {
            let start = failure.group.checked_sub(1).map_or(0, |before| self.ends[before]);
            parser.parse(&self.keys[start..self.ends[failure.group]])
        };
        let keys = self.converter.convert_rows(failures.iter().map(key))?;
        let texts =
            |texts: &mut dyn Iterator<Item = Option<String>>| Arc::new(texts.collect::<StringArray>()) as ArrayRef;
        let withheld = || Arc::new(StringArray::new_repeated(REDACTED, failures.len())) as ArrayRef;
        let mut columns: Vec<(&str, ArrayRef)> = Vec::new();
        for (column, values) in grouping.by.iter().zip(&keys) {
            let values = match column.field.ty {
                _ if column.is_redacted => withheld(),
                Type::String | Type::Uuid => {
                    texts(&mut values.as_binary::<i32>().iter().map(|text| Some(String::from_utf8_lossy(text?).into())))
                }
                _ => values.clone(),
            };
            columns.push((&column.field.name, values));
        }
        if let Some((labels, ids)) = grouping.partitions.as_ref().zip(keys.last()) {
            let label = |id: Option<&[u8]>| labels.get(&u128::from_be_bytes(id?.try_into().ok()?)).cloned();
            columns.push(("partition", texts(&mut ids.as_binary::<i32>().iter().map(label))));
        }
        let figures = match &grouping.test {
            GroupTest::Within(statistic, _) => vec![(OBSERVED, &statistic.result)],
            GroupTest::Equal(ours, theirs, _) => vec![(OBSERVED, &ours.result), (EXPECTED, &theirs.result)],
            GroupTest::Continuous(_, ty) => vec![(FIRST_MISSING, ty), (LAST_MISSING, ty), (MISSING, &Type::Long)],
        };
        for (index, (name, ty)) in figures.into_iter().enumerate() {
            let values: Vec<&Value> = failures.iter().map(|failure| &failure.figures[index]).collect();
            let is_withheld = grouping.figures_are_redacted && name != MISSING;
            columns.push((name, if is_withheld { withheld() } else { Value::to_array(&values, ty)? }));
        }
        let distances = Float64Array::from_iter_values(failures.iter().map(|failure| failure.distance));
        self.listing.take(&RecordBatch::try_from_iter(columns)?, Some(Arc::new(distances)), tally)
    }
}

fn as_float(value: &Value) -> Option<f64> {
    match value {
        Value::Int(number) => Some(*number as f64),
        Value::Decimal(number) => Some(*number as f64),
        Value::Float(number) => Some(*number),
        _ => None,
    }
}

/// How far a figure lies outside the interval, if it does.
fn outside(figure: &Value, interval: &Interval) -> Option<f64> {
    let distance = |end: &Bound<Value>| match end {
        Bound::Included(end) | Bound::Excluded(end) => Some((as_float(figure)? - as_float(end)?).abs()),
        Bound::Unbounded => None,
    };
    let ends = [&interval.min, &interval.max].into_iter();
    (!interval.contains(figure)).then(|| ends.filter_map(distance).fold(f64::INFINITY, f64::min))
}

/// Of our figure and theirs.
struct Comparison<'a> {
    types: [&'a Type; 2],
    leeway: &'a Leeway,
    /// What brings each side's exact number to the finer of the two scales.
    factors: [i128; 2],
    /// The leeway, if it is an amount: at that scale, and as a float.
    amount: (i128, f64),
}

impl<'a> Comparison<'a> {
    fn new(ours: &'a Statistic, theirs: &'a Statistic, leeway: &'a Leeway) -> Self {
        let types = [&ours.result, &theirs.result];
        let finer = scale(types[0]).max(scale(types[1]));
        let amount = match leeway {
            Leeway::Amount(text) => {
                (DecimalText::parse(text).map_or(0, |amount| amount.floor(finer).0), text.parse().unwrap_or(0.0))
            }
            Leeway::Rounding | Leeway::Percent(_) => (0, 0.0),
        };
        Self { types, leeway, factors: types.map(|ty| 10i128.pow((finer - scale(ty)).into())), amount }
    }

    /// How far apart they are, if that is too far. Two sums of nothing are equal, and so are two NaNs.
    fn apart(&self, figures: &[Value; 2]) -> Option<f64> {
        let float = |side: usize| Some(as_float(&figures[side])? / unit(self.types[side]));
        let exact = |side: usize| match figures[side] {
            Value::Int(number) => i128::from(number).checked_mul(self.factors[side]),
            Value::Decimal(number) => number.checked_mul(self.factors[side]),
            _ => None,
        };
        let exact = exact(0).zip(exact(1));
        if exact.is_some_and(|(ours, theirs)| ours == theirs) {
            return None;
        }
        let (ours, theirs) = match (float(0), float(1)) {
            (Some(ours), Some(theirs)) if ours.is_finite() && theirs.is_finite() => (ours, theirs),
            (ours, theirs) if ours == theirs || ours.zip(theirs).is_some_and(|(a, b)| a.is_nan() && b.is_nan()) => {
                return None;
            }
            _ => return Some(f64::INFINITY),
        };
        let distance = (ours - theirs).abs();
        let has_float = self.types.iter().any(|ty| ty.is_float());
        let is_near = match (self.leeway, exact) {
            (Leeway::Percent(percent), Some((ours, theirs))) => {
                100.0 * ours.abs_diff(theirs) as f64 <= percent * theirs.unsigned_abs() as f64
            }
            (Leeway::Percent(percent), None) => 100.0 * distance <= percent * theirs.abs(),
            (Leeway::Amount(_), Some((ours, theirs))) => ours.abs_diff(theirs) <= self.amount.0.unsigned_abs(),
            (Leeway::Amount(_), None) => has_float && distance <= self.amount.1,
            (Leeway::Rounding, _) => has_float && distance <= ROUNDING * ours.abs().max(theirs.abs()),
        };
        (!is_near).then_some(distance)
    }
}

/// Counts one group's periods. A gap is its own only where a judged row lies beside it.
fn gaps(entries: &[Entry], step: Step, ty: &Type, tally: &mut Tally, failures: &mut Vec<Failure>) {
    let start = |period: i128| match step.start_of(period as i64) {
        Some(value) if matches!(ty, Type::Decimal { .. }) => Value::Decimal(value.into()),
        value => value.map_or(Value::Null, Value::Int),
    };
    // The last period so far, and whether a judged row has it.
    let mut before: Option<(i128, bool)> = None;
    for Entry { group, number, words: [earlier, judged] } in entries {
        tally.counts.passed += u64::from(judged.count_ones());
        let mut bits = earlier | judged;
        while bits != 0 {
            let first = bits.trailing_zeros();
            let last = first + (bits >> first).trailing_ones() - 1;
            let period = (number << 6) + i128::from(first);
            if let Some((previous, is_judged)) = before
                && period > previous + 1
                && (is_judged || judged >> first & 1 == 1)
            {
                // Far more would overflow the sums of a report.
                let missing = (period - previous - 1).min(1 << 53) as u64;
                tally.counts.failed = (tally.counts.failed + missing).min(1 << 53);
                let figures = vec![start(previous + 1), start(period - 1), Value::Int(missing as i64)];
                failures.push(Failure { group: *group as usize, distance: 0.0, figures });
            }
            before = Some(((number << 6) + i128::from(last), judged >> last & 1 == 1));
            bits &= u64::MAX.checked_shl(last + 1).unwrap_or(0);
        }
    }
}
