//! `icegauge maintain`.

use clap::Args;
use icegauge_common::maintenance::{Maintenance, Step};
use icegauge_common::request::Request;
use icegauge_common::writing::Write;
use icegauge_common::{Result, location};
use icegauge_report::Format as ReportFormat;

use crate::options::{Format, names};
use crate::reporting::ReportOptions;
use crate::run::RunOptions;

const EXAMPLES: &str = "\
Examples:
  icegauge maintain prod.shop.orders
  icegauge maintain prod.shop.orders --apply
  icegauge maintain prod.shop.orders --only expire,orphans --apply --format json

Exit code: 0, or 2 if a step could not be finished or could not be done safely.";

/// Compact a table, expire its snapshots and delete the files that it no longer needs
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Maintain {
    /// A table's folder or URL, or catalog.namespace.table
    table: String,
    /// Do it; without this, it says what it would do
    #[arg(long)]
    apply: bool,
    /// Of lifecycle, compact, manifests, expire, metadata and orphans [default: all but orphans]
    #[arg(long, value_name = "STEPS", value_delimiter = ',')]
    only: Vec<Step>,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Keep these columns' values out of the paths and messages that it prints
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Privacy")]
    redact: Vec<String>,
    /// The same for all columns
    #[arg(long, help_heading = "Privacy")]
    no_values: bool,
    #[command(flatten)]
    run: RunOptions,
}

impl Maintain {
    pub async fn run(self) -> Result<u8> {
        let Self { table, apply, only, format, redact, no_values, run } = self;
        let write = Some(Write::Maintain(Maintenance { apply, only, if_worth_it: false }));
        let request = Request {
            table,
            base: location::absolute(".")?,
            write,
            redact: names(&redact),
            no_values,
            ..Request::default()
        };
        let format = Some(if format == Format::Json { ReportFormat::Json } else { ReportFormat::Text });
        ReportOptions { format, output: Vec::new() }.write(&run.run(request).await?.report, None, Vec::new())
    }
}
