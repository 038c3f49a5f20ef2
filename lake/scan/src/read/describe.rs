//! What a plain file holds. No manifest says, so each file is looked at before its table is planned.

use std::sync::{Arc, LazyLock};

use icegauge_common::encoding::fingerprint;
use icegauge_common::schema::{Field, Type};
use icegauge_common::{Error, Result};
use icegauge_storage::{File, Version};
use icegauge_table::files::{Compression, Text};
use icegauge_table::manifest::Format;
use moka::future::Cache;
use serde::Serialize;

use super::text::{self, Seen};
use super::{avro, orc, parquet};

const KEPT_BYTES: u64 = 32 << 20;

/// A server opens the same files again and again, and describing a text file takes reading all of it.
static KEPT: LazyLock<Cache<u128, Arc<Description>>> = LazyLock::new(|| {
    let bytes = |_: &u128, found: &Arc<Description>| {
        let chunks = found.text.as_ref().map_or(0, |text| text.chunks.len());
        (512 + 256 * found.fields.len() + 32 * chunks + 8 * found.split_offsets.len()).try_into().unwrap_or(u32::MAX)
    };
    Cache::builder().max_capacity(KEPT_BYTES).weigher(bytes).build()
});

/// How a file is to be read.
#[derive(Clone, Serialize)]
pub(crate) struct Kind {
    pub format: Format,
    pub compression: Option<Compression>,
    /// `None` if neither the user nor the file's name gave one.
    pub delimiter: Option<u8>,
    pub null: Option<String>,
}

#[derive(Default)]
pub(crate) struct Description {
    /// Their ids are the file's own, or 0. The type is `Unknown` where there are only nulls.
    pub fields: Vec<Field>,
    pub rows: u64,
    pub split_offsets: Vec<u64>,
    pub text: Option<Text>,
    /// For each field of a text file.
    pub seen: Vec<Seen>,
    /// What is odd about the file, to follow its name.
    pub remarks: Vec<String>,
}

pub(crate) async fn describe(file: File, size: u64, version: Version, kind: Kind) -> Result<Arc<Description>> {
    let key = fingerprint(&(&*file.location, size, version, &kind));
    if let Some(kept) = KEPT.get(&key).await {
        return Ok(kept);
    }
    let found = match (kind.format, kind.compression) {
        (Format::Csv | Format::JsonLines, _) => text::describe(&file, size, kind).await,
        (_, Some(_)) => Err(Error::new("only CSV and JSON Lines are read compressed as a whole; decompress it")),
        (Format::Parquet, None) => parquet::describe(&file, size).await,
        (Format::Orc, None) => orc::describe(&file, size).await,
        (Format::Avro, None) => avro::describe(&file, size).await,
        (Format::Puffin, None) => Err(Error::new("a Puffin file holds no rows")),
    };
    let found = Arc::new(found.map_err(|error| error.in_file(&file.location))?);
    KEPT.insert(key, found.clone()).await;
    Ok(found)
}

/// A value of more than 38 digits is refused when it is read.
pub(super) fn decimal(precision: i64, scale: i64) -> Type {
    let scale = scale.clamp(0, 38);
    Type::Decimal { precision: precision.clamp(scale.max(1), 38) as u8, scale: scale as u8 }
}

pub(super) fn list(element: Type) -> Type {
    Type::List(Box::new(Field::optional(0, "element", element)))
}

pub(super) fn map(key: Type, value: Type) -> Type {
    Type::Map(Box::new([Field::optional(0, "key", key), Field::optional(0, "value", value)]))
}
