//! The live rows of a slice, as they are stored, on their way into a table.

use crate::lineage;
use icegauge_scan::digest::{RowDigester, Sum};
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

/// How many keep this many threads encoding, which takes several times as long.
pub fn decoders_for(threads: usize) -> usize {
    threads.div_ceil(3)
}

/// Up to `at_once` row groups are decoded together, so with 1 each one's rows stay together, and keep their order.
pub fn of(
    rows: Arc<Rows>,
    fields: Vec<Field>,
    at_once: usize,
    wants_digest: bool,
) -> BoxStream<'static, Result<Piece>> {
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
                let mut digester = wants_digest.then(|| RowDigester::new(&fields));
                for batch in decoded.next_selection()? {
                    let mut batch = batch?;
                    lineage::inherit(&mut batch, &fields, &live.row_group)?;
                    let mask = live.live_in(&batch);
                    let digest = digester.as_mut().map(|digester| {
                        let mut sum = Sum::default();
                        sum.add(&digester.of(&batch.columns, batch.rows), mask.as_ref());
                        sum
                    });
                    let piece = Piece {
                        batch: batch.to_arrow(schema.clone(), mask.as_ref())?,
                        types: Some(fields.clone()),
                        digest,
                    };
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
