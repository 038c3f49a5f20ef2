//! The pass that finds why rules fail.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExplainTask {}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Explained {}

impl Explained {
    pub fn merge(&mut self, _: Self) {}

    /// About how much memory it holds.
    pub fn bytes(&self) -> u64 {
        0
    }
}
