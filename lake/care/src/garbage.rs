//! The files that can be deleted. What is needed is worked out from every snapshot that is kept, and on any doubt nothing goes.

use std::path::Path;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use foldhash::HashSet;
use icegauge_common::location::{self, Location};
use icegauge_common::{Context, Error, Result};
use icegauge_storage::{Listed, identity_of};
use icegauge_table::Table;
use icegauge_table::locate::{is_metadata_name, version_of};
use icegauge_write::{Draft, Target};
use itertools::Itertools;

use crate::health::sharing::Sharing;
use crate::health::waste::{ORPHAN_AGE, is_hidden, unreferenced};
use crate::inventory::{self, Inventory, Item, Listing, below};

const UNKNOWN: &str = "what the table needs is not known";

#[derive(Clone, Debug)]
pub struct Doomed {
    pub location: String,
    pub size: u64,
}

/// All that a version of a table refers to, and whose the other files in its folder are.
pub struct Survey {
    /// It was loaded after its folder was listed, so it knows each listed file that has been committed.
    pub target: Target,
    table: Arc<Table>,
    inventory: Inventory,
    sharing: Sharing,
}

/// Whether the table may share its files, and says so.
pub fn forbids_deleting(table: &Table) -> Result<bool> {
    Ok(table.metadata.setting("gc.enabled")? == Some(false))
}

impl Survey {
    /// Fails if another table uses the same folder.
    pub async fn take(earlier: &Target) -> Result<Self> {
        let listing = inventory::list(&earlier.storage, earlier.table.resolver.root()).await?;
        let target = earlier.reload().await?;
        if !location::same(target.table.resolver.root(), earlier.table.resolver.root()) {
            return Err(Error::new("the table was moved meanwhile"));
        }
        let (table, inventory) = take_inventory(&target, listing.unwrap_or_default()).await?;
        let current = inventory.part(|id| Some(id) == table.metadata.current_snapshot_id);
        let sharing =
            Sharing::find(&target.storage, &table, &inventory, &current, &unreferenced(&table, &inventory)).await?;
        if let Some(rival) = sharing.rival() {
            return Err(Error::new(format!(
                "by {rival}, another table or a commit under way uses the same folder, and may need any of its files; \
                 if that file is left from a commit that failed, delete it"
            )));
        }
        Ok(Self { target, table, inventory, sharing })
    }

    /// The files that only these snapshots need, and how many more lie outside the table's folders, and so stay.
    pub fn freed_by(&self, expired: &[i64]) -> Result<(Vec<Doomed>, usize)> {
        let expired: HashSet<i64> = expired.iter().copied().collect();
        self.freed(&self.inventory, |id| !expired.contains(&id))
    }

    /// The same for the snapshots that a later version of the table lacks.
    pub async fn freed_in(&self, later: &Target) -> Result<(Vec<Doomed>, usize)> {
        let (_, inventory) = take_inventory(later, self.inventory.listing.clone().unwrap_or_default()).await?;
        self.freed(&inventory, |_| true)
    }

    fn freed(&self, inventory: &Inventory, is_kept: impl Fn(i64) -> bool) -> Result<(Vec<Doomed>, usize)> {
        let kept = inventory.part(is_kept);
        kept.require_whole_metadata().context(|| UNKNOWN)?;
        // A file that is recorded elsewhere may be one in the folder, under another address.
        let (root, mut needed) = (self.table.resolver.root(), HashSet::<u128>::default());
        for item in kept.items() {
            needed.extend(item.found.iter().map(|found| identity_of(&found.location)).chain([identity_of(&item.path)]));
            let elsewhere = below(&item.path, root).is_none().then(|| endings(&item.path)).into_iter().flatten();
            needed.extend(elsewhere.map(|name| identity_of(&location::join(root, name))));
        }
        let is_needed = |item: &&Item| {
            item.found
                .iter()
                .map(|found| &found.location)
                .chain([&item.path])
                .any(|at| needed.contains(&identity_of(at)))
        };
        let found = self.inventory.items().filter(|item| !is_needed(item)).filter_map(|item| item.found.as_ref().ok());
        let freed = found
            .unique_by(|found| identity_of(&found.location))
            .map(|found| Doomed { location: found.location.clone(), size: found.size });
        let (own, others): (Vec<_>, Vec<_>) = freed.partition(|file| self.owns(&file.location));
        Ok((own, others.len()))
    }

    /// A link may lead out of the folder.
    fn owns(&self, location: &str) -> bool {
        let real = |location: &str| std::fs::canonicalize(Location::parse(location).path).ok();
        let root = self.table.resolver.root();
        let is_linked = || match below(location, root) {
            Some(name) => real(location) != real(root).map(|root| root.join(Path::new(&name))),
            None => false,
        };
        self.sharing.owns(&self.table, location) && !(Location::parse(location).is_local() && is_linked())
    }

    /// The files in the table's folder that nothing refers to and that are old enough, and how many are too young.
    pub fn orphans(&self, now: DateTime<Utc>) -> Result<(Vec<Doomed>, usize)> {
        self.inventory.part(|_| true).require_whole_metadata().context(|| UNKNOWN)?;
        let loose = self.loose()?;
        let root = self.table.resolver.root();
        let elsewhere = self.inventory.items().map(|item| &item.path).chain(&self.table.metadata.metadata_log);
        let elsewhere = elsewhere.filter(|path| below(path, root).is_none());
        let names: HashSet<&str> = loose.iter().map(|file| file.name.as_str()).collect();
        for path in elsewhere {
            if let Some(name) = endings(path).find(|ending| names.contains(ending)) {
                return Err(Error::new(format!(
                    "the table refers to {path}, which may be {name} in its folder under another address, so what is an orphan is not known"
                )));
            }
        }
        let is_old = |file: &&Listed| file.modified > DateTime::UNIX_EPOCH && now - file.modified >= ORPHAN_AGE;
        let (old, young): (Vec<_>, Vec<_>) = loose.into_iter().partition(is_old);
        Ok((old.into_iter().map(|file| self.doomed(file)).collect(), young.len()))
    }

    /// The table's earlier metadata files that its log no longer names.
    pub fn old_metadata(&self) -> Result<Vec<Doomed>> {
        let version = |path: &str| version_of(location::split(path).1);
        let logged = self.table.metadata.metadata_log.iter().chain([&self.table.metadata_file]);
        let oldest = logged.map(|path| version(path)).min().flatten();
        let folder = below(location::split(&self.table.metadata_file).0, self.table.resolver.root());
        let is_old = |file: &&Listed| {
            let (own_folder, name) = location::split(&file.name);
            folder.as_deref() == Some(own_folder)
                && is_metadata_name(name)
                && version(name).is_some()
                && version(name) < oldest
        };
        Ok(self.loose()?.into_iter().filter(is_old).map(|file| self.doomed(file)).collect())
    }

    fn loose(&self) -> Result<Vec<&Listed>> {
        self.inventory
            .listing
            .as_ref()
            .filter(|listing| !listing.is_empty())
            .context(|| "the store does not list the table's folder")?;
        let is_own = |file: &&Listed| {
            !is_hidden(&file.name) && !file.has_doubled_slash && self.owns(&self.doomed(file).location)
        };
        Ok(unreferenced(&self.table, &self.inventory)
            .into_iter()
            .filter(is_own)
            .sorted_by_key(|file| &file.name)
            .collect())
    }

    fn doomed(&self, file: &Listed) -> Doomed {
        Doomed { location: location::join(self.table.resolver.root(), &file.name), size: file.size }
    }
}

async fn take_inventory(target: &Target, listing: Listing) -> Result<(Arc<Table>, Inventory)> {
    let table = Arc::new(Draft::new(target).table()?);
    let inventory = Inventory::take(&target.storage, &table, &target.json, Some(listing)).await?;
    Ok((table, inventory))
}

/// Each end of a path that starts after a slash.
fn endings(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(at, _)| &path[at + 1..])
}
