//! What passes between a coordinator and its workers.
//!
//! - [`measurement`]: what is to be measured; [`notation`]: how text is read as another type.
//! - [`task`]: some measurements, and the splits to make them on.
//! - [`partial`]: the mergeable states that come back; [`failed_rows`]: the rows that do.
//! - [`keys`]: the tasks of a key check, and what they find; [`compare`]: those of a comparison of rows.
//! - [`groups`]: what the rows of a group must come to.
//! - [`explain`]: the pass that finds why rules fail; [`write`]: the tasks that write files.

pub mod compare;
pub mod explain;
pub mod failed_rows;
pub mod groups;
pub mod keys;
pub mod measurement;
pub mod notation;
pub mod partial;
pub mod task;
pub mod write;
