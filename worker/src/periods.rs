//! Folding one row group into the figures of its periods.

use arrow::buffer::BooleanBuffer;
use icegauge_anomaly::{Periodic, Periods};
use icegauge_common::{Error, Result};
use icegauge_scan::nested::Frame;
use icegauge_scan::read::RowGroup;

use crate::rules::Scoping;

pub(crate) struct PeriodFolder<'a> {
    scoping: Scoping<'a>,
}

impl<'a> PeriodFolder<'a> {
    pub(crate) fn new(scoping: Scoping<'a>, _: &'a Periodic, _: &'a RowGroup) -> Self {
        Self { scoping }
    }

    pub(crate) fn fold(&mut self, _: &mut Periods, frame: &Frame, live: Option<&BooleanBuffer>) -> Result<()> {
        self.scoping.scope(frame, live)?;
        Err(Error::new("not built"))
    }

    /// Call it after the last batch.
    pub(crate) fn flush(&mut self, _: &mut Periods) -> Result<()> {
        Ok(())
    }
}
