//! The types that a cast can name.

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use datafusion::sql::sqlparser::ast::{self, ArrayElemTypeDef, CharacterLength, ExactNumberInfo, Expr, TimezoneInfo};
use icegauge_common::schema::{Type, UTC};
use icegauge_common::{Error, Result};

use super::lower::{call, number, string, text_of};
use crate::types;

/// A type that no column has, such as `SMALLINT`, is checked and then widened to one that columns have.
pub(super) fn cast(value: Expr, to: &ast::DataType, is_try: bool) -> Result<Expr> {
    use ast::DataType::{Char, CharVarying, Character, CharacterVarying, Varchar};
    let step = |value, to: &DataType| call(if is_try { "try_cast" } else { "cast" }, [value, string(to)]);
    if *to == ast::DataType::Uuid {
        return Ok(step(step(value, &DataType::FixedSizeBinary(16)), &DataType::Utf8));
    }
    let mut arrow = arrow_type(to)?;
    if matches!(to, ast::DataType::Timestamp(None, _)) && text_of(&value).is_some_and(|text| types::needs_nanos(&text))
    {
        arrow = types::timestamp(true, types::is_zoned(&arrow));
    }
    let value = step(value, &arrow);
    Ok(match (to, &arrow) {
        (Char(length) | Character(length) | CharVarying(length) | CharacterVarying(length) | Varchar(length), _)
            if let Some(CharacterLength::IntegerLength { length, .. }) = length =>
        {
            call("left", [value, number(length)])
        }
        (_, DataType::Int8 | DataType::Int16) => step(value, &DataType::Int32),
        (_, DataType::Timestamp(TimeUnit::Second | TimeUnit::Millisecond, zone)) => {
            step(value, &DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
        }
        _ => value,
    })
}

pub(crate) fn arrow_type(sql: &ast::DataType) -> Result<DataType> {
    use ast::DataType as Sql;
    let unknown = || Error::new(format!("the type {sql} is not supported"));
    let decimal = |precision: u64, scale: i64| Ok(format!("decimal({precision},{scale})").parse::<Type>()?.to_arrow());
    let timestamp = |digits: Option<u64>, is_zoned: bool| {
        let unit = match digits {
            Some(0) => TimeUnit::Second,
            Some(3) => TimeUnit::Millisecond,
            Some(6) | None => TimeUnit::Microsecond,
            Some(9) => TimeUnit::Nanosecond,
            Some(_) => return Err(Error::new("a timestamp's precision must be 0, 3, 6 or 9")),
        };
        Ok(DataType::Timestamp(unit, is_zoned.then(|| UTC.into())))
    };
    Ok(match sql {
        Sql::Boolean | Sql::Bool => DataType::Boolean,
        Sql::TinyInt(_) => DataType::Int8,
        Sql::SmallInt(_) | Sql::Int2(_) => DataType::Int16,
        Sql::Int(_) | Sql::Integer(_) | Sql::Int4(_) => DataType::Int32,
        Sql::BigInt(_) | Sql::Int8(_) | Sql::Int64 => DataType::Int64,
        Sql::Float(ExactNumberInfo::None | ExactNumberInfo::Precision(..=24)) | Sql::Real | Sql::Float4 => {
            DataType::Float32
        }
        Sql::Float(ExactNumberInfo::Precision(_))
        | Sql::Double(ExactNumberInfo::None)
        | Sql::DoublePrecision
        | Sql::Float8
        | Sql::Float64 => DataType::Float64,
        Sql::Decimal(digits) | Sql::Numeric(digits) | Sql::Dec(digits) => {
            return match digits {
                ExactNumberInfo::None => decimal(38, 10),
                ExactNumberInfo::Precision(precision) => decimal(*precision, 0),
                ExactNumberInfo::PrecisionAndScale(precision, scale) => decimal(*precision, *scale),
            };
        }
        Sql::Char(_)
        | Sql::Character(_)
        | Sql::CharVarying(_)
        | Sql::CharacterVarying(_)
        | Sql::Varchar(_)
        | Sql::Text
        | Sql::String(None) => DataType::Utf8,
        Sql::Binary(None) | Sql::Varbinary(None) | Sql::Blob(None) | Sql::Bytea => DataType::Binary,
        Sql::Date => DataType::Date32,
        Sql::Time(None | Some(6), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => Type::Time.to_arrow(),
        Sql::Timestamp(digits, zone) => {
            timestamp(*digits, matches!(zone, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone))?
        }
        Sql::TimestampNtz(digits) | Sql::Datetime(digits) => timestamp(*digits, false)?,
        Sql::Interval { fields: None, precision: None } => DataType::Interval(IntervalUnit::MonthDayNano),
        Sql::Array(ArrayElemTypeDef::SquareBracket(element, None) | ArrayElemTypeDef::AngleBracket(element)) => {
            DataType::new_list(arrow_type(element)?, true)
        }
        // Iceberg's own names, such as `long` and `timestamp_ns`.
        Sql::Custom(..) => sql.to_string().parse().ok().filter(Type::is_ordered).ok_or_else(unknown)?.to_arrow(),
        _ => return Err(unknown()),
    })
}
