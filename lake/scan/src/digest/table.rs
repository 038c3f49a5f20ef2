//! The digest of all the rows of a plan.

use std::sync::Arc;

use futures::TryStreamExt;
use icegauge_common::schema::Field;
use icegauge_common::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::{ColumnDigester, Digest, Sum};
use crate::Reader;
use crate::plan::{Plan, pack};
use crate::read::RowGroup;
use crate::rows::{Decoded, LiveRows, Rows};

/// Each column that is being read holds a page in memory.
const MOST_COLUMNS: usize = 16;

/// Reads every column of a plan that has no filter. `progress` is told how many rows have been read so far.
pub async fn sum_of(plan: &Plan, reader: &Arc<Reader>, progress: impl Fn(u64) + Send + Sync + 'static) -> Result<Sum> {
    let summing = Arc::new(Summing {
        fields: plan.table.schema.fields.clone(),
        sum: Mutex::default(),
        turns: Semaphore::new(reader.budget.threads + 1),
        progress: Box::new(progress),
    });
    let mut tasks = pack(plan.splits(), plan.rows_expected(), 1, None);
    while let Some(splits) = tasks.try_next().await? {
        let rows = Rows::new(reader.clone(), plan.table.storage().await?, plan.slice(splits).await?, None);
        let (summing, source) = (summing.clone(), rows.clone());
        rows.walk(|_| true, move |live| summing.clone().add(source.clone(), live)).await?;
    }
    Ok(*summing.sum.lock())
}

struct Summing {
    fields: Vec<Field>,
    sum: Mutex<Sum>,
    /// Bounds how many row groups hold a digest for each of their rows.
    turns: Semaphore,
    progress: Box<dyn Fn(u64) + Send + Sync>,
}

impl Summing {
    async fn add(self: Arc<Self>, rows: Arc<Rows>, live: LiveRows) -> Result<()> {
        let row_group = &live.row_group;
        let budget = rows.reader.budget;
        let groups = column_groups(row_group, &self.fields, budget.read_ahead() / (budget.threads as u64 + 1))?;
        let reservation = rows.reader.memory.reservation("the digests of one row group");
        let (mut _turn, mut carried) = (None, None);
        if groups.len() > 1 {
            _turn = Some(self.turns.acquire().await.map_err(Error::caused_by)?);
            reservation.try_grow((row_group.rows * size_of::<Digest>()) as u64)?;
            carried = Some(vec![0; row_group.rows]);
        }
        for (index, fields) in groups.iter().enumerate() {
            let selection = row_group.select(fields)?.only(live.live.clone());
            let digesters = fields.iter().map(ColumnDigester::new).collect();
            let step = Step { live: live.clone(), digesters, carried, is_last: index + 1 == groups.len() };
            let sum;
            (carried, sum) = rows.compute(row_group, vec![selection], |decoded| async { step.run(decoded) }).await?;
            let mut all = self.sum.lock();
            all.merge(sum);
            (self.progress)(all.rows);
        }
        Ok(())
    }
}

/// The reading of some of a row group's columns.
struct Step {
    live: LiveRows,
    digesters: Vec<ColumnDigester>,
    /// Each row's digest so far, if the columns take several steps.
    carried: Option<Vec<Digest>>,
    is_last: bool,
}

impl Step {
    fn run(mut self, mut decoded: Decoded) -> Result<(Option<Vec<Digest>>, Sum)> {
        let mut sum = Sum::default();
        for batch in decoded.next_selection()? {
            let batch = batch?;
            let digests = match &mut self.carried {
                Some(all) => &mut all[batch.offset..batch.offset + batch.rows],
                None => &mut vec![0; batch.rows][..],
            };
            for (digester, values) in self.digesters.iter_mut().zip(&batch.columns) {
                digester.add_to(values, digests);
            }
            if self.is_last {
                sum.add(digests, self.live.live_in(&batch).as_ref());
            }
        }
        Ok((self.carried, sum))
    }
}

/// The columns in groups that are small enough to fetch and decode together. There is at least one.
fn column_groups<'a>(row_group: &RowGroup, fields: &'a [Field], most_bytes: u64) -> Result<Vec<&'a [Field]>> {
    if !row_group.is_columnar() {
        return Ok(vec![fields]);
    }
    let (mut groups, mut start, mut bytes) = (Vec::new(), 0, 0u64);
    for index in 0..fields.len() {
        let own = row_group.select(&fields[index..=index])?.bytes();
        if index > start && (index - start == MOST_COLUMNS || bytes.saturating_add(own) > most_bytes) {
            groups.push(&fields[start..index]);
            (start, bytes) = (index, 0);
        }
        bytes = bytes.saturating_add(own);
    }
    groups.push(&fields[start..]);
    Ok(groups)
}
