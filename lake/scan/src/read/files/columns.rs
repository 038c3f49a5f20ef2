//! The columns of many files as those of one table. They are matched by their exact names.

use std::collections::{HashMap, HashSet};

use icegauge_common::encoding::fingerprint;
use icegauge_common::schema::{Field, FieldId, Schema, Type};
use icegauge_common::{Error, Result};
use icegauge_table::manifest::Format;

use crate::read::Description;
use crate::read::text::{Seen, common_type};

/// Of each kind. A folder of odd files would give one for each.
const MOST_REMARKS: usize = 5;

#[derive(Default)]
pub(super) struct Columns {
    all: Vec<Column>,
    by_name: HashMap<String, usize>,
    first_file: Option<String>,
    is_text: bool,
    is_csv: bool,
    remarks: Vec<String>,
}

struct Column {
    field: Field,
    /// The first file that gave it its type, the first that lacks it, and the first in which it has text.
    typed_by: String,
    lacking: Option<String>,
    text_in: String,
    seen: Seen,
}

impl Columns {
    pub(super) fn add(&mut self, file: &str, format: Format, description: &Description) -> Result<()> {
        (self.is_text, self.is_csv) = (description.text.is_some(), format == Format::Csv);
        // JSON leaves out what is null.
        let has_all_columns = format != Format::JsonLines;
        let first_file = self.first_file.clone().filter(|_| has_all_columns);
        if let Some(first) = &first_file
            && !description.fields.iter().any(|field| self.by_name.contains_key(&field.name))
        {
            return Err(Error::new(format!("it has no column in common with {first}, so they are not one table")));
        }
        let mut present = HashSet::new();
        for (position, field) in description.fields.iter().enumerate() {
            let index = self.by_name.get(&field.name).copied().unwrap_or_else(|| self.start(field, file, &first_file));
            if !present.insert(index) {
                return Err(Error::new(format!("it has two columns named `{}`", field.name)));
            }
            let column = &mut self.all[index];
            if column.field.ty != field.ty {
                let (ours, theirs) = (&field.ty, &column.field.ty);
                let wider = widest(theirs, ours, self.is_text).ok_or_else(|| {
                    let other = &column.typed_by;
                    Error::new(format!("its `{}` ({ours}) does not fit that of {other} ({theirs})", field.name))
                })?;
                if wider != column.field.ty {
                    (column.field.ty, column.typed_by) = (wider, file.to_owned());
                }
            }
            if let Some(seen) = description.seen.get(position) {
                if seen.has_text() && !column.seen.has_text() {
                    file.clone_into(&mut column.text_in);
                }
                column.seen.absorb(seen, 0);
            }
        }
        for (_, column) in self.all.iter_mut().enumerate().filter(|(at, _)| has_all_columns && !present.contains(at)) {
            column.lacking.get_or_insert_with(|| file.to_owned());
        }
        let room = MOST_REMARKS.saturating_sub(self.remarks.len());
        self.remarks.extend(description.remarks.iter().take(room).map(|remark| format!("{file}: {remark}")));
        self.first_file.get_or_insert_with(|| file.to_owned());
        Ok(())
    }

    fn start(&mut self, field: &Field, file: &str, lacking: &Option<String>) -> usize {
        self.by_name.insert(field.name.clone(), self.all.len());
        self.all.push(Column {
            field: field.clone(),
            typed_by: file.to_owned(),
            lacking: lacking.clone(),
            text_in: file.to_owned(),
            seen: Seen::default(),
        });
        self.all.len() - 1
    }

    /// With what is odd about them. A column that `read_as` has takes its type from there.
    pub(super) fn finish(self, read_as: Option<&Schema>) -> (Vec<Field>, Vec<String>) {
        let given = read_as.map_or(&[][..], |schema| &schema.fields);
        let lacking = self.all.iter().filter_map(|Column { field, lacking, .. }| {
            Some(format!("{}: it lacks the column `{}`, which is read as null there", lacking.as_ref()?, field.name))
        });
        let inferred = self.all.iter().filter(|column| namesake(given, &column.field.name).is_none());
        let surprises = inferred.filter_map(|Column { field, text_in, seen, .. }| {
            Some(format!("{text_in}: `{}` is read as text, since {}", field.name, seen.surprise(self.is_csv)?))
        });
        let remarks = self.remarks.into_iter().chain(lacking.take(MOST_REMARKS)).chain(surprises.take(MOST_REMARKS));
        let remarks = remarks.collect();
        let mut fields: Vec<Field> = self.all.into_iter().map(|column| column.field).collect();
        if self.is_text {
            settle(&mut fields, given);
        }
        (fields, remarks)
    }
}

/// The field of this name, or else the only one that differs from it in case alone.
pub(super) fn namesake<'a>(fields: &'a [Field], name: &str) -> Option<&'a Field> {
    fields.iter().find(|field| field.name == name).or_else(|| {
        let mut alike = fields.iter().filter(|field| field.name.eq_ignore_ascii_case(name));
        alike.next().filter(|_| alike.next().is_none())
    })
}

/// Gives the fields of text their final types: those of their namesakes, and text where no value told.
fn settle(fields: &mut [Field], given: &[Field]) {
    for field in fields {
        let is_readable = |ty: &&Type| !matches!(ty, Type::Variant | Type::Spatial(_) | Type::Unknown);
        let theirs = namesake(given, &field.name).map(|theirs| &theirs.ty).filter(is_readable);
        match (&mut field.ty, theirs) {
            // A member that the other table lacks must not go unseen.
            (Type::Struct(members), Some(Type::Struct(theirs))) => {
                settle(members, theirs);
                let lacking: Vec<_> = theirs.iter().filter(|it| namesake(members, &it.name).is_none()).collect();
                members.extend(lacking.into_iter().cloned());
            }
            (Type::List(element), Some(Type::List(theirs))) => {
                settle(std::slice::from_mut(element), std::slice::from_ref(theirs));
            }
            (Type::Struct(members), Some(Type::Map(theirs))) => {
                let mut entry = theirs.clone();
                if let Some(value) = members.iter().try_fold(Type::Unknown, |all, it| widest(&all, &it.ty, true)) {
                    entry[1].ty = value;
                    settle(&mut entry[1..], &theirs[1..]);
                }
                field.ty = Type::Map(entry);
            }
            (ty, Some(theirs)) => *ty = theirs.clone(),
            (ty @ Type::Unknown, None) => *ty = Type::String,
            (Type::Struct(members), None) if members.is_empty() => {
                let entry = ["key", "value"].map(|name| Field::optional(0, name, Type::String));
                field.ty = Type::Map(Box::new(entry));
            }
            (ty, None) => settle(children(ty), &[]),
        }
    }
}

fn children(ty: &mut Type) -> &mut [Field] {
    match ty {
        Type::Struct(fields) => fields,
        Type::List(element) => std::slice::from_mut(element),
        Type::Map(entry) => entry.as_mut_slice(),
        _ => &mut [],
    }
}

/// The type as which both can be read without loss. Any plain value of a text file can be read as text.
fn widest(a: &Type, b: &Type, is_text: bool) -> Option<Type> {
    let is_nested = |ty: &Type| matches!(ty, Type::Struct(_)) || ty.is_repeated();
    Some(match (a, b) {
        (Type::Unknown, other) | (other, Type::Unknown) => other.clone(),
        (Type::Struct(ours), Type::Struct(theirs)) => {
            let mut all = ours.clone();
            for member in theirs {
                match all.iter_mut().find(|known| known.name == member.name) {
                    Some(known) => known.ty = widest(&known.ty, &member.ty, is_text)?,
                    None => all.push(member.clone()),
                }
            }
            Type::Struct(all)
        }
        (Type::List(_), Type::List(_)) | (Type::Map(_), Type::Map(_)) => {
            let mut wider = a.clone();
            for (ours, theirs) in children(&mut wider).iter_mut().zip(b.children()) {
                ours.ty = widest(&ours.ty, &theirs.ty, is_text)?;
            }
            wider
        }
        _ if is_nested(a) || is_nested(b) => return None,
        _ if is_text || a == b => common_type(a, b),
        (Type::Int | Type::Long, Type::Int | Type::Long) => Type::Long,
        _ if a.is_float() && b.is_float() => Type::Double,
        (Type::Decimal { precision, scale }, Type::Decimal { precision: other_precision, scale: other_scale }) => {
            let whole = (precision - scale).max(other_precision - other_scale);
            let scale = *scale.max(other_scale);
            Type::Decimal { precision: (whole + scale).min(38), scale }
        }
        (Type::Timestamp { zoned, .. }, Type::Timestamp { zoned: other, .. }) if zoned == other => common_type(a, b),
        _ => return None,
    })
}

/// A field's id follows from its name, so that it has the same one in every run, whatever the other columns are.
pub(super) fn number(fields: &mut [Field]) {
    number_below(fields, 0, &mut HashSet::new());
}

fn number_below(fields: &mut [Field], parent: FieldId, taken: &mut HashSet<FieldId>) {
    for field in fields {
        let mut id = (fingerprint(&(parent, &field.name)) % 1_000_000_000) as FieldId + 1;
        while !taken.insert(id) {
            id += 1;
        }
        *field = Field::optional(id, std::mem::take(&mut field.name), std::mem::replace(&mut field.ty, Type::Unknown));
        number_below(children(&mut field.ty), id, taken);
    }
}
