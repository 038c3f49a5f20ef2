//! The periods of `intervals`: each travels beside its key, and those of one key are then swept from first to last.

use arrow::array::Array;
use bytes::{Buf, BufMut};
use icegauge_common::schema::Type;
use icegauge_common::value::nearest_type;
use icegauge_common::{Context, Result};
use icegauge_measure::keys::{Bucketing, Findings, Misses, RowGroupId};
use icegauge_scan::keys::KeyMap;
use icegauge_scan::read::Values;

use super::{Store, each_bucket};
use crate::Worker;
use crate::groups::ordered;

pub(super) const ENDS_BYTES: usize = 16;

#[derive(Clone, Copy, Default)]
struct Period {
    from: i64,
    to: i64,
    /// The number of its section, or [`UNJUDGED`].
    section: u32,
    position: u32,
}

const UNJUDGED: u32 = u32::MAX;

/// The two ends of each row's period, as integers that sort as they do. A null end lies beyond all others.
pub(super) fn ends(from: &Values, to: &Values) -> Result<Vec<u8>> {
    let numbers = |values: &Values, open: i64| {
        let array = values.to_array()?;
        let ty = if *array.data_type() == Type::Int.to_arrow() { Type::Int } else { nearest_type(array.data_type()) };
        let mut numbers = ordered(&array, &ty)?;
        array
            .nulls()
            .iter()
            .for_each(|valid| (!valid.inner()).set_indices().for_each(|row| numbers[row] = open.into()));
        let narrow = numbers.into_iter().map(|number| i64::try_from(number).ok());
        narrow.collect::<Option<Vec<i64>>>().context(|| "the end of a period has more than 18 digits")
    };
    let mut bytes = Vec::with_capacity(ENDS_BYTES * from.rows());
    for (from, to) in numbers(from, i64::MIN)?.into_iter().zip(numbers(to, i64::MAX)?) {
        bytes.put_i64_le(from);
        bytes.put_i64_le(to);
    }
    Ok(bytes)
}

pub(super) async fn find_misses(
    worker: &Worker,
    store: Store,
    bucketing: &Bucketing,
    gaps_fail: bool,
) -> Result<Findings> {
    let matcher = |_| {
        let held = worker.memory().reservation("the periods of a key");
        let (mut numbers, mut periods, mut by_key) = (KeyMap::<u32>::default(), Vec::new(), Vec::new());
        move |store: &Store, bucket: u32, findings: &mut Findings| {
            let (mut row_groups, mut sizes, mut has_room) = (Vec::new(), Vec::<usize>::new(), Ok(()));
            numbers.clear();
            periods.clear();
            for lane in [2 * bucket, 2 * bucket + 1] {
                store.each_section(lane, |section| {
                    let number = if lane == 2 * bucket { UNJUDGED } else { row_groups.len() as u32 };
                    row_groups.push(section.row_group);
                    section.each_record(
                        |_| true,
                        |key, position, mut ends| {
                            let (key, is_new) = numbers.entry(key, sizes.len() as u32);
                            sizes.extend(is_new.then_some(0));
                            sizes[*key as usize] += 1;
                            periods.push((
                                *key,
                                Period { from: ends.get_i64_le(), to: ends.get_i64_le(), section: number, position },
                            ));
                        },
                    );
                    let bytes = numbers.bytes() + (2 * periods.capacity() * size_of::<(u32, Period)>()) as u64;
                    if bytes > held.bytes() {
                        has_room = held.try_resize(bytes);
                    }
                    has_room.is_ok()
                })?;
                has_room.clone()?;
            }
            // A counting sort by key.
            let mut ends: Vec<usize> =
                sizes.iter().scan(0, |start, size| Some(std::mem::replace(start, *start + size))).collect();
            by_key.resize(periods.len(), Period::default());
            for (key, period) in &periods {
                by_key[ends[*key as usize]] = *period;
                ends[*key as usize] += 1;
            }
            let mut is_missed = Vec::new();
            for (end, size) in ends.into_iter().zip(sizes) {
                sweep(&mut by_key[end - size..end], &row_groups, gaps_fail, &mut is_missed);
            }
            record(is_missed, &row_groups, &mut findings.misses);
            Ok(Vec::new())
        }
    };
    each_bucket(worker, store, bucketing, None, matcher).await
}

/// Adds the section and the position of each of one key's rows that fails.
fn sweep(periods: &mut [Period], row_groups: &[RowGroupId], gaps_fail: bool, missed: &mut Vec<(u32, u32)>) {
    let mut miss =
        |period: &Period| missed.extend((period.section != UNJUDGED).then_some((period.section, period.position)));
    // Which of two equal periods comes first must not depend on timing, since it may be blamed for a gap.
    let origin = |period: &Period| (row_groups.get(period.section as usize), period.position);
    periods.sort_unstable_by(|a, b| (a.from, a.to).cmp(&(b.from, b.to)).then_with(|| origin(a).cmp(&origin(b))));
    // Of those so far, the one that ends last.
    let mut longest: Option<Period> = None;
    for period in periods.iter().filter(|period| period.from != period.to) {
        if period.to < period.from {
            miss(period);
            continue;
        }
        match longest {
            Some(before) if period.from < before.to => [&before, period].into_iter().for_each(&mut miss),
            Some(before) if period.from > before.to && gaps_fail => {
                miss(if period.section == UNJUDGED { &before } else { period })
            }
            _ => {}
        }
        longest = longest.filter(|before| before.to >= period.to).or(Some(*period));
    }
}

/// In order, positions are added to a bitmap at its end.
fn record(mut missed: Vec<(u32, u32)>, row_groups: &[RowGroupId], misses: &mut Misses) {
    missed.sort_unstable();
    for section in missed.chunk_by(|a, b| a.0 == b.0) {
        misses
            .0
            .entry(row_groups[section[0].0 as usize])
            .or_default()
            .extend(section.iter().map(|(_, position)| *position));
    }
}
