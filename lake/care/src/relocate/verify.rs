//! The checks of a new metadata file, before it is committed.

use std::sync::Arc;

use icegauge_common::words::counted;
use icegauge_common::{Context, Error, Result, location};
use icegauge_scan::digest::Sum;
use icegauge_storage::{Access, CatalogEntry};
use icegauge_table::Table;
use icegauge_table::locate::Current;

use super::new_paths::{Mode, NewPaths};
use super::versions::Version;
use super::{Job, Scan, stage};
use crate::inventory::{Inventory, below};

/// Gives the number of rows, if they were scanned.
pub async fn version<F: Future<Output = Result<Sum>>>(
    job: &Job<'_>,
    new_paths: &NewPaths,
    version: &Version,
    scan: impl Fn(Scan) -> F,
) -> Result<Option<u64>> {
    let location = location::join(&new_paths.metadata_folder, &version.name);
    let staged = Current { location, json: version.json.clone(), is_at_home: false };
    let checked = async {
        stage(job.progress, "Checking every file", 0);
        files(job, new_paths, &staged).await?;
        if job.request.scan { rows(job, &staged, scan).await.map(Some) } else { Ok(None) }
    };
    checked.await.context(|| if version.is_new { "the new metadata file was not written" } else { "it is not whole" })
}

/// Follows the new metadata down to each file, as an engine will.
async fn files(job: &Job<'_>, new_paths: &NewPaths, staged: &Current) -> Result<()> {
    let table = Arc::new(Table::from_current(staged, &[])?);
    // What a listing lacks is asked for file by file, which suits all but a copy's data.
    let listing = job.destination.listing.clone().filter(|_| job.destination.tallies().0.files == 0);
    for item in Inventory::take(&job.destination.storage, &table, &staged.json, listing).await?.items() {
        let has_arrived = item.found()?.is_at(&item.path)
            && (new_paths.mode != Mode::Copy || below(&item.path, &new_paths.destination).is_some());
        if !has_arrived {
            return Err(Error::new("it is not at the table's new location").within(&item.path));
        }
        if let Some((size, recorded)) = item.wrong_size() {
            return Err(Error::new(format!("it has {size} bytes, and should have {recorded}")).within(&item.path));
        }
    }
    Ok(())
}

async fn rows<F: Future<Output = Result<Sum>>>(
    job: &Job<'_>,
    staged: &Current,
    scan: impl Fn(Scan) -> F,
) -> Result<u64> {
    let request = job.request;
    let advice = "(--no-scan leaves this check out)";
    stage(job.progress, "Reading the table as it was", 0);
    let before = scan(Scan {
        metadata_file: job.table.metadata_file.clone(),
        access: request.access.clone(),
        maps: request.maps.clone(),
    });
    let before = before.await.context(|| format!("the table cannot be scanned as it is {advice}"))?;

    stage(job.progress, "Reading the relocated table", 0);
    // The scan is handed the metadata as a catalog would hand it over, so nothing is written until it has passed.
    let metadata = Some(serde_json::to_vec(&staged.json)?.into());
    let entry = Some(CatalogEntry { metadata_file: staged.location.clone(), metadata });
    let access = Access { entry, ..request.to.as_ref().map_or(&request.access, |(_, access)| access).clone() };
    let after = scan(Scan { metadata_file: staged.location.clone(), access, maps: Vec::new() }).await;
    let after = after.context(|| "the relocated table cannot be scanned")?;
    if after == before {
        return Ok(before.rows);
    }
    Err(Error::new(if after.rows == before.rows {
        format!("the relocated table differs in the values of its {}", counted(after.rows, "row"))
    } else {
        format!("the relocated table differs in its rows: {} before and {} after", before.rows, after.rows)
    }))
}
