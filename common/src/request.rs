//! What a user asks for. The same request runs in the user's process or on a coordinator, and holds no credential.

use crate::writing::Write;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::changes::Comparison;
use crate::csv::CsvOptions;
use crate::history::ProjectEntry;
use crate::report::{Scope, Severity};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    /// A folder, a metadata file, the URL of either, or `catalog.namespace.table`.
    pub table: String,
    /// The folder at which a relative `table` starts.
    pub base: String,
    /// `FROM`, `TO` pairs for recorded paths.
    pub maps: Vec<(String, String)>,
    /// Of every CSV file that it reads.
    pub csv: CsvOptions,

    pub snapshot: Option<i64>,
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    pub as_of: Option<String>,
    /// A snapshot's id, or `last-passed`.
    pub since: Option<String>,
    #[serde(rename = "where")]
    pub filter: Option<String>,
    pub columns: Vec<String>,

    /// A query to run in the place of a scan.
    pub sql: Option<String>,
    /// A comparison of rows to make in the place of a scan.
    pub compare: Option<Comparison>,
    /// Asks for the table's commits in the place of a scan.
    pub commits: bool,
    /// A write to make in the place of a scan.
    pub write: Option<Write>,
    /// The table for the new rows that would stop a write.
    pub quarantine: Option<String>,
    /// The table to which a row is added for each rule.
    pub results: Option<String>,

    /// The text of a rules file or a contract.
    pub rules: Option<String>,
    /// Where that text came from. Its folder is where a rule's relative `table` starts.
    pub rules_file: Option<String>,
    /// The paths of further rules files.
    pub more_rules_files: Vec<String>,
    /// The text of each of those, and of each file that is included, by its path.
    pub rules_texts: BTreeMap<String, String>,
    /// Adds a rule of this severity that watches the table for anomalies.
    pub watch: Option<Severity>,
    /// Why that file could not be read. The scan ends with this error, and is kept as a run.
    pub rules_error: Option<String>,
    /// Which object of a contract describes the table.
    pub object: Option<String>,
    pub variables: BTreeMap<String, String>,
    pub only: Vec<String>,
    pub dry_run: bool,
    pub allow_empty: bool,

    pub no_profile: bool,
    pub by_partition: bool,
    pub explain: bool,
    pub failed_rows: bool,
    pub redact: Vec<String>,
    pub no_values: bool,
    pub no_cache: bool,
    /// A step of another command, which has no place in the table's history.
    pub unrecorded: bool,
    /// The project's table that the scan is made for.
    pub entry: Option<ProjectEntry>,
}

impl Request {
    /// With the text of its rules file, or the reason why there is none.
    pub fn with_rules(self, text: Option<crate::Result<String>>) -> Self {
        match text.transpose() {
            Ok(rules) => Self { rules, ..self },
            Err(error) => Self { rules_error: Some(error.message), ..self },
        }
    }

    pub fn scope(&self) -> Scope {
        Scope {
            reference: self.reference.clone().filter(|name| name != "main"),
            time_travel: self.snapshot.is_some() || self.as_of.is_some(),
            filter: self.filter.clone(),
            since: self.since.clone(),
            columns: self.columns.clone(),
            only: self.only.clone(),
        }
    }
}
