//! What is kept of a job. It is small, since it may lie in etcd: the request and the results are files in the state.

use chrono::{DateTime, Utc};
use icegauge_common::footprint::Footprint;
use icegauge_common::report::Status;
use icegauge_common::request::Request;
use icegauge_common::writing::Write;
use icegauge_coordinator::Pins;
use icegauge_proto::job;
use icegauge_sql::statement::Statement;
use serde::{Deserialize, Serialize};

use crate::tokens::{Caller, Scope};

/// Changes with the encoding of a record or of its request. Every earlier version is still read.
pub const RECORD_VERSION: u32 = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    pub id: String,
    /// As it was typed.
    pub table: String,
    pub is_query: bool,
    /// In an older record, only `is_query` tells.
    #[serde(default)]
    pub kind: Kind,
    pub owner: String,
    /// The owner's, which a resumed run keeps to.
    pub scope: Scope,
    /// Whether the owner may write within that scope.
    #[serde(default)]
    pub may_write: bool,
    /// The name and the location of each table that the job has opened.
    pub tables: Vec<(Option<String>, String)>,
    /// What the first run opened, so that no later one sees another snapshot.
    pub pins: Pins,
    /// Where the files that it read lie, once it has ended.
    #[serde(default)]
    pub footprint: Footprint,
    /// How often a new leader took it over.
    pub resumed: u32,
    /// How often one of those began to run it.
    #[serde(default)]
    pub restarts: u32,
    /// How many leaders died of their work while they ran it.
    #[serde(default)]
    pub crashes: u32,
    /// Set while the leader that runs it expects to die.
    #[serde(default)]
    pub alarm: Option<Alarm>,
    pub submitted_at: DateTime<Utc>,
    pub ended: Option<(DateTime<Utc>, End)>,
}

/// What a job is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Scan,
    Query,
    DryRun,
    Comparison,
    Commits,
    Anomalies,
    Write,
    Maintenance,
    /// Any other scan that stays out of the history.
    Profile,
}

impl Kind {
    pub fn of(request: &Request) -> Self {
        match request {
            Request { write: Some(Write::Exec { sql, .. }), .. }
                if matches!(Statement::parse(sql), Ok(Statement::Select(_))) =>
            {
                Self::Query
            }
            Request { write: Some(Write::Maintain(_)), .. } => Self::Maintenance,
            Request { write: Some(_), .. } => Self::Write,
            Request { compare: Some(_), .. } => Self::Comparison,
            Request { commits: true, .. } => Self::Commits,
            Request { sql: Some(_), .. } => Self::Query,
            Request { dry_run: true, .. } => Self::DryRun,
            Request { unrecorded: false, .. } => Self::Scan,
            Request { watch: Some(_), .. } => Self::Anomalies,
            Request { .. } => Self::Profile,
        }
    }
}

impl From<Kind> for job::Kind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Scan => Self::Scan,
            Kind::Query => Self::Query,
            Kind::DryRun => Self::DryRun,
            Kind::Comparison => Self::Comparison,
            Kind::Commits => Self::Commits,
            Kind::Anomalies => Self::Anomalies,
            Kind::Profile => Self::Profile,
            Kind::Write => Self::Write,
            Kind::Maintenance => Self::Maintenance,
        }
    }
}

/// Whether the job was the only one that ran when the alarm was raised.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Alarm {
    Alone,
    WithOthers,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    Reported(Results),
    Error(String),
    Cancelled,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Results {
    pub status: Status,
    pub score: Option<f64>,
    pub rows: u64,
    /// Each run writes to a folder of its own, so a deposed leader overwrites nothing.
    pub folder: String,
    pub row_files: usize,
}

impl Record {
    /// `None` if it is damaged, or of a later version.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let record: Self = serde_json::from_slice(bytes).ok()?;
        let kind = if record.is_query { Kind::Query } else { record.kind };
        (1..=RECORD_VERSION).contains(&record.version).then_some(Self { version: RECORD_VERSION, kind, ..record })
    }

    /// A caller sees a job only if it may touch every table in it. Until one is opened, that is not known.
    pub fn is_visible_to(&self, caller: &Caller) -> bool {
        let is_known = !self.tables.is_empty() || self.owner == caller.name || caller.scope.is_everything();
        is_known && self.tables.iter().all(|(name, location)| caller.scope.covers(name.as_deref(), location))
    }

    pub fn end(&self) -> Option<&End> {
        self.ended.as_ref().map(|(_, end)| end)
    }
}

#[cfg(test)]
mod tests {
    use icegauge_golden::{Layout, assert_pinned};

    use super::*;

    #[test]
    fn the_record_is_pinned() {
        let layout = Layout::json().with::<Record>("record").with::<Request>("request");
        assert_pinned("job-record", RECORD_VERSION, &layout.text());
    }

    #[test]
    fn every_version_so_far_is_read_whole_and_no_later_one() {
        let stored = std::fs::read_dir("../tests/golden/jobs-1").unwrap().map(|entry| entry.unwrap().path());
        let files: Vec<_> = stored.filter(|file| file.extension().is_some()).collect();
        assert_eq!(files.len(), 5);
        for bytes in files.iter().map(|file| std::fs::read(file).unwrap()) {
            let mut read = serde_json::to_value(Record::decode(&bytes).unwrap()).unwrap();
            let stored: serde_json::Map<_, _> = serde_json::from_slice(&bytes).unwrap();
            assert!(stored.iter().all(|(key, value)| key == "version" || read[key] == *value), "{read}");
            read["version"] = (RECORD_VERSION + 1).into();
            assert!(Record::decode(read.to_string().as_bytes()).is_none());
        }
    }
}
