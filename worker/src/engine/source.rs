//! The leaf of every plan: the live rows of a slice.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::error::Result as EngineResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, EmptyRecordBatchStream, ExecutionPlan, Partitioning, PlanProperties,
};
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse, DistributedLeafExec, ScaleUpLeafNodeEvent,
    ScaleUpLeafNodeEventResponse,
};
use futures::TryStreamExt;
use icegauge_common::Result;
use icegauge_common::schema::{Field, Schema};
use icegauge_measure::task::Output;
use icegauge_scan::split::{Slice, Split};
use serde::{Deserialize, Serialize};

use super::table::Conditions;
use super::{into_engine, rows_of};
use crate::Worker;

use crate::worker::Sink;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Source {
    pub slice: Slice,
    pub fields: Vec<Field>,
    pub conditions: Conditions,
}

/// All its rows are in its first partition, which is read by all of the worker's threads.
pub(super) struct SourceExec {
    worker: Worker,
    pub source: Source,
    properties: Arc<PlanProperties>,
}

pub(super) fn properties(schema: SchemaRef, partitions: usize, emission: EmissionType) -> Arc<PlanProperties> {
    let partitioning = Partitioning::UnknownPartitioning(partitions);
    Arc::new(PlanProperties::new(EquivalenceProperties::new(schema), partitioning, emission, Boundedness::Bounded))
}

/// DataFusion takes one partition to be the whole table, and would let each worker apply a limit or number the rows by
/// itself. So on a cluster there is a second, empty one.
pub(super) fn row_partitions(worker: &Worker) -> usize {
    1 + usize::from(worker.peers.is_some())
}

impl Source {
    async fn run(self, worker: Worker, context: Arc<TaskContext>, sink: Sink) -> Result<()> {
        let filter = self.conditions.compile(&context)?;
        let rows = worker.rows(self.slice).await?;
        let fields = Arc::new(self.fields);
        let source = rows.clone();
        let visit = move |mut live| {
            let (rows, fields, filter, sink) = (source.clone(), fields.clone(), filter.clone(), sink.clone());
            let send = move |batch, _: &_, _| {
                let sink = sink.clone();
                async move {
                    sink.send(Output::Rows(batch)).await?;
                    // The operator that this has woken waits for this very thread, and no idle one may take it over.
                    tokio::task::yield_now().await;
                    Ok(())
                }
            };
            async move {
                if let Some(filter) = filter {
                    live = filter.narrow(&rows, live).await?;
                }
                let is_empty = live.live.as_ref().is_some_and(|mask| mask.count_set_bits() == 0);
                if is_empty { Ok(()) } else { rows.read(live, &fields, send).await }
            }
        };
        rows.walk(|_| true, visit).await
    }
}

impl SourceExec {
    pub(super) fn plan(worker: Worker, source: Source) -> Arc<dyn ExecutionPlan> {
        let schema = Schema { fields: source.fields.clone() }.to_arrow();
        let properties = properties(schema, row_partitions(&worker), EmissionType::Incremental);
        Arc::new(Self { worker, source, properties })
    }
}

/// As many workers as there are splits; the engine limits that to its members.
pub(super) fn desired_tasks(event: DesiredTaskCountEvent) -> Option<EngineResult<DesiredTaskCountEventResponse>> {
    // The engine puts no stage boundary right above a leaf, and would let each worker gather its own rows there.
    if event.plan.is::<CoalescePartitionsExec>() || event.plan.is::<SortPreservingMergeExec>() {
        return Some(Ok(DesiredTaskCountEventResponse::maximum(1)));
    }
    let splits = event.plan.downcast_ref::<SourceExec>()?.source.slice.splits.len();
    Some(Ok(DesiredTaskCountEventResponse::desired(splits.max(1))))
}

/// Gives each worker of the stage a run of the splits.
pub(super) fn share_out(event: ScaleUpLeafNodeEvent) -> Option<EngineResult<ScaleUpLeafNodeEventResponse>> {
    let (leaf, tasks) = (event.plan.downcast_ref::<SourceExec>()?, event.task_count);
    let shares = (0..tasks).map(|task| {
        let mut source = leaf.source.clone();
        let count = source.slice.splits.len();
        source.slice.splits = source.slice.splits[count * task / tasks..count * (task + 1) / tasks].to_vec();
        SourceExec::plan(leaf.worker.clone(), source)
    });
    Some(
        DistributedLeafExec::try_new(event.plan.clone(), shares)
            .map(|plan| ScaleUpLeafNodeEventResponse::new(Arc::new(plan))),
    )
}

impl ExecutionPlan for SourceExec {
    fn name(&self) -> &str {
        "IcebergSourceExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> EngineResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    /// Only a guess, by which a join builds on its smaller side. Deletes and filters leave fewer rows.
    fn partition_statistics(&self, _: Option<usize>) -> EngineResult<Arc<Statistics>> {
        let mut statistics = Statistics::new_unknown(&self.schema());
        let rows = self.source.slice.splits.iter().map(Split::rows).fold(0, u64::saturating_add).min(1 << 40);
        statistics.num_rows = Precision::Inexact(rows as usize);
        Ok(Arc::new(statistics))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> EngineResult<SendableRecordBatchStream> {
        if partition > 0 {
            return Ok(Box::pin(EmptyRecordBatchStream::new(self.schema())));
        }
        let outputs = self.worker.streamed(|sink| self.source.clone().run(self.worker.clone(), context, sink));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows_of(outputs).map_err(into_engine))))
    }
}

impl DisplayAs for SourceExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Debug for SourceExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
