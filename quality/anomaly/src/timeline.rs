//! A table's periods in order, up to the newest that is ready to be judged.

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use foldhash::HashMap;
use icegauge_common::words;
use itertools::Itertools;

use crate::detect::Seasons;
use crate::spec::{DAY, WEEK, history};
use crate::state::{Cell, Period};
use crate::{Every, Periods, Table};

/// Rows that were this much older than their commit and the clock are an archive, to which nothing more is due.
const ARCHIVED_AFTER: i64 = 31 * DAY;
/// How many of the last periods show when rows usually arrive, and how many must.
const ARRIVALS: usize = 14;
const LEAST_ARRIVALS: usize = 3;
/// A period has arrived once this share of its rows has.
const ARRIVED: f64 = 0.98;

pub(crate) struct Slot {
    pub period: Period,
    pub start: DateTime<Utc>,
    pub label: String,
    /// None if they can no longer be counted.
    pub rows: Option<u64>,
    /// The load that brought most of them.
    pub commit: Option<i64>,
}

#[derive(Default)]
pub(crate) struct Timeline {
    pub slots: Vec<Slot>,
    pub seasons: Vec<Seasons>,
    /// The index of the first that is judged.
    pub first_judged: usize,
    /// When another will be ready.
    pub next_due: Option<DateTime<Utc>>,
    pub notes: Vec<String>,
}

/// How long after a period's end its rows have usually arrived.
#[derive(Default)]
struct Delay {
    usual: TimeDelta,
    /// Whether each period comes in one commit, and so is whole as soon as it has a row.
    is_one_commit: bool,
}

pub(crate) fn commit_label(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

impl Timeline {
    pub(crate) fn by_time(table: &Table, rows: &Periods, every: Every) -> Self {
        let mut timeline = Self::default();
        if rows.timeless > 0 {
            timeline
                .notes
                .push(format!("{} had no time, and fell into no period", words::counted(rows.timeless, "row")));
        }
        let Some(present) = every.period_of(table.now.timestamp()) else { return timeline };
        timeline.next_due = Some(every.start(present + 1));
        let ended = || rows.cells.range(..(present, 0));
        let Some(((oldest, _), (newest, _))) = ended().next().zip(ended().next_back()) else { return timeline };
        let loads: HashMap<i64, DateTime<Utc>> = table.loads().map(|load| (load.id, load.time)).collect();
        let delay = Delay::of(ended().rev().take(ARRIVALS).map(|(period, cell)| (period, &**cell)), &loads, every);

        let last_written = table.loads().next_back().map_or(table.updated_at, |load| load.time).min(table.now);
        let newest_end = every.start(newest.0 + 1) + delay.usual;
        let is_archive = (last_written - newest_end).num_seconds() > ARCHIVED_AFTER.max(3 * every.seconds())
            && !rows.cells.contains_key(&(present, 0));
        let mut last = present - 1;
        if is_archive {
            (last, timeline.next_due) = (newest.0, None);
            timeline.notes.push("the newest rows were old when they were written, so no later period is due".into());
        }
        while !is_archive && last >= oldest.0 {
            let due = every.start(last + 1) + delay.usual;
            if due <= table.now || delay.is_one_commit && rows.cells.contains_key(&(last, 0)) {
                break;
            }
            timeline.next_due = timeline.next_due.map(|next| next.min(due));
            last -= 1;
        }

        // Of a long silence, only the first week and the periods that are judged are needed.
        let (history, judged_from) = (history(Some(every)) as i64, last + 1 - table.last as i64);
        let learnt_to = judged_from.min(newest.0 + 2 + (WEEK / every.seconds()).min(history));
        let wanted_from = rows.floor.max(judged_from.min(newest.0 + 1) - history);
        let first = ended().map(|(period, _)| period.0).find(|period| *period >= wanted_from).unwrap_or(newest.0);
        for period in (first..learnt_to).chain(judged_from.max(first)..=last) {
            let cell = rows.cells.get(&(period, 0));
            let commits = cell.iter().flat_map(|cell| &cell.commits).filter(|(id, _)| loads.contains_key(id));
            let count = cell.map_or(0, |cell| cell.count);
            timeline.seasons.push(Seasons::of_period(every.start(period), every));
            timeline.slots.push(Slot {
                period: (period, 0),
                start: every.start(period),
                label: every.label(period),
                rows: Some(count),
                commit: commits.filter(|(_, rows)| 2 * **rows > count).map(|(id, _)| *id).next(),
            });
        }
        timeline.first_judged = timeline.slots.len().saturating_sub(table.last);
        timeline
    }

    pub(crate) fn by_commit(table: &Table, rows: &Periods) -> Self {
        let mut timeline = Self::default();
        let periods: HashMap<i64, Period> = rows.cells.keys().map(|period| (period.1, *period)).collect();
        let mut is_rewritten = false;
        for commit in table.commits.iter().rev() {
            if commit.sequence_number < rows.floor || timeline.slots.len() == table.last + history(None) {
                break;
            }
            if commit.is_load {
                let period = periods.get(&commit.id).copied().unwrap_or((commit.sequence_number, commit.id));
                let counted = rows.cells.get(&period).map_or(0, |cell| cell.count);
                // What the newest load once was would hide that it has gone with all else.
                let is_emptied = timeline.slots.is_empty() && table.is_empty;
                let claimed = commit.claimed_rows.filter(|_| !table.is_filtered);
                let count = if is_rewritten && !commit.is_recounted { claimed } else { Some(counted) };
                timeline.slots.push(Slot {
                    period,
                    start: commit.time,
                    label: commit_label(commit.time),
                    rows: if is_emptied { Some(0) } else { count },
                    commit: Some(commit.id),
                });
            }
            is_rewritten |= commit.rewrites;
        }
        timeline.slots.reverse();
        timeline.seasons = Seasons::of_commits(&timeline.slots.iter().map(|slot| Some(slot.start)).collect_vec());
        timeline.first_judged = timeline.slots.len().saturating_sub(table.last);
        timeline
    }

    /// A column's cell in each period that has one, with the period's index.
    pub(crate) fn cells<'a>(&self, column: &'a Periods) -> Vec<(usize, &'a Cell)> {
        let cell = |(at, slot): (usize, &Slot)| Some((at, &**column.cells.get(&slot.period)?));
        self.slots.iter().enumerate().filter_map(cell).collect()
    }
}

impl Delay {
    /// From the last periods, newest first. Those of a backfill say nothing of it.
    fn of<'a>(
        periods: impl Iterator<Item = (&'a Period, &'a Cell)>,
        loads: &HashMap<i64, DateTime<Utc>>,
        every: Every,
    ) -> Self {
        let arrival = |(period, cell): (&Period, &Cell)| {
            let commits = cell.commits.iter().filter_map(|(id, rows)| Some((*loads.get(id)?, *rows))).sorted();
            let mut arrived = 0;
            let mut so_far = commits.map(|(time, rows)| {
                arrived += rows;
                (time, arrived)
            });
            let (time, _) = so_far.find(|(_, arrived)| *arrived as f64 >= ARRIVED * cell.count as f64)?;
            Some((every.start(period.0 + 1), time, cell.commits.len()))
        };
        let arrivals = periods.filter_map(arrival).collect_vec();
        let length = TimeDelta::seconds(every.seconds());
        // A backfill is what came before the first of the commits that keep pace with the periods.
        let distinct = arrivals.iter().map(|(_, time, _)| *time).sorted().dedup().collect_vec();
        let paced =
            distinct.iter().tuple_windows().filter(|(a, b)| **b - **a >= length / 4).map(|(_, b)| *b).collect_vec();
        let Some(first_paced) = paced.first().filter(|_| paced.len() >= LEAST_ARRIVALS - 1) else {
            return Self::default();
        };
        let regular = arrivals.iter().filter(|(_, time, _)| time >= first_paced).collect_vec();
        let delays = regular.iter().map(|(end, time, _)| *time - end).sorted().collect_vec();
        // The longest may have been an incident.
        let usual = delays[delays.len() - if delays.len() > 4 { 2 } else { 1 }];
        Self {
            usual: (usual + length / 8).max(TimeDelta::zero()),
            is_one_commit: regular.iter().all(|(.., commits)| *commits == 1),
        }
    }
}
