//! Which stored column, if any, each of the table's fields is.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use icegauge_common::schema::{Field, FieldId, MappedField, Type};
use icegauge_common::value::Value;
use icegauge_common::{Error, Result};

/// The values of the columns that a file is partitioned by.
type Constants = [(FieldId, Value)];

/// A field as a file has it.
#[derive(Clone, Debug)]
pub(super) struct Node {
    name: String,
    /// The id that the file gives it, and else the one that the name mapping does.
    own_id: Option<FieldId>,
    mapped_id: Option<FieldId>,
    /// A struct's members, a list's element, or a map's key and value.
    pub children: Vec<Node>,
    pub is_struct: bool,
    /// The format's numbers for the columns that store it.
    leaves: Range<usize>,
}

pub(super) struct Layout {
    columns: Vec<Node>,
    index: SiblingIndex,
    /// The file has no field ids, and the table has no name mapping.
    pub is_by_name: bool,
}

/// Finds a field among its siblings, by id or else by name.
#[derive(Default)]
struct SiblingIndex {
    by_id: HashMap<FieldId, usize>,
    by_name: HashMap<String, usize>,
    by_lowercase_name: HashMap<String, usize>,
}

/// A top-level field, and how to get it from one file.
#[derive(Clone, Debug)]
pub(super) struct Projected {
    pub field: Field,
    pub origin: Origin,
    /// The format's numbers for all of the stored column, whether they are needed or not.
    pub all_leaves: Range<usize>,
}

#[derive(Clone, Debug)]
pub(super) enum Origin {
    Constant(Value),
    Read {
        /// The stored field's index among its siblings, and its name.
        index: usize,
        name: String,
        /// One for each child of the table's field.
        children: Vec<Origin>,
        /// The stored columns that are needed for it, beyond those of `children`.
        leaves: Range<usize>,
    },
}

impl Node {
    pub(super) fn new(
        name: String,
        id: Option<FieldId>,
        children: Vec<Self>,
        is_struct: bool,
        leaves: Range<usize>,
    ) -> Self {
        Self { name, own_id: id, mapped_id: None, children, is_struct, leaves }
    }

    /// Those of a plain file are some other table's.
    pub(super) fn forget_ids(&mut self) {
        self.own_id = None;
        self.children.iter_mut().for_each(Self::forget_ids);
    }

    fn id(&self) -> Option<FieldId> {
        self.own_id.or(self.mapped_id)
    }

    fn lacks_an_id(&self) -> bool {
        self.id().is_none() || self.children.iter().any(Self::lacks_an_id)
    }
}

impl SiblingIndex {
    /// The first of equals wins, and a file's own id wins over a mapped one.
    fn new(nodes: &[Node], is_by_name: bool) -> Self {
        let last_first = || nodes.iter().enumerate().rev();
        if is_by_name {
            return Self {
                by_name: last_first().map(|(index, node)| (node.name.clone(), index)).collect(),
                by_lowercase_name: last_first().map(|(index, node)| (node.name.to_lowercase(), index)).collect(),
                ..Self::default()
            };
        }
        let mapped = last_first().filter_map(|(index, node)| Some((node.mapped_id?, index)));
        let own = last_first().filter_map(|(index, node)| Some((node.own_id?, index)));
        Self { by_id: mapped.chain(own).collect(), ..Self::default() }
    }

    fn find(&self, field: &Field) -> Option<usize> {
        let by_name =
            || self.by_name.get(&field.name).or_else(|| self.by_lowercase_name.get(&field.name.to_lowercase()));
        self.by_id.get(&field.id).or_else(by_name).copied()
    }
}

impl Layout {
    pub(super) fn new(mut columns: Vec<Node>, mapping: Option<&[MappedField]>) -> Self {
        let is_by_name = mapping.is_none() && columns.iter().all(|column| column.own_id.is_none());
        apply_mapping(&mut columns, true, mapping.unwrap_or_default());
        Self { index: SiblingIndex::new(&columns, is_by_name), columns, is_by_name }
    }

    pub(super) fn project(&self, field: &Field, constants: &Constants) -> Result<Projected> {
        let origin = self.origin(field, &self.columns, self.index.find(field), constants)?;
        let all_leaves = origin.index().map_or(0..0, |index| self.columns[index].leaves.clone());
        Ok(Projected { field: field.clone(), origin, all_leaves })
    }

    /// The first of `fields` that is null only for want of a stored field, while a stored field beside it has a name
    /// that the mapping does not know. It gives both names.
    pub(super) fn unmatched(&self, fields: &[Field], constants: &Constants) -> Option<(String, String)> {
        unmatched(fields, &self.columns, false, constants)
    }

    /// As the spec has it, a field's values are the first of these: a stored field with its id, its partition value,
    /// a stored field that is found by name, its initial default, and null.
    fn origin(&self, field: &Field, nodes: &[Node], index: Option<usize>, constants: &Constants) -> Result<Origin> {
        let constant = constants.iter().find(|(id, _)| *id == field.id).map(|(_, value)| value);
        let stored = index.and_then(|index| Some((index, nodes.get(index)?)));
        let stored =
            stored.filter(|(_, node)| field.ty != Type::Unknown && (constant.is_none() || node.own_id.is_some()));
        let Some((index, node)) = stored else {
            if constant.is_none() && field.required && field.initial_default.is_null() {
                return Err(Error::new(format!("it lacks the required field `{}` (id {})", field.name, field.id)));
            }
            return Ok(Origin::Constant(constant.unwrap_or(&field.initial_default).clone()));
        };
        let members = matches!(field.ty, Type::Struct(_)).then(|| SiblingIndex::new(&node.children, self.is_by_name));
        let children = field.ty.children().iter().enumerate().map(|(position, child)| {
            let index = members.as_ref().map_or(Some(position), |members| members.find(child));
            self.origin(child, &node.children, index, constants)
        });
        let children: Vec<Origin> = children.collect::<Result<_>>()?;
        // Whether a struct is null is told by any one member.
        let leaves = match node.children.first() {
            _ if children.iter().any(|child| child.index().is_some()) => 0..0,
            Some(first) if members.is_some() => first.leaves.clone(),
            _ => node.leaves.clone(),
        };
        Ok(Origin::Read { index, name: node.name.clone(), children, leaves })
    }
}

impl Projected {
    /// The stored column's index among the file's top-level fields.
    pub(super) fn index(&self) -> usize {
        self.origin.index().expect("formats are only asked for stored columns")
    }

    pub(super) fn is_stored(&self) -> bool {
        self.origin.index().is_some()
    }

    /// What an error calls it.
    pub(super) fn label(&self) -> String {
        format!("field `{}`", self.field.name)
    }
}

impl Origin {
    /// Of a stored field, among its siblings.
    pub(super) fn index(&self) -> Option<usize> {
        if let Self::Read { index, .. } = self { Some(*index) } else { None }
    }

    pub(super) fn children(&self) -> &[Self] {
        if let Self::Read { children, .. } = self { children } else { &[] }
    }

    pub(super) fn leaves(&self) -> Vec<usize> {
        let Self::Read { children, leaves, .. } = self else { return Vec::new() };
        leaves.clone().chain(children.iter().flat_map(Self::leaves)).collect()
    }
}

/// Gives ids to the fields that have none. Formats name an element, a key and a value as they like, so those go by
/// their position.
fn apply_mapping(nodes: &mut [Node], are_named: bool, mapping: &[MappedField]) {
    if mapping.is_empty() || !nodes.iter().any(Node::lacks_an_id) {
        return;
    }
    let by_id: HashMap<FieldId, &MappedField> = mapping.iter().rev().filter_map(|it| Some((it.id?, it))).collect();
    let by_name: HashMap<&str, &MappedField> =
        mapping.iter().rev().flat_map(|it| it.names.iter().map(move |name| (name.as_str(), it))).collect();
    let roles: &[&str] = if nodes.len() == 1 { &["element"] } else { &["key", "value"] };
    for (index, node) in nodes.iter_mut().enumerate() {
        let name = if are_named { node.name.as_str() } else { roles.get(index).copied().unwrap_or_default() };
        if let Some(mapped) = node.own_id.and_then(|id| by_id.get(&id)).or_else(|| by_name.get(name)).copied() {
            node.mapped_id = mapped.id.filter(|_| node.own_id.is_none());
            apply_mapping(&mut node.children, node.is_struct, &mapped.fields);
        }
    }
}

fn unmatched(fields: &[Field], nodes: &[Node], by_position: bool, constants: &Constants) -> Option<(String, String)> {
    if !nodes.iter().any(Node::lacks_an_id) {
        return None;
    }
    let siblings = SiblingIndex::new(nodes, false);
    // A stored field that has the name of a field that was found is an older copy of that one, and explains no null.
    let found: HashSet<&str> =
        fields.iter().filter(|field| siblings.find(field).is_some()).map(|field| field.name.as_str()).collect();
    let unmapped = nodes.iter().filter(|node| node.id().is_none()).map(|node| node.name.as_str());
    let unknown: Vec<&str> = unmapped.filter(|name| !found.contains(name)).collect();
    fields.iter().enumerate().find_map(|(position, field)| {
        let index = if by_position { Some(position) } else { siblings.find(field) };
        if let Some(node) = index.and_then(|index| nodes.get(index)) {
            let (below, stored) = unmatched(field.ty.children(), &node.children, field.ty.is_repeated(), constants)?;
            return Some((format!("{}.{below}", field.name), stored));
        }
        let has_values = constants.iter().any(|(id, _)| *id == field.id) || !field.initial_default.is_null();
        if has_values || field.ty == Type::Unknown {
            return None;
        }
        let alike = unknown.iter().find(|name| name.eq_ignore_ascii_case(&field.name));
        Some((field.name.clone(), alike.or(unknown.first())?.to_string()))
    })
}
