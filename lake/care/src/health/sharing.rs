//! Whether a statement that deletes files could delete another table's. If so, advice in words is given instead.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use foldhash::HashSet;
use icegauge_common::health::{Finding, FindingKind, Fix};
use icegauge_common::words::counted;
use icegauge_common::{ErrorKind, Result, location};
use icegauge_storage::{Listed, Storage};
use icegauge_table::locate::{is_metadata_name, version_of};
use icegauge_table::metadata::read_json;
use icegauge_table::{Table, integer};
use itertools::Itertools;

use super::examples;
use super::statements::manual;
use super::waste::is_hidden;
use crate::inventory::{Inventory, Item, Reachable, below};

/// The folders in which Delta Lake and Hudi keep their logs.
const OTHER_FORMATS: [&str; 2] = ["_delta_log", ".hoodie"];
/// The properties that give a table a folder for its data files.
const DATA_FOLDERS: [&str; 3] = ["write.data.path", "write.object-storage.path", "write.folder-storage.path"];
const METADATA_FOLDER: &str = "write.metadata.path";

pub struct Sharing {
    /// The folders below the table's that hold another table, or that this table did not write.
    inner: BTreeSet<String>,
    /// The files which show that another table uses the very same folder.
    rivals: BTreeSet<String>,
    /// False if those are only metadata files that may not be read.
    has_seen_rival: bool,
    /// Whether engines would follow the recorded paths to other files than these.
    is_stale: bool,
    /// Why the files of its older snapshots may be another table's too.
    borrowing: Option<&'static str>,
    forbids_deleting: bool,
}

impl Sharing {
    pub async fn find(
        storage: &Storage,
        table: &Table,
        inventory: &Inventory,
        current: &Reachable<'_>,
        unreferenced: &[&Listed],
    ) -> Result<Self> {
        let root = table.resolver.root();
        let own_metadata = below(location::split(&table.metadata_file).0, root);
        let top_folder =
            |item: &Item| Some(below(&item.found.as_ref().ok()?.location, root)?.split_once('/')?.0.to_owned());
        let written = LazyLock::new(|| inventory.items().filter_map(top_folder).collect::<HashSet<String>>());
        let mut inner = BTreeSet::new();
        let mut rivals = BTreeSet::new();
        let mut versions = Vec::new();
        for file in unreferenced {
            let (folder, name) = location::split(&file.name);
            let segments = folder.split('/').collect_vec();
            if let Some(depth) = segments.iter().position(|segment| OTHER_FORMATS.contains(segment)) {
                match depth {
                    0 => rivals.insert(segments[0].to_owned()),
                    _ => inner.insert(segments[..depth].join("/")),
                };
            } else if is_metadata_name(name) {
                if matches!(folder, "" | "metadata") || own_metadata.as_deref() == Some(folder) {
                    versions.push(file.name.as_str());
                } else {
                    inner.insert(folder.strip_suffix("/metadata").unwrap_or(folder).to_owned());
                }
            } else if !matches!(segments[0], "" | "data" | "metadata")
                && !segments[0].contains('=')
                && !written.contains(segments[0])
                && !is_hidden(segments[0])
            {
                inner.insert(segments[0].to_owned());
            }
        }
        let (others, refused) = rival_versions(storage, table, versions).await?;
        rivals.extend(others);
        let has_seen_rival = !rivals.is_empty();
        rivals.extend(refused);

        let properties = &table.metadata.properties;
        let forbids_deleting =
            properties.get("gc.enabled").is_some_and(|value| value.trim().eq_ignore_ascii_case("false"));

        let is_stale = table.resolver.moved_to.is_some() || inventory.items().any(Item::has_moved);
        let mut sharing = Self { inner, rivals, has_seen_rival, is_stale, borrowing: None, forbids_deleting };
        sharing.borrowing = sharing.why_borrowed(table, inventory, current);
        Ok(sharing)
    }

    /// Whether a file below the table's folder, which it does not refer to, can only be its own.
    pub fn is_own(&self, name: &str) -> bool {
        self.rivals.is_empty() && !self.inner.iter().any(|folder| below(name, folder).is_some())
    }

    /// A file which shows that another table uses the very same folder.
    pub fn rival(&self) -> Option<&String> {
        self.rivals.first()
    }

    /// Whether a file is in a folder that only this table writes to.
    pub fn owns(&self, table: &Table, location: &str) -> bool {
        let mut folders =
            DATA_FOLDERS.iter().chain([&METADATA_FOLDER]).filter_map(|key| table.metadata.properties.get(*key));
        match below(location, table.resolver.root()) {
            Some(name) => self.is_own(&name),
            None => folders.any(|folder| below(location, folder).is_some()),
        }
    }

    pub fn may_expire(&self) -> bool {
        !self.is_stale && self.borrowing.is_none()
    }

    /// These statements, which expire snapshots, if they are safe.
    pub fn expiry(&self, statements: Vec<Fix>) -> Vec<Fix> {
        match self.borrowing {
            _ if self.is_stale => vec![stale_first()],
            Some(why) => vec![manual(format!("Keep these snapshots, or expire them without deleting files: {why}."))],
            None => statements,
        }
    }

    /// These statements, which delete every file that the table does not refer to, if they are safe.
    pub fn clean_up(&self, statements: Vec<Fix>) -> Vec<Fix> {
        if self.is_stale {
            vec![stale_first()]
        } else if self.forbids_deleting || self.finding().is_some() {
            vec![manual(
                "Check these files and delete them by hand: an engine's clean-up could take another table's too.",
            )]
        } else {
            statements
        }
    }

    pub fn finding(&self) -> Option<Finding> {
        let count = (self.rivals.len() + self.inner.len()) as u64;
        let summary = if self.rivals.is_empty() {
            format!("The table's folder holds {} of other tables, or that it did not write.", counted(count, "folder"))
        } else if !self.has_seen_rival {
            "The table's folder holds metadata files that may not be read, and that could be another table's.".into()
        } else {
            "Another table, or another line of this one's commits, uses the same folder.".into()
        };
        (count > 0).then(|| Finding {
            kind: FindingKind::SharedFolder,
            count,
            bytes: 0,
            summary,
            cost: "To an engine their files are orphans of this table, and its clean-up would delete them.".into(),
            examples: examples(self.rivals.iter().chain(&self.inner).cloned()),
            fixes: vec![manual("Clean up no orphan files until each table has a folder of its own.")],
        })
    }

    /// Expiry deletes the data files that only older snapshots have, wherever they lie.
    fn why_borrowed(&self, table: &Table, inventory: &Inventory, current: &Reachable) -> Option<&'static str> {
        let live: HashSet<&str> = current.files.iter().map(|file| file.item.path.as_str()).collect();
        let older = inventory.files.iter().filter(|file| !live.contains(file.item.path.as_str()));
        let mut older = older.filter_map(|file| file.item.found.as_ref().ok());
        if self.forbids_deleting {
            Some("`gc.enabled` is false, so the table may share its files")
        } else if !self.rivals.is_empty() {
            Some("another table in this folder may use the same files")
        } else if older.any(|found| !self.owns(table, &found.location)) {
            Some("they have files that the table did not write, and that another may still use")
        } else {
            None
        }
    }
}

fn stale_first() -> Fix {
    manual("Mend the stale paths first. Until then, an engine would delete the original's files.")
}

/// Of these metadata files, those of another table, and those that a second catalog may have committed after the same
/// history. One that is read speaks for all that its log names, so a long history costs few reads. Beside them
/// it gives the files that may not be read.
async fn rival_versions(storage: &Storage, table: &Table, mut files: Vec<&str>) -> Result<(Vec<String>, Vec<String>)> {
    let name_of = |path: &str| location::split(path).1.to_owned();
    let logged = table.metadata.metadata_log.iter().chain([&table.metadata_file]);
    let oldest_logged = logged.filter_map(|path| version_of(&name_of(path))).min();
    let is_recent = |name: &str| version_of(name) >= oldest_logged;
    let unknown: HashSet<String> = files.iter().map(|file| name_of(file)).collect();
    files.sort_by_key(|file| (Reverse(version_of(&name_of(file))), *file));
    let mut explained = HashSet::default();
    let mut rivals = Vec::new();
    let mut refused = Vec::new();
    for file in files {
        if explained.contains(&name_of(file)) {
            continue;
        }
        let bytes = match storage.file(&location::join(table.resolver.root(), file)).await?.read().await {
            Err(error) if error.is_not_found() => continue,
            // A catalog's credentials need not cover metadata files, and one that is refused may be anyone's.
            Err(error) if error.kind == ErrorKind::Fatal => {
                refused.push(file.to_owned());
                continue;
            }
            bytes => bytes?,
        };
        // What cannot be read is left from a failed commit.
        let Ok(json) = read_json(&bytes) else { continue };
        let log = json["metadata-log"].as_array().into_iter().flatten();
        let log = log.filter_map(|entry| entry["metadata-file"].as_str()).map(name_of).collect_vec();
        let is_other = json["table-uuid"].as_str() != table.metadata.uuid.as_deref();
        // A child with fewer snapshots and no new one is left from an expiry that was interrupted.
        let ids = json["snapshots"].as_array().into_iter().flatten().map(|it| integer(&it["snapshot-id"])).collect_vec();
        let only_expires = log.last() == Some(&name_of(&table.metadata_file))
            && ids.len() < table.metadata.snapshots.len()
            && ids.iter().all(|id| id.is_some_and(|id| table.metadata.snapshot(id).is_some()));
        let is_later = integer(&json["last-updated-ms"]) > Some(table.metadata.last_updated_ms) && !only_expires;
        // A failed commit has no child.
        let has_diverged = log.last().is_some_and(|parent| unknown.contains(parent) && is_recent(parent));
        if is_other || is_later || has_diverged {
            rivals.push(file.to_owned());
        }
        explained.extend(log);
    }
    Ok((rivals, refused))
}
