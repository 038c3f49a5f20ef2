//! Opening a port: what it must have in order to leave loopback, and the gate before every service on it.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use http::header::{AUTHORIZATION, HOST};
use http::{HeaderMap, StatusCode, Version};
use icegauge_common::{Context, Error, Result, location};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::{HealthReporter, HealthService};

use crate::dial::{self, Dialer};
use crate::tokens::{Caller, Role, Tokens};

pub(crate) const METRICS: &str = "/metrics";
const HEALTH: &str = "/grpc.health.v1.Health/";

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "server")]
#[command(next_help_heading = "Network and security")]
pub struct Options {
    /// Where other servers reach this one, if not at the address that it listens on
    #[arg(long, value_name = "HOST:PORT", env = "ICEGAUGE_ADVERTISE")]
    pub advertise: Option<String>,
    /// Also answer gRPC health checks, and nothing else, here without TLS, as Kubernetes' probes need
    #[arg(long, value_name = "HOST:PORT")]
    pub probes: Option<String>,
    /// This server's certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// The authority that signed the other servers' certificates [default: the system's]
    #[arg(long, value_name = "FILE")]
    pub ca: Option<PathBuf>,
    /// The name in the other servers' certificates [default: the host that is dialled]
    #[arg(long, value_name = "NAME")]
    pub tls_name: Option<String>,
    /// A JSON list of the tokens that callers must show
    #[arg(long, value_name = "FILE")]
    pub tokens: Option<PathBuf>,
    /// Read tables only under this folder or URL (repeatable)
    #[arg(long, value_name = "LOCATION")]
    pub allow: Vec<String>,
    /// Write only to tables under this folder or URL (repeatable). A coordinator without it writes to none
    #[arg(long, value_name = "LOCATION")]
    pub allow_write: Vec<String>,
    /// Leave loopback without TLS, tokens or --allow
    #[arg(long)]
    pub insecure: bool,
}

/// The options, read and checked.
#[derive(Clone)]
pub struct Security {
    pub tokens: Option<Arc<Tokens>>,
    pub allowed: Option<Vec<String>>,
    pub writable: Vec<String>,
    pub(crate) dialer: Dialer,
    tls: Option<ServerTlsConfig>,
    insecure: bool,
}

/// A bound port that has passed the checks.
pub struct Port {
    listener: TcpListener,
    server: Server,
    scheme: &'static str,
    pub address: SocketAddr,
}

/// The roles that may call a path.
pub(crate) type Admits = fn(&str) -> &'static [Role];

impl Security {
    pub fn new(options: &Options) -> Result<Self> {
        let tokens = options.tokens.as_deref().map(Tokens::read).transpose()?.map(Arc::new);
        let tls = match options.tls_cert.as_ref().zip(options.tls_key.as_ref()) {
            Some((cert, key)) => Some(Identity::from_pem(dial::read(cert)?, dial::read(key)?)),
            None => None,
        };
        let tls = tls.map(|identity| ServerTlsConfig::new().identity(identity).timeout(dial::PING_TIMEOUT));
        let allowed: Vec<String> =
            options.allow.iter().map(|typed| location::absolute(typed)).collect::<Result<_>>()?;
        let own_token = tokens.as_deref().map(Tokens::own);
        let dialer = Dialer::new(options.ca.as_deref(), options.tls_name.as_deref(), own_token, options.insecure)?;
        Ok(Self {
            tokens,
            allowed: Some(allowed).filter(|all| !all.is_empty()),
            writable: options.allow_write.iter().map(|typed| location::absolute(typed)).collect::<Result<_>>()?,
            dialer,
            tls,
            insecure: options.insecure,
        })
    }

    /// Without tokens, everybody who can reach the port is trusted.
    pub fn authenticate(&self, token: Option<&str>) -> Option<Caller> {
        self.tokens.as_ref().map_or_else(|| Some(Caller::trusted("")), |tokens| tokens.authenticate(token?))
    }

    /// Whether a request may be answered under this `Host`. A web page can have its own name resolve to loopback, and
    /// would then be taken for a local caller.
    pub fn accepts_host(&self, host: &str) -> bool {
        let is_local = || format!("http://{host}").parse().is_ok_and(|url| dial::is_loopback(&url));
        self.tokens.is_some() || self.insecure || is_local()
    }

    pub async fn bind(&self, listen: &str) -> Result<Port> {
        let address = resolve(listen).await?;
        let needs = [
            (self.tls.is_some(), "--tls-cert with --tls-key"),
            (self.tokens.is_some(), "--tokens"),
            (self.allowed.is_some(), "--allow"),
        ];
        let missing: Vec<&str> = needs.into_iter().filter(|(has, _)| !has).map(|(_, flag)| flag).collect();
        if !address.ip().is_loopback() && !self.insecure && !missing.is_empty() {
            let missing = missing.join(", ");
            return Err(Error::new(format!("{listen} is not on loopback, so it needs {missing}; or pass --insecure")));
        }
        Port::open(address, self.tls.clone()).await
    }

    /// Puts the gate before all the routes. Those behind it find the [`Caller`] among a request's extensions.
    pub(crate) fn guard(&self, routes: Router, admits: Admits) -> Router {
        routes.layer(from_fn_with_state((Arc::new(self.clone()), admits), gate))
    }
}

async fn resolve(listen: &str) -> Result<SocketAddr> {
    let mut found = tokio::net::lookup_host(listen).await.context(|| format!("`{listen}` is no HOST:PORT"))?;
    found.next().context(|| format!("{listen} has no address"))
}

async fn gate(State((security, admits)): State<(Arc<Security>, Admits)>, mut request: Request, next: Next) -> Response {
    let (headers, path) = (request.headers(), request.uri().path());
    let host = headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    // Browsers speak HTTP/2 only with TLS, so this keeps web pages from calling an open port on loopback.
    if request.version() != Version::HTTP_2 && !(path == METRICS && security.accepts_host(host)) {
        return (StatusCode::BAD_REQUEST, "this port speaks gRPC and Arrow Flight\n").into_response();
    }
    if !path.starts_with(HEALTH) {
        match (admit(&security, admits(path), bearer(headers), path), path) {
            (Ok(caller), _) => _ = request.extensions_mut().insert(caller),
            (Err(status), METRICS) => return (StatusCode::UNAUTHORIZED, status.message().to_owned()).into_response(),
            (Err(status), _) => return status.into_http(),
        }
    }
    next.run(request).await
}

/// The token in a request's `Authorization` header.
pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

/// Any token may read the metrics.
fn admit(security: &Security, roles: &[Role], token: Option<&str>, path: &str) -> Result<Caller, Status> {
    let why = if token.is_some() { "the token is not known" } else { "a token is needed; set ICEGAUGE_TOKEN" };
    let caller = security.authenticate(token).ok_or_else(|| Status::unauthenticated(why))?;
    if security.tokens.is_some() && path != METRICS && !roles.contains(&caller.role) {
        let name = caller.name;
        return Err(Status::permission_denied(format!("the role of the token `{name}` does not allow this call")));
    }
    Ok(caller)
}

impl Port {
    async fn open(address: SocketAddr, tls: Option<ServerTlsConfig>) -> Result<Self> {
        let mut server = Server::builder()
            .accept_http1(true)
            .http2_keepalive_interval(Some(dial::PING_EVERY))
            .http2_keepalive_timeout(Some(dial::PING_TIMEOUT))
            .initial_stream_window_size(dial::STREAM_WINDOW)
            .initial_connection_window_size(dial::CONNECTION_WINDOW);
        let scheme = if tls.is_some() { "https" } else { "http" };
        if let Some(tls) = tls {
            server = server.tls_config(tls).context(|| "--tls-cert and --tls-key")?;
        }
        // Each worker and each task's rows hold a file descriptor. Where the limit cannot be raised it stays.
        rlimit::increase_nofile_limit(1 << 20).ok();
        let listener = TcpListener::bind(address).await.context(|| format!("cannot listen on {address}"))?;
        Ok(Self { address: listener.local_addr()?, listener, server, scheme })
    }

    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.address)
    }

    /// The URL that other servers are given.
    pub(crate) fn advertised(&self, options: &Options) -> Result<String> {
        let url = match &options.advertise {
            Some(url) if url.contains("://") => url.clone(),
            Some(address) => format!("{}://{address}", self.scheme),
            None if self.address.ip().is_unspecified() => {
                return Err(Error::new(format!("others cannot dial {}; add --advertise HOST:PORT", self.address)));
            }
            None => self.url(),
        };
        Ok(dial::origin(&dial::checked(&url, options.insecure).context(|| "--advertise")?))
    }

    /// Serves until `stop`, and then for up to `grace` more while calls are under way.
    pub async fn serve(self, routes: Router, stop: CancellationToken, grace: Duration) -> Result<()> {
        let incoming = TcpIncoming::from(self.listener).with_nodelay(Some(true));
        let serving = self.server.serve_with_incoming_shutdown(Routes::from(routes), incoming, stop.cancelled());
        tokio::select! {
            served = serving => Ok(served.map_err(Error::caused_by)?),
            () = async { stop.cancelled().await; tokio::time::sleep(grace).await } => Ok(()),
        }
    }
}

/// The routes that both servers have: health and reflection. Health is also served on the `--probes` port.
pub(crate) async fn common_routes(options: &Options, health: &HealthReporter) -> Result<Routes> {
    let health = Routes::new(HealthServer::new(HealthService::from_health_reporter(health.clone())));
    if let Some(listen) = &options.probes {
        let port = Port::open(resolve(listen).await?, None).await?;
        tracing::info!(address = port.url(), "answering probes");
        tokio::spawn(port.serve(health.clone().into_axum_router(), CancellationToken::new(), Duration::ZERO));
    }
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(icegauge_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    Ok(health
        .add_service(reflection().build_v1().map_err(Error::caused_by)?)
        .add_service(reflection().build_v1alpha().map_err(Error::caused_by)?))
}
