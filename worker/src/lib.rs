//! A stateless worker: it runs the tasks that it is given, and keeps nothing but caches.
//!
//! - `scan` folds the live rows of a slice into a partial.
//! - `rules` has the tests that a row can pass; `keys` those for which rows must meet.
//! - `groups` judges the rows of a group together, and `listing` keeps the failures that are no rows of the table.
//! - `periods` folds rows by time, `compare` pairs off the rows of two sides, and `explain` counts where misses gather.
//! - `engine` runs queries on DataFusion, alone or across workers.
//! - `watchdog` ends the work that outgrows the memory or the disk.

mod compare;
mod engine;
mod explain;
mod failed_rows;
mod fetch;
mod groups;
mod huge_pages;
mod keys;
mod listing;
mod meter;
mod periods;
mod profiling;
mod rules;
mod scan;
mod units;
mod watchdog;
mod worker;
mod write;

pub use self::engine::{Peers, StageGuard};
pub use self::huge_pages::defer_huge_pages;
pub use self::watchdog::{memory_ceiling, watch_process_memory};
pub use self::worker::Worker;
