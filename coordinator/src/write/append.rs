//! Adding rows to a branch, in one commit or not at all.

use icegauge_common::Result;
use icegauge_common::encoding::fingerprint;
use icegauge_common::report::{Report, Status};
use icegauge_common::words::counted;
use icegauge_common::writing::Written;
use icegauge_write::{Change, Committer, Draft, NewFile, Outcome, Target};

use super::gate::{Hearing, Verdict};
use super::tasks::{Rows, Source, chosen, paths};
use super::{Writer, load_ids, summed};

/// The files of an append, and what has been tried with them.
struct Attempts<'a> {
    load_id: Option<&'a str>,
    snapshot_id: i64,
    /// Tells it from other loads, for its quarantine.
    identity: u128,
    files: Vec<NewFile>,
    /// Those that held blocked rows, and were written again without them.
    spare: Vec<NewFile>,
    committer: Committer,
    hearing: Hearing,
}

enum End {
    Committed,
    /// There was no row, or none was left.
    Empty,
    Stopped,
    /// Another process has made the load with this id, in this snapshot.
    Repeat(i64),
    /// An earlier attempt at this job got through.
    Found,
}

impl Writer<'_> {
    pub(super) async fn append(&self, mut target: Target, rows: Vec<Rows>, load_id: Option<&str>) -> Result<Report> {
        self.read_rules(&target)?;
        let mut attempts = Attempts {
            load_id,
            snapshot_id: self.snapshot_id(("append", target.name())),
            identity: 0,
            files: Vec::new(),
            spare: Vec::new(),
            committer: Committer::default(),
            hearing: Hearing::default(),
        };
        let end = match self.made_already(&target, &attempts)? {
            Some(end) => Ok(end),
            None => {
                let wants_digest = self.request.quarantine.is_some() && load_id.is_none();
                let written = self.write_rows(&target, rows, wants_digest).await?;
                (attempts.identity, attempts.files) =
                    (fingerprint(&(self.branch(), load_id, written.digest)), written.files);
                self.commit_rows(&mut target, &mut attempts).await
            }
        };
        let Attempts { files, spare, committer, hearing, snapshot_id, .. } = attempts;
        let unused = if matches!(end, Ok(End::Committed | End::Found)) { &[][..] } else { &files };
        committer.discard(&target.storage, paths(spare.iter().chain(unused))).await;

        let (end, name, blocked) = (end?, target.name(), hearing.rows_blocked());
        let rows_added = match end {
            End::Committed => files.iter().map(|file| file.records).sum(),
            End::Found => target.table.metadata.snapshot(snapshot_id).map_or(0, |own| summed(own, "added-records")),
            End::Empty | End::Stopped | End::Repeat(_) => 0,
        };
        let is_made = matches!(end, End::Committed | End::Found);
        let rows_quarantined = if matches!(end, End::Stopped | End::Repeat(_)) { 0 } else { blocked };
        let summary = match end {
            End::Committed | End::Found => {
                let made = if target.is_born { "" } else { "the new table " };
                format!(
                    "Added {} to {made}{name}{}, as snapshot {snapshot_id}.",
                    counted(rows_added, "row"),
                    self.on_branch()
                )
            }
            End::Empty => format!("There was no row to add to {name}."),
            End::Stopped => format!("Nothing was committed to {name}."),
            End::Repeat(made) => format!("{name} has this load already, from snapshot {made}. Nothing was added."),
        };
        let snapshot_id = is_made.then(|| snapshot_id.to_string());
        let written = Written { snapshot_id, rows_added, rows_quarantined, summary, ..Written::default() };
        Ok(self.report_gated(&target, hearing, written, matches!(end, End::Stopped)).await)
    }

    fn made_already(&self, target: &Target, attempts: &Attempts) -> Result<Option<End>> {
        target.head(self.branch())?;
        if target.table.metadata.snapshot(attempts.snapshot_id).is_some() {
            return Ok(Some(End::Found));
        }
        Ok(self.earlier_load(target, attempts.load_id).map(End::Repeat))
    }

    /// The snapshot that brought the rows of a load with this id.
    pub(super) fn earlier_load(&self, target: &Target, id: Option<&str>) -> Option<i64> {
        load_ids::find(&target.table.metadata, self.branch(), id?).first().copied()
    }

    async fn commit_rows(&self, target: &mut Target, attempts: &mut Attempts<'_>) -> Result<End> {
        let (branch, id, mut quarantined) = (self.branch(), attempts.snapshot_id, 0);
        loop {
            let parent = target.head(branch)?.map(|head| head.id);
            let summary = load_ids::summary(attempts.load_id);
            let mut draft = Draft::new(target);
            let verdict = async {
                draft
                    .add_snapshot(id, parent, &Change { files: attempts.files.clone(), summary, ..Change::default() })
                    .await?;
                draft.move_branch(branch, id)?;
                attempts.load_id.iter().try_for_each(|_| load_ids::note(&mut draft, branch))?;
                let verdict = self.judge(&draft, branch, parent, &mut attempts.hearing).await?;
                if let Verdict::Passed = verdict {
                    self.quarantine(target, &attempts.hearing.blocked[quarantined..], attempts.identity).await?;
                    quarantined = attempts.hearing.blocked.len();
                }
                Result::<_>::Ok(verdict)
            };
            let verdict = verdict.await;
            if matches!(verdict, Ok(Verdict::Passed)) && (!attempts.files.is_empty() || !target.is_born) {
                let Outcome::Again(now) = attempts.committer.commit(draft).await? else { return Ok(End::Committed) };
                *target = *now;
                match self.made_already(target, attempts)? {
                    Some(end) => return Ok(end),
                    None => continue,
                }
            }
            attempts.committer.abandon(draft).await;
            let blocked = match verdict? {
                Verdict::Passed => return Ok(End::Empty),
                Verdict::Stopped => return Ok(End::Stopped),
                Verdict::Blocked(blocked) => blocked,
            };
            let positions = blocked.all();
            let rest = Source::Splits(blocked.plan.clone(), chosen(&blocked.plan, &positions, true).await?);
            let rest = self.write_rows(target, vec![rest.into()], false).await?.files;
            attempts.spare.extend(attempts.files.extract_if(.., |file| positions.contains_key(&file.path)));
            attempts.files.extend(rest);
            attempts.hearing.blocked.push(blocked);
        }
    }

    pub(super) fn on_branch(&self) -> String {
        self.request.scope().reference.map(|branch| format!(" on the branch {branch}")).unwrap_or_default()
    }

    /// A write that went through has passed, though the scan that it reports found rows to quarantine.
    pub(super) async fn report_gated(
        &self,
        target: &Target,
        hearing: Hearing,
        mut written: Written,
        is_stopped: bool,
    ) -> Report {
        if let Some(table) = self.request.quarantine.as_ref().filter(|_| written.rows_quarantined > 0) {
            written.summary += &format!(" Quarantined {} in {table}.", counted(written.rows_quarantined, "row"));
        }
        let report = self.report(Some(target), self.close_hearing(hearing).await, written);
        if is_stopped { report } else { Report { status: Status::Passed, ..report } }
    }
}
