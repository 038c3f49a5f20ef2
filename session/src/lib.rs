//! Profiles Iceberg tables and judges their quality, in this process or on a cluster.
//!
//! ```
//! use icegauge_session::{Budget, Catalogs, Request, Session, Status};
//!
//! # #[tokio::main]
//! # async fn main() -> icegauge_session::Result<()> {
//! let session = Session::local(Budget::detect(), Catalogs::from_environment()?)?;
//! let request = Request {
//!     table: concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/orders").into(),
//!     rules: Some("rules: [{check: not_null, column: order_id}]".into()),
//!     ..Request::default()
//! };
//! let report = session.run(&request).await?.report;
//!
//! assert_eq!(report.status, Status::Passed);
//! assert_eq!(report.score, Some(100.0));
//! # Ok(())
//! # }
//! ```
//!
//! - [`Session::run`] takes a scan, a query or a write: `local` runs it here, and `remote` as a job on a coordinator.
//! - [`Session::suggest`] and [`Session::diff`] are made of several scans.
//!
//! Nothing here prints. A front end follows the work through an [`Observer`], and cancels it by dropping the future.
//! A session needs Tokio's multi-threaded runtime.

mod anomalies;
mod diff;
mod local;
mod observer;
mod remote;
pub mod script;
mod session;
mod snapshots;
mod suggest;

pub use icegauge_catalog::Catalogs;
pub use icegauge_checks::suggest::Format as SuggestionFormat;
pub use icegauge_cluster::client::{Client, Options as ClientOptions};
pub use icegauge_common::diff::Diff;
pub use icegauge_common::report::{Report, Status};
pub use icegauge_common::request::Request;
pub use icegauge_common::{Error, Result};
pub use icegauge_coordinator::Progress;
pub use icegauge_scan::budget::Budget;

pub use self::observer::Observer;
pub use self::session::{Finished, Session};
