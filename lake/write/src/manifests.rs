//! The manifests and the manifest list of a new snapshot.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use iceberg::io::FileIO;
use iceberg::spec::{
    self, ByteBuf, DataContentType, DataFileBuilder, DataFileFormat, Datum, FieldSummary, FormatVersion, Literal,
    ManifestContentType, ManifestListWriter, ManifestWriterBuilder, PartitionSpec, PrimitiveType, SchemaRef,
    TableMetadata, UNASSIGNED_SEQUENCE_NUMBER,
};
use icegauge_common::schema::Type;
use icegauge_common::value::Value;
use icegauge_common::{Context, Error, Result};
use icegauge_table::manifest::{self, DELETE_PATH_ID, ManifestFile, Wanted};
use icegauge_table::metadata::Metadata;
use serde_json::Value as Json;

use crate::files::ColumnMetrics;
use crate::{NewFile, from_iceberg};

/// Gives its bytes, and its entry in a list, which lacks its path. All the files have one spec, and are all data or all
/// deletes. Their sequence numbers are inherited, so it serves any attempt at the commit.
pub(crate) async fn write(
    files: &[&NewFile],
    snapshot_id: i64,
    metadata: &TableMetadata,
    ours: &Metadata,
) -> Result<(Bytes, spec::ManifestFile)> {
    let (spec_id, are_deletes) = (files[0].spec_id, files[0].deleted.is_some());
    let (spec, schema) = bound_spec(metadata, spec_id)?;
    let types = spec.partition_type(&schema).map_err(from_iceberg)?;
    let memory = FileIO::new_with_memory();
    let output = || memory.new_output("memory://manifest").map_err(from_iceberg);
    let builder = ManifestWriterBuilder::new(output()?, Some(snapshot_id), schema.clone(), spec);
    let mut writer = match (metadata.format_version(), are_deletes) {
        (FormatVersion::V1, false) => builder.build_v1(),
        (FormatVersion::V1, true) => return Err(Error::new("a table of format version 1 takes only appends")),
        (FormatVersion::V2, false) => builder.build_v2_data(),
        (FormatVersion::V2, true) => builder.build_v2_deletes(),
        (FormatVersion::V3, false) => builder.build_v3_data(),
        (FormatVersion::V3, true) => builder.build_v3_deletes(),
    };
    for file in files {
        let partition =
            file.partition.iter().zip(types.fields()).map(|(value, field)| literal(value, &field.field_type));
        writer
            .add_file(
                data_file(file, partition.collect::<Result<_>>()?, metadata)?,
                file.sequence_number.unwrap_or(UNASSIGNED_SEQUENCE_NUMBER),
            )
            .map_err(from_iceberg)?;
    }
    let listed =
        writer.write_manifest_file().await.map_err(from_iceberg).context(|| "its manifest cannot be written")?;
    let bytes = output()?.to_input_file().read().await.map_err(from_iceberg)?;

    let read = manifest::read_entries(
        &bytes,
        &ManifestFile { spec_id: Some(spec_id), ..ManifestFile::default() },
        ours,
        &Wanted::default(),
    )?;
    let said = |path: &str, records: u64, partition: &[Value]| format!("{:?}", (path, records, partition));
    let written = read.entries.iter().map(|entry| said(&entry.path, entry.records, &entry.partition));
    if !written.eq(files.iter().map(|file| said(&file.path, file.records, &file.partition))) {
        return Err(Error::new("its manifest does not read back as it was written"));
    }
    Ok((bytes, listed))
}

/// The spec with names that Avro takes, and the newest schema that has all its columns.
fn bound_spec(metadata: &TableMetadata, spec_id: i32) -> Result<(PartitionSpec, SchemaRef)> {
    let spec = metadata.partition_spec_by_id(spec_id).context(|| format!("it lacks the partition spec {spec_id}"))?;
    let mut json = serde_json::to_value(spec)?;
    for field in json["fields"].as_array_mut().into_iter().flatten() {
        field["name"] = Json::from(avro_name(field["name"].as_str().unwrap_or_default()));
    }
    let mut schemas: Vec<&SchemaRef> = metadata.schemas_iter().collect();
    schemas.sort_by_key(|schema| {
        std::cmp::Reverse((schema.schema_id() == metadata.current_schema_id(), schema.schema_id()))
    });
    let schema = schemas.into_iter().find(|schema| spec.partition_type(schema).is_ok());
    Ok((
        serde_json::from_value(json)?,
        Arc::clone(schema.context(|| format!("no schema has the columns of its partition spec {spec_id}"))?),
    ))
}

/// As Iceberg's Java library spells it.
fn avro_name(name: &str) -> String {
    let spelled = |(at, char): (usize, char)| match char {
        '0'..='9' if at == 0 => format!("_{char}"),
        _ if char.is_ascii_alphanumeric() || char == '_' => char.to_string(),
        _ => format!("_x{:X}", u32::from(char)),
    };
    name.chars().enumerate().map(spelled).collect()
}

fn literal(value: &Value, ty: &spec::Type) -> Result<Option<Literal>> {
    let primitive = ty.as_primitive_type().context(|| "a partition's value is nested")?;
    if value.is_null() {
        return Ok(None);
    }
    if *primitive == PrimitiveType::Uuid {
        return Err(Error::new(
            "a table that is partitioned by a UUID itself is not written to; `bucket` of one will do",
        ));
    }
    let ours: Type = serde_json::to_value(primitive)?.as_str().unwrap_or_default().parse()?;
    let bytes = crate::metrics::binary(value, &ours).context(|| format!("a partition's value is no {primitive}"))?;
    Ok(Some(Literal::Primitive(
        Datum::try_from_bytes(&bytes, primitive.clone()).map_err(from_iceberg)?.literal().clone(),
    )))
}

fn data_file(file: &NewFile, partition: spec::Struct, metadata: &TableMetadata) -> Result<spec::DataFile> {
    let counts = |count: fn(&ColumnMetrics) -> Option<u64>| {
        file.columns.iter().filter_map(|it| Some((it.id, count(it)?))).collect::<HashMap<_, _>>()
    };
    // The bytes are those of the type that the column had when the file was written, and stay so.
    let bounds = |bound: fn(&ColumnMetrics) -> &Option<Vec<u8>>| -> Result<HashMap<i32, Datum>> {
        let datum = |id: i32, bytes: &[u8]| {
            let ty = metadata.current_schema().field_by_id(id).and_then(|field| field.field_type.as_primitive_type());
            match ty.filter(|_| id != DELETE_PATH_ID) {
                Some(decimal @ PrimitiveType::Decimal { .. }) => {
                    Datum::try_from_bytes(bytes, decimal.clone()).map_err(from_iceberg)
                }
                _ => Ok(Datum::binary(bytes.to_vec())),
            }
        };
        file.columns
            .iter()
            .filter_map(|it| Some((it.id, bound(it).as_ref()?)))
            .map(|(id, bytes)| Ok((id, datum(id, bytes)?)))
            .collect()
    };
    let vector = file.deleted.as_ref().and_then(|deleted| deleted.vector.as_ref());
    let mut builder = DataFileBuilder::default();
    builder
        .content(if file.deleted.is_some() { DataContentType::PositionDeletes } else { DataContentType::Data })
        .file_path(file.path.clone())
        .file_format(if vector.is_some() { DataFileFormat::Puffin } else { DataFileFormat::Parquet })
        .partition_spec_id(file.spec_id)
        .partition(partition)
        .record_count(file.records)
        .file_size_in_bytes(file.size)
        .column_sizes(counts(|it| Some(it.size).filter(|size| *size > 0)))
        .value_counts(counts(|it| it.values))
        .null_value_counts(counts(|it| it.nulls))
        .nan_value_counts(counts(|it| it.nans))
        .lower_bounds(bounds(|it| &it.lower)?)
        .upper_bounds(bounds(|it| &it.upper)?)
        .split_offsets(Some(file.split_offsets.clone()).filter(|offsets| !offsets.is_empty()))
        .referenced_data_file(file.deleted.as_ref().map(|deleted| deleted.data_file.clone()))
        .content_offset(vector.map(|range| range.start as i64))
        .content_size_in_bytes(vector.map(|range| (range.end - range.start) as i64));
    if let Some(id) = file.sort_order_id {
        builder.sort_order_id(id);
    }
    builder.build().map_err(Error::caused_by)
}

/// An entry of an earlier list, for a new one.
pub(crate) fn listed(file: &ManifestFile) -> Result<spec::ManifestFile> {
    let lacks = |what: &str| format!("the manifest list does not give the {what} of {}", file.path);
    if file.is_encrypted {
        return Err(Error::new(format!("{} is encrypted", file.path)));
    }
    let count = |count: Option<u64>| count.and_then(|count| count.try_into().ok());
    let summaries = file.partitions.iter().map(|summary| FieldSummary {
        contains_null: summary.contains_null.unwrap_or(true),
        contains_nan: summary.contains_nan,
        lower_bound: summary.lower.clone().map(ByteBuf::from),
        upper_bound: summary.upper.clone().map(ByteBuf::from),
    });
    Ok(spec::ManifestFile {
        manifest_path: file.path.clone(),
        manifest_length: file.length.context(|| lacks("length"))? as i64,
        partition_spec_id: file.spec_id.context(|| lacks("partition spec"))?,
        content: if file.holds_deletes { ManifestContentType::Deletes } else { ManifestContentType::Data },
        sequence_number: file.sequence_number,
        min_sequence_number: file.min_sequence_number,
        added_snapshot_id: file.added_snapshot_id.context(|| lacks("snapshot"))?,
        added_files_count: count(file.added_files),
        existing_files_count: count(file.existing_files),
        deleted_files_count: count(file.deleted_files),
        added_rows_count: file.added_rows,
        existing_rows_count: file.existing_rows,
        deleted_rows_count: file.deleted_rows,
        partitions: Some(summaries.collect()).filter(|_| !file.partitions.is_empty()),
        key_metadata: None,
        first_row_id: file.first_row_id,
    })
}

/// Gives its bytes, and how many row ids it assigns.
pub(crate) async fn write_list(
    manifests: Vec<spec::ManifestFile>,
    id: i64,
    parent: Option<i64>,
    metadata: &TableMetadata,
) -> Result<(Bytes, u64)> {
    let write = async {
        let output = FileIO::new_with_memory().new_output("memory://list")?;
        let (file, number, first_row_id) =
            (output.writer().await?, metadata.next_sequence_number(), metadata.next_row_id());
        let mut writer = match metadata.format_version() {
            FormatVersion::V1 => ManifestListWriter::v1(file, id, parent),
            FormatVersion::V2 => ManifestListWriter::v2(file, id, parent, number),
            FormatVersion::V3 => ManifestListWriter::v3(file, id, parent, number, Some(first_row_id)),
        };
        writer.add_manifests(manifests.into_iter())?;
        let assigned = writer.next_row_id().map_or(0, |next| next - first_row_id);
        writer.close().await?;
        Ok((output.to_input_file().read().await?, assigned))
    };
    write.await.map_err(from_iceberg).context(|| "its manifest list cannot be written")
}
