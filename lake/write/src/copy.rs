//! Row groups that are good as they are, and go into a new file without being encoded again.

use std::mem::discriminant;
use std::sync::Arc;

use icegauge_common::value::Value;
use icegauge_common::{Context, Error, Result};
use icegauge_scan::memory::Pool;
use icegauge_scan::rows::Rows;
use icegauge_scan::split::{DataFile, Split};
use icegauge_storage::File;
use icegauge_table::manifest::Format;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type as Node};

use crate::Layout;
use crate::output::{OpenFile, Output};
use crate::parquet_file::{Encoder, RowGroup};

/// In the store. Smaller row groups gain from being merged.
const LEAST_BYTES: u64 = 4 << 20;

/// Whole files of one partition.
pub(crate) struct Copies {
    pub partition: Vec<Value>,
    pub splits: Vec<Split>,
    files: Vec<(File, ParquetMetaData)>,
    memory: Pool,
}

impl Copies {
    /// Those of a slice's files that no delete applies to, that have the table's columns and compression, and whose row
    /// groups are large. All must be in this partition of the layout's spec.
    pub(crate) async fn find(rows: &Rows, layout: &Layout, partition: &[Value]) -> Result<Option<Self>> {
        if !layout.sort.is_empty() || layout.has_bloom_filters() {
            return Ok(None);
        }
        let root = Encoder::new(&layout.schema.fields, layout.parquet_properties()?)?.root;
        let (target, codec) = (layout.target_file_bytes()?, discriminant(&layout.compression()?));
        let least = LEAST_BYTES.min(layout.row_group_bytes()?.min(target) / 8);
        let most = target.min(rows.reader.memory.size() / 8);
        let may_serve = |file: &DataFile| {
            file.format == Format::Parquet
                && file.size >= least
                && file.own_deletes.is_empty()
                && file.delete_sets.is_empty()
        };
        let (mut splits, mut files) = (Vec::new(), Vec::new());
        for split in rows.slice.splits.iter().filter(|split| may_serve(&split.file)) {
            let file = rows.slice.reading.resolver.file(&rows.storage, &split.file.path, None).await?;
            let Ok(footer) = footer(&file, split.file.size).await else { continue };
            let is_good = |row_group: &RowGroupMetaData| {
                row_group.compressed_size() as u64 <= most
                    && row_group.columns().iter().all(|chunk| discriminant(&chunk.compression()) == codec)
            };
            if are_alike(footer.file_metadata().schema().get_fields(), root.get_fields())
                && split.file.size >= least * footer.num_row_groups() as u64
                && footer.row_groups().iter().all(is_good)
            {
                splits.push(split.clone());
                files.push((file, footer));
            }
        }
        Ok((!files.is_empty()).then(|| Self {
            partition: partition.to_vec(),
            splits,
            files,
            memory: rows.reader.memory.clone(),
        }))
    }

    /// A file has page indexes for all its row groups or for none.
    pub(crate) fn properties(usual: WriterProperties) -> WriterProperties {
        usual.into_builder().set_statistics_enabled(EnabledStatistics::Chunk).set_offset_index_disabled(true).build()
    }

    pub(crate) async fn append_to(self, output: &Output, open: &mut OpenFile) -> Result<()> {
        let (columns, held) =
            (SchemaDescriptor::new(output.encoder.root.clone()), self.memory.reservation("a row group that is copied"));
        for (file, footer) in &self.files {
            for row_group in footer.row_groups().iter().filter(|row_group| row_group.num_rows() > 0) {
                held.try_resize(2 * row_group.compressed_size() as u64)?;
                let ranges: Vec<_> = row_group
                    .columns()
                    .iter()
                    .map(|chunk| start(chunk)..start(chunk) + chunk.compressed_size() as u64)
                    .collect();
                let chunks = row_group
                    .columns()
                    .iter()
                    .zip(columns.columns())
                    .map(|(chunk, column)| moved(chunk, column, row_group));
                let chunks: Vec<ColumnCloseResult> = chunks.collect::<Result<_>>()?;
                let bytes = file.read_ranges(&ranges).await?;
                output.append(open, RowGroup::Copied(bytes.into_iter().zip(chunks).collect())).await?;
            }
        }
        Ok(())
    }
}

async fn footer(file: &File, size: u64) -> Result<ParquetMetaData> {
    let (end, size) = file.read_tail(size, 8).await?;
    let length = u32::from_le_bytes(*end.first_chunk().context(|| "it is cut short")?);
    let start = size.checked_sub(8 + u64::from(length)).context(|| "it is cut short")?;
    ParquetMetaDataReader::decode_metadata(&file.read_range(start..size - 8).await?).map_err(Error::caused_by)
}

/// But for their names.
fn are_alike(theirs: &[Arc<Node>], ours: &[Arc<Node>]) -> bool {
    let is_alike = |(theirs, ours): (&Arc<Node>, &Arc<Node>)| {
        let said = |node: &Node| {
            let info = node.get_basic_info();
            (info.has_id().then(|| info.id()), info.repetition(), info.logical_type_ref().cloned())
        };
        said(theirs) == said(ours)
            && match (&**theirs, &**ours) {
                (Node::GroupType { fields: theirs, .. }, Node::GroupType { fields: ours, .. }) => {
                    are_alike(theirs, ours)
                }
                (
                    Node::PrimitiveType { physical_type, type_length, .. },
                    Node::PrimitiveType { physical_type: wanted, type_length: length, .. },
                ) => physical_type == wanted && (*length < 0 || type_length == length),
                _ => false,
            }
    };
    theirs.len() == ours.len() && theirs.iter().zip(ours).all(is_alike)
}

/// Some writers give 0 for a dictionary that is not there.
fn start(chunk: &ColumnChunkMetaData) -> u64 {
    chunk.dictionary_page_offset().filter(|offset| *offset > 0).unwrap_or(chunk.data_page_offset()) as u64
}

/// For a chunk whose bytes are at hand by themselves.
fn moved(
    chunk: &ColumnChunkMetaData,
    column: &ColumnDescPtr,
    row_group: &RowGroupMetaData,
) -> Result<ColumnCloseResult> {
    let mut metadata = ColumnChunkMetaData::builder(column.clone())
        .set_compression(chunk.compression())
        .set_encodings_mask(*chunk.encodings_mask())
        .set_total_compressed_size(chunk.compressed_size())
        .set_total_uncompressed_size(chunk.uncompressed_size())
        .set_num_values(chunk.num_values())
        .set_data_page_offset(chunk.data_page_offset() - start(chunk) as i64)
        .set_dictionary_page_offset(chunk.dictionary_page_offset().filter(|offset| *offset > 0).map(|_| 0));
    if let Some(statistics) = chunk.statistics() {
        metadata = metadata.set_statistics(statistics.clone());
    }
    Ok(ColumnCloseResult {
        bytes_written: chunk.compressed_size() as u64,
        rows_written: row_group.num_rows() as u64,
        metadata: metadata.build().map_err(Error::caused_by)?,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    })
}
