//! Which files hold the rows that arrived after a snapshot.
//!
//! Each commit since then is compared with its parent. Sequence numbers and snapshot ids cannot say: a rewritten file
//! may get either a new one or an old one, and version 1 has no sequence numbers.
//!
//! Each row that was there at the snapshot, and is still live, lies in a file that is [`Age::Earlier`] or came through
//! just one of the [sources](Arrivals::sources). So a new copy of an earlier row is never taken for that row.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use icegauge_common::{Error, Result};
use icegauge_table::manifest::{Manifest, ManifestFile, Wanted};
use icegauge_table::metadata::Snapshot;

use super::{MANIFESTS_AHEAD, Opened, partition_id, read_manifest};
use crate::split::PartitionId;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Age {
    Earlier,
    Arrived,
    /// It may hold rows of both kinds, which only their values tell apart.
    Mixed,
}

#[derive(Default)]
pub(super) struct Arrivals {
    /// The live files that were written after the snapshot, with their rows.
    files: HashMap<String, (Age, u64)>,
    /// The files of earlier rows that were rewritten into mixed ones, each with a manifest that lists it.
    pub sources: HashMap<String, Arc<ManifestFile>>,
    /// The snapshot's own manifests of data.
    earlier_manifests: HashSet<String>,
    /// And those of deletes.
    pub delete_manifests: Vec<ManifestFile>,
}

struct File {
    spec_id: i32,
    partition: PartitionId,
    records: u64,
    listed_in: Arc<ManifestFile>,
    /// Known once it has been removed.
    age: Age,
}

/// By their paths.
type Files = HashMap<String, File>;

/// Files that one commit added, and those that it removed from which their rows may come.
#[derive(Default)]
struct Rewrite {
    removed: Vec<(String, File)>,
    added: Vec<(String, File)>,
}

impl Arrivals {
    pub(super) async fn find(table: &Arc<Opened>, since: i64) -> Result<Self> {
        let lists = |commit: Snapshot| {
            let table = table.clone();
            async move {
                let list = table.manifests(&commit).await?;
                let (deletes, data): (Vec<_>, Vec<_>) = list.into_iter().partition(|file| file.holds_deletes);
                Ok::<_, Error>((commit, data, deletes))
            }
        };
        let mut lists = stream::iter(commits(table, since)?).map(lists).buffered(MANIFESTS_AHEAD).boxed();
        let first = lists.try_next().await?;
        let (mut before, delete_manifests) = first.map(|(_, data, deletes)| (data, deletes)).unwrap_or_default();
        let earlier_manifests = before.iter().map(|file| file.path.clone()).collect();
        let mut arrivals = Self { earlier_manifests, delete_manifests, ..Self::default() };
        let mut vacated = Files::new();
        while let Some((commit, after, _)) = lists.try_next().await? {
            let (mut removed, mut added) =
                futures::try_join!(files_of(table, &before, &after), files_of(table, &after, &before))?;
            // These only moved from one manifest to another.
            added.retain(|path, _| removed.remove(path).is_none());
            vacated = arrivals.follow(&commit, removed, added, vacated);
            before = after;
        }
        Ok(arrivals)
    }

    pub(super) fn age_of(&self, path: &str) -> Age {
        self.files.get(path).map_or(Age::Earlier, |(age, _)| *age)
    }

    pub(super) fn has_mixed_files(&self) -> bool {
        self.files.values().any(|(age, _)| *age == Age::Mixed)
    }

    pub(super) fn is_earlier(&self, manifest: &ManifestFile) -> bool {
        self.earlier_manifests.contains(&manifest.path)
    }

    /// Those of the files that hold no others.
    pub(super) fn rows(&self) -> u64 {
        self.files.values().filter(|(age, _)| *age == Age::Arrived).fold(0, |sum, (_, rows)| sum.saturating_add(*rows))
    }

    /// Takes in one commit. `vacated` are the files that have lost earlier rows since the last append: PyIceberg
    /// commits an overwrite as a delete and then an append, which may bring those rows back. Gives them for the next.
    fn follow(&mut self, commit: &Snapshot, mut removed: Files, added: Files, mut vacated: Files) -> Files {
        for (path, file) in &mut removed {
            file.age = self.files.remove(path).map_or(Age::Earlier, |(age, _)| age);
        }
        let (intent, is_append) = (Intent::of(commit), removed.is_empty());
        let may_delete = !is_append && commit.operation() != Some("replace");
        if is_append && intent == Intent::Change {
            removed = std::mem::take(&mut vacated);
        }
        for Rewrite { removed, added } in rewrites(intent, removed, added) {
            let age = intent.age_after(&removed);
            let has_mixed = age == Age::Mixed && !added.is_empty();
            let has_lost_rows = added.is_empty() || (has_mixed && intent == Intent::Change);
            for (path, file) in removed {
                if has_mixed && file.age == Age::Earlier {
                    self.sources.insert(path.clone(), file.listed_in.clone());
                }
                if has_lost_rows && may_delete && file.age != Age::Arrived {
                    vacated.insert(path, file);
                }
            }
            self.files.extend(added.into_iter().map(|(path, file)| (path, (age, file.records))));
        }
        vacated
    }
}

/// What a commit says of the rows in the files that it adds.
#[derive(Clone, Copy, PartialEq)]
enum Intent {
    /// They all come from the files that it removes, as in a compaction.
    Keep,
    /// Some may.
    Change,
    /// None does: it replaces whole partitions.
    Reload,
}

impl Intent {
    fn of(commit: &Snapshot) -> Self {
        match commit.operation() {
            Some("replace" | "delete") => Self::Keep,
            _ if commit.summary.get("replace-partitions").is_some_and(|value| value == "true") => Self::Reload,
            _ => Self::Change,
        }
    }

    /// The age of the files that take the place of these.
    fn age_after(self, removed: &[(String, File)]) -> Age {
        let all_are = |age: Age| removed.iter().all(|(_, file)| file.age == age);
        match self {
            Self::Reload => Age::Arrived,
            _ if all_are(Age::Arrived) => Age::Arrived,
            Self::Keep if all_are(Age::Earlier) => Age::Earlier,
            Self::Keep | Self::Change => Age::Mixed,
        }
    }
}

/// A row that does not change stays in its partition, so each is a rewrite of its own, unless the rows of some
/// partition may come from another.
fn rewrites(intent: Intent, removed: Files, added: Files) -> impl Iterator<Item = Rewrite> {
    let specs: HashSet<i32> = removed.values().chain(added.values()).map(|file| file.spec_id).collect();
    let emptied: HashSet<PartitionId> = removed.values().map(|file| file.partition).collect();
    let comes_from_elsewhere = intent == Intent::Keep && added.values().any(|file| !emptied.contains(&file.partition));
    let scope = |file: &File| (specs.len() == 1 && !comes_from_elsewhere).then_some(file.partition);
    let mut rewrites = HashMap::<Option<PartitionId>, Rewrite>::new();
    for (path, file) in removed {
        rewrites.entry(scope(&file)).or_default().removed.push((path, file));
    }
    for (path, file) in added {
        rewrites.entry(scope(&file)).or_default().added.push((path, file));
    }
    rewrites.into_values()
}

/// From `since` to the snapshot that is scanned.
fn commits(table: &Opened, since: i64) -> Result<Vec<Snapshot>> {
    let metadata = &table.table.metadata;
    let ancestry: Vec<&Snapshot> = table.snapshot.iter().flat_map(|head| metadata.ancestry(head)).collect();
    if let Some(index) = ancestry.iter().position(|commit| commit.id == since) {
        return Ok(ancestry[..=index].iter().rev().map(|commit| (*commit).clone()).collect());
    }
    // Some writers erase the id of an expired parent, so a history that was cut can look whole.
    let cause = match metadata.snapshot(since) {
        None => "has expired or never existed",
        Some(_) => "is no ancestor of the one that is scanned, or the history between them has expired",
    };
    Err(Error::new(format!(
        "--since: snapshot {since} of {} {cause}, so what arrived after it is unknown; name an ancestor, or scan \
         without --since",
        table.name
    )))
}

/// The live files of the manifests that `list` has and `other` has not.
async fn files_of(table: &Arc<Opened>, list: &[ManifestFile], other: &[ManifestFile]) -> Result<Files> {
    let shared: HashSet<&String> = other.iter().map(|file| &file.path).collect();
    let own: Vec<ManifestFile> = list.iter().filter(|file| !shared.contains(&file.path)).cloned().collect();
    let read = |file: ManifestFile| {
        let listed_in = Arc::new(file.clone());
        read_manifest(table.clone(), file, Wanted::default(), |manifest| Ok((listed_in, manifest)))
    };
    let mut manifests = stream::iter(own).map(read).buffered(MANIFESTS_AHEAD).boxed();
    let mut files = HashMap::new();
    while let Some((listed_in, Manifest { spec_id, entries, .. })) = manifests.try_next().await? {
        for entry in entries {
            let partition = partition_id(&table.table.metadata.specs[&spec_id], &entry.partition);
            let (records, listed_in) = (entry.records, listed_in.clone());
            files.insert(entry.path, File { spec_id, partition, records, listed_in, age: Age::Mixed });
        }
    }
    Ok(files)
}
