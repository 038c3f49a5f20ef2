//! The values that miss a rule most often.

use std::cmp::{Ordering, Reverse};
use std::collections::HashMap;

use icegauge_common::causes::MissedValue;
use icegauge_common::value::Value;
use icegauge_measure::measurement::Measurement;
use itertools::Itertools;
use serde_json::Value as Json;

const MOST_VALUES: usize = 10;

/// Of equally frequent values, the least come first.
pub(super) fn most_missed(measurement: &Measurement, counted: &HashMap<u128, (Vec<Value>, u64)>) -> Vec<MissedValue> {
    let order = |a: &Value, b: &Value| {
        let has_order = |value: &Value| value.compare(value).is_some();
        a.compare(b).unwrap_or_else(|| has_order(a).cmp(&has_order(b)))
    };
    let most = counted.iter().k_smallest_by(MOST_VALUES, |(hash_a, (a, count_a)), (hash_b, (b, count_b))| {
        let by_value = || a.iter().zip(b).map(|(a, b)| order(a, b)).fold(Ordering::Equal, Ordering::then);
        Reverse(count_a).cmp(&Reverse(count_b)).then_with(by_value).then(hash_a.cmp(hash_b))
    });
    let json = |values: &[Value]| -> Json {
        match (values, &measurement.columns[..]) {
            ([value], [column]) => value.to_json(column.ty()),
            (_, columns) => {
                let named = columns.iter().zip(values).map(|(it, value)| (it.column().name(), value.to_json(it.ty())));
                named.collect()
            }
        }
    };
    most.map(|(_, (values, count))| MissedValue { value: json(values), count: *count }).collect()
}
