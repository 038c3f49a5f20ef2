//! A coordinator's jobs and workers. The pages are live.

use chrono::{DateTime, Utc};
use icegauge_common::changes::RowDiff;
use icegauge_common::commits::Commit;
use icegauge_common::report::{Report, RuleReport, Status};
use icegauge_common::{Result, words};
use itertools::Itertools;
use minijinja::{Value, context};
use serde::Serialize;

use super::Frame;
use super::table::commit_row;
use crate::changes;
use crate::html::chart::percent;
use crate::templates::page;
use crate::view::{Outcome, label};

/// Of a running job's rules, which are fetched every second.
const RULES_SHOWN: usize = 50;
const COMMITS_SHOWN: usize = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum JobState {
    #[default]
    Queued,
    Running,
    Cancelled,
    /// It has its result, and judged nothing.
    Done,
    Ended(Status),
}

#[derive(Clone, Debug, Default)]
pub struct Job {
    pub id: String,
    pub table: String,
    /// What it is, such as `query`, unless it is a scan.
    pub kind: Option<&'static str>,
    pub state: JobState,
    pub submitted: DateTime<Utc>,
    pub seconds: f64,
    /// The rows that are done and those of the table, if it runs and can tell.
    pub progress: Option<(u64, u64)>,
    pub rows: Option<u64>,
    pub score: Option<f64>,
    /// What it waits for, or why it could not finish.
    pub message: Option<String>,
    /// Of its own page.
    pub href: String,
}

impl Job {
    pub fn is_active(&self) -> bool {
        matches!(self.state, JobState::Queued | JobState::Running)
    }

    fn view(&self) -> Value {
        let state = match self.state {
            JobState::Queued => "queued".into(),
            JobState::Running => "running".into(),
            JobState::Cancelled => "cancelled".into(),
            JobState::Done => "done".into(),
            JobState::Ended(status) => label(Outcome::from(status)),
        };
        // It is not done until it has ended.
        let progress = self.progress.map(|(done, total)| (done.min(total.saturating_sub(1)), total));
        context! {
            state, id => self.id, table => self.table, kind => self.kind, active => self.is_active(),
            submitted => words::time(self.submitted), took => words::seconds(self.seconds),
            progress => progress.map(|(done, total)| percent(done, total, 0.0)),
            progress_text => progress.map(|(done, total)| words::share(done, total)),
            rows => self.rows, score => self.score, message => self.message, href => self.href,
        }
    }
}

/// The newest first. A job keeps its place when it ends.
pub fn jobs(jobs: &[Job], frame: &Frame) -> Result<String> {
    let jobs = jobs.iter().sorted_by_key(|job| (job.submitted, &job.id)).rev().map(Job::view).collect_vec();
    page("dashboard/jobs.html", context! { jobs }, Some(frame))
}

/// A job that has not ended, with its running figures if it has any. It gives no verdict before the job does.
pub fn running_job(job: &Job, so_far: Option<&Report>, frame: &Frame) -> Result<String> {
    let judged = so_far.iter().flat_map(|report| &report.rules).filter(|rule| rule.counts.score().is_some());
    let judged = judged.sorted_by_key(|rule| rule.counts.misses() == 0).collect_vec();
    let row = |rule: &&RuleReport| context! { name => rule.name, score => rule.counts.score(), missed => rule.counts.misses() };
    let view = context! {
        job => job.view(),
        rows => so_far.map(|report| report.rows),
        rules => judged.iter().take(RULES_SHOWN).map(row).collect_vec(),
        others => judged.len().saturating_sub(RULES_SHOWN),
    };
    page("dashboard/job.html", view, Some(frame))
}

/// What a job that is no scan has come to.
pub enum JobResult {
    None,
    /// A query's, which only a client can fetch.
    Rows,
    Changes(Box<RowDiff>),
    Commits(Vec<Commit>),
}

/// A job that has ended without a scan's report.
pub fn ended_job(job: &Job, result: &JobResult, frame: &Frame) -> Result<String> {
    let result = match result {
        JobResult::None => context! {},
        JobResult::Rows => context! { has_rows => true },
        JobResult::Changes(diff) => return changes::page(diff, Some(frame)),
        JobResult::Commits(commits) => {
            context! { commits => commits.iter().take(COMMITS_SHOWN).map(|it| commit_row(it, &[])).collect_vec() }
        }
    };
    page("dashboard/job.html", context! { job => job.view(), ..result }, Some(frame))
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

pub fn workers(workers: &[Worker], frame: &Frame) -> Result<String> {
    page("dashboard/workers.html", context! { workers }, Some(frame))
}
