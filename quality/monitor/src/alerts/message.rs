//! One scan's events as plain JSON, and in the shapes that Slack, Teams and OpenLineage take.

use chrono::{DateTime, Utc};
use icegauge_common::report::{Report, Status};
use icegauge_common::words;
use icegauge_report::lineage;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::event::{Event, plain};
use crate::Latest;
use crate::project::{Listing, Table};

/// A chat message has a limit on its size, and its readers on their patience.
const MOST_EVENTS: usize = 20;
const MOST_DETAILED: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    Json,
    Slack,
    Teams,
    OpenLineage,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Message {
    /// The same in every try, so that a receiver can drop a repeat.
    pub id: String,
    time: DateTime<Utc>,
    project: String,
    table: String,
    snapshot_id: Option<String>,
    status: Status,
    score: Option<f64>,
    rows: Option<u64>,
    /// The run's id in the history.
    #[serde(default)]
    run: Option<String>,
    #[serde(default)]
    link: Option<String>,
    events: Vec<Event>,
    /// An OpenLineage event, as JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lineage: Option<String>,
}

impl Message {
    pub fn of_scan(table: &Table, latest: &Latest, link: Option<String>, events: Vec<Event>) -> Self {
        let run = latest.run.as_ref();
        Self {
            snapshot_id: run.and_then(|run| run.table.snapshot_id.clone()),
            score: latest.score(),
            rows: run.map(|run| run.rows),
            run: run.map(|run| run.id.clone()).filter(|id| !id.is_empty()),
            ..Self::new(table, latest.status(), link, events)
        }
    }

    /// Every scan has both, whatever changed.
    pub fn start_and_end(table: &Table, latest: &Latest, report: Option<&Report>) -> [Self; 2] {
        let unfinished =
            Report { started_at: latest.started_at, status: Status::Error, unfinished: true, ..Report::default() };
        let mut named = report.cloned().unwrap_or(unfinished);
        named.table.name = table.name.clone();
        let message =
            |event: Json| Self { lineage: Some(event.to_string()), ..Self::of_scan(table, latest, None, Vec::new()) };
        lineage::start_and_end(&named).map(message)
    }

    pub fn of_listing(table: &Table, listing: &Listing, link: Option<String>, events: Vec<Event>) -> Self {
        Self::new(table, if listing.fault.is_some() { Status::Error } else { Status::NoData }, link, events)
    }

    fn new(table: &Table, status: Status, link: Option<String>, events: Vec<Event>) -> Self {
        Self {
            id: uuid::Uuid::new_v4().to_string(),
            time: Utc::now(),
            project: table.request.entry.as_ref().map(|entry| entry.project.clone()).unwrap_or_default(),
            table: table.name.clone(),
            snapshot_id: None,
            status,
            score: None,
            rows: None,
            run: None,
            link,
            events,
            lineage: None,
        }
    }

    pub fn has_news(&self) -> bool {
        !self.events.is_empty() || self.lineage.is_some()
    }

    /// A webhook's `format` may have changed since the message was stored.
    pub fn suits(&self, shape: Shape) -> bool {
        self.lineage.is_some() == (shape == Shape::OpenLineage)
    }

    /// Names are the user's text: they must not mention a channel, or make a link.
    pub fn body(&self, shape: Shape) -> Json {
        match shape {
            Shape::Json => json!(self),
            Shape::OpenLineage => self.lineage.iter().flat_map(|event| event.parse()).next().unwrap_or_default(),
            Shape::Slack => {
                let text = self.lines().into_iter().chain(self.link.clone()).join("\n");
                let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                json!({"text": text, "mrkdwn": false, "unfurl_links": false})
            }
            Shape::Teams => {
                // A `TextRun` is the one kind of text in a card that is not read as Markdown.
                let block = |(number, text): (usize, String)| {
                    let weight = if number == 0 { "Bolder" } else { "Default" };
                    json!({"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text, "weight": weight}]})
                };
                let body: Json = self.lines().into_iter().enumerate().map(block).collect();
                let mut card = json!({"type": "AdaptiveCard", "version": "1.2", "body": body});
                if let Some(url) = &self.link {
                    card["actions"] = json!([{"type": "Action.OpenUrl", "title": "Open in icegauge", "url": url}]);
                }
                let attachment = json!({"contentType": "application/vnd.microsoft.card.adaptive", "content": card});
                json!({"type": "message", "attachments": [attachment]})
            }
        }
    }

    fn lines(&self) -> Vec<String> {
        let has_anomaly = self.events.iter().any(|event| matches!(event, Event::Anomaly(_)));
        let status = match self.status {
            Status::Passed | Status::NoData if self.events.contains(&Event::TableEmpty) => "is empty",
            Status::Passed if has_anomaly => "has an anomaly",
            Status::Passed => "passes",
            Status::NoData => "has changed",
            Status::Failed => "fails",
            Status::Error => "could not be judged",
        };
        let score = self.score.map(|score| format!(", score {}", words::score(Some(score)))).unwrap_or_default();
        let mut lines = vec![format!("{} {status}{score}", plain(&self.table))];
        for (number, event) in self.events.iter().take(MOST_EVENTS).enumerate() {
            lines.push(event.line());
            lines.extend(event.details().iter().filter(|_| number < MOST_DETAILED).map(|line| format!("    {line}")));
        }
        let more = self.events.len().saturating_sub(MOST_EVENTS) as u64;
        lines.extend((more > 0).then(|| format!("and {}", words::counted(more, "more change"))));
        lines
    }
}
