//! Which fields of two schemas are the same column, and in which type their values are compared.

use std::collections::{HashMap, HashSet};

use icegauge_common::changes::{ColumnChange, ColumnChangeKind};
use icegauge_common::schema::{Field, FieldId, Type};
use icegauge_measure::compare::{NEW, OLD};
use itertools::Itertools;

/// A field on each side, or on one alone.
pub(super) type Counterparts<'a> = [Option<&'a Field>; 2];

/// A column that both sides have. Its structs hold only the members that can be compared, under the new side's names.
pub(super) struct Matched {
    pub sides: [Field; 2],
    /// It holds the values of both.
    pub common: Type,
}

/// The fields that take part, by their ids on each side.
#[derive(Default)]
pub(super) struct Choice {
    /// With all that lies above and below them. `None` for all.
    pub named: Option<[HashSet<FieldId>; 2]>,
    pub ignored: [HashSet<FieldId>; 2],
}

pub(super) struct Aligner<'a> {
    /// Whether the schemas are of one table, in which a field keeps its id when it is renamed.
    by_id: bool,
    choice: &'a Choice,
    pub changes: Vec<ColumnChange>,
}

/// The new side's fields in their order, and then those that only the old side has. A name may differ in case, where
/// that leaves no doubt.
pub(super) fn counterparts<'a>([old, new]: [&'a [Field]; 2], by_id: bool) -> Vec<Counterparts<'a>> {
    let exact = |field: &Field| if by_id { field.id.to_string() } else { field.name.clone() };
    let mut left: HashMap<String, &Field> = old.iter().map(|field| (exact(field), field)).collect();
    let mut pairs: Vec<Counterparts> = new.iter().map(|field| [left.remove(&exact(field)), Some(field)]).collect();
    if !by_id {
        let folded = left.values().copied().into_group_map_by(|field| field.name.to_lowercase());
        for pair in pairs.iter_mut().filter(|pair| pair[OLD].is_none()) {
            if let Some([only]) = pair[NEW].and_then(|new| folded.get(&new.name.to_lowercase())).map(Vec::as_slice) {
                pair[OLD] = left.remove(&only.name);
            }
        }
    }
    pairs.extend(old.iter().filter(|field| left.contains_key(&exact(field))).map(|field| [Some(field), None]));
    pairs
}

impl Choice {
    fn includes(&self, pair: Counterparts) -> bool {
        let is_in = |ids: &[HashSet<FieldId>; 2]| {
            pair.iter().zip(ids).any(|(field, ids)| field.is_some_and(|field| ids.contains(&field.id)))
        };
        self.named.as_ref().is_none_or(is_in) && !is_in(&self.ignored)
    }
}

impl<'a> Aligner<'a> {
    pub(super) fn new(by_id: bool, choice: &'a Choice) -> Self {
        Self { by_id, choice, changes: Vec::new() }
    }

    /// The columns of two schemas, or the members of two structs of the name `parent`.
    pub(super) fn fields(&mut self, sides: [&[Field]; 2], parent: Option<&str>) -> Vec<Matched> {
        let name = |field: &Field| parent.map_or(field.name.clone(), |parent| format!("{parent}.{}", field.name));
        let (choice, mut all) = (self.choice, Vec::new());
        for pair in counterparts(sides, self.by_id).into_iter().filter(|pair| choice.includes(*pair)) {
            let types = pair.map(|field| field.map(|field| field.ty.to_string()));
            match pair {
                [Some(old), Some(new)] => {
                    let matched = self.field([old, new], &name(new), parent.is_some());
                    if self.by_id && old.name != new.name {
                        let names = [Some(name(old)), Some(name(new))];
                        self.note(&name(new), ColumnChangeKind::Renamed, names, matched.is_some());
                    }
                    all.extend(matched);
                }
                [Some(old), None] => self.note(&name(old), ColumnChangeKind::Dropped, types, false),
                [None, Some(new)] => self.note(&name(new), ColumnChangeKind::Added, types, false),
                [None, None] => {}
            }
        }
        all
    }

    /// `None` if nothing in it can be compared.
    pub(super) fn field(&mut self, [old, new]: [&Field; 2], name: &str, is_nested: bool) -> Option<Matched> {
        let mut item = |index: usize| {
            let sides = [old, new].map(|field| &field.ty.children()[index]);
            self.field(sides, &format!("{name}.{}", sides[NEW].name), true).map(Matched::into_members)
        };
        let [old_type, new_type, common] = match (&old.ty, &new.ty) {
            (Type::List(_), Type::List(_)) => item(0)?.map(|element| Type::List(Box::new(element))),
            (Type::Map(_), Type::Map(_)) => {
                let (keys, values) = item(0).zip(item(1))?;
                std::array::from_fn(|at| Type::Map(Box::new([keys[at].clone(), values[at].clone()])))
            }
            (Type::Struct(old_members), Type::Struct(new_members)) => {
                let members = self.fields([old_members, new_members], Some(name));
                let members: Vec<[Field; 3]> = members.into_iter().map(Matched::into_members).collect();
                if members.is_empty() && !(old_members.is_empty() && new_members.is_empty()) {
                    return None;
                }
                std::array::from_fn(|at| Type::Struct(members.iter().map(|member| member[at].clone()).collect()))
            }
            (a, b) => {
                let common = common_type(a, b).filter(|_| !(is_nested && needs_conversion(a, b)));
                if a != b {
                    let change =
                        if is_promotion(a, b) { ColumnChangeKind::Promoted } else { ColumnChangeKind::Retyped };
                    self.note(name, change, [Some(a.to_string()), Some(b.to_string())], common.is_some());
                }
                [a.clone(), b.clone(), common?]
            }
        };
        Some(Matched { sides: [Field { ty: old_type, ..old.clone() }, Field { ty: new_type, ..new.clone() }], common })
    }

    fn note(&mut self, column: &str, change: ColumnChangeKind, [from, to]: [Option<String>; 2], compared: bool) {
        self.changes.push(ColumnChange { column: column.to_owned(), change, from, to, compared });
    }
}

impl Matched {
    /// As a field of the old type, of the new one and of the common one.
    fn into_members(self) -> [Field; 3] {
        let Self { sides: [old, new], common } = self;
        [Field { name: new.name.clone(), ..old }, new.clone(), Field { ty: common, ..new }]
    }
}

/// Whether equal values of the two types have different digests.
pub(super) fn needs_conversion(a: &Type, b: &Type) -> bool {
    (a.is_number() && b.is_number() && a.is_float() != b.is_float())
        || matches!((a, b), (Type::Uuid, Type::String) | (Type::String, Type::Uuid))
}

/// Whether one is a wider form of the other: Iceberg's promotions, and a finer unit of time.
fn is_promotion(a: &Type, b: &Type) -> bool {
    let widens = |narrow: &Type, wide: &Type| match (narrow, wide) {
        (Type::Unknown, _) | (Type::Int, Type::Long) | (Type::Float, Type::Double) => true,
        (Type::Date, Type::Timestamp { zoned, .. }) => !zoned,
        (Type::Timestamp { zoned: a, .. }, Type::Timestamp { zoned: b, .. }) => a == b,
        (Type::Decimal { scale: a, .. }, Type::Decimal { scale: b, .. }) => a == b,
        _ => false,
    };
    widens(a, b) || widens(b, a)
}

/// Unlike the keys of a lookup, two columns are compared wherever their values can be: the change of type is reported.
fn common_type(a: &Type, b: &Type) -> Option<Type> {
    let is_bytes =
        |ty: &Type| matches!(ty, Type::String | Type::Uuid | Type::Binary | Type::Fixed(_) | Type::Spatial(_));
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Type::Unknown, other) | (other, Type::Unknown) => other.clone(),
        (Type::Date, other @ Type::Timestamp { .. }) | (other @ Type::Timestamp { .. }, Type::Date) => other.clone(),
        (Type::Timestamp { nanos: a, .. }, Type::Timestamp { zoned, nanos: b }) => {
            Type::Timestamp { zoned: *zoned, nanos: *a || *b }
        }
        _ if a.is_number() && b.is_number() && (a.is_float() || b.is_float()) => Type::Double,
        _ => crate::bind::common_type(a, b).or((is_bytes(a) && is_bytes(b)).then_some(Type::Binary))?,
    })
}
