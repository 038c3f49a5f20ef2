//! Folders named `KEY=VALUE`, as Hive lays out partitions. Each key is a column, by which the table is partitioned.

use std::borrow::Cow;

use icegauge_common::location;
use icegauge_common::schema::{Field, Schema, Type};
use icegauge_common::value::Value;
use icegauge_common::{Context, Result};
use icegauge_table::files::above_partitions;
use icegauge_table::manifest::ManifestEntry;
use icegauge_table::partition::{PartitionField, PartitionSpec, Transform};
use percent_encoding::percent_decode_str;

use super::columns::namesake;
use crate::read::text::{common_type, type_of};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// Gives each entry its partition. A column that is `stored` in the files is read from them.
pub(super) fn columns(
    base: &str,
    entries: &mut [ManifestEntry],
    stored: &[Field],
    read_as: Option<&Schema>,
) -> Result<Vec<Field>> {
    // Of the folders above the search, only the nearest count: any other may have its name by chance.
    let root = above_partitions(base);
    let mut fields: Vec<Field> = Vec::new();
    for (key, value) in entries.iter().flat_map(|entry| pairs(root, &entry.path)) {
        let ty = value.map_or(Type::Unknown, |value| type_of(&value));
        match fields.iter_mut().find(|field| field.name == key) {
            Some(field) => field.ty = common_type(&field.ty, &ty),
            None if namesake(stored, &key).is_none() => fields.push(Field::optional(0, key, ty)),
            None => {}
        }
    }
    for field in &mut fields {
        match read_as.and_then(|schema| namesake(&schema.fields, &field.name)) {
            Some(theirs) if theirs.ty.is_ordered() => field.ty = theirs.ty.clone(),
            _ if field.ty == Type::Unknown => field.ty = Type::String,
            _ => {}
        }
    }
    for entry in entries {
        let value =
            |Field { name, ty, .. }: &Field| match pairs(root, &entry.path).filter(|(key, _)| key == name).last() {
                Some((_, Some(text))) => Value::try_parse(&text, ty)
                    .context(|| format!("{}: the value of its folder for `{name}` is no {ty}", entry.path)),
                _ => Ok(Value::Null),
            };
        entry.partition = fields.iter().map(value).collect::<Result<_>>()?;
    }
    Ok(fields)
}

/// The keys and values of the folders between `root` and a file.
fn pairs<'a>(root: &str, file: &'a str) -> impl Iterator<Item = (Cow<'a, str>, Option<Cow<'a, str>>)> + use<'a> {
    let folders = location::split(file).0.get(root.len()..).unwrap_or_default().split('/');
    let decoded = |text| percent_decode_str(text).decode_utf8().unwrap_or(Cow::Borrowed(text));
    let pairs = folders.filter_map(|folder| folder.split_once('=')).filter(|(key, _)| !key.is_empty());
    pairs.map(move |(key, value)| (decoded(key), (value != NULL).then(|| decoded(value))))
}

pub(super) fn spec(columns: &[Field]) -> PartitionSpec {
    let field = |(column, id): (&Field, i32)| PartitionField {
        id,
        name: column.name.clone(),
        source_id: column.id,
        transform: Transform::Identity,
        ty: column.ty.clone(),
    };
    PartitionSpec { id: 0, fields: columns.iter().zip(1000..).map(field).collect() }
}
