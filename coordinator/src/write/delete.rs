//! `DELETE`: deletes by position, for the rows that match when it commits.

use icegauge_sql::statement::Condition;
use std::collections::{HashMap, HashSet};

use icegauge_common::report::Report;
use icegauge_common::words::counted;
use icegauge_common::writing::Written;
use icegauge_common::{Context, Error, Result};
use icegauge_table::Selector;
use icegauge_write::{Change, Committer, Draft, NewFile, Outcome, Target};

use super::tasks::paths;
use super::{Writer, summed};
use crate::{bind, planning};

const ROWS_DELETED: &str = "icegauge.deleted-rows";

/// What has been found of each data file, by a hash of it and of the deletes that it had then. After a lost race, only
/// the files that are new or have other deletes are read. So no delete names a file that has been rewritten.
type Known = HashMap<u128, Option<NewFile>>;

impl Writer<'_> {
    pub(super) async fn delete(&self, mut target: Target, condition: Option<&Condition>) -> Result<Report> {
        require_deletes(&target)?;
        self.read_rules(&target)?;
        let (id, mut known, mut committer) = (self.snapshot_id("delete"), Known::new(), Committer::default());
        let mut kept = HashSet::new();
        let deleted = async {
            loop {
                if let Some(own) = target.table.metadata.snapshot(id) {
                    kept.extend(paths(known.values().flatten()));
                    return Result::<_>::Ok(summed(own, ROWS_DELETED));
                }
                let files = self.matching(&target, condition, &mut known).await?;
                let rows: u64 = files.iter().flat_map(|file| &file.deleted).map(|deleted| deleted.rows).sum();
                if rows == 0 {
                    return Ok(0);
                }
                let change =
                    Change { files, summary: [(ROWS_DELETED.into(), rows.to_string())].into(), ..Change::default() };
                let mut draft = Draft::new(&target);
                draft.add_snapshot(id, target.head(self.branch())?.map(|head| head.id), &change).await?;
                draft.move_branch(self.branch(), id)?;
                let Outcome::Again(now) = committer.commit(draft).await? else {
                    kept.extend(paths(&change.files));
                    return Ok(rows);
                };
                target = *now;
            }
        };
        let deleted = deleted.await;
        committer
            .discard(&target.storage, paths(known.values().flatten().filter(|file| !kept.contains(&file.path))))
            .await;
        let (rows_deleted, name) = (deleted?, target.name());
        let summary = match rows_deleted {
            0 => format!("No row of {name} matches."),
            _ => format!("Deleted {} from {name}{}, as snapshot {id}.", counted(rows_deleted, "row"), self.on_branch()),
        };
        let snapshot_id = (rows_deleted > 0).then(|| id.to_string());
        Ok(self.report(Some(&target), None, Written { snapshot_id, rows_deleted, summary, ..Written::default() }))
    }

    async fn matching(
        &self,
        target: &Target,
        condition: Option<&Condition>,
        known: &mut Known,
    ) -> Result<Vec<NewFile>> {
        target.head(self.branch())?;
        let is_main = target.table.metadata.starts_from_main(self.branch());
        let selector = if is_main { Selector::Current } else { Selector::Reference(self.branch().to_owned()) };
        let table = self.open(&Draft::new(target), &selector)?;
        let bind = |sql: &str| bind::condition(sql, &table.schema, self.now);
        let filter =
            condition.map(|it| bind(&it.text).or_else(|_| bind(&it.unqualified))).transpose().context(|| "WHERE")?;
        let redaction = self.redaction.lock().in_other(&table.schema);
        let plan = planning::plan(table, filter, &redaction).await?;
        let basis = plan.basis() ^ u128::from(target.table.metadata.format_version);
        let whole = plan.all_splits().await?.iter().filter(|split| split.is_first()).map(|split| split.whole(None));
        let files: Vec<_> = whole.map(|file| (plan.split_id(&file).content ^ basis, file)).collect();
        let unread: Vec<_> = files.iter().filter(|(key, _)| !known.contains_key(key)).cloned().collect();
        self.job.live.lock().rows_expected += unread.iter().map(|(_, file)| file.rows()).sum::<u64>();
        let written = self.write_deletes(target, &plan, unread.iter().map(|(_, file)| file.clone()).collect()).await?;
        let of_file = |file: NewFile| Some((file.deleted.as_ref()?.data_file.clone(), file));
        let mut written: HashMap<String, NewFile> = written.into_iter().filter_map(of_file).collect();
        known.extend(unread.into_iter().map(|(key, file)| (key, written.remove(&file.file.path))));
        Ok(files.iter().filter_map(|(key, _)| known[key].clone()).collect())
    }
}

pub(super) fn require_deletes(target: &Target) -> Result<()> {
    match target.table.metadata.format_version {
        1 => Err(Error::new(format!(
            "{} is of format version 1, which takes only appends; ALTER TABLE … SET TBLPROPERTIES ('format-version'='2') \
             raises it",
            target.name()
        ))),
        _ => Ok(()),
    }
}
