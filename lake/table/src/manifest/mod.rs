//! Manifest lists and manifests. Writers differ in their headers and in the order and names of their fields, so
//! fields are found by id and their meaning comes from the table's metadata.

mod carry;
mod datum;
mod entries;
mod fixed;
mod format;
mod ids;
mod list;
mod rewrite;

pub use self::carry::{Carried, Fate, carry, record_layout};
pub use self::entries::{ColumnStats, Content, Manifest, ManifestEntry, Status, Wanted, read_entries};
pub use self::format::{DELETE_PATH_ID, DELETE_POSITION_ID, Format};
pub use self::list::{ManifestFile, PartitionSummary, read_list};
pub use self::rewrite::{Edit, Recorded, Statistics, rewrite_entries, rewrite_list};
