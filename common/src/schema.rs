//! Iceberg's types and fields, the one Arrow form of each, and finding a column by name.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField, Fields, Schema as ArrowSchema, SchemaRef, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::column_index::ColumnIndex;
use crate::value::Value;
use crate::{Context, Error, Result, near_match};

pub type FieldId = i32;

/// The zone of every zoned timestamp in Arrow form.
pub const UTC: &str = "+00:00";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Type {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date,
    Time,
    Timestamp {
        zoned: bool,
        nanos: bool,
    },
    String,
    Uuid,
    Fixed(u32),
    Binary,
    Variant,
    /// A geometry or geography, with its name as the table spells it.
    Spatial(String),
    Unknown,
    Struct(Vec<Field>),
    List(Box<Field>),
    /// The key, then the value.
    Map(Box<[Field; 2]>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub id: FieldId,
    pub name: String,
    pub required: bool,
    pub ty: Type,
    /// What rows that were written before the field existed hold.
    pub initial_default: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub fields: Vec<Field>,
}

/// The names by which files without field ids know a field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MappedField {
    #[serde(rename = "field-id")]
    pub id: Option<FieldId>,
    pub names: Vec<String>,
    #[serde(default)]
    pub fields: Vec<MappedField>,
}

/// A column as a user names it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ColumnName {
    /// A top-level name, or else a dotted path.
    Text(String),
    Parts(Vec<String>),
    /// SQL that gives a value for each row, in the place of a column.
    Expression(String),
}

/// A field at any depth, with the fields above it, outermost first.
#[derive(Clone, Debug, PartialEq)]
pub struct Column<'a>(pub Vec<&'a Field>);

impl Type {
    pub fn children(&self) -> &[Field] {
        match self {
            Self::Struct(fields) => fields,
            Self::List(element) => std::slice::from_ref(element),
            Self::Map(entry) => entry.as_slice(),
            _ => &[],
        }
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Int | Self::Long | Self::Decimal { .. }) || self.is_float()
    }

    pub fn is_float(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    pub fn is_temporal(&self) -> bool {
        matches!(self, Self::Date | Self::Time | Self::Timestamp { .. })
    }

    /// Whether its values can be compared and counted.
    pub fn is_ordered(&self) -> bool {
        !matches!(
            self,
            Self::Variant | Self::Spatial(_) | Self::Unknown | Self::Struct(_) | Self::List(_) | Self::Map(_)
        )
    }

    pub fn is_repeated(&self) -> bool {
        matches!(self, Self::List(_) | Self::Map(_))
    }

    /// Every reader yields this form, whatever the file holds. A UUID is its text, which sorts as its bytes do.
    pub fn to_arrow(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::Long => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp { zoned, nanos } => DataType::Timestamp(
                if *nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond },
                zoned.then(|| UTC.into()),
            ),
            Self::String | Self::Uuid => DataType::Utf8,
            Self::Fixed(_) | Self::Binary | Self::Spatial(_) => DataType::Binary,
            Self::Variant => DataType::Struct(
                ["metadata", "value"].map(|name| ArrowField::new(name, DataType::Binary, true)).to_vec().into(),
            ),
            Self::Unknown => DataType::Null,
            Self::Struct(fields) => DataType::Struct(fields.iter().map(Field::to_arrow).collect()),
            Self::List(element) => DataType::List(Arc::new(element.to_arrow())),
            Self::Map(entry) => {
                let fields = Fields::from(vec![entry[0].to_arrow().with_nullable(false), entry[1].to_arrow()]);
                DataType::Map(Arc::new(ArrowField::new("entries", DataType::Struct(fields), false)), false)
            }
        }
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Decimal { precision, scale } => return write!(f, "decimal({precision}, {scale})"),
            Self::Fixed(length) => return write!(f, "fixed[{length}]"),
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp { zoned: false, nanos: false } => "timestamp",
            Self::Timestamp { zoned: true, nanos: false } => "timestamptz",
            Self::Timestamp { zoned: false, nanos: true } => "timestamp_ns",
            Self::Timestamp { zoned: true, nanos: true } => "timestamptz_ns",
            Self::String => "string",
            Self::Uuid => "uuid",
            Self::Binary => "binary",
            Self::Variant => "variant",
            Self::Spatial(name) => name,
            Self::Unknown => "unknown",
            Self::Struct(_) => "struct",
            Self::List(_) => "list",
            Self::Map(_) => "map",
        };
        f.write_str(name)
    }
}

impl FromStr for Type {
    type Err = Error;

    /// Parses the name of a type that has no fields below it.
    fn from_str(text: &str) -> Result<Self> {
        let timestamp = |zoned, nanos| Self::Timestamp { zoned, nanos };
        let plain = [
            Self::Boolean,
            Self::Int,
            Self::Long,
            Self::Float,
            Self::Double,
            Self::Date,
            Self::Time,
            timestamp(false, false),
            timestamp(true, false),
            timestamp(false, true),
            timestamp(true, true),
            Self::String,
            Self::Uuid,
            Self::Binary,
            Self::Variant,
            Self::Unknown,
        ];
        let name = text.to_lowercase().replace(char::is_whitespace, "");
        let inside = |open: &str, close: char| name.strip_prefix(open)?.strip_suffix(close);
        if let Some((precision, scale)) = inside("decimal(", ')').and_then(|pair| pair.split_once(',')) {
            return match (precision.parse(), scale.parse()) {
                (Ok(precision @ 1..=38), Ok(scale)) if scale <= precision => Ok(Self::Decimal { precision, scale }),
                _ => Err(Error::new(format!("`{text}` needs a precision from 1 to 38 and a scale no larger"))),
            };
        }
        if let Some(length) = inside("fixed[", ']').and_then(|length| length.parse().ok()) {
            return Ok(Self::Fixed(length));
        }
        if name.starts_with("geometry") || name.starts_with("geography") {
            return Ok(Self::Spatial(text.to_owned()));
        }
        plain
            .iter()
            .find(|ty| ty.to_string() == name)
            .cloned()
            .context(|| format!("`{text}` is no Iceberg type{}", near_match(&name, plain.iter().map(Self::to_string))))
    }
}

impl Field {
    pub fn optional(id: FieldId, name: impl Into<String>, ty: Type) -> Self {
        Self { id, name: name.into(), required: false, ty, initial_default: Value::Null }
    }

    /// Always nullable: whether a required field holds nulls is for the rows to say.
    pub fn to_arrow(&self) -> ArrowField {
        ArrowField::new(&self.name, self.ty.to_arrow(), true)
    }
}

impl Schema {
    pub fn to_arrow(&self) -> SchemaRef {
        Arc::new(ArrowSchema::new(self.fields.iter().map(Field::to_arrow).collect::<Fields>()))
    }

    /// Every field at every depth, each before those below it.
    pub fn columns(&self) -> Vec<Column<'_>> {
        self.fields.iter().flat_map(|field| Column(vec![field]).with_descendants()).collect()
    }

    pub fn by_id(&self, id: FieldId) -> Option<Column<'_>> {
        fn search(fields: &[Field], id: FieldId) -> Option<Vec<&Field>> {
            fields.iter().find_map(|field| {
                let mut path = if field.id == id { Vec::new() } else { search(field.ty.children(), id)? };
                path.insert(0, field);
                Some(path)
            })
        }
        search(&self.fields, id).map(Column)
    }

    /// As [`ColumnIndex::find`], for a few names.
    pub fn find(&self, name: &ColumnName) -> Result<Column<'_>> {
        if let ColumnName::Text(text) = name
            && let Some(field) = self.fields.iter().find(|field| field.name == *text)
        {
            return Ok(Column(vec![field]));
        }
        ColumnIndex::new(self).find(name)
    }
}

impl Display for ColumnName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) | Self::Expression(text) => f.write_str(text),
            Self::Parts(parts) => f.write_str(&parts.join(".")),
        }
    }
}

impl<'a> Column<'a> {
    pub fn field(&self) -> &'a Field {
        self.0[self.0.len() - 1]
    }

    pub fn ty(&self) -> &'a Type {
        &self.field().ty
    }

    pub fn ids(&self) -> Vec<FieldId> {
        self.0.iter().map(|field| field.id).collect()
    }

    pub fn parts(&self) -> Vec<String> {
        self.0.iter().map(|field| field.name.clone()).collect()
    }

    pub fn name(&self) -> String {
        self.parts().join(".")
    }

    /// Whether it lies below a list or a map, so that it has a value for each element and not for each row.
    pub fn is_element(&self) -> bool {
        self.0[..self.0.len() - 1].iter().any(|field| field.ty.is_repeated())
    }

    pub fn with_descendants(self) -> Vec<Self> {
        let below = self.ty().children().iter().map(|child| Self([self.0.as_slice(), &[child]].concat()));
        let below: Vec<Self> = below.flat_map(Self::with_descendants).collect();
        std::iter::once(self).chain(below).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schema() -> Schema {
        let inner = Type::Struct(vec![Field::optional(3, "b", Type::Int), Field::optional(4, "C", Type::Int)]);
        let fields = vec![
            Field::optional(1, "a.b", Type::Int),
            Field::optional(2, "a", inner),
            Field::optional(5, "id", Type::Int),
            Field::optional(6, "ID", Type::Int),
        ];
        Schema { fields }
    }

    fn find(text: &str) -> Result<FieldId> {
        schema().find(&ColumnName::Text(text.into())).map(|column| column.field().id)
    }

    #[test]
    fn a_dotted_name_and_a_nested_field_are_both_addressable() {
        assert_eq!(find("a.b"), Ok(1));
        assert_eq!(schema().find(&ColumnName::Parts(vec!["a".into(), "b".into()])).unwrap().field().id, 3);
    }

    #[test]
    fn case_matters_only_where_it_must() {
        assert_eq!((find("id"), find("ID"), find("a.c")), (Ok(5), Ok(6), Ok(4)));
        assert_eq!(find("Id").unwrap_err().message, r#"`Id` could be any of ["id"], ["ID"]"#);
        assert_eq!(find("a.bb").unwrap_err().message, "the table has no column `a.bb`; did you mean `a.b`?");
    }
}
