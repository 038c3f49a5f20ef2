//! Schemas and default values as a metadata file spells them.

use icegauge_common::schema::{Field, Schema, Type};
use icegauge_common::value::Value;
use icegauge_common::{Context, Error, Result};
use serde_json::Value as Json;

/// Some writers quote their numbers, and some give a snapshot an unsigned id.
pub fn integer(json: &Json) -> Option<i64> {
    json.as_i64().or(json.as_u64().map(u64::cast_signed)).or_else(|| json.as_str()?.parse().ok())
}

pub(crate) fn id(json: &Json) -> Option<i32> {
    integer(json)?.try_into().ok()
}

pub(crate) fn items(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

pub fn schema(json: &Json) -> Result<Schema> {
    json["fields"].as_array().context(|| "a struct has no `fields`")?;
    let fields = items(&json["fields"]).iter().map(|json| {
        let name = json["name"].as_str().context(|| "a field has no name")?;
        let mut field = field(name, &json["id"], &json["required"], &json["type"])?;
        field.initial_default =
            value(&json["initial-default"], &field.ty).context(|| format!("the default of `{name}`"))?;
        Ok(field)
    });
    Ok(Schema { fields: fields.collect::<Result<_>>()? })
}

fn field(name: &str, field_id: &Json, required: &Json, json: &Json) -> Result<Field> {
    let child = |name: &str| field(name, &json[format!("{name}-id")], &json[format!("{name}-required")], &json[name]);
    let ty = match (json.as_str(), json["type"].as_str()) {
        (Some(primitive), _) => primitive.parse().context(|| format!("field `{name}`"))?,
        (_, Some("struct")) => Type::Struct(schema(json)?.fields),
        (_, Some("list")) => Type::List(Box::new(child("element")?)),
        (_, Some("map")) => Type::Map(Box::new([child("key")?, child("value")?])),
        _ => return Err(Error::new(format!("field `{name}` has no known type"))),
    };
    let field_id = id(field_id).context(|| format!("field `{name}` has no id"))?;
    Ok(Field { required: *required == true, ..Field::optional(field_id, name, ty) })
}

fn value(json: &Json, ty: &Type) -> Result<Value> {
    let all =
        |json: &Json, field: &Field| items(json).iter().map(|item| value(item, &field.ty)).collect::<Result<Vec<_>>>();
    Ok(match (json, ty) {
        (Json::Null, _) => Value::Null,
        (Json::Object(members), Type::Struct(fields)) => {
            let given = fields.iter().filter_map(|field| Some((field, members.get(&field.id.to_string())?)));
            Value::Struct(given.map(|(field, json)| Ok((field.id, value(json, &field.ty)?))).collect::<Result<_>>()?)
        }
        (Json::Array(_), Type::List(element)) => Value::List(all(json, element)?),
        (Json::Object(_), Type::Map(entry)) => {
            Value::Map(all(&json["keys"], &entry[0])?.into_iter().zip(all(&json["values"], &entry[1])?).collect())
        }
        (Json::String(text), _) => Value::parse(text, ty)?,
        _ => Value::parse(&json.to_string(), ty)?,
    })
}
