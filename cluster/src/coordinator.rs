//! The coordinator's server. It leads, or else stands by and passes its clients' calls on to the leader.

use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

use axum::extract::{Extension, Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::get;
use http::HeaderValue;
use icegauge_catalog::Catalogs;
use icegauge_common::{Context, Result, location};
use icegauge_coordinator::Coordinator;
use icegauge_coordinator::scheduler::Scheduler;
use icegauge_coordinator::state::{Holder, Lock};
use icegauge_proto::job::State as JobState;
use icegauge_proto::jobs_server::JobsServer;
use icegauge_proto::members_server::MembersServer;
use icegauge_storage::Storage;
use tempfile::TempDir;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic_health::server::HealthReporter;
use tower::ServiceExt;

use crate::api::{Api, MAX_REQUEST};
use crate::blame::Blame;
use crate::client::Client;
use crate::dial::{self, Channel};
use crate::flight::{self, Answer};
use crate::jobs::{FolderLedger, Ledger, Limits, Registry, Store};
use crate::members::{self, Desk, Registered};
use crate::metrics::Metrics;
use crate::readiness::Readiness;
use crate::server::{self, Port, Security};
use crate::tokens::{Caller, Role};
use crate::{alarm, etcd};

/// Marks a call that a standby has passed on, so that two that take each other for the leader make no loop.
const FORWARDED: &str = "icegauge-forwarded";

#[derive(Clone, Debug, clap::Args)]
#[group(id = "coordinator-server")]
pub struct Options {
    /// The address for gRPC, Arrow Flight and /metrics; port 0 takes a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7460")]
    pub listen: String,
    /// The folder or URL for jobs, history and partial results [default: a temporary folder]
    #[arg(long, value_name = "LOCATION")]
    pub state: Option<String>,
    /// Delete a scanned table's runs once they are this old, such as 90d [default: never]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub keep_history: Option<Duration>,
    /// About how many bytes of data files make one task [default: by the table and the cluster]
    #[arg(long, value_name = "SIZE")]
    pub task_size: Option<bytesize::ByteSize>,
    #[command(flatten)]
    pub limits: Limits,
    #[command(flatten)]
    pub server: server::Options,
    #[command(flatten)]
    pub etcd: etcd::Options,
}

/// A coordinator that has its port and has yet to serve.
pub struct Server {
    pub node: Node,
    options: Options,
    port: Port,
    _temporary: Option<TempDir>,
}

/// A running coordinator, for the other parts of its process.
#[derive(Clone)]
pub struct Node(Arc<Shared>);

struct Shared {
    security: Security,
    coordinator: Coordinator,
    folder: FolderLedger,
    limits: Limits,
    alarm: watch::Receiver<bool>,
    /// While this process leads.
    registry: watch::Sender<Option<Registry>>,
    /// While another does.
    leader: watch::Sender<Option<(String, Channel)>>,
    more_metrics: OnceLock<MoreMetrics>,
}

type MoreMetrics = Box<dyn Fn(&Caller, &mut prometheus_client::registry::Registry) + Send + Sync>;

impl Server {
    pub async fn bind(options: Options) -> Result<Self> {
        let security = Security::new(&options.server)?;
        let port = security.bind(&options.listen).await?;
        let (state, temporary) = match &options.state {
            Some(state) => (location::absolute(state)?, None),
            None => {
                let private = std::fs::Permissions::from_mode(0o700);
                let folder = tempfile::Builder::new().prefix("icegauge-").permissions(private).tempdir();
                let folder = folder.context(|| "a temporary folder for the state")?;
                (folder.path().display().to_string(), Some(folder))
            }
        };
        let catalogs = Catalogs::from_environment()?;
        let folder =
            FolderLedger { storage: Storage::new(catalogs.access()), location: location::join(&state, "jobs") };
        folder.check().await.context(|| "--state")?;
        let mut state = icegauge_coordinator::State::open(&state, catalogs.access())?;
        state.retention = options.keep_history;
        let coordinator = Coordinator {
            state: Some(state),
            allowed: security.allowed.clone(),
            writable: Some(security.writable.clone()),
            task_size: options.task_size.map(|size| size.as_u64()),
            ..Coordinator::new(Scheduler::new(), catalogs)
        };
        let node = Node(Arc::new(Shared {
            security,
            coordinator,
            folder,
            limits: options.limits.clone(),
            alarm: alarm::watch(None)?,
            registry: Default::default(),
            leader: Default::default(),
            more_metrics: OnceLock::new(),
        }));
        Ok(Self { node, options, port, _temporary: temporary })
    }

    /// Serves until `stop`. Jobs that have not ended then are left for the next coordinator on the same state.
    pub async fn serve(self, stop: CancellationToken) -> Result<()> {
        let Self { node, options, port, _temporary } = self;
        let etcd = options.etcd.open(options.server.insecure)?;
        let etcd = etcd.map(|etcd| port.advertised(&options.server).map(|address| (etcd, address))).transpose()?;
        if etcd.is_some() && options.state.is_none() {
            tracing::warn!("with no --state, a new leader cannot resume this one's jobs");
        }
        let registered = watch::Sender::default();
        let desk =
            Desk { registered: etcd.is_none().then(|| registered.clone()), dialer: node.0.security.dialer.clone() };
        let health = HealthReporter::new();
        let readiness = Readiness::new(&health).await;
        let routes = server::common_routes(&options.server, &health)
            .await?
            .add_service(JobsServer::new(Api(node.clone())).max_decoding_message_size(MAX_REQUEST))
            .add_service(flight::server(Api(node.clone()), MAX_REQUEST))
            .add_service(MembersServer::new(desk))
            .into_axum_router()
            .route(server::METRICS, get(metrics).with_state(node.clone()))
            .layer(from_fn_with_state(node.clone(), forward));
        let routes = node.0.security.guard(routes, |path| match path.starts_with("/icegauge.v1.Members/") {
            true => &[Role::Worker],
            false => &[Role::Read, Role::Submit, Role::Write, Role::Admin],
        });
        tracing::info!(address = port.url(), "the coordinator is listening");

        let mut lock = None;
        let leading = async {
            match &etcd {
                Some((etcd, address)) => etcd.campaign(address, &node, &readiness).await,
                None => node.lead_alone(&mut lock, &registered, &readiness).await,
            }
        };
        let ended = tokio::select! {
            served = port.serve(routes, stop, Duration::ZERO) => served,
            failed = leading => failed,
        };
        if let Some((etcd, _)) = etcd {
            etcd.resign().await;
        }
        if let Some(lock) = lock {
            lock.release().await;
        }
        ended
    }
}

impl Node {
    /// Its tokens, and the way to open another port as safely as the first.
    pub fn security(&self) -> &Security {
        &self.0.security
    }

    /// Its catalogs, state and scheduler, which a standby has too.
    pub fn coordinator(&self) -> &Coordinator {
        &self.0.coordinator
    }

    /// Lets one other part of the process add to `/metrics`.
    pub fn add_metrics(
        &self,
        add: impl Fn(&Caller, &mut prometheus_client::registry::Registry) + Send + Sync + 'static,
    ) {
        self.0.more_metrics.get_or_init(|| Box::new(add));
    }

    /// Only the leader has jobs.
    pub fn jobs(&self) -> Answer<Registry> {
        self.0.registry.borrow().clone().ok_or_else(|| Status::unavailable("no coordinator leads at the moment"))
    }

    /// Waits until this process leads. The registry serves until it is [`Registry::closed`].
    pub async fn leading(&self) -> Registry {
        let mut registry = self.0.registry.subscribe();
        let open = registry.wait_for(Option::is_some).await.ok().and_then(|registry| registry.clone());
        open.expect("the node holds the sender")
    }

    /// The address of the leader, if that is another process.
    pub fn leader(&self) -> Option<String> {
        self.0.leader.borrow().as_ref().map(|(address, _)| address.clone())
    }

    /// Calls the leader with this token, if that is another process.
    pub fn leader_client(&self, token: Option<&str>) -> Option<Client> {
        self.0.leader.borrow().clone().map(|(address, channel)| Client::on_behalf(address, channel, token))
    }

    pub fn workers(&self) -> Vec<icegauge_proto::Worker> {
        let workers = self.0.coordinator.scheduler.workers().into_iter().map(|worker| icegauge_proto::Worker {
            address: worker.address,
            threads: worker.threads as u32,
            memory: worker.memory,
            running_tasks: worker.running as u32,
            draining: worker.draining,
            done_tasks: worker.done,
        });
        workers.collect()
    }

    /// Without etcd, a lock on the state decides who leads. It is left in `lock`, to be released at the end.
    async fn lead_alone(
        &self,
        lock: &mut Option<Lock>,
        registered: &watch::Sender<Registered>,
        readiness: &Readiness,
    ) -> Result<()> {
        let state = self.0.coordinator.state.as_ref().context(|| "a coordinator needs a state")?;
        loop {
            let told = Once::new();
            let waits = |_| {
                told.call_once(|| tracing::warn!("another coordinator holds this state; waiting for its end"));
                Ok(())
            };
            let held = match state.lock("coordinator", Holder::Server, waits).await {
                Ok(held) => lock.insert(held),
                // The store is down, which is likely why the lock was lost.
                Err(error) if lock.is_some() => {
                    tracing::warn!(%error, "the state cannot be locked");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    continue;
                }
                Err(error) => return Err(error.within("--state")),
            };
            tokio::select! {
                biased;
                () = held.lost() => tracing::warn!("the lock on the state was lost"),
                failed = self.lead(Arc::new(self.0.folder.clone()), registered.subscribe(), readiness) => return failed,
            }
        }
    }

    /// One term of leadership, which ends when the future is dropped. Returns only if it cannot begin.
    pub(crate) async fn lead(
        &self,
        ledger: Arc<dyn Ledger>,
        registered: watch::Receiver<Registered>,
        readiness: &Readiness,
    ) -> Result<()> {
        let Shared { security, coordinator, folder, limits, alarm, registry, .. } = &*self.0;
        let store = Store { ledger, folder: folder.clone() };
        let term = CancellationToken::new();
        let blame = Blame::default();
        let _ends = members::OnDrop(|| {
            registry.send_replace(None);
            term.cancel();
        });
        let jobs =
            Registry::open(coordinator.clone(), store, limits.clone(), alarm.clone(), blame.clone(), term.clone())
                .await?;
        registry.send_replace(Some(jobs.clone()));
        let _ready = readiness.hold();
        tracing::info!("leading");
        tokio::join!(
            members::supervise(registered, coordinator.scheduler.clone(), blame, security.dialer.clone()),
            jobs.expire()
        );
        Ok(())
    }

    #[cfg(feature = "etcd")]
    pub(crate) fn follow(&self, leader: Option<String>) {
        if leader == self.leader() {
            return;
        }
        let dial = |leader: String| match self.0.security.dialer.channel(&leader) {
            Ok(channel) => {
                tracing::info!(leader, "standing by");
                Some((leader, channel))
            }
            Err(error) => {
                tracing::warn!(%error, "the leader cannot be called");
                None
            }
        };
        self.0.leader.send_replace(leader.and_then(dial));
    }
}

/// So a client may call any coordinator, as it does through a load balancer. The caller's own token goes along.
async fn forward(State(node): State<Node>, mut request: Request, next: Next) -> Response {
    let is_for_leader = ["/icegauge.v1.Jobs/", "/arrow.flight."].iter().any(|at| request.uri().path().starts_with(at));
    let leader = node.0.leader.borrow().clone();
    let Some((address, channel)) = leader.filter(|_| is_for_leader && !request.headers().contains_key(FORWARDED))
    else {
        return next.run(request).await;
    };
    request.headers_mut().insert(FORWARDED, HeaderValue::from_static("1"));
    match channel.oneshot(request.map(tonic::body::Body::new)).await {
        Ok(response) => response.map(axum::body::Body::new),
        Err(error) => {
            let error = dial::explain(&Status::from_error(error.into()));
            Status::unavailable(format!("the leader {address} does not answer: {error}")).into_http()
        }
    }
}

async fn metrics(State(node): State<Node>, Extension(caller): Extension<Caller>) -> Metrics {
    let scheduler = &node.0.coordinator.scheduler;
    let (load, capacity, registry) = (scheduler.load(), scheduler.capacity(), node.jobs().ok());
    let jobs = registry.iter().flat_map(|registry| registry.list(&Caller::trusted("")));
    let states: Vec<JobState> = jobs.map(|job| job.describe().state()).collect();
    let count = |state| states.iter().filter(|other| **other == state).count();
    let mut metrics = Metrics::new();
    metrics.gauge("leader", "Whether this coordinator leads", registry.is_some().into());
    metrics.gauge("workers", "Workers that take tasks", capacity.workers);
    metrics.gauge("worker_threads", "Their threads", capacity.threads);
    metrics.gauge("jobs_queued", "Jobs that wait for their turn or for a first worker", count(JobState::Queued));
    metrics.gauge("jobs_running", "Jobs under way", count(JobState::Running));
    metrics.gauge("queue_depth", "Tasks that wait for a worker", load.waiting);
    metrics.gauge("tasks_running", "Tasks that workers hold", load.running);
    metrics.counter("tasks_accepted", "Tasks whose result was taken", load.accepted);
    metrics.counter("tasks_retried", "Tries that failed and were repeated", load.retried);
    metrics.counter("tasks_duplicated", "Slow tasks that were given to a second worker", load.duplicated);
    node.0.more_metrics.get().inspect(|add| add(&caller, &mut metrics.0));
    metrics
}
