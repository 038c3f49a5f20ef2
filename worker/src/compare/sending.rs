//! The whole rows that differ, in columns that both sides share.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use icegauge_common::Result;
use icegauge_common::schema::{Field, Schema};
use icegauge_measure::compare::Layout;
use icegauge_measure::keys::Misses;
use icegauge_measure::task::{Outcome, Output};
use icegauge_scan::read::{Batch, Values, faithful};
use icegauge_scan::rows::{LiveRows, Rows};

use super::operand::convert;
use super::walk;
use crate::worker::Sink;

/// A batch has a fixed cost at each step to the client, so small ones wait until they are this large together.
const SENT_BYTES: usize = 1 << 20;

struct Sender {
    columns: Vec<Option<Field>>,
    /// Those that the side has, and their faithful form.
    read: Vec<Field>,
    read_schema: SchemaRef,
    layout: Layout,
    schema: SchemaRef,
    sink: Sink,
}

pub(super) async fn send(
    rows: &Arc<Rows>,
    only: Option<Arc<Misses>>,
    columns: Vec<Option<Field>>,
    layout: Layout,
    sink: Sink,
) -> Result<Outcome> {
    let schema = match &layout {
        Layout::Changed(fields, _) => Schema { fields: fields.clone() }.to_arrow(),
        Layout::Failed(wanted, _) => wanted.schema(),
    };
    let read: Vec<Field> = columns.iter().flatten().cloned().collect();
    let sender = Arc::new(Sender { columns, read_schema: faithful::schema(&read), read, layout, schema, sink });
    walk(rows, only, move |rows, live_rows| sender.clone().row_group(rows, live_rows)).await
}

impl Sender {
    async fn row_group(self: Arc<Self>, rows: Arc<Rows>, LiveRows { row_group, live }: LiveRows) -> Result<()> {
        let selection = row_group.select(&self.read)?.only(live.clone());
        let live = live.unwrap_or_else(|| BooleanBuffer::new_set(row_group.rows));
        let (file, first) = (rows.slice.reading.conceal(&row_group.data_file().path), row_group.first);
        rows.compute(&row_group, vec![selection], move |mut decoded| async move {
            let (mut left, mut waiting, mut bytes) = (live.count_set_bits(), Vec::new(), 0);
            let mut batches = decoded.next_selection()?;
            while left > 0
                && let Some(batch) = batches.next().transpose()?
            {
                let wanted = live.slice(batch.offset, batch.rows);
                if wanted.count_set_bits() == 0 {
                    continue;
                }
                let made = self.batch(&batch, &wanted, &file, first)?;
                left -= made.num_rows();
                bytes += made.get_array_memory_size();
                waiting.push(made);
                if bytes >= SENT_BYTES || left == 0 {
                    self.sink.send(Output::Rows(concat_batches(&self.schema, &std::mem::take(&mut waiting))?)).await?;
                    bytes = 0;
                }
            }
            Ok(())
        })
        .await
    }

    /// `first` is the position of the row group in its file.
    fn batch(&self, batch: &Batch, wanted: &BooleanBuffer, file: &str, first: u64) -> Result<RecordBatch> {
        let chosen = batch.to_arrow(self.read_schema.clone(), Some(wanted))?;
        let (rows, mut arrays) = (chosen.num_rows(), chosen.columns().iter());
        // Failed rows have the scanned table's types, which need not hold the other table's values.
        let (fields, may_lose) = match &self.layout {
            Layout::Changed(fields, _) => (fields, false),
            Layout::Failed(wanted, _) => (&wanted.columns, true),
        };
        let column =
            |(own, field): (&Option<Field>, &Field)| match own.as_ref().and_then(|own| Some((own, arrays.next()?))) {
                Some((own, array)) => convert(&Values::Plain(array.clone()), own, &field.ty, may_lose),
                None => Ok(new_null_array(&field.ty.to_arrow(), rows)),
            };
        let mut columns: Vec<ArrayRef> = self.columns.iter().zip(fields).map(column).collect::<Result<_>>()?;
        match &self.layout {
            Layout::Changed(_, word) => {
                columns.push(Arc::new(StringArray::new_repeated(word, rows)));
                Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
            }
            Layout::Failed(layout, rule) => {
                let positions = wanted.set_indices().map(|row| (first + (batch.offset + row) as u64) as i64);
                let positions: ArrayRef = Arc::new(Int64Array::from_iter_values(positions));
                layout.batch(&self.schema, columns, rule, rows, Some((file, positions)), None)
            }
        }
    }
}
