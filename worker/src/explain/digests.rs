//! Rows by their digests, which a rewrite leaves as they are.

use std::sync::Arc;

use icegauge_common::Result;
use icegauge_common::schema::Field;
use icegauge_measure::explain::{Digests, Explained};
use icegauge_measure::task::{Outcome, Output};
use icegauge_scan::digest::{Digest, RowDigester};
use icegauge_scan::keys::{Key, KeyMap};
use icegauge_scan::rows::{LiveRows, Rows};
use parking_lot::Mutex;

use crate::Worker;
use crate::worker::Sink;

/// The live rows whose digests are `wanted`, in order, by their positions in the row group.
pub(super) async fn of_rows(
    rows: &Arc<Rows>,
    live_rows: LiveRows,
    fields: &[Field],
    wanted: impl Fn(Digest) -> bool + Send + 'static,
) -> Result<Vec<(usize, Digest)>> {
    let row_group = live_rows.row_group.clone();
    let selection = row_group.select(fields)?.only(live_rows.live.clone());
    let mut digester = RowDigester::new(fields);
    rows.compute(&row_group, vec![selection], move |mut decoded| async move {
        let mut found = Vec::new();
        for batch in decoded.next_selection()? {
            let batch = batch?;
            let live = live_rows.live_in(&batch);
            if live.as_ref().is_none_or(|live| live.count_set_bits() > 0) {
                let digests = digester.of(&batch.columns, batch.rows).into_iter().enumerate();
                let is_live = |row: usize| live.as_ref().is_none_or(|live| live.value(row));
                let kept = digests.filter(|(row, digest)| is_live(*row) && wanted(*digest));
                found.extend(kept.map(|(row, digest)| (batch.offset + row, digest)));
            }
        }
        Ok(found)
    })
    .await
}

pub(super) async fn find(
    worker: &Worker,
    fields: Vec<Field>,
    wanted: &[Digest],
    rows: &Arc<Rows>,
    sink: Sink,
) -> Result<Outcome> {
    let held = Arc::new(worker.memory().reservation("the digests of the rows that fail"));
    held.try_grow(3 * size_of_val(wanted) as u64)?;
    let mut set = KeyMap::with_capacity(wanted.len());
    wanted.iter().for_each(|digest| _ = set.entry(Key::Packed(*digest), ()));
    let found = Arc::new(Mutex::new(Vec::new()));
    let shared = (rows.clone(), Arc::new(fields), Arc::new(set), found.clone(), held.clone(), sink);
    let visit = move |live_rows: LiveRows| {
        let (rows, fields, set, found, held, sink) = shared.clone();
        async move {
            let (file, length) = (live_rows.row_group.data_file().clone(), live_rows.row_group.rows);
            let is_wanted = move |digest| set.get(Key::Packed(digest)).is_some();
            let matches = of_rows(&rows, live_rows, &fields, is_wanted).await?;
            held.try_grow(size_of_val(&matches[..]) as u64)?;
            if !matches.is_empty() {
                let rows = matches.into_iter().map(|(_, digest)| (digest, 1)).collect();
                found.lock().push(Digests { commit: file.snapshot_id, partition: file.partition, rows });
            }
            sink.send(Output::Progress(length as u64)).await
        }
    };
    rows.walk(|_| true, visit).await?;
    let found = std::mem::take(&mut *found.lock());
    Ok(Outcome { explained: Explained { found, ..Explained::default() }, ..Outcome::default() })
}
