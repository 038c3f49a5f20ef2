//! No figure depends on how the rows were shared out, ordered or coded.

use arrow::array::UInt32Array;
use arrow::compute::take;
use icegauge_common::encoding::{decode, encode};
use itertools::Itertools;

use super::*;
use crate::state::{Counts, Numbers, Trait};

fn figures(state: &Periods) -> Vec<String> {
    let counts = |counts: &Counts| format!("{:?}", counts.iter().collect_vec());
    let cells = state.cells.iter().map(|(period, cell)| {
        let distinct =
            (cell.distinct.count(cell.values()), cell.distinct.repeats(), cell.distinct.counts().map(counts));
        let text = (cell.text.rows_with(Trait::Digit), cell.text.shapes.as_ref().map(counts));
        format!("{period:?} {} {} {:?} {distinct:?} {text:?}", cell.count, cell.nulls, cell.numbers)
    });
    cells.collect()
}

#[test]
fn any_split_and_order_equals_one_pass() {
    for (seed, kind) in seeds().cartesian_product(0..KINDS) {
        let (mut rng, rows) = (Rng::with_seed(seed), 3000);
        let spec = Periodic { kept: 5, ..Loaded::new(0, Every::DAY, KINDS).states.remove(kind + 1).0 };
        let days: Vec<u32> = (0..rows).map(|_| rng.u32(..9)).collect();
        let calendar = (0..9).map(|day| (START + day * 86_400) * 1_000_000);
        let calendar: ArrayRef = Arc::new(TimestampMicrosecondArray::from_iter_values(calendar));
        let (times, array) =
            (take(&calendar, &UInt32Array::from(days.clone()), None).unwrap(), column(kind, &mut rng, 0, rows));
        let mut whole = Periods::new(&spec, &[]);
        fold(&spec, &mut whole, &times, Some(&array));
        assert_eq!(whole.cells.keys().map(|period| period.0 - START / 86_400).collect_vec(), [4, 5, 6, 7, 8]);

        let mut order: Vec<u32> = (0..rows as u32).collect();
        rng.shuffle(&mut order);
        let mut sum = Periods::new(&spec, &[]);
        for piece in order.chunks(rng.usize(3..1500)) {
            let (mut part, mut folder) = (Periods::new(&spec, &[]), Folder::new(&spec, None));
            for codes in piece.chunks(200) {
                let present = codes.iter().map(|row| array.is_valid(*row as usize)).collect();
                let day_codes = codes.iter().map(|row| days[*row as usize]).collect_vec();
                let time = Input { array: &calendar, codes: Some(&day_codes), present: None };
                let column = Input { array: &array, codes: Some(codes), present: Some(&present) };
                folder.fold(&mut part, codes.len(), None, None, Some(time), Some(column)).unwrap();
            }
            folder.flush(&mut part);
            sum.merge(decode(&encode(&part)).unwrap());
        }
        assert_eq!(figures(&sum), figures(&whole), "seed {seed}, kind {kind}");
    }
}

#[test]
fn means_and_deviations_are_those_of_the_values() {
    let of = |values: &[f64]| {
        let mut numbers = Numbers::default();
        values.iter().for_each(|value| numbers.add(*value, 3));
        (numbers.mean(), numbers.stddev())
    };
    assert_eq!(of(&[2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0]), (5.0, 2.0));
    assert_eq!(of(&[-0.25, 0.25, 0.0, 0.0]).0, 0.0);
    assert_eq!(of(&[0.1, 0.1]), (0.1, 0.0));
    assert_eq!(of(&[1e6, -0.5]), (499_999.75, 500_000.25));
    assert_eq!(of(&[f64::MAX, 0.0]).0, f64::MAX / 2.0);
}

#[test]
fn distinct_counts_are_near_the_truth() {
    for distinct in [300, 5000] {
        let (spec, mut state) = Loaded::new(0, Every::DAY, KINDS).states.remove(3);
        let values: ArrayRef = Arc::new(Int64Array::from_iter_values((0..20_000).map(|row| row % distinct)));
        let times: ArrayRef = Arc::new(TimestampMicrosecondArray::from_value(0, 20_000));
        fold(&spec, &mut state, &times, Some(&values));
        let estimate = state.cells[&(0, 0)].distinct.count(20_000);
        assert!((estimate / distinct as f64 - 1.0).abs() < 0.27, "{estimate} for {distinct}");
    }
}
