//! What the names of a statement stand for, and a query over any tables.

use itertools::Itertools;
use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::FutureExt;
use icegauge_common::report::Report;
use icegauge_common::schema::{Field, Schema};
use icegauge_common::value::parse_instant;
use icegauge_common::{Context, Result};
use icegauge_measure::task::{Query, Statement as Asked, Task, Work};
use icegauge_scan::plan::{Opened, Plan};
use icegauge_scan::split::Slice;
use icegauge_sql::statement::Statement;
use icegauge_sql::{NamedTable, TableName, Version};
use icegauge_table::Selector;

use super::Writer;
use crate::{bind, planning};

/// What the earlier statements of a script have said.
#[derive(Default)]
pub(super) struct Names {
    namespace: Vec<String>,
    /// Where the tables lie that were given a location.
    locations: HashMap<String, String>,
}

#[derive(Clone)]
pub(super) struct BoundQuery {
    sql: String,
    /// Each with the name by which the engine knows it, and the columns that it may read.
    tables: Vec<(String, Schema, Plan)>,
    pub results: Vec<Field>,
    reads_redacted: bool,
    now: DateTime<Utc>,
}

impl Names {
    pub(super) fn after(earlier: &[String]) -> Result<Self> {
        let mut names = Self::default();
        for sql in earlier {
            match Statement::parse(sql)? {
                Statement::Use(namespace) => names.namespace = namespace,
                Statement::Create { table, definition, .. } => {
                    names.locations.extend(definition.location.map(|location| (table.to_string(), location)));
                }
                _ => {}
            }
        }
        Ok(names)
    }
}

impl BoundQuery {
    pub(super) async fn for_worker(&self) -> Result<Query> {
        let mut others = Vec::new();
        for (alias, schema, plan) in &self.tables {
            others.push((alias.clone(), schema.clone(), plan.slice(plan.all_splits().await?.to_vec()).await?));
        }
        let (statement, schema) = (Asked::Sql(self.sql.clone()), Schema::default());
        Ok(Query {
            statement,
            schema,
            filter: None,
            new_rows: None,
            others,
            reads_redacted: self.reads_redacted,
            now: self.now,
        })
    }
}

impl Writer<'_> {
    /// As the command line would name it.
    pub(super) fn resolve(&self, table: &TableName, names: &Names, connection: Option<&str>) -> String {
        let TableName::Parts(parts) = table else { return table.to_string() };
        let name = self.coordinator.catalogs.qualify(parts, &names.namespace, connection, &self.request.base);
        // With no catalog to keep its name, a table is known only by its folder.
        let location = names.locations.get(&name).filter(|_| parts.len() == 1);
        location.cloned().unwrap_or(name)
    }

    /// Redacted columns are hidden from a query whose rows are shown, and not from one whose rows are written.
    pub(super) async fn bind_query(&self, sql: &str, names: &Names, is_shown: bool) -> Result<BoundQuery> {
        let (mut all, mut opened) = (Vec::new(), Vec::new());
        for table in icegauge_sql::named_tables(sql)? {
            match self.open_named(&table, names).await {
                Err(_) if table.is_optional => {}
                found => all.push((table, found?)),
            }
        }
        self.learn_redaction(all.iter().map(|(_, found)| found), is_shown)?;
        for (table, found) in all {
            let redaction = self.redaction.lock().in_other(&found.schema);
            let fields = if is_shown { redaction.visible(&found.schema.fields) } else { found.schema.fields.clone() };
            opened.push((table.alias, Schema { fields }, redaction, Arc::new(found)));
        }
        let schemas: Vec<(&str, &Schema)> = opened.iter().map(|(alias, schema, ..)| (alias.as_str(), schema)).collect();
        let explain =
            |error| opened.iter().fold(error, |error, (.., redaction, table)| redaction.explain(error, &table.schema));
        let needs = icegauge_sql::query_needs(sql, &schemas, self.now).await.map_err(explain)?;
        let mut tables = Vec::new();
        for ((alias, schema, redaction, table), pruning) in opened.into_iter().zip(needs.predicates) {
            let reading = planning::reading(&table, None, &redaction);
            let plan = Plan::new(table, reading, Some(pruning)).await?;
            self.job.live.lock().rows_expected += plan.rows_expected();
            tables.push((alias, schema, plan));
        }
        // The rules of a table that is yet to be made may redact more.
        let reads_redacted = !is_shown && (self.request.rules.is_some() || !self.redaction.lock().is_empty());
        Ok(BoundQuery { sql: sql.to_owned(), tables, results: needs.results, reads_redacted, now: self.now })
    }

    /// What the rules redact is redacted by its name in every table. They need one table that they can be read for.
    fn learn_redaction<'t>(&self, tables: impl Iterator<Item = &'t Opened>, is_needed: bool) -> Result<()> {
        let tables = tables.filter(|_| self.request.rules.is_some());
        let (sets, errors): (Vec<_>, Vec<_>) = tables.map(|table| bind::rules(self.request, table)).partition_result();
        sets.iter().for_each(|rules| self.redaction.lock().add_names(rules));
        errors.into_iter().next().filter(|_| sets.is_empty() && is_needed).map_or(Ok(()), Err)
    }

    async fn open_named(&self, table: &NamedTable, names: &Names) -> Result<Opened> {
        let Self { coordinator, job, request, .. } = *self;
        let (name, base) = (&self.resolve(&table.name, names, None), &request.base);
        let open = async |selector: Selector| coordinator.open(name, base, &selector, None, request, job).await;
        match &table.version {
            Some(Version::Named(at)) if parse_instant(at).is_some() && at.parse::<i64>().is_err() => {
                open(Selector::Reference(at.clone())).await
            }
            Some(Version::Named(at)) => coordinator.open_at(name, base, Some(at), None, request, job).await,
            Some(Version::AsOf(time)) => {
                open(Selector::AsOf(
                    parse_instant(time).context(|| format!("`{time}` is no time such as 2025-01-31 12:00:00"))?,
                ))
                .await
            }
            None => {
                // A script that writes to a branch sees what it has written.
                let current = open(Selector::Current).await?;
                let branch = request.reference.clone().filter(|name| !current.table.metadata.starts_from_main(name));
                match branch {
                    Some(branch) => open(Selector::Reference(branch)).await,
                    None => Ok(current),
                }
            }
        }
    }

    pub(super) async fn select(&self, sql: &str, names: &Names) -> Result<Report> {
        let query = self.bind_query(sql, names, true).await?;
        let make = || {
            let query = query.clone();
            async move {
                let work = Work::Query(Box::new(query.for_worker().await?));
                Ok(Task {
                    job: String::new(),
                    id: 0,
                    slice: Slice::default(),
                    work,
                    peers: Vec::new(),
                    batch_rows: None,
                })
            }
            .boxed()
        };
        let done = self.job.queue.run_with(make, &self.job.result_traffic()?).await?;
        self.totals.lock().count(&done);
        self.job.live.lock().spools.push(done.rows.context(|| "a worker returned no rows")?);
        let mut warnings: Vec<_> = query.tables.iter().flat_map(|(.., plan)| plan.facts().messages()).collect();
        let has =
            |branch: &String| query.tables.iter().any(|(.., it)| it.table.table.metadata.refs.contains_key(branch));
        let unknown = self.request.scope().reference.filter(|branch| !query.tables.is_empty() && !has(branch));
        warnings
            .extend(unknown.map(|branch| format!("no table of the query has a branch `{branch}`, so main was read")));
        let table = query
            .tables
            .first()
            .map(|(.., plan)| plan.table.table.info(&plan.table.name, plan.table.snapshot.as_ref()));
        Ok(Report {
            warnings,
            table: table.unwrap_or_default(),
            written: None,
            ..self.report(None, None, Default::default())
        })
    }
}
