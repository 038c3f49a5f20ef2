//! Who is asking. A program shows an API token; a browser trades one for a session.
//!
//! Browsers send a cookie to every port of a host, so it holds a session's random id and never the token.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use axum::Form;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use http::header::{COOKIE, HOST, SET_COOKIE, WWW_AUTHENTICATE};
use http::{HeaderMap, Method, StatusCode};
use icegauge_cluster::server::{Port, bearer};
use icegauge_cluster::tokens::{Caller, Role};
use icegauge_common::history::RunSummary;
use icegauge_common::location::{self, Location};
use icegauge_report::dashboard::{self, Frame};
use parking_lot::Mutex;
use serde::Deserialize;
use uuid::Uuid;

use crate::page::{self, Page, Problem};
use crate::{Shared, Site};

pub(crate) const SIGN_IN: &str = "/sign-in";
const LIFE: Duration = Duration::from_secs(12 * 3600);
/// Past this many for one token, its oldest ends.
const MOST_SESSIONS: usize = 1000;

#[derive(Clone)]
pub(crate) struct Visitor {
    pub caller: Caller,
    /// What it showed. A standby shows it to the leader in turn.
    pub token: Option<String>,
    pub frame: Frame,
}

impl Visitor {
    /// As with a job, it must be allowed every table and every file that the run read.
    pub fn sees(&self, run: &RunSummary) -> bool {
        let scope = &self.caller.scope;
        let covered = |(name, location): &(Option<String>, String)| scope.covers(name.as_deref(), location);
        self.knows(run) && run.sources.iter().all(covered) && scope.allows(&run.footprint)
    }

    /// Whether it covers the table that was scanned, and so may learn that there was a run.
    pub fn knows(&self, run: &RunSummary) -> bool {
        let scope = &self.caller.scope;
        scope.is_everything()
            || run.sources.first().is_some_and(|(name, location)| scope.covers(name.as_deref(), location))
    }

    /// Whether it covers a project's table, going only by how the project names that.
    pub fn covers(&self, request: &icegauge_common::request::Request) -> bool {
        let table = &request.table;
        let is_relative = Location::parse(table).scheme.is_empty() && !table.starts_with('/');
        let path = if is_relative { location::join(&request.base, table) } else { table.clone() };
        let path = location::absolute(&path).unwrap_or_default();
        // Words with dots are a catalog's name, unless there is such a folder.
        let is_name = is_relative && table.contains('.') && !table.contains('/') && !Path::new(&path).exists();
        if is_name { self.caller.scope.covers(Some(table), "") } else { self.caller.scope.covers(None, &path) }
    }

    pub fn show(&self, page: Page) -> Response {
        page::respond(page, &self.frame)
    }
}

struct Session {
    began: Instant,
    name: String,
    token: String,
}

pub(crate) struct Sessions {
    open: Mutex<HashMap<Uuid, Session>>,
    cookie: String,
    attributes: String,
}

impl Sessions {
    pub fn new(port: &Port) -> Self {
        let secure = if port.url().starts_with("https:") { "; Secure" } else { "" };
        let attributes = format!("Path=/; HttpOnly; SameSite=Lax{secure}");
        Self { open: Mutex::default(), cookie: format!("icegauge-{}", port.address.port()), attributes }
    }

    fn id(&self, headers: &HeaderMap) -> Option<Uuid> {
        let cookies = headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        let mut own =
            cookies.filter_map(|cookie| cookie.trim_ascii().strip_prefix(self.cookie.as_bytes())?.strip_prefix(b"="));
        Uuid::try_parse_ascii(own.next()?).ok()
    }

    fn token(&self, headers: &HeaderMap) -> Option<String> {
        let open = self.open.lock();
        open.get(&self.id(headers)?)
            .filter(|session| session.began.elapsed() < LIFE)
            .map(|session| session.token.clone())
    }

    /// Gives the cookie.
    fn begin(&self, caller: Caller, token: &str) -> String {
        let id = Uuid::new_v4();
        let mut open = self.open.lock();
        open.retain(|_, session| session.began.elapsed() < LIFE);
        let own = open.iter().filter(|(_, session)| session.name == caller.name);
        let own: Vec<_> = own.map(|(id, session)| (session.began, *id)).collect();
        if let Some((_, oldest)) = own.iter().min().filter(|_| own.len() >= MOST_SESSIONS) {
            open.remove(oldest);
        }
        open.insert(id, Session { began: Instant::now(), name: caller.name, token: token.to_owned() });
        format!("{}={id}; {}", self.cookie, self.attributes)
    }
}

pub(crate) async fn refuse_other_sites(State(site): Shared, request: Request, next: Next) -> Response {
    match objection(&site, &request) {
        Some(why) => page::respond(Err(Problem(StatusCode::FORBIDDEN, why.into())), &Frame::default()),
        None => next.run(request).await,
    }
}

fn objection(site: &Site, request: &Request) -> Option<&'static str> {
    let header = |name: &str| request.headers().get(name).and_then(|value| value.to_str().ok());
    let host = request.uri().authority().map(|it| it.as_str()).or(header(HOST.as_str())).unwrap_or_default();
    if !site.dashboard.security.accepts_host(host) {
        return Some("Without --tokens, the dashboard answers only to localhost or a loopback address.");
    }
    let is_foreign = header("sec-fetch-site").is_some_and(|from| from != "same-origin");
    (request.method() == Method::POST && is_foreign).then_some("Another site sent this form.")
}

/// The servers' own token reads nothing.
fn reader(site: &Site, token: Option<&str>) -> Option<Caller> {
    site.dashboard.security.authenticate(token).filter(|caller| caller.role != Role::Worker)
}

pub(crate) async fn identify(State(site): Shared, mut request: Request, next: Next) -> Response {
    let session = site.sessions.token(request.headers());
    let signed_in = session.is_some();
    let token = session.or_else(|| bearer(request.headers()).map(str::to_owned));
    let Some(caller) = reader(&site, token.as_deref()) else {
        let wanted = request.uri().path_and_query().map_or("/", |wanted| wanted.as_str());
        return refused(token.map(|_| UNKNOWN), wanted);
    };
    let frame = Frame { cluster: site.dashboard.node.is_some(), admin: caller.role == Role::Admin, signed_in };
    request.extensions_mut().insert(Visitor { caller, token, frame });
    next.run(request).await
}

const UNKNOWN: &str = "That token is not known, or is a worker's.";

/// Where to go after signing in: a page of this site, or else the first. Browsers read `//host` and `/\host` as another
/// site, and drop tabs and line ends before they look.
fn on_this_site(next: &str) -> &str {
    let is_plain = next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && next.starts_with('/') && !next.starts_with("//") { next } else { "/" }
}

fn refused(why: Option<&str>, next: &str) -> Response {
    let form = Html(dashboard::sign_in(why, on_this_site(next)).unwrap_or_default());
    (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], form).into_response()
}

pub(crate) async fn form() -> Response {
    page::respond(dashboard::sign_in(None, "/").map_err(Problem::from), &Frame::default())
}

#[derive(Deserialize)]
pub(crate) struct SignIn {
    token: String,
    /// The page that was asked for.
    #[serde(default)]
    next: String,
}

pub(crate) async fn sign_in(State(site): Shared, Form(form): Form<SignIn>) -> Response {
    match reader(&site, Some(form.token.trim())) {
        Some(caller) => {
            let cookie = site.sessions.begin(caller, form.token.trim());
            ([(SET_COOKIE, cookie)], Redirect::to(on_this_site(&form.next))).into_response()
        }
        None => refused(Some(UNKNOWN), &form.next),
    }
}

pub(crate) async fn sign_out(State(site): Shared, headers: HeaderMap) -> Response {
    let Sessions { open, cookie, attributes } = &site.sessions;
    site.sessions.id(&headers).and_then(|id| open.lock().remove(&id));
    ([(SET_COOKIE, format!("{cookie}=; Max-Age=0; {attributes}"))], Redirect::to(SIGN_IN)).into_response()
}

#[cfg(test)]
mod tests {
    use super::on_this_site;

    #[test]
    fn signing_in_leads_to_no_other_site() {
        for own in ["/", "/tables/ab12/20260101T000000000Z-1", "/?product=a%2Fb&search=https://x"] {
            assert_eq!(on_this_site(own), own);
        }
        for other in
            ["", "jobs", "https://a.invalid/", "//a.invalid", "/\\a.invalid", "/\t/a.invalid", "/\r\nX: y", " //a"]
        {
            assert_eq!(on_this_site(other), "/", "{other:?}");
        }
    }
}
