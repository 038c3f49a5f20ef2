//! `icegauge exec`.

use std::path::PathBuf;

use clap::Args;
use icegauge_common::request::Request;
use icegauge_common::{Context, Error, Result};
use icegauge_report::{Format, inert};
use icegauge_session::script::{Step, steps};
use serde_json::json;

use super::gate::Gate;
use super::sql::{RowFile, portable, print_rows};
use crate::options::Csv;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  icegauge exec 'CREATE TABLE prod.shop.orders (id bigint, at timestamp) PARTITIONED BY (day(at))'
  icegauge exec \"SELECT count(*) FROM prod.shop.orders FOR TIMESTAMP AS OF '2025-01-31'\"
  icegauge exec --file nightly.sql --rules rules.yaml

Each statement is committed by itself, and the first that does not pass ends the script.
Exit code: 0 if all were run, 1 if the rules stopped one, 2 if one could not finish.";

/// Run statements that make, change and query tables
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Exec {
    /// CREATE TABLE, INSERT INTO, DELETE FROM, ALTER TABLE, DROP TABLE, SELECT or USE; several need `;` between them
    #[arg(allow_hyphen_values = true, required_unless_present = "file")]
    sql: Option<String>,
    /// Read the statements from this file
    #[arg(long, value_name = "FILE", conflicts_with = "sql")]
    file: Option<PathBuf>,
    /// Insert into and delete from this branch, which starts at main if it is new
    #[arg(long = "ref", value_name = "BRANCH")]
    reference: Option<String>,
    /// Write each query's rows to a Parquet file in this folder, and print that file's name in their place
    #[arg(long, value_name = "DIR", help_heading = "Output")]
    query_rows: Option<PathBuf>,
    #[command(flatten)]
    csv: Csv,
    #[command(flatten)]
    gate: Gate,
}

impl Exec {
    pub async fn run(self) -> Result<u8> {
        let script =
            self.file.as_deref().map_or(Ok(self.sql.clone().unwrap_or_default()), icegauge_checks::read_text)?;
        let request = Request { reference: self.reference.clone(), csv: self.csv.options(), ..Request::default() };
        let steps = steps(&script, &self.gate.applied_to(request)?)?;
        let is_json = match (&self.gate.report.outputs()?[..], &steps[..]) {
            (_, [Step { is_query: false, request, .. }]) => return self.gate.write(request).await,
            ([(format @ (Format::Text | Format::Json), None)], _) if self.gate.rules.failed_rows.is_none() => {
                *format == Format::Json
            }
            _ => {
                return Err(Error::new(
                    "a query or a script is printed as text or json; -o and --failed-rows are for one write",
                ));
            }
        };
        if let [only] = &steps[..] {
            return self.step(0, only, is_json).await;
        }
        // The JSON of several statements is an array, also if one of them fails.
        let print = |sign: &str| output::print(if is_json { sign } else { "" });
        let mut ended = print("[").map(|_| 0);
        for (index, step) in steps.iter().enumerate() {
            print(if index > 0 { "," } else { "" })?;
            ended = self.step(index, step, is_json).await.context(|| format!("the statement at line {}", step.line));
            if ended != Ok(0) {
                print(if ended.is_err() { "null" } else { "" })?;
                break;
            }
        }
        print("]\n").and(ended)
    }

    async fn step(&self, index: usize, step: &Step, is_json: bool) -> Result<u8> {
        if !step.is_query {
            return self.gate.write(&step.request).await;
        }
        let session = self.gate.run.session()?;
        let Some(folder) = &self.query_rows else { return print_rows(session.rows(&step.request), is_json).await };
        let file = folder.join(format!("{index}.parquet"));
        RowFile::claim_file_or_folder(&file, "")?.write(portable(session.rows(&step.request))).await?;
        let name = file.to_string_lossy();
        let told = if is_json { icegauge_report::json(&json!({"file": name}))? } else { format!("{}\n", inert(&name)) };
        output::print(&told).map(|_| 0)
    }
}
