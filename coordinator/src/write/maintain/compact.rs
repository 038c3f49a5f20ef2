//! The step `compact`. Groups run as tasks, and are committed in batches, so an interruption loses little.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use icegauge_common::maintenance::StepStatus;
use icegauge_common::words::{bytes, counted};
use icegauge_common::{Error, Result};
use icegauge_measure::write::Step;
use icegauge_scan::plan::Plan;
use icegauge_scan::split::{DataFile, DeleteFile, DeleteKind, Split};
use icegauge_write::{Change, Committer, NewFile, Target};
use tokio::sync::mpsc;

use super::Upkeep;
use super::conflicts::Start;
use super::groups::{self, Group, whole_files};
use crate::write::tasks::paths;
use crate::write::{MAIN, Writer};

/// Finished groups wait so long for others to share their commit.
const BATCH_TIME: Duration = Duration::from_secs(20);

/// A group, and the files that were proved to hold its rows.
type Rewritten = (Group, Vec<NewFile>);

/// What the commits of one compaction have come to.
#[derive(Default)]
struct Tally {
    written: HashSet<String>,
    data_files: u64,
    delete_files: u64,
    /// Of the groups that another writer changed meanwhile.
    files_left: u64,
}

impl Upkeep<'_> {
    pub(super) async fn compact(&mut self, mut target: Target) -> Result<()> {
        let (start, groups) = loop {
            let plan = self.plan(&target).await?;
            let groups = groups::choose(&plan, target.layout()?.target_file_bytes()?).await?;
            if let Some(doubt) = plan.facts().doubt() {
                return Err(Error::new(format!("engines may differ on the rows of {doubt}")));
            }
            // A table that was raised to version 3 numbers its rows at its next commit, and they must keep those numbers.
            let lacks_ids = target.table.metadata.format_version >= 3
                && groups.iter().flat_map(Group::data_files).any(|it| it.first_row_id.is_none());
            if !(self.apply && lacks_ids && self.outcome.snapshots.is_empty()) {
                break (
                    Start { plan, sequence_number: target.head(MAIN)?.map_or(0, |head| head.sequence_number) },
                    groups,
                );
            }
            let (id, change) = (self.new_snapshot_id(), Change { keeps_rows: true, ..Change::default() });
            self.try_commit(&mut target, &mut Committer::default(), id, &change).await?;
            target = target.reload().await?;
        };
        groups.first().map(|_| target.layout()?.require_writable()).transpose()?;
        let (files, rewritten) = (whole_files(&start.plan).await?, groups.iter().flat_map(Group::data_files));
        let gone: HashSet<&str> = rewritten.clone().map(|file| file.path.as_str()).collect();
        let dangling = start.dangling(
            &start.plan,
            files.iter().map(|split| &*split.file).filter(|file| !gone.contains(file.path.as_str())),
        );
        if groups.is_empty() && dangling.is_empty() {
            return self.leave(StepStatus::NothingToDo, "No files are worth writing again.");
        }
        if !self.apply {
            let tally = self.note(Tally::default(), rewritten, dangling);
            self.tell(&tally);
            return Ok(());
        }
        self.writer.job.live.lock().rows_expected +=
            groups.iter().flat_map(|group| &group.files).map(Split::rows).sum::<u64>();
        let (writer, (sender, receiver)) = (self.writer, mpsc::unbounded_channel());
        let rewrite_all = async {
            let (sender, mut failure) = (sender, None);
            let mut tasks: FuturesUnordered<_> =
                groups.iter().map(|group| rewrite(writer, &target, &start, group.clone()).boxed()).collect();
            while let Some(done) = tasks.next().await {
                match done {
                    Ok(done) => drop(sender.send(done)),
                    Err(error) => failure = failure.or(Some(error)),
                }
            }
            Ok(failure)
        };
        let (failure, ()) = futures::try_join!(rewrite_all, self.commit_batches(&target, &start, receiver))?;
        failure.map_or(Ok(()), Err)
    }

    async fn commit_batches(
        &mut self,
        target: &Target,
        start: &Start,
        mut done: mpsc::UnboundedReceiver<Rewritten>,
    ) -> Result<()> {
        let (mut tally, mut is_open) = (Tally::default(), true);
        while is_open {
            let (mut batch, due) = (Vec::new(), Instant::now() + BATCH_TIME);
            while is_open && (batch.is_empty() || Instant::now() < due) {
                match tokio::time::timeout(BATCH_TIME, done.recv()).await {
                    Ok(Some(rewritten)) => batch.push(rewritten),
                    Ok(None) => is_open = false,
                    Err(_) => {}
                }
            }
            tally = self.commit_batch(target.reload().await?, start, batch, tally).await?;
            self.tell(&tally);
        }
        Ok(())
    }

    async fn commit_batch(
        &mut self,
        mut target: Target,
        start: &Start,
        mut batch: Vec<Rewritten>,
        mut tally: Tally,
    ) -> Result<Tally> {
        let (id, mut committer) = (self.new_snapshot_id(), Committer::default());
        loop {
            let now = self.plan(&target).await?;
            let files = whole_files(&now).await?;
            let mut live: HashMap<&str, &DataFile> =
                files.iter().map(|split| (split.file.path.as_str(), &*split.file)).collect();
            let conflicting: Vec<Rewritten> =
                batch.extract_if(.., |(group, _)| !start.still_holds(group, &now, &live)).collect();
            tally.files_left += conflicting.iter().map(|(group, _)| group.files.len() as u64).sum::<u64>();
            committer.discard(&target.storage, paths(conflicting.iter().flat_map(|(_, new)| new))).await;

            let old: Vec<&DataFile> = batch.iter().flat_map(|(group, _)| group.data_files()).collect();
            old.iter().for_each(|file| _ = live.remove(file.path.as_str()));
            // The position deletes of the start cannot name a file that has been written since.
            live.retain(|path, file| {
                !(tally.written.contains(*path)
                    && file.own_deletes.is_empty()
                    && !has_later_positions(start, &now, file))
            });
            let dangling = start.dangling(&now, live.into_values());
            let removed =
                old.iter().map(|file| (file.path.clone(), None)).chain(dangling.iter().map(|file| file.key()));
            let files = batch.iter().flat_map(|(_, new)| new.iter().cloned()).collect();
            let change = Change { files, removed: removed.collect(), keeps_rows: true, ..Change::default() };
            if change.removed.is_empty() {
                return Ok(tally);
            }
            match self.try_commit(&mut target, &mut committer, id, &change).await {
                Ok(false) => continue,
                Ok(true) => {}
                Err(error) => {
                    committer.discard(&target.storage, paths(&change.files)).await;
                    return Err(error);
                }
            }
            tally.written.extend(paths(&change.files));
            self.outcome.files_added += change.files.len() as u64;
            self.outcome.bytes_added += change.files.iter().map(|file| file.size).sum::<u64>();
            return Ok(self.note(tally, old, dangling));
        }
    }

    fn note<'a>(
        &mut self,
        mut tally: Tally,
        data: impl IntoIterator<Item = &'a DataFile>,
        deletes: Vec<&DeleteFile>,
    ) -> Tally {
        for file in data {
            tally.data_files += 1;
            self.outcome.note_removed(&file.path, file.size);
        }
        for file in deletes {
            tally.delete_files += 1;
            let size = if let DeleteKind::Vector(range) = &file.kind { range.end - range.start } else { file.size };
            self.outcome.note_removed(&file.path, size);
        }
        tally
    }

    fn tell(&mut self, tally: &Tally) {
        let deletes = Some(tally.delete_files)
            .filter(|count| *count > 0)
            .map(|count| format!(" and {}", counted(count, "delete file")));
        let old = format!(
            "{}{} ({})",
            counted(tally.data_files, "data file"),
            deletes.unwrap_or_default(),
            bytes(self.outcome.bytes_removed)
        );
        let new = format!(
            " with {} ({}), whose rows were read back and are the same",
            counted(self.outcome.files_added, "file"),
            bytes(self.outcome.bytes_added)
        );
        match self.outcome.files_removed {
            0 => {
                (self.outcome.status, self.outcome.summary) = (StepStatus::NothingToDo, "Nothing was replaced.".into())
            }
            _ if tally.data_files == 0 => self
                .say(["drop", "Dropped"], format!("{} that no row needs", counted(tally.delete_files, "delete file"))),
            _ => self.say(["replace", "Replaced"], if self.apply { old + &new } else { old }),
        }
        if tally.files_left > 0 {
            self.outcome.summary +=
                &format!(" Left {} that another writer changed meanwhile.", counted(tally.files_left, "file"));
        }
    }
}

/// Whether position deletes that have come since the start may name a file.
fn has_later_positions(start: &Start, now: &Plan, file: &DataFile) -> bool {
    now.deletes_of([file])
        .iter()
        .any(|deletes| deletes.kind == DeleteKind::Positions && deletes.sequence_number > start.sequence_number)
}

async fn rewrite(writer: &Writer<'_>, target: &Target, start: &Start, group: Group) -> Result<Rewritten> {
    let step = || {
        let (plan, Group { files, partition }) = (start.plan.clone(), group.clone());
        async move { Ok((Step::Compact { fields: plan.table.schema.fields.clone(), partition }, plan.slice(files).await?)) }
    };
    let mut files = writer.run_task(target, step, || false).await?.files;
    files.iter_mut().for_each(|file| file.sequence_number = Some(start.sequence_number));
    Ok((group, files))
}
