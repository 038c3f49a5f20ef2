//! Keeping a column's values out of the runs that were stored before it was redacted.
//!
//! A stored report does not say which columns each of its texts came from. Where a text may have come from a redacted
//! column, it goes.

mod rule;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{RunSummary, short_hash};
use crate::encoding::fingerprint;
use crate::report::{ColumnReport, Figures, Report, Scope, Status, TableInfo};

/// In the place of an error that was stored before the redaction.
pub const WITHHELD: &str = "the cause could quote a value that has since been redacted";

/// What one scan redacted.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Redacted {
    pub everything: bool,
    /// Of the table in which `field_ids` hold.
    pub uuid: Option<String>,
    pub field_ids: BTreeSet<i32>,
    /// Every name that those fields have had, in lower case.
    pub names: BTreeSet<String>,
    /// The partition fields that derive from them, in lower case.
    pub partition_fields: BTreeSet<String>,
}

impl Redacted {
    pub fn id(&self) -> String {
        short_hash(self)
    }

    /// Whether the run was kept without these values in the first place.
    pub fn was_applied_to(&self, run: &RunSummary) -> bool {
        run.redaction == Some(self.id())
    }

    /// Whether the report's own scan redacted these columns.
    pub fn is_applied_in(&self, report: &Report) -> bool {
        let mut columns = report.columns.iter().filter(|column| self.hides_column(&report.table, column)).peekable();
        columns.peek().is_some() && columns.all(|column| column.redacted)
    }

    pub fn hide_in_summary(&self, run: &mut RunSummary) {
        self.hide_in_scope(&mut run.scope);
        self.hide_in_rule_names(run);
        run.figures.clear();
        run.baselines.retain(|_, baseline| !baseline.shown_column.as_ref().is_some_and(|name| self.touches(name)));
        // A scan that did not get as far as the table's schema has read no value.
        if run.redaction.is_some() || !run.unfinished {
            run.error = run.error.as_ref().map(|_| WITHHELD.into());
        }
    }

    pub fn hide_in_report(&self, report: &mut Report) {
        let mut all = self.clone();
        for column in report.columns.iter_mut().filter(|column| self.hides_column(&report.table, column)) {
            all.names.insert(column.name.to_lowercase());
            column.redacted = true;
            column.profile = column.profile.take().map(Figures::counts_only);
        }
        self.hide_in_scope(&mut report.scope);
        let columns = report.columns.iter().map(|column| column.name.clone()).collect();
        report.rules.iter_mut().for_each(|rule| all.hide_in_rule(rule, &columns));
        report.changes.iter_mut().for_each(|changes| changes.hide(|column| all.touches(column)));
        for partition in report.partitions.iter_mut().flatten() {
            partition.partition = all.label(&partition.partition);
            partition.rules.iter_mut().for_each(|rule| rule.name = self.rule_name(&rule.name));
        }
        if all.hides_folders() {
            report.warnings.iter_mut().for_each(|warning| *warning = all.up_to_folder(warning));
        }
        if report.status == Status::Error {
            report.reason = report.reason.as_ref().map(|_| WITHHELD.into());
        }
    }

    /// For the summary of another table's run, whose rules read this table.
    pub fn hide_in_summary_elsewhere(&self, run: &mut RunSummary) {
        self.hide_in_rule_names(run);
        run.error = run.error.as_ref().map(|_| WITHHELD.into());
    }

    /// For its report.
    pub fn hide_in_report_elsewhere(&self, report: &mut Report) {
        report.rules.iter_mut().for_each(|rule| self.hide_in_rule_elsewhere(rule));
        report.changes.iter_mut().for_each(|changes| changes.hide(|column| self.touches(column)));
        if report.status == Status::Error {
            report.reason = report.reason.as_ref().map(|_| WITHHELD.into());
        }
    }

    fn hide_in_rule_names(&self, run: &mut RunSummary) {
        let names = run.failed_rules.iter_mut().chain(run.warned_rules.iter_mut().flatten());
        names.for_each(|name| *name = self.rule_name(name));
        run.failing_since = run.failing_since.iter().map(|(name, since)| (self.rule_name(name), *since)).collect();
    }

    fn hides_column(&self, table: &TableInfo, column: &ColumnReport) -> bool {
        let name = column.name.to_lowercase();
        self.everything
            || (self.uuid == table.uuid && self.field_ids.contains(&column.field_id))
            || self.names.iter().any(|hidden| is_within(&name, hidden))
    }

    /// Whether the column is redacted, holds a field that is, or lies in one.
    fn touches(&self, column: &str) -> bool {
        let column = column.to_lowercase();
        self.everything || self.names.iter().any(|hidden| is_within(&column, hidden) || is_within(hidden, &column))
    }

    /// Whether SQL may read a redacted column.
    fn is_named_in(&self, sql: &str) -> bool {
        let sql = sql.to_lowercase();
        let words = |text: &str| -> BTreeSet<String> {
            text.split(|c| !is_word(c)).filter(|word| !word.is_empty()).map(str::to_owned).collect()
        };
        let named = words(&sql);
        self.everything || self.names.iter().any(|name| words(name.split('.').next().unwrap_or(name)).is_subset(&named))
    }

    fn hides_folders(&self) -> bool {
        self.everything || !self.partition_fields.is_empty()
    }

    fn hide_in_scope(&self, scope: &mut Scope) {
        if scope.filter.as_ref().is_some_and(|sql| self.is_named_in(sql) && !sql.starts_with("redacted (")) {
            *scope = scope.with_filter_hidden();
        }
    }

    /// A default name is `check(columns or SQL)`, followed by the rule's `where`.
    fn rule_name(&self, name: &str) -> String {
        let Some((check, rest)) = name.split_once('(') else { return name.to_owned() };
        let has_expr = rest.contains(['(', '\'', '=', '<', '>']);
        let holds_sql =
            matches!(check, "expression" | "query" | "failed_rows") || has_expr || rest.contains(") where ");
        // The column's name may be in the part that was cut off.
        if holds_sql && (self.is_named_in(rest) || rest.contains('…')) {
            return format!("{check}(redacted {:04x})", fingerprint(name) as u16);
        }
        name.to_owned()
    }

    /// A label is `name=value/name=value`. A value may hold a slash, so all that follows a redacted name goes.
    fn label(&self, label: &str) -> String {
        let mut starts = [0].into_iter().chain(label.match_indices('/').map(|(at, _)| at + 1));
        let up_to_value = starts.find_map(|start| {
            let (name, _) = label[start..].split_once('=')?;
            let is_hidden = self.touches(name) || self.partition_fields.contains(&name.to_lowercase());
            is_hidden.then(|| &label[..start + name.len()])
        });
        up_to_value.map_or_else(|| label.to_owned(), |kept| format!("{kept}=redacted"))
    }

    /// Writers escape a folder's name in many ways, so the text ends at the first partition folder, whichever it is.
    fn up_to_folder(&self, text: &str) -> String {
        text.split_once('=').map_or_else(|| text.to_owned(), |(kept, _)| format!("{kept}=redacted"))
    }
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Whether a column is the other, or a field below it.
fn is_within(column: &str, other: &str) -> bool {
    column.strip_prefix(other).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

impl Scope {
    /// A filter on a redacted column can quote its values. A short hash still tells two filters apart.
    pub fn with_filter_hidden(&self) -> Self {
        let hidden = |sql: &String| format!("redacted ({:04x})", fingerprint(sql) as u16);
        Self { filter: self.filter.as_ref().map(hidden), ..self.clone() }
    }
}

impl Figures {
    /// What is shown of a redacted column.
    pub fn counts_only(self) -> Self {
        let Self { unit, count, nulls, nans, infinities, distinct, blanks, empties, mut estimated, .. } = self;
        estimated.retain(|name| name == "distinct");
        Self { unit, count, nulls, nans, infinities, distinct, blanks, empties, estimated, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn email() -> Redacted {
        Redacted {
            names: ["user.email".into()].into(),
            partition_fields: ["bucket".into()].into(),
            ..Redacted::default()
        }
    }

    #[test]
    fn a_label_ends_at_its_first_redacted_value() {
        let labels = ["day=1/User.Email=a/b=c/zone=2", "bucket=3", "day=1/user.emails=2"].map(|it| email().label(it));
        assert_eq!(labels, ["day=1/User.Email=redacted", "bucket=redacted", "day=1/user.emails=2"]);
    }

    /// A report in which `okapi` stands wherever a value of `user.email` may.
    fn stored() -> Report {
        let row = json!({"user.email": "okapi", "id": 7});
        let finding =
            json!({"column": "user.email", "metric": "new_category_share", "value": "okapi", "summary": "okapi"});
        let changed = json!({"change": "changed", "key": row, "before": row, "after": row});
        let counts = json!(crate::report::Counts::default());
        let with_counts = |mut fields: Json| {
            fields.as_object_mut().unwrap().extend(counts.as_object().unwrap().clone());
            fields
        };
        let group = with_counts(json!({"name": "id=7", "observed": "okapi"}));
        let rules = [
            json!({"check": "range", "columns": ["id"], "sql": "id < 0 AND user.email = 'okapi'",
                "examples": [{"file": "f", "values": {"id": 7}, "key": row}],
                "causes": {"segments": [{"where": row}], "values": [{"value": 7}]}}),
            json!({"check": "allowed", "name": "allowed(nullif(user.email, 'okapi'))", "columns": ["lower(user.email)"],
                "examples": [{"file": "f", "values": {"lower(user.email)": "okapi"}}],
                "causes": {"values": [{"value": "okapi"}]}}),
            json!({"check": "metric", "columns": ["user.email"], "groups": {"total": 1, "failed": 1, "worst": [group]}}),
            json!({"check": "continuous", "columns": ["user.email"], "message": "okapi is missing",
                "examples": [{"values": {"from": "okapi"}}]}),
            json!({"check": "anomaly", "message": "okapi", "anomalies": {"anomalies": [
                finding,
                {"column": "id", "summary": "Mostly where okapi", "segment": row, "evidence": [finding]},
                {"column": "user.email", "metric": "max", "summary": "okapi"},
            ]}}),
            json!({"check": "same_rows", "changes": with_counts(json!({"examples": [changed]}))}),
            json!({"check": "failed_rows", "examples": [{"values": {"renamed": "okapi"}}]}),
            json!({"check": "query", "observed": "okapi", "observed_is_data": true}),
        ];
        let columns = json!([{"name": "id"}, {"name": "user.email"}]);
        serde_json::from_value(json!({"columns": columns, "rules": rules.map(with_counts)})).unwrap()
    }

    fn leaks(report: &Report) -> Vec<&str> {
        let leaking = report.rules.iter().filter(|rule| json!(rule).to_string().contains("okapi"));
        leaking.map(|rule| rule.check.as_str()).collect()
    }

    #[test]
    fn no_part_of_a_rule_keeps_a_value_and_other_columns_keep_theirs() {
        let mut report = stored();
        assert_eq!(leaks(&report).len(), report.rules.len());
        email().hide_in_report(&mut report);
        assert_eq!(leaks(&report), [""; 0]);
        let range = &report.rules[0];
        assert_eq!((json!(range.examples[0].key), range.causes.as_ref().unwrap().values.len()), (json!({"id": 7}), 1));
        assert_eq!(report.rules[4].anomalies.as_ref().unwrap().anomalies.len(), 1);
    }

    #[test]
    fn another_table_loses_only_what_its_rules_may_have_read_here() {
        let mut report = stored();
        email().hide_in_report_elsewhere(&mut report);
        assert_eq!(leaks(&report), ["range", "allowed", "metric", "continuous", "anomaly"]);
    }

    #[test]
    fn only_names_that_hold_sql_on_the_column_change() {
        for name in ["not_null(user.email)", "expression(users > 1)", "my rule"] {
            assert_eq!(email().rule_name(name), name);
        }
        for name in ["expression(\"user\".email <> 'okapi')", "unique(id) where user['email'] = 'okapi'"] {
            assert!(!email().rule_name(name).contains("okapi"));
        }
    }
}
