//! Where a scan's report goes.

use std::path::{Path, PathBuf};

use clap::Args;
use icegauge_common::report::{Report, Status};
use icegauge_common::{Context, Result};
use icegauge_report::{Format, Health, Options, Run, inert};

use crate::output;
use crate::run::exit_code;

/// Where a report goes, and in which formats.
#[derive(Args)]
pub struct ReportOptions {
    /// text, json, html, markdown, junit or openlineage [default: by the ending of -o, or else text]
    #[arg(long, help_heading = "Output")]
    pub format: Option<Format>,
    /// Write the report here. Repeat it for several formats, each told by its file's ending
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    pub output: Vec<PathBuf>,
}

impl ReportOptions {
    /// Checked before the scan, so that its result is not lost to a typing mistake.
    pub fn outputs(&self) -> Result<Vec<(Format, Option<&Path>)>> {
        if self.output.is_empty() {
            return Ok(vec![(self.format.unwrap_or(Format::Text), None)]);
        }
        let one = |file: &'_ PathBuf| {
            output::check_file(file)?;
            let (asked, by_ending) = (self.format, Format::from_path(file));
            let format = if self.output.len() == 1 { asked.or(by_ending) } else { by_ending.or(asked) };
            let is_text = file.extension().is_none_or(|ending| ending == "log" || ending == "out");
            format.or(is_text.then_some(Format::Text)).context(|| {
                format!("{}: its ending is none of .txt, .json, .html, .md and .xml; give --format", file.display())
            })
        };
        self.output.iter().map(|file| Ok((one(file)?, Some(file.as_path())))).collect()
    }

    /// Returns the exit code.
    pub fn write(&self, report: &Report, health: Option<Health>, history: Vec<Run>) -> Result<u8> {
        let write = |(format, file)| {
            let options = Options { health: health.clone(), history: history.clone(), ..output::render_options(file) };
            output::write(&icegauge_report::report(report, format, &options)?, file)
        };
        // One that cannot be written does not stop the others.
        let written: Vec<Result<()>> = self.outputs()?.into_iter().map(write).collect();
        explain_errors(report);
        written.into_iter().collect::<Result<()>>().map(|()| exit_code(report.status))
    }
}

/// An exit code of 2 always comes with its cause on standard error, wherever the report went.
pub fn explain_errors(report: &Report) {
    if let (Status::Error, Some(reason)) = (report.status, &report.reason) {
        eprintln!("icegauge: {}", inert(reason));
    }
    for rule in report.rules.iter().filter(|rule| rule.status == Status::Error) {
        eprintln!("icegauge: rule {}: {}", inert(&rule.name), inert(rule.message.as_deref().unwrap_or_default()));
    }
}
