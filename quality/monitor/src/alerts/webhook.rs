//! One entry of `alerts`, and a message's trip to it. Its URL is a secret, so errors name its line instead.

use std::time::Duration;

use icegauge_common::encoding::fingerprint;
use icegauge_common::yaml::Node;
use icegauge_common::{Context, Error, Result};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Client, StatusCode, Url};

use super::changes::Limits;
use super::message::{Message, Shape};
use crate::project::{Table, indexes, pairs, word};

const TRIES: u32 = 3;
const FIRST_WAIT: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Webhook {
    pub(super) line: usize,
    pub(super) limits: Limits,
    url: Url,
    headers: HeaderMap,
    pub(super) shape: Shape,
    tables: Option<Vec<usize>>,
}

pub(super) enum Refusal {
    ForNow(String),
    /// The message itself is refused, and would hold up all that follow it.
    ForGood(String),
}

/// A redirect would carry the headers' secrets to another host.
pub(super) fn client() -> Result<Client> {
    let client = Client::builder().user_agent(concat!("icegauge/", env!("CARGO_PKG_VERSION")));
    client.redirect(reqwest::redirect::Policy::none()).timeout(TIMEOUT).build().map_err(Error::caused_by)
}

impl Webhook {
    pub fn read(node: &Node, tables: &[Table]) -> Result<Self> {
        node.only(&["url", "format", "headers", "tables", "severity", "min_score", "max_drop"])?;
        let shapes = [
            ("json", Shape::Json),
            ("slack", Shape::Slack),
            ("teams", Shape::Teams),
            ("openlineage", Shape::OpenLineage),
        ];
        let errors_only = node.optional("severity", |node| node.one_of(&[("error", true), ("warn", false)]))?;
        Ok(Self {
            line: node.line,
            url: node.required("url", url)?,
            headers: node.optional("headers", headers)?.unwrap_or_default(),
            shape: node.optional("format", |node| node.one_of(&shapes))?.unwrap_or(Shape::Json),
            tables: node.optional("tables", |names| indexes(names, tables))?,
            limits: Limits {
                min_score: node.optional("min_score", least_score)?,
                max_drop: node.optional("max_drop", points)?,
                errors_only: errors_only.unwrap_or_default(),
            },
        })
    }

    pub(super) fn id(&self) -> u64 {
        fingerprint(self.url.as_str()) as u64
    }

    pub(super) fn covers(&self, table: &Table) -> bool {
        self.tables.as_ref().is_none_or(|tables| table.is_among(tables))
    }

    pub(super) async fn post(&self, client: &Client, message: &Message) -> Result<(), Refusal> {
        let mut tried = 0;
        loop {
            let request = client.post(self.url.clone()).header("Idempotency-Key", &message.id);
            let answer = request.json(&message.body(self.shape)).headers(self.headers.clone()).send().await;
            let (why, asked_wait) = match answer {
                Ok(answer) if answer.status().is_success() => return Ok(()),
                Ok(answer) => {
                    let why = format!("answered {}", answer.status());
                    if matches!(answer.status(), StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE) {
                        return Err(Refusal::ForGood(why));
                    }
                    let seconds = answer.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
                    (why, seconds.map(Duration::from_secs))
                }
                Err(error) => (format!("cannot be reached ({})", Error::caused_by(error.without_url())), None),
            };
            let wait = asked_wait.unwrap_or(FIRST_WAIT * 2u32.pow(tried));
            tried += 1;
            if tried == TRIES || wait > TIMEOUT {
                return Err(Refusal::ForNow(why));
            }
            tokio::time::sleep(wait).await;
        }
    }
}

pub(crate) fn url(node: &Node) -> Result<Url> {
    let url = Url::parse(&word(node)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.context(|| "it is not an HTTP or HTTPS URL")
}

fn headers(node: &Node) -> Result<HeaderMap> {
    let header = |(name, value): (String, String)| {
        let both = HeaderName::try_from(&name).ok().zip(HeaderValue::try_from(value.trim()).ok());
        both.context(|| format!("`{name}` or its value cannot be an HTTP header"))
    };
    pairs(node)?.into_iter().map(header).collect()
}

fn points(node: &Node) -> Result<f64> {
    let text = word(node)?;
    let points = text.trim_end_matches('%').trim().parse().ok().filter(|points| (0.0..=100.0).contains(points));
    points.context(|| format!("`{text}` is not a number from 0 to 100"))
}

fn least_score(node: &Node) -> Result<f64> {
    let (score, text) = (points(node)?, word(node)?);
    if score > 0.0 && score < 1.0 && !text.ends_with('%') {
        return Err(Error::new(format!(
            "`{text}` is ambiguous: scores run to 100; write 95 for 95%, or end it in `%`"
        )));
    }
    Ok(score)
}
