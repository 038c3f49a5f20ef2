//! Keeping blocked rows in a table of their own. They are committed there before they are dropped from a write.
//!
//! Each commit has a load id for the write that it is for. A repeat of that write adds only the rows that those commits
//! lack, or that have been deleted since.

use std::sync::Arc;

use icegauge_common::definition::{Alteration, Definition, NewColumn};
use icegauge_common::encoding::fingerprint;
use icegauge_common::schema::{Field, Type};
use icegauge_common::{Context, Error, Result};
use icegauge_measure::failed_rows::RULE;
use icegauge_scan::plan::Plan;
use icegauge_scan::split::Split;
use icegauge_table::Selector;
use icegauge_write::{Change, Committer, Draft, Outcome, Target};

use super::gate::Blocked;
use super::tasks::{Positions, Rows, Source, chosen, paths};
use super::{MAIN, Writer, commit_change, load_ids};
use crate::bind::Bound;
use crate::compare::{Side, unpaired};
use crate::planning;
use crate::run::Run;
use crate::since::rewritten::by_path;

impl Writer<'_> {
    /// `write` tells the write from any other to the same table, and is the same for its repeats.
    pub(super) async fn quarantine(&self, from: &Target, blocked: &[Blocked], write: u128) -> Result<()> {
        let Some(name) = &self.request.quarantine else { return Ok(()) };
        // A table that is made by the write has another UUID at each attempt.
        let origin = format!("{:032x}", fingerprint(&(from.name(), write)));
        for blocked in blocked {
            self.keep_rows(self.quarantine_table(name, from).await?, blocked, &origin)
                .await
                .context(|| "--quarantine")?;
        }
        Ok(())
    }

    /// With every column that the table has, and `_rule`.
    async fn quarantine_table(&self, name: &str, from: &Target) -> Result<Target> {
        let own = from.table.metadata.current_schema().fields.iter().map(optional);
        let fields: Vec<Field> = own.chain([Field::optional(0, RULE, Type::String)]).collect();
        let table = async {
            let version = ("format-version".to_owned(), from.table.metadata.format_version.max(2).to_string());
            let definition = || Definition {
                columns: fields.iter().cloned().map(NewColumn::from).collect(),
                properties: [version].into(),
                ..Definition::default()
            };
            let table = self.target_or_new(name, definition).await?;
            if table.table.metadata.uuid == from.table.metadata.uuid {
                return Err(Error::new("it is the table that is written to"));
            }
            let columns = lacking(&fields, &table.table.metadata.current_schema().fields, &[]);
            if columns.is_empty() {
                return Ok(table);
            }
            let alteration = Alteration::AddColumns { columns, if_absent: true };
            commit_change(table, |draft| draft.alter(&alteration)).await?;
            self.target(name).await
        };
        table.await.context(|| "--quarantine")
    }

    async fn keep_rows(&self, mut table: Target, blocked: &Blocked, origin: &str) -> Result<()> {
        let mut committer = Committer::default();
        loop {
            let kept = self.kept_already(&table, blocked, origin).await?;
            let mut rows = Vec::new();
            for (rules, positions) in &blocked.by_rules {
                let rest = positions
                    .iter()
                    .map(|(path, rows)| (path.clone(), kept.get(path).map_or(rows.clone(), |kept| rows - kept)));
                let rest: Positions = rest.filter(|(_, rows)| !rows.is_empty()).collect();
                let from = Source::Splits(blocked.plan.clone(), chosen(&blocked.plan, &rest, false).await?);
                rows.push(Rows { from, constants: vec![(RULE.into(), Some(rules.clone()))] });
            }
            let files = self.write_rows(&table, rows, false).await?.files;
            let written: u64 = files.iter().map(|file| file.records).sum();
            if written + kept.values().map(|rows| rows.len()).sum::<u64>() != blocked.rows() {
                return Err(Error::new("not every row that breaks a rule could be read again"));
            }
            if files.is_empty() {
                return Ok(());
            }
            let change = Change { files, summary: load_ids::summary(Some(origin)), ..Change::default() };
            let (mut draft, id) = (Draft::new(&table), self.snapshot_id(uuid::Uuid::new_v4()));
            draft.add_snapshot(id, table.head(MAIN)?.map(|head| head.id), &change).await?;
            draft.move_branch(MAIN, id)?;
            load_ids::note(&mut draft, MAIN)?;
            match committer.commit(draft).await? {
                Outcome::Committed => return Ok(()),
                Outcome::Again(now) => table = *now,
            }
            committer.discard(&table.storage, paths(&change.files)).await;
        }
    }

    /// The blocked rows that earlier commits for the same write brought, and that are still there.
    async fn kept_already(&self, table: &Target, blocked: &Blocked, origin: &str) -> Result<Positions> {
        let (metadata, redaction) = (&table.table.metadata, self.redaction.lock().clone());
        let earlier = load_ids::find(metadata, MAIN, origin);
        let Some(latest) = earlier.first() else { return Ok(Positions::new()) };
        let now = planning::plan(self.open(&Draft::new(table), &Selector::Current)?, None, &redaction).await?;
        let mut rows = blocked.all();
        // Once one of them has expired, any equal row is taken for its own.
        let is_known = earlier.iter().all(|id| metadata.snapshot(*id).is_some());
        if let Some(latest) = metadata.snapshot(*latest).filter(|_| is_known) {
            let then = now.at(latest, None).await?;
            let mut splits = then.all_splits().await?.to_vec();
            splits.retain(|split| split.file.snapshot_id.is_some_and(|id| earlier.contains(&id)));
            rows = self.paired(blocked, rows, &then, splits).await?;
        }
        self.paired(blocked, rows, &now, now.all_splits().await?.to_vec()).await
    }

    /// Those of some blocked rows that an equal row in these splits of the quarantine pairs off.
    async fn paired(
        &self,
        blocked: &Blocked,
        mut all: Positions,
        plan: &Plan,
        splits: Vec<Split>,
    ) -> Result<Positions> {
        let redaction = self.redaction.lock().clone();
        let fields = blocked.plan.table.schema.fields.clone();
        let theirs = |field: &Field| {
            plan.table.schema.fields.iter().find(|it| it.name.eq_ignore_ascii_case(&field.name)).cloned()
        };
        let old = Side { fields: fields.iter().filter_map(theirs).collect(), plan: plan.clone(), splits };
        let new_splits = chosen(&blocked.plan, &all, false).await?;
        let new = Side { plan: blocked.plan.clone(), splits: new_splits.clone(), fields };
        let run = Arc::new(Run::new(self.request.clone(), self.now, blocked.plan.clone(), redaction, Bound::default()));
        let missing = unpaired(self.coordinator, &self.job.part(blocked.rows()), &run, old, new).await?;
        by_path(missing, &new_splits).into_iter().for_each(|(path, rows)| *all.entry(path).or_default() -= rows);
        Ok(all)
    }
}

fn optional(field: &Field) -> Field {
    let ty = match &field.ty {
        Type::Struct(members) => Type::Struct(members.iter().map(optional).collect()),
        Type::List(element) => Type::List(Box::new(optional(element))),
        Type::Map(entry) => Type::Map(Box::new([entry[0].clone(), optional(&entry[1])])),
        plain => plain.clone(),
    };
    Field { required: false, ty, ..field.clone() }
}

/// The fields, at any depth, that are not among the known ones.
fn lacking(fields: &[Field], known: &[Field], parent: &[String]) -> Vec<NewColumn> {
    let of_field = |field: &Field| match known.iter().find(|known| known.name.eq_ignore_ascii_case(&field.name)) {
        Some(known) => {
            lacking(field.ty.children(), known.ty.children(), &[parent, std::slice::from_ref(&known.name)].concat())
        }
        None => vec![NewColumn { parent: parent.to_vec(), ..field.clone().into() }],
    };
    fields.iter().flat_map(of_field).collect()
}
