//! One pass over a project: its patterns are listed, and each table that needs it is scanned.

use chrono::Utc;
use futures::{StreamExt, stream};
use icegauge_common::history::RunSummary;
use icegauge_common::report::{Report, Severity, Status};
use icegauge_common::request::Request;
use icegauge_common::{Error, Result};
use icegauge_monitor::project::Table;
use icegauge_monitor::{Monitor, Project, Turnover};
use icegauge_report::inert;
use icegauge_session::{Catalogs, Session};

use super::scores::{Matched, Outcome, Scores};
use crate::run::RunOptions;

/// Scans go one at a time, so that each has the whole budget.
const LOOKS_AT_ONCE: usize = 16;

pub struct Pass<'a> {
    pub run: &'a RunOptions,
    pub monitor: Option<&'a Monitor>,
    pub dry_run: bool,
    pub wants_reports: bool,
}

/// A table's outcome, and whether that was stored and told.
type Done = (Result<Outcome>, Result<()>);

impl Pass<'_> {
    pub async fn over(&self, file: &Project) -> Result<Scores> {
        let session = self.run.session()?;
        let catalogs = if file.has_patterns() { Catalogs::from_environment()? } else { Catalogs::default() };
        let listings = file.list(&catalogs).await;
        let mut is_whole = true;
        let mut patterns = Vec::new();
        for listing in &listings {
            let entry = &file.tables[listing.entry];
            let (turnover, kept) = match self.monitor {
                Some(monitor) => monitor.listed(listing).await,
                None => (Turnover::default(), Ok(())),
            };
            is_whole &= kept.inspect_err(|error| complain(entry, error)).is_ok();
            let (name, fault) = (entry.name.clone(), listing.fault.clone());
            let is_strict = entry.request.watch == Some(Severity::Error);
            patterns.push(Matched { name, tables: listing.tables(), turnover, fault, is_strict });
        }
        let project = file.with_listings(&listings);
        let looks = stream::iter(&project.tables).map(|table| self.skip(table, &catalogs));
        let skipped: Vec<_> = looks.buffered(LOOKS_AT_ONCE).collect().await;
        let mut outcomes = Vec::new();
        for (table, skipped) in project.tables.iter().zip(skipped) {
            let (outcome, kept) = match (&table.fault, skipped) {
                (Some(fault), _) => (Err(fault.clone()), Ok(())),
                (None, Some(skipped)) => skipped,
                (None, None) => self.scan(&session, table).await,
            };
            outcomes.push(outcome.inspect_err(|error| complain(table, error)));
            is_whole &= kept.inspect_err(|error| complain(table, error)).is_ok();
        }
        Ok(Scores { project, outcomes, patterns, is_whole })
    }

    /// `None` if the table must be scanned.
    async fn skip(&self, table: &Table, catalogs: &Catalogs) -> Option<Done> {
        let monitor = self.monitor.filter(|_| !self.run.no_cache)?;
        let (run, standing) = monitor.unchanged(table, catalogs).await?;
        let report = if self.shows_report(&run) { Some(monitor.report_of(&run).await.ok()?.into()) } else { None };
        Some((Ok(Outcome { run, report, is_unchanged: true }), monitor.skipped(table, standing).await))
    }

    async fn scan(&self, session: &Session, table: &Table) -> Done {
        let (started_at, request) = (Utc::now(), table.request_with_rules());
        let scanned = session.run(&self.run.applied_to(Request { dry_run: self.dry_run, ..request.clone() })).await;
        let report = scanned.map(|it| it.report);
        report.iter().flat_map(causes_of_error).for_each(|error| complain(table, &error));
        let kept = match self.monitor {
            Some(monitor) => monitor.scanned(table, &request, started_at, report.as_ref().ok()).await,
            None => Ok(()),
        };
        let outcome = report.map(|report| {
            let run = RunSummary::new(String::new(), &report);
            Outcome { report: self.shows_report(&run).then(|| report.into()), run, is_unchanged: false }
        });
        (outcome, kept)
    }

    fn shows_report(&self, run: &RunSummary) -> bool {
        self.wants_reports || !run.findings.is_empty()
    }
}

fn causes_of_error(report: &Report) -> impl Iterator<Item = Error> {
    let rules = report.rules.iter().filter(|rule| rule.status == Status::Error);
    let of_rules = rules.map(|rule| format!("rule {}: {}", rule.name, rule.message.as_deref().unwrap_or_default()));
    report.reason.clone().filter(|_| report.status == Status::Error).into_iter().chain(of_rules).map(Error::new)
}

fn complain(table: &Table, error: &Error) {
    eprintln!("icegauge: {}: {}", inert(&table.name), inert(&error.message));
}
