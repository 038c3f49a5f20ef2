//! The live rows of a slice, as they are stored, on their way into a table.

use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use icegauge_common::schema::Field;
use icegauge_common::{Error, Result};
use icegauge_scan::budget::spawn;
use icegauge_scan::read::faithful;
use icegauge_scan::rows::{Decoded, LiveRows, Rows};
use tokio::sync::{Semaphore, mpsc};

use crate::rows::Piece;

/// Up to `at_once` row groups are decoded together, so with 1 each one's rows stay together, and keep their order.
pub fn of(rows: Arc<Rows>, fields: Vec<Field>, at_once: usize) -> BoxStream<'static, Result<Piece>> {
    let (sender, mut receiver) = mpsc::channel(4 * at_once);
    let (schema, fields, turns) = (faithful::schema(&fields), Arc::new(fields), Arc::new(Semaphore::new(at_once)));
    let source = rows.clone();
    let visit = move |live: LiveRows| {
        let (rows, schema, fields) = (source.clone(), schema.clone(), fields.clone());
        let (turns, sender) = (turns.clone(), sender.clone());
        async move {
            let row_group = live.row_group.clone();
            let selection = row_group.select(&fields)?.only(live.live.clone());
            let read = move |mut decoded: Decoded| async move {
                let _turn = turns.acquire().await.map_err(Error::caused_by)?;
                for batch in decoded.next_selection()? {
                    let batch = batch?;
                    let batch = batch.to_arrow(schema.clone(), live.live_in(&batch).as_ref())?;
                    let piece = Piece { batch, types: Some(fields.clone()) };
                    sender.send(piece).await.map_err(|_| Error::transient("the task was cancelled"))?;
                }
                Ok(())
            };
            rows.compute(&row_group, vec![selection], read).await
        }
    };
    // It goes on while nobody asks for a piece, until the channel is full.
    let io = rows.reader.threads.io.clone();
    let walking = spawn(&io, async move { rows.walk(|_| true, visit).await });
    let failure = walking.into_stream().filter_map(|ended| async { ended.err().map(Err) });
    stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).chain(failure).boxed()
}
