//! `icegauge anomalies`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use icegauge_common::Result;
use icegauge_common::anomalies::Watch;
use icegauge_common::request::Request;
use icegauge_report::anomalies;

use crate::options::{TableOptions, names};
use crate::output;
use crate::run::{RunOptions, exit_code};

const EXAMPLES: &str = "\
Examples:
  icegauge anomalies warehouse/shop/orders
  icegauge anomalies prod.ops.flights --time date --every 1d --last 30 -o anomalies.html

Exit code: 1 if it finds an anomaly, 2 if it could not finish, else 0.";

/// Find what is unusual in a table's newest periods, by its own past and with no rules
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Anomalies {
    #[command(flatten)]
    table: TableOptions,
    /// The column by which rows fall into periods [default: that of a time partition, or else each commit is a period]
    #[arg(long, value_name = "COLUMN", help_heading = "Periods")]
    time: Option<String>,
    /// The length of a period, such as 1h, 1d, 1w or 1month [default: 1d, or 1h under an hourly partition]
    #[arg(long, value_name = "DURATION", help_heading = "Periods")]
    every: Option<String>,
    /// Judge this many of the newest complete periods [default: 1]
    #[arg(long, value_name = "N", help_heading = "Periods")]
    last: Option<String>,
    /// Watch only these columns, and the row count
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Rows")]
    columns: Vec<String>,
    /// [default: by the ending of -o, or else text]
    #[arg(long, value_enum, help_heading = "Output")]
    format: Option<Format>,
    /// Write the result here. Repeat it for several formats, each told by its file's ending
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Vec<PathBuf>,
    /// Keep all values out of every output, message and stored state
    #[arg(long, help_heading = "Privacy")]
    no_values: bool,
    #[command(flatten)]
    run: RunOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Html,
}

impl Anomalies {
    pub async fn run(self) -> Result<u8> {
        let outputs = output::formats(self.format, &self.output, Format::Text)?;
        let request = self.run.applied_to(Request { no_values: self.no_values, ..self.table.request()? });
        let watch = Watch { time: self.time, every: self.every, columns: names(&self.columns), last: self.last };
        let report = self.run.session()?.anomalies(request, &watch).await?;
        for (format, file) in outputs {
            let text = match format {
                Format::Text => anomalies::text(&report, &output::render_options(file)),
                Format::Json => icegauge_report::json(&report)?,
                Format::Html => anomalies::html(&report)?,
            };
            output::write(&text, file)?;
        }
        Ok(exit_code(report.status))
    }
}
