//! When a table is due. It follows from the last scan alone, so it holds across restarts, and whatever was missed or
//! committed since then makes one scan.

use std::time::Duration;

use chrono::{DateTime, NaiveTime, Timelike, Utc};

use crate::Latest;

/// Or two polls, where that is sooner.
const FIRST_RETRY: Duration = Duration::from_secs(60);
const LONGEST_RETRY: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub(crate) struct Schedule {
    pub every: Option<Duration>,
    /// The time of day, in UTC, from which periods are counted.
    pub at: NaiveTime,
    pub on_commit: bool,
}

impl Schedule {
    /// The start of the next period, the time to try a failed scan again, or the time at which a watched table could
    /// be late or have a new period to judge. `None` if time alone never makes it due.
    pub fn next(&self, latest: &Latest, poll: Duration) -> Option<DateTime<Utc>> {
        let period = self.every.and_then(|every| {
            let (every, at) = (every.as_secs() as i64, i64::from(self.at.num_seconds_from_midnight()));
            DateTime::from_timestamp(((latest.started_at.timestamp() - at).div_euclid(every) + 1) * every + at, 0)
        });
        let wait =
            |doublings| FIRST_RETRY.min(2 * poll).saturating_mul(2u32.saturating_pow(doublings)).min(LONGEST_RETRY);
        let retry = latest.failures.checked_sub(1).map(|doublings| latest.ended_at + wait(doublings));
        let expiry = latest.holds_until.filter(|until| self.on_commit && *until > latest.started_at);
        period.into_iter().chain(retry).chain(expiry).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(every: Option<u64>, at: &str, last: &str, failures: u32) -> Option<String> {
        let time = format!("2025-03-01T{last}Z").parse().unwrap();
        let schedule = Schedule { every: every.map(Duration::from_secs), at: at.parse().unwrap(), on_commit: false };
        let next =
            schedule.next(&Latest { started_at: time, ended_at: time, failures, ..Latest::default() }, FIRST_RETRY);
        next.map(|time| time.format("%d %H:%M").to_string())
    }

    #[test]
    fn periods_are_counted_from_the_time_of_day() {
        assert_eq!(next(Some(86_400), "06:30", "06:29:59", 0).unwrap(), "01 06:30");
        assert_eq!(next(Some(86_400), "06:30", "06:30:00", 0).unwrap(), "02 06:30");
        assert_eq!(next(Some(3600), "00:00", "10:42:00", 0).unwrap(), "01 11:00");
        assert_eq!(next(None, "00:00", "10:42:00", 0), None);
    }

    #[test]
    fn a_watched_table_is_due_without_a_commit() {
        let [time, until] = [0, 60].map(|seconds| DateTime::from_timestamp(seconds, 0).unwrap());
        let latest = Latest { started_at: time, holds_until: Some(until), ..Latest::default() };
        let next = |on_commit| Schedule { every: None, at: NaiveTime::MIN, on_commit }.next(&latest, FIRST_RETRY);
        assert_eq!([true, false].map(next), [Some(until), None]);
    }

    #[test]
    fn a_failed_scan_is_tried_again_ever_later() {
        let tries = [1, 2, 3, 7, 99].map(|failures| next(None, "00:00", "10:00:00", failures).unwrap());
        assert_eq!(tries, ["01 10:01", "01 10:02", "01 10:04", "01 11:00", "01 11:00"]);
    }
}
