//! Anomalies: which figures of a table's newest periods lie outside what its earlier periods make usual.
//!
//! - `spec` and `state`: a column's figures for each period, as a mergeable state. `fold` fills it from rows.
//! - `timeline`: which periods there are, and which are ready to be judged. `commits` finds late loads.
//! - `figures` and `categories`: from a state to its series.
//! - `detect`: the band of each point of one series, from the points before it.
//! - `incidents` and `watch`: from all the series to a few findings.

mod categories;
mod commits;
mod detect;
mod figures;
mod fold;
mod incidents;
mod spec;
mod state;
#[cfg(test)]
mod tests;
mod timeline;
mod watch;

pub use self::commits::{Commit, schema_changes};
pub use self::detect::{RunFigure, band_of_last};
pub use self::fold::{Folder, Input};
pub use self::spec::{Every, MOST_JUDGED, Periodic};
pub use self::state::Periods;
pub use self::watch::{Table, WatchedColumn, watch};
