//! The dashboard's HTTP server. `icegauge-report` draws the pages; this gathers what each caller may see of them.
//!
//! - `access`: the gate before every page, and signing in.
//! - `overview` and `tables`: what the history holds. `cluster`: a coordinator's jobs and workers.
//! - `reading`: how all tables stand, shared among visitors. `verdicts`: which series speak for a table.

mod access;
mod cluster;
mod overview;
mod page;
mod reading;
mod tables;
mod verdicts;

use std::sync::Arc;
use std::time::Duration;

use axum::middleware::{from_fn_with_state, map_response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use icegauge_cluster::coordinator::Node;
use icegauge_cluster::server::{Port, Security};
use icegauge_common::{Context, Result};
use icegauge_coordinator::State;
use icegauge_monitor::Project;
use tokio_util::sync::CancellationToken;

use self::access::{Sessions, Visitor};
use self::reading::Readings;

pub struct Dashboard {
    pub state: State,
    pub project: Option<Arc<Project>>,
    pub security: Security,
    /// `None` where there is only a state to show.
    pub node: Option<Node>,
}

struct Site {
    dashboard: Dashboard,
    sessions: Sessions,
    readings: Arc<Readings>,
}

type Shared = axum::extract::State<Arc<Site>>;

impl Dashboard {
    /// That of a coordinator, guarded as its API is.
    pub fn of(node: Node, project: Option<Arc<Project>>) -> Result<Self> {
        let state = node.coordinator().state.clone().context(|| "a dashboard needs a state")?;
        Ok(Self { state, project, security: node.security().clone(), node: Some(node) })
    }

    pub async fn serve(self, port: Port, stop: CancellationToken) -> Result<()> {
        tracing::info!(address = port.url(), "the dashboard is listening");
        let readings = Readings::new(self.state.clone(), self.project.clone());
        let site = Arc::new(Site { dashboard: self, sessions: Sessions::new(&port), readings });
        let routes = Router::new()
            .route("/", get(overview::page))
            .route("/tables/{key}", get(tables::all_runs))
            .route("/tables/{key}/series/{id}", get(tables::series))
            .route("/tables/{key}/series/{id}/columns/{field}", get(tables::column))
            .route("/tables/{key}/{run}", get(tables::report))
            .route("/jobs", get(cluster::jobs))
            .route("/jobs/{id}", get(cluster::job_page))
            .route("/workers", get(cluster::workers))
            .fallback(async |Extension(visitor): Extension<Visitor>| visitor.show(Err(page::missing())))
            .layer(from_fn_with_state(site.clone(), access::identify))
            .route(access::SIGN_IN, get(access::form).post(access::sign_in))
            .route("/sign-out", post(access::sign_out))
            .layer(from_fn_with_state(site.clone(), access::refuse_other_sites))
            .layer(map_response(page::harden))
            .with_state(site);
        port.serve(routes, stop, Duration::ZERO).await
    }
}
