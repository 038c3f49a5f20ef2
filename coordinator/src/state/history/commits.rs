//! A table's latest commits as its last scan saw them, under `commits/`. A dashboard cannot open the table itself.

use icegauge_common::Result;
use icegauge_common::commits::Commit;

use super::{is_plain, table_key};
use crate::state::State;

pub(crate) const KEPT_COMMITS: usize = 50;

impl State {
    /// Of the table with this [`table_key`], newest first.
    pub async fn commits(&self, key: &str) -> Result<Vec<Commit>> {
        if !is_plain(key) {
            return Ok(Vec::new());
        }
        Ok(self.read_record(&format!("commits/{key}")).await?.unwrap_or_default())
    }

    pub(crate) async fn keep_commits(&self, table: &str, commits: &[Commit]) -> Result<()> {
        self.write_record(&format!("commits/{}", table_key(table)), &commits).await
    }
}
