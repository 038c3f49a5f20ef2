//! From the rows of one side to their digests, scattered into buckets.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanBufferBuilder, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use futures::{StreamExt, TryStreamExt, stream};
use icegauge_common::{Context, Result};
use icegauge_measure::compare::{Method, NEW, Operand, Pairing, Role};
use icegauge_measure::keys::{Bucketing, Collection, RowGroupId};
use icegauge_measure::task::{Outcome, Output};
use icegauge_scan::bits::mask_where;
use icegauge_scan::digest::Digest;
use icegauge_scan::keys::Keys;
use icegauge_scan::read::Values;
use icegauge_scan::rows::{Decoded, LiveRows, Rows};
use icegauge_table::manifest::Format;

use super::operand::{OperandReader, roots};
use super::sums::{self, Sums};
use super::{cells, walk};
use crate::Worker;
use crate::keys::{Collector, Payloads};
use crate::worker::Sink;

/// Rows are scattered so many at a time, so that each bucket gets enough of them to be worth a section.
const BLOCK_ROWS: usize = 1 << 15;
/// What a column holds while it is decoded, and how many are decoded together however little memory there is.
const COLUMN_BYTES: u64 = 2 << 20;
const LEAST_COLUMNS_AT_ONCE: u64 = 8;
/// The fewest rows that are worth decoding a row group's dictionaries again.
const LEAST_SHARED_ROWS: u64 = 1 << 18;
/// Where fewer than one row in so many is wanted, those are taken out before they are digested.
const SPARSE: usize = 4;

struct Collecting {
    pairing: Arc<Pairing>,
    role: Role,
    collector: Collector,
    sink: Sink,
    /// The bytes of a row's payload.
    width: usize,
    /// The memory for each thread's decoding.
    room: u64,
    /// A row group of more rows is shared among the threads.
    thread_rows: usize,
}

/// The digests of consecutive rows of a row group, whether they are wanted or not.
struct Block {
    first: usize,
    keys: Vec<Digest>,
    payloads: Vec<u8>,
}

pub(crate) async fn collect(
    worker: &Worker,
    collection: Collection,
    bucketing: &Bucketing,
    pairing: &Arc<Pairing>,
    sink: &Sink,
) -> Result<Outcome> {
    let (role, budget) = (Role::of(&collection), worker.budget());
    let width = match (&pairing.method, role) {
        (Method::Bags, _) | (_, Role::Shared) => 0,
        (Method::Sums(_), _) => sums::BYTES,
        (Method::Cells { decides, .. }, _) => {
            cells::word_bytes(*decides) * (pairing.operands[NEW].len() - pairing.key_columns)
        }
    };
    let rows = collection.slice.splits.iter().map(|split| split.rows()).fold(0, u64::saturating_add);
    let collecting = Arc::new(Collecting {
        pairing: pairing.clone(),
        role,
        collector: Collector { bucketing: bucketing.clone(), is_judged: collection.is_judged },
        sink: sink.clone(),
        width,
        room: budget.memory / 8 / budget.threads as u64,
        thread_rows: (rows / budget.threads as u64).max(LEAST_SHARED_ROWS) as usize,
    });
    let rows = worker.rows(collection.slice).await?;
    walk(&rows, collection.suspects, move |rows, live_rows| collecting.clone().row_group(rows, live_rows)).await
}

impl Collecting {
    fn operands(&self) -> &[Operand] {
        match self.role {
            Role::Side(side) => &self.pairing.operands[side],
            Role::Shared => &self.pairing.operands[NEW][..self.pairing.key_columns],
        }
    }

    /// The columns of a wide table are decoded in groups, one after the other. Their digests must wait for the last
    /// group, so the rows are then taken in windows that fit.
    async fn row_group(self: Arc<Self>, rows: Arc<Rows>, live_rows: LiveRows) -> Result<()> {
        let (row_group, columns) = (&live_rows.row_group, self.operands().len());
        let at_once = (self.room / COLUMN_BYTES).max(LEAST_COLUMNS_AT_ONCE) as usize;
        let at_once = if row_group.is_columnar() { at_once } else { columns };
        let skips_pages = row_group.data_file().format == Format::Parquet;
        let mut most_rows = if skips_pages { self.thread_rows } else { row_group.rows };
        if at_once < columns {
            most_rows = most_rows.min((self.room as usize / 2 / (size_of::<Digest>() + self.width)).max(BLOCK_ROWS));
        }
        let (length, count) = (row_group.rows, row_group.rows.div_ceil(most_rows));
        let windows = (0..count).map(|number| length * number / count..length * (number + 1) / count);
        let read = |window| self.clone().window(&rows, &live_rows, window, at_once);
        let all: Vec<Range<usize>> = windows.collect();
        stream::iter(all).map(Ok).try_for_each_concurrent(rows.reader.budget.threads, read).await
    }

    async fn window(
        self: Arc<Self>,
        rows: &Arc<Rows>,
        all: &LiveRows,
        window: Range<usize>,
        at_once: usize,
    ) -> Result<()> {
        let (row_group, sink, length) = (&all.row_group, self.sink.clone(), window.len());
        let mut mask = BooleanBufferBuilder::new(row_group.rows);
        mask.append_n(window.start, false);
        mask.append_n(window.len(), true);
        mask.append_n(row_group.rows - window.end, false);
        let wanted = all.live.iter().fold(mask.finish(), |mask, live| &mask & live);
        if wanted.count_set_bits() > 0 {
            let only = Some(wanted.clone()).filter(|wanted| wanted.count_set_bits() < wanted.len());
            let select = |group: &[Operand]| Ok(row_group.select(&roots(group))?.only(only.clone()));
            let selections = self.operands().chunks(at_once).map(select).collect::<Result<_>>()?;
            let (id, location) = (RowGroupId::of(row_group), row_group.location().to_owned());
            let digest =
                move |decoded| async move { self.digest(decoded, at_once, window, &wanted, id, &location).await };
            rows.compute(row_group, selections, digest).await?;
        }
        sink.send(Output::Progress(length as u64)).await
    }

    async fn digest(
        &self,
        mut decoded: Decoded,
        at_once: usize,
        window: Range<usize>,
        wanted: &BooleanBuffer,
        row_group: RowGroupId,
        location: &str,
    ) -> Result<()> {
        let is_one_group = self.operands().len() <= at_once;
        let mut block = Block { first: window.start, keys: Vec::new(), payloads: Vec::new() };
        for (number, group) in self.operands().chunks(at_once).enumerate() {
            let mut readers = OperandReader::all(group, number * at_once);
            for batch in decoded.next_selection()? {
                let batch = batch?;
                let (start, end) = (batch.offset.max(window.start), (batch.offset + batch.rows).min(window.end));
                if start < end && wanted.slice(start, end - start).count_set_bits() > 0 {
                    if is_one_group && (block.keys.len() >= BLOCK_ROWS || start > block.first + block.keys.len()) {
                        self.scatter(&mut block, wanted, row_group).await?;
                        block.first = start;
                    }
                    let rows = start - block.first..end - block.first;
                    block.keys.resize(rows.end.max(block.keys.len()), 0);
                    block.payloads.resize(block.keys.len() * self.width, 0);
                    let few = few(&wanted.slice(start, rows.len()));
                    for ((reader, values), index) in readers.iter_mut().zip(&batch.columns).zip(number * at_once..) {
                        let values = values.slice(start - batch.offset, rows.len());
                        self.add(reader, index, &values, few.as_ref(), &mut block, rows.clone())
                            .context(|| location)?;
                    }
                }
                if end == window.end {
                    break;
                }
            }
        }
        self.scatter(&mut block, wanted, row_group).await
    }

    /// Adds the column at `index` to some rows of the block, or to a `few` of those.
    fn add(
        &self,
        reader: &mut OperandReader,
        index: usize,
        values: &Values,
        few: Option<&UInt32Array>,
        block: &mut Block,
        rows: Range<usize>,
    ) -> Result<()> {
        let column = index.checked_sub(self.pairing.key_columns);
        let payloads = &mut block.payloads[rows.start * self.width..rows.end * self.width];
        let keys = &mut block.keys[rows];
        let picked = few.map(|few| pick(values, few)).transpose()?;
        let values = picked.as_ref().unwrap_or(values);
        let row = |at: usize| few.map_or(at, |few| few.value(at) as usize);
        match (column, &self.pairing.method, few) {
            (Some(column), Method::Cells { decides, .. }, _) => {
                let bytes = cells::word_bytes(*decides);
                for (at, word) in reader.words(values)?.into_iter().enumerate() {
                    let cell = &mut payloads[row(at) * self.width + column * bytes..][..bytes];
                    cell.copy_from_slice(&word.to_le_bytes()[..bytes]);
                }
            }
            (None, _, None) => reader.add_to(values, keys)?,
            (Some(column), _, None) => {
                reader.fold(values, payloads.as_chunks_mut().0, |sums, digest| Sums::add(sums, column, digest))?;
            }
            (_, _, Some(_)) => {
                for (at, digest) in reader.digests(values)?.into_iter().enumerate() {
                    match column {
                        None => keys[row(at)] = keys[row(at)].wrapping_add(digest),
                        Some(column) => Sums::add(&mut payloads.as_chunks_mut().0[row(at)], column, digest),
                    }
                }
            }
        }
        Ok(())
    }

    /// Empties the block.
    async fn scatter(&self, block: &mut Block, wanted: &BooleanBuffer, row_group: RowGroupId) -> Result<()> {
        let (mut start, step) = (0, block.keys.len().div_ceil((block.keys.len() / BLOCK_ROWS).max(1)).max(1));
        for keys in block.keys.chunks(step) {
            let mut present = wanted.slice(block.first + start, keys.len());
            if let (Role::Shared, Method::Sums(Some(filter))) = (self.role, &self.pairing.method) {
                present = &present & &mask_where(keys, |key| filter.may_contain(*key));
            }
            let count = present.count_set_bits();
            if count > 0 {
                let payloads = Payloads { bytes: &block.payloads[start * self.width..], width: self.width };
                let (present, first) = (Some(&present).filter(|_| count < keys.len()), block.first + start);
                let sections =
                    self.collector.scatter(&Keys::Wide(keys.to_vec()), payloads, present, row_group, first)?;
                self.sink.send(Output::Keys(sections)).await?;
            }
            start += keys.len();
        }
        block.keys.clear();
        block.payloads.clear();
        Ok(())
    }
}

/// The rows that are wanted, if they are few.
fn few(wanted: &BooleanBuffer) -> Option<UInt32Array> {
    (wanted.count_set_bits() * SPARSE < wanted.len()).then(|| UInt32Array::from_iter_values(wanted.set_indices_u32()))
}

/// Without their dictionary, which would be digested whole.
fn pick(values: &Values, rows: &UInt32Array) -> Result<Values> {
    Ok(Values::Plain(match values {
        Values::Plain(array) => take(array, rows, None)?,
        Values::Coded { dictionary, codes } => take(dictionary, &take(codes, rows, None)?, None)?,
    }))
}
