//! What the rows of each group must come to. There may be any number of groups: their keys meet as those of a key
//! check do, each with a summary of its rows, and are judged where they meet.

use std::collections::BTreeMap;

use chrono::{DateTime, Datelike, NaiveDate};
use icegauge_common::schema::{Field, Type};
use icegauge_common::value::ticks_per_day;
use icegauge_scan::split::PartitionId;
use serde::{Deserialize, Serialize};

use crate::failed_rows::FailedRows;
use crate::measurement::Interval;

/// The names of a failure's figures.
pub const OBSERVED: &str = "observed";
pub const EXPECTED: &str = "expected";
pub const FIRST_MISSING: &str = "first_missing";
pub const LAST_MISSING: &str = "last_missing";
pub const MISSING: &str = "missing";
/// Stands for a value that may not be shown.
pub const REDACTED: &str = "redacted";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grouping {
    pub test: GroupTest,
    /// The columns that make a group: their names, and the types in which they meet.
    pub by: Vec<Shown>,
    /// The name of each partition, if those are the groups.
    pub partitions: Option<BTreeMap<PartitionId, String>>,
    pub figures_are_redacted: bool,
    pub failed_rows: Option<FailedRows>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shown {
    pub field: Field,
    pub is_redacted: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum GroupTest {
    Within(Statistic, Interval),
    /// The judged side's statistic, the other side's, and how far apart they may be.
    Equal(Statistic, Statistic, Leeway),
    /// No period is missing between a group's first and its last, in a column of this type.
    Continuous(Step, Type),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Statistic {
    pub quantity: Quantity,
    pub aggregate: Aggregate,
    /// Of the column, if there is one.
    pub input: Type,
    pub result: Type,
}

/// What is taken of each value. A null has none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Quantity {
    /// Only that it is there.
    Presence,
    Value,
    /// The value, unless it is NaN or infinite.
    Finite,
    Length,
    /// Only that it is a NaN.
    Nan,
    /// Only that it is blank.
    Blank,
    /// The number of its period.
    Period(Step),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Aggregate {
    Rows,
    /// Of the rows that have the quantity.
    Count,
    Nulls,
    NullPercent,
    Sum,
    Mean,
    Min,
    Max,
    Distinct,
    /// In thousandths.
    Quantile(u16),
    Stddev,
}

/// A decimal number, as it was typed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Leeway {
    /// None for exact numbers, and what rounding can explain for floats.
    Rounding,
    Amount(String),
    /// Of the other side's figure.
    Percent(f64),
}

/// The length of a period.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    /// In the column's own unit. A period starts at `origin`.
    Fixed { length: i64, origin: i64 },
    /// `day` is the length of one in the column's own unit.
    Months { months: i64, day: i64 },
}

impl Aggregate {
    /// Whether it needs each value, so that no summary of a fixed size will do.
    pub fn needs_values(self) -> bool {
        matches!(self, Self::Distinct | Self::Quantile(_) | Self::Stddev)
    }
}

impl Step {
    /// How long a day is in the unit of a date or a timestamp.
    pub fn day_of(ty: &Type) -> Option<i64> {
        match ty {
            Type::Date => Some(1),
            Type::Timestamp { nanos, .. } => Some(ticks_per_day(*nanos)),
            _ => None,
        }
    }

    /// `None` beyond the calendar.
    pub fn period_of(self, value: i64) -> Option<i64> {
        match self {
            Self::Fixed { length: 1, .. } => Some(value),
            Self::Fixed { length, origin } => Some(value.checked_sub(origin)?.div_euclid(length)),
            Self::Months { months, day } => {
                let date = NaiveDate::from_epoch_days(value.div_euclid(day).try_into().ok()?)?;
                Some((i64::from(date.year()) * 12 + i64::from(date.month0())).div_euclid(months))
            }
        }
    }

    pub fn start_of(self, period: i64) -> Option<i64> {
        match self {
            Self::Fixed { length, origin } => period.checked_mul(length)?.checked_add(origin),
            Self::Months { months, day } => {
                let month = period.checked_mul(months)?;
                let date =
                    NaiveDate::from_ymd_opt(month.div_euclid(12).try_into().ok()?, month.rem_euclid(12) as u32 + 1, 1)?;
                (date - DateTime::UNIX_EPOCH.date_naive()).num_days().checked_mul(day)
            }
        }
    }
}
