//! Reading a file's rows, by field id, whatever its format.
//!
//! A file opens into [`RowGroup`]s (Parquet's, stripes, runs of Avro blocks or of lines). A row group's columns are fetched with
//! async I/O, and then decoded without any, into row-aligned [`Batch`]es of [`faithful`] values.

mod avro;
mod avro_columns;
mod avro_fields;
mod batch;
mod batches;
mod conform;
mod describe;
pub mod faithful;
mod fetched;
pub(crate) mod files;
mod orc;
mod parquet;
mod projection;
mod text;
mod zstd;

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use icegauge_common::schema::Field;
use icegauge_common::{Context, Error, Result};
use icegauge_storage::{File, Storage};
use icegauge_table::manifest::Format;

use icegauge_table::metadata::NameMapping;
use tokio::sync::OnceCell;

use self::batch::BatchLimit;
pub use self::batch::{BATCH_BYTES, BATCH_ROWS, Batch, Values};
pub use self::batches::Batches;
pub(crate) use self::conform::with_items;
use self::describe::{Description, Kind};
pub use self::fetched::Fetched;
use self::fetched::Local;
use self::projection::{Layout, Projected};
use crate::facts::{Facts, Warning};

use crate::split::{DataFile, Reading};

/// What is read from the end of a file in the hope that it holds the footer.
const TAIL_BYTES: u64 = 64 << 10;
/// A file up to this size costs less to fetch whole than in two requests.
const SMALL_FILE_BYTES: u64 = 512 << 10;
/// A page and a dictionary, as most writers size them.
const USUAL_PAGE_BYTES: u64 = 2 << 20;
const MAX_FOOTER_BYTES: u64 = 512 << 20;

/// Yields the next rows of some columns. Lanes advance at their own pace.
type Lane = Box<dyn Iterator<Item = Result<Vec<Values>>> + Send>;

/// The position of a row group's first row, its rows, and the means to read it.
type Located = (u64, usize, Arc<dyn Stored>);

/// What each format does for a row group.
trait Stored: Send + Sync {
    fn ranges(&self, column: &Projected) -> Vec<Range<u64>>;
    /// About how much of the column is held at a time, once it is decompressed.
    fn page_bytes(&self, column: &Projected) -> u64 {
        total_bytes(&self.ranges(column)).saturating_mul(8).min(USUAL_PAGE_BYTES)
    }
    /// One lane for each of the columns, or one for all. Rows outside `wanted` may come as nulls.
    fn lanes(
        &self,
        columns: Vec<Projected>,
        fetched: &Fetched,
        wanted: Option<&BooleanBuffer>,
        limit: BatchLimit,
    ) -> Result<Vec<Lane>>;
}

/// What the row groups of a file share.
struct SharedFile {
    file: File,
    data_file: Arc<DataFile>,
    /// As the store has it.
    size: u64,
    layout: Layout,
    /// The end of the file, which came with its footer.
    tail: Fetched,
    local: OnceCell<Option<Arc<Local>>>,
}

#[derive(Clone)]
pub struct RowGroup {
    opened: Arc<SharedFile>,
    stored: Arc<dyn Stored>,
    /// The position of its first row in the file.
    pub first: u64,
    pub rows: usize,
}

/// What a format finds when it opens a file.
struct Contents {
    columns: Vec<projection::Node>,
    tail: Fetched,
    size: u64,
    /// Where the footer says.
    rows: Option<u64>,
    row_groups: BoxStream<'static, Result<Located>>,
}

/// Opens a data file or a delete file, and gives the row groups whose midpoints lie in `range` and its warnings.
pub async fn open(
    storage: &Storage,
    reading: &Reading,
    data_file: &Arc<DataFile>,
    range: Range<u64>,
) -> Result<(BoxStream<'static, Result<RowGroup>>, Facts)> {
    let file = reading.resolver.file(storage, &data_file.path, data_file.in_store.elsewhere.as_deref()).await?;
    let opened = open_file(file, reading.name_mapping.as_ref(), data_file, range).await?;
    let mut facts = Facts::default();
    for (warning, detail) in opened.warnings {
        facts.note(warning, &(reading.conceal(&data_file.path) + &detail));
    }
    Ok((opened.row_groups, facts))
}

pub struct OpenedFile {
    pub row_groups: BoxStream<'static, Result<RowGroup>>,
    /// Each with what to say after the file's name. Only a file's first split has any.
    pub warnings: Vec<(Warning, String)>,
}

/// As [`open`], once the file has been found.
pub async fn open_file(
    file: File,
    mapping: Option<&NameMapping>,
    data_file: &Arc<DataFile>,
    range: Range<u64>,
) -> Result<OpenedFile> {
    let is_first_split = range.start == 0;
    let contents = match data_file.format {
        Format::Parquet => parquet::open(&file, data_file.size, range).await,
        Format::Orc => orc::open(&file, data_file.size, range).await,
        Format::Avro => avro::open(&file, data_file).await,
        Format::Csv | Format::JsonLines => text::open(&file, data_file, range).await,
        Format::Puffin => Err(Error::new("a Puffin file holds no rows")),
    };
    let mut contents = contents.map_err(|error| error.in_file(&file.location))?;
    if data_file.plain.is_some() {
        if contents.size != data_file.size {
            return Err(changed().in_file(&file.location));
        }
        contents.columns.iter_mut().for_each(projection::Node::forget_ids);
    }
    let layout = Layout::new(contents.columns, mapping.map(|mapping| mapping.names.as_slice()));
    let mut warnings = Vec::new();
    if is_first_split {
        let plain = [
            (Warning::WrongSize, contents.size != data_file.size),
            (Warning::WrongRecordCount, contents.rows.is_some_and(|rows| rows != data_file.records)),
            (Warning::MatchedByName, layout.is_by_name),
        ];
        warnings.extend(plain.into_iter().filter(|(_, found)| *found).map(|(warning, _)| (warning, String::new())));
        if let Some((column, stored)) = mapping.and_then(|it| layout.unmatched(&it.fields, &data_file.constants)) {
            warnings.push((Warning::UnmatchedMapping, format!(" (it has `{stored}`, and nothing for `{column}`)")));
        }
    }
    let opened = Arc::new(SharedFile {
        file: file.clone(),
        data_file: data_file.clone(),
        size: contents.size,
        layout,
        tail: contents.tail,
        local: OnceCell::new(),
    });
    let row_groups = contents.row_groups.map_ok(move |(first, rows, stored)| RowGroup {
        opened: opened.clone(),
        stored,
        first,
        rows,
    });
    Ok(OpenedFile { row_groups: row_groups.map_err(move |error| error.in_file(&file.location)).boxed(), warnings })
}

/// Unlike a table's, a plain file may be written again after it was planned.
fn changed() -> Error {
    Error::new("it changed while it was read")
}

fn total_bytes(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().fold(0, |sum, range| sum.saturating_add(range.end.saturating_sub(range.start)))
}

/// The end of a file, and its true size.
async fn read_tail(file: &File, recorded_size: u64) -> Result<(Fetched, u64)> {
    let length = if recorded_size <= SMALL_FILE_BYTES { SMALL_FILE_BYTES } else { TAIL_BYTES };
    let (bytes, size) = file.read_tail(recorded_size, length).await?;
    Ok((Fetched::at(size - bytes.len() as u64, bytes), size))
}

/// Those of a file's row groups or stripes whose midpoints lie in `range`. Each comes with its rows and midpoint.
fn owned<S>(all: impl IntoIterator<Item = (u64, u64, S)>, range: &Range<u64>) -> Result<Vec<(u64, usize, S)>> {
    let mut first = 0;
    let mut row_groups = Vec::new();
    for (rows, midpoint, stored) in all {
        // Rows are numbered in 32 bits within a row group.
        let count = i32::try_from(rows).context(|| "a row group claims an impossible number of rows")?;
        if rows > 0 && range.contains(&midpoint.min(u64::MAX - 1)) {
            row_groups.push((first, count as usize, stored));
        }
        first += rows;
    }
    Ok(row_groups)
}

fn ready<S: Stored + 'static>(row_groups: Vec<(u64, usize, S)>) -> BoxStream<'static, Result<Located>> {
    stream::iter(row_groups).map(|(first, rows, stored)| Ok((first, rows, Arc::new(stored) as Arc<dyn Stored>))).boxed()
}

/// Some columns of a row group, before they are fetched.
pub struct Selection {
    row_group: RowGroup,
    columns: Vec<Projected>,
    pub ranges: Vec<Range<u64>>,
    wanted: Option<BooleanBuffer>,
    normalize: bool,
}

impl RowGroup {
    pub fn data_file(&self) -> &Arc<DataFile> {
        &self.opened.data_file
    }

    /// Where the file was read.
    pub fn location(&self) -> &str {
        &self.opened.file.location
    }

    /// Whether reading its columns apart costs no more than reading them together.
    pub fn is_columnar(&self) -> bool {
        matches!(self.data_file().format, Format::Parquet | Format::Orc)
    }

    /// Some columns, in the [`faithful`] form.
    pub fn select(&self, fields: &[Field]) -> Result<Selection> {
        let project = |field| self.opened.layout.project(field, &self.data_file().constants);
        let columns: Vec<Projected> = fields.iter().map(project).collect::<Result<_>>().context(|| self.location())?;
        let stored = columns.iter().filter(|column| column.is_stored());
        let mut ranges: Vec<_> = stored.flat_map(|column| self.stored.ranges(column)).collect();
        // The columns of a text file share one range.
        ranges.dedup();
        if let Some(range) = ranges.iter().find(|range| range.end > self.opened.size) {
            let claim = format!("its footer points outside the data, to bytes {range:?}");
            return Err(Error::new(claim).in_file(self.location()));
        }
        Ok(Selection { row_group: self.clone(), columns, ranges, wanted: None, normalize: false })
    }

    pub async fn fetch(&self, ranges: Vec<Range<u64>>) -> Result<Fetched> {
        let SharedFile { file, tail, local, .. } = &*self.opened;
        let open =
            || async { file.local().await.map(|found| found.map(|(file, size)| Arc::new(Local { file, size }))) };
        if !tail.covers(&ranges)
            && let Some(local) = local.get_or_try_init(open).await?
        {
            file.count(total_bytes(&ranges).min(local.size));
            return Ok(Fetched::local(local.clone(), &ranges));
        }
        tail.extended(file, ranges).await.map_err(|error| error.in_file(&file.location))
    }
}

impl Selection {
    /// Has each batch turned into the [normal](crate::normal) form once it is read.
    pub fn normalized(self) -> Self {
        Self { normalize: true, ..self }
    }

    /// Pages that hold none of these rows need not be decoded.
    pub fn only(self, wanted: Option<BooleanBuffer>) -> Self {
        Self { wanted, ..self }
    }

    pub fn bytes(&self) -> u64 {
        total_bytes(&self.ranges)
    }

    /// About what decoding it holds: its pages, and a batch as it was decoded and as it is handed on.
    pub fn decoding_bytes(&self) -> u64 {
        let pages = self
            .columns
            .iter()
            .filter(|column| column.is_stored())
            .map(|column| self.row_group.stored.page_bytes(column));
        pages.fold(2 * BATCH_BYTES as u64, u64::saturating_add)
    }

    /// Whether the file has every one of the columns.
    pub fn is_all_stored(&self) -> bool {
        self.columns.iter().all(Projected::is_stored)
    }

    pub fn decode(self, fetched: &Fetched) -> Result<Batches> {
        let Self { row_group, columns, wanted, normalize, .. } = self;
        let lanes = |stored, limit| row_group.stored.lanes(stored, fetched, wanted.as_ref(), limit);
        Batches::new(row_group.clone(), columns, normalize, lanes).context(|| row_group.location())
    }

    /// Fetches the columns and starts to decode them, outside any budget.
    pub async fn read(self) -> Result<Batches> {
        let fetched = self.row_group.fetch(self.ranges.clone()).await?;
        self.decode(&fetched)
    }
}
