//! Plans of the rows that arrived after a snapshot, and of the others.
//!
//! Metadata says which files hold only new rows, and which only earlier ones. A copy-on-write commit or a compaction
//! leaves files with both. Their new rows are those that no equal row of the files they replaced pairs off. The caller
//! has the means to compare rows: it takes both sides from [`Plan::rewritten`], and gives [`Plan::with_new_rows`] what
//! it finds.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use icegauge_common::{Context, Result};
use icegauge_table::manifest::ManifestFile;
use roaring::RoaringTreemap;

use super::Plan;
use super::arrivals::{Age, Arrivals};
use crate::split::{Choice, Reading};

/// Which of the snapshot's rows a plan has.
#[derive(Clone)]
pub(super) enum Subset {
    All,
    Arrived(Since),
    Earlier(Since),
    /// The files that may hold rows of both kinds.
    Mixed(Arc<Arrivals>),
    /// The files whose earlier rows went into those.
    Sources(Arc<Arrivals>),
}

#[derive(Clone)]
pub(super) struct Since {
    arrivals: Arc<Arrivals>,
    /// By the path of each mixed file that has some, once they have been found.
    new_rows: Option<Arc<HashMap<String, Choice>>>,
}

/// How many of a file's rows a plan has.
pub(super) enum Share {
    None,
    Some(Choice),
    All,
}

/// Files that were rewritten, before and after. Neither plan has a filter, which could fail on a row that is gone.
pub struct Rewritten {
    pub old: Plan,
    pub new: Plan,
}

impl Plan {
    /// Only the rows that arrived after a snapshot. If there are [rewritten](Self::rewritten) files, it has no splits
    /// until it is given their [new rows](Self::with_new_rows).
    pub async fn since(self, snapshot: Option<i64>) -> Result<Self> {
        let Some(snapshot) = snapshot else { return Ok(self) };
        let arrivals = Arc::new(Arrivals::find(&self.table, snapshot).await?);
        Ok(self.with_subset(Subset::Arrived(Since { arrivals, new_rows: None })))
    }

    /// What must be compared to find the rest of the rows that arrived, if anything.
    pub async fn rewritten(&self) -> Result<Option<Rewritten>> {
        let Subset::Arrived(Since { arrivals, new_rows: None }) = &self.subset else { return Ok(None) };
        if !arrivals.has_mixed_files() {
            return Ok(None);
        }
        let reading = Arc::new(Reading { filter: None, ..Reading::clone(&self.reading) });
        let new = Self { reading: reading.clone(), ..self.with_subset(Subset::Mixed(arrivals.clone())) };
        if new.all_splits().await?.is_empty() {
            return Ok(None);
        }
        // With the deletes of the snapshot, the sources give just the rows that were live in it.
        let data: BTreeMap<&String, &ManifestFile> = arrivals.sources.values().map(|it| (&it.path, &**it)).collect();
        let manifests = data.into_values().chain(&arrivals.delete_manifests).cloned().collect();
        let old = Self::of_manifests(self.table.clone(), reading, self.inner.pruner.clone(), manifests).await?;
        Ok(Some(Rewritten { old: old.with_subset(Subset::Sources(arrivals.clone())), new }))
    }

    /// Takes the positions of the new rows in the rewritten files, by their paths.
    pub fn with_new_rows(self, positions: impl IntoIterator<Item = (String, RoaringTreemap)>) -> Result<Self> {
        let Subset::Arrived(since) = &self.subset else { return Ok(self) };
        let listed = positions.into_iter().filter(|(_, positions)| !positions.is_empty());
        let new_rows: HashMap<String, Choice> = listed.map(|(path, rows)| (path, Choice::new(rows))).collect();
        self.inner.files.try_grow(new_rows.values().map(Choice::bytes).sum())?;
        Ok(self.with_subset(Subset::Arrived(Since { new_rows: Some(Arc::new(new_rows)), ..since.clone() })))
    }

    /// All the live rows, whatever [`Self::since`] left out.
    pub fn whole(&self) -> Self {
        match self.subset {
            Subset::All => self.clone(),
            _ => self.with_subset(Subset::All),
        }
    }

    /// The live rows that [`Self::since`] left out.
    pub fn earlier(&self) -> Option<Self> {
        let Subset::Arrived(since) = &self.subset else { return None };
        Some(self.with_subset(Subset::Earlier(since.clone())))
    }

    fn with_subset(&self, subset: Subset) -> Self {
        Self { subset, all: Arc::default(), ..self.clone() }
    }
}

impl Subset {
    /// Whether the manifest lists no file that the plan has.
    pub(super) fn leaves_out(&self, manifest: &ManifestFile) -> bool {
        match self {
            Self::Arrived(Since { arrivals, .. }) | Self::Mixed(arrivals) => arrivals.is_earlier(manifest),
            Self::All | Self::Earlier(_) | Self::Sources(_) => false,
        }
    }

    pub(super) fn share_of(&self, path: &str, manifest: &str) -> Result<Share> {
        let all_if = |is_in: bool| if is_in { Share::All } else { Share::None };
        Ok(match self {
            Self::All => Share::All,
            Self::Arrived(since) => since.new_share_of(path)?,
            Self::Earlier(since) => match since.new_share_of(path)? {
                Share::None => Share::All,
                Share::Some(choice) => Share::Some(choice.inverted()),
                Share::All => Share::None,
            },
            Self::Mixed(arrivals) => all_if(arrivals.age_of(path) == Age::Mixed),
            // The manifests are those of several snapshots, so two of them may list a file.
            Self::Sources(arrivals) => all_if(arrivals.sources.get(path).is_some_and(|own| own.path == manifest)),
        })
    }
}

impl Since {
    pub(super) fn rows(&self) -> u64 {
        let chosen = self.new_rows.iter().flat_map(|files| files.values()).map(|choice| choice.rows(u64::MAX));
        chosen.fold(self.arrivals.rows(), u64::saturating_add)
    }

    fn new_share_of(&self, path: &str) -> Result<Share> {
        Ok(match self.arrivals.age_of(path) {
            Age::Earlier => Share::None,
            Age::Arrived => Share::All,
            Age::Mixed => {
                let new_rows = self.new_rows.as_ref().context(|| "the rewritten files have not been compared")?;
                new_rows.get(path).cloned().map_or(Share::None, Share::Some)
            }
        })
    }
}
