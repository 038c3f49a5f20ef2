//! Writing a new file piece by piece. It appears, whole, only when it is finished.

use std::sync::Arc;

use bytes::Bytes;
use icegauge_common::{Error, Result};
use object_store::buffered::BufWriter;
use tokio::io::AsyncWriteExt;

use crate::File;

/// A smaller file takes one request. With 10,000 parts, a file may have 80 GB.
const PART_BYTES: usize = 8 << 20;

pub struct Upload {
    file: File,
    /// `None` once it is finished.
    writer: Option<BufWriter>,
    size: u64,
}

impl File {
    pub fn upload(self) -> Upload {
        let writer =
            BufWriter::with_capacity(Arc::clone(&self.store), self.path.clone(), PART_BYTES).with_max_concurrency(2);
        Upload { file: self, writer: Some(writer), size: 0 }
    }
}

impl Upload {
    /// The most that one holds in memory between two writes.
    pub const BYTES: u64 = 3 * PART_BYTES as u64;

    pub fn location(&self) -> &str {
        &self.file.location
    }

    pub async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        self.size += bytes.len() as u64;
        while let Some(writer) = self.writer.as_mut().filter(|_| !bytes.is_empty()) {
            let part = bytes.split_to(bytes.len().min(PART_BYTES));
            writer.put(part).await.map_err(|error| self.file.error(error))?;
        }
        Ok(())
    }

    /// Gives the file's size.
    pub async fn finish(&mut self) -> Result<u64> {
        let Some(mut writer) = self.writer.take() else { return Ok(self.size) };
        writer.shutdown().await.map_err(|error| match error.downcast::<object_store::Error>() {
            Ok(error) => self.file.error(error),
            Err(error) => Error::caused_by(error).in_file(&self.file.location),
        })?;
        Ok(self.size)
    }
}

/// A store charges for the parts of an upload that is left open.
impl Drop for Upload {
    fn drop(&mut self) {
        if let Some((mut writer, runtime)) = self.writer.take().zip(tokio::runtime::Handle::try_current().ok()) {
            runtime.spawn(async move { writer.abort().await.ok() });
        }
    }
}
