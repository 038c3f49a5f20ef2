//! By when a file had been committed. Its snapshot may have expired, so a table with a lifecycle keeps a mark for each day in
//! a property: a sequence number, and a time at which the table had reached it.

use std::collections::{BTreeMap, HashMap};

use icegauge_common::Result;
use icegauge_common::definition::LIFECYCLE;
use icegauge_scan::split::DataFile;
use icegauge_table::metadata::Metadata;
use icegauge_write::Draft;
use itertools::Itertools;

pub(super) const DAY_MS: i64 = 86_400_000;
const MARKS: &str = "icegauge.commit-times";

pub(super) struct CommitTimes {
    /// When each snapshot that wrote rows was committed, by its id. A compaction wrote none.
    writes: HashMap<i64, Option<i64>>,
    /// By when the table had reached each sequence number.
    reached: BTreeMap<i64, i64>,
    /// All that was written under version 1 has the number 0, so after an upgrade only a later commit dates it.
    least_number: i64,
}

impl CommitTimes {
    pub(super) fn of(metadata: &Metadata) -> Self {
        let mark =
            |text: &str| text.split_once(':').and_then(|(number, time)| number.parse().ok().zip(time.parse().ok()));
        let marks = metadata.properties.get(MARKS).into_iter().flat_map(|list| list.split(',')).filter_map(mark);
        let snapshots = metadata.snapshots.iter().map(|snapshot| (snapshot.sequence_number, snapshot.timestamp_ms));
        let mut reached = BTreeMap::<i64, i64>::new();
        for (number, time) in marks.chain(snapshots) {
            reached.entry(number).and_modify(|known| *known = time.max(*known)).or_insert(time);
        }
        let writes = metadata
            .snapshots
            .iter()
            .map(|it| (it.id, Some(it.timestamp_ms).filter(|_| it.operation() != Some("replace"))));
        Self { writes: writes.collect(), reached, least_number: (metadata.format_version > 1).into() }
    }

    /// No earlier than the last write of any of its rows.
    pub(super) fn of_file(&self, file: &DataFile) -> i64 {
        let own = file.snapshot_id.and_then(|id| self.writes.get(&id).copied().flatten());
        own.unwrap_or_else(|| self.of_sequence_number(file.sequence_number))
    }

    pub(super) fn of_sequence_number(&self, number: i64) -> i64 {
        self.reached.range(number.max(self.least_number)..).next().map_or(i64::MAX, |(_, time)| *time)
    }
}

/// Brings the marks up to date: the last of each day that is over, back to the first that is older than the lifecycle.
pub(super) fn note(draft: &mut Draft, now_ms: i64) -> Result<()> {
    let metadata = &draft.target().table.metadata;
    let Some(days) = metadata.setting::<i64>(LIFECYCLE)?.filter(|_| metadata.format_version > 1) else { return Ok(()) };
    let (today, start) = (now_ms / DAY_MS, now_ms.saturating_sub(days.saturating_mul(DAY_MS)));
    let newest_first = CommitTimes::of(metadata).reached.into_iter().rev().filter(|(_, time)| time / DAY_MS < today);
    let marks = newest_first.unique_by(|(_, time)| time / DAY_MS).take_while_inclusive(|(_, time)| *time >= start);
    let marks = marks.map(|(number, time)| format!("{number}:{time}")).join(",");
    if marks.is_empty() || metadata.properties.get(MARKS) == Some(&marks) {
        Ok(())
    } else {
        draft.set_property(MARKS, marks)
    }
}
