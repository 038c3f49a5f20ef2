//! A table's commits.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Commit {
    pub snapshot_id: String,
    pub committed_at: DateTime<Utc>,
    pub operation: Option<String>,
    pub writer: Option<String>,
    pub rows_added: Option<u64>,
    pub rows_removed: Option<u64>,
    pub branches: Vec<String>,
    pub tags: Vec<String>,
}
