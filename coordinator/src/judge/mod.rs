//! From what was measured to the report. Nothing here reads a file or prints.

mod anomaly;
mod listed;
mod partitions;
mod rows;
mod table;

use std::collections::BTreeMap;
use std::path::Path;

use icegauge_checks::{Check, quoting};
use icegauge_common::column_index::ColumnIndex;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::{
    ColumnReport, Dimension, Figures, REPORT_VERSION, Report, RuleReport, Scope, Severity, Status, TableInfo, Unit,
    Work, mean_score,
};
use icegauge_common::request::Request;
use icegauge_common::schema::Type;
use icegauge_common::value::Value;
use icegauge_common::{Error, Result, location};
use icegauge_measure::partial::{Partial, State, Tally};
use serde::{Deserialize, Serialize};

pub(crate) use self::partitions::labels as partition_labels;
pub(crate) use self::rows::{Group, example, failing_groups, measurement_of};
pub(crate) use self::table::open_questions;
use crate::bind::{BoundRule, Need};
use crate::compare::Sameness;
use crate::redact;
use crate::run::Run;

/// What a rule's own task found.
#[derive(Serialize, Deserialize)]
pub(crate) enum Answer {
    Tally(Tally),
    Value(Value, Type),
    /// The rule's measurement, if it has one, of the last load alone.
    Load(Box<Partial>),
    Sameness(Box<Sameness>),
}

/// A report before redaction, and for each rule what kept it from a verdict.
pub(crate) type Draft = (Report, Vec<Option<Error>>);

/// By the rule's index.
pub(crate) type Answers = BTreeMap<usize, Result<Answer>>;

/// A rule that has no answer yet, as in a dry run or a running scan, has `no_data`.
pub(crate) fn report(run: &Run, answers: &Answers) -> Report {
    let (report, errors) = draft(run, answers);
    redact::report(run, report, errors)
}

pub(crate) fn draft(run: &Run, answers: &Answers) -> Draft {
    let totals = run.totals.lock();
    let partial = &totals.partial;
    let columns = ColumnIndex::new(&run.plan.table.schema);
    let judge = Judge { run, partial, columns: &columns };
    let (rules, errors): (Vec<_>, Vec<_>) =
        (0..run.bound.rules.len()).map(|index| judge.rule(index, answers.get(&index))).unzip();
    let mut by_column: BTreeMap<i32, Vec<Option<f64>>> = BTreeMap::new();
    let mut by_dimension: BTreeMap<Dimension, Vec<Option<f64>>> = BTreeMap::new();
    for (bound, rule) in run.bound.rules.iter().zip(&rules) {
        bound.columns.iter().for_each(|(id, _)| by_column.entry(*id).or_default().push(rule.score));
        by_dimension.entry(rule.dimension).or_default().push(rule.score);
    }
    let columns = run.bound.columns.iter().map(|(column, index)| {
        let figures = index.and_then(|index| match &partial.states[index] {
            State::Profile(profile) => Some(profile.figures(column.ty())),
            State::Tally(_) | State::Periods(_) | State::Failed(_) => totals.figures.get(&index).cloned(),
        });
        let mut report = column_report(column, figures);
        report.score = mean_score(by_column.remove(&report.field_id).unwrap_or_default());
        report
    });
    let rows = partial.facts.total_rows();
    let mut facts = run.plan.facts();
    facts.merge(partial.facts.clone());
    let (status, reason) = status(run, &rules, rows);
    let files_pruned = run.plan.found().pruned.values().sum();
    let report = Report {
        version: REPORT_VERSION,
        table: table_info(run),
        started_at: run.now,
        scope: scope(run),
        dry_run: run.request.dry_run,
        default_rules: run.request.rules.is_none(),
        status,
        reason,
        score: mean_score(rules.iter().map(|rule| rule.score)),
        dimensions: by_dimension.into_iter().filter_map(|(name, scores)| Some((name, mean_score(scores)?))).collect(),
        rows,
        columns: columns.collect(),
        not_run: run.bound.not_run.clone(),
        partitions: run.request.by_partition.then(|| partitions::partitions(run, partial, answers, &rules)),
        warnings: facts.messages().into_iter().chain(totals.unkept.clone()).collect(),
        work: Work { files_pruned, ..totals.work() },
        rules,
        ..Report::default()
    };
    (report, errors)
}

/// What all the rules are judged by.
struct Judge<'a> {
    run: &'a Run,
    partial: &'a Partial,
    columns: &'a ColumnIndex<'a>,
}

impl Judge<'_> {
    /// With what kept it from a verdict.
    fn rule(&self, index: usize, answer: Option<&Result<Answer>>) -> (RuleReport, Option<Error>) {
        let bound = &self.run.bound.rules[index];
        let rule = &bound.rule;
        let mut report = RuleReport {
            name: rule.name.clone(),
            check: rule.check.name().to_owned(),
            columns: bound.columns.iter().map(|(_, name)| name.clone()).collect(),
            dimension: rule.dimension,
            severity: rule.severity,
            tags: rule.tags.clone(),
            description: rule.description.clone(),
            owner: rule.owner.clone(),
            file: rule.file.as_deref().map(|file| file_name(file, &self.run.request)),
            demands: rule.check.demand().map(|demand| demand.sentence()),
            status: Status::NoData,
            line: rule.line,
            ..RuleReport::default()
        };
        rows::describe_tolerance(&rule.tolerance, &mut report);
        let error = self.verdict(index, bound, answer, &mut report).err();
        if error.is_some() {
            report.status = Status::Error;
            report.score = None;
            report.message_is_data = !matches!(bound.need, Need::Error(_));
        }
        (report, error)
    }

    fn verdict(
        &self,
        index: usize,
        bound: &BoundRule,
        answer: Option<&Result<Answer>>,
        report: &mut RuleReport,
    ) -> Result<()> {
        match &bound.need {
            Need::Error(error) => return Err(error.clone()),
            Need::Measurement(measurement) => require_measured(&self.partial.states[*measurement])?,
            Need::Anomalies(watched) => {
                watched.measurements.iter().try_for_each(|at| require_measured(&self.partial.states[*at]))?
            }
            Need::Keys(..) | Need::Question(_) | Need::SameRows(_) | Need::Schema | Need::Nothing => {}
        }
        // Any error that was met among the rows may quote one of their values.
        let answer = answer.map(|answer| answer.as_ref().map_err(|error| quoting(error.clone()))).transpose()?;
        if self.run.request.dry_run && !matches!(bound.need, Need::Schema) {
            return Ok(());
        }
        if let Need::Anomalies(watched) = &bound.need {
            return self.anomalies(watched, report);
        }
        match &bound.rule.check {
            Check::Rows(_) => rows::judge(self.run, self.partial, bound, answer, report),
            Check::Table(check) => self.table(&**check, index, answer, report),
            Check::Invalid { error, .. } => Err(error.clone()),
        }
    }
}

/// From the folder of the first rules file, if it lies there.
fn file_name(file: &str, request: &Request) -> String {
    let folder = location::split(request.rules_file.as_deref().unwrap_or_default()).0;
    Path::new(file).strip_prefix(folder).unwrap_or(Path::new(file)).display().to_string()
}

/// The worker has left any redacted value out of the message.
fn require_measured(state: &State) -> Result<()> {
    if let State::Failed(message) = state { Err(Error::new(message)) } else { Ok(()) }
}

fn status(run: &Run, rules: &[RuleReport], rows: u64) -> (Status, Option<String>) {
    let mut gates = rules.iter().filter(|rule| rule.severity == Severity::Error).peekable();
    let is_gated = gates.peek().is_some() && !run.request.allow_empty && !run.request.dry_run;
    if rules.iter().any(|rule| rule.status == Status::Error) {
        (Status::Error, None)
    } else if gates.any(|rule| rule.status == Status::Failed) {
        (Status::Failed, None)
    } else if is_gated && rows == 0 {
        (Status::Failed, Some("there is not one row to judge; --allow-empty accepts that".into()))
    } else {
        (Status::Passed, None)
    }
}

fn column_report(column: &ColumnRef, figures: Option<Figures>) -> ColumnReport {
    let column = column.column();
    let unit = if column.is_element() { Unit::Elements } else { Unit::Rows };
    ColumnReport {
        name: column.name(),
        path: column.parts(),
        type_name: column.ty().to_string(),
        field_id: column.field().id,
        score: None,
        redacted: false,
        profile: figures.map(|figures| Figures { unit, ..figures }),
    }
}

pub(crate) fn table_info(run: &Run) -> TableInfo {
    let opened = &run.plan.table;
    opened.table.info(&opened.name, opened.snapshot.as_ref())
}

pub(crate) fn scope(run: &Run) -> Scope {
    let scope = run.request.scope();
    if run.plan.reading.filter_reads_redacted { scope.with_filter_hidden() } else { scope }
}
