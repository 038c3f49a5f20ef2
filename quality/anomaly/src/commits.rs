//! What a table's commits say: whether the next load is late, and how the schema has changed.

use chrono::{DateTime, Datelike, TimeDelta, Utc};
use icegauge_common::anomalies::{Anomalies, Anomaly, Band, Finding, Metric, Point};
use icegauge_common::schema::{Column, Schema};
use itertools::Itertools;

use crate::Table;
use crate::detect::{LEAST_HISTORY, median};
use crate::spec::{HOUR, WEEK};
use crate::timeline::commit_label;
use crate::watch::DRAWN;

/// How many of the last gaps between loads are learnt from, at most, and how far back.
const GAPS: usize = 2000;
const GAPS_SINCE: i64 = 9 * WEEK;
/// No load is late sooner than this.
const LEAST_WAIT: f64 = (HOUR / 4) as f64;
/// For how long a change of schema that no commit has followed is reported.
const SCHEMA_NEWS: TimeDelta = TimeDelta::days(7);

#[derive(Clone, Debug, Default)]
pub struct Commit {
    pub id: i64,
    pub sequence_number: i64,
    pub time: DateTime<Utc>,
    /// Whether it brought rows, or was an append that should have. A compaction or a delete is no load.
    pub is_load: bool,
    /// Whether it removed or rewrote rows, so that those of earlier loads can no longer be counted.
    pub rewrites: bool,
    /// The rows that its writer says it added.
    pub claimed_rows: Option<u64>,
    /// Whether the states have its rows as it wrote them, whatever has become of them.
    pub is_recounted: bool,
    /// How its schema differs from its parent's.
    pub schema_changes: Vec<String>,
}

impl Table<'_> {
    pub(crate) fn loads(&self) -> impl DoubleEndedIterator<Item = &Commit> {
        self.commits.iter().filter(|commit| commit.is_load)
    }

    /// A change is news until `last` loads have followed it, and for as long as `last` periods take.
    pub(crate) fn add_schema_changes(&self, found: &mut Anomalies) {
        let length = self.periodic.every().map_or(0, |every| every.seconds() * self.last as i64);
        let (mut loads, mut changes) = (0, Vec::new());
        for commit in self.commits.iter().rev() {
            let until = commit.time + TimeDelta::seconds(length);
            let is_newest = loads < self.last && (length == 0 || self.now < until + SCHEMA_NEWS);
            if !commit.schema_changes.is_empty() && (is_newest || self.now < until) {
                let until = if is_newest { until + SCHEMA_NEWS } else { until };
                changes.push((&commit.schema_changes, commit.time, Some(commit.id), (length > 0).then_some(until)));
            }
            loads += usize::from(commit.is_load);
        }
        changes.reverse();
        let (pending, time) = (&self.uncommitted_changes, &self.updated_at);
        if !pending.is_empty() && self.now < *time + SCHEMA_NEWS {
            changes.push((pending, *time, None, Some(*time + SCHEMA_NEWS)));
        }
        for (changes, time, commit, until) in changes {
            let more = if changes.len() > 8 { format!(", and {} more", changes.len() - 8) } else { String::new() };
            let summary = format!("The schema changed: {}{more}.", changes.iter().take(8).join(", "));
            let every = self.periodic.every();
            let period = every.and_then(|every| Some(every.label(every.period_of(time.timestamp())?)));
            let anomaly = Anomaly {
                period: period.unwrap_or_else(|| commit_label(time)),
                finding: Finding {
                    metric: Metric::Schema,
                    observed: changes.len() as f64,
                    summary,
                    ..Finding::default()
                },
                snapshot_id: commit.map(|id| id.to_string()),
                ..Anomaly::default()
            };
            let at = found.anomalies.partition_point(|other| other.period < anomaly.period);
            found.anomalies.insert(at, anomaly);
            found.holds_until = found.holds_until.into_iter().chain(until).min();
        }
    }

    pub(crate) fn add_lateness(&self, found: &mut Anomalies) {
        let times = self.loads().map(|load| load.time).collect_vec();
        let Some((wait, last)) = longest_wait(&times).zip(self.loads().next_back()).filter(|_| self.is_live) else {
            return;
        };
        let (waited, expected) =
            ((self.now - last.time).as_seconds_f64().round(), Band { low: 0.0, high: wait.round() });
        if waited <= expected.high {
            let late_at = last.time + TimeDelta::seconds(expected.high as i64 + 1);
            found.holds_until = found.holds_until.into_iter().chain([late_at]).min();
            return;
        }
        let [spelled, longest] = [waited, wait].map(|seconds| Metric::Lateness.spell(seconds));
        let summary = format!("The next load is late: the last was {spelled} ago, and up to {longest} is usual.");
        let finding = Finding { metric: Metric::Lateness, observed: waited, expected, summary, ..Finding::default() };
        let gap = |(start, end): (&DateTime<Utc>, &DateTime<Utc>)| Point {
            period: commit_label(*start),
            observed: (*end - start).as_seconds_f64().round(),
            expected: (*start == last.time).then_some(expected),
        };
        let drawn = times[times.len().saturating_sub(DRAWN)..].iter().chain([&self.now]);
        let late = Anomaly {
            period: commit_label(last.time),
            finding,
            snapshot_id: Some(last.id.to_string()),
            series: drawn.tuple_windows().map(gap).collect(),
            ..Anomaly::default()
        };
        // A period that it leaves empty is the same incident.
        let is_left_empty = |anomaly: &&mut Anomaly| {
            let mut since = anomaly.series.iter().skip_while(|point| point.period != anomaly.period);
            self.periodic.time().is_some()
                && anomaly.finding.metric == Metric::Rows
                && since.all(|it| it.observed == 0.0)
        };
        match found.anomalies.iter_mut().rfind(is_left_empty) {
            Some(empty) => {
                empty.evidence.insert(0, late.finding);
                empty.evidence_count += 1;
            }
            None => found.anomalies.push(late),
        }
    }
}

/// The longest that a load may take to follow the last of these, in seconds, if they have a rhythm.
fn longest_wait(loads: &[DateTime<Utc>]) -> Option<f64> {
    let last = *loads.last()?;
    let is_recent = |(age, time): &(usize, &DateTime<Utc>)| {
        *age <= LEAST_HISTORY || *age <= GAPS && last - **time <= TimeDelta::seconds(GAPS_SINCE)
    };
    let recent: Vec<DateTime<Utc>> =
        loads.iter().rev().enumerate().take_while(is_recent).map(|(_, time)| *time).collect();
    let gap = |(end, start): (&DateTime<Utc>, &DateTime<Utc>)| (*start, (*end - start).as_seconds_f64());
    let gaps: Vec<(DateTime<Utc>, f64)> =
        recent.iter().tuple_windows().map(gap).filter(|(_, gap)| *gap > 0.0).collect();
    if gaps.len() < LEAST_HISTORY - 1 {
        return None;
    }
    let mut all: Vec<f64> = gaps.iter().map(|(_, gap)| *gap).collect();
    let (span, usual) = (all.iter().sum::<f64>(), median(&mut all)?);
    let spread = median(&mut all.iter().map(|gap| (gap - usual).abs()).collect::<Vec<_>>())?;
    // A weekend follows a Friday alone.
    let on_weekday = gaps.iter().filter(|(start, _)| start.weekday() == last.weekday());
    let days = on_weekday.clone().map(|(start, _)| start.date_naive()).dedup().count();
    let mut alike = if days >= 3 { on_weekday.map(|(_, gap)| *gap).sorted_by(f64::total_cmp).collect() } else { all };
    // One outage among many weeks is not the rhythm.
    if days >= 5 {
        alike.pop();
    }
    let longest = *alike.last()?;
    let wait = (longest + (longest.min(86_400.0).max(usual) / 4.0).max(8.0 * spread)).max(LEAST_WAIT);
    // A burst of commits, as in a backfill, is no rhythm.
    (span >= 3.0 * wait).then_some(wait)
}

/// In words, such as `email was dropped`. What lies below a field that came or went is not listed.
pub fn schema_changes(before: &Schema, after: &Schema) -> Vec<String> {
    let [before, after] = [before, after].map(Schema::columns);
    let [old, new] = [&before, &after]
        .map(|columns| columns.iter().map(|column| (column.field().id, column)).collect::<foldhash::HashMap<_, _>>());
    let parent = |column: &Column| column.0.iter().rev().nth(1).map(|field| field.id);
    let mut changes = Vec::new();
    for column in before.iter().filter(|column| !new.contains_key(&column.field().id)) {
        if parent(column).is_none_or(|id| new.contains_key(&id)) {
            changes.push(format!("{} was dropped", column.name()));
        }
    }
    for column in &after {
        let (name, field) = (column.name(), column.field());
        let Some(former) = old.get(&field.id) else {
            if parent(column).is_none_or(|id| old.contains_key(&id)) {
                changes.push(format!("{name} ({}) was added", field.ty));
            }
            continue;
        };
        if former.field().name != field.name {
            changes.push(format!("{} was renamed to {name}", former.name()));
        }
        if former.ty().children().is_empty() && *former.ty() != field.ty {
            changes.push(format!("{name} went from {} to {}", former.ty(), field.ty));
        }
        if former.field().required != field.required {
            changes.push(format!("{name} became {}", if field.required { "required" } else { "optional" }));
        }
    }
    changes
}
