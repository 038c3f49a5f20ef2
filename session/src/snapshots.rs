//! A table's commits.

use icegauge_common::commits::Commit;

use crate::{Request, Result, Session};

impl Session {
    /// Newest first. With a branch or tag in the request, they are those that lead to it.
    pub async fn snapshots(&self, request: Request) -> Result<Vec<Commit>> {
        let request = Request { commits: true, unrecorded: true, ..request };
        let commits = self.run(&request).await?.report.commits;
        commits.ok_or_else(|| crate::Error::new("the coordinator cannot list commits; upgrade it"))
    }
}
