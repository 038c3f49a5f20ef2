//! `maintain`: the upkeep of a table's files. Each step starts from the table as it is then, and one that fails stops no other.
//!
//! - `compact` has the `groups` of files written again, and `conflicts` says which of them can still be committed.
//! - `lifecycle` drops old partitions, by the `commit_times` that outlast expiry.
//! - `deleting` has the steps that delete files: `expire`, `metadata` and `orphans`.

mod commit_times;
mod compact;
mod conflicts;
mod deleting;
mod groups;
mod lifecycle;

use icegauge_care::health;
use icegauge_common::Result;
use icegauge_common::health::FindingKind;
use icegauge_common::maintenance::{Maintained, Maintenance, Outcome, Step, StepReport, StepStatus};
use icegauge_common::report::{Report, Status};
use icegauge_common::words::counted;
use icegauge_common::writing::Written;
use icegauge_scan::plan::Plan;
use icegauge_table::Selector;
use icegauge_write::{Change, Committer, Draft, Outcome as Answer, Target};

use super::{MAIN, Writer};
use crate::planning;

/// One step at work.
struct Upkeep<'a> {
    writer: &'a Writer<'a>,
    apply: bool,
    /// What it has done so far.
    outcome: Outcome,
}

impl Writer<'_> {
    pub(super) async fn maintain(&self, asked: &Maintenance) -> Result<Report> {
        let target = self.target(&self.request.table).await?;
        let redaction = self.redaction.lock().in_other(target.table.metadata.current_schema());
        redaction.hidden_folders(&target.table.metadata);
        let causes = if asked.if_worth_it { Some(self.findings(&target).await?) } else { None };
        let mut steps = Vec::new();
        for step in asked.steps().filter(|step| causes.as_ref().is_none_or(|causes| has_cause(*step, causes))) {
            let mut upkeep = Upkeep { writer: self, apply: asked.apply, outcome: Outcome::default() };
            let ended = async { upkeep.run(step, target.reload().await?).await }.await;
            let mut outcome = upkeep.outcome;
            if let Err(error) = ended {
                outcome.summary =
                    format!("{} It stopped: {}", outcome.summary, self.redacted(error)).trim_start().to_owned();
                outcome.status = StepStatus::Error;
            }
            redaction.conceal(&mut outcome.removed);
            steps.push(StepReport { step, outcome });
        }
        let failed = steps.iter().find(|it| it.outcome.status == StepStatus::Error);
        let reason = failed.map(|it| format!("{}: {}", it.step.name(), it.outcome.summary));
        let (status, maintained) = (
            if reason.is_some() { Status::Error } else { Status::Passed },
            Some(Maintained { applied: asked.apply, steps }),
        );
        Ok(Report { status, reason, maintained, written: None, ..self.report(Some(&target), None, Written::default()) })
    }

    async fn findings(&self, target: &Target) -> Result<Vec<FindingKind>> {
        let request =
            health::Request { table: &target.source.location, name: None, maps: &[], now: self.now, verify_with: None };
        let health = Box::pin(health::check(&target.storage, request)).await?;
        Ok(health.findings.into_iter().map(|finding| finding.kind).collect())
    }
}

fn has_cause(step: Step, findings: &[FindingKind]) -> bool {
    let causes: &[FindingKind] = match step {
        Step::Lifecycle => return true,
        Step::Compact => &[FindingKind::SmallFiles, FindingKind::DeleteDebt],
        Step::Manifests => &[FindingKind::ManyManifests],
        Step::Expire => &[FindingKind::OldSnapshots],
        Step::Metadata | Step::Orphans => &[FindingKind::UnreferencedFiles],
    };
    causes.iter().any(|cause| findings.contains(cause))
}

impl Upkeep<'_> {
    async fn run(&mut self, step: Step, target: Target) -> Result<()> {
        match step {
            Step::Lifecycle => Box::pin(self.lifecycle(target)).await,
            Step::Compact => Box::pin(self.compact(target)).await,
            Step::Manifests => Box::pin(self.manifests(target)).await,
            Step::Expire => Box::pin(self.expire(target)).await,
            Step::Metadata => Box::pin(self.metadata(target)).await,
            Step::Orphans => Box::pin(self.orphans(target)).await,
        }
    }

    /// Says what was done, or would be. `verb` is as in "it would …", and as in "it has …".
    fn say(&mut self, [would, has]: [&str; 2], what: String) {
        (self.outcome.status, self.outcome.summary) = match self.apply {
            true => (StepStatus::Done, format!("{has} {what}.")),
            false => (StepStatus::Planned, format!("Would {would} {what}.")),
        };
    }

    fn leave(&mut self, status: StepStatus, why: &str) -> Result<()> {
        self.outcome = Outcome::of(status, why);
        Ok(())
    }

    /// Of all the files of `main`.
    async fn plan(&self, target: &Target) -> Result<Plan> {
        let table = self.writer.open(&Draft::new(target), &Selector::Current)?;
        let redaction = self.writer.redaction.lock().in_other(&table.schema);
        planning::plan(table, None, &redaction).await
    }

    /// Tries once to add a snapshot to `main`. If that was lost, the table is left as it is now.
    async fn try_commit(
        &mut self,
        target: &mut Target,
        committer: &mut Committer,
        id: i64,
        change: &Change,
    ) -> Result<bool> {
        let mut draft = Draft::new(target);
        let drafted = async {
            draft.add_snapshot(id, target.head(MAIN)?.map(|head| head.id), change).await?;
            draft.move_branch(MAIN, id)
        };
        if let Err(error) = drafted.await {
            committer.abandon(draft).await;
            return Err(error);
        }
        if let Answer::Again(now) = committer.commit(draft).await? {
            *target = *now;
            if target.table.metadata.snapshot(id).is_none() {
                return Ok(false);
            }
        }
        self.outcome.snapshots.push(id.to_string());
        Ok(true)
    }

    fn new_snapshot_id(&self) -> i64 {
        self.writer.snapshot_id(uuid::Uuid::new_v4())
    }

    async fn manifests(&mut self, mut target: Target) -> Result<()> {
        let (id, mut committer) = (self.new_snapshot_id(), Committer::default());
        let merged = loop {
            let merged = match target.head(MAIN)? {
                Some(head) => target.manifests_to_merge(head.id).await?,
                None => Vec::new(),
            };
            if merged.is_empty() {
                return self.leave(StepStatus::NothingToDo, "No manifests are worth merging.");
            }
            let change = Change { merged, keeps_rows: true, ..Change::default() };
            if !self.apply || self.try_commit(&mut target, &mut committer, id, &change).await? {
                break change.merged;
            }
        };
        merged.iter().flatten().for_each(|file| self.outcome.note_removed(&file.path, file.length.unwrap_or(0)));
        self.outcome.files_added = merged.len() as u64;
        self.say(
            ["merge", "Merged"],
            format!("{} into {}", counted(self.outcome.files_removed, "manifest"), merged.len()),
        );
        Ok(())
    }
}
