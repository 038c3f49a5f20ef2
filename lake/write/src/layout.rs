//! How a table wants its files: all that a worker needs to write them.

use icegauge_table::metadata::setting;
use std::collections::BTreeMap;
use std::str::FromStr;

use icegauge_common::schema::{FieldId, Schema, Type};
use icegauge_common::{Context, Error, Result};
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;
use serde::{Deserialize, Serialize};

use crate::parquet_file::Encoder;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    /// Each field's default is the one for writing.
    pub schema: Schema,
    pub spec_id: i32,
    pub partition: Vec<PartitionPart>,
    pub sort_order_id: i32,
    pub sort: Vec<SortPart>,
    /// Where its data and delete files go.
    pub folder: String,
    pub format_version: u8,
    /// The table's properties that start with `write.`.
    pub properties: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartitionPart {
    pub name: String,
    pub source_id: FieldId,
    pub transform: String,
    pub ty: Type,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SortPart {
    pub source_id: FieldId,
    pub transform: String,
    pub descending: bool,
    pub nulls_first: bool,
}

impl Layout {
    pub(crate) fn setting<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        setting(&self.properties, key)
    }

    pub fn target_file_bytes(&self) -> Result<u64> {
        Ok(self.setting("write.target-file-size-bytes")?.unwrap_or(512 << 20))
    }

    pub(crate) fn row_group_bytes(&self) -> Result<u64> {
        Ok(self.setting("write.parquet.row-group-size-bytes")?.unwrap_or(128 << 20))
    }

    /// Fails if a property has a value with which no file is written.
    pub(crate) fn require_settings(&self) -> Result<()> {
        self.target_file_bytes().and(self.row_group_bytes()).and(self.parquet_properties())?;
        self.schema.columns().iter().try_for_each(|column| crate::metrics::mode(self, column, 0).map(drop))
    }

    /// Fails if the table has a type or a setting with which no file is written.
    pub fn require_writable(&self) -> Result<()> {
        Encoder::new(&self.schema.fields, self.parquet_properties()?).map(drop)
    }

    pub(crate) fn has_bloom_filters(&self) -> bool {
        let is_on = |(key, value): (&String, &String)| {
            key.starts_with("write.parquet.bloom-filter-enabled.") && value.trim() == "true"
        };
        self.properties.iter().any(is_on)
    }

    pub(crate) fn parquet_properties(&self) -> Result<WriterProperties> {
        let mut properties = WriterProperties::builder()
            .set_created_by(concat!("icegauge version ", env!("CARGO_PKG_VERSION")).into())
            .set_compression(self.compression()?)
            .set_statistics_enabled(EnabledStatistics::Page)
            .set_write_batch_size(4096)
            .set_data_page_size_limit(self.setting("write.parquet.page-size-bytes")?.unwrap_or(1 << 20))
            .set_data_page_row_count_limit(self.setting("write.parquet.page-row-limit")?.unwrap_or(20_000))
            .set_dictionary_page_size_limit(self.setting("write.parquet.dict-size-bytes")?.unwrap_or(2 << 20));
        for column in self.schema.columns() {
            if self.setting(&format!("write.parquet.bloom-filter-enabled.column.{}", column.name()))? == Some(true) {
                properties = properties.set_column_bloom_filter_enabled(ColumnPath::new(column.parts()), true);
            }
        }
        Ok(properties.build())
    }

    pub(crate) fn compression(&self) -> Result<Compression> {
        const LEVEL: &str = "write.parquet.compression-level";
        let codec: Option<String> = self.setting("write.parquet.compression-codec")?;
        let compression = match codec.as_deref().unwrap_or("zstd").to_lowercase().as_str() {
            "uncompressed" | "none" => Ok(Compression::UNCOMPRESSED),
            "snappy" => Ok(Compression::SNAPPY),
            "lz4" | "lz4_raw" => Ok(Compression::LZ4_RAW),
            "zstd" => ZstdLevel::try_new(self.setting(LEVEL)?.unwrap_or(1)).map(Compression::ZSTD),
            "gzip" => GzipLevel::try_new(self.setting(LEVEL)?.unwrap_or(6)).map(Compression::GZIP),
            "brotli" => BrotliLevel::try_new(self.setting(LEVEL)?.unwrap_or(1)).map(Compression::BROTLI),
            other => {
                return Err(Error::new(format!(
                    "the table's `write.parquet.compression-codec`, `{other}`, is not supported"
                )));
            }
        };
        compression.context(|| format!("the table's `{LEVEL}`"))
    }
}
