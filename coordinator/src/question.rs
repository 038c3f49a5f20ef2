//! What a rule asks of the workers, beyond the one pass.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::future::try_join_all;
use icegauge_common::encoding::fingerprint;
use icegauge_common::filter::Sql;
use icegauge_common::schema::Type;
use icegauge_common::value::{Value, plain_column};
use icegauge_common::{Context, Error, Result};
use icegauge_measure::measurement::Measurement;
use icegauge_measure::partial::Partial;
use icegauge_measure::task::{ExactFigure, FailedRows, Figure, Query, Scan, Statement, Work};
use icegauge_scan::plan::Plan;
use icegauge_scan::split::{Slice, Split};

use crate::execute::dispatch;
use crate::groups::GroupCheck;
use crate::judge::Answer;
use crate::keys::tally_of;
use crate::run::Run;
use crate::scheduler::Traffic;
use crate::spool::Spool;
use crate::{Coordinator, Job};

/// Of a load, which is seldom measured apart.
const SPLITS_IN_A_TASK: usize = 16;

pub(crate) enum Question {
    Query(QueryQuestion),
    Groups(Box<GroupCheck>),
    /// A measurement of the rows of one load, which are some of those that the scan judges.
    Load(Plan, Scan),
}

pub(crate) struct QueryQuestion {
    pub statement: Statement,
    /// The rule's `where`.
    pub filter: Option<Sql>,
    /// The table `t`, unless that is the rows which the scan judges.
    pub whole: Option<Plan>,
    pub has_new_rows: bool,
    pub others: Vec<(String, Plan)>,
    pub reads_redacted: bool,
    /// For a query of failures: the index of the measurement that counts the rows which its rule judges.
    pub judged: Option<usize>,
}

impl Question {
    /// A figure of the values that a profile has seen.
    pub(crate) fn exact(figure: Figure, profiled: &Measurement) -> Self {
        let asked = ExactFigure { column: profiled.columns[0].clone(), missing: profiled.missing.concat(), figure };
        Self::Query(QueryQuestion {
            statement: Statement::Figure(Box::new(asked)),
            filter: profiled.filter.clone(),
            whole: None,
            has_new_rows: false,
            others: Vec::new(),
            reads_redacted: profiled.reads_redacted,
            judged: None,
        })
    }

    pub(crate) fn reads_redacted(&self) -> bool {
        match self {
            Self::Query(query) => query.reads_redacted,
            Self::Groups(check) => check.reads_redacted,
            Self::Load(_, scan) => scan.measurements.iter().any(|measurement| measurement.reads_redacted),
        }
    }

    pub(crate) fn reads_whole_table(&self) -> bool {
        matches!(self, Self::Query(query) if query.whole.is_some())
    }

    /// A hash of all that its answer depends on, if that may be stored.
    pub(crate) async fn identity(&self, run: &Run) -> Result<Option<u128>> {
        let query = match self {
            Self::Query(query) => query,
            Self::Groups(check) => return check.identity(run).await,
            Self::Load(..) => return Ok(None),
        };
        let statement_reads_clock = match &query.statement {
            Statement::Sql(sql) => icegauge_sql::depends_on_clock(sql),
            Statement::Failures(failures) => icegauge_sql::depends_on_clock(&failures.sql),
            Statement::Figure(asked) => asked.column.computed.as_ref().is_some_and(|sql| sql.now.is_some()),
        };
        let reads_clock = statement_reads_clock || query.filter.as_ref().is_some_and(|filter| filter.now.is_some());
        if reads_clock || query.reads_redacted {
            return Ok(None);
        }
        let mut tables = Vec::new();
        let own = [self.rows(run)].into_iter().chain(query.has_new_rows.then_some(&run.plan));
        for plan in own.chain(query.others.iter().map(|(_, plan)| plan)).collect::<Vec<_>>() {
            tables.push((&plan.table.schema, plan.content().await?));
        }
        let names: Vec<&String> = query.others.iter().map(|(name, _)| name).collect();
        Ok(Some(fingerprint(&(&query.statement, &query.filter, names, tables))))
    }

    /// The rows that it reads, of any table.
    pub(crate) fn plans<'a>(&'a self, run: &'a Run) -> Vec<&'a Plan> {
        let others = match self {
            Self::Query(query) => query.others.as_slice(),
            Self::Groups(check) => return check.plans(run),
            Self::Load(..) => &[],
        };
        others.iter().map(|(_, plan)| plan).chain([self.rows(run)]).collect()
    }

    fn rows<'a>(&'a self, run: &'a Run) -> &'a Plan {
        match self {
            Self::Query(query) => query.whole.as_ref().unwrap_or(&run.plan),
            Self::Groups(_) => &run.plan,
            Self::Load(plan, _) => plan,
        }
    }

    pub(crate) async fn answer(
        self: &Arc<Self>,
        coordinator: &Coordinator,
        job: &Job,
        run: &Arc<Run>,
        failed_rows: Option<FailedRows>,
    ) -> Result<Answer> {
        let splits = self.rows(run).all_splits().await?;
        let ask = |run: Arc<Run>| {
            let (question, failed_rows) = (self.clone(), failed_rows.clone());
            async move { question.query(&run, failed_rows).await }
        };
        match &**self {
            Self::Groups(check) => check.tally(coordinator, job, run, failed_rows.clone()).await.map(Answer::Tally),
            Self::Query(QueryQuestion { statement: Statement::Failures(_), .. }) => {
                let done = dispatch(job, run, splits.to_vec(), Traffic::Rows, ask).await?;
                job.live.lock().spools.extend(done.rows);
                tally_of(done.outcome.partial).map(Answer::Tally)
            }
            Self::Query(_) => {
                let done = dispatch(job, run, splits.to_vec(), Traffic::limited_result()?, ask).await?;
                only_value(&done.rows.context(|| "a worker returned no rows")?)
            }
            Self::Load(_, scan) => {
                let work = |_| std::future::ready(Ok(Work::Scan(scan.clone())));
                let task = |splits: &[Split]| dispatch(job, run, splits.to_vec(), Traffic::Rows, work);
                let mut sum = Partial::empty(&scan.measurements);
                for done in try_join_all(splits.chunks(SPLITS_IN_A_TASK).map(task).collect::<Vec<_>>()).await? {
                    sum.merge(done.outcome.partial);
                }
                sum.profiles().for_each(|profile| profile.thin(scan.exactness));
                Ok(Answer::Load(Box::new(sum)))
            }
        }
    }

    async fn query(&self, run: &Run, failed_rows: Option<FailedRows>) -> Result<Work> {
        let Self::Query(query) = self else { return Err(Error::new("it is no query")) };
        let mut statement = query.statement.clone();
        if let Statement::Failures(failures) = &mut statement {
            failures.failed_rows = failed_rows;
        }
        let mut others = Vec::new();
        for (name, plan) in &query.others {
            others.push((name.clone(), plan.table.schema.clone(), all_of(plan).await?));
        }
        Ok(Work::Query(Box::new(Query {
            statement,
            schema: run.plan.table.schema.clone(),
            filter: query.filter.clone(),
            new_rows: if query.has_new_rows { Some(all_of(&run.plan).await?) } else { None },
            others,
            reads_redacted: query.reads_redacted,
            now: run.now,
        })))
    }
}

async fn all_of(plan: &Plan) -> Result<Slice> {
    plan.slice(plan.all_splits().await?.to_vec()).await
}

/// The one value of a query. No row at all gives a null.
fn only_value(rows: &Spool) -> Result<Answer> {
    let with_rows = rows.batches()?.filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0));
    match &with_rows.take(2).collect::<Result<Vec<RecordBatch>>>()?[..] {
        [] => Ok(Answer::Value(Value::Null, Type::Unknown)),
        [batch] if batch.num_rows() == 1 && batch.num_columns() == 1 => {
            let (array, ty) = plain_column(batch.column(0))?;
            let is_plain = ty.is_ordered() || ty == Type::Unknown;
            is_plain
                .then(|| Answer::Value(Value::from_array(&array, 0, &ty), ty))
                .context(|| "the query must give a plain value")
        }
        _ => Err(Error::new("the query must give one row with one value")),
    }
}
