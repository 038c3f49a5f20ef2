//! From the rows of a slice to the records of their groups. A record's key is its group's, and its payload is a
//! [`Summary`], or else an entry: a number and a word, which is that number's count or a bit for each of 64 periods.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::row::{RowConverter, Rows as KeyRows};
use bytes::BufMut;
use icegauge_common::schema::Field;
use icegauge_common::{Context, Error, ErrorKind, Result};
use icegauge_measure::groups::{Aggregate, GroupTest, Grouping, Quantity, Statistic};
use icegauge_measure::keys::{Bucketing, Collection, RowGroupId, Sections};
use icegauge_measure::measurement::Measurement;
use icegauge_measure::task::{Outcome, Output};
use icegauge_scan::keys::Keys;
use icegauge_scan::nested::{Frame, merged};
use icegauge_scan::read::RowGroup;
use icegauge_scan::rows::{Decoded, LiveRows};

use super::numbering::picked;
use super::quantities::{NONE, quantities};
use super::summary::{Fold, Summary};
use super::{Numbering, key_converter, key_type};
use crate::Worker;
use crate::keys::{Collector, Payloads};
use crate::rules::{Memo, Prepared, Scope, Scoping};
use crate::worker::Sink;

/// Records are sent on once there are this many, so that their table stays in the processor's cache.
const MOST_RECORDS: usize = 1 << 15;
pub(super) const ENTRY_BYTES: usize = 24;
pub(super) const OVERFLOW: &str = "a group's sum is too large";

/// What the row groups of a slice share.
struct Shared {
    measurement: Measurement,
    prepared: Prepared,
    fields: Vec<Field>,
    grouping: Arc<Grouping>,
    statistic: Statistic,
    collector: Collector,
    converter: RowConverter,
    sink: Sink,
}

/// The groups of some rows of one row group.
struct Folder<'a> {
    shared: &'a Shared,
    row_group: &'a RowGroup,
    scoping: Scoping<'a>,
    memo: Memo<Vec<i128>>,
    numbering: Numbering,
    keys: KeyRows,
    summaries: Vec<Summary>,
    entries: hashbrown::HashMap<(u32, i128), u64>,
}

pub(crate) async fn collect(
    worker: &Worker,
    collection: Collection,
    bucketing: &Bucketing,
    grouping: &Arc<Grouping>,
    sink: &Sink,
) -> Result<Outcome> {
    let Collection { slice, measurement, is_judged, .. } = collection;
    let statistic = match &grouping.test {
        GroupTest::Within(statistic, _) => statistic.clone(),
        GroupTest::Equal(ours, theirs, _) => if is_judged { ours } else { theirs }.clone(),
        GroupTest::Continuous(step, ty) => Statistic {
            quantity: Quantity::Period(*step),
            aggregate: Aggregate::Distinct,
            input: ty.clone(),
            result: ty.clone(),
        },
    };
    let shared = Arc::new(Shared {
        prepared: Prepared::new(&measurement)?,
        fields: merged(measurement.roots()),
        measurement,
        grouping: grouping.clone(),
        statistic,
        collector: Collector { bucketing: bucketing.clone(), is_judged },
        converter: key_converter(grouping)?,
        sink: sink.clone(),
    });
    let rows = worker.rows(slice).await?;
    let source = rows.clone();
    let visit = move |live: LiveRows| {
        let (rows, shared) = (source.clone(), shared.clone());
        async move {
            let row_group = live.row_group.clone();
            let selection = row_group.select(&shared.fields)?.normalized().only(live.live.clone());
            rows.compute(&row_group, vec![selection], move |decoded| shared.fold_row_group(decoded, live)).await
        }
    };
    rows.walk(|_| true, visit).await?;
    Ok(Outcome { bytes_read: rows.storage.bytes_read(), ..Outcome::default() })
}

impl Shared {
    async fn fold_row_group(self: Arc<Self>, mut decoded: Decoded, live: LiveRows) -> Result<()> {
        let mut folder = Folder {
            shared: &self,
            row_group: &live.row_group,
            scoping: Scoping::new(&self.measurement, &self.prepared),
            memo: Memo::default(),
            numbering: Numbering::new(self.grouping.by.iter().map(|column| column.field.ty.clone()).collect()),
            keys: self.converter.empty_rows(0, 0),
            summaries: Vec::new(),
            entries: hashbrown::HashMap::new(),
        };
        let withheld = |error: Error| match self.measurement.reads_redacted && error.kind != ErrorKind::Transient {
            true => Error::new("it failed on a value that is redacted"),
            false => error,
        };
        for batch in decoded.next_selection()? {
            let batch = batch?;
            folder.fold(&Frame::new(&self.fields, &batch), live.live_in(&batch).as_ref()).map_err(withheld)?;
            if folder.numbering.count().max(folder.entries.len()) >= MOST_RECORDS {
                self.sink.send(Output::Keys(folder.flush()?)).await?;
            }
        }
        self.sink.send(Output::Keys(folder.flush()?)).await?;
        self.sink.send(Output::Progress(live.row_group.rows as u64)).await
    }
}

impl Folder<'_> {
    fn fold(&mut self, frame: &Frame, live: Option<&BooleanBuffer>) -> Result<()> {
        let statistic = &self.shared.statistic;
        let scope = self.scoping.scope(frame, live)?;
        let mut groups = self.groups(frame, &scope)?;
        let mut numbers = match scope.items.first() {
            // Two texts are one value only if their stored bytes are the same.
            Some(items) if statistic.quantity == Quantity::Value => {
                quantities(items.key(), &statistic.input, statistic.quantity, &mut self.memo)?
            }
            Some(items) => quantities(&items.values, &statistic.input, statistic.quantity, &mut self.memo)?,
            None => vec![0; scope.length],
        };
        scope.present.iter().for_each(|present| (!present).set_indices().for_each(|item| numbers[item] = NONE));
        if let Some(chosen) = &scope.chosen {
            (groups, numbers) = chosen.set_indices().map(|item| (groups[item], numbers[item])).unzip();
        }
        let rows = groups.into_iter().zip(numbers);
        if let Quantity::Period(_) = statistic.quantity {
            let words = rows
                .filter(|(_, period)| *period != NONE)
                .map(|(group, period)| ((group, period >> 6), 1 << (period & 63)));
            self.add_entries(words, |word, bit| word | bit);
        } else if statistic.aggregate.needs_values() {
            self.add_entries(rows.map(|entry| (entry, 1)), |count, more| count + more);
        } else {
            self.summaries.resize(self.numbering.count(), Summary::default());
            let summaries = &mut self.summaries[..];
            // Each arm compiles to a loop of its own.
            let fits = match Fold::of(statistic) {
                Fold::Nothing => add_rows(summaries, rows, Fold::Nothing),
                Fold::Sum => add_rows(summaries, rows, Fold::Sum),
                Fold::FloatSum => add_rows(summaries, rows, Fold::FloatSum),
                Fold::Min => add_rows(summaries, rows, Fold::Min),
                Fold::Max => add_rows(summaries, rows, Fold::Max),
            };
            fits.then_some(()).context(|| OVERFLOW)?;
        }
        Ok(())
    }

    /// The number of each item's group.
    fn groups(&mut self, frame: &Frame, scope: &Scope) -> Result<Vec<u32>> {
        let columns = self.scoping.group_keys(frame, scope)?;
        let (numbers, first_rows) = self.numbering.number(&columns, frame.rows)?;
        let (first_rows, strictly) =
            (UInt32Array::from(first_rows), CastOptions { safe: false, ..CastOptions::default() });
        let key = |(values, ty)| Ok(cast_with_options(&picked(values, &first_rows)?, &key_type(ty), &strictly)?);
        let mut new: Vec<ArrayRef> = columns.iter().zip(&self.numbering.types).map(key).collect::<Result<_>>()?;
        if self.shared.grouping.partitions.is_some() {
            let id = self.row_group.data_file().partition.to_be_bytes();
            new.push(Arc::new(BinaryArray::new_repeated(id, first_rows.len())));
        }
        if !new.is_empty() && !first_rows.is_empty() {
            self.shared.converter.append(&mut self.keys, &new)?;
        }
        Ok(match scope.items.first().and_then(|items| items.rows.as_ref()) {
            Some(rows) => rows.iter().map(|row| numbers[*row as usize]).collect(),
            None => numbers,
        })
    }

    /// Neighbours often share an entry, which is then looked up once.
    fn add_entries(&mut self, mut entries: impl Iterator<Item = ((u32, i128), u64)>, merge: impl Fn(u64, u64) -> u64) {
        let Some(mut run) = entries.next() else { return };
        let mut keep = |(key, word): ((u32, i128), u64)| {
            let known = self.entries.entry(key).or_default();
            *known = merge(*known, word);
        };
        for (key, word) in entries {
            if key == run.0 {
                run.1 = merge(run.1, word);
            } else {
                keep(std::mem::replace(&mut run, (key, word)));
            }
        }
        keep(run);
    }

    fn flush(&mut self) -> Result<Sections> {
        let (mut groups, mut payloads) = (Vec::new(), Vec::new());
        for (group, summary) in self.summaries.drain(..).enumerate().filter(|(_, summary)| summary.rows > 0) {
            groups.push(group);
            summary.write(&mut payloads);
        }
        for ((group, number), word) in self.entries.drain() {
            groups.push(group as usize);
            payloads.put_i128_le(number);
            payloads.put_u64_le(word);
        }
        // With no column, the one group has an empty key.
        let key = |group: &usize| if self.keys.num_rows() == 0 { &[] } else { self.keys.row(*group).data() };
        let keys = Keys::Bytes(BinaryArray::from_iter_values(groups.iter().map(key)));
        self.keys.clear();
        self.numbering.clear();
        let width = if self.shared.statistic.aggregate.needs_values() { ENTRY_BYTES } else { Summary::BYTES };
        self.shared.collector.scatter(
            &keys,
            Payloads { bytes: &payloads, width },
            None,
            RowGroupId::of(self.row_group),
            0,
        )
    }
}

#[inline(always)]
fn add_rows(summaries: &mut [Summary], rows: impl Iterator<Item = (u32, i128)>, fold: Fold) -> bool {
    rows.fold(true, |fits, (group, number)| summaries[group as usize].add(number, fold) & fits)
}
