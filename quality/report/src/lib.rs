//! Reports as text, JSON, HTML, Markdown, JUnit and OpenLineage. Everything here is a pure function from values to a string.
//!
//! - [`report`] draws a scan's report in any [`Format`], and [`health`] a health report as text.
//! - [`dashboard`] has the pages that a server shows.
//! - [`changes`], [`anomalies`] and [`snapshots`] draw the results of `diff --rows` and of the commands of those names.
//! - [`table`] and [`inert`] serve the other commands' output.
//!
//! `view` puts a report into words once; `text`, `markdown` and the files in `templates/` only lay those out.

pub mod anomalies;
pub mod changes;
pub mod dashboard;
mod format;
mod html;
mod inert;
pub mod lineage;
mod markdown;
mod options;
pub mod snapshots;
mod templates;
mod text;
mod view;
mod written;

use icegauge_common::Result;
use icegauge_common::report::Report;

pub use format::Format;
pub use inert::{inert, json};
pub use options::{Finding, Health, Options, Run};
pub use text::{column_history, diff, health, history, table};

pub fn report(report: &Report, format: Format, options: &Options) -> Result<String> {
    if let Some(written) = &report.written {
        return written::report(report, written, format, options);
    }
    if let Some(maintained) = &report.maintained {
        return written::maintenance(report, maintained, format, options);
    }
    match format {
        Format::Text => Ok(text::report(report, options)),
        Format::Json => json(report),
        Format::Html => html::report(report, options, None),
        Format::Markdown => Ok(markdown::report(report, options)),
        Format::Junit => templates::render("junit.xml", view::Summary::new(report, options, view::Values::Withheld)),
        Format::OpenLineage => json(&lineage::end(report, view::Values::Shown)),
    }
}
