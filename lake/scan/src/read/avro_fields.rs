//! An Avro file's own fields, with the nearest of Iceberg's types.

use arrow::datatypes::TimeUnit;
use icegauge_common::schema::{Field, Type};
use icegauge_table::avro::{AvroField, AvroType, Logical};

use super::describe::{decimal, list, map};

pub(super) fn field(stored: &AvroField) -> Field {
    let ty = match stored.ty.unwrapped() {
        AvroType::Null => Type::Unknown,
        AvroType::Boolean => Type::Boolean,
        AvroType::Int(Logical::Date) => Type::Date,
        AvroType::Int(Logical::Time(_)) | AvroType::Long(Logical::Time(_)) => Type::Time,
        AvroType::Long(Logical::Timestamp { unit, zoned }) => {
            Type::Timestamp { zoned: *zoned, nanos: *unit == TimeUnit::Nanosecond }
        }
        AvroType::Int(_) => Type::Int,
        AvroType::Long(_) => Type::Long,
        AvroType::Float => Type::Float,
        AvroType::Double => Type::Double,
        AvroType::Bytes(Logical::Decimal { precision, scale })
        | AvroType::Fixed(_, Logical::Decimal { precision, scale }) => decimal((*precision).into(), (*scale).into()),
        AvroType::Fixed(16, Logical::Uuid) => Type::Uuid,
        AvroType::Bytes(_) | AvroType::Fixed(..) | AvroType::Union(_) => Type::Binary,
        AvroType::String | AvroType::Enum(_) => Type::String,
        AvroType::Record(members) => Type::Struct(members.iter().map(field).collect()),
        AvroType::Array(element) => list(field(element).ty),
        AvroType::Map(entry) => map(field(&entry[0]).ty, field(&entry[1]).ty),
    };
    Field::optional(stored.id.unwrap_or(0), &stored.name, ty)
}
