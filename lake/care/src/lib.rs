//! Looking after a table's files.
//!
//! - [`relocate`] makes a table whole at a new location.
//! - [`health`] reports what is missing, stale or wasteful.
//! - [`retention`] says which snapshots stay, and [`garbage`] which files can then be deleted.
//!
//! They start from an `inventory`: every file that the metadata refers to, and where it really is.

pub mod garbage;
pub mod health;
mod inventory;
pub mod relocate;
pub mod retention;

use icegauge_common::{Error, Result};

/// Runs work that takes CPU time away from the threads that do I/O.
async fn compute<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::caused_by)?
}

#[cfg(test)]
mod tests;
