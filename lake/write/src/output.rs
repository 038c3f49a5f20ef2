//! The data files of a write: each is started when it has a row group, and closed when it is as large as the table wants.

use std::sync::Arc;

use arrow::array::RecordBatch;
use icegauge_common::value::Value;
use icegauge_common::{Result, location};
use icegauge_scan::budget::spawn;
use icegauge_storage::Storage;
use tokio::runtime::Handle;
use tokio::sync::Mutex;

use crate::parquet_file::{Encoder, ParquetFile, RowGroup};
use crate::rows::size_of_rows;
use crate::{Layout, NewFile, metrics};

/// A larger row group compresses no better, and is shared among fewer threads.
pub(crate) const MOST_ROW_GROUP_BYTES: u64 = 64 << 20;
const MOST_FOLDER_CHARS: usize = 64;

pub(crate) struct Output {
    pub layout: Arc<Layout>,
    pub encoder: Encoder,
    pub storage: Storage,
    io: Handle,
    /// Of a row group before it is encoded.
    row_group_bytes: u64,
    target_bytes: u64,
    /// Those that are closed.
    pub files: Mutex<Vec<NewFile>>,
}

/// Where the rows of one partition go.
pub(crate) struct OpenFile {
    partition: Vec<Value>,
    file: Option<ParquetFile>,
}

impl OpenFile {
    pub(crate) fn new(partition: Vec<Value>) -> Self {
        Self { partition, file: None }
    }
}

impl Output {
    pub(crate) fn new(layout: Arc<Layout>, encoder: Encoder, storage: Storage, io: Handle) -> Result<Self> {
        let target_bytes = layout.target_file_bytes()?;
        let row_group_bytes = layout.row_group_bytes()?.min(target_bytes / 2).clamp(1, MOST_ROW_GROUP_BYTES);
        Ok(Self { layout, encoder, storage, io, row_group_bytes, target_bytes, files: Mutex::default() })
    }

    /// Of about equal size.
    pub(crate) fn row_groups(&self, batches: Vec<RecordBatch>) -> Vec<Vec<RecordBatch>> {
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

    /// Writes the last of a partition's rows, in the order in which they come.
    pub(crate) async fn finish(
        &self,
        open: &mut OpenFile,
        runs: impl Iterator<Item = Result<Vec<RecordBatch>>>,
    ) -> Result<()> {
        for run in runs {
            for row_group in self.row_groups(run?) {
                self.append(open, self.encoder.encode(&row_group)?).await?;
            }
        }
        self.close(open).await
    }

    pub(crate) async fn append(&self, open: &mut OpenFile, row_group: RowGroup) -> Result<()> {
        let mut file = match open.file.take() {
            Some(file) => file,
            None => self.encoder.start(self.storage.file(&self.new_path(&open.partition)).await?.upload())?,
        };
        let before = file.size();
        let file = spawn(&self.io, async move { file.append(row_group).await.map(|()| file) }).await?;
        // Another row group like this one would take it further from the target than it is.
        let is_full = file.size() + (file.size() - before) / 2 > self.target_bytes;
        open.file = Some(file);
        if is_full { self.close(open).await } else { Ok(()) }
    }

    pub(crate) async fn close(&self, open: &mut OpenFile) -> Result<()> {
        let Some(file) = open.file.take() else { return Ok(()) };
        let path = file.location().to_owned();
        let closed = spawn(&self.io, file.close()).await?;
        let starts = closed.footer.row_groups().iter().map(|row_group| row_group.column(0).byte_range().0 as i64);
        let file = NewFile {
            path,
            size: closed.size,
            records: closed.footer.file_metadata().num_rows() as u64,
            spec_id: self.layout.spec_id,
            partition: open.partition.clone(),
            sort_order_id: Some(self.layout.sort_order_id),
            split_offsets: starts.collect(),
            columns: metrics::of_file(&self.layout, &closed.footer, &closed.nans)?,
            ..NewFile::default()
        };
        self.files.lock().await.push(file);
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
