//! A comparison of rows: what is asked, and what differs.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::report::{Report, Status, TableInfo, Work};

/// The request's own table is the new side. Its `columns` and `where` narrow both sides, and its `failed_rows` asks for
/// the rows that differ.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Comparison {
    /// The old side's table, if it is another.
    pub table: Option<String>,
    /// A snapshot's id, a branch, a tag or a time. Without it the old side is the other table as it is, or else the
    /// parent of the new side's snapshot.
    pub from: Option<String>,
    /// The same, for the new side.
    pub to: Option<String>,
    /// If it is empty, the identifier fields are the key.
    pub key: Vec<String>,
    /// Whether rows are compared as bags, whatever the identifier fields are.
    pub no_key: bool,
    pub ignore: Vec<String>,
    /// By how much two numbers may differ: an amount, or a percentage.
    pub tolerance: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Changes {
    #[serde(flatten)]
    pub counts: ChangeCounts,
    /// The old side.
    pub from: TableInfo,
    /// Empty where rows were compared as bags.
    pub key: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerance: Option<String>,
    pub schema: Vec<ColumnChange>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub examples: Vec<ChangedRow>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChangeCounts {
    pub same: u64,
    pub added: u64,
    pub removed: u64,
    pub changed: u64,
    /// For each column that differs anywhere, the number of changed rows in which it does. Most first.
    pub columns: Map<String, Json>,
    /// How many keys are shared by several rows of a side.
    pub duplicate_keys: u64,
}

/// How the two schemas differ in one column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnChange {
    pub column: String,
    pub change: ColumnChangeKind,
    /// The column's type on each side, or its name if it was renamed.
    pub from: Option<String>,
    pub to: Option<String>,
    /// Whether its values took part in the comparison.
    pub compared: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnChangeKind {
    Added,
    Dropped,
    Renamed,
    /// One type is a wider form of the other, and so counts as equal to it.
    Promoted,
    Retyped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RowChange {
    Changed,
    Added,
    Removed,
}

/// An example. A changed row has the columns that differ, and any other has its first columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangedRow {
    pub change: RowChange,
    pub key: Map<String, Json>,
    pub before: Option<Map<String, Json>>,
    pub after: Option<Map<String, Json>>,
    /// The columns that would have been among those, but for redaction.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub redacted: Vec<String>,
}

/// What `diff --rows` gives its user. Serialised, it is the JSON; the other formats are drawn from it.
#[derive(Clone, Debug, Serialize)]
pub struct RowDiff {
    /// `failed` if the rows or the schemas differ.
    pub status: Status,
    pub from: ComparedTable,
    pub to: ComparedTable,
    pub key: Vec<String>,
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerance: Option<String>,
    pub schema: Vec<ColumnChange>,
    pub changes: ChangeCounts,
    pub examples: Vec<ChangedRow>,
    pub warnings: Vec<String>,
    pub work: Work,
}

#[derive(Clone, Debug, Serialize)]
pub struct ComparedTable {
    pub table: TableInfo,
    pub rows: u64,
}

impl Changes {
    /// Takes the values of these columns out of its examples.
    pub fn hide(&mut self, is_hidden: impl Fn(&str) -> bool) {
        for example in &mut self.examples {
            for values in example.before.iter_mut().chain(&mut example.after).chain([&mut example.key]) {
                for column in values.keys().filter(|column| is_hidden(column)) {
                    if !example.redacted.contains(column) {
                        example.redacted.push(column.clone());
                    }
                }
                values.retain(|column, _| !is_hidden(column));
            }
        }
    }
}

impl ChangeCounts {
    pub fn differing_rows(&self) -> u64 {
        self.added + self.removed + self.changed
    }

    pub fn old_rows(&self) -> u64 {
        self.same + self.changed + self.removed
    }

    pub fn new_rows(&self) -> u64 {
        self.same + self.changed + self.added
    }
}

impl ColumnChange {
    /// Whether it makes the schemas differ.
    pub fn counts(&self) -> bool {
        self.change != ColumnChangeKind::Promoted
    }
}

impl ColumnChangeKind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Dropped => "dropped",
            Self::Renamed => "renamed",
            Self::Promoted => "promoted",
            Self::Retyped => "retyped",
        }
    }
}

impl RowDiff {
    /// `None` if the report is of no comparison.
    pub fn of(report: Report) -> Option<Self> {
        let Changes { counts, from, key, tolerance, schema, examples } = report.changes?;
        Some(Self {
            status: report.status,
            from: ComparedTable { table: from, rows: counts.old_rows() },
            to: ComparedTable { table: report.table, rows: counts.new_rows() },
            key,
            filter: report.scope.filter,
            tolerance,
            schema,
            changes: counts,
            examples,
            warnings: report.warnings,
            work: report.work,
        })
    }
}
