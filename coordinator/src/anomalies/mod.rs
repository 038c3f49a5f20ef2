//! What an `anomaly` rule watches, and what it finds once the one pass is over.

mod commits;
mod segments;

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use chrono::{DateTime, Utc};
use futures::FutureExt;
use futures::future::BoxFuture;
use icegauge_anomaly::{Periodic, Periods, Table, WatchedColumn};
use icegauge_common::anomalies::Anomalies;
use icegauge_common::request::Request;
use icegauge_common::value::parse_instant;
use icegauge_common::{Error, ErrorKind, Result};
use icegauge_measure::measurement::{Kind, Measurements};
use icegauge_measure::partial::State;

use crate::bind::{Bound, Need};
use crate::run::Run;
use crate::state::reuse::Reuse;
use crate::{Coordinator, Job, execute};

/// A bound `anomaly` rule.
pub(crate) struct Watched {
    /// The indices of its measurements, if they are part of the one pass.
    pub measurements: Vec<usize>,
    /// Whether its `where` reads a redacted column. Of such a column itself it only counts nulls and blanks.
    pub reads_redacted: bool,
    /// That of the rows, and then one for each column.
    pub own: Measurements,
    pub periodic: Periodic,
    /// The rule's `where`.
    pub filter: Option<String>,
    pub last: usize,
    pub found: OnceLock<Result<Anomalies>>,
}

/// What the steps of one rule share.
#[derive(Clone, Copy)]
struct Watch<'a> {
    coordinator: &'a Coordinator,
    job: &'a Job,
    run: &'a Arc<Run>,
    reuse: Option<&'a Reuse>,
    watched: &'a Watched,
}

/// Call it after the one pass. A rule that cannot be judged is that rule's error.
pub(crate) async fn settle(coordinator: &Coordinator, job: &Job, run: &Arc<Run>, reuse: Option<&Reuse>) -> Result<()> {
    for rule in &run.bound.rules {
        let Need::Anomalies(watched) = &rule.need else { continue };
        match (Watch { coordinator, job, run, reuse, watched }).find().await {
            Err(error) if error.kind == ErrorKind::Transient => return Err(error),
            found => drop(watched.found.set(found)),
        }
    }
    Ok(())
}

impl<'a> Watch<'a> {
    async fn find(self) -> Result<Anomalies> {
        let (measured, indices) = if self.watched.measurements.is_empty() {
            (self.measure_whole_table().await?, (0..self.watched.own.len()).collect())
        } else {
            (self.run.clone(), self.watched.measurements.clone())
        };
        let opened = &self.run.plan.table;
        let mut commits = commits::of(opened);
        let lost = {
            let totals = measured.totals.lock();
            self.loads_to_recount(&commits, periods(&totals.partial.states[indices[0]])?)
        };
        let recounts = self.recount(&lost).await?;
        for commit in &mut commits {
            commit.is_recounted = recounts.iter().any(|(id, _)| *id == commit.id);
        }

        let mut found = {
            let totals = measured.totals.lock();
            let state = |(own, index): (usize, &usize)| {
                let mut state = Cow::Borrowed(periods(&totals.partial.states[*index])?);
                for (commit, recount) in &recounts {
                    state.to_mut().replace(*commit, periods(&recount.states[own])?);
                }
                Ok(state)
            };
            let states: Vec<Cow<Periods>> = indices.iter().enumerate().map(state).collect::<Result<_>>()?;
            let columns = self.watched.own.iter().zip(&states).skip(1).map(|(measurement, periods)| WatchedColumn {
                name: measurement.columns[0].column().name(),
                ty: measurement.columns[0].ty(),
                counts_only: matches!(&measurement.kind, Kind::Periods(periodic) if periodic.counts_only),
                periods,
            });
            let then = self.time_travelled_to();
            icegauge_anomaly::watch(&Table {
                periodic: &self.watched.periodic,
                last: self.watched.last,
                now: then.unwrap_or(self.run.now),
                is_live: then.is_none(),
                is_filtered: self.run.request.filter.is_some() || self.watched.own[0].filter.is_some(),
                is_empty: totals.partial.facts.total_rows() == 0,
                commits,
                uncommitted_changes: commits::uncommitted_changes(opened),
                updated_at: commits::time(opened.table.metadata.last_updated_ms),
                rows: &states[0],
                columns: columns.collect(),
            })
        };
        self.add_segments(&mut found).await?;
        Ok(found)
    }

    /// A table as it once was is judged by the clock of that time.
    fn time_travelled_to(self) -> Option<DateTime<Utc>> {
        let (request, opened) = (&self.run.request, &self.run.plan.table);
        let reference = request.reference.as_ref().and_then(|name| opened.table.metadata.refs.get(name));
        let is_pinned = request.snapshot.is_some() || reference.is_some_and(|reference| reference.is_tag);
        let committed = opened.snapshot.as_ref().and_then(|it| DateTime::from_timestamp_millis(it.timestamp_ms));
        let as_of = request.as_of.as_deref().and_then(parse_instant);
        as_of.or(committed.filter(|_| is_pinned)).map(|then| then.min(self.run.now))
    }

    /// A scan within the scan, with stored partials of its own. It is boxed, since a scan ends by calling this module.
    fn measure_whole_table(self) -> BoxFuture<'a, Result<Arc<Run>>> {
        let Self { coordinator, job, run, watched, .. } = self;
        let request =
            Request { since: None, failed_rows: false, object: Some("anomaly".into()), ..run.request.clone() };
        let rule_names = vec![Vec::new(); watched.own.len()];
        let bound = Bound { measurements: watched.own.clone(), rule_names, ..Bound::default() };
        let whole = Arc::new(Run::new(request, run.now, run.plan.whole(), run.redaction.clone(), bound));
        async move {
            let before = job.live.lock().rows_expected;
            execute::scan(coordinator, job, &whole).await?;
            job.live.lock().rows_expected += before;
            run.totals.lock().count_work_of(&whole.totals.lock());
            Ok(whole)
        }
        .boxed()
    }
}

fn periods(state: &State) -> Result<&Periods> {
    match state {
        State::Periods(periods) => Ok(periods),
        State::Failed(message) => Err(Error::new(message)),
        State::Profile(_) | State::Tally(_) => Err(Error::new("its rows were not measured by period")),
    }
}
