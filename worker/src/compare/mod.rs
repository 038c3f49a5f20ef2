//! A worker's part in a comparison of rows.

use std::sync::Arc;

use icegauge_common::{Error, Result};
use icegauge_measure::compare::{CompareTask, Pairing};
use icegauge_measure::keys::{Bucketing, Collection, Findings};
use icegauge_measure::task::Outcome;
use icegauge_scan::split::Slice;

use crate::Worker;
use crate::keys::Store;
use crate::worker::Sink;

/// Sends `Output::Keys`, made by `keys::Collector::scatter` or in a form of its own, and `Output::Progress`.
pub(crate) async fn collect(_: &Worker, _: Collection, _: &Bucketing, _: &Arc<Pairing>, _: &Sink) -> Result<Outcome> {
    Err(Error::new("not built"))
}

/// `keys::each_bucket` shares the buckets among the threads. Rows that are sent to the sink reach `Meeting::spools`.
pub(crate) async fn pair_off(_: &Worker, _: Store, _: &Bucketing, _: &Arc<Pairing>, _: &Sink) -> Result<Findings> {
    Err(Error::new("not built"))
}

pub(crate) async fn run(_: Worker, _: CompareTask, _: Slice, _: Sink) -> Result<Outcome> {
    Err(Error::new("not built"))
}
