//! The state of a table's files, as its metadata and a listing show it. Serialised, it is the JSON health report.

use serde::{Deserialize, Serialize};

use crate::report::{Status, TableInfo};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    pub version: u32,
    pub table: TableInfo,
    /// `failed` if a finding is a fault.
    pub status: Status,
    pub snapshots: u64,
    /// Of the current snapshot, as are `files` and `partitions`.
    pub manifests: u64,
    pub files: FileCounts,
    /// Faults first.
    pub findings: Vec<Finding>,
    /// Those with the most files first.
    pub partitions: Vec<PartitionHealth>,
}

/// What the manifests record. No data file is opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FileCounts {
    pub data_files: u64,
    pub data_bytes: u64,
    /// Before deletes.
    pub records: u64,
    pub small_files: u64,
    pub small_bytes: u64,
    /// Position and equality delete files.
    pub delete_files: u64,
    pub deletion_vectors: u64,
    pub delete_bytes: u64,
    /// Positions and keys. One may match no row, and a key may match many.
    pub delete_records: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PartitionHealth {
    /// Such as `day=2024-01-01/region=eu`. It holds data values.
    pub partition: String,
    pub spec_id: i32,
    #[serde(flatten)]
    pub files: FileCounts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    MissingFiles,
    WrongSizes,
    WrongStatistics,
    StalePaths,
    LaggingHint,
    SmallFiles,
    SmallPartitions,
    DeleteDebt,
    ManyManifests,
    OldSnapshots,
    UnreferencedFiles,
    GuessedPaths,
    SharedFolder,
    NoListing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    /// How many files, snapshots or versions it is about.
    pub count: u64,
    pub bytes: u64,
    pub summary: String,
    /// What it costs to leave it so.
    pub cost: String,
    /// Up to ten files, partitions or snapshots. They may hold data values.
    pub examples: Vec<String>,
    pub fixes: Vec<Fix>,
}

/// One way to mend a finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    pub with: Tool,
    pub statement: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tool {
    Spark,
    Trino,
    Shell,
    /// Advice in words.
    Manual,
}

impl Tool {
    pub fn title(self) -> &'static str {
        match self {
            Self::Spark => "Spark",
            Self::Trino => "Trino",
            Self::Shell => "Shell",
            Self::Manual => "Do",
        }
    }
}

impl FindingKind {
    /// Whether readers fail or go wrong, and not just slowly.
    pub fn is_fault(self) -> bool {
        matches!(self, Self::MissingFiles | Self::WrongSizes | Self::WrongStatistics)
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::MissingFiles => "Missing files",
            Self::WrongSizes => "Wrong sizes",
            Self::WrongStatistics => "Wrong statistics",
            Self::SmallPartitions => "Small partitions",
            Self::StalePaths => "Stale paths",
            Self::LaggingHint => "Lagging version hint",
            Self::SmallFiles => "Small files",
            Self::DeleteDebt => "Delete debt",
            Self::ManyManifests => "Many manifests",
            Self::OldSnapshots => "Old snapshots",
            Self::UnreferencedFiles => "Unreferenced files",
            Self::GuessedPaths => "Guessed paths",
            Self::SharedFolder => "Shared folder",
            Self::NoListing => "No listing",
        }
    }
}

impl Health {
    /// Takes out the partitions' values, and the paths whose folders give them away.
    pub fn redact(&mut self) {
        self.findings.iter_mut().for_each(|finding| finding.examples.clear());
        self.partitions.iter_mut().for_each(|partition| partition.partition = "redacted".into());
    }
}
