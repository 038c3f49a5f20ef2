//! How rows fall into periods, and how many periods are kept.

use std::fmt::{self, Display};
use std::time::Duration;

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, SecondsFormat, Utc};
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::schema::Type;
use icegauge_common::{Error, Result};
use serde::{Deserialize, Serialize};

pub(crate) const HOUR: i64 = 3600;
pub(crate) const DAY: i64 = 24 * HOUR;
pub(crate) const WEEK: i64 = 7 * DAY;
/// What a duration's parser makes of a month.
const MEAN_MONTH: u64 = 2_630_016;
const MEAN_YEAR: u64 = 31_557_600;
/// 1970 began on a Thursday, and weeks begin on a Monday.
const FIRST_MONDAY: i64 = 4 * DAY;

/// The most periods that one run judges.
pub const MOST_JUDGED: usize = 10_000;
/// The fewest and the most earlier periods by which one is judged. Between them, it is five weeks' worth.
const HISTORY: (i64, i64) = (200, 3360);
/// The number of periods that are kept is a multiple of this, so that runs which judge a few more share their state.
const KEPT_STEP: usize = 256;
/// Room for the periods that have ended and are not yet due.
const SPARE: usize = 24;

/// Periods are counted from 1970, in UTC or else in the column's own wall-clock time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Every {
    Seconds(i64),
    Months(i64),
}

/// What is measured of one column, or of the rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Periodic {
    /// With none, rows fall into the commits that added their files.
    pub clock: Option<(ColumnRef, Every)>,
    /// How many of the newest periods are kept, besides those that are still to end.
    pub kept: usize,
    /// Of the column. With none, rows are counted.
    pub ty: Option<Type>,
    /// For a redacted column. Even a hash of a value would give it away to whoever can guess it.
    pub counts_only: bool,
}

impl Periodic {
    /// For a run that judges the `last` periods.
    pub fn new(clock: Option<(ColumnRef, Every)>, last: usize) -> Self {
        let needed = history(clock.as_ref().map(|(_, every)| *every)) + last + SPARE;
        Self { clock, kept: needed.next_multiple_of(KEPT_STEP), ty: None, counts_only: false }
    }

    pub fn time(&self) -> Option<&ColumnRef> {
        self.clock.as_ref().map(|(column, _)| column)
    }

    /// Whether its state holds values of its column. That of the time is never redacted.
    pub fn holds_values(&self) -> bool {
        !self.counts_only
    }

    pub fn every(&self) -> Option<Every> {
        self.clock.as_ref().map(|(_, every)| *every)
    }
}

/// How many periods before the first that is judged are learnt from.
pub(crate) fn history(every: Option<Every>) -> usize {
    every.map_or(HISTORY.0, |every| (5 * WEEK / every.seconds()).clamp(HISTORY.0, HISTORY.1)) as usize
}

impl Every {
    pub const HOUR: Self = Self::Seconds(HOUR);
    pub const DAY: Self = Self::Seconds(DAY);

    pub fn new(length: Duration) -> Result<Self> {
        match length.as_secs() {
            seconds if !(60..=MEAN_YEAR).contains(&seconds) || seconds % 60 > 0 && seconds % MEAN_MONTH > 0 => {
                Err(Error::new("a period is a whole number of minutes, from 1min to 1year"))
            }
            MEAN_YEAR => Ok(Self::Months(12)),
            seconds if seconds % MEAN_MONTH == 0 => Ok(Self::Months((seconds / MEAN_MONTH) as i64)),
            seconds => Ok(Self::Seconds(seconds as i64)),
        }
    }

    /// A month's is its mean length.
    pub(crate) fn seconds(self) -> i64 {
        match self {
            Self::Seconds(seconds) => seconds,
            Self::Months(months) => months * MEAN_MONTH as i64,
        }
    }

    pub fn is_whole_days(self) -> bool {
        matches!(self, Self::Months(_)) || self.seconds() % DAY == 0
    }

    fn origin(self) -> i64 {
        if self.seconds() % WEEK == 0 { FIRST_MONDAY } else { 0 }
    }

    /// Of a time in seconds since 1970. There is none outside the years 1 to 9999.
    pub(crate) fn period_of(self, second: i64) -> Option<i64> {
        let second = Some(second).filter(|second| (-62_135_596_800..253_402_300_800).contains(second))?;
        Some(match self {
            Self::Seconds(length) => (second - self.origin()).div_euclid(length),
            Self::Months(months) => {
                let time = DateTime::from_timestamp(second, 0)?;
                (12 * i64::from(time.year() - 1970) + i64::from(time.month0())).div_euclid(months)
            }
        })
    }

    pub(crate) fn start(self, period: i64) -> DateTime<Utc> {
        let start = match self {
            Self::Seconds(length) => DateTime::from_timestamp(period * length + self.origin(), 0),
            Self::Months(months) => {
                let (year, month) = ((period * months).div_euclid(12), (period * months).rem_euclid(12));
                let day = NaiveDate::from_ymd_opt(1970 + year as i32, month as u32 + 1, 1);
                day.map(|day| day.and_time(NaiveTime::MIN).and_utc())
            }
        };
        start.unwrap_or_default()
    }

    /// The start and the end of the period in which a time lies.
    pub fn span(self, time: DateTime<Utc>) -> Option<(DateTime<Utc>, DateTime<Utc>)> {
        self.period_of(time.timestamp()).map(|period| (self.start(period), self.start(period + 1)))
    }

    pub(crate) fn label(self, period: i64) -> String {
        let start = self.start(period);
        if self.is_whole_days() {
            start.date_naive().to_string()
        } else {
            start.to_rfc3339_opts(SecondsFormat::Secs, true)
        }
    }
}

impl Display for Every {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Months(1) => write!(f, "1month"),
            Self::Months(months) => write!(f, "{months}months"),
            Self::Seconds(seconds) if seconds % WEEK == 0 => write!(f, "{}w", seconds / WEEK),
            Self::Seconds(seconds) if seconds % DAY == 0 => write!(f, "{}d", seconds / DAY),
            Self::Seconds(seconds) if seconds % HOUR == 0 => write!(f, "{}h", seconds / HOUR),
            Self::Seconds(seconds) => write!(f, "{}min", seconds / 60),
        }
    }
}
