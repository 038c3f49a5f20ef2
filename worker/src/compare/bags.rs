//! Equal rows pair off. Where one side has more of them, those that come first by file and position do, so that the
//! result does not depend on the order in which sections arrived.

use icegauge_common::Result;
use icegauge_measure::compare::{Compared, NEW, OLD, Place};
use icegauge_measure::keys::Misses;
use icegauge_scan::digest::Digest;

use super::bucket::{Entry, Part, Table};

/// Rows that are equal.
#[derive(Default)]
pub(super) struct Bag {
    digest: Digest,
    counts: [u64; 2],
    /// The index of its latest run, and later that of the first run which is not all paired off.
    run: Option<u32>,
}

/// The rows of a bag in one section.
struct Run {
    bag: u32,
    first: Place,
    section: u32,
    rows: u32,
}

impl Entry for Bag {
    fn new(digest: Digest) -> Self {
        Self { digest, ..Self::default() }
    }

    fn digest(&self) -> Digest {
        self.digest
    }
}

impl Bag {
    fn pairs(&self) -> u64 {
        self.counts[OLD].min(self.counts[NEW])
    }

    fn has_surplus(&self, side: usize) -> bool {
        self.counts[side] > self.pairs()
    }
}

/// `digest_of` takes a row's key and payload, and leaves out the rows that take no part. Returns whether the table
/// fitted. If not, `found` has gained only rows that any later attempt would add too.
pub(super) fn pair_off(
    part: &Part,
    table: &mut Table<Bag>,
    digest_of: impl Fn(Digest, &[u8]) -> Option<Digest>,
    found: &mut Compared,
) -> Result<bool> {
    table.clear();
    let has_fitted = part.each_section(OLD, |section| {
        part.each_row(section, |key, _, payload| {
            digest_of(key, payload).into_iter().for_each(|digest| table.entry(digest).counts[OLD] += 1);
        });
        part.fits(table.bytes())
    })?;
    if !has_fitted {
        return Ok(false);
    }
    part.each_section(NEW, |section| {
        part.each_row(section, |key, position, payload| match digest_of(key, payload).map(|it| table.position(it)) {
            Some(Some(bag)) => table.entries[bag].counts[NEW] += 1,
            Some(None) => found.unpaired[NEW].insert(section.row_group, position),
            None => {}
        });
        true
    })?;
    for side in [OLD, NEW] {
        let mut surplus = Surplus { part, table, digest_of: &digest_of, side, runs: Vec::new() };
        if surplus.table.entries.iter().any(|bag| bag.has_surplus(side)) {
            if !surplus.find_runs()? {
                return Ok(false);
            }
            surplus.pair_off_the_first();
            surplus.mark_the_rest(&mut found.unpaired[side])?;
        }
    }
    found.same += table.entries.iter().map(Bag::pairs).sum::<u64>();
    Ok(true)
}

/// The search for the rows of one side that are left over.
struct Surplus<'a, F> {
    part: &'a Part<'a>,
    table: &'a mut Table<Bag>,
    digest_of: &'a F,
    side: usize,
    runs: Vec<Run>,
}

impl<F: Fn(Digest, &[u8]) -> Option<Digest>> Surplus<'_, F> {
    /// Calls `visit` with each row of a bag that has a surplus: the bag's index, the row's section and its place.
    fn each_row(&mut self, mut visit: impl FnMut(&mut Self, usize, u32, Place)) -> Result<bool> {
        let (part, mut number) = (self.part, 0);
        part.each_section(self.side, |section| {
            number += 1;
            part.each_row(section, |key, position, payload| {
                let bag = (self.digest_of)(key, payload).and_then(|digest| self.table.position(digest));
                if let Some(bag) = bag.filter(|bag| self.table.entries[*bag].has_surplus(self.side)) {
                    visit(self, bag, number, (section.row_group, position));
                }
            });
            part.fits(size_of_val(self.runs.as_slice()) as u64)
        })
    }

    /// Only the bags of which some rows pair off need them.
    fn find_runs(&mut self) -> Result<bool> {
        if !self.table.entries.iter().any(|bag| bag.has_surplus(self.side) && bag.pairs() > 0) {
            return Ok(true);
        }
        self.each_row(|Self { table, runs, .. }, index, section, place| {
            let bag = &mut table.entries[index];
            match bag.run.map(|run| &mut runs[run as usize]).filter(|run| run.section == section) {
                Some(run) => run.rows += 1,
                None if bag.pairs() > 0 => {
                    bag.run = Some(runs.len() as u32);
                    runs.push(Run { bag: index as u32, first: place, section, rows: 1 });
                }
                None => {}
            }
        })
    }

    /// Points each bag at the run in which its pairs end, and leaves in that run the number of rows that pair off.
    fn pair_off_the_first(&mut self) {
        self.runs.sort_unstable_by_key(|run| (run.bag, run.first));
        let mut start = 0;
        for runs in self.runs.chunk_by_mut(|a, b| a.bag == b.bag) {
            let bag = &mut self.table.entries[runs[0].bag as usize];
            let mut pairs = bag.pairs();
            for (run, index) in runs.iter_mut().zip(start..) {
                if pairs < u64::from(run.rows) {
                    (bag.run, run.rows) = (Some(index), pairs as u32);
                    break;
                }
                pairs -= u64::from(run.rows);
            }
            start += runs.len() as u32;
        }
    }

    fn mark_the_rest(&mut self, unpaired: &mut Misses) -> Result<()> {
        let mark = |Self { table, runs, .. }: &mut Self, bag: usize, section: u32, place: Place| match table.entries
            [bag]
            .run
            .map(|run| &mut runs[run as usize])
        {
            Some(last) if place < last.first => {}
            Some(last) if last.section == section && last.rows > 0 => last.rows -= 1,
            _ => unpaired.insert(place.0, place.1),
        };
        self.each_row(mark).map(drop)
    }
}
