//! The parts of a stored rule's result that may hold a redacted value.

use std::collections::HashSet;

use super::{Redacted, WITHHELD};
use crate::report::{RuleReport, Status};

/// Their SQL may read any column, and may give it any name.
const QUERIES: [&str; 2] = ["query", "failed_rows"];
/// They show the values of another table beside those of the scanned one.
const COMPARISONS: [&str; 2] = ["reconcile", "same_rows"];
/// Their remarks may quote values.
const QUOTING: [&str; 5] = ["anomaly", "continuous", "drift", "intervals", "reconcile"];

impl Redacted {
    /// `columns` are the table's. Any other name in a rule is SQL, as `expr` gives it.
    pub(super) fn hide_in_rule(&self, rule: &mut RuleReport, columns: &HashSet<String>) {
        let is_hidden = |name: &str| self.touches(name) || (!columns.contains(name) && self.is_named_in(name));
        let check = rule.check.clone();
        let may_read =
            QUERIES.contains(&&*check) || rule.columns.is_empty() || rule.columns.iter().any(|name| is_hidden(name));
        rule.name = self.rule_name(&rule.name);
        rule.demands = None;
        rule.sql.take_if(|sql| may_read || self.is_named_in(sql));
        rule.columns.retain(|name| columns.contains(name) || !is_hidden(name));
        if may_read {
            hide_figures(rule);
        }
        if rule.message_is_data {
            rule.message = Some(WITHHELD.into());
        }
        for group in rule.groups.iter_mut().flat_map(|groups| &mut groups.worst) {
            group.name = self.label(&group.name);
        }
        // An example that is no row of the table has names of its own for its values.
        rule.examples.retain(|example| example.file.is_some() || !may_read);
        for example in &mut rule.examples {
            example.values.retain(|name, _| !is_hidden(name));
            example.key.retain(|name, _| !is_hidden(name));
            if let Some(file) = example.file.as_mut().filter(|file| self.hides_folders() && file.contains('=')) {
                let name = file.rsplit('/').next().unwrap_or_default();
                *file = format!("{}/{name}", self.up_to_folder(file));
            }
        }
        rule.causes.iter_mut().for_each(|causes| causes.hide(is_hidden, may_read));
        rule.changes.iter_mut().for_each(|changes| changes.hide(is_hidden));
        rule.anomalies.iter_mut().for_each(|found| found.redact(is_hidden));
    }

    /// For a rule of another table's run, which read this one.
    pub(super) fn hide_in_rule_elsewhere(&self, rule: &mut RuleReport) {
        if !QUERIES.contains(&&*rule.check) && !COMPARISONS.contains(&&*rule.check) {
            return;
        }
        rule.name = self.rule_name(&rule.name);
        hide_figures(rule);
        (rule.demands, rule.sql) = (None, None);
        rule.examples.clear();
        rule.groups.iter_mut().for_each(|groups| groups.worst.clear());
        rule.changes.iter_mut().for_each(|changes| changes.hide(|name| self.touches(name)));
        if rule.message_is_data {
            rule.message = Some(WITHHELD.into());
        }
    }
}

/// Of a rule that may have read a redacted column.
fn hide_figures(rule: &mut RuleReport) {
    rule.groups.iter_mut().flat_map(|groups| &mut groups.worst).for_each(|group| group.observed = None);
    let is_drift = rule.check == "drift";
    if rule.observed_is_data {
        rule.observed = None;
        // What `drift` expects comes from the values of earlier runs.
        rule.expected.take_if(|_| is_drift);
    }
    if QUOTING.contains(&&*rule.check) && rule.status != Status::Error && (rule.observed_is_data || !is_drift) {
        rule.message = None;
    }
}
