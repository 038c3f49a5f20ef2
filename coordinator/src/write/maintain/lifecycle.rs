//! The step `lifecycle`: partitions go that have had no write for the table's `LIFECYCLE`.

use std::collections::HashMap;

use icegauge_common::definition::LIFECYCLE;
use icegauge_common::maintenance::StepStatus;
use icegauge_common::words::{bytes, counted};
use icegauge_common::{Error, Result};
use icegauge_scan::plan::Plan;
use icegauge_scan::split::{DataFile, DeleteFile, DeleteKind, PartitionId, Split};
use icegauge_write::{Change, Committer, Target};

use super::Upkeep;
use super::commit_times::{self, CommitTimes, DAY_MS};
use super::groups::whole_files;
use crate::write::commit_change;

impl Upkeep<'_> {
    pub(super) async fn lifecycle(&mut self, mut target: Target) -> Result<()> {
        let (id, mut committer, now_ms) =
            (self.new_snapshot_id(), Committer::default(), self.writer.now.timestamp_millis());
        loop {
            let days = match target.table.metadata.setting::<i64>(LIFECYCLE)? {
                None => return self.leave(StepStatus::NothingToDo, "The table has no lifecycle."),
                Some(..=0) => return Err(Error::new(format!("the table's `{LIFECYCLE}` must be 1 or more"))),
                Some(days) => days,
            };
            let plan = self.plan(&target).await?;
            let files = whole_files(&plan).await?;
            let idle = idle_partitions(&plan, &files, now_ms.saturating_sub(days.saturating_mul(DAY_MS)));
            let for_long = format!("no write for {}", counted(days as u64, "day"));
            if idle.is_empty() {
                self.leave(StepStatus::NothingToDo, &format!("No partition has had {for_long}."))?;
                break;
            }
            let deletes = idle.iter().flatten().flat_map(|file| &file.own_deletes);
            let vectors = deletes.filter(|file| matches!(file.kind, DeleteKind::Vector(_))).map(DeleteFile::key);
            let removed = idle.iter().flatten().map(|file| (file.path.clone(), None)).chain(vectors).collect();
            if !self.apply
                || self.try_commit(&mut target, &mut committer, id, &Change { removed, ..Change::default() }).await?
            {
                idle.iter().flatten().for_each(|file| self.outcome.note_removed(&file.path, file.size));
                let what = format!(
                    "{} with {for_long} ({})",
                    counted(idle.len() as u64, "partition"),
                    bytes(self.outcome.bytes_removed)
                );
                self.say(["drop", "Dropped"], what);
                break;
            }
        }
        if !self.apply {
            return Ok(());
        }
        commit_change(target.reload().await?, |draft| commit_times::note(draft, now_ms)).await
    }
}

/// The files of each partition whose rows and deletes were all written before a time. Files of no partition never go.
fn idle_partitions<'a>(plan: &Plan, files: &'a [Split], since: i64) -> Vec<Vec<&'a DataFile>> {
    let (metadata, mut partitions) = (&plan.table.table.metadata, HashMap::<PartitionId, Vec<&DataFile>>::new());
    files.iter().for_each(|split| partitions.entry(split.file.partition).or_default().push(&split.file));
    let times = CommitTimes::of(metadata);
    let is_idle = |(id, files): &(PartitionId, Vec<&DataFile>)| {
        let spec = plan.found().partitions.get(id).and_then(|(spec, _)| metadata.specs.get(spec));
        spec.is_some_and(|spec| !spec.is_unpartitioned())
            && files.iter().all(|file| times.of_file(file) < since)
            && plan
                .deletes_of(files.iter().copied())
                .iter()
                .all(|file| times.of_sequence_number(file.sequence_number) < since)
    };
    partitions.into_iter().filter(is_idle).map(|(_, files)| files).collect()
}
