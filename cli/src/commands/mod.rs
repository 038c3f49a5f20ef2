//! One file for each command.

mod anomalies;
mod coordinator;
mod dashboard;
mod diff;
mod exec;
mod failed_rows;
mod gate;
mod health;
mod history;
mod jobs;
mod load;
mod maintain;
mod project;
mod publish;
mod relocate;
mod rules;
mod scan;
mod snapshots;
mod sql;
mod suggest;
mod tables;
mod worker;

use clap::{CommandFactory, Subcommand};
use icegauge_common::{Error, Result};

#[derive(Subcommand)]
pub enum Command {
    Scan(Box<scan::Scan>),
    Suggest(Box<suggest::Suggest>),
    Rules(rules::Rules),
    Sql(Box<sql::Sql>),
    History(Box<history::History>),
    Diff(Box<diff::Diff>),
    Snapshots(Box<snapshots::Snapshots>),
    Anomalies(Box<anomalies::Anomalies>),
    Exec(Box<exec::Exec>),
    Load(Box<load::Load>),
    Publish(Box<publish::Publish>),
    Project(Box<project::Project>),
    Dashboard(Box<dashboard::Dashboard>),
    Tables(tables::Tables),
    Health(Box<health::Health>),
    Maintain(Box<maintain::Maintain>),
    Relocate(Box<relocate::Relocate>),
    Coordinator(Box<coordinator::Coordinator>),
    Worker(Box<worker::Worker>),
    #[command(subcommand)]
    Jobs(jobs::Jobs),
    /// Print a script that completes commands and options in a shell
    #[command(
        after_help = "Example:\n  icegauge completions bash > ~/.local/share/bash-completion/completions/icegauge"
    )]
    Completions {
        shell: clap_complete::Shell,
    },
}

impl Command {
    /// Returns the exit code.
    pub async fn run(self) -> Result<u8> {
        match self {
            Self::Scan(command) => command.run().await,
            Self::Suggest(command) => command.run().await,
            Self::Rules(command) => command.run(),
            Self::Sql(command) => command.run().await,
            Self::History(command) => command.run().await,
            Self::Diff(command) => command.run().await,
            Self::Snapshots(command) => command.run().await,
            Self::Anomalies(command) => command.run().await,
            Self::Exec(command) => command.run().await,
            Self::Load(command) => command.run().await,
            Self::Publish(command) => command.run().await,
            Self::Project(command) => command.run().await,
            Self::Dashboard(command) => command.run().await,
            Self::Tables(command) => command.run().await,
            Self::Health(command) => command.run().await,
            Self::Maintain(command) => command.run().await,
            Self::Relocate(command) => command.run().await,
            Self::Coordinator(command) => command.run().await,
            Self::Worker(command) => command.run().await,
            Self::Jobs(command) => command.run().await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Arguments::command(), "icegauge", &mut script);
                crate::output::print(&String::from_utf8(script).map_err(Error::caused_by)?).map(|_| 0)
            }
        }
    }

    /// Whether it ends in its own way on Ctrl-C, as a server that drains does.
    pub fn handles_signals(&self) -> bool {
        matches!(self, Self::Coordinator(_) | Self::Dashboard(_) | Self::Worker(_))
    }
}
