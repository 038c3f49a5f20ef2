//! What clients call: the `Jobs` service here, and results over Arrow Flight in `results`.

mod results;
mod scan;
mod tables;

use async_trait::async_trait;
use icegauge_proto::jobs_server::Jobs;
use icegauge_proto::{Job, JobId, JobList, ListRequest, Report, SubmitRequest, WorkerList};
use serde::de::DeserializeOwned;
use tonic::{Request, Response, Status};

pub use self::scan::to_scan;
use crate::coordinator::Node;
use crate::flight::{Answer, Answers};
use crate::jobs::{Handle, status};
use crate::tokens::{Caller, Role};

/// A request is mostly its rules file.
pub const MAX_REQUEST: usize = 32 << 20;

#[derive(Clone)]
pub struct Api(pub Node);

fn caller<T>(request: &Request<T>) -> Answer<Caller> {
    request.extensions().get().cloned().ok_or_else(|| Status::unauthenticated("the call did not pass the gate"))
}

fn parse<T: DeserializeOwned>(what: &str, json: &[u8]) -> Answer<T> {
    let refuse =
        |error| Status::invalid_argument(status(icegauge_common::Error::caused_by(error).within(what)).message());
    serde_json::from_slice(json).map_err(refuse)
}

impl Api {
    fn job(&self, id: &Request<JobId>) -> Answer<Handle> {
        self.0.jobs()?.get(&caller(id)?, &id.get_ref().id)
    }
}

#[async_trait]
impl Jobs for Api {
    type WatchStream = Answers<Job>;

    async fn submit(&self, request: Request<SubmitRequest>) -> Answer<Response<Job>> {
        let (caller, SubmitRequest { scan, id }) = (caller(&request)?, request.into_inner());
        let id = Some(id.as_str()).filter(|id| !id.is_empty());
        let job = self.0.jobs()?.submit(&caller, id, scan::to_request(scan.unwrap_or_default())?).await?;
        Ok(job.describe().into())
    }

    async fn list(&self, request: Request<ListRequest>) -> Answer<Response<JobList>> {
        Ok(JobList { jobs: self.0.jobs()?.list(&caller(&request)?).iter().map(Handle::describe).collect() }.into())
    }

    async fn get(&self, id: Request<JobId>) -> Answer<Response<Job>> {
        Ok(self.job(&id)?.describe().into())
    }

    async fn watch(&self, id: Request<JobId>) -> Answer<Response<Self::WatchStream>> {
        Ok(self.job(&id)?.watch().into())
    }

    async fn cancel(&self, id: Request<JobId>) -> Answer<Response<Job>> {
        let job = self.job(&id)?;
        job.cancel(&caller(&id)?).await?;
        Ok(job.describe().into())
    }

    async fn get_report(&self, id: Request<JobId>) -> Answer<Response<Report>> {
        let report = self.job(&id)?.report_so_far().await?;
        let report = report.ok_or_else(|| Status::failed_precondition("the job has no figures yet"))?;
        Ok(Report { json: serde_json::to_string(&report).expect("a report is JSON") }.into())
    }

    async fn list_workers(&self, request: Request<ListRequest>) -> Answer<Response<WorkerList>> {
        if caller(&request)?.role != Role::Admin {
            return Err(Status::permission_denied("only an admin's token may list the workers"));
        }
        Ok(WorkerList { workers: self.0.workers() }.into())
    }
}
