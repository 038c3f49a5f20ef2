//! Why a rule fails: where its misses came from, and what they have in common.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::words;

/// In each list, most misses come first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Causes {
    pub commits: Vec<CommitCause>,
    pub segments: Vec<Segment>,
    pub values: Vec<MissedValue>,
    /// What a limit kept out of the lists.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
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
    /// The value that each column has, which may be null. A timestamp's day is under `day(NAME)`.
    #[serde(rename = "where")]
    pub conditions: Map<String, Json>,
    pub misses: u64,
    /// The rows or elements that the rule judged there.
    pub rows: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MissedValue {
    /// For a rule on several columns, an object with the value of each.
    pub value: Json,
    pub count: u64,
}

impl Causes {
    /// Takes out the segments that name a hidden column, and the values if the rule's own columns are hidden.
    pub fn hide(&mut self, is_hidden: impl Fn(&str) -> bool, hides_values: bool) {
        let names_hidden = |key: &String| {
            let of_day = key.strip_prefix("day(").and_then(|rest| rest.strip_suffix(')'));
            is_hidden(key) || of_day.is_some_and(&is_hidden)
        };
        self.segments.retain(|segment| !segment.conditions.keys().any(names_hidden));
        if hides_values {
            self.values.clear();
        }
    }
}

impl Segment {
    /// The key of a condition on the day of a timestamp.
    pub fn day_of(column: &str) -> String {
        format!("day({column})")
    }

    /// `carrier = B6 and tailnum is null`
    pub fn words(&self) -> String {
        let condition = |(column, value): (&String, &Json)| match value {
            Json::Null => format!("{column} is null"),
            value => format!("{column} = {}", words::value(value)),
        };
        self.conditions.iter().map(condition).join(" and ")
    }
}
