//! What must be measured for a check on the table.

use icegauge_checks::checks::{TableCheck, TableNeed};
use icegauge_checks::{Metric, Rule, Tolerance};
use icegauge_common::{Error, Result};
use icegauge_measure::measurement::{Kind, Measurement, RowRule, Test};

use super::{Binder, KeptFigure, Need};

impl Binder<'_> {
    pub(super) async fn table_need(
        &mut self,
        rule: &Rule,
        check: &dyn TableCheck,
    ) -> Result<(Need, Option<KeptFigure>)> {
        let measurement = self.measurement(rule, self.columns.find(check.columns())?)?;
        let is_max_failed = matches!(rule.tolerance, Tolerance::MaxFailed(_));
        let row_keys = [("per", rule.per.is_some()), ("max_failed", is_max_failed), ("nulls", rule.nulls_fail)];
        if let Some((key, _)) = row_keys.iter().find(|(_, is_given)| *is_given) {
            return Err(Error::new(format!("`{key}` is for rules that judge rows, and this one judges the table")));
        }
        let column = measurement.columns.first();
        let need = check.need(column)?;
        if !rule.missing_values.is_empty() && (column.is_none() || matches!(need, TableNeed::Query { .. })) {
            return Err(Error::new("`missing_values` does not apply to this rule"));
        }
        Ok(match need {
            TableNeed::Schema | TableNeed::Commits if rule.filter.is_some() => {
                return Err(Error::new("`where` does not apply to this rule"));
            }
            TableNeed::Schema => (Need::Schema, None),
            TableNeed::Commits => (Need::Nothing, None),
            TableNeed::Anomalies(check) => (self.anomaly_need(rule, check).await?, None),
            TableNeed::Profile => (Need::Measurement(self.add(measurement)), None),
            TableNeed::Metric(metric) => {
                (self.metric(metric, measurement), Some(KeptFigure { metric, is_trend: false }))
            }
            TableNeed::Trend(metric) => {
                self.require_history(metric, &measurement)?;
                (self.metric(metric, measurement), Some(KeptFigure { metric, is_trend: true }))
            }
            TableNeed::Query { sql, tables } => (self.value_query(rule, sql, tables, measurement.filter).await?, None),
        })
    }

    fn metric(&mut self, metric: Metric, mut measurement: Measurement) -> Need {
        if metric == Metric::Rows {
            if measurement.filter.is_none() {
                return Need::Nothing;
            }
            measurement.kind = Kind::Rule(Box::new(RowRule::new(Test::Anything)));
        }
        Need::Measurement(self.add(measurement))
    }

    fn require_history(&self, metric: Metric, measurement: &Measurement) -> Result<()> {
        if metric.shows_values() && self.redaction.touches(measurement.roots()) {
            Err(Error::new("this figure is redacted, so no history of it is kept; use a count, or a `metric` rule"))
        } else if self.coordinator.state.is_none() && !self.request.dry_run {
            Err(Error::new("it compares with earlier runs; keep them with --state DIR"))
        } else {
            Ok(())
        }
    }
}
