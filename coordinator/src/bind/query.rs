//! The rules that are queries: `query`, which gives a value, and `failed_rows`.

use std::sync::Arc;

use icegauge_checks::{OtherTable, Rule, sql_text};
use icegauge_common::filter::Sql;
use icegauge_common::schema::Schema;
use icegauge_common::{Error, Result};
use icegauge_measure::measurement::{Kind, Measurement, RowRule, Test};
use icegauge_measure::task::{Failures, NEW_ROWS, Statement};

use super::columns::of_sql;
use super::{Binder, Need, Redaction};
use crate::question::{QueryQuestion, Question};

impl Binder<'_> {
    pub(super) async fn value_query(
        &mut self,
        rule: &Rule,
        sql: &str,
        tables: &[(String, OtherTable)],
        filter: Option<Sql>,
    ) -> Result<Need> {
        let (question, results) = self.query(rule, sql, tables, filter).await?;
        if results.len() != 1 {
            return Err(Error::new(
                "the query must give one row with one value; for rows that fail, use `failed_rows`",
            ));
        }
        Ok(Need::Question(Arc::new(Question::Query(question))))
    }

    pub(super) async fn failures_query(
        &mut self,
        rule: &Rule,
        sql: &str,
        tables: &[(String, OtherTable)],
    ) -> Result<Need> {
        let measurement = self.measurement(rule, Vec::new())?;
        let (question, results) = self.query(rule, sql, tables, measurement.filter.clone()).await?;
        let is_told_by_name = !question.reads_redacted || icegauge_sql::selects_only_columns(sql);
        let shown = (0..results.len()).filter(|index| {
            !question.reads_redacted || (is_told_by_name && !self.redaction.has_name(&results[*index]))
        });
        let failures = Failures { sql: sql.to_owned(), shown: shown.collect(), failed_rows: None };
        let judged = self.add(Measurement { kind: Kind::Rule(Box::new(RowRule::new(Test::Anything))), ..measurement });
        let question =
            QueryQuestion { statement: Statement::Failures(Box::new(failures)), judged: Some(judged), ..question };
        Ok(Need::Question(Arc::new(Question::Query(question))))
    }

    /// With the names of its results.
    async fn query(
        &mut self,
        rule: &Rule,
        sql: &str,
        tables: &[(String, OtherTable)],
        filter: Option<Sql>,
    ) -> Result<(QueryQuestion, Vec<String>)> {
        icegauge_sql::only_query(sql).map_err(|error| of_sql(error, sql))?;
        let mut others = Vec::new();
        for (name, table) in tables {
            others.push((name.clone(), self.other_plan(rule, table, None).await?));
        }
        let schema = &self.plan.table.schema;
        let is_new_rows = |name: &str| name.eq_ignore_ascii_case(NEW_ROWS);
        let has_new_rows =
            sql_text::possible_names(sql).any(is_new_rows) && !others.iter().any(|(name, _)| is_new_rows(name));
        let mut schemas = vec![("t", schema)];
        schemas.extend(has_new_rows.then_some((NEW_ROWS, schema)));
        schemas.extend(others.iter().map(|(name, plan)| (name.as_str(), &plan.table.schema)));
        let checked = icegauge_sql::check_query(sql, &schemas).await.map_err(|error| of_sql(error, sql))?;

        // One that can do without `t` must not cost a plan of all the table's files.
        let reads_only_new_rows =
            has_new_rows && self.request.since.is_some() && icegauge_sql::check_query(sql, &schemas[1..]).await.is_ok();

        let shows = |schema: &Schema, redaction: &Redaction| {
            redaction.touches(schema.fields.iter().filter(|field| checked.reads.contains(&field.name)))
        };
        let mut other_schemas = others.iter().map(|(_, plan)| &plan.table.schema);
        let reads_redacted = shows(schema, self.redaction)
            || self.redaction.touches(filter.iter().flat_map(|filter| &filter.columns))
            || other_schemas.any(|schema| shows(schema, &self.redaction.in_other(schema)));
        let question = QueryQuestion {
            statement: Statement::Sql(sql.to_owned()),
            filter,
            whole: (!reads_only_new_rows).then(|| self.plan.clone()),
            has_new_rows,
            others,
            reads_redacted,
            judged: None,
        };
        Ok((question, checked.gives))
    }
}
