//! A rule as its author meant it: a check, and the keys that any rule may have.

use icegauge_common::report::{Dimension, NotRun, Severity};
use icegauge_common::schema::ColumnName;

use crate::names::DefaultName;
use crate::{Check, Limits};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuleSet {
    pub rules: Vec<Rule>,
    pub redact: Vec<ColumnName>,
    /// Top-level columns of other tables that are redacted, or hold a field that is.
    pub redact_elsewhere: Vec<String>,
    pub not_run: Vec<NotRun>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    /// Distinct within its set.
    pub name: String,
    /// What `name` was made of, if it holds SQL and the rule was given none.
    pub default_name: Option<DefaultName>,
    /// From 1. A default rule has none.
    pub line: Option<usize>,
    /// The path of its rules file, if that is known.
    pub file: Option<String>,
    /// Whether its author gave it its name.
    pub is_named: bool,
    pub description: Option<String>,
    pub owner: Option<String>,
    pub check: Check,
    pub tags: Vec<String>,
    pub dimension: Dimension,
    pub severity: Severity,
    /// SQL; other rows are ignored.
    pub filter: Option<String>,
    /// What stands for `filter` in the history, where that has a variable and so changes from run to run.
    pub series: Option<String>,
    pub tolerance: Tolerance,
    pub per: Option<Per>,
    /// Whether a null counts as `empty` and not as `ignored`.
    pub nulls_fail: bool,
    pub missing_values: Vec<String>,
}

/// When a rule that counts rows passes.
#[derive(Clone, Debug, PartialEq)]
pub enum Tolerance {
    /// The score that it needs, as a decimal number from 0 to 100.
    Threshold(String),
    MaxFailed(u64),
    /// A contract's operator on a count, or on its share in percent of all the rows scanned.
    Counted {
        what: Counted,
        percent: bool,
        limits: Limits,
    },
}

impl Tolerance {
    /// Whether one miss is sure to fail the rule.
    pub fn is_strict(&self) -> bool {
        match self {
            Self::Threshold(score) => score == "100",
            Self::MaxFailed(most) => *most == 0,
            Self::Counted { .. } => false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Counted {
    Misses,
    DuplicateKeys,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Per {
    Partition,
    Columns(Vec<ColumnName>),
}

impl Rule {
    /// A rule with every option at its default.
    pub fn new(name: String, check: Check) -> Self {
        Self {
            name,
            default_name: None,
            line: None,
            file: None,
            is_named: false,
            description: None,
            owner: None,
            dimension: check.demand().map(|demand| demand.dimension()).unwrap_or_default(),
            check,
            tags: Vec::new(),
            severity: Severity::Error,
            filter: None,
            series: None,
            tolerance: Tolerance::Threshold("100".into()),
            per: None,
            nulls_fail: false,
            missing_values: Vec::new(),
        }
    }

    /// The columns that it names, in any table.
    pub fn names(&self) -> impl Iterator<Item = &ColumnName> {
        let groups = if let Some(Per::Columns(names)) = &self.per { names.as_slice() } else { &[] };
        let more = self.check.demand().map(|demand| demand.more_columns()).unwrap_or_default();
        self.check.columns().iter().chain(groups).chain(more)
    }

    /// Its `where`, and all the SQL of its check.
    pub fn sql(&self) -> impl Iterator<Item = &str> {
        let demand = self.check.demand();
        let computed =
            self.names().filter_map(|name| if let ColumnName::Expression(sql) = name { Some(sql) } else { None });
        let of_tables = demand.into_iter().flat_map(|demand| demand.tables()).flat_map(|table| &table.filter);
        self.filter
            .iter()
            .chain(computed)
            .chain(of_tables)
            .map(String::as_str)
            .chain(demand.and_then(|demand| demand.sql()))
    }

    /// All that decides which rows pass it. Its name, line, tags and dimension do not.
    pub fn identity(&self) -> String {
        let Self {
            check,
            filter,
            tolerance,
            per,
            nulls_fail,
            missing_values,
            name: _,
            default_name: _,
            line: _,
            file: _,
            is_named: _,
            description: _,
            owner: _,
            tags: _,
            dimension: _,
            severity: _,
            series: _,
        } = self;
        let check = check.demand().map(|demand| demand.identity());
        format!("{:?}", (check, filter, tolerance, per, nulls_fail, missing_values))
    }
}
