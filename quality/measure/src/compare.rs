//! The tasks of a comparison of rows.

use serde::{Deserialize, Serialize};

/// How the rows of two sides pair off.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pairing {}

/// A task of a comparison that is no step of the meeting of its keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CompareTask {}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Compared {}

impl Compared {
    pub fn merge(&mut self, _: Self) {}

    /// About how much memory it holds.
    pub fn bytes(&self) -> u64 {
        0
    }
}
