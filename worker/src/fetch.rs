//! Some columns of a few rows, by their files and positions.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use icegauge_common::Result;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::encoding::fingerprint;
use icegauge_measure::partial::Tally;
use icegauge_measure::task::{Fetch, Outcome};
use icegauge_scan::nested::{Frame, merged};
use icegauge_scan::read::RowGroup;
use icegauge_scan::rows::{Decoded, LiveRows};
use icegauge_scan::split::Slice;
use parking_lot::Mutex;

use crate::Worker;

pub(crate) async fn run(worker: &Worker, fetch: Fetch, slice: Slice) -> Result<Outcome> {
    let (rows, fetch, found) = (worker.rows(slice).await?, Arc::new(fetch), Arc::new(Mutex::new(Tally::default())));
    let (source, wanted, sink) = (rows.clone(), fetch.clone(), found.clone());
    let visit = move |live: LiveRows| {
        let (rows, fetch, found) = (source.clone(), fetch.clone(), sink.clone());
        async move {
            let (row_group, fields) = (live.row_group.clone(), merged(fetch.columns.iter().flat_map(ColumnRef::roots)));
            let indices = indices_in(&fetch, &row_group);
            let mask = BooleanBuffer::collect_bool(row_group.rows, |row| indices.binary_search(&row).is_ok());
            let selection = row_group.select(&fields)?.normalized().only(Some(mask));
            let read = move |mut decoded: Decoded| async move {
                let mut waiting = indices.into_iter().peekable();
                let mut batches = decoded.next_selection()?;
                while waiting.peek().is_some()
                    && let Some(batch) = batches.next().transpose()?
                {
                    while let Some(index) = waiting.next_if(|index| *index < batch.offset + batch.rows) {
                        let frame = Frame::new(&fields, &batch);
                        let value = |column: &ColumnRef| {
                            Ok(frame.items(column)?.values.value(index - batch.offset, column.ty()).shortened())
                        };
                        let values = fetch.columns.iter().map(value).collect::<Result<_>>()?;
                        let row = (
                            fingerprint(&live.row_group.data_file().path).to_string(),
                            live.row_group.first + index as u64,
                        );
                        found.lock().examples.insert(row, values);
                    }
                }
                Ok(())
            };
            rows.compute(&row_group, vec![selection], read).await
        }
    };
    rows.walk(move |row_group| !indices_in(&wanted, row_group).is_empty(), visit).await?;
    let tally = std::mem::take(&mut *found.lock());
    Ok(Outcome { bytes_read: rows.storage.bytes_read(), ..Outcome::of_tally(tally) })
}

/// In ascending order.
fn indices_in(fetch: &Fetch, row_group: &RowGroup) -> Vec<usize> {
    let (path, first) = (&row_group.data_file().path, row_group.first);
    let rows = fetch.rows.range((path.clone(), first)..(path.clone(), first + row_group.rows as u64));
    rows.map(|(_, position)| (position - first) as usize).collect()
}
