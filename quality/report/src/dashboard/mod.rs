//! The dashboard's pages. A server gathers what they show, and sends them with [`content_security_policy`].
//!
//! The frame links to `/`, `/jobs` and `/workers`, and its forms post to `/sign-in` (the field `token`) and
//! `/sign-out`. Every other link is an `href` that the server chooses. A live page fetches its own address again.

mod overview;

use chrono::{DateTime, Utc};
use icegauge_common::report::{Report, Scope, Status};
use icegauge_common::{Result, words};
use itertools::Itertools;
use minijinja::context;
pub use overview::{Table, overview};
use serde::Serialize;

use crate::html::chart::{Trend, percent};
use crate::templates::{self, page};
use crate::view::{Outcome, Values, label, scope_facts};
use crate::{Options, Run, html};

/// By name.
pub(crate) const TEMPLATES: &[(&str, &str)] = &[
    ("dashboard/overview.html", include_str!("../../templates/dashboard/overview.html")),
    ("dashboard/runs.html", include_str!("../../templates/dashboard/runs.html")),
    ("dashboard/jobs.html", include_str!("../../templates/dashboard/jobs.html")),
    ("dashboard/workers.html", include_str!("../../templates/dashboard/workers.html")),
    ("dashboard/sign-in.html", include_str!("../../templates/dashboard/sign-in.html")),
    ("dashboard/problem.html", include_str!("../../templates/dashboard/problem.html")),
];

/// What surrounds every page.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Frame {
    /// Whether there are jobs and workers to link to.
    pub cluster: bool,
    /// Whether to offer signing out.
    pub signed_in: bool,
}

/// The value of the `Content-Security-Policy` header.
pub fn content_security_policy() -> String {
    format!("{}; frame-ancestors 'none'", templates::policy(true))
}

/// The runs of a table, or of one of its series.
#[derive(Clone, Debug, Default)]
pub struct Runs {
    pub title: String,
    /// Of all the table's runs, where these are only some.
    pub table_href: Option<String>,
    /// Only then do they make a trend.
    pub is_one_series: bool,
    /// Oldest first.
    pub runs: Vec<StoredRun>,
}

#[derive(Clone, Debug, Default)]
pub struct StoredRun {
    pub run: Run,
    /// Of its report. A run that has none is withheld, and only its time is shown.
    pub href: Option<String>,
    /// See [`series_label`].
    pub series: Option<String>,
    pub snapshot_id: Option<String>,
}

/// What tells a series from its table's others: the name of its rules, and its scope.
pub fn series_label(rules: Option<String>, scope: &Scope) -> Option<String> {
    let columns = (!scope.columns.is_empty()).then(|| words::counted(scope.columns.len() as u64, "column"));
    let facts = rules.into_iter().chain(scope_facts(scope, Values::Shown)).chain(columns);
    Some(facts.filter(|fact| !fact.is_empty()).join(", ")).filter(|label| !label.is_empty())
}

pub fn runs(Runs { title, table_href, is_one_series, runs }: &Runs, frame: &Frame) -> Result<String> {
    let trend = runs.iter().filter(|it| *is_one_series && it.href.is_some()).map(|it| it.run.clone()).collect_vec();
    let row = |StoredRun { run, href, series, snapshot_id }: &StoredRun| {
        let outcome = if href.is_some() { label(Outcome::from(run.status)) } else { "withheld".into() };
        context! {
            href, snapshot_id, series, outcome, time => words::time(run.time), at => run.time.timestamp_millis(),
            score => run.score, rows => run.rows, failed => run.failed_rules, error => run.error,
        }
    };
    let runs = runs.iter().rev().map(row).collect_vec();
    page("dashboard/runs.html", context! { title, table_href, runs, trends => Trend::of_runs(&trend) }, Some(frame))
}

/// A run's report, with a link back to its table's runs.
pub fn report(report: &Report, options: &Options, runs_href: &str, frame: &Frame) -> Result<String> {
    html::report(report, options, Some((frame, runs_href)))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum JobState {
    #[default]
    Queued,
    Running,
    Cancelled,
    Ended(Status),
}

#[derive(Clone, Debug, Default)]
pub struct Job {
    pub id: String,
    pub table: String,
    pub state: JobState,
    pub submitted: DateTime<Utc>,
    pub seconds: f64,
    /// How much of `total` is done, in any one unit.
    pub done: u64,
    pub total: u64,
    /// So far.
    pub rows: u64,
    pub score: Option<f64>,
    /// Why it could not finish.
    pub message: Option<String>,
    /// Of its report, once there is one.
    pub href: Option<String>,
}

/// A live page: the jobs that have not ended, then the newest.
pub fn jobs(jobs: &[Job], frame: &Frame) -> Result<String> {
    let active = |job: &Job| matches!(job.state, JobState::Queued | JobState::Running);
    let row = |job: &Job| {
        let state = match job.state {
            JobState::Queued => "queued".into(),
            JobState::Running => "running".into(),
            JobState::Cancelled => "cancelled".into(),
            JobState::Ended(status) => label(Outcome::from(status)),
        };
        context! {
            state, id => job.id, table => job.table, active => active(job), submitted => words::time(job.submitted),
            took => words::seconds(job.seconds), progress => percent(job.done, job.total, 0.0),
            progress_text => words::share(job.done, job.total), rows => job.rows, score => job.score,
            message => job.message, href => job.href,
        }
    };
    let jobs = jobs.iter().sorted_by_key(|job| (active(job), job.submitted)).rev().map(row).collect_vec();
    page("dashboard/jobs.html", context! { jobs }, Some(frame))
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Worker {
    pub address: String,
    /// Whether it is finishing its tasks and takes no new ones.
    pub draining: bool,
    pub threads: u64,
    pub tasks_running: u64,
    pub tasks_done: u64,
}

/// A live page.
pub fn workers(workers: &[Worker], frame: &Frame) -> Result<String> {
    page("dashboard/workers.html", context! { workers }, Some(frame))
}

/// The form that asks for a token, with why the last one was refused.
pub fn sign_in(refusal: Option<&str>) -> Result<String> {
    page("dashboard/sign-in.html", context! { refusal }, Some(&Frame::default()))
}

/// Says why there is no such page.
pub fn problem(title: &str, message: &str, frame: &Frame) -> Result<String> {
    page("dashboard/problem.html", context! { title, message }, Some(frame))
}
