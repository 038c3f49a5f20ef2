//! What an `anomaly` rule watches, and where what it finds lies.

use std::sync::Arc;

use icegauge_common::Result;

use crate::run::Run;
use crate::state::reuse::Reuse;
use crate::{Coordinator, Job};

/// A bound `anomaly` rule.
pub(crate) struct Watched {
    /// The indices of its measurements.
    pub measurements: Vec<usize>,
    pub reads_redacted: bool,
}

/// Call it after the one pass.
pub(crate) async fn settle(_: &Coordinator, _: &Job, _: &Arc<Run>, _: Option<&Reuse>) -> Result<()> {
    Ok(())
}
