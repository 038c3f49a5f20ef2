//! Why rules fail.

mod commits;

use std::sync::Arc;

use icegauge_common::Result;
use icegauge_common::report::Report;

pub(crate) use self::commits::commits;
use crate::run::Run;
use crate::{Coordinator, Job};

/// Adds `causes` to each failed row rule. The report's rules are those of `run.bound.rules`, in their order.
pub(crate) async fn add_causes(_: &Coordinator, _: &Job, _: &Arc<Run>, _: &mut Report) -> Result<()> {
    Ok(())
}
