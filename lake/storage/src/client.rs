//! HTTP for catalogs and their signers: TLS settings, retries, and answers that hold no secret.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use chrono::DateTime;
use http::{HeaderMap, StatusCode};
use icegauge_common::{Context, Error, ErrorKind, Result};
use object_store::client::HttpClient;
pub use object_store::client::HttpRequest;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::expiring::until;
use super::{Properties, Settings};

/// How long a server may be busy or away. Iceberg's Java client waits about as long.
const PATIENCE: Duration = Duration::from_secs(30);
/// The same for a server that says when to come back. A request's signature must outlast it.
const PATIENCE_IF_ASKED: Duration = Duration::from_secs(180);
/// The same for one that has never answered, whose address is more likely wrong.
const PATIENCE_IF_UNKNOWN: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub struct Client {
    http: HttpClient,
    has_answered: Arc<AtomicBool>,
}

pub struct Answer {
    pub status: StatusCode,
    host: String,
    headers: HeaderMap,
    body: String,
}

impl Client {
    pub fn new(properties: &Properties) -> Result<Self> {
        let file = |key| properties.text(key).map(|path| std::fs::read(path).context(|| format!("`{key}`, {path}")));
        let mut client = reqwest::Client::builder()
            .user_agent(concat!("icegauge/", env!("CARGO_PKG_VERSION")))
            // A redirect would carry a client secret or a session token to another host.
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .timeout(Duration::from_secs(60));
        if let Some(bundle) = file("ssl.cabundle").transpose()? {
            for certificate in reqwest::Certificate::from_pem_bundle(&bundle).context(|| "`ssl.cabundle`")? {
                client = client.add_root_certificate(certificate);
            }
        }
        if let Some(certificate) = file("ssl.client.cert").transpose()? {
            let pem = [certificate, file("ssl.client.key").transpose()?.unwrap_or_default()].join(&b'\n');
            client = client.identity(reqwest::Identity::from_pem(&pem).context(|| "`ssl.client`")?);
        }
        Ok(Self { http: HttpClient::new(client.build().map_err(Error::caused_by)?), has_answered: Arc::default() })
    }

    /// Tries again, ever more slowly, while the network fails or the server is busy.
    pub async fn send(&self, request: &HttpRequest) -> Result<Answer> {
        let started = Instant::now();
        let mut backoff = FIRST_PAUSE;
        loop {
            let outcome = self.send_once(request).await;
            let (asked, patience) = match &outcome {
                Ok(answer) if !answer.is_busy() => return outcome,
                Ok(answer) => {
                    answer.retry_after().map_or((Duration::ZERO, PATIENCE), |asked| (asked, PATIENCE_IF_ASKED))
                }
                Err(_) if self.has_answered.load(Ordering::Relaxed) => (Duration::ZERO, PATIENCE),
                Err(_) => (Duration::ZERO, PATIENCE_IF_UNKNOWN),
            };
            // A first try may use up all the time, and still gets a second.
            let spent = if backoff == FIRST_PAUSE { Duration::ZERO } else { started.elapsed() };
            if spent.saturating_add(asked) > patience {
                return outcome;
            }
            let pause = asked.max(backoff.mul_f64(0.5 + fastrand::f64() / 2.0));
            tracing::debug!(host = request.uri().host(), ?pause, "a request to a catalog will be tried again");
            tokio::time::sleep(pause).await;
            backoff = LONGEST_PAUSE.min(backoff * 2);
        }
    }

    /// For a request that must not arrive twice.
    pub async fn send_once(&self, request: &HttpRequest) -> Result<Answer> {
        let host = request.uri().host().unwrap_or_default().to_owned();
        let exchange = async {
            let (head, body) = self.http.execute(request.clone()).await.map_err(Error::caused_by)?.into_parts();
            self.has_answered.store(true, Ordering::Relaxed);
            Ok::<_, Error>((head.status, head.headers, body.bytes().await.map_err(Error::caused_by)?))
        };
        let unreachable =
            |cause| Error::transient(format!("no answer from {host}; check its address and the network ({cause})"));
        let (status, headers, body) = exchange.await.map_err(unreachable)?;
        let mut body = String::from_utf8_lossy(&body).into_owned();
        if !status.is_success() {
            // A server may quote the credentials that it refuses.
            let sent = ["authorization", "original-authorization", "x-amz-security-token"];
            let sent = sent.iter().filter_map(|name| request.headers().get(*name)?.to_str().ok()?.rsplit(' ').next());
            body = sent.filter(|secret| !secret.is_empty()).fold(body, |body, secret| body.replace(secret, "***"));
        }
        Ok(Answer { status, host, headers, body })
    }
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The header holds a number of seconds or a date.
    fn retry_after(&self) -> Option<Duration> {
        let text = self.header("retry-after")?.trim();
        let date = || DateTime::parse_from_rfc2822(text).ok().map(|date| until(SystemTime::from(date)));
        text.parse().ok().map(Duration::from_secs).or_else(date)
    }

    fn is_busy(&self) -> bool {
        let is_throttled = self.status == 400 && self.body.contains("ThrottlingException");
        is_throttled || matches!(self.status.as_u16(), 408 | 429 | 500 | 502..=504)
    }

    /// The text at the first of these JSON pointers that a refusal has.
    pub fn field(&self, pointers: &[&str]) -> Option<String> {
        let body: Value = serde_json::from_str(&self.body).ok()?;
        let text = pointers.iter().find_map(|pointer| body.pointer(pointer)?.as_str())?;
        Some(text.lines().next()?.chars().filter(|char| !char.is_control()).take(300).collect())
    }

    /// The body of a success, or the refusal as an error.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        if !self.status.is_success() {
            return Err(self.refusal(self.field(&["/error/message", "/message", "/Message"])));
        }
        // The parser's own message would quote the value that it stopped at, which may be a credential.
        let parsed = serde_json::from_str(&self.body).ok();
        parsed.context(|| format!("{} did not answer as a catalog does; check its address", self.host))
    }

    pub fn refusal(&self, detail: Option<String>) -> Error {
        let (kind, cause) = match self.status.as_u16() {
            _ if self.is_busy() => (ErrorKind::Transient, "the catalog is throttling requests or failing"),
            300..=399 => (ErrorKind::Fatal, "the request was redirected, perhaps to a login page; check the address"),
            401 | 419 => (ErrorKind::Fatal, "the credentials are missing, wrong or expired"),
            403 => (ErrorKind::Fatal, "access is denied; check the credentials and what they are granted"),
            404 => (ErrorKind::NotFound, "not found"),
            409 => (ErrorKind::Exists, "it exists already"),
            _ => (ErrorKind::Fatal, "the request was refused"),
        };
        let detail = detail.map(|detail| format!(": {detail}")).unwrap_or_default();
        let asked = self.retry_after().filter(|_| self.is_busy());
        let wait = asked.map(|asked| format!("; it asks for a pause of {} s", asked.as_secs())).unwrap_or_default();
        Error::of_kind(kind, format!("{cause} ({} answered {}{detail}){wait}", self.host, self.status.as_u16()))
    }
}
