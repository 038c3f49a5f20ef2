//! Where in the day, the week and the month a period lies.

use chrono::{DateTime, Datelike, NaiveDate, Timelike, Utc};
use itertools::Itertools;

use super::median;
use crate::Every;
use crate::spec::{DAY, HOUR};

/// Shorter periods share the season of their quarter of an hour.
const FINEST: i64 = HOUR / 4;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Seasons {
    /// Its place in up to three cycles, such as the week, the day, and the hours of the week.
    pub keys: [Option<u16>; 3],
    pub edge: Option<Edge>,
}

/// The first or the last day of a month, or its first or last working day.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    /// Whether it is the month's end, and the period's place in the day.
    pub key: (bool, u16),
    /// Whether it is both the calendar's and the office's, so that what happens on either must happen on it.
    pub is_certain: bool,
}

impl Seasons {
    pub(super) const NONE: Self = Self { keys: [None; 3], edge: None };

    pub(crate) fn of_period(start: DateTime<Utc>, every: Every) -> Self {
        let weekday = start.weekday().num_days_from_monday() as u16;
        match every {
            Every::Months(_) => Self { keys: [Some(start.month0() as u16), None, None], edge: None },
            Every::Seconds(DAY) => Self { keys: [Some(weekday), None, None], edge: edge(start.date_naive(), 0) },
            Every::Seconds(length) if length < DAY => {
                let step = length.max(FINEST) as u32;
                let place = (start.num_seconds_from_midnight() / step) as u16;
                let in_week = weekday * (DAY as u32).div_ceil(step) as u16 + place;
                Self { keys: [None, Some(place), Some(in_week)], edge: edge(start.date_naive(), place) }
            }
            Every::Seconds(_) => Self::default(),
        }
    }

    /// Of commits or runs. The hour of those that come about once a day is chance. Loads of one day's rows after
    /// another have a week in their order too, whenever they were made.
    pub(crate) fn of_commits(times: &[Option<DateTime<Utc>>]) -> Vec<Self> {
        let mut gaps: Vec<f64> =
            times.iter().flatten().tuple_windows().map(|(a, b)| (*b - a).as_seconds_f64()).collect();
        let is_daily = median(&mut gaps).is_some_and(|gap| gap > (DAY * 2 / 3) as f64);
        let seasons = |(at, time): (usize, &Option<DateTime<Utc>>)| {
            let every = if is_daily { Every::DAY } else { Every::HOUR };
            let mut seasons = time.map(|time| Self::of_period(time, every)).unwrap_or_default();
            seasons.keys[usize::from(is_daily)] = Some((at % 7) as u16);
            seasons
        };
        times.iter().enumerate().map(seasons).collect()
    }
}

fn edge(date: NaiveDate, place: u16) -> Option<Edge> {
    let weekday = date.weekday().num_days_from_monday();
    let (before, after) = (date.day0(), u32::from(date.num_days_in_month()) - date.day());
    let is_end = after < before;
    let (distance, turn_of_week) = if is_end { (after, 4) } else { (before, 0) };
    let is_working_edge = weekday < 5 && (distance == 0 || distance <= 2 && weekday == turn_of_week);
    (distance == 0 || is_working_edge)
        .then_some(Edge { key: (is_end, place), is_certain: distance == 0 && weekday < 5 })
}
