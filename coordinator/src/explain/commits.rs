//! The list of a table's commits.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use icegauge_common::Result;
use icegauge_common::commits::{Commit, writer};
use icegauge_common::report::{REPORT_VERSION, Report};
use icegauge_common::request::Request;
use icegauge_scan::plan::Opened;
use icegauge_table::manifest::{Content, Status, Wanted};
use icegauge_table::metadata::{Metadata, Snapshot};
use itertools::Itertools;

use crate::{Coordinator, Job};

const COUNTED_AT_ONCE: usize = 16;

/// The rows of the files that a commit added and removed.
#[derive(Default)]
struct Rows {
    added: u64,
    removed: u64,
    position_deletes_added: u64,
    position_deletes_removed: u64,
    equality_deletes: u64,
}

/// A report that has only its `table` and `commits`. With a branch or tag, they are those that lead to it.
pub(crate) async fn commits(coordinator: &Coordinator, job: &Job, request: &Request) -> Result<Report> {
    let started_at = Utc::now();
    let table = coordinator.open_requested(request, job).await?;
    table.table.require_commits("`snapshots`")?;
    let metadata = &table.table.metadata;
    let snapshots = match &request.reference {
        Some(_) => table.snapshot.iter().flat_map(|head| metadata.ancestry(head)).collect(),
        None => newest_first(metadata),
    };
    let counts: Vec<_> = snapshots.iter().map(|snapshot| Rows::of(&table, snapshot)).collect();
    let counts: Vec<_> = stream::iter(counts).buffered(COUNTED_AT_ONCE).try_collect().await?;
    Ok(Report {
        version: REPORT_VERSION,
        table: table.table.info(&table.name, table.snapshot.as_ref()),
        started_at,
        commits: Some(describe(metadata, snapshots.into_iter().zip(counts))),
        ..Report::default()
    })
}

/// Newest first. It reads no file, so a commit has rows only if its summary counts them.
pub(crate) fn latest_commits(table: &Opened, most: usize) -> Vec<Commit> {
    let metadata = &table.table.metadata;
    describe(metadata, newest_first(metadata).into_iter().take(most).map(|it| (it, Rows::claimed(it))))
}

fn newest_first(metadata: &Metadata) -> Vec<&Snapshot> {
    metadata.snapshots.iter().sorted_by_key(|it| (it.sequence_number, it.timestamp_ms)).rev().collect()
}

fn describe<'a>(metadata: &Metadata, snapshots: impl Iterator<Item = (&'a Snapshot, Option<Rows>)>) -> Vec<Commit> {
    let current = metadata.current_snapshot_id.and_then(|id| metadata.snapshot(id));
    let ancestors: HashSet<i64> = current.iter().flat_map(|head| metadata.ancestry(head)).map(|it| it.id).collect();
    let commit = |(snapshot, rows): (&Snapshot, Option<Rows>)| {
        let names = |is_tag: bool| -> Vec<String> {
            let named = metadata.refs.iter().filter(|(_, it)| it.snapshot_id == snapshot.id && it.is_tag == is_tag);
            named.map(|(name, _)| name.clone()).collect()
        };
        let mut branches = names(false);
        if metadata.current_snapshot_id == Some(snapshot.id) && !metadata.refs.contains_key("main") {
            branches.insert(0, "main".into());
        }
        Commit {
            snapshot_id: snapshot.id.to_string(),
            parent_id: snapshot.parent_id.map(|id| id.to_string()),
            committed_at: DateTime::from_timestamp_millis(snapshot.timestamp_ms).unwrap_or_default(),
            operation: snapshot.operation().map(str::to_owned),
            writer: writer(&snapshot.summary),
            rows_added: rows.as_ref().map(|rows| rows.added),
            rows_removed: rows.as_ref().map(Rows::net_removed),
            equality_deletes: rows.as_ref().map(|rows| rows.equality_deletes),
            is_current_ancestor: ancestors.contains(&snapshot.id),
            branches,
            tags: names(true),
        }
    };
    snapshots.map(commit).collect()
}

impl Rows {
    async fn of(table: &Opened, snapshot: &Snapshot) -> Result<Option<Self>> {
        if let Some(rows) = Self::claimed(snapshot) {
            return Ok(Some(rows));
        }
        match Self::counted(table, snapshot).await {
            // A copy of a table may hold the files of its last snapshot alone.
            Err(error) if error.is_not_found() => Ok(None),
            counted => counted.map(Some).map_err(|error| error.within(format!("snapshot {}", snapshot.id))),
        }
    }

    /// A summary that counts rows at all leaves out the counts that are zero.
    fn claimed(snapshot: &Snapshot) -> Option<Self> {
        let keys = [
            "added-records",
            "deleted-records",
            "added-position-deletes",
            "removed-position-deletes",
            "added-equality-deletes",
        ];
        let counts = keys.map(|key| snapshot.claimed(key));
        let [added, removed, position_deletes_added, position_deletes_removed, equality_deletes] =
            counts.map(Option::unwrap_or_default);
        let rows = Self { added, removed, position_deletes_added, position_deletes_removed, equality_deletes };
        counts.iter().any(Option::is_some).then_some(rows)
    }

    /// From the manifests that the commit wrote.
    async fn counted(table: &Opened, snapshot: &Snapshot) -> Result<Self> {
        let (storage, mut rows) = (table.storage().await?, Self::default());
        let wanted = Wanted { stats: Vec::new(), deleted: true };
        for file in table.table.manifests(&storage, snapshot).await? {
            if file.added_snapshot_id.is_some_and(|id| id != snapshot.id) {
                continue;
            }
            let bytes = table.table.resolver.read(&storage, &file.path).await?;
            let entries = table.table.parse_manifest(&bytes, &file, &wanted)?.entries;
            for entry in entries.iter().filter(|entry| entry.snapshot_id == Some(snapshot.id)) {
                let count = match (entry.content, entry.status) {
                    (Content::Data, Status::Added) => &mut rows.added,
                    (Content::Data, Status::Deleted) => &mut rows.removed,
                    (Content::PositionDeletes, Status::Added) => &mut rows.position_deletes_added,
                    (Content::PositionDeletes, Status::Deleted) => &mut rows.position_deletes_removed,
                    (Content::EqualityDeletes, Status::Added) => &mut rows.equality_deletes,
                    (Content::EqualityDeletes, Status::Deleted) | (_, Status::Existing) => continue,
                };
                *count = count.saturating_add(entry.records);
            }
        }
        Ok(rows)
    }

    /// A deletion vector holds the positions of the one that it replaces too, and those rows were gone already.
    fn net_removed(&self) -> u64 {
        self.removed.saturating_add(self.position_deletes_added).saturating_sub(self.position_deletes_removed)
    }
}
