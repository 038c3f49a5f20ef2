//! The plan of the rows that a request covers.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use icegauge_common::Result;
use icegauge_common::filter::Sql;
use icegauge_common::schema::Schema;
use icegauge_scan::plan::{Opened, Plan};
use icegauge_scan::split::Reading;

use crate::bind::Redaction;

pub(crate) async fn plan(table: Arc<Opened>, filter: Option<Sql>, redaction: &Redaction) -> Result<Plan> {
    let pruning = |filter: &Sql| icegauge_sql::predicate(filter).map(|predicate| (filter.columns.clone(), predicate));
    let pruning = filter.as_ref().map(pruning).transpose()?;
    let reading = reading(&table, filter, redaction);
    Plan::new(table, reading, pruning).await
}

/// Without the files in which the query can have no use for a row.
pub(crate) async fn plan_for_query(
    table: Arc<Opened>,
    sql: &str,
    now: DateTime<Utc>,
    redaction: &Redaction,
) -> Result<Plan> {
    let schema = Schema { fields: redaction.visible(&table.schema.fields) };
    icegauge_sql::only_query(sql)?;
    let needs = icegauge_sql::query_needs(sql, &[("t", &schema)], now).await;
    let pruning = needs.map_err(|error| redaction.explain(error, &table.schema))?.predicates.pop();
    let reading = reading(&table, None, redaction);
    Plan::new(table, reading, pruning).await
}

pub(crate) fn reading(table: &Opened, filter: Option<Sql>, redaction: &Redaction) -> Reading {
    Reading {
        filter_reads_redacted: filter.as_ref().is_some_and(|sql| redaction.touches(&sql.columns)),
        hidden_folders: redaction.hidden_folders(&table.table.metadata),
        filter,
        ..Reading::of(&table.table)
    }
}
