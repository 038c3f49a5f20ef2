//! Rules that judge the table as a whole. They score 100 or 0.

use std::sync::Arc;

use icegauge_checks::checks::TableCheck;
use icegauge_checks::{Check, Evidence, Observed, Verdict};
use icegauge_common::Result;
use icegauge_common::column_index::ColumnIndex;
use icegauge_common::report::{RuleReport, Status};

use super::{Answer, Judge, require_measured};
use crate::bind::{BoundRule, Need};
use crate::question::Question;
use crate::run::Run;

/// What must still be asked once the one pass is over, by the rule's index.
pub(crate) fn open_questions(run: &Run) -> Vec<(usize, Need)> {
    let totals = run.totals.lock();
    let columns = ColumnIndex::new(&run.plan.table.schema);
    let judge = Judge { run, partial: &totals.partial, columns: &columns };
    let question = |(index, bound): (usize, &BoundRule)| {
        let Check::Table(check) = &bound.rule.check else { return None };
        let evidence = judge.evidence(index, None);
        let load = run.bound.trends.get(&index).and_then(|trend| trend.load.clone());
        let exact = || Some(Arc::new(Question::exact(check.question(&evidence)?, evidence.measured?.0)));
        Some((index, Need::Question(load.or_else(exact)?)))
    };
    run.bound.rules.iter().enumerate().filter_map(question).collect()
}

impl Judge<'_> {
    pub(super) fn table(
        &self,
        check: &dyn TableCheck,
        index: usize,
        answer: Option<&Answer>,
        report: &mut RuleReport,
    ) -> Result<()> {
        let evidence = self.evidence(index, answer);
        evidence.measured.iter().try_for_each(|(_, state)| require_measured(state))?;
        let Verdict { is_met, observed, observed_is_data, expected, message } = check.judge(&evidence)?;
        report.status = is_met.map_or(Status::NoData, |is_met| if is_met { Status::Passed } else { Status::Failed });
        report.score = is_met.map(|is_met| if is_met { 100.0 } else { 0.0 });
        report.observed = observed;
        report.observed_is_data = observed_is_data;
        report.expected = expected;
        report.message = message;
        Ok(())
    }

    fn evidence<'a>(&'a self, index: usize, answer: Option<&'a Answer>) -> Evidence<'a> {
        let Self { run, partial, columns } = *self;
        let need = &run.bound.rules[index].need;
        let opened = &run.plan.table;
        let measured = if let Need::Measurement(at) = *need {
            Some((&run.bound.measurements[at], &partial.states[at]))
        } else {
            None
        };
        // That no row arrived is no excuse for a query of the whole table.
        let sees_earlier_rows =
            matches!(need, Need::Question(question) if question.reads_whole_table()) && run.plan.earlier().is_some();
        let evidence = Evidence {
            schema: &opened.schema,
            columns,
            metadata: &opened.table.metadata,
            snapshot: opened.snapshot.as_ref(),
            now: run.now,
            rows: partial.facts.total_rows(),
            allow_empty: run.request.allow_empty && !sees_earlier_rows,
            measured,
            answer: None,
            past: run.bound.trends.get(&index).and_then(|trend| trend.past()),
        };
        match answer {
            Some(Answer::Value(value, ty)) => Evidence {
                answer: Some(Observed { value: value.clone(), ty: ty.clone(), is_estimate: false }),
                ..evidence
            },
            Some(Answer::Load(load)) => {
                let measured = measured.map(|(measurement, _)| measurement).zip(load.states.first());
                Evidence { rows: load.facts.total_rows(), measured, ..evidence }
            }
            Some(Answer::Tally(_) | Answer::Sameness(_)) | None => evidence,
        }
    }
}
