//! Running a scan's tasks, and merging their partials as they come.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::RecordBatch;
use futures::future::{join_all, try_join_all};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use icegauge_common::encoding::fingerprint;
use icegauge_common::{Context, Error, ErrorKind, Result};
use icegauge_measure::measurement::{Kind, Measurement, Test};
use icegauge_measure::partial::{Partial, State};
use icegauge_measure::task::{FailedRows, Query, Reference, Scan, Task, Work};
use icegauge_profile::Exactness;
use icegauge_scan::memory::Reservation;
use icegauge_scan::plan::{Plan, Splits, pack};
use icegauge_scan::split::Split;

use crate::bind::Need;
use crate::judge::{self, Answer, Answers, Draft};
use crate::keys::{self, KeyCheck};
use crate::marking::Marking;
use crate::run::{FACTS, Indices, Reason, Run, SparsePartial};
use crate::scheduler::{Done, Traffic};
use crate::spool::{Spool, SpoolWriter};
use crate::state::reuse::{Reuse, Unread};
use crate::{Coordinator, Job, anomalies, examples, waves};

/// Tasks that wait for a worker hold only their splits. There are enough for any number of workers to join.
const TASKS_AHEAD: usize = 8192;

/// While no worker has joined.
pub(crate) const ASSUMED_MEMORY: u64 = 1 << 30;

/// One scan's tasks.
struct Tasks<'a> {
    coordinator: &'a Coordinator,
    job: &'a Job,
    run: &'a Arc<Run>,
    reuse: Option<Reuse>,
    /// The least that any worker has, or the coordinator.
    memory: u64,
    merged: Reservation,
}

/// Makes the measurements of the one pass, answers the rules that need more, and gives the report before redaction.
pub(crate) async fn scan(coordinator: &Coordinator, job: &Job, run: &Arc<Run>) -> Result<Draft> {
    if let Some(wanted) = failed_rows(run, Vec::new()) {
        // With no failed row, their file still has its columns.
        let mut empty = SpoolWriter::default();
        empty.write(&RecordBatch::new_empty(wanted.schema()))?;
        let mut live = job.live.lock();
        live.marking = Marking::before_verdicts(&run.bound.rules);
        live.spools.extend(empty.finish()?);
    }
    let memory = coordinator.scheduler.capacity().least_memory.unwrap_or(ASSUMED_MEMORY);
    let memory = memory.min(coordinator.scheduler.memory().size());
    let waves = waves::defer(run, memory);
    let reuse = match &coordinator.state {
        Some(state) => Reuse::open(state, run).await.context(|| "the state")?,
        None => None,
    };
    let merged = coordinator.scheduler.memory().reservation("the profiles and the groups of `per`");
    let tasks = Tasks { coordinator, job, run, reuse, memory, merged };
    let whole_table = |need: &Need| matches!(need, Need::Keys(..) | Need::Question(_) | Need::SameRows(_));
    let passes = u64::from(!tasks.is_counted_by_keys()) + waves.len() as u64;
    job.live.lock().rows_expected = passes * run.plan.rows_expected();
    let apart = run.bound.rules.iter().enumerate().filter(|(_, rule)| whole_table(&rule.need));
    let apart = tasks.answer_all(apart.map(|(index, rule)| (index, rule.need.clone())).collect());
    let mut answers = tasks.one_pass_and(apart).await?;
    tasks.settle().await?;
    for wave in waves {
        let splits = run.plan.all_splits().await?.to_vec();
        tasks.read_rest(Unread { splits, indices: wave.clone(), reason: Reason::TooWide }).await?;
        tasks.settle().await?;
        waves::condense(run, &wave);
        tasks.merged.resize(run.totals.lock().partial.states.iter().map(State::bytes).sum());
    }
    answers.extend(tasks.answer_all(judge::open_questions(run)).await?);
    anomalies::settle(coordinator, job, run, tasks.reuse.as_ref()).await?;
    let (mut report, errors) = judge::draft(run, &answers);
    job.live.lock().marking.settle(&report.rules);
    examples::complete(job, run, tasks.reuse.as_ref(), &answers, &mut report).await?;
    if let Some(reuse) = &tasks.reuse {
        reuse.tidy(coordinator.scheduler.capacity().workers).await;
    }
    Ok((report, errors))
}

impl Tasks<'_> {
    /// Whether the one pass would only count the rows, which a key check does on its way.
    fn is_counted_by_keys(&self) -> bool {
        let has_keys = self.run.bound.rules.iter().any(|rule| matches!(rule.need, Need::Keys(..)));
        has_keys && self.run.bound.measurements.is_empty() && self.reuse.is_none()
    }

    async fn one_pass_and(&self, apart: impl Future<Output = Result<Answers>>) -> Result<Answers> {
        if !self.is_counted_by_keys() {
            return Ok(futures::try_join!(self.one_pass(), apart)?.1);
        }
        let answers = apart.await?;
        let counted = self.run.totals.lock().counted_by_keys.take();
        match counted {
            Some(facts) => self.run.totals.lock().partial.facts.merge(facts),
            None => self.one_pass().await?,
        }
        Ok(answers)
    }

    async fn one_pass(&self) -> Result<()> {
        let run = self.run;
        let recalled = match &self.reuse {
            Some(reuse) => reuse.recall().await?,
            None => None,
        };
        let Some(remaining) = recalled else {
            // Work starts as soon as the first manifest is read.
            let splits = run.plan.splits().inspect_ok(|splits| drop(self.reuse.as_ref().map(|r| r.planned(splits))));
            return self.read(splits.boxed(), run.plan.rows_expected(), &run.indices(), self.why(Reason::New)).await;
        };
        self.note_references(&run.indices(), Reason::Reused).await?;
        let unread = remaining.iter().map(|unread| rows_of(&unread.splits)).fold(0, u64::saturating_add);
        self.job.live.lock().rows_reused += run.plan.rows_expected().saturating_sub(unread);
        try_join_all(remaining.into_iter().map(|unread| self.read_rest(unread)).collect::<Vec<_>>()).await.map(drop)
    }

    /// Brings each profile to the one form that its column has, however the work went. One that was sampled for far
    /// more values than it has is made again.
    async fn settle(&self) -> Result<()> {
        let exactness = self.exactness(true);
        let coarse = self.run.forget_coarse_profiles(exactness);
        if !coarse.is_empty() {
            let splits = self.run.plan.all_splits().await?.to_vec();
            self.read_rest(Unread { splits, indices: coarse, reason: Reason::TooCoarse }).await?;
        }
        let run = self.run.clone();
        let threads = self.coordinator.scheduler.capacity().threads;
        let finish = move || run.totals.lock().finish_profiles(exactness, threads);
        tokio::task::spawn_blocking(finish).await.map_err(Error::caused_by)
    }

    /// Until the rows have been counted, it goes by the manifest list, which may not say.
    fn exactness(&self, has_counted: bool) -> Exactness {
        let rows = if has_counted {
            Some(self.run.totals.lock().partial.facts.total_rows())
        } else {
            Some(self.run.plan.rows_expected()).filter(|rows| *rows > 0)
        };
        let profiles = self.run.bound.measurements.iter().filter(|measurement| measurement.kind == Kind::Profile);
        Exactness::new(rows, profiles.count(), self.memory)
    }

    async fn read_rest(&self, Unread { splits, indices, reason }: Unread) -> Result<()> {
        let rows = rows_of(&splits);
        self.read(stream::iter([Ok(splits)]).boxed(), rows, &indices, reason).await
    }

    /// Each partial is stored as it comes, so that a scan that is cut short loses only the tasks in flight.
    async fn read(&self, splits: Splits<'_>, rows: u64, indices: &Indices, reason: Reason) -> Result<()> {
        self.note_references(indices, self.why(Reason::WholeTable)).await?;
        let exactness = self.exactness(reason == Reason::TooCoarse);
        let merge = |splits: Vec<Split>| async move {
            let partial = self.measure(splits.clone(), indices, reason, exactness).await?;
            if let Some(reuse) = self.reuse.as_ref().filter(|_| reason != Reason::TooWide) {
                reuse.keep(&splits, &partial).await;
            }
            let mut totals = self.run.totals.lock();
            totals.note(&splits, reason);
            partial.merge_into(&mut totals.partial);
            totals.partial.profiles().for_each(|profile| profile.thin(exactness));
            self.merged.try_resize(totals.partial.states.iter().map(State::bytes).sum())
        };
        let tasks = pack(splits, rows, self.coordinator.scheduler.capacity().workers, self.coordinator.task_size);
        tasks.try_for_each_concurrent(TASKS_AHEAD, merge).await
    }

    async fn measure(
        &self,
        splits: Vec<Split>,
        indices: &Indices,
        reason: Reason,
        exactness: Exactness,
    ) -> Result<SparsePartial> {
        let can_guess = reason != Reason::TooCoarse && self.run.plan.reading.filter.is_none();
        let rows_expected = if can_guess { self.run.plan.rows_expected() } else { 0 };
        let measured: Arc<[usize]> = indices.range(..FACTS).copied().collect();
        let work = |run: Arc<Run>| {
            let measured = measured.clone();
            async move {
                let measurements = pick(&run.bound.measurements, &measured);
                let references = references(&run, &measurements).await?;
                let failed_rows = failed_rows(&run, pick(&run.bound.rule_names, &measured));
                let seen = pick(&run.totals.lock().seen(), &measured);
                Ok(Work::Scan(Scan {
                    measurements: measurements.into(),
                    seen,
                    rows_expected,
                    exactness,
                    references,
                    failed_rows,
                }))
            }
        };
        let done = dispatch(self.job, self.run, splits, Traffic::Rows, work).await?;
        self.job.live.lock().spools.extend(done.rows);
        let Partial { facts, states } = done.outcome.partial;
        Ok(SparsePartial {
            facts: indices.contains(&FACTS).then_some(facts),
            states: measured.iter().copied().zip(states).collect(),
        })
    }

    /// A rule that cannot be answered is that rule's error. A cluster that cannot be reached is the scan's.
    async fn answer_all(&self, needs: Vec<(usize, Need)>) -> Result<Answers> {
        let answer = |(index, need): (usize, Need)| async move {
            match self.answer(index, need).await {
                Err(error) if error.kind == ErrorKind::Transient => Err(error),
                answer => Ok((index, answer)),
            }
        };
        join_all(needs.into_iter().map(answer).collect::<Vec<_>>()).await.into_iter().collect()
    }

    async fn answer(&self, index: usize, need: Need) -> Result<Answer> {
        let (run, job) = (self.run, &self.job.part(self.run.plan.rows_expected()));
        let failed_rows = failed_rows(run, vec![vec![run.bound.rules[index].rule.name.clone()]]);
        let earlier = self.run.plan.earlier().filter(|_| matches!(need, Need::Keys(_, None)));
        let kept = match &self.reuse {
            Some(reuse) => question(run, &need, earlier.as_ref()).await?.map(|question| (reuse, question)),
            None => None,
        };
        let store = match (&self.reuse, &need) {
            (Some(reuse), Need::Keys(measurement, other)) => keys::store(reuse, run, measurement, other.as_deref()),
            _ => None,
        };
        if let Some((reuse, question)) = kept
            && let Some(answer) = reuse.answer(question).await
            && !needs_rows(run, index, &answer)
        {
            self.note_files(&need, earlier.as_ref(), Reason::Reused).await?;
            return Ok(answer);
        }
        let answer = match &need {
            Need::Keys(measurement, other) => {
                let measurement = (**measurement).clone();
                let check = KeyCheck::new(self.coordinator, job, run, measurement, other.as_deref(), earlier.as_ref());
                let (tally, misses) = check.await?.tally(failed_rows, store.as_ref()).await?;
                run.totals.lock().misses.insert(index, Arc::new(misses));
                Answer::Tally(tally)
            }
            Need::Question(question) => question.answer(self.coordinator, job, run, failed_rows).await?,
            Need::SameRows(sides) => {
                Answer::Sameness(Box::new(sides.answer(self.coordinator, job, run, failed_rows).await?))
            }
            _ => return Err(Error::new("it needs no task of its own")),
        };
        // A check with an index has noted the files that it read.
        let reason = if store.is_some() { Reason::Reused } else { self.why(Reason::WholeTable) };
        self.note_files(&need, earlier.as_ref(), reason).await?;
        if let Some((reuse, question)) = kept {
            reuse.keep_answer(question, &answer).await;
        }
        Ok(answer)
    }

    /// Counts the files, of any table, on which the answer to a rule's own task rests.
    async fn note_files(&self, need: &Need, earlier: Option<&Plan>, reason: Reason) -> Result<()> {
        let plans = match need {
            Need::Question(question) => question.plans(self.run),
            Need::SameRows(sides) => sides.plans(self.run),
            Need::Keys(_, other) => {
                other.iter().map(|other| &other.plan).chain(earlier).chain([&self.run.plan]).collect()
            }
            _ => Vec::new(),
        };
        for plan in plans {
            let splits = plan.all_splits().await?;
            self.run.totals.lock().note(splits, reason);
        }
        Ok(())
    }

    /// Counts the files of the other tables in which these measurements look keys up.
    async fn note_references(&self, measured: &Indices, reason: Reason) -> Result<()> {
        let measurements = &self.run.bound.measurements;
        for other in &self.run.bound.references {
            if measured.range(..FACTS).any(|index| looks_up(&measurements[*index], other.id)) {
                let splits = other.plan.all_splits().await?;
                self.run.totals.lock().note(splits, reason);
            }
        }
        Ok(())
    }

    /// `usual`, unless the scan as a whole could reuse nothing.
    fn why(&self, usual: Reason) -> Reason {
        match (&self.coordinator.state, &self.reuse) {
            (None, _) => Reason::NoState,
            _ if self.run.request.no_cache => Reason::NoCache,
            (_, None) => Reason::NeverStored,
            _ => usual,
        }
    }
}

/// Whether the rows that miss are wanted, which a stored answer does not have.
fn needs_rows(run: &Run, index: usize, answer: &Answer) -> bool {
    let rule = &run.bound.rules[index];
    let needs_positions = matches!(rule.need, Need::Keys(..)) && (run.request.explain || rule.rule.per.is_some());
    match answer {
        Answer::Tally(tally) => (run.request.failed_rows || needs_positions) && tally.counts.misses() > 0,
        Answer::Sameness(_) => run.request.failed_rows,
        Answer::Value(..) | Answer::Load(_) => false,
    }
}

/// A hash of all that a rule's own task depends on, if its answer may be stored.
async fn question(run: &Run, need: &Need, earlier: Option<&Plan>) -> Result<Option<u128>> {
    let (asked, others): (_, Vec<&Plan>) = match need {
        Need::Keys(measurement, other) if measurement.is_storable() => {
            (fingerprint(&(measurement, other.as_ref().map(|other| other.id))), earlier.into_iter().collect())
        }
        Need::Question(question) => return question.identity(run).await,
        Need::SameRows(sides) => return sides.identity(run).await,
        _ => return Ok(None),
    };
    let mut contents = vec![run.plan.content().await?];
    for plan in others {
        contents.push(plan.content().await?);
    }
    Ok(Some(fingerprint(&(asked, contents))))
}

/// The other tables that a task with these measurements must hold.
pub(crate) async fn references(run: &Run, measurements: &[Measurement]) -> Result<Vec<(u128, Arc<Reference>)>> {
    let mut references = Vec::new();
    for other in &run.bound.references {
        if measurements.iter().any(|measurement| looks_up(measurement, other.id)) {
            references.push((other.id, other.reference().await?));
        }
    }
    Ok(references)
}

fn pick<T: Clone>(all: &[T], indices: &[usize]) -> Vec<T> {
    indices.iter().map(|index| all[*index].clone()).collect()
}

fn looks_up(measurement: &Measurement, other: u128) -> bool {
    measurement.rule().is_some_and(|rule| rule.test == Test::Known(other))
}

fn rows_of(splits: &[Split]) -> u64 {
    splits.iter().map(Split::rows).fold(0, u64::saturating_add)
}

pub(crate) async fn query(job: &Job, run: &Arc<Run>, query: Query) -> Result<Spool> {
    let work = move |_| std::future::ready(Ok(Work::Query(Box::new(query.clone()))));
    let done = dispatch(job, run, run.plan.all_splits().await?.to_vec(), job.result_traffic()?, work).await?;
    let splits = run.plan.all_splits().await?;
    run.totals.lock().note(splits, Reason::NoState);
    done.rows.context(|| "a worker returned no rows")
}

/// `work` is called again for each attempt, so that its credentials are fresh.
pub(crate) async fn dispatch<F: Future<Output = Result<Work>> + Send + 'static>(
    job: &Job,
    run: &Arc<Run>,
    splits: Vec<Split>,
    traffic: Traffic,
    work: impl Fn(Arc<Run>) -> F + Send + Sync,
) -> Result<Done> {
    let was_tried = AtomicBool::new(false);
    let make = || {
        let is_retry = was_tried.swap(true, Ordering::Relaxed);
        let (run, splits, work) = (run.clone(), splits.clone(), work(run.clone()));
        async move {
            if is_retry {
                run.plan.table.source.distrust_access().await;
            }
            Ok(Task {
                job: String::new(),
                id: 0,
                slice: run.plan.slice(splits).await?,
                work: work.await?,
                peers: Vec::new(),
                batch_rows: None,
            })
        }
        .boxed()
    };
    let done = job.queue.run_with(make, &traffic).await.map_err(|error| run.plan.table.with_snapshot(error))?;
    run.totals.lock().count(&done);
    Ok(done)
}

fn failed_rows(run: &Run, rules: Vec<Vec<String>>) -> Option<FailedRows> {
    let wanted = || FailedRows {
        columns: run.redaction.visible(&run.plan.table.schema.fields),
        rules,
        has_details: run.bound.rules.iter().any(|rule| rule.need.lists_failures()),
    };
    run.request.failed_rows.then(wanted)
}
