//! A query is a DataFusion plan over our splits. On a cluster, `datafusion-distributed` spreads
//! the same plan over the workers. The engine has no object store: it reads through [`source`] alone.

mod checkpoint;
mod codec;
mod figure;
mod memory;

mod query;
mod session;
mod source;
mod stage;
mod table;

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion_distributed::DistributedExec;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use icegauge_common::{Error, ErrorKind, Result};
use icegauge_measure::task::Output;
use icegauge_sql::{explain as from_engine, into_engine, ours};

use self::checkpoint::{Control, StopOnDrop, with_checkpoints};
pub(crate) use self::query::{query, results};
pub use self::session::Peers;
pub(crate) use self::session::runtime;
pub use self::stage::StageGuard;

use crate::Worker;

/// After this much of a result, its rows may reach the user, and the query does not start again.
const UNSEEN_BYTES: usize = 1 << 20;

/// The engine reports a lost peer in many ways, so all that is not plainly the query's own fault is tried again.
pub(crate) fn from_network(error: DataFusionError) -> Error {
    let is_final = ours(&error).is_some()
        || matches!(error.find_root(), DataFusionError::ArrowError(..) | DataFusionError::ResourcesExhausted(_));
    let error = from_engine(error);
    if is_final { error } else { Error { kind: ErrorKind::Transient, ..error } }
}

/// Plans and runs on the CPU threads. The first batch is empty, so that even no rows have a schema.
fn execute<F>(worker: &Worker, plan: F) -> BoxStream<'static, Result<RecordBatch>>
where
    F: Future<Output = Result<(SessionState, Arc<dyn ExecutionPlan>)>> + Send + 'static,
{
    let head = worker.clone();
    let outputs = worker.streamed(|sink| async move {
        let stop = StopOnDrop(Control::new(head.budget()));
        let control = stop.0.clone();
        let running = head.threads().cpu(async move {
            let (state, plan) = plan.await?;
            let explain = if plan.is::<DistributedExec>() { from_network } else { from_engine };
            let plan = with_checkpoints(plan, &control).map_err(from_engine)?;
            sink.send(Output::Rows(RecordBatch::new_empty(plan.schema()))).await?;
            let mut batches = execute_stream(plan, state.task_ctx()).map_err(explain)?;
            let mut sent = 0;
            while let Some(batch) = batches.try_next().await.map_err(explain)? {
                sent += batch.get_array_memory_size() + batch.num_rows();
                if sent > UNSEEN_BYTES {
                    control.forbid_restart();
                }
                control.go_on().map_err(from_engine)?;
                sink.send(Output::Rows(batch)).await?;
            }
            Ok(())
        });
        tokio::select! {
            ended = running => ended,
            error = head.query_alarm() => Err(error),
        }
    });
    rows_of(outputs)
}

fn rows_of(outputs: BoxStream<'static, Result<Output>>) -> BoxStream<'static, Result<RecordBatch>> {
    outputs
        .try_filter_map(|output| async { Ok(if let Output::Rows(batch) = output { Some(batch) } else { None }) })
        .boxed()
}
