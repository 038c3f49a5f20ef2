//! A table as a statement defines or alters it.

use std::collections::BTreeMap;

use crate::schema::Field;

/// The days without a write after which a partition may be dropped.
pub const LIFECYCLE: &str = "icegauge.lifecycle-days";
/// The entry of `.pyiceberg.yaml` whose storage settings reach the table's files.
pub const CONNECTION: &str = "icegauge.connection";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definition {
    pub columns: Vec<NewColumn>,
    pub partitioning: Vec<PartitionTerm>,
    pub sort: Vec<SortTerm>,
    /// The names of the identifier fields.
    pub primary_key: Vec<String>,
    pub location: Option<String>,
    pub properties: BTreeMap<String, String>,
}

/// The ids of its field mean nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct NewColumn {
    /// The struct that it is added to, if any.
    pub parent: Vec<String>,
    pub field: Field,
    pub comment: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PartitionTerm {
    /// A name, or the path of a struct's member.
    pub column: Vec<String>,
    /// As metadata spells it, such as `identity` or `bucket[16]`.
    pub transform: String,
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SortTerm {
    pub term: PartitionTerm,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Alteration {
    AddColumns {
        columns: Vec<NewColumn>,
        if_absent: bool,
    },
    DropColumns {
        paths: Vec<Vec<String>>,
        if_present: bool,
    },
    RenameColumn {
        path: Vec<String>,
        name: String,
    },
    AddPartitionField(PartitionTerm),
    /// By its term, or else by its name, which is the term's one column.
    DropPartitionField(PartitionTerm),
    DropBranch {
        name: String,
        if_present: bool,
    },
    SetProperties(BTreeMap<String, String>),
    UnsetProperties(Vec<String>),
}

impl From<Field> for NewColumn {
    fn from(field: Field) -> Self {
        Self { parent: Vec::new(), field, comment: None }
    }
}
