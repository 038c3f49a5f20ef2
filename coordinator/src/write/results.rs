//! `--results`: a row for each rule of a run, in a table. It holds counts and no value of the data.

use arrow::array::RecordBatch;
use arrow::ipc::writer::StreamWriter;
use arrow::json::ReaderBuilder;
use icegauge_common::definition::{Definition, NewColumn, PartitionTerm};
use icegauge_common::report::{Report, RuleReport};
use icegauge_common::request::Request;
use icegauge_common::schema::{Field, Schema, Type};
use icegauge_common::{Context, Result};
use serde_json::{Value as Json, json};
use tokio::sync::Mutex;

use super::Writer;
use super::tasks::Source;
use crate::{Coordinator, Job};

/// A process's scans take turns, since they would only race each other.
static TURN: Mutex<()> = Mutex::const_new(());

pub(crate) async fn add_results(
    coordinator: &Coordinator,
    job: &Job,
    request: &Request,
    report: &Report,
) -> Result<()> {
    let Some(name) = request.results.as_ref().filter(|_| !request.dry_run && !report.rules.is_empty()) else {
        return Ok(());
    };
    let request = Request { base: request.base.clone(), ..Request::default() };
    // Those who may read the scan need not be able to read this table.
    let job = &job.apart();
    let (writer, fields) = (Writer::new(coordinator, job, &request, report.started_at), fields());
    let rows = rows(report, &Schema { fields: fields.clone() })?;
    let by_month = PartitionTerm { column: vec!["started_at".into()], transform: "month".into(), name: None };
    let columns = fields.into_iter().map(NewColumn::from).collect();
    let definition = Definition { columns, partitioning: vec![by_month], ..Definition::default() };
    let _turn = TURN.lock().await;
    let target = Box::pin(writer.target_or_new(name, || definition)).await?;
    Box::pin(writer.append(target, vec![Source::Given(rows).into()], None)).await.map(drop)
}

fn fields() -> Vec<Field> {
    let texts = Type::List(Box::new(Field::optional(0, "element", Type::String)));
    let kinds = [
        (&["started_at"][..], Type::Timestamp { zoned: true, nanos: false }),
        (&["table"], Type::String),
        (&["snapshot_id"], Type::Long),
        (&["scope", "rule", "check", "dimension", "severity", "owner", "description", "status"], Type::String),
        (&["columns", "tags"], texts),
        (&["score"], Type::Double),
        (&["passed", "failed", "miscast", "empty", "ignored"], Type::Long),
    ];
    kinds.iter().flat_map(|(names, ty)| names.iter().map(|name| Field::optional(0, *name, ty.clone()))).collect()
}

/// As an Arrow IPC stream.
fn rows(report: &Report, schema: &Schema) -> Result<Vec<u8>> {
    let scope = Some(json!(report.scope).to_string()).filter(|scope| scope != "{}");
    let snapshot = report.table.snapshot_id.as_ref().and_then(|id| id.parse::<i64>().ok());
    let row = |rule: &RuleReport| {
        let mut row = json!(rule);
        (row["started_at"], row["table"]) = (json!(report.started_at), json!(report.table.name));
        (row["snapshot_id"], row["scope"]) = (json!(snapshot), json!(scope));
        (row["rule"], row["tags"]) = (json!(rule.name), json!(rule.tags));
        row
    };
    let rows: Vec<Json> = report.rules.iter().map(row).collect();
    let mut decoder = ReaderBuilder::new(schema.to_arrow()).with_batch_size(rows.len()).build_decoder()?;
    decoder.serialize(&rows)?;
    let batch: RecordBatch = decoder.flush()?.context(|| "there is no rule")?;
    let mut stream = StreamWriter::try_new(Vec::new(), &batch.schema())?;
    stream.write(&batch)?;
    Ok(stream.into_inner()?)
}
