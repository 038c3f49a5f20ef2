//! The files in `templates/`, compiled in. Whatever a template prints is made inert and then escaped.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use icegauge_common::{Error, Result, words};
use minijinja::{Environment, UndefinedBehavior, Value, context, escape_formatter};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::dashboard::{self, Frame};
use crate::{anomalies, changes, html, inert};

const STYLES: [&str; 4] = [
    include_str!("../templates/page.css"),
    include_str!("../templates/report.css"),
    include_str!("../templates/anomalies.css"),
    include_str!("../templates/changes.css"),
];
const SCRIPT: &str = include_str!("../templates/page.js");
const DASHBOARD_STYLE: &str = include_str!("../templates/dashboard.css");
const DASHBOARD_SCRIPT: &str = include_str!("../templates/dashboard.js");

static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    environment.set_keep_trailing_newline(true);
    environment.set_formatter(|out, state, value| match value.as_str() {
        Some(text) if !value.is_safe() => escape_formatter(out, state, &Value::from(inert(text))),
        _ => escape_formatter(out, state, value),
    });
    environment.add_filter("score", words::score);
    environment.add_filter("number", words::count);
    environment.add_filter("counted", |number: u64, noun: &str| words::counted(number, noun));
    for (name, source) in [html::TEMPLATES, anomalies::TEMPLATES, changes::TEMPLATES, dashboard::TEMPLATES].concat() {
        environment.add_template(name, source).expect("the tests draw every template");
    }
    environment
});

/// The template knows its view as `it`.
pub fn render(name: &str, view: impl Serialize) -> Result<String> {
    ENVIRONMENT.get_template(name).map_err(Error::caused_by)?.render(context! { it => view }).map_err(Error::caused_by)
}

/// A whole page: in a dashboard's frame, or else a file that stands alone.
pub fn page(name: &str, view: impl Serialize, frame: Option<&Frame>) -> Result<String> {
    let served = frame.is_some();
    let [style, script, policy] = [style(served), script(served), policy(served)].map(Value::from_safe_string);
    let version = env!("CARGO_PKG_VERSION");
    ENVIRONMENT
        .get_template(name)
        .map_err(Error::caused_by)?
        .render(context! { it => view, frame, style, script, policy, version })
        .map_err(Error::caused_by)
}

fn style(served: bool) -> String {
    STYLES.concat() + if served { DASHBOARD_STYLE } else { "" }
}

fn script(served: bool) -> String {
    SCRIPT.to_owned() + if served { DASHBOARD_SCRIPT } else { "" }
}

/// Only our own style and script run. A file fetches nothing, and a served page talks to its own server alone.
pub fn policy(served: bool) -> String {
    // A browser hashes the text after it has turned a checkout's CRLF into LF.
    let hash = |text: &str| BASE64_STANDARD.encode(Sha256::digest(text.replace("\r\n", "\n")));
    let (style, script, server) = (hash(&style(served)), hash(&script(served)), if served { "self" } else { "none" });
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data:; \
         base-uri 'none'; connect-src '{server}'; form-action '{server}'"
    )
}
