//! Under 1% of the periods of a table with no fault are flagged, from its eighth on.

use chrono::Datelike;
use itertools::Itertools;

use super::*;

/// `mean` gives the rows that a period is expected to have. `wobble` is the noise of that, beyond chance.
fn assert_quiet(every: Every, periods: usize, columns: usize, wobble: f64, mean: impl Fn(usize, DateTime<Utc>) -> f64) {
    let (mut flagged, mut judged, mut all) = (0, 0, Vec::new());
    for seed in seeds() {
        let mut table = Loaded::new(seed, every, columns);
        for period in 0..periods {
            let mean = mean(period, table.end()) * (wobble * normal(&mut table.rng)).exp();
            let rows = poisson(&mut table.rng, mean);
            table.load(rows);
        }
        let found = table.watch(periods);
        flagged += found.anomalies.iter().map(|anomaly| &anomaly.period).dedup().count();
        judged += found.judged.len();
        all.extend(told(&found));
    }
    println!("{flagged} of {judged} periods: {all:#?}");
    assert!(judged > seeds().count() * periods * 9 / 10, "only {judged} were judged");
    assert!(flagged * 100 < judged, "{flagged} of {judged} periods were flagged");
}

fn weekday(period: usize) -> f64 {
    [1.0, 1.1, 1.1, 1.05, 0.9, 0.35, 0.25][period % 7]
}

#[test]
fn flat() {
    assert_quiet(Every::DAY, 300, KINDS, 0.03, |_, _| 300.0);
}

#[test]
fn growing() {
    assert_quiet(Every::DAY, 300, KINDS, 0.03, |day, _| 40.0 * 1.01f64.powi(day as i32));
}

#[test]
fn weekly() {
    assert_quiet(Every::DAY, 300, KINDS, 0.03, |day, _| (300.0 + day as f64) * weekday(day));
}

#[test]
fn closed_at_weekends() {
    assert_quiet(Every::DAY, 300, 4, 0.03, |day, _| if (day + 3) % 7 < 5 { 200.0 } else { 0.0 });
}

#[test]
fn busy_at_each_months_end() {
    assert_quiet(Every::DAY, 400, 1, 0.03, |day, time| {
        weekday(day) * if time.day() == u32::from(time.num_days_in_month()) { 1500.0 } else { 400.0 }
    });
}

#[test]
fn hourly() {
    assert_quiet(Every::HOUR, 1000, KINDS, 0.03, |hour, _| {
        weekday(hour / 24) * (100.0 - 90.0 * (std::f64::consts::TAU * hour as f64 / 24.0).cos())
    });
}

#[test]
fn thin() {
    [0.5, 3.0, 12.0].into_iter().for_each(|mean| assert_quiet(Every::DAY, 400, KINDS, 0.0, |_, _| mean));
}

#[test]
fn two_hundred_columns() {
    assert_quiet(Every::DAY, 160, 200, 0.03, |_, _| 60.0);
}
