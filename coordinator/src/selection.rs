//! SQL that selects the rows which miss a rule.

use std::ops::Bound;

use chrono::{DateTime, Utc};
use icegauge_checks::checks::lookup::Lookup;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::filter::Sql;
use icegauge_common::report::{Report, RuleReport, Status};
use icegauge_common::schema::{Schema, Type};
use icegauge_common::value::{MAX_SHOWN_BYTES, Value};
use icegauge_measure::measurement::{Interval, Measurement, Test};
use icegauge_scan::nested::merged;
use itertools::Itertools;
use serde_json::Value as Json;

use crate::bind::BoundRule;
use crate::judge;
use crate::run::Run;

/// A longer condition is of no use to a person.
const MOST_BYTES: usize = 8 << 10;

/// Spells the names of columns bare, which every engine reads alike, or else in quotes.
#[derive(Clone, Copy)]
struct Writer {
    quotes: bool,
}

/// Gives each failed rule on rows its `sql`, where one exists.
pub(crate) fn add_conditions(run: &Run, report: &mut Report) {
    for (bound, rule) in run.bound.rules.iter().zip(&mut report.rules) {
        let measurement =
            judge::measurement_of(run, bound).filter(|_| rule.status == Status::Failed && !bound.names_redacted);
        let Some(measurement) = measurement.filter(|measurement| !measurement.counts_elements()) else { continue };
        let unknown = bound.rule.check.get::<Lookup>().and_then(|_| missed_values(rule, measurement));
        // With a subquery it is no condition on one row, so its other parts alone can be tried.
        let tried = |writer: Writer| {
            let trial = writer.condition(measurement, writer.miss(measurement).unwrap_or_else(|| "true".into()))?;
            bind(&trial, measurement, run.now)?;
            let miss = match &unknown {
                Some(values) => {
                    Some(one_of(&writer.column(&measurement.columns[0]), values, measurement.columns[0].ty()))
                }
                None => writer.miss(measurement).or_else(|| writer.miss_among_rows(bound, measurement)),
            };
            writer.condition(measurement, miss?)
        };
        rule.sql =
            [false, true].into_iter().find_map(|quotes| tried(Writer { quotes })).filter(|sql| sql.len() <= MOST_BYTES);
        rule.sql_is_data = rule.sql.is_some() && unknown.is_some();
    }
}

/// The measurement's filter, narrowed to the groups that have these values.
pub(crate) fn in_groups(measurement: &Measurement, groups: &[&[Value]], now: DateTime<Utc>) -> Option<Sql> {
    let (writer, by) = (Writer { quotes: true }, &measurement.rule()?.group_by);
    let equals = |(column, value): (&ColumnRef, &Value)| match value {
        Value::Null => format!("{} IS NULL", writer.column(column)),
        value => format!("{} = {}", writer.column(column), literal(value, column.ty())),
    };
    let any =
        groups.iter().map(|values| format!("({})", by.iter().zip(*values).map(equals).join(" AND "))).join(" OR ");
    let text =
        measurement.filter.as_ref().map_or(any.clone(), |filter| format!("{} AND ({any})", enclosed(&filter.text)));
    icegauge_sql::bind(&text, &Schema { fields: merged(measurement.roots()) }, now).ok()
}

/// `None` unless it reads each of the measurement's columns, as it would not if a name were taken for a keyword.
fn bind(text: &str, measurement: &Measurement, now: DateTime<Utc>) -> Option<Sql> {
    let sql = icegauge_sql::bind(text, &Schema { fields: merged(measurement.roots()) }, now).ok()?;
    let is_expression = matches!(measurement.rule()?.test, Test::Holds(_));
    let mut needed = measurement.columns.iter().flat_map(ColumnRef::roots);
    (is_expression || needed.all(|field| sql.columns.iter().any(|read| read.id == field.id))).then_some(sql)
}

/// All the values that a lookup of one column missed, if the report has them all.
fn missed_values(rule: &RuleReport, measurement: &Measurement) -> Option<Vec<Value>> {
    let [column] = &measurement.columns[..] else { return None };
    let counted =
        rule.causes.iter().flat_map(|causes| &causes.values).map(|missed| (&missed.value, missed.count)).collect_vec();
    let shown = rule.examples.iter().flat_map(|example| example.values.values()).map(|value| (value, 1)).collect_vec();
    let is_whole =
        |values: &Vec<(&Json, u64)>| values.iter().map(|(_, count)| count).sum::<u64>() == rule.counts.misses();
    let values = [counted, shown].into_iter().find(is_whole)?;
    let texts = values
        .iter()
        .filter(|(value, _)| !value.is_null())
        .map(|(value, _)| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    let parse = |text: String| Value::try_parse(&text, column.ty()).filter(|_| text.len() <= MAX_SHOWN_BYTES);
    texts.unique().map(parse).collect()
}

impl Writer {
    /// Adds the rule's `where`, and what it makes of nulls, to the condition under which a value misses.
    fn condition(self, measurement: &Measurement, miss: String) -> Option<String> {
        let rule = measurement.rule()?;
        let is_expression = matches!(rule.test, Test::Holds(_));
        let columns = measurement.columns.iter().filter(|_| !is_expression).map(|column| self.column(column));
        let stand_ins = measurement.columns.iter().zip(&measurement.missing).filter(|(_, values)| !values.is_empty());
        let is_missing =
            stand_ins.map(|(column, values)| one_of(&self.column(column), values, column.ty())).collect_vec();
        let mut terms: Vec<String> = measurement.filter.iter().map(|filter| enclosed(&filter.text)).collect();
        if rule.nulls_fail {
            let is_null = columns.map(|column| format!("{column} IS NULL"));
            let any = is_null.chain(is_missing).chain(Some(miss).filter(|miss| miss != "false")).join(" OR ");
            terms.push(any);
        } else {
            let has_subquery = matches!(rule.test, Test::Known(_) | Test::NotListed);
            terms.extend(columns.filter(|_| has_subquery).map(|column| format!("{column} IS NOT NULL")));
            terms.extend(is_missing.iter().map(|is_missing| format!("({is_missing}) IS NOT TRUE")));
            terms.push(miss);
        }
        let is_alone = terms.len() == 1;
        let last = terms.last_mut()?;
        if !is_alone && last.contains(" OR ") {
            *last = format!("({last})");
        }
        Some(terms.join(" AND "))
    }

    /// Of a value that is not null. For a null it is not true.
    fn miss(self, measurement: &Measurement) -> Option<String> {
        let rule = measurement.rule()?;
        if let Test::Holds(sql) = &rule.test {
            return Some(if rule.nulls_fail {
                format!("{} IS NOT TRUE", enclosed(&sql.text))
            } else {
                format!("NOT {}", enclosed(&sql.text))
            });
        }
        let column = measurement.columns.first()?;
        let (value, ty) = (self.column(column), column.ty());
        let is_text = matches!(ty, Type::String | Type::Uuid);
        match &rule.test {
            Test::NotBlank if *ty == Type::String => Some(format!(r"regexp_like({value}, '^\s*$')")),
            Test::Anything | Test::NotBlank => Some("false".into()),
            Test::OneOf(values) if values.is_empty() => Some(format!("{value} IS NOT NULL")),
            Test::OneOf(values) => Some(format!("{value} NOT IN ({})", literals(values, ty))),
            Test::Matches(regex) if is_text => Some(format!("NOT regexp_like({value}, {})", quoted(regex))),
            Test::Within(interval) => Some(outside(&value, interval, ty)),
            Test::LengthWithin(interval) if is_text => {
                Some(outside(&format!("length({value})"), interval, &Type::Long))
            }
            Test::LengthWithin(interval) if matches!(ty, Type::List(_)) => {
                Some(outside(&format!("cardinality({value})"), interval, &Type::Long))
            }
            Test::Matches(_)
            | Test::LengthWithin(_)
            | Test::ConvertsTo(_)
            | Test::Holds(_)
            | Test::Known(_)
            | Test::NotListed
            | Test::Disjoint { .. }
            | Test::IsJson
            | Test::ReadsAs(_)
            | Test::ReadsWithin(..) => None,
        }
    }

    /// As [`Self::miss`], for a key check. The scanned table is `t`.
    fn miss_among_rows(self, bound: &BoundRule, measurement: &Measurement) -> Option<String> {
        let columns = measurement.columns.iter().map(|column| self.column(column)).collect_vec();
        let filter = |text: Option<&String>| text.map(|text| format!("{} AND ", enclosed(text))).unwrap_or_default();
        let (table, key, filter, is_lookup) = match bound.rule.check.get::<Lookup>() {
            Some(lookup) if lookup.table.reference.is_some() || lookup.table.name.contains('/') => return None,
            Some(lookup) => {
                let table = Some(lookup.table.name.as_str()).filter(|name| !name.is_empty()).unwrap_or("t");
                let spelled = |name: &str| name.split('.').map(|part| self.name(part)).join(".");
                (
                    spelled(table),
                    lookup.key.iter().map(|name| spelled(&name.to_string())).collect(),
                    filter(lookup.table.filter.as_ref()),
                    true,
                )
            }
            None if measurement.rule()?.test == Test::NotListed => {
                ("t".into(), columns.clone(), filter(measurement.filter.as_ref().map(|sql| &sql.text)), false)
            }
            None => return None,
        };
        let present = key.iter().map(|column| format!("{column} IS NOT NULL")).join(" AND ");
        let repeated =
            if is_lookup { String::new() } else { format!(" GROUP BY {} HAVING count(*) > 1", key.join(", ")) };
        let (from, not) =
            (format!("FROM {table} WHERE {filter}{present}{repeated}"), if is_lookup { "NOT " } else { "" });
        if let ([column], [key]) = (&columns[..], &key[..]) {
            return Some(format!("{column} {not}IN (SELECT {key} {from})"));
        }
        let renamed = key.iter().enumerate().map(|(index, column)| format!("{column} AS key_{index}")).join(", ");
        let equal =
            columns.iter().enumerate().map(|(index, column)| format!("other.key_{index} = {column}")).join(" AND ");
        Some(format!("{not}EXISTS (SELECT 1 FROM (SELECT {renamed} {from}) AS other WHERE {equal})"))
    }

    fn column(self, column: &ColumnRef) -> String {
        match &column.computed {
            Some(sql) => enclosed(&sql.text),
            None => column.column().parts().iter().map(|part| self.name(part)).join("."),
        }
    }

    fn name(self, name: &str) -> String {
        let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if is_word && !self.quotes { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
    }
}

/// A comment at its end must not swallow the bracket.
fn enclosed(sql: &str) -> String {
    let sql = sql.trim().trim_end_matches(';');
    format!("({sql}{})", if sql.contains("--") { "\n" } else { "" })
}

/// NaN is within no interval, and SQL has it above every number.
fn outside(value: &str, interval: &Interval, ty: &Type) -> String {
    let beyond = |end: &Bound<Value>, [of_included, of_excluded]: [&str; 2]| match end {
        Bound::Included(limit) => Some(format!("{value} {of_included} {}", literal(limit, ty))),
        Bound::Excluded(limit) => Some(format!("{value} {of_excluded} {}", literal(limit, ty))),
        Bound::Unbounded => None,
    };
    let beyond =
        [beyond(&interval.min, ["<", "<="]), beyond(&interval.max, [">", ">="])].into_iter().flatten().join(" OR ");
    let misses = if interval.outside { format!("NOT ({beyond})") } else { beyond };
    let covers_nan = !interval.outside && interval.max != Bound::Unbounded;
    if ty.is_float() && !covers_nan { format!("{misses} OR isnan({value})") } else { misses }
}

fn one_of(value: &str, values: &[Value], ty: &Type) -> String {
    if values.is_empty() { "false".into() } else { format!("{value} IN ({})", literals(values, ty)) }
}

fn literals(values: &[Value], ty: &Type) -> String {
    values.iter().map(|value| literal(value, ty)).join(", ")
}

fn literal(value: &Value, ty: &Type) -> String {
    let text = value.to_text(ty);
    match (value, ty) {
        (Value::Float(float), _) if !float.is_finite() => format!("CAST('{text}' AS DOUBLE)"),
        (Value::Float(float), Type::Float) if !(*float as f32).is_finite() => value.to_text(&Type::Double),
        (_, Type::String | Type::Uuid) => quoted(&text),
        (Value::Bytes(_), _) => format!("X'{text}'"),
        (_, Type::Date) => format!("DATE '{text}'"),
        (_, Type::Time) => format!("TIME '{text}'"),
        (_, Type::Timestamp { .. }) => format!("TIMESTAMP '{}'", text.replace('T', " ")),
        _ => text,
    }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
