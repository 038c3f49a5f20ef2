//! The small tasks of a comparison: counting shared rows, surveying keys, and fetching examples.

use std::sync::Arc;

use arrow::array::{Array, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{SortOptions, filter, sort_limit};
use futures::{StreamExt, TryStreamExt, stream};
use icegauge_common::Result;
use icegauge_common::schema::Type;
use icegauge_common::value::Value;
use icegauge_measure::compare::{Cell, Compared, KeyBounds, KeyFilter, Operand};
use icegauge_measure::keys::{Misses, RowGroupId};
use icegauge_measure::task::Outcome;
use icegauge_scan::deletes::Deletes;
use icegauge_scan::read::Values;
use icegauge_scan::rows::{LiveRows, Rows};
use icegauge_scan::split::DataFile;
use parking_lot::Mutex;

use super::operand::{OperandReader, roots, value};
use super::{outcome, walk};

const FILES_AT_ONCE: usize = 16;
/// Deleted positions are counted in masks of this many rows.
const MASK_ROWS: u64 = 1 << 24;
/// Longer text makes no bound.
const MOST_BOUND_BYTES: usize = 256;
/// The cells of examples are decoded so many columns at a time.
const COLUMNS_AT_ONCE: usize = 8;

pub(super) async fn count_by_deletes(rows: &Arc<Rows>) -> Result<Outcome> {
    let count = |file: Arc<DataFile>| async move {
        let deletes = Deletes::load(rows, &file).await?;
        let live = |first: u64| {
            let length = MASK_ROWS.min(file.records - first) as usize;
            deletes.live_by_position(first, length).map_or(length, |live| live.count_set_bits()) as u64
        };
        let live: u64 = (0..file.records).step_by(MASK_ROWS as usize).map(live).sum();
        *rows.facts.lock().rows.entry(file.partition).or_default() += live;
        Result::<()>::Ok(())
    };
    let files: Vec<_> = rows.slice.splits.iter().filter(|split| split.is_first()).map(|it| it.file.clone()).collect();
    stream::iter(files).map(Ok).try_for_each_concurrent(FILES_AT_ONCE, count).await?;
    Ok(outcome(rows))
}

pub(super) async fn survey(rows: &Arc<Rows>, key: Vec<Operand>, filter_words: Option<usize>) -> Result<Outcome> {
    let key_filter = filter_words.map(KeyFilter::new);
    let found = Arc::new(Mutex::new(Compared { key_filter, ..Compared::default() }));
    let (key, all) = (Arc::new(key), found.clone());
    let visit = move |rows, live_rows| survey_row_group(rows, live_rows, key.clone(), all.clone());
    Ok(with_findings(walk(rows, None, visit).await?, &found))
}

async fn survey_row_group(
    rows: Arc<Rows>,
    live_rows: LiveRows,
    key: Arc<Vec<Operand>>,
    found: Arc<Mutex<Compared>>,
) -> Result<()> {
    let row_group = live_rows.row_group.clone();
    let selection = row_group.select(&roots(&key))?.only(live_rows.live.clone());
    rows.compute(&row_group, vec![selection], move |mut decoded| async move {
        let (mut readers, mut surveyed) = (OperandReader::all(&key, 0), Compared::default());
        for batch in decoded.next_selection()? {
            let batch = batch?;
            let live = live_rows.live_in(&batch).unwrap_or_else(|| BooleanBuffer::new_set(batch.rows));
            let mut digests = vec![0; batch.rows];
            for (index, (reader, root)) in readers.iter_mut().zip(&batch.columns).enumerate() {
                reader.add_to(root, &mut digests)?;
                let bounds = surveyed.key_bounds.entry(index).or_default();
                widen(bounds, &reader.values(root)?, &live, key[index].column.ty())?;
            }
            if let Some(filter) = &mut found.lock().key_filter {
                live.set_indices().for_each(|row| filter.insert(digests[row]));
            }
        }
        found.lock().merge(surveyed);
        Ok(())
    })
    .await
}

/// Makes the one range of a row group hold these values too.
fn widen(bounds: &mut KeyBounds, values: &Values, live: &BooleanBuffer, ty: &Type) -> Result<()> {
    bounds.is_open |= !ty.is_ordered() || ty.is_float();
    if bounds.is_open {
        return Ok(());
    }
    let array = filter(&values.to_array()?, &BooleanArray::new(live.clone(), None))?;
    bounds.has_nulls |= array.null_count() > 0;
    if array.null_count() == array.len() {
        return Ok(());
    }
    let end = |descending| {
        let first = sort_limit(&array, Some(SortOptions { descending, nulls_first: false }), Some(1))?;
        value(&Values::Plain(first), 0, ty)
    };
    let (mut least, mut greatest) = (end(false)?, end(true)?);
    bounds.is_open = [&least, &greatest].into_iter().any(|end| match end {
        Value::Text(text) => text.len() > MOST_BOUND_BYTES,
        Value::Bytes(bytes) => bytes.len() > MOST_BOUND_BYTES || *ty == Type::String,
        _ => false,
    });
    if let Some((low, high)) = bounds.ranges.pop() {
        least = if low.compare(&least).is_some_and(|order| order.is_lt()) { low } else { least };
        greatest = if high.compare(&greatest).is_some_and(|order| order.is_gt()) { high } else { greatest };
    }
    bounds.ranges.extend((!bounds.is_open).then_some((least, greatest)));
    Ok(())
}

pub(super) async fn fetch(rows: &Arc<Rows>, only: Option<Arc<Misses>>, operands: Vec<Operand>) -> Result<Outcome> {
    let found = Arc::new(Mutex::new(Compared::default()));
    let (operands, all) = (Arc::new(operands), found.clone());
    let visit = move |rows, live_rows| fetch_row_group(rows, live_rows, operands.clone(), all.clone());
    Ok(with_findings(walk(rows, only, visit).await?, &found))
}

async fn fetch_row_group(
    rows: Arc<Rows>,
    LiveRows { row_group, live }: LiveRows,
    operands: Arc<Vec<Operand>>,
    found: Arc<Mutex<Compared>>,
) -> Result<()> {
    let positions: Vec<usize> = live.iter().flat_map(BooleanBuffer::set_indices).collect();
    let select = |group: &[Operand]| Ok(row_group.select(&roots(group))?.only(live.clone()));
    let selections = operands.chunks(COLUMNS_AT_ONCE).map(select).collect::<Result<_>>()?;
    let id = RowGroupId::of(&row_group);
    rows.compute(&row_group, selections, move |mut decoded| async move {
        for (number, group) in operands.chunks(COLUMNS_AT_ONCE).enumerate() {
            let (mut readers, mut batches) =
                (OperandReader::all(group, number * COLUMNS_AT_ONCE), decoded.next_selection()?);
            let mut positions = positions.iter().copied().peekable();
            while positions.peek().is_some()
                && let Some(batch) = batches.next().transpose()?
            {
                while let Some(position) = positions.next_if(|position| *position < batch.offset + batch.rows) {
                    for ((reader, operand), root) in readers.iter_mut().zip(group).zip(&batch.columns) {
                        let cell = cell(reader, operand, &root.slice(position - batch.offset, 1))?;
                        found.lock().cells.entry((id, position as u32)).or_default().push(cell);
                    }
                }
            }
        }
        Ok(())
    })
    .await
}

fn cell(reader: &mut OperandReader, operand: &Operand, root: &Values) -> Result<Cell> {
    // Without its dictionary, which would be digested whole.
    let root = Values::Plain(root.to_array()?);
    let value = if operand.is_redacted { Value::Null } else { value(&reader.values(&root)?, 0, operand.column.ty())? };
    Ok(Cell { value: value.shortened(), word: reader.words(&root)?[0] })
}

fn with_findings(mut outcome: Outcome, found: &Mutex<Compared>) -> Outcome {
    outcome.findings.compared = std::mem::take(&mut found.lock());
    outcome
}
