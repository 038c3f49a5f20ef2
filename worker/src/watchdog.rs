//! The last resort for what the pool does not see: a huge page, or an operator of the engine that counts too little.
//! It ends the work that outgrows the process, before the system ends the process.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use datafusion::execution::DiskManager;
use icegauge_common::{Error, ErrorKind, Result};
use icegauge_scan::budget::{Budget, allocated};
use icegauge_scan::memory::Pool;
use icegauge_scan::spill::{self, Allowance};
use parking_lot::Mutex;

use crate::huge_pages;

const TICK: Duration = Duration::from_millis(20);
/// The time in which work that was ended gives its memory back.
const GRACE: Duration = Duration::from_millis(500);
/// What a process may allocate beyond its pool, and what each thread adds to that. Huge pages that the
/// allocator has only begun to fill take 60 MiB of it or more.
const ALLOWANCE: u64 = 160 << 20;
const THREAD_ALLOWANCE: u64 = 4 << 20;

static TRIM: OnceLock<fn()> = OnceLock::new();

/// Makes workers answer for all the memory of this process. A program that has other uses for memory must not call it.
/// `trim` makes the allocator give back to the system what has been freed.
pub fn watch_process_memory(trim: fn()) {
    TRIM.get_or_init(|| trim);
}

/// What the process may allocate before work is ended.
pub fn memory_ceiling(budget: Budget) -> u64 {
    budget.memory.saturating_add(ALLOWANCE + THREAD_ALLOWANCE * budget.threads as u64)
}

pub(crate) struct Watchdog {
    pool: Pool,
    ceiling: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// How much of each job's work is watched. Queries are counted under `None`.
    watched: HashMap<Option<String>, usize>,
    /// Memory was within the ceiling, or some work was ended, so nobody need look before this.
    next_look: Option<Instant>,
    engine_files: Option<Allowance>,
}

/// Counts the work for as long as it is watched.
struct Watch<'a>(&'a Watchdog, Option<String>);

impl Watchdog {
    pub(crate) fn new(budget: Budget, pool: Pool) -> Self {
        Self { pool, ceiling: memory_ceiling(budget), state: Mutex::default() }
    }

    /// Returns when a task of this job must end.
    pub(crate) async fn task_alarm(&self, job: String) -> Error {
        self.alarm(Some(job), None).await
    }

    /// Returns when a query must end. Queries are ended first, since their memory is the least well counted.
    pub(crate) async fn query_alarm(&self, disk: Arc<DiskManager>) -> Error {
        self.alarm(None, Some(disk)).await
    }

    async fn alarm(&self, job: Option<String>, disk: Option<Arc<DiskManager>>) -> Error {
        *self.state.lock().watched.entry(job.clone()).or_default() += 1;
        let watch = Watch(self, job);
        loop {
            tokio::time::sleep(TICK).await;
            huge_pages::allow_once_grown();
            let mut state = self.state.lock();
            let on_disk = disk.as_ref().map_or(Ok(()), |disk| state.count_engine_files(disk.used_disk_space()));
            if let Err(error) = on_disk.and_then(|()| self.check_memory(&mut state, &watch.1)) {
                return error;
            }
        }
    }

    fn check_memory(&self, state: &mut State, job: &Option<String>) -> Result<()> {
        let is_suspect = job.is_none() || !state.watched.contains_key(&None);
        let is_due = state.next_look.is_none_or(|time| time <= Instant::now());
        let Some(trim) = TRIM.get().filter(|_| is_suspect && is_due) else { return Ok(()) };
        state.next_look = Some(Instant::now() + TICK / 2);
        if allocated() <= self.ceiling - ALLOWANCE / 4 * 3 {
            return Ok(());
        }
        self.pool.reclaim();
        trim();
        if allocated() <= self.ceiling {
            return Ok(());
        }
        state.next_look = Some(Instant::now() + GRACE);
        // Of several suspects any may be to blame, so each gets other tries.
        let jobs = state.watched.keys().flatten().count();
        let queries = state.watched.get(&None).copied().unwrap_or(0);
        let kind = if jobs <= 1 && queries <= 1 { ErrorKind::Fatal } else { ErrorKind::Transient };
        let what = if job.is_none() { "the query needs" } else { "the pages and values that are being read need" };
        Err(Error::of_kind(
            kind,
            format!("{what} more memory; raise --memory, which is {}", ByteSize(self.pool.size())),
        ))
    }
}

impl State {
    fn count_engine_files(&mut self, bytes: u64) -> Result<()> {
        match &mut self.engine_files {
            Some(allowance) => allowance.resize(bytes),
            None if bytes == 0 => Ok(()),
            None => self.engine_files.insert(spill::folder()?.allowance()).resize(bytes),
        }
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.watched.entry(self.1.clone()).and_modify(|count| *count -= 1);
        state.watched.retain(|_, count| *count > 0);
        if !state.watched.contains_key(&None) {
            state.engine_files = None;
        }
    }
}
