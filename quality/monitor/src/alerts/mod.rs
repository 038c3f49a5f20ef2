//! Telling webhooks what changed. Nothing that is sent comes from the data: only names, counts, scores and limits.
//!
//! `changes` finds the events, `event` says what each holds, `message` puts them into each shape, and `webhook` sends
//! them.

mod changes;
mod event;
mod message;
mod webhook;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use chrono::{DateTime, Utc};
use icegauge_common::report::Report;
use icegauge_common::{Error, Result, location};
use icegauge_coordinator::state::table_key;
use serde::{Deserialize, Serialize};

use self::changes::{Expected, Known};
use self::message::{Message, Shape};
use self::webhook::Refusal;
pub(crate) use self::webhook::{Webhook, url};
use crate::project::{Listing, Table};
use crate::{Latest, Project, Turnover};

/// For one table and one webhook. Past this the oldest go.
const MOST_WAITING: usize = 50;

/// What one webhook knows of one table, once the messages that wait have reached it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Told {
    known: Known,
    waiting: VecDeque<Message>,
    /// The end of the last scan that `known` has taken in.
    #[serde(default)]
    up_to: Option<DateTime<Utc>>,
}

impl Told {
    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    fn add(&mut self, message: Message) {
        self.waiting.extend(Some(message).filter(Message::has_news));
        self.waiting.drain(..self.waiting.len().saturating_sub(MOST_WAITING));
    }
}

pub(crate) struct Scanned<'a> {
    pub latest: &'a Latest,
    /// `None` if it could not finish.
    pub report: Option<&'a Report>,
    /// Whether any earlier scan found a row.
    pub had_rows: bool,
}

pub(crate) struct Alerts {
    /// Each with the key of its [`Told`].
    webhooks: Vec<(String, Webhook)>,
    client: reqwest::Client,
    dashboard: Option<String>,
}

impl Alerts {
    pub fn new(project: &Project) -> Result<Self> {
        let webhooks = project.webhooks.clone()?;
        let keyed = |(index, webhook): (usize, &Webhook)| {
            let repeats = webhooks[..index].iter().filter(|other| other.id() == webhook.id()).count();
            (format!("{:016x}-{repeats}", webhook.id()), webhook.clone())
        };
        let webhooks = webhooks.iter().enumerate().map(keyed).collect();
        Ok(Self { webhooks, client: webhook::client()?, dashboard: project.dashboard.clone() })
    }

    fn covering(&self, table: &Table) -> impl Iterator<Item = &(String, Webhook)> {
        self.webhooks.iter().filter(|(_, webhook)| webhook.covers(table))
    }

    pub fn queue(&self, table: &Table, told: &mut BTreeMap<String, Told>, scanned: &Scanned) {
        let Scanned { latest, report, had_rows } = *scanned;
        // A table with no rules file is scored by stand-ins, which nobody asked to hear of.
        let request = &table.request;
        let expected = Expected { has_rules: request.rules_file.is_some(), has_rows: had_rows && !request.allow_empty };
        let run = latest.run.as_ref().filter(|run| !run.id.is_empty());
        let page = run.map(|run| format!("tables/{}/{}", table_key(&run.table.location), run.id)).unwrap_or_default();
        let link = self.dashboard.as_ref().map(|dashboard| location::join(dashboard, &page));
        for (key, webhook) in self.covering(table) {
            let told = told.entry(key.clone()).or_default();
            let events = told.known.update(report, &webhook.limits, expected);
            match webhook.shape {
                Shape::OpenLineage => {
                    Message::start_and_end(table, latest, report).into_iter().for_each(|it| told.add(it))
                }
                Shape::Json | Shape::Slack | Shape::Teams => {
                    told.add(Message::of_scan(table, latest, link.clone(), events))
                }
            }
            told.up_to = Some(latest.ended_at);
        }
    }

    /// `turnover` brings the tables that a webhook knows of up to date.
    pub fn queue_listing(
        &self,
        table: &Table,
        told: &mut BTreeMap<String, Told>,
        listing: &Listing,
        turnover: impl Fn(&mut Option<BTreeSet<String>>) -> Turnover,
    ) {
        for (key, webhook) in self.covering(table) {
            let told = told.entry(key.clone()).or_default();
            let events = told.known.relist(listing, &webhook.limits, &turnover);
            told.add(Message::of_listing(table, listing, self.dashboard.clone(), events));
        }
    }

    /// Whether every webhook has taken in this scan. One that is new has not, and none has after `--no-alerts`.
    pub fn know_of(&self, table: &Table, told: &BTreeMap<String, Told>, latest: &Latest) -> bool {
        self.covering(table).all(|(key, _)| told.get(key).is_some_and(|told| told.up_to == Some(latest.ended_at)))
    }

    /// In order for each webhook. One that is down holds up no other's messages.
    pub async fn send(&self, told: &mut BTreeMap<String, Told>) -> Result<()> {
        let send = |(key, told): (&String, &mut Told)| (key.clone(), std::mem::take(&mut told.waiting));
        let queues: Vec<_> = told.iter_mut().map(send).collect();
        let sent = queues.into_iter().map(|(key, mut waiting)| async move {
            let fault = self.send_all(&key, &mut waiting).await;
            (key, waiting, fault)
        });
        let mut faults = Vec::new();
        for (key, waiting, fault) in futures::future::join_all(sent).await {
            told.entry(key).or_default().waiting = waiting;
            faults.extend(fault);
        }
        if faults.is_empty() { Ok(()) } else { Err(Error::new(faults.join("; "))) }
    }

    async fn send_all(&self, key: &str, waiting: &mut VecDeque<Message>) -> Option<String> {
        let (_, webhook) = self.webhooks.iter().find(|(known, _)| known == key)?;
        let (line, mut fault) = (webhook.line, None);
        waiting.retain(|message| message.suits(webhook.shape));
        while let Some(message) = waiting.front() {
            match webhook.post(&self.client, message).await {
                Ok(()) => {}
                Err(Refusal::ForNow(why)) => {
                    return Some(format!(
                        "the webhook on line {line} {why}; the alert is kept, and will be sent again"
                    ));
                }
                Err(Refusal::ForGood(why)) => {
                    fault =
                        Some(format!("the webhook on line {line} {why}, so the alert is dropped; check its `format`"));
                }
            }
            waiting.pop_front();
        }
        fault
    }
}
