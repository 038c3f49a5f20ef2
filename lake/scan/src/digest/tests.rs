use std::collections::HashSet;

use arrow::array::{
    AsArray, BinaryArray, BooleanArray, Date32Array, Decimal128Array, FixedSizeBinaryArray, Float32Array, Float64Array,
    Int32Array, Int64Array, Int64Builder, ListArray, MapBuilder, StructArray, Time64MicrosecondArray,
    TimestampMicrosecondArray, TimestampNanosecondArray, UInt32Array,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use icegauge_catalog::Catalogs;
use icegauge_common::schema::Type;
use icegauge_table::Selector;
use parquet::variant::{Variant, VariantBuilder};

use super::*;
use crate::budget::Budget;
use crate::plan::{Opened, Plan};
use crate::split::Reading;
use crate::{Reader, SnapshotRows};

fn field(name: &str, ty: Type) -> Field {
    Field::optional(1, name, ty)
}

fn digests(ty: Type, array: impl Array + 'static) -> Vec<Digest> {
    ColumnDigester::new(&field("c", ty)).of(&Values::Plain(Arc::new(array)))
}

fn of(ty: &str, array: impl Array + 'static) -> Vec<Digest> {
    digests(ty.parse().unwrap(), array)
}

fn all_differ(digests: &[Digest]) -> bool {
    digests.iter().collect::<HashSet<_>>().len() == digests.len()
}

fn longs(values: impl IntoIterator<Item = i64>) -> Values {
    Values::Plain(Arc::new(Int64Array::from_iter_values(values)))
}

fn sum_of(rows: &[[i64; 2]]) -> Sum {
    let columns = [0, 1].map(|column| longs(rows.iter().map(|row| row[column])));
    let mut sum = Sum::default();
    sum.add(&RowDigester::new(&[field("a", Type::Long), field("b", Type::Long)]).of(&columns, rows.len()), None);
    sum
}

#[test]
fn a_number_has_one_digest_in_every_exact_type() {
    let mut rng = fastrand::Rng::with_seed(1);
    let values: Vec<i32> = (0..200).map(|_| rng.i32(..) >> rng.u32(0..32)).collect();
    let expected = of("int", Int32Array::from(values.clone()));
    assert_eq!(of("long", Int64Array::from_iter_values(values.iter().map(|value| i64::from(*value)))), expected);
    for scale in 0..=28 {
        let unscaled = values.iter().map(|value| i128::from(*value) * 10i128.pow(scale));
        assert_eq!(of(&format!("decimal(38,{scale})"), Decimal128Array::from_iter_values(unscaled)), expected);
    }
}

#[test]
fn decimals_are_equal_exactly_when_their_numbers_are() {
    let mut rng = fastrand::Rng::with_seed(2);
    let one = |unscaled: i128, scale: u32| of(&format!("decimal(38,{scale})"), Decimal128Array::from(vec![unscaled]));
    for _ in 0..2000 {
        let (digits, scale) = (rng.u32(1..38), rng.u32(0..38));
        let unscaled = rng.i128(1..10i128.pow(digits)) * if rng.bool() { 1 } else { -1 };
        let more = rng.u32(1..=38 - digits.max(scale));
        assert_eq!(one(unscaled, scale), one(unscaled * 10i128.pow(more), scale + more));
        assert_ne!(one(unscaled, scale), one(unscaled * 10i128.pow(more) + 1, scale + more));
        assert_ne!(one(unscaled, scale), one(unscaled, scale + more));
    }
}

#[test]
fn floats_keep_the_sign_of_zero_and_have_one_nan() {
    let narrow = [0.0, -0.0, 0.1, f32::INFINITY, f32::NAN];
    let expected = of("float", Float32Array::from(narrow.to_vec()));
    assert_eq!(of("double", Float64Array::from(narrow.map(f64::from).to_vec())), expected);
    assert!(all_differ(&expected));
    assert_eq!(of("double", Float64Array::from(vec![f64::from_bits(0xfff0_0000_0000_0001)])), expected[4..]);
}

#[test]
fn an_instant_has_one_digest_in_every_unit() {
    let expected = of("date", Date32Array::from(vec![-3, 20_000]));
    let ticks = |per_day: i64| vec![-3 * per_day, 20_000 * per_day];
    assert_eq!(of("timestamp", TimestampMicrosecondArray::from(ticks(86_400_000_000))), expected);
    assert_eq!(of("timestamp_ns", TimestampNanosecondArray::from(ticks(86_400_000_000_000))), expected);
    assert!(all_differ(&of("timestamp", TimestampMicrosecondArray::from(vec![i64::MIN, 0, 1 << 61, i64::MAX]))));
}

#[test]
fn the_zero_of_each_kind_differs_from_the_others_and_from_null() {
    let zeros = [
        of("boolean", BooleanArray::from(vec![Some(false), Some(true), None])),
        of("long", Int64Array::from(vec![0])),
        of("double", Float64Array::from(vec![0.0])),
        of("date", Date32Array::from(vec![0])),
        of("time", Time64MicrosecondArray::from(vec![0])),
        of("string", BinaryArray::from_iter_values([&b""[..], &[0; 8], &[0; 16], b"\xff", b"\xfe"])),
    ];
    assert!(all_differ(&zeros.concat()));
    assert_eq!(of("uuid", FixedSizeBinaryArray::try_from_iter([[0; 16]].iter()).unwrap())[0], zeros[5][2]);
}

#[test]
fn codes_slices_and_what_lies_under_a_null_make_no_difference() {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut digester = ColumnDigester::new(&field("c", Type::Long));
    for _ in 0..50 {
        let dictionary: ArrayRef = Arc::new(Int64Array::from_iter_values((0..7).map(|_| rng.i64(..))));
        for _ in 0..3 {
            let codes: UInt32Array = (0..90).map(|_| (rng.u8(..5) > 0).then(|| rng.u32(0..7))).collect();
            let coded = Values::Coded { dictionary: dictionary.clone(), codes };
            let plain = coded.to_array().unwrap();
            let noisy = plain.as_primitive::<Int64Type>().iter().map(|value| value.unwrap_or_else(|| rng.i64(..)));
            let plain = Values::Plain(Arc::new(Int64Array::new(noisy.collect(), plain.nulls().cloned())));
            let expected = digester.of(&plain);
            assert_eq!(digester.of(&coded), expected);
            assert_eq!(digester.of(&coded.slice(13, 60)), expected[13..73]);
            assert_eq!(digester.of(&plain.slice(13, 60)), expected[13..73]);
        }
    }
}

#[test]
fn lists_differ_by_order_length_and_nulls() {
    let lists = [vec![], vec![None], vec![None, None], vec![Some(1)], vec![Some(1), None], vec![None, Some(1)]];
    let lists = lists.into_iter().chain([vec![Some(1), Some(2)], vec![Some(2), Some(1)]]).map(Some).chain([None]);
    let array = ListArray::from_iter_primitive::<Int64Type, _, _>(lists);
    let ty = Type::List(Box::new(field("element", Type::Long)));
    let expected = digests(ty.clone(), array.clone());
    assert!(all_differ(&expected));
    assert_eq!(digests(ty, array.slice(4, 3)), expected[4..7]);
}

#[test]
fn a_maps_order_does_not_count_but_which_key_has_which_value_does() {
    let mut builder = MapBuilder::new(None, Int64Builder::new(), Int64Builder::new());
    let maps: [&[(i64, i64)]; 6] = [&[(1, 2), (3, 4)], &[(3, 4), (1, 2)], &[(1, 4), (3, 2)], &[(2, 1)], &[(1, 2)], &[]];
    for entries in maps {
        for (key, value) in entries {
            builder.keys().append_value(*key);
            builder.values().append_value(*value);
        }
        builder.append(true).unwrap();
    }
    builder.append(false).unwrap();
    let ty = Type::Map(Box::new([field("key", Type::Long), field("value", Type::Long)]));
    let array = builder.finish();
    let all = digests(ty.clone(), array.clone());
    assert_eq!(all[0], all[1]);
    assert!(all_differ(&all[1..]));
    assert_eq!(digests(ty, array.slice(2, 3)), all[2..5]);
}

#[test]
fn a_structs_members_are_matched_by_name() {
    let one = |members: &[(&str, Option<i64>)], is_valid: bool| {
        let column = |value: Option<i64>| Arc::new(Int64Array::from(vec![value])) as ArrayRef;
        let columns: Vec<_> = members.iter().map(|(name, value)| (*name, column(*value))).collect();
        let (fields, columns, _) = StructArray::try_from(columns).unwrap().into_parts();
        let ty = Type::Struct(members.iter().map(|(name, _)| field(name, Type::Long)).collect());
        digests(ty, StructArray::new(fields, columns, Some(NullBuffer::from(vec![is_valid]))))[0]
    };
    let expected = one(&[("a", Some(1)), ("b", Some(2))], true);
    assert_eq!(one(&[("b", Some(2)), ("c", None), ("a", Some(1))], true), expected);
    let swapped = one(&[("a", Some(2)), ("b", Some(1))], true);
    assert!(all_differ(&[expected, swapped, one(&[("a", None)], true), one(&[("a", None)], false)]));
}

#[test]
fn variants_are_compared_by_value() {
    let one = |(metadata, value): (Vec<u8>, Vec<u8>)| {
        let part = |bytes| Arc::new(BinaryArray::from_iter_values([bytes])) as ArrayRef;
        of("variant", StructArray::try_from(vec![("metadata", part(metadata)), ("value", part(value))]).unwrap())[0]
    };
    let object = |members: &[(&str, Variant)]| {
        let mut builder = VariantBuilder::new();
        let mut object = builder.new_object();
        members.iter().for_each(|(name, value)| object.insert(name, value.clone()));
        object.finish();
        one(builder.finish())
    };
    let expected = object(&[("a", Variant::Int8(1)), ("b", "x".into())]);
    assert_eq!(object(&[("b", Variant::String("x")), ("a", Variant::Int64(1))]), expected);
    assert!(all_differ(&[
        expected,
        object(&[("b", Variant::Int8(1)), ("a", "x".into())]),
        object(&[("a", Variant::Int8(1)), ("b", Variant::Binary(b"x"))]),
        object(&[("a", Variant::Null)]),
        object(&[]),
        one((vec![9], vec![1])),
        one((vec![9], vec![2])),
        0,
    ]));
}

#[test]
fn sums_merge_in_any_order() {
    let mut rng = fastrand::Rng::with_seed(4);
    let mut rows: Vec<[i64; 2]> = (0..300).map(|_| [rng.i64(0..9), rng.i64(0..9)]).collect();
    let expected = sum_of(&rows);
    for size in [1, 7, 299] {
        rng.shuffle(&mut rows);
        let mut merged = Sum::default();
        rows.chunks(size).for_each(|part| merged.merge(sum_of(part)));
        assert_eq!(merged, expected);
    }
    let (mut masked, mut kept) = (Sum::default(), Sum::default());
    masked.add(&[5, 6, 7], Some(&BooleanBuffer::from(vec![true, false, true])));
    kept.add(&[7, 5], None);
    assert_eq!(masked, kept);
}

#[test]
fn no_two_small_tables_have_one_sum() {
    let rows: Vec<[i64; 2]> = (0..25).map(|index| [index / 5 - 2, index % 5 - 2]).collect();
    let mut sums = Vec::new();
    for first in 0..rows.len() {
        for second in first..rows.len() {
            sums.extend((second..rows.len()).map(|third| sum_of(&[rows[first], rows[second], rows[third]]).digest));
        }
    }
    assert!(all_differ(&sums));
}

#[test]
fn each_bit_of_a_value_turns_each_bit_of_its_digest_half_the_time() {
    let mut digester = ColumnDigester::new(&field("c", Type::Long));
    let before = digester.of(&longs(0..400));
    for input in 0..64 {
        let after = digester.of(&longs((0..400).map(|value| value ^ (1 << input))));
        for output in 0..128 {
            let turned = before.iter().zip(&after).filter(|(a, b)| (*a ^ *b) >> output & 1 == 1).count();
            assert!((120..280).contains(&turned), "bit {input} turns bit {output} {turned} times in 400");
        }
    }
}

/// `all_types` has more columns than are read together.
#[tokio::test]
async fn a_tables_sum_is_that_of_its_live_rows_as_plain_arrays() {
    let reader = Reader::new(Budget::detect()).unwrap();
    for name in ["all_types", "deletes_avro", "deletes_orc", "deletion_vectors", "evolution", "shredded_variants"] {
        let fixture = format!("../../tests/fixtures/{name}");
        let source = Catalogs::default().find(&fixture, env!("CARGO_MANIFEST_DIR")).await.unwrap();
        let table = Arc::new(Opened::new(source, None, None, &[], &Selector::Current).await.unwrap());
        let mut rows = SnapshotRows::of(table.clone(), reader.clone()).await.unwrap();
        let (mut digester, mut expected) = (RowDigester::new(&table.schema.fields), Sum::default());
        while let Some(batch) = rows.batches.try_next().await.unwrap() {
            let columns: Vec<Values> = batch.columns().iter().cloned().map(Values::Plain).collect();
            expected.add(&digester.of(&columns, batch.num_rows()), None);
        }
        assert!(expected.rows > 0);
        let plan = Plan::new(table.clone(), Reading::of(&table.table), None).await.unwrap();
        assert_eq!(table::sum_of(&plan, &reader, |_| {}).await.unwrap(), expected, "{name}");
    }
}
