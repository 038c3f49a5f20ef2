//! Every format, drawn from one report that has a little of everything.

mod failures;
mod formats;
mod pages;

use chrono::Duration;
use icegauge_common::history::Streak;
use icegauge_common::report::{Report, Status};
use icegauge_report::{Format, Options, Run};
use serde_json::Value as Json;

/// Markup for each format that shows it: terminal, HTML, XML, Markdown and the template engine.
const PLANTED: &str =
    "\x1b[2J\u{9b}\u{202e}\r\n# \"'><img src=x onerror=alert(1)></script>]]>&amp;\0\u{ffff}`|\\|@all{{7*7}}";

/// The formats that tell all about a rule. OpenLineage's facets have no place for examples, causes or SQL.
const DETAILED: [Format; 5] = [Format::Text, Format::Json, Format::Html, Format::Markdown, Format::Junit];

fn orders() -> Report {
    serde_json::from_str(include_str!("orders.json")).unwrap()
}

fn planted() -> Report {
    let mut report = orders();
    report.scope.filter = Some("a = 1".into());
    report.reason = Some("why".into());
    report.rules[1].examples[0].values.insert(PLANTED.into(), "x".into());
    planted_in(report)
}

/// The report with [`PLANTED`] in every string that a user or a table can choose.
fn planted_in(report: Report) -> Report {
    fn plant(json: &mut Json) {
        const OURS: [&str; 8] =
            ["status", "dimension", "severity", "unit", "check", "estimated", "started_at", "committed_at"];
        match json {
            Json::String(text) => text.push_str(PLANTED),
            Json::Array(items) => items.iter_mut().for_each(plant),
            Json::Object(fields) => {
                fields.iter_mut().filter(|(key, _)| !OURS.contains(&key.as_str())).for_each(|(_, value)| plant(value));
            }
            _ => {}
        }
    }
    let mut json = serde_json::to_value(report).unwrap();
    plant(&mut json);
    serde_json::from_value(json).unwrap()
}

/// Three earlier days. `unique(id)` failed on the first and the last.
fn with_history() -> Options {
    let time = |days| orders().started_at - Duration::days(days);
    let run = |days, score, failed: bool| Run {
        time: time(days),
        score: Some(score),
        rows: Some(9000),
        status: if failed { Status::Failed } else { Status::Passed },
        failed_rules: failed.then(|| "unique(id)".into()).into_iter().collect(),
        failing_since: failed.then(|| ("unique(id)".into(), time(days))).into_iter().collect(),
        streak: Streak { since: time(days), runs: 1 },
        error: None,
    };
    Options { history: vec![run(3, 97.0, true), run(2, 99.5, false), run(1, 96.0, true)], ..Options::default() }
}

fn draw(report: &Report, format: Format) -> String {
    icegauge_report::report(report, format, &with_history()).unwrap()
}
