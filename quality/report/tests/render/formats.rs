use icegauge_common::report::{Report, Status};
use icegauge_report::{Format, Options, lineage};
use serde_json::json;

use crate::{DETAILED, draw, orders, planted, with_history};

#[test]
fn text() {
    insta::assert_snapshot!(draw(&orders(), Format::Text));
}

#[test]
fn markdown() {
    insta::assert_snapshot!(draw(&orders(), Format::Markdown));
}

#[test]
fn junit() {
    insta::assert_snapshot!(draw(&orders(), Format::Junit));
}

#[test]
fn json_reads_back_as_it_was() {
    assert_eq!(serde_json::from_str::<Report>(&draw(&planted(), Format::Json)).unwrap(), planted());
}

#[test]
fn text_fits_its_width_and_colour_moves_nothing() {
    let mut report = orders();
    report.columns[1].name = "a_very_long_name_".repeat(9);
    report.rules[1].name = "名前".repeat(60);
    report.columns[3].profile.as_mut().unwrap().top[0].value = "x".repeat(1024).into();
    let plain = draw(&report, Format::Text);
    assert_eq!(plain.lines().map(console::measure_text_width).max(), Some(100));
    let coloured = icegauge_report::report(&report, Format::Text, &Options { color: true, ..with_history() }).unwrap();
    assert_ne!(coloured, plain);
    assert_eq!(console::strip_ansi_codes(&coloured), plain);
}

#[test]
fn no_format_lets_a_control_character_through() {
    for format in Format::ALL {
        let text = draw(&planted(), format);
        assert!(!text.contains(['\x1b', '\u{9b}', '\u{202e}', '\r', '\0', '\u{ffff}']), "{format}");
        assert!(!text.lines().any(|line| line.starts_with("# ")), "{format}");
    }
}

#[test]
fn planted_tags_stay_text() {
    for format in [Format::Html, Format::Junit] {
        let text = draw(&planted(), format);
        assert!(text.contains("&quot;&#x27;&gt;&lt;img src=x") && text.contains("{{7*7}}"), "{format}");
        assert!(!text.contains("<img") && !text.contains("]]>"), "{format}");
    }
}

#[test]
fn planted_markdown_stays_within_code() {
    let text = draw(&planted(), Format::Markdown);
    assert!(text.contains("@all"));
    for line in text.lines() {
        let outside: String = line.split("``").step_by(2).collect();
        assert!(!outside.contains("<img") && !outside.contains('@'), "{line}");
        if line.starts_with("| ❌") {
            assert_eq!(line.replace(r"\|", "").matches('|').count(), 7, "{line}");
        }
    }
}

#[test]
fn what_travels_far_holds_no_data_values() {
    let mut report = orders();
    report.scope.filter = Some("name = 'Ada'".into());
    let drift = &mut report.rules[6];
    (drift.status, drift.observed, drift.observed_is_data) = (Status::Failed, Some(41.75.into()), true);
    drift.expected = Some("within 10% of 33.125".into());
    for value in ["700123", "912.25", "Norway", "Spain", "2026-02-14", "Ada", "41.75", "33.125"] {
        assert!(!json!(lineage::start_and_end(&report)).to_string().contains(value), "{value}");
        for format in DETAILED {
            let withheld = matches!(format, Format::Markdown | Format::Junit);
            assert_eq!(draw(&report, format).contains(value), !withheld, "{value} in {format}");
        }
    }
}

#[test]
fn a_score_just_under_100_is_never_100() {
    let mut report = Report { score: Some(100f64.next_down()), ..Report::default() };
    report.table.name = "t".into();
    for format in [Format::Text, Format::Markdown, Format::Junit] {
        let text = icegauge_report::report(&report, format, &Options::default()).unwrap();
        assert!(text.contains("99.99") && !text.contains("100"), "{text}");
    }
}

#[test]
fn junit_fails_when_the_scan_fails_for_a_reason_of_its_own() {
    let report = Report { status: Status::Failed, reason: Some("the table has no rows".into()), ..Report::default() };
    let text = draw(&report, Format::Junit);
    assert!(
        text.contains(r#"tests="1" failures="1""#) && text.contains(r#"message="the table has no rows""#),
        "{text}"
    );
}

#[test]
fn markdown_of_many_rules_fits_a_comment() {
    let mut report = planted();
    report.rules = report.rules.iter().cycle().take(4000).cloned().collect();
    report.warnings = vec![report.warnings[0].clone(); 1000];
    report.not_run = vec![report.not_run[0].clone(); 1000];
    let text = draw(&report, Format::Markdown);
    assert!(text.len() < 65_536, "{}", text.len());
    assert_eq!(text.matches(" more.").count(), 4);
}
