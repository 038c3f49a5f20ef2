//! From batches to data files, within a bounded memory however many partitions they touch.
//!
//! Batches are taken in *runs* of a size that memory allows, each on a thread. A partition that has a fair share of a run
//! gets a row group at once. The others' rows wait on disk until the end, and so do all those of a table that has an order.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::{cast, interleave_record_batch};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use icegauge_common::Result;
use icegauge_common::schema::Field;
use icegauge_common::value::Value;
use icegauge_scan::Reader;
use icegauge_scan::digest::{RowDigester, Sum};
use icegauge_scan::read::{Values, faithful};
use icegauge_storage::{Storage, Upload};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::conform::conform;
use crate::copy::Copies;
use crate::grouping::{Partition, partitions, sorted};
use crate::output::{MOST_ROW_GROUP_BYTES, OpenFile, Output};
use crate::parquet_file::Encoder;
use crate::waiting::{self, Aside, Waiting};
use crate::{Fitting, Layout, NewFile};

/// How many times its size a run may take, as it is given its types, parted, sorted and encoded.
const RUN_EXPANSION: u64 = 3;
/// A partition with less than this part of a run waits.
const FAIR_SHARE: usize = 8;

/// Some rows on their way into a table.
pub struct Piece {
    pub batch: RecordBatch,
    /// The types of its columns, where it comes from a table in the faithful form.
    pub types: Option<Arc<Vec<Field>>>,
    /// Of its rows as they were stored, if that is known.
    pub digest: Option<Sum>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Written {
    pub files: Vec<NewFile>,
    /// If it was asked for. Rows from a table count as they were stored, and others as they are written.
    pub digest: Sum,
}

#[derive(Clone, Copy)]
pub struct Options {
    pub fitting: Fitting,
    pub wants_digest: bool,
    /// How many of the reader's threads it takes, with their share of the memory.
    pub threads: usize,
}

type Shared = Arc<Mutex<OpenFile>>;

struct Writer {
    output: Output,
    options: Options,
    reader: Arc<Reader>,
    run_bytes: u64,
    most_open: usize,
    /// The partition that began with copied row groups.
    begun: Option<(Vec<Value>, Shared)>,
    open: Mutex<BTreeMap<Vec<u8>, Shared>>,
    waiting: Mutex<Waiting>,
    digest: Mutex<Sum>,
}

/// If it fails, the files that it has finished are deleted.
pub async fn write(
    pieces: BoxStream<'_, Result<Piece>>,
    layout: Arc<Layout>,
    options: Options,
    storage: Storage,
    reader: Arc<Reader>,
) -> Result<Written> {
    write_after(None, pieces, layout, options, storage, reader).await
}

/// The copies come first. They are not in the digest.
pub(crate) async fn write_after(
    copies: Option<Copies>,
    pieces: BoxStream<'_, Result<Piece>>,
    layout: Arc<Layout>,
    options: Options,
    storage: Storage,
    reader: Arc<Reader>,
) -> Result<Written> {
    let threads = options.threads as u64;
    let memory = reader.memory.size() / reader.budget.threads as u64 * threads;
    let run_bytes = (memory / 3 / (RUN_EXPANSION * threads + 1)).clamp(1 << 18, MOST_ROW_GROUP_BYTES);
    let held = reader.memory.reservation("the rows that are being written");
    held.try_grow(run_bytes * (RUN_EXPANSION * threads + 1))?;
    let properties = layout.parquet_properties()?;
    let encoder = Encoder::new(
        &layout.schema.fields,
        if copies.is_some() { Copies::properties(properties) } else { properties },
    )?;
    let begin =
        |copies: &Copies| (copies.partition.clone(), Arc::new(Mutex::new(OpenFile::new(copies.partition.clone()))));
    let writer = Arc::new(Writer {
        output: Output::new(layout, encoder, storage, reader.threads.io.clone())?,
        most_open: (memory / 8 / Upload::BYTES).clamp(1, FAIR_SHARE as u64) as usize,
        begun: copies.as_ref().map(begin),
        options,
        reader,
        run_bytes,
        open: Mutex::default(),
        waiting: Mutex::default(),
        digest: Mutex::default(),
    });
    let outcome = async {
        if let Some((copies, (_, open))) = copies.zip(writer.begun.as_ref()) {
            copies.append_to(&writer.output, &mut *open.lock().await).await?;
        }
        writer.write_all(pieces).await
    };
    let outcome = outcome.await;
    let files = std::mem::take(&mut *writer.output.files.lock().await);
    if outcome.is_err() {
        crate::commit::discard(&writer.output.storage, files.iter().map(|file| file.path.clone()).collect()).await;
    }
    let digest = *writer.digest.lock().await;
    outcome.map(|()| Written { files, digest })
}

impl Writer {
    async fn write_all(self: &Arc<Self>, pieces: BoxStream<'_, Result<Piece>>) -> Result<()> {
        let (threads, run_bytes) = (&self.reader.threads, self.run_bytes);
        let runs =
            stream::try_unfold((pieces.fuse(), self.begun.is_none()), move |(mut pieces, is_first)| async move {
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
        let write_run = |(run, is_all)| threads.cpu(self.clone().write_run(run, is_all));
        runs.boxed().try_for_each_concurrent(at_once, write_run).await?;

        let waited = std::mem::take(&mut self.waiting.lock().await.partitions);
        let write_rest = |(key, aside)| threads.cpu(self.clone().write_rest(key, aside));
        stream::iter(waited).map(Ok).boxed().try_for_each_concurrent(at_once, write_rest).await?;
        let mut left: Vec<Shared> = std::mem::take(&mut *self.open.lock().await).into_values().collect();
        left.extend(self.begun.clone().map(|(_, open)| open));
        for open in left {
            self.output.close(&mut *open.lock().await).await?;
        }
        Ok(())
    }

    /// `is_all` if there are no other rows.
    async fn write_run(self: Arc<Self>, run: Vec<Piece>, is_all: bool) -> Result<()> {
        let (output, layout, mut batches) = (&self.output, &self.output.layout, Vec::new());
        for Piece { batch, types, digest } in run {
            let (types, fields) = (types.as_deref().map(Vec::as_slice), &layout.schema.fields);
            let batch = conform(&batch, types, fields, &output.encoder.schema, self.options.fitting)?;
            if self.options.wants_digest {
                let digest = digest.map_or_else(|| digest_of(&batch, fields), Ok)?;
                self.digest.lock().await.merge(digest);
            }
            batches.extend(Some(batch).filter(|batch| batch.num_rows() > 0));
        }
        let (all, total): (Vec<&RecordBatch>, usize) =
            (batches.iter().collect(), batches.iter().map(RecordBatch::num_rows).sum());
        for Partition { key, values, rows } in partitions(layout, &batches)?.into_iter().filter(|_| total > 0) {
            let own = match &rows {
                Some(rows) => vec![interleave_record_batch(&all, rows)?],
                None => batches.clone(),
            };
            let is_fair = rows.is_none_or(|rows| rows.len() * FAIR_SHARE >= total);
            if is_all {
                output.finish(&mut OpenFile::new(values), [sorted(layout, own)].into_iter()).await?;
            } else if let Some(open) = self.open_file(&key, &values, is_fair).await {
                for row_group in output.row_groups(own) {
                    let row_group = output.encoder.encode(&row_group)?;
                    output.append(&mut *open.lock().await, row_group).await?;
                }
            } else {
                let chunks = waiting::chunks(layout, own, self.run_bytes)?;
                self.waiting.lock().await.add(key, values, &chunks)?;
            }
        }
        Ok(())
    }

    async fn open_file(&self, key: &[u8], values: &[Value], is_fair: bool) -> Option<Shared> {
        if let Some((_, open)) = self.begun.as_ref().filter(|(partition, _)| partition == values) {
            return Some(open.clone());
        }
        let mut open = self.open.lock().await;
        let has_room = open.contains_key(key) || open.len() < self.most_open;
        let new = || Arc::new(Mutex::new(OpenFile::new(values.to_vec())));
        (is_fair && has_room && self.output.layout.sort.is_empty())
            .then(|| open.entry(key.to_vec()).or_insert_with(new).clone())
    }

    /// The rows of one partition that have waited.
    async fn write_rest(self: Arc<Self>, key: Vec<u8>, aside: Aside) -> Result<()> {
        let open = self.open.lock().await.remove(&key);
        let open = open.unwrap_or_else(|| Arc::new(Mutex::new(OpenFile::new(aside.values.clone()))));
        self.output.finish(&mut *open.lock().await, aside.read(self.output.layout.clone(), self.run_bytes)).await
    }
}

fn digest_of(batch: &RecordBatch, fields: &[Field]) -> Result<Sum> {
    let faithful =
        |(array, field): (&ArrayRef, &Field)| Ok(Values::Plain(cast(array, &faithful::data_type(&field.ty))?));
    let columns: Vec<Values> = batch.columns().iter().zip(fields).map(faithful).collect::<Result<_>>()?;
    let mut sum = Sum::default();
    sum.add(&RowDigester::new(fields).of(&columns, batch.num_rows()), None);
    Ok(sum)
}

/// Of a slice, only its own part counts.
pub(crate) fn size_of_rows(batch: &RecordBatch) -> u64 {
    let size =
        |array: &dyn Array| array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_array_memory_size());
    batch.columns().iter().map(|array| size(array) as u64).sum()
}
