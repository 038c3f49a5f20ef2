//! A query over some tables, which it can only read.

use crate::syntax::NamedTable;
use icegauge_common::value::narrowest_type;
use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, SchemaRef};
use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{TableReference, internal_err};
use datafusion::error::Result as EngineResult;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{Expr, LogicalPlan, TableProviderFilterPushDown, TableScan, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{SQLOptions, SessionContext};
use datafusion::sql::parser::Statement;
use icegauge_common::Result;
use icegauge_common::filter::Predicate;
use icegauge_common::schema::{Field, Schema};

use crate::errors::{explain, located};
use crate::{config, optimize, predicate, syntax, with_features};

const CLOCK_WORDS: [&str; 10] = [
    "now",
    "today",
    "current_date",
    "current_time",
    "current_timestamp",
    "localtime",
    "localtimestamp",
    "rand",
    "random",
    "uuid",
];
/// Protocol Buffers are decoded to a depth of 100, and an expression or a node of a plan takes two levels.
const MOST_TRAVELLING_DEPTH: usize = 20;

/// The optimized plan of a query over the tables that `state` has, whose schemas these are.
pub async fn plan_query(text: &str, state: &SessionState, schemas: &[&Schema]) -> Result<LogicalPlan> {
    let (written, _) = syntax::query_of_tables(text)?;
    let planned = async {
        let mut statement = written.clone();
        syntax::prepare(&mut statement, schemas)?;
        let plan = state.statement_to_plan(Statement::Statement(Box::new(statement))).await.map_err(explain)?;
        let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        read_only.verify_plan(&plan).map_err(explain)?;
        optimize(plan, state)
    };
    planned.await.map_err(|error| located(error, &written, schemas))
}

/// A table answers to its name as it is spelt, and in lower case.
pub fn register(context: &SessionContext, name: &str, table: Arc<dyn TableProvider>) -> Result<()> {
    BTreeSet::from([name.to_lowercase(), name.to_owned()]).into_iter().try_for_each(|name| {
        context.register_table(TableReference::bare(name), table.clone()).map(drop).map_err(explain)
    })
}

/// What a query does, by its plan.
pub struct Checked {
    /// The names of the columns that it reads, in any of its tables.
    pub reads: BTreeSet<String>,
    /// The names of its results.
    pub gives: Vec<String>,
}

/// Checks a rule's query against the schemas alone.
pub async fn check_query(text: &str, tables: &[(&str, &Schema)]) -> Result<Checked> {
    let plan = plan_without_rows(text, tables, Utc::now()).await?;
    let scans = scans(&plan)?;
    let read = scans.iter().flat_map(|scan| scan.projected_schema.fields());
    Ok(Checked {
        reads: read.map(|field| field.name().clone()).collect(),
        gives: plan.schema().fields().iter().map(|field| field.name().clone()).collect(),
    })
}

/// The tables that a query of `exec` names.
pub fn named_tables(text: &str) -> Result<Vec<NamedTable>> {
    syntax::query_of_tables(text).map(|(_, tables)| tables)
}

/// What a query needs of its tables, and gives.
pub struct Needs {
    /// For each table, what holds for each row that it needs, and the columns that this is about.
    pub predicates: Vec<(Vec<Field>, Predicate)>,
    /// Their ids mean nothing.
    pub results: Vec<Field>,
}

pub async fn query_needs(text: &str, tables: &[(&str, &Schema)], now: DateTime<Utc>) -> Result<Needs> {
    let plan = plan_without_rows(text, tables, now).await?;
    let scans = scans(&plan)?;
    let result = |field: &FieldRef| Field::optional(0, field.name(), narrowest_type(field.data_type()));
    Ok(Needs {
        predicates: tables.iter().map(|(name, schema)| predicate_of(&scans, name, schema)).collect(),
        results: plan.schema().fields().iter().map(result).collect(),
    })
}

fn predicate_of(scans: &[TableScan], name: &str, schema: &Schema) -> (Vec<Field>, Predicate) {
    let is_of_it = |scan: &&TableScan| scan.table_name.table().to_lowercase() == name.to_lowercase();
    let scans: Vec<&TableScan> = scans.iter().filter(is_of_it).collect();
    let filters = scans.iter().flat_map(|scan| &scan.filters);
    let named: BTreeSet<&str> = filters.flat_map(Expr::column_refs).map(|column| column.name()).collect();
    let columns: Vec<Field> = schema.fields.iter().filter(|field| named.contains(&*field.name)).cloned().collect();
    let of_scan =
        |scan: &TableScan| Predicate::All(scan.filters.iter().map(|it| predicate::of(it, &columns)).collect());
    let predicate = Predicate::Any(scans.iter().copied().map(of_scan).collect());
    (columns, predicate)
}

async fn plan_without_rows(text: &str, tables: &[(&str, &Schema)], now: DateTime<Utc>) -> Result<LogicalPlan> {
    let context = SessionContext::from(with_features(SessionStateBuilder::new().with_config(config())).build());
    for (name, schema) in tables {
        register(&context, name, Arc::new(SchemaOnly(schema.to_arrow())))?;
    }
    let mut state = context.state();
    state.execution_props_mut().query_execution_start_time = Some(now);
    plan_query(text, &state, &tables.iter().map(|(_, schema)| *schema).collect::<Vec<_>>()).await
}

fn scans(plan: &LogicalPlan) -> Result<Vec<TableScan>> {
    let mut scans = Vec::new();
    let note = |node: &LogicalPlan| {
        scans.extend(if let LogicalPlan::TableScan(scan) = node { Some(scan.clone()) } else { None });
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(note).map_err(explain)?;
    Ok(scans)
}

/// Whether a query may give another answer for the same rows. It errs towards yes.
pub fn depends_on_clock(text: &str) -> bool {
    text.to_lowercase().split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| CLOCK_WORDS.contains(&word))
}

/// Whether parts of a plan can be sent to other workers. The work table of a recursive query cannot.
pub fn can_spread(plan: &LogicalPlan) -> bool {
    let stays = |node: &LogicalPlan| {
        Ok(matches!(node, LogicalPlan::RecursiveQuery(_)) || !node.expressions().iter().all(can_travel))
    };
    is_within(plan, MOST_TRAVELLING_DEPTH) && plan.exists(stays).is_ok_and(|stays| !stays)
}

/// Whether an expression can be sent to another worker.
pub fn can_travel(expr: &Expr) -> bool {
    is_within(expr, MOST_TRAVELLING_DEPTH)
}

fn is_within(tree: &impl TreeNode, depth: usize) -> bool {
    let look =
        |child: &_| Ok(if is_within(child, depth - 1) { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop });
    depth > 0 && tree.apply_children(look).is_ok_and(|ended| ended != TreeNodeRecursion::Stop)
}

/// A table that shows which columns and filters a plan hands it.
#[derive(Debug)]
struct SchemaOnly(SchemaRef);

#[async_trait]
impl TableProvider for SchemaOnly {
    fn schema(&self) -> SchemaRef {
        self.0.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// An inexact filter stays in the plan too, so its columns count as read.
    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        internal_err!("this table is only for planning")
    }
}
