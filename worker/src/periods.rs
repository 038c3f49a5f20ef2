//! Folding one row group into the figures of its periods.

use arrow::buffer::BooleanBuffer;
use icegauge_anomaly::{Folder, Input, Periodic, Periods};
use icegauge_common::Result;
use icegauge_common::column_ref::ColumnRef;
use icegauge_scan::nested::Frame;
use icegauge_scan::read::{RowGroup, Values};

use crate::rules::Scoping;

pub(crate) struct PeriodFolder<'a> {
    scoping: Scoping<'a>,
    time: Option<&'a ColumnRef>,
    folder: Folder<'a>,
}

impl<'a> PeriodFolder<'a> {
    pub(crate) fn new(scoping: Scoping<'a>, periodic: &'a Periodic, row_group: &'a RowGroup) -> Self {
        let file = row_group.data_file();
        let commit = file.snapshot_id.map(|id| (file.sequence_number, id));
        Self { scoping, time: periodic.time(), folder: Folder::new(periodic, commit) }
    }

    pub(crate) fn fold(&mut self, periods: &mut Periods, frame: &Frame, live: Option<&BooleanBuffer>) -> Result<()> {
        let scope = self.scoping.scope(frame, live)?;
        let times = self.time.map(|time| frame.items(time)).transpose()?;
        let timed = times.as_ref().and_then(|times| times.values.nulls());
        let time = times.as_ref().map(|times| input(&times.values, timed.as_ref().map(|timed| timed.inner())));
        let items = scope.items.first();
        let column = items.map(|items| input(&items.values, scope.present.as_ref()));
        let owners = items.and_then(|items| items.rows.as_deref());
        self.folder.fold(periods, scope.length, scope.chosen.as_ref(), owners, time, column)
    }

    /// Call it after the last batch.
    pub(crate) fn flush(&mut self, periods: &mut Periods) -> Result<()> {
        self.folder.flush(periods);
        Ok(())
    }
}

fn input<'a>(values: &'a Values, present: Option<&'a BooleanBuffer>) -> Input<'a> {
    match values {
        Values::Plain(array) => Input { array, codes: None, present },
        Values::Coded { dictionary, codes } => Input { array: dictionary, codes: Some(codes.values()), present },
    }
}
