//! A project on a coordinator. While it leads, each table has one loop, so no table is scanned twice at a time.
//! Patterns are listed at each poll, and loops start and end as their tables come and go.

use crate::upkeep::keep_up;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Once};
use std::time::Duration;

use chrono::Utc;
use futures::StreamExt;
use futures::future::{AbortHandle, OptionFuture, abortable, join_all};
use futures::stream::{self, FuturesUnordered};
use icegauge_cluster::coordinator::Node;
use icegauge_cluster::jobs::Registry;
use icegauge_cluster::tokens::Caller;
use icegauge_common::encoding::fingerprint;
use icegauge_common::report::{Report, TableInfo};
use icegauge_common::request::Request;
use icegauge_common::{Context, Error, Result};
use icegauge_coordinator::Job;
use icegauge_coordinator::state::{Holder, Lock};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tracing::Instrument;
use uuid::Uuid;

use crate::project::{Listing, Table};
use crate::standing::{record, subject};
use crate::unchanged::is_current_in_catalog;
use crate::{Latest, Monitor, Project, Standing, gauges};

/// So that a large project neither floods its catalog nor fills the queue that others submit to.
const AT_ONCE: usize = 16;
pub(crate) const OWNER: &str = "project";

pub struct Watcher {
    monitor: Monitor,
    node: Node,
    /// Its election lets one coordinator lead, so no lock is needed, and none delays a failover.
    has_etcd: bool,
    lock: tokio::sync::Mutex<Option<Lock>>,
    /// With the tables that its patterns match.
    listed: Mutex<Arc<Project>>,
    /// By the table's name, while this coordinator leads.
    latest: Mutex<HashMap<String, Latest>>,
    looks: Semaphore,
    scans: Semaphore,
}

impl Watcher {
    pub fn new(project: Arc<Project>, node: &Node, has_etcd: bool) -> Result<Arc<Self>> {
        let state = node.coordinator().state.clone().context(|| "a project needs a state")?;
        let watcher = Arc::new(Self {
            listed: Mutex::new(project.clone()),
            latest: Mutex::default(),
            monitor: Monitor::new(project, state)?,
            node: node.clone(),
            has_etcd,
            lock: Default::default(),
            looks: Semaphore::new(AT_ONCE),
            scans: Semaphore::new(AT_ONCE),
        });
        let held = Arc::downgrade(&watcher);
        node.add_metrics(move |caller, registry| {
            if let Some(watcher) = held.upgrade().filter(|_| caller.scope.is_everything()) {
                let project = watcher.listed.lock().clone();
                let known = watcher.latest.lock();
                let latest: Vec<_> = project.tables.iter().map(|table| known.get(&table.name).cloned()).collect();
                gauges::register(registry, &project, &latest);
            }
        });
        Ok(watcher)
    }

    /// Never returns.
    pub async fn run(self: Arc<Self>) -> Result<()> {
        loop {
            let jobs = self.node.leading().await;
            // The end of a term fails every wait for a report, which must not be taken for failed scans.
            tokio::select! {
                biased;
                () = jobs.closed() => {}
                () = self.watch_all(&jobs) => {}
            }
            self.latest.lock().clear();
            self.release().await;
        }
    }

    /// Lets the next process run the project at once. Call it when [`Self::run`] has been dropped.
    pub async fn release(&self) {
        if let Some(lock) = self.lock.lock().await.take() {
            lock.release().await;
        }
    }

    /// Returns if the project's lock is lost, or cannot be had.
    async fn watch_all(&self, jobs: &Registry) {
        let mut lock = self.lock.lock().await;
        if !self.has_etcd {
            let told = Once::new();
            let waits = |_| {
                told.call_once(|| {
                    tracing::info!("another process runs the project on this state; waiting for its end")
                });
                Ok(())
            };
            match self.monitor.lock(Holder::Server, waits).await {
                Ok(held) => *lock = Some(held),
                Err(error) => {
                    tracing::warn!(%error, "the project cannot be locked");
                    return tokio::time::sleep(self.monitor.project.poll).await;
                }
            }
        }
        tokio::select! {
            biased;
            Some(()) = OptionFuture::from(lock.as_ref().map(Lock::lost)) => tracing::warn!("the project's lock was lost"),
            () = self.follow_listings(jobs) => {}
        }
    }

    /// Never returns. The tables that the file names do not wait for any listing.
    async fn follow_listings(&self, jobs: &Registry) {
        let file = &self.monitor.project;
        let next_listings = |wait| async move {
            tokio::time::sleep(wait).await;
            Some((self.list().await, file.poll))
        };
        let mut listings =
            stream::once(async { Vec::new() }).chain(stream::unfold(Duration::ZERO, next_listings)).boxed();
        let mut loops = FuturesUnordered::new();
        let mut running: HashMap<String, AbortHandle> = HashMap::new();
        let mut last = None;
        loop {
            let listed = tokio::select! {
                Some(listed) = listings.next() => listed,
                Some(_) = loops.next() => continue,
            };
            if last.as_ref() == Some(&listed) {
                continue;
            }
            let project = Arc::new(file.with_listings(last.insert(listed)));
            let tables = || project.tables.iter().filter(|table| table.pattern.is_none());
            let records: HashSet<String> = tables().map(record).collect();
            running.extract_if(|record, _| !records.contains(record)).for_each(|(_, gone)| gone.abort());
            for table in tables() {
                running.entry(record(table)).or_insert_with(|| {
                    let span = tracing::info_span!("project", table = table.name);
                    let (watch, handle) = abortable(self.attend(jobs, table.clone()).instrument(span));
                    loops.push(watch);
                    handle
                });
            }
            self.show(project);
        }
    }

    async fn list(&self) -> Vec<Listing> {
        let listings = self.monitor.project.list(&self.node.coordinator().catalogs).await;
        let take_in = async |listing: &Listing| {
            let (turnover, kept) = self.monitor.listed(listing).await;
            let pattern = &self.monitor.project.tables[listing.entry].name;
            turnover.added.iter().for_each(|table| tracing::info!(pattern, table, "there is a new table"));
            turnover.vanished.iter().for_each(|table| tracing::warn!(pattern, table, "a table has vanished"));
            listing.fault.iter().for_each(|error| tracing::warn!(pattern, %error, "the listing failed"));
            kept.err().iter().for_each(|error| tracing::warn!(pattern, %error, "the listing was not kept or told"));
        };
        join_all(listings.iter().map(take_in)).await;
        listings
    }

    /// Has the gauges show these tables. A pattern whose listing failed is a table in error.
    fn show(&self, project: Arc<Project>) {
        let names: HashSet<&String> = project.tables.iter().map(|table| &table.name).collect();
        let failed = Latest { ended_at: Utc::now(), ..Latest::default() };
        let faulty = project.tables.iter().filter(|table| table.fault.is_some());
        let mut latest = self.latest.lock();
        latest.retain(|name, _| names.contains(name));
        latest.extend(faulty.map(|table| (table.name.clone(), failed.clone())));
        drop(latest);
        *self.listed.lock() = project;
    }

    async fn attend(&self, jobs: &Registry, table: Table) {
        tokio::join!(self.watch(jobs, table.clone()), keep_up(jobs, &table, self.monitor.project.poll));
    }

    async fn watch(&self, jobs: &Registry, table: Table) {
        let Monitor { project, state, .. } = &self.monitor;
        let mut standing = loop {
            match Standing::of(state, &table).await {
                Ok(standing) => break standing,
                Err(error) => tracing::warn!(%error, "the state cannot be read"),
            }
            tokio::time::sleep(project.poll).await;
        };
        let show = |standing: &Standing| {
            self.latest.lock().extend(standing.latest.clone().map(|latest| (table.name.clone(), latest)));
        };
        show(&standing);
        loop {
            if let Err(error) = self.scan_if_due(jobs, &table, &mut standing).await {
                tracing::warn!(%error, "the state cannot be written");
            }
            show(&standing);
            if let Err(error) = self.monitor.deliver(&table, &mut standing).await {
                tracing::warn!(%error, "an alert was not sent");
            }
            let next = standing.latest.as_ref().and_then(|latest| table.schedule.next(latest, project.poll));
            let until_next = next.map_or(Duration::MAX, |next| (next - Utc::now()).to_std().unwrap_or_default());
            tokio::time::sleep(until_next.min(project.poll)).await;
        }
    }

    async fn scan_if_due(&self, jobs: &Registry, table: &Table, standing: &mut Standing) -> Result<()> {
        let project = &self.monitor.project;
        let latest = standing.latest.as_ref();
        let is_time = latest
            .is_none_or(|latest| table.schedule.next(latest, project.poll).is_some_and(|next| next <= Utc::now()));
        if !is_time && !table.schedule.on_commit {
            return Ok(());
        }
        let request = table.request_with_rules();
        let known = latest.and_then(|latest| latest.run.as_ref()).map(|run| &run.table);
        let seen = self.look(&request, known).await.ok();
        if !is_time && latest.is_some_and(|latest| latest.subject == seen) {
            return Ok(());
        }
        if table.is_found && seen.is_none() && known.is_some() {
            // If it was dropped or its catalog is down, the next listing says so once, and ends this loop.
            tokio::time::sleep(2 * project.poll).await;
        }
        let _turn = self.scans.acquire().await.map_err(Error::caused_by)?;
        // The next leader comes to the same id, and so waits for the job that it resumed.
        let id = fingerprint(&(record(table), latest.map(|latest| latest.ended_at), seen));
        let started_at = Utc::now();
        let report = run_job(jobs, id, request.clone()).await;
        let report = report.inspect_err(|error| tracing::warn!(%error, "the scan could not finish")).ok();
        // The job may have opened a later snapshot than the one that was seen.
        let scanned = report.as_ref().map(|report| subject(&request, &report.table));
        let begun = Latest { started_at, subject: scanned.or(seen), ..Latest::default() };
        self.monitor.note(table, standing, begun, report.as_ref()).await
    }

    /// What a scan would be of, if it began now.
    async fn look(&self, request: &Request, known: Option<&TableInfo>) -> Result<u64> {
        let coordinator = self.node.coordinator();
        let _turn = self.looks.acquire().await.map_err(Error::caused_by)?;
        if let Some(known) = known
            && is_current_in_catalog(&coordinator.catalogs, request, known).await?
        {
            return Ok(subject(request, known));
        }
        let opened = coordinator.open_requested(request, &Job::new(OWNER, coordinator.scheduler.job(OWNER))).await?;
        Ok(subject(request, &opened.table.info(&opened.name, opened.snapshot.as_ref())))
    }
}

pub(crate) async fn run_job(jobs: &Registry, id: u128, request: Request) -> Result<Report> {
    let id = Uuid::from_u128(id).to_string();
    let job = jobs.submit(&Caller::trusted(OWNER), Some(&id), request).await;
    // The job's own error may quote a value, and this one is logged.
    let report = job.map_err(|status| Error::new(status.message()))?.report().await;
    report.ok().context(|| format!("`icegauge jobs show {id}` has the cause"))
}
