//! What is reported of faults, and how often.

use arrow::array::AsArray;
use arrow::datatypes::Float64Type;
use chrono::Datelike;
use icegauge_common::anomalies::Metric;

use super::*;

fn with_history(days: usize) -> Loaded {
    let mut table = Loaded::new(7, Every::DAY, KINDS);
    (0..days).for_each(|day| table.load(400 + day * 7 % 11));
    table
}

fn found(table: &Loaded, last: usize) -> Vec<(String, Option<String>, Metric)> {
    table.watch(last).anomalies.into_iter().map(|it| (it.period, it.finding.column, it.finding.metric)).collect()
}

fn floats(array: &ArrayRef, change: impl Fn(usize, f64) -> Option<f64>) -> ArrayRef {
    let values = array.as_primitive::<Float64Type>().iter().enumerate();
    Arc::new(values.map(|(row, value)| change(row, value?)).collect::<Float64Array>())
}

fn texts(array: &ArrayRef, change: impl Fn(usize, &str) -> String) -> ArrayRef {
    let values = array.as_string::<i32>().iter().enumerate();
    Arc::new(values.map(|(row, value)| Some(change(row, value?))).collect::<StringArray>())
}

#[test]
fn each_fault_is_one_finding_that_names_it() {
    type Fault = (usize, Metric, fn(&ArrayRef) -> ArrayRef);
    let faults: [Fault; 11] = [
        (0, Metric::NullShare, |it| floats(it, |row, value| (row > 5).then_some(value))),
        (0, Metric::NanShare, |it| floats(it, |row, value| Some(if row < 5 { f64::NAN } else { value }))),
        (0, Metric::ZeroShare, |it| floats(it, |row, value| Some(if row < 20 { 0.0 } else { value }))),
        (0, Metric::Mean, |it| floats(it, |_, value| Some(value * 1.2))),
        (0, Metric::Max, |it| floats(it, |row, value| Some(if row == 0 { 600.0 } else { value }))),
        (1, Metric::NegativeShare, |it| floats(it, |row, value| Some(if row < 5 { -value } else { value }))),
        (1, Metric::DuplicateShare, |it| {
            floats(it, |row, value| Some(if row < 80 { 9.0 + (row / 2) as f64 } else { value }))
        }),
        (3, Metric::NewCategoryShare, |it| texts(it, |_, text| text.replace("PAID", "DONE"))),
        (3, Metric::PaddedShare, |it| texts(it, |row, text| format!("{text}{}", if row < 9 { " " } else { "" }))),
        (4, Metric::BlankShare, |it| texts(it, |row, text| if row < 9 { "" } else { text }.into())),
        (4, Metric::NewShapeShare, |it| texts(it, |row, text| text.replace('@', if row < 9 { "#" } else { "@" }))),
    ];
    for (column, metric, spoil) in faults {
        let mut table = with_history(30);
        table.load_with(400, |index, array| if index == column { spoil(&array) } else { array });
        assert_eq!(found(&table, 1), [("2024-01-31".into(), Some(format!("c{column}")), metric)]);
    }
}

#[test]
fn columns_that_go_null_together_are_one_incident() {
    let mut table = with_history(30);
    let spoil = |index, array: ArrayRef| match index {
        0 | 1 | 8 | 9 => floats(&array, |row, value| (row >= 72).then_some(value)),
        _ => array,
    };
    table.load_with(400, spoil);
    let [anomaly] = &table.watch(1).anomalies[..] else { panic!("{:?}", told(&table.watch(1))) };
    assert!(anomaly.finding.summary.contains(" were 18%; 0% to 0.625% is usual."), "{}", anomaly.finding.summary);
    assert_eq!(anomaly.evidence.iter().filter(|finding| finding.metric == Metric::NullShare).count(), 3);
    assert!(anomaly.series.last().unwrap().is_outside());
}

#[test]
fn a_lasting_change_is_reported_once_and_a_fault_after_it_again() {
    let mut table = with_history(40);
    (0..20).for_each(|day| table.load(900 + day * 7 % 11));
    table.load(400 / 4);
    let rows = |day: &str| (day.to_owned(), None, Metric::Rows);
    assert_eq!(found(&table, 30), [rows("2024-02-10"), rows("2024-03-01")]);
}

#[test]
fn the_end_of_an_outage_is_no_news_and_a_silence_never_becomes_normal() {
    let mut table = with_history(40);
    (0..9).for_each(|_| table.load(0));
    assert_eq!(found(&table, 1), [("2024-02-18".into(), None, Metric::Rows)]);
    assert_eq!(table.watch(1).anomalies[0].since.as_deref(), Some("2024-02-10"));
    (0..5).for_each(|_| table.load(404));
    assert_eq!(found(&table, 20), [("2024-02-10".into(), None, Metric::Rows)]);
}

#[test]
fn a_change_in_the_row_count_hides_no_other_fault() {
    let scaled = |index, array: ArrayRef| if index == 0 { floats(&array, |_, value| Some(value * 3.0)) } else { array };
    let mean = |day: &str| (day.to_owned(), Some("c0".to_owned()), Metric::Mean);
    let rows = ("2024-01-31".to_owned(), None, Metric::Rows);
    let mut table = with_history(30);
    table.load_with(280, scaled);
    assert_eq!(found(&table, 1), [mean("2024-01-31"), rows.clone()]);
    let mut table = with_history(30);
    table.load(280);
    table.load_with(280, scaled);
    assert_eq!(found(&table, 2), [rows, mean("2024-02-01")]);
}

#[test]
fn a_period_is_judged_by_earlier_ones_alone() {
    let mut table = with_history(30);
    table.load(250);
    let then = table.watch(1).anomalies.remove(0).finding;
    (0..10).for_each(|_| table.load(250));
    assert_eq!(table.watch(11).anomalies[0].finding, then);
}

#[test]
fn a_months_end_that_stays_quiet_is_reported() {
    let mut table = Loaded::new(1, Every::DAY, 0);
    while table.end().month() < 8 {
        let is_end = table.end().day() == u32::from(table.end().num_days_in_month()) && table.end().month() < 7;
        table.load(if is_end { 3000 } else { 1000 } + table.periods * 7 % 11);
    }
    assert_eq!(found(&table, 150), [("2024-07-31".into(), None, Metric::Rows)]);
}

#[test]
fn too_little_history_is_said_and_not_passed() {
    let young = with_history(7).watch(1);
    assert!(young.judged.is_empty());
    assert_eq!(young.notes, ["too little history: it has 7 complete periods, and needs 8"]);
    let mut table = with_history(7);
    table.load(40);
    assert_eq!(found(&table, 1), [("2024-01-08".into(), None, Metric::Rows)]);
}
