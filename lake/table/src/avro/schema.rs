//! A file's Avro schema, with the field ids that Iceberg puts in it.

use std::collections::HashMap;

use arrow::datatypes::TimeUnit;
use icegauge_common::schema::FieldId;
use icegauge_common::{Context, Error, Result};
use serde_json::Value as Json;

/// Named types are written out wherever they are used, so a small schema could stand for a huge one.
const MAX_NODES: usize = 1_000_000;
const MAX_DEPTH: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub enum AvroType {
    Null,
    Boolean,
    Int(Logical),
    Long(Logical),
    Float,
    Double,
    Bytes(Logical),
    String,
    Fixed(usize, Logical),
    Enum(Vec<String>),
    Record(Vec<AvroField>),
    Array(Box<AvroField>),
    /// Avro's map, or Iceberg's array of key-value records: they are encoded alike.
    Map(Box<[AvroField; 2]>),
    Union(Vec<AvroType>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Logical {
    None,
    Date,
    Time(TimeUnit),
    Timestamp { unit: TimeUnit, zoned: bool },
    Decimal { precision: u8, scale: i8 },
    Uuid,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AvroField {
    pub name: String,
    pub id: Option<FieldId>,
    pub ty: AvroType,
}

impl AvroType {
    pub fn parse(json: &[u8]) -> Result<Self> {
        Parser::default().parse(&serde_json::from_slice(json)?, 0)
    }

    /// The type of an optional value's non-null branch, or else the type itself.
    pub fn unwrapped(&self) -> &Self {
        match self {
            Self::Union(branches) => branches.iter().find(|branch| **branch != Self::Null).unwrap_or(&Self::Null),
            other => other,
        }
    }

    pub fn fields(&self) -> &[AvroField] {
        match self.unwrapped() {
            Self::Record(fields) => fields,
            Self::Array(element) => std::slice::from_ref(element),
            Self::Map(entry) => entry.as_slice(),
            _ => &[],
        }
    }
}

#[derive(Default)]
struct Parser<'a> {
    named: HashMap<&'a str, &'a Json>,
    nodes: usize,
}

impl<'a> Parser<'a> {
    fn parse(&mut self, json: &'a Json, depth: usize) -> Result<AvroType> {
        self.nodes += 1;
        if self.nodes > MAX_NODES || depth > MAX_DEPTH {
            return Err(Error::new("it is recursive or too large"));
        }
        let name = match json {
            Json::Array(branches) => {
                return branches.iter().map(|b| self.parse(b, depth + 1)).collect::<Result<_>>().map(AvroType::Union);
            }
            Json::String(name) => name,
            _ => match &json["type"] {
                Json::String(name) => name,
                Json::Null => return Err(Error::new("a type has no name")),
                nested => return self.parse(nested, depth + 1),
            },
        };
        let short = |name: &'a str| name.rsplit('.').next().unwrap_or(name);
        let logical = logical(json);
        let mut child = |name: &str, id: &Json, ty: &'a Json| -> Result<AvroField> {
            let id = id.as_i64().or_else(|| id.as_str()?.parse().ok()).and_then(|id| id.try_into().ok());
            Ok(AvroField { name: name.to_owned(), id, ty: self.parse(ty, depth + 1)? })
        };
        let parsed = match name.as_str() {
            "null" => AvroType::Null,
            "boolean" => AvroType::Boolean,
            "int" => AvroType::Int(logical),
            "long" => AvroType::Long(logical),
            "float" => AvroType::Float,
            "double" => AvroType::Double,
            "bytes" => AvroType::Bytes(logical),
            "string" => AvroType::String,
            "fixed" => AvroType::Fixed(json["size"].as_u64().context(|| "a fixed has no size")? as usize, logical),
            "enum" => AvroType::Enum(serde_json::from_value(json["symbols"].clone())?),
            "record" => {
                let fields = json["fields"].as_array().context(|| "a record has no fields")?.iter().map(|field| {
                    let name = field["iceberg-field-name"].as_str().or(field["name"].as_str()).unwrap_or_default();
                    child(name, &field["field-id"], &field["type"])
                });
                AvroType::Record(fields.collect::<Result<_>>()?)
            }
            "array" => {
                let element = child("element", &json["element-id"], &json["items"])?;
                match &element.ty {
                    AvroType::Record(pair) if pair.len() == 2 && json["logicalType"] == "map" => {
                        AvroType::Map(Box::new([pair[0].clone(), pair[1].clone()]))
                    }
                    _ => AvroType::Array(Box::new(element)),
                }
            }
            "map" => {
                let value = child("value", &json["value-id"], &json["values"])?;
                let id = json["key-id"].as_i64().and_then(|id| id.try_into().ok());
                AvroType::Map(Box::new([AvroField { name: "key".into(), id, ty: AvroType::String }, value]))
            }
            other => {
                let definition = *self.named.get(short(other)).context(|| format!("`{other}` is no type"))?;
                return self.parse(definition, depth + 1);
            }
        };
        if let Some(name) = json["name"].as_str() {
            self.named.insert(short(name), json);
        }
        Ok(parsed)
    }
}

fn logical(json: &Json) -> Logical {
    let name = json["logicalType"].as_str();
    let zoned = !name.is_some_and(|name| name.starts_with("local-")) && json["adjust-to-utc"] != false;
    match name.map(|name| name.trim_start_matches("local-")) {
        Some("date") => Logical::Date,
        Some("time-millis") => Logical::Time(TimeUnit::Millisecond),
        Some("time-micros") => Logical::Time(TimeUnit::Microsecond),
        Some("timestamp-millis") => Logical::Timestamp { unit: TimeUnit::Millisecond, zoned },
        Some("timestamp-micros") => Logical::Timestamp { unit: TimeUnit::Microsecond, zoned },
        Some("timestamp-nanos") => Logical::Timestamp { unit: TimeUnit::Nanosecond, zoned },
        Some("uuid") => Logical::Uuid,
        Some("decimal") => Logical::Decimal {
            precision: json["precision"].as_u64().unwrap_or(38).clamp(1, 38) as u8,
            scale: json["scale"].as_i64().unwrap_or(0) as i8,
        },
        _ => Logical::None,
    }
}
