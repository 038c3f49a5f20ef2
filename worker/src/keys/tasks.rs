//! A worker's part in a key check.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::future::try_join_all;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use icegauge_common::Result;
use icegauge_common::schema::Type;
use icegauge_measure::keys::{Bucketing, Collection, KeyTask, Operation, Sections};
use icegauge_measure::measurement::Measurement;
use icegauge_measure::task::{FailedRows, Outcome, Output, Scan};
use icegauge_scan::split::Slice;

use super::matching::find_misses;
use super::sections::Collector;
use super::store::Store;
use super::summary::Summariser;
use super::survey::Survey;
use super::{KeyRole, intervals};

use crate::scan::Pass;
use crate::worker::Sink;
use crate::{Worker, compare, groups};

/// Sections go to the coordinator in messages of about this size, which it reads back a few buckets at a time.
const MESSAGE_BYTES: u64 = 8 << 20;

type Outputs = BoxStream<'static, Result<Output>>;

/// `sections` are those that come with the task.
pub(crate) async fn run(
    worker: Worker,
    task: KeyTask,
    slice: Slice,
    sections: BoxStream<'static, Result<Sections>>,
    sink: Sink,
) -> Result<Outcome> {
    match task {
        KeyTask::Survey(collections, types) => survey(&worker, collections, types, &sink).await,
        KeyTask::Summarise(collections, types, hashing) => {
            let summariser = Arc::new(Summariser::new(types, hashing, worker.memory().for_keys()));
            let role = || KeyRole::Summarise(summariser.clone());
            let mut outcome = read(collections, |collection| read_as(&worker, collection, role(), &sink)).await?;
            outcome.findings.summary = worker.threads().cpu(async move { Ok(summariser.finish()) }).await?;
            Ok(outcome)
        }
        KeyTask::Collect(collections, bucketing) => {
            let outputs = collect(&worker, collections, &bucketing);
            worker.threads().cpu(send_on(worker.clone(), outputs, sink)).await
        }
        KeyTask::Match(bucketing) => {
            let outputs = sections.map_ok(Output::Keys).boxed();
            worker.threads().cpu(hold_and_match(worker.clone(), outputs, bucketing, sink)).await
        }
        KeyTask::CollectAndMatch(collections, bucketing) => {
            let outputs = collect(&worker, collections, &bucketing);
            worker.threads().cpu(hold_and_match(worker.clone(), outputs, bucketing, sink)).await
        }
        KeyTask::Judge(measurement, misses, failed_rows) => {
            pass(&worker, measurement, failed_rows, KeyRole::Judge(misses), slice, &sink).await
        }
        KeyTask::Illustrate(measurement, misses) => {
            pass(&worker, measurement, None, KeyRole::Illustrate(misses), slice, &sink).await
        }
    }
}

async fn survey(worker: &Worker, collections: Vec<Collection>, types: Vec<Type>, sink: &Sink) -> Result<Outcome> {
    let survey = Arc::new(Survey::new(types));
    let passes = read(collections, |collection| read_as(worker, collection, KeyRole::Survey(survey.clone()), sink));
    let mut outcome = survey.broken.run_until_cancelled(passes).await.transpose()?.unwrap_or_default();
    outcome.findings.runs = std::mem::take(&mut survey.runs.lock());
    Ok(outcome)
}

/// Yields the sections of each batch, and then the outcome of the passes.
fn collect(worker: &Worker, collections: Vec<Collection>, bucketing: &Bucketing) -> Outputs {
    let (reader, bucketing) = (worker.clone(), bucketing.clone());
    worker.streamed(|sink| async move {
        let outcome = read(collections, |collection| collect_one(&reader, collection, &bucketing, &sink)).await?;
        sink.send(Output::Done(Box::new(outcome))).await
    })
}

async fn collect_one(worker: &Worker, collection: Collection, bucketing: &Bucketing, sink: &Sink) -> Result<Outcome> {
    let collector = Collector { bucketing: bucketing.clone(), is_judged: collection.is_judged };
    let role = match (&bucketing.operation, &collection.suspects) {
        (Operation::Compare(pairing), _) => {
            return compare::collect(worker, collection, bucketing, pairing, sink).await;
        }
        (Operation::Groups(grouping), _) => {
            return groups::collect(worker, collection, bucketing, grouping, sink).await;
        }
        (Operation::Unique | Operation::Lookup | Operation::Disjoint { .. }, Some(suspects)) => {
            KeyRole::Confirm(collector, suspects.clone())
        }
        (Operation::Unique | Operation::Lookup | Operation::Disjoint { .. }, None) => KeyRole::Collect(collector),
    };
    read_as(worker, collection, role, sink).await
}

async fn read_as(worker: &Worker, collection: Collection, role: KeyRole, sink: &Sink) -> Result<Outcome> {
    let outcome = pass(worker, collection.measurement, None, role, collection.slice, sink).await?;
    Ok(if collection.is_judged { outcome } else { outcome.uncounted() })
}

async fn read<F: Future<Output = Result<Outcome>>>(
    collections: Vec<Collection>,
    pass: impl Fn(Collection) -> F,
) -> Result<Outcome> {
    let passes: Vec<F> = collections.into_iter().map(pass).collect();
    let mut outcomes = try_join_all(passes).await?.into_iter();
    let mut all = outcomes.next().unwrap_or_default();
    outcomes.for_each(|outcome| all.merge(outcome));
    Ok(all)
}

async fn pass(
    worker: &Worker,
    measurement: Measurement,
    failed_rows: Option<FailedRows>,
    role: KeyRole,
    slice: Slice,
    sink: &Sink,
) -> Result<Outcome> {
    let scan = Scan { measurements: Arc::new(vec![measurement]), failed_rows, ..Scan::default() };
    Pass::new(worker, scan, sink.clone()).await?.with_role(role).run(slice).await
}

/// Passes all but sections on, and keeps the outcome.
async fn next_sections(outputs: &mut Outputs, outcome: &mut Outcome, sink: &Sink) -> Result<Option<Sections>> {
    while let Some(output) = outputs.try_next().await? {
        match output {
            Output::Keys(sections) => return Ok(Some(sections)),
            Output::Done(done) => *outcome = *done,
            Output::Rows(_) | Output::Progress(_) => sink.send(output).await?,
        }
    }
    Ok(None)
}

async fn send_on(worker: Worker, mut outputs: Outputs, sink: Sink) -> Result<Outcome> {
    let held = worker.memory().for_keys();
    let enough = MESSAGE_BYTES.min(worker.memory().size() / 64);
    let (mut outcome, mut waiting) = (Outcome::default(), Vec::new());
    while let Some(sections) = next_sections(&mut outputs, &mut outcome, &sink).await? {
        held.grow(sections.bytes.len() as u64);
        waiting.push(sections);
        if held.bytes() >= enough {
            let message = Sections::concat(&std::mem::take(&mut waiting));
            sink.send(Output::Keys(message)).await?;
            held.resize(0);
        }
    }
    if !waiting.is_empty() {
        sink.send(Output::Keys(Sections::concat(&waiting))).await?;
    }
    Ok(outcome)
}

async fn hold_and_match(worker: Worker, outputs: Outputs, bucketing: Bucketing, sink: Sink) -> Result<Outcome> {
    // A third of the rows are reported only as their keys are matched.
    let owed = Arc::new(AtomicU64::new(0));
    let owing = owed.clone();
    let hold_back = move |output| match output {
        Output::Progress(rows) => {
            owing.fetch_add(rows / 3, Ordering::Relaxed);
            Output::Progress(rows - rows / 3)
        }
        other => other,
    };
    let mut outputs = outputs.map_ok(hold_back).boxed();
    let (mut outcome, mut store) = (Outcome::default(), Store::new(bucketing.buckets, worker.memory()));
    while let Some(sections) = next_sections(&mut outputs, &mut outcome, &sink).await? {
        store.hold(sections)?;
    }
    let (owed, buckets) = (owed.load(Ordering::Relaxed), u64::from(bucketing.buckets.max(1)));
    if owed > 0 {
        sink.send(Output::Progress(owed % buckets)).await?;
        store.progress = Some((sink.clone(), owed / buckets));
    }
    let findings = match &bucketing.operation {
        Operation::Unique | Operation::Lookup => find_misses(&worker, store, &bucketing).await?,
        Operation::Disjoint { gaps_fail } => intervals::find_misses(&worker, store, &bucketing, *gaps_fail).await?,
        Operation::Groups(grouping) => groups::judge(&worker, store, &bucketing, grouping, &sink).await?,
        Operation::Compare(pairing) => compare::pair_off(&worker, store, &bucketing, pairing, &sink).await?,
    };
    outcome.findings.merge(findings);
    Ok(outcome)
}
