//! The format of each file. No file is left out for being of another kind, since its rows would be lost unseen.

use futures::{StreamExt, TryStreamExt, stream};
use icegauge_common::csv::CsvOptions;
use icegauge_common::{Error, Result};
use icegauge_storage::Storage;
use icegauge_table::files::{FoundFile, Listing, Named, format_of};
use icegauge_table::manifest::Format;

use crate::read::Kind;

const OPENED_AT_ONCE: usize = 32;
const KNOWN: &str = "Parquet, ORC, Avro, .csv, .tsv or .jsonl file";

/// All of one format.
pub(super) async fn of(storage: &Storage, listing: &Listing, csv: &CsvOptions) -> Result<Vec<(FoundFile, Kind)>> {
    let asked = csv.delimiter_byte()?;
    let kind = |file: FoundFile| async move {
        let (by_name, compression, delimiter) = format_of(&file.location);
        let stored = storage.file(&file.location).await?;
        let format = match by_name {
            Some(format) => format,
            // Stores mark folders so, and Hive its empty buckets.
            None if file.size == 0 && listing.named != Named::File => return Ok(None),
            // Hive and Trino give their files no ending.
            None => match &stored.read_range(0..file.size.min(4)).await?[..] {
                b"PAR1" => Format::Parquet,
                [b'O', b'R', b'C', ..] if asked.is_none() => Format::Orc,
                b"Obj\x01" => Format::Avro,
                _ if asked.is_some() => Format::Csv,
                _ => return Err(unknown(listing, &file)),
            },
        };
        let null = csv.null.clone().filter(|_| format == Format::Csv);
        Ok(Some((file, Kind { format, compression, delimiter: asked.or(delimiter), null })))
    };
    let kinds = stream::iter(listing.files.clone()).map(kind).buffered(OPENED_AT_ONCE).boxed();
    let files: Vec<(FoundFile, Kind)> = kinds.try_collect::<Vec<_>>().await?.into_iter().flatten().collect();
    if let Some(pair) = files.windows(2).find(|pair| pair[0].1.format != pair[1].1.format) {
        let cause = format!("{} and {} are of two formats", pair[0].0.location, pair[1].0.location);
        return Err(Error::new(format!("{cause}; give a glob that matches the files of one")).within(&listing.location));
    }
    Ok(files)
}

fn unknown(listing: &Listing, file: &FoundFile) -> Error {
    let message = match listing.named {
        Named::File => format!("it is no Iceberg metadata file (*.metadata.json), and no {KNOWN}"),
        Named::Folder => {
            format!("it is no Iceberg table, and {} is no {KNOWN}; give a glob of the data files", file.location)
        }
        Named::Glob => format!("it matches {}, which is no {KNOWN}", file.location),
    };
    Error::new(format!("{message}. With --delimiter, a text file of any name is read as CSV")).within(&listing.location)
}
