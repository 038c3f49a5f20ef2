//! `publish`: bringing what a branch adds to `main`. What is published is what was judged, wherever the branch goes meanwhile.

use std::collections::HashSet;

use icegauge_common::encoding::fingerprint;
use icegauge_common::report::Report;
use icegauge_common::words::counted;
use icegauge_common::writing::Written;
use icegauge_common::{Context, Error, Result, near_match};
use icegauge_table::branches;
use icegauge_table::metadata::Snapshot;
use icegauge_write::{Change, Committer, Draft, NewFile, Outcome, Target};

use super::delete::require_deletes;
use super::gate::{Hearing, Verdict};
use super::tasks::{chosen, paths};
use super::{MAIN, Writer, load_ids, summed};

/// Names the snapshot whose whole line a replay has brought.
const PUBLISHED: &str = "icegauge.published";
/// Names the one snapshot that Iceberg's cherry-pick has brought.
const PICKED: &str = "source-snapshot-id";
/// Among a job's pins. No table has this name.
const PIN: &str = "--ref";

/// How the branch's commits get to `main`.
struct Route<'a> {
    /// Those that it lacks, newest first.
    commits: Vec<&'a Snapshot>,
    /// Whether `main` has gone its own way, so that they must be made again.
    is_replay: bool,
}

/// One attempt, up to its commit.
struct Attempt<'a> {
    draft: Draft<'a>,
    /// What `main` will be at.
    tip: i64,
    /// Those that the branch adds, blocked or not.
    rows: u64,
    deletes: Vec<NewFile>,
    hearing: Hearing,
}

impl Writer<'_> {
    pub(super) async fn publish(&self) -> Result<Report> {
        let branch =
            self.request.scope().reference.context(|| "name the branch to publish with --ref; it cannot be main")?;
        let mut target = self.target(&self.request.table).await?;
        self.read_rules(&target)?;
        let (head, mut committer) = (self.pinned_head(&target, &branch)?, Committer::default());
        loop {
            let (route, name) = (route(&target, head).context(|| format!("the branch `{branch}`"))?, target.name());
            let Some(oldest) = route.commits.last() else {
                return Ok(self.told(&target, format!("`main` of {name} has all that `{branch}` has.")));
            };
            let mut attempt = Attempt {
                draft: Draft::new(&target),
                tip: head,
                rows: 0,
                deletes: Vec::new(),
                hearing: Hearing::default(),
            };
            let passed = async {
                let passed = self.prepare(&mut attempt, &route, &branch).await?;
                if passed {
                    self.quarantine(&target, &attempt.hearing.blocked, fingerprint(&oldest.id)).await?;
                }
                Result::<_>::Ok(passed)
            };
            let passed = passed.await;
            let Attempt { draft, tip, rows, deletes, hearing } = attempt;
            let outcome = match passed {
                Ok(true) => Ok(Some(committer.commit(draft).await?)),
                unpassed => {
                    committer.abandon(draft).await;
                    unpassed.map(|_| None)
                }
            };
            if let Ok(Some(Outcome::Committed)) = outcome {
                let rows_quarantined = hearing.rows_blocked();
                let rows_added = rows.saturating_sub(rows_quarantined);
                let summary =
                    format!("Published {} of `{branch}` to {name}, as snapshot {tip}.", counted(rows_added, "row"));
                let written = Written {
                    snapshot_id: Some(tip.to_string()),
                    rows_added,
                    rows_quarantined,
                    summary,
                    ..Written::default()
                };
                return Ok(self.report_gated(&target, hearing, written, false).await);
            }
            committer.discard(&target.storage, paths(&deletes)).await;
            let Some(Outcome::Again(now)) = outcome? else {
                let written = Written { summary: format!("Nothing was published to {name}."), ..Written::default() };
                return Ok(self.report_gated(&target, hearing, written, true).await);
            };
            target = *now;
        }
    }

    fn pinned_head(&self, target: &Target, branch: &str) -> Result<i64> {
        if let Some(pinned) = self.job.pins().get(PIN).and_then(|id| id.parse().ok()) {
            return Ok(pinned);
        }
        let refs = &target.table.metadata.refs;
        let missing = || format!("{} has no branch `{branch}`{}", target.name(), near_match(branch, refs.keys()));
        let head = refs.get(branch).context(missing)?.snapshot_id;
        self.job.pin([(PIN.to_owned(), head.to_string())].into());
        Ok(head)
    }

    /// Drafts the new `main`, without the rows that block it, and says whether that passes.
    async fn prepare(&self, attempt: &mut Attempt<'_>, route: &Route<'_>, branch: &str) -> Result<bool> {
        let Attempt { draft, tip, rows, deletes, hearing } = attempt;
        let (target, head) = (draft.target(), *tip);
        let main = target.head(MAIN)?.map(|main| main.id);
        if route.is_replay {
            let replayed = Some((head, route.commits.iter().map(|commit| commit.id).collect()));
            let origin = [PUBLISHED, PICKED].map(|key| (key.to_owned(), head.to_string()));
            let summary = origin.into_iter().chain(load_ids::summary_of_all(&route.commits)).collect();
            *tip = self.snapshot_id("replay");
            draft.add_snapshot(*tip, main, &Change { replayed, summary, ..Change::default() }).await?;
        }
        loop {
            draft.move_branch(MAIN, *tip)?;
            let blocked = match self.judge(draft, MAIN, main, hearing).await? {
                Verdict::Passed => break,
                Verdict::Stopped => return Ok(false),
                Verdict::Blocked(blocked) => blocked,
            };
            require_deletes(target)?;
            let files =
                self.write_deletes(target, &blocked.plan, chosen(&blocked.plan, &blocked.all(), false).await?).await?;
            deletes.extend(files.iter().cloned());
            let parent = std::mem::replace(tip, self.snapshot_id(("quarantine", hearing.blocked.len())));
            draft.add_snapshot(*tip, Some(parent), &Change { files, ..Change::default() }).await?;
            hearing.blocked.push(blocked);
        }
        // The branch follows, so that any engine's next commits to it are again straight ahead of `main`.
        let is_unmoved = target.table.metadata.refs.get(branch).is_some_and(|it| it.snapshot_id == head && !it.is_tag);
        if *tip != head && is_unmoved {
            draft.move_branch(branch, *tip)?;
        }
        if is_unmoved {
            let mut published = target.table.metadata.published_branches();
            published.insert(branch.to_owned(), *tip);
            draft.set_property(branches::PUBLISHED, serde_json::to_string(&published)?)?;
        }
        *rows = match hearing.rows_judged() {
            Some(judged) => judged,
            None if route.commits.iter().all(|commit| is_append(commit)) => {
                route.commits.iter().map(|commit| summed(commit, "added-records")).sum()
            }
            None => self.count_new_rows(draft, MAIN, main).await?,
        };
        load_ids::note(draft, MAIN).map(|()| true)
    }
}

fn route(target: &Target, head: i64) -> Result<Route<'_>> {
    let (metadata, main) = (&target.table.metadata, target.head(MAIN)?);
    let head = metadata.snapshot(head).context(|| "its snapshot has expired")?;
    let on_main: Vec<&Snapshot> = main.into_iter().flat_map(|main| metadata.ancestry(main)).collect();
    let named =
        |key: &str| -> HashSet<i64> { on_main.iter().filter_map(|it| it.summary.get(key)?.parse().ok()).collect() };
    let (mut reached, picked) = (named(PUBLISHED), named(PICKED));
    reached.extend(on_main.iter().map(|commit| commit.id));
    let mut commits: Vec<&Snapshot> =
        metadata.ancestry(head).take_while(|commit| !reached.contains(&commit.id)).collect();
    let Some(start) = commits.last().map(|oldest| oldest.parent_id) else {
        return Ok(Route { commits, is_replay: false });
    };
    if main.is_none() || start == main.map(|main| main.id) {
        return Ok(Route { commits, is_replay: false });
    }
    // Both lines must be whole back to where they part, or what was published before would not be known.
    let is_whole = match start {
        Some(start) => reached.contains(&start) || on_main.last().is_some_and(|oldest| oldest.parent_id == Some(start)),
        None => [&commits, &on_main].iter().all(|line| line.last().is_some_and(|oldest| is_first(oldest))),
    };
    if !is_whole {
        return Err(Error::new("the snapshots at which it parts from main have expired, so what it adds is not known"));
    }
    commits.retain(|commit| !picked.contains(&commit.id));
    let commits = load_ids::without_repeats(metadata, commits)?;
    match commits.iter().find(|commit| !is_append(commit)) {
        Some(other) => Err(Error::new(format!(
            "main has moved on, and snapshot {} is no append, so it cannot be made again there; \
             ALTER TABLE … DROP BRANCH lets the branch start anew",
            other.id
        ))),
        None => Ok(Route { commits, is_replay: true }),
    }
}

fn is_append(commit: &Snapshot) -> bool {
    commit.operation() == Some("append")
}

/// Whether it was made on an empty table. A snapshot whose parent has expired may name none either.
fn is_first(snapshot: &Snapshot) -> bool {
    let total = snapshot.summary.get("total-data-files").and_then(|total| total.parse().ok());
    snapshot.parent_id.is_none() && total == Some(summed(snapshot, "added-data-files"))
}
