//! Which of a pattern's tables need no scan. Most of a catalog is as it was at the last run, and for such a table this
//! costs one read of the state and one question to the catalog.

use chrono::Utc;
use icegauge_catalog::Catalogs;
use icegauge_common::history::RunSummary;
use icegauge_common::report::{Report, Status, TableInfo};
use icegauge_common::request::Request;
use icegauge_common::{Result, location};
use icegauge_coordinator::state::table_key;
use icegauge_scan::plan::Opened;
use icegauge_table::Selector;

use crate::project::Table;
use crate::standing::subject;
use crate::{Monitor, Standing};

impl Monitor {
    /// The table's last run, if a scan could only repeat it. Rules may read the clock or other tables, so that is never
    /// known of a table that has any. On any doubt there is none.
    pub async fn unchanged(&self, table: &Table, catalogs: &Catalogs) -> Option<(RunSummary, Standing)> {
        if !table.is_found || table.pattern.is_some() || table.request.rules_file.is_some() {
            return None;
        }
        let standing = Standing::of(&self.state, table).await.ok()?;
        let latest = standing.latest.as_ref()?;
        let run = latest.run.clone().filter(|run| run.status != Status::Error)?;
        let request = table.request_with_rules();
        let stands = latest.subject == Some(subject(&request, &run.table))
            && latest.holds_until.is_none_or(|until| Utc::now() < until)
            && self.alerts.know_of(table, &standing.told, latest);
        (stands && is_current(catalogs, &request, &run.table).await.ok()?).then_some((run, standing))
    }

    /// Sends the alerts that still wait for an unchanged table.
    pub async fn skipped(&self, table: &Table, mut standing: Standing) -> Result<()> {
        self.deliver(table, &mut standing).await
    }

    pub async fn report_of(&self, run: &RunSummary) -> Result<Report> {
        Ok(self.state.run(&table_key(&run.table.location), &run.id).await?.1)
    }
}

/// Whether the table's catalog names the same metadata file as before. A folder does not say.
pub(crate) async fn is_current_in_catalog(catalogs: &Catalogs, request: &Request, known: &TableInfo) -> Result<bool> {
    let source = catalogs.find(&request.table, &request.base).await?;
    Ok(source.name.is_some() && location::same(&source.location, &known.metadata_file))
}

async fn is_current(catalogs: &Catalogs, request: &Request, known: &TableInfo) -> Result<bool> {
    if is_current_in_catalog(catalogs, request, known).await? {
        return Ok(true);
    }
    let source = catalogs.find(&request.table, &request.base).await?;
    let table = Opened::new(source, None, None, &request.maps, &Selector::Current).await?.table;
    // A table that was made anew in its folder may have come to the same version.
    Ok(table.metadata_file == known.metadata_file && table.metadata.uuid == known.uuid)
}
