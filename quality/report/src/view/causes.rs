//! Where a rule's misses came from and what they have in common, in words.

use icegauge_common::causes::{self, CommitCause, Segment};
use icegauge_common::words;
use itertools::Itertools;
use serde::Serialize;

use super::Values;

/// Of each kind, in the formats that have no room for tables.
const MOST_TOLD: usize = 3;
const MOST_COMMITS: usize = 10;

#[derive(Serialize)]
pub struct Causes {
    values: Vec<(String, u64)>,
    segments: Vec<Gathering>,
    commits: Vec<Commit>,
    /// What those lists leave out.
    notes: Vec<String>,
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
        let commits = causes.commits.iter().take(MOST_COMMITS).map(Commit::new).collect_vec();
        let notes = |listed| {
            other_commits(causes.commits.get(listed..).unwrap_or_default()).into_iter().chain(causes.notes.clone())
        };
        let chief = missed.iter().take(MOST_TOLD).map(|(value, count)| format!("{value} ({})", words::count(*count)));
        let sentences = (!missed.is_empty())
            .then(|| format!("values that miss most: {}", chief.format(", ")))
            .into_iter()
            .chain(segments.iter().take(MOST_TOLD).map(Gathering::sentence))
            .chain(commits.iter().take(MOST_TOLD).map(Commit::sentence))
            .chain(notes(MOST_TOLD))
            .collect();
        Self { values: missed, segments, commits, notes: notes(MOST_COMMITS).collect(), sentences }
    }
}

fn other_commits(commits: &[CommitCause]) -> Option<String> {
    let missed = words::count(commits.iter().map(|commit| commit.misses).sum());
    (!commits.is_empty())
        .then(|| format!("{missed} came with {}", words::counted(commits.len() as u64, "other commit")))
}

impl Gathering {
    fn new(segment: &Segment, values: Values) -> Self {
        let condition = match values {
            Values::Shown => segment.words(),
            Values::Withheld => segment.conditions.keys().map(|column| format!("{column} has one value")).join(" and "),
        };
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
