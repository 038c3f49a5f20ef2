//! `icegauge scan`.

use clap::Args;
use icegauge_common::report::Report;
use icegauge_common::request::Request;
use icegauge_common::{Error, Result};
use icegauge_report::{Format, Run};

use super::{failed_rows, health, history};
use crate::options::{RuleOptions, TableOptions, names};
use crate::output;
use crate::reporting::ReportOptions;
use crate::run::{RunOptions, open_state};

const EXAMPLES: &str = "\
Examples:
  icegauge scan warehouse/shop/orders
  icegauge scan s3://lake/orders --rules rules.yaml --failed-rows bad/
  icegauge scan prod.shop.orders --rules contract.odcs.yaml -o report.html -o junit.xml

Exit code: 0 if it passed, 1 if a rule of severity `error` failed, 2 if the scan or a rule could not finish.";

/// Profile every row of a table, apply rules, and print scores
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Scan {
    #[command(flatten)]
    table: TableOptions,
    /// Judge only the rows that arrived after this snapshot, branch or tag, or after `last-passed`
    #[arg(long, value_name = "SNAPSHOT", allow_negative_numbers = true, help_heading = "Rows")]
    since: Option<String>,
    /// Profile only these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Rows")]
    columns: Vec<String>,

    #[command(flatten)]
    rules: RuleOptions,
    /// Check the rules against the schema, and stop
    #[arg(long, help_heading = "Rules")]
    dry_run: bool,
    /// Apply the rules alone, and read only their columns
    #[arg(long, help_heading = "Rules")]
    no_profile: bool,

    #[command(flatten)]
    report: ReportOptions,
    /// Add the scores of each partition
    #[arg(long, help_heading = "Output")]
    by_partition: bool,
    /// Add the health of the table's files to the HTML report
    #[arg(long, help_heading = "Output")]
    health: bool,

    #[command(flatten)]
    run: RunOptions,
    /// Print the job's id, and do not wait for its end
    #[arg(long, requires = "server", conflicts_with_all = ["output", "failed_rows", "health"], help_heading = "Server")]
    detach: bool,
}

impl Scan {
    pub async fn run(self) -> Result<u8> {
        if self.detach {
            let id = self.run.session()?.detach(&self.run.applied_to(self.request()?)).await?;
            return output::print(&format!("{id}\n")).map(|_| 0);
        }
        let outputs = self.report.outputs()?;
        if self.health && !outputs.iter().any(|(format, _)| *format == Format::Html) {
            return Err(Error::new("--health adds to the HTML report; add -o report.html, or run `icegauge health`"));
        }
        let folder = self
            .rules
            .failed_rows
            .as_deref()
            .filter(|_| !self.dry_run)
            .map(failed_rows::FailedRowsFolder::claim)
            .transpose()?;
        let request = self.request()?;
        let finished = self.run.run(request.clone()).await?;
        let rows = if let Some(folder) = folder { folder.write(finished.rows).await } else { Ok(()) };
        let health = if self.health { health::section(&request, &finished.report).await.map(Some) } else { Ok(None) };
        let history = self.trend(&finished.report).await;
        // The report is written whatever else fails.
        let failure =
            [rows.as_ref().err(), health.as_ref().err(), history.as_ref().err()].into_iter().flatten().next().cloned();
        let code = self.report.write(&finished.report, health.unwrap_or_default(), history.unwrap_or_default())?;
        failure.map_or(Ok(code), Err)
    }

    async fn trend(&self, report: &Report) -> Result<Vec<Run>> {
        let Some(state) = self.run.state.as_ref().filter(|_| !self.dry_run) else { return Ok(Vec::new()) };
        history::trend(&open_state(state)?, report).await
    }

    fn request(&self) -> Result<Request> {
        let request = Request {
            since: self.since.clone(),
            columns: names(&self.columns),
            dry_run: self.dry_run,
            no_profile: self.no_profile,
            by_partition: self.by_partition,
            ..self.table.request()?
        };
        let request = self.rules.applied_to(request);
        // Where there is a history, a rules file that has gone must show in it.
        let is_kept = self.run.state.is_some() || !(self.run.remote.server.is_empty() || self.detach);
        match &request.rules_error {
            Some(cause) if !is_kept => Err(Error::new(cause)),
            _ => Ok(request),
        }
    }
}
