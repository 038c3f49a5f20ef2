//! Which snapshots, branches and tags a table keeps, by its properties and those of its branches and tags.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use icegauge_common::Result;
use icegauge_table::integer;
use icegauge_table::metadata::{Metadata, Snapshot};
use itertools::Itertools;
use serde_json::Value as Json;

const DAY_MS: u64 = 86_400_000;
const CHECKPOINT: &str = "flink.max-committed-checkpoint-id";
/// For how long a Flink job that has stopped can still be restored.
const CHECKPOINT_AGE_MS: u64 = 30 * DAY_MS;

#[derive(Debug, Default, PartialEq)]
pub struct Expired {
    pub refs: Vec<String>,
    /// Oldest first.
    pub snapshots: Vec<i64>,
    /// How many more would expire but for Flink's checkpoints.
    pub kept_for_flink: usize,
}

pub fn max_snapshot_age_ms(metadata: &Metadata) -> Result<u64> {
    Ok(metadata.setting("history.expire.max-snapshot-age-ms")?.unwrap_or(5 * DAY_MS))
}

/// `json` is the table's metadata.
pub fn expired(metadata: &Metadata, json: &Json, now: DateTime<Utc>) -> Result<Expired> {
    let max_age = max_snapshot_age_ms(metadata)?;
    let min_count = metadata.setting("history.expire.min-snapshots-to-keep")?.unwrap_or(1u64);
    let max_ref_age = metadata.setting("history.expire.max-ref-age-ms")?.unwrap_or(u64::MAX);
    let is_younger =
        |snapshot: &Snapshot, age: u64| snapshot.timestamp_ms >= now.timestamp_millis().saturating_sub_unsigned(age);
    let refs = metadata.refs.iter().map(|(name, it)| (name.as_str(), it.snapshot_id, it.is_tag));
    let (mut kept, mut in_branch, mut for_flink, mut old_refs) =
        (HashSet::new(), HashSet::new(), HashSet::new(), Vec::new());
    for (name, head, is_tag) in refs.chain(metadata.current_snapshot_id.map(|id| ("main", id, false))) {
        let own = |key: &str| integer(&json["refs"][name][key]).and_then(|value| value.try_into().ok());
        let Some(head) = metadata.snapshot(head) else { continue };
        if name != "main" && !is_younger(head, own("max-ref-age-ms").unwrap_or(max_ref_age)) {
            old_refs.push(name.to_owned());
            continue;
        }
        kept.insert(head.id);
        let line = metadata.ancestry(head).filter(|_| !is_tag).collect_vec();
        let (age, count) =
            (own("max-snapshot-age-ms").unwrap_or(max_age), own("min-snapshots-to-keep").unwrap_or(min_count));
        let retained = line.iter().zip(0..).take_while(|(snapshot, newer)| *newer < count || is_younger(snapshot, age));
        kept.extend(retained.map(|(snapshot, _)| snapshot.id));
        in_branch.extend(line.iter().map(|snapshot| snapshot.id));
        for_flink.extend(checkpoints(&line, |snapshot| is_younger(snapshot, CHECKPOINT_AGE_MS)));
    }
    let is_old = |it: &&Snapshot| !kept.contains(&it.id) && (in_branch.contains(&it.id) || !is_younger(it, max_age));
    let old = metadata.snapshots.iter().filter(is_old).sorted_by_key(|snapshot| snapshot.timestamp_ms).map(|it| it.id);
    let (spared, snapshots): (Vec<i64>, Vec<i64>) = old.partition(|id| for_flink.contains(id));
    Ok(Expired { refs: old_refs, snapshots, kept_for_flink: spared.len() })
}

/// The last commit of each Flink job in a branch's line. A sink that is restored seeks its own from the head down, so
/// all above the latest of each sink stay too, while that is recent.
fn checkpoints(line: &[&Snapshot], is_recent: impl Fn(&Snapshot) -> bool) -> Vec<i64> {
    let commits = || line.iter().enumerate().filter(|(_, snapshot)| snapshot.summary.contains_key(CHECKPOINT));
    let said = |at: usize, key: &str| line[at].summary.get(key);
    let of_jobs = commits().unique_by(|(at, _)| (said(*at, "flink.job-id"), said(*at, "flink.operator-id")));
    let of_sinks =
        commits().unique_by(|(at, _)| said(*at, "flink.operator-id")).filter(|(_, snapshot)| is_recent(snapshot));
    let above = &line[..of_sinks.map(|(at, _)| at).max().unwrap_or(0)];
    of_jobs.map(|(_, snapshot)| snapshot).chain(above).map(|snapshot| snapshot.id).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Snapshot N is of day N, and each is the child of the one before.
    fn expired_on(day: i64, change: impl FnOnce(&mut Json)) -> Expired {
        let snapshot = |id: i64| json!({"snapshot-id": id, "parent-snapshot-id": id - 1, "timestamp-ms": id * DAY_MS as i64, "manifest-list": "l"});
        let mut json = json!({
            "format-version": 2, "location": "/t", "schema": {"type": "struct", "fields": []}, "partition-spec": [],
            "current-snapshot-id": 9, "snapshots": (1..=9).map(snapshot).collect_vec(),
        });
        change(&mut json);
        expired(
            &Metadata::from_json(&json).unwrap(),
            &json,
            DateTime::from_timestamp_millis(day * DAY_MS as i64).unwrap(),
        )
        .unwrap()
    }

    #[test]
    fn each_branch_and_tag_keeps_by_its_own_retention() {
        assert_eq!(expired_on(9, |_| {}).snapshots, [1, 2, 3]);
        let found = expired_on(20, |json| {
            json["properties"] = json!({"history.expire.min-snapshots-to-keep": "2"});
            json["refs"] = json!({
                "b": {"snapshot-id": 5, "type": "branch", "min-snapshots-to-keep": 3},
                "t": {"snapshot-id": 1, "type": "tag"},
                "old": {"snapshot-id": 2, "type": "tag", "max-ref-age-ms": 1},
            });
        });
        assert_eq!((found.snapshots, found.refs), (vec![2, 6, 7], vec!["old".to_owned()]));
    }

    #[test]
    fn a_flink_job_can_still_find_its_checkpoint() {
        let with_jobs = |json: &mut Json| {
            for (id, job) in [(1, "a"), (2, "a"), (5, "b"), (6, "b")] {
                json["snapshots"][id - 1]["summary"] = json!({CHECKPOINT: "1", "flink.job-id": job});
            }
        };
        assert_eq!(expired_on(20, with_jobs).snapshots, [1, 3, 4, 5]);
        assert_eq!(expired_on(99, with_jobs).snapshots, [1, 3, 4, 5, 7, 8]);
    }
}
