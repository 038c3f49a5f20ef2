//! A Parquet file's own fields, with the nearest of Iceberg's types.

use std::slice::Iter;

use arrow::datatypes::{DataType, Field as ArrowField};
use icegauge_common::schema::{Field, Type};
use icegauge_common::value::nearest_type;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::children;
use crate::read::describe::{decimal, list, map};

pub(super) fn of(footer: &ArrowReaderMetadata) -> Vec<Field> {
    let mut leaves = footer.parquet_schema().columns().iter();
    footer.schema().fields().iter().map(|stored| field(stored, &mut leaves)).collect()
}

fn field(stored: &ArrowField, leaves: &mut Iter<ColumnDescPtr>) -> Field {
    let below: Vec<Field> = children(stored.data_type()).iter().map(|child| field(child, leaves)).collect();
    let ty = match (stored.data_type(), &below[..]) {
        (DataType::Struct(_), members) if is_variant(members) => Type::Variant,
        (DataType::Struct(_), _) => Type::Struct(below),
        (DataType::List(_), [element]) => list(element.ty.clone()),
        (DataType::Map(..), [key, value]) => map(key.ty.clone(), value.ty.clone()),
        (data_type, _) => leaves.next().map_or(Type::Binary, |leaf| primitive(data_type, leaf)),
    };
    let id = stored.metadata().get(PARQUET_FIELD_ID_META_KEY).and_then(|id| id.parse().ok());
    Field::optional(id.unwrap_or(0), stored.name(), ty)
}

fn is_variant(members: &[Field]) -> bool {
    let is_part = |member: &Field| match member.name.as_str() {
        "metadata" | "value" => member.ty == Type::Binary,
        name => name == "typed_value",
    };
    members.len() > 1 && members.iter().all(is_part) && members.iter().any(|member| member.name == "metadata")
}

fn primitive(data_type: &DataType, leaf: &ColumnDescriptor) -> Type {
    match data_type {
        // In nanoseconds, its years would end in 2262.
        _ if leaf.physical_type() == Physical::INT96 => Type::Timestamp { zoned: false, nanos: false },
        _ if leaf.logical_type_ref() == Some(&LogicalType::Uuid) => Type::Uuid,
        _ if leaf.converted_type() == ConvertedType::ENUM => Type::String,
        DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::UInt8 | DataType::UInt16 => Type::Int,
        DataType::UInt64 => decimal(20, 0),
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            decimal((*precision).into(), (*scale).into())
        }
        _ => nearest_type(data_type),
    }
}
