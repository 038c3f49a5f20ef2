//! Rules that count rows: their scores, groups and examples.

use std::cmp::Ordering;

use icegauge_checks::{Check, Counted, Per, Tolerance};
use icegauge_common::Result;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::{Counts, Example, Groups, RuleReport, Scored, Status, Unit};
use icegauge_common::schema::Type;
use icegauge_common::value::{DecimalText, Value};
use icegauge_measure::measurement::{Measurement, RowRule, Test};
use icegauge_measure::partial::{Partial, State, Tally};
use icegauge_scan::split::PartitionId;
use itertools::Itertools;

use super::partitions::{counts_in, with_rows};
use super::{Answer, listed};
use crate::bind::{BoundRule, Need};
use crate::redact::REDACTED;
use crate::run::Run;

pub(super) const WORST: usize = 10;

pub(super) fn describe_tolerance(tolerance: &Tolerance, report: &mut RuleReport) {
    match tolerance {
        Tolerance::Threshold(text) => report.threshold = text.parse().ok(),
        Tolerance::MaxFailed(most) => report.max_failed = Some(*most),
        Tolerance::Counted { percent, limits, .. } => {
            report.expected = Some(limits.to_string() + if *percent { " percent" } else { "" });
        }
    }
}

pub(crate) fn measurement_of<'a>(run: &'a Run, bound: &'a BoundRule) -> Option<&'a Measurement> {
    match (&bound.need, &bound.rule.check) {
        (Need::Keys(measurement, _), _) => Some(measurement),
        (Need::Measurement(index), Check::Rows(_)) => Some(&run.bound.measurements[*index]),
        _ => None,
    }
}

pub(super) fn tally<'a>(
    run: &'a Run,
    partial: &'a Partial,
    bound: &'a BoundRule,
    answer: Option<&'a Answer>,
) -> Option<(&'a Tally, &'a Measurement)> {
    match (&bound.need, answer) {
        (Need::Keys(measurement, _), Some(Answer::Tally(tally))) => Some((tally, &**measurement)),
        (Need::Measurement(index), _) => match (&bound.rule.check, &partial.states[*index]) {
            (Check::Rows(_), State::Tally(tally)) => Some((tally, &run.bound.measurements[*index])),
            (Check::Rows(_), State::Profile(_) | State::Periods(_) | State::Failed(_))
            | (Check::Table(_) | Check::Invalid { .. }, _) => None,
        },
        (
            Need::Keys(..)
            | Need::Question(_)
            | Need::SameRows(_)
            | Need::Anomalies(_)
            | Need::Schema
            | Need::Nothing
            | Need::Error(_),
            _,
        ) => None,
    }
}

pub(super) fn judge(
    run: &Run,
    partial: &Partial,
    bound: &BoundRule,
    answer: Option<&Answer>,
    report: &mut RuleReport,
) -> Result<()> {
    if let (Need::SameRows(sides), Some(Answer::Sameness(found))) = (&bound.need, answer) {
        sides.describe(run, bound, found, report);
        return judge_counts(&bound.rule.tolerance, report);
    }
    if let (Need::Question(question), Some(Answer::Tally(tally))) = (&bound.need, answer) {
        listed::describe(question, tally, partial, report)?;
        return judge_counts(&bound.rule.tolerance, report);
    }
    let Some((tally, measurement)) = tally(run, partial, bound, answer) else { return Ok(()) };
    let Some(row_rule) = measurement.rule() else { return Ok(()) };
    let tolerance = &bound.rule.tolerance;
    let (mut is_met, observed) = meets(tolerance, &tally.counts, tally)?;
    (report.counts, report.score, report.observed) = (tally.counts, tally.counts.score(), observed);
    report.unit = Some(if measurement.counts_elements() { Unit::Elements } else { Unit::Rows });
    if matches!(bound.need, Need::Keys(_, None)) && row_rule.test == Test::NotListed {
        (report.duplicate_keys, report.surplus_rows) = (Some(tally.duplicate_keys), Some(tally.surplus_rows));
    }
    if bound.rule.per.is_some() {
        let all = groups(run, partial, bound, tally, measurement);
        let total = all.len() as u64;
        let failing = only_failing(all, tolerance, tally)?;
        is_met = failing.is_empty();
        let failed = failing.len() as u64;
        report.groups =
            Some(Groups { total, failed, worst: failing.into_iter().take(WORST).map(|(_, group)| group).collect() });
    }
    if report.score.is_some() {
        report.status = if is_met { Status::Passed } else { Status::Failed };
    }
    let examples = tally.examples.iter().filter(|_| report.status == Status::Failed);
    report.examples = examples.map(|(row, values)| example(row_rule, row, values)).collect();
    Ok(())
}

pub(crate) fn example(rule: &RowRule, (file, pos): &(String, u64), values: &[Value]) -> Example {
    let values =
        rule.shown.iter().zip(values).map(|(column, value)| (column.column().name(), value.to_json(column.ty())));
    Example { file: Some(file.clone()), pos: Some(*pos), values: values.collect(), ..Example::default() }
}

/// One of the groups of a rule's `per`.
pub(crate) enum Group {
    Partition(PartitionId),
    Values(Vec<Value>),
}

fn groups(
    run: &Run,
    partial: &Partial,
    bound: &BoundRule,
    tally: &Tally,
    measurement: &Measurement,
) -> Vec<(Group, Scored)> {
    if bound.rule.per == Some(Per::Partition) {
        let group = |(id, label)| (Group::Partition(id), scored(label, counts_in(tally, measurement, partial, id)));
        return with_rows(run, partial).into_iter().map(group).collect();
    }
    let by = measurement.rule().map_or(&[][..], |rule| &rule.group_by);
    let part = |(column, value): (&ColumnRef, &Value)| {
        let text = if run.redaction.touches(column.roots()) { REDACTED.into() } else { value.to_text(column.ty()) };
        format!("{}={text}", column.column().name())
    };
    let group = |(values, counts): &(Vec<Value>, Counts)| {
        (Group::Values(values.clone()), scored(by.iter().zip(values).map(part).join("/"), *counts))
    };
    tally.groups.values().map(group).collect()
}

/// Worst first.
fn only_failing(groups: Vec<(Group, Scored)>, tolerance: &Tolerance, tally: &Tally) -> Result<Vec<(Group, Scored)>> {
    let mut failing = Vec::new();
    for group in groups.into_iter().filter(|(_, group)| group.score.is_some()) {
        failing.extend((!meets(tolerance, &group.1.counts, tally)?.0).then_some(group));
    }
    failing.sort_by(|(_, a), (_, b)| worse(a, b));
    Ok(failing)
}

/// The groups of a rule that fail, worst first, if its examples may come from others.
pub(crate) fn failing_groups(run: &Run, bound: &BoundRule, answer: Option<&Answer>) -> Result<Option<Vec<Group>>> {
    let totals = run.totals.lock();
    let found = tally(run, &totals.partial, bound, answer).filter(|_| bound.rule.per.is_some());
    let Some((tally, measurement)) = found else { return Ok(None) };
    let failing = only_failing(groups(run, &totals.partial, bound, tally, measurement), &bound.rule.tolerance, tally)?;
    let misses: u64 = failing.iter().map(|(_, group)| group.counts.misses()).sum();
    Ok((misses < tally.counts.misses()).then(|| failing.into_iter().map(|(group, _)| group).collect()))
}

/// For a rule whose report has its counts, and which has no groups to pass one by one.
fn judge_counts(tolerance: &Tolerance, report: &mut RuleReport) -> Result<()> {
    let (is_met, observed) = meets(tolerance, &report.counts, &Tally::default())?;
    (report.score, report.observed) = (report.counts.score(), observed);
    if report.score.is_some() {
        report.status = if is_met { Status::Passed } else { Status::Failed };
    }
    if report.status != Status::Failed {
        report.examples.clear();
    }
    Ok(())
}

/// A threshold is compared in integers, so that no rounding decides. Also gives the figure of a contract's operator.
fn meets(tolerance: &Tolerance, counts: &Counts, tally: &Tally) -> Result<(bool, Option<serde_json::Value>)> {
    const DIGITS: u8 = 16;
    let judged = counts.passed + counts.misses();
    Ok(match tolerance {
        Tolerance::MaxFailed(most) => (counts.misses() <= *most, None),
        Tolerance::Threshold(text) => {
            let needed = DecimalText::parse(text).map_or(i128::MAX, |threshold| threshold.floor(DIGITS).0);
            (
                i128::from(counts.passed) * 10i128.pow(u32::from(DIGITS) + 2) >= needed.saturating_mul(judged.into()),
                None,
            )
        }
        Tolerance::Counted { what, percent, limits } => {
            let count = match what {
                Counted::Misses => counts.misses(),
                Counted::DuplicateKeys => tally.duplicate_keys,
            };
            let share = Value::Float(100.0 * count as f64 / (judged + counts.ignored).max(1) as f64);
            let (figure, ty) = if *percent { (share, Type::Double) } else { (Value::Int(count as i64), Type::Long) };
            (limits.interval(&ty)?.contains(&figure), Some(figure.to_json(&ty)))
        }
    })
}

pub(super) fn scored(name: String, counts: Counts) -> Scored {
    Scored { name, score: counts.score(), counts, observed: None }
}

pub(super) fn worse(a: &Scored, b: &Scored) -> Ordering {
    order(a.score, b.score).then_with(|| a.name.cmp(&b.name))
}

pub(super) fn order(a: Option<f64>, b: Option<f64>) -> Ordering {
    a.unwrap_or(f64::INFINITY).total_cmp(&b.unwrap_or(f64::INFINITY))
}
