//! What a reader must know of a file that belongs to no Iceberg table.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Its columns are found by name, whatever field ids it has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PlainFile {
    /// Parquet, ORC or Avro, which describe themselves.
    Binary,
    Text(Text),
}

/// A CSV or JSON Lines file, as it was found when its table was opened.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Text {
    pub compression: Option<Compression>,
    /// Of CSV alone, as is `null`.
    pub delimiter: u8,
    pub null: Option<String>,
    pub columns: Vec<String>,
    pub chunks: Vec<Chunk>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Compression {
    Gzip,
    Zstd,
}

/// A run of whole rows, which is a text file's row group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chunk {
    /// In the text, once it is decompressed.
    pub bytes: Range<u64>,
    pub rows: u64,
    /// The number of the line on which it starts.
    pub line: u64,
}
