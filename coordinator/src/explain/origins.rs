//! The commits that brought the rows that miss.
//!
//! A row in a file that an append wrote is that commit's. One in a file that a rewrite wrote is sought, by its digest,
//! in the files that the rewrite replaced, and so on back. Each row that is found there accounts for one that misses.

use std::collections::{BTreeMap, HashMap, HashSet};

use chrono::DateTime;
use icegauge_common::Result;
use icegauge_common::causes::CommitCause;
use icegauge_common::commits::writer;
use icegauge_common::words;
use icegauge_measure::explain::{Digests, Missed};
use icegauge_scan::plan::Plan;
use icegauge_scan::split::{PartitionId, Split};
use icegauge_table::metadata::Snapshot;
use itertools::Itertools;

use super::history::{Age, History, Rewrite};
use super::passes::Passes;

const MOST_COMMITS: usize = 100;
/// A table that is rewritten whole each night has many copies in its history. Following stops once the replaced files
/// that were read hold this many times its rows, if that is more than the least.
const MOST_TIMES_READ: u64 = 5;
const LEAST_ROWS_READ: u64 = 100_000_000;

const EXPIRED: &str = "their file was written by a snapshot that has expired";
const HISTORY_EXPIRED: &str = "their file was rewritten, and the history before that has expired";
const FILES_GONE: &str = "their file was rewritten, and the files that it replaced are gone";
const NOT_FOUND: &str = "a compaction wrote them, but they are in none of the files that it replaced";
const TOO_OFTEN: &str = "their files were rewritten too often to follow them back to the start";
const TOO_MANY: &str = "their files were rewritten, and they are too many to follow within --memory";

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Origin {
    Commit(i64),
    Unknown(&'static str),
}

/// One rule's misses, by their origin.
#[derive(Default)]
pub(super) struct Origins {
    misses: HashMap<Origin, u64>,
    by_id: BTreeMap<i64, u64>,
    /// The commits that were reached through a rewrite.
    rewritten: HashSet<i64>,
}

/// A row that misses a rule, in a file of some commit.
#[derive(Clone, Copy)]
struct Row {
    digest: u128,
    rule: usize,
    commit: Option<i64>,
    partition: PartitionId,
    misses: u32,
}

struct Tracer<'a> {
    passes: &'a Passes<'a>,
    plan: &'a Plan,
    history: &'a History<'a>,
    origins: Vec<Origins>,
    /// By the age of the rewrite that they are to be followed through.
    waiting: BTreeMap<Option<Age>, (Rewrite<'a>, Vec<Row>)>,
    /// The spec of each partition that has been met.
    specs: HashMap<PartitionId, i32>,
    /// How many more rows may be read.
    allowance: u64,
}

/// One for each rule.
pub(super) async fn trace(
    passes: &Passes<'_>,
    plan: &Plan,
    history: &History<'_>,
    missed: &mut [Missed],
) -> Result<Vec<Origins>> {
    let origins = missed.iter().map(|_| Origins::default()).collect();
    let allowance = plan.whole().rows_expected().saturating_mul(MOST_TIMES_READ).max(LEAST_ROWS_READ);
    let mut tracer =
        Tracer { passes, plan, history, origins, waiting: BTreeMap::new(), specs: HashMap::new(), allowance };
    tracer.note_specs(plan);
    for (rule, missed) in missed.iter_mut().enumerate() {
        for (commit, misses) in &missed.by_commit {
            if commit.and_then(|id| history.rewrite(id)).is_none() {
                tracer.credit_commit(rule, *commit, *misses);
            } else if missed.rewritten.is_none() {
                tracer.credit(rule, Origin::Unknown(TOO_MANY), *misses);
            }
        }
        for Digests { commit, partition, rows } in missed.rewritten.take().into_iter().flatten() {
            rows.into_iter().for_each(|(digest, misses)| tracer.place(Row { digest, rule, commit, partition, misses }));
        }
    }
    while let Some((_, (rewrite, rows))) = tracer.waiting.pop_last() {
        if tracer.allowance == 0 {
            tracer.give_up(&rows, TOO_OFTEN);
        } else {
            tracer.follow(rewrite, rows).await?;
        }
    }
    Ok(tracer.origins)
}

impl<'a> Tracer<'a> {
    fn credit_commit(&mut self, rule: usize, commit: Option<i64>, misses: u64) {
        commit.into_iter().for_each(|id| *self.origins[rule].by_id.entry(id).or_default() += misses);
        let known = commit.filter(|id| self.history.snapshot(*id).is_some());
        self.credit(rule, known.map_or(Origin::Unknown(EXPIRED), Origin::Commit), misses);
    }

    fn credit(&mut self, rule: usize, origin: Origin, misses: u64) {
        *self.origins[rule].misses.entry(origin).or_default() += misses;
    }

    fn give_up(&mut self, rows: &[Row], cause: &'static str) {
        rows.iter().for_each(|row| self.credit(row.rule, Origin::Unknown(cause), row.misses.into()));
    }

    /// For a row that has just been found in the files of a commit.
    fn place(&mut self, row: Row) {
        if let Some(rewrite) = row.commit.and_then(|id| self.history.rewrite(id)) {
            let age = self.history.age(Some(rewrite.last.id));
            self.waiting.entry(age).or_insert_with(|| (rewrite, Vec::new())).1.push(row);
        } else {
            self.origins[row.rule].rewritten.extend(row.commit);
            self.credit_commit(row.rule, row.commit, row.misses.into());
        }
    }

    /// For a row that its commit did not take from another file.
    fn settle(&mut self, row: Row) {
        let operation = row.commit.and_then(|id| self.history.snapshot(id)?.operation());
        if operation == Some("replace") {
            self.give_up(&[row], NOT_FOUND);
        } else {
            self.credit_commit(row.rule, row.commit, row.misses.into());
        }
    }

    async fn follow(&mut self, rewrite: Rewrite<'a>, mut rows: Vec<Row>) -> Result<()> {
        let Some(before) = rewrite.first.parent_id.and_then(|id| self.history.snapshot(id)) else {
            self.give_up(&rows, HISTORY_EXPIRED);
            return Ok(());
        };
        let (found, written) = match self.seek(before, rewrite.last, &rows).await {
            Err(error) if error.is_not_found() => {
                self.give_up(&rows, FILES_GONE);
                return Ok(());
            }
            sought => sought?,
        };
        // A source that claims to be newer than its rewrite would lead in a circle.
        let (history, mut sources) = (self.history, Vec::new());
        for file in found.iter().filter(|file| history.age(file.commit) < history.age(Some(rewrite.first.id))) {
            sources.extend(file.rows.iter().map(|(digest, _)| (*digest, history.age(file.commit), file)));
        }
        sources.sort_unstable_by_key(|(digest, age, _)| (*digest, *age));
        let copies = written.iter().flat_map(|file| &file.rows).counts_by(|(digest, _)| *digest);
        rows.sort_unstable_by_key(|row| (row.digest, row.rule));
        for equal in rows.chunk_by_mut(|a, b| (a.digest, a.rule) == (b.digest, b.rule)) {
            equal.sort_by_key(|row| history.age(row.commit));
            let digest = equal[0].digest;
            let first = sources.partition_point(|(other, ..)| *other < digest);
            // Of equal rows the oldest pair off, and the oldest are also those that `--since` left unjudged.
            let unjudged = copies.get(&digest).map_or(0, |copies| copies.saturating_sub(equal.len()));
            let mut files = sources[first..].iter().take_while(|(other, ..)| *other == digest).skip(unjudged);
            for row in equal {
                match files.next() {
                    Some((_, _, file)) => self.place(Row { commit: file.commit, partition: file.partition, ..*row }),
                    None => self.settle(*row),
                }
            }
        }
        Ok(())
    }

    /// The rows that equal these, in the files that a rewrite removed. Under `--since`, those in the files that it
    /// wrote come too.
    async fn seek(
        &mut self,
        before: &Snapshot,
        after: &Snapshot,
        rows: &[Row],
    ) -> Result<(Vec<Digests>, Vec<Digests>)> {
        let (old, new) = futures::try_join!(self.plan.at(before, Some(after)), self.plan.at(after, Some(before)))?;
        futures::try_join!(old.all_splits(), new.all_splits())?;
        self.note_specs(&old);
        self.note_specs(&new);
        let found = self.seek_in(&old, &new, rows).await?;
        let may_have_unjudged_copies = self.passes.run.request.since.is_some() && !found.is_empty();
        Ok((found, if may_have_unjudged_copies { self.seek_in(&new, &old, rows).await? } else { Vec::new() }))
    }

    /// Looks in the files that `plan` has and `other` has not. Within one spec, a row keeps its partition.
    async fn seek_in(&mut self, plan: &Plan, other: &Plan, rows: &[Row]) -> Result<Vec<Digests>> {
        let shared: HashSet<&String> = other.all_splits().await?.iter().map(|split| &split.file.path).collect();
        let partitions: HashSet<PartitionId> = rows.iter().map(|row| row.partition).dedup().collect();
        let specs: HashSet<Option<&i32>> = partitions.iter().map(|partition| self.specs.get(partition)).collect();
        let may_hold = |split: &&Split| {
            let own_spec = self.specs.get(&split.file.partition);
            !shared.contains(&split.file.path)
                && (partitions.contains(&split.file.partition) || specs.iter().any(|spec| *spec != own_spec))
        };
        let splits: Vec<Split> = plan.all_splits().await?.iter().filter(may_hold).cloned().collect();
        self.allowance = splits.iter().map(Split::rows).fold(self.allowance, u64::saturating_sub);
        self.passes.find(plan, splits, rows.iter().map(|row| row.digest).sorted_unstable().dedup().collect()).await
    }

    fn note_specs(&mut self, plan: &Plan) {
        self.specs.extend(plan.found().partitions.iter().map(|(id, (spec, _))| (*id, *spec)));
    }
}

impl Origins {
    /// Each commit with its misses, whether it has expired or not.
    pub(super) fn commits(&self) -> impl Iterator<Item = (i64, u64)> {
        self.by_id.iter().map(|(id, misses)| (*id, *misses))
    }

    /// Whether some of the commit's own files have been replaced.
    pub(super) fn was_rewritten(&self, commit: i64) -> bool {
        self.rewritten.contains(&commit)
    }

    /// Most misses first, and of equals the newest. Their misses add up to the rule's.
    pub(super) fn causes(&self, history: &History) -> Vec<CommitCause> {
        let age = |origin: &Origin| if let Origin::Commit(id) = origin { history.age(Some(*id)) } else { None };
        let sorted = self.misses.iter().sorted_by_key(|(origin, misses)| (**misses, age(origin), **origin)).rev();
        let cause = |(origin, misses): (&Origin, &u64)| match origin {
            Origin::Commit(id) => {
                let snapshot = history.snapshot(*id);
                CommitCause {
                    snapshot_id: Some(id.to_string()),
                    committed_at: snapshot.and_then(|it| DateTime::from_timestamp_millis(it.timestamp_ms)),
                    operation: snapshot.and_then(Snapshot::operation).map(str::to_owned),
                    writer: snapshot.and_then(|it| writer(&it.summary)),
                    misses: *misses,
                    note: None,
                }
            }
            Origin::Unknown(cause) => unnamed(*misses, cause.to_string()),
        };
        let mut causes: Vec<CommitCause> = sorted.map(cause).collect();
        if causes.len() > MOST_COMMITS {
            let rest = causes.split_off(MOST_COMMITS - 1);
            let note = format!("they came with {}", words::counted(rest.len() as u64, "other commit"));
            causes.push(unnamed(rest.iter().map(|cause| cause.misses).sum(), note));
        }
        causes
    }
}

fn unnamed(misses: u64, note: String) -> CommitCause {
    CommitCause { misses, note: Some(note), ..CommitCause::default() }
}
