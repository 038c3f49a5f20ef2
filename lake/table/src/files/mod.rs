//! Plain data files as a table.

mod file;

pub use self::file::{Chunk, Compression, PlainFile, Text};

pub(crate) struct Files;
