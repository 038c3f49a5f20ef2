//! What a pass over a project found, as text and as JSON.

use icegauge_common::history::RunSummary;
use icegauge_common::report::{Report, Status};
use icegauge_common::{Error, Result, words};
use icegauge_monitor::rollup::{Group, Rollup, Verdict};
use icegauge_monitor::{Project, Turnover};
use icegauge_report::inert;
use serde_json::json;

pub struct Scores {
    /// With the tables that its patterns matched.
    pub project: Project,
    /// One for each of its tables.
    pub outcomes: Vec<Result<Outcome>>,
    pub patterns: Vec<Matched>,
    /// Whether every outcome was stored, and every alert sent.
    pub is_whole: bool,
}

pub struct Outcome {
    pub run: RunSummary,
    /// Only if something of it is shown.
    pub report: Option<Box<Report>>,
    /// Whether the run is an earlier one that still stands.
    pub is_unchanged: bool,
}

pub struct Matched {
    pub name: String,
    pub tables: usize,
    pub turnover: Turnover,
    pub fault: Option<Error>,
    /// Whether a table that has vanished fails the project.
    pub is_strict: bool,
}

impl Scores {
    pub fn status(&self) -> Status {
        let has_lost = self.patterns.iter().any(|it| it.is_strict && !it.turnover.vanished.is_empty());
        let lost = has_lost.then_some(Verdict { status: Status::Failed, score: None });
        Verdict::of(self.outcomes.iter().map(verdict).chain(lost)).status
    }

    fn rollup(&self) -> Rollup {
        Rollup::new(&self.project, &self.outcomes.iter().map(verdict).collect::<Vec<_>>())
    }

    fn tables(&self) -> impl Iterator<Item = (&str, &Result<Outcome>)> {
        self.project.tables.iter().map(|table| table.name.as_str()).zip(&self.outcomes)
    }

    pub fn json(&self) -> Result<String> {
        let table = |(name, outcome): (&str, &Result<Outcome>)| {
            let (Verdict { status, score }, done) = (verdict(outcome), outcome.as_ref().ok());
            json!({
                "name": name, "status": status, "score": score, "error": outcome.as_ref().err().map(|it| &it.message),
                "unchanged": done.is_some_and(|it| it.is_unchanged), "report": done.and_then(|it| it.report.as_ref()),
            })
        };
        let pattern = |it: &Matched| {
            json!({
                "name": it.name, "tables": it.tables, "added": it.turnover.added, "vanished": it.turnover.vanished,
                "error": it.fault.as_ref().map(|error| &error.message),
            })
        };
        let Rollup { domains, products } = self.rollup();
        let tables: Vec<_> = self.tables().map(table).collect();
        let patterns: Vec<_> = self.patterns.iter().map(pattern).collect();
        icegauge_report::json(&json!({
            "version": 1, "status": self.status(), "domains": domains, "products": products, "patterns": patterns,
            "tables": tables,
        }))
    }

    pub fn text(&self, options: &icegauge_report::Options) -> String {
        let lead = |name: &str, Verdict { status, score }| {
            [name.to_owned(), json!(status).as_str().unwrap_or_default().to_owned(), words::score(score)]
        };
        let table = |(name, outcome): (&str, &Result<Outcome>)| {
            let counts = outcome.as_ref().map(|it| [words::count(it.run.rows), few(&it.run.failed_rules)]);
            lead(name, verdict(outcome)).into_iter().chain(counts.unwrap_or_else(|_| ["–".into(), String::new()]))
        };
        let head = ["table", "status", "score", "rows", "failed rules"];
        let mut parts = vec![icegauge_report::table(head, self.tables().map(table), options)];
        let Rollup { domains, products } = self.rollup();
        for (kind, members, groups) in [("product", "tables", products), ("domain", "products", domains)] {
            let group = |group: &Group| lead(&group.name, group.verdict).into_iter().chain([few(&group.members)]);
            if !groups.is_empty() {
                let head = [kind, "status", "score", members];
                parts.push(icegauge_report::table(head, groups.iter().map(group), options));
            }
        }
        let findings: String = self.findings().iter().map(|line| format!("{}\n", inert(line))).collect();
        parts.extend(Some(findings).filter(|findings| !findings.is_empty()));
        parts.join("\n")
    }

    /// What watching found, a line each.
    fn findings(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (name, outcome) in self.tables() {
            let rules = outcome.iter().flat_map(|it| &it.report).flat_map(|report| &report.rules);
            let anomalies = rules.flat_map(|rule| &rule.anomalies).flat_map(|found| &found.anomalies);
            lines.extend(anomalies.map(|it| format!("{name}, {}: {}", it.period, it.finding.summary)));
        }
        for Turnover { added, vanished } in self.patterns.iter().map(|it| &it.turnover) {
            lines.extend(vanished.iter().map(|name| format!("{name} has vanished.")));
            lines.extend(added.iter().map(|name| format!("{name} is new.")));
        }
        let unchanged = self.outcomes.iter().flatten().filter(|it| it.is_unchanged).count() as u64;
        lines.extend(
            (unchanged > 0)
                .then(|| format!("Unchanged, and not scanned again: {}.", words::counted(unchanged, "table"))),
        );
        lines
    }
}

fn verdict(outcome: &Result<Outcome>) -> Verdict {
    let unfinished = Verdict { status: Status::Error, score: None };
    outcome.as_ref().map_or(unfinished, |it| Verdict { status: it.run.status, score: it.run.score })
}

fn few(names: &[String]) -> String {
    match names.split_at_checked(3) {
        Some((first, rest)) if !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
