//! The snapshot that `--since` means, and the rows that arrived after it.

pub(crate) mod rewritten;

use std::collections::{HashMap, HashSet};

use icegauge_common::history::{RunSummary, short_hash};
use icegauge_common::report::{Scope, Severity, Status};
use icegauge_common::request::Request;
use icegauge_common::{Context, Error, Result, near_match};
use icegauge_scan::plan::{Opened, Plan};

use crate::bind::Bound;
use crate::run::Run;
use crate::state::{State, table_key};
use crate::{Coordinator, Job};

const LAST_PASSED: &str = "last-passed";
/// Among a job's pins. No table has this name.
const PIN: &str = "--since";

pub(crate) fn is_last_passed(scope: &Scope) -> bool {
    scope.since.as_deref().map(str::trim) == Some(LAST_PASSED)
}

/// What a run that passes vouches for: hashes of its filter, and of each rule that could have failed it.
pub(crate) fn demands(request: &Request, bound: &Bound) -> Vec<String> {
    let gates = bound.rules.iter().filter(|bound| bound.rule.severity == Severity::Error);
    [short_hash(&request.filter)].into_iter().chain(gates.map(|bound| short_hash(&bound.demand))).collect()
}

/// `None` if every row is to be judged.
pub(crate) async fn snapshot(
    state: Option<&State>,
    job: &Job,
    request: &Request,
    bound: &Bound,
    table: &Opened,
) -> Result<Option<i64>> {
    if request.since.is_some() {
        table.table.require_commits("--since")?;
    }
    match request.since.as_deref().map(str::trim) {
        None => Ok(None),
        Some(LAST_PASSED) => {
            // The history moves on, and a job that is resumed must judge the rows that it began with.
            if let Some(pinned) = job.pins().get(PIN) {
                return Ok(pinned.parse().ok());
            }
            let state = state.context(|| "--since last-passed needs the history of runs; give --state")?;
            let snapshot = last_passed(state, job, request, &demands(request, bound), table).await?;
            job.pin([(PIN.to_owned(), snapshot.map(|id| id.to_string()).unwrap_or_default())].into());
            Ok(snapshot)
        }
        Some(text) => text.parse().or_else(|_| fork(text, table)).map(Some),
    }
}

/// The rows of the run's snapshot that arrived after another, or all of them.
pub(crate) async fn rows_after(coordinator: &Coordinator, job: &Job, run: &Run, snapshot: Option<i64>) -> Result<Plan> {
    let plan = run.plan.whole().since(snapshot).await?;
    let new_rows = async {
        match plan.rewritten().await? {
            Some(files) if !run.request.dry_run => rewritten::new_rows(coordinator, job, run, files).await,
            _ => Ok(HashMap::new()),
        }
    };
    let new_rows = new_rows.await.context(|| "--since cannot compare the files that were rewritten")?;
    plan.with_new_rows(new_rows)
}

/// The snapshot of the last run after which no row of this lineage was left unjudged. So a run counts only if it
/// demanded all that this one does: a bare scan always passes, and must not vouch for any row.
async fn last_passed(
    state: &State,
    job: &Job,
    request: &Request,
    demands: &[String],
    table: &Opened,
) -> Result<Option<i64>> {
    let metadata = &table.table.metadata;
    let folder = table.table.resolver.root();
    let lineage: Vec<_> = table.snapshot.iter().flat_map(|head| metadata.ancestry(head)).collect();
    let start = lineage.last().map(|oldest| oldest.timestamp_ms);
    let lineage: HashSet<i64> = lineage.iter().map(|commit| commit.id).collect();
    let snapshot = |run: &RunSummary| run.table.snapshot_id.as_ref()?.parse::<i64>().ok();
    let is_ancestor = |run: &RunSummary| snapshot(run).is_some_and(|id| lineage.contains(&id));
    let is_cut_off = |run: &RunSummary| {
        run.table.committed_at.zip(start).is_some_and(|(committed, start)| committed.timestamp_millis() < start)
    };
    let reference = request.scope().reference;
    // A job may have been recorded, and then resumed before its pins were stored.
    let own_id = job.run_id();
    let demanded_all = |run: &RunSummary| {
        let met: HashSet<&String> = run.demands.iter().collect();
        demands.iter().all(|demand| met.contains(demand))
    };
    let counts = |run: &RunSummary| {
        run.status == Status::Passed
            && run.table.uuid == metadata.uuid
            && Some(&run.id) != own_id.as_ref()
            && (run.scope.since.is_none() || is_last_passed(&run.scope))
            && demanded_all(run)
    };
    // Nearly always the last one serves, and the rest of the history need not be read.
    // Last come the runs behind expired history: such a snapshot is returned, and then refused with that cause.
    for (most, in_lineage) in [(1, true), (usize::MAX, true), (usize::MAX, false)] {
        let is_in_reach = |run: &RunSummary| {
            if in_lineage { is_ancestor(run) } else { is_cut_off(run) && run.scope.reference == reference }
        };
        for run in state.latest_runs(folder, most, |run| counts(run) && is_in_reach(run)).await?.iter().rev() {
            match state.run(&table_key(folder), &run.id).await {
                // A run whose file is damaged vouches for nothing.
                Err(error) if error.is_not_found() => {}
                found => return found.map(|_| snapshot(run)),
            }
        }
    }
    Ok(None)
}

/// The newest snapshot that a branch or tag shares with the one that is scanned.
fn fork(name: &str, table: &Opened) -> Result<i64> {
    let metadata = &table.table.metadata;
    let Some(named) = metadata.refs.get(name).and_then(|reference| metadata.snapshot(reference.snapshot_id)) else {
        let hint = near_match(name, metadata.refs.keys().map(String::as_str).chain([LAST_PASSED]));
        return Err(Error::new(format!("--since: `{name}` is no snapshot id, branch, tag or `last-passed`{hint}")));
    };
    let theirs: HashSet<i64> = metadata.ancestry(named).map(|commit| commit.id).collect();
    let mut ours = table.snapshot.iter().flat_map(|head| metadata.ancestry(head)).map(|commit| commit.id);
    ours.find(|id| theirs.contains(id)).context(|| {
        format!("--since: `{name}` shares no unexpired snapshot with the one that is scanned; scan without --since")
    })
}
