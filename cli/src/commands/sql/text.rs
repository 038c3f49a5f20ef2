//! Rows as a table for a person, as JSON or as CSV.

use std::path::Path;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use icegauge_common::schema::Type;
use icegauge_common::value::{Value, plain_column};
use icegauge_common::{Error, Result, csv};
use serde_json::Value as Json;

use super::Format;
use crate::output;

/// A table is for a person, and is laid out in memory.
const MOST_TABLE_ROWS: usize = 10_000;
const MOST_TABLE_BYTES: usize = 16 << 20;

type Batches<'a> = BoxStream<'a, Result<RecordBatch>>;

/// `put` takes the next piece, and says whether anyone still reads. `file` is where that goes, if not to standard output.
pub(super) async fn write_text(
    batches: Batches<'_>,
    format: Format,
    file: Option<&Path>,
    put: impl FnMut(&str) -> Result<bool>,
) -> Result<()> {
    match format {
        Format::Text => write_table(batches, file, put).await,
        Format::Json => write_json(batches, put).await,
        Format::Csv => write_csv(batches, put).await,
        Format::Parquet => Err(Error::new("Parquet is written to a file; add -o FILE.parquet")),
    }
}

async fn write_table(
    mut batches: Batches<'_>,
    file: Option<&Path>,
    mut put: impl FnMut(&str) -> Result<bool>,
) -> Result<()> {
    let (mut names, mut shown, mut count) = (Vec::new(), Vec::new(), 0);
    let mut shown_bytes = 0;
    while let Some(batch) = batches.try_next().await? {
        names = distinct_names(&batch);
        if shown.len() < MOST_TABLE_ROWS && shown_bytes < MOST_TABLE_BYTES {
            let rows = cells(&batch.slice(0, batch.num_rows().min(MOST_TABLE_ROWS - shown.len())), Value::to_text)?;
            shown_bytes += rows.iter().flatten().map(|cell| size_of::<String>() + cell.len()).sum::<usize>();
            shown.extend(rows);
        }
        count += batch.num_rows();
    }
    put(&icegauge_report::table(&names, &shown, &output::render_options(file)))?;
    if count > shown.len() {
        eprintln!("icegauge: these are the first {} of {count} rows; --format json gives all", shown.len());
    }
    Ok(())
}

async fn write_json(mut batches: Batches<'_>, mut put: impl FnMut(&str) -> Result<bool>) -> Result<()> {
    let mut count = 0;
    while let Some(batch) = batches.try_next().await? {
        let names = distinct_names(&batch);
        let object = |(row, number): (Vec<Json>, usize)| {
            format!("{}\n  {}", if number == 0 { "[" } else { "," }, names.iter().cloned().zip(row).collect::<Json>())
        };
        if !put(&cells(&batch, Value::to_whole_json)?.into_iter().zip(count..).map(object).collect::<String>())? {
            return Ok(());
        }
        count += batch.num_rows();
    }
    put(if count == 0 { "[]\n" } else { "\n]\n" }).map(drop)
}

async fn write_csv(mut batches: Batches<'_>, mut put: impl FnMut(&str) -> Result<bool>) -> Result<()> {
    let mut has_header = false;
    while let Some(batch) = batches.try_next().await? {
        if !std::mem::replace(&mut has_header, true) {
            put(&csv::header(&distinct_names(&batch)))?;
        }
        if !put(&csv::lines(&batch)?)? {
            break;
        }
    }
    Ok(())
}

/// A join can give two columns one name, and most readers would keep only one of them.
pub(super) fn distinct_names(batch: &RecordBatch) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for field in batch.schema_ref().fields() {
        let numbered = (1..).map(|number| format!("{}_{number}", field.name()));
        names.extend(std::iter::once(field.name().clone()).chain(numbered).find(|name| !names.contains(name)));
    }
    names
}

fn cells<T>(batch: &RecordBatch, show: impl Fn(&Value, &Type) -> T) -> Result<Vec<Vec<T>>> {
    let columns: Vec<_> = batch.columns().iter().map(plain_column).collect::<Result<_>>()?;
    let row = |row: usize| columns.iter().map(|(array, ty)| show(&Value::from_array(array, row, ty), ty)).collect();
    Ok((0..batch.num_rows()).map(row).collect())
}
