//! `diff --rows`, from its request to its report.

use std::sync::Arc;

use arrow::array::RecordBatch;
use chrono::{DateTime, Utc};
use futures::future::try_join_all;
use icegauge_checks::RuleSet;
use icegauge_common::changes::{Changes, ColumnChange, Comparison};
use icegauge_common::report::{REPORT_VERSION, Report, Status, Work};
use icegauge_common::request::Request;
use icegauge_common::schema::{ColumnName, Schema};
use icegauge_common::value::parse_instant;
use icegauge_common::{Context, Error, Result};
use icegauge_measure::compare::{Layout, NEW, OLD};
use icegauge_scan::plan::{Opened, Plan};
use icegauge_table::Selector;

use super::columns::{Wishes, Written};
use super::search::{Differences, Sides};
use super::tasks::Tasks;
use crate::bind::{self, Bound, Redaction};
use crate::run::{Reason, Run};
use crate::spool::SpoolWriter;
use crate::{Coordinator, Job, judge, planning, redact};

/// The rows that differ go to the job's spools, if the request asks for them.
pub(crate) async fn run(coordinator: &Coordinator, job: &Job, request: &Request, now: DateTime<Utc>) -> Result<Report> {
    let comparison = request.compare.as_ref().context(|| "the request is for no comparison")?;
    let tables = open(coordinator, job, request, comparison).await?;
    let redaction = redaction(request, &tables)?;
    let report = async {
        let sides = sides(request, comparison, tables, &redaction, now).await?;
        let run = Run::new(request.clone(), now, sides.plans[NEW].clone(), redaction.clone(), Bound::default());
        let run = Arc::new(run);
        job.live.lock().run = Some(run.clone());
        let job = &job.part(sides.plans.iter().map(Plan::rows_expected).fold(0, u64::saturating_add));
        report(&sides, Tasks { coordinator, job, run: &run }).await
    };
    report.await.map_err(|error| redact::error(request, &redaction, error))
}

impl Coordinator {
    /// A table at a snapshot's id, a branch, a tag or a time. A tag may be named like an id or a date, and comes first.
    pub(crate) async fn open_at(
        &self,
        name: &str,
        base: &str,
        at: Option<&str>,
        read_as: Option<&Schema>,
        request: &Request,
        job: &Job,
    ) -> Result<Opened> {
        let mut selector = Selector::Current;
        if let Some(at) = at.map(str::trim) {
            selector = Selector::Reference(at.to_owned());
            if let Some(other) = at.parse().ok().map(Selector::Snapshot).or(parse_instant(at).map(Selector::AsOf)) {
                let current = self.open(name, base, &Selector::Current, read_as, request, job).await?;
                selector = if current.table.metadata.refs.contains_key(at) { selector } else { other };
            }
        }
        self.open(name, base, &selector, read_as, request, job).await
    }
}

async fn open(coordinator: &Coordinator, job: &Job, request: &Request, comparison: &Comparison) -> Result<[Opened; 2]> {
    let Request { table, base, snapshot, reference, as_of, .. } = request;
    let mut new = match comparison.to.as_deref() {
        None => coordinator.open_requested(request, job).await?,
        Some(_) if snapshot.is_some() || reference.is_some() || as_of.is_some() => {
            return Err(Error::new("give only one of --to, --snapshot, --ref and --as-of"));
        }
        to => coordinator.open_at(table, base, to, None, request, job).await?,
    };
    let from = match (&comparison.from, &comparison.table) {
        (None, None) => Some(parent(&new)?.to_string()),
        (from, _) => from.clone(),
    };
    // Files of text take their types from the other side.
    let read_as = Some(&new.schema).filter(|_| !new.has_inferred_types());
    let old_table = comparison.table.as_ref().unwrap_or(table);
    let old = coordinator.open_at(old_table, base, from.as_deref(), read_as, request, job).await?;
    if new.has_inferred_types() {
        new = coordinator.open_at(table, base, None, Some(&old.schema), request, job).await?;
    }
    Ok([old, new])
}

/// That of the new side. It knows by name the columns that only the old side has.
fn redaction(request: &Request, [old, new]: &[Opened; 2]) -> Result<Redaction> {
    let (mut redact, mut rules) = (Vec::new(), RuleSet::default());
    for name in &request.redact {
        match [old, new].map(|table| table.schema.find(&ColumnName::Text(name.clone()))) {
            [Ok(column), Err(_)] => rules.redact_elsewhere.push(column.0[0].name.clone()),
            _ => redact.push(name.clone()),
        }
    }
    let redaction = Redaction::new(&Request { redact, ..request.clone() }, &rules, new)?;
    redaction.hide_folders(redaction.in_other(&old.schema).hidden_folders(&old.table.metadata).into_iter());
    Ok(redaction)
}

fn parent(table: &Opened) -> Result<i64> {
    let parent = table.snapshot.as_ref().and_then(|snapshot| table.table.metadata.snapshot(snapshot.parent_id?));
    let missing = || format!("{} has no earlier snapshot to compare with; give --from, or a second table", table.name);
    parent.map(|parent| parent.id).context(missing)
}

async fn sides(
    request: &Request,
    comparison: &Comparison,
    tables: [Opened; 2],
    redaction: &Redaction,
    now: DateTime<Utc>,
) -> Result<Sides> {
    let is_one_table = Sides::are_one_table(tables.each_ref());
    let bind = |table: &Opened| {
        let filter = request.filter.as_ref().map(|sql| bind::condition(sql, &table.schema, now));
        filter
            .transpose()
            .context(|| if is_one_table { "--where".into() } else { format!("--where, in {}", table.name) })
    };
    // One table's files can be read by the other snapshot's fields, as after a rename.
    let (old_filter, new_filter) = match tables.each_ref().map(bind) {
        [Ok(filter), Err(_)] | [Err(_), Ok(filter)] if is_one_table => (filter.clone(), filter),
        [old, new] => (old?, new?),
    };
    let [old, new] = tables.map(Arc::new);
    let old_redaction = if is_one_table { redaction.clone() } else { redaction.in_other(&old.schema) };
    let plans = futures::try_join!(
        planning::plan(old, old_filter, &old_redaction),
        planning::plan(new, new_filter, redaction)
    )?;
    let names = |names: &[String]| names.iter().cloned().map(ColumnName::Text).collect::<Vec<_>>();
    let wishes = Wishes {
        key: (comparison.no_key || !comparison.key.is_empty()).then(|| names(&comparison.key)),
        columns: names(&request.columns),
        ignore: names(&comparison.ignore),
        tolerance: comparison.tolerance.as_deref(),
        spelled: |option| format!("--{option}"),
    };
    Sides::new(plans.into(), &wishes, redaction, request.no_cache)
}

async fn report(sides: &Sides, tasks: Tasks<'_>) -> Result<Report> {
    let run = tasks.run;
    let differences = sides.search(tasks).await?;
    let (found, ()) = futures::try_join!(sides.found(tasks, &differences), send_rows(sides, tasks, &differences))?;
    let examples = found.examples.iter().map(|example| sides.changed_row(example)).collect();
    let changes = Changes { examples, ..sides.changes(&found) };
    let differs = changes.counts.differing_rows() > 0 || changes.schema.iter().any(ColumnChange::counts);
    let facts = [sides.plans[OLD].facts(), sides.plans[NEW].facts()].map(|facts| facts.messages());
    let mut warnings: Vec<String> = facts.into_iter().flatten().chain(differences.facts.messages()).collect();
    warnings.sort();
    warnings.dedup();
    let work = {
        let mut totals = run.totals.lock();
        totals.note(&differences.shared, Reason::Reused);
        totals.note(&differences.shared_and_read, Reason::NoState);
        differences.inputs.iter().for_each(|input| totals.note(&input.splits, Reason::NoState));
        totals.work()
    };
    let files_pruned = sides.plans.iter().map(|plan| plan.found().pruned.values().sum::<u64>()).sum();
    let report = Report {
        version: REPORT_VERSION,
        table: judge::table_info(run),
        started_at: run.now,
        scope: judge::scope(run),
        status: if differs { Status::Failed } else { Status::Passed },
        rows: changes.counts.new_rows(),
        changes: Some(changes),
        warnings,
        work: Work { files_pruned, ..work },
        ..Report::default()
    };
    Ok(redact::report(run, report, Vec::new()))
}

async fn send_rows(sides: &Sides, tasks: Tasks<'_>, differences: &Differences) -> Result<()> {
    if !tasks.run.request.failed_rows {
        return Ok(());
    }
    let Written { fields, sides: columns } = sides.schemas(&tasks.run.redaction).written();
    // With no row, their file still has its columns.
    let mut empty = SpoolWriter::default();
    empty.write(&RecordBatch::new_empty(Schema { fields: fields.clone() }.to_arrow()))?;
    let (changed, unpaired) = (&differences.compared.changed, &differences.compared.unpaired);
    let kinds =
        [("before", OLD, changed), ("after", NEW, changed), ("added", NEW, unpaired), ("removed", OLD, unpaired)];
    let sent = kinds.map(|(word, side, rows)| {
        let layout = Layout::Changed(fields.clone(), word.to_owned());
        differences.rows(tasks, side, rows[side].clone(), columns[side].clone(), layout)
    });
    let spools = empty.finish()?.into_iter().chain(try_join_all(sent).await?.into_iter().flatten());
    tasks.job.live.lock().spools.extend(spools);
    Ok(())
}
