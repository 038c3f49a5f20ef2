//! CSV and JSON Lines files, which are read twice.
//!
//! The *survey* is made when their table is opened. It checks the layout of every line, infers types from every value,
//! and cuts the file into chunks of whole rows. Each chunk is then a row group, which Arrow's reader decodes on any thread
//! of any worker.
//!
//! No message here quotes a value: which columns are redacted is not yet known when the survey is made.

mod convert;
mod csv;
mod decode;
mod infer;
mod json;
mod pieces;
mod records;
mod survey;

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use bytes::{Bytes, BytesMut};
use futures::{StreamExt, TryStreamExt, stream};
use icegauge_common::{Error, Result};
use icegauge_storage::File;
use icegauge_table::files::{Chunk, PlainFile, Text};
use icegauge_table::manifest::Format;

pub(crate) use self::infer::{Seen, common_type, type_of};
pub(crate) use self::json::has_several_records;
use super::batch::BatchLimit;
use super::projection::{Node, Projected};
use super::{Contents, Description, Fetched, Kind, Lane, Located, Stored, changed, owned, ready};
use crate::split::DataFile;

/// Each split carries the list of all its file's chunks.
const MOST_SPLITS: usize = 256;

struct TextChunk {
    text: Arc<Text>,
    format: Format,
    chunk: Chunk,
    /// Those of a compressed file, which come as it is opened.
    bytes: Option<Bytes>,
}

pub(super) async fn describe(file: &File, size: u64, kind: Kind) -> Result<Description> {
    let blocks = survey::blocks(pieces::read(file, size, kind.compression));
    let mut found = match kind.format {
        Format::Csv => csv::describe(blocks, &kind).await?,
        _ => json::describe(blocks).await?,
    };
    if let Some(text) = &mut found.text {
        text.compression = kind.compression;
        found.rows = text.chunks.iter().map(|chunk| chunk.rows).sum();
        // A compressed file can only be read from its start.
        let starts = text.chunks.iter().filter(|_| kind.compression.is_none()).map(|chunk| chunk.bytes.start);
        found.split_offsets = [0].into_iter().chain(starts.step_by(1 + text.chunks.len() / MOST_SPLITS)).collect();
    }
    Ok(found)
}

pub(super) async fn open(file: &File, recorded: &DataFile, range: Range<u64>) -> Result<Contents> {
    let Some(PlainFile::Text(text)) = recorded.plain.as_deref() else {
        return Err(Error::new("a text file is read only as a plain file"));
    };
    let size = file.size().await?;
    let columns = text.columns.iter().map(|name| Node::new(name.clone(), None, Vec::new(), false, 0..0)).collect();
    let shared = Arc::new(Text { chunks: Vec::new(), ..text.clone() });
    let all = text.chunks.iter().map(|chunk| {
        let stored = TextChunk { text: shared.clone(), format: recorded.format, chunk: chunk.clone(), bytes: None };
        (chunk.rows, chunk.bytes.start, stored)
    });
    let chunks = owned(all, &range)?;
    let row_groups = match text.compression {
        None => ready(chunks),
        Some(_) => decompressed(pieces::read(file, size, text.compression), chunks),
    };
    Ok(Contents { columns, tail: Fetched::default(), size, rows: None, row_groups })
}

fn decompressed(
    pieces: pieces::Pieces,
    chunks: Vec<(u64, usize, TextChunk)>,
) -> stream::BoxStream<'static, Result<Located>> {
    let next = |(mut pieces, mut chunks, mut pending, start): (
        pieces::Pieces,
        std::vec::IntoIter<_>,
        BytesMut,
        u64,
    )| async move {
        let Some((first, rows, stored)): Option<(u64, usize, TextChunk)> = chunks.next() else { return Ok(None) };
        let wanted = stored.chunk.bytes.clone();
        let mut start = start;
        while start + (pending.len() as u64) < wanted.end {
            pending.extend_from_slice(&pieces.try_next().await?.ok_or_else(changed)?);
            let unwanted = (wanted.start - start).min(pending.len() as u64);
            start += pending.split_to(unwanted as usize).len() as u64;
        }
        let bytes = pending.split_to((wanted.end - start) as usize).freeze().slice((wanted.start - start) as usize..);
        let stored: Arc<dyn Stored> = Arc::new(TextChunk { bytes: Some(bytes), ..stored });
        Ok(Some(((first, rows, stored), (pieces, chunks, pending, wanted.end))))
    };
    stream::try_unfold((pieces, chunks.into_iter(), BytesMut::new(), 0), next).boxed()
}

impl Stored for TextChunk {
    fn ranges(&self, _: &Projected) -> Vec<Range<u64>> {
        self.bytes.is_none().then(|| self.chunk.bytes.clone()).into_iter().collect()
    }

    fn page_bytes(&self, _: &Projected) -> u64 {
        2 * (self.chunk.bytes.end - self.chunk.bytes.start) / self.text.columns.len().max(1) as u64
    }

    fn lanes(
        &self,
        columns: Vec<Projected>,
        fetched: &Fetched,
        _: Option<&BooleanBuffer>,
        limit: BatchLimit,
    ) -> Result<Vec<Lane>> {
        let bytes = self.bytes.clone().map_or_else(|| fetched.get(self.chunk.bytes.clone()), Ok)?;
        decode::lanes(self, bytes, columns, limit)
    }
}
