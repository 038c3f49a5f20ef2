//! One pass over a slice that makes all of a task's measurements.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use futures::future::try_join_all;
use icegauge_common::encoding::fingerprint;
use icegauge_common::{Context, Error, ErrorKind, Result};
use icegauge_measure::keys::Sections;
use icegauge_measure::measurement::{Kind, Measurement, Test};
use icegauge_measure::partial::{MAX_EXAMPLES, Partial, State};
use icegauge_measure::task::{Outcome, Output, Scan};
use icegauge_profile::Sampling;
use icegauge_scan::memory::Reservation;
use icegauge_scan::nested::Frame;
use icegauge_scan::read::{Batch, Selection};
use icegauge_scan::rows::{Decoded, LiveRows, Rows};
use icegauge_scan::split::Slice;
use parking_lot::Mutex;

use crate::keys::{self, KeyRole, KeySet, mask_of};
use crate::periods::PeriodFolder;
use crate::profiling::Profiler;
use crate::rules::{Judge, Prepared, Scoping};
use crate::units::{self, Unit};
use crate::worker::Sink;
use crate::{Worker, failed_rows};

/// Smaller units are run together, to spread the cost of a request and of a hand-over between threads.
const JOB_BYTES: u64 = 1 << 20;
const JOB_VALUES: usize = 1 << 20;

/// What the tasks of a job share on a worker.
pub(crate) struct Compiled {
    prepared: Vec<Result<Prepared>>,
    /// The last one has all the measurements, for files whose columns cannot be read apart.
    units: Vec<Unit>,
}

pub(crate) struct Pass {
    worker: Worker,
    scan: Scan,
    compiled: Arc<Compiled>,
    references: HashMap<u128, Result<Arc<KeySet>>>,
    role: KeyRole,
    sink: Sink,
    seen: Vec<Arc<AtomicU64>>,
    /// For each measurement, the states that no thread is folding into.
    idle: Vec<Mutex<Vec<Held>>>,
    profiles: Reservation,
    groups: Reservation,
    other_bytes: u64,
}

/// A state, and what is reserved for it.
struct Held {
    state: State,
    bytes: u64,
}

/// One measurement at work on one row group.
struct Accumulator<'a> {
    index: usize,
    state: State,
    /// What was reserved for the state when the work began, and what is now.
    bytes_before: u64,
    bytes: u64,
    work: Option<Work<'a>>,
}

enum Work<'a> {
    Profile(Scoping<'a>, Profiler),
    Periods(Box<PeriodFolder<'a>>),
    /// With the rows that missed, if they are wanted.
    Rule(Box<Judge<'a>>, Option<BooleanBufferBuilder>),
}

impl Pass {
    pub(crate) async fn new(worker: &Worker, scan: Scan, sink: Sink) -> Result<Self> {
        let (shared, measurements) = (&worker.shared, scan.measurements.clone());
        let compile = async move {
            let mut units = units::plan(&measurements);
            units.push(Unit::of(&measurements, (0..measurements.len()).collect()));
            Ok(Compiled { prepared: measurements.iter().map(Prepared::new).collect(), units })
        };
        let compiled = shared
            .compiled
            .get(fingerprint(&scan.measurements), async { shared.reader.threads.cpu(compile).await })
            .await?;
        let (mut references, bytes) = (HashMap::new(), AtomicU64::new(0));
        for (id, reference) in &scan.references {
            match shared.references.get(reference.slice.cache_key(*id), keys::load(worker, reference, &bytes)).await {
                Err(error) if error.kind == ErrorKind::Transient => return Err(error),
                loaded => references.insert(*id, loaded),
            };
        }
        let count = scan.measurements.len();
        let seen = (0..count).map(|index| Arc::new(scan.seen.get(index).copied().unwrap_or(0).into())).collect();
        let (idle, other_bytes) = ((0..count).map(|_| Mutex::default()).collect(), bytes.load(Ordering::Relaxed));
        Ok(Self {
            worker: worker.clone(),
            scan,
            compiled,
            references,
            role: KeyRole::None,
            sink,
            seen,
            idle,
            profiles: worker.memory().reservation("the profiles"),
            groups: worker.memory().reservation("the groups of `per`"),
            other_bytes,
        })
    }

    pub(crate) fn with_role(self, role: KeyRole) -> Self {
        Self { role, ..self }
    }

    pub(crate) async fn run(self, slice: Slice) -> Result<Outcome> {
        let rows = match self.role {
            KeyRole::None => self.worker.rows(slice).await?,
            _ => self.worker.rows_to_read_again(slice).await?,
        };
        let pass = Arc::new(self);
        let (chooser, visitor, source) = (pass.clone(), pass.clone(), rows.clone());
        rows.walk(
            move |row_group| chooser.role.wants(row_group),
            move |live_rows| visitor.clone().fold_row_group(source.clone(), live_rows),
        )
        .await?;
        let finish = |pass: Arc<Self>, indices: std::ops::Range<usize>| async move {
            Ok(indices.map(|index| pass.finish(index)).collect::<Vec<_>>())
        };
        let (count, shared) = (pass.idle.len(), &pass.worker.shared);
        let step = count.div_ceil(2 * shared.reader.budget.threads).max(1);
        let shares = (0..count)
            .step_by(step)
            .map(|at| shared.reader.threads.cpu(finish(pass.clone(), at..count.min(at + step))));
        let states = try_join_all(shares).await?.into_iter().flatten().collect();
        let partial = Partial { facts: std::mem::take(&mut rows.facts.lock()), states };
        Ok(Outcome { partial, bytes_read: rows.storage.bytes_read() + pass.other_bytes, ..Outcome::default() })
    }

    fn finish(&self, index: usize) -> State {
        let measurement = &self.scan.measurements[index];
        let mut states = std::mem::take(&mut *self.idle[index].lock()).into_iter().map(|held| held.state);
        let mut state = states.next().unwrap_or_else(|| State::empty(measurement));
        states.for_each(|other| state.merge(other));

        if let State::Tally(tally) = &mut state
            && !measurement.counts_elements()
        {
            tally.partitions.retain(|_, counts| counts.misses() + counts.ignored > 0);
        }
        state
    }

    async fn fold_row_group(self: Arc<Self>, rows: Arc<Rows>, live_rows: LiveRows) -> Result<()> {
        // The positions of elements are no rows.
        let listed =
            self.role.only_listed(&live_rows.row_group).filter(|_| !self.scan.measurements[0].counts_elements());
        let live_rows = listed
            .map_or(live_rows.clone(), |positions| live_rows.narrowed(mask_of(positions, 0, live_rows.row_group.rows)));
        let jobs = self.jobs(&live_rows)?.into_iter().map(|job| {
            let (units, selections): (Vec<usize>, Vec<Selection>) = job.into_iter().unzip();
            let (pass, rows_again, live_again) = (self.clone(), rows.clone(), live_rows.clone());
            rows.compute(&live_rows.row_group, selections, move |decoded| async move {
                pass.fold_units(&units, decoded, &rows_again, &live_again).await
            })
        });
        // Polled in order, so that the largest job is first in line for memory.
        let missed: Vec<(usize, BooleanBuffer)> = try_join_all(jobs).await?.into_iter().flatten().collect();
        if let Some(wanted) = self.scan.failed_rows.as_ref().filter(|_| !missed.is_empty()) {
            failed_rows::send(&rows, &live_rows.row_group, wanted, missed, &self.sink).await?;
        }
        self.sink.send(Output::Progress(live_rows.row_group.rows as u64)).await
    }

    /// The units of a row group in jobs, largest first, so that the threads finish together.
    fn jobs(&self, LiveRows { row_group, live }: &LiveRows) -> Result<Vec<Vec<(usize, Selection)>>> {
        let whole = self.compiled.units.len() - 1;
        let units = if row_group.is_columnar() { 0..whole } else { whole..whole + 1 };
        let (mut jobs, mut bytes, mut values) = (Vec::<Vec<_>>::new(), 0, 0);
        for unit in units {
            let selection = row_group.select(&self.compiled.units[unit].fields)?.normalized().only(live.clone());
            (bytes, values) = (selection.bytes().saturating_add(bytes), values + row_group.rows);
            match jobs.last_mut() {
                Some(job) if bytes <= JOB_BYTES && values <= JOB_VALUES => job.push((unit, selection)),
                _ => {
                    (bytes, values) = (selection.bytes(), row_group.rows);
                    jobs.push(vec![(unit, selection)]);
                }
            }
        }
        jobs.sort_by_key(|job| std::cmp::Reverse(job.iter().map(|(_, selection)| selection.bytes()).max()));
        Ok(jobs)
    }

    /// Returns the rows that missed each rule, if failed rows are wanted.
    async fn fold_units(
        &self,
        units: &[usize],
        mut decoded: Decoded,
        rows: &Rows,
        live_rows: &LiveRows,
    ) -> Result<Vec<(usize, BooleanBuffer)>> {
        let file = rows.slice.reading.conceal(&live_rows.row_group.data_file().path);
        let mut missed = Vec::new();
        for unit in units.iter().map(|unit| &self.compiled.units[*unit]) {
            let mut accumulators: Vec<Accumulator> =
                unit.measurements.iter().map(|index| self.accumulator(*index, &file, live_rows)).collect();
            for batch in decoded.next_selection()? {
                let batch = batch?;
                let frame = Frame::new(&unit.fields, &batch);
                let live = live_rows.live_in(&batch);
                for accumulator in &mut accumulators {
                    let keys =
                        accumulator.fold(&self.scan.measurements[accumulator.index], &frame, &batch, live.as_ref());
                    if let Some(keys) = keys.context(|| live_rows.row_group.location())? {
                        self.sink.send(Output::Keys(keys)).await?;
                    }
                    self.reserve_groups(accumulator)?;
                }
                if matches!(self.role, KeyRole::Illustrate(_)) && accumulators.iter().all(Accumulator::has_examples) {
                    break;
                }
            }
            for mut accumulator in accumulators {
                match (&mut accumulator.work, &mut accumulator.state) {
                    (Some(Work::Profile(_, profiler)), State::Profile(profile)) => {
                        profiler.flush(profile).context(|| live_rows.row_group.location())?;
                        self.reserve_profile(&mut accumulator.bytes, profile.bytes())?;
                    }
                    (Some(Work::Periods(folder)), State::Periods(periods)) => {
                        folder.flush(periods).context(|| live_rows.row_group.location())?;
                        self.reserve_profile(&mut accumulator.bytes, periods.bytes())?;
                    }
                    (Some(Work::Rule(judge, rows)), State::Tally(tally)) => {
                        judge.flush(tally);
                        missed.extend(rows.as_mut().map(|rows| (accumulator.index, rows.finish())));
                    }
                    _ => {}
                }
                accumulator.state.enforce_limits();
                self.reserve_groups(&mut accumulator)?;
                self.idle[accumulator.index].lock().push(Held { state: accumulator.state, bytes: accumulator.bytes });
            }
        }
        missed.retain(|(_, rows)| rows.count_set_bits() > 0);
        Ok(missed)
    }

    fn reserve_profile(&self, reserved: &mut u64, bytes: u64) -> Result<()> {
        let before = std::mem::replace(reserved, bytes);
        self.profiles.shrink(before.saturating_sub(bytes));
        self.profiles.try_grow(bytes.saturating_sub(before))
    }

    /// Groups that do not fit end their rule alone.
    fn reserve_groups(&self, accumulator: &mut Accumulator) -> Result<()> {
        let Some(Work::Rule(judge, _)) = &accumulator.work else { return Ok(()) };
        let mut bytes = accumulator.bytes_before + judge.group_bytes();
        if bytes > accumulator.bytes
            && let Err(error) = self.groups.try_grow(bytes - accumulator.bytes)
        {
            if error.kind == ErrorKind::Transient {
                return Err(error);
            }
            accumulator.state = State::Failed(error.message);
            bytes = accumulator.bytes;
        }
        if let State::Failed(_) = accumulator.state {
            self.groups.shrink(bytes.max(accumulator.bytes));
            accumulator.work = None;
            bytes = 0;
        } else if bytes < accumulator.bytes {
            self.groups.shrink(accumulator.bytes - bytes);
        }
        accumulator.bytes = bytes;
        Ok(())
    }

    fn accumulator<'a>(&'a self, index: usize, file: &'a str, live_rows: &'a LiveRows) -> Accumulator<'a> {
        let measurement = &self.scan.measurements[index];
        let work = || -> Result<Work<'a>> {
            let prepared = self.compiled.prepared[index].as_ref().map_err(Error::clone)?;
            let scoping = Scoping::new(measurement, prepared);
            if let Kind::Periods(periodic) = &measurement.kind {
                return Ok(Work::Periods(Box::new(PeriodFolder::new(scoping, periodic, &live_rows.row_group))));
            }
            let Some(rule) = measurement.rule() else {
                let row_group = (&live_rows.row_group.data_file().path, live_rows.row_group.first);
                let seed = fingerprint(&(row_group, measurement.columns[0].column().field().id)) as u64;
                let sampling = Sampling::new(seed, self.seen[index].clone(), self.scan.exactness);
                let expected = if measurement.filter.is_some() { 0 } else { self.scan.rows_expected };
                return Ok(Work::Profile(
                    scoping,
                    Profiler::new(measurement.columns[0].ty().clone(), sampling, expected),
                ));
            };
            let known = match &rule.test {
                Test::Known(id) => Some(self.references.get(id).context(|| "the other table was not sent")?),
                _ => None,
            };
            let known = known.map(|known| known.as_deref().map_err(Error::clone)).transpose()?;
            let wants_rows = self.scan.failed_rows.as_ref().is_some_and(|wanted| !wanted.rules[index].is_empty());
            let judge = Judge::new(scoping, rule, known, &self.role, &live_rows.row_group, file);
            Ok(Work::Rule(Box::new(judge), wants_rows.then(|| BooleanBufferBuilder::new(live_rows.row_group.rows))))
        };
        match work() {
            Ok(work) => {
                // Each row group finds its own failure, so that timing does not choose the one that is reported.
                let idle = self.idle[index].lock().pop_if(|held| !matches!(held.state, State::Failed(_)));
                let Held { state, bytes } = idle.unwrap_or_else(|| Held { state: State::empty(measurement), bytes: 0 });
                Accumulator { index, state, bytes_before: bytes, bytes, work: Some(work) }
            }
            Err(error) => {
                Accumulator { index, state: State::Failed(error.message), bytes_before: 0, bytes: 0, work: None }
            }
        }
    }
}

impl Accumulator<'_> {
    /// A rule's error ends that rule alone. Returns the batch's keys, in a pass that collects them.
    fn fold(
        &mut self,
        measurement: &Measurement,
        frame: &Frame,
        batch: &Batch,
        live: Option<&BooleanBuffer>,
    ) -> Result<Option<Sections>> {
        let folded = match (&mut self.work, &mut self.state) {
            (Some(Work::Profile(scoping, profiler)), State::Profile(profile)) => match scoping.scope(frame, live) {
                Ok(scope) => {
                    profiler.fold(
                        profile,
                        frame.rows,
                        &scope.items[0].values,
                        scope.chosen.as_ref(),
                        scope.present.as_ref(),
                    )?;
                    Ok(None)
                }
                Err(error) => Err(error),
            },
            (Some(Work::Periods(folder)), State::Periods(periods)) => folder.fold(periods, frame, live).map(|()| None),
            (Some(Work::Rule(judge, missed)), State::Tally(tally)) => {
                judge.fold(tally, frame, batch.offset, live, missed.as_mut())
            }
            _ => Ok(None),
        };
        self.state.enforce_limits();
        Ok(folded.unwrap_or_else(|error| {
            let cause =
                if measurement.reads_redacted { "it failed on a value that is redacted".into() } else { error.message };
            self.state = State::Failed(cause);
            None
        }))
    }

    fn has_examples(&self) -> bool {
        matches!(&self.work, Some(Work::Rule(judge, _)) if judge.examples_taken() >= MAX_EXAMPLES)
    }
}
