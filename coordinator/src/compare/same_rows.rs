//! The check `same_rows`: a comparison whose new side is the scanned table.

use std::sync::Arc;

use icegauge_common::Result;
use icegauge_common::changes::RowChange;
use icegauge_common::encoding::fingerprint;
use icegauge_common::report::{Counts, Example, RuleReport, Unit};
use icegauge_common::words::count;
use icegauge_measure::compare::{Layout, NEW, OLD, Role, Step};
use icegauge_measure::task::FailedRows;
use icegauge_scan::plan::Plan;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::found::Found;
use super::search::{Differences, Sides};
use super::tasks::{Tasks, input};
use crate::bind::BoundRule;
use crate::run::Run;
use crate::{Coordinator, Job};

/// Its message names so many columns.
const MOST_NAMED: usize = 5;
/// Of each kind of change.
const MOST_EXAMPLES: usize = 2;

/// A bound `same_rows` rule.
pub(crate) struct SameRows {
    sides: Sides,
    /// All the scanned rows, if the rule's `where` leaves some out.
    scanned: Option<Plan>,
    pub reads_redacted: bool,
}

/// What it found.
#[derive(Serialize, Deserialize)]
pub(crate) struct Sameness {
    found: Found,
    scanned_rows: Option<u64>,
}

impl SameRows {
    pub(crate) fn new(sides: Sides, scanned: Option<Plan>) -> Self {
        let reads_redacted = sides.columns.operands[NEW].iter().any(|operand| operand.is_redacted)
            || sides.plans.iter().any(|plan| plan.reading.filter_reads_redacted);
        Self { sides, scanned, reads_redacted }
    }

    /// The rows that it reads, of any table.
    pub(crate) fn plans<'a>(&'a self, _: &'a Run) -> Vec<&'a Plan> {
        self.sides.plans.iter().chain(&self.scanned).collect()
    }

    /// A hash of all that its answer depends on, if that may be stored.
    pub(crate) async fn identity(&self, run: &Run) -> Result<Option<u128>> {
        let mut contents = Vec::new();
        for plan in self.plans(run) {
            if plan.reading.filter.as_ref().is_some_and(|sql| sql.now.is_some()) {
                return Ok(None);
            }
            contents.push(plan.content().await?);
        }
        let Sides { columns, skips_shared, .. } = &self.sides;
        Ok(Some(fingerprint(&("same_rows", contents, &columns.operands, columns.key_columns, skips_shared))))
    }

    /// Failed rows go to the job's spools.
    pub(crate) async fn answer(
        &self,
        coordinator: &Coordinator,
        job: &Job,
        run: &Arc<Run>,
        failed_rows: Option<FailedRows>,
    ) -> Result<Sameness> {
        let tasks = Tasks { coordinator, job, run };
        let differences = self.sides.search(tasks).await?;
        let found = self.sides.found(tasks, &differences).await?;
        let mut scanned_rows = None;
        if let Some(plan) = &self.scanned {
            let all = input(plan, plan.all_splits().await?.to_vec(), Role::Side(NEW));
            scanned_rows = Some(tasks.count(&all, Step::Count).await?);
        }
        if let Some(wanted) = failed_rows {
            self.send(tasks, &differences, wanted).await?;
        }
        Ok(Sameness { found, scanned_rows })
    }

    /// The scanned rows that were added or changed, and the other table's that are missing.
    async fn send(&self, tasks: Tasks<'_>, differences: &Differences, wanted: FailedRows) -> Result<()> {
        let [missing, mut own] = differences.compared.unpaired.clone();
        own.merge(differences.compared.changed[NEW].clone());
        let theirs = self.sides.schemas(&tasks.run.redaction).old_counterparts(&wanted.columns);
        let ours = wanted.columns.iter().cloned().map(Some).collect();
        let rule = wanted.rules.iter().flatten().join("");
        let layout = Layout::Failed(wanted, rule);
        let (own, missing) = futures::try_join!(
            differences.rows(tasks, NEW, own, ours, layout.clone()),
            differences.rows(tasks, OLD, missing, theirs, layout),
        )?;
        tasks.job.live.lock().spools.extend(own.into_iter().chain(missing));
        Ok(())
    }

    /// Sets the counts, the unit, the examples and the changes. The rule's tolerance then gives the score and the status.
    pub(crate) fn describe(&self, _: &Run, _: &BoundRule, sameness: &Sameness, report: &mut RuleReport) {
        let changes = self.sides.changes(&sameness.found);
        let counts = &changes.counts;
        let schema = changes.schema.iter().filter(|change| change.counts());
        let schema: Vec<String> = schema.map(|it| format!("`{}` is {}", it.column, it.change.word())).collect();
        // A row with other columns is not the same row.
        let passed = if schema.is_empty() { counts.same } else { 0 };
        let ignored = sameness.scanned_rows.map_or(0, |rows| rows.saturating_sub(counts.new_rows()));
        let failed = counts.same + counts.differing_rows() - passed;
        report.counts = Counts { passed, failed, ignored, ..Counts::default() };
        report.unit = Some(Unit::Rows);
        let mut remarks = Vec::new();
        if !schema.is_empty() {
            remarks.push(format!("no row passes, since the schemas differ: {}", few(schema)));
        }
        if counts.differing_rows() > 0 {
            let [added, removed, changed] = [counts.added, counts.removed, counts.changed].map(count);
            let columns = few(counts.columns.keys().map(|name| format!("`{name}`")).collect());
            let columns = if columns.is_empty() { columns } else { format!(" in {columns}") };
            remarks.push(format!("{added} added, {removed} removed, {changed} changed{columns}"));
        }
        report.message = (!remarks.is_empty()).then(|| remarks.join("; "));
        report.examples = self.examples(&sameness.found);
        report.changes = Some(changes);
    }

    /// Each says what it is under `_change`, as the rows of `--changed-rows` do.
    fn examples(&self, found: &Found) -> Vec<Example> {
        let of_each_kind = found.examples.chunk_by(|a, b| a.change == b.change);
        let mut examples = Vec::new();
        for example in of_each_kind.flat_map(|kind| kind.iter().take(MOST_EXAMPLES)) {
            let words = if example.change == RowChange::Changed { ["before", "after"] } else { ["removed", "added"] };
            for (side, row) in [OLD, NEW].into_iter().filter_map(|side| Some((side, example.sides[side].as_ref()?))) {
                let (key, shown) = self.sides.shown(side, row);
                // Its key is enough to find a row that only one side has.
                let shown = shown.into_iter().filter(|_| example.change == RowChange::Changed || key.is_empty());
                let values = std::iter::once(("_change".to_owned(), words[side].into())).chain(shown).collect();
                examples.push(Example { file: Some(row.file.clone()), pos: Some(row.position), values, key });
            }
        }
        examples
    }
}

fn few(items: Vec<String>) -> String {
    let more = items.len().checked_sub(MOST_NAMED).filter(|more| *more > 0);
    items.iter().take(MOST_NAMED).join(", ") + &more.map(|more| format!(" and {more} more")).unwrap_or_default()
}
