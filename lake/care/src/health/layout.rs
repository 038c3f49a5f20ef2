//! What makes reading the current snapshot slow. The defaults are those of Iceberg's own maintenance procedures.

use super::statements::manual;
use icegauge_common::maintenance::Step;
use std::cmp::Reverse;

use foldhash::HashMap;
use icegauge_common::encoding::fingerprint;
use icegauge_common::health::{FileCounts, Finding, FindingKind, PartitionHealth};
use icegauge_common::words::{bytes, count as number, counted};
use icegauge_table::manifest::{Content, Format, ManifestEntry};
use itertools::Itertools;

use super::{Subject, examples};

/// Compaction leaves a partition with fewer small files alone.
pub const MIN_SMALL_FILES: u64 = 5;
const MIN_DELETE_FILES: u64 = 5;
/// Deletes count as debt from one for this many records.
const RECORDS_PER_DELETE: u64 = 10;
const MIN_MANIFESTS: u64 = 20;
/// Partitions are too small from this many on, if most hold less than this part of one full file.
const MIN_PARTITIONS: usize = 100;
const PARTITIONS_IN_A_FILE: u64 = 64;

/// Whether deletes slow the reading of some data enough to have it written again. A vector is no delete file.
pub fn is_in_debt(delete_files: u64, delete_records: u64, records: u64) -> bool {
    delete_files >= MIN_DELETE_FILES || delete_records >= records.div_ceil(RECORDS_PER_DELETE).max(1)
}

fn target_size(subject: &Subject) -> u64 {
    subject.setting("write.target-file-size-bytes", 512 << 20)
}

/// The table's counts, and each partition's.
pub fn count(subject: &Subject) -> (FileCounts, Vec<PartitionHealth>) {
    let small = target_size(subject) / 4 * 3;
    let mut all = FileCounts::default();
    let mut partitions = HashMap::default();
    for file in &subject.current.files {
        let spec_id = file.spec_id;
        let values = &file.entry.partition;
        let partition = partitions.entry(fingerprint(&(spec_id, values))).or_insert_with(|| PartitionHealth {
            partition: subject.table.metadata.specs[&spec_id].label(values, |_| false),
            spec_id,
            files: FileCounts::default(),
        });
        add(&mut partition.files, &file.entry, small);
        add(&mut all, &file.entry, small);
    }
    let order =
        |it: &PartitionHealth| (Reverse(it.files.data_files + it.files.delete_files), it.partition.clone(), it.spec_id);
    (all, partitions.into_values().sorted_by_cached_key(order).collect())
}

fn add(counts: &mut FileCounts, entry: &ManifestEntry, small: u64) {
    let grow = |sum: &mut u64, by: u64| *sum = sum.saturating_add(by);
    if entry.content == Content::Data {
        counts.data_files += 1;
        grow(&mut counts.data_bytes, entry.size);
        grow(&mut counts.records, entry.records);
        if entry.size < small {
            counts.small_files += 1;
            grow(&mut counts.small_bytes, entry.size);
        }
    } else {
        *if entry.format == Format::Puffin { &mut counts.deletion_vectors } else { &mut counts.delete_files } += 1;
        grow(&mut counts.delete_bytes, entry.content_size.unwrap_or(entry.size));
        grow(&mut counts.delete_records, entry.records);
    }
}

fn sum(partitions: &[&PartitionHealth], figure: impl Fn(&FileCounts) -> u64) -> u64 {
    partitions.iter().map(|partition| figure(&partition.files)).fold(0, u64::saturating_add)
}

pub fn small_files(subject: &Subject, partitions: &[PartitionHealth]) -> Option<Finding> {
    let target = target_size(subject);
    let needed = |files: &FileCounts| files.small_bytes.div_ceil(target).max(1);
    let crowded = partitions.iter().filter(|it| it.files.small_files >= MIN_SMALL_FILES.max(needed(&it.files) + 1));
    let crowded = crowded.sorted_by_key(|it| Reverse(it.files.small_files)).collect_vec();
    let files = sum(&crowded, |it| it.small_files);
    let size = sum(&crowded, |it| it.small_bytes);
    let example = |it: &&PartitionHealth| {
        format!("{}: {}, {}", it.partition, counted(it.files.small_files, "small file"), bytes(it.files.small_bytes))
    };
    (files > 0).then(|| Finding {
        kind: FindingKind::SmallFiles,
        count: files,
        bytes: size,
        summary: format!(
            "{} of {} on average in {}, against a target of {}.",
            counted(files, "data file"),
            bytes(size / files),
            counted(crowded.len() as u64, "partition"),
            bytes(target)
        ),
        cost: format!("A full scan opens {} where {} would do.", counted(files, "file"), number(sum(&crowded, needed))),
        examples: examples(crowded.iter().map(example)),
        fixes: vec![
            subject.sql.maintain(Step::Compact),
            subject.sql.spark("rewrite_data_files", ""),
            subject.sql.trino(&format!("optimize(file_size_threshold => '{}B')", target / 4 * 3)),
        ],
    })
}

/// No compaction helps, since a file holds one partition.
pub fn small_partitions(subject: &Subject, partitions: &[PartitionHealth]) -> Option<Finding> {
    let (target, spec_id) = (target_size(subject), subject.table.metadata.default_spec_id);
    let own = partitions.iter().filter(|it| it.spec_id == spec_id && it.files.data_files > 0);
    let own = own.sorted_by_key(|it| it.files.data_bytes).collect_vec();
    let (median, size) = (own.get(own.len() / 2)?.files.data_bytes, sum(&own, |it| it.data_bytes));
    (own.len() >= MIN_PARTITIONS && median < target / PARTITIONS_IN_A_FILE).then(|| Finding {
        kind: FindingKind::SmallPartitions,
        count: own.len() as u64,
        bytes: size,
        summary: format!("{}, of which half hold {} or less, against a target of {} for a file.", counted(own.len() as u64, "partition"), bytes(median), bytes(target)),
        cost: format!("However it is compacted, a full scan opens {} where {} would do.", counted(own.len() as u64, "file"), number(size.div_ceil(target).max(1))),
        examples: Vec::new(),
        fixes: vec![manual("Partition it more coarsely, with ALTER TABLE … DROP PARTITION FIELD and ADD PARTITION FIELD, and then compact it.")],
    })
}

pub fn delete_debt(subject: &Subject, partitions: &[PartitionHealth]) -> Option<Finding> {
    let in_debt = partitions
        .iter()
        .filter(|it| is_in_debt(it.files.delete_files, it.files.delete_records, it.files.records))
        .sorted_by_key(|it| Reverse(it.files.delete_records));
    let in_debt = in_debt.collect_vec();
    let files = sum(&in_debt, |it| it.delete_files + it.deletion_vectors);
    let size = sum(&in_debt, |it| it.delete_bytes);
    let deletes = sum(&in_debt, |it| it.delete_records);
    let example = |it: &&PartitionHealth| {
        let FileCounts { delete_records, records, .. } = it.files;
        let deletes = format!("{}: {}", it.partition, counted(delete_records, "delete"));
        match records {
            0 => format!("{deletes}, and no data file of its own"),
            _ => format!("{deletes} for {}", counted(records, "record")),
        }
    };
    let options = ", options => map('delete-file-threshold', '1', 'remove-dangling-deletes', 'true')";
    (files > 0).then(|| Finding {
        kind: FindingKind::DeleteDebt,
        count: files,
        bytes: size,
        summary: format!(
            "{} waiting to be applied in {}.",
            counted(deletes, "delete"),
            counted(in_debt.len() as u64, "partition")
        ),
        cost: format!(
            "Every scan there loads {} of deletes from {}, and reads rows only to drop them.",
            bytes(size),
            counted(files, "file")
        ),
        examples: examples(in_debt.iter().map(example)),
        fixes: vec![
            subject.sql.maintain(Step::Compact),
            subject.sql.spark("rewrite_data_files", options),
            subject.sql.trino("optimize"),
        ],
    })
}

pub fn many_manifests(subject: &Subject) -> Option<Finding> {
    let manifests = &subject.current.manifests;
    let size: u64 = manifests.iter().filter_map(|manifest| Some(manifest.item.found.as_ref().ok()?.size)).sum();
    // One manifest holds data files or delete files, of one spec.
    let kinds = subject.current.files.iter().map(|file| (file.spec_id, file.entry.content == Content::Data));
    let needed = size.div_ceil(subject.setting("commit.manifest.target-size-bytes", 8 << 20));
    let needed = needed.max(kinds.unique().count() as u64);
    let present = manifests.len() as u64;
    (present >= MIN_MANIFESTS && present > 2 * needed).then(|| Finding {
        kind: FindingKind::ManyManifests,
        count: present,
        bytes: size,
        summary: format!("{} of {} on average.", counted(present, "manifest"), bytes(size / present)),
        cost: format!("Planning a full scan opens {} where {} would do.", counted(present, "manifest"), number(needed)),
        examples: Vec::new(),
        fixes: vec![
            subject.sql.maintain(Step::Manifests),
            subject.sql.spark("rewrite_manifests", ""),
            subject.sql.trino("optimize_manifests"),
        ],
    })
}
