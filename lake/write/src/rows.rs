//! From batches to data files, within a bounded memory however many partitions they touch.
//!
//! Batches are taken in *runs* of a size that memory allows, each on a thread. A partition that has a fair share of a run
//! gets a row group at once. The others' rows wait on disk until the end, and are then written one partition at a time.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::{cast, interleave_record_batch};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use icegauge_common::schema::Field;
use icegauge_common::value::Value;
use icegauge_common::{Context, Result, location};
use icegauge_scan::Reader;
use icegauge_scan::budget::spawn;
use icegauge_scan::digest::{Digest, RowDigester, Sum};
use icegauge_scan::read::{Values, faithful};
use icegauge_scan::spill::{self, SpillFile};
use icegauge_storage::{Storage, Upload};
use tokio::sync::Mutex;

use crate::conform::conform;
use crate::grouping::{Partition, partitions, sorted};
use crate::parquet_file::{Encoder, ParquetFile, RowGroup};
use crate::{Fitting, Layout, NewFile, metrics};

/// How many times its size a run may take, as it is given its types, parted, sorted and encoded.
const RUN_EXPANSION: u64 = 3;
/// A larger row group compresses no better, and is shared among fewer threads. Sorted files gain from any size.
const MOST_RUN_BYTES: u64 = 64 << 20;
const MOST_SORTED_RUN_BYTES: u64 = 1 << 30;
/// A partition with less than this part of a run waits.
const FAIR_SHARE: usize = 8;
const MOST_FOLDER_CHARS: usize = 64;

/// Some rows on their way into a table.
pub struct Piece {
    pub batch: RecordBatch,
    /// The types of its columns, where it comes from a table in the faithful form.
    pub types: Option<Arc<Vec<Field>>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Written {
    pub files: Vec<NewFile>,
    /// If it was asked for. Rows from a table count as they came, and others as they were written.
    pub digest: Sum,
}

pub struct Options {
    pub fitting: Fitting,
    pub wants_digest: bool,
    /// How many of the reader's threads it takes, with their share of the memory.
    pub threads: usize,
}

struct Writer {
    layout: Arc<Layout>,
    options: Options,
    storage: Storage,
    reader: Arc<Reader>,
    encoder: Encoder,
    run_bytes: u64,
    /// Of a row group before it is encoded.
    row_group_bytes: u64,
    target_bytes: u64,
    most_open: usize,
    open: Mutex<BTreeMap<Vec<u8>, Arc<Mutex<OpenFile>>>>,
    waiting: Mutex<Waiting>,
    written: Mutex<Written>,
}

struct OpenFile {
    partition: Vec<Value>,
    file: Option<ParquetFile>,
}

#[derive(Default)]
struct Waiting {
    file: Option<Arc<SpillFile>>,
    partitions: BTreeMap<Vec<u8>, WaitingRows>,
}

/// A partition's values, and where its rows lie.
type WaitingRows = (Vec<Value>, Vec<Range<u64>>);

/// If it fails, the files that it has finished are deleted.
pub async fn write(
    pieces: BoxStream<'_, Result<Piece>>,
    layout: Arc<Layout>,
    options: Options,
    storage: Storage,
    reader: Arc<Reader>,
) -> Result<Written> {
    let threads = options.threads;
    let memory = reader.memory.size() / reader.budget.threads as u64 * threads as u64;
    let (target_bytes, is_sorted) = (layout.target_file_bytes()?, !layout.sort.is_empty());
    let most_run_bytes = if is_sorted { MOST_SORTED_RUN_BYTES } else { MOST_RUN_BYTES };
    let run_bytes = (memory / 4 / (RUN_EXPANSION * threads as u64 + 1)).clamp(1 << 18, most_run_bytes);
    let most_open = (memory / 8 / Upload::BYTES).clamp(1, FAIR_SHARE as u64);
    let held = reader.memory.reservation("the rows that are being written");
    held.try_grow(run_bytes * (RUN_EXPANSION * threads as u64 + 1))?;
    let writer = Arc::new(Writer {
        encoder: Encoder::new(&layout.schema.fields, layout.parquet_properties()?)?,
        row_group_bytes: layout.row_group_bytes()?.min(target_bytes / 2).clamp(1, MOST_RUN_BYTES),
        most_open: most_open as usize,
        layout,
        options,
        storage,
        reader,
        run_bytes,
        target_bytes,
        open: Mutex::default(),
        waiting: Mutex::default(),
        written: Mutex::default(),
    });
    let outcome = writer.write_all(pieces).await;
    let written = std::mem::take(&mut *writer.written.lock().await);
    if outcome.is_err() {
        crate::commit::discard(&writer.storage, written.files.iter().map(|file| file.path.clone()).collect()).await;
    }
    outcome.map(|()| written)
}

impl Writer {
    async fn write_all(self: &Arc<Self>, pieces: BoxStream<'_, Result<Piece>>) -> Result<()> {
        let threads = &self.reader.threads;
        let run_bytes = self.run_bytes;
        let runs = stream::try_unfold((pieces.fuse(), true), move |(mut pieces, is_first)| async move {
            let (mut run, mut bytes) = (Vec::new(), 0);
            while bytes < run_bytes
                && let Some(piece) = pieces.try_next().await?
            {
                bytes += size_of_rows(&piece.batch);
                run.push(piece);
            }
            let is_all = is_first && bytes < run_bytes;
            Result::<_>::Ok((!run.is_empty()).then_some(((run, is_all), (pieces, false))))
        });
        let at_once = self.options.threads;
        runs.boxed()
            .try_for_each_concurrent(at_once, |(run, is_all)| threads.cpu(self.clone().write_run(run, is_all)))
            .await?;

        let Waiting { file, partitions } = std::mem::take(&mut *self.waiting.lock().await);
        let waited = file
            .iter()
            .flat_map(|file| partitions.iter().map(move |(key, rest)| (file.clone(), key.clone(), rest.clone())));
        let write_rest =
            |(file, key, (values, ranges))| threads.cpu(self.clone().write_rest(file, key, values, ranges));
        stream::iter(waited.map(Ok).collect::<Vec<_>>()).try_for_each_concurrent(at_once, write_rest).await?;
        for open in std::mem::take(&mut *self.open.lock().await).into_values() {
            self.close(&mut *open.lock().await).await?;
        }
        Ok(())
    }

    /// `is_all` if there are no other rows.
    async fn write_run(self: Arc<Self>, run: Vec<Piece>, is_all: bool) -> Result<()> {
        let mut batches = Vec::new();
        for Piece { batch, types } in run {
            let (types, fields) = (types.as_deref().map(Vec::as_slice), &self.layout.schema.fields);
            let conformed = conform(&batch, types, fields, &self.encoder.schema, self.options.fitting)?;
            if self.options.wants_digest {
                let digests = types.map_or_else(|| digests(&conformed, fields), |types| digests(&batch, types))?;
                self.written.lock().await.digest.add(&digests, None);
            }
            batches.push(conformed);
        }
        batches.retain(|batch| batch.num_rows() > 0);
        let (all, total): (Vec<&RecordBatch>, usize) =
            (batches.iter().collect(), batches.iter().map(RecordBatch::num_rows).sum());
        for Partition { key, values, rows } in partitions(&self.layout, &batches)?.into_iter().filter(|_| total > 0) {
            let own = match &rows {
                Some(rows) => vec![interleave_record_batch(&all, rows)?],
                None => batches.clone(),
            };
            let is_fair = rows.is_none_or(|rows| rows.len() * FAIR_SHARE >= total);
            if is_all || (!self.layout.sort.is_empty() && own.iter().map(RecordBatch::num_rows).sum::<usize>() == total)
            {
                self.write_files(values, vec![own].into_iter().map(Ok)).await?;
            } else if let Some(open) = self.open_file(&key, &values, is_fair).await {
                for row_group in self.row_groups(own) {
                    let row_group = self.encoder.encode(&row_group)?;
                    self.append(&mut *open.lock().await, row_group).await?;
                }
            } else {
                self.put_aside(key, values, &own).await?;
            }
        }
        Ok(())
    }

    /// A sorted file cannot be added to.
    async fn open_file(&self, key: &[u8], values: &[Value], is_fair: bool) -> Option<Arc<Mutex<OpenFile>>> {
        let mut open = self.open.lock().await;
        let may_open =
            is_fair && self.layout.sort.is_empty() && (open.contains_key(key) || open.len() < self.most_open);
        let new = || Arc::new(Mutex::new(OpenFile { partition: values.to_vec(), file: None }));
        may_open.then(|| open.entry(key.to_vec()).or_insert_with(new).clone())
    }

    async fn put_aside(&self, key: Vec<u8>, values: Vec<Value>, batches: &[RecordBatch]) -> Result<()> {
        let mut stream = StreamWriter::try_new(Vec::new(), &self.encoder.schema)?;
        batches.iter().try_for_each(|batch| stream.write(batch))?;
        let mut waiting = self.waiting.lock().await;
        let file = match &waiting.file {
            Some(file) => file,
            None => waiting.file.insert(Arc::new(spill::folder()?.file()?)),
        };
        let range = file.append(&stream.into_inner()?).context(|| "the rows of many partitions wait on disk")?;
        waiting.partitions.entry(key).or_insert((values, Vec::new())).1.push(range);
        Ok(())
    }

    /// The rows of one partition that have waited.
    async fn write_rest(
        self: Arc<Self>,
        file: Arc<SpillFile>,
        key: Vec<u8>,
        values: Vec<Value>,
        ranges: Vec<Range<u64>>,
    ) -> Result<()> {
        let mut ranges = ranges.into_iter().peekable();
        let runs = std::iter::from_fn(|| {
            ranges.peek()?;
            let mut read = || {
                let (mut run, mut size) = (Vec::new(), 0);
                while size < self.run_bytes
                    && let Some(range) = ranges.next()
                {
                    let mut bytes = vec![0; (range.end - range.start) as usize];
                    file.read(range.start, &mut bytes)?;
                    size += bytes.len() as u64;
                    run.extend(StreamReader::try_new(&bytes[..], None)?.collect::<Result<Vec<_>, _>>()?);
                }
                Ok(run)
            };
            Some(read())
        });
        let open = self.open.lock().await.remove(&key);
        match open {
            Some(open) => self.finish_files(&mut *open.lock().await, runs).await,
            None => self.write_files(values, runs).await,
        }
    }

    async fn write_files(
        &self,
        partition: Vec<Value>,
        runs: impl Iterator<Item = Result<Vec<RecordBatch>>>,
    ) -> Result<()> {
        self.finish_files(&mut OpenFile { partition, file: None }, runs).await
    }

    /// Where the table has an order, each run is sorted and ends its file.
    async fn finish_files(
        &self,
        open: &mut OpenFile,
        runs: impl Iterator<Item = Result<Vec<RecordBatch>>>,
    ) -> Result<()> {
        for run in runs {
            for row_group in self.row_groups(sorted(&self.layout, run?)?) {
                self.append(open, self.encoder.encode(&row_group)?).await?;
            }
            if !self.layout.sort.is_empty() {
                self.close(open).await?;
            }
        }
        self.close(open).await
    }

    /// Of about equal size.
    fn row_groups(&self, batches: Vec<RecordBatch>) -> Vec<Vec<RecordBatch>> {
        let (rows, bytes): (usize, u64) =
            (batches.iter().map(RecordBatch::num_rows).sum(), batches.iter().map(size_of_rows).sum());
        let count = ((bytes + self.row_group_bytes / 2) / self.row_group_bytes).max(1);
        let size = rows.div_ceil(count as usize).max(1);
        let (mut row_groups, mut room) = (Vec::<Vec<RecordBatch>>::new(), 0);
        for mut batch in batches {
            while batch.num_rows() > 0 {
                if room == 0 {
                    row_groups.push(Vec::new());
                    room = size;
                }
                let taken = room.min(batch.num_rows());
                row_groups.last_mut().into_iter().for_each(|last| last.push(batch.slice(0, taken)));
                (batch, room) = (batch.slice(taken, batch.num_rows() - taken), room - taken);
            }
        }
        row_groups
    }

    async fn append(&self, open: &mut OpenFile, row_group: RowGroup) -> Result<()> {
        let mut file = match open.file.take() {
            Some(file) => file,
            None => self.encoder.start(self.storage.file(&self.new_path(&open.partition)).await?.upload())?,
        };
        let before = file.size();
        let file = spawn(&self.reader.threads.io, async move { file.append(row_group).await.map(|()| file) }).await?;
        // Another row group like this one would pass the target.
        let is_full = 2 * file.size() - before > self.target_bytes;
        open.file = Some(file);
        if is_full { self.close(open).await } else { Ok(()) }
    }

    async fn close(&self, open: &mut OpenFile) -> Result<()> {
        let Some(file) = open.file.take() else { return Ok(()) };
        let path = file.location().to_owned();
        let closed = spawn(&self.reader.threads.io, file.close()).await?;
        let file = NewFile {
            path,
            size: closed.size,
            records: closed.footer.file_metadata().num_rows() as u64,
            spec_id: self.layout.spec_id,
            partition: open.partition.clone(),
            sort_order_id: Some(self.layout.sort_order_id),
            split_offsets: closed
                .footer
                .row_groups()
                .iter()
                .map(|row_group| row_group.column(0).byte_range().0 as i64)
                .collect(),
            columns: metrics::of_file(&self.layout, &closed.footer, &closed.nans)?,
            deleted: None,
        };
        self.written.lock().await.files.push(file);
        Ok(())
    }

    /// The folders are for people. No reader goes by them.
    fn new_path(&self, partition: &[Value]) -> String {
        let safe = |text: &str| -> String {
            let is_plain = |char: char| char.is_ascii_alphanumeric() || matches!(char, '-' | '_' | '.');
            text.chars().take(MOST_FOLDER_CHARS).map(|char| if is_plain(char) { char } else { '_' }).collect()
        };
        let parts = self.layout.partition.iter().zip(partition).filter(|(part, _)| part.transform != "void");
        let folders: String =
            parts.map(|(part, value)| format!("{}={}/", safe(&part.name), safe(&value.to_text(&part.ty)))).collect();
        location::join(&self.layout.folder, &format!("{folders}{}.parquet", uuid::Uuid::new_v4()))
    }
}

fn digests(batch: &RecordBatch, fields: &[Field]) -> Result<Vec<Digest>> {
    let faithful =
        |(array, field): (&ArrayRef, &Field)| Ok(Values::Plain(cast(array, &faithful::data_type(&field.ty))?));
    let columns: Vec<Values> = batch.columns().iter().zip(fields).map(faithful).collect::<Result<_>>()?;
    Ok(RowDigester::new(fields).of(&columns, batch.num_rows()))
}

/// Of a slice, only its own part counts.
fn size_of_rows(batch: &RecordBatch) -> u64 {
    let size =
        |array: &dyn Array| array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_array_memory_size());
    batch.columns().iter().map(|array| size(array) as u64).sum()
}
