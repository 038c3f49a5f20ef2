//! Writing to a table. When in doubt, it refuses and leaves the table as it was.
//!
//! Workers write files, and say what they hold as [`NewFile`]s:
//!
//! - [`rows`] writes batches of any source as data files, by the table's [`Layout`]. `conform` gives the values the
//!   table's types, `grouping` their partitions and order, `waiting` a place on disk, `output` their files, `parquet_file`
//!   their bytes, and `metrics` their statistics.
//! - [`pieces`] reads another table's rows for that.
//! - [`deletes`] writes position deletes and deletion vectors.
//! - [`compact`] writes a table's own rows again, with their `lineage` or as a `copy`, and has [`verify`] read them back.
//!
//! A coordinator commits them, once:
//!
//! - A [`Target`] is a table that may be written to, as it is now. [`definition`] makes and alters one.
//! - A [`Draft`] is its next version, which can be read before it is committed. `snapshot` adds to it, with
//!   `manifests` and a `summary`.
//! - [`Committer::commit`] is the one way by which a table changes.

mod commit;
pub mod compact;
mod conform;
mod copy;
pub mod definition;
pub mod deletes;
mod draft;
mod files;
mod grouping;
mod layout;
mod lineage;
mod manifests;
mod metrics;
mod output;
mod parquet_file;
pub mod pieces;
pub mod rows;
mod snapshot;
mod summary;
mod target;
pub mod verify;
mod waiting;

pub use self::commit::{Committer, Outcome};
pub use self::conform::Fitting;
pub use self::draft::Draft;
pub use self::files::{ColumnMetrics, Deleted, NewFile};
pub use self::layout::{Layout, PartitionPart};
pub use self::snapshot::{Change, FileKey};
pub use self::target::Target;

fn from_iceberg(error: iceberg::Error) -> icegauge_common::Error {
    let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}")).unwrap_or_default();
    icegauge_common::Error::new(format!("{}{cause}", error.message()))
}
