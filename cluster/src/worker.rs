//! The worker's server: tasks over Flight and the query engine's service, behind one gate.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arrow_flight::{Action, FlightData, Ticket};
use async_trait::async_trait;
use axum::routing::get;
use bytes::Bytes;
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use icegauge_common::encoding::{decode, encode};
use icegauge_common::{Error, ErrorKind, Result};
use icegauge_measure::keys::Sections;
use icegauge_measure::task::{Output, Task, WIRE_VERSION};
use icegauge_proto::Member;
use icegauge_proto::members_client::MembersClient;
use icegauge_scan::budget::Budget;
use icegauge_storage::Access;
use icegauge_worker::{Peers, Worker};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Status, Streaming};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use url::Url;

use crate::dial::{self, Channel, Dialer};
use crate::flight::{self, Answer, Answers, Flights};
use crate::metrics::Metrics;
use crate::readiness::{self, Readiness};
use crate::server::{self, Security};
use crate::tokens::{Role, allowed_by_both};
use crate::{alarm, etcd, tasks};

/// The time that the coordinator has to learn of a drain, before the port takes no more tasks.
const NOTICE: Duration = Duration::from_millis(200);
const READ_METER: &str = "read-meter";

#[derive(Clone, Debug, clap::Args)]
#[group(id = "worker")]
pub struct Options {
    /// The address to listen on; port 0 takes a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0")]
    pub listen: String,
    /// The coordinator to register with, where there is no etcd
    #[arg(long, value_name = "URL", required_unless_present = "etcd", conflicts_with = "etcd")]
    pub coordinator: Option<String>,
    /// How long the tasks under way may take after SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = humantime::parse_duration)]
    pub drain_timeout: Duration,
    #[command(flatten)]
    pub server: server::Options,
    #[command(flatten)]
    pub etcd: etcd::Options,
}

/// Serves until `stop`, and then drains.
pub async fn serve(options: Options, budget: Budget, stop: CancellationToken) -> Result<()> {
    let security = Security::new(&options.server)?;
    let etcd = options.etcd.open(options.server.insecure)?;
    let port = security.bind(&options.listen).await?;
    let member = Member {
        address: port.advertised(&options.server)?,
        incarnation: uuid::Uuid::new_v4().to_string(),
        threads: budget.threads as u32,
        memory: budget.memory,
        wire_version: WIRE_VERSION,
    };
    let roster = Arc::new(Roster { dialer: security.dialer.clone(), members: Mutex::default() });
    let allowed = security.allowed.clone();
    let policy = move |access: Access| Access { allowed: allowed_by_both(allowed.clone(), access.allowed), ..access };
    let writable = Some(security.writable.clone()).filter(|all| !all.is_empty());
    let write_policy =
        move |access: Access| Access { allowed: allowed_by_both(writable.clone(), access.allowed), ..access };
    let worker = Worker::new(budget)?.with_peers(roster.clone()).with_access_policy(Arc::new(policy));
    let worker = worker.with_write_policy(Arc::new(write_policy));

    let counts = Arc::new(Counts::default());
    let health = HealthReporter::new();
    let readiness = Readiness::new(&health).await;
    readiness::publish(
        &health,
        alarm::HEALTH_SERVICE,
        alarm::watch(Some(icegauge_worker::memory_ceiling(budget)))?,
        false,
    )
    .await;
    let routes = server::common_routes(&options.server, &health)
        .await?
        .add_service(worker.engine().into_worker_server())
        .add_service(flight::server(Tasks { worker: worker.clone(), counts: counts.clone() }, dial::MAX_MESSAGE))
        .into_axum_router()
        .layer(axum::middleware::from_fn_with_state(worker, crate::stages::supervise))
        .route(server::METRICS, get(move || async move { counts.metrics() }));
    tracing::info!(address = port.url(), threads = member.threads, memory = member.memory, "the worker is listening");

    let registered = async {
        match (&etcd, &options.coordinator) {
            (Some(etcd), _) => Ok(etcd.register(&member, &readiness, |addresses| roster.set(addresses)).await?),
            (None, url) => register(url.as_deref().unwrap_or_default(), &member, &readiness, &roster).await,
        }
    };
    let closing = CancellationToken::new();
    let drain = async {
        stop.cancelled().await;
        tracing::info!("draining");
        readiness.close();
        health.set_service_status("", ServingStatus::NotServing).await;
        tokio::time::sleep(NOTICE).await;
        closing.cancel();
        std::future::pending().await
    };
    let ended = tokio::select! {
        served = port.serve(security.guard(routes, |_| &[Role::Worker]), closing.clone(), options.drain_timeout) => served,
        refused = registered => refused,
        never = drain => never,
    };
    if let Some(etcd) = etcd {
        etcd.resign().await;
    }
    ended
}

/// Stays registered through the coordinator's restarts. Returns only if it is refused.
async fn register(url: &str, member: &Member, readiness: &Readiness, roster: &Roster) -> Result<()> {
    let mut client = MembersClient::new(roster.dialer.channel(url)?);
    let mut last_error = None;
    loop {
        let session = async {
            let mut rosters = client.join(member.clone()).await?.into_inner();
            let _ready = readiness.hold();
            tracing::info!(coordinator = url, "registered");
            last_error = None;
            while let Some(members) = rosters.message().await? {
                roster.set(members.addresses);
            }
            Answer::Ok(())
        };
        match session.await.map_err(|status| dial::explain(&status)) {
            Err(error) if error.kind != ErrorKind::Transient => return Err(error.within(url)),
            Err(error) if last_error.as_ref() != Some(&error) => {
                tracing::warn!(coordinator = url, %error, "the coordinator does not answer; trying on");
                last_error = Some(error);
            }
            _ => {}
        }
        tokio::time::sleep(dial::RECONNECT).await;
    }
}

/// The members, with a channel to each that has been dialled.
struct Roster {
    dialer: Dialer,
    members: Mutex<BTreeMap<String, Option<Channel>>>,
}

impl Roster {
    fn set(&self, addresses: Vec<String>) {
        let mut members = self.members.lock();
        let kept = addresses.into_iter().map(|address| members.remove_entry(&address).unwrap_or((address, None)));
        *members = kept.collect();
    }
}

impl Peers for Roster {
    fn channel(&self, url: &Url) -> Result<Channel> {
        let address = dial::origin(url);
        match self.members.lock().get_mut(&address) {
            Some(Some(channel)) => Ok(channel.clone()),
            Some(undialled) => Ok(undialled.insert(self.dialer.channel(&address)?).clone()),
            // It may have left or joined a moment ago.
            None => Err(Error::transient(format!("{address} is not a member of this cluster"))),
        }
    }

    fn read_meter(&self, url: &Url, meter: u64) -> BoxFuture<'static, Result<u64>> {
        let channel = self.channel(url);
        Box::pin(async move {
            let answer = flight::act(channel?, Action::new(READ_METER, encode(&meter))).await;
            decode(&answer.map_err(|status| dial::explain(&status))?)
        })
    }
}

#[derive(Default)]
struct Counts {
    /// Each task under way holds a clone.
    running: Arc<()>,
    done: AtomicU64,
    failed: AtomicU64,
    rows: AtomicU64,
    bytes: AtomicU64,
}

impl Counts {
    fn metrics(&self) -> Metrics {
        let mut metrics = Metrics::new();
        metrics.gauge("worker_tasks_running", "Tasks under way", Arc::strong_count(&self.running) - 1);
        metrics.counter("worker_tasks_done", "Tasks that gave a result", self.done.load(Relaxed));
        metrics.counter("worker_tasks_failed", "Tasks that gave an error", self.failed.load(Relaxed));
        metrics.counter("worker_rows_read", "Rows read", self.rows.load(Relaxed));
        metrics.counter("worker_bytes_read", "Bytes read from storage by finished tasks", self.bytes.load(Relaxed));
        metrics
    }
}

struct Tasks {
    worker: Worker,
    counts: Arc<Counts>,
}

#[async_trait]
impl Flights for Tasks {
    const ACTIONS: &[(&str, &str)] = &[(READ_METER, "The bytes that this worker read for a query")];

    async fn act(&self, action: Request<Action>) -> Answer<Bytes> {
        let meter = decode(&action.get_ref().body).ok().filter(|_| action.get_ref().r#type == READ_METER);
        let meter = meter.ok_or_else(|| Status::invalid_argument("a worker has no such action"))?;
        Ok(encode(&self.worker.read_meter(meter).await).into())
    }

    async fn get(&self, ticket: Request<Ticket>) -> Answer<Answers<FlightData>> {
        Ok(self.run(tasks::task_of(&ticket.get_ref().ticket)?, futures::stream::empty().boxed()))
    }

    async fn exchange(&self, mut messages: Streaming<FlightData>) -> Answer<Answers<FlightData>> {
        let task = tasks::task_of(&messages.message().await?.unwrap_or_default().app_metadata)?;
        Ok(self.run(task, tasks::keys_of(messages.boxed())))
    }
}

impl Tasks {
    fn run(&self, task: Task, keys: BoxStream<'static, Result<Sections>>) -> Answers<FlightData> {
        let (job, id, splits) = (task.job.clone(), task.id, task.slice.splits.len());
        let (counts, running, started) = (self.counts.clone(), self.counts.running.clone(), std::time::Instant::now());
        let note = move |output: &Result<Output>| {
            let _held_by_the_stream = &running;
            match output {
                Ok(Output::Rows(_) | Output::Keys(_)) => {}
                Ok(Output::Progress(rows)) => _ = counts.rows.fetch_add(*rows, Relaxed),
                Ok(Output::Done(outcome)) => {
                    counts.done.fetch_add(1, Relaxed);
                    counts.bytes.fetch_add(outcome.bytes_read, Relaxed);
                    let (bytes, seconds) = (outcome.bytes_read, started.elapsed().as_secs_f64());
                    tracing::info!(job, task = id, splits, bytes, seconds, "a task is done");
                }
                // The message goes to the job's owner. It may quote data, which a log must not.
                Err(error) => {
                    counts.failed.fetch_add(1, Relaxed);
                    tracing::warn!(job, task = id, kind = ?error.kind, "a task has failed");
                }
            }
        };
        self.worker.run_with_keys(task, keys).inspect(note).flat_map(tasks::messages).boxed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_query_gets_channels_to_members_only() {
        let roster = Roster { dialer: Dialer::new(None, None, None, false).unwrap(), members: Mutex::default() };
        let has_channel = |url: &str| roster.channel(&url.parse().unwrap()).is_ok();
        roster.set(vec!["http://127.0.0.1:7".into()]);
        assert!(has_channel("http://127.0.0.1:7/") && !has_channel("http://127.0.0.1:8/"));
        roster.set(Vec::new());
        assert!(!has_channel("http://127.0.0.1:7/"));
    }
}
