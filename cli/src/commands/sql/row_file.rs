//! Rows written to a file.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use icegauge_common::{Context, Result};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use tempfile::{Builder, NamedTempFile};

use super::Format;
use super::text::write_text;
use crate::output;

const ROW_GROUP_BYTES: usize = 64 << 20;
/// Filling a larger one, for a column that then gives it up, would take half of the time to write.
const DICTIONARY_BYTES: usize = 32 << 10;

/// The file gets its name only once it is whole. It then replaces any earlier one.
pub struct RowFile {
    target: PathBuf,
    format: Format,
    /// `None` for a pipe, a device or a link, which is written in place.
    draft: Option<NamedTempFile>,
}

impl RowFile {
    /// Call it before the work, so that no result is lost to a file that cannot be written.
    pub(super) fn claim(target: &Path, format: Format) -> Result<Self> {
        output::check_file(target)?;
        let is_replaced = target.symlink_metadata().ok().is_none_or(|found| found.is_file());
        let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // As for any file, the umask decides who may read it.
        let create = || Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
        let draft = is_replaced.then(create).transpose().context(|| target.display())?;
        Ok(Self { target: target.to_owned(), format, draft })
    }

    /// For an option that names a `.csv` file, a `.parquet` file, or else a folder that gets `STEM.parquet`. Folders are
    /// made as needed.
    pub fn claim_file_or_folder(path: &Path, stem: &str) -> Result<Self> {
        let is_folder = path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let (target, format) = match &*ending {
            "csv" if !is_folder => (path.to_owned(), Format::Csv),
            "parquet" if !is_folder => (path.to_owned(), Format::Parquet),
            _ => (path.join(format!("{stem}.parquet")), Format::Parquet),
        };
        std::fs::create_dir_all(target.parent().unwrap_or(path)).context(|| path.display())?;
        Self::claim(&target, format)
    }

    /// The first batch, which may have no rows, gives the columns.
    pub async fn write(self, rows: BoxStream<'_, Result<RecordBatch>>) -> Result<()> {
        let name = self.target.display();
        let file = self.draft.as_ref().map_or_else(|| File::create(&self.target), |draft| draft.as_file().try_clone());
        let mut file = file.context(|| &name)?;
        if self.format == Format::Parquet {
            write_parquet(rows, file, &self.target).await?;
        } else {
            let put = |text: &str| file.write_all(text.as_bytes()).map(|()| true).context(|| &name);
            write_text(rows, self.format, Some(&self.target), put).await?;
        }
        self.draft.map(|draft| draft.persist(&self.target)).transpose().map(drop).context(|| &name)
    }
}

async fn write_parquet(mut rows: BoxStream<'_, Result<RecordBatch>>, file: File, path: &Path) -> Result<()> {
    let name = || path.display();
    let first = rows.try_next().await?.context(|| format!("{}: the rows came without a schema", name()))?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let properties = properties.set_dictionary_page_size_limit(DICTIONARY_BYTES).build();
    let mut writer = ArrowWriter::try_new(file, first.schema(), Some(properties)).context(name)?;
    let mut next = Some(first);
    while let Some(batch) = next {
        writer.write(&batch).context(name)?;
        if writer.in_progress_size() > ROW_GROUP_BYTES {
            writer.flush().context(name)?;
        }
        next = rows.try_next().await?;
    }
    writer.close().map(drop).context(name)
}
