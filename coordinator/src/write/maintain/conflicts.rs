//! Whether a group that was written again from one snapshot can take its files' place in a later one.

use std::collections::{BTreeSet, HashMap, HashSet};

use icegauge_scan::plan::Plan;
use icegauge_scan::split::{DataFile, DeleteFile, DeleteKind};
use icegauge_write::FileKey;

use super::groups::Group;

/// The snapshot that the groups were read from. Their new files get its sequence number, so an equality delete that has
/// come since applies to them as it would have to the old ones.
pub(super) struct Start {
    pub plan: Plan,
    pub sequence_number: i64,
}

impl Start {
    /// `live` are the data files of `now`, by their paths.
    pub(super) fn still_holds(&self, group: &Group, now: &Plan, live: &HashMap<&str, &DataFile>) -> bool {
        let current = |old: &DataFile| {
            let identity = |file: &DataFile| (file.sequence_number, file.first_row_id, file.partition);
            live.get(old.path.as_str()).copied().filter(|new| identity(new) == identity(old))
        };
        let Some(files) = group.data_files().map(current).collect::<Option<Vec<_>>>() else { return false };
        // Rows that move to another spec's partitions leave the reach of some equality deletes, and enter that of others.
        let is_decisive = |file: &&DeleteFile| group.partition.is_none() || !self.is_later_equality(file);
        let told = |files: Vec<&DeleteFile>| -> BTreeSet<_> {
            files.into_iter().filter(is_decisive).map(|it| (it.key(), it.sequence_number)).collect()
        };
        told(self.plan.deletes_of(group.data_files())) == told(now.deletes_of(files))
            && (group.partition.is_some() || !now.delete_files().any(|file| self.is_later_equality(file)))
    }

    /// The delete files of a snapshot that apply to none of these data files, and to none that the compaction has written.
    pub(super) fn dangling<'a>(
        &self,
        now: &'a Plan,
        others: impl IntoIterator<Item = &'a DataFile>,
    ) -> Vec<&'a DeleteFile> {
        let used: HashSet<FileKey> = now.deletes_of(others).into_iter().map(DeleteFile::key).collect();
        now.delete_files().filter(|file| !self.is_later_equality(file) && !used.contains(&file.key())).collect()
    }

    fn is_later_equality(&self, file: &DeleteFile) -> bool {
        matches!(file.kind, DeleteKind::Equality(_)) && file.sequence_number > self.sequence_number
    }
}
