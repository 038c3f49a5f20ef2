//! What a scan gives its user. Serialised, it is the JSON report; every other format is drawn from it.

use crate::maintenance::Maintained;
use crate::writing::Written;
use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::anomalies::Anomalies;
use crate::causes::Causes;
use crate::changes::Changes;
use crate::commits::Commit;
use crate::schema::{Field, Schema, Type};
use crate::{Context, Result};

pub const REPORT_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub version: u32,
    pub table: TableInfo,
    /// The one time by which every rule of the run was judged.
    pub started_at: DateTime<Utc>,
    pub scope: Scope,
    /// Whether it had no rules file, and so only the rules that every column gets.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub default_rules: bool,
    pub status: Status,
    /// Why the status is not `passed` where no rule says so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Whether these are the running figures of a scan that has not ended.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
    /// Whether the rules were only checked against the schema.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// Whether the scan ended before it had any figure. Only the history holds such a report, and `reason` says why.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unfinished: bool,
    pub score: Option<f64>,
    pub dimensions: BTreeMap<Dimension, f64>,
    pub rows: u64,
    pub columns: Vec<ColumnReport>,
    pub rules: Vec<RuleReport>,
    /// What a data contract asks for that is prose, or meant for another engine.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_run: Vec<NotRun>,
    /// Worst first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partitions: Option<Vec<PartitionReport>>,
    /// Of a comparison of rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
    /// Of a request for them, newest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commits: Option<Vec<Commit>>,
    /// Of a write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written: Option<Written>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub maintained: Option<Maintained>,
    /// Oddities of the table that did not stop the scan. They hold no data values.
    pub warnings: Vec<String>,
    pub work: Work,
}

impl Report {
    /// The top-level columns that it lists, with the fields below them.
    pub fn schema(&self) -> Result<Schema> {
        Ok(Schema { fields: self.fields_below(&[])? })
    }

    fn fields_below(&self, parent: &[String]) -> Result<Vec<Field>> {
        let children =
            self.columns.iter().filter(|column| column.path.split_last().is_some_and(|(_, up)| up == parent));
        let field = |column: &ColumnReport| {
            let below = || self.fields_below(&column.path);
            let ty = match column.type_name.as_str() {
                "struct" => Type::Struct(below()?),
                "list" => Type::List(below()?.pop().map(Box::new).context(|| "a list has no element")?),
                "map" => Type::Map(below()?.try_into().ok().context(|| "a map has no key or no value")?),
                name => name.parse()?,
            };
            Ok(Field::optional(column.field_id, &column.path[parent.len()], ty))
        };
        children.map(field).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TableInfo {
    pub name: String,
    /// Where it was read.
    pub location: String,
    /// Text, since many JSON readers round a 19-digit number.
    pub snapshot_id: Option<String>,
    pub metadata_file: String,
    pub uuid: Option<String>,
    pub format_version: u8,
    pub committed_at: Option<DateTime<Utc>>,
}

/// Which rows, columns and rules a run covered. Only runs of the same scope are compared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    /// Whether a snapshot was chosen by id or by time.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub time_travel: bool,
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Passed,
    Failed,
    Error,
    /// Of a rule only: there was nothing to judge.
    NoData,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dimension {
    #[default]
    Accuracy,
    Completeness,
    Conformity,
    Consistency,
    Coverage,
    Timeliness,
    Uniqueness,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    #[default]
    Error,
    Warn,
}

/// What is counted: below a list or a map there is a value for each element.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    #[default]
    Rows,
    Elements,
    /// Of `per` on a metric, or of `by`.
    Groups,
    /// Those from the first to the last that `continuous` found.
    Periods,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ColumnReport {
    pub name: String,
    pub path: Vec<String>,
    #[serde(rename = "type")]
    pub type_name: String,
    pub field_id: i32,
    pub score: Option<f64>,
    /// Its values are kept out: it has counts and nothing else.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
    /// Absent when the scan made no profile.
    #[serde(flatten)]
    pub profile: Option<Figures>,
}

/// A column's profile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    pub unit: Unit,
    /// How many rows or elements there are, nulls included.
    pub count: u64,
    pub nulls: u64,
    pub nans: Option<u64>,
    pub infinities: Option<u64>,
    pub min: Json,
    pub max: Json,
    pub distinct: Option<u64>,
    pub mean: Option<f64>,
    pub stddev: Option<f64>,
    /// Keyed by `0.01`, `0.25`, `0.5`, `0.75` and `0.99`.
    pub quantiles: Option<Map<String, Json>>,
    /// For each quantile that is an estimate, the two values between which the true one lies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quantile_bounds: Option<Map<String, Json>>,
    pub top: Vec<TopValue>,
    /// Which of `distinct`, `quantiles` and `top` are estimates.
    pub estimated: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub histogram: Option<Histogram>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blanks: Option<u64>,
    /// In code points for a string, in bytes for binary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub length: Option<Sizes>,
    /// Of the lists or maps that are not null.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Sizes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub empties: Option<u64>,
}

impl Figures {
    /// Its single figures, under the names that `metric` rules use. What does not exist is null.
    pub fn named(&self) -> Vec<(&'static str, Json)> {
        let quantile = |at: &str| self.quantiles.as_ref().and_then(|all| all.get(at)).cloned().unwrap_or_default();
        let lengths = self.length.clone().or(self.size.clone()).unwrap_or_default();
        vec![
            ("nulls", self.nulls.into()),
            ("null_percent", (self.count > 0).then(|| 100.0 * self.nulls as f64 / self.count as f64).into()),
            ("nans", self.nans.into()),
            ("blanks", self.blanks.into()),
            ("distinct", self.distinct.into()),
            ("min", self.min.clone()),
            ("p1", quantile("0.01")),
            ("p25", quantile("0.25")),
            ("median", quantile("0.5")),
            ("p75", quantile("0.75")),
            ("p99", quantile("0.99")),
            ("max", self.max.clone()),
            ("mean", self.mean.into()),
            ("stddev", self.stddev.into()),
            ("min_length", lengths.min.into()),
            ("max_length", lengths.max.into()),
            ("mean_length", lengths.mean.into()),
        ]
    }

    /// Whether the figure of this name in [`Self::named`] is an estimate.
    pub fn is_estimate(&self, name: &str) -> bool {
        let listed_as = if matches!(name, "p1" | "p25" | "median" | "p75" | "p99") { "quantiles" } else { name };
        self.estimated.iter().any(|figure| figure == listed_as)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopValue {
    pub value: Json,
    pub count: u64,
}

/// Bins of equal width over the finite values, lowest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    pub bins: Vec<Bin>,
    pub estimated: bool,
}

/// It runs from its own `from` up to the next bin's, and the last one up to the column's `max`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bin {
    pub from: Json,
    pub count: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sizes {
    pub min: Option<u64>,
    pub max: Option<u64>,
    pub mean: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RuleReport {
    pub name: String,
    pub check: String,
    pub columns: Vec<String>,
    pub dimension: Dimension,
    pub severity: Severity,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// What it asks for, in one sentence. A rule on a redacted column has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub demands: Option<String>,
    /// Of a failed rule: a condition that selects the rows that miss.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sql: Option<String>,
    /// Whether `sql` lists values that were met among the rows.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sql_is_data: bool,
    /// The score that it needs, unless it has `max_failed` or `expected`.
    pub threshold: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_failed: Option<u64>,
    pub status: Status,
    pub score: Option<f64>,
    /// All zero for a rule that judges the table as a whole.
    #[serde(flatten)]
    pub counts: Counts,
    /// Absent for a rule that judges the table as a whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<Unit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duplicate_keys: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub surplus_rows: Option<u64>,
    /// The figure that was judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed: Option<Json>,
    /// Whether `observed` comes from the data's values, and is no count, time of a commit or fact of the schema.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub observed_is_data: bool,
    /// What `observed` had to be, in words, such as `at least 100`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected: Option<String>,
    /// Why it could not run, or a remark on its result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Whether `message` is an error that the rule met among the rows, which may quote a value.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub message_is_data: bool,
    /// Its line in the rules file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// The name of that file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups: Option<Groups>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub examples: Vec<Example>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub causes: Option<Causes>,
    /// Of `same_rows`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
    /// Of `anomaly`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub anomalies: Option<Anomalies>,
}

/// The first five add up to the rows or elements that were scanned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub passed: u64,
    pub failed: u64,
    pub miscast: u64,
    pub empty: u64,
    pub ignored: u64,
    /// How many of `ignored` were so for a null, and not by the rule's `where`.
    pub ignored_nulls: u64,
}

impl Counts {
    pub fn misses(&self) -> u64 {
        self.failed + self.miscast + self.empty
    }

    /// It is 100 only when nothing missed, however many rows passed.
    pub fn score(&self) -> Option<f64> {
        let judged = self.passed + self.misses();
        let score = (judged > 0).then(|| 100.0 * self.passed as f64 / judged as f64)?;
        Some(if self.misses() > 0 { score.min(100f64.next_down()) } else { 100.0 })
    }

    pub fn add(&mut self, other: &Self) {
        self.passed += other.passed;
        self.failed += other.failed;
        self.miscast += other.miscast;
        self.empty += other.empty;
        self.ignored += other.ignored;
        self.ignored_nulls += other.ignored_nulls;
    }
}

/// The mean of the scores that exist. It is 100 only when all of them are.
pub fn mean_score(scores: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    let scores: Vec<f64> = scores.into_iter().flatten().collect();
    let mean = (!scores.is_empty()).then(|| scores.iter().sum::<f64>() / scores.len() as f64)?;
    Some(if scores.iter().any(|score| *score < 100.0) { mean.min(100f64.next_down()) } else { 100.0 })
}

/// The groups of a rule that has `per`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Groups {
    pub total: u64,
    pub failed: u64,
    /// Up to ten groups that failed, worst first.
    pub worst: Vec<Scored>,
}

/// A group, or a rule within a partition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scored {
    /// A group's name holds data values.
    pub name: String,
    pub score: Option<f64>,
    #[serde(flatten)]
    pub counts: Counts,
    /// A group's figure, for `per` on a metric.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed: Option<Json>,
}

/// A row that missed a rule, or else a group, a gap or a row of a query. Only the first has a file and a position.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Example {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pos: Option<u64>,
    /// The rule's columns, less the redacted ones.
    pub values: Map<String, Json>,
    /// The row's identifier fields, or those of the first `unique` rule, less the redacted ones.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub key: Map<String, Json>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NotRun {
    pub name: String,
    pub reason: String,
    pub line: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PartitionReport {
    /// Such as `day=2024-01-01/region=eu`. It holds data values.
    pub partition: String,
    pub rows: u64,
    pub score: Option<f64>,
    /// Up to ten rules that rows missed here, worst first.
    pub rules: Vec<Scored>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    pub files_read: u64,
    pub files_reused: u64,
    /// Data files that the filter ruled out by their partition or bounds.
    pub files_pruned: u64,
    pub bytes_read: u64,
    pub workers: u64,
    pub tasks: u64,
    pub retries: u64,
    pub seconds: f64,
    /// With stored state: how many data files were read for each reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub read_because: BTreeMap<String, u64>,
}
