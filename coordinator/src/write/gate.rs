//! Judging the rows that a draft adds, and finding those that block it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use icegauge_checks::Check;
use icegauge_common::report::{Report, Severity, Status};
use icegauge_common::request::Request;
use icegauge_common::{Context, Error, Result};
use icegauge_measure::failed_rows::{BLOCKING, FILE, POSITION, RULE};
use icegauge_scan::plan::Plan;
use icegauge_table::Selector;
use icegauge_write::{Draft, Target};
use itertools::Itertools;
use roaring::RoaringTreemap;

use super::Writer;
use super::tasks::Positions;
use crate::bind::{self, Need, Redaction};
use crate::marking::Marking;
use crate::run::Run;
use crate::spool::Spool;

pub(super) enum Verdict {
    Passed,
    /// It may pass without these rows.
    Blocked(Blocked),
    Stopped,
}

pub(super) struct Blocked {
    /// Of the new rows.
    pub plan: Plan,
    /// By the names of the rules that they break. No row is in two.
    pub by_rules: BTreeMap<String, Positions>,
}

/// The scans of one attempt at a commit. After the first, some rows have been taken out.
#[derive(Default)]
pub(super) struct Hearing {
    pub blocked: Vec<Blocked>,
    /// The scan that the user is told of, with its failed rows: the one that stopped the write, or else the first.
    told: Option<(Report, Request, Vec<Spool>, Arc<Run>)>,
}

impl Blocked {
    pub(super) fn all(&self) -> Positions {
        let mut all = Positions::new();
        self.by_rules.values().flatten().for_each(|(path, rows)| *all.entry(path.clone()).or_default() |= rows);
        all
    }

    pub(super) fn rows(&self) -> u64 {
        self.by_rules.values().flat_map(HashMap::values).map(RoaringTreemap::len).sum()
    }
}

impl Hearing {
    pub(super) fn rows_blocked(&self) -> u64 {
        self.blocked.iter().map(Blocked::rows).sum()
    }

    pub(super) fn rows_judged(&self) -> Option<u64> {
        self.told.as_ref().map(|(report, ..)| report.rows)
    }
}

impl Writer<'_> {
    /// Finds a mistake in the rules before any row is written, and learns what they redact.
    pub(super) fn read_rules(&self, target: &Target) -> Result<()> {
        if self.request.rules.is_some() {
            let table = self.open(&Draft::new(target), &Selector::Current)?;
            let redaction = Redaction::new(self.request, &bind::rules(self.request, &table)?, &table)?;
            redaction.hidden_folders(&table.table.metadata);
            *self.redaction.lock() = redaction;
        }
        Ok(())
    }

    /// Judges what a draft's branch has gained since a snapshot.
    pub(super) async fn judge(
        &self,
        draft: &Draft<'_>,
        branch: &str,
        since: Option<i64>,
        hearing: &mut Hearing,
    ) -> Result<Verdict> {
        if self.request.rules.is_none() {
            return Ok(Verdict::Passed);
        }
        let request = Request {
            failed_rows: self.request.failed_rows || self.request.quarantine.is_some(),
            allow_empty: self.request.allow_empty || !hearing.blocked.is_empty(),
            ..self.scan_request(draft, branch, since)
        };
        let report = self.scan_draft(draft, branch, &request).await?;
        let spools = self.job.spools();
        let run = {
            let mut live = self.job.live.lock();
            (live.spools, live.marking) = (Vec::new(), Marking::None);
            live.run.clone().context(|| "the scan left no run")?
        };
        let verdict = match report.status {
            Status::Passed | Status::NoData => Verdict::Passed,
            Status::Failed if self.request.quarantine.is_some() && only_rows_fail(&run, &report) => {
                let by_rules = blocking_rows(&run.plan, &spools).await?;
                if by_rules.is_empty() {
                    Verdict::Stopped
                } else {
                    Verdict::Blocked(Blocked { plan: run.plan.clone(), by_rules })
                }
            }
            Status::Failed | Status::Error => Verdict::Stopped,
        };
        if hearing.blocked.is_empty() || matches!(verdict, Verdict::Stopped) {
            hearing.told = Some((report, request, spools, run));
        }
        Ok(verdict)
    }

    /// For a write with no rules, whose commits' summaries do not tell.
    pub(super) async fn count_new_rows(&self, draft: &Draft<'_>, branch: &str, since: Option<i64>) -> Result<u64> {
        let request = Request { failed_rows: false, ..self.scan_request(draft, branch, since) };
        Ok(self.scan_draft(draft, branch, &request).await?.rows)
    }

    fn scan_request(&self, draft: &Draft<'_>, branch: &str, since: Option<i64>) -> Request {
        Request {
            write: None,
            table: draft.target().name().to_owned(),
            reference: Some(branch.to_owned()),
            since: since.map(|id| id.to_string()),
            no_profile: true,
            ..self.request.clone()
        }
    }

    async fn scan_draft(&self, draft: &Draft<'_>, branch: &str, request: &Request) -> Result<Report> {
        let table = self.open_alone(draft, &Selector::Reference(branch.to_owned()))?;
        self.coordinator.scan_opened(request, self.job, self.now, table).await
    }

    /// Gives the job the failed rows, and the history the run.
    pub(super) async fn close_hearing(&self, hearing: Hearing) -> Option<Report> {
        let (mut report, request, spools, run) = hearing.told?;
        {
            let mut live = self.job.live.lock();
            live.spools.extend(spools.into_iter().filter(|_| self.request.failed_rows));
            live.run = Some(run);
        }
        // A scan of a table's first rows would pass for one of the table as it stands.
        if request.since.is_some()
            && let Err(error) = self.coordinator.keep(&request, self.job, &report).await
        {
            report.warnings.push(format!("the run was not kept: {error}"));
        }
        Some(report)
    }
}

/// Whether each rule that stops the write is one that single rows break.
fn only_rows_fail(run: &Run, report: &Report) -> bool {
    let rules = report.rules.iter().zip(&run.bound.rules);
    let mut failed = rules.filter(|(rule, _)| rule.severity == Severity::Error && rule.status == Status::Failed);
    failed.all(|(_, bound)| {
        matches!((&bound.rule.check, &bound.need), (Check::Rows(_), Need::Measurement(_) | Need::Keys(..)))
    })
}

async fn blocking_rows(plan: &Plan, spools: &[Spool]) -> Result<BTreeMap<String, Positions>> {
    let files = plan.all_splits().await?.iter().filter(|split| split.is_first());
    let paths = files.map(|split| &split.file.path).into_group_map_by(|path| plan.reading.conceal(path));
    let mut by_file = BTreeMap::<&String, BTreeMap<String, RoaringTreemap>>::new();
    for spool in spools {
        for batch in spool.batches()? {
            let batch = batch?;
            let column = |name| batch.column_by_name(name).context(|| format!("failed rows came without `{name}`"));
            let (rules, files) = (column(RULE)?.as_string::<i32>(), column(FILE)?.as_string::<i32>());
            let positions = column(POSITION)?.as_primitive::<Int64Type>();
            for row in column(BLOCKING)?.as_boolean().values().set_indices() {
                let Some([path]) = paths.get(files.value(row)).map(Vec::as_slice) else {
                    return Err(Error::new("a row that breaks a rule cannot be traced to one of the new files"));
                };
                let rows = by_file.entry(path).or_default().entry(rules.value(row).to_owned()).or_default();
                rows.insert(positions.value(row) as u64);
            }
        }
    }
    let mut by_rules = BTreeMap::<String, Positions>::new();
    for (path, rules) in by_file {
        for (names, rows) in parted(rules) {
            by_rules.entry(names).or_default().insert(path.clone(), rows);
        }
    }
    Ok(by_rules)
}

/// From each rule's rows to those of each set of rules.
fn parted(rules: BTreeMap<String, RoaringTreemap>) -> Vec<(String, RoaringTreemap)> {
    let mut parts: Vec<(String, RoaringTreemap)> = Vec::new();
    for (rule, mut rows) in rules {
        let mut shared = Vec::new();
        for (names, earlier) in &mut parts {
            let both = &*earlier & &rows;
            (*earlier, rows) = (&*earlier - &both, rows - &both);
            shared.push((format!("{names}, {rule}"), both));
        }
        parts.extend(shared.into_iter().chain([(rule, rows)]));
        parts.retain(|(_, rows)| !rows.is_empty());
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_in_one_part_with_all_its_rules() {
        let rules = [("a", 0..3), ("b", 1..4), ("c", 2..3)].map(|(name, rows)| (name.to_owned(), rows.collect()));
        let parts = parted(rules.into()).into_iter().map(|(names, rows)| format!("{names}: {}", rows.iter().join(" ")));
        assert_eq!(parts.sorted().collect_vec(), ["a, b, c: 2", "a, b: 1", "a: 0", "b: 3"]);
    }
}
