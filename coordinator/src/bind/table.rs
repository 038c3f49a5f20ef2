//! What must be measured for a check on the table.

use std::collections::HashSet;
use std::sync::Arc;

use icegauge_checks::checks::{TableCheck, TableNeed};
use icegauge_checks::{Metric, Rule, Tolerance, sql_text};
use icegauge_common::filter::Sql;
use icegauge_common::schema::Schema;
use icegauge_common::{Error, Result};
use icegauge_measure::measurement::{Kind, Measurement, RowRule, Test};
use icegauge_measure::task::{NEW_ROWS, Statement};

use super::columns::of_sql;
use super::{Binder, KeptFigure, Need, Redaction};
use crate::question::{QueryQuestion, Question};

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
            TableNeed::Query { sql, tables } => (self.query(sql, tables, measurement.filter).await?, None),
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

    async fn query(&mut self, sql: &str, tables: &[(String, String)], filter: Option<Sql>) -> Result<Need> {
        icegauge_sql::only_query(sql).map_err(|error| of_sql(error, sql))?;
        let mut others = Vec::new();
        for (name, table) in tables {
            others.push((name.clone(), self.other_plan(table).await?));
        }
        let schema = &self.plan.table.schema;
        let is_new_rows = |name: &str| name.eq_ignore_ascii_case(NEW_ROWS);
        let has_new_rows =
            sql_text::possible_names(sql).any(is_new_rows) && !others.iter().any(|(name, _)| is_new_rows(name));
        let mut schemas = vec![("t", schema)];
        schemas.extend(has_new_rows.then_some((NEW_ROWS, schema)));
        schemas.extend(others.iter().map(|(name, plan)| (name.as_str(), &plan.table.schema)));
        let read = icegauge_sql::check_query(sql, &schemas).await.map_err(|error| of_sql(error, sql))?;
        let read: HashSet<String> = read.into_iter().collect();
        // One that can do without `t` must not cost a plan of all the table's files.
        let reads_only_new_rows =
            has_new_rows && self.request.since.is_some() && icegauge_sql::check_query(sql, &schemas[1..]).await.is_ok();

        let shows = |schema: &Schema, redaction: &Redaction| {
            redaction.touches(schema.fields.iter().filter(|field| read.contains(&field.name)))
        };
        let mut other_schemas = others.iter().map(|(_, plan)| &plan.table.schema);
        let reads_redacted = shows(schema, self.redaction)
            || self.redaction.touches(filter.iter().flat_map(|filter| &filter.columns))
            || other_schemas.any(|schema| shows(schema, &self.redaction.in_other(schema)));
        Ok(Need::Question(Arc::new(Question::Query(QueryQuestion {
            statement: Statement::Sql(sql.to_owned()),
            filter,
            whole: (!reads_only_new_rows).then(|| self.plan.clone()),
            has_new_rows,
            others,
            reads_redacted,
        }))))
    }
}
