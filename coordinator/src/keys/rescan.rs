//! A key check that reads only the rows which its index cannot speak for.
//!
//! The index never decides that two keys are equal. It only rules rows out, and the keys of the rest meet as usual.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use icegauge_common::encoding::fingerprint;
use icegauge_common::{Error, ErrorKind, Result};
use icegauge_measure::keys::{Hashing, KeyTask, Misses, Operation, Sought, Span, Spans, Summary};
use icegauge_measure::partial::Tally;
use icegauge_scan::split::Split;

use super::index::{
    Found, Index, Planned, SEGMENT_COST, SEGMENT_ROWS, Segment, Sifted, cut, hashed, ordered, spans_of, splits_of,
};
use super::{Input, KeyCheck, rows_of, tally_of};
use crate::execute::ASSUMED_MEMORY;
use crate::scheduler::Traffic;
use crate::state::reuse::KeyStore;

/// The coordinator alone reads the hashes, so with more rows than this the workers are quicker without them.
const MOST_ROWS: u64 = 1 << 30;
/// The memory that a segment may take for each of its rows, which leaves room for the others that are under way.
const MEMORY_FOR_A_ROW: u64 = 512;
/// The coordinator's memory for each segment that is under way.
const MEMORY_FOR_A_SEGMENT: u64 = 128 << 20;

pub(super) struct Rescan<'a> {
    check: &'a KeyCheck<'a>,
    store: &'a KeyStore<'a>,
}

/// What is to be stored, the tally in which all rows with a key have passed, and the rows that fail.
type Learnt = (Index, Tally, Found);

impl<'a> Rescan<'a> {
    /// `None` if the check must be made without an index.
    pub(super) async fn find(check: &'a KeyCheck<'a>, store: &'a KeyStore<'a>) -> Result<Option<(Tally, Found)>> {
        if rows_of(&check.inputs) > MOST_ROWS {
            return Ok(None);
        }
        let (rescan, stored) = (Self { check, store }, store.index().await.unwrap_or_default());
        let learnt = match (&check.operation, &check.inputs[..]) {
            (Operation::Unique, [all]) => rescan.unique(stored, all).await,
            (Operation::Unique, [new, earlier]) => rescan.unique_since(stored, new, earlier).await,
            (Operation::Lookup, [own, other]) => rescan.lookup(stored, own, other).await,
            _ => return Ok(None),
        };
        match learnt {
            Ok((index, tally, found)) => {
                store.keep_index(&index).await;
                Ok(Some((tally, found)))
            }
            Err(error) if error.kind == ErrorKind::Transient => Err(error),
            // An entry is damaged, or memory is short. If the table is at fault, the whole check says so again.
            Err(error) => {
                tracing::debug!(%error, "the index of a key check does not serve");
                store.keep_index(&Index::default()).await;
                Ok(None)
            }
        }
    }

    async fn unique(&self, stored: Index, all: &Input) -> Result<Learnt> {
        let Sifted { unchanged: mut segments, gone, unread } = self.sift(stored.own, all);
        let count = segments.len();
        self.extend(&mut segments, all, &unread).await?;
        let (old, new) = segments.split_at(count);
        let (old_rows, new_rows) = (all.with_splits(splits_of(hashed(old))), all.with_splits(splits_of(hashed(new))));
        let suspects = if stored.found.is_some() { self.suspects(old, new).await? } else { None };
        let found = match stored.found.zip(suspects) {
            None => self.check.among(vec![all.with_splits(splits_of(hashed(&segments)))]).await?,
            Some((mut found, (suspects, has_repeats))) => {
                // A key whose other rows are gone may be unique again.
                if gone.iter().flat_map(|segment| segment.spans.keys()).any(|id| found.misses.0.contains_key(id)) {
                    found = self.check.among(vec![old_rows.only(&found.misses)]).await?;
                }
                if has_repeats || !suspects.is_empty() {
                    // The suspects hold every earlier row of their keys, so repeats among them were counted before.
                    let counted = self.check.among(vec![old_rows.only(&suspects.shared_with(&found.misses))]);
                    let added = self.check.among(vec![new_rows, old_rows.only(&suspects)]);
                    let (counted, added) = (counted.await?, added.await?);
                    found.misses.merge(added.misses);
                    found.duplicate_keys += added.duplicate_keys - counted.duplicate_keys;
                    found.surplus_rows += added.surplus_rows - counted.surplus_rows;
                }
                found
            }
        };
        let tally = sum(&segments);
        Ok((Index { own: stored_as(segments), other: Vec::new(), found: Some(found.clone()) }, tally, found))
    }

    /// The earlier rows are counted as the new ones are, so that the index also serves a scan of the whole table.
    async fn unique_since(&self, stored: Index, judged: &Input, earlier: &Input) -> Result<Learnt> {
        let Sifted { unchanged: mut segments, unread, .. } = self.sift(stored.own, earlier);
        self.extend(&mut segments, judged, &unread).await?;
        let count = segments.len();
        self.extend(&mut segments, judged, &judged.splits).await?;
        let (old, new) = segments.split_at(count);
        let old_rows = earlier.with_splits(splits_of(hashed(old)));
        let new_rows = judged.with_splits(splits_of(hashed(new)));
        let found = match self.suspects(old, new).await? {
            None => self.check.among(vec![new_rows, old_rows]).await?,
            Some((suspects, false)) if suspects.is_empty() => Found::default(),
            Some((suspects, _)) => self.check.among(vec![new_rows, old_rows.only(&suspects)]).await?,
        };
        let tally = sum(new);
        Ok((Index { own: stored_as(segments), ..Index::default() }, tally, found))
    }

    async fn lookup(&self, stored: Index, ours: &Input, theirs: &Input) -> Result<Learnt> {
        let (own, other) = (self.sift(stored.own, ours), self.sift(stored.other, theirs));
        let (new, _) = self.summarise(ours, self.cut(&own.unread), Hashing::Never).await?;
        let (added, _) = self.summarise(theirs, self.cut(&other.unread), Hashing::Never).await?;
        let (mut segments, mut others) = (own.unchanged, other.unchanged);
        // A key that was found is still there, unless the other table has lost rows.
        let (settled, mut found) = match stored.found.filter(|_| other.gone.is_empty()) {
            Some(found) => (segments.len(), found),
            None => (0, Found::default()),
        };
        let row_groups: BTreeSet<_> = segments.iter().flat_map(|planned| planned.segment.spans.keys()).collect();
        found.misses.0.retain(|id, _| row_groups.contains(id));
        if !added.is_empty() {
            let missed = ours.with_splits(splits_of(&segments)).only(&found.misses);
            found = self.check.among(vec![missed, theirs.with_splits(splits_of(&added))]).await?;
        }
        segments.extend(new);
        others.extend(added);

        let open = &segments[settled..];
        let wanted = Spans::new(spans_of(open));
        let spans = others.iter().flat_map(|planned| &planned.segment.spans);
        let files: HashSet<u128> = spans.filter(|(_, span)| wanted.meets(span)).map(|(id, _)| id.file).collect();
        let near = theirs.splits.iter().filter(|split| files.contains(&fingerprint(&split.file.path)));
        let inputs = vec![ours.with_splits(splits_of(open)), theirs.with_splits(near.cloned().collect())];
        found.misses.merge(self.check.among(inputs).await?.misses);
        let tally = sum(&segments);
        Ok((Index { own: stored_as(segments), other: stored_as(others), found: Some(found.clone()) }, tally, found))
    }

    fn sift(&self, stored: Vec<Segment>, input: &Input) -> Sifted {
        Sifted::new(stored, input, |segment| !segment.is_hashed || self.store.has_hashes(segment.id()))
    }

    fn cut(&self, splits: &[Split]) -> Vec<Vec<Split>> {
        let coordinator = self.check.meeting.coordinator;
        let memory = coordinator.scheduler.capacity().least_memory.unwrap_or(ASSUMED_MEMORY);
        cut(splits, SEGMENT_ROWS.min(memory / MEMORY_FOR_A_ROW), coordinator.task_size.unwrap_or(SEGMENT_COST))
    }

    fn at_once(&self) -> usize {
        let scheduler = &self.check.meeting.coordinator.scheduler;
        (scheduler.capacity().threads + 1).min((scheduler.memory().size() / MEMORY_FOR_A_SEGMENT) as usize).max(2)
    }

    /// Adds segments for the splits. Each segment, old or new, that may share a key with another gets hashes.
    async fn extend(&self, segments: &mut Vec<Planned>, input: &Input, splits: &[Split]) -> Result<()> {
        if splits.is_empty() {
            return Ok(());
        }
        let (count, apart) = (segments.len(), Arc::new(Spans::new(spans_of(ordered(segments)))));
        let (new, met) = self.summarise(input, self.cut(splits), Hashing::UnlessApartFrom(apart)).await?;
        segments.extend(new);
        let (met, mixed) = (Spans::new(&met), Spans::new(spans_of(hashed(segments))));
        let overlapping = Spans::overlapping(spans_of(ordered(segments)));
        let needs_hashes = |place: &usize| match &segments[*place].segment {
            segment if segment.is_hashed => false,
            segment if *place < count => segment.meets(&met),
            segment => segment.meets(&mixed) || segment.meets(&overlapping),
        };
        let places: Vec<usize> = (0..segments.len()).filter(needs_hashes).collect();
        let again = places.iter().map(|place| segments[*place].splits.clone()).collect();
        let (with_hashes, _) = self.summarise(input, again, Hashing::Always).await?;
        places.into_iter().zip(with_hashes).for_each(|(place, planned)| segments[place] = planned);
        Ok(())
    }

    /// A segment for each list of splits, in order, and the spans that their keys met. Hashes are stored as they come.
    async fn summarise(
        &self,
        input: &Input,
        shares: Vec<Vec<Split>>,
        hashing: Hashing,
    ) -> Result<(Vec<Planned>, BTreeSet<Span>)> {
        let (meeting, task) = (&self.check.meeting, KeyTask::Summarise(Vec::new(), self.check.types.clone(), hashing));
        let shares: Vec<Input> = shares.into_iter().map(|splits| input.with_splits(splits)).collect();
        meeting.job.expect_rows(rows_of(&shares));
        self.check.note_read(&shares);
        let summarise = |(place, share): (usize, Input)| {
            let task = task.clone();
            async move {
                let outcome = meeting.task(task, vec![share.clone()], Traffic::Rows).await?.outcome;
                let Summary { spans, hashes, met } = outcome.findings.summary;
                let splits = share.splits.iter().map(|split| share.plan.split_id(split).content).collect();
                let segment = Segment { splits, tally: tally_of(outcome.partial)?, spans, is_hashed: hashes.is_some() };
                if let Some(hashes) = hashes {
                    self.store.keep_hashes(segment.id(), &hashes).await?;
                }
                Ok::<_, Error>((place, Planned { segment, splits: share.splits }, met))
            }
        };
        let tasks = stream::iter(shares.into_iter().enumerate()).map(summarise).buffer_unordered(self.at_once());
        let mut done: Vec<_> = tasks.boxed().try_collect().await?;
        done.sort_by_key(|(place, ..)| *place);
        let met = done.iter_mut().flat_map(|(.., met)| std::mem::take(met)).collect();
        Ok((done.into_iter().map(|(_, planned, _)| planned).collect(), met))
    }

    /// The old rows that may share a key with a new one, and whether two new rows may. `None` if there are so many new
    /// rows that all might as well be read.
    async fn suspects(&self, old: &[Planned], new: &[Planned]) -> Result<Option<(Misses, bool)>> {
        let rows = |segments| hashed(segments).flat_map(|planned| &planned.splits).map(Split::rows).sum::<u64>();
        let held = self.check.meeting.coordinator.scheduler.memory().for_keys();
        if rows(new) > rows(old) || held.try_grow(rows(new) * Sought::ROW_BYTES).is_err() {
            return Ok(None);
        }
        let ids: Vec<u128> = hashed(new).map(|planned| planned.segment.id()).collect();
        let loaded = stream::iter(ids).map(|id| self.store.with_hashes(id, Ok)).buffered(self.at_once());
        let loaded: Vec<_> = loaded.boxed().try_collect().await?;
        let sought = tokio::task::spawn_blocking(move || Sought::new(&loaded)).await.map_err(Error::caused_by)?;
        let (sought, spans) = (Arc::new(sought?), Spans::new(spans_of(hashed(new))));

        let near = hashed(old).filter(|planned| planned.segment.meets(&spans));
        let ids: Vec<u128> = near.map(|planned| planned.segment.id()).collect();
        let search = |id: u128| {
            let sought = sought.clone();
            self.store.with_hashes(id, move |hashes| hashes.rows_with(&sought))
        };
        let (mut searches, mut suspects) =
            (stream::iter(ids).map(search).buffer_unordered(self.at_once()).boxed(), Misses::default());
        while let Some(rows) = searches.try_next().await? {
            suspects.merge(rows);
        }
        Ok(Some((suspects, sought.has_repeats())))
    }
}

fn sum(segments: &[Planned]) -> Tally {
    let mut sum = Tally::default();
    segments.iter().for_each(|planned| sum.merge(planned.segment.tally.clone()));
    sum
}

fn stored_as(segments: Vec<Planned>) -> Vec<Segment> {
    segments.into_iter().map(|planned| planned.segment).collect()
}
