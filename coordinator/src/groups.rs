//! A check that judges the rows of each group together. Its groups meet as the keys of a key check do.

use std::sync::Arc;

use icegauge_common::Result;
use icegauge_common::encoding::fingerprint;
use icegauge_measure::groups::{GroupTest, Grouping};
use icegauge_measure::keys::Operation;
use icegauge_measure::measurement::Measurement;
use icegauge_measure::partial::Tally;
use icegauge_measure::task::FailedRows;
use icegauge_scan::plan::Plan;

use crate::keys::{Input, Meeting};
use crate::run::Run;
use crate::{Coordinator, Job, judge};

pub(crate) struct GroupCheck {
    /// Its partitions and its failed rows are filled in when it runs.
    pub grouping: Grouping,
    pub measurement: Measurement,
    /// For a comparison: the whole scanned table, the other one, and what is read of that.
    pub sides: Option<(Plan, Plan, Measurement)>,
    pub reads_redacted: bool,
}

impl GroupCheck {
    pub(crate) fn plans<'a>(&'a self, run: &'a Run) -> Vec<&'a Plan> {
        self.sides.as_ref().map_or(vec![&run.plan], |(ours, theirs, _)| vec![ours, theirs])
    }

    /// A hash of all that its answer depends on, if that may be stored.
    pub(crate) async fn identity(&self, run: &Run) -> Result<Option<u128>> {
        let mut asked = Vec::new();
        for Input { plan, measurement, .. } in self.inputs(run).await? {
            if self.reads_redacted || !measurement.is_storable() {
                return Ok(None);
            }
            asked.push((plan.content().await?, measurement));
        }
        Ok(Some(fingerprint(&(self.grouping(run, None), asked))))
    }

    pub(crate) async fn tally(
        &self,
        coordinator: &Coordinator,
        job: &Job,
        run: &Arc<Run>,
        failed_rows: Option<FailedRows>,
    ) -> Result<Tally> {
        let inputs = self.inputs(run).await?;
        let meeting = Meeting::new(coordinator, job, run, &inputs);
        let operation = Operation::Groups(Arc::new(self.grouping(run, failed_rows)));
        let outcome = meeting.meet(&inputs, meeting.bucketing(Vec::new(), operation)).await?;
        job.live.lock().spools.extend(meeting.spools.into_inner());
        Ok(outcome.findings.groups)
    }

    async fn inputs(&self, run: &Run) -> Result<Vec<Input>> {
        let own = |plan, is_judged| Input::new(plan, self.measurement.clone(), is_judged);
        let earlier = run.plan.earlier().filter(|_| matches!(self.grouping.test, GroupTest::Continuous(..)));
        Ok(match (&self.sides, &earlier) {
            (Some((ours, theirs, read)), _) => {
                vec![own(ours, true).await?, Input::new(theirs, read.clone(), false).await?]
            }
            (None, Some(earlier)) => vec![own(&run.plan, true).await?, own(earlier, false).await?],
            (None, None) => vec![own(&run.plan, true).await?],
        })
    }

    /// Call it once the plans have found their partitions.
    fn grouping(&self, run: &Run, failed_rows: Option<FailedRows>) -> Grouping {
        let partitions = self.grouping.partitions.as_ref().map(|_| judge::partition_labels(run));
        Grouping { partitions, failed_rows, ..self.grouping.clone() }
    }
}
