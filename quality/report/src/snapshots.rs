//! A table's commits, for a terminal.

use icegauge_common::commits::Commit;
use icegauge_common::words;
use itertools::Itertools;

use crate::{Options, table};

const UNKNOWN: &str = "–";

pub fn text(commits: &[Commit], options: &Options) -> String {
    if commits.is_empty() {
        return "The table has no commits.\n".into();
    }
    let row = |commit: &Commit| {
        let count = |rows: Option<u64>| rows.map_or(UNKNOWN.into(), words::count);
        let or_unknown = |text: &Option<String>| text.clone().unwrap_or_else(|| UNKNOWN.into());
        [
            commit.snapshot_id.clone(),
            commit.committed_at.format("%Y-%m-%d %H:%M:%S").to_string(),
            or_unknown(&commit.operation),
            count(commit.rows_added),
            count(commit.rows_removed),
            or_unknown(&commit.writer),
            remarks(commit),
        ]
    };
    let titles = ["snapshot", "committed (UTC)", "operation", "added", "removed", "writer", ""];
    table(titles, commits.iter().map(row), options)
}

fn remarks(commit: &Commit) -> String {
    let branches = commit.branches.iter().map(|name| format!("branch {name}"));
    let tags = commit.tags.iter().map(|name| format!("tag {name}"));
    let apart = (!commit.is_current_ancestor).then(|| "not in main".to_owned());
    let keys = commit.equality_deletes.filter(|keys| *keys > 0).map(|keys| words::counted(keys, "equality delete"));
    branches.chain(tags).chain(apart).chain(keys).join(", ")
}
