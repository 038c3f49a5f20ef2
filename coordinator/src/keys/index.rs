//! What a key check stores for the next scan: a segment for each task's files, and the rows that failed.

use std::collections::{BTreeMap, HashMap};

use icegauge_common::encoding::fingerprint;
use icegauge_measure::keys::{Findings, Misses, RowGroupId, Span, Spans};
use icegauge_measure::partial::Tally;
use icegauge_scan::plan::cost;
use icegauge_scan::split::Split;
use serde::{Deserialize, Serialize};

use super::Input;

/// A segment ends at this cost, or at its most rows. A change to one of its files has all of them read again.
pub(super) const SEGMENT_COST: u64 = 64 << 20;
pub(super) const SEGMENT_ROWS: u64 = 2 << 20;
/// Once so many files of hashes are small, their rows are read again to make larger ones.
const FOLD_AT: usize = 32;
const SMALL_SHARE: u64 = 16;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Index {
    pub(super) own: Vec<Segment>,
    /// Of a lookup's other table.
    pub(super) other: Vec<Segment>,
    /// Of the check over exactly these segments. Under `--since`, `unique` does not learn it.
    pub(super) found: Option<Found>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Segment {
    /// The ids of their contents.
    pub splits: Vec<u128>,
    /// All rows with a key have passed in it.
    pub tally: Tally,
    pub spans: BTreeMap<RowGroupId, Span>,
    /// In the index of `unique`, a segment without hashes has each key once, and shares none with another.
    pub is_hashed: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Found {
    pub misses: Misses,
    pub duplicate_keys: u64,
    pub surplus_rows: u64,
}

/// A segment, with its splits in this scan.
pub(super) struct Planned {
    pub segment: Segment,
    pub splits: Vec<Split>,
}

/// Stored segments, set against the splits of a scan.
pub(super) struct Sifted {
    pub unchanged: Vec<Planned>,
    pub gone: Vec<Segment>,
    /// The splits that are in no unchanged segment.
    pub unread: Vec<Split>,
}

impl Index {
    /// The ids of the segments that have hashes.
    pub(crate) fn hashed(&self) -> impl Iterator<Item = u128> {
        self.own.iter().filter(|segment| segment.is_hashed).map(Segment::id)
    }
}

impl Segment {
    pub(super) fn id(&self) -> u128 {
        fingerprint(&self.splits)
    }

    pub(super) fn meets(&self, spans: &Spans) -> bool {
        self.spans.values().any(|span| spans.meets(span))
    }
}

impl From<Findings> for Found {
    fn from(Findings { misses, duplicate_keys, surplus_rows, .. }: Findings) -> Self {
        Self { misses, duplicate_keys, surplus_rows }
    }
}

impl Planned {
    fn is_small(&self) -> bool {
        let (rows, cost) = (self.splits.iter().map(Split::rows), self.splits.iter().map(cost));
        self.segment.is_hashed
            && rows.sum::<u64>() < SEGMENT_ROWS / SMALL_SHARE
            && cost.sum::<u64>() < SEGMENT_COST / SMALL_SHARE
    }
}

impl Sifted {
    /// A segment serves only if the input has all its splits.
    pub(super) fn new(stored: Vec<Segment>, input: &Input, is_whole: impl Fn(&Segment) -> bool) -> Self {
        let ids = input.splits.iter().map(|split| input.plan.split_id(split).content);
        let mut places: HashMap<u128, usize> = ids.zip(0..).collect();
        let (unchanged, mut gone): (Vec<_>, Vec<_>) = stored
            .into_iter()
            .partition(|segment| is_whole(segment) && segment.splits.iter().all(|id| places.contains_key(id)));
        let plan = |segment: Segment| {
            let splits = segment.splits.iter().map(|id| input.splits[places[id]].clone()).collect();
            Planned { segment, splits }
        };
        let mut unchanged: Vec<Planned> = unchanged.into_iter().map(plan).collect();
        if unchanged.iter().filter(|planned| planned.is_small()).count() >= FOLD_AT {
            gone.extend(unchanged.extract_if(.., |planned| planned.is_small()).map(|planned| planned.segment));
        }
        unchanged.iter().flat_map(|planned| &planned.segment.splits).for_each(|id| _ = places.remove(id));
        let mut unread: Vec<usize> = places.into_values().collect();
        unread.sort_unstable();
        Self { unchanged, gone, unread: unread.into_iter().map(|place| input.splits[place].clone()).collect() }
    }
}

/// The splits of each new segment.
pub(super) fn cut(splits: &[Split], most_rows: u64, most_cost: u64) -> Vec<Vec<Split>> {
    let (mut segments, mut rows, mut bytes) = (Vec::<Vec<Split>>::new(), 0, 0);
    for split in splits {
        (rows, bytes) = (rows + split.rows(), bytes + cost(split));
        match segments.last_mut() {
            Some(segment) if rows <= most_rows && bytes <= most_cost => segment.push(split.clone()),
            _ => {
                (rows, bytes) = (split.rows(), cost(split));
                segments.push(vec![split.clone()]);
            }
        }
    }
    segments
}

pub(super) fn spans_of<'a>(segments: impl IntoIterator<Item = &'a Planned>) -> impl Iterator<Item = &'a Span> {
    segments.into_iter().flat_map(|planned| planned.segment.spans.values())
}

pub(super) fn splits_of<'a>(segments: impl IntoIterator<Item = &'a Planned>) -> Vec<Split> {
    segments.into_iter().flat_map(|planned| planned.splits.iter().cloned()).collect()
}

pub(super) fn hashed(segments: &[Planned]) -> impl Iterator<Item = &Planned> {
    segments.iter().filter(|planned| planned.segment.is_hashed)
}

pub(super) fn ordered(segments: &[Planned]) -> impl Iterator<Item = &Planned> {
    segments.iter().filter(|planned| !planned.segment.is_hashed)
}
