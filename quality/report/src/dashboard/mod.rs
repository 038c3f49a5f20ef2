//! The dashboard's pages. A server gathers what they show, and sends them with [`content_security_policy`].
//!
//! - `overview`, from `line`, `problems` and `selection`: all tables, or those of a domain or a product.
//! - `table` and `columns`: one table's past. `jobs`: a coordinator's jobs and workers.
//!
//! The frame links to `/`, `/jobs` and `/workers`, and its forms post to `/sign-in` (the fields `token` and `next`) and
//! `/sign-out`. The overview links to `/` with a [`Selection`]. Every other link is an `href` that the server chooses.
//! A live page fetches its own address again.

mod columns;
mod jobs;
mod line;
mod overview;
mod problems;
mod selection;
mod table;
#[cfg(test)]
mod tests;

use icegauge_common::Result;
use icegauge_common::report::Report;
use minijinja::context;
use serde::Serialize;

pub use self::columns::Columns;
pub use self::jobs::{Job, JobResult, JobState, Worker, ended_job, jobs, running_job, workers};
pub use self::line::{RUNS_IN_A_TREND, Table};
pub use self::overview::overview;
pub use self::problems::Problem;
pub use self::selection::Selection;
pub use self::table::{Past, Runs, StoredRun, runs, series_label};
use crate::templates::{self, page};
use crate::{Options, html};

pub(crate) const TEMPLATES: &[(&str, &str)] = &[
    ("dashboard/parts.html", include_str!("../../templates/dashboard/parts.html")),
    ("dashboard/overview.html", include_str!("../../templates/dashboard/overview.html")),
    ("dashboard/table.html", include_str!("../../templates/dashboard/table.html")),
    ("dashboard/table/runs.html", include_str!("../../templates/dashboard/table/runs.html")),
    ("dashboard/table/commits.html", include_str!("../../templates/dashboard/table/commits.html")),
    ("dashboard/table/columns.html", include_str!("../../templates/dashboard/table/columns.html")),
    ("dashboard/column.html", include_str!("../../templates/dashboard/column.html")),
    ("dashboard/jobs.html", include_str!("../../templates/dashboard/jobs.html")),
    ("dashboard/job.html", include_str!("../../templates/dashboard/job.html")),
    ("dashboard/workers.html", include_str!("../../templates/dashboard/workers.html")),
    ("dashboard/sign-in.html", include_str!("../../templates/dashboard/sign-in.html")),
    ("dashboard/problem.html", include_str!("../../templates/dashboard/problem.html")),
];

/// What surrounds every page.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Frame {
    /// Whether there are jobs and workers.
    pub cluster: bool,
    /// Whether the visitor may see the workers.
    pub admin: bool,
    /// Whether to offer signing out.
    pub signed_in: bool,
}

/// The value of the `Content-Security-Policy` header.
pub fn content_security_policy() -> String {
    format!("{}; frame-ancestors 'none'", templates::policy(true))
}

/// A run's report, with a link back to its table's runs unless `runs_href` is empty.
pub fn report(report: &Report, options: &Options, runs_href: &str, frame: &Frame) -> Result<String> {
    html::report(report, options, Some((frame, runs_href)))
}

/// The form that asks for a token, with why the last one was refused. It leads on to the page `next`.
pub fn sign_in(refusal: Option<&str>, next: &str) -> Result<String> {
    page("dashboard/sign-in.html", context! { refusal, next }, Some(&Frame::default()))
}

/// Says why there is no such page.
pub fn problem(title: &str, message: &str, frame: &Frame) -> Result<String> {
    page("dashboard/problem.html", context! { title, message }, Some(frame))
}
