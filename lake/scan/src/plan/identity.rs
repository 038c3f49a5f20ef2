//! Hashes that change when the rows that they stand for may have changed, and at few other times.

use icegauge_common::Result;
use icegauge_common::encoding::fingerprint;
use serde::{Deserialize, Serialize};

use super::Plan;
use crate::split::{DataFile, Split};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SplitId {
    /// Of its path and range alone. It tells a split whose deletes changed from a new one.
    pub slot: u64,
    /// Of its file in the store. It tells a file that was replaced from one whose deletes changed.
    pub version: u64,
    /// Of all that decides its rows, given the plan's basis.
    pub content: u128,
}

impl Plan {
    /// Of the table's identity, and of how its files become rows.
    pub fn basis(&self) -> u128 {
        let table = &self.table;
        let uuid = &self.table.table.metadata.uuid;
        // Without a UUID, nothing tells a table from the one that was dropped at its location.
        let stand_in =
            uuid.is_none().then(|| table.snapshot.as_ref().map(|snapshot| (snapshot.id, snapshot.timestamp_ms)));
        fingerprint(&(uuid, stand_in, &self.reading))
    }

    /// A delete set counts only with those of its files that reach the split.
    pub fn split_id(&self, Split { file, range }: &Split) -> SplitId {
        let DataFile {
            path,
            format,
            size,
            records,
            sequence_number,
            snapshot_id,
            first_row_id: _,
            partition,
            constants,
            own_deletes,
            delete_sets,
            in_store,
            choice,
            plain,
        } = &**file;
        let shared = delete_sets.iter().map(|set| self.inner.deletes.reaching(*set, *sequence_number));
        let deletes = unordered(own_deletes.iter().map(fingerprint).chain(shared));
        let recorded = (path, format, size, records, sequence_number, snapshot_id, partition, constants, plain);
        SplitId {
            slot: fingerprint(&(path, range)) as u64,
            version: in_store.version,
            content: fingerprint(&(recorded, range, in_store, deletes, choice)),
        }
    }

    /// Of all the plan's rows, however the manifests arrange them.
    pub async fn content(&self) -> Result<u128> {
        let splits = self.all_splits().await?.iter().map(|split| self.split_id(split).content);
        Ok(fingerprint(&(self.basis(), unordered(splits))))
    }
}

fn unordered(hashes: impl Iterator<Item = u128>) -> u128 {
    hashes.fold(0, u128::wrapping_add)
}
