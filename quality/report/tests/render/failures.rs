//! What each format says of why rules fail.

use icegauge_common::report::Report;
use icegauge_report::{Format, Options};

use crate::pages::words;
use crate::{DETAILED, planted_in};

fn flights() -> Report {
    serde_json::from_str(include_str!("flights.json")).unwrap()
}

fn draw(report: &Report, format: Format) -> String {
    icegauge_report::report(report, format, &Options::default()).unwrap()
}

#[test]
fn every_format() {
    let plain = [Format::Text, Format::Markdown, Format::Junit].map(|format| draw(&flights(), format));
    insta::assert_snapshot!(plain.join("\n") + "\n" + &words(&draw(&flights(), Format::Html)));
}

#[test]
fn what_travels_far_has_the_rule_and_its_commits_but_no_values() {
    for format in DETAILED {
        let text = draw(&flights(), format);
        for said in ["by the delay", "ops@example.com", "between -60 and 720", "common.yaml", "spark app-17", "carrier"]
        {
            assert!(text.contains(said), "{said} in {format}");
        }
        for value in ["-9999", "700123", "700109", "B6", "JFK", "178.349", "2013-03-11", "1039.91"] {
            let withheld = matches!(format, Format::Markdown | Format::Junit);
            assert_eq!(text.contains(value), !withheld, "{value} in {format}");
        }
    }
}

#[test]
fn sql_that_lists_values_of_the_rows_does_not_travel_far() {
    let mut report = flights();
    (report.rules[0].sql, report.rules[0].sql_is_data) = (Some("dep_delay IN (4711)".into()), true);
    for format in DETAILED {
        let withheld = matches!(format, Format::Markdown | Format::Junit);
        assert_eq!(draw(&report, format).contains("4711"), !withheld, "{format}");
    }
}

#[test]
fn commits_that_are_not_listed_are_counted() {
    let mut report = flights();
    let causes = report.rules[0].causes.as_mut().unwrap();
    causes.commits = vec![causes.commits[0].clone(); 12];
    causes.notes = vec!["Only some columns were searched.".into()];
    for format in [Format::Text, Format::Markdown, Format::Junit, Format::Html] {
        let rest =
            if format == Format::Html { "476 came with 2 other commits" } else { "2,142 came with 9 other commits" };
        let text = draw(&report, format);
        assert!(text.contains(rest) && text.contains("Only some columns were searched."), "{format}");
    }
}

#[test]
fn planted_text_stays_text() {
    let report = planted_in(flights());
    for format in Format::ALL {
        assert!(!draw(&report, format).contains(['\x1b', '\u{9b}', '\u{202e}', '\r', '\0', '\u{ffff}']), "{format}");
    }
    for format in [Format::Html, Format::Junit] {
        assert!(!draw(&report, format).contains("<img"), "{format}");
    }
    let markdown = draw(&report, Format::Markdown);
    for line in markdown.split("\n  ```").step_by(2).flat_map(str::lines) {
        let outside: String = line.split("``").step_by(2).collect();
        assert!(!outside.contains("<img") && !outside.contains('@'), "{line}");
    }
}

#[test]
fn sql_cannot_end_its_own_block_and_is_never_cut() {
    let mut report = flights();
    report.rules[0].sql = Some("a = '\n```\n'".into());
    assert!(draw(&report, Format::Markdown).contains("  ````sql\n  a = '\n  ```\n  '\n  ````\n"));
    let long = format!("a NOT IN ({}0)", "12345, ".repeat(1000));
    report.rules[0].sql = Some(long.clone());
    for format in DETAILED {
        let text = draw(&report, format);
        let has_room = !matches!(format, Format::Text | Format::Markdown);
        assert_eq!((text.contains(&long), text.contains("a NOT IN")), (has_room, has_room), "{format}");
    }
}
