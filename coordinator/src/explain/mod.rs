//! Why rules fail.

use std::sync::Arc;

use icegauge_common::report::Report;
use icegauge_common::{Error, Result};

use crate::run::Run;
use crate::{Coordinator, Job};
use icegauge_common::request::Request;

/// Adds `causes` to each failed row rule. The report's rules are those of `run.bound.rules`, in their order.
pub(crate) async fn add_causes(_: &Coordinator, _: &Job, _: &Arc<Run>, _: &mut Report) -> Result<()> {
    Ok(())
}

/// A report that has only its `table` and `commits`.
pub(crate) async fn commits(_: &Coordinator, _: &Job, _: &Request) -> Result<Report> {
    Err(Error::new("not built"))
}
