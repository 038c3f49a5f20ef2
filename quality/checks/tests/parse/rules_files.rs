use std::time::Duration;

use icegauge_checks::checks::allowed::Allowed;
use icegauge_checks::checks::conversion::Conversion;
use icegauge_checks::checks::conversion::Target;
use icegauge_checks::checks::drift::Change;
use icegauge_checks::checks::drift::Drift;
use icegauge_checks::checks::expression::Expression;
use icegauge_checks::checks::freshness::Freshness;
use icegauge_checks::checks::length::Length;
use icegauge_checks::checks::lookup::Lookup;
use icegauge_checks::checks::metric::MetricWithin;
use icegauge_checks::checks::not_empty::NotEmpty;
use icegauge_checks::checks::not_null::NotNull;
use icegauge_checks::checks::query::Query;
use icegauge_checks::checks::range::Range;
use icegauge_checks::checks::schema::SchemaHas;
use icegauge_checks::checks::schema::Wanted;
use icegauge_checks::checks::unique::Unique;
use icegauge_checks::{Metric, Per, Tolerance};
use icegauge_common::report::{Dimension, Severity};
use icegauge_common::schema::Type;

use super::*;

#[test]
fn every_check_is_read() {
    let (c, some) = (|| name("c"), || Some(name("c")));
    let lookup = |columns, key| Check::rows(Lookup { columns, table: "../u".into(), key });
    for (keys, check) in [
        ("check: not_null, column: [a, b]", Check::rows(NotNull { column: parts(&["a", "b"]) })),
        ("check: Not_Empty, column: 2024", Check::rows(NotEmpty { column: name("2024") })),
        ("check: unique, columns: [c, [a, b]]", Check::rows(Unique { columns: vec![c(), parts(&["a", "b"])] })),
        (
            "check: allowed, column: c, values: [NULL, null, 'null', '', on]",
            Check::rows(Allowed { column: c(), values: texts(&["NULL", "null", "", "on"]) }),
        ),
        (
            "check: range, column: c, min: '1_000', max: 9223372036854775807",
            Check::rows(Range { column: c(), limits: limits("[1000,9223372036854775807]"), notation: None }),
        ),
        (
            "check: range, column: c, min: 2024-01-31, max: null",
            Check::rows(Range { column: c(), limits: limits("[2024-01-31,)"), notation: None }),
        ),
        (
            "check: length, column: c, max: 1e2",
            Check::rows(Length { column: c(), limits: limits("(,100]"), notation: None }),
        ),
        (
            "check: type, column: c, as: BIGINT",
            Check::rows(Conversion { column: c(), target: Target::Iceberg(Type::Long) }),
        ),
        ("check: lookup, column: c, table: ../u", lookup(vec![c()], vec![c()])),
        ("check: lookup, column: c, table: ../u, key: [a, b]", lookup(vec![c()], vec![parts(&["a", "b"])])),
        (
            "check: lookup, columns: [c, d], table: ../u, key: [a, b]",
            lookup(vec![c(), name("d")], vec![name("a"), name("b")]),
        ),
        ("check: expression, sql: a < b", Check::rows(Expression { sql: "a < b".into(), columns: vec![] })),
        (
            "check: freshness, column: c, max_age: 1.5h, zone: Asia/Tokyo",
            Check::table(Freshness {
                column: some(),
                max_age: Duration::from_secs(5400),
                zone: Some(chrono_tz::Asia::Tokyo),
            }),
        ),
        (
            "check: metric, metric: p99.9, column: c, max: 5",
            Check::table(MetricWithin { metric: Metric::Quantile(999), column: some(), limits: limits("(,5]") }),
        ),
        (
            "check: query, sql: q, min: 1, tables: {u: ../u}",
            Check::table(Query {
                sql: "q".into(),
                limits: limits("[1,)"),
                tables: vec![("u".into(), "../u".into())],
                column: None,
            }),
        ),
        (
            "check: drift, metric: rows, max_change: 10%",
            Check::table(Drift { metric: Metric::Rows, column: None, max_change: Some(Change::Percent(10.0)) }),
        ),
        (
            "check: drift, metric: mean, column: c, max_change: 0.5",
            Check::table(Drift { metric: Metric::Mean, column: some(), max_change: Some(Change::Amount(0.5)) }),
        ),
    ] {
        assert_eq!(rule(keys).check, check, "{keys}");
    }
}

#[test]
fn a_schema_may_be_a_map_or_a_list() {
    let columns = vec![
        (name("name"), Wanted::Exactly(Type::Decimal { precision: 9, scale: 2 })),
        (name("b"), Wanted::OneOf(texts(&["list"]))),
        (name("c"), Wanted::Any),
    ];
    let expected = Check::table(SchemaHas { columns, extra_fails: true });
    for form in [
        "{name: 'decimal(9, 2)', b: list, c: any}",
        "[name: 'decimal(9,2)', b: list, c]",
        "[{name: name, type: 'DECIMAL(9,2)'}, {name: b, type: list}, {name: c, type: any}]",
    ] {
        assert_eq!(rule(&format!("check: schema, extra: fail, columns: {form}")).check, expected, "{form}");
    }
}

#[test]
fn the_keys_of_any_rule_are_read() {
    let found = rule(
        "check: unique, column: c, name: n, tags: daily, dimension: coverage, severity: warn, where: a = 1, \
         max_failed: '3', per: [partition], nulls: fail, missing_values: [NA, '', null]",
    );
    let expected = Rule {
        line: Some(2),
        is_named: true,
        tags: texts(&["daily"]),
        dimension: Dimension::Coverage,
        severity: Severity::Warn,
        filter: Some("a = 1".into()),
        tolerance: Tolerance::MaxFailed(3),
        per: Some(Per::Columns(vec![name("partition")])),
        nulls_fail: true,
        missing_values: texts(&["NA", "", "null"]),
        ..Rule::new("n".into(), Check::rows(Unique { columns: vec![name("c")] }))
    };
    assert_eq!(found, expected);
    assert_eq!(rule("check: unique, column: c, per: partition").per, Some(Per::Partition));
    assert_eq!(read("redact: [a, [b, c]]").redact, [name("a"), parts(&["b", "c"])]);
}

#[test]
fn a_threshold_that_could_be_a_fraction_needs_its_percent_sign() {
    let with = |threshold| rule(&format!("check: not_null, column: c, threshold: {threshold}"));
    for (typed, score) in [("99.5", "99.5"), ("'99.5 %'", "99.5"), ("0.5%", "0.5"), ("0", "0"), ("100.0", "100.0")] {
        assert_eq!(with(typed).tolerance, Tolerance::Threshold(score.into()));
    }
    for typed in ["0.95", "1", "1.0", "1e-9"] {
        assert!(fault(&with(typed)).contains("ambiguous"), "{typed}");
    }
    for typed in ["-1", "100.0000000000000000001", "NaN", "'99,5'"] {
        assert!(fault(&with(typed)).contains("from 0 to 100"), "{typed}");
    }
}

#[test]
fn durations_are_read_as_they_are_typed() {
    for (typed, seconds) in
        [("24H", 86_400), ("2 days", 172_800), ("1h 30m", 5400), ("P1DT1M", 86_460), ("P1W", 604_800)]
    {
        let expected = Check::table(Freshness { column: None, max_age: Duration::from_secs(seconds), zone: None });
        assert_eq!(rule(&format!("check: freshness, max_age: {typed}")).check, expected, "{typed}");
    }
}

#[test]
fn a_bad_rule_says_what_to_do() {
    for (keys, message) in [
        ("check: uniqe, column: c", "unknown check `uniqe`; did you mean `unique`?"),
        ("check: not_null, colunm: c", "unknown key `colunm`; did you mean `column`?"),
        ("chek: not_null, column: c", "`check` is missing (is `chek` meant as that?)"),
        ("check: not_null", "`column` is missing"),
        ("check: not_null, column: c, severity: eror", "`severity`: unknown value `eror`; did you mean `error`?"),
        ("check: not_null, column: c, threshold: 90, max_failed: 1", "give `threshold` or `max_failed`, not both"),
        ("check: not_null, column: c, max_failed: 1.5", "`max_failed`: `1.5` is not a whole number"),
        ("check: not_null, column: c, where: ' '", "`where`: it is blank"),
        ("check: allowed, column: c, values: 'a, b'", "`values`: write a list in brackets"),
        ("check: pattern, column: c, regex: [a-z]", "`regex`: expected a single value, found a list; if it is text"),
        ("check: pattern, column: c, regex: a, like: b", "give one of `regex`, `like` and `format`"),
        ("check: range, column: c", "give `min`, `max` or both"),
        ("check: range, column: c, min: 10, max: 9", "the lower limit is above the upper one"),
        ("check: range, column: c, max: 1,000", "unknown key `000`"),
        ("check: type, column: c, as: dubble", "`as`: `dubble` is no Iceberg type; did you mean `double`?"),
        ("check: lookup, columns: [a, b], table: u, key: k", "`columns` has 2 and `key` has 1"),
        ("check: freshness, max_age: 24", "`max_age`: `24` is not a duration"),
        ("check: freshness, max_age: 30M", "`max_age`: `30M` is ambiguous"),
        (
            "check: freshness, max_age: 1d, column: c, zone: Europe/Olso",
            "`zone`: `Europe/Olso` is no IANA time zone; did",
        ),
        ("check: metric, metric: mean, min: 1", "`column` is missing"),
        ("check: metric, metric: rows, min: 1k", "`min`: `1k` is not a number"),
        ("check: drift, metric: rows, max_change: -5%", "`max_change`: `-5%` is not a share"),
    ] {
        assert!(fault(&rule(keys)).starts_with(message), "{keys}: {}", fault(&rule(keys)));
    }
}

#[test]
fn names_are_distinct_and_a_given_one_comes_first() {
    let set = read(
        "rules:
          - {check: unique, columns: [a, b]}
          - {check: range, column: x, min: 1}
          - {check: range, column: x, max: 9}
          - {check: not_null, column: y}
          - {check: not_null, column: z, name: not_null(y)}
          - {check: not_null, column: z, name: not_null(y)}
          - {check: metric, metric: mean, column: x, min: 1}
          - just words",
    );
    let expected = ["unique(a, b)", "range(x)", "range(x) #2", "not_null(y) #2", "not_null(y)", "not_null(y) #3"];
    assert_eq!(names(&set), [&expected[..], &["metric(mean, x)", "rule"]].concat());
    assert_eq!(fault(&set.rules[5]), "the rule on line 6 has the same name");
    assert!(fault(&set.rules[7]).starts_with("a rule looks like"));
}
