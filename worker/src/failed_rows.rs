//! The whole rows that missed rules. Only a row group that has some is read a second time.

use std::sync::Arc;

use arrow::array::{BooleanArray, Int64Array, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat_batches, filter_record_batch};
use icegauge_common::Result;
use icegauge_measure::task::{FailedRows, Output};
use icegauge_scan::read::RowGroup;
use icegauge_scan::rows::{LiveRows, Rows};
use parking_lot::Mutex;

use crate::worker::Sink;

/// A batch has a fixed cost at each step to the client, so small ones wait until they are this large together.
const SENT_BYTES: usize = 1 << 20;

#[derive(Default)]
struct Waiting {
    batches: Vec<RecordBatch>,
    bytes: usize,
}

impl Waiting {
    /// Takes all that wait, once they are enough.
    fn add(&mut self, batch: RecordBatch) -> Option<Self> {
        self.bytes += batch.get_array_memory_size();
        self.batches.push(batch);
        (self.bytes >= SENT_BYTES).then(|| std::mem::take(self))
    }

    async fn send(self, sink: &Sink) -> Result<()> {
        let Some(first) = self.batches.first() else { return Ok(()) };
        sink.send(Output::Rows(concat_batches(first.schema_ref(), &self.batches)?)).await
    }
}

/// `missed` has, for some measurements, a mask of the row group's rows.
pub(crate) async fn send(
    rows: &Arc<Rows>,
    row_group: &RowGroup,
    wanted: &FailedRows,
    missed: Vec<(usize, BooleanBuffer)>,
    sink: &Sink,
) -> Result<()> {
    let live = missed.iter().map(|(_, mask)| mask.clone()).reduce(|all, mask| &all | &mask);
    let named = |(index, mask): &(usize, BooleanBuffer)| {
        wanted.rules[*index].iter().map(|name| (name.clone(), mask.clone())).collect::<Vec<_>>()
    };
    let rules: Arc<Vec<(String, BooleanBuffer)>> = Arc::new(missed.iter().flat_map(named).collect());
    let file: Arc<str> = rows.slice.reading.conceal(&row_group.data_file().path).into();
    let (schema, first, waiting) = (wanted.schema(), row_group.first, Arc::new(Mutex::new(Waiting::default())));
    let outlet = (waiting.clone(), sink.clone(), Arc::new(wanted.clone()));
    rows.read(LiveRows { row_group: row_group.clone(), live }, &wanted.columns, move |values, batch, live| {
        let indices: Vec<usize> =
            live.iter().flat_map(BooleanBuffer::set_indices).map(|row| batch.offset + row).collect();
        let (rules, file, schema, (waiting, sink, layout)) =
            (rules.clone(), file.clone(), schema.clone(), outlet.clone());
        async move {
            for (name, mask) in rules.iter() {
                let chosen = BooleanBuffer::collect_bool(indices.len(), |row| mask.value(indices[row]));
                let positions = chosen.set_indices().map(|row| (first + indices[row] as u64) as i64);
                let positions = Int64Array::from_iter_values(positions);
                if positions.is_empty() {
                    continue;
                }
                let columns = filter_record_batch(&values, &BooleanArray::new(chosen, None))?.columns().to_vec();
                let batch =
                    layout.batch(&schema, columns, name, positions.len(), Some((&file, Arc::new(positions))), None)?;
                let enough = waiting.lock().add(batch);
                enough.unwrap_or_default().send(&sink).await?;
            }
            Ok(())
        }
    })
    .await?;
    let rest = std::mem::take(&mut *waiting.lock());
    rest.send(sink).await
}
