//! Getting at the fields below a top-level column.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::take;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::schema::{Field, FieldId, Type};
use icegauge_common::{Context, Result};

use crate::read::{Batch, Values};

/// A batch's columns, with the fields as which they were read.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub fields: &'a [Field],
    pub columns: &'a [Values],
    pub rows: usize,
    /// As in [`Batch::originals`].
    pub originals: &'a [(usize, Values)],
}

/// A field's value for each row, or for each element of the lists and maps that are not null.
#[derive(Clone)]
pub struct Items {
    pub values: Values,
    /// For elements, the row of each.
    pub rows: Option<Arc<[u32]>>,
    /// The stored bytes, of text that is not all UTF-8.
    original: Option<Values>,
}

impl<'a> Frame<'a> {
    /// `fields` are those of the batch's first columns.
    pub fn new(fields: &'a [Field], batch: &'a Batch) -> Self {
        Self { fields, columns: &batch.columns[..fields.len()], rows: batch.rows, originals: &batch.originals }
    }

    pub fn items(&self, column: &ColumnRef) -> Result<Items> {
        let index = find(self.fields, column.root.id).context(|| "a column was not read")?;
        let below = |root: &Values| items_below(&self.fields[index], root, &column.path);
        let original = self.originals.iter().find(|(of, _)| *of == index && *column.ty() == Type::String);
        let original = original.map(|(_, root)| below(root)).transpose()?.map(|items| items.values);
        Ok(Items { original, ..below(&self.columns[index])? })
    }

    /// The columns as [keys](Items::key).
    pub fn values(&self, columns: &[ColumnRef]) -> Result<Vec<Values>> {
        columns.iter().map(|column| Ok(self.items(column)?.key().clone())).collect()
    }

    /// The top-level columns with these ids.
    pub fn pick(&self, wanted: &[Field]) -> Result<Vec<Values>> {
        wanted
            .iter()
            .map(|wanted| Some(self.columns[find(self.fields, wanted.id)?].clone()))
            .collect::<Option<_>>()
            .context(|| "a column was not read")
    }
}

fn items_below(mut field: &Field, root: &Values, path: &[FieldId]) -> Result<Items> {
    let mut items = Items { values: root.clone(), rows: None, original: None };
    for id in path {
        let position = find(field.ty.children(), *id).context(|| "a field was not read")?;
        let parent = items.values.to_array()?;
        items = match &field.ty {
            Type::List(_) => {
                let list = parent.as_list::<i32>();
                elements(list.values(), list.value_offsets(), list.nulls(), items.rows)?
            }
            Type::Map(_) => {
                let map = parent.as_map();
                elements(map.entries().column(position), map.value_offsets(), map.nulls(), items.rows)?
            }
            _ => Items { values: Values::Plain(parent.as_struct().column(position).clone()), ..items },
        };
        field = &field.ty.children()[position];
    }
    Ok(items)
}

impl Items {
    /// A value for each row, which no file holds.
    pub fn computed(values: Values) -> Self {
        Self { values, rows: None, original: None }
    }

    /// The values by which rows are compared. Two texts are one key only if their stored bytes are the same.
    pub fn key(&self) -> &Values {
        self.original.as_ref().unwrap_or(&self.values)
    }

    /// A mask of rows as a mask of these items.
    pub fn spread(&self, mask: &BooleanBuffer) -> BooleanBuffer {
        match &self.rows {
            Some(rows) => BooleanBuffer::collect_bool(rows.len(), |item| mask.value(rows[item] as usize)),
            None => mask.clone(),
        }
    }

    pub fn row(&self, item: usize) -> usize {
        self.rows.as_ref().map_or(item, |rows| rows[item] as usize)
    }
}

fn elements(child: &ArrayRef, offsets: &[i32], nulls: Option<&NullBuffer>, rows: Option<Arc<[u32]>>) -> Result<Items> {
    let lists = || (0..offsets.len() - 1).filter(|list| nulls.is_none_or(|nulls| nulls.is_valid(*list)));
    let span = |list: usize| offsets[list] as u32..offsets[list + 1] as u32;
    let first = offsets[0] as usize;
    let end = offsets[offsets.len() - 1] as usize;
    let mut owners = Vec::with_capacity(end - first);
    for list in lists() {
        owners.extend(std::iter::repeat_n(rows.as_ref().map_or(list as u32, |rows| rows[list]), span(list).len()));
    }
    // Arrow lets a null list cover values.
    let values = if owners.len() == end - first {
        child.slice(first, end - first)
    } else {
        take(child, &UInt32Array::from_iter_values(lists().flat_map(span)), None)?
    };
    Ok(Items { values: Values::Plain(values), rows: Some(owners.into()), original: None })
}

/// Fields are mostly in the order of their ids, and there may be thousands.
fn find(fields: &[Field], id: FieldId) -> Option<usize> {
    let in_order = fields.binary_search_by_key(&id, |field| field.id).ok();
    in_order.or_else(|| fields.iter().position(|field| field.id == id))
}

/// One field for each id, in their order, with all the members that any of its pruned copies has.
pub fn merged<'a>(roots: impl IntoIterator<Item = &'a Field>) -> Vec<Field> {
    let mut copies: Vec<&Field> = roots.into_iter().collect();
    copies.sort_by_key(|copy| copy.id);
    copies.chunk_by(|a, b| a.id == b.id).map(union).collect()
}

fn union(copies: &[&Field]) -> Field {
    let children = || copies.iter().map(|copy| copy.ty.children());
    let child = |index: usize| union(&children().filter_map(|children| children.get(index)).collect::<Vec<_>>());
    let first = copies[0];
    let ty = match &first.ty {
        Type::Struct(_) => {
            let mut members = merged(children().flatten());
            // A whole struct is read as it stands in the schema, which SQL and examples rely on.
            if let Some(whole) = children().find(|children| children.len() == members.len()) {
                let order: HashMap<FieldId, usize> = whole.iter().map(|member| member.id).zip(0..).collect();
                members.sort_by_key(|member| order.get(&member.id).copied());
            }
            Type::Struct(members)
        }
        Type::List(_) => Type::List(Box::new(child(0))),
        Type::Map(_) => Type::Map(Box::new([child(0), child(1)])),
        other => other.clone(),
    };
    Field {
        id: first.id,
        name: first.name.clone(),
        required: first.required,
        ty,
        initial_default: first.initial_default.clone(),
    }
}
