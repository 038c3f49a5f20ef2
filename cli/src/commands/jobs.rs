//! `icegauge jobs`.

use std::path::Path;

use clap::{Args, Subcommand};
use icegauge_cluster::client;
use icegauge_common::changes::RowDiff;
use icegauge_common::{Context, Error, Result};
use icegauge_proto::job::Kind;
use icegauge_proto::{Job, Worker};
use icegauge_report::{Format as ReportFormat, changes, snapshots};
use icegauge_session::Session;
use serde_json::{Value as Json, json};

use super::sql::print_rows;
use crate::options::Format;
use crate::reporting::ReportOptions;
use crate::run::exit_code;
use crate::{output, progress};

const EXAMPLES: &str = "\
Examples:
  icegauge jobs list --server http://127.0.0.1:7460
  icegauge jobs watch ID --server http://127.0.0.1:7460 -o report.html";

/// The jobs on a coordinator
#[derive(Subcommand)]
#[command(after_help = EXAMPLES)]
pub enum Jobs {
    /// List the jobs, newest first
    List(Query),
    /// Show a job's state and progress
    Show {
        id: String,
        #[command(flatten)]
        query: Query,
    },
    /// Wait for a job, print its result, and exit as the scan would
    Watch {
        id: String,
        #[command(flatten)]
        report: ReportOptions,
        #[command(flatten)]
        remote: client::Options,
    },
    /// Stop a job
    Cancel {
        id: String,
        #[command(flatten)]
        query: Query,
    },
    /// List the workers
    Workers(Query),
}

#[derive(Args)]
pub struct Query {
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    remote: client::Options,
}

impl Jobs {
    pub async fn run(self) -> Result<u8> {
        match self {
            Self::List(query) => {
                let jobs = query.remote.client()?.list().await?;
                query.list(jobs.iter().map(job).collect(), &["id", "kind", "state", "score", "table"])
            }
            Self::Workers(query) => {
                let workers = query.remote.client()?.workers().await?;
                query.list(workers.iter().map(worker).collect(), &["address", "threads", "memory", "tasks", "draining"])
            }
            Self::Show { id, query } => query.show(job(&query.remote.client()?.get(&id).await?)),
            Self::Cancel { id, query } => query.show(job(&query.remote.client()?.cancel(&id).await?)),
            Self::Watch { id, report, remote } => watch(remote.client()?, &id, &report).await,
        }
    }
}

/// Prints the job's report, or its rows, commits or comparison.
async fn watch(client: client::Client, id: &str, options: &ReportOptions) -> Result<u8> {
    let outputs = options.outputs()?;
    let job = client.get(id).await?;
    let finished = async { Session::remote(client).with_observer(progress::bar()).attach(id, job.is_query).await };
    let is_json = |what: &str| match outputs[..] {
        [(ReportFormat::Text, None)] => Ok(false),
        [(ReportFormat::Json, None)] => Ok(true),
        _ => Err(Error::new(format!("this job's {what} are printed as text or json"))),
    };
    match job.kind() {
        _ if job.is_query => {
            let is_json = is_json("rows")?;
            print_rows(finished.await?.rows, is_json).await
        }
        Kind::Commits => {
            let is_json = is_json("commits")?;
            let commits = finished.await?.report.commits.unwrap_or_default();
            let text = || snapshots::text(&commits, &output::render_options(None));
            output::print(&if is_json { icegauge_report::json(&commits)? } else { text() }).map(|_| 0)
        }
        Kind::Comparison => {
            let diff = RowDiff::of(finished.await?.report).context(|| "the job's report holds no comparison")?;
            write_changes(&diff, &outputs)
        }
        Kind::Scan | Kind::Query | Kind::DryRun | Kind::Anomalies | Kind::Profile | Kind::Write | Kind::Maintenance => {
            options.write(&finished.await?.report, None, Vec::new())
        }
    }
}

fn write_changes(diff: &RowDiff, outputs: &[(ReportFormat, Option<&Path>)]) -> Result<u8> {
    for &(format, file) in outputs {
        let text = match format {
            ReportFormat::Text => changes::text(diff, &output::render_options(file)),
            ReportFormat::Json => icegauge_report::json(diff)?,
            ReportFormat::Html => changes::html(diff)?,
            ReportFormat::Markdown | ReportFormat::Junit | ReportFormat::OpenLineage => {
                return Err(Error::new("this job is a comparison, which is written as text, json or html"));
            }
        };
        output::write(&text, file)?;
    }
    Ok(exit_code(diff.status))
}

impl Query {
    fn list(&self, items: Json, columns: &[&str]) -> Result<u8> {
        let row = |item: &Json| columns.iter().map(|column| text(column, &item[column])).collect();
        self.print(&items, columns, items.as_array().into_iter().flatten().map(row).collect())
    }

    fn show(&self, item: Json) -> Result<u8> {
        let fields = item.as_object().into_iter().flatten().map(|(name, value)| vec![name.clone(), text(name, value)]);
        self.print(&item, &["job", ""], fields.filter(|field| !field[1].is_empty()).collect())
    }

    fn print(&self, json: &Json, names: &[&str], rows: Vec<Vec<String>>) -> Result<u8> {
        let names: Vec<String> = names.iter().map(|name| name.to_string()).collect();
        let text = match self.format {
            Format::Json => icegauge_report::json(json)?,
            Format::Text => icegauge_report::table(&names, &rows, &output::render_options(None)),
        };
        output::print(&text).map(|_| 0)
    }
}

fn text(name: &str, value: &Json) -> String {
    match (name, value) {
        (_, Json::Null) => String::new(),
        (_, Json::String(text)) => text.clone(),
        ("score", _) => icegauge_common::words::score(value.as_f64()),
        ("memory", _) => icegauge_common::words::bytes(value.as_u64().unwrap_or_default()),
        _ => value.to_string(),
    }
}

fn job(job: &Job) -> Json {
    json!({
        "id": job.id, "kind": job.kind().as_str_name().to_lowercase(), "table": job.table, "owner": job.owner, "state": job.state().as_str_name().to_lowercase(),
        "message": job.message, "score": job.score, "rows_read": job.rows_read, "rows_expected": job.rows_expected,
        "submitted_at": job.submitted_at, "ended_at": job.ended_at, "resumed": job.resumed,
    })
}

fn worker(worker: &Worker) -> Json {
    json!({
        "address": worker.address, "threads": worker.threads, "memory": worker.memory,
        "tasks": worker.running_tasks, "draining": worker.draining,
    })
}
