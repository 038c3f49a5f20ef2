//! A branch that was published has nothing of its own, so its next commit starts from `main` again.

use std::collections::BTreeMap;

use crate::metadata::Metadata;

/// A JSON object of branches, each with the snapshot at which publishing left it.
pub const PUBLISHED: &str = "icegauge.published-branches";

impl Metadata {
    /// Those that have not moved since they were published.
    pub fn published_branches(&self) -> BTreeMap<String, i64> {
        let listed = self.properties.get(PUBLISHED).and_then(|text| serde_json::from_str(text).ok());
        let mut branches: BTreeMap<String, i64> = listed.unwrap_or_default();
        branches.retain(|name, id| self.refs.get(name).is_some_and(|it| it.snapshot_id == *id && !it.is_tag));
        branches
    }

    /// Whether a write to this branch starts from `main`: it is not there yet, or was published.
    pub fn starts_from_main(&self, branch: &str) -> bool {
        !self.refs.contains_key(branch) || self.published_branches().contains_key(branch)
    }
}
