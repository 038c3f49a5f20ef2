//! What a user asks to have written, and what came of it.

use crate::maintenance::Maintenance;
use serde::{Deserialize, Serialize};

use crate::report::Status;

/// The request's `ref` is the branch, and its rules judge the new rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Write {
    Exec {
        sql: String,
        /// The statements of its script that have said what a name means, such as `USE`.
        #[serde(default)]
        earlier: Vec<String>,
    },
    Load {
        sources: Vec<String>,
        #[serde(default)]
        create: bool,
        id: Option<String>,
    },
    Publish,
    Maintain(Maintenance),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Written {
    /// What the branch is at now, if rows were committed. Text, since many JSON readers round a 19-digit number.
    pub snapshot_id: Option<String>,
    pub rows_added: u64,
    pub rows_quarantined: u64,
    pub rows_deleted: u64,
    /// In a sentence.
    pub summary: String,
    /// The status of the scan that the rest of the report is of, if rules were applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judged: Option<Status>,
}
