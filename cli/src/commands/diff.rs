//! `icegauge diff`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use icegauge_common::Context;
use icegauge_common::changes::Comparison;
use icegauge_session::{Error, Request, Result};

use super::sql::RowFile;
use crate::options::{TableOptions, names};
use crate::output;
use crate::run::{RunOptions, exit_code};

const EXAMPLES: &str = "\
Examples:
  icegauge diff prod.shop.orders new.shop.orders --rows --key order_id   # is the copy the same?
  icegauge diff prod.shop.orders --rows                                  # what did the last commit change?
  icegauge diff prod.shop.orders --from main --to audit --rows           # two branches
  icegauge diff prod.shop.orders 'landing/*.csv' --rows --changed-rows out/
  icegauge diff prod.shop.orders --from 2025-01-31                       # profiles, then and now
  icegauge diff warehouse/shop/orders --state state/                     # the last two whole runs

Exit code: 2 if it could not finish. With --rows, 1 if the rows or the schemas differ. Otherwise 0.";

/// Compare two tables, snapshots or runs: their profiles, or every row
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Diff {
    #[command(flatten)]
    table: TableOptions,
    /// The table to compare it with. --to, --snapshot, --ref and --as-of then apply to this one
    second: Option<String>,
    /// The old side: a snapshot's id, a branch, a tag, a time or a run's id [default: the first of two tables as it is;
    /// of one, the last whole run but one, or with --rows the snapshot before the new side's]
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    from: Option<String>,
    /// The new side [default: the table as it is, or the last whole run where two runs are compared]
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    #[arg(conflicts_with_all = ["snapshot", "reference", "as_of"])]
    to: Option<String>,
    /// Compare only these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Rows")]
    columns: Vec<String>,

    /// Compare every row, and take no profile
    #[arg(long, help_heading = "Comparing rows")]
    rows: bool,
    /// Pair rows by these columns [default: the identifier fields]
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "rows", help_heading = "Comparing rows")]
    key: Vec<String>,
    /// Compare rows as bags, whatever the identifier fields are
    #[arg(long, requires = "rows", conflicts_with = "key", help_heading = "Comparing rows")]
    no_key: bool,
    /// Leave these columns out
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "rows", help_heading = "Comparing rows")]
    ignore: Vec<String>,
    /// Take numbers for equal that differ by no more than this, such as 0.01 or 0.5%
    #[arg(long, value_name = "AMOUNT", allow_hyphen_values = true, requires = "rows", help_heading = "Comparing rows")]
    tolerance: Option<String>,
    /// Write the rows that differ to this folder as Parquet, or to a .parquet or .csv file
    #[arg(long, value_name = "DIR", requires = "rows", help_heading = "Comparing rows")]
    changed_rows: Option<PathBuf>,

    /// Keep all values out of the output
    #[arg(long, help_heading = "Privacy")]
    no_values: bool,
    /// html needs --rows [default: by the ending of -o, or else text]
    #[arg(long, value_enum, help_heading = "Output")]
    format: Option<Format>,
    /// Write the result here. Repeat it for several formats, each told by its file's ending
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Vec<PathBuf>,
    #[command(flatten)]
    run: RunOptions,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    Html,
}

type Outputs<'a> = Vec<(Format, Option<&'a std::path::Path>)>;

impl Diff {
    pub async fn run(self) -> Result<u8> {
        let outputs = output::formats(self.format, &self.output, Format::Text)?;
        let request = self.run.applied_to(Request {
            table: self.second.as_ref().unwrap_or(&self.table.table).clone(),
            columns: names(&self.columns),
            no_values: self.no_values,
            failed_rows: self.changed_rows.is_some(),
            ..self.table.request()?
        });
        if self.rows {
            self.compare_rows(request, outputs).await
        } else {
            self.compare_profiles(request, outputs).await
        }
    }

    async fn compare_profiles(&self, request: Request, outputs: Outputs<'_>) -> Result<u8> {
        if outputs.iter().any(|(format, _)| *format == Format::Html) {
            return Err(Error::new("only a comparison of rows has a page; add --rows, or ask for text or JSON"));
        }
        let (session, from, to) = (self.run.session()?, self.from.as_deref(), self.to.as_deref());
        let diff = match &self.second {
            Some(_) => session.diff_tables(&self.table.table, request, from, to).await?,
            None if from.is_none() && to.is_some() => return Err(Error::new("--to needs --from, or a second table")),
            None => session.diff(request, from, to).await?,
        };
        for (format, file) in outputs {
            let text = match format {
                Format::Json => icegauge_report::json(&diff)?,
                Format::Text | Format::Html => icegauge_report::diff(&diff, &output::render_options(file)),
            };
            output::write(&text, file)?;
        }
        Ok(0)
    }

    async fn compare_rows(&self, request: Request, outputs: Outputs<'_>) -> Result<u8> {
        let comparison = Comparison {
            table: self.second.as_ref().map(|_| self.table.table.clone()),
            from: self.from.clone(),
            to: self.to.clone(),
            key: names(&self.key),
            no_key: self.no_key,
            ignore: names(&self.ignore),
            tolerance: self.tolerance.clone(),
        };
        let claim = |path: &PathBuf| RowFile::claim_file_or_folder(path, "changed-rows").context(|| "--changed-rows");
        let row_file = self.changed_rows.as_ref().map(claim).transpose()?;
        let (diff, rows) = self.run.session()?.diff_rows(request, comparison).await?;
        // One output that cannot be written does not stop the others.
        let mut written = vec![if let Some(file) = row_file { file.write(rows).await } else { Ok(()) }];
        for (format, file) in outputs {
            let text = match format {
                Format::Text => Ok(icegauge_report::changes::text(&diff, &output::render_options(file))),
                Format::Json => icegauge_report::json(&diff),
                Format::Html => icegauge_report::changes::html(&diff),
            };
            written.push(text.and_then(|text| output::write(&text, file)));
        }
        written.into_iter().collect::<Result<()>>().map(|()| exit_code(diff.status))
    }
}
