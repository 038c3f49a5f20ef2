use super::*;
use crate::report::TopValue;

fn column(field_id: i32, name: &str, type_name: &str, profile: Figures) -> ColumnReport {
    let (name, path, type_name) = (name.into(), vec![name.into()], type_name.into());
    ColumnReport { name, path, type_name, field_id, profile: Some(profile), ..ColumnReport::default() }
}

fn diff(from: Vec<ColumnReport>, to: Vec<ColumnReport>) -> Diff {
    Diff::new(&Report { columns: from, ..Report::default() }, &Report { columns: to, ..Report::default() })
}

#[test]
fn columns_are_known_by_id() {
    let plain = |id, name, ty| column(id, name, ty, Figures::default());
    let diff =
        diff(vec![plain(1, "a", "int"), plain(2, "b", "int")], vec![plain(1, "c", "long"), plain(3, "b", "int")]);
    let changes: Vec<_> = diff.schema.iter().map(|change| (change.column.as_str(), change.change)).collect();
    assert_eq!(changes, [("c", "renamed"), ("c", "retyped"), ("b", "added"), ("b", "dropped")]);
    assert!(diff.columns.is_empty());
}

#[test]
fn estimates_differ_only_beyond_their_error() {
    let side = |distinct: u64, [low, median, high]: [&str; 3]| {
        let figures = Figures {
            distinct: Some(distinct),
            quantiles: Some([("0.5".to_owned(), median.into())].into_iter().collect()),
            quantile_bounds: Some([("0.5".to_owned(), vec![low, high].into())].into_iter().collect()),
            estimated: vec!["distinct".into(), "quantiles".into()],
            ..Figures::default()
        };
        vec![column(1, "a", "decimal(9,2)", figures)]
    };
    let listed = |other| -> Vec<&str> {
        let columns = diff(side(10_000, ["9.00", "9.50", "10.10"]), other).columns;
        columns.iter().flat_map(|column| &column.figures).map(|figure| figure.name).collect()
    };
    assert!(listed(side(10_400, ["10.00", "10.50", "11.00"])).is_empty());
    assert_eq!(listed(side(10_700, ["10.20", "10.50", "11.00"])), ["median", "distinct"]);
}

#[test]
fn shifts_of_the_mean_and_of_the_mix() {
    let side = |mean, top: [(i32, u64); 2]| {
        let top = top.map(|(value, count)| TopValue { value: value.into(), count }).into();
        vec![column(
            1,
            "a",
            "int",
            Figures { count: 8, mean: Some(mean), stddev: Some(2.0), top, ..Figures::default() },
        )]
    };
    let moved = diff(side(10.0, [(1, 6), (2, 2)]), side(13.0, [(1, 4), (3, 4)]));
    assert!((moved.columns[0].mean_shift.unwrap() - 1.5).abs() < 1e-12);
    assert_eq!(moved.columns[0].mix_shift, Some(50.0));
    assert!(diff(side(10.0, [(1, 6), (2, 2)]), side(10.0 + 1e-12, [(1, 6), (2, 1)])).columns.is_empty());
}

fn listed(diff: &Diff) -> Vec<(&str, &str, &str)> {
    let figures = diff.columns.iter().flat_map(|column| column.figures.iter().map(move |figure| (column, figure)));
    figures.map(|(column, it)| (column.name.as_str(), it.name, it.change.as_deref().unwrap_or_default())).collect()
}

#[test]
fn the_largest_change_is_first_and_says_what_it_is() {
    let side = |count: u64, nulls, mean, stddev, newest: &str| {
        let base = Figures { count, ..Figures::default() };
        let (min, max) = ("2026-01-01".into(), newest.into());
        vec![
            column(1, "id", "long", Figures { distinct: Some(count), ..base.clone() }),
            column(2, "day", "date", Figures { min, max, ..base.clone() }),
            column(3, "note", "string", Figures { nulls, max: newest.into(), ..base.clone() }),
            column(4, "delay", "double", Figures { mean: Some(mean), stddev: Some(stddev), ..base }),
        ]
    };
    let diff = diff(side(1000, 0, 12.0, 38.0, "2026-12-28"), side(2000, 100, 16.5, 222.0, "2026-12-31"));
    let expected = [
        ("delay", "stddev", "×5.84"),
        ("delay", "mean", "+4.5"),
        ("note", "nulls", "+100"),
        ("note", "null_percent", "+5 points"),
        ("note", "max", ""),
        ("day", "max", "+3 d"),
        ("id", "distinct", "+1000"),
    ];
    assert_eq!(listed(&diff), expected);
    assert_eq!((diff.columns[0].size, diff.columns[3].size), ((222.0 - 38.0) / 222.0, 0.0));
}

#[test]
fn a_column_that_was_constant_or_empty_has_a_size_all_the_same() {
    let side = |count, max: &str, stddev| {
        vec![column(1, "a", "decimal(9,2)", Figures { count, max: max.into(), stddev, ..Figures::default() })]
    };
    let varied = diff(side(5, "1.50", Some(0.0)), side(5, "0.25", Some(2.0)));
    assert_eq!(listed(&varied), [("a", "stddev", "+2"), ("a", "max", "-1.25")]);
    let filled = diff(side(0, "NaN", None), side(5, "1.00", None));
    assert!(filled.columns[0].figures.iter().all(|figure| figure.size == 0.0));
}

#[test]
fn rules_that_turned_come_before_those_that_only_moved() {
    let report = |verdicts: [(Status, f64); 3]| {
        let rule = |(name, (status, score)): (&str, _)| RuleReport {
            name: name.into(),
            status,
            score: Some(score),
            ..RuleReport::default()
        };
        Report { rules: ["a", "b", "c"].into_iter().zip(verdicts).map(rule).collect(), ..Report::default() }
    };
    let from = report([(Status::Failed, 90.0), (Status::Failed, 90.0), (Status::Passed, 100.0)]);
    let to = report([(Status::Failed, 89.0), (Status::Failed, 50.0), (Status::Failed, 99.9)]);
    let names: Vec<String> = Diff::new(&from, &to).rules.into_iter().map(|rule| rule.name).collect();
    assert_eq!(names, ["c", "b", "a"]);
}
