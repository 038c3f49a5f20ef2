//! `icegauge coordinator`.

use std::sync::Arc;

use clap::Args;
use icegauge_cluster::coordinator::{Options, Server};
use icegauge_common::{Context, Result};
use icegauge_dashboard::Dashboard;
use icegauge_monitor::Watcher;
use tokio::task::JoinSet;

use super::dashboard::ProjectOptions;
use crate::serving::{LogOptions, stop_signal};

const EXAMPLES: &str = r"Examples:
  icegauge coordinator --listen 127.0.0.1:7460 --state /var/lib/icegauge
  icegauge coordinator --listen 0.0.0.0:7460 --tls-cert cert.pem --tls-key key.pem \
    --tokens tokens.json --allow s3://lake";

/// Take jobs, and share their tasks among workers
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Coordinator {
    /// Serve the dashboard here, with the same tokens and certificate
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<String>,
    #[command(flatten)]
    project: ProjectOptions,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    logs: LogOptions,
}

impl Coordinator {
    pub async fn run(self) -> Result<u8> {
        self.logs.start()?;
        let stop = stop_signal()?;
        let has_etcd = !self.options.etcd.etcd.is_empty();
        let (project, server) = (self.project.load()?, Server::bind(self.options).await?);
        let node = server.node.clone();
        let port = match &self.http {
            Some(listen) => Some(node.security().bind(listen).await.context(|| "--http")?),
            None => None,
        };
        let own_dashboard = port.as_ref().map(|port| port.url());
        let watched = project.as_deref().map(|project| Arc::new(project.clone().linking_to(own_dashboard)));
        let watcher = watched.map(|project| Watcher::new(project, &node, has_etcd)).transpose()?;
        let mut beside = JoinSet::new();
        if let Some(port) = port {
            beside.spawn(Dashboard::of(node, project)?.serve(port, stop.clone()));
        }
        if let Some(watcher) = watcher.clone() {
            beside.spawn(watcher.run());
        }
        let ended = tokio::select! {
            served = server.serve(stop) => served.map(|()| 0),
            Some(Ok(Err(error))) = beside.join_next() => Err(error),
        };
        beside.shutdown().await;
        if let Some(watcher) = watcher {
            watcher.release().await;
        }
        ended
    }
}
