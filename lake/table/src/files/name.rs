//! What the name of a file tells.

use icegauge_common::location;

use super::Compression;
use crate::manifest::Format;

/// By the name's ending. `.tsv` comes with its delimiter.
pub fn format_of(name: &str) -> (Option<Format>, Option<Compression>, Option<u8>) {
    let name = name.to_ascii_lowercase();
    let (name, compression) = match name.rsplit_once('.') {
        Some((stem, "gz" | "gzip")) => (stem, Some(Compression::Gzip)),
        Some((stem, "zst" | "zstd")) => (stem, Some(Compression::Zstd)),
        _ => (name.as_str(), None),
    };
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    let format = match ending {
        "parquet" | "parq" | "pq" => Some(Format::Parquet),
        "orc" => Some(Format::Orc),
        "avro" => Some(Format::Avro),
        "csv" | "tsv" => Some(Format::Csv),
        "jsonl" | "ndjson" | "json" => Some(Format::JsonLines),
        _ => None,
    };
    (format, compression, (ending == "tsv").then_some(b'\t'))
}

pub fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// Whether a name or a glob ends as those of data files do.
pub fn names_files(text: &str) -> bool {
    format_of(text).0.is_some() && !crate::locate::is_metadata_name(location::split(text).1)
}

/// A folder less the `KEY=VALUE` folders that it ends in.
pub fn above_partitions(mut folder: &str) -> &str {
    while location::split(folder).1.contains('=') {
        folder = location::split(folder).0;
    }
    folder
}

/// Markers, checksums and unfinished work, as Hadoop and Spark name them, and the locks of spreadsheets.
pub(super) fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || (name.starts_with('_') && !name.contains('='))
        || name.starts_with("~$")
        || name.ends_with("_$folder$")
        || name.ends_with("._COPYING_")
}
