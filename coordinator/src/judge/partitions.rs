//! The scores of partitions.

use std::collections::BTreeMap;

use icegauge_common::report::{Counts, PartitionReport, RuleReport, Status, mean_score};
use icegauge_measure::measurement::Measurement;
use icegauge_measure::partial::{Partial, Tally};
use icegauge_scan::split::PartitionId;

use super::Answers;
use super::rows::{WORST, order, scored, tally, worse};
use crate::run::Run;

/// Worst first, by the rules that failed and then by all.
pub(super) fn partitions(
    run: &Run,
    partial: &Partial,
    answers: &Answers,
    verdicts: &[RuleReport],
) -> Vec<PartitionReport> {
    let answer = |index| answers.get(&index)?.as_ref().ok();
    let rules = run.bound.rules.iter().zip(verdicts).enumerate();
    let rules: Vec<_> = rules
        .filter_map(|(index, (bound, verdict))| Some((verdict, tally(run, partial, bound, answer(index))?)))
        .collect();
    let report = |(id, partition): (PartitionId, String)| {
        let score = |(verdict, (tally, measurement)): &(&RuleReport, (&Tally, &Measurement))| {
            (verdict.status != Status::Failed, scored(verdict.name.clone(), counts_in(tally, measurement, partial, id)))
        };
        let mut scores: Vec<_> = rules.iter().map(score).collect();
        let of_all = mean_score(scores.iter().map(|(_, rule)| rule.score));
        let of_failed = mean_score(scores.iter().filter(|(has_passed, _)| !has_passed).map(|(_, rule)| rule.score));
        scores.retain(|(_, rule)| rule.counts.misses() > 0);
        scores.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| worse(&a.1, &b.1)));
        let rules = scores.into_iter().take(WORST).map(|(_, rule)| rule).collect();
        (of_failed.or(Some(100.0)), PartitionReport { partition, rows: partial.facts.rows[&id], score: of_all, rules })
    };
    let mut reports: Vec<_> = with_rows(run, partial).into_iter().map(report).collect();
    reports.sort_by(|(a_failed, a), (b_failed, b)| {
        order(*a_failed, *b_failed).then(order(a.score, b.score)).then_with(|| a.partition.cmp(&b.partition))
    });
    reports.into_iter().map(|(_, report)| report).collect()
}

/// The name of each partition that planning has come across.
pub(crate) fn labels(run: &Run) -> BTreeMap<PartitionId, String> {
    let specs = &run.plan.table.table.metadata.specs;
    let label = |(id, (spec, values)): (&PartitionId, &(i32, Vec<_>))| {
        (*id, specs[spec].label(values, |field| run.redaction.hides(field.source_id)))
    };
    run.plan.found().partitions.iter().map(label).collect()
}

pub(super) fn with_rows(run: &Run, partial: &Partial) -> BTreeMap<PartitionId, String> {
    labels(run).into_iter().filter(|(id, _)| partial.facts.rows.contains_key(id)).collect()
}

pub(super) fn counts_in(tally: &Tally, measurement: &Measurement, partial: &Partial, partition: PartitionId) -> Counts {
    let counts = tally.partitions.get(&partition).copied().unwrap_or_default();
    let rest = partial.facts.rows[&partition].saturating_sub(counts.misses() + counts.ignored);
    Counts { passed: if measurement.counts_elements() { counts.passed } else { rest }, ..counts }
}
