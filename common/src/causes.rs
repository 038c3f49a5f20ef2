//! Why a rule fails: where its misses came from, and what they have in common.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

/// In each list, most misses come first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Causes {
    pub commits: Vec<CommitCause>,
    pub segments: Vec<Segment>,
    pub values: Vec<MissedValue>,
}

/// The commit that brought some of the rows that miss.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CommitCause {
    /// Absent where it cannot be known, and then `note` says why.
    pub snapshot_id: Option<String>,
    pub committed_at: Option<DateTime<Utc>>,
    pub operation: Option<String>,
    pub writer: Option<String>,
    pub misses: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// One or two conditions on other columns, under which the misses gather.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Segment {
    #[serde(rename = "where")]
    pub conditions: Map<String, Json>,
    pub misses: u64,
    pub rows: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MissedValue {
    pub value: Json,
    pub count: u64,
}
