//! Parquet files. Flat columns are read page by page, which keeps their dictionary codes; all else goes through the
//! `parquet` crate's Arrow reader.

mod arrays;
mod chunk;
mod fields;
mod footer;
mod meter;
mod pages;
mod plain;
#[cfg(test)]
mod tests;
mod thrift;

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, FieldRef};
use icegauge_common::{Context, Error, Result};
use icegauge_storage::File;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader, RowGroupMetaData};

use self::arrays::Arrays;
use self::chunk::{Chunk, chunk_range};
use self::pages::Pages;
use super::batch::BatchLimit;
use super::faithful::fixed_width;
use super::projection::{Node, Projected};
use super::{Contents, Description, Fetched, Lane, MAX_FOOTER_BYTES, Stored, owned, read_tail, ready};
use crate::guard::guarded;

#[derive(Clone)]
struct ParquetRowGroup {
    footer: ArrowReaderMetadata,
    index: usize,
}

/// With the end of the file, and its true size.
async fn read_footer(file: &File, recorded_size: u64) -> Result<(ArrowReaderMetadata, Fetched, u64)> {
    let (tail, size) = read_tail(file, recorded_size).await?;
    let end = tail.get(size.saturating_sub(8)..size)?;
    let length = match end.split_first_chunk() {
        Some((length, b"PAR1")) => u64::from(u32::from_le_bytes(*length)),
        Some((_, b"PARE")) => return Err(Error::new("it is encrypted, and encrypted tables are not supported")),
        _ => return Err(Error::new("it has no Parquet footer: it is cut short, or no Parquet file")),
    };
    if length > MAX_FOOTER_BYTES || length + 8 > size {
        return Err(Error::new(format!(
            "its footer claims {length} bytes, more than the file or the limit of 512 MiB"
        )));
    }
    let footer_range = size - 8 - length..size - 8;
    let footer = decode_footer(&tail.extended(file, vec![footer_range.clone()]).await?.get(footer_range)?)?;
    Ok((footer, tail, size))
}

pub(super) async fn describe(file: &File, size: u64) -> Result<Description> {
    let (footer, ..) = read_footer(file, size).await?;
    let all = footer.metadata().row_groups();
    let start = |row_group: &RowGroupMetaData| row_group.columns().iter().map(|it| chunk_range(it).start).min();
    Ok(Description {
        fields: fields::of(&footer),
        rows: all.iter().fold(0, |sum, row_group| sum.saturating_add(row_group.num_rows() as u64)),
        split_offsets: all.iter().filter_map(start).collect(),
        ..Description::default()
    })
}

pub(super) async fn open(file: &File, recorded_size: u64, range: Range<u64>) -> Result<Contents> {
    let (footer, tail, size) = read_footer(file, recorded_size).await?;
    let all = footer.metadata().row_groups();
    if all.iter().any(claims_rows_without_values) {
        return Err(Error::new("a row group claims more rows than any of its columns has values"));
    }
    let located = all.iter().enumerate().map(|(index, row_group)| {
        (row_group.num_rows() as u64, midpoint(row_group), ParquetRowGroup { footer: footer.clone(), index })
    });
    let row_groups = ready(owned(located, &range)?);
    let mut leaves = 0;
    let columns = footer.schema().fields().iter().map(|field| node(field, &mut leaves)).collect();
    // The footer's own total is 0 in the files of some writers.
    let rows = all.iter().map(|row_group| row_group.num_rows() as u64).sum();
    Ok(Contents { columns, tail, size, rows: Some(rows), row_groups })
}

fn decode_footer(bytes: &[u8]) -> Result<ArrowReaderMetadata> {
    let trimmed = footer::trimmed(bytes)?;
    guarded(|| {
        let metadata = ParquetMetaDataReader::decode_metadata(&trimmed).map_err(Error::caused_by)?;
        ArrowReaderMetadata::try_new(Arc::new(metadata), ArrowReaderOptions::new()).map_err(Error::caused_by)
    })
}

/// A count of rows is used before any column is read, and sometimes without.
fn claims_rows_without_values(row_group: &RowGroupMetaData) -> bool {
    row_group
        .columns()
        .iter()
        .map(ColumnChunkMetaData::num_values)
        .max()
        .is_some_and(|most| most < row_group.num_rows())
}

fn midpoint(row_group: &RowGroupMetaData) -> u64 {
    let chunks = || row_group.columns().iter().map(chunk_range);
    chunks().map(|range| range.start).min().unwrap_or(0).midpoint(chunks().map(|range| range.end).max().unwrap_or(0))
}

fn children(data_type: &DataType) -> &[FieldRef] {
    match data_type {
        DataType::Struct(fields) => fields,
        DataType::List(element) => std::slice::from_ref(element),
        DataType::Map(entries, _) => children(entries.data_type()),
        _ => &[],
    }
}

fn node(field: &Field, leaves: &mut usize) -> Node {
    let first = *leaves;
    *leaves += usize::from(!field.data_type().is_nested());
    let children = children(field.data_type()).iter().map(|child| node(child, leaves)).collect();
    let id = field.metadata().get(PARQUET_FIELD_ID_META_KEY).and_then(|id| id.parse().ok());
    Node::new(field.name().clone(), id, children, matches!(field.data_type(), DataType::Struct(_)), first..*leaves)
}

impl ParquetRowGroup {
    fn metadata(&self) -> &RowGroupMetaData {
        self.footer.metadata().row_group(self.index)
    }

    fn rows(&self) -> usize {
        self.metadata().num_rows() as usize
    }

    fn chunk(&self, leaf: usize) -> Result<&ColumnChunkMetaData> {
        self.metadata().columns().get(leaf).context(|| "a row group lacks a column")
    }
}

impl Stored for ParquetRowGroup {
    fn ranges(&self, column: &Projected) -> Vec<Range<u64>> {
        column.origin.leaves().into_iter().filter_map(|leaf| self.chunk(leaf).ok()).map(chunk_range).collect()
    }

    /// A writer may look at a page's size only after each 1,024 values, so long values make long pages.
    fn page_bytes(&self, column: &Projected) -> u64 {
        let pages = |chunk: &ColumnChunkMetaData| {
            let bytes = chunk.uncompressed_size().max(0) as u64;
            bytes.min((bytes / chunk.num_values().max(1) as u64).saturating_mul(2 * 1024).max(super::USUAL_PAGE_BYTES))
        };
        column
            .origin
            .leaves()
            .into_iter()
            .filter_map(|leaf| self.chunk(leaf).ok())
            .map(pages)
            .fold(0, u64::saturating_add)
    }

    fn lanes(
        &self,
        columns: Vec<Projected>,
        fetched: &Fetched,
        wanted: Option<&BooleanBuffer>,
        limit: BatchLimit,
    ) -> Result<Vec<Lane>> {
        // The limit's rows already allow for the columns of a fixed width. The others share its bytes.
        let growing = columns.iter().filter(|column| fixed_width(&column.field.ty).is_none()).count();
        let limit = BatchLimit { bytes: limit.bytes / growing.max(1), ..limit };
        let lane = |column: Projected| -> Result<Lane> {
            let stored = self.footer.schema().field(column.index()).data_type();
            let label = column.label();
            Ok(match column.origin.leaves()[..] {
                [leaf] if Pages::can_read(self.chunk(leaf)?, stored, &column.field.ty) => {
                    let chunk = Chunk::new(self.chunk(leaf)?, fetched).context(|| label)?;
                    let pages = Pages::new(chunk, self.rows(), stored, column, wanted.cloned(), limit);
                    Box::new(pages.map(|values| Ok(vec![values?])))
                }
                _ => Box::new(
                    Arrays::new(self, column, fetched, limit).context(|| label)?.map(|values| Ok(vec![values?])),
                ),
            })
        };
        columns.into_iter().map(lane).collect()
    }
}
