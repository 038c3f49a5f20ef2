//! Rules that count rows: their scores, their groups, and the scores of partitions.

use std::collections::BTreeMap;

use icegauge_checks::{Check, Counted, Per, Tolerance};
use icegauge_common::Result;
use icegauge_common::report::{Counts, Example, Groups, PartitionReport, RuleReport, Scored, Status, Unit, mean_score};
use icegauge_common::schema::Type;
use icegauge_common::value::{DecimalText, Value};
use icegauge_measure::measurement::Measurement;
use icegauge_measure::partial::{Partial, State, Tally};
use icegauge_scan::split::PartitionId;

use super::{Answer, Answers};
use crate::bind::{BoundRule, Need};
use crate::redact::REDACTED;
use crate::run::Run;

const WORST: usize = 10;

pub(super) fn describe_tolerance(tolerance: &Tolerance, report: &mut RuleReport) {
    match tolerance {
        Tolerance::Threshold(text) => report.threshold = text.parse().ok(),
        Tolerance::MaxFailed(most) => report.max_failed = Some(*most),
        Tolerance::Counted { percent, limits, .. } => {
            report.expected = Some(limits.to_string() + if *percent { " percent" } else { "" });
        }
    }
}

fn tally<'a>(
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
    let Some((tally, measurement)) = tally(run, partial, bound, answer) else { return Ok(()) };
    let Some(row_rule) = measurement.rule() else { return Ok(()) };
    let tolerance = &bound.rule.tolerance;
    let (mut is_met, observed) = meets(tolerance, &tally.counts, tally)?;
    (report.counts, report.score, report.observed) = (tally.counts, tally.counts.score(), observed);
    report.unit = Some(if measurement.counts_elements() { Unit::Elements } else { Unit::Rows });
    if let Need::Keys(_, None) = bound.need {
        (report.duplicate_keys, report.surplus_rows) = (Some(tally.duplicate_keys), Some(tally.surplus_rows));
    }
    if let Some(per) = &bound.rule.per {
        let name = |values: &[Value]| {
            let parts = row_rule.group_by.iter().zip(values).map(|(column, value)| {
                let text =
                    if run.redaction.touches([&column.root]) { REDACTED.into() } else { value.to_text(column.ty()) };
                format!("{}={text}", column.column().name())
            });
            parts.collect::<Vec<_>>().join("/")
        };
        let groups: Vec<Scored> = match per {
            Per::Partition => labels(run, partial)
                .into_iter()
                .map(|(id, label)| scored(label, counts_in(tally, measurement, partial, id)))
                .collect(),
            Per::Columns(_) => tally.groups.values().map(|(values, counts)| scored(name(values), *counts)).collect(),
        };
        let total = groups.len() as u64;
        let mut failing = Vec::new();
        for group in groups.into_iter().filter(|group| group.score.is_some()) {
            failing.extend((!meets(tolerance, &group.counts, tally)?.0).then_some(group));
        }
        is_met = failing.is_empty();
        report.groups = Some(Groups { total, failed: failing.len() as u64, worst: worst(failing) });
    }
    if report.score.is_some() {
        report.status = if is_met { Status::Passed } else { Status::Failed };
    }
    let example = |((file, pos), values): (&(String, u64), &Vec<Value>)| {
        let values = row_rule
            .shown
            .iter()
            .zip(values)
            .map(|(column, value)| (column.column().name(), value.to_json(column.ty())));
        Example { file: Some(file.clone()), pos: Some(*pos), values: values.collect(), ..Example::default() }
    };
    report.examples = tally.examples.iter().filter(|_| report.status == Status::Failed).map(example).collect();
    Ok(())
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

/// Worst first.
pub(super) fn partitions(run: &Run, partial: &Partial, answers: &Answers) -> Vec<PartitionReport> {
    let rules = run.bound.rules.iter().enumerate();
    let answer = |index| answers.get(&index)?.as_ref().ok();
    let rules: Vec<_> =
        rules.filter_map(|(index, bound)| Some((bound, tally(run, partial, bound, answer(index))?))).collect();
    let report = |(id, partition): (PartitionId, String)| {
        let counts: Vec<Counts> =
            rules.iter().map(|(_, (tally, measurement))| counts_in(tally, measurement, partial, id)).collect();
        let missed = rules.iter().zip(&counts).filter(|(_, counts)| counts.misses() > 0);
        let rules = worst(missed.map(|((bound, _), counts)| scored(bound.rule.name.clone(), *counts)).collect());
        PartitionReport {
            partition,
            rows: partial.facts.rows[&id],
            score: mean_score(counts.iter().map(Counts::score)),
            rules,
        }
    };
    let mut reports: Vec<PartitionReport> = labels(run, partial).into_iter().map(report).collect();
    reports.sort_by(|a, b| order(a.score, b.score).then_with(|| a.partition.cmp(&b.partition)));
    reports
}

/// The partitions that have rows.
fn labels(run: &Run, partial: &Partial) -> BTreeMap<PartitionId, String> {
    let found = run.plan.found();
    let specs = &run.plan.table.table.metadata.specs;
    let with_rows = found.partitions.iter().filter(|(id, _)| partial.facts.rows.contains_key(id));
    with_rows
        .map(|(id, (spec, values))| (*id, specs[spec].label(values, |field| run.redaction.hides(field.source_id))))
        .collect()
}

fn counts_in(tally: &Tally, measurement: &Measurement, partial: &Partial, partition: PartitionId) -> Counts {
    let counts = tally.partitions.get(&partition).copied().unwrap_or_default();
    let rest = partial.facts.rows[&partition].saturating_sub(counts.misses() + counts.ignored);
    Counts { passed: if measurement.counts_elements() { counts.passed } else { rest }, ..counts }
}

fn scored(name: String, counts: Counts) -> Scored {
    Scored { name, score: counts.score(), counts, observed: None }
}

fn worst(mut all: Vec<Scored>) -> Vec<Scored> {
    all.sort_by(|a, b| order(a.score, b.score).then_with(|| a.name.cmp(&b.name)));
    all.truncate(WORST);
    all
}

fn order(a: Option<f64>, b: Option<f64>) -> std::cmp::Ordering {
    a.unwrap_or(f64::INFINITY).total_cmp(&b.unwrap_or(f64::INFINITY))
}
