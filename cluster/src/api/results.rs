//! Jobs and their results for any Flight client. Actions and tickets are JSON, so that a client needs no code of ours.

use std::future::ready;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow_flight::{Action, FlightData, Ticket};
use async_trait::async_trait;
use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use tonic::{Request, Status};

use super::tables::Table;
use super::{Api, caller, parse};
use crate::flight::{self, Answer, Answers, Flights};
use crate::jobs::status;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wanted {
    job: String,
    result: Kind,
    /// Whether running figures come first.
    #[serde(default)]
    live: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Summary,
    Columns,
    Rules,
    Partitions,
    Rows,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Named {
    job: String,
}

#[async_trait]
impl Flights for Api {
    const ACTIONS: &[(&str, &str)] = &[
        ("submit", r#"Starts a job. Takes the options of a scan, such as {"table": "..."}, and gives {"job": ID}."#),
        ("cancel", r#"Cancels a job. Takes and gives {"job": ID}."#),
    ];

    async fn get(&self, ticket: Request<Ticket>) -> Answer<Answers<FlightData>> {
        let wanted: Wanted = parse(r#"a ticket is {"job": ID, "result": NAME}"#, &ticket.get_ref().ticket)?;
        let job = self.0.jobs()?.get(&caller(&ticket)?, &wanted.job)?;
        let table = match wanted.result {
            Kind::Summary => Table::Summary,
            Kind::Columns => Table::Columns,
            Kind::Rules => Table::Rules,
            Kind::Partitions => Table::Partitions,
            Kind::Rows => return Ok(flight::encode(never_empty(job.rows()))),
        };
        let reports = if wanted.live { job.reports() } else { async move { job.report().await }.into_stream().boxed() };
        Ok(flight::encode(reports.and_then(move |report| ready(table.of(&report).map_err(status)))))
    }

    async fn act(&self, action: Request<Action>) -> Answer<Bytes> {
        let (caller, jobs, Action { r#type, body }) = (caller(&action)?, self.0.jobs()?, action.into_inner());
        let job = match r#type.as_str() {
            "submit" => jobs.submit(&caller, None, parse("the request", &body)?).await?,
            "cancel" => {
                let job = jobs.get(&caller, &parse::<Named>("the action", &body)?.job)?;
                job.cancel(&caller).await?;
                job
            }
            _ => return Err(Status::invalid_argument("the actions are `submit` and `cancel`")),
        };
        Ok(json!({"job": job.id()}).to_string().into())
    }
}

/// Flight clients expect a schema even where there is nothing to tell.
fn never_empty(batches: Answers<RecordBatch>) -> Answers<RecordBatch> {
    let nothing = || Ok(RecordBatch::new_empty(Arc::new(Schema::empty())));
    let all = batches.into_future().map(move |(first, rest)| match first {
        Some(first) => stream::iter([first]).chain(rest).boxed(),
        None => stream::iter([nothing()]).boxed(),
    });
    all.flatten_stream().boxed()
}
