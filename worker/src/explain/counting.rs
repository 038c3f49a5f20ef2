//! One pass over a slice, for all the rules that failed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::BooleanBufferBuilder;
use icegauge_common::schema::Field;
use icegauge_common::{Context, Result};
use icegauge_measure::explain::{Counting, Digests, Explained, FailedRule};
use icegauge_measure::measurement::Test;
use icegauge_measure::task::{Outcome, Output};
use icegauge_scan::memory::Reservation;
use icegauge_scan::nested::{Frame, merged};
use icegauge_scan::read::RowGroup;
use icegauge_scan::rows::{Decoded, LiveRows, Rows};
use parking_lot::Mutex;

use super::digests;
use super::folder::Folder;
use crate::Worker;
use crate::keys::{self, KeyRole, KeySet};
use crate::rules::{Judge, Prepared, Scoping};
use crate::worker::Sink;

struct Pass {
    counting: Counting,
    rules: Vec<Ready>,
    /// Those of the rules and of the dimensions, each once.
    fields: Vec<Field>,
    /// The folders that no thread is using.
    idle: Mutex<Vec<Folder>>,
    held: Reservation,
    sink: Sink,
}

/// What a rule's judge needs.
struct Ready {
    prepared: Prepared,
    role: KeyRole,
    known: Option<Arc<KeySet>>,
}

/// For each rule, the row of each miss.
type MissedRows = Vec<Vec<usize>>;

pub(super) async fn count(worker: &Worker, mut counting: Counting, rows: &Arc<Rows>, sink: Sink) -> Result<Outcome> {
    // Each thread has a cube of its own.
    counting.room = counting.room.min(worker.memory().size() / 4 / worker.budget().threads as u64);
    let (mut rules, other_bytes) = (Vec::new(), AtomicU64::new(0));
    for rule in &counting.rules {
        rules.push(Ready::new(worker, rule, &counting, &other_bytes).await?);
    }
    let of_rules = counting.rules.iter().flat_map(|rule| rule.measurement.roots());
    let fields = merged(of_rules.chain(counting.dimensions.iter().map(|dimension| &dimension.column.root)));
    let held = worker.memory().reservation("the counts of --explain");
    let pass = Arc::new(Pass { counting, rules, fields, idle: Mutex::default(), held, sink });
    let (visitor, source) = (pass.clone(), rows.clone());
    rows.walk(|_| true, move |live_rows| visitor.clone().visit(source.clone(), live_rows)).await?;
    let finish = async move {
        let mut explained = Explained::default();
        std::mem::take(&mut *pass.idle.lock()).into_iter().for_each(|folder| explained.merge(folder.explained));
        Ok(explained)
    };
    let explained = worker.threads().cpu(finish).await?;
    Ok(Outcome { explained, bytes_read: other_bytes.load(Ordering::Relaxed), ..Outcome::default() })
}

impl Ready {
    async fn new(worker: &Worker, rule: &FailedRule, counting: &Counting, bytes_read: &AtomicU64) -> Result<Self> {
        let mut known = None;
        if let Some(Test::Known(id)) = rule.measurement.rule().map(|rule| &rule.test) {
            let sent = counting.references.iter().find(|(sent, _)| sent == id);
            let (_, reference) = sent.context(|| "the other table was not sent")?;
            let load = keys::load(worker, reference, bytes_read);
            known = Some(worker.shared.references.get(reference.slice.cache_key(*id), load).await?);
        }
        let measurement = rule.measurement.clone();
        let prepared = worker.threads().cpu(async move { Prepared::new(&measurement) }).await?;
        Ok(Self { prepared, role: rule.listed.clone().map_or(KeyRole::None, KeyRole::Judge), known })
    }

    fn judge<'a>(&'a self, rule: &'a FailedRule, row_group: &'a RowGroup) -> Result<Judge<'a>> {
        let row_rule = rule.measurement.rule().context(|| "only a rule on rows can be explained")?;
        let scoping = Scoping::new(&rule.measurement, &self.prepared);
        Ok(Judge::new(scoping, row_rule, self.known.as_deref(), &self.role, row_group, ""))
    }
}

impl Pass {
    async fn visit(self: Arc<Self>, rows: Arc<Rows>, live_rows: LiveRows) -> Result<()> {
        let row_group = &live_rows.row_group;
        let selection = row_group.select(&self.fields)?.normalized().only(live_rows.live.clone());
        let (pass, live) = (self.clone(), live_rows.clone());
        let fold = move |decoded| async move { pass.with_folder(|folder| pass.fold(folder, decoded, &live)) };
        let missed = rows.compute(row_group, vec![selection], fold).await?;
        if missed.iter().any(|rows| !rows.is_empty()) {
            self.digest(&rows, &live_rows, missed).await?;
        }
        self.sink.send(Output::Progress(row_group.rows as u64)).await
    }

    fn with_folder<T>(&self, work: impl FnOnce(&mut Folder) -> Result<T>) -> Result<T> {
        let idle = self.idle.lock().pop();
        let mut folder = idle.unwrap_or_else(|| Folder::new(&self.counting));
        let result = work(&mut folder)?;
        let before = std::mem::replace(&mut folder.reserved, folder.explained.bytes());
        self.held.shrink(before.saturating_sub(folder.reserved));
        self.held.try_grow(folder.reserved.saturating_sub(before))?;
        self.idle.lock().push(folder);
        Ok(result)
    }

    /// Returns the rows that must be followed back through a rewrite.
    fn fold(&self, folder: &mut Folder, mut decoded: Decoded, live_rows: &LiveRows) -> Result<MissedRows> {
        let (rules, row_group) = (&self.counting.rules, &live_rows.row_group);
        let commit = row_group.data_file().snapshot_id;
        let is_rewritten = commit.is_some_and(|commit| self.counting.rewrites.contains(&commit));
        let judges = self.rules.iter().zip(rules).map(|(ready, rule)| ready.judge(rule, row_group));
        let mut judges: Vec<Judge> = judges.collect::<Result<_>>()?;
        let (before, mut followed) = (folder.rows_so_far(), vec![Vec::new(); rules.len()]);
        for batch in decoded.next_selection()? {
            let batch = batch?;
            let (frame, live) = (Frame::new(&self.fields, &batch), live_rows.live_in(&batch));
            let missed = folder.fold(&self.counting, &mut judges, &frame, live.as_ref());
            for (index, rows) in missed.context(|| row_group.location())?.into_iter().enumerate() {
                let missed = &mut folder.explained.missed[index];
                if !rows.is_empty() {
                    *missed.by_commit.entry(commit).or_default() += rows.len() as u64;
                }
                if is_rewritten && missed.rewritten.is_some() {
                    followed[index].extend(rows.into_iter().map(|row| batch.offset + row));
                }
            }
        }
        commit.into_iter().for_each(|commit| folder.note_load(commit, &before));
        Ok(followed)
    }

    async fn digest(&self, rows: &Arc<Rows>, live_rows: &LiveRows, missed: MissedRows) -> Result<()> {
        let (file, length) = (live_rows.row_group.data_file(), live_rows.row_group.rows);
        let mut mask = BooleanBufferBuilder::new(length);
        mask.append_n(length, false);
        missed.iter().flatten().for_each(|row| mask.set_bit(*row, true));
        let all = digests::of_rows(rows, live_rows.narrowed(mask.finish()), &self.counting.fields, |_| true).await?;
        let digest = |same: &[usize]| (all[all.partition_point(|(row, _)| *row < same[0])].1, same.len() as u32);
        self.with_folder(|folder| {
            for (own, missed) in missed.iter().zip(&mut folder.explained.missed).filter(|(own, _)| !own.is_empty()) {
                let rows = own.chunk_by(|a, b| a == b).map(digest).collect();
                missed.add_rewritten(Digests { commit: file.snapshot_id, partition: file.partition, rows });
            }
            Ok(())
        })
    }
}
