//! Where a rule's misses came from and what they have in common, in words.

use icegauge_common::causes::{self, CommitCause, Segment};
use icegauge_common::words;
use itertools::Itertools;
use serde::Serialize;
use serde_json::Value as Json;

use super::Values;

/// Of each kind, in the formats that have no room for tables.
const MOST_TOLD: usize = 3;

#[derive(Serialize)]
pub struct Causes {
    values: Vec<(String, u64)>,
    segments: Vec<Gathering>,
    commits: Vec<Commit>,
    /// The chief of all these.
    pub sentences: Vec<String>,
}

#[derive(Serialize)]
struct Gathering {
    /// Such as `carrier = B6 and origin = JFK`.
    condition: String,
    missed: u64,
    rows: u64,
}

#[derive(Serialize)]
struct Commit {
    snapshot_id: Option<String>,
    /// What it did, when and by whom, or why it is not known.
    facts: String,
    missed: u64,
}

impl Causes {
    pub fn new(causes: &causes::Causes, values: Values) -> Self {
        let missed = causes.values.iter().filter(|_| values == Values::Shown);
        let missed = missed.map(|it| (words::value(&it.value), it.count)).collect_vec();
        let segments = causes.segments.iter().map(|segment| Gathering::new(segment, values)).collect_vec();
        let commits = causes.commits.iter().map(Commit::new).collect_vec();
        let chief = missed.iter().take(MOST_TOLD).map(|(value, count)| format!("{value} ({})", words::count(*count)));
        let sentences = (!missed.is_empty())
            .then(|| format!("values that miss most: {}", chief.format(", ")))
            .into_iter()
            .chain(segments.iter().take(MOST_TOLD).map(Gathering::sentence))
            .chain(commits.iter().take(MOST_TOLD).map(Commit::sentence))
            .collect();
        Self { values: missed, segments, commits, sentences }
    }
}

impl Gathering {
    fn new(segment: &Segment, values: Values) -> Self {
        let condition = |(column, value): (&String, &Json)| match (values, value) {
            (Values::Withheld, _) => format!("{column} has one value"),
            (Values::Shown, Json::Null) => format!("{column} is null"),
            (Values::Shown, value) => format!("{column} = {}", words::value(value)),
        };
        let condition = segment.conditions.iter().map(condition).join(" and ");
        Self { condition, missed: segment.misses, rows: segment.rows }
    }

    fn sentence(&self) -> String {
        format!("{} of {} missed where {}", words::count(self.missed), words::counted(self.rows, "row"), self.condition)
    }
}

impl Commit {
    fn new(commit: &CommitCause) -> Self {
        let facts = [
            commit.operation.clone(),
            commit.committed_at.map(words::time),
            commit.writer.as_ref().map(|writer| format!("by {writer}")),
            commit.note.clone(),
        ];
        let facts = facts.into_iter().flatten().join(", ");
        Self { snapshot_id: commit.snapshot_id.clone(), facts, missed: commit.misses }
    }

    fn sentence(&self) -> String {
        let commit = self.snapshot_id.as_ref().map_or("an unknown commit".into(), |id| format!("snapshot {id}"));
        let colon = if self.facts.is_empty() { "" } else { ": " };
        format!("{} came with {commit}{colon}{}", words::count(self.missed), self.facts)
    }
}
