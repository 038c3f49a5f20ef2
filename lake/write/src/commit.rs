//! The one way by which a table changes.
//!
//! A commit is sent once. Whatever the answer, the table is then loaded again before anything else is done, to see whether
//! the commit is in it. Once an answer has been lost, no file of the write is deleted: that request may yet arrive.

use icegauge_common::location::Location;
use icegauge_table::metadata::Snapshot;
use std::io::Write;
use std::time::{Duration, Instant};

use flate2::write::GzEncoder;
use futures::{StreamExt, stream};
use iceberg::TableUpdate;
use iceberg::spec::TableMetadata;
use icegauge_catalog::{Commit, Keeper};
use icegauge_common::{Error, ErrorKind, Result, location};
use icegauge_storage::Storage;
use icegauge_table::locate::{HINT_NAMES, version_of};
use serde_json::Value as Json;

use crate::{Draft, Target, from_iceberg};

/// For how long a write goes on losing races. Each loss means that another writer has got through.
const PATIENCE: Duration = Duration::from_secs(1800);
const MOST_DOUBTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The attempts at one write.
pub struct Committer {
    started: Instant,
    attempts: u32,
    /// How many attempts had no clear answer.
    doubts: u32,
}

pub enum Outcome {
    Committed,
    /// The table as it is now, on which the write must be drafted again.
    Again(Box<Target>),
}

impl Default for Committer {
    fn default() -> Self {
        Self { started: Instant::now(), attempts: 0, doubts: 0 }
    }
}

impl Committer {
    pub async fn commit(&mut self, mut draft: Draft<'_>) -> Result<Outcome> {
        let target = draft.target;
        let Err(error) = send(&mut draft).await else { return Ok(Outcome::Committed) };
        // Until the table has been looked at, even a refusal may be the answer to a request that was sent twice.
        self.doubts += 1;
        self.attempts += 1;
        let pause = FIRST_PAUSE.saturating_mul(1 << self.attempts.min(10)).min(LONGEST_PAUSE);
        tokio::time::sleep(pause.mul_f64(fastrand::f64())).await;
        let unknown = |cause: &Error| {
            Error::new(format!("it is not known whether the commit was made, so look before you repeat it: {cause}"))
        };
        let now = match target.reload().await {
            Ok(now) => Some(now),
            Err(absent) if absent.is_not_found() && !target.is_born => None,
            Err(unread) => return Err(unknown(&Error::new(format!("{error}; then {unread}")))),
        };
        if now.as_ref().is_some_and(|now| is_in(&draft, now)) {
            return Ok(Outcome::Committed);
        }
        let has_moved = now.as_ref().is_some_and(|now| now.table.metadata_file != target.table.metadata_file);
        if may_have_arrived(&error, target) {
            if now.as_ref().is_some_and(|now| may_have_expired(&draft, now)) {
                return Err(unknown(&error));
            }
            // Where a commit replaces one version, it can arrive no more once another has done so.
            self.doubts -= u32::from(has_moved && target.source.keeper() != Keeper::Rest);
        } else {
            self.doubts -= 1;
        }
        self.abandon(draft).await;
        match now {
            Some(_) if !target.is_born => {
                Err(Error::of_kind(ErrorKind::Exists, format!("{} exists already", target.name())))
            }
            Some(now)
                if self.doubts < MOST_DOUBTS
                    && self.started.elapsed() < PATIENCE
                    && (has_moved || may_pass(&error)) =>
            {
                tracing::debug!(%error, "a commit will be tried again");
                Ok(Outcome::Again(Box::new(now)))
            }
            _ if self.doubts > 0 => Err(unknown(&error)),
            _ => Err(Error::new(format!("nothing was committed: {error}"))),
        }
    }

    /// Deletes the manifests of a draft that will not be committed.
    pub async fn abandon(&self, draft: Draft<'_>) {
        self.discard(&draft.target.storage, draft.own_files).await;
    }

    /// Deletes files that no commit has.
    pub async fn discard(&self, storage: &Storage, paths: Vec<String>) {
        if self.doubts == 0 {
            discard(storage, paths).await;
        }
    }
}

/// A file that stays is only an orphan.
pub(crate) async fn discard(storage: &Storage, paths: Vec<String>) {
    let delete = |path: String| async move {
        if async { storage.file(&path).await?.delete().await }.await.is_err() {
            tracing::debug!("a file that was not committed stays");
        }
    };
    stream::iter(paths).for_each_concurrent(16, delete).await;
}

/// An object store's client sends a request again by itself, so even its refusal may follow a request that got through.
fn may_have_arrived(error: &Error, target: &Target) -> bool {
    let is_resent =
        target.source.keeper() == Keeper::Folder && !Location::parse(&target.table.metadata_file).is_local();
    error.kind == ErrorKind::Transient || (is_resent && error.kind != ErrorKind::Unsupported)
}

/// Whether a snapshot has expired where the draft's would be.
fn may_have_expired(draft: &Draft, now: &Target) -> bool {
    let is_cut = |update: &TableUpdate| {
        let TableUpdate::SetSnapshotRef { ref_name, .. } = update else { return false };
        let base = line(draft.target, ref_name).next().map(|head| head.id);
        line(now, ref_name).next().is_some()
            && !line(now, ref_name).any(|it| Some(it.id) == base || it.parent_id == base)
    };
    draft.updates.iter().any(is_cut)
}

/// A branch's snapshots, newest first.
fn line<'a>(table: &'a Target, branch: &str) -> impl Iterator<Item = &'a Snapshot> + use<'a> {
    table.head(branch).ok().flatten().into_iter().flat_map(|head| table.table.metadata.ancestry(head))
}

fn may_pass(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Exists | ErrorKind::Transient)
}

/// Whether the table shows the draft's updates. A snapshot's manifest list, whose name is the attempt's own, is proof enough.
fn is_in(draft: &Draft, table: &Target) -> bool {
    let now = &table.metadata;
    let added = |update: &TableUpdate| {
        if let TableUpdate::AddSnapshot { snapshot } = update {
            Some(snapshot.manifest_list().to_owned())
        } else {
            None
        }
    };
    if let Some(list) = draft.updates.iter().find_map(added) {
        return now.snapshots().any(|snapshot| snapshot.manifest_list() == list);
    }
    let drafted = &draft.metadata;
    let shows = |update: &TableUpdate| match update {
        TableUpdate::SetSnapshotRef { ref_name, reference } => {
            line(table, ref_name).any(|it| it.id == reference.snapshot_id)
        }
        TableUpdate::SetProperties { updates } => {
            updates.iter().all(|(key, value)| now.properties().get(key) == Some(value))
        }
        TableUpdate::RemoveProperties { removals } => removals.iter().all(|key| !now.properties().contains_key(key)),
        TableUpdate::SetCurrentSchema { .. } => {
            now.schemas_iter().any(|schema| schema == drafted.current_schema())
                && now.current_schema_id() >= drafted.current_schema_id()
                && now.current_schema_id() != draft.target.metadata.current_schema_id()
        }
        TableUpdate::SetDefaultSpec { .. } => {
            now.default_partition_spec().is_compatible_with(drafted.default_partition_spec())
        }
        TableUpdate::RemoveSnapshots { snapshot_ids } => {
            snapshot_ids.iter().all(|id| now.snapshot_by_id(*id).is_none())
        }
        TableUpdate::RemoveSnapshotRef { ref_name } => !table.table.metadata.refs.contains_key(ref_name),
        TableUpdate::UpgradeFormatVersion { format_version } => now.format_version() >= *format_version,
        _ => true,
    };
    now.uuid() == drafted.uuid() && draft.updates.iter().all(shows)
}

async fn send(draft: &mut Draft<'_>) -> Result<()> {
    let target = draft.target;
    let previous = Some(target.table.metadata_file.as_str()).filter(|_| target.is_born);
    let mut updates = if target.is_born { Vec::new() } else { creation(&target.metadata) };
    updates.extend(draft.updates.iter().cloned());
    // Built in one step from the version that was loaded, so that the logs get one entry each.
    let mut builder = target.metadata.clone().into_builder(previous.map(str::to_owned));
    for update in &draft.updates {
        builder = update.clone().apply(builder).map_err(from_iceberg)?;
    }
    let mut metadata = draft.json_of(&builder.build().map_err(from_iceberg)?.metadata)?;
    keep_time_ascending(&mut metadata, target.metadata.last_updated_ms());

    let is_gzipped = metadata["properties"]["write.metadata.compression-codec"]
        .as_str()
        .is_some_and(|codec| codec.eq_ignore_ascii_case("gzip"));
    let ending = if is_gzipped { "gz.metadata.json" } else { "metadata.json" };
    let mut bytes = serde_json::to_vec(&metadata)?;
    if is_gzipped {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
        encoder.write_all(&bytes)?;
        bytes = encoder.finish()?;
    }
    let version = previous.and_then(|file| version_of(location::split(file).1));
    let file = match target.source.keeper() {
        Keeper::Folder => {
            in_folder(target, version.map_or(1, |version| version + 1), ending, bytes).await?;
            return delete_unlogged(target, &metadata).await;
        }
        Keeper::Rest => String::new(),
        Keeper::Pointer => {
            let name = format!("{:05}-{}.{ending}", version.map_or(0, |version| version + 1), uuid::Uuid::new_v4());
            let file = location::join(&target.folder("write.metadata.path", "metadata"), &name);
            draft.own_files.push(file.clone());
            target.storage.file(&file).await?.write(bytes.into()).await?;
            file
        }
    };
    let (requirements, mut updates) = (serde_json::to_value(&draft.requirements)?, serde_json::to_value(updates)?);
    // Older catalogs need it.
    for update in updates.as_array_mut().into_iter().flatten().filter(|update| update["action"] == "add-schema") {
        update["last-column-id"] = metadata["last-column-id"].clone();
    }
    target.source.commit(&Commit { previous, file: &file, metadata: &metadata, requirements, updates }).await?;
    delete_unlogged(target, &metadata).await
}

/// The metadata files that a commit has dropped from the log, if the table asks for that. A REST catalog deletes its own.
async fn delete_unlogged(before: &Target, after: &Json) -> Result<()> {
    let is_asked = after["properties"]["write.metadata.delete-after-commit.enabled"]
        .as_str()
        .is_some_and(|it| it.eq_ignore_ascii_case("true"));
    if is_asked && before.source.keeper() != Keeper::Rest {
        let logged = after["metadata-log"].as_array().map_or(&[][..], Vec::as_slice);
        let folder = location::split(&before.table.metadata_file).0;
        let mut dropped = before.table.metadata.metadata_log.clone();
        dropped.retain(|file| {
            location::same(location::split(file).0, folder)
                && !logged.iter().any(|entry| entry["metadata-file"] == **file)
        });
        discard(&before.storage, dropped).await;
    }
    Ok(())
}

/// Readers refuse a table whose times run backwards, and another writer's clock may be ahead of ours.
fn keep_time_ascending(metadata: &mut Json, earliest: i64) {
    let time = metadata["last-updated-ms"].as_i64().unwrap_or(0).max(earliest);
    metadata["last-updated-ms"] = time.into();
}

/// The file of the next version is the commit. The hint only saves readers a search.
async fn in_folder(target: &Target, version: u64, ending: &str, bytes: Vec<u8>) -> Result<()> {
    let folder = location::split(&target.table.metadata_file).0;
    let file = async |name: &str| target.storage.file(&location::join(folder, name)).await;
    // A writer that deletes old versions could have made room for this one again.
    let listing = target.storage.list(folder).await?;
    if listing
        .files
        .iter()
        .any(|file| icegauge_table::locate::is_metadata_name(&file.name) && version_of(&file.name) >= Some(version))
    {
        return Err(Error::of_kind(ErrorKind::Exists, "another writer has committed"));
    }
    let created = file(&format!("v{version}.{ending}")).await?.create(bytes.into()).await;
    created.map_err(|error| {
        if error.kind == ErrorKind::Unsupported { error.within("a table in this store needs a catalog") } else { error }
    })?;
    if let Err(error) = async { file(HINT_NAMES[0]).await?.write(version.to_string().into()).await }.await {
        tracing::warn!(%error, "the commit was made, but the version hint was not written");
    }
    Ok(())
}

/// What makes a table from nothing, for a catalog that has only staged it.
fn creation(metadata: &TableMetadata) -> Vec<TableUpdate> {
    const LAST_ADDED: i32 = -1;
    vec![
        TableUpdate::AssignUuid { uuid: metadata.uuid() },
        TableUpdate::UpgradeFormatVersion { format_version: metadata.format_version() },
        TableUpdate::AddSchema { schema: (**metadata.current_schema()).clone() },
        TableUpdate::SetCurrentSchema { schema_id: LAST_ADDED },
        TableUpdate::AddSpec { spec: (**metadata.default_partition_spec()).clone().into_unbound() },
        TableUpdate::SetDefaultSpec { spec_id: LAST_ADDED },
        TableUpdate::AddSortOrder { sort_order: (**metadata.default_sort_order()).clone() },
        TableUpdate::SetDefaultSortOrder { sort_order_id: LAST_ADDED.into() },
        TableUpdate::SetLocation { location: metadata.location().to_owned() },
        TableUpdate::SetProperties { updates: metadata.properties().clone() },
    ]
}
