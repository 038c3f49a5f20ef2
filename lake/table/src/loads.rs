//! When a table last got new rows, by its snapshots' summaries.

use crate::metadata::{Metadata, Snapshot};

/// In the summary of a commit that adds no rows: the time of the last that did, which may expire before this one.
pub const LAST_LOAD: &str = "icegauge.last-load-ms";

#[derive(Default)]
pub struct LastLoad<'a> {
    pub timestamp_ms: Option<i64>,
    /// The newest later commit that may have added rows too.
    pub doubtful: Option<&'a Snapshot>,
}

impl Metadata {
    pub fn last_load<'a>(&'a self, head: &'a Snapshot) -> LastLoad<'a> {
        let mut last = LastLoad::default();
        for commit in self.ancestry(head) {
            match adds_rows(commit) {
                Some(true) => return LastLoad { timestamp_ms: Some(commit.timestamp_ms), ..last },
                Some(false) => {}
                None => last.doubtful = last.doubtful.or(Some(commit)),
            }
            last.timestamp_ms = last.timestamp_ms.or(commit.summary.get(LAST_LOAD).and_then(|time| time.parse().ok()));
        }
        last
    }
}

/// `None` if that cannot be told: a delete that rewrites files is an `overwrite` that adds fewer rows than it removes.
fn adds_rows(commit: &Snapshot) -> Option<bool> {
    let removed = commit.claimed("deleted-records").unwrap_or(0);
    let has_counts = commit.claimed("total-records").is_some();
    match (commit.operation(), commit.claimed("added-records")) {
        (Some("replace" | "delete"), _) | (_, Some(0)) => Some(false),
        (Some("overwrite"), Some(added)) => {
            (added >= removed || commit.summary.contains_key("replace-partitions")).then_some(true)
        }
        (Some("overwrite"), None) => has_counts.then_some(false),
        (_, Some(_)) => Some(true),
        (_, None) => Some(!has_counts),
    }
}
