//! The files that two snapshots of a table share, with the same deletes. Their rows are the same, and are not compared.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashSet};

use icegauge_common::Result;
use icegauge_common::filter::{ColumnTest, Comparison, Predicate};
use icegauge_common::value::Value;
use icegauge_measure::compare::{Compared, KeyBounds, KeyFilter, NEW, OLD, Operand, Role, Step};
use icegauge_scan::plan::Plan;
use icegauge_scan::split::Split;

use super::columns::Columns;
use super::tasks::{Tasks, input};
use crate::keys::Input;

/// Each file is held against each range, so more of them become one.
const MOST_RANGES: usize = 256;

/// Takes the shared splits out of both sides.
pub(super) fn take(sides: &mut [Input; 2]) -> Input {
    let ids = sides.each_ref().map(|side| ids(&side.plan, &side.splits));
    let [_, shared] = [OLD, NEW].map(|side| {
        let Input { plan, splits, .. } = &mut sides[side];
        splits.extract_if(.., |split| ids[1 - side].contains(&plan.split_id(split).content)).collect()
    });
    input(&sides[NEW].plan, shared, Role::Shared)
}

fn ids(plan: &Plan, splits: &[Split]) -> HashSet<u128> {
    splits.iter().map(|split| plan.split_id(split).content).collect()
}

impl Tasks<'_> {
    /// The live rows of shared files, and the splits that had to be read for that: those to which a filter or an
    /// equality delete applies. The others are taken to hold what their manifests say.
    pub(super) async fn count_shared(&self, shared: &Input) -> Result<(u64, Vec<Split>)> {
        let sets = shared.plan.slice(shared.splits.clone()).await?.delete_sets;
        let by_key: HashSet<u128> = sets.iter().filter(|set| !set.keys.is_empty()).map(|set| set.id).collect();
        let needs_reading = |Split { file, .. }: &Split| {
            shared.plan.reading.filter.is_some()
                || !(1..=u32::MAX.into()).contains(&file.records)
                || file.delete_sets.iter().any(|set| by_key.contains(set))
        };
        let (read, rest): (Vec<_>, Vec<_>) = shared.splits.iter().cloned().partition(needs_reading);
        let (whole, thinned): (Vec<_>, Vec<_>) = rest
            .into_iter()
            .filter(Split::is_first)
            .partition(|split| split.file.own_deletes.is_empty() && split.file.delete_sets.is_empty());
        let (read, thinned) = (shared.with_splits(read), shared.with_splits(thinned));
        let counts = futures::try_join!(self.count(&read, Step::Count), self.count(&thinned, Step::CountByDeletes))?;
        Ok((counts.0 + counts.1 + whole.iter().map(|split| split.file.records).sum::<u64>(), read.splits))
    }

    /// A key of the other files is repeated if a shared file has it too. This gives the shared splits whose bounds
    /// allow that, and a filter for their keys.
    pub(super) async fn namesakes(
        &self,
        sides: &[Input; 2],
        shared: &Input,
        columns: &Columns,
    ) -> Result<(Input, Option<KeyFilter>)> {
        if shared.splits.is_empty() || sides.iter().all(|side| side.splits.is_empty()) {
            return Ok((shared.with_splits(Vec::new()), None));
        }
        let key = columns.operands.each_ref().map(|operands| &operands[..columns.key_columns]);
        let filter_words = KeyFilter::words_for(sides[OLD].rows().saturating_add(sides[NEW].rows()));
        let survey = |side: usize| self.step(&sides[side], Step::Survey { key: key[side].to_vec(), filter_words });
        let ((mut surveyed, _), (new, _)) = futures::try_join!(survey(OLD), survey(NEW))?;
        surveyed.merge(new);
        let Compared { key_bounds, key_filter, .. } = surveyed.findings.compared;
        if key_bounds.is_empty() {
            return Ok((shared.with_splits(Vec::new()), None));
        }
        let roots = key[NEW].iter().map(|operand| operand.column.root.clone()).collect();
        let pruning = Some((roots, predicate(key, key_bounds)));
        let within = Plan::new(shared.plan.table.clone(), (*shared.plan.reading).clone(), pruning).await?;
        let paths: HashSet<&str> = within.all_splits().await?.iter().map(|split| split.file.path.as_str()).collect();
        let splits = shared.splits.iter().filter(|split| paths.contains(split.file.path.as_str()));
        Ok((shared.with_splits(splits.cloned().collect()), key_filter))
    }
}

/// Something that holds for every key that was surveyed.
fn predicate(key: [&[Operand]; 2], bounds: BTreeMap<usize, KeyBounds>) -> Predicate {
    let is_known = |(column, bounds): &(usize, KeyBounds)| {
        let [old, new] = key.map(|key| &key[*column].column);
        !bounds.is_open && new.path.is_empty() && old.ty() == new.ty()
    };
    let of_column = |(column, bounds): (usize, KeyBounds)| {
        let compares = |comparison, value| Predicate::Test(column, ColumnTest::Compares(comparison, value));
        let within = |(least, greatest): (Value, Value)| match least == greatest {
            true => compares(Comparison::Eq, least),
            false => Predicate::All(vec![compares(Comparison::GtEq, least), compares(Comparison::LtEq, greatest)]),
        };
        let nulls = bounds.has_nulls.then_some(Predicate::Test(column, ColumnTest::IsNull));
        Predicate::Any(few(bounds.ranges).into_iter().map(within).chain(nulls).collect())
    };
    Predicate::All(bounds.into_iter().filter(is_known).map(of_column).collect())
}

/// At most [`MOST_RANGES`] ranges that hold all of these.
fn few(mut ranges: Vec<(Value, Value)>) -> Vec<(Value, Value)> {
    let order = |a: &Value, b: &Value| a.compare(b).unwrap_or(Ordering::Equal);
    ranges.sort_by(|a, b| order(&a.0, &b.0));
    let hull = |near: &[(Value, Value)]| {
        let greatest = near.iter().map(|(_, greatest)| greatest).max_by(|a, b| order(a, b))?;
        Some((near[0].0.clone(), greatest.clone()))
    };
    ranges.chunks(ranges.len().div_ceil(MOST_RANGES).max(1)).filter_map(hull).collect()
}
