use icegauge_checks::checks::allowed::Allowed;
use icegauge_checks::checks::metric::MetricWithin;
use icegauge_checks::checks::range::Range;
use icegauge_checks::suggest::{Details, Format, candidates, render};
use icegauge_common::report::{ColumnReport, Figures, Report, TopValue};
use icegauge_common::schema::{Field, Schema, Type};
use serde_json::{Value as Json, json};

use super::*;

/// The profile of 1,000 rows that hold these values, in order.
fn figures(values: &[Json]) -> Figures {
    Figures {
        count: 1000,
        min: values[0].clone(),
        max: values[values.len() - 1].clone(),
        distinct: Some(values.len() as u64),
        top: values.iter().map(|value| TopValue { value: value.clone(), count: 100 }).collect(),
        ..Figures::default()
    }
}

/// The checks for one column, after `schema` and the row count. Both formats must give the same.
fn suggested(column: &str, ty: &str, figures: Figures, redacted: bool) -> Vec<Check> {
    let schema = Schema { fields: vec![Field::optional(1, column, ty.parse().unwrap())] };
    let column = ColumnReport { field_id: 1, redacted, profile: Some(figures), ..ColumnReport::default() };
    let suggestions =
        candidates(&schema, &Report { rows: 1000, columns: vec![column], ..Report::default() }, &Details::default());
    let [rules, contract] = [Format::Rules, Format::Odcs].map(|format| {
        let text = render(&suggestions, format, "a\nrules: [\u{1b}");
        assert!(!text.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'), "{text:?}");
        let checks: Vec<Check> = read(&text).rules.into_iter().map(|rule| rule.check).collect();
        assert_eq!(checks.len(), suggestions.len(), "{text}");
        checks
    });
    // A contract's range also says how a column of text would be read.
    let plain = |check: &Check| match check.get::<Range>() {
        Some(range) => {
            Check::rows(Range { column: range.column.clone(), limits: range.limits.clone(), notation: None })
        }
        None => check.clone(),
    };
    assert_eq!(rules[2..], contract[1..contract.len() - 1].iter().map(plain).collect::<Vec<_>>());
    assert_eq!(rules[1].get::<MetricWithin>().unwrap().limits, limits("[500,)"));
    rules[2..].to_vec()
}

fn kinds(checks: Vec<Check>) -> String {
    checks.iter().map(Check::name).collect::<Vec<_>>().join(" ")
}

#[test]
fn names_and_values_come_back_as_they_were() {
    let awkward =
        ["", " NO", "\"'\\", "#a: [b]", "$${X}", "${X}", "a\n- b\r\t\0", "null", "\u{202e}é😀\u{e0001}", "\u{fdd0}"];
    for column in awkward {
        let checks = suggested(column, "string", figures(&awkward.map(|text| json!(text))), false);
        assert_eq!(checks[1], Check::rows(Allowed { column: name(column), values: texts(&awkward) }));
    }
}

#[test]
fn ranges_have_headroom() {
    for (column, ty, least, most, interval) in [
        ("n", "int", json!(1), json!(6), "[0,9]"),
        ("n", "double", json!(-0.012), json!(0.031), "[-0.04,0.06]"),
        ("n", "double", json!(-1e300), json!(-9e299), "[-11.0e+299,-8.0e+299]"),
        ("n", "decimal(9,2)", json!("1000.50"), json!("1200.75"), "[900,1400]"),
        ("n", "long", json!(i64::MAX - 1), json!(i64::MAX), "[9223367000000000000,9223377000000000000]"),
        ("user_id", "long", json!(5000), json!(6000), "[0,)"),
        ("at", "timestamptz", json!("2024-03-05T10:00:00+00:00"), json!("2025-01-01T00:00:00+00:00"), "[2024-01-01,)"),
    ] {
        let checks = suggested(column, ty, figures(&[least, most]), false);
        assert_eq!(checks[1], Check::rows(Range { column: name(column), limits: limits(interval), notation: None }));
    }
}

#[test]
fn only_what_the_figures_support_is_suggested() {
    let codes = || figures(&[json!("a"), json!("b")]);
    let strings = |figures, redacted| kinds(suggested("c", "string", figures, redacted));
    assert_eq!(strings(Figures { nulls: 1, ..codes() }, false), "allowed");
    assert_eq!(strings(codes(), true), "not_null");
    assert_eq!(strings(figures(&[json!("a"), json!("cut…")]), false), "not_null");
    assert_eq!(strings(figures(&[json!("a@b.cd"), json!("e@f.gh")]), false), "not_null pattern");
    assert_eq!(strings(Figures { distinct: Some(980), ..codes() }, false), "not_null");
    let estimated = Figures { distinct: Some(980), estimated: texts(&["distinct"]), ..codes() };
    assert_eq!(strings(estimated, false), "not_null unique");
    let with_nan = Figures { nans: Some(1), ..figures(&[json!(1.0), json!(2.0)]) };
    assert_eq!(kinds(suggested("c", "double", with_nan, false)), "not_null");
    assert_eq!(read(&render(&[], Format::Rules, "t")).rules, []);
}

#[test]
fn a_nested_field_is_told_from_a_dotted_name() {
    let inner = Type::Struct(vec![Field::optional(3, "b", Type::Boolean)]);
    let schema = Schema { fields: vec![Field::optional(1, "a.b", Type::Boolean), Field::optional(2, "a", inner)] };
    let column =
        |field_id| ColumnReport { field_id, profile: Some(figures(&[json!(true)])), ..ColumnReport::default() };
    let suggestions = candidates(
        &schema,
        &Report { columns: vec![column(1), column(3)], rows: 1, ..Report::default() },
        &Details::default(),
    );
    for format in [Format::Rules, Format::Odcs] {
        let rules = read(&render(&suggestions, format, "t")).rules;
        assert_eq!(
            rules
                .iter()
                .filter(|rule| rule.check.name() == "not_null")
                .map(|rule| rule.check.columns())
                .collect::<Vec<_>>(),
            [[name("a.b")], [parts(&["a", "b"])]]
        );
    }
}
