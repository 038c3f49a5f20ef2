//! Which rows or elements of a batch a measurement sees, and which of those have a value.

use arrow::buffer::BooleanBuffer;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::{Context, Result};
use icegauge_measure::measurement::{Measurement, Test};
use icegauge_scan::nested::{Frame, Items};
use icegauge_scan::read::Values;
use itertools::Itertools;

use super::computed::{Computation, Results};
use super::expression::Memos;
use super::predicate::{Predicate, lifted};
use super::{Expression, Lookup, Memo, both, is_true};

/// A measurement's SQL, patterns and sets of values, compiled once for all the tasks of a job.
pub(crate) struct Prepared {
    filter: Option<Expression>,
    missing: Vec<Option<Predicate>>,
    /// By their SQL.
    computations: Vec<(String, Computation)>,
    pub(super) predicate: Option<Predicate>,
    pub(super) condition: Option<Expression>,
}

pub(crate) struct Scoping<'a> {
    pub(super) measurement: &'a Measurement,
    pub(super) prepared: &'a Prepared,
    filter: Memos,
    missing: Vec<Memo<Lookup>>,
    computed: Vec<Results>,
}

/// Masks over the items, each within the one before. No mask means all.
pub(crate) struct Scope {
    /// One for each of the measurement's columns.
    pub items: Vec<Items>,
    pub length: usize,
    pub live: Option<BooleanBuffer>,
    /// Those that the measurement's filter lets through.
    pub chosen: Option<BooleanBuffer>,
    /// Those for which no column is null or missing.
    pub present: Option<BooleanBuffer>,
    /// As `chosen`, over the rows.
    pub chosen_rows: Option<BooleanBuffer>,
}

impl Prepared {
    pub(crate) fn new(measurement: &Measurement) -> Result<Self> {
        let test = measurement.rule().map(|rule| &rule.test);
        let missing = measurement.missing.iter().zip(measurement.required_columns());
        let missing =
            missing.map(|(values, c)| (!values.is_empty()).then(|| Predicate::one_of(values, c.ty())).transpose());
        let predicate = test.zip(measurement.columns.first()).map(|(test, column)| Predicate::new(test, column.ty()));
        let computed =
            measurement.all_columns().filter_map(|column| column.computed.as_deref()).unique_by(|sql| &sql.text);
        Ok(Self {
            computations: computed.map(|sql| Ok((sql.text.clone(), Computation::new(sql)?))).collect::<Result<_>>()?,
            filter: measurement.filter.as_ref().map(Expression::new).transpose()?,
            missing: missing.collect::<Result<_>>()?,
            predicate: predicate.transpose()?.flatten(),
            condition: if let Some(Test::Holds(sql)) = test { Some(Expression::new(sql)?) } else { None },
        })
    }
}

impl<'a> Scoping<'a> {
    pub(crate) fn new(measurement: &'a Measurement, prepared: &'a Prepared) -> Self {
        Self {
            measurement,
            prepared,
            filter: Memos::new(),
            missing: prepared.missing.iter().map(|_| Memo::default()).collect(),
            computed: prepared.computations.iter().map(|_| Memo::default()).collect(),
        }
    }

    /// Any of the measurement's columns. One that is computed has a meaning only in the rows that are `wanted`.
    pub(crate) fn items(&mut self, frame: &Frame, column: &ColumnRef, wanted: Option<&BooleanBuffer>) -> Result<Items> {
        let Some(sql) = &column.computed else { return frame.items(column) };
        let computations = &self.prepared.computations;
        let index =
            computations.iter().position(|(text, _)| *text == sql.text).context(|| "an `expr` was not compiled")?;
        let values =
            computations[index].1.evaluate(&frame.pick(&sql.columns)?, frame.rows, wanted, &mut self.computed[index]);
        values.map(Items::computed)
    }

    /// The columns by which the measurement groups rows, as keys.
    pub(crate) fn group_keys(&mut self, frame: &Frame, scope: &Scope) -> Result<Vec<Values>> {
        let by = self.measurement.rule().map_or(&[][..], |rule| &rule.group_by);
        by.iter().map(|column| Ok(self.items(frame, column, scope.chosen_rows.as_ref())?.key().clone())).collect()
    }

    pub(crate) fn scope(&mut self, frame: &Frame, live: Option<&BooleanBuffer>) -> Result<Scope> {
        let columns = &self.measurement.columns;

        let mut chosen = live.cloned();
        if let Some((filter, sql)) = self.prepared.filter.as_ref().zip(self.measurement.filter.as_ref()) {
            let truth = filter.evaluate(&frame.pick(&sql.columns)?, frame.rows, live, &mut self.filter)?;
            chosen = both(chosen, Some(&is_true(&truth)));
        }
        let items: Vec<Items> =
            columns.iter().map(|column| self.items(frame, column, chosen.as_ref())).collect::<Result<_>>()?;
        let chosen_rows = chosen.clone();
        let spread = |mask: &BooleanBuffer| items.first().map_or_else(|| mask.clone(), |items| items.spread(mask));
        let (live, chosen) = (live.map(spread), chosen.as_ref().map(spread));
        let mut present = chosen.clone();
        // An expression deals with nulls itself.
        for items in
            items[..self.measurement.required_columns().len()].iter().filter(|_| self.prepared.condition.is_none())
        {
            present = both(present, items.values.nulls().as_ref().map(|nulls| nulls.inner()));
        }
        for (index, (missing, memo)) in self.prepared.missing.iter().zip(&mut self.missing).enumerate() {
            if let Some(missing) = missing {
                let is_missing = lifted(&items[index].values, memo, |array| missing.test(array, columns[index].ty()))?;
                let is_missing =
                    both(Some(is_missing), items[index].values.nulls().as_ref().map(|valid| valid.inner()));
                present = both(present, is_missing.map(|is_missing| !&is_missing).as_ref());
            }
        }
        Ok(Scope {
            length: items.first().map_or(frame.rows, |items| items.values.rows()),
            items,
            live,
            chosen,
            present,
            chosen_rows,
        })
    }
}

impl Scope {
    pub(crate) fn row(&self, item: usize) -> usize {
        self.items.first().map_or(item, |items| items.row(item))
    }
}
