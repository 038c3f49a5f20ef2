//! Knowing that a load with some id has been made. The snapshot that brought its rows says so, and for the time after that
//! has expired, a property of the table lists the latest.

use std::collections::{BTreeMap, HashSet};

use icegauge_common::encoding::fingerprint;
use icegauge_common::{Error, Result};
use icegauge_table::metadata::{Metadata, Snapshot};
use icegauge_write::Draft;
use itertools::Itertools;

use super::MAIN;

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
    let own = metadata.refs.get(branch).filter(|_| !metadata.starts_from_main(branch));
    let head = own.map_or(metadata.current_snapshot_id, |it| Some(it.snapshot_id));
    let line =
        head.and_then(|id| metadata.snapshot(id)).into_iter().flat_map(|head| metadata.ancestry(head)).collect_vec();
    let in_line =
        line.iter().flat_map(|commit| brought_by(commit).map(|hash| (hash.to_owned(), commit.id, commit.timestamp_ms)));
    let read = |entry: &str| {
        let (hash, id, time) = entry.split(':').collect_tuple()?;
        Some((hash.to_owned(), id.parse().ok()?, time.parse().ok()?))
    };
    // A branch has what `main` had when it began.
    let lists =
        [branch, MAIN].into_iter().dedup().filter_map(|name| metadata.properties.get(&format!("{LOADS}.{name}")));
    let listed = lists.flat_map(|list| list.split(',')).unique().filter_map(read);
    // One that is no older than the line would be in it.
    let has_expired = |(_, id, time): &Made| {
        line.last().is_some_and(|oldest| *time <= oldest.timestamp_ms) && metadata.snapshot(*id).is_none()
    };
    in_line.chain(listed.filter(has_expired)).collect()
}

fn brought_by(commit: &Snapshot) -> impl Iterator<Item = &str> {
    commit.summary.get(LOADS).into_iter().flat_map(|list| list.split(','))
}

/// The snapshots that brought its rows, newest first.
pub(super) fn find(metadata: &Metadata, branch: &str, id: &str) -> Vec<i64> {
    let hash = hash(id);
    made(metadata, branch).into_iter().filter(|(known, ..)| *known == hash).map(|(_, snapshot, _)| snapshot).collect()
}

/// Takes out the commits of another branch whose loads `main` has.
pub(super) fn without_repeats<'a>(metadata: &Metadata, commits: Vec<&'a Snapshot>) -> Result<Vec<&'a Snapshot>> {
    let known: HashSet<String> = made(metadata, MAIN).into_iter().map(|(hash, ..)| hash).collect();
    let (repeats, rest): (Vec<_>, Vec<_>) =
        commits.into_iter().partition(|commit| brought_by(commit).any(|hash| known.contains(hash)));
    match repeats.iter().find(|commit| !brought_by(commit).all(|hash| known.contains(hash))) {
        Some(mixed) => Err(Error::new(format!("main has some of the loads in snapshot {}, and not all", mixed.id))),
        None => Ok(rest),
    }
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
