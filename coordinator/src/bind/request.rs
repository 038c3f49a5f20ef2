//! The rules and the columns that a request asks for.

use std::collections::HashSet;

use icegauge_checks::checks::anomaly::Anomaly;
use icegauge_checks::checks::not_empty::NotEmpty;
use icegauge_checks::{Check, Rule, RuleSet, names};
use icegauge_common::column_index::ColumnIndex;
use icegauge_common::report::Severity;
use icegauge_common::request::Request;
use icegauge_common::schema::{Column, ColumnName, FieldId, Schema};
use icegauge_common::{Context, Error, Result};
use icegauge_scan::plan::Opened;

/// The request's rules, and the one that watches its table.
pub(crate) fn rules(request: &Request, table: &Opened) -> Result<RuleSet> {
    let mut set = written_rules(request, table)?;
    let is_watched = set.rules.iter().any(|rule| rule.check.get::<Anomaly>().is_some());
    if let Some(severity) = request.watch.filter(|_| !is_watched) {
        set.rules.push(Rule { severity, ..Rule::new("anomaly".into(), Check::table(Anomaly::default())) });
        names::make_distinct(set.rules.iter_mut());
    }
    Ok(set)
}

/// Without a file, each top-level column gets a rule that only warns, so that a bare scan has a
/// score.
fn written_rules(request: &Request, table: &Opened) -> Result<RuleSet> {
    if request.rules.is_none() {
        let columns = chosen_columns(request, &table.schema)?;
        let chosen: HashSet<FieldId> = columns.iter().map(|column| column.field().id).collect();
        let is_outermost =
            |column: &&Column| column.0.iter().rev().nth(1).is_none_or(|parent| !chosen.contains(&parent.id));
        let rule = |column: &Column| {
            let check = Check::rows(NotEmpty { column: ColumnName::Parts(column.parts()) });
            Rule { severity: Severity::Warn, ..Rule::new(format!("not_empty({})", column.name()), check) }
        };
        if !request.only.is_empty() {
            return Err(Error::new("--only picks among the rules of a file; give one with --rules"));
        }
        let rules = columns.iter().filter(|_| request.sql.is_none()).filter(is_outermost).map(rule).collect();
        return Ok(RuleSet { rules, ..RuleSet::default() });
    }
    icegauge_checks::parse_files(request, &table.name, &table.schema)
}

pub(super) fn chosen_columns<'a>(request: &Request, schema: &'a Schema) -> Result<Vec<Column<'a>>> {
    let mut columns = schema.columns();
    if !request.columns.is_empty() {
        let index = ColumnIndex::new(schema);
        let find = |name: &String| Ok(index.find(&ColumnName::Text(name.clone())).context(|| "--columns")?.field().id);
        let chosen: HashSet<FieldId> = request.columns.iter().map(find).collect::<Result<_>>()?;
        columns.retain(|column| column.0.iter().any(|field| chosen.contains(&field.id)));
    }
    Ok(columns)
}
