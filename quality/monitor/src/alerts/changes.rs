//! From a scan, and what was known before it, to the events that are news.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::replace;

use icegauge_common::anomalies::{Anomaly, Finding};
use icegauge_common::history::short_hash;
use icegauge_common::report::{Report, RuleReport, Severity, Status};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::event::Event;
use crate::Turnover;
use crate::project::Listing;

/// Only the latest periods are judged, so older findings do not come back.
const MOST_FINDINGS: usize = 500;

#[derive(Clone, Debug, Default)]
pub(crate) struct Limits {
    pub min_score: Option<f64>,
    pub max_drop: Option<f64>,
    /// Whether rules of severity `warn` are left out.
    pub errors_only: bool,
}

/// What is known of a table besides its scan.
#[derive(Clone, Copy)]
pub(super) struct Expected {
    pub has_rules: bool,
    /// Whether it had rows once, and is not allowed to be empty.
    pub has_rows: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Known {
    scan_failed: bool,
    is_empty: bool,
    /// Those that fail or cannot run.
    rules: BTreeMap<String, Status>,
    score: Option<f64>,
    is_low: bool,
    /// The score before a drop that has not been made good.
    dropped_from: Option<f64>,
    /// Hashes of the anomalies that were told, oldest first.
    #[serde(default)]
    findings: VecDeque<String>,
    /// Of a pattern.
    #[serde(default)]
    tables: Option<BTreeSet<String>>,
}

impl Known {
    /// What a scan did not judge stays as it was known: a failed scan or `no_data` is no recovery.
    pub fn update(&mut self, report: Option<&Report>, limits: &Limits, expected: Expected) -> Vec<Event> {
        let mut events =
            Vec::from_iter(flip(&mut self.scan_failed, report.is_none(), Event::ScanFailed, Event::ScanRecovered));
        let Some(report) = report else { return events };
        let is_empty = report.rows == 0 && (self.is_empty || expected.has_rows || report.reason.is_some());
        events.extend(flip(&mut self.is_empty, is_empty, Event::TableEmpty, Event::TableFilled));
        let before = std::mem::take(&mut self.rules);
        let is_told = |rule: &&RuleReport| {
            (expected.has_rules || rule.check == "anomaly") && (rule.severity == Severity::Error || !limits.errors_only)
        };
        for rule in report.rules.iter().filter(is_told) {
            let was = before.get(&rule.name).copied().unwrap_or(Status::Passed);
            let now = if rule.status == Status::NoData && was == Status::Failed { was } else { rule.status };
            let is_bad = |status| matches!(status, Status::Failed | Status::Error);
            if is_bad(now) {
                self.rules.insert(rule.name.clone(), now);
            }
            let anomalies = rule.anomalies.as_ref().map_or(&[][..], |found| &found.anomalies);
            if rule.status == Status::Failed && !anomalies.is_empty() {
                events.extend(anomalies.iter().filter(|it| self.is_new(it)).map(|it| Event::anomaly(rule, it)));
            } else if now != was && (is_bad(now) || is_bad(was)) {
                events.push(Event::of_rule(rule));
            }
        }
        if let Some(score) = report.score {
            events.extend(self.rescore(score, limits));
        }
        events
    }

    /// Late rows may make another of an incident's figures its strongest, so its evidence is remembered too.
    fn is_new(&mut self, anomaly: &Anomaly) -> bool {
        let key = |finding: &Finding| short_hash(&(&anomaly.period, &finding.column, json!(finding.metric).as_str()));
        if self.findings.contains(&key(&anomaly.finding)) {
            return false;
        }
        self.findings.extend(anomaly.evidence.iter().chain([&anomaly.finding]).map(key));
        self.findings.drain(..self.findings.len().saturating_sub(MOST_FINDINGS));
        true
    }

    /// A new table is nothing wrong, so a webhook for errors does not hear of it.
    pub fn relist(
        &mut self,
        listing: &Listing,
        limits: &Limits,
        turnover: impl Fn(&mut Option<BTreeSet<String>>) -> Turnover,
    ) -> Vec<Event> {
        let has_failed = listing.fault.is_some();
        let mut events =
            Vec::from_iter(flip(&mut self.scan_failed, has_failed, Event::ListingFailed, Event::ListingRecovered));
        let Turnover { added, vanished } = turnover(&mut self.tables);
        events.extend(vanished.into_iter().map(|table| Event::TableVanished { table }));
        events.extend(added.into_iter().filter(|_| !limits.errors_only).map(|table| Event::TableAdded { table }));
        events
    }

    fn rescore(&mut self, score: f64, limits: &Limits) -> impl Iterator<Item = Event> + use<> {
        let limit = limits.min_score.unwrap_or(0.0);
        let low = flip(
            &mut self.is_low,
            score < limit,
            Event::ScoreLow { score, limit },
            Event::ScoreRecovered { score, limit },
        );
        let fell_from = |from: &f64| limits.max_drop.is_some_and(|step| from - score > step + 1e-12);
        let dropped = match self.score.replace(score).filter(fell_from) {
            Some(from) => {
                self.dropped_from = Some(self.dropped_from.map_or(from, |first| first.max(from)));
                Some(Event::ScoreDropped { score, from })
            }
            None => self.dropped_from.take_if(|from| !fell_from(from)).map(|from| Event::DropRecovered { score, from }),
        };
        low.into_iter().chain(dropped)
    }
}

fn flip(known: &mut bool, now: bool, began: Event, ended: Event) -> Option<Event> {
    (replace(known, now) != now).then_some(if now { began } else { ended })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The events of each scan in turn.
    fn news(limits: &Limits, reports: impl IntoIterator<Item = Option<Report>>) -> Vec<String> {
        let mut known = Known::default();
        let name = |event: &Event| json!(event)["event"].as_str().unwrap().to_owned();
        let mut events = |report: Option<Report>| {
            known.update(report.as_ref(), limits, Expected { has_rules: true, has_rows: false })
        };
        reports.into_iter().map(|report| events(report).iter().map(name).collect::<Vec<_>>().join(" ")).collect()
    }

    #[test]
    fn a_rule_is_told_of_once_for_each_change() {
        use Status::{Error, Failed, NoData, Passed};
        let report =
            |status| Report { rules: vec![RuleReport { status, ..RuleReport::default() }], ..Report::default() };
        let scans = [Some(NoData), Some(Failed), Some(Failed), None, None, Some(NoData), Some(Error), Some(Passed)];
        let expected = ["", "rule_failed", "", "scan_failed", "", "scan_recovered", "rule_error", "rule_recovered"];
        assert_eq!(news(&Limits::default(), scans.map(|status| status.map(report))), expected);
    }

    #[test]
    fn each_anomaly_is_told_of_once_even_while_its_rule_keeps_failing() {
        let finding = |column: &str| Finding { column: Some(column.into()), ..Finding::default() };
        let report = |(period, column): (&str, &str)| {
            let anomaly = Anomaly {
                period: period.into(),
                finding: finding(column),
                evidence: vec![finding("b")],
                ..Anomaly::default()
            };
            let anomalies = icegauge_common::anomalies::Anomalies { anomalies: vec![anomaly], ..Default::default() };
            let rule = RuleReport { status: Status::Failed, anomalies: Some(anomalies), ..RuleReport::default() };
            Some(Report { rules: vec![rule], ..Report::default() })
        };
        let scans = [("1", "a"), ("1", "a"), ("1", "b"), ("1", "c"), ("2", "a")].map(report);
        assert_eq!(news(&Limits::default(), scans), ["anomaly", "", "", "anomaly", "anomaly"]);
    }

    #[test]
    fn a_score_is_told_of_when_it_crosses_or_falls() {
        let limits = Limits { min_score: Some(90.0), max_drop: Some(5.0), errors_only: false };
        let scans = [100.0, 95.0, 89.0, 88.0, 70.0, 80.0, 90.0, 99.0]
            .map(|score| Some(Report { score: Some(score), ..Report::default() }));
        let expected =
            ["", "", "score_low score_dropped", "", "score_dropped", "", "score_recovered drop_recovered", ""];
        assert_eq!(news(&limits, scans), expected);
    }
}
