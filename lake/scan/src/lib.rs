//! A snapshot's live rows, with every value as its file holds it.
//!
//! ```
//! use futures::TryStreamExt;
//! use icegauge_catalog::Catalogs;
//! use icegauge_scan::budget::Budget;
//! use icegauge_table::Selector;
//!
//! # #[tokio::main]
//! # async fn main() -> icegauge_common::Result<()> {
//! let table = "../../examples/orders";
//! let mut rows = icegauge_scan::live_rows(&Catalogs::default(), table, &Selector::Current, Budget::detect()).await?;
//! assert_eq!(rows.schema.field(0).metadata()["PARQUET:field_id"], "1");
//!
//! let mut count = 0;
//! while let Some(batch) = rows.batches.try_next().await? {
//!     count += batch.num_rows();
//! }
//! assert_eq!(count, 5000);
//! # Ok(())
//! # }
//! ```
//!
//! - [`live_rows`] does all that follows in one call. Its batches are in the [`read::faithful`] form, and [`normal`]
//!   has the form in which values are profiled and queried.
//! - [`plan`] goes from a snapshot to [`split`]s with their deletes.
//! - [`read`] decodes Parquet, ORC and Avro by field id, and [`deletes`] says which rows are live.
//! - [`rows`] walks the live rows of some splits, overlapping I/O with CPU work, on the threads and within the
//!   [`budget`] of a [`Reader`].
//! - [`memory`] is the pool for all that grows with the data, and [`spill`] the disk for what does not fit.
//! - [`nested`] gets at the fields below a column, and [`keys`] has the compact form in which rows are compared.
//! - [`digest`] gives 128 bits for a row's values, whatever file holds them.

pub mod bits;
pub mod budget;
pub mod cache;
pub mod deletes;
pub mod digest;
pub mod facts;
pub mod guard;
pub mod keys;
mod live;
pub mod memory;
pub mod nested;
pub mod normal;
pub mod plan;
pub mod read;
mod reader;
pub mod rows;
pub mod spill;
pub mod split;

pub use self::live::{SnapshotRows, live_rows};
pub use self::reader::Reader;
