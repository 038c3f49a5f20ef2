//! The digests of all the values of an array.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, Time64MicrosecondType,
    TimestampMicrosecondType, TimestampNanosecondType,
};
use icegauge_common::schema::Type;
use icegauge_common::value::natives;

use super::value::{NANOS_PER_DAY, Seed};
use super::{Digest, variant};

pub(super) fn of(array: &dyn Array, ty: &Type, seed: Seed) -> Vec<Digest> {
    let mut digests = vec![0; array.len()];
    add(array, ty, seed, &mut digests);
    digests
}

/// Adds the digest of each value that is not null to its row's.
fn add(array: &dyn Array, ty: &Type, seed: Seed, sums: &mut [Digest]) {
    fold(array, ty, seed, sums, accumulate);
}

#[inline(always)]
pub(super) fn accumulate(sum: &mut Digest, digest: Digest) {
    *sum = sum.wrapping_add(digest);
}

/// Calls `take` with the row and the digest of each value that is not null.
pub(super) fn fold<T>(array: &dyn Array, ty: &Type, seed: Seed, rows: &mut [T], take: impl Fn(&mut T, Digest)) {
    let rows = Target::new(rows, array.nulls(), take);
    match ty {
        Type::Unknown => {}
        Type::Boolean => {
            let (values, digests) = (array.as_boolean().values(), [seed.boolean(false), seed.boolean(true)]);
            rows.by_index(|row| digests[usize::from(values.value(row))]);
        }
        Type::Int => rows.by_value(natives::<Int32Type>(array), |value| seed.integer(value.into())),
        Type::Long => rows.by_value(natives::<Int64Type>(array), |value| seed.integer(value)),
        Type::Decimal { scale, .. } => rows.by_value(natives::<Decimal128Type>(array), seed.decimals(*scale)),
        Type::Float => rows.by_value(natives::<Float32Type>(array), |value| seed.float(value.into())),
        Type::Double => rows.by_value(natives::<Float64Type>(array), |value| seed.float(value)),
        Type::Date => {
            rows.by_value(natives::<Date32Type>(array), |days| seed.instant(days.into(), NANOS_PER_DAY));
        }
        Type::Time => rows.by_value(natives::<Time64MicrosecondType>(array), |micros| seed.time(micros)),
        Type::Timestamp { nanos: false, .. } => {
            rows.by_value(natives::<TimestampMicrosecondType>(array), |micros| seed.instant(micros, 1000));
        }
        Type::Timestamp { nanos: true, .. } => {
            rows.by_value(natives::<TimestampNanosecondType>(array), |nanos| seed.instant(nanos, 1));
        }
        Type::String | Type::Binary | Type::Uuid | Type::Fixed(_) | Type::Spatial(_) => {
            if let Some(fixed) = array.as_fixed_size_binary_opt() {
                return rows.by_index(|row| seed.bytes(fixed.value(row)));
            }
            let binary = array.as_binary::<i32>();
            let (offsets, bytes) = (binary.value_offsets(), binary.value_data());
            rows.by_index(|row| seed.bytes(&bytes[offsets[row] as usize..offsets[row + 1] as usize]));
        }
        Type::Variant => {
            let [metadata, value] = [0, 1].map(|part| array.as_struct().column(part).as_binary::<i32>());
            rows.by_index(|row| {
                let value = value.is_valid(row).then(|| value.value(row));
                variant::digest(metadata.value(row), value, seed)
            });
        }
        Type::Struct(members) => {
            let mut sums = vec![0; array.len()];
            for (member, values) in members.iter().zip(array.as_struct().columns()) {
                add(values, &member.ty, seed.below(&member.name), &mut sums);
            }
            rows.by_value(&sums, |sum| seed.nested(sum));
        }
        Type::List(element) => {
            let list = array.as_list::<i32>();
            let spans = Spans(list.value_offsets());
            let elements = of(&spans.items(list.values()), &element.ty, seed.below("element"));
            rows.by_index(|row| seed.list(elements[spans.of(row)].iter().copied()));
        }
        Type::Map(entry) => {
            let map = array.as_map();
            let spans = Spans(map.value_offsets());
            let mut entries = of(&spans.items(map.keys()), &entry[0].ty, seed.below("key"));
            add(&spans.items(map.values()), &entry[1].ty, seed.below("value"), &mut entries);
            rows.by_index(|row| seed.map(entries[spans.of(row)].iter().copied()));
        }
    }
}

/// The rows that get digests, which of them are null, and how each takes its digest.
pub(super) struct Target<'a, T, F> {
    rows: &'a mut [T],
    nulls: Option<&'a NullBuffer>,
    take: F,
}

impl<'a, T, F: Fn(&mut T, Digest)> Target<'a, T, F> {
    pub(super) fn new(rows: &'a mut [T], nulls: Option<&'a NullBuffer>, take: F) -> Self {
        Self { rows, nulls: nulls.filter(|nulls| nulls.null_count() > 0), take }
    }

    #[inline(always)]
    pub(super) fn by_value<V: Copy>(self, values: &[V], digest: impl Fn(V) -> Digest) {
        for run in valid_runs(self.nulls, values.len()) {
            for (row, value) in self.rows[run.clone()].iter_mut().zip(&values[run]) {
                (self.take)(row, digest(*value));
            }
        }
    }

    #[inline(always)]
    fn by_index(self, digest: impl Fn(usize) -> Digest) {
        for run in valid_runs(self.nulls, self.rows.len()) {
            for (row, index) in self.rows[run.clone()].iter_mut().zip(run) {
                (self.take)(row, digest(index));
            }
        }
    }
}

fn valid_runs(nulls: Option<&NullBuffer>, rows: usize) -> impl Iterator<Item = Range<usize>> {
    let runs = nulls.into_iter().flat_map(NullBuffer::valid_slices).map(|(start, end)| start..end);
    runs.chain(nulls.is_none().then_some(0..rows))
}

/// The offsets of a list or a map. A slice of one still has the items of all the other rows.
struct Spans<'a>(&'a [i32]);

impl Spans<'_> {
    fn items(&self, all: &dyn Array) -> ArrayRef {
        all.slice(self.0[0] as usize, (self.0[self.0.len() - 1] - self.0[0]) as usize)
    }

    /// Where a row's are among [`Self::items`].
    fn of(&self, row: usize) -> Range<usize> {
        (self.0[row] - self.0[0]) as usize..(self.0[row + 1] - self.0[0]) as usize
    }
}
