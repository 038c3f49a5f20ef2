//! What takes space and serves no reader of the present.

use crate::retention;
use chrono::{DateTime, TimeDelta};
use foldhash::{HashMap, HashSet};
use icegauge_common::health::{Finding, FindingKind};
use icegauge_common::location;
use icegauge_common::maintenance::Step;
use icegauge_common::words::{bytes, counted, time};
use icegauge_storage::Listed;
use icegauge_table::Table;
use icegauge_table::locate::HINT_NAMES;
use icegauge_table::metadata::Snapshot;
use itertools::Itertools;

use super::{Subject, examples};
use crate::inventory::{Inventory, Item, below};

const DAY_MS: u64 = 86_400_000;
/// A younger file may belong to a write that has not committed yet.
pub const ORPHAN_AGE: TimeDelta = TimeDelta::days(3);

/// The snapshots that expiry would remove, by the retention that the table and its branches set.
pub(super) fn old_snapshots(subject: &Subject) -> Option<Finding> {
    let metadata = &subject.table.metadata;
    let max_age = retention::max_snapshot_age_ms(metadata).ok()?;
    let expired = retention::expired(metadata, subject.json, subject.now).ok()?.snapshots;
    let (all, expired): (HashMap<i64, &Snapshot>, HashSet<i64>) =
        (metadata.snapshots.iter().map(|it| (it.id, it)).collect(), expired.into_iter().collect());
    let old = expired
        .iter()
        .map(|id| all[id])
        .sorted_by_key(|snapshot| (snapshot.timestamp_ms, snapshot.sequence_number, snapshot.id));
    let old = Some(old.collect_vec()).filter(|old| !old.is_empty())?;

    let needed: HashSet<&str> = subject.inventory.part(|id| !expired.contains(&id)).items().map(path).collect();
    let freed = subject.inventory.items().filter(|item| !needed.contains(path(item))).unique_by(|item| path(item));
    let sizes = freed.filter_map(|item| Some(item.found.as_ref().ok()?.size)).collect_vec();
    let size = sizes.iter().sum();
    let example =
        |id: i64, at: i64| format!("{id} of {}", time(DateTime::from_timestamp_millis(at).unwrap_or_default()));
    Some(Finding {
        kind: FindingKind::OldSnapshots,
        count: old.len() as u64,
        bytes: size,
        summary: format!("{} past the table's retention.", counted(old.len() as u64, "snapshot")),
        cost: format!("They alone keep {} in {}.", bytes(size), counted(sizes.len() as u64, "file")),
        examples: examples(old.iter().map(|snapshot| example(snapshot.id, snapshot.timestamp_ms))),
        fixes: subject.sharing.expiry(vec![
            subject.sql.maintain(Step::Expire),
            subject.sql.spark("expire_snapshots", ""),
            // Trino refuses less than seven days unless it is set up otherwise.
            subject
                .sql
                .trino(&format!("expire_snapshots(retention_threshold => '{}d')", max_age.div_ceil(DAY_MS).max(7))),
        ]),
    })
}

fn path(item: &Item) -> &str {
    &item.path
}

pub(super) fn unreferenced_files(subject: &Subject) -> Option<Finding> {
    let inventory = subject.inventory;
    if inventory.listing.is_none() {
        return Some(no_listing());
    }
    inventory.part(|_| true).require_whole_metadata().ok()?;
    let loose = subject
        .unreferenced
        .iter()
        .copied()
        .filter(|file| !is_hidden(&file.name) && subject.sharing.is_own(&file.name));
    let loose: Vec<&Listed> = loose.sorted_by_key(|file| (std::cmp::Reverse(file.size), &file.name)).collect();
    let size = loose.iter().map(|file| file.size).sum();
    let young = match loose.iter().filter(|file| subject.now - file.modified < ORPHAN_AGE).count() as u64 {
        0 => String::new(),
        young => {
            format!(
                " Spare {} under three days old, as the engines do: a write may be running.",
                counted(young, "file")
            )
        }
    };
    (!loose.is_empty()).then(|| Finding {
        kind: FindingKind::UnreferencedFiles,
        count: loose.len() as u64,
        bytes: size,
        summary: format!("{} in the table's folder that nothing refers to.", counted(loose.len() as u64, "file")),
        cost: format!("That is {} of storage.{young}", bytes(size)),
        examples: examples(loose.iter().map(|file| format!("{} ({})", file.name, bytes(file.size)))),
        fixes: subject.sharing.clean_up(vec![
            subject.sql.maintain(Step::Orphans),
            subject.sql.spark("remove_orphan_files", ""),
            subject.sql.trino("remove_orphan_files"),
        ]),
    })
}

/// The files in the table's folder that none of its snapshots and no entry of its metadata log refers to.
pub fn unreferenced<'a>(table: &Table, inventory: &'a Inventory) -> Vec<&'a Listed> {
    let found = inventory.items().map(|item| item.found.as_ref().map_or(&item.path, |found| &found.location).clone());
    let history = table.metadata.metadata_log.iter().filter_map(|path| table.resolver.expected(path));
    let hints = HINT_NAMES.map(|name| location::join(location::split(&table.metadata_file).0, name));
    let referenced = found.chain(history).chain(hints).chain([table.metadata_file.clone()]);
    let referenced: HashSet<String> = referenced.filter_map(|file| below(&file, table.resolver.root())).collect();
    inventory
        .listing
        .iter()
        .flat_map(|listing| listing.values())
        .filter(|file| !referenced.contains(&file.name))
        .collect()
}

/// Hadoop's checksums and markers. A partition's folder may start in the same way.
pub fn is_hidden(name: &str) -> bool {
    name.split('/').any(|segment| segment.starts_with(['.', '_']) && !segment.contains('='))
}

fn no_listing() -> Finding {
    Finding {
        kind: FindingKind::NoListing,
        count: 0,
        bytes: 0,
        summary: "The store cannot list the table's folder, so each file was asked for by name.".into(),
        cost: "Unreferenced files and a lagging version hint would go unseen.".into(),
        examples: Vec::new(),
        fixes: Vec::new(),
    }
}
