//! A run's dealings with the history of its table.

use chrono::{DateTime, Utc};
use icegauge_common::commits::Commit;
use icegauge_common::history::{Redacted, RunSummary, Series};
use icegauge_common::report::{REPORT_VERSION, Report, Scope, Status, TableInfo};
use icegauge_common::request::Request;
use icegauge_common::{Error, Result, location};
use icegauge_scan::plan::Opened;
use icegauge_table::locate::{is_metadata_name, version_of};

use crate::bind::Redaction;
use crate::state::{KEPT_COMMITS, run_id};
use crate::{Coordinator, Job, State, explain, judge, since, trend};

/// What a scan has learned of its subject so far. A run that cannot finish is kept with that.
#[derive(Clone, Default)]
pub(crate) struct Subject {
    pub table: Option<TableInfo>,
    pub is_older_version: bool,
    pub redacted: Option<Redacted>,
    /// Those to keep with the run. An older version lacks the latest.
    pub commits: Option<Vec<Commit>>,
}

impl Coordinator {
    /// A scan of a metadata file that is older than one which the history has seen travels in time, and says nothing of
    /// how the table stands.
    pub(crate) async fn place_in_time(&self, request: &Request, opened: &Opened, job: &Job) -> Request {
        let table = opened.table.info(&opened.name, opened.snapshot.as_ref());
        let mut is_older_version = false;
        if let Some(state) = &self.state
            && is_metadata_name(location::split(&request.table).1)
            && !request.scope().time_travel
        {
            let mut scopes = vec![Scope::default(), request.scope()];
            scopes.dedup();
            for scope in scopes {
                // A history that cannot be read is reported when the run is to be kept.
                let runs = state.recent_runs(&table.location, &scope).await.unwrap_or_default();
                is_older_version |= runs.iter().any(|run| is_later_version(&run.table, &table));
            }
        }
        let is_kept = self.history_for(request).is_some() && !is_older_version;
        let commits = is_kept.then(|| explain::latest_commits(opened, KEPT_COMMITS));
        job.live.lock().subject = Subject { table: Some(table), is_older_version, redacted: None, commits };
        let written_at = DateTime::from_timestamp_millis(opened.table.metadata.last_updated_ms).unwrap_or_default();
        let as_of = request.as_of.clone().or_else(|| is_older_version.then(|| written_at.to_rfc3339()));
        Request { as_of, ..request.clone() }
    }

    pub(crate) async fn keep(&self, request: &Request, job: &Job, report: &Report) -> Result<()> {
        let Some(state) = self.history_for(request) else { return Ok(()) };
        let (run, mut sources, Subject { redacted, commits, .. }) = {
            let live = job.live.lock();
            (live.run.clone(), live.sources.clone(), live.subject.clone())
        };
        if sources.is_empty() {
            sources.push((Some(request.table.clone()), report.table.location.clone()));
        }
        let id = job.run_id().unwrap_or_else(|| run_id(report.started_at, fastrand::u128(..)));
        let summary = RunSummary {
            figures: run.as_ref().map(|run| trend::figures(run, report)).unwrap_or_default(),
            baselines: run.as_ref().map(|run| trend::baselines(run, report)).unwrap_or_default(),
            demands: run
                .filter(|_| report.status == Status::Passed)
                .map(|run| since::demands(request, &run.bound))
                .unwrap_or_default(),
            sources,
            footprint: job.footprint(),
            series: Series::new(request, report),
            redaction: redacted.as_ref().map(Redacted::id),
            ..RunSummary::new(id, report)
        };
        let keep_commits = async {
            if let Some(commits) = &commits
                && let Err(error) = state.keep_commits(&report.table.location, commits).await
            {
                tracing::warn!(%error, "the table's commits could not be kept");
            }
        };
        let redacted = redacted.unwrap_or_default();
        tokio::join!(state.keep_run(summary, report, &redacted), keep_commits).0
    }

    /// A scan that ends in an error is a run too, so that the run before it does not pass for the present.
    pub async fn keep_failure(
        &self,
        request: &Request,
        job: &Job,
        started_at: DateTime<Utc>,
        error: &Error,
    ) -> Result<()> {
        let Some(state) = self.history_for(request) else { return Ok(()) };
        let (subject, run) = {
            let live = job.live.lock();
            (live.subject.clone(), live.run.clone())
        };
        let table = match subject.table {
            Some(table) => Some(table),
            None => self.unopened_table(state, request, job, error).await?,
        };
        let Some(table) = table else { return Ok(()) };
        let scope = match run {
            Some(run) => judge::scope(&run),
            None => {
                let scope = request.scope();
                let scope = Scope { time_travel: scope.time_travel || subject.is_older_version, ..scope };
                scope_to_keep(state, request, &table, scope).await?
            }
        };
        let report = Report {
            version: REPORT_VERSION,
            table,
            started_at,
            scope,
            default_rules: request.rules.is_none() && request.rules_error.is_none(),
            status: Status::Error,
            reason: Some(error.message.clone()),
            unfinished: true,
            ..Report::default()
        };
        self.keep(request, job, &report).await
    }

    fn history_for(&self, request: &Request) -> Option<&State> {
        let is_scan = request.sql.is_none() && request.compare.is_none() && request.write.is_none() && !request.commits;
        self.state.as_ref().filter(|_| is_scan && !request.unrecorded && !request.dry_run)
    }

    /// The table under which to keep a scan that could not open it. A mistyped name is no table, and neither is one
    /// that the caller may not touch.
    async fn unopened_table(
        &self,
        state: &State,
        request: &Request,
        job: &Job,
        error: &Error,
    ) -> Result<Option<TableInfo>> {
        if job.live.lock().was_refused || location::refuse_secrets(&request.table).is_err() {
            return Ok(None);
        }
        let found = job.live.lock().sources.first().cloned();
        let folder = found.as_ref().map(|(_, location)| table_folder(location));
        if let Some(last) = last_run_of(state, &request.table, &request.base, folder).await? {
            let TableInfo { name, location, uuid, .. } = last.table;
            return Ok(Some(TableInfo { name, location, uuid, ..TableInfo::default() }));
        }
        let is_there = found.is_some() && !error.is_not_found() && self.allowed.is_none();
        let location = folder.unwrap_or(&request.table).to_owned();
        let name = found.as_ref().and_then(|(name, _)| name.clone());
        let name = name.unwrap_or_else(|| location::split(&location).1.to_owned());
        Ok((is_there || request.entry.is_some()).then(|| TableInfo { name, location, ..TableInfo::default() }))
    }

    /// The folder under which the history knows a table. One that cannot be opened any more is sought in the history.
    pub async fn folder_of(&self, table: &str, base: &str) -> Result<String> {
        let request = Request { table: table.into(), base: base.into(), ..Request::default() };
        let job = Job::new("", self.scheduler.job(""));
        let error = match self.open_requested(&request, &job).await {
            Ok(opened) => return Ok(opened.table.resolver.root().to_owned()),
            Err(error) => error,
        };
        let Some(state) = &self.state else { return Err(error) };
        let found = job.live.lock().sources.first().map(|(_, location)| table_folder(location).to_owned());
        last_run_of(state, table, base, found.as_deref()).await?.map(|run| run.table.location).ok_or(error)
    }
}

/// The values that a scan keeps out, in terms that hold for the table's other runs too.
pub(crate) fn redacted(request: &Request, redaction: &Redaction, opened: &Opened) -> Redacted {
    if request.no_values {
        return Redacted { everything: true, ..Redacted::default() };
    }
    let metadata = &opened.table.metadata;
    let mut columns = opened.schema.columns();
    columns.retain(|column| redaction.hides(column.field().id));
    let in_every_schema = |id| metadata.schemas.values().filter_map(move |schema| schema.by_id(id));
    let names = columns.iter().flat_map(|column| in_every_schema(column.field().id));
    let partition_fields = metadata.specs.values().flat_map(|spec| &spec.fields);
    let partition_fields = partition_fields.filter(|field| redaction.hides(field.source_id));
    Redacted {
        everything: false,
        uuid: metadata.uuid.clone(),
        field_ids: columns.iter().map(|column| column.field().id).collect(),
        names: names.map(|column| column.name().to_lowercase()).collect(),
        partition_fields: partition_fields.map(|field| field.name.to_lowercase()).collect(),
    }
}

/// A scan that ended before its filter was bound does not know whether that reads a redacted column. Its filter is
/// shown only if nothing can be redacted, or if earlier runs showed it.
async fn scope_to_keep(state: &State, request: &Request, table: &TableInfo, scope: Scope) -> Result<Scope> {
    let may_redact = request.no_values || !request.redact.is_empty() || request.rules_file.is_some();
    if scope.filter.is_none() || !(may_redact || request.rules.is_some()) {
        return Ok(scope);
    }
    let group = if request.entry.is_some() { &Scope::default() } else { &scope };
    let was_shown = state.recent_runs(&table.location, group).await?.iter().any(|run| run.scope == scope);
    Ok(if was_shown { scope } else { scope.with_filter_hidden() })
}

fn is_later_version(other: &TableInfo, table: &TableInfo) -> bool {
    let version = |table: &TableInfo| version_of(location::split(&table.metadata_file).1);
    let is_later = match (version(other), version(table)) {
        (Some(theirs), Some(ours)) => theirs > ours,
        _ => other.committed_at > table.committed_at,
    };
    other.uuid == table.uuid && is_later
}

/// Where a table lies, going only by the location of its folder or of its metadata file.
pub(crate) fn table_folder(location: &str) -> &str {
    let (parent, name) = location::split(location);
    let folder = if is_metadata_name(name) { parent } else { location };
    match location::split(folder) {
        (table, "metadata") => table,
        _ => folder,
    }
}

async fn last_run_of(state: &State, table: &str, base: &str, folder: Option<&str>) -> Result<Option<RunSummary>> {
    if let Some(folder) = folder
        && let Some(last) = state.recent_runs(folder, &Scope::default()).await?.pop()
    {
        return Ok(Some(last));
    }
    let is_it = |run: &RunSummary| run.is_of(table, base) || folder.is_some_and(|folder| run.is_of(folder, base));
    Ok(state.tables().await?.into_iter().flatten().filter(is_it).max_by_key(|run| run.started_at))
}
