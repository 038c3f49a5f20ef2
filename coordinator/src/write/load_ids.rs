//! Knowing that a load with some id has been made. The snapshot that brought its rows says so, and for the time after that
//! has expired, a property of the table lists the latest.

use std::collections::BTreeMap;

use icegauge_common::Result;
use icegauge_common::encoding::fingerprint;
use icegauge_table::metadata::{Metadata, Snapshot};
use icegauge_write::Draft;
use itertools::Itertools;

const ID: &str = "icegauge.load-id";
/// The hashes of the ids of the loads that a snapshot brings.
const LOADS: &str = "icegauge.loads";
const MOST_LISTED: usize = 500;

/// A load that a branch has: the hash of its id, and the id and the time of its snapshot.
type Made = (String, i64, i64);

fn hash(id: &str) -> String {
    format!("{:016x}", fingerprint(id) as u64)
}

/// For the summary of a load's snapshot.
pub(super) fn summary(id: Option<&str>) -> BTreeMap<String, String> {
    id.into_iter().flat_map(|id| [(ID.to_owned(), id.to_owned()), (LOADS.to_owned(), hash(id))]).collect()
}

/// For the summary of a snapshot that brings what these have.
pub(super) fn summary_of_all(commits: &[&Snapshot]) -> Option<(String, String)> {
    let all = commits.iter().filter_map(|commit| commit.summary.get(LOADS)).join(",");
    (!all.is_empty()).then(|| (LOADS.to_owned(), all))
}

/// Newest first. A load that was rolled back is not among them.
fn made(metadata: &Metadata, branch: &str) -> Vec<Made> {
    // A branch that is not there yet starts at `main`.
    let (branch, head) =
        metadata.refs.get(branch).map_or(("main", metadata.current_snapshot_id), |it| (branch, Some(it.snapshot_id)));
    let line =
        head.and_then(|id| metadata.snapshot(id)).into_iter().flat_map(|head| metadata.ancestry(head)).collect_vec();
    let in_line = line.iter().flat_map(|commit| {
        let hashes = commit.summary.get(LOADS).into_iter().flat_map(|list| list.split(','));
        hashes.map(|hash| (hash.to_owned(), commit.id, commit.timestamp_ms))
    });
    let read = |entry: &str| {
        let (hash, id, time) = entry.split(':').collect_tuple()?;
        Some((hash.to_owned(), id.parse().ok()?, time.parse().ok()?))
    };
    let listed = metadata
        .properties
        .get(&format!("{LOADS}.{branch}"))
        .into_iter()
        .flat_map(|list| list.split(','))
        .filter_map(read);
    // One that is no older than the line would be in it.
    let has_expired = |(_, id, time): &Made| {
        line.last().is_some_and(|oldest| *time <= oldest.timestamp_ms) && metadata.snapshot(*id).is_none()
    };
    in_line.chain(listed.filter(has_expired)).collect()
}

/// The snapshot that brought its rows.
pub(super) fn find(metadata: &Metadata, branch: &str, id: &str) -> Option<i64> {
    made(metadata, branch).into_iter().find(|(known, ..)| *known == hash(id)).map(|(_, snapshot, _)| snapshot)
}

/// Brings a branch's list up to date with a draft.
pub(super) fn note(draft: &mut Draft, branch: &str) -> Result<()> {
    let (metadata, key) = (draft.table()?.metadata, format!("{LOADS}.{branch}"));
    let list = made(&metadata, branch)
        .iter()
        .take(MOST_LISTED)
        .map(|(hash, id, time)| format!("{hash}:{id}:{time}"))
        .join(",");
    if metadata.properties.get(&key).map_or(list.is_empty(), |known| *known == list) {
        Ok(())
    } else {
        draft.set_property(&key, list)
    }
}
