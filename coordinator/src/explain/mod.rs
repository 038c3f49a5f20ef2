//! Why rules fail. One more pass over the table serves all the rules.
//!
//! - `dimensions` chooses the columns to count by, and `passes` has the workers count.
//! - `history` says which commits are rewrites, and `origins` follows the rows that miss back through them.
//! - `finder` picks the segments from the counts, by their `evidence`, and passes over the `mirrors` of commits.
//! - `values` has the values that miss most, and `commits` the list for `icegauge snapshots`.

mod commits;
mod dimensions;
mod evidence;
mod finder;
mod history;
mod mirrors;
mod origins;
mod passes;
mod values;

use std::collections::BTreeSet;
use std::sync::Arc;

use icegauge_common::Result;
use icegauge_common::causes::{Causes, Segment};
use icegauge_common::report::{Report, RuleReport, Status};
use icegauge_measure::explain::{Counting, Explained, FailedRule, Layer};
use icegauge_measure::measurement::Measurement;
use icegauge_scan::plan::Plan;
use itertools::Itertools;

pub(crate) use self::commits::{commits, latest_commits};
use self::finder::Finder;
use self::history::History;
use self::mirrors::Mirrors;
use self::origins::Origins;
use self::passes::Passes;
use crate::bind::Need;
use crate::judge::measurement_of;
use crate::run::{Reason, Run};
use crate::{Coordinator, Job};

/// A commit that has been rewritten is worth reading as it was if it brought one in so many of a rule's misses.
const GUILTY_SHARE: u64 = 5;
/// The rows that share a key count as one witness, unless they are more than this.
const MOST_CLUMP: f64 = 3.0;

const TOO_MANY_VALUES: &str = "The values that miss are too many to count.";
const CRAMPED: &str = "Some pairs of columns were not tried as segments, for want of --memory.";

/// Adds `causes` to each failed row rule. The report's rules are those of `run.bound.rules`, in their order.
///
/// The verdicts stand whatever happens here, so an error is only a warning.
pub(crate) async fn add_causes(
    coordinator: &Coordinator,
    job: &Job,
    run: &Arc<Run>,
    report: &mut Report,
) -> Result<()> {
    let failed =
        report.rules.iter().enumerate().filter(|(_, it)| it.status == Status::Failed && it.counts.misses() > 0);
    let (indices, rules): (Vec<usize>, Vec<FailedRule>) =
        failed.filter_map(|(index, _)| Some((index, failed_rule(run, index)?))).unzip();
    if rules.is_empty() {
        return Ok(());
    }
    let job = &job.part(run.plan.rows_expected());
    match causes(&Passes { coordinator, job, run }, report, &indices, rules).await {
        Ok(causes) => indices.into_iter().zip(causes).for_each(|(index, it)| report.rules[index].causes = Some(it)),
        Err(error) => report.warnings.push(format!("--explain could not finish: {error}")),
    }
    Ok(())
}

/// For each of these rules, the segments of the plan's rows under which its misses gather. It takes one pass.
pub(crate) async fn segments(
    coordinator: &Coordinator,
    job: &Job,
    run: &Arc<Run>,
    plan: &Plan,
    measurements: Vec<Measurement>,
) -> Result<Vec<Vec<Segment>>> {
    let job = &job.part(plan.rows_expected());
    let passes = Passes { coordinator, job, run };
    let (dimensions, _) =
        dimensions::choose(plan, &run.redaction, &measurements.iter().collect_vec(), &[], passes.memory());
    if dimensions.is_empty() {
        return Ok(vec![Vec::new(); measurements.len()]);
    }
    let rule = |measurement| FailedRule { measurement, listed: None, wants_values: false, room: 0 };
    let rules = measurements.into_iter().map(rule).collect();
    let counting = Counting { rules, dimensions, room: passes.room(), ..Counting::default() };
    let explained = passes.count(plan, plan.all_splits().await?.to_vec(), &counting).await?;
    Ok((0..counting.rules.len()).map(|rule| finder(&counting, &explained, rule, 1.0).segments(None)).collect())
}

/// `None` for a rule that does not judge each row by itself or by its key.
fn failed_rule(run: &Run, index: usize) -> Option<FailedRule> {
    let bound = &run.bound.rules[index];
    let measurement = measurement_of(run, bound).filter(|measurement| measurement.rule().is_some())?.clone();
    let is_key_check = matches!(bound.need, Need::Keys(..));
    let listed = if is_key_check { Some(run.totals.lock().misses.get(&index)?.clone()) } else { None };
    let columns = &measurement.columns;
    let can_be_shown = !measurement.reads_redacted && columns.iter().all(|column| column.ty().is_ordered());
    Some(FailedRule { wants_values: can_be_shown && !columns.is_empty(), measurement, listed, room: 0 })
}

async fn causes(
    passes: &Passes<'_>,
    report: &Report,
    indices: &[usize],
    mut rules: Vec<FailedRule>,
) -> Result<Vec<Causes>> {
    let (run, plan) = (passes.run, &passes.run.plan);
    let history = History::of(&plan.table).await?;
    let reports = indices.iter().map(|index| &report.rules[*index]).collect_vec();
    share_room(&mut rules, &reports, passes.room());
    let measurements = rules.iter().map(|rule| &rule.measurement).collect_vec();
    let (dimensions, mut notes) =
        dimensions::choose(plan, &run.redaction, &measurements, &report.columns, passes.memory());
    let (rewrites, fields) = (history.rewrite_ids(), plan.table.schema.fields.clone());
    let counting = Counting { rules, dimensions, rewrites, fields, room: passes.room(), references: Vec::new() };
    let splits = plan.all_splits().await?;
    run.totals.lock().note(splits, Reason::Explain);
    let mut explained = passes.count(plan, splits.to_vec(), &counting).await?;
    notes.extend(explained.cube.is_cramped.then(|| CRAMPED.to_owned()));

    let held = passes.coordinator.scheduler.memory().reservation("the rows that --explain follows");
    held.try_grow(2 * explained.bytes())?;
    let origins = origins::trace(passes, plan, &history, &mut explained.missed).await?;
    for commit in rewritten_and_guilty(&origins, &reports).into_iter().filter(|_| !counting.dimensions.is_empty()) {
        match as_committed(passes, &history, commit, &counting).await {
            Err(error) if error.is_not_found() => {}
            as_it_was => explained.loads.append(&mut as_it_was?.loads),
        }
    }

    let rows = explained.cube.axes.first().map_or(0, |axis| axis.counts(Layer::Rows).iter().sum());
    let of_rule = |(rule, (origins, report)): (usize, (&Origins, &RuleReport))| {
        let misses = report.counts.misses();
        let guilty = origins.commits().collect();
        let mirrors = Mirrors { loads: &explained.loads, rewrites: &counting.rewrites, guilty, rows, misses };
        let clump = report.duplicate_keys.map_or(1.0, |keys| (misses as f64 / keys as f64).clamp(1.0, MOST_CLUMP));
        let values = explained.missed[rule].values.as_ref();
        Causes {
            commits: if plan.table.table.is_files() { Vec::new() } else { origins.causes(&history) },
            segments: finder(&counting, &explained, rule, clump).segments(Some(&mirrors)),
            values: values.map(|all| values::most_missed(&counting.rules[rule].measurement, all)).unwrap_or_default(),
            notes: notes.iter().cloned().chain(values.is_none().then(|| TOO_MANY_VALUES.to_owned())).collect(),
        }
    };
    Ok(origins.iter().zip(reports).enumerate().map(of_rule).collect())
}

/// Half of it equally, and half by their misses.
fn share_room(rules: &mut [FailedRule], reports: &[&RuleReport], room: u64) {
    let all: u64 = reports.iter().map(|report| report.counts.misses()).sum();
    for (rule, report) in rules.iter_mut().zip(reports) {
        let share = 1.0 / reports.len() as f64 + report.counts.misses() as f64 / all as f64;
        rule.room = (share / 2.0 * room as f64) as u64;
    }
}

fn finder<'a>(counting: &'a Counting, explained: &'a Explained, rule: usize, clump: f64) -> Finder<'a> {
    let measurement = &counting.rules[rule].measurement;
    Finder { cube: &explained.cube, dimensions: &counting.dimensions, rule, measurement, clump }
}

fn rewritten_and_guilty(origins: &[Origins], reports: &[&RuleReport]) -> BTreeSet<i64> {
    let mut commits = BTreeSet::new();
    for (origins, report) in origins.iter().zip(reports) {
        let guilty = origins.commits().filter(|(_, misses)| misses * GUILTY_SHARE >= report.counts.misses());
        commits.extend(guilty.map(|(commit, _)| commit).filter(|commit| origins.was_rewritten(*commit)));
    }
    commits
}

/// Counts the values in the files that a commit wrote. In the table its rows now lie among those of others.
async fn as_committed(passes: &Passes<'_>, history: &History<'_>, id: i64, counting: &Counting) -> Result<Explained> {
    let Some(commit) = history.snapshot(id) else { return Ok(Explained::default()) };
    let plan = passes.run.plan.at(commit, commit.parent_id.and_then(|parent| history.snapshot(parent))).await?;
    let own = plan.all_splits().await?.iter().filter(|split| split.file.snapshot_id == Some(id)).cloned().collect();
    let mut alone = Counting { dimensions: counting.dimensions.clone(), ..Counting::default() };
    alone.dimensions.iter_mut().for_each(|dimension| dimension.is_paired = false);
    passes.count(&plan, own, &alone).await
}
