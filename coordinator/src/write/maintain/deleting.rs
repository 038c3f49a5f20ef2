//! The steps that delete files. A file goes only once the table, as it is loaded after the commit, has no use for it.

use crate::write::{MAIN, load_ids};
use futures::{StreamExt, stream};
use icegauge_care::garbage::{Doomed, Survey, forbids_deleting};
use icegauge_care::retention::{self, Expired};
use icegauge_common::Result;
use icegauge_common::maintenance::StepStatus;
use icegauge_common::words::{bytes, counted};
use icegauge_write::{Committer, Draft, Outcome, Target};

use super::{Upkeep, commit_times};

const SHARED: &str = "`gc.enabled` is false, so the table may share its files.";
const DELETED_AT_ONCE: usize = 32;

impl Upkeep<'_> {
    pub(super) async fn expire(&mut self, target: Target) -> Result<()> {
        let now = self.writer.now;
        let due = |target: &Target| match forbids_deleting(&target.table)? {
            true => Ok(Expired::default()),
            false => retention::expired(&target.table.metadata, &target.json, now),
        };
        let is_none = |expired: &Expired| expired.snapshots.is_empty() && expired.refs.is_empty();
        let mut expired = due(&target)?;
        if forbids_deleting(&target.table)? {
            return self.leave(StepStatus::Skipped, SHARED);
        }
        if is_none(&expired) {
            return self.leave(
                StepStatus::NothingToDo,
                &format!("No snapshot is past the table's retention.{}", for_flink(&expired)),
            );
        }
        let survey = Survey::take(&target).await?;
        expired = due(&survey.target)?;
        let (mut freed, mut borrowed) = survey.freed_by(&expired.snapshots)?;
        if self.apply {
            let (mut committer, mut later) = (Committer::default(), None);
            while !is_none(&expired) {
                let mut draft = Draft::new(later.as_ref().unwrap_or(&survey.target));
                commit_times::note(&mut draft, now.timestamp_millis())?;
                load_ids::note(&mut draft, MAIN)?;
                draft.expire(&expired.refs, &expired.snapshots)?;
                let Outcome::Again(now) = committer.commit(draft).await? else { break };
                expired = due(later.insert(*now))?;
            }
            let after = target.reload().await?;
            (freed, borrowed) = survey.freed_in(&after).await?;
            freed.retain(|_| forbids_deleting(&after.table) == Ok(false));
        }
        self.outcome.snapshots = expired.snapshots.iter().map(i64::to_string).collect();
        let deleted = self.delete(&target, freed).await;
        let refs = Some(expired.refs.join("`, `"))
            .filter(|names| !names.is_empty())
            .map(|names| format!(" and the branches or tags `{names}`"));
        let (snapshots, files) = (counted(expired.snapshots.len() as u64, "snapshot"), self.files_removed());
        let and = if self.apply { "and deleted" } else { "and delete" };
        self.say(["expire", "Expired"], format!("{snapshots}{}, {and} {files}", refs.unwrap_or_default()));
        if borrowed > 0 {
            self.outcome.summary += &format!(" Left {} outside the table's folders.", counted(borrowed as u64, "file"));
        }
        self.outcome.summary += &for_flink(&expired);
        deleted
    }

    pub(super) async fn metadata(&mut self, target: Target) -> Result<()> {
        const ASKED: &str = "write.metadata.delete-after-commit.enabled";
        let metadata = &target.table.metadata;
        if forbids_deleting(&target.table)? {
            return self.leave(StepStatus::Skipped, SHARED);
        }
        if metadata.setting(ASKED)? == Some(false) {
            return self.leave(StepStatus::Skipped, &format!("`{ASKED}` is false."));
        }
        // Until the log is full, no file has dropped out of it.
        let is_full =
            metadata.metadata_log.len() >= metadata.setting("write.metadata.previous-versions-max")?.unwrap_or(100);
        let old = if is_full { Survey::take(&target).await?.old_metadata()? } else { Vec::new() };
        if old.is_empty() {
            return self.leave(StepStatus::NothingToDo, "No metadata file is older than those that the table keeps.");
        }
        let deleted = self.delete(&target, old).await;
        self.say(["delete", "Deleted"], format!("{} of old metadata", self.files_removed()));
        deleted
    }

    pub(super) async fn orphans(&mut self, target: Target) -> Result<()> {
        if forbids_deleting(&target.table)? {
            return self.leave(StepStatus::Skipped, SHARED);
        }
        let (orphans, young) = Survey::take(&target).await?.orphans(self.writer.now)?;
        let deleted = match orphans.is_empty() {
            true => self.leave(StepStatus::NothingToDo, "No file is an orphan."),
            false => {
                let deleted = self.delete(&target, orphans).await;
                self.say(["delete", "Deleted"], format!("{} that nothing refers to", self.files_removed()));
                deleted
            }
        };
        if young > 0 {
            self.outcome.summary +=
                &format!(" Left {} under three days old, which a write may yet commit.", counted(young as u64, "file"));
        }
        deleted
    }

    /// Notes those that have gone, and gives the error of the first that has not.
    async fn delete(&mut self, target: &Target, files: Vec<Doomed>) -> Result<()> {
        let apply = self.apply;
        let delete = |file: Doomed| async move {
            if apply {
                target.storage.file(&file.location).await?.delete().await?;
            }
            Result::<_>::Ok(file)
        };
        let (mut deleted, mut ended) = (stream::iter(files).map(delete).buffered(DELETED_AT_ONCE).boxed(), Ok(()));
        while let Some(file) = deleted.next().await {
            ended = ended.and(file.map(|file| self.outcome.note_removed(&file.location, file.size)));
        }
        ended
    }

    fn files_removed(&self) -> String {
        format!("{} ({})", counted(self.outcome.files_removed, "file"), bytes(self.outcome.bytes_removed))
    }
}

fn for_flink(expired: &Expired) -> String {
    match expired.kept_for_flink as u64 {
        0 => String::new(),
        count => format!(" Kept {} from which a Flink job may be restored.", counted(count, "snapshot")),
    }
}
