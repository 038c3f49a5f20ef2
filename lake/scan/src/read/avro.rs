//! Avro data files. A row's position is only known from the blocks before it, so a file is fetched from its start,
//! and cut into runs of blocks that are decoded in parallel.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use bytes::{Bytes, BytesMut};
use futures::{StreamExt, stream};
use icegauge_common::{Context, Error, Result};
use icegauge_storage::File;
use icegauge_table::avro::{AvroField, AvroType, Cursor, Header};

use super::avro_columns::Builder;
use super::batch::BatchLimit;
use super::projection::{Node, Projected};
use super::{Contents, Description, Fetched, Lane, SMALL_FILE_BYTES, Stored, Values, avro_fields, conform, read_tail};
use crate::split::DataFile;

const RUN_BYTES: u64 = 1 << 20;
const RUNS_AHEAD: usize = 8;
const MAX_HEADER_BYTES: usize = 64 << 20;

/// How many bytes are decoded, or how many rows, before a batch is measured again.
const MEASURED_BYTES: usize = 16 << 10;
const MEASURED_ROWS: usize = 64;

struct Run {
    header: Arc<Header>,
    bytes: Bytes,
}

/// Cuts the bytes of a file, as they come, into runs of whole blocks.
struct Cutter {
    pieces: stream::BoxStream<'static, Result<Bytes>>,
    pending: Bytes,
    position: u64,
}

/// Reads the header, and gives the file's true size too. `ahead` is how many pieces are fetched at once.
async fn start(file: &File, recorded_size: u64, ahead: usize) -> Result<(Arc<Header>, Cutter, u64)> {
    let (tail, size) = if recorded_size <= SMALL_FILE_BYTES {
        read_tail(file, recorded_size).await?
    } else {
        (Fetched::default(), file.size().await?)
    };
    let source = file.clone();
    let pieces = stream::iter((0..size).step_by(RUN_BYTES as usize)).map(move |start| {
        let file = source.clone();
        let tail = tail.clone();
        let range = start..size.min(start + RUN_BYTES);
        async move { tail.extended(&file, vec![range.clone()]).await?.get(range) }
    });
    let mut cutter = Cutter { pieces: pieces.buffered(ahead).boxed(), pending: Bytes::new(), position: 0 };
    let header = loop {
        let has_more = cutter.fill().await?;
        match Header::parse(&cutter.pending) {
            Err(_) if has_more && cutter.pending.starts_with(b"Obj") && cutter.pending.len() < MAX_HEADER_BYTES => {}
            parsed => break Arc::new(parsed?),
        }
    };
    cutter.pending = cutter.pending.slice(header.length..);
    Ok((header, cutter, size))
}

/// Its number of rows is estimated from its first blocks.
pub(super) async fn describe(file: &File, size: u64) -> Result<Description> {
    let (header, mut cutter, size) = start(file, size, 1).await?;
    if !matches!(header.schema, AvroType::Record(_)) {
        return Err(Error::new("its values are no Avro records"));
    }
    let fields = header.schema.fields().iter().map(avro_fields::field).collect();
    let rows = cutter.next_run(header, 0).await?.map_or(0, |(_, rows, _)| rows as u64);
    Ok(Description { fields, rows: rows.saturating_mul(size.div_ceil(RUN_BYTES)), ..Description::default() })
}

pub(super) async fn open(file: &File, recorded: &DataFile) -> Result<Contents> {
    let (header, cutter, size) = start(file, recorded.size, RUNS_AHEAD).await?;
    let columns = header.schema.fields().iter().map(node).collect();
    // Cut between two blocks, an Avro file is still valid: only its manifest can tell.
    let least_rows = if size < recorded.size { recorded.records } else { 0 };
    let runs = stream::try_unfold(cutter, move |mut cutter| {
        let header = header.clone();
        async move { Ok(cutter.next_run(header, least_rows).await?.map(|run| (run, cutter))) }
    });
    Ok(Contents { columns, tail: Fetched::default(), size, rows: None, row_groups: runs.boxed() })
}

fn node(field: &AvroField) -> Node {
    let is_struct = matches!(field.ty.unwrapped(), AvroType::Record(_));
    Node::new(field.name.clone(), field.id, field.ty.fields().iter().map(node).collect(), is_struct, 0..0)
}

impl Cutter {
    async fn fill(&mut self) -> Result<bool> {
        let Some(piece) = self.pieces.next().await.transpose()? else { return Ok(false) };
        if self.pending.is_empty() {
            self.pending = piece;
        } else {
            // A long block grows where it is, and is not copied anew for each piece.
            let mut joined = BytesMut::from(std::mem::take(&mut self.pending));
            joined.extend_from_slice(&piece);
            self.pending = joined.freeze();
        }
        Ok(true)
    }

    async fn next_run(&mut self, header: Arc<Header>, least_rows: u64) -> Result<Option<super::Located>> {
        loop {
            let (blocks, used) = header.blocks(&self.pending)?;
            let rows: usize = blocks.iter().map(|block| block.records).sum();
            i32::try_from(rows).context(|| "its blocks claim an impossible number of rows")?;
            let bytes = self.pending.split_to(used);
            if rows > 0 {
                self.position += rows as u64;
                return Ok(Some((self.position - rows as u64, rows, Arc::new(Run { header, bytes }))));
            }
            if !self.fill().await? {
                let is_whole = self.pending.is_empty() && self.position >= least_rows;
                return if is_whole { Ok(None) } else { Err(Error::new("it is cut short")) };
            }
        }
    }
}

impl Stored for Run {
    fn ranges(&self, _: &Projected) -> Vec<Range<u64>> {
        Vec::new()
    }

    fn lanes(
        &self,
        columns: Vec<Projected>,
        _: &Fetched,
        _: Option<&BooleanBuffer>,
        limit: BatchLimit,
    ) -> Result<Vec<Lane>> {
        let mut decoder = Decoder {
            header: self.header.clone(),
            columns,
            limit,
            blocks: self.bytes.clone(),
            records: Bytes::new(),
            records_left: 0,
        };
        Ok(vec![Box::new(std::iter::from_fn(move || decoder.next_batch().transpose()))])
    }
}

struct Decoder {
    header: Arc<Header>,
    columns: Vec<Projected>,
    limit: BatchLimit,
    /// The blocks that are still to come.
    blocks: Bytes,
    /// What is left of the current block, decompressed.
    records: Bytes,
    records_left: usize,
}

impl Decoder {
    fn next_batch(&mut self) -> Result<Option<Vec<Values>>> {
        let header = self.header.clone();
        let fields = header.schema.fields();
        let mut builders: Vec<Option<Builder>> = fields.iter().map(|_| None).collect();
        for index in self.columns.iter().map(Projected::index) {
            builders[index] = Some(Builder::new(&fields[index].ty));
        }
        let bytes = |builders: &[Option<Builder>]| builders.iter().flatten().map(Builder::bytes).sum::<usize>();
        let mut rows = 0;
        while rows < self.limit.rows && bytes(&builders) < self.limit.bytes && self.has_records()? {
            let most = self.records_left.min(self.limit.rows - rows).min(MEASURED_ROWS);
            let mut cursor = Cursor::new(&self.records);
            let mut count = 0;
            while count < most && self.records.len() - cursor.remaining() < MEASURED_BYTES {
                fields.iter().zip(&mut builders).try_for_each(|(field, builder)| match builder {
                    Some(builder) => builder.read(&mut cursor, &field.ty),
                    None => cursor.skip(&field.ty),
                })?;
                count += 1;
            }
            self.records = self.records.slice(self.records.len() - cursor.remaining()..);
            self.records_left -= count;
            rows += count;
        }
        if rows == 0 {
            return Ok(None);
        }
        let finish =
            |(builder, field): (Option<Builder>, &AvroField)| builder.map(|it| it.finish(&field.ty)).transpose();
        let arrays: Vec<_> = builders.into_iter().zip(fields).map(finish).collect::<Result<_>>()?;
        let array = |column: &Projected| arrays[column.index()].as_ref().context(|| "a column is missing");
        self.columns.iter().map(|column| conform::column(array(column)?, column)).collect::<Result<_>>().map(Some)
    }

    /// Moves on to the next block that has records, if the current one has no more.
    fn has_records(&mut self) -> Result<bool> {
        while self.records_left == 0 {
            if !self.records.is_empty() {
                return Err(Error::new("an Avro block holds more than its records"));
            }
            let Some(block) = self.header.first_block(&self.blocks)? else { return Ok(false) };
            self.records = match self.header.block_data(&block)? {
                Cow::Borrowed(bytes) => self.blocks.slice_ref(bytes),
                Cow::Owned(bytes) => bytes.into(),
            };
            self.records_left = block.records;
            self.blocks = self.blocks.slice(block.end..);
        }
        Ok(true)
    }
}
