//! What a worker measures. Each measurement holds all that its result depends on, so its hash can key stored results.

use std::cmp::Ordering;
use std::ops::Bound;
use std::sync::Arc;

use icegauge_anomaly::Periodic;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::filter::Sql;
use icegauge_common::schema::{Field, Type};
use icegauge_common::value::Value;
use serde::{Deserialize, Serialize};

use crate::notation::Notation;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub kind: Kind,
    pub columns: Vec<ColumnRef>,
    /// Rows for which it is not true are left out of a profile, and ignored by a rule.
    pub filter: Option<Sql>,
    /// For each column, the values that count as null; or none at all.
    pub missing: Vec<Vec<Value>>,
    /// Whether it reads a redacted column, so that its errors must not quote what they met.
    pub reads_redacted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    /// Of the one column.
    Profile,
    Rule(Box<RowRule>),
    /// The figures of each period.
    Periods(Box<Periodic>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowRule {
    pub test: Test,
    /// Whether a null counts as `empty` and not as `ignored`.
    pub nulls_fail: bool,
    /// Counts are also kept for each combination of these columns' values.
    pub group_by: Vec<ColumnRef>,
    pub by_partition: bool,
    /// The columns whose values an example shows.
    pub shown: Vec<ColumnRef>,
}

/// What a value that is not null must be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Test {
    Anything,
    NotBlank,
    OneOf(Vec<Value>),
    Matches(String),
    Within(Interval),
    LengthWithin(Interval),
    ConvertsTo(Type),
    Holds(Sql),
    /// Its key is among those of the task's reference with this id, which hashes the other table's content.
    Known(u128),
    /// Its row is not among those that a key query found.
    NotListed,
    /// As `NotListed`, for rows whose last two columns are the ends of a period. Those two may be null.
    Disjoint {
        gaps_fail: bool,
    },
    IsJson,
    /// It is text in this notation.
    ReadsAs(Notation),
    /// It is text in this notation, for a value in the interval.
    ReadsWithin(Notation, Interval),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    pub min: Bound<Value>,
    pub max: Bound<Value>,
    /// Whether it is the values outside that pass. NaN never does.
    pub outside: bool,
}

pub type Measurements = Arc<Vec<Measurement>>;

impl Interval {
    pub fn contains(&self, value: &Value) -> bool {
        let holds = |end: &Bound<Value>, side: Ordering| match end {
            Bound::Included(end) => value.compare(end).is_some_and(|order| order != side.reverse()),
            Bound::Excluded(end) => value.compare(end) == Some(side),
            Bound::Unbounded => true,
        };
        let is_inside = holds(&self.min, Ordering::Greater) && holds(&self.max, Ordering::Less);
        value.compare(value).is_some() && is_inside != self.outside
    }
}

impl RowRule {
    /// It ignores nulls, and keeps only its total counts.
    pub fn new(test: Test) -> Self {
        Self { test, nulls_fail: false, group_by: Vec::new(), by_partition: false, shown: Vec::new() }
    }
}

impl Measurement {
    pub fn profile(column: ColumnRef) -> Self {
        Self { kind: Kind::Profile, columns: vec![column], filter: None, missing: Vec::new(), reads_redacted: false }
    }

    pub fn rule(&self) -> Option<&RowRule> {
        if let Kind::Rule(rule) = &self.kind { Some(rule) } else { None }
    }

    pub fn counts_elements(&self) -> bool {
        self.columns.first().is_some_and(|column| column.column().is_element())
    }

    /// Its own columns, and those by which it groups or which it shows.
    pub fn all_columns(&self) -> impl Iterator<Item = &ColumnRef> {
        let more = self.rule().into_iter().flat_map(|rule| rule.group_by.iter().chain(&rule.shown));
        let time = if let Kind::Periods(periodic) = &self.kind { periodic.time() } else { None };
        self.columns.iter().chain(more).chain(time)
    }

    /// Those of its columns in which a null leaves a row with nothing to judge.
    pub fn required_columns(&self) -> &[ColumnRef] {
        match self.rule().map(|rule| &rule.test) {
            Some(Test::Disjoint { .. }) => &self.columns[..self.columns.len() - 2],
            _ => &self.columns,
        }
    }

    fn conditions(&self) -> impl Iterator<Item = &Sql> {
        let own = self.rule().and_then(|rule| if let Test::Holds(sql) = &rule.test { Some(sql) } else { None });
        self.filter.iter().chain(own)
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Sql> {
        self.conditions().chain(self.all_columns().filter_map(|column| column.computed.as_deref()))
    }

    /// The top-level fields that it reads; one may come several times, pruned in different ways.
    pub fn roots(&self) -> impl Iterator<Item = &Field> {
        self.all_columns().flat_map(ColumnRef::roots).chain(self.conditions().flat_map(|sql| &sql.columns))
    }

    /// Whether its result may be stored: it does not depend on the clock, and it holds no redacted value.
    pub fn is_storable(&self) -> bool {
        let holds_values = match &self.kind {
            Kind::Profile => true,
            Kind::Rule(rule) => !rule.group_by.is_empty(),
            Kind::Periods(periodic) => periodic.holds_values(),
        };
        !(self.reads_redacted && holds_values) && self.expressions().all(|sql| sql.now.is_none())
    }
}
