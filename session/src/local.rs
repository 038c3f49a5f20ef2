//! Running a request in this process.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt};
use icegauge_coordinator::scheduler::{Executor, Scheduler};
use icegauge_coordinator::{Coordinator, Job};
use icegauge_measure::task::{Output, Task};
use icegauge_worker::Worker;
use tokio::sync::mpsc::Receiver;

use crate::observer::observed;
use crate::{Budget, Catalogs, Finished, Observer, Request, Result};

struct InProcess(Worker);

impl Executor for InProcess {
    fn run(&self, task: Task) -> BoxStream<'static, Result<Output>> {
        self.0.run(task)
    }
}

pub(crate) fn coordinator(budget: Budget, catalogs: Catalogs) -> Result<Coordinator> {
    let worker = Worker::new(budget)?;
    let scheduler = Scheduler::in_process(budget.threads, worker.memory().clone(), Arc::new(InProcess(worker)));
    Ok(Coordinator::new(scheduler, catalogs))
}

pub(crate) async fn run(coordinator: &Coordinator, request: &Request, observer: &dyn Observer) -> Result<Finished> {
    let job = Job::new("local", coordinator.scheduler.job("local"));
    let report = observed(observer, job.run_on(coordinator.clone(), request.clone()), || job.progress()).await?;
    Ok(Finished::new(report, job.spools()))
}

/// Yields the rows of a query while it runs, and then its error, if any.
pub(crate) fn rows<'a>(
    coordinator: &'a Coordinator,
    request: &'a Request,
    observer: &'a dyn Observer,
) -> BoxStream<'a, Result<RecordBatch>> {
    let job = Job::new("local", coordinator.scheduler.job("local"));
    let receiver = job.stream_result();
    let running = async move {
        let report = observed(observer, job.run_on(coordinator.clone(), request.clone()), || job.progress()).await?;
        Ok(Finished::new(report, job.spools()).rows_after_warnings(observer))
    };
    let next = |(mut receiver, mut running): (Receiver<RecordBatch>, BoxFuture<'a, _>)| async move {
        tokio::select! {
            biased;
            Some(batch) = receiver.recv() => Some((stream::iter([Ok(batch)]).boxed(), Some((receiver, running)))),
            ended = &mut running => {
                let rest: BoxStream<_> = std::future::ready(ended).try_flatten_stream().boxed();
                Some((stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).chain(rest).boxed(), None))
            }
        }
    };
    stream::unfold(Some((receiver, running.boxed())), move |state| async move { next(state?).await }).flatten().boxed()
}
