//! How all tables stand, as last read from the state. That takes a few requests for each table, so visitors share a
//! reading, and open pages never keep the store busy.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use icegauge_common::{Error, Result};
use icegauge_coordinator::State;
use icegauge_monitor::{Latest, Project, Standing};
use parking_lot::Mutex;

use crate::verdicts::{Series, series_of};

const READS_AT_ONCE: usize = 16;
/// Up to this many tables, a page that is opened is read afresh.
const FEW_TABLES: usize = 100;
/// A reading is used for this many times as long as it took, within these limits.
const REST: u32 = 10;
const LEAST_REST: Duration = Duration::from_secs(3);
const MOST_REST: Duration = Duration::from_secs(120);

pub(crate) struct Reading {
    pub at: DateTime<Utc>,
    /// With the tables that its patterns last found.
    pub project: Option<Project>,
    /// For each of the project's entries, its last try to scan its table.
    pub tries: Vec<Option<Latest>>,
    /// The series of each table that has runs.
    pub tables: Vec<Vec<Series>>,
    began: Instant,
    took: Duration,
}

pub(crate) struct Readings {
    state: State,
    project: Option<Arc<Project>>,
    last: Mutex<Option<Arc<Reading>>>,
    /// Held while the state is read.
    turn: tokio::sync::Mutex<()>,
}

impl Readings {
    pub fn new(state: State, project: Option<Arc<Project>>) -> Arc<Self> {
        Arc::new(Self { state, project, last: Mutex::default(), turn: Default::default() })
    }

    /// `is_refresh` says that an open page asks, and not a person.
    pub async fn get(self: &Arc<Self>, is_refresh: bool) -> Result<Arc<Reading>> {
        let asked = Instant::now();
        let last = self.last.lock().clone().filter(|last| is_refresh || last.tables.len() > FEW_TABLES);
        let Some(last) = last else { return self.begun_after(asked).await? };
        let (age, rest) = (last.began.elapsed(), last.took + (last.took * REST).clamp(LEAST_REST, MOST_REST));
        if age > 2 * rest || (age > rest && last.tables.len() <= FEW_TABLES) {
            return self.begun_after(last.began + last.took).await?;
        }
        if age > rest {
            // The next request finds it.
            drop(self.begun_after(last.began + last.took));
        }
        Ok(last)
    }

    /// The reading goes on if its caller hangs up, so that a slow store is read to the end.
    fn begun_after(self: &Arc<Self>, time: Instant) -> impl Future<Output = Result<Result<Arc<Reading>>>> + use<> {
        let readings = self.clone();
        let reading = tokio::spawn(async move {
            let _turn = readings.turn.lock().await;
            if let Some(last) = readings.last.lock().clone().filter(|last| last.began >= time) {
                return Ok(last);
            }
            let read = readings.read().await.map(Arc::new);
            // After a failure no old reading passes for the present.
            *readings.last.lock() = read.as_ref().ok().cloned();
            read
        });
        async { reading.await.map_err(Error::caused_by) }
    }

    async fn read(&self) -> Result<Reading> {
        let (at, began, state) = (Utc::now(), Instant::now(), &self.state);
        let project = match &self.project {
            Some(project) => Some(project.as_listed(state).await?),
            None => None,
        };
        let (tables, tries) = tokio::try_join!(state.tables(), last_tries(state, project.as_ref()))?;
        let tables = tables.into_iter().map(series_of).collect();
        Ok(Reading { at, project, tries, tables, began, took: began.elapsed() })
    }
}

async fn last_tries(state: &State, project: Option<&Project>) -> Result<Vec<Option<Latest>>> {
    let Some(project) = project else { return Ok(Vec::new()) };
    let standings = stream::iter(0..project.tables.len()).map(|index| Standing::load(state, project, index));
    standings.buffered(READS_AT_ONCE).map_ok(|standing| standing.latest).try_collect().await
}
