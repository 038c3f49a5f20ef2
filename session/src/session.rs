//! Where requests run, and what they give.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use icegauge_coordinator::spool::Spool;
use icegauge_coordinator::{Coordinator, State};

use crate::{Budget, Catalogs, Client, Error, Observer, Report, Request, Result, local, remote};

pub struct Session {
    pub(crate) backend: Backend,
    observer: Arc<dyn Observer>,
}

pub(crate) enum Backend {
    Local(Box<Coordinator>),
    Remote(Client),
}

pub struct Finished {
    pub report: Report,
    /// The failed rows, or the rows of a query.
    pub rows: BoxStream<'static, Result<RecordBatch>>,
}

impl Finished {
    /// A query's user sees no report.
    pub(crate) fn rows_after_warnings(self, observer: &dyn Observer) -> BoxStream<'static, Result<RecordBatch>> {
        self.report.warnings.iter().for_each(|warning| observer.notice(warning));
        self.rows
    }

    pub(crate) fn new(report: Report, spools: Vec<Spool>) -> Self {
        Self { report, rows: stream::iter(spools).map(|spool| spool.batches().map(stream::iter)).try_flatten().boxed() }
    }
}

impl Session {
    /// A coordinator with one worker in this process. It listens nowhere.
    pub fn local(budget: Budget, catalogs: Catalogs) -> Result<Self> {
        let coordinator = local::coordinator(budget, catalogs)?;
        Ok(Self { backend: Backend::Local(Box::new(coordinator)), observer: Arc::new(()) })
    }

    /// Requests run as jobs on the client's coordinator.
    pub fn remote(client: Client) -> Self {
        Self { backend: Backend::Remote(client), observer: Arc::new(()) }
    }

    /// Keeps history, and reuses earlier work, in this folder or URL.
    pub fn with_state(mut self, location: &str) -> Result<Self> {
        let Backend::Local(coordinator) = &mut self.backend else {
            return Err(Error::new("a coordinator keeps its own state; give --state or --server, and not both"));
        };
        coordinator.state = Some(State::open(location, coordinator.catalogs.access())?);
        Ok(self)
    }

    /// Has each scan delete its table's runs that are older than this. Call it after [`Self::with_state`].
    pub fn with_retention(mut self, retention: Option<Duration>) -> Self {
        if let Backend::Local(coordinator) = &mut self.backend
            && let Some(state) = &mut coordinator.state
        {
            state.retention = retention;
        }
        self
    }

    pub fn with_observer(self, observer: Arc<dyn Observer>) -> Self {
        Self { observer, ..self }
    }

    /// Runs a scan or a query. Dropping the future cancels it.
    pub async fn run(&self, request: &Request) -> Result<Finished> {
        match &self.backend {
            Backend::Local(coordinator) => local::run(coordinator, request, &*self.observer).await,
            Backend::Remote(client) => remote::run(client, request, &*self.observer).await,
        }
    }

    /// The rows of a query. In this process they come while it runs, so an error may follow some of them.
    pub fn rows<'a>(&'a self, request: &'a Request) -> BoxStream<'a, Result<RecordBatch>> {
        match &self.backend {
            Backend::Local(coordinator) => local::rows(coordinator, request, &*self.observer),
            Backend::Remote(_) => self
                .run(request)
                .map_ok(|finished| finished.rows_after_warnings(&*self.observer))
                .try_flatten_stream()
                .boxed(),
        }
    }

    /// Leaves the request to the coordinator, and gives its job's id.
    pub async fn detach(&self, request: &Request) -> Result<String> {
        Ok(self.client()?.submit(&Client::new_id(), request).await?.id)
    }

    /// Waits for a job on the coordinator. Dropping the future leaves it running.
    pub async fn attach(&self, id: &str, with_rows: bool) -> Result<Finished> {
        let client = self.client()?;
        let report = remote::wait(client, id, &*self.observer).await?;
        remote::finish(client, id, report, with_rows).await
    }

    /// For listing and cancelling the coordinator's jobs.
    pub fn client(&self) -> Result<&Client> {
        match &self.backend {
            Backend::Remote(client) => Ok(client),
            Backend::Local(_) => Err(Error::new("only a coordinator has jobs; say which with --server URL")),
        }
    }
}
