//! Adding a snapshot to a draft: the manifests of its new files, those of its parent that it changes, and their list.

use std::collections::{BTreeMap, HashMap, HashSet};

use bytes::Bytes;
use chrono::Utc;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{self, FormatVersion, Operation, Summary, UNASSIGNED_SEQUENCE_NUMBER};
use icegauge_common::encoding::fingerprint;
use icegauge_common::{Context, Error, Result, location};
use icegauge_table::Table;
use icegauge_table::loads::LAST_LOAD;
use icegauge_table::manifest::{Carried, Fate, ManifestEntry, ManifestFile, Wanted, carry, record_layout};
use itertools::Itertools;

use crate::summary::Figures;
use crate::{Draft, NewFile, Target, manifests};

/// About 8 MB of entries, for a table of some twenty columns.
const FILES_IN_A_MANIFEST: usize = 10_000;
const MANIFESTS_AT_ONCE: usize = 16;

/// A file's recorded path, and where it starts if it is a deletion vector.
pub type FileKey = (String, Option<u64>);

/// What one snapshot does.
#[derive(Default)]
pub struct Change {
    /// Data files, and delete files.
    pub files: Vec<NewFile>,
    /// Each must be in the parent.
    pub removed: HashSet<FileKey>,
    /// A snapshot of another branch, and those of its line whose appended files this one adds too.
    pub replayed: Option<(i64, HashSet<i64>)>,
    /// Manifests of the parent that become one, from [`Target::manifests_to_merge`].
    pub merged: Vec<Vec<ManifestFile>>,
    /// Whether the table has the same rows after it.
    pub keeps_rows: bool,
    pub summary: BTreeMap<String, String>,
}

/// A snapshot in the making.
struct Making {
    id: i64,
    table: Table,
    figures: Figures,
    listed: Vec<spec::ManifestFile>,
}

impl Change {
    fn operation(&self) -> Operation {
        let has = |are_deletes: bool| self.files.iter().any(|file| file.deleted.is_some() == are_deletes);
        match (has(false), has(true) || !self.removed.is_empty()) {
            _ if self.keeps_rows => Operation::Replace,
            (_, false) => Operation::Append,
            (false, true) => Operation::Delete,
            (true, true) => Operation::Overwrite,
        }
    }
}

impl Draft<'_> {
    /// Writes its manifests and its list. No branch has it yet.
    pub async fn add_snapshot(&mut self, id: i64, parent: Option<i64>, change: &Change) -> Result<()> {
        let mut new = Making { id, table: self.table()?, figures: Figures::default(), listed: Vec::new() };
        self.list_new_files(&mut new, &change.files).await?;
        if let Some((head, commits)) = &change.replayed {
            let mut manifests = self.target.manifests(&new.table, Some(*head)).await?;
            manifests
                .retain(|file| !file.holds_deletes && file.added_snapshot_id.is_none_or(|id| commits.contains(&id)));
            let is_replayed = |entry: &ManifestEntry| entry.snapshot_id.is_some_and(|id| commits.contains(&id));
            let fate = |entry: &ManifestEntry| if is_replayed(entry) { Fate::Added } else { Fate::LeftOut };
            self.carry(&mut new, manifests.into_iter().map(|file| vec![file]).collect(), fate).await?;
        }
        self.list_earlier_files(&mut new, parent, change).await?;

        let (bytes, assigned) = manifests::write_list(new.listed, id, parent, &self.metadata).await?;
        let list = self.write_file(&format!("snap-{id}-"), bytes).await?;
        let before = parent.and_then(|id| new.table.metadata.snapshot(id));
        let mut summary = new.figures.summary(before.map(|parent| &parent.summary));
        let adds_no_rows = change.keeps_rows || !summary.contains_key("added-records");
        let last_load = before.filter(|_| adds_no_rows).and_then(|parent| new.table.metadata.last_load(parent).timestamp_ms);
        summary.extend(last_load.map(|time| (LAST_LOAD.into(), time.to_string())));
        let engine = [("engine-name", "icegauge"), ("engine-version", env!("CARGO_PKG_VERSION"))];
        summary.extend(engine.map(|(key, value)| (key.into(), value.into())).into_iter().chain(change.summary.clone()));
        let snapshot = spec::Snapshot::builder()
            .with_snapshot_id(id)
            .with_parent_snapshot_id(parent)
            .with_sequence_number(self.metadata.next_sequence_number())
            // Another writer's clock may be ahead of ours.
            .with_timestamp_ms(Utc::now().timestamp_millis().max(self.metadata.last_updated_ms()))
            .with_manifest_list(list)
            .with_summary(Summary { operation: change.operation(), additional_properties: summary })
            .with_schema_id(self.metadata.current_schema_id());
        let snapshot = match self.metadata.format_version() {
            FormatVersion::V3 => snapshot.with_row_range(self.metadata.next_row_id(), assigned).build(),
            FormatVersion::V1 | FormatVersion::V2 => snapshot.build(),
        };
        self.update(|builder| builder.add_snapshot(snapshot))
    }

    async fn list_new_files(&mut self, new: &mut Making, files: &[NewFile]) -> Result<()> {
        let mut kinds = BTreeMap::<_, Vec<&NewFile>>::new();
        for file in files {
            new.figures.add_file(file);
            kinds.entry((file.deleted.is_some(), file.spec_id)).or_default().push(file);
        }
        for files in kinds.values() {
            for some in files.chunks(FILES_IN_A_MANIFEST) {
                let (bytes, entry) = manifests::write(some, new.id, &self.metadata, &new.table.metadata).await?;
                new.listed.push(spec::ManifestFile { manifest_path: self.write_file("", bytes).await?, ..entry });
            }
        }
        Ok(())
    }

    async fn list_earlier_files(&mut self, new: &mut Making, parent: Option<i64>, change: &Change) -> Result<()> {
        let mut earlier = self.target.manifests(&new.table, parent).await?;
        earlier.retain(|file| file.live_files() != Some(0));
        let replaced = change.files.iter().flat_map(|file| &file.deleted).flat_map(|deleted| &deleted.replaces);
        let removed: HashSet<&FileKey> = replaced.chain(&change.removed).collect();
        let merged: HashSet<&String> = change.merged.iter().flatten().map(|file| &file.path).collect();
        if earlier.iter().filter(|file| merged.contains(&file.path)).count() != merged.len() {
            return Err(Error::new("a manifest that was to be merged is not the snapshot's"));
        }
        let may_change = |file: &&ManifestFile| {
            // A list of version 1 may lack the counts that a new one must have.
            let holds_removed = if file.holds_deletes { !removed.is_empty() } else { !change.removed.is_empty() };
            !merged.contains(&file.path) && (holds_removed || lacks_counts(file))
        };
        let alone = earlier.iter().filter(may_change).map(|file| vec![file.clone()]);
        let groups = alone.chain(change.merged.iter().cloned()).collect_vec();
        let is_removed = |entry: &ManifestEntry| removed.contains(&(entry.path.clone(), entry.content_offset));
        let fate = |entry: &ManifestEntry| if is_removed(entry) { Fate::Removed } else { Fate::Kept };
        let (carried, taken_out) = self.carry(new, groups, fate).await?;
        if taken_out.len() != removed.len() {
            return Err(Error::new("a file that was to be removed is not the snapshot's"));
        }
        for file in earlier.iter().filter(|file| !carried.contains(&file.path)) {
            new.listed.push(manifests::listed(file)?);
        }
        Ok(())
    }

    /// Makes one manifest of each group that changes. Gives the paths of those groups, and the files that are removed.
    async fn carry(
        &mut self,
        new: &mut Making,
        groups: Vec<Vec<ManifestFile>>,
        fate: impl Fn(&ManifestEntry) -> Fate,
    ) -> Result<(HashSet<String>, HashSet<FileKey>)> {
        let (target, sizes) = (self.target, groups.iter().map(Vec::len).collect_vec());
        let read = |file: ManifestFile| async move { target.read(&file.path).await.map(|bytes| (file, bytes)) };
        let mut read = stream::iter(groups.concat()).map(read).buffered(MANIFESTS_AT_ONCE).boxed();
        let (mut carried, mut removed) = (HashSet::new(), HashSet::new());
        for size in sizes {
            let mut group = Vec::new();
            while group.len() < size
                && let Some((file, bytes)) = read.try_next().await?
            {
                let manifest = new.table.parse_manifest(&bytes, &file, &Wanted::default())?;
                if manifest.is_miscounted {
                    return Err(Error::new(format!("{} has another number of entries than its list says", file.path)));
                }
                let entries =
                    manifest.entries.into_iter().map(|entry| (fate(&entry), entry)).map(|(fate, entry)| (entry, fate));
                let file = ManifestFile { spec_id: Some(manifest.spec_id), ..file };
                group.push((file, bytes, entries.collect_vec()));
            }
            let changed = group
                .iter()
                .flat_map(|(.., entries)| entries)
                .filter(|(_, fate)| matches!(fate, Fate::Added | Fate::Removed));
            let changed = changed.collect_vec();
            if changed.is_empty() && size == 1 && !lacks_counts(&group[0].0) {
                continue;
            }
            for (entry, fate) in changed {
                new.figures.add_entry(entry, *fate == Fate::Added);
                removed.extend((*fate == Fate::Removed).then(|| (entry.path.clone(), entry.content_offset)));
            }
            let parts = group.iter().map(|(file, bytes, entries)| Carried { bytes, file, entries }).collect_vec();
            let (bytes, listed) = carry(&parts, &new.table.metadata, new.id).context(|| &group[0].0.path)?;
            require_same_entries(&parts, &bytes, &listed, &new.table)?;
            let path = self.write_file("", bytes.into()).await?;
            new.listed.push(manifests::listed(&ManifestFile {
                path,
                sequence_number: UNASSIGNED_SEQUENCE_NUMBER,
                ..listed
            })?);
            carried.extend(group.into_iter().map(|(file, ..)| file.path));
        }
        Ok((carried, removed))
    }

    async fn write_file(&mut self, prefix: &str, bytes: Bytes) -> Result<String> {
        let folder = self.target.folder("write.metadata.path", "metadata");
        let path = location::join(&folder, &format!("{prefix}{}.avro", uuid::Uuid::new_v4()));
        self.own_files.push(path.clone());
        self.target.storage.file(&path).await?.write(bytes).await?;
        Ok(path)
    }
}

fn lacks_counts(file: &ManifestFile) -> bool {
    [
        file.length,
        file.added_files,
        file.existing_files,
        file.deleted_files,
        file.added_rows,
        file.existing_rows,
        file.deleted_rows,
    ]
    .contains(&None)
        || file.spec_id.is_none()
        || file.added_snapshot_id.is_none()
}

/// Reads a new manifest back. The files that it keeps must mean what they did.
fn require_same_entries(parts: &[Carried], bytes: &[u8], listed: &ManifestFile, table: &Table) -> Result<()> {
    // No entry may inherit the manifest's sequence number but one that it adds.
    let listed =
        ManifestFile { sequence_number: i64::from(table.metadata.format_version > 1) * i64::MAX, ..listed.clone() };
    let said = |entry: &ManifestEntry, is_added: bool| {
        let ManifestEntry { path, content_offset, records, partition, first_row_id, sequence_number, .. } = entry;
        fingerprint(&(
            path,
            content_offset,
            records,
            partition,
            first_row_id,
            if is_added { listed.sequence_number } else { *sequence_number },
        ))
    };
    let live = parts.iter().flat_map(|part| part.entries).filter(|(_, fate)| matches!(fate, Fate::Kept | Fate::Added));
    let read = table.parse_manifest(bytes, &listed, &Wanted::default())?.entries;
    let is_same =
        live.map(|(entry, fate)| said(entry, *fate == Fate::Added)).eq(read.iter().map(|entry| said(entry, false)));
    is_same.then_some(()).context(|| "a new manifest does not read back as it was written")
}

impl Target {
    /// The small manifests of a snapshot, in groups that can each be one of the size that the table wants.
    pub async fn manifests_to_merge(&self, snapshot: i64) -> Result<Vec<Vec<ManifestFile>>> {
        let wanted = self.table.metadata.setting("commit.manifest.target-size-bytes")?.unwrap_or(8u64 << 20);
        let mut small = self.manifests(&self.table, Some(snapshot)).await?;
        small.retain(|file| {
            file.live_files() != Some(0)
                && file.spec_id.is_some()
                && file.length.is_some_and(|length| length < wanted / 4 * 3)
        });
        let layout = |file: ManifestFile| async move {
            Result::<_>::Ok((record_layout(&self.read(&file.path).await?)?.map(|it| fingerprint(&it)), file))
        };
        let small: Vec<_> = stream::iter(small).map(layout).buffered(MANIFESTS_AT_ONCE).boxed().try_collect().await?;
        let (mut open, mut groups) = (HashMap::<_, (u64, Vec<ManifestFile>)>::new(), Vec::new());
        for (layout, file) in small.into_iter().filter(|(layout, _)| layout.is_some()) {
            let (size, group) = open.entry((file.spec_id, file.holds_deletes, layout)).or_default();
            if *size + file.length.unwrap_or(0) > wanted {
                *size = 0;
                groups.push(std::mem::take(group));
            }
            *size += file.length.unwrap_or(0);
            group.push(file);
        }
        groups.extend(open.into_values().map(|(_, group)| group));
        groups.retain(|group| group.len() > 1);
        Ok(groups)
    }

    async fn manifests(&self, table: &Table, snapshot: Option<i64>) -> Result<Vec<ManifestFile>> {
        let Some(id) = snapshot else { return Ok(Vec::new()) };
        let snapshot = table.metadata.snapshot(id).context(|| format!("the snapshot {id} has expired"))?;
        let manifests = table.manifests(&self.storage, snapshot).await?;
        match snapshot.short_list(&manifests) {
            Some(path) => Err(Error::new(format!(
                "{path} lists fewer files than its snapshot says, and a commit on it would lose the rest for good"
            ))),
            None => Ok(manifests),
        }
    }

    async fn read(&self, path: &str) -> Result<Bytes> {
        self.table.resolver.read(&self.storage, path).await
    }
}
