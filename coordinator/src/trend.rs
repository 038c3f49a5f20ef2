//! What rules that compare a figure with earlier runs are given, and what they hand on.
//!
//! Runs are compared if they differ only in when they ran: in the snapshot that `--since` names, or in the dates of a
//! filter or a branch. Each hands its baselines on whole, so the last of them says all.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use chrono::DateTime;
use icegauge_checks::checks::drift::Drift;
use icegauge_checks::{Metric, Past, Rule, metric, sql_text};
use icegauge_common::Result;
use icegauge_common::baseline::{Accepted, Baseline, Seen};
use icegauge_common::history::{RunSummary, short_hash};
use icegauge_common::report::{Report, RuleReport, Scope, Status};
use icegauge_measure::task::Scan;
use icegauge_profile::Exactness;

use crate::bind::{BoundRule, Need};
use crate::question::Question;
use crate::run::Run;
use crate::since::{self, is_last_passed};
use crate::{Coordinator, Job, judge};

pub(crate) struct Trend {
    /// Of its baseline in a run's summary.
    key: String,
    baseline: Baseline,
    /// A hash of the rows that this run measures.
    rows: String,
    /// Whether each run of the series has rows of its own.
    has_loads: bool,
    /// Under `last-passed`: where this run's load begins. With none, it has the whole table.
    load_start: Option<i64>,
    is_comparable: bool,
    /// For a load that is not all that the scan judges.
    pub load: Option<Arc<Question>>,
}

impl Trend {
    pub(crate) fn past(&self) -> Option<Past<'_>> {
        let follows_odd_load = self.has_loads && self.baseline.refused.as_ref().is_some_and(|rows| *rows != self.rows);
        self.is_comparable.then_some(Past { baseline: &self.baseline, follows_odd_load })
    }
}

/// By the rule's index. `since` is the snapshot after which the scan's rows arrived.
pub(crate) async fn recall(
    coordinator: &Coordinator,
    job: &Job,
    run: &Run,
    since: Option<i64>,
) -> Result<HashMap<usize, Trend>> {
    let rules = run.bound.rules.iter().enumerate().filter_map(|(index, bound)| Some((index, bound, bound.figure?)));
    let rules: Vec<_> = rules.filter(|(.., figure)| figure.is_trend).collect();
    let Some(state) = coordinator.state.as_ref().filter(|_| !rules.is_empty() && !run.request.dry_run) else {
        return Ok(HashMap::new());
    };
    let scope = run.request.scope();
    let series = series(&scope);
    let key = |rule: &Rule, metric| short_hash(&(&series, figure_key(rule, metric)));
    let keys: Vec<String> = rules.iter().map(|(_, bound, figure)| key(&bound.rule, figure.metric)).collect();

    let folder = run.plan.table.table.resolver.root();
    let own_id = job.run_id();
    let is_other = |earlier: &RunSummary| Some(&earlier.id) != own_id.as_ref();
    let has_any =
        |earlier: &RunSummary| is_other(earlier) && keys.iter().any(|key| earlier.baselines.contains_key(key));
    let kept_scope = judge::scope(run);
    let is_alike = |earlier: &RunSummary| earlier.scope == kept_scope || self::series(&earlier.scope) == series;
    let mut runs = state.latest_runs(folder, 1, has_any).await?;
    if !keys.iter().all(|key| runs.iter().any(|earlier| earlier.baselines.contains_key(key))) {
        let wanted = |earlier: &RunSummary| has_any(earlier) || (is_other(earlier) && is_alike(earlier));
        runs = state.latest_runs(folder, usize::MAX, wanted).await?;
    }

    let snapshot = run.plan.table.snapshot.as_ref().map(|snapshot| snapshot.id);
    let is_dated = scope.filter.as_ref().is_some_and(|sql| sql_text::without_dates(sql) != *sql);
    let mut trends = HashMap::new();
    for ((index, bound, figure), key) in rules.into_iter().zip(keys) {
        let handed_on = runs.iter().rev().find_map(|earlier| earlier.baselines.get(&key)).cloned();
        let mut trend = Trend {
            baseline: handed_on.unwrap_or_else(|| first_baseline(&runs, &bound.rule, figure.metric, &scope)),
            key,
            rows: short_hash(&(snapshot, &scope.filter, &bound.rule.filter)),
            has_loads: scope.since.is_some() || is_dated || bound.rule.series.is_some(),
            load_start: since,
            is_comparable: true,
            load: None,
        };
        trend.baseline.prepare_for(&trend.rows);
        if is_last_passed(&scope) {
            narrow_to_last_load(coordinator, job, run, bound, &mut trend).await;
        }
        trends.insert(index, trend);
    }
    Ok(trends)
}

/// `last-passed` judges the loads of failed runs again, and they add up. A trend is of the rows that no earlier run saw.
async fn narrow_to_last_load(coordinator: &Coordinator, job: &Job, run: &Run, bound: &BoundRule, trend: &mut Trend) {
    let opened = &run.plan.table;
    let ancestry = opened.snapshot.iter().flat_map(|head| opened.table.metadata.ancestry(head));
    let unpassed: Vec<i64> = ancestry.map(|commit| commit.id).take_while(|id| Some(*id) != trend.load_start).collect();
    let is_repeated = trend.baseline.snapshot == unpassed.first().copied();
    let start = if is_repeated { trend.baseline.load_start } else { trend.baseline.snapshot };
    if start.is_some_and(|start| unpassed.contains(&start))
        // If the files of an earlier load are gone, all that the scan judges has to stand for the last.
        && let Ok(load) = since::rows_after(coordinator, job, run, start).await
        && load.all_splits().await.is_ok()
    {
        let measurement =
            if let Need::Measurement(index) = bound.need { run.bound.measurements.get(index) } else { None };
        let memory = coordinator.scheduler.capacity().least_memory.unwrap_or(crate::execute::ASSUMED_MEMORY);
        let scan = Scan {
            measurements: Arc::new(measurement.into_iter().cloned().collect()),
            exactness: Exactness::new(Some(load.rows_expected()), 1, memory),
            ..Scan::default()
        };
        trend.load = Some(Arc::new(Question::Load(load, scan)));
        trend.load_start = start;
    }
    trend.is_comparable = trend.load_start.is_some();
}

/// For a rule that has not run yet, from the passing runs that had its figure. Any run has a row count.
fn first_baseline(runs: &[RunSummary], rule: &Rule, metric: Metric, scope: &Scope) -> Baseline {
    let key = figure_key(rule, metric);
    let is_row_count = metric == Metric::Rows && rule.filter.is_none() && !is_last_passed(scope);
    let first = runs.iter().position(|run| run.figures.contains_key(&key)).unwrap_or(runs.len());
    let mut baseline = Baseline::default();
    // Under `last-passed`, the first run with a rule judges the whole table.
    let comparable = runs.iter().enumerate().filter(|(index, _)| !(is_last_passed(scope) && *index == first));
    for (index, run) in comparable.filter(|(_, run)| run.status == Status::Passed) {
        let snapshot = run.table.snapshot_id.as_ref().and_then(|id| id.parse::<i64>().ok());
        if let Some(figure) =
            run.figures.get(&key).copied().or((is_row_count && index < first).then_some(run.rows as f64))
        {
            baseline.accept(Accepted { figure, rows: short_hash(&(snapshot, &run.scope.filter, &rule.filter)) });
            baseline.snapshot = snapshot;
        }
    }
    baseline
}

/// The figures that a later rule may start from. They come from the report, which holds nothing that is redacted.
pub(crate) fn figures(run: &Run, report: &Report) -> BTreeMap<String, f64> {
    let figure = |(bound, rule): (&BoundRule, &RuleReport)| {
        Some((figure_key(&bound.rule, bound.figure?.metric), observed(rule)?))
    };
    run.bound.rules.iter().zip(&report.rules).filter_map(figure).collect()
}

/// A figure is accepted if its run passed, or if every rule that compared it did.
pub(crate) fn baselines(run: &Run, report: &Report) -> BTreeMap<String, Baseline> {
    let mut by_key: BTreeMap<&String, Vec<usize>> = BTreeMap::new();
    run.bound.trends.iter().for_each(|(index, trend)| by_key.entry(&trend.key).or_default().push(*index));
    let next = |(key, indexes): (&String, Vec<usize>)| {
        let trend = &run.bound.trends[&indexes[0]];
        let rule = &report.rules[indexes[0]];
        let mut baseline = trend.baseline.clone();
        if rule.status == Status::Error {
            return (key.clone(), baseline);
        }
        let all_passed = indexes.iter().all(|index| report.rules[*index].status == Status::Passed);
        // A load of no rows would be a baseline that no other load can meet.
        let is_empty_start = trend.has_loads && report.rows == 0 && rule.status == Status::NoData;
        let is_accepted = trend.is_comparable && !is_empty_start && (all_passed || report.status == Status::Passed);
        match observed(rule).filter(|_| is_accepted) {
            Some(figure) => baseline.accept(Accepted { figure, rows: trend.rows.clone() }),
            None if indexes.iter().any(|index| report.rules[*index].status == Status::Failed) => {
                baseline.refused = Some(trend.rows.clone())
            }
            None => {}
        }
        let seeks_outliers = |index: &usize| {
            run.bound.rules[*index].rule.check.get::<Drift>().is_some_and(|drift| drift.max_change.is_none())
        };
        if !indexes.iter().any(seeks_outliers) {
            baseline.seen.clear();
        } else if let Some(figure) = observed(rule).filter(|_| trend.is_comparable && !is_empty_start) {
            let time = run.plan.table.snapshot.as_ref().and_then(|it| DateTime::from_timestamp_millis(it.timestamp_ms));
            baseline.see(Seen { figure, rows: trend.rows.clone(), time });
        }
        baseline.shown_column = rule.columns.first().filter(|_| rule.observed_is_data).cloned();
        baseline.snapshot = run.plan.table.snapshot.as_ref().map(|snapshot| snapshot.id);
        baseline.load_start = trend.load_start;
        (key.clone(), baseline)
    };
    by_key.into_iter().map(next).collect()
}

fn observed(rule: &RuleReport) -> Option<f64> {
    metric::number(rule.observed.as_ref()?)
}

/// What the runs that are compared have in common. `--columns` and `--only` change no figure.
fn series(scope: &Scope) -> String {
    let without_digits = |name: &String| name.replace(|c: char| c.is_ascii_digit() || c == '-', "").trim().to_owned();
    let filter = scope.filter.as_deref().map(sql_text::without_dates);
    short_hash(&(
        scope.reference.as_ref().map(without_digits),
        scope.time_travel,
        scope.since.as_ref().map(without_digits),
        filter,
    ))
}

/// A figure is kept under what was measured, so that a rule keeps its history under a new name or limit.
fn figure_key(rule: &Rule, metric: Metric) -> String {
    let column = rule.check.columns().first().map(ToString::to_string);
    short_hash(&(format!("{metric:?}"), column, rule.series.as_ref().or(rule.filter.as_ref()), &rule.missing_values))
}
