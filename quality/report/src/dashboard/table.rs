//! A table's page: its anomalies, its runs, its commits and its columns.

use icegauge_common::anomalies::Anomalies;
use icegauge_common::commits::Commit;
use icegauge_common::report::{Report, Scope};
use icegauge_common::{Result, words};
use itertools::Itertools;
use minijinja::{Value, context};

use super::{Columns, Frame, Problem, problems};
use crate::html::chart::Trend;
use crate::templates::page;
use crate::view::{Outcome, Values, label, scope_facts};
use crate::{Run, anomalies};

/// The runs of a table, or of one of its series.
#[derive(Clone, Debug, Default)]
pub struct Runs {
    pub title: String,
    /// Of all the table's runs, where these are only some.
    pub table_href: Option<String>,
    /// Only then do they make a trend.
    pub is_one_series: bool,
    /// Oldest first.
    pub runs: Vec<StoredRun>,
    /// Newest first.
    pub commits: Vec<Commit>,
    pub past: Past,
    /// A column's page is here, followed by its field id.
    pub columns_href: String,
}

#[derive(Clone, Debug, Default)]
pub struct StoredRun {
    pub run: Run,
    pub problems: Vec<Problem>,
    /// Of its report. A run that has none is withheld, and only its time is shown.
    pub href: Option<String>,
    /// See [`series_label`].
    pub series: Option<String>,
    pub snapshot_id: Option<String>,
}

/// What the latest reports of one series hold beyond their summaries.
#[derive(Clone, Debug, Default)]
pub struct Past {
    pub columns: Columns,
    /// By the name of the rule that looks for them.
    anomalies: Vec<(String, Anomalies)>,
}

impl Past {
    /// Reports must come oldest first. Late rows change a period, so its latest verdict stands.
    pub fn add(&mut self, report: Report) {
        if report.unfinished {
            return;
        }
        self.columns.add(&report);
        let earlier = std::mem::take(&mut self.anomalies);
        for rule in report.rules {
            let Some(mut found) = rule.anomalies else { continue };
            let before = earlier.iter().filter(|(name, _)| *name == rule.name).flat_map(|(_, it)| &it.anomalies);
            let is_judged_again = |period: &String| {
                found.judged.contains(period) || found.anomalies.iter().any(|anomaly| anomaly.period == *period)
            };
            let standing = before.filter(|anomaly| !is_judged_again(&anomaly.period)).cloned().collect_vec();
            found.anomalies.splice(..0, standing);
            self.anomalies.push((rule.name, found));
        }
    }
}

/// What tells a series from its table's others: the name of its rules, and its scope.
pub fn series_label(rules: Option<String>, scope: &Scope) -> Option<String> {
    let columns = (!scope.columns.is_empty()).then(|| words::counted(scope.columns.len() as u64, "column"));
    let facts = rules.into_iter().chain(scope_facts(scope, Values::Shown)).chain(columns);
    Some(facts.filter(|fact| !fact.is_empty()).join(", ")).filter(|label| !label.is_empty())
}

pub fn runs(table: &Runs, frame: &Frame) -> Result<String> {
    let Runs { title, table_href, is_one_series, runs, commits, past, columns_href } = table;
    let trend = runs.iter().filter(|it| *is_one_series && it.href.is_some()).map(|it| it.run.clone()).collect_vec();
    let watch = |(name, found): &(String, Anomalies)| {
        let (findings, series) = (anomalies::section(found)?, anomalies::series(found)?);
        Ok(context! { name, findings, series, count => found.anomalies.len(), has_series => !found.series.is_empty() })
    };
    let view = context! {
        title,
        table_href,
        trends => Trend::of_runs(&trend),
        watches => past.anomalies.iter().map(watch).collect::<Result<Vec<_>>>()?,
        runs => runs.iter().rev().map(StoredRun::row).collect_vec(),
        commits => commits.iter().map(|commit| commit_row(commit, runs)).collect_vec(),
        columns => past.columns.rows(columns_href),
        profiled => past.columns.time().map(words::time),
    };
    page("dashboard/table.html", view, Some(frame))
}

impl StoredRun {
    fn row(&self) -> Value {
        let Self { run, problems, href, series, snapshot_id } = self;
        context! {
            href, snapshot_id, series, outcome => self.outcome(), time => words::time(run.time),
            at => run.time.timestamp_millis(), score => run.score, rows => run.rows, error => run.error,
            problems => problems::listed(problems, |_| false),
        }
    }

    fn outcome(&self) -> String {
        if self.href.is_some() { label(Outcome::from(self.run.status)) } else { "withheld".into() }
    }
}

/// With the latest run of its snapshot.
pub(super) fn commit_row(commit: &Commit, runs: &[StoredRun]) -> Value {
    let run = runs.iter().rfind(|run| run.snapshot_id.as_ref() == Some(&commit.snapshot_id));
    context! {
        time => words::time(commit.committed_at),
        run => run.map(|run| context! { outcome => run.outcome(), href => run.href }),
        ..Value::from_serialize(commit)
    }
}
