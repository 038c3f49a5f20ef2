//! Rows that wait on disk until their partition's turn comes. Where the table has an order, they come back in it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use arrow::row::{RowConverter, Rows, SortField};
use icegauge_common::value::Value;
use icegauge_common::{Context, Result};
use icegauge_scan::spill::{self, SpillFile};

use crate::Layout;
use crate::grouping::{sort_keys, sorted};
use crate::rows::size_of_rows;

/// A merge holds one chunk of each run. With this many chunks in a run, it holds no more than one run of as many runs.
const CHUNKS_IN_A_RUN: u64 = 256;

pub(crate) type Batches = Box<dyn Iterator<Item = Result<Vec<RecordBatch>>> + Send>;

#[derive(Default)]
pub(crate) struct Waiting {
    file: Option<Arc<SpillFile>>,
    pub partitions: BTreeMap<Vec<u8>, Aside>,
}

/// The rows of one partition.
pub(crate) struct Aside {
    pub values: Vec<Value>,
    file: Arc<SpillFile>,
    /// Where the chunks of each run lie.
    runs: Vec<Vec<Range<u64>>>,
}

/// A sorted run that is being merged.
struct Run {
    chunks: std::vec::IntoIter<Range<u64>>,
    /// The chunk at hand, its rows' keys, and how many of them have been given out.
    current: Option<(RecordBatch, Rows, usize)>,
}

/// Some rows of one partition as they are put aside.
pub(crate) fn chunks(layout: &Layout, batches: Vec<RecordBatch>, run_bytes: u64) -> Result<Vec<Vec<u8>>> {
    let mut chunks = Vec::new();
    for batch in sorted(layout, batches)? {
        let count =
            if layout.sort.is_empty() { 1 } else { size_of_rows(&batch) / (run_bytes / CHUNKS_IN_A_RUN).max(1) };
        let length = batch.num_rows().div_ceil(count.max(1) as usize).max(1);
        for start in (0..batch.num_rows()).step_by(length) {
            let mut stream = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
            stream.write(&batch.slice(start, length.min(batch.num_rows() - start)))?;
            chunks.push(stream.into_inner()?);
        }
    }
    Ok(chunks)
}

impl Waiting {
    pub(crate) fn add(&mut self, key: Vec<u8>, values: Vec<Value>, chunks: &[Vec<u8>]) -> Result<()> {
        let file = match &self.file {
            Some(file) => file.clone(),
            None => self.file.insert(Arc::new(spill::folder()?.file()?)).clone(),
        };
        let run = chunks.iter().map(|chunk| file.append(chunk)).collect::<Result<_>>();
        let run = run.context(|| "rows wait on disk for their partition's turn")?;
        self.partitions.entry(key).or_insert(Aside { values, file, runs: Vec::new() }).runs.push(run);
        Ok(())
    }
}

impl Aside {
    /// Each item has about `run_bytes`.
    pub(crate) fn read(self, layout: Arc<Layout>, run_bytes: u64) -> Batches {
        let Self { file, runs, .. } = self;
        let mut batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send> = if layout.sort.is_empty() {
            Box::new(runs.into_iter().flatten().map(move |range| read(&file, range)))
        } else {
            let mut runs: Vec<Run> =
                runs.into_iter().map(|run| Run { chunks: run.into_iter(), current: None }).collect();
            let mut converter = None;
            Box::new(std::iter::from_fn(move || merge_some(&mut runs, &mut converter, &file, &layout).transpose()))
        };
        let mut gather = move || {
            let (mut gathered, mut bytes) = (Vec::new(), 0);
            while bytes < run_bytes
                && let Some(batch) = batches.next().transpose()?
            {
                bytes += size_of_rows(&batch);
                gathered.push(batch);
            }
            Ok(Some(gathered).filter(|gathered| !gathered.is_empty()))
        };
        Box::new(std::iter::from_fn(move || gather().transpose()))
    }
}

fn read(file: &SpillFile, range: Range<u64>) -> Result<RecordBatch> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.read(range.start, &mut bytes)?;
    StreamReader::try_new(&bytes[..], None)?.next().transpose()?.context(|| "the rows that waited on disk are damaged")
}

/// The next rows in order: all up to the end of the chunk that ends first.
fn merge_some(
    runs: &mut Vec<Run>,
    converter: &mut Option<RowConverter>,
    file: &SpillFile,
    layout: &Layout,
) -> Result<Option<RecordBatch>> {
    for run in runs.iter_mut().filter(|run| run.current.is_none()) {
        let Some(batch) = run.chunks.next().map(|range| read(file, range)).transpose()? else { continue };
        let columns = sort_keys(layout, &batch)?;
        let fields = columns
            .iter()
            .map(|it| SortField::new_with_options(it.values.data_type().clone(), it.options.unwrap_or_default()));
        let converter = match converter {
            Some(converter) => converter,
            None => converter.insert(RowConverter::new(fields.collect())?),
        };
        let keys = converter.convert_columns(&columns.into_iter().map(|it| it.values).collect::<Vec<_>>())?;
        run.current = Some((batch, keys, 0));
    }
    runs.retain(|run| run.current.is_some());
    let ends = runs.iter().flat_map(|run| &run.current).map(|(_, keys, _)| keys.row(keys.num_rows() - 1));
    let Some(bound) = ends.min().map(|row| row.owned()) else { return Ok(None) };
    let mut parts = Vec::new();
    for run in runs {
        let Some((batch, keys, given)) = run.current.take() else { continue };
        let end = (given..keys.num_rows()).find(|row| keys.row(*row) > bound.row()).unwrap_or(keys.num_rows());
        parts.push(batch.slice(given, end - given));
        run.current = (end < keys.num_rows()).then_some((batch, keys, end));
    }
    Ok(sorted(layout, parts)?.pop())
}
