//! Which data files a compaction writes again, and which of them together.
//!
//! It takes those that Spark's `rewrite_data_files` does by default: files outside 75% to 180% of the target size, and files
//! of which 30% is deleted. It also takes those that deletes apply to in a partition which `health` finds in debt.

use std::collections::BTreeMap;

use icegauge_care::health::{MIN_SMALL_FILES, is_in_debt};
use icegauge_common::Result;
use icegauge_common::value::Value;
use icegauge_scan::plan::Plan;
use icegauge_scan::split::{DataFile, DeleteKind, Split};

/// A group is one task, and what an interruption can lose.
const MOST_TARGETS_IN_A_GROUP: u64 = 8;
const LEAST_FULL_GROUP_BYTES: u64 = 1 << 30;
const MOST_FILES_IN_A_GROUP: usize = 16_384;

#[derive(Clone)]
pub(super) struct Group {
    /// Each is a whole file.
    pub files: Vec<Split>,
    /// `None` for files of earlier partition specs.
    pub partition: Option<Vec<Value>>,
}

impl Group {
    pub(super) fn data_files(&self) -> impl Iterator<Item = &DataFile> + Clone {
        self.files.iter().map(|split| &*split.file)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.data_files().map(|file| file.size).fold(0, u64::saturating_add)
    }
}

/// The live data files, oldest first.
pub(super) async fn whole_files(plan: &Plan) -> Result<Vec<Split>> {
    Ok(plan.all_splits().await?.iter().filter(|split| split.is_first()).map(|split| split.whole(None)).collect())
}

pub(super) async fn choose(plan: &Plan, target: u64) -> Result<Vec<Group>> {
    let (files, spec_id) = (whole_files(plan).await?, plan.table.table.metadata.default_spec_id);
    let mut partitions = BTreeMap::<_, Group>::new();
    for file in files {
        let own = plan.found().partitions.get(&file.file.partition).filter(|(spec, _)| *spec == spec_id).cloned();
        let key = own.as_ref().map(|_| file.file.partition);
        partitions
            .entry(key)
            .or_insert(Group { files: Vec::new(), partition: own.map(|(_, values)| values) })
            .files
            .push(file);
    }
    Ok(partitions
        .into_values()
        .filter_map(|partition| worth_it(partition, plan, target))
        .flat_map(|group| parted(group, target))
        .collect())
}

/// Those of a partition's files that are to be written again.
fn worth_it(mut group: Group, plan: &Plan, target: u64) -> Option<Group> {
    let deletes = plan.deletes_of(group.data_files());
    let delete_files = deletes.iter().filter(|file| !matches!(file.kind, DeleteKind::Vector(_))).count() as u64;
    let records = group.data_files().map(|file| file.records).fold(0, u64::saturating_add);
    let in_debt =
        is_in_debt(delete_files, deletes.iter().map(|file| file.records).fold(0, u64::saturating_add), records);
    let needs_its_deletes_applied = |file: &DataFile| {
        let deleted = file.own_deletes.iter().map(|deletes| deletes.records as f64).sum::<f64>();
        (deleted > 0.0 && deleted >= 0.3 * file.records as f64)
            || (in_debt && !(file.own_deletes.is_empty() && file.delete_sets.is_empty()))
    };
    let is_too_large = |bytes: u64| bytes as f64 > 1.8 * target as f64;
    group.files.retain(|Split { file, .. }| {
        file.size < target / 4 * 3 || is_too_large(file.size) || needs_its_deletes_applied(file)
    });
    let (count, bytes) = (group.files.len() as u64, group.bytes());
    // Files that would only be cut differently, as a partition's last two may be, are left alone.
    let gives_fewer = count > bytes.div_ceil(target.max(1)) || group.partition.is_none();
    let is_enough = gives_fewer && (count >= MIN_SMALL_FILES || (count > 1 && bytes > target));
    let is_needed = |file: &DataFile| is_too_large(file.size) || needs_its_deletes_applied(file);
    (is_enough || group.data_files().any(is_needed)).then_some(group)
}

fn parted(Group { files, partition }: Group, target: u64) -> Vec<Group> {
    let most_bytes = target.saturating_mul(MOST_TARGETS_IN_A_GROUP).max(LEAST_FULL_GROUP_BYTES);
    let (mut groups, mut bytes) = (Vec::<Group>::new(), u64::MAX);
    for file in files {
        if bytes >= most_bytes || groups.last().is_some_and(|last| last.files.len() >= MOST_FILES_IN_A_GROUP) {
            groups.push(Group { files: Vec::new(), partition: partition.clone() });
            bytes = 0;
        }
        bytes = bytes.saturating_add(file.file.size);
        groups.last_mut().into_iter().for_each(|last| last.files.push(file.clone()));
    }
    groups
}
