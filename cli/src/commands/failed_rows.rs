//! Where `--failed-rows` writes.

use std::path::Path;

use arrow::array::RecordBatch;
use futures::stream::BoxStream;
use icegauge_common::{Context, Result};

use super::sql::RowFile;

pub struct FailedRowsFolder(RowFile);

impl FailedRowsFolder {
    /// `path` is a CSV or Parquet file, or else a folder.
    pub fn claim(path: &Path) -> Result<Self> {
        RowFile::claim_file_or_folder(path, "failed-rows").map(Self).context(|| "--failed-rows")
    }

    pub async fn write(self, rows: BoxStream<'static, Result<RecordBatch>>) -> Result<()> {
        self.0.write(rows).await
    }
}
