//! The plain types that every part of icegauge shares. Nothing here opens a file or a connection.
//!
//! - [`schema`], [`column_index`], [`column_ref`] and [`value`]: Iceberg's types and single values, and their Arrow forms.
//! - [`location`]: paths and URLs, taken apart and compared.
//! - [`request`] and [`filter`]: what a user asks for, and of which rows; [`csv`]: how a CSV file is laid out.
//! - [`report`] and [`health`]: what a scan and a health check give their user.
//! - [`causes`], [`commits`], [`changes`] and [`anomalies`]: the parts of a report that say why, when and what changed.
//! - [`history`] and [`diff`]: a past run in brief, and what differs between two; [`footprint`]: where its files lie.
//! - [`baseline`]: what a `drift` rule hands on from run to run.
//! - [`yaml`]: the tree from which rules, contracts, projects and settings are read.
//! - [`encoding`]: the binary form of whatever travels or is stored; [`words`]: numbers and times for people.

pub mod anomalies;
pub mod baseline;
pub mod causes;
pub mod changes;
pub mod column_index;
pub mod column_ref;
pub mod commits;
pub mod csv;
pub mod definition;
pub mod diff;
pub mod encoding;
mod error;
pub mod filter;
pub mod footprint;
pub mod health;
pub mod history;
pub mod location;
pub mod maintenance;
pub mod report;
pub mod request;
pub mod schema;
pub mod value;
pub mod words;
pub mod writing;
pub mod yaml;

pub use error::{Context, Error, ErrorKind, Result, Subject, near_match};
