//! Values to and from arrays in the form that [`Type::to_arrow`] gives.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, ListArray,
    MapArray, StringArray, StructArray, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, Time64MicrosecondType,
    TimestampMicrosecondType, TimestampNanosecondType,
};

use super::Value;
use crate::Result;
use crate::schema::{Field, Type};

impl Value {
    pub fn from_array(array: &dyn Array, row: usize, ty: &Type) -> Self {
        if array.is_null(row) {
            return Self::Null;
        }
        let all = |items: &dyn Array, field: &Field| -> Vec<Self> {
            (0..items.len()).map(|item| Self::from_array(items, item, &field.ty)).collect()
        };
        match ty {
            Type::Boolean => Self::Bool(array.as_boolean().value(row)),
            Type::Int => Self::Int(array.as_primitive::<Int32Type>().value(row).into()),
            Type::Long => Self::Int(array.as_primitive::<Int64Type>().value(row)),
            Type::Float => Self::Float(array.as_primitive::<Float32Type>().value(row).into()),
            Type::Double => Self::Float(array.as_primitive::<Float64Type>().value(row)),
            Type::Decimal { .. } => Self::Decimal(array.as_primitive::<Decimal128Type>().value(row)),
            Type::Date => Self::Int(array.as_primitive::<Date32Type>().value(row).into()),
            Type::Time => Self::Int(array.as_primitive::<Time64MicrosecondType>().value(row)),
            Type::Timestamp { nanos: true, .. } => {
                Self::Int(array.as_primitive::<TimestampNanosecondType>().value(row))
            }
            Type::Timestamp { .. } => Self::Int(array.as_primitive::<TimestampMicrosecondType>().value(row)),
            Type::String | Type::Uuid => Self::Text(array.as_string::<i32>().value(row).to_owned()),
            Type::Fixed(_) | Type::Binary | Type::Spatial(_) => Self::Bytes(array.as_binary::<i32>().value(row).into()),
            Type::Variant => Self::from_array(array.as_struct().column(1), row, &Type::Binary),
            Type::Unknown => Self::Null,
            Type::Struct(fields) => {
                let children = fields.iter().zip(array.as_struct().columns());
                Self::Struct(
                    children.map(|(field, child)| (field.id, Self::from_array(child, row, &field.ty))).collect(),
                )
            }
            Type::List(element) => Self::List(all(&array.as_list::<i32>().value(row), element)),
            Type::Map(entry) => {
                let pairs = array.as_map().value(row);
                Self::Map(all(pairs.column(0), &entry[0]).into_iter().zip(all(pairs.column(1), &entry[1])).collect())
            }
        }
    }

    /// A value of another type than `ty` becomes a null.
    pub fn to_array(values: &[&Self], ty: &Type) -> Result<ArrayRef> {
        let data_type = ty.to_arrow();
        let each = values.iter();
        let nulls = || Some(values.iter().map(|value| !value.is_null()).collect::<NullBuffer>());
        Ok(match (ty, &data_type) {
            (Type::Boolean, _) => {
                Arc::new(each.map(|v| if let Self::Bool(v) = v { Some(*v) } else { None }).collect::<BooleanArray>())
            }
            (Type::Int | Type::Long | Type::Date | Type::Time | Type::Timestamp { .. }, _) => {
                let ints: Int64Array = each.map(|v| if let Self::Int(v) = v { Some(*v) } else { None }).collect();
                cast(&ints, &data_type)?
            }
            (Type::Float | Type::Double, _) => {
                let floats: Float64Array = each.map(|v| if let Self::Float(v) = v { Some(*v) } else { None }).collect();
                cast(&floats, &data_type)?
            }
            (Type::Decimal { .. }, _) => {
                let unscaled = each.map(|v| if let Self::Decimal(v) = v { Some(*v) } else { None });
                Arc::new(unscaled.collect::<Decimal128Array>().with_data_type(data_type))
            }
            (_, DataType::Utf8) => {
                Arc::new(each.map(|v| if let Self::Text(v) = v { Some(v) } else { None }).collect::<StringArray>())
            }
            (_, DataType::Binary) => {
                Arc::new(each.map(|v| if let Self::Bytes(v) = v { Some(v) } else { None }).collect::<BinaryArray>())
            }
            (Type::Struct(fields), DataType::Struct(arrow_fields)) => {
                let child = |field: &Field| {
                    Self::to_array(&values.iter().map(|value| value.member(field)).collect::<Vec<_>>(), &field.ty)
                };
                let children = fields.iter().map(child).collect::<Result<_>>()?;
                Arc::new(StructArray::try_new_with_length(arrow_fields.clone(), children, nulls(), values.len())?)
            }
            (Type::List(element), DataType::List(field)) => {
                let lists: Vec<&[Self]> =
                    each.map(|v| if let Self::List(items) = v { &items[..] } else { &[] }).collect();
                let items = Self::to_array(&lists.iter().copied().flatten().collect::<Vec<_>>(), &element.ty)?;
                let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.len()));
                Arc::new(ListArray::try_new(field.clone(), offsets, items, nulls())?)
            }
            (Type::Map(entry), DataType::Map(field, _)) => {
                let maps: Vec<&[_]> = each.map(|v| if let Self::Map(pairs) = v { &pairs[..] } else { &[] }).collect();
                let (keys, items): (Vec<_>, Vec<_>) = maps.iter().copied().flatten().map(|(k, v)| (k, v)).unzip();
                let columns = vec![Self::to_array(&keys, &entry[0].ty)?, Self::to_array(&items, &entry[1].ty)?];
                let fields = vec![entry[0].to_arrow().with_nullable(false), entry[1].to_arrow()];
                let offsets = OffsetBuffer::from_lengths(maps.iter().map(|map| map.len()));
                let pairs = StructArray::try_new(fields.into(), columns, None)?;
                Arc::new(MapArray::try_new(field.clone(), offsets, pairs, nulls(), false)?)
            }
            _ => new_null_array(&data_type, values.len()),
        })
    }

    /// A struct's value for a field. One that a struct's default leaves out takes its own default.
    fn member<'a>(&'a self, field: &'a Field) -> &'a Self {
        let Self::Struct(members) = self else { return &Self::Null };
        members.iter().find(|(id, _)| *id == field.id).map_or(&field.initial_default, |(_, value)| value)
    }
}

/// A column of a query's result in the form of the nearest Iceberg type. What has none becomes text.
pub fn plain_column(array: &ArrayRef) -> Result<(ArrayRef, Type)> {
    let ty = nearest_type(array.data_type());
    Ok((cast_exactly(array, &ty)?, ty))
}

/// A value that does not fit is an error, and no null.
pub fn cast_exactly(array: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    let options = arrow::compute::CastOptions { safe: false, ..Default::default() };
    Ok(arrow::compute::cast_with_options(array, &ty.to_arrow(), &options)?)
}

/// What has no Iceberg type is text.
pub fn nearest_type(data_type: &DataType) -> Type {
    widened(narrowest_type(data_type))
}

fn widened(ty: Type) -> Type {
    let field = |field: Field| Field { ty: widened(field.ty), ..field };
    match ty {
        Type::Int => Type::Long,
        Type::Decimal { scale, .. } => Type::Decimal { precision: 38, scale },
        Type::Struct(members) => Type::Struct(members.into_iter().map(field).collect()),
        Type::List(element) => Type::List(Box::new(field(*element))),
        Type::Map(entry) => Type::Map(Box::new(entry.map(field))),
        other => other,
    }
}

/// As [`nearest_type`], with no wider numbers than are needed.
pub fn narrowest_type(data_type: &DataType) -> Type {
    let field = |name: &str, data_type: &DataType| Field::optional(0, name, narrowest_type(data_type));
    match data_type {
        DataType::Null => Type::Unknown,
        DataType::Boolean => Type::Boolean,
        DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::UInt8 | DataType::UInt16 => Type::Int,
        ty if ty.is_integer() => Type::Long,
        DataType::Float16 | DataType::Float32 => Type::Float,
        DataType::Float64 => Type::Double,
        DataType::Decimal32(precision, scale @ 0..)
        | DataType::Decimal64(precision, scale @ 0..)
        | DataType::Decimal128(precision, scale @ 0..) => Type::Decimal { precision: *precision, scale: *scale as u8 },
        DataType::Date32 | DataType::Date64 => Type::Date,
        DataType::Time32(_) | DataType::Time64(_) => Type::Time,
        DataType::Timestamp(unit, zone) => {
            Type::Timestamp { zoned: zone.is_some(), nanos: *unit == arrow::datatypes::TimeUnit::Nanosecond }
        }
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => Type::Binary,
        DataType::Dictionary(_, values) => narrowest_type(values),
        DataType::Struct(members) => Type::Struct(members.iter().map(|m| field(m.name(), m.data_type())).collect()),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            Type::List(Box::new(field("element", item.data_type())))
        }
        DataType::Map(entries, _) => match narrowest_type(entries.data_type()).children() {
            [key, value] => Type::Map(Box::new([key.clone(), value.clone()])),
            _ => Type::String,
        },
        _ => Type::String,
    }
}
