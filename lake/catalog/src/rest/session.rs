//! Sending a request to a REST catalog with its headers, token and signature.

use std::collections::BTreeMap;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Method};
use icegauge_common::{Context, Error, Result};
use icegauge_storage::aws::Aws;
use icegauge_storage::client::{Answer, Client, HttpRequest};
use icegauge_storage::{Properties, Settings, endpoint};

use super::auth::Auth;

const DELEGATION: &str = "x-iceberg-access-delegation";
const VENDED: &str = "vended-credentials";

pub struct Session {
    /// The URL up to `/v1`.
    base: String,
    client: Client,
    /// The `ssl.*` properties that `client` was made from.
    pub tls: Properties,
    /// An empty one is not sent.
    headers: HeaderMap,
    auth: Auth,
    signer: Option<AwsSigner>,
}

struct AwsSigner {
    aws: Aws,
    service: String,
    region: String,
}

impl Session {
    pub async fn new(uri: &str, properties: &Properties) -> Result<Self> {
        let base = base(uri)?;
        let mut signer = None;
        if properties.flag("rest.sigv4-enabled")? == Some(true) {
            let aws = Aws::load(properties, "rest").await?;
            let region = properties.text("rest.signing-region").map(str::to_owned).or(aws.region.clone());
            let service = properties.text("rest.signing-name").unwrap_or("execute-api").to_owned();
            signer = Some(AwsSigner { aws, service, region: region.context(|| "it has no `rest.signing-region`")? });
        }
        let mut tls = properties.clone();
        tls.retain(|key, _| key.starts_with("ssl."));
        let auth = Auth::new(&base, properties)?;
        Ok(Self { base, client: Client::new(&tls)?, tls, headers: headers(properties)?, auth, signer })
    }

    /// Takes the address and the headers that the catalog asks for, and keeps the token.
    pub fn reconfigure(&mut self, properties: &Properties) -> Result<()> {
        if let Some(uri) = properties.text("uri") {
            self.base = base(uri)?;
        }
        self.headers = headers(properties)?;
        Ok(())
    }

    /// The catalog's URL, without `/v1`.
    pub fn uri(&self) -> &str {
        self.base.strip_suffix("/v1").unwrap_or(&self.base)
    }

    /// Whether the settings leave open which access to ask for, and a signer could be used.
    pub fn may_ask_for_signing(&self) -> bool {
        !self.headers.contains_key(DELEGATION) && self.signer.is_none()
    }

    /// The headers with which a worker asks the catalog's signer, and how long they last. A table's own token is
    /// narrower than the catalog's, and goes in its stead.
    pub async fn lent_headers(&self, table_token: Option<&str>) -> Result<(BTreeMap<String, String>, Duration)> {
        if self.signer.is_some() {
            return Err(Error::new("it is not supported together with `rest.sigv4-enabled`"));
        }
        let sent = self.sent_headers();
        let texts =
            sent.iter().map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
        let mut headers: BTreeMap<String, String> = texts.collect();
        let (authorization, life) = match table_token {
            Some(token) => (Some(format!("Bearer {token}")), Duration::MAX),
            None => (self.auth.header(&self.client, &sent).await?, self.auth.time_left()),
        };
        headers.extend(authorization.map(|value| ("authorization".to_owned(), value)));
        Ok((headers, life))
    }

    fn sent_headers(&self) -> HeaderMap {
        let sent = self.headers.iter().filter(|(_, value)| !value.is_empty());
        sent.map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// `path` is already encoded. A body makes it a POST.
    pub async fn send(&self, path: &str, body: Option<String>) -> Result<Answer> {
        self.send_asking_for(VENDED, path, body).await
    }

    /// `access` is the kind of access to the table's files, unless the settings name one.
    pub async fn send_asking_for(&self, access: &'static str, path: &str, body: Option<String>) -> Result<Answer> {
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let body = body.unwrap_or_default();
        let answer = self.client.send(&self.request(&method, access, path, &body).await?).await?;
        if self.has_renewed_after(&answer).await {
            return self.client.send(&self.request(&method, access, path, &body).await?).await;
        }
        Ok(answer)
    }

    /// It is sent again only if it was refused for its token.
    pub async fn change(&self, method: Method, path: &str, body: String) -> Result<Answer> {
        let answer = self.client.send_once(&self.request(&method, VENDED, path, &body).await?).await?;
        if self.has_renewed_after(&answer).await {
            return self.client.send_once(&self.request(&method, VENDED, path, &body).await?).await;
        }
        Ok(answer)
    }

    async fn has_renewed_after(&self, answer: &Answer) -> bool {
        matches!(answer.status.as_u16(), 401 | 419) && self.auth.renew().await
    }

    async fn request(&self, method: &Method, access: &'static str, path: &str, body: &str) -> Result<HttpRequest> {
        let url = url::Url::parse(&format!("{}/{path}", self.base)).map_err(Error::caused_by)?;
        let mut request = http::Request::builder()
            .method(method)
            .uri(url.as_str())
            .body(body.to_owned().into())
            .map_err(Error::caused_by)?;
        let headers = self.sent_headers();
        let authorization = self.auth.header(&self.client, &headers).await?;
        *request.headers_mut() = headers;
        if !self.headers.contains_key(DELEGATION) {
            request.headers_mut().insert(DELEGATION, HeaderValue::from_static(access));
        }
        if let Some(value) = authorization {
            let name = if self.signer.is_some() { "original-authorization" } else { "authorization" };
            request.headers_mut().insert(name, value.try_into().context(|| "the token")?);
        }
        if let Some(AwsSigner { aws, service, region }) = &self.signer {
            aws.sign(&mut request, service, region).await?;
        }
        Ok(request)
    }
}

fn base(uri: &str) -> Result<String> {
    let url = endpoint(uri).context(|| "`uri`")?;
    if url.password().is_some() {
        return Err(Error::new("its `uri` holds a password; use `auth.type: basic` instead"));
    }
    Ok(format!("{}/v1", url.as_str().trim_end_matches('/')))
}

fn headers(properties: &Properties) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    headers.insert("content-type", HeaderValue::from_static("application/json"));
    for (key, value) in properties {
        if let Some(name) = key.strip_prefix("header.") {
            let context = || format!("`{key}`");
            headers.insert(HeaderName::try_from(name).context(context)?, value.trim().try_into().context(context)?);
        }
    }
    Ok(headers)
}
