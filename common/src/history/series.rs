//! A run belongs to a series: its table, its scope, and its project entry or else its rules. Trends, "since" and
//! "recovered" look no further than the series, so a scan with other rules changes no verdict but its own.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::{RunSummary, scope_id, short_hash};
use crate::encoding::fingerprint;
use crate::report::Report;
use crate::request::Request;

const SAMPLED_NAMES: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Series {
    /// The same in all the runs of one series.
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<ProjectEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<RulesFile>,
    /// Whether the run was stored without a series, so that only its scope says where it belongs.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_inferred: bool,
}

/// One of the `tables` of a project file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProjectEntry {
    pub project: String,
    pub name: String,
    /// As the file has it.
    pub table: String,
}

/// What a rules file is known by after it has been edited or moved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RulesFile {
    pub path: String,
    /// The paths of the files that were given beside it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub more: Vec<String>,
    pub object: Option<String>,
    /// A hash of its text, and of that of the other files.
    text: String,
    /// The lowest hashes of its rules' names. Files that share rules share some of these.
    names: BTreeSet<u32>,
}

impl RulesFile {
    fn new(request: &Request, report: &Report) -> Self {
        let names: BTreeSet<u32> = report.rules.iter().map(|rule| fingerprint(&rule.name) as u32).collect();
        let own = request.rules.as_ref().ok_or(&request.rules_file);
        let others: Vec<&String> = request.rules_texts.values().collect();
        Self {
            path: request.rules_file.clone().unwrap_or_default(),
            more: request.more_rules_files.clone(),
            object: request.object.clone(),
            text: if others.is_empty() { short_hash(&own) } else { short_hash(&(own, others)) },
            names: names.into_iter().take(SAMPLED_NAMES).collect(),
        }
    }

    /// A file that could not be read has no names, and is known by its path alone.
    fn continues(&self, earlier: &Self) -> bool {
        let shares_rules = self.names.is_empty() || earlier.names.is_empty() || !self.names.is_disjoint(&earlier.names);
        let has_same_paths = self.path == earlier.path && self.more == earlier.more;
        self.object == earlier.object && (self.text == earlier.text || (has_same_paths && shares_rules))
    }
}

impl Series {
    /// The series of a run that has none before it.
    pub fn new(request: &Request, report: &Report) -> Self {
        let rules = (!report.default_rules).then(|| RulesFile::new(request, report));
        let known_by = rules.as_ref().filter(|_| request.entry.is_none()).map(|rules| (&rules.text, &rules.object));
        let id = short_hash(&(scope_id(&report.scope), &request.entry, known_by));
        Self { id, entry: request.entry.clone(), rules, is_inferred: false }
    }

    /// For a run that was stored without one.
    pub fn inferred(run: &RunSummary) -> Self {
        Self { id: short_hash(&(scope_id(&run.scope), run.default_rules)), is_inferred: true, ..Self::default() }
    }

    fn continues(&self, earlier: &Self) -> bool {
        match (&self.rules, &earlier.rules) {
            _ if earlier.is_inferred || self.entry != earlier.entry => false,
            _ if self.entry.is_some() => true,
            (Some(rules), Some(earlier)) => rules.continues(earlier),
            (rules, earlier) => rules.is_none() && earlier.is_none(),
        }
    }
}

impl RunSummary {
    /// Makes it the next run of the series that it continues, if any. `earlier` are runs of its table, oldest first.
    pub fn join_series(&mut self, earlier: &[Self], report: &Report) {
        let mut seen = HashSet::new();
        let alike = earlier.iter().rev().filter(|run| run.scope == self.scope && run.id != self.id);
        let latest: Vec<&Self> = alike.filter(|run| seen.insert(&run.series.id)).collect();
        // An inferred series goes to the first run that judges all that failed in it.
        let is_judged = |name: &String| report.unfinished || report.rules.iter().any(|rule| rule.name == *name);
        let can_be_adopted = |run: &&&Self| {
            run.series.is_inferred && run.default_rules == self.default_rules && run.failed_rules.iter().all(is_judged)
        };
        let last = latest.iter().find(|run| self.series.continues(&run.series));
        if let Some(last) = last.or_else(|| latest.iter().find(can_be_adopted)) {
            self.series.id.clone_from(&last.series.id);
            if let (Some(rules), Some(known)) = (&mut self.series.rules, &last.series.rules)
                && rules.names.is_empty()
            {
                rules.names.clone_from(&known.names);
            }
        }
        let previous = earlier.iter().rfind(|run| self.comes_after(run));
        self.follow(previous, Some(report));
    }

    /// Whether the other is an earlier run of its series.
    pub fn comes_after(&self, other: &Self) -> bool {
        other.series.id == self.series.id && other.id != self.id && other.started_at <= self.started_at
    }
}

#[cfg(test)]
mod tests {
    use chrono::DateTime;

    use super::*;
    use crate::report::RuleReport;

    /// Numbers the series of runs that each have a rules file's path, and a rule for each letter of its text.
    fn series_of(scans: &[(&str, &str)]) -> Vec<usize> {
        let mut runs: Vec<RunSummary> = Vec::new();
        for (number, (path, text)) in scans.iter().enumerate() {
            let rule = |name: char| RuleReport { name: name.into(), ..RuleReport::default() };
            let report = Report {
                started_at: DateTime::from_timestamp(number as i64, 0).unwrap(),
                rules: text.chars().filter(char::is_ascii_alphabetic).map(rule).collect(),
                ..Report::default()
            };
            let request =
                Request { rules_file: Some(path.to_string()), rules: Some(text.to_string()), ..Request::default() };
            let mut run =
                RunSummary { series: Series::new(&request, &report), ..RunSummary::new(number.to_string(), &report) };
            run.join_series(&runs, &report);
            runs.push(run);
        }
        runs.iter().map(|run| runs.iter().position(|first| first.series.id == run.series.id).unwrap()).collect()
    }

    #[test]
    fn a_rules_file_keeps_its_series_when_it_is_edited_broken_or_moved() {
        assert_eq!(series_of(&[("x", "ab"), ("x", "bc"), ("x", "{"), ("x", "cd"), ("y", "cd")]), [0; 5]);
    }

    #[test]
    fn other_rules_are_another_series() {
        assert_eq!(series_of(&[("x", "ab"), ("y", "a"), ("x", "{"), ("x", "c"), ("x", "ab")]), [0, 1, 0, 3, 0]);
    }
}
