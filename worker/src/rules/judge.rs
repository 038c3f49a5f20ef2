//! A row rule at work on one row group: from verdicts to counts, groups, examples and the rows that missed.

use arrow::array::{Array, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use icegauge_common::Result;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::encoding::encode;
use icegauge_common::report::Counts;
use icegauge_measure::keys::Sections;
use icegauge_measure::measurement::{RowRule, Test};
use icegauge_measure::partial::{MAX_EXAMPLES, MAX_GROUPS, Tally, group_bytes};
use icegauge_scan::nested::{Frame, Items};
use icegauge_scan::read::{RowGroup, Values};

use super::expression::Memos;
use super::groups::{Groups, Sizes};
use super::predicate::lifted;
use super::scoping::{Scope, Scoping};
use super::{Lookup, Memo, both};
use crate::keys::{KeyRole, KeySet};

pub(crate) struct Judge<'a> {
    scoping: Scoping<'a>,
    rule: &'a RowRule,
    known: Option<&'a KeySet>,
    role: &'a KeyRole,
    row_group: &'a RowGroup,
    /// As a report may show it.
    file: &'a str,
    memo: Memo<Lookup>,
    memos: Memos,
    groups: Groups,
    /// What the groups take that it has added to the tally.
    flushed_bytes: u64,
    /// The rows or elements of the row group before this batch, live or not.
    items_before: usize,
    examples: usize,
}

impl<'a> Judge<'a> {
    pub(crate) fn new(
        scoping: Scoping<'a>,
        rule: &'a RowRule,
        known: Option<&'a KeySet>,
        role: &'a KeyRole,
        row_group: &'a RowGroup,
        file: &'a str,
    ) -> Self {
        Self {
            scoping,
            rule,
            known,
            role,
            row_group,
            file,
            memo: Memo::default(),
            memos: Memos::new(),
            groups: Groups::new(&rule.group_by),
            flushed_bytes: 0,
            items_before: 0,
            examples: 0,
        }
    }

    /// What its groups have added to the memory in use.
    pub(crate) fn group_bytes(&self) -> u64 {
        self.groups.bytes + self.flushed_bytes
    }

    pub(crate) fn examples_taken(&self) -> usize {
        self.examples
    }

    /// Returns the batch's keys, if the pass collects them.
    pub(crate) fn fold(
        &mut self,
        tally: &mut Tally,
        frame: &Frame,
        offset: usize,
        live: Option<&BooleanBuffer>,
        missed_rows: Option<&mut BooleanBufferBuilder>,
    ) -> Result<Option<Sections>> {
        let mut scope = self.scoping.scope(frame, live)?;
        let verdicts = self.verdicts(&mut scope, frame)?;
        let passed = both(verdicts, scope.present.as_ref());
        let masks = [&scope.live, &scope.chosen, &scope.present, &passed];
        let counts = self.counts(masks.map(|m| m.as_ref().map_or(scope.length, BooleanBuffer::count_set_bits) as u64));
        tally.counts.add(&counts);
        if self.rule.by_partition {
            tally.partitions.entry(self.row_group.data_file().partition).or_default().add(&counts);
        }
        if !self.rule.group_by.is_empty() {
            self.groups.count(&self.scoping.group_keys(frame, &scope)?, &scope, masks)?;
            if self.groups.len() > MAX_GROUPS {
                self.flush(tally);
            }
        }

        let wants_misses = counts.misses() > 0 && (missed_rows.is_some() || self.examples < MAX_EXAMPLES);
        let judged = self.judged(&scope);
        let misses = passed.as_ref().filter(|_| wants_misses).and_then(|passed| both(Some(!passed), judged));
        if let Some(misses) = &misses {
            self.take_examples(tally, frame, &scope, misses.set_indices().map(|item| (item, scope.row(item))), offset)?;
        }
        if let Some(rows) = missed_rows {
            rows.append_n(frame.rows, false);
            misses
                .iter()
                .flat_map(BooleanBuffer::set_indices)
                .for_each(|item| rows.set_bit(offset + scope.row(item), true));
        }

        let first = self.items_before;
        self.items_before += scope.length;
        self.role.take(|| columns(&scope), scope.present.as_ref(), self.row_group, first)
    }

    /// For a pass that counts by other means: the batch's scope, the items that were judged (`None` for all), and those
    /// that missed (`None` for none).
    pub(crate) fn masks(
        &mut self,
        frame: &Frame,
        live: Option<&BooleanBuffer>,
    ) -> Result<(Scope, Option<BooleanBuffer>, Option<BooleanBuffer>)> {
        let mut scope = self.scoping.scope(frame, live)?;
        let passed = both(self.verdicts(&mut scope, frame)?, scope.present.as_ref());
        let judged = self.judged(&scope).cloned();
        let misses = passed.and_then(|passed| both(Some(!&passed), judged.as_ref()));
        self.items_before += scope.length;
        Ok((scope, judged, misses))
    }

    fn judged<'s>(&self, scope: &'s Scope) -> Option<&'s BooleanBuffer> {
        if self.rule.nulls_fail { scope.chosen.as_ref() } else { scope.present.as_ref() }
    }

    /// Call it after the last batch.
    pub(crate) fn flush(&mut self, tally: &mut Tally) {
        for (values, sizes) in std::mem::replace(&mut self.groups, Groups::new(&self.rule.group_by)).sizes() {
            let counts = self.counts(sizes);
            let mut added = |key: &Vec<u8>, values: Vec<_>| {
                self.flushed_bytes += group_bytes(key.len(), values.len());
                (values, Counts::default())
            };
            tally.groups.entry(encode(&values)).or_insert_with_key(|key| added(key, values)).1.add(&counts);
        }
    }

    /// `None` when every value passes.
    fn verdicts(&mut self, scope: &mut Scope, frame: &Frame) -> Result<Option<BooleanBuffer>> {
        let (prepared, measurement) = (self.scoping.prepared, self.scoping.measurement);
        Ok(if let Some(predicate) = &prepared.predicate {
            let ty = measurement.columns[0].ty();
            Some(lifted(&scope.items[0].values, &mut self.memo, |array| predicate.test(array, ty))?)
        } else if let (Some(condition), Test::Holds(sql)) = (&prepared.condition, &self.rule.test) {
            let truth =
                condition.evaluate(&frame.pick(&sql.columns)?, frame.rows, scope.present.as_ref(), &mut self.memos)?;
            scope.present = both(scope.present.take(), truth.nulls().map(|valid| valid.inner()));
            Some(truth.values().clone())
        } else if let Some(known) = self.known {
            Some(match &scope.items[..] {
                [only] => lifted(only.key(), &mut self.memo, |array| known.contains(&[Values::Plain(array.clone())]))?,
                _ => known.contains(&columns(scope))?,
            })
        } else {
            self.role.unlisted(self.row_group, self.items_before, scope.length)
        })
    }

    fn counts(&self, [live, chosen, present, passed]: Sizes) -> Counts {
        let (nulls, misses) = (chosen - present, present - passed);
        let mut counts = Counts { passed, ignored: live - chosen, ..Counts::default() };
        match self.rule.test {
            Test::NotBlank => counts.empty = misses,
            Test::ConvertsTo(_) | Test::ReadsAs(_) => counts.miscast = misses,
            Test::Anything
            | Test::OneOf(_)
            | Test::Matches(_)
            | Test::Within(_)
            | Test::LengthWithin(_)
            | Test::ReadsWithin(..)
            | Test::Holds(_)
            | Test::Known(_)
            | Test::IsJson
            | Test::Disjoint { .. }
            | Test::NotListed => counts.failed = misses,
        }
        if self.rule.nulls_fail {
            counts.empty += nulls;
        } else {
            (counts.ignored, counts.ignored_nulls) = (counts.ignored + nulls, nulls);
        }
        counts
    }

    /// A row group offers its first misses, and the tally keeps the first of all, so the examples never vary.
    fn take_examples(
        &mut self,
        tally: &mut Tally,
        frame: &Frame,
        scope: &Scope,
        misses: impl Iterator<Item = (usize, usize)>,
        offset: usize,
    ) -> Result<()> {
        let shown = self.rule.shown.iter().map(|column| self.scoping.items(frame, column, scope.chosen_rows.as_ref()));
        let shown: Vec<Items> = shown.collect::<Result<_>>()?;
        let mut last_row = None;
        let rows = misses.filter(|(_, row)| last_row.replace(*row) != Some(*row));
        for (item, row) in rows.take(MAX_EXAMPLES - self.examples) {
            let value = |(items, column): (&Items, &ColumnRef)| {
                items.values.value(if items.rows.is_some() { item } else { row }, column.ty()).shortened()
            };
            let values = shown.iter().zip(&self.rule.shown).map(value).collect();
            tally.examples.insert((self.file.to_owned(), self.row_group.first + (offset + row) as u64), values);
            self.examples += 1;
        }
        tally.trim_examples();
        Ok(())
    }
}

fn columns(scope: &Scope) -> Vec<Values> {
    scope.items.iter().map(|items| items.key().clone()).collect()
}
