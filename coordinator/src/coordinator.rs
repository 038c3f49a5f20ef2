//! A request from start to end. A local scan is this same code with one worker in its own process.

use std::sync::Arc;
use std::time::Instant;

use chrono::{DateTime, Utc};
use icegauge_catalog::Catalogs;
use icegauge_checks::RuleSet;
use icegauge_common::report::{Report, Status, Work};
use icegauge_common::request::Request;
use icegauge_common::schema::Schema;
use icegauge_common::value::parse_instant;
use icegauge_common::{Context, Error, Result};
use icegauge_measure::task::{Query, Statement};
use icegauge_scan::plan::{Caching, FileOptions, Opened};
use icegauge_table::Selector;

use crate::bind::{self, Redaction};
use crate::planning;
use crate::run::Run;
use crate::scheduler::Scheduler;
use crate::{Job, State, compare, execute, explain, judge, past, redact, selection, since, trend, write};

#[derive(Clone)]
pub struct Coordinator {
    pub scheduler: Scheduler,
    pub catalogs: Catalogs,
    pub state: Option<State>,
    /// The only locations that tables may lie in, with all below them. `None` allows all.
    pub allowed: Option<Vec<String>>,
    /// The same for the tables that are written to.
    pub writable: Option<Vec<String>>,
    /// The bytes of data files for each task, in the place of a size that suits the table and the cluster.
    pub task_size: Option<u64>,
}

impl Coordinator {
    pub fn new(scheduler: Scheduler, catalogs: Catalogs) -> Self {
        Self { scheduler, catalogs, state: None, allowed: None, writable: None, task_size: None }
    }

    /// Dropping the future cancels the job's tasks.
    pub async fn run(&self, request: &Request, job: &Job) -> Result<Report> {
        let started = Instant::now();
        let now = Utc::now();
        let mut report = match self.scan(request, job, now).await {
            Ok(report) => report,
            Err(error) => {
                return Err(match self.keep_failure(request, job, now, &error).await {
                    Ok(()) => error,
                    Err(unkept) => Error { message: format!("{error}; and the run was not kept: {unkept}"), ..error },
                });
            }
        };
        report.work.seconds = started.elapsed().as_secs_f64();
        if let Err(error) = self.keep(request, job, &report).await {
            (report.status, report.reason) = (Status::Error, Some(format!("the run was not kept: {error}")));
        }
        if let Err(error) = write::add_results(self, job, request, &report).await {
            (report.status, report.reason) = (Status::Error, Some(format!("--results: {error}")));
        }
        Ok(report)
    }

    async fn scan(&self, request: &Request, job: &Job, now: DateTime<Utc>) -> Result<Report> {
        if request.compare.is_some() {
            return compare::run(self, job, request, now).await;
        }
        if let Some(asked) = &request.write {
            return Box::pin(write::run(self, job, request, asked, now)).await;
        }
        if request.commits {
            return explain::commits(self, job, request).await;
        }
        let table = self.open_requested(request, job).await?;
        let request = &self.place_in_time(request, &table, job).await;
        self.scan_opened(request, job, now, table).await
    }

    pub(crate) async fn scan_opened(
        &self,
        request: &Request,
        job: &Job,
        now: DateTime<Utc>,
        table: Opened,
    ) -> Result<Report> {
        if let Some(cause) = &request.rules_error {
            return Err(Error::new(cause));
        }
        let rules = bind::rules(request, &table)?;
        let redaction = Redaction::new(request, &rules, &table)?;
        job.live.lock().subject.redacted = Some(past::redacted(request, &redaction, &table));
        let report = self.measure(request, job, now, table, rules, redaction.clone()).await;
        report.map_err(|error| redact::error(request, &redaction, error))
    }

    async fn measure(
        &self,
        request: &Request,
        job: &Job,
        now: DateTime<Utc>,
        table: Opened,
        rules: RuleSet,
        redaction: Redaction,
    ) -> Result<Report> {
        let filter = request.filter.as_ref().map(|sql| bind::condition(sql, &table.schema, now));
        let filter = filter.transpose().context(|| "--where")?;
        let schema = Schema { fields: redaction.visible(&table.schema.fields) };
        let plan = match (&request.sql, filter) {
            (Some(sql), None) => planning::plan_for_query(Arc::new(table), sql, now, &redaction).await?,
            (_, filter) => planning::plan(Arc::new(table), filter, &redaction).await?,
        };
        let bound = bind::bind(self, job, request, rules, &plan, &redaction, now).await?;
        let since = since::snapshot(self.state.as_ref(), job, request, &bound, &plan.table).await?;
        let mut run = Run::new(request.clone(), now, plan, redaction, bound);
        run.plan = since::rows_after(self, job, &run, since).await?;
        run.bound.trends = trend::recall(self, job, &run, since).await?;
        let run = Arc::new(run);
        job.live.lock().run = Some(run.clone());
        let (mut report, errors) = match request.sql.clone() {
            Some(sql) => {
                let statement = Statement::Sql(sql);
                let query = Query {
                    statement,
                    schema,
                    filter: None,
                    new_rows: None,
                    others: Vec::new(),
                    reads_redacted: false,
                    now,
                };
                job.live.lock().rows_expected = run.plan.rows_expected();
                let rows = execute::query(job, &run, query).await;
                let rows = rows.map_err(|error| run.redaction.explain(error, &run.plan.table.schema))?;
                job.live.lock().spools.push(rows);
                judge::draft(&run, &Default::default())
            }
            None if request.dry_run => judge::draft(&run, &Default::default()),
            None => execute::scan(self, job, &run).await?,
        };
        if request.explain {
            explain::add_causes(self, job, &run, &mut report).await?;
        }
        selection::add_conditions(&run, &mut report);
        report.work = Work { files_pruned: report.work.files_pruned, ..run.totals.lock().work() };
        Ok(redact::report(&run, report, errors))
    }

    fn caching(&self, request: &Request) -> Caching {
        match (&self.state, request.no_cache) {
            _ if request.sql.is_some() || request.write.is_some() || request.dry_run => Caching::Off,
            (None, _) => Caching::Off,
            (Some(_), true) => Caching::Refresh,
            (Some(_), false) => Caching::On,
        }
    }

    /// The table that a request names, at the snapshot that it asks for.
    pub async fn open_requested(&self, request: &Request, job: &Job) -> Result<Opened> {
        let selector = match (request.snapshot, &request.reference, &request.as_of) {
            (None, None, None) => Selector::Current,
            (Some(id), None, None) => Selector::Snapshot(id),
            (None, Some(name), None) => Selector::Reference(name.clone()),
            (None, None, Some(time)) => Selector::AsOf(
                parse_instant(time).context(|| format!("--as-of: `{time}` is no time such as 2025-01-31T12:00:00Z"))?,
            ),
            _ => return Err(Error::new("give only one of --snapshot, --ref and --as-of")),
        };
        self.open(&request.table, &request.base, &selector, None, request, job).await
    }

    /// `read_as` gives the columns of a text file their types.
    pub(crate) async fn open(
        &self,
        name: &str,
        base: &str,
        selector: &Selector,
        read_as: Option<&Schema>,
        request: &Request,
        job: &Job,
    ) -> Result<Opened> {
        let source = self.catalogs.find(name, base).await.map_err(|error| job.not_found(name, error))?;
        job.admit(&source)?;
        // A table that was given as a metadata file may have a name too, which another of its files would share.
        let key = source.name.clone().filter(|_| source.location != name).unwrap_or_else(|| source.location.clone());
        let (pinned, files) = (job.pins().remove(&key), FileOptions { csv: &request.csv, read_as });
        let opened = Opened::with_options(source, pinned, self.allowed.clone(), &request.maps, selector, files).await;
        // It is not yet known which columns are redacted, and an error may name a folder such as `email=x`.
        let may_redact = request.no_values || !request.redact.is_empty() || request.rules.is_some();
        let table = opened.map_err(|error| if may_redact { Opened::without_folder_values(error) } else { error })?;
        job.pin([(key, table.table.metadata_file.clone())].into());
        Ok(self.for_job(table, request, job))
    }

    pub(crate) fn for_job(&self, mut table: Opened, request: &Request, job: &Job) -> Opened {
        table.memory = self.scheduler.memory().clone();
        let table = table.recorded_by(self.state.is_some().then(|| job.live.lock().footprint.clone()));
        table.found_by(job.finder(self.caching(request)))
    }
}
