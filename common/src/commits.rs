//! A table's commits.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

/// The keys under which engines record the job or query that wrote a snapshot. Older ones give no other name.
const JOB_KEYS: [(&str, &str); 4] = [
    ("spark", "spark.app.id"),
    ("flink", "flink.job-id"),
    ("trino", "trino_query_id"),
    ("kafka-connect", "kafka.connect.commit-id"),
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Commit {
    /// Text, since many JSON readers round a 19-digit number.
    pub snapshot_id: String,
    pub parent_id: Option<String>,
    pub committed_at: DateTime<Utc>,
    pub operation: Option<String>,
    pub writer: Option<String>,
    /// The rows of the data files that it added.
    pub rows_added: Option<u64>,
    /// The rows of the data files that it removed, and those that it deleted by position.
    pub rows_removed: Option<u64>,
    /// Each of these keys deletes any number of rows, which `rows_removed` leaves out.
    pub equality_deletes: Option<u64>,
    /// Whether it is the current snapshot or an ancestor of that, and so neither staged nor rolled back.
    pub is_current_ancestor: bool,
    /// Those that point at it.
    pub branches: Vec<String>,
    pub tags: Vec<String>,
}

/// Who wrote a snapshot, by its summary: an engine and its job, as in `spark app-17`.
pub fn writer(summary: &BTreeMap<String, String>) -> Option<String> {
    let get = |key: &str| summary.get(key).map(|text| text.trim()).filter(|text| !text.is_empty());
    let by_job = JOB_KEYS.into_iter().find_map(|(engine, key)| Some((engine, get(key)?)));
    let by_commit_data = || summary.contains_key("redpanda.commit-metadata").then_some("redpanda");
    let engine = get("engine-name").or(by_job.map(|(engine, _)| engine)).or_else(by_commit_data);
    let job = by_job.map(|(_, job)| job).or(get("app-id"));
    match (engine, job.or(get("engine-version"))) {
        (Some(engine), Some(detail)) => Some(format!("{engine} {detail}")),
        (Some(engine), None) => Some(engine.to_owned()),
        (None, _) => {
            let library = get("iceberg-version").and_then(|version| version.split(" (commit").next());
            job.or(library).map(str::to_owned)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_writer_is_named_by_what_its_summary_has() {
        let name = |pairs: &[(&str, &str)]| {
            writer(&pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()).unwrap_or_default()
        };
        let library = ("iceberg-version", "Apache Iceberg 1.10.1 (commit ccb8bc4)");
        assert_eq!(name(&[("spark.app.id", "app-17")]), "spark app-17");
        assert_eq!(name(&[("engine-name", "spark"), ("app-id", "app-17"), library]), "spark app-17");
        assert_eq!(name(&[("flink.job-id", "2df4"), ("flink.operator-id", "a5df")]), "flink 2df4");
        assert_eq!(name(&[("engine-name", "trino"), ("engine-version", "471"), ("trino_query_id", "q")]), "trino q");
        assert_eq!(name(&[("engine-name", "other"), ("engine-version", "2.1")]), "other 2.1");
        assert_eq!(name(&[library]), "Apache Iceberg 1.10.1");
        assert_eq!(name(&[("operation", "append"), ("engine-name", " ")]), "");
    }
}
