//! The pages that are drawn from a running coordinator. They show a token what the API would.

use std::time::Duration;

use axum::Extension;
use axum::extract::Path;
use axum::response::Response;
use chrono::{DateTime, Utc};
use http::StatusCode;
use icegauge_cluster::client::Client;
use icegauge_cluster::coordinator::Node;
use icegauge_cluster::jobs::{Handle, Registry};
use icegauge_cluster::tokens::Role;
use icegauge_common::Error;
use icegauge_common::changes::RowDiff;
use icegauge_common::report::{Report, Status};
use icegauge_coordinator::state::table_key;
use icegauge_proto::job::{Kind, State};
use icegauge_report::dashboard::{self, Job, JobResult, JobState, Worker};

use crate::Shared;
use crate::access::Visitor;
use crate::page::{Problem, missing};
use crate::tables::{report_page, table_href};

/// Of the jobs that have ended, a page that is fetched every second shows only the newest.
const ENDED_SHOWN: usize = 100;
/// A page is asked for again, so it need not ride out a change of leader.
const PATIENCE: Duration = Duration::from_secs(10);

enum Leader<'a> {
    This(&'a Node, Registry),
    /// It is called with the visitor's own token.
    Other(Client),
}

fn leader<'a>(site: &'a Shared, visitor: &Visitor) -> Result<Leader<'a>, Problem> {
    let node = site.dashboard.node.as_ref().ok_or_else(missing)?;
    let other = || node.leader_client(visitor.token.as_deref()).map(Leader::Other);
    let leader = node.jobs().ok().map(|registry| Leader::This(node, registry)).or_else(other);
    leader.ok_or_else(|| Problem(StatusCode::SERVICE_UNAVAILABLE, "No coordinator leads at the moment.".into()))
}

async fn answer<T>(call: impl Future<Output = Result<T, Error>>) -> Result<T, Problem> {
    match tokio::time::timeout(PATIENCE, call).await.unwrap_or_else(|late| Err(Error::caused_by(late))) {
        Err(error) if !error.is_not_found() => {
            tracing::warn!(%error, "the leader gave no answer");
            Err(Problem(
                StatusCode::SERVICE_UNAVAILABLE,
                "This coordinator stands by, and the leader gave no answer.".into(),
            ))
        }
        answer => Ok(answer?),
    }
}

pub(crate) async fn jobs(site: Shared, Extension(visitor): Extension<Visitor>) -> Response {
    let page = async {
        let jobs = match leader(&site, &visitor)? {
            Leader::This(_, registry) => registry.list(&visitor.caller).iter().map(Handle::describe).collect(),
            Leader::Other(client) => answer(client.list()).await?,
        };
        let (active, ended): (Vec<_>, Vec<_>) = jobs.iter().map(job).partition(Job::is_active);
        let shown: Vec<_> = active.into_iter().chain(ended.into_iter().take(ENDED_SHOWN)).collect();
        Ok(dashboard::jobs(&shown, &visitor.frame)?)
    };
    visitor.show(page.await)
}

fn job(job: &icegauge_proto::Job) -> Job {
    let time = |text: &String| text.parse::<DateTime<Utc>>().ok();
    let (submitted, ended) = (time(&job.submitted_at).unwrap_or_default(), job.ended_at.as_ref().and_then(time));
    let kind = job.kind();
    let state = match job.state() {
        State::Unspecified | State::Queued => JobState::Queued,
        State::Running => JobState::Running,
        State::Cancelled => JobState::Cancelled,
        // These must not look as if the table had passed, and the rules that `suggest` tries are nobody's.
        State::Passed if !matches!(kind, Kind::Scan | Kind::Comparison) => JobState::Done,
        State::Failed if kind == Kind::Profile => JobState::Done,
        State::Passed => JobState::Ended(Status::Passed),
        State::Failed => JobState::Ended(Status::Failed),
        State::Error => JobState::Ended(Status::Error),
    };
    let counts_rows = !matches!(kind, Kind::Query | Kind::DryRun | Kind::Commits);
    Job {
        state,
        submitted,
        kind: match kind {
            Kind::Scan => None,
            Kind::Query => Some("query"),
            Kind::DryRun => Some("dry run"),
            Kind::Comparison => Some("comparison"),
            Kind::Commits => Some("commits"),
            Kind::Anomalies => Some("anomalies"),
            Kind::Profile => Some("profile"),
            Kind::Write => Some("write"),
            Kind::Maintenance => Some("maintenance"),
        },
        seconds: (ended.unwrap_or_else(Utc::now) - submitted).as_seconds_f64(),
        progress: (counts_rows && state == JobState::Running).then_some((job.rows_read, job.rows_expected)),
        rows: (counts_rows && (job.has_report || state == JobState::Running)).then_some(job.rows_read),
        score: job.score.filter(|_| kind == Kind::Scan),
        href: format!("/jobs/{}", job.id),
        message: Some(job.message.clone()).filter(|message| !message.is_empty()),
        id: job.id.clone(),
        table: job.table.clone(),
    }
}

/// It follows the job, and then shows its result.
pub(crate) async fn job_page(site: Shared, Extension(visitor): Extension<Visitor>, Path(id): Path<String>) -> Response {
    let page = async {
        let (described, report) = job_and_report(leader(&site, &visitor)?, &visitor, &id).await?;
        let (job, frame) = (job(&described), &visitor.frame);
        if job.is_active() {
            return Ok(dashboard::running_job(&job, report.as_ref(), frame)?);
        }
        let result = match (described.kind(), report) {
            (_, None) => JobResult::None,
            (Kind::Query, Some(_)) => JobResult::Rows,
            (Kind::Comparison, Some(report)) => {
                RowDiff::of(report).map(Box::new).map_or(JobResult::None, JobResult::Changes)
            }
            (Kind::Commits, Some(report)) => JobResult::Commits(report.commits.unwrap_or_default()),
            (Kind::Maintenance, Some(report)) => {
                let steps = report.maintained.unwrap_or_default().steps.into_iter().map(|step| step.outcome.summary);
                let job = Job { message: Some(steps.collect::<Vec<_>>().join(" ")), ..job };
                return Ok(dashboard::ended_job(&job, &JobResult::None, frame)?);
            }
            (Kind::Write, Some(Report { written: Some(written), .. })) if written.judged.is_none() => {
                let job = Job { message: Some(written.summary), ..job };
                return Ok(dashboard::ended_job(&job, &JobResult::None, frame)?);
            }
            (Kind::Scan | Kind::DryRun | Kind::Anomalies | Kind::Profile | Kind::Write, Some(report)) => {
                let (state, folder) = (&site.dashboard.state, &report.table.location);
                let earlier = state.runs_before_report(&report).await?;
                let has_runs = !state.runs(&table_key(folder), 1, |run| visitor.knows(run)).await?.is_empty();
                let href = if has_runs { table_href(folder) } else { String::new() };
                return report_page(report, &earlier, href, &visitor).await;
            }
        };
        Ok(dashboard::ended_job(&job, &result, frame)?)
    };
    visitor.show(page.await)
}

/// With its report, or its running figures, if it has either.
async fn job_and_report(
    leader: Leader<'_>,
    visitor: &Visitor,
    id: &str,
) -> Result<(icegauge_proto::Job, Option<Report>), Problem> {
    let (job, report) = match leader {
        Leader::This(_, registry) => {
            let job = registry.get(&visitor.caller, id).map_err(|_| missing())?;
            (job.describe(), job.report_so_far().await.map_err(|status| Error::new(status.message())))
        }
        Leader::Other(client) => {
            (answer(client.get(id)).await?, answer(async { Ok(client.report(id).await.map(Some)) }).await?)
        }
    };
    let report = if job.has_report { report? } else { report.ok().flatten() };
    Ok((job, report))
}

pub(crate) async fn workers(site: Shared, Extension(visitor): Extension<Visitor>) -> Response {
    let page = async {
        let leader = leader(&site, &visitor)?;
        if visitor.caller.role != Role::Admin {
            return Err(Problem(StatusCode::FORBIDDEN, "Only a token of the role admin may list the workers.".into()));
        }
        let workers = match leader {
            Leader::This(node, _) => node.workers(),
            Leader::Other(client) => answer(client.workers()).await?,
        };
        let workers = workers.into_iter().map(|worker| Worker {
            address: worker.address,
            draining: worker.draining,
            threads: worker.threads.into(),
            tasks_running: worker.running_tasks.into(),
            tasks_done: worker.done_tasks,
        });
        Ok(dashboard::workers(&workers.collect::<Vec<_>>(), &visitor.frame)?)
    };
    visitor.show(page.await)
}
