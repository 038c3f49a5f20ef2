//! A task's trip to a worker and back: one Flight `DoGet`, whose ticket is the task. A task that comes with keys is
//! a `DoExchange`, whose first message is the task.

use std::future::ready;
use std::sync::Arc;

use arrow::datatypes::Schema;
use arrow::ipc::writer::IpcWriteOptions;
use arrow_flight::decode::DecodedFlightData;
use arrow_flight::{FlightData, SchemaAsIpc};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use icegauge_common::encoding::{decode, encode};
use icegauge_common::{Error, ErrorKind, Result};
use icegauge_coordinator::scheduler::Executor;
use icegauge_measure::keys::{LaneIndex, Sections};
use icegauge_measure::task::{Outcome, Output, Task, WIRE_VERSION, Work};
use serde::{Deserialize, Serialize};
use tokio::sync::RwLock;
use tonic::Status;

use crate::blame::Blame;
use crate::dial::{self, Channel};
use crate::flight::{self, Answer, Answers};

type Keys = BoxStream<'static, Result<Sections>>;

/// All but rows travels as a message's `app_metadata`. An error does too, since a status has room for little text.
#[derive(Serialize, Deserialize)]
enum Note {
    Progress(u64),
    /// Their bytes are the body of the message.
    Keys(LaneIndex),
    Done(Box<Outcome>),
    Failed(Error),
}

#[derive(Clone)]
pub struct RemoteWorker {
    address: String,
    channel: Channel,
    blame: Blame,
    /// A task that must be alone on the worker holds it for writing, and any other for reading.
    occupancy: Arc<RwLock<()>>,
}

impl RemoteWorker {
    pub fn new(address: String, channel: Channel, blame: Blame) -> Self {
        Self { address, channel, blame, occupancy: Arc::default() }
    }

    async fn start(self, mut task: Task, keys: Option<Keys>) -> Result<BoxStream<'static, Result<Output>>> {
        let Self { address, channel, blame, occupancy } = self;
        let occupied: Box<dyn Send> = match blame.isolate(&mut task) {
            true => Box::new(occupancy.write_owned().await),
            false => Box::new(occupancy.read_owned().await),
        };
        let is_spread = matches!(task.work, Work::Query(_)) && !task.peers.is_empty();
        let attempt = blame.begin(&task.job, if is_spread { task.peers.clone() } else { vec![address.clone()] });
        // What is wrong with this worker or with the way to it need not be wrong with the next.
        let explain = move |status| Error::transient(dial::explain(&status).within(format!("the worker {address}")));
        let ticket = encode(&(WIRE_VERSION, task));
        let messages = match keys {
            Some(keys) => flight::exchange(channel, followed_by_keys(ticket, keys)).try_flatten_stream().boxed(),
            None => flight::get(channel, ticket).try_flatten_stream().boxed(),
        };
        let outputs = messages.map_err(explain).try_filter_map(|message| async { output(message) });
        let note_answer = move |output: &Result<Output>| {
            let _held_by_the_stream = &occupied;
            let has_failed = output.as_ref().is_err_and(|error| error.kind != ErrorKind::Transient);
            if has_failed || matches!(output, Ok(Output::Done(_))) {
                attempt.answered();
            }
        };
        Ok(outputs.inspect(note_answer).boxed())
    }
}

impl Executor for RemoteWorker {
    fn run(&self, task: Task) -> BoxStream<'static, Result<Output>> {
        self.clone().start(task, None).try_flatten_stream().boxed()
    }

    fn run_with_keys(&self, task: Task, keys: Keys) -> BoxStream<'static, Result<Output>> {
        self.clone().start(task, Some(keys)).try_flatten_stream().boxed()
    }
}

fn followed_by_keys(ticket: Vec<u8>, keys: Keys) -> BoxStream<'static, FlightData> {
    let outputs = keys.map_ok(Output::Keys).chain(stream::iter([Ok(Output::Done(Box::default()))]));
    let rest = outputs.flat_map(messages).filter_map(|message| ready(message.ok()));
    stream::iter([FlightData::new().with_app_metadata(ticket)]).chain(rest).boxed()
}

fn output(message: DecodedFlightData) -> Result<Option<Output>> {
    if message.inner.app_metadata.is_empty() {
        return Ok(flight::rows(message.payload).map(Output::Rows));
    }
    noted(message.inner).map(Some)
}

fn noted(message: FlightData) -> Result<Output> {
    match decode(&message.app_metadata)? {
        Note::Progress(rows) => Ok(Output::Progress(rows)),
        Note::Keys(index) => Ok(Output::Keys(Sections { index, bytes: message.data_body })),
        Note::Done(outcome) => Ok(Output::Done(outcome)),
        Note::Failed(error) => Err(error),
    }
}

/// The keys that follow a task. Some of a bucket's keys could pass for all, so their end must be announced.
pub fn keys_of(messages: Answers<FlightData>) -> Keys {
    let next = |mut messages: Answers<FlightData>| async move {
        let message = messages.try_next().await.ok().flatten();
        match noted(message.ok_or_else(|| Error::transient("the keys of a task were cut off"))?)? {
            Output::Keys(sections) => Ok(Some((sections, messages))),
            Output::Done(_) => Ok(None),
            Output::Rows(_) | Output::Progress(_) => Err(Error::new("a task came with something other than keys")),
        }
    };
    stream::try_unfold(messages, next).boxed()
}

pub fn task_of(ticket: &[u8]) -> Answer<Task> {
    if decode(ticket) != Ok(WIRE_VERSION) {
        return Err(Status::invalid_argument("the ticket is no task of this version of icegauge"));
    }
    decode::<(u32, Task)>(ticket).map(|(_, task)| task).map_err(|error| Status::invalid_argument(error.message))
}

/// Each output begins with a schema of its own, so that rows and notes may come in any order.
pub fn messages(output: Result<Output>) -> Answers<FlightData> {
    let mut message = FlightData::from(SchemaAsIpc::new(&Schema::empty(), &IpcWriteOptions::default()));
    let note = match output {
        Ok(Output::Rows(batch)) => return flight::encode(stream::iter([Ok(batch)])),
        Ok(Output::Progress(rows)) => Note::Progress(rows),
        Ok(Output::Keys(sections)) => {
            message.data_body = sections.bytes;
            Note::Keys(sections.index)
        }
        Ok(Output::Done(outcome)) => Note::Done(outcome),
        Err(error) => Note::Failed(error),
    };
    stream::iter([Ok(message.with_app_metadata(encode(&note)))]).boxed()
}

#[cfg(test)]
mod tests {
    use icegauge_golden::{Layout, assert_pinned};

    use super::*;

    #[test]
    fn tasks_and_partials_are_pinned() {
        let layout = Layout::binary().with::<(u32, Task)>("ticket").with::<Note>("note");
        assert_pinned("wire", WIRE_VERSION, &layout.text());
    }

    #[tokio::test]
    async fn keys_that_end_without_notice_are_an_error() {
        let keys = || Ok(Output::Keys(Sections { index: LaneIndex::default(), bytes: "keys".into() }));
        let received =
            |outputs: Vec<_>| keys_of(stream::iter(outputs).flat_map(messages).boxed()).try_collect::<Vec<_>>();
        assert_eq!(received(vec![keys(), Ok(Output::Done(Box::default()))]).await.unwrap()[0].bytes, "keys");
        assert!(received(vec![keys()]).await.is_err());
        assert_eq!(received(vec![keys(), Err(Error::new("the disk"))]).await.unwrap_err(), Error::new("the disk"));
    }
}
