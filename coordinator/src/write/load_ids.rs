//! Knowing that a load with some id has been made. Its snapshot says so, and for the time after that has expired, a
//! property of the table lists the latest.

use icegauge_common::Result;
use icegauge_common::encoding::fingerprint;
use icegauge_write::{Draft, Target};

pub(super) const SUMMARY_KEY: &str = "icegauge.load-id";
const MOST_LISTED: usize = 500;

fn property(branch: &str) -> String {
    format!("icegauge.loads.{branch}")
}

fn hash(id: &str) -> String {
    format!("{:016x}", fingerprint(id) as u64)
}

/// Each as the hash of its id, a colon and its snapshot.
fn listed<'a>(target: &'a Target, branch: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    target.table.metadata.properties.get(&property(branch)).into_iter().flat_map(|list| list.split(','))
}

/// The snapshot that it made. A load that was rolled back has not been made.
pub(super) fn find(target: &Target, branch: &str, id: &str) -> Result<Option<i64>> {
    let metadata = &target.table.metadata;
    let line: Vec<_> = target.head(branch)?.into_iter().flat_map(|head| metadata.ancestry(head)).collect();
    if let Some(commit) = line.iter().find(|commit| commit.summary.get(SUMMARY_KEY).is_some_and(|it| it == id)) {
        return Ok(Some(commit.id));
    }
    // Some writers leave out the parent of the oldest snapshot that they keep.
    let is_cut = line.last().is_some_and(|oldest| oldest.parent_id.is_some() || oldest.sequence_number > 1);
    let start = format!("{}:", hash(id));
    let made = listed(target, branch).find_map(|entry| entry.strip_prefix(&start)?.parse().ok());
    Ok(made.filter(|made| is_cut && metadata.snapshot(*made).is_none()))
}

pub(super) fn note(draft: &mut Draft, branch: &str, id: &str, snapshot: i64) -> Result<()> {
    let own = format!("{}:{snapshot}", hash(id));
    let all: Vec<&str> = [own.as_str()].into_iter().chain(listed(draft.target(), branch)).take(MOST_LISTED).collect();
    draft.set_property(&property(branch), all.join(","))
}
