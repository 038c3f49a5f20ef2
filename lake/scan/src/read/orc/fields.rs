//! An ORC file's own fields, with the nearest of Iceberg's types.

use icegauge_common::Result;
use icegauge_common::schema::{Field, Type};

use super::footer::{Footer, OrcType, TypeKind};
use crate::read::describe::{decimal, list, map};

pub(super) fn of(footer: &Footer) -> Result<Vec<Field>> {
    // This proves the types to be a tree.
    footer.columns()?;
    Ok(children(&footer.types, &footer.types[0]))
}

fn children(types: &[OrcType], parent: &OrcType) -> Vec<Field> {
    let child = |(index, number): (usize, &u32)| {
        let stored = &types[*number as usize];
        let name = parent.field_names.get(index).cloned().unwrap_or_default();
        Field::optional(stored.field_id().unwrap_or(0), name, type_of(types, stored))
    };
    parent.subtypes.iter().enumerate().map(child).collect()
}

fn type_of(types: &[OrcType], stored: &OrcType) -> Type {
    let below = children(types, stored);
    match (TypeKind::try_from(stored.kind), &below[..]) {
        (Ok(TypeKind::Boolean), _) => Type::Boolean,
        (Ok(TypeKind::Byte | TypeKind::Short | TypeKind::Int), _) => Type::Int,
        (Ok(TypeKind::Long), _) => Type::Long,
        (Ok(TypeKind::Float), _) => Type::Float,
        (Ok(TypeKind::Double), _) => Type::Double,
        (Ok(TypeKind::String | TypeKind::Varchar | TypeKind::Char), _) => Type::String,
        (Ok(TypeKind::Decimal), _) if stored.precision == 0 => decimal(38, 18),
        (Ok(TypeKind::Decimal), _) => decimal(stored.precision.into(), stored.scale.into()),
        (Ok(TypeKind::Date), _) => Type::Date,
        (Ok(TypeKind::Timestamp), _) => Type::Timestamp { zoned: false, nanos: false },
        (Ok(TypeKind::TimestampInstant), _) => Type::Timestamp { zoned: true, nanos: false },
        (Ok(TypeKind::Struct), _) => Type::Struct(below),
        (Ok(TypeKind::List), [element]) => list(element.ty.clone()),
        (Ok(TypeKind::Map), [key, value]) => map(key.ty.clone(), value.ty.clone()),
        // What is not binary is refused by name when it is read.
        _ => Type::Binary,
    }
}
