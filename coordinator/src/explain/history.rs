//! Which commits may have written rows that others brought.

use std::collections::{BTreeSet, HashMap};

use icegauge_common::Result;
use icegauge_common::commits::writer;
use icegauge_scan::plan::Opened;
use icegauge_table::metadata::Snapshot;
use icegauge_table::{integer, locate};

/// Orders commits, oldest first. Version 1 has no sequence numbers, and two commits may share a millisecond.
pub(super) type Age = (i64, i64, usize);

pub(super) struct History<'a> {
    snapshots: HashMap<i64, (Age, &'a Snapshot)>,
    /// By the id of each of its commits.
    rewrites: HashMap<i64, Rewrite<'a>>,
}

/// A commit that replaced files, or a transaction that removed some and then appended others, as PyIceberg's
/// `overwrite` does.
#[derive(Clone, Copy)]
pub(super) struct Rewrite<'a> {
    pub first: &'a Snapshot,
    pub last: &'a Snapshot,
}

impl<'a> History<'a> {
    pub(super) async fn of(table: &'a Opened) -> Result<Self> {
        let metadata = &table.table.metadata;
        let aged = metadata.snapshots.iter().enumerate();
        let snapshots = aged.map(|(index, it)| (it.id, ((it.sequence_number, it.timestamp_ms, index), it))).collect();
        let alone = metadata.snapshots.iter().filter(|it| may_rewrite(it));
        let mut rewrites: HashMap<_, _> = alone.map(|it| (it.id, Rewrite { first: it, last: it })).collect();

        let ancestry: Vec<&Snapshot> = table.snapshot.iter().flat_map(|head| metadata.ancestry(head)).collect();
        let mut version_times = None;
        for (index, last) in ancestry.iter().enumerate().filter(|(_, it)| it.operation() == Some("append")) {
            let mut members = vec![*last];
            for operation in ["overwrite", "delete"] {
                let earlier = ancestry.get(index + members.len()).filter(|it| clears_with(it, operation));
                let Some(earlier) = earlier.filter(|it| writer(&it.summary) == writer(&last.summary)) else { continue };
                let times = match &version_times {
                    Some(times) => times,
                    None => version_times.insert(read_version_times(table).await?),
                };
                if !times.iter().any(|time| (earlier.timestamp_ms..last.timestamp_ms).contains(time)) {
                    members.push(earlier);
                }
            }
            if let [_, .., first] = members[..] {
                rewrites.extend(members.iter().map(|member| (member.id, Rewrite { first, last })));
            }
        }
        Ok(Self { snapshots, rewrites })
    }

    pub(super) fn snapshot(&self, id: i64) -> Option<&'a Snapshot> {
        self.snapshots.get(&id).map(|(_, snapshot)| *snapshot)
    }

    /// A commit that has expired is older than all.
    pub(super) fn age(&self, id: Option<i64>) -> Option<Age> {
        self.snapshots.get(&id?).map(|(age, _)| *age)
    }

    pub(super) fn rewrite(&self, id: i64) -> Option<Rewrite<'a>> {
        self.rewrites.get(&id).copied()
    }

    pub(super) fn rewrite_ids(&self) -> BTreeSet<i64> {
        self.rewrites.keys().copied().collect()
    }
}

/// Where a summary does not count files, it takes the manifests to tell.
fn may_rewrite(snapshot: &Snapshot) -> bool {
    match snapshot.operation() {
        Some("append") => false,
        Some("replace") => true,
        _ => {
            removes_files(snapshot) || (snapshot.parent_id.is_some() && snapshot.claimed("added-data-files").is_none())
        }
    }
}

fn removes_files(snapshot: &Snapshot) -> bool {
    snapshot.claimed("deleted-data-files").is_some_and(|files| files > 0)
}

/// Whether it can be a step that makes way for an append: a `delete` drops whole files, and an `overwrite` trims others.
fn clears_with(snapshot: &Snapshot, operation: &str) -> bool {
    let adds_files = snapshot.claimed("added-data-files").is_some_and(|files| files > 0);
    snapshot.operation() == Some(operation) && removes_files(snapshot) && (operation == "overwrite" || !adds_files)
}

/// When the table's earlier metadata files were written. None lies between the snapshots of one transaction.
async fn read_version_times(table: &Opened) -> Result<Vec<i64>> {
    let current = locate::current(&table.storage().await?, &table.table.metadata_file).await?;
    let log = current.json["metadata-log"].as_array().into_iter().flatten();
    Ok(log.filter_map(|entry| integer(&entry["timestamp-ms"])).collect())
}
