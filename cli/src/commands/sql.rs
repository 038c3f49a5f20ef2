//! `icegauge sql`, and the writing of rows for any command.

mod row_file;
mod text;

use std::path::PathBuf;

use arrow::array::{ArrayRef, RecordBatch};
use clap::{Args, ValueEnum};
use futures::StreamExt;
use futures::stream::BoxStream;
use icegauge_common::Result;
use icegauge_common::request::Request;
use icegauge_common::value::{cast_exactly, narrowest_type};

pub use self::row_file::RowFile;
use self::text::{distinct_names, write_text};
use crate::options::TableOptions;
use crate::output;
use crate::run::RunOptions;

const EXAMPLES: &str = "\
Examples:
  icegauge sql warehouse/shop/orders 'SELECT status, count(*) FROM t GROUP BY status'
  icegauge sql warehouse/shop/orders --as-of 2025-01-31 --format json 'SELECT max(total) FROM t'
  icegauge sql 'landing/*.csv' 'SELECT * FROM t WHERE total < 0' -o refunds.parquet";

/// Run one read-only query; the table is named `t`
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Sql {
    #[command(flatten)]
    table: TableOptions,
    /// In DataFusion's SQL
    #[arg(allow_hyphen_values = true)]
    query: String,
    /// [default: by the ending of -o, or else text]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write the rows to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    run: RunOptions,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// A table of up to 10,000 rows
    Text,
    /// An array of objects, one for each row
    Json,
    /// A header, and a line for each row
    Csv,
    /// A file, which -o names
    Parquet,
}

impl Sql {
    pub async fn run(self) -> Result<u8> {
        let format = output::format(self.format, self.output.as_deref(), Format::Text)?;
        let file = self.output.as_deref().map(|file| RowFile::claim(file, format)).transpose()?;
        let request = self.run.applied_to(Request { sql: Some(self.query), ..self.table.request()? });
        let session = self.run.session()?;
        let rows = session.rows(&request);
        match file {
            Some(file) if format == Format::Parquet => file.write(portable(rows)).await?,
            Some(file) => file.write(rows).await?,
            None => write_text(rows, format, None, output::print).await?,
        }
        Ok(0)
    }
}

pub async fn print_rows(batches: BoxStream<'_, Result<RecordBatch>>, as_json: bool) -> Result<u8> {
    let format = if as_json { Format::Json } else { Format::Text };
    write_text(batches, format, None, output::print).await.map(|()| 0)
}

/// With names and types that every reader of Parquet takes. Numbers keep their width.
pub fn portable(rows: BoxStream<'_, Result<RecordBatch>>) -> BoxStream<'_, Result<RecordBatch>> {
    rows.map(|batch| portable_batch(&batch?)).boxed()
}

fn portable_batch(batch: &RecordBatch) -> Result<RecordBatch> {
    let plain = |array: &ArrayRef| {
        let narrowest = || cast_exactly(array, &narrowest_type(array.data_type()));
        if array.data_type().is_numeric() { Ok(array.clone()) } else { narrowest() }
    };
    let arrays: Vec<ArrayRef> = batch.columns().iter().map(plain).collect::<Result<_>>()?;
    let columns = distinct_names(batch).into_iter().zip(arrays).map(|(name, array)| (name, array, true));
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}
