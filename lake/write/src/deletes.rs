//! Deleting the live rows of a slice by their positions. No data file is written again.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use iceberg::io::FileIO;
use iceberg::puffin::{Blob, CompressionCodec, DELETION_VECTOR_V1, PuffinWriter};
use icegauge_common::schema::{Field, FieldId, Type};
use icegauge_common::value::Value;
use icegauge_common::{Context, Result, location};
use icegauge_scan::deletes::{Deletes, vector};
use icegauge_scan::rows::{LiveRows, Rows};
use icegauge_scan::split::{DataFile, DeleteFile, PartitionId};
use icegauge_storage::Storage;
use icegauge_table::manifest::{DELETE_PATH_ID, DELETE_POSITION_ID};
use itertools::Itertools;
use roaring::RoaringTreemap;
use tokio::sync::Mutex;

use crate::files::ColumnMetrics;
use crate::parquet_file::Encoder;
use crate::{Deleted, Layout, NewFile, from_iceberg};

/// The field of a row's position, which a vector is said to be made of.
const ROW_POSITION_ID: FieldId = 2_147_483_645;
/// The magic bytes at the start of a Puffin file.
const PUFFIN_HEADER_BYTES: u64 = 4;
const ROWS_IN_A_ROW_GROUP: usize = 1 << 17;

/// The spec's id and the values of each partition.
pub type Partitions = BTreeMap<PartitionId, (i32, Vec<Value>)>;

/// The slice must have all the splits of each of its files, since a file can have only one vector.
pub async fn write(
    rows: &Arc<Rows>,
    layout: &Layout,
    partitions: &Partitions,
    storage: &Storage,
) -> Result<Vec<NewFile>> {
    let mut files = Vec::new();
    let mut blobs = Vec::new();
    // Rows that have been walked read nothing more.
    let unwalked = Rows::new(rows.reader.clone(), rows.storage.clone(), rows.slice.clone(), None);
    for (path, (file, positions)) in live_positions(rows).await? {
        let (spec_id, partition) =
            partitions.get(&file.partition).cloned().context(|| "a file's partition is not known")?;
        let deleted = Deleted { data_file: path, rows: positions.len(), vector: None, replaces: Vec::new() };
        let (written, deleted) = if layout.format_version >= 3 {
            let all =
                positions | Deletes::load(&unwalked, &DataFile { choice: None, ..file.clone() }).await?.positions();
            blobs.push(vector::encode(&all)?);
            (
                NewFile { records: all.len(), ..NewFile::default() },
                Deleted { replaces: file.own_deletes.iter().map(DeleteFile::key).collect(), ..deleted },
            )
        } else {
            (position_file(&deleted.data_file, &positions, layout, storage).await?, deleted)
        };
        files.push(NewFile { spec_id, partition, deleted: Some(deleted), ..written });
    }
    if !blobs.is_empty() {
        puffin_file(&mut files, blobs, layout, storage).await?;
    }
    Ok(files)
}

async fn live_positions(rows: &Arc<Rows>) -> Result<BTreeMap<String, (DataFile, RoaringTreemap)>> {
    let found =
        Arc::new(Mutex::new((BTreeMap::new(), rows.reader.memory.reservation("the positions of the rows to delete"))));
    let sink = found.clone();
    let visit = move |LiveRows { row_group, live }: LiveRows| {
        let found = sink.clone();
        async move {
            let mut positions = RoaringTreemap::new();
            let runs = live.as_ref().map_or_else(|| vec![(0, row_group.rows)], |live| live.set_slices().collect());
            runs.into_iter().for_each(|(start, end)| {
                _ = positions.insert_range(row_group.first + start as u64..row_group.first + end as u64)
            });
            let (file, (all, held)) = (row_group.data_file(), &mut *found.lock().await);
            held.try_grow(2 * positions.serialized_size() as u64)?;
            all.entry(file.path.clone()).or_insert_with(|| (DataFile::clone(file), RoaringTreemap::new())).1 |=
                positions;
            Ok(())
        }
    };
    rows.walk(|_| true, visit).await?;
    Ok(std::mem::take(&mut found.lock().await.0))
}

fn new_path(layout: &Layout, ending: &str) -> String {
    location::join(&layout.folder, &format!("{}-deletes.{ending}", uuid::Uuid::new_v4()))
}

async fn position_file(
    data_file: &str,
    positions: &RoaringTreemap,
    layout: &Layout,
    storage: &Storage,
) -> Result<NewFile> {
    let fields = [(DELETE_PATH_ID, "file_path", Type::String), (DELETE_POSITION_ID, "pos", Type::Long)];
    let fields = fields.map(|(id, name, ty)| Field { required: true, ..Field::optional(id, name, ty) });
    let (encoder, path) = (Encoder::new(&fields, layout.parquet_properties()?)?, new_path(layout, "parquet"));
    let mut file = encoder.start(storage.file(&path).await?.upload())?;
    let mut rest = positions.iter().peekable();
    while rest.peek().is_some() {
        let some = rest.by_ref().take(ROWS_IN_A_ROW_GROUP).map(|position| position as i64).collect_vec();
        let columns: Vec<ArrayRef> =
            vec![Arc::new(StringArray::new_repeated(data_file, some.len())), Arc::new(Int64Array::from(some))];
        file.append(encoder.encode(&[RecordBatch::try_new(encoder.schema.clone(), columns)?])?).await?;
    }
    // By equal bounds of the path, older readers know that it deletes from one file.
    let bound = Some(data_file.as_bytes().to_vec());
    let paths = ColumnMetrics { id: DELETE_PATH_ID, lower: bound.clone(), upper: bound, ..ColumnMetrics::default() };
    Ok(NewFile {
        path,
        size: file.close().await?.size,
        records: positions.len(),
        columns: vec![paths],
        ..NewFile::default()
    })
}

/// Writes a blob for each of the files, and tells them where it lies.
async fn puffin_file(files: &mut [NewFile], blobs: Vec<Vec<u8>>, layout: &Layout, storage: &Storage) -> Result<()> {
    let (path, mut offset) = (new_path(layout, "puffin"), PUFFIN_HEADER_BYTES);
    let output = FileIO::new_with_memory().new_output("memory://vectors").map_err(from_iceberg)?;
    let created_by =
        HashMap::from([("created-by".to_owned(), concat!("icegauge ", env!("CARGO_PKG_VERSION")).to_owned())]);
    let mut writer = PuffinWriter::new(&output, created_by, false).await.map_err(from_iceberg)?;
    for (file, data) in files.iter_mut().zip(blobs) {
        let deleted = file.deleted.as_mut().context(|| "a vector deletes nothing")?;
        deleted.vector = Some(offset..offset + data.len() as u64);
        offset += data.len() as u64;
        let properties = [
            ("referenced-data-file".to_owned(), deleted.data_file.clone()),
            ("cardinality".to_owned(), file.records.to_string()),
        ];
        let blob = Blob::builder()
            .r#type(DELETION_VECTOR_V1.to_owned())
            .fields(vec![ROW_POSITION_ID])
            .snapshot_id(-1)
            .sequence_number(-1);
        writer
            .add(blob.data(data).properties(properties.into()).build(), CompressionCodec::None)
            .await
            .map_err(from_iceberg)?;
    }
    writer.close().await.map_err(from_iceberg)?;
    let bytes = output.to_input_file().read().await.map_err(from_iceberg)?;
    for file in files {
        (file.path, file.size) = (path.clone(), bytes.len() as u64);
    }
    storage.file(&path).await?.write(bytes).await
}
