//! A reference to a field that can travel without its schema.

use serde::{Deserialize, Serialize};

use crate::filter::Sql;
use crate::schema::{Column, Field, FieldId, Type};

/// No field of a table has it.
const COMPUTED_ID: FieldId = -2;

/// A field at any depth, or a value that is computed from some.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnRef {
    /// The top-level field, less the struct members that do not lead to this one.
    pub root: Field,
    /// The ids from below `root` down to the field.
    pub path: Vec<FieldId>,
    /// With this, `root` only names the result and gives its type.
    pub computed: Option<Box<Sql>>,
}

impl ColumnRef {
    pub fn new(column: &Column) -> Self {
        fn pruned(path: &[&Field]) -> Field {
            let (field, below) = (path[0], &path[1..]);
            let Some(next) = below.first() else { return field.clone() };
            let ty = match &field.ty {
                Type::Map(entry) if entry[0].id == next.id => Type::Map(Box::new([pruned(below), entry[1].clone()])),
                Type::Map(entry) => Type::Map(Box::new([entry[0].clone(), pruned(below)])),
                Type::List(_) => Type::List(Box::new(pruned(below))),
                _ => Type::Struct(vec![pruned(below)]),
            };
            Field { ty, name: field.name.clone(), initial_default: field.initial_default.clone(), ..*field }
        }
        Self { root: pruned(&column.0), path: column.ids()[1..].to_vec(), computed: None }
    }

    pub fn top_level(root: Field) -> Self {
        Self { root, path: Vec::new(), computed: None }
    }

    pub fn computed(sql: Sql, ty: Type) -> Self {
        Self { root: Field::optional(COMPUTED_ID, &sql.text, ty), path: Vec::new(), computed: Some(Box::new(sql)) }
    }

    /// The top-level fields that must be read for it.
    pub fn roots(&self) -> &[Field] {
        self.computed.as_ref().map_or(std::slice::from_ref(&self.root), |sql| &sql.columns)
    }

    pub fn column(&self) -> Column<'_> {
        let mut fields = vec![&self.root];
        for id in &self.path {
            let children = fields[fields.len() - 1].ty.children();
            fields.extend(children.iter().find(|child| child.id == *id));
        }
        Column(fields)
    }

    pub fn ty(&self) -> &Type {
        if self.path.is_empty() { &self.root.ty } else { self.column().ty() }
    }
}
