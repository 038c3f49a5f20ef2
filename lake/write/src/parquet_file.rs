//! One Parquet file on its way to a store. Row groups are encoded apart from it, on any thread, and then appended.

use bytes::Bytes;
use parquet::column::writer::ColumnCloseResult;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Float32Type, Float64Type, SchemaRef};
use icegauge_common::schema::{Field, FieldId, Type};
use icegauge_common::{Context, Error, Result};
use icegauge_storage::Upload;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::{WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type as Node, TypePtr};

use crate::conform::arrow_schema;

/// What the files of one schema share.
pub(crate) struct Encoder {
    pub schema: SchemaRef,
    fields: Vec<Field>,
    pub root: TypePtr,
    properties: WriterPropertiesPtr,
    factory: ArrowRowGroupWriterFactory,
}

pub(crate) enum RowGroup {
    /// With the count of each top-level float's NaNs.
    Encoded(Vec<ArrowColumnChunk>, Vec<(FieldId, u64)>),
    /// The bytes of each column of another file's row group, and what the footer must say of them.
    Copied(Vec<(Bytes, ColumnCloseResult)>),
}

pub(crate) struct ParquetFile {
    writer: SerializedFileWriter<Vec<u8>>,
    upload: Upload,
    /// Of the top-level floats. `None` once it has a row group whose values were not seen.
    nans: Option<HashMap<FieldId, u64>>,
}

pub(crate) struct Closed {
    pub size: u64,
    pub footer: ParquetMetaData,
    pub nans: HashMap<FieldId, u64>,
}

impl Encoder {
    pub(crate) fn new(fields: &[Field], properties: WriterProperties) -> Result<Self> {
        let members = fields.iter().map(|field| node(field, &field.name, field.required)).collect::<Result<_>>()?;
        let root = Arc::new(Node::group_type_builder("table").with_fields(members).build().map_err(Error::caused_by)?);
        let (schema, properties) = (arrow_schema(fields), Arc::new(properties));
        let model =
            SerializedFileWriter::new(Vec::new(), root.clone(), properties.clone()).map_err(Error::caused_by)?;
        let factory = ArrowRowGroupWriterFactory::new(&model, schema.clone());
        Ok(Self { schema, fields: fields.to_vec(), root, properties, factory })
    }

    /// A column at a time, so that its dictionary stays in the processor's cache.
    pub(crate) fn encode(&self, batches: &[RecordBatch]) -> Result<RowGroup> {
        let encode = || {
            let (mut writers, mut chunks) = (self.factory.create_column_writers(0)?.into_iter(), Vec::new());
            for (index, field) in self.schema.fields().iter().enumerate() {
                let mut own = Vec::new();
                for batch in batches {
                    let leaves = compute_leaves(field, batch.column(index))?;
                    own.extend(writers.by_ref().take(leaves.len() - own.len()));
                    own.iter_mut().zip(&leaves).try_for_each(|(writer, leaf)| writer.write(leaf))?;
                }
                for writer in own {
                    chunks.push(writer.close()?);
                }
            }
            Ok::<_, ParquetError>(chunks)
        };
        let floats = self.fields.iter().enumerate().filter(|(_, field)| field.ty.is_float());
        let nans = floats.map(|(index, field)| (field.id, batches.iter().map(|batch| nans(batch.column(index))).sum()));
        Ok(RowGroup::Encoded(encode().map_err(Error::caused_by)?, nans.collect()))
    }

    pub(crate) fn start(&self, upload: Upload) -> Result<ParquetFile> {
        let writer = SerializedFileWriter::new(Vec::new(), self.root.clone(), self.properties.clone());
        Ok(ParquetFile { writer: writer.map_err(Error::caused_by)?, upload, nans: Some(HashMap::new()) })
    }
}

impl ParquetFile {
    pub(crate) fn location(&self) -> &str {
        self.upload.location()
    }

    pub(crate) fn size(&self) -> u64 {
        self.writer.bytes_written() as u64
    }

    pub(crate) async fn append(&mut self, row_group: RowGroup) -> Result<()> {
        let append = || {
            let mut writer = self.writer.next_row_group()?;
            match row_group {
                RowGroup::Encoded(chunks, nans) => {
                    chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut writer))?;
                    self.nans
                        .iter_mut()
                        .for_each(|all| nans.iter().for_each(|(id, count)| *all.entry(*id).or_default() += count));
                }
                RowGroup::Copied(chunks) => {
                    chunks.into_iter().try_for_each(|(bytes, chunk)| writer.append_column(&bytes, chunk))?;
                    self.nans = None;
                }
            }
            writer.close().map(drop)
        };
        append().map_err(Error::caused_by)?;
        self.send().await
    }

    pub(crate) async fn close(mut self) -> Result<Closed> {
        let footer = self.writer.finish().map_err(Error::caused_by)?;
        self.send().await?;
        Ok(Closed { size: self.upload.finish().await?, footer, nans: self.nans.unwrap_or_default() })
    }

    async fn send(&mut self) -> Result<()> {
        self.upload.write(std::mem::take(self.writer.inner_mut()).into()).await
    }
}

fn nans(array: &ArrayRef) -> u64 {
    let narrow =
        array.as_primitive_opt::<Float32Type>().map(|all| all.iter().flatten().filter(|it| it.is_nan()).count());
    narrow.unwrap_or_else(|| array.as_primitive::<Float64Type>().iter().flatten().filter(|it| it.is_nan()).count())
        as u64
}

/// A field as the spec's appendix on Parquet has it.
fn node(field: &Field, name: &str, is_required: bool) -> Result<TypePtr> {
    let repetition = if is_required { Repetition::REQUIRED } else { Repetition::OPTIONAL };
    let group = |logical: Option<LogicalType>, members: Vec<TypePtr>| {
        let builder = Node::group_type_builder(name).with_repetition(repetition).with_id(Some(field.id));
        builder.with_logical_type(logical).with_fields(members).build()
    };
    let repeated = |name: &str, members: Vec<TypePtr>| {
        let group = Node::group_type_builder(name).with_repetition(Repetition::REPEATED).with_fields(members).build();
        group.map(|group| vec![Arc::new(group)]).map_err(Error::caused_by)
    };
    let leaf = |physical: Physical, logical: Option<LogicalType>| {
        Node::primitive_type_builder(name, physical)
            .with_repetition(repetition)
            .with_id(Some(field.id))
            .with_logical_type(logical)
    };
    let fixed = |length: i32, logical| leaf(Physical::FIXED_LEN_BYTE_ARRAY, logical).with_length(length);
    let built = match &field.ty {
        Type::Boolean => leaf(Physical::BOOLEAN, None).build(),
        Type::Int => leaf(Physical::INT32, None).build(),
        Type::Long => leaf(Physical::INT64, None).build(),
        Type::Float => leaf(Physical::FLOAT, None).build(),
        Type::Double => leaf(Physical::DOUBLE, None).build(),
        Type::Date => leaf(Physical::INT32, Some(LogicalType::Date)).build(),
        Type::Time => {
            leaf(Physical::INT64, Some(LogicalType::Time { is_adjusted_to_u_t_c: false, unit: TimeUnit::MICROS }))
                .build()
        }
        Type::Timestamp { zoned, nanos } => {
            let unit = if *nanos { TimeUnit::NANOS } else { TimeUnit::MICROS };
            leaf(Physical::INT64, Some(LogicalType::Timestamp { is_adjusted_to_u_t_c: *zoned, unit })).build()
        }
        Type::Decimal { precision, scale } => {
            let (precision, scale) = (i32::from(*precision), i32::from(*scale));
            let logical = Some(LogicalType::Decimal { scale, precision });
            let builder = match precision {
                ..=9 => leaf(Physical::INT32, logical),
                10..=18 => leaf(Physical::INT64, logical),
                _ => fixed(((10u128.pow(precision as u32) - 1).ilog2() as i32 + 9) / 8, logical),
            };
            builder.with_precision(precision).with_scale(scale).build()
        }
        Type::String => leaf(Physical::BYTE_ARRAY, Some(LogicalType::String)).build(),
        Type::Binary => leaf(Physical::BYTE_ARRAY, None).build(),
        Type::Uuid => fixed(16, Some(LogicalType::Uuid)).build(),
        Type::Fixed(length) => fixed(*length as i32, None).build(),
        Type::Struct(members) => {
            group(None, members.iter().map(|it| node(it, &it.name, it.required)).collect::<Result<_>>()?)
        }
        Type::List(element) => {
            group(Some(LogicalType::List), repeated("list", vec![node(element, "element", element.required)?])?)
        }
        Type::Map(entry) => {
            let pair = vec![node(&entry[0], "key", true)?, node(&entry[1], "value", entry[1].required)?];
            group(Some(LogicalType::Map), repeated("key_value", pair)?)
        }
        Type::Variant | Type::Spatial(_) | Type::Unknown => {
            return Err(Error::new(format!(
                "`{name}` is a {}, and no rows are written to a table that has one",
                field.ty
            )));
        }
    };
    built.map(Arc::new).context(|| format!("`{name}`"))
}
