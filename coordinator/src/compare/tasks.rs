//! Running the tasks of a comparison.

use std::sync::Arc;

use icegauge_common::Result;
use icegauge_measure::compare::{CompareTask, NEW, Pairing, Role, Step};
use icegauge_measure::keys::{Bucketing, Misses, Operation};
use icegauge_measure::task::{Outcome, Work};
use icegauge_scan::plan::Plan;
use icegauge_scan::split::Split;

use crate::execute::dispatch;
use crate::keys::{Input, Meeting, each};
use crate::run::Run;
use crate::scheduler::Traffic;
use crate::spool::Spool;
use crate::{Coordinator, Job};

/// The rows of both sides in a bucket. Its table is then about as large as a core's cache.
const BUCKET_ROWS: u64 = 1 << 15;
const MOST_BUCKETS: u64 = 1024;

#[derive(Clone, Copy)]
pub(super) struct Tasks<'a> {
    pub coordinator: &'a Coordinator,
    pub job: &'a Job,
    pub run: &'a Arc<Run>,
}

pub(super) fn input(plan: &Plan, splits: Vec<Split>, role: Role) -> Input {
    let is_judged = role == Role::Side(NEW);
    Input { plan: plan.clone(), splits, measurement: role.measurement(), is_judged, suspects: None }
}

/// Only these of its rows.
pub(super) fn narrowed(all: &Input, rows: Misses) -> Input {
    let some = all.with_splits(all.splits_with(&rows));
    Input { suspects: Some(Arc::new(rows)), ..some }
}

impl Tasks<'_> {
    pub(super) async fn meet(&self, inputs: &[Input], pairing: Pairing) -> Result<Outcome> {
        let inputs: Vec<Input> = inputs.iter().filter(|input| !input.splits.is_empty()).cloned().collect();
        if inputs.is_empty() {
            return Ok(Outcome::default());
        }
        let meeting = Meeting::new(self.coordinator, self.job, self.run, &inputs);
        let usual = meeting.bucketing(Vec::new(), Operation::Compare(Arc::new(pairing)));
        let rows_of = |input: &Input| input.suspects.as_ref().map_or(input.rows(), |rows| rows.count());
        let rows = inputs.iter().map(rows_of).fold(0, u64::saturating_add);
        let buckets = (rows / BUCKET_ROWS).max(usual.buckets.into()).min(MOST_BUCKETS);
        meeting.meet(&inputs, Bucketing { buckets: buckets as u32, bucket_keys: rows / buckets, ..usual }).await
    }

    /// Takes a step on the rows of one input. The spools have the rows that it sent.
    pub(super) async fn step(&self, input: &Input, step: Step) -> Result<(Outcome, Vec<Spool>)> {
        let (mut all, mut spools) = (Outcome::default(), Vec::new());
        if input.splits.is_empty() {
            return Ok((all, spools));
        }
        let inputs = std::slice::from_ref(input);
        let shares = Meeting::new(self.coordinator, self.job, self.run, inputs).shares(inputs).await?;
        let task = |share: Input| {
            let step = step.clone();
            dispatch(self.job, self.run, Vec::new(), Traffic::Rows, move |_| {
                let (Input { plan, splits, suspects, .. }, step) = (share.clone(), step.clone());
                async move {
                    Ok(Work::Compare(Box::new(CompareTask { slice: plan.slice(splits).await?, only: suspects, step })))
                }
            })
        };
        each(shares.into_iter().flatten().map(task).collect(), |done| {
            all.merge(done.outcome);
            spools.extend(done.rows);
            Ok(true)
        })
        .await?;
        Ok((all, spools))
    }

    pub(super) async fn count(&self, input: &Input, step: Step) -> Result<u64> {
        Ok(self.step(input, step).await?.0.partial.facts.total_rows())
    }
}
