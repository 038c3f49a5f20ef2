//! Many tables, watched over time.
//!
//! - [`project`]: the file that lists tables, products and webhooks.
//! - [`Monitor`] takes in each scan's outcome: it keeps the table's [`Standing`], and tells `alerts` what changed.
//! - `patterns` does the same for each listing of a pattern, and `unchanged` says which tables need no scan.
//! - [`rollup`]: from tables to products and domains. `gauges` gives these to Prometheus.
//! - `schedule` and `watch`: when a table is due, and the loop that scans it on a coordinator.

mod alerts;
mod gauges;
mod patterns;
pub mod project;
pub mod rollup;
mod schedule;
mod standing;
mod unchanged;
mod upkeep;
mod watch;

pub use self::patterns::Turnover;
pub use self::project::Project;
pub use self::standing::{Latest, Monitor, Standing};
pub use self::watch::Watcher;
