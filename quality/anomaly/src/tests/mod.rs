//! Seeded tables, from rows to findings. `ICEGAUGE_ANOMALY_SEEDS=20` runs more of them.

mod faultless;
mod faults;
mod states;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float64Array, Int64Array, StringArray, TimestampMicrosecondArray};
use chrono::{DateTime, Utc};
use fastrand::Rng;
use icegauge_common::anomalies::Anomalies;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::schema::{Field, Type};

use crate::{Commit, Every, Folder, Input, Periodic, Periods, Table, WatchedColumn, watch};

/// Monday, 2024-01-01.
const START: i64 = 1_704_067_200;

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("ICEGAUGE_ANOMALY_SEEDS").map_or(2, |count| count.parse().unwrap())
}

fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

fn poisson(rng: &mut Rng, mean: f64) -> usize {
    let mut time = 0.0;
    std::iter::repeat_with(|| -(1.0 - rng.f64()).ln()).take_while(|gap| (time += gap, time < mean).1).count()
}

/// The kinds of column that tables have, each with its own sort of noise.
const KINDS: usize = 10;

fn column(kind: usize, rng: &mut Rng, period: usize, rows: usize) -> ArrayRef {
    let rows = 0..rows;
    let floats = |values: Vec<Option<f64>>| Arc::new(Float64Array::from(values)) as ArrayRef;
    let integers = |values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef;
    let texts = |values: Vec<Option<String>>| Arc::new(StringArray::from(values)) as ArrayRef;
    match kind % KINDS {
        0 => floats(rows.map(|_| Some(50.0 + 10.0 * normal(rng))).collect()),
        1 => floats(rows.map(|_| Some((3.0 + 1.2 * normal(rng)).exp())).collect()),
        2 => integers(rows.map(|row| (period * 100_000 + row) as i64).collect()),
        3 => {
            texts(rows.map(|_| Some(["NEW", "PAID", "PAID", "SENT", "SENT", "SENT"][rng.usize(..6)].into())).collect())
        }
        4 => texts(rows.map(|_| (rng.f64() > 0.05).then(|| format!("u{}@example.com", rng.u32(..5000)))).collect()),
        5 => integers(rows.map(|_| poisson(rng, 2.0) as i64).collect()),
        6 => floats(rows.map(|_| (rng.f64() > 0.001).then(|| normal(rng))).collect()),
        7 => texts(rows.map(|_| Some(format!("c{}", (1.0 / (1.0 - rng.f64())).min(60.0) as u32))).collect()),
        8 => floats(rows.map(|_| Some(if rng.f64() < 0.8 { 0.0 } else { -5.0 * (1.0 - rng.f64()).ln() })).collect()),
        _ => floats(rows.map(|_| Some((1.0 - rng.f64()).powf(-0.5))).collect()),
    }
}

fn type_of(kind: usize) -> Type {
    match kind % KINDS {
        2 | 5 => Type::Long,
        3 | 4 | 7 => Type::String,
        _ => Type::Double,
    }
}

/// A table that is loaded one period after another. Its columns are `c0`, `c1` and so on.
struct Loaded {
    every: Every,
    /// The rows, and then each column.
    states: Vec<(Periodic, Periods)>,
    periods: usize,
    rng: Rng,
}

impl Loaded {
    fn new(seed: u64, every: Every, columns: usize) -> Self {
        let time = ColumnRef::top_level(Field::optional(1, "at", Type::Timestamp { zoned: false, nanos: false }));
        let types = [None].into_iter().chain((0..columns).map(|kind| Some(type_of(kind))));
        let specs = types.map(|ty| Periodic { ty, ..Periodic::new(Some((time.clone(), every)), 1000) });
        let states = specs.map(|spec| (spec.clone(), Periods::new(&spec, &[]))).collect();
        Self { every, states, periods: 0, rng: Rng::with_seed(seed) }
    }

    fn load(&mut self, rows: usize) {
        self.load_with(rows, |_, array| array);
    }

    fn load_with(&mut self, rows: usize, spoil: impl Fn(usize, ArrayRef) -> ArrayRef) {
        let times: ArrayRef = Arc::new(TimestampMicrosecondArray::from_value(self.end().timestamp_micros(), rows));
        for (index, (spec, state)) in self.states.iter_mut().enumerate() {
            let array = index.checked_sub(1).map(|kind| spoil(kind, column(kind, &mut self.rng, self.periods, rows)));
            fold(spec, state, &times, array.as_ref());
        }
        self.periods += 1;
    }

    fn end(&self) -> DateTime<Utc> {
        DateTime::from_timestamp(START + self.periods as i64 * self.every.seconds(), 0).unwrap()
    }

    fn watch(&self, last: usize) -> Anomalies {
        let columns = self.states[1..].iter().enumerate().map(|(index, (spec, periods))| WatchedColumn {
            name: format!("c{index}"),
            ty: spec.ty.as_ref().unwrap(),
            counts_only: false,
            periods,
        });
        watch(&Table {
            periodic: &self.states[0].0,
            last,
            now: self.end(),
            is_live: true,
            is_filtered: false,
            is_empty: false,
            commits: vec![Commit {
                is_load: true,
                time: DateTime::from_timestamp(START, 0).unwrap(),
                ..Commit::default()
            }],
            uncommitted_changes: Vec::new(),
            updated_at: self.end(),
            rows: &self.states[0].1,
            columns: columns.collect(),
        })
    }
}

fn fold(spec: &Periodic, state: &mut Periods, times: &ArrayRef, array: Option<&ArrayRef>) {
    let column = array.map(|array| Input { array, codes: None, present: array.nulls().map(|nulls| nulls.inner()) });
    let mut folder = Folder::new(spec, None);
    folder
        .fold(state, times.len(), None, None, Some(Input { array: times, codes: None, present: None }), column)
        .unwrap();
    folder.flush(state);
}

fn told(found: &Anomalies) -> Vec<String> {
    found.anomalies.iter().map(|anomaly| format!("{} {}", anomaly.period, anomaly.finding.summary)).collect()
}
