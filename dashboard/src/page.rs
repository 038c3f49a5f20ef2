//! From a page, or the reason why there is none, to a response.

use axum::response::{Html, IntoResponse, Response};
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use icegauge_common::Error;
use icegauge_report::dashboard::{self, Frame};

pub(crate) type Page = Result<String, Problem>;

pub(crate) struct Problem(pub StatusCode, pub String);

/// What a caller may not see is not found either, so that it learns nothing of what exists.
pub(crate) fn missing() -> Problem {
    Problem(StatusCode::NOT_FOUND, "There is no such page, or this token may not see it.".into())
}

impl From<Error> for Problem {
    /// The cause may name a table or a store that is not the caller's to know.
    fn from(error: Error) -> Self {
        if error.is_not_found() {
            return missing();
        }
        tracing::warn!(%error, "a page could not be drawn");
        Self(StatusCode::INTERNAL_SERVER_ERROR, "The page could not be drawn. The server's log has the cause.".into())
    }
}

/// Many tables, or a wide one, take long enough to delay the server's other calls.
pub(crate) async fn drawn(draw: impl FnOnce() -> Result<String, Error> + Send + 'static) -> Page {
    Ok(tokio::task::spawn_blocking(draw).await.map_err(Error::caused_by)??)
}

pub(crate) fn respond(page: Page, frame: &Frame) -> Response {
    match page {
        Ok(page) => Html(page).into_response(),
        Err(Problem(status, message)) => {
            let page = dashboard::problem(status.canonical_reason().unwrap_or_default(), &message, frame);
            (status, Html(page.unwrap_or_default())).into_response()
        }
    }
}

/// Reports hold data values, which no cache may keep and no other site may frame.
pub(crate) async fn harden(response: Response) -> impl IntoResponse {
    let fixed = [(CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (REFERRER_POLICY, "same-origin")];
    (fixed, [(CONTENT_SECURITY_POLICY, dashboard::content_security_policy())], response)
}
