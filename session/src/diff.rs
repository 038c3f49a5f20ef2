//! Comparing two runs, snapshots or tables: their profiles, or their rows.

use arrow::array::RecordBatch;
use futures::stream::BoxStream;
use icegauge_common::Context;
use icegauge_common::changes::{Comparison, RowDiff};
use icegauge_common::history::RunSummary;
use icegauge_common::value::parse_instant;
use icegauge_coordinator::State;
use icegauge_coordinator::state::table_key;

use crate::session::Backend;
use crate::{Diff, Error, Report, Request, Result, Session};

impl Session {
    /// `from` and `to` are each a snapshot's id, a branch, a tag, a time or a run's id. Without `to`, the request chooses the
    /// snapshot. Without `from`, the last two whole runs in the state are compared.
    pub async fn diff(&self, request: Request, from: Option<&str>, to: Option<&str>) -> Result<Diff> {
        let request = Request { unrecorded: true, ..request };
        let (from, to) = match from {
            Some(from) => (from.trim().to_owned(), to.map(|to| to.trim().to_owned())),
            None => self.last_two_runs(&request).await.map(|(from, to)| (from, Some(to)))?,
        };
        self.diff_tables(&request.table.clone(), request, Some(&from), to.as_deref()).await
    }

    /// As [`Self::diff`], between `first` and the request's table. Without `from`, the first is taken as it is.
    pub async fn diff_tables(
        &self,
        first: &str,
        request: Request,
        from: Option<&str>,
        to: Option<&str>,
    ) -> Result<Diff> {
        let request = Request { unrecorded: true, ..request };
        let old = self.side(from.map(str::trim), unpinned(first, &request)).await;
        let old = if from.is_some() { old.context(|| "--from")? } else { old? };
        Ok(Diff::new(&old, &self.side(to.map(str::trim), request).await?))
    }

    /// Compares rows. The stream has those that differ, if the request's `failed_rows` asks for them.
    pub async fn diff_rows(
        &self,
        request: Request,
        comparison: Comparison,
    ) -> Result<(RowDiff, BoxStream<'static, Result<RecordBatch>>)> {
        let first = comparison.table.as_ref().unwrap_or(&request.table);
        let from = self.without_run(comparison.from.clone(), first, &request).await?;
        let to = self.without_run(comparison.to.clone(), &request.table, &request).await?;
        let compare = Some(Comparison { from, to, ..comparison });
        let finished = self.run(&Request { compare, unrecorded: true, ..request }).await?;
        let diff = RowDiff::of(finished.report).context(|| "the coordinator is too old to compare rows")?;
        Ok((diff, finished.rows))
    }

    /// A run's id stands for the snapshot that it scanned.
    async fn without_run(&self, id: Option<String>, table: &str, request: &Request) -> Result<Option<String>> {
        let Some(run) = id.as_deref().map(str::trim).filter(|id| is_run(id)) else { return Ok(id) };
        let bare = Request { table: table.to_owned(), base: request.base.clone(), ..Request::default() };
        let snapshot = self.stored_run(run, &bare).await?.table.snapshot_id;
        snapshot.map(Some).context(|| format!("the run `{run}` scanned no snapshot"))
    }

    async fn last_two_runs(&self, request: &Request) -> Result<(String, String)> {
        let history = self.history_of(request).await?;
        let (state, table) = history.context(|| "give --from SNAPSHOT, or --state to compare the last two runs")?;
        match &state.latest_runs(&table, 2, RunSummary::is_whole).await?[..] {
            [from, to] => Ok((from.id.clone(), to.id.clone())),
            _ => Err(Error::new(format!("{} holds fewer than two whole runs of {table}; give --from", state.root))),
        }
    }

    async fn side(&self, id: Option<&str>, request: Request) -> Result<Report> {
        let request = match id {
            Some(id) if is_run(id) => return self.stored_run(id, &request).await,
            Some(id) if id.parse::<i64>().is_ok() => Request { snapshot: id.parse().ok(), ..request },
            Some(time) if parse_instant(time).is_some() && !self.has_reference(time, &request).await => {
                Request { as_of: Some(time.into()), ..request }
            }
            Some(name) => Request { reference: Some(name.into()), ..request },
            None => request,
        };
        // The rules that a bare scan stands in with are not the table's, so their score would mislead.
        Ok(Report { score: None, rules: Vec::new(), ..self.run(&request).await?.report })
    }

    /// A tag may be named like a date.
    async fn has_reference(&self, name: &str, request: &Request) -> bool {
        self.run(&Request { reference: Some(name.into()), dry_run: true, ..request.clone() }).await.is_ok()
    }

    async fn stored_run(&self, id: &str, request: &Request) -> Result<Report> {
        let Request { snapshot, reference, as_of, filter, redact, no_values, .. } = request;
        let picks_rows = snapshot.is_some() || [reference, as_of, filter].iter().any(|option| option.is_some());
        if picks_rows || !redact.is_empty() || *no_values {
            return Err(Error::new("a run is compared as it was kept; options on rows and privacy are for snapshots"));
        }
        let (state, table) = self.history_of(request).await?.context(|| format!("the run `{id}` needs --state"))?;
        let (_, report) = state.run(&table_key(&table), id).await?;
        if report.unfinished {
            return Err(Error::new(format!("the run `{id}` could not finish, and has no figures")));
        }
        Ok(report)
    }

    /// The state, if there is one, and the folder under which it knows the table.
    async fn history_of(&self, request: &Request) -> Result<Option<(&State, String)>> {
        let Backend::Local(coordinator) = &self.backend else { return Ok(None) };
        let Some(state) = &coordinator.state else { return Ok(None) };
        Ok(Some((state, coordinator.folder_of(&request.table, &request.base).await?)))
    }
}

fn is_run(id: &str) -> bool {
    id.len() == 26 && id.get(8..9) == Some("T") && id.get(18..20) == Some("Z-")
}

/// The same request, of a table as it is.
fn unpinned(table: &str, request: &Request) -> Request {
    Request { table: table.to_owned(), snapshot: None, reference: None, as_of: None, ..request.clone() }
}
