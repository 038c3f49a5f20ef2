//! `icegauge project`.

mod pass;
mod scores;

use std::path::PathBuf;
use std::sync::{Arc, Once};

use clap::{Args, ValueEnum};
use icegauge_common::report::Status;
use icegauge_common::{Error, Result, location};
use icegauge_coordinator::state::{Holder, Lock};
use icegauge_monitor::Monitor;

use self::pass::Pass;
use crate::options::pair;
use crate::output;
use crate::run::{RunOptions, exit_code, open_state};

const EXAMPLES: &str = "\
Examples:
  icegauge project examples/project.yaml
  icegauge project project.yaml --state s3://lake/icegauge --format json -o scores.json

Exit code: that of the table that did worst, or 2 if a pattern could not be listed or an alert not sent.";

/// Scan every table of a project file, roll the scores up, and send its alerts
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Project {
    /// The project file
    file: PathBuf,
    /// Fill ${NAME} in the project file and in the rules (repeatable)
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = pair)]
    variables: Vec<(String, String)>,
    /// Check each table's rules against its schema, and stop
    #[arg(long)]
    dry_run: bool,
    /// Add a row for each rule of each scan to this Iceberg table, which is made on first use
    #[arg(long, value_name = "TABLE")]
    results: Option<String>,
    /// Send no alerts
    #[arg(long)]
    no_alerts: bool,
    /// [default: by the ending of -o, or else text]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write the scores here
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    run: RunOptions,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    /// With each table's whole report
    Json,
}

impl Project {
    pub async fn run(self) -> Result<u8> {
        let mut project = icegauge_monitor::Project::load(&self.file, &self.variables.iter().cloned().collect())?;
        if let Some(table) = &self.results {
            // A relative path starts here, and not at the project file.
            let table = if table.contains('/') { location::absolute(table)? } else { table.clone() };
            project.tables.iter_mut().for_each(|entry| entry.request.results = Some(table.clone()));
        }
        let project = Arc::new(if self.no_alerts { project.without_alerts() } else { project });
        let format = output::format(self.format, self.output.as_deref(), Format::Text)?;
        let monitor = self.monitor(project.clone())?;
        let pass = Pass {
            run: &self.run,
            monitor: monitor.as_ref(),
            dry_run: self.dry_run,
            wants_reports: format == Format::Json,
        };
        let scores = match &monitor {
            None => pass.over(&project).await?,
            Some(monitor) => {
                let lock = lock(monitor).await?;
                let scores = tokio::select! {
                    biased;
                    () = lock.lost() => return Err(Error::new("--state: the lock on the project could not be renewed")),
                    scores = pass.over(&project) => scores,
                };
                lock.release().await;
                scores?
            }
        };
        let file = self.output.as_deref();
        let text = match format {
            Format::Text => scores.text(&output::render_options(file)),
            Format::Json => scores.json()?,
        };
        output::write(&text, file)?;
        Ok(exit_code(if scores.is_whole { scores.status() } else { Status::Error }))
    }

    fn monitor(&self, project: Arc<icegauge_monitor::Project>) -> Result<Option<Monitor>> {
        let has_alerts = project.has_alerts()?;
        match &self.run.state {
            _ if self.dry_run => Ok(None),
            Some(state) => Monitor::new(project, open_state(state)?).map(Some),
            None if has_alerts => {
                Err(Error::new("alerts tell of changes, so they need --state DIR; or pass --no-alerts"))
            }
            None => Ok(None),
        }
    }
}

/// Another run of the project will end, and is waited for. A coordinator will not.
async fn lock(monitor: &Monitor) -> Result<Lock> {
    let told = Once::new();
    let held_by = |holder| match holder {
        Holder::Server => Err(Error::new(
            "--state: a coordinator runs this project on it; stop that, or scan through it with --server and --no-alerts",
        )),
        Holder::Command => {
            told.call_once(|| {
                eprintln!("icegauge: another process runs this project on the state; waiting for its end")
            });
            Ok(())
        }
    };
    monitor.lock(Holder::Command, held_by).await
}
