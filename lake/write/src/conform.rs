//! Giving rows the table's types, with their columns matched by name. No value is changed on the way, or left out.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryArray, ListArray, MapArray, RecordBatch, StructArray, make_array,
    new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{CastOptions, cast, cast_with_options, nullif, take};
use arrow::datatypes::{
    DataType, Decimal128Type, Field as ArrowField, Fields, Float64Type, Schema as ArrowSchema, SchemaRef,
};
use icegauge_common::schema::{Field, Type};
use icegauge_common::value::{Value, nearest_type, plain_column};
use icegauge_common::{Context, Error, Result, Subject, near_match};
use serde::{Deserialize, Serialize};

/// Where the rows come from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fitting {
    /// Stored values, each of which must come out as it went in.
    Exact,
    /// The results of SQL. A number may be rounded to a float, and an integer becomes text, as literals do.
    Assignment,
}

/// The form in which a table's rows are written.
pub(crate) fn arrow_schema(fields: &[Field]) -> SchemaRef {
    Arc::new(ArrowSchema::new(fields.iter().map(arrow_field).collect::<Fields>()))
}

fn arrow_field(field: &Field) -> ArrowField {
    ArrowField::new(&field.name, data_type(&field.ty), !field.required)
}

fn data_type(ty: &Type) -> DataType {
    match ty {
        Type::Uuid => DataType::FixedSizeBinary(16),
        Type::Fixed(length) => DataType::FixedSizeBinary(*length as i32),
        Type::Struct(members) => DataType::Struct(members.iter().map(arrow_field).collect()),
        Type::List(element) => DataType::List(Arc::new(arrow_field(element))),
        Type::Map(entry) => {
            DataType::Map(Arc::new(ArrowField::new("key_value", DataType::Struct(pair(entry)), false)), false)
        }
        _ => ty.to_arrow(),
    }
}

fn pair([key, value]: &[Field; 2]) -> Fields {
    vec![arrow_field(key).with_nullable(false), arrow_field(value)].into()
}

/// `types` are those of the batch's columns where it comes from a table. Its text may then be bytes.
pub(crate) fn conform(
    batch: &RecordBatch,
    types: Option<&[Field]>,
    fields: &[Field],
    schema: &SchemaRef,
    fitting: Fitting,
) -> Result<RecordBatch> {
    let given = Given {
        names: batch.schema_ref().fields(),
        arrays: batch.columns(),
        types,
        rows: batch.num_rows(),
        valid: None,
    };
    Ok(RecordBatch::try_new(schema.clone(), given.members(fields, fitting)?)?)
}

/// The columns of some rows, or the members of a struct.
struct Given<'a> {
    names: &'a Fields,
    arrays: &'a [ArrayRef],
    types: Option<&'a [Field]>,
    rows: usize,
    /// Where the struct is not null.
    valid: Option<&'a NullBuffer>,
}

impl Given<'_> {
    fn members(&self, fields: &[Field], fitting: Fitting) -> Result<Vec<ArrayRef>> {
        let mut sources: Vec<Option<usize>> = vec![None; fields.len()];
        for (index, given) in self.names.iter().map(|field| field.name()).enumerate() {
            let in_any_case = || fields.iter().position(|field| field.name.to_lowercase() == given.to_lowercase());
            let same = fields.get(index).filter(|field| field.name == *given).map(|_| index);
            let Some(at) = same.or_else(|| fields.iter().position(|field| field.name == *given)).or_else(in_any_case)
            else {
                let hint = near_match(given, fields.iter().map(|field| &field.name));
                return Err(Error::new(format!("the table has no column `{given}`{hint}")));
            };
            if sources[at].replace(index).is_some() {
                return Err(Error::new(format!("two columns are given for `{}`", fields[at].name)));
            }
        }
        let member = |(field, source): (&Field, Option<usize>)| {
            let array = match source {
                Some(at) => {
                    value(&self.masked(&self.arrays[at])?, self.types.map(|types| &types[at].ty), &field.ty, fitting)
                }
                None if field.required && field.initial_default.is_null() => {
                    Err(Error::new("it is required, and is not given"))
                }
                None => default(field, self.rows),
            };
            array
                .and_then(|array| required(array, field.required, self.valid))
                .map_err(|error| error.within(format!("`{}`", field.name)))
        };
        fields.iter().zip(sources).map(member).collect()
    }

    /// What lies under a null struct is no value, and need not fit.
    fn masked(&self, array: &ArrayRef) -> Result<ArrayRef> {
        match self.valid.filter(|_| *array.data_type() != DataType::Null) {
            Some(valid) => Ok(nullif(array, &(!valid.inner()).into())?),
            None => Ok(array.clone()),
        }
    }
}

fn required(array: ArrayRef, is_required: bool, valid: Option<&NullBuffer>) -> Result<ArrayRef> {
    let is_covered = |nulls: NullBuffer| nulls.null_count() == 0 || valid.is_some_and(|valid| valid.contains(&nulls));
    if is_required && !array.logical_nulls().is_none_or(is_covered) {
        return Err(Error::new("it is required, and a row has a null in it"));
    }
    Ok(array)
}

fn default(field: &Field, rows: usize) -> Result<ArrayRef> {
    if field.initial_default.is_null() {
        return Ok(new_null_array(&data_type(&field.ty), rows));
    }
    value(&Value::to_array(&vec![&field.initial_default; rows], &field.ty)?, None, &field.ty, Fitting::Exact)
}

fn value(array: &ArrayRef, from: Option<&Type>, to: &Type, fitting: Fitting) -> Result<ArrayRef> {
    let child = |index: usize| from.and_then(|from| from.children().get(index)).map(|field| &field.ty);
    let item = |array: &ArrayRef, index: usize, field: &Field, is_required: bool| {
        required(value(array, child(index), &field.ty, fitting)?, is_required, None)
            .map_err(|error| error.within(&field.name))
    };
    match (array.data_type(), to) {
        (DataType::Null, _) => Ok(new_null_array(&data_type(to), array.len())),
        (DataType::Dictionary(_, values), _) => value(&cast(array, values)?, from, to, fitting),
        (DataType::LargeList(item) | DataType::FixedSizeList(item, _), _) => {
            value(&cast(array, &DataType::List(item.clone()))?, from, to, fitting)
        }
        (DataType::Struct(names), Type::Struct(fields)) if from != Some(&Type::Variant) => {
            let all = array.as_struct();
            let given = Given {
                names,
                arrays: all.columns(),
                types: from.map(Type::children),
                rows: all.len(),
                valid: all.nulls(),
            };
            let members = given.members(fields, fitting)?;
            Ok(Arc::new(StructArray::try_new(fields.iter().map(arrow_field).collect(), members, all.nulls().cloned())?))
        }
        (DataType::List(_), Type::List(element)) => {
            let lists = array.as_list::<i32>();
            let (offsets, items) = own_items(lists.offsets(), lists.nulls(), lists.values())?;
            let items = item(&items, 0, element, element.required)?;
            Ok(Arc::new(ListArray::try_new(Arc::new(arrow_field(element)), offsets, items, lists.nulls().cloned())?))
        }
        (DataType::Map(..), Type::Map(entry)) => {
            let maps = array.as_map();
            let (offsets, pairs) = own_items(maps.offsets(), maps.nulls(), &make_array(maps.entries().to_data()))?;
            let pairs = pairs.as_struct();
            let columns = vec![
                item(pairs.column(0), 0, &entry[0], true)?,
                item(pairs.column(1), 1, &entry[1], entry[1].required)?,
            ];
            let pairs = StructArray::try_new(pair(entry), columns, None)?;
            let field = Arc::new(ArrowField::new("key_value", pairs.data_type().clone(), false));
            Ok(Arc::new(MapArray::try_new(field, offsets, pairs, maps.nulls().cloned(), false)?))
        }
        _ => plain(array, &from.cloned().unwrap_or_else(|| nearest_type(array.data_type())), to, fitting),
    }
}

/// Only the items of the lists that are in the array and not null.
fn own_items(
    offsets: &OffsetBuffer<i32>,
    nulls: Option<&NullBuffer>,
    items: &ArrayRef,
) -> Result<(OffsetBuffer<i32>, ArrayRef)> {
    let span = |list: usize| {
        if nulls.is_some_and(|nulls| nulls.is_null(list)) {
            0..0
        } else {
            offsets[list] as u32..offsets[list + 1] as u32
        }
    };
    let own = OffsetBuffer::<i32>::from_lengths((0..offsets.len() - 1).map(|list| span(list).len()));
    if own[own.len() - 1] as usize == items.len() {
        return Ok((own, items.clone()));
    }
    let indices = arrow::array::UInt32Array::from_iter_values((0..offsets.len() - 1).flat_map(span));
    Ok((own, take(items, &indices, None)?))
}

fn plain(array: &ArrayRef, from: &Type, to: &Type, fitting: Fitting) -> Result<ArrayRef> {
    let (wanted, strictly) = (data_type(to), CastOptions { safe: false, ..CastOptions::default() });
    let is_bytes = |ty: &Type| matches!(ty, Type::Binary | Type::Fixed(_));
    let is_dated = |ty: &Type| matches!(ty, Type::Date | Type::Timestamp { .. });
    let converted = match (from, to) {
        (Type::String, Type::String) => {
            cast_with_options(array, &wanted, &strictly).ok().context(|| "some text is not UTF-8")?
        }
        (Type::Uuid, Type::Uuid) if *array.data_type() == wanted => array.clone(),
        (Type::Uuid, Type::String) if *array.data_type() != wanted => {
            let texts =
                array.as_fixed_size_binary().iter().map(|id| Some(uuid::Uuid::from_slice(id?).ok()?.to_string()));
            Arc::new(texts.collect::<arrow::array::StringArray>())
        }
        (Type::String | Type::Uuid, _) if to.is_ordered() && !is_bytes(to) => {
            parsed(&plain(array, &Type::String, &Type::String, fitting)?, to)?
        }
        (Type::Int | Type::Long, Type::String) if fitting == Fitting::Assignment => cast(array, &wanted)?,
        _ if (is_bytes(from) || *from == Type::String) && is_bytes(to) => {
            let bytes = cast_with_options(array, &DataType::Binary, &strictly)?;
            cast_with_options(&bytes, &wanted, &strictly)
                .ok()
                .context(|| format!("a value has not the length of a {to}"))?
        }
        _ if *array.data_type() == wanted && from.is_ordered() => array.clone(),
        _ if (from.is_number() && to.is_number())
            || (is_dated(from) && is_dated(to))
            || (from, to) == (&Type::Time, &Type::Time) =>
        {
            convert(array, to, &wanted, fitting)?
        }
        _ => return Err(Error::new(format!("it is a {to}, and is given a {from}; cast it"))),
    };
    if let Type::Decimal { precision, .. } = to {
        let unscaled = converted.as_primitive::<Decimal128Type>();
        let too_large = unscaled
            .iter()
            .position(|value| value.is_some_and(|value| value.unsigned_abs() >= 10u128.pow((*precision).into())));
        too_large.map_or(Ok(()), |row| Err(misfit(array, row, to)))?;
    }
    Ok(converted)
}

/// A value fits if it comes back as itself.
fn convert(array: &ArrayRef, to: &Type, wanted: &DataType, fitting: Fitting) -> Result<ArrayRef> {
    let converted = cast(array, wanted)?;
    let lost = if to.is_float() && fitting == Fitting::Assignment {
        let [before, after] = [cast(array, &DataType::Float64)?, cast(&converted, &DataType::Float64)?];
        let mut pairs = before.as_primitive::<Float64Type>().iter().zip(after.as_primitive::<Float64Type>());
        pairs.position(|(before, after)| before.map(f64::is_finite) != after.map(f64::is_finite))
    } else {
        let differs = distinct(array, &cast(&converted, array.data_type())?)?;
        let is_nan = |row: usize| {
            cast(&converted.slice(row, 1), &DataType::Float64)
                .is_ok_and(|it| it.is_valid(0) && it.as_primitive::<Float64Type>().value(0).is_nan())
        };
        differs.values().set_indices().find(|row| !(to.is_float() && is_nan(*row)))
    };
    lost.map_or(Ok(converted), |row| Err(misfit(array, row, to)))
}

fn parsed(texts: &ArrayRef, to: &Type) -> Result<ArrayRef> {
    let parse = |(row, text): (usize, Option<&str>)| {
        text.map_or(Ok(Value::Null), |text| Value::try_parse(text, to).ok_or_else(|| misfit(texts, row, to)))
    };
    let values: Vec<Value> = texts.as_string::<i32>().iter().enumerate().map(parse).collect::<Result<_>>()?;
    if *to != Type::Uuid {
        return Value::to_array(&values.iter().collect::<Vec<_>>(), to);
    }
    let bytes = |value: &Value| {
        if let Value::Text(text) = value { uuid::Uuid::try_parse(text).ok().map(uuid::Uuid::into_bytes) } else { None }
    };
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(values.iter().map(bytes), 16)?))
}

fn misfit(array: &ArrayRef, row: usize, to: &Type) -> Error {
    let shown = plain_column(&array.slice(row, 1))
        .map(|(value, ty)| Value::from_array(&value, 0, &ty).shortened().to_text(&ty));
    Error::new(format!("the value `{}` does not fit a {to}", shown.unwrap_or_default())).about(Subject::Value)
}
