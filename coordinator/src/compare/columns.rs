//! The columns of a comparison: its key, the others, and those in which the rows that differ are written.

use std::collections::HashSet;

use icegauge_common::changes::ColumnChange;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::schema::{Column, ColumnName, Field, FieldId, Schema, Type};
use icegauge_common::{Context, Error, Result};
use icegauge_measure::compare::{NEW, OLD, Operand, Tolerance};
use icegauge_scan::plan::Opened;

use super::alignment::{Aligner, Choice, Matched, counterparts, needs_conversion};
use crate::bind::Redaction;

/// The last column of the rows that differ.
const CHANGE: &str = "_change";

/// What a user asks of a comparison.
pub(crate) struct Wishes<'a> {
    /// `None` for the identifier fields.
    pub key: Option<Vec<ColumnName>>,
    /// Empty for all.
    pub columns: Vec<ColumnName>,
    pub ignore: Vec<ColumnName>,
    pub tolerance: Option<&'a str>,
    /// How the user spelled one of these, for errors.
    pub spelled: fn(&str) -> String,
}

pub(super) struct Columns {
    /// Those of the key come first. With no key, rows are compared as bags.
    pub names: Vec<String>,
    pub operands: [Vec<Operand>; 2],
    pub key_columns: usize,
    pub schema: Vec<ColumnChange>,
}

/// The two tables, as far as their columns go.
pub(super) struct Schemas<'a> {
    tables: [&'a Opened; 2],
    by_id: bool,
    /// The new side's, and what it comes to by name on the old side.
    redactions: [Redaction; 2],
}

/// The columns of the rows that differ, and the field that each side reads for each.
pub(super) struct Written {
    pub fields: Vec<Field>,
    pub sides: [Vec<Option<Field>>; 2],
}

impl<'a> Schemas<'a> {
    pub(super) fn new(tables: [&'a Opened; 2], by_id: bool, redaction: &Redaction) -> Self {
        Self { tables, by_id, redactions: [redaction.in_other(&tables[OLD].schema), redaction.clone()] }
    }

    pub(super) fn columns(&self, wishes: &Wishes) -> Result<Columns> {
        let tolerance = wishes.tolerance.map(Tolerance::parse).transpose().context(|| (wishes.spelled)("tolerance"))?;
        let mut columns =
            Columns { names: Vec::new(), operands: Default::default(), key_columns: 0, schema: Vec::new() };
        let key = match &wishes.key {
            Some(names) => self.key(names).context(|| (wishes.spelled)("key"))?,
            None => self.identifier_key(),
        };
        if key.is_empty() && tolerance.is_some() {
            let [tolerance, key] = ["tolerance", "key"].map(wishes.spelled);
            return Err(Error::new(format!("{tolerance} needs a key by which to pair rows; give {key}")));
        }
        let whole_keys: HashSet<FieldId> =
            key.iter().filter(|(sides, _)| sides[NEW].path.is_empty()).map(|(sides, _)| sides[NEW].root.id).collect();
        columns.key_columns = key.len();
        key.into_iter().for_each(|(sides, common)| self.add(&mut columns, sides, common, None));
        let choice = self.choice(wishes)?;
        let mut aligner = Aligner::new(self.by_id, &choice);
        for Matched { sides, common } in aligner.fields(self.fields(), None) {
            if !whole_keys.contains(&sides[NEW].id) {
                self.add(&mut columns, sides.map(ColumnRef::top_level), common, tolerance.as_ref());
            }
        }
        if columns.names.is_empty() {
            let [old, new] = self.tables.map(|table| &table.name);
            return Err(Error::new(format!("{old} and {new} have no column in common that can be compared")));
        }
        Ok(Columns { schema: aligner.changes, ..columns })
    }

    /// Every column of either side that is not redacted, whether it is compared or not, and then `_change`.
    pub(super) fn written(&self) -> Written {
        let (mut written, choice) = (Written { fields: Vec::new(), sides: Default::default() }, Choice::default());
        let mut taken = HashSet::from([CHANGE.to_owned()]);
        let mut add = |mut name: String, ty: &Type, sides: [Option<&Field>; 2]| {
            while !taken.insert(name.clone()) {
                name.push('_');
            }
            written.fields.push(Field::optional(0, name, ty.clone()));
            written.sides.iter_mut().zip(sides).for_each(|(side, field)| side.push(field.cloned()));
        };
        for pair in counterparts(self.fields(), self.by_id).into_iter().filter(|pair| !self.is_redacted(*pair)) {
            let both = pair[OLD].zip(pair[NEW]);
            match both.and_then(|(old, new)| Aligner::new(self.by_id, &choice).field([old, new], "", false)) {
                Some(Matched { sides, common }) => add(sides[NEW].name.clone(), &common, sides.each_ref().map(Some)),
                None => {
                    pair[NEW].inspect(|new| add(new.name.clone(), &new.ty, [None, Some(new)]));
                    pair[OLD].inspect(|old| add(old.name.clone(), &old.ty, [Some(old), None]));
                }
            }
        }
        written.fields.push(Field::optional(0, CHANGE, Type::String));
        written
    }

    /// For each of these fields of the new side, the old side's, if that has all of it.
    pub(super) fn old_counterparts(&self, fields: &[Field]) -> Vec<Option<Field>> {
        let choice = Choice::default();
        let pairs = counterparts([self.fields()[OLD], fields], self.by_id);
        let whole = |pair: &[Option<&Field>; 2]| {
            let (old, new) = pair[OLD].zip(pair[NEW])?;
            let [old, matched] = Aligner::new(self.by_id, &choice).field([old, new], "", false)?.sides;
            (matched == *new).then_some(old)
        };
        pairs[..fields.len()].iter().map(whole).collect()
    }

    fn fields(&self) -> [&'a [Field]; 2] {
        self.tables.map(|table| table.schema.fields.as_slice())
    }

    fn is_redacted(&self, pair: [Option<&Field>; 2]) -> bool {
        self.redactions[OLD].touches(pair[OLD])
            || self.redactions[NEW].touches(pair[NEW].into_iter().chain(pair[OLD].filter(|_| self.by_id)))
    }

    fn add(&self, columns: &mut Columns, sides: [ColumnRef; 2], common: Type, tolerance: Option<&Tolerance>) {
        let is_redacted = self.is_redacted(sides.each_ref().map(|column| Some(&column.root)));
        let margin = tolerance.and_then(|tolerance| tolerance.margin(&common));
        let converted = needs_conversion(sides[OLD].ty(), sides[NEW].ty()).then_some(common);
        columns.names.push(sides[NEW].column().name());
        for (operands, column) in columns.operands.iter_mut().zip(sides) {
            operands.push(Operand { column, converted: converted.clone(), margin: margin.clone(), is_redacted });
        }
    }

    /// A name may be that of either side. In one table, a field is found on the other side by its id.
    fn find(&self, name: &ColumnName) -> Result<[Option<Column<'a>>; 2]> {
        let schemas: [&'a Schema; 2] = self.tables.map(|table| &table.schema);
        let [old, new] = schemas.map(|schema| schema.find(name));
        let found = match (old, new) {
            (Err(_), Err(error)) => return Err(error),
            (old, new) => [old.ok(), new.ok()],
        };
        let id = found.iter().rev().flatten().next().map(|column| column.field().id).filter(|_| self.by_id);
        Ok(id.map_or(found, |id| schemas.map(|schema| schema.by_id(id))))
    }

    fn choice(&self, wishes: &Wishes) -> Result<Choice> {
        let find = |option: &str, name: &ColumnName| {
            let found = self.find(name).context(|| (wishes.spelled)(option))?;
            let is_item = |column: &Column| column.0.iter().rev().nth(1).is_some_and(|above| above.ty.is_repeated());
            if found.iter().flatten().any(is_item) {
                let option = (wishes.spelled)(option);
                return Err(Error::new(format!("{option}: `{name}` is part of a list or a map; name all of that")));
            }
            Ok(found)
        };
        let mut choice = Choice::default();
        for name in &wishes.ignore {
            for (ids, column) in choice.ignored.iter_mut().zip(find("ignore", name)?) {
                ids.extend(column.map(|column| column.field().id));
            }
        }
        for name in &wishes.columns {
            for (ids, column) in choice.named.get_or_insert_default().iter_mut().zip(find("columns", name)?) {
                let maps = column.iter().flat_map(|column| &column.0).filter(|field| matches!(field.ty, Type::Map(_)));
                let keys: Vec<Column> = maps.map(|map| Column(vec![&map.ty.children()[0]])).collect();
                ids.extend(column.into_iter().chain(keys).flat_map(Column::with_descendants).flat_map(|it| it.ids()));
            }
        }
        Ok(choice)
    }

    /// Those of the new side, or else of the old one, if both sides have them all.
    fn identifier_key(&self) -> Vec<([ColumnRef; 2], Type)> {
        let key = |table: &&Opened| {
            let name = |id: &FieldId| table.schema.by_id(*id).map(|column| ColumnName::Parts(column.parts()));
            let names: Vec<ColumnName> =
                table.table.metadata.identifier_field_ids.iter().map(name).collect::<Option<_>>()?;
            self.key(&names).ok().filter(|key| !key.is_empty())
        };
        self.tables.iter().rev().find_map(key).unwrap_or_default()
    }

    fn key(&self, names: &[ColumnName]) -> Result<Vec<([ColumnRef; 2], Type)>> {
        let (choice, mut key) = (Choice::default(), Vec::new());
        for name in names {
            let [old, new] = self.find(name)?;
            let lacks = |side: usize, word: &str| {
                format!("the {word} side, {}, has no column `{name}`", self.tables[side].name)
            };
            let (old, new) = (old.context(|| lacks(OLD, "old"))?, new.context(|| lacks(NEW, "new"))?);
            if old.is_element() || new.is_element() {
                return Err(Error::new(format!(
                    "`{name}` lies in a list or a map, and a key has one value for each row"
                )));
            }
            let matched = Aligner::new(self.by_id, &choice).field([old.field(), new.field()], "", false);
            let Matched { sides, common } = matched.context(|| {
                format!(
                    "`{name}` is a {} on the old side and a {} on the new, which cannot be compared",
                    old.ty(),
                    new.ty()
                )
            })?;
            let below = |column: &Column, leaf: &Field| {
                ColumnRef::new(&Column(column.0[..column.0.len() - 1].iter().copied().chain([leaf]).collect()))
            };
            let part = ([below(&old, &sides[OLD]), below(&new, &sides[NEW])], common);
            if !key.contains(&part) {
                key.push(part);
            }
        }
        Ok(key)
    }
}
