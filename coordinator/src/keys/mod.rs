//! A key check from start to end: it chooses how the keys meet, and turns what was found into the rule's tally.
//!
//! Each step is made of tasks whose results are kept here, so a worker that is lost costs only the tasks that it had.
//! With a state, `rescan` keeps an `index` of the keys, and has only the rows that it must read meet.

mod exchange;
mod index;
mod input;
mod meeting;
mod rescan;

use std::collections::HashMap;
use std::sync::Arc;

use icegauge_common::encoding::fingerprint;
use icegauge_common::schema::Type;
use icegauge_common::{Error, Result};
use icegauge_measure::keys::{Bucketing, KeyTask, Misses, Operation};
use icegauge_measure::measurement::{Kind, Measurement, RowRule, Test};
use icegauge_measure::partial::{MAX_EXAMPLES, Partial, State, Tally};
use icegauge_measure::task::{FailedRows, Outcome, Work};
use icegauge_scan::keys::Keys;
use icegauge_scan::plan::Plan;
use icegauge_scan::split::{DataFile, Split};

pub use self::exchange::{Exchange, Written};
use self::index::Found;
pub(crate) use self::index::Index;
pub(crate) use self::input::Input;
use self::input::rows_of;
pub(crate) use self::meeting::{Meeting, each};
use self::rescan::Rescan;
use crate::bind::Other;
use crate::execute::dispatch;
use crate::run::{Reason, Run};
use crate::scheduler::Traffic;
use crate::state::reuse::{KeyStore, Reuse};
use crate::{Coordinator, Job};

/// What a key of text is taken to need, and how much of them one process holds at little cost.
const KEY_BYTES: u64 = 64;
const FEW_KEY_BYTES: u64 = 320 << 20;
/// With more suspects than fit in this, nearly every page has one, and all keys might as well be read again.
const MOST_SUSPECT_BYTES: u64 = 1 << 20;

pub(crate) struct KeyCheck<'a> {
    meeting: Meeting<'a>,
    /// The rows that are judged come first.
    inputs: Vec<Input>,
    types: Vec<Type>,
    operation: Operation,
}

impl<'a> KeyCheck<'a> {
    /// It is a lookup in `other`, or else `unique` or `intervals`, for which the keys of `earlier` count as taken.
    pub(crate) async fn new(
        coordinator: &'a Coordinator,
        job: &'a Job,
        run: &'a Arc<Run>,
        measurement: Measurement,
        other: Option<&Other>,
        earlier: Option<&Plan>,
    ) -> Result<Self> {
        let own_types = || measurement.required_columns().iter().map(|column| column.ty().clone()).collect();
        let types = other.map_or_else(own_types, |other| other.types.clone());
        let (operation, test) = match measurement.rule().map(|rule| &rule.test) {
            Some(test @ Test::Disjoint { gaps_fail }) => (Operation::Disjoint { gaps_fail: *gaps_fail }, test.clone()),
            _ => (if other.is_some() { Operation::Lookup } else { Operation::Unique }, Test::Anything),
        };
        let unjudged = Measurement { kind: Kind::Rule(Box::new(RowRule::new(test))), ..measurement.clone() };
        let mut inputs = vec![Input::new(&run.plan, measurement, true).await?];
        if let Some(other) = other {
            let theirs = Measurement { columns: other.key.clone(), filter: None, missing: Vec::new(), ..unjudged };
            inputs.push(Input::new(&other.plan, theirs, false).await?);
        } else if let Some(earlier) = earlier {
            inputs.push(Input::new(earlier, unjudged, false).await?);
        }

        Ok(Self { meeting: Meeting::new(coordinator, job, run, &inputs), inputs, types, operation })
    }

    /// With the positions of the rows that fail.
    pub(crate) async fn tally(
        &self,
        failed_rows: Option<FailedRows>,
        store: Option<&KeyStore<'_>>,
    ) -> Result<(Tally, Misses)> {
        let to_read_again = failed_rows.is_some().then(|| self.meeting.job.part(self.inputs[0].rows()));
        let rescanned = match store {
            Some(store) => Rescan::find(self, store).await?,
            None => None,
        };
        let (mut tally, Found { misses, duplicate_keys, surplus_rows }) = match rescanned {
            Some(found) => found,
            None => self.find().await?,
        };
        drop(to_read_again);
        let judged = &self.inputs[0];
        let held = self.meeting.coordinator.scheduler.memory().reservation("the positions of the rows that fail");
        held.try_grow(misses.bytes())?;
        let rule = judged.measurement.rule();
        let has_rows_to_send = failed_rows.is_some() && (tally.counts.misses() > 0 || !misses.is_empty());
        if has_rows_to_send || (rule.is_some_and(|rule| !rule.group_by.is_empty()) && !misses.is_empty()) {
            let task = |misses| KeyTask::Judge(judged.measurement.clone(), misses, failed_rows.clone());
            tally = self.read_again(judged.clone(), &misses, task).await?;
        } else if !misses.is_empty() {
            let files = judged.splits.iter().map(|split| (fingerprint(&split.file.path), &*split.file)).collect();
            fail(&mut tally, rule.is_some_and(|rule| rule.by_partition), &misses, &files);
            let first = first_misses(&misses, &files);
            let task = |misses| KeyTask::Illustrate(judged.measurement.clone(), misses);
            let examples =
                self.read_again(judged.with_splits(judged.splits_with(&first)), &first, task).await?.examples;
            tally.merge(Tally { examples, ..Tally::default() });
        }
        Ok((Tally { duplicate_keys, surplus_rows, ..tally }, misses))
    }

    /// Gives a tally in which all rows with a key have passed, and the rows that fail.
    async fn find(&self) -> Result<(Tally, Found)> {
        self.note_read(&self.inputs);
        let proved = match self.operation {
            Operation::Unique => self.meeting.survey(&self.inputs, &self.types).await?,
            _ => None,
        };
        let Outcome { mut partial, findings, .. } = match proved {
            Some(proved) => proved,
            None => self.meet().await?,
        };
        let facts = std::mem::take(&mut partial.facts);
        let tally = tally_of(partial)?;
        self.meeting.run.totals.lock().counted_by_keys = Some(facts);
        Ok((tally, findings.into()))
    }

    /// The rows that would fail if there were only these.
    async fn among(&self, inputs: Vec<Input>) -> Result<Found> {
        if inputs.iter().all(|input| !input.is_judged || input.splits.is_empty()) {
            return Ok(Found::default());
        }
        self.note_read(&inputs);
        let meeting = Meeting::new(self.meeting.coordinator, self.meeting.job, self.meeting.run, &inputs);
        let check = Self { meeting, inputs, types: self.types.clone(), operation: self.operation.clone() };
        let Outcome { partial, findings, .. } = check.meet().await?;
        tally_of(partial).map(|_| findings.into())
    }

    fn note_read(&self, inputs: &[Input]) {
        let mut totals = self.meeting.run.totals.lock();
        inputs.iter().for_each(|input| totals.note(&input.splits, Reason::WholeTable));
    }

    async fn meet(&self) -> Result<Outcome> {
        let (rows, capacity) = (rows_of(&self.inputs), self.meeting.coordinator.scheduler.capacity());
        let values = self.meeting.bucketing(self.types.clone(), self.operation.clone());
        let buckets = u64::from(values.buckets);
        if !matches!(self.operation, Operation::Unique) {
            return self.meeting.meet(&self.inputs, values).await;
        }
        // Fingerprints save memory and traffic, and cost a second read wherever a key repeats. Rows that are not judged
        // are not reported, so their keys could not be confirmed.
        let room = FEW_KEY_BYTES.min(capacity.least_memory.unwrap_or(0) / 2);
        let is_costly = !self.meeting.is_alone() || rows.saturating_mul(KEY_BYTES) > room;
        if !is_costly || self.inputs.len() > 1 || !Keys::are_bytes(&self.types) {
            return self.meeting.meet(&self.inputs, values).await;
        }
        let to_confirm = self.meeting.job.part(rows / 2);
        let mut found = self.meeting.meet(&self.inputs, Bucketing { fingerprints: true, ..values.clone() }).await?;
        drop(to_confirm);
        let suspects = std::mem::take(&mut found.findings).misses;
        let confirmed = match suspects.bytes() {
            0 => return Ok(found),
            1..MOST_SUSPECT_BYTES => {
                let bucketing = Bucketing { bucket_keys: suspects.count() / buckets, ..values };
                self.meeting.meet(&[self.inputs[0].only(&suspects)], bucketing).await?
            }
            _ => self.meeting.meet(&self.inputs, values).await?,
        };
        found.merge(confirmed.uncounted());
        Ok(found)
    }

    /// A pass over judged rows, each task of which gets the misses in its own files.
    async fn read_again(
        &self,
        input: Input,
        misses: &Misses,
        task: impl Fn(Arc<Misses>) -> KeyTask + Sync,
    ) -> Result<Tally> {
        self.meeting.job.expect_rows(input.rows());
        self.note_read(std::slice::from_ref(&input));
        let read = |share: Vec<Input>| {
            let splits: Vec<Split> = share.into_iter().flat_map(|input| input.splits).collect();
            let work = Work::Keys(Box::new(task(Arc::new(misses.within(&splits)))));
            dispatch(self.meeting.job, self.meeting.run, splits, Traffic::Rows, move |_| {
                std::future::ready(Ok(work.clone()))
            })
        };
        let (mut all, mut spools) = (self.meeting.nothing_found(), Vec::new());
        let shares = self.meeting.shares(&[input]).await?;
        each(shares.into_iter().map(read).collect(), |done| {
            all.merge(done.outcome);
            spools.extend(done.rows);
            Ok(true)
        })
        .await?;
        let tally = tally_of(all.partial)?;
        self.meeting.job.live.lock().spools.extend(spools);
        Ok(tally)
    }
}

/// Where a check's index is kept, if it may have one. Spans and hashes would give redacted keys away, and the counts of
/// groups would outweigh the keys.
pub(crate) fn store<'a>(
    reuse: &'a Reuse,
    run: &Run,
    measurement: &Measurement,
    other: Option<&Other>,
) -> Option<KeyStore<'a>> {
    let is_secret = |other: &Other| {
        run.redaction.in_other(&other.plan.table.schema).touches(other.key.iter().flat_map(|key| key.roots()))
    };
    let has_index = !run.request.no_cache
        && measurement.is_storable()
        && !measurement.reads_redacted
        && !other.is_some_and(is_secret)
        && !measurement.counts_elements()
        && !other.is_some_and(|other| other.key[0].column().is_element())
        && measurement.rule().is_some_and(|rule| rule.group_by.is_empty());
    let other = other.map(|other| (other.plan.basis(), &other.key, &other.types));
    has_index.then(|| reuse.keys(fingerprint(&(measurement, other))))
}

pub(crate) fn tally_of(partial: Partial) -> Result<Tally> {
    match partial.states.into_iter().next() {
        Some(State::Tally(tally)) => Ok(tally),
        Some(State::Failed(message)) => Err(Error::new(message)),
        _ => Err(Error::new("a worker returned no tally")),
    }
}

/// Moves the rows that were found from `passed` to `failed`.
fn fail(tally: &mut Tally, by_partition: bool, misses: &Misses, files: &HashMap<u128, &DataFile>) {
    for (row_group, positions) in &misses.0 {
        let partition = by_partition.then(|| tally.partitions.entry(files[&row_group.file].partition).or_default());
        for counts in partition.into_iter().chain([&mut tally.counts]) {
            counts.failed += positions.len();
            counts.passed = counts.passed.saturating_sub(positions.len());
        }
    }
}

/// The row groups that hold the examples.
fn first_misses(misses: &Misses, files: &HashMap<u128, &DataFile>) -> Misses {
    let mut row_groups: Vec<_> = misses.0.iter().collect();
    row_groups.sort_by_key(|(row_group, _)| (&files[&row_group.file].path, row_group.first));
    let mut found = 0;
    let needed = row_groups.into_iter().take_while(|(_, positions)| {
        found += positions.len();
        found - positions.len() < MAX_EXAMPLES as u64
    });
    Misses(needed.map(|(row_group, positions)| (*row_group, positions.clone())).collect())
}
