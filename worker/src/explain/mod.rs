//! Counting where the misses of failed rules gather.

use icegauge_common::{Error, Result};
use icegauge_measure::explain::ExplainTask;
use icegauge_measure::task::Outcome;
use icegauge_scan::split::Slice;

use crate::Worker;
use crate::worker::Sink;

pub(crate) async fn run(_: Worker, _: ExplainTask, _: Slice, _: Sink) -> Result<Outcome> {
    Err(Error::new("not built"))
}
