//! Walking a whole text file on every core.
//!
//! The file is cut into blocks at line breaks, and each block is surveyed on the guess that it starts with a row. Where
//! the one before turns out to end within quotes, the result is dropped, and the block is surveyed with that row's start.

use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use icegauge_common::{Error, Result};
use icegauge_table::files::Chunk;

use super::pieces::Pieces;
use crate::guard::task_error;

const MAX_ROW_BYTES: usize = 64 << 20;
const MOST_AT_ONCE: usize = 16;

/// Whole lines, in some parts that are joined off the async threads.
pub(super) type Blocks = BoxStream<'static, Result<Vec<Bytes>>>;

/// What was found in a block. Its lines count from 0.
pub(super) struct Part<T> {
    /// The bytes and the lines of its whole rows.
    pub bytes: usize,
    pub lines: u64,
    pub rows: u64,
    pub found: T,
}

pub(super) struct Fault {
    /// Within the block.
    pub line: u64,
    /// It follows `line N`.
    pub cause: String,
}

impl Fault {
    pub(super) fn at(self, first_line: u64) -> Error {
        Error::new(format!("line {} {}", first_line + self.line, self.cause))
    }
}

pub(super) fn blocks(pieces: Pieces) -> Blocks {
    let next = |(mut pieces, mut parts): (Pieces, Vec<Bytes>)| async move {
        while let Some(mut piece) = pieces.try_next().await? {
            // A last `\r` may be half of a line break.
            let old_style = || piece[..piece.len().saturating_sub(1)].iter().rposition(|byte| *byte == b'\r');
            if let Some(end) = piece.iter().rposition(|byte| *byte == b'\n').or_else(old_style) {
                parts.push(piece.split_to(end + 1));
                return Ok(Some((parts, (pieces, vec![piece]))));
            }
            parts.push(piece);
            if parts.iter().map(Bytes::len).sum::<usize>() > MAX_ROW_BYTES {
                return Err(Error::new("it has a line that is longer than the limit of 64 MiB"));
            }
        }
        Ok(parts.iter().any(|part| !part.is_empty()).then(|| (parts, (pieces, Vec::new()))))
    };
    stream::try_unfold((pieces.fuse().boxed(), Vec::new()), next).boxed()
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str, Fault> {
    str::from_utf8(bytes).map_err(|error| Fault {
        line: bytes[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count() as u64,
        cause: "is not UTF-8; save the file as UTF-8".into(),
    })
}

/// The first block starts at this byte and line. `absorb` takes each block's part in order, with its first line.
pub(super) async fn walk<T: Send + 'static>(
    blocks: Blocks,
    (mut offset, mut line): (u64, u64),
    survey: impl Fn(&str) -> Result<Part<T>, Fault> + Send + Sync + 'static,
    mut absorb: impl FnMut(Part<T>, u64) -> Result<()> + Send,
) -> Result<Vec<Chunk>> {
    let survey = Arc::new(survey);
    let start = move |parts: Vec<Bytes>| {
        let survey = survey.clone();
        let surveying = tokio::task::spawn_blocking(move || {
            let bytes = Bytes::from(parts.concat());
            (utf8(&bytes).and_then(|text| survey(text)), bytes)
        });
        async move { surveying.await.map_err(task_error) }
    };
    let at_once = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_AT_ONCE) + 1;
    let mut surveyed = blocks.map_ok(start.clone()).try_buffered(at_once).boxed();
    let mut chunks = Vec::new();
    let mut unfinished = Bytes::new();
    while let Some((mut part, mut bytes)) = surveyed.try_next().await? {
        if !unfinished.is_empty() {
            (part, bytes) = start(vec![unfinished, bytes]).await?;
        }
        let part = part.map_err(|fault| fault.at(line))?;
        let (end, next_line) = (offset + part.bytes as u64, line + part.lines);
        chunks.extend((part.rows > 0).then_some(Chunk { bytes: offset..end, rows: part.rows, line }));
        unfinished = bytes.slice(part.bytes..);
        absorb(part, line)?;
        (offset, line) = (end, next_line);
        if unfinished.len() > MAX_ROW_BYTES {
            return Err(Error::new(format!("line {line} opens a quote that is not closed within the limit of 64 MiB")));
        }
    }
    if !unfinished.is_empty() {
        return Err(Error::new(format!("line {line} opens a quote that is never closed; is the file cut short?")));
    }
    Ok(chunks)
}
