//! Making a table whole at a new location.
//!
//! Files are written from the bottom up: data, deletes, manifests, manifest lists, and last the metadata file, which
//! is the commit. A file that is written anew is named after its content. So a run that is repeated, after an
//! interruption or after new commits, finds what it wrote before, and no file is ever overwritten.
//!
//! - `choose`: which snapshots go along, and whether their files are whole.
//! - `new_paths`: the new path for each recorded one.
//! - `destination`: writing and copying. `versions`: the metadata files that are there already, and the commit.
//! - `deletes`, `manifests` and `metadata`: the rewriting. `contents`: reading data and delete files.
//! - `verify`: the checks before the commit.

mod choose;
mod contents;
mod deletes;
mod destination;
mod manifests;
mod metadata;
mod new_paths;
mod verify;
mod versions;

use std::sync::Arc;

use icegauge_common::{Result, location};
use icegauge_scan::digest::Sum;
use icegauge_storage::{Access, Storage};
use icegauge_table::{Table, locate};
use indicatif::ProgressBar;
use serde::Serialize;

use self::destination::Destination;
use self::new_paths::NewPaths;
use self::versions::Versions;
use crate::inventory::{self, Inventory};

pub struct Request {
    /// A table's folder or metadata file.
    pub table: String,
    pub access: Access,
    /// The folder to copy to. Without it, the table is mended where it lies.
    pub to: Option<(String, Access)>,
    pub maps: Vec<(String, String)>,
    pub skip_snapshots: Vec<i64>,
    /// Leave out every snapshot that cannot be read, except the current one.
    pub skip_broken: bool,
    /// Name the metadata file as catalogs do, whatever the source's is called.
    pub for_catalog: bool,
    /// A catalog chose the source's metadata file, so a later one beside it is a failed commit.
    pub from_catalog: bool,
    /// Compare the digest of the current snapshot's rows before and after.
    pub scan: bool,
    pub dry_run: bool,
    /// How many files are in flight at once.
    pub parallel: usize,
}

/// What was done, or in a dry run what would be.
#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    /// The table's recorded location.
    pub from: String,
    pub to: String,
    pub metadata_file: String,
    /// Whether that file is new.
    pub changed: bool,
    pub dry_run: bool,
    pub snapshots: u64,
    /// Data, equality delete and statistics files.
    pub copied: Tally,
    /// Position delete files, Puffin files, manifests and manifest lists.
    pub rewritten: Tally,
    /// Of either kind, and at their new paths already.
    pub present: Tally,
    /// The rows of the current snapshot, if they were read and their digest is unchanged.
    pub verified_rows: Option<u64>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Tally {
    pub files: u64,
    pub bytes: u64,
}

/// A scan that the caller is asked for: the digest of the current snapshot's rows.
pub struct Scan {
    pub metadata_file: String,
    pub access: Access,
    pub maps: Vec<(String, String)>,
}

/// What every step works with.
struct Job<'a> {
    request: &'a Request,
    source: Storage,
    table: Arc<Table>,
    destination: Destination,
    progress: &'a ProgressBar,
}

pub async fn relocate<F: Future<Output = Result<Sum>>>(
    request: &Request,
    progress: &ProgressBar,
    scan: impl Fn(Scan) -> F,
) -> Result<Outcome> {
    let source = Storage::new(request.access.clone());
    let current = locate::current(&source, &request.table).await?;
    let table = Arc::new(Table::from_current(&current, &request.maps)?);
    let mut new_paths = NewPaths::new(&table, request)?;
    let target = request.to.as_ref().map_or(source.clone(), |(_, access)| Storage::new(access.clone()));
    let versions = Versions::read(&target, &new_paths, &table, request.from_catalog || request.for_catalog).await?;

    stage(progress, "Reading the metadata", 0);
    let mut notes = Vec::new();
    let mut inventory = Inventory::take(&source, &table, &current.json, None).await?;
    let listing = match request.to {
        Some(_) => inventory::list(&target, &new_paths.destination).await?,
        None => inventory.listing.clone(),
    };
    let destination = Destination::new(target, &new_paths.destination, listing, request.dry_run);
    let job = Job { request, source, table, destination, progress };
    let kept = choose::snapshots(&job, &mut inventory, &mut notes).await?;
    let part = choose::part(&inventory, &kept, &mut notes);

    let carried = new_paths.carry(&part, &mut notes)?;
    if request.to.is_some() {
        job.destination.copy(&job, carried, &versions.earlier(&job.destination, &inventory)).await?;
    }
    deletes::rewrite(&job, &part, &mut new_paths).await?;
    let new_paths = Arc::new(new_paths);
    let lists = manifests::rewrite(&job, &inventory, &part, &new_paths).await?;
    let json = metadata::rewrite(&current.json, &new_paths, &lists, &part, &mut notes);

    let version = versions.next(json, &current, request.for_catalog)?;
    let (copied, rewritten, present) = job.destination.tallies();
    let mut verified_rows = None;
    if !request.dry_run {
        if request.scan || version.is_new || copied.files + rewritten.files > 0 {
            verified_rows = verify::version(&job, &new_paths, &version, scan).await?;
        }
        versions.commit(&job.destination, &version).await?;
    }
    Ok(Outcome {
        from: job.table.metadata.location.clone(),
        to: new_paths.destination.clone(),
        metadata_file: location::join(&new_paths.metadata_folder, &version.name),
        changed: version.is_new,
        dry_run: request.dry_run,
        snapshots: kept.len() as u64,
        copied,
        rewritten,
        present,
        verified_rows,
        notes,
    })
}

fn stage(progress: &ProgressBar, name: impl Into<String>, length: u64) {
    progress.reset();
    progress.set_length(length.max(1));
    progress.set_message(name.into());
}
