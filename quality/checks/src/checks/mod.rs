//! The checks. Each is one file, and one line of [`KINDS`].

pub mod allowed;
pub mod anomaly;
pub mod continuous;
pub mod conversion;
pub mod drift;
pub mod expression;
pub mod failed_rows;
pub mod freshness;
pub mod intervals;
pub mod length;
pub mod lookup;
pub mod metric;
pub mod not_empty;
pub mod not_null;
pub mod pattern;
pub mod query;
pub mod range;
pub mod reconcile;
pub mod same_rows;
pub mod schema;
pub mod unique;

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::Dimension;
use icegauge_common::schema::ColumnName;
use icegauge_common::yaml::Node;
use icegauge_common::{Context, Error, Result};
use icegauge_measure::groups::GroupTest;
use icegauge_measure::measurement::Test;
use icegauge_measure::task::Figure;

use crate::keys::{self, Key, Presence, Shape};
use crate::{Evidence, Metric, OtherTable, Verdict};

/// In the manual's order.
pub static KINDS: &[&Kind] = &[
    &not_null::KIND,
    &not_empty::KIND,
    &unique::KIND,
    &allowed::KIND,
    &pattern::KIND,
    &range::KIND,
    &length::KIND,
    &conversion::KIND,
    &lookup::KIND,
    &expression::KIND,
    &failed_rows::KIND,
    &continuous::KIND,
    &intervals::KIND,
    &reconcile::KIND,
    &same_rows::KIND,
    &freshness::KIND,
    &metric::KIND,
    &query::KIND,
    &schema::KIND,
    &drift::KIND,
    &anomaly::KIND,
];

/// How a rules file spells a check. The editor's schema and the manual are made from it.
pub struct Kind {
    pub name: &'static str,
    pub subject: Subject,
    /// The default.
    pub dimension: Dimension,
    pub keys: &'static [Key],
    pub read: fn(&Node) -> Result<Check>,
    /// Markdown, with an example. An editor shows its first paragraph.
    pub manual: &'static str,
}

impl Kind {
    /// The key of the one column that it checks, if it has one.
    pub fn subject_key(&self) -> Option<&'static Key> {
        self.keys.iter().find(|key| matches!(key.shape, Shape::Subject) && key.presence != Presence::Alternative)
    }

    /// Its keys, and those that may stand for its one column.
    pub fn all_keys(&self) -> Vec<Key> {
        let stand_ins = self.subject_key().into_iter().flat_map(|_| [keys::EXPR, keys::EACH_COLUMN]);
        self.keys.iter().copied().chain(stand_ins).collect()
    }
}

/// What a check judges.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    Rows,
    Table,
}

#[derive(Clone, Debug)]
pub enum Check {
    Rows(Arc<dyn RowCheck>),
    Table(Arc<dyn TableCheck>),
    /// It cannot run. `check` is as it was typed.
    Invalid {
        check: String,
        error: Error,
    },
}

/// What any check says of itself. Values stay the text that was typed until a column gives them a type.
pub trait Demand: Any + Debug + Send + Sync {
    fn kind(&self) -> &'static Kind;

    /// Those that it names in the scanned table.
    fn columns(&self) -> &[ColumnName];

    /// What it asks for, such as `between 0 and 5`.
    fn sentence(&self) -> String;

    fn dimension(&self) -> Dimension {
        self.kind().dimension
    }

    /// Its SQL, which may name more columns.
    fn sql(&self) -> Option<&str> {
        None
    }

    /// The other tables that it reads.
    fn tables(&self) -> Vec<&OtherTable> {
        Vec::new()
    }

    /// Those that it names in any table, and is not scored under.
    fn more_columns(&self) -> Vec<&ColumnName> {
        Vec::new()
    }

    /// Rows that have passed a check need not be judged again by one of the same identity.
    fn identity(&self) -> String {
        format!("{self:?}")
    }
}

/// Workers count the rows that pass its test, and the rule's tolerance gives the verdict.
pub trait RowCheck: Demand {
    /// `columns` are those of [`Demand::columns`], as the table has them.
    fn test(&self, columns: &[ColumnRef]) -> Result<RowTest<'_>>;
}

pub enum RowTest<'a> {
    /// Of the values that are not null.
    Value(Test),
    /// As `Value`, and a null counts as `empty`.
    Present(Test),
    /// SQL that must be true.
    Condition(&'a str),
    /// The rows that share a key are judged together.
    Meeting(Test),
    /// It counts the groups of the rule's `per`, or their periods.
    Groups(GroupTest),
    Reconcile(&'a reconcile::Reconcile),
    /// The rows that this SQL returns are the failures.
    Query {
        sql: &'a str,
        tables: &'a [(String, OtherTable)],
    },
    Lookup {
        table: &'a OtherTable,
        key: &'a [ColumnName],
    },
    SameRows(&'a same_rows::SameRows),
}

/// It gives one verdict on the table, and so scores 100 or 0.
pub trait TableCheck: Demand {
    /// `column` is the first of [`Demand::columns`], as the table has it.
    fn need(&self, column: Option<&ColumnRef>) -> Result<TableNeed<'_>>;

    /// What it must know exactly, where the profile cannot decide it. That comes back as [`Evidence::answer`].
    fn question(&self, _: &Evidence) -> Option<Figure> {
        None
    }

    fn judge(&self, evidence: &Evidence) -> Result<Verdict>;
}

pub enum TableNeed<'a> {
    /// No row, so that a dry run judges it too.
    Schema,
    Commits,
    Profile,
    /// What [`Metric::observe`] needs.
    Metric(Metric),
    /// As `Metric`, with [`Evidence::past`].
    Trend(Metric),
    /// The one value of this SQL, as [`Evidence::answer`].
    Query {
        sql: &'a str,
        tables: &'a [(String, OtherTable)],
    },
    /// The figures of each period.
    Anomalies(&'a anomaly::Anomaly),
}

impl Check {
    pub fn rows(check: impl RowCheck) -> Self {
        Self::Rows(Arc::new(check))
    }

    pub fn table(check: impl TableCheck) -> Self {
        Self::Table(Arc::new(check))
    }

    pub fn demand(&self) -> Option<&dyn Demand> {
        match self {
            Self::Rows(check) => Some(&**check),
            Self::Table(check) => Some(&**check),
            Self::Invalid { .. } => None,
        }
    }

    /// The check itself, if it is of this type.
    pub fn get<T: Demand>(&self) -> Option<&T> {
        (self.demand()? as &dyn Any).downcast_ref()
    }

    /// As a rules file spells it.
    pub fn name(&self) -> &str {
        match self {
            Self::Rows(check) => check.kind().name,
            Self::Table(check) => check.kind().name,
            Self::Invalid { check, .. } => check,
        }
    }

    pub fn columns(&self) -> &[ColumnName] {
        self.demand().map_or(&[], Demand::columns)
    }
}

/// Every check derives `Debug`, which shows its type and all its fields.
impl PartialEq for Check {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name() && format!("{self:?}") == format!("{other:?}")
    }
}

/// Refuses a column whose type does not fit, and says what it would take.
pub fn require(column: &ColumnRef, fits: bool, what: &str) -> Result<()> {
    fits.then_some(()).context(|| format!("`{}` is a {}, and {what}", column.column().name(), column.ty()))
}

fn require_plain(columns: &[ColumnRef]) -> Result<()> {
    let what = "this check needs plain values; name a field below it";
    columns.iter().try_for_each(|column| require(column, column.ty().is_ordered(), what))
}
