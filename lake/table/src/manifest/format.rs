//! The formats of data files and delete files.

use std::str::FromStr;

use icegauge_common::schema::FieldId;
use icegauge_common::{Error, Result};
use serde::{Deserialize, Serialize};

/// The field ids of a position delete file's columns.
pub const DELETE_PATH_ID: FieldId = 2147483546;
pub const DELETE_POSITION_ID: FieldId = 2147483545;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Format {
    #[default]
    Parquet,
    Orc,
    Avro,
    Puffin,
    /// These two are never found in an Iceberg table.
    Csv,
    JsonLines,
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = [("parquet", Self::Parquet), ("orc", Self::Orc), ("avro", Self::Avro), ("puffin", Self::Puffin)];
        let found = known.into_iter().find(|(known, _)| name.eq_ignore_ascii_case(known));
        found.map(|(_, format)| format).ok_or_else(|| Error::new(format!("the file format `{name}` is not supported")))
    }
}
