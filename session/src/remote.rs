//! Running a request as a job on a coordinator.

use icegauge_common::writing::Write;
use std::time::Duration;

use icegauge_proto::Job;
use parking_lot::Mutex;

use crate::observer::observed;
use crate::{Client, Finished, Observer, Progress, Report, Request, Result};

/// How long a cancelled request waits for the coordinator to confirm.
const CANCEL_TIMEOUT: Duration = Duration::from_millis(1200);

/// Dropping the future cancels the job.
pub(crate) async fn run(client: &Client, request: &Request, observer: &dyn Observer) -> Result<Finished> {
    let id = Client::new_id();
    let cancel = CancelOnDrop { client, id: &id, observer };
    let report = async {
        client.submit(&id, request).await?;
        wait(client, &id, observer).await
    };
    let report = report.await;
    std::mem::forget(cancel);
    let report = report?;
    let is_query =
        request.sql.is_some() || (matches!(request.write, Some(Write::Exec { .. })) && report.written.is_none());
    finish(client, &id, report, request.failed_rows || is_query).await
}

pub(crate) async fn finish(client: &Client, id: &str, report: Report, with_rows: bool) -> Result<Finished> {
    let rows = if with_rows { client.rows(id).await? } else { None };
    Ok(Finished::new(report, rows.into_iter().collect()))
}

/// Tells the observer of the job's progress, and of what it waits for.
pub(crate) async fn wait(client: &Client, id: &str, observer: &dyn Observer) -> Result<Report> {
    let last = Mutex::new(Job::default());
    let seen = |job: &Job| {
        let before = std::mem::replace(&mut *last.lock(), job.clone());
        if job.ended_at.is_none() && !job.message.is_empty() && job.message != before.message {
            observer.notice(&job.message);
        }
    };
    let progress = || {
        let job = last.lock();
        Progress { rows_read: job.rows_read, rows_expected: job.rows_expected }
    };
    observed(observer, client.wait(id, seen), progress).await
}

struct CancelOnDrop<'a> {
    client: &'a Client,
    id: &'a str,
    observer: &'a dyn Observer,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let Self { client, id, observer } = *self;
        let cancel = tokio::time::timeout(CANCEL_TIMEOUT, client.cancel(id));
        if tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(cancel)).is_err() {
            observer.notice(&format!("the coordinator does not answer, so the job {id} may still run"));
        }
    }
}
