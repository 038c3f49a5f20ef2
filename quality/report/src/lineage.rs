//! A run as OpenLineage events, with the facets for data quality.

use chrono::{DateTime, TimeDelta, Utc};
use icegauge_common::encoding::fingerprint;
use icegauge_common::location::Location;
use icegauge_common::report::{ColumnReport, Report, RuleReport, Status};
use serde_json::{Map, Value as Json, json};

use crate::view::{Rule, Values, label};

const PRODUCER: &str = concat!("urn:icegauge:", env!("CARGO_PKG_VERSION"));
const SPEC: &str = "https://openlineage.io/spec";

/// The run's first event and its last, with no data values.
pub fn start_and_end(report: &Report) -> [Json; 2] {
    [event(report, "START", report.started_at), end(report, Values::Withheld)]
}

pub(crate) fn end(report: &Report, values: Values) -> Json {
    let took = TimeDelta::microseconds((report.work.seconds * 1e6) as i64);
    // Rules that fail are what a run found, and no failure of its own.
    let kind = if report.status == Status::Error { "FAIL" } else { "COMPLETE" };
    let mut event = event(report, kind, report.started_at.checked_add_signed(took).unwrap_or(report.started_at));
    if report.table.location.is_empty() {
        return event;
    }
    let was_judged = report.written.as_ref().is_none_or(|written| written.judged.is_some());
    if was_judged {
        event["inputs"] = json!([input(report, values)]);
    }
    if let Some(written) = report.written.as_ref().filter(|written| written.snapshot_id.is_some()) {
        let mut output = dataset(&report.table.location, written.snapshot_id.as_ref());
        let rows = facet("1-0-2", "OutputStatisticsOutputDatasetFacet", json!({"rowCount": written.rows_added}));
        output["outputFacets"] = json!({"outputStatistics": rows});
        event["outputs"] = json!([output]);
    }
    event
}

fn event(report: &Report, kind: &str, time: DateTime<Utc>) -> Json {
    // A run that is drawn again has the same id. It is a UUID of version 7, which sorts by time.
    let hash = fingerprint(&(&report.table.name, &report.table.location, report.started_at)).to_le_bytes();
    let millis = report.started_at.timestamp_millis().unsigned_abs();
    let id = uuid::Builder::from_unix_timestamp_millis(millis, &std::array::from_fn(|at| hash[at])).into_uuid();
    let verb = if report.written.is_some() { "write" } else { "scan" };
    json!({
        "eventType": kind,
        "eventTime": time,
        "producer": PRODUCER,
        "schemaURL": format!("{SPEC}/2-0-2/OpenLineage.json#/$defs/RunEvent"),
        "run": {"runId": id},
        "job": {"namespace": "icegauge", "name": format!("{verb}.{}", report.table.name)},
        "inputs": [],
        "outputs": [],
    })
}

fn input(report: &Report, values: Values) -> Json {
    // The rows that a write judged were in no snapshot yet, and plain files have none.
    let has_version = report.written.is_none() && report.table.format_version > 0;
    let mut input = dataset(&report.table.location, report.table.snapshot_id.as_ref().filter(|_| has_version));
    if report.unfinished || report.partial || report.dry_run {
        return input;
    }
    let assertions: Json = report.rules.iter().map(|rule| assertion(rule, values)).collect();
    let columns: Map<_, _> = report.columns.iter().filter_map(|column| column_metrics(column, values)).collect();
    let metrics = json!({"rowCount": report.rows, "lastUpdated": report.table.committed_at, "columnMetrics": columns});
    input["inputFacets"] = json!({
        "dataQualityAssertions": facet("1-1-0", "DataQualityAssertionsDatasetFacet", json!({"assertions": assertions})),
        "dataQualityMetrics": facet("1-0-3", "DataQualityMetricsInputDatasetFacet", without_nulls(metrics)),
    });
    input
}

/// Named by its folder, as OpenLineage's conventions have it for a store.
fn dataset(location: &str, snapshot_id: Option<&String>) -> Json {
    let at = Location::parse(location);
    let path = at.segments().collect::<Vec<_>>().join("/");
    let (namespace, name) = match (at.store(), at.scheme) {
        (("file", _), _) => ("file".into(), format!("/{path}")),
        (_, "wasb" | "wasbs") => (format!("wasbs://{}", at.authority), path),
        (("abfs", container), _) => (format!("abfss://{}", container.replacen(".blob.", ".dfs.", 1)), path),
        ((scheme, bucket), _) => (format!("{scheme}://{bucket}"), path),
    };
    let version = |id| json!({"version": facet("1-0-1", "DatasetVersionDatasetFacet", json!({"datasetVersion": id}))});
    json!({"namespace": namespace, "name": name, "facets": snapshot_id.map_or(json!({}), version)})
}

fn facet(version: &str, name: &str, mut fields: Json) -> Json {
    fields["_producer"] = PRODUCER.into();
    fields["_schemaURL"] = format!("{SPEC}/facets/{version}/{name}.json#/$defs/{name}").into();
    fields
}

fn assertion(rule: &RuleReport, values: Values) -> Json {
    let told = Rule::new(rule, &[], values);
    without_nulls(json!({
        "assertion": rule.check,
        "name": rule.name,
        "success": rule.status == Status::Passed,
        "severity": label(rule.severity),
        "column": rule.columns.first().filter(|_| rule.columns.len() == 1),
        "description": told.description,
        "expected": told.demands,
        "actual": told.result,
    }))
}

/// The facet cannot mark an estimate, so it gets none.
fn column_metrics(column: &ColumnReport, values: Values) -> Option<(String, Json)> {
    let figures = column.profile.as_ref()?;
    let shown = values == Values::Shown;
    let number = |value: &Json| match value {
        Json::Number(_) if shown => value.clone(),
        Json::String(digits) if shown && column.type_name.starts_with("decimal") => digits.parse::<f64>().ok().into(),
        _ => Json::Null,
    };
    let quantiles = figures.quantiles.iter().flatten().filter(|_| !figures.is_estimate("quantiles"));
    let quantiles: Map<_, _> =
        quantiles.map(|(at, value)| (at.clone(), number(value))).filter(|(_, value)| !value.is_null()).collect();
    let metrics = json!({
        "count": figures.count.saturating_sub(figures.nulls),
        "nullCount": figures.nulls,
        "distinctCount": figures.distinct.filter(|_| !figures.is_estimate("distinct")),
        "min": number(&figures.min),
        "max": number(&figures.max),
        "quantiles": Some(quantiles).filter(|all| !all.is_empty()),
    });
    Some((column.name.clone(), without_nulls(metrics)))
}

/// The schemas let a key be absent, but not null.
fn without_nulls(mut object: Json) -> Json {
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    object
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_has_one_name_however_its_store_is_spelled() {
        for (location, namespace, name) in [
            ("/lake/t/", "file", "/lake/t"),
            ("file:///lake/t", "file", "/lake/t"),
            ("s3a://b/lake/t", "s3://b", "lake/t"),
            ("gs://b/t", "gs://b", "t"),
            ("abfs://c@a.dfs.core.windows.net/t", "abfss://c@a.dfs.core.windows.net", "t"),
            ("azure://a.blob.core.windows.net/c/t", "abfss://c@a.dfs.core.windows.net", "t"),
            ("wasb://c@a.blob.core.windows.net/t", "wasbs://c@a.blob.core.windows.net", "t"),
        ] {
            assert_eq!(dataset(location, None), json!({"namespace": namespace, "name": name, "facets": {}}));
        }
    }
}
