//! Which of a table's series say how it stands. No scan speaks for another's rules.

use std::collections::HashMap;

use chrono::TimeDelta;
use icegauge_common::history::{ProjectEntry, RunSummary};
use icegauge_common::report::Status;
use icegauge_common::request::Request;
use icegauge_report::dashboard::RUNS_IN_A_TREND;

/// A series leaves the page once its table's other series have gone on without it for this long.
const ABANDONED_AFTER: TimeDelta = TimeDelta::days(30);

/// The latest runs of one series.
pub(crate) struct Series {
    pub last: RunSummary,
    /// Those that its trend has before that, newest first.
    pub earlier: Vec<RunSummary>,
    /// Whether any run finished. A rules file that was never read may be a slip of the keyboard.
    has_judged: bool,
}

/// The runs come oldest first. The series with the latest run comes first.
pub(crate) fn series_of(runs: Vec<RunSummary>) -> Vec<Series> {
    let mut all: Vec<Series> = Vec::new();
    for run in runs.into_iter().rev() {
        match all.iter_mut().find(|series| series.last.series.id == run.series.id) {
            None => all.push(Series { has_judged: !run.unfinished, last: run, earlier: Vec::new() }),
            Some(series) => {
                series.has_judged |= !run.unfinished;
                if series.earlier.len() + 1 < RUNS_IN_A_TREND {
                    series.earlier.push(run);
                }
            }
        }
    }
    all
}

/// A series, with the index of its table.
pub(crate) type Found<'a> = (usize, &'a Series);

/// The series of all tables, by whose they are.
#[derive(Default)]
pub(crate) struct Index<'a> {
    /// The latest of each. An entry has several if its scope has changed, or its table has moved.
    of_entries: HashMap<&'a ProjectEntry, Found<'a>>,
    by_hand: Vec<Found<'a>>,
}

impl<'a> Index<'a> {
    pub fn new(tables: &'a [Vec<Series>]) -> Self {
        let mut index = Self::default();
        for (table, series) in tables.iter().enumerate().flat_map(|(at, all)| all.iter().map(move |it| (at, it))) {
            let Some(entry) = &series.last.series.entry else {
                index.by_hand.push((table, series));
                continue;
            };
            let known = index.of_entries.entry(entry).or_insert((table, series));
            if known.1.last.started_at < series.last.started_at {
                *known = (table, series);
            }
        }
        index
    }

    /// Whether no later series of its entry has taken its place.
    pub fn is_current(&self, series: &Series) -> bool {
        let latest = series.last.series.entry.as_ref().and_then(|entry| self.of_entries.get(entry));
        latest.is_none_or(|(_, latest)| latest.last.id == series.last.id)
    }

    /// The series that says how the project's entry with this request stands.
    ///
    /// A scan by hand with the entry's rules file and scope stands in until the entry has a run of its own. After that
    /// it can only make the verdict worse.
    pub fn series_for(&self, request: &Request) -> Option<Found<'a>> {
        let time = |(_, series): &Found| series.last.started_at;
        let own = request.entry.as_ref().and_then(|entry| self.of_entries.get(entry)).copied();
        let scopes = [request.scope(), request.scope().with_filter_hidden()];
        let stands_in = |found: &Found| {
            let run = &found.1.last;
            let has_same_rules = match &run.series.rules {
                Some(rules) => Some(&rules.path) == request.rules_file.as_ref() && rules.object == request.object,
                None => run.default_rules == request.rules_file.is_none(),
            };
            own.is_none_or(|own| time(found) > time(&own))
                && has_same_rules
                && scopes.contains(&run.scope)
                && (own.is_some_and(|(table, _)| table == found.0) || run.is_of(&request.table, &request.base))
        };
        match (own, self.by_hand.iter().copied().filter(stands_in).max_by_key(time)) {
            (Some(own), Some(by_hand)) if rank(by_hand.1) > rank(own.1) => Some(by_hand),
            (own, by_hand) => own.or(by_hand),
        }
    }
}

fn rank(series: &Series) -> u8 {
    match series.last.status {
        Status::Passed | Status::NoData => 0,
        Status::Failed => 1,
        Status::Error => 2,
    }
}

/// Which of a table's other series get a line, beside those that the project lists. They are newest first.
///
/// The verdict comes from project entries, or else from rules files, or else from scans without rules. Any other series
/// is shown only while it has bad news that is later, and worse, than that verdict.
pub(crate) fn shown_beside<'a>(listed: &[&'a Series], mut others: Vec<&'a Series>) -> Vec<&'a Series> {
    others.retain(|other| listed.iter().all(|series| series.last.id != other.last.id));
    let standing = |series: &Series| match &series.last {
        run if run.series.entry.is_some() => 3,
        _ if !series.has_judged => 0,
        run if run.default_rules => 1,
        _ => 2,
    };
    let best = others.iter().map(|series| standing(series)).max().unwrap_or(0);
    let least = if listed.is_empty() { best } else { 3 };
    let (mut verdicts, rest): (Vec<_>, Vec<_>) = others.into_iter().partition(|series| standing(series) >= least);
    let newest = verdicts.iter().chain(listed).map(|series| series.last.started_at).max().unwrap_or_default();
    verdicts.retain(|series| series.last.series.entry.is_some() || newest - series.last.started_at < ABANDONED_AFTER);
    let worst = verdicts.iter().chain(listed).map(|series| rank(series)).max().unwrap_or(0);
    verdicts.extend(rest.into_iter().filter(|series| series.last.started_at > newest && rank(series) > worst));
    verdicts
}
