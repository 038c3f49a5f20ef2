//! A request as a protobuf message, and back.

use icegauge_common::csv::CsvOptions;
use icegauge_common::history::ProjectEntry;
use icegauge_common::report::Severity;
use icegauge_common::request::Request;
use icegauge_proto::{PathMap, Scan};
use tonic::Status;

use super::parse;
use crate::flight::Answer;

pub fn to_request(scan: Scan) -> Answer<Request> {
    let severity = |number| match icegauge_proto::Severity::try_from(number) {
        Ok(icegauge_proto::Severity::Error) => Ok(Severity::Error),
        Ok(icegauge_proto::Severity::Warn) => Ok(Severity::Warn),
        _ => Err(Status::invalid_argument("`watch` must be SEVERITY_ERROR or SEVERITY_WARN")),
    };
    Ok(Request {
        watch: scan.watch.map(severity).transpose()?,
        compare: scan.compare.map(|json| parse("`compare`", json.as_bytes())).transpose()?,
        write: scan.write.map(|json| parse("`write`", json.as_bytes())).transpose()?,
        quarantine: scan.quarantine,
        results: scan.results,
        csv: CsvOptions { delimiter: scan.csv_delimiter, null: scan.csv_null },
        commits: scan.commits,
        explain: scan.explain,
        more_rules_files: scan.more_rules_files,
        rules_texts: scan.rules_texts,
        maps: scan.maps.into_iter().map(|map| (map.from, map.to)).collect(),
        reference: scan.r#ref,
        filter: scan.r#where,
        table: scan.table,
        base: scan.base,
        snapshot: scan.snapshot,
        as_of: scan.as_of,
        since: scan.since,
        columns: scan.columns,
        sql: scan.sql,
        rules: scan.rules,
        rules_file: scan.rules_file,
        object: scan.object,
        variables: scan.variables,
        only: scan.only,
        dry_run: scan.dry_run,
        allow_empty: scan.allow_empty,
        no_profile: scan.no_profile,
        by_partition: scan.by_partition,
        failed_rows: scan.failed_rows,
        redact: scan.redact,
        no_values: scan.no_values,
        no_cache: scan.no_cache,
        unrecorded: scan.unrecorded,
        rules_error: scan.rules_error,
        entry: scan.entry.map(|icegauge_proto::ProjectEntry { project, name, table }| ProjectEntry {
            project,
            name,
            table,
        }),
    })
}

pub fn to_scan(request: Request) -> Scan {
    let severity = |severity| match severity {
        Severity::Error => icegauge_proto::Severity::Error.into(),
        Severity::Warn => icegauge_proto::Severity::Warn.into(),
    };
    Scan {
        watch: request.watch.map(severity),
        compare: request.compare.map(|it| serde_json::to_string(&it).expect("a comparison is JSON")),
        write: request.write.map(|it| serde_json::to_string(&it).expect("a write is JSON")),
        quarantine: request.quarantine,
        results: request.results,
        csv_delimiter: request.csv.delimiter,
        csv_null: request.csv.null,
        commits: request.commits,
        explain: request.explain,
        more_rules_files: request.more_rules_files,
        rules_texts: request.rules_texts,
        maps: request.maps.into_iter().map(|(from, to)| PathMap { from, to }).collect(),
        r#ref: request.reference,
        r#where: request.filter,
        table: request.table,
        base: request.base,
        snapshot: request.snapshot,
        as_of: request.as_of,
        since: request.since,
        columns: request.columns,
        sql: request.sql,
        rules: request.rules,
        rules_file: request.rules_file,
        object: request.object,
        variables: request.variables,
        only: request.only,
        dry_run: request.dry_run,
        allow_empty: request.allow_empty,
        no_profile: request.no_profile,
        by_partition: request.by_partition,
        failed_rows: request.failed_rows,
        redact: request.redact,
        no_values: request.no_values,
        no_cache: request.no_cache,
        unrecorded: request.unrecorded,
        rules_error: request.rules_error,
        entry: request.entry.map(|ProjectEntry { project, name, table }| icegauge_proto::ProjectEntry {
            project,
            name,
            table,
        }),
    }
}
