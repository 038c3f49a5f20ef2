//! How a table, a product or a domain stands: its verdict, its score and its trend.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use icegauge_common::report::{Status, mean_score};
use icegauge_common::words;
use itertools::Itertools;
use serde::{Serialize, Serializer};

use super::Problem;
use super::problems::Kind;
use crate::Run;
use crate::html::chart::{Sample, Trend, samples};
use crate::view::label;

pub const RUNS_IN_A_TREND: usize = 20;

/// One series of a table. One that belongs to several products is given once for each.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub name: String,
    /// Of its runs, if it has any.
    pub href: Option<String>,
    /// What tells it from the table's other series.
    pub series: Option<String>,
    pub product: Option<String>,
    /// Its product's domain.
    pub domain: Option<String>,
    /// Its latest runs, oldest first.
    pub runs: Vec<Run>,
    /// Those of its latest run.
    pub problems: Vec<Problem>,
    /// Whether its latest run is one that the visitor may not see. It then has no `runs`.
    pub is_withheld: bool,
}

/// Worst first. What is not known comes before what has passed, so a group passes only if all of it does.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Standing {
    Error,
    Failed,
    Withheld,
    /// Of a group that has passed as far as it was scanned.
    Incomplete,
    #[default]
    #[serde(rename = "not scanned")]
    NotScanned,
    Passed,
}

/// A product's or a domain's tables that are missing from its score, each known by its name.
#[derive(Clone, Default)]
pub(super) struct Gaps {
    unfinished: BTreeSet<String>,
    withheld: BTreeSet<String>,
    not_scanned: BTreeSet<String>,
}

#[derive(Default, Serialize)]
pub(super) struct Line<'a> {
    pub name: String,
    pub href: Option<String>,
    /// A table's product, domain and series, or a product's domain.
    pub within: Vec<String>,
    pub standing: Standing,
    pub score: Option<f64>,
    /// How many members a group has.
    size: usize,
    gaps: Gaps,
    pub rows: Option<u64>,
    pub scanned: Option<String>,
    error: Option<String>,
    #[serde(skip)]
    pub problems: &'a [Problem],
    /// A group has none.
    #[serde(skip)]
    pub runs: &'a [Run],
    /// Its score in the latest run, the one before, and so on.
    #[serde(skip)]
    past: Vec<Option<f64>>,
}

impl Gaps {
    pub fn of<'a>(lines: impl IntoIterator<Item = &'a Line<'a>>) -> Self {
        let mut all = Self::default();
        for Line { gaps, .. } in lines {
            all.unfinished.extend(gaps.unfinished.clone());
            all.withheld.extend(gaps.withheld.clone());
            all.not_scanned.extend(gaps.not_scanned.clone());
        }
        all
    }

    /// Without those that could not be scanned, which count as failing.
    pub fn of_unknown_tables(self) -> Self {
        Self { unfinished: BTreeSet::new(), ..self }
    }
}

/// As phrases, such as `2 tables not scanned`.
impl Serialize for Gaps {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let kinds = [
            (&self.unfinished, "could not be scanned"),
            (&self.withheld, "withheld"),
            (&self.not_scanned, "not scanned"),
        ];
        let kinds = kinds.into_iter().filter(|(tables, _)| !tables.is_empty());
        serializer
            .collect_seq(kinds.map(|(tables, why)| format!("{} {why}", words::counted(tables.len() as u64, "table"))))
    }
}

impl<'a> Line<'a> {
    pub fn table(table: &'a Table) -> Self {
        let runs = &table.runs[table.runs.len().saturating_sub(RUNS_IN_A_TREND)..];
        let last = runs.last();
        let standing = match last.map(|run| run.status) {
            _ if table.is_withheld => Standing::Withheld,
            None => Standing::NotScanned,
            Some(Status::Error) => Standing::Error,
            Some(Status::Failed) => Standing::Failed,
            Some(Status::Passed | Status::NoData) => Standing::Passed,
        };
        let only_if = |applies: bool| applies.then(|| table.name.clone()).into_iter().collect();
        Self {
            name: table.name.clone(),
            href: table.href.clone(),
            within: table.domain.iter().chain(&table.product).chain(&table.series).cloned().collect(),
            standing,
            score: last.and_then(|run| run.score),
            size: 1,
            gaps: Gaps {
                unfinished: only_if(last.is_some_and(|run| run.rows.is_none())),
                withheld: only_if(standing == Standing::Withheld),
                not_scanned: only_if(standing == Standing::NotScanned),
            },
            rows: last.and_then(|run| run.rows),
            scanned: last.map(|run| words::time(run.time)),
            problems: &table.problems,
            runs,
            error: last.and_then(|run| run.error.clone()),
            past: runs.iter().rev().map(|run| run.score).collect(),
        }
    }

    /// One line for a table that is in two products.
    pub fn also_in(self, other: Self) -> Self {
        Self { within: self.within.into_iter().chain(other.within).unique().collect(), ..self }
    }

    /// It scores the mean of its members. They are scanned at different times, so its trend lines their runs up
    /// from the latest backwards, and a member with fewer runs keeps its first score.
    pub fn group(name: &str, href: String, within: Option<&String>, members: &[&Self]) -> Self {
        let gaps = Gaps::of(members.iter().copied());
        // The mean of the rest would pass for a score that this visitor may not know.
        let longest = members.iter().map(|member| member.past.len()).max().filter(|_| gaps.withheld.is_empty());
        let mean = |ago| mean_score(members.iter().map(|it| it.past.get(ago).or(it.past.last()).copied().flatten()));
        let past = (0..longest.unwrap_or(0)).map(mean).collect_vec();
        let standing = match members.iter().map(|member| member.standing).minmax().into_option() {
            Some((Standing::NotScanned, Standing::Passed)) => Standing::Incomplete,
            ends => ends.map(|(worst, _)| worst).unwrap_or_default(),
        };
        Self {
            name: name.to_owned(),
            href: Some(href),
            within: within.into_iter().cloned().collect(),
            standing,
            score: past.first().copied().flatten(),
            size: members.len(),
            gaps,
            past,
            ..Self::default()
        }
    }

    pub fn trend(&self) -> Option<Trend> {
        if !self.runs.is_empty() {
            return Trend::of_scores(&samples(self.runs, |run| run.score));
        }
        let sample = |(ago, score): (usize, &Option<f64>)| {
            let when = if ago == 0 { "now".into() } else { format!("{} ago", words::counted(ago as u64, "run")) };
            Some(Sample { when, value: (*score)?, failed: false })
        };
        Trend::of_scores(&self.past.iter().enumerate().rev().filter_map(sample).collect_vec())
    }

    pub fn has_anomalies(&self) -> bool {
        self.problems.iter().any(|problem| problem.kind == Kind::Anomaly)
    }

    /// All that a search looks in.
    pub fn text(&self) -> String {
        let problems = self.problems.iter().map(Problem::text);
        let own = [&self.name].into_iter().chain(&self.within).chain(&self.error).cloned();
        own.chain([label(self.standing)]).chain(problems).join("\n")
    }

    /// Anomalies are news, and a low score may be none, so they count first.
    pub fn worse(&self, other: &Self) -> Ordering {
        let verdict = |line: &Self| (line.standing, !line.has_anomalies());
        let score = |line: &Self| line.score.unwrap_or(f64::INFINITY);
        verdict(self)
            .cmp(&verdict(other))
            .then(score(self).total_cmp(&score(other)))
            .then(self.problems.is_empty().cmp(&other.problems.is_empty()))
            .then((&self.name, &self.href).cmp(&(&other.name, &other.href)))
    }
}
