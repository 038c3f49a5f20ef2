//! Plans a scan, shares its tasks among workers, and judges the result.
//!
//! [`Coordinator::run`] takes a request through these steps:
//!
//! - `planning`: from a snapshot to splits with their deletes, pruned and packed into tasks.
//! - `bind`: from rules to measurements, checked against the schema.
//! - `execute`: tasks go through the [`scheduler`], their partials are merged, and their rows go to a [`spool`].
//! - `keys`: the steps of a check for which rows must meet; `groups`: those of one that judges groups.
//! - `question`: what a rule on the table asks beyond the one pass; `trend`: what it needs of earlier runs.
//! - `judge`: from merged states to the report, which leaves through `redact`, as every error does.
//! - `examples` and `selection`: the keys of a failed rule's examples, and the SQL that selects its rows.
//! - `explain`: why the failed rules fail; `anomalies`: where what is unusual lies.
//! - `past`: the earlier runs that it is compared with, and its own place among them.
//!
//! `compare` takes the place of those for a comparison of rows, and `write` puts them between new rows and their
//! commit. [`state`] is what is kept from run to run.

mod anomalies;
mod bind;
mod compare;
mod coordinator;
mod examples;
mod execute;
mod explain;
mod groups;
mod job;
mod judge;
mod keys;
mod marking;
mod past;
mod planning;
mod question;
mod redact;
mod run;
pub mod scheduler;
mod selection;
mod since;
pub mod spool;
pub mod state;
mod trend;
mod waves;
mod write;

pub use self::coordinator::Coordinator;
pub use self::job::{Job, Pins, Progress};
pub use self::state::State;
