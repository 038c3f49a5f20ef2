//! A worker's part in a write: it makes files, and says what they hold.

use std::io::Cursor;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::ipc::reader::StreamReader;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use icegauge_common::schema::{Field, Type};
use icegauge_common::{Error, Result};
use icegauge_measure::task::{Outcome, Output};
use icegauge_measure::write::{Input, Origin, Step, WriteTask};
use icegauge_scan::split::Slice;
use icegauge_write::rows::{self, Options, Piece, Written};
use icegauge_write::{Fitting, deletes, pieces};

use crate::worker::Sink;
use crate::{Worker, engine};

/// Encoding takes several times as long as decoding.
const ENCODERS_FOR_A_DECODER: usize = 3;

pub(crate) async fn run(worker: Worker, task: WriteTask, slice: Slice, sink: Sink) -> Result<Outcome> {
    let WriteTask { layout, access, step } = task;
    let storage = worker.storage_for_writing(access).await?;
    let written = match step {
        Step::Delete(partitions) => {
            let rows = worker.rows(slice).await?;
            let files = deletes::write(&rows, &layout, &partitions, &storage).await?;
            sink.send(Output::Progress(rows.slice.splits.iter().map(|split| split.rows()).sum())).await?;
            Written { files, ..Written::default() }
        }
        Step::Append { inputs, wants_digest } => {
            let threads = worker.budget().threads;
            let _turn = worker.turn_to_write(threads).await?;
            let has_query = inputs.iter().any(|input| matches!(input.origin, Origin::Query(..)));
            let fitting = if has_query { Fitting::Assignment } else { Fitting::Exact };
            let pieces = stream::iter(inputs).then(|input| pieces_of(&worker, input, threads)).try_flatten();
            let counted = pieces.and_then(|piece| async {
                sink.send(Output::Progress(piece.batch.num_rows() as u64)).await.map(|()| piece)
            });
            let (options, reader) = (Options { fitting, wants_digest, threads }, worker.shared.reader.clone());
            rows::write(counted.boxed(), Arc::new(layout), options, storage, reader).await?
        }
    };
    Ok(Outcome { written, ..Outcome::default() })
}

async fn pieces_of(worker: &Worker, input: Input, threads: usize) -> Result<BoxStream<'static, Result<Piece>>> {
    let untyped = |batch| Piece { batch, types: None };
    let pieces = match input.origin {
        Origin::Table(slice, fields) => {
            pieces::of(worker.rows(*slice).await?, fields, threads.div_ceil(ENCODERS_FOR_A_DECODER))
        }
        Origin::Query(query, names) => {
            let named = move |batch: Result<RecordBatch>| {
                let columns = names.iter().zip(batch?.columns().to_vec());
                Ok(untyped(RecordBatch::try_from_iter(columns)?))
            };
            engine::results(worker, *query, Slice::default(), &[]).map(named).boxed()
        }
        Origin::Given(bytes) => {
            let batches = StreamReader::try_new(Cursor::new(bytes), None)?;
            stream::iter(batches).map_ok(untyped).map_err(Error::from).boxed()
        }
    };
    let constants = input.constants;
    Ok(if constants.is_empty() { pieces } else { pieces.map(move |piece| with_constants(piece?, &constants)).boxed() })
}

fn with_constants(Piece { batch, types }: Piece, constants: &[(String, Option<String>)]) -> Result<Piece> {
    let names = batch.schema_ref().fields().iter().map(|field| field.name());
    let added = constants.iter().map(|(name, text)| {
        let repeated: StringArray = std::iter::repeat_n(text.as_deref(), batch.num_rows()).collect();
        (name, Arc::new(repeated) as ArrayRef)
    });
    let added_types = constants.iter().map(|(name, _)| Field::optional(0, name, Type::String));
    Ok(Piece {
        types: types.map(|types| Arc::new(types.iter().cloned().chain(added_types).collect())),
        batch: RecordBatch::try_from_iter(names.zip(batch.columns().iter().cloned()).chain(added))?,
    })
}
