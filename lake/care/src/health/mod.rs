//! A table's health, from its metadata and a listing. Only `statistics` opens data files, and only if it is asked to.
//!
//! `soundness` finds what makes readers fail, `layout` what makes them slow, and `waste` what only takes space.
//! `statements` spells the SQL that mends each, and `sharing` withholds any that could delete another table's files.

mod layout;
pub(crate) mod sharing;
mod soundness;
mod statements;
mod statistics;
pub(crate) mod waste;

use icegauge_scan::Reader;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use icegauge_common::Result;
use icegauge_common::health::{Finding, Health, Tool};
use icegauge_common::report::{REPORT_VERSION, Status};
use icegauge_storage::{Listed, Storage};
use icegauge_table::{Table, locate};
use serde_json::Value as Json;

pub use self::layout::{MIN_SMALL_FILES, is_in_debt};
use self::sharing::Sharing;
use self::statements::Statements;
use crate::inventory::{Inventory, Reachable};

const MOST_EXAMPLES: usize = 10;

pub struct Request<'a> {
    /// A table's folder or metadata file.
    pub table: &'a str,
    /// The catalog, the namespace and the table, if it was found by name.
    pub name: Option<Vec<String>>,
    pub maps: &'a [(String, String)],
    pub now: DateTime<Utc>,
    /// If the rows are to be read, and held against what the manifests say of them.
    pub verify_with: Option<Arc<Reader>>,
}

/// What every check looks at.
struct Subject<'a> {
    table: &'a Table,
    json: &'a Json,
    inventory: &'a Inventory,
    current: Reachable<'a>,
    sql: Statements,
    unreferenced: &'a [&'a Listed],
    sharing: Sharing,
    now: DateTime<Utc>,
}

pub async fn check(storage: &Storage, request: Request<'_>) -> Result<Health> {
    let found = locate::current(storage, request.table).await?;
    let table = Arc::new(Table::from_current(&found, request.maps)?);
    let snapshot = table.view(&Default::default())?.snapshot;
    let inventory = Inventory::take(storage, &table, &found.json, None).await?;
    let current = inventory.part(|id| Some(id) == table.metadata.current_snapshot_id);
    let unreferenced = waste::unreferenced(&table, &inventory);
    let sharing = Sharing::find(storage, &table, &inventory, &current, &unreferenced).await?;
    let subject = Subject {
        table: &table,
        json: &found.json,
        inventory: &inventory,
        current,
        sql: Statements::new(request.name.clone(), table.resolver.root()),
        unreferenced: &unreferenced,
        sharing,
        now: request.now,
    };
    let (files, partitions) = layout::count(&subject);
    let stale = soundness::stale_paths(&subject);
    let mut upkeep = [
        layout::small_files(&subject, &partitions),
        layout::small_partitions(&subject, &partitions),
        layout::delete_debt(&subject, &partitions),
        layout::many_manifests(&subject),
        waste::old_snapshots(&subject),
        waste::unreferenced_files(&subject),
    ];
    let wrong_statistics = match &request.verify_with {
        Some(reader) => Box::pin(statistics::wrong(storage, &subject, reader)).await?,
        None => None,
    };
    let mut faults = [soundness::missing_files(&subject), soundness::wrong_sizes(&subject), wrong_statistics];
    if stale.is_some() {
        let with_sql = |finding: &&mut Finding| finding.fixes.iter().any(|fix| fix.with == Tool::Spark);
        for finding in faults.iter_mut().chain(&mut upkeep).flatten().filter(with_sql) {
            finding
                .fixes
                .insert(0, statements::manual("Mend the stale paths first, or these act on the old location."));
        }
    }
    let status = if faults.iter().any(Option::is_some) { Status::Failed } else { Status::Passed };
    let hint = soundness::lagging_hint(storage, &subject).await?;
    Ok(Health {
        version: REPORT_VERSION,
        table: table.info(&request.name.map_or_else(|| table.name().to_owned(), |parts| parts.join(".")), snapshot),
        status,
        snapshots: inventory.snapshots.len() as u64,
        manifests: subject.current.manifests.len() as u64,
        files,
        findings: faults
            .into_iter()
            .chain([stale, soundness::guessed_paths(&subject), hint, subject.sharing.finding()])
            .chain(upkeep)
            .flatten()
            .collect(),
        partitions,
    })
}

impl Subject<'_> {
    /// A table property that is a positive number.
    fn setting(&self, key: &str, default: u64) -> u64 {
        let value = self.table.metadata.properties.get(key).and_then(|text| text.trim().parse().ok());
        value.filter(|value| *value > 0).unwrap_or(default)
    }
}

fn examples(all: impl IntoIterator<Item = String>) -> Vec<String> {
    all.into_iter().take(MOST_EXAMPLES).collect()
}
