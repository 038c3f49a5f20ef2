//! A coordinator's maintenance of a project's tables. It does only what a table's health gives cause for, one table at a
//! time, and starts only while no other job runs.

use std::time::Duration;

use icegauge_cluster::jobs::Registry;
use icegauge_cluster::tokens::Caller;
use icegauge_common::maintenance::{Maintenance, Step, StepStatus};
use icegauge_common::request::Request;
use icegauge_common::writing::Write;
use icegauge_common::yaml::Node;
use icegauge_common::{Context, Result};
use tokio::sync::Mutex;

use crate::project::{Table, period, word};
use crate::watch::{OWNER, run_job};

const EVERY: Duration = Duration::from_secs(3600);
/// On a cluster that is never idle, it waits no longer than this.
const PATIENCE: Duration = Duration::from_secs(600);
const PAUSE: Duration = Duration::from_millis(500);

static TURN: Mutex<()> = Mutex::const_new(());

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Upkeep {
    every: Duration,
    only: Vec<Step>,
}

impl Upkeep {
    /// From `true`, `false` or `{every, only}`.
    pub(crate) fn read(node: &Node) -> Result<Option<Self>> {
        if let Ok(is_on) = node.flag() {
            return Ok(is_on.then_some(Self { every: EVERY, only: Vec::new() }));
        }
        node.only(&["every", "only"])?;
        let steps = |list: &Node| list.items().iter().map(|item| word(item)?.parse()).collect::<Result<Vec<Step>>>();
        let only = node.optional("only", steps)?;
        only.as_ref().is_none_or(|only| !only.is_empty()).then_some(()).context(|| "`only` names no step")?;
        Ok(Some(Self { every: node.optional("every", period)?.unwrap_or(EVERY), only: only.unwrap_or_default() }))
    }
}

/// Never returns.
pub(crate) async fn keep_up(jobs: &Registry, table: &Table, poll: Duration) {
    let Some(Upkeep { every, only }) = table.upkeep.clone() else { return std::future::pending().await };
    let Request { table: name, base, .. } = table.request.clone();
    let write = Some(Write::Maintain(Maintenance { apply: true, only, if_worth_it: true }));
    // Its rules may redact any column.
    let request = Request { table: name, base, write, no_values: true, ..Request::default() };
    tokio::time::sleep(every.min(poll)).await;
    loop {
        let turn = TURN.lock().await;
        let is_busy = || jobs.list(&Caller::trusted(OWNER)).iter().any(|job| job.describe().ended_at.is_none());
        let idle = async {
            while is_busy() {
                tokio::time::sleep(PAUSE).await;
            }
        };
        tokio::time::timeout(PATIENCE, idle).await.ok();
        match run_job(jobs, uuid::Uuid::new_v4().as_u128(), request.clone()).await {
            Ok(report) => report.maintained.unwrap_or_default().steps.iter().for_each(|it| match it.outcome.status {
                StepStatus::Done => tracing::info!(step = it.step.name(), "{}", it.outcome.summary),
                StepStatus::Error => tracing::warn!(step = it.step.name(), "{}", it.outcome.summary),
                StepStatus::NothingToDo | StepStatus::Planned | StepStatus::Skipped => {}
            }),
            Err(error) => tracing::warn!(%error, "the table could not be maintained"),
        }
        drop(turn);
        tokio::time::sleep(every).await;
    }
}
