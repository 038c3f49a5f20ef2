//! The search for the rows that differ.
//!
//! Both sides are read once, and their rows meet as digests. That settles all but two kinds of rows, which are read
//! again: those that changed in several columns or perhaps within a margin, and those under a key with very many rows.

use icegauge_common::{Result, location};
use icegauge_measure::compare::{Compared, Method, NEW, OLD, Pairing, Role};
use icegauge_measure::keys::Misses;
use icegauge_scan::facts::Facts;
use icegauge_scan::memory::Reservation;
use icegauge_scan::plan::{Opened, Plan};
use icegauge_scan::split::Split;

use super::columns::{Columns, Schemas, Wishes};
use super::shared;
use super::tasks::{Tasks, input, narrowed};
use crate::bind::Redaction;
use crate::keys::Input;

/// Pairs of rows are compared in so many columns at a time that their cells are about this many, within limits.
const CELLS_AT_ONCE: u64 = 1 << 27;
const COLUMNS_AT_ONCE: (u64, u64) = (4, 32);

/// What is compared.
pub(crate) struct Sides {
    pub(super) plans: [Plan; 2],
    pub(super) columns: Columns,
    pub(super) tolerance: Option<String>,
    by_id: bool,
    /// Whether the files that both have are left out.
    pub(super) skips_shared: bool,
}

/// The rows that differ, by their positions.
pub(super) struct Differences {
    /// The splits that the sides do not share.
    pub inputs: [Input; 2],
    /// With nothing left undecided or crowded.
    pub compared: Compared,
    pub facts: Facts,
    /// The splits that both sides have, and those of them of which some column was read.
    pub shared: Vec<Split>,
    pub shared_and_read: Vec<Split>,
    _held: Reservation,
}

impl Sides {
    /// `redaction` is that of the new side.
    pub(crate) fn new(plans: [Plan; 2], wishes: &Wishes, redaction: &Redaction, no_cache: bool) -> Result<Self> {
        let tables = plans.each_ref().map(|plan| &*plan.table);
        let by_id = Self::are_one_table(tables);
        let columns = Schemas::new(tables, by_id, redaction).columns(wishes)?;
        let skips_shared = by_id && !no_cache && plans[OLD].basis() == plans[NEW].basis();
        Ok(Self { plans, columns, tolerance: wishes.tolerance.map(str::to_owned), by_id, skips_shared })
    }

    /// A copy of a table keeps its UUID, and may go on to give the same ids to other fields.
    pub(crate) fn are_one_table(tables: [&Opened; 2]) -> bool {
        let [old, new] = tables.map(|opened| &opened.table);
        let is_known = old.metadata.uuid.is_some() || old.metadata_file == new.metadata_file;
        is_known
            && !old.is_files()
            && old.metadata.uuid == new.metadata.uuid
            && location::same(old.resolver.root(), new.resolver.root())
    }

    pub(super) fn schemas(&self, redaction: &Redaction) -> Schemas<'_> {
        Schemas::new(self.plans.each_ref().map(|plan| &*plan.table), self.by_id, redaction)
    }

    pub(super) async fn search(&self, tasks: Tasks<'_>) -> Result<Differences> {
        let (old, new) = futures::try_join!(self.plans[OLD].all_splits(), self.plans[NEW].all_splits())?;
        let mut inputs = [OLD, NEW].map(|side| input(&self.plans[side], [old, new][side].to_vec(), Role::Side(side)));
        let shared = if self.skips_shared {
            shared::take(&mut inputs)
        } else {
            input(&self.plans[NEW], Vec::new(), Role::Shared)
        };
        let first_meeting = async {
            if self.columns.key_columns == 0 {
                return Ok((tasks.meet(&inputs, self.bags()).await?, Vec::new()));
            }
            let (namesakes, filter) = tasks.namesakes(&inputs, &shared, &self.columns).await?;
            let pairing =
                Pairing { key_columns: self.columns.key_columns, method: Method::Sums(filter), ..self.bags() };
            let all = [inputs[OLD].clone(), inputs[NEW].clone(), namesakes.clone()];
            Ok((tasks.meet(&all, pairing).await?, namesakes.splits))
        };
        let ((outcome, probed), (shared_rows, counted)) =
            futures::try_join!(first_meeting, tasks.count_shared(&shared))?;
        let mut compared = outcome.findings.compared;
        compared.same += shared_rows;
        let held = tasks.coordinator.scheduler.memory().reservation("the positions of the rows that differ");
        held.try_grow(compared.bytes())?;
        let crowded = only(&inputs, std::mem::take(&mut compared.crowded));
        compared.merge(tasks.meet(&crowded, self.bags()).await?.findings.compared);
        self.decide(tasks, &inputs, &mut compared).await?;
        held.try_resize(compared.bytes())?;
        let (facts, shared_and_read) = (outcome.partial.facts, [probed, counted].concat());
        Ok(Differences { inputs, compared, facts, shared: shared.splits, shared_and_read, _held: held })
    }

    fn bags(&self) -> Pairing {
        Pairing { operands: self.columns.operands.clone(), key_columns: self.columns.names.len(), method: Method::Bags }
    }

    /// Compares the undecided pairs column by column.
    async fn decide(&self, tasks: Tasks<'_>, inputs: &[Input; 2], compared: &mut Compared) -> Result<()> {
        let undecided = std::mem::take(&mut compared.undecided);
        let (pairs, changed_before) = (undecided[NEW].count(), compared.changed[NEW].count());
        if pairs == 0 {
            return Ok(());
        }
        let Columns { operands, key_columns, .. } = &self.columns;
        let decides = operands[NEW].iter().any(|operand| operand.margin.is_some());
        if !decides {
            compared.merge(Compared { changed: undecided.clone(), ..Compared::default() });
        }
        let (inputs, columns) = (only(inputs, undecided), operands[NEW].len() - key_columns);
        let at_once = (CELLS_AT_ONCE / pairs).clamp(COLUMNS_AT_ONCE.0, COLUMNS_AT_ONCE.1) as usize;
        for first in (0..columns).step_by(at_once) {
            let operands = operands.each_ref().map(|operands| {
                let (key, rest) = operands.split_at(*key_columns);
                key.iter().chain(rest.iter().skip(first).take(at_once)).cloned().collect()
            });
            let pairing = Pairing { operands, key_columns: *key_columns, method: Method::Cells { first, decides } };
            compared.merge(tasks.meet(&inputs, pairing).await?.findings.compared);
        }
        compared.same += pairs - (compared.changed[NEW].count() - changed_before);
        Ok(())
    }
}

fn only(inputs: &[Input; 2], [old, new]: [Misses; 2]) -> [Input; 2] {
    [narrowed(&inputs[OLD], old), narrowed(&inputs[NEW], new)]
}
