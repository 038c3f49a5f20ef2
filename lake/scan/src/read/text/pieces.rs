//! The text of a file, from its start, in pieces of one size.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt};
use icegauge_common::{Error, Result};
use icegauge_storage::File;
use icegauge_table::files::Compression;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use crate::guard::task_error;

/// A chunk is about as large as a piece. Those of a compressed file wait in memory until they are decoded.
const PLAIN_BYTES: u64 = 4 << 20;
const DECOMPRESSED_BYTES: u64 = 1 << 20;
const FETCHED_AHEAD: usize = 3;

pub(super) type Pieces = BoxStream<'static, Result<Bytes>>;

pub(super) fn read(file: &File, size: u64, compression: Option<Compression>) -> Pieces {
    let file = file.clone();
    let fetch = move |start: u64| {
        let file = file.clone();
        async move { file.read_range(start..size.min(start + PLAIN_BYTES)).await }
    };
    let stored = stream::iter((0..size).step_by(PLAIN_BYTES as usize)).map(fetch).buffered(FETCHED_AHEAD).boxed();
    let Some(compression) = compression.filter(|_| size > 0) else { return stored };
    let stored = Blocking { pieces: stored, piece: Bytes::new(), runtime: Handle::current() };
    let next = |decoder| async { spawn_blocking(|| next_piece(decoder)).await.map_err(task_error)? };
    let start = async move {
        // A decoder may read its header as it is made.
        let decoder = spawn_blocking(move || decoder(stored, compression)).await.map_err(task_error)??;
        Result::<_>::Ok(stream::try_unfold(decoder, next))
    };
    start.try_flatten_stream().boxed()
}

type Decoder = Box<dyn Read + Send>;

fn decoder(stored: Blocking, compression: Compression) -> Result<Decoder> {
    Ok(match compression {
        Compression::Gzip => Box::new(flate2::read::MultiGzDecoder::new(stored)),
        Compression::Zstd => Box::new(zstd::Decoder::new(stored)?),
    })
}

fn next_piece(mut decoder: Decoder) -> Result<Option<(Bytes, Decoder)>> {
    let mut piece = Vec::with_capacity(DECOMPRESSED_BYTES as usize);
    decoder.by_ref().take(DECOMPRESSED_BYTES).read_to_end(&mut piece).map_err(|error| {
        error.downcast().unwrap_or_else(|error| Error::new(format!("it cannot be decompressed: {error}")))
    })?;
    Ok((!piece.is_empty()).then(|| (piece.into(), decoder)))
}

/// For a thread that may block.
struct Blocking {
    pieces: Pieces,
    piece: Bytes,
    runtime: Handle,
}

impl Read for Blocking {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.piece.is_empty() {
            let next = self.runtime.block_on(self.pieces.next());
            self.piece = next.transpose().map_err(io::Error::other)?.unwrap_or_default();
        }
        (&mut self.piece).reader().read(out)
    }
}
