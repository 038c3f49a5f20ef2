//! All of a table's series, and its commits, to its anomalies.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use chrono::{DateTime, Utc};
use icegauge_common::anomalies::{Anomalies, Anomaly, Finding, Metric, Point, Series};
use icegauge_common::schema::Type;
use icegauge_common::words;
use itertools::Itertools;
use serde_json::{Map, Value as Json};

use crate::detect::{Detector, Judged, LEAST_HISTORY, Outcome, Strictness};
use crate::figures::{self, Figure};
use crate::incidents::{self, BARELY, Signal};
use crate::timeline::Timeline;
use crate::{Commit, Periodic, Periods, categories};

/// The chance of a false alarm in a period that is allowed for the row count, and for all the columns together.
const ROWS_CHANCE: f64 = 0.002;
const COLUMNS_CHANCE: f64 = 0.003;
/// About how many of a column's figures vary.
const FIGURES_PER_COLUMN: f64 = 8.0;
/// How many periods a series shows up to its last, and how many an anomaly's shows after it.
pub(crate) const DRAWN: usize = 30;
const DRAWN_AFTER: usize = 7;

pub struct Table<'a> {
    pub periodic: &'a Periodic,
    /// How many periods are judged.
    pub last: usize,
    pub now: DateTime<Utc>,
    /// Whether it is read as it is now, and not as it once was.
    pub is_live: bool,
    /// Whether only some rows are read.
    pub is_filtered: bool,
    /// Whether none of them is left.
    pub is_empty: bool,
    /// Oldest first.
    pub commits: Vec<Commit>,
    /// How the schema has changed since the last commit.
    pub uncommitted_changes: Vec<String>,
    /// When its metadata, or the newest of its plain files, was written.
    pub updated_at: DateTime<Utc>,
    pub rows: &'a Periods,
    pub columns: Vec<WatchedColumn<'a>>,
}

pub struct WatchedColumn<'a> {
    pub name: String,
    pub ty: &'a Type,
    pub counts_only: bool,
    pub periods: &'a Periods,
}

/// What the series say of the periods that are judged, by the period's index.
struct Survey<'a> {
    timeline: &'a Timeline,
    signals: BTreeMap<usize, Vec<Signal>>,
    /// The columns, or the row count, that are outside a band as they were in the period before.
    continued: BTreeSet<(usize, Option<String>)>,
    series: Vec<Series>,
    /// The first period of a silence that lasts, if it is not among those that are judged.
    silent_since: Option<usize>,
}

pub fn watch(table: &Table) -> Anomalies {
    let every = table.periodic.every();
    let timeline = match every {
        Some(every) => Timeline::by_time(table, table.rows, every),
        None => Timeline::by_commit(table, table.rows),
    };
    let mut survey = Survey {
        timeline: &timeline,
        signals: BTreeMap::new(),
        continued: BTreeSet::new(),
        series: Vec::new(),
        silent_since: None,
    };
    let judged = survey.figure(None, &Figure::of_rows(&timeline), Strictness::new(ROWS_CHANCE));
    let strictness = Strictness::new(COLUMNS_CHANCE / (FIGURES_PER_COLUMN * table.columns.len().max(1) as f64));
    let mut young = Vec::new();
    for column in &table.columns {
        let cells = timeline.cells(column.periods);
        let figures = figures::of_column(&timeline, &cells, column.ty, column.counts_only);
        let judged = figures.iter().map(|figure| survey.figure(Some(&column.name), figure, strictness)).collect_vec();
        if judged.iter().all(Vec::is_empty) {
            young.push(column.name.as_str());
        }
    }

    let mut found = Anomalies {
        time: table.periodic.time().map(|column| column.column().name()),
        every: every.map_or_else(|| "commit".into(), |every| every.to_string()),
        judged: judged.iter().map(|at| timeline.slots[*at].label.clone()).collect(),
        anomalies: survey.anomalies(table),
        notes: timeline.notes.clone(),
        holds_until: timeline.next_due,
        series: std::mem::take(&mut survey.series),
    };
    let has_rows = judged.iter().any(|at| timeline.slots[*at].rows != Some(0));
    if judged.is_empty() {
        let noun = if every.is_some() { "complete period" } else { "load" };
        let had = words::counted(timeline.slots.iter().filter(|slot| slot.rows.is_some()).count() as u64, noun);
        found.notes.insert(0, format!("too little history: it has {had}, and needs {}", LEAST_HISTORY + 1));
    } else if !young.is_empty() && has_rows {
        let more = if young.len() > 5 { format!(" and {} more", young.len() - 5) } else { String::new() };
        let cause = if every.is_some() { "" } else { "; a load counts only while its snapshot is kept" };
        found.notes.push(format!("too little history to judge {}{more}{cause}", young.iter().take(5).join(", ")));
    }
    found.notes.extend(survey.ongoing());
    table.add_schema_changes(&mut found);
    table.add_lateness(&mut found);
    found.holds_until = found.holds_until.filter(|_| table.is_live);
    found
}

impl Survey<'_> {
    /// Returns the periods in which it was judged.
    fn figure(&mut self, column: Option<&String>, figure: &Figure, strictness: Strictness) -> Vec<usize> {
        let Timeline { slots, seasons, first_judged, .. } = self.timeline;
        let Figure { metric, scale, side, samples, .. } = figure;
        let is_shown = matches!(metric, Metric::Rows | Metric::NullShare | Metric::Mean | Metric::Distinct);
        let shown = if is_shown { slots.len().saturating_sub(DRAWN)..slots.len() } else { 0..0 };
        let is_constant = samples.iter().map(|sample| sample.value).all_equal();
        let has_history = samples.iter().skip(LEAST_HISTORY).map(|sample| sample.at).filter(|at| at >= first_judged);
        if is_constant && column.is_some() {
            // A flat line is drawn without a band.
            self.show(column, figure, &vec![Judged::default(); samples.len()], shown);
            return has_history.collect();
        }
        let seasons = if figure.has_seasons { &seasons[..] } else { &[] };
        let detector = Detector { scale: *scale, side: *side, strictness, least_history: LEAST_HISTORY, seasons };
        let mut judged = detector.judge(samples, shown.clone());
        self.show(column, figure, &judged, shown);
        if *metric == Metric::Rows {
            self.silent_since = self.report_silence(figure, &mut judged);
        }

        let of_interest = || samples.iter().zip(&judged).filter(|(sample, _)| sample.at >= *first_judged);
        let is_reported = |judged: &Judged| matches!(judged.outcome, Outcome::Reported { .. });
        let first_reported = of_interest().find(|(_, judged)| is_reported(judged)).map(|(sample, _)| sample.at);
        let drawn = first_reported.map(|at| detector.judge(samples, at.saturating_sub(DRAWN)..slots.len()));
        for (sample, judged) in of_interest() {
            match (judged.outcome, judged.band) {
                (Outcome::Reported { strength, is_novel }, Some(expected)) => {
                    let example = figure.examples.iter().find(|(at, _)| *at == sample.at).map(|(_, example)| example);
                    let mut finding = Finding {
                        column: column.cloned(),
                        metric: *metric,
                        value: figure.value.as_ref().or(example).cloned(),
                        observed: sample.value,
                        expected,
                        summary: String::new(),
                    };
                    finding.summary = finding.sentence();
                    let around = (sample.at + 1).saturating_sub(DRAWN)..sample.at + 1 + DRAWN_AFTER;
                    let mut series = self.points(figure, drawn.as_deref().unwrap_or_default(), around);
                    let own = series.iter_mut().find(|point| point.period == slots[sample.at].label);
                    own.into_iter().for_each(|point| point.expected = Some(expected));
                    self.signals.entry(sample.at).or_default().push(Signal { finding, strength, is_novel, series });
                }
                (Outcome::Continued, _) => drop(self.continued.insert((sample.at, column.cloned()))),
                _ => {}
            }
        }
        of_interest().filter(|(_, judged)| judged.outcome != Outcome::Unjudged).map(|(sample, _)| sample.at).collect()
    }

    /// A table that has stopped getting rows never becomes normal. If the silence began before the periods that are
    /// judged, the last of them is reported for it, and this returns the first.
    fn report_silence(&self, rows: &Figure, judged: &mut [Judged]) -> Option<usize> {
        let start = rows.samples.iter().rposition(|sample| sample.value > 0.0).map_or(0, |index| index + 1);
        let mut silent = rows.samples[start..].iter().zip(&judged[start..]);
        let first = silent.find(|(_, judged)| matches!(judged.outcome, Outcome::Reported { .. }));
        let (sample, first) = first.filter(|(sample, _)| sample.at < self.timeline.first_judged)?;
        judged[judged.len() - 1] = *first;
        Some(sample.at)
    }

    fn points(&self, figure: &Figure, judged: &[Judged], periods: Range<usize>) -> Vec<Point> {
        let within = figure.samples.iter().zip(judged).filter(|(sample, _)| periods.contains(&sample.at));
        let label = |at: usize| self.timeline.slots[at].label.clone();
        within.map(|(it, judged)| Point { period: label(it.at), observed: it.value, expected: judged.band }).collect()
    }

    /// A column that never has a null gets no series of them.
    fn show(&mut self, column: Option<&String>, figure: &Figure, judged: &[Judged], periods: Range<usize>) {
        let points = self.points(figure, judged, periods);
        if points.iter().any(|point| point.observed != 0.0 || figure.metric != Metric::NullShare) {
            self.series.push(Series { column: column.cloned(), metric: figure.metric, points });
        }
    }

    fn anomalies(&mut self, table: &Table) -> Vec<Anomaly> {
        let mut anomalies = Vec::new();
        let signals = std::mem::take(&mut self.signals);
        let odd: BTreeSet<usize> = signals.keys().copied().collect();
        for (at, mut signals) in signals {
            // What barely leaves its band, beside a change that has been reported, has moved with that.
            let continues = |column: Option<String>| self.continued.contains(&(at, column));
            signals.retain(|it| {
                it.is_own_fault() || it.strength >= BARELY || !(continues(None) || continues(it.finding.column.clone()))
            });
            let slot = &self.timeline.slots[at];
            for mut anomaly in incidents::group(signals) {
                anomaly.period.clone_from(&slot.label);
                anomaly.rows = slot.rows;
                if let Some(since) = self.silent_since.filter(|_| anomaly.finding.metric == Metric::Rows) {
                    let since = &self.timeline.slots[since].label;
                    anomaly.finding.summary += &format!(" They have been missing since {since}.");
                    anomaly.since = Some(since.clone());
                }
                anomaly.snapshot_id = slot.commit.map(|id| id.to_string());
                if anomaly.finding.metric == Metric::Rows
                    && let Some(segment) = self.segment(table, at, &odd)
                {
                    anomaly.set_segment(segment);
                }
                anomalies.push(anomaly);
            }
        }
        anomalies
    }

    /// The category that carries a change in the row count, against the last usual period of the same season.
    fn segment(&self, table: &Table, at: usize, odd: &BTreeSet<usize>) -> Option<Map<String, Json>> {
        let Timeline { slots, seasons, .. } = self.timeline;
        let mut earlier = (0..at).rev().filter(|before| !odd.contains(before));
        let usual = earlier.clone().find(|before| seasons[*before].keys == seasons[at].keys).or(earlier.next())?;
        let carrier = |column: &WatchedColumn| {
            let [usual, odd] = [usual, at].map(|at| column.periods.cells.get(&slots[at].period)?.distinct.counts());
            let (value, excess) = categories::carrier(usual?, odd?, column.ty)?;
            Some((column.name.clone(), value, excess))
        };
        let columns = table.columns.iter().filter(|column| categories::has_them(column.ty) && !column.counts_only);
        let (name, value, _) = columns.filter_map(carrier).max_by(|a, b| a.2.total_cmp(&b.2))?;
        Some(Map::from_iter([(name, value)]))
    }

    fn ongoing(&self) -> Option<String> {
        let newest = self.continued.iter().filter(|(at, _)| at + 1 == self.timeline.slots.len());
        let names = newest.map(|(_, column)| column.as_deref().unwrap_or("the row count")).take(5).join(", ");
        (!names.is_empty()).then(|| format!("a change that began in an earlier period goes on, in {names}"))
    }
}
