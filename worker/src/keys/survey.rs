//! The search for keys that lie in order.

use arrow::buffer::BooleanBuffer;
use icegauge_common::Result;
use icegauge_common::schema::Type;
use icegauge_measure::keys::{RowGroupId, Runs};
use icegauge_scan::keys::Keys;
use icegauge_scan::read::Values;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// One task's search for runs.
pub(crate) struct Survey {
    types: Vec<Type>,
    pub(super) runs: Mutex<Runs>,
    pub(super) broken: CancellationToken,
}

impl Survey {
    pub(super) fn new(types: Vec<Type>) -> Self {
        Self { types, runs: Mutex::default(), broken: CancellationToken::new() }
    }

    pub(crate) fn note(
        &self,
        columns: &[Values],
        present: Option<&BooleanBuffer>,
        row_group: RowGroupId,
    ) -> Result<()> {
        let keys = Keys::new(columns, &self.types)?.only(present)?;
        let Some(last) = keys.len().checked_sub(1) else { return Ok(()) };
        let ascends = keys.ascend();
        let mut runs = self.runs.lock();
        runs.is_broken |= !ascends;
        runs.add(keys.get(0).ordered().into(), keys.get(last).ordered().into(), row_group);
        if runs.is_broken {
            self.broken.cancel();
        }
        Ok(())
    }
}
