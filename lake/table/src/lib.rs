//! An Iceberg table's own files.
//!
//! - [`Table`] opens a folder or a metadata file, where it lies.
//! - [`metadata`] is the metadata file: schemas, partition specs, snapshots.
//! - [`manifest`] reads manifest lists and manifests by field id.
//! - [`avro`] is the container format of manifests and of Avro data files.
//! - [`partition`] has partition specs and their transforms.
//! - [`files`] lets plain data files stand in for a table.

pub mod avro;
pub mod branches;
pub mod files;
pub mod loads;
pub mod locate;
pub mod manifest;
pub mod metadata;
pub mod partition;
mod schema_json;
mod table;

pub use self::schema_json::{integer, schema as parse_schema};
pub use self::table::{Selector, Table, View};
