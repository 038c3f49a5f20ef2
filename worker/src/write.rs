//! A worker's part in a write: it makes files, and says what they hold.

use std::io::Cursor;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::ipc::reader::StreamReader;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use icegauge_common::schema::{Field, Type};
use icegauge_common::{Error, Result, Subject};
use icegauge_measure::task::{Outcome, Output};
use icegauge_measure::write::{Input, Origin, Step, WriteTask};
use icegauge_scan::split::{Slice, Split};
use icegauge_write::compact::{self, Group};
use icegauge_write::rows::{self, Options, Piece, Written};
use icegauge_write::{Fitting, deletes, pieces};

use crate::worker::Sink;
use crate::{Worker, engine};

/// A compaction of fewer bytes takes one thread, and leaves the others to its like.
const LEAST_SHARED_BYTES: u64 = 8 << 20;

pub(crate) async fn run(worker: Worker, task: WriteTask, slice: Slice, sink: Sink) -> Result<Outcome> {
    let WriteTask { layout, access, step } = task;
    let storage = worker.storage_for_writing(access).await?;
    let written = match step {
        Step::Delete(partitions) => {
            let rows = worker.rows(slice).await?;
            let files = deletes::write(&rows, &layout, &partitions, &storage).await?;
            sink.send(Output::Progress(rows.slice.splits.iter().map(Split::rows).sum())).await?;
            Written { files, ..Written::default() }
        }
        Step::Compact { fields, partition } => {
            let (bytes, count): (u64, u64) =
                (slice.splits.iter().map(Split::bytes).sum(), slice.splits.iter().map(Split::rows).sum());
            let threads = if bytes < LEAST_SHARED_BYTES { 1 } else { worker.budget().threads };
            let _turn = worker.turn_to_write(threads).await?;
            let group = Group { rows: worker.rows(slice).await?, fields, partition, threads };
            let written = compact::rewrite(group, layout, storage).await?;
            sink.send(Output::Progress(count)).await.map(|()| written)?
        }
        Step::Append { inputs, wants_digest } => {
            let threads = worker.budget().threads;
            let _turn = worker.turn_to_write(threads).await?;
            let has_query = inputs.iter().any(|input| matches!(input.origin, Origin::Query(..)));
            let fitting = if has_query { Fitting::Assignment } else { Fitting::Exact };
            let pieces =
                stream::iter(inputs).then(|input| pieces_of(&worker, input, threads, wants_digest)).try_flatten();
            let counted = pieces.and_then(|piece| async {
                sink.send(Output::Progress(piece.batch.num_rows() as u64)).await.map(|()| piece)
            });
            let (options, reader) = (Options { fitting, wants_digest, threads }, worker.shared.reader.clone());
            rows::write(counted.boxed(), Arc::new(layout), options, storage, reader).await?
        }
    };
    Ok(Outcome { written, ..Outcome::default() })
}

async fn pieces_of(
    worker: &Worker,
    input: Input,
    threads: usize,
    wants_digest: bool,
) -> Result<BoxStream<'static, Result<Piece>>> {
    let untyped = |batch| Piece { batch, types: None, digest: None };
    let pieces = match input.origin {
        Origin::Table(slice, fields) => {
            pieces::of(worker.rows(*slice).await?, fields, pieces::decoders_for(threads), wants_digest)
        }
        Origin::Query(query, names) => {
            let named = move |batch: Result<RecordBatch>| {
                let columns = names.iter().zip(batch?.columns().to_vec());
                Ok(untyped(RecordBatch::try_from_iter(columns)?))
            };
            let reads_redacted = query.reads_redacted;
            let mark = move |error: Error| if reads_redacted { error.about(Subject::Value) } else { error };
            engine::results(worker, *query, Slice::default(), &[]).map_err(mark).map(named).boxed()
        }
        Origin::Given(bytes) => {
            let batches = StreamReader::try_new(Cursor::new(bytes), None)?;
            stream::iter(batches).map_ok(untyped).map_err(Error::from).boxed()
        }
    };
    let constants = input.constants;
    Ok(if constants.is_empty() { pieces } else { pieces.map(move |piece| with_constants(piece?, &constants)).boxed() })
}

fn with_constants(Piece { batch, types, .. }: Piece, constants: &[(String, Option<String>)]) -> Result<Piece> {
    let names = batch.schema_ref().fields().iter().map(|field| field.name());
    let added = constants.iter().map(|(name, text)| {
        let repeated: StringArray = std::iter::repeat_n(text.as_deref(), batch.num_rows()).collect();
        (name, Arc::new(repeated) as ArrayRef)
    });
    let added_types = constants.iter().map(|(name, _)| Field::optional(0, name, Type::String));
    Ok(Piece {
        digest: None,
        types: types.map(|types| Arc::new(types.iter().cloned().chain(added_types).collect())),
        batch: RecordBatch::try_from_iter(names.zip(batch.columns().iter().cloned()).chain(added))?,
    })
}
