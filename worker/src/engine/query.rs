//! A user's query. It sees the tables that it was given, and can only read.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use icegauge_common::Result;
use icegauge_common::schema::Schema;
use icegauge_measure::partial::Tally;
use icegauge_measure::task::{Failures, NEW_ROWS, Outcome, Output, Query, Statement};
use icegauge_scan::split::{Slice, Split};

use super::source::row_partitions;
use super::table::Table;
use super::{execute, figure, from_engine};
use crate::Worker;
use crate::listing::Listing;
use crate::worker::Sink;

/// How many times their stored size rows may take in memory.
const EXPANSION: u64 = 20;
/// One thread collects a join's smaller side, up to this many rows over the number of threads that wait for it. Neither
/// side is then shuffled, and dense keys stay dense.
const COLLECTED_ROWS: usize = 8 << 20;

pub(crate) async fn query(
    worker: &Worker,
    query: Query,
    slice: Slice,
    peers: &[String],
    sink: &Sink,
) -> Result<Outcome> {
    let failures = if let Statement::Failures(failures) = &query.statement { Some(failures.clone()) } else { None };
    let mut batches = results(worker, query, slice, peers);
    if let Some(failures) = failures {
        return count_failures(batches, *failures, sink).await;
    }
    while let Some(batch) = batches.try_next().await? {
        sink.send(Output::Rows(batch)).await?;
    }
    Ok(Outcome::default())
}

pub(crate) fn results(
    worker: &Worker,
    query: Query,
    slice: Slice,
    peers: &[String],
) -> BoxStream<'static, Result<RecordBatch>> {
    let (head, peers) = (worker.clone(), peers.to_vec());
    execute(worker, async move {
        let mut tables = query.others;
        let other_tables = tables.len();
        tables.extend(query.new_rows.map(|slice| (NEW_ROWS.into(), query.schema.clone(), slice)));
        tables.extend((!query.schema.fields.is_empty()).then(|| ("t".into(), query.schema, slice)));
        let bytes: u64 = tables.iter().flat_map(|(_, _, slice)| &slice.splits).map(Split::bytes).sum();
        let context = SessionContext::from(session(&head, bytes, &peers)?);
        let filter = query.filter.as_ref().map(icegauge_sql::simplified).transpose()?.map(|(filter, _)| filter);
        for (index, (name, schema, slice)) in tables.iter().cloned().enumerate() {
            let mut table: Arc<dyn TableProvider> = Arc::new(Table { worker: head.clone(), schema, slice });
            if let Some(filter) = filter.clone().filter(|_| index >= other_tables) {
                table =
                    context.read_table(table).and_then(|rows| rows.filter(filter)).map_err(from_engine)?.into_view();
            }
            icegauge_sql::register(&context, &name, table)?;
        }
        let mut state = context.state();
        state.execution_props_mut().query_execution_start_time = Some(query.now);
        let schemas: Vec<&Schema> = tables.iter().map(|(_, schema, _)| schema).collect();
        let plan = match &query.statement {
            Statement::Sql(sql) => icegauge_sql::plan_query(sql, &state, &schemas).await?,
            Statement::Failures(failures) => icegauge_sql::plan_query(&failures.sql, &state, &schemas).await?,
            Statement::Figure(asked) => {
                let plan = context.table("t").await.and_then(|table| figure::plan(table, asked));
                icegauge_sql::optimize(plan.map_err(from_engine)?, &state)?
            }
        };
        if head.spreads_over(&peers) && !icegauge_sql::can_spread(&plan) {
            state = session(&head, bytes, &[])?;
        }
        let plan = state.query_planner().create_physical_plan(&plan, &state).await.map_err(from_engine)?;
        Ok((state, plan))
    })
}

async fn count_failures(
    mut batches: BoxStream<'_, Result<RecordBatch>>,
    failures: Failures,
    sink: &Sink,
) -> Result<Outcome> {
    let (listing, mut tally) = (Listing::new(failures.failed_rows), Tally::default());
    while let Some(batch) = batches.try_next().await? {
        tally.counts.failed += batch.num_rows() as u64;
        if let Some(rows) = listing.take(&batch.project(&failures.shown)?, None, &mut tally)? {
            sink.send(Output::Rows(rows)).await?;
        }
    }
    Ok(Outcome::of_tally(tally))
}

/// `bytes` is the stored size of the query's tables.
fn session(head: &Worker, bytes: u64, peers: &[String]) -> Result<SessionState> {
    // With more partitions than the source has, DataFusion deals its rows out among them.
    let partitions = head.budget().threads.max(row_partitions(head) + 1);
    let mut config = icegauge_sql::config().with_target_partitions(partitions);
    let optimizer = &mut config.options_mut().optimizer;
    // A hash join cannot spill, and a sort-merge join can.
    optimizer.prefer_hash_join = bytes.saturating_mul(EXPANSION) <= head.memory().spillable_size();
    let collected = &mut optimizer.hash_join_single_partition_threshold_rows;
    *collected = (COLLECTED_ROWS / partitions).max(*collected);
    if head.spreads_over(peers) {
        // A join that collects its small side runs on one worker.
        *collected = 0;
        optimizer.hash_join_single_partition_threshold = 0;
    }
    head.session(icegauge_sql::with_features(SessionStateBuilder::new()), config, peers)
}
