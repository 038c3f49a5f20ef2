//! What `exec`, `load` and `publish` share: the rules that new rows must pass, and how the outcome is told.

use clap::Args;
use icegauge_common::report::Report;
use icegauge_common::request::Request;
use icegauge_common::{Error, Result, location};

use super::failed_rows::FailedRowsFolder;
use crate::options::{RuleOptions, names};
use crate::reporting::ReportOptions;
use crate::run::RunOptions;

#[derive(Args)]
pub struct Gate {
    #[command(flatten)]
    pub rules: RuleOptions,
    /// Put the rows that break a rule in this table, which is made on first use, and commit the others
    #[arg(long, value_name = "TABLE", requires = "rules", help_heading = "Rules")]
    quarantine: Option<String>,
    /// Keep these columns' values out of every output, message and stored state; tables get them all the same
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Privacy")]
    redact: Vec<String>,
    #[command(flatten)]
    pub report: ReportOptions,
    #[command(flatten)]
    pub run: RunOptions,
}

impl Gate {
    /// Finds the mistakes in the options first, since a write cannot be taken back.
    pub fn applied_to(&self, request: Request) -> Result<Request> {
        self.report.outputs()?;
        let (base, quarantine, redact) = (location::absolute(".")?, self.quarantine.clone(), names(&self.redact));
        let request = self.rules.applied_to(self.run.applied_to(Request { base, quarantine, redact, ..request }));
        let is_for_rules = request.failed_rows || request.results.is_some() || !request.only.is_empty();
        match &request.rules_error {
            Some(cause) => Err(Error::new(cause)),
            None if is_for_rules && request.rules.is_none() => {
                Err(Error::new("--only, --failed-rows and --results need --rules"))
            }
            None => Ok(request),
        }
    }

    /// Returns the exit code.
    pub async fn write(&self, request: &Request) -> Result<u8> {
        let (report, rows) = self.run(request).await?;
        let code = self.report.write(&report, None, Vec::new())?;
        rows.map(|()| code)
    }

    /// With what came of writing the failed rows. The report must be told whatever that is.
    pub async fn run(&self, request: &Request) -> Result<(Report, Result<()>)> {
        let folder = self.rules.failed_rows.as_deref().map(FailedRowsFolder::claim).transpose()?;
        let finished = self.run.session()?.run(request).await?;
        let was_judged = finished.report.written.as_ref().is_some_and(|written| written.judged.is_some());
        let rows =
            if let Some(folder) = folder.filter(|_| was_judged) { folder.write(finished.rows).await } else { Ok(()) };
        Ok((finished.report, rows))
    }
}
