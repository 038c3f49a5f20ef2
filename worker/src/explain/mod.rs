//! Counting where the misses of failed rules gather, and finding their rows in the files that rewrites replaced.

mod coder;
mod counting;
mod digests;
mod folder;

use icegauge_common::Result;
use icegauge_measure::explain::{ExplainTask, Step};
use icegauge_measure::task::Outcome;
use icegauge_scan::split::Slice;

use crate::Worker;
use crate::worker::Sink;

pub(crate) async fn run(worker: Worker, task: ExplainTask, _: Slice, sink: Sink) -> Result<Outcome> {
    let rows = worker.rows(task.slice).await?;
    let mut outcome = match task.step {
        Step::Count(counting) => counting::count(&worker, counting, &rows, sink).await?,
        Step::Find(fields, wanted) => digests::find(&worker, fields, &wanted, &rows, sink).await?,
    };
    outcome.bytes_read += rows.storage.bytes_read();
    Ok(outcome)
}
