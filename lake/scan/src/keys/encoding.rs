//! A row's key as one integer, where its parts fit in 128 bits, and otherwise as bytes. Two keys are equal exactly
//! when their values are.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Scalar, new_empty_array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{CastOptions, cast, cast_with_options, filter};
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type};
use icegauge_common::schema::Type;
use icegauge_common::value::integers;
use icegauge_common::{Context, Result};

use crate::read::Values;

pub enum Keys {
    /// The key of one integer column keeps its order, so a dense range of values is a dense range of keys.
    Narrow(Vec<u64>),
    Wide(Vec<u128>),
    Bytes(BinaryArray),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Key<'a> {
    Packed(u128),
    Bytes(&'a [u8]),
}

/// One column of a key, or half of a wide decimal.
enum KeyColumn {
    /// Of 32 or 64 bits.
    Bits(Vec<u64>, u32),
    Bytes(BinaryArray),
}

/// The rows in which some part of the key is null.
pub fn null_parts(columns: &[Values]) -> Option<NullBuffer> {
    columns.iter().fold(None, |all, values| NullBuffer::union(all.as_ref(), values.nulls().as_ref()))
}

impl Keys {
    /// The columns are first cast to `types`. The key of a row with a null means nothing.
    pub fn new(columns: &[Values], types: &[Type]) -> Result<Self> {
        let mut all = Vec::new();
        for (values, ty) in columns.iter().zip(types) {
            all.extend(key_columns(values.to_array()?, ty)?);
        }
        let rows = columns.first().map_or(0, Values::rows);
        let width: u32 = all.iter().map(|column| if let KeyColumn::Bits(_, bits) = column { *bits } else { 129 }).sum();
        Ok(match (all.len(), width) {
            (1, _) => match all.remove(0) {
                KeyColumn::Bits(values, _) => Self::Narrow(values),
                KeyColumn::Bytes(array) => Self::Bytes(array),
            },
            (_, ..=64) => Self::Narrow(packed(&all, rows).iter().map(|key| *key as u64).collect()),
            (_, ..=128) => Self::Wide(packed(&all, rows)),
            _ => Self::Bytes(joined(&all, rows)?),
        })
    }

    pub fn are_bytes(types: &[Type]) -> bool {
        let none: Vec<Values> = types.iter().map(|ty| Values::Plain(new_empty_array(&ty.to_arrow()))).collect();
        matches!(Self::new(&none, types), Ok(Self::Bytes(_)))
    }

    /// Keys in which a null is a value of its own.
    pub fn with_nulls(columns: &[Values], types: &[Type]) -> Result<Self> {
        let mut parts = Vec::new();
        let mut part_types = Vec::new();
        for (values, ty) in columns.iter().zip(types) {
            let nulls = values.nulls();
            let valid =
                nulls.as_ref().map_or_else(|| BooleanBuffer::new_set(values.rows()), |nulls| nulls.inner().clone());
            let mask = BooleanArray::new(valid, None);
            let mut cleared = values.to_array()?;
            if nulls.is_some() {
                // What lies under a null could differ from row to row.
                cleared = zip(&mask, &cleared, &Scalar::new(new_null_array(cleared.data_type(), 1)))?;
            }
            parts.extend([Values::Plain(cleared), Values::Plain(Arc::new(mask))]);
            part_types.extend([ty.clone(), Type::Boolean]);
        }
        Self::new(&parts, &part_types)
    }

    pub fn filter(&self, mask: &BooleanBuffer) -> Result<Self> {
        Ok(match self {
            Self::Narrow(keys) => Self::Narrow(mask.set_indices().map(|row| keys[row]).collect()),
            Self::Wide(keys) => Self::Wide(mask.set_indices().map(|row| keys[row]).collect()),
            Self::Bytes(keys) => Self::Bytes(filter(keys, &BooleanArray::new(mask.clone(), None))?.as_binary().clone()),
        })
    }

    /// As [`Self::filter`]. No mask means all.
    pub fn only(self, mask: Option<&BooleanBuffer>) -> Result<Self> {
        Ok(mask.map(|mask| self.filter(mask)).transpose()?.unwrap_or(self))
    }

    /// Whether each is greater than the one before.
    pub fn ascend(&self) -> bool {
        match self {
            Self::Narrow(keys) => keys.is_sorted_by(|a, b| a < b),
            Self::Wide(keys) => keys.is_sorted_by(|a, b| a < b),
            Self::Bytes(keys) => (1..keys.len()).all(|row| keys.value(row - 1) < keys.value(row)),
        }
    }

    /// The rows of the least and of the greatest. There must be a key.
    pub fn extremes(&self) -> (usize, usize) {
        fn of<T: Ord + Copy>(rows: usize, key: impl Fn(usize) -> T) -> (usize, usize) {
            let (mut least, mut greatest) = ((key(0), 0), (key(0), 0));
            for (key, row) in (1..rows).map(|row| (key(row), row)) {
                if key < least.0 {
                    least = (key, row);
                } else if key > greatest.0 {
                    greatest = (key, row);
                }
            }
            (least.1, greatest.1)
        }
        match self {
            Self::Narrow(keys) => of(keys.len(), |row| keys[row]),
            Self::Wide(keys) => of(keys.len(), |row| keys[row]),
            Self::Bytes(keys) => of(keys.len(), |row| keys.value(row)),
        }
    }

    pub fn hashes(&self) -> Vec<u64> {
        match self {
            Self::Narrow(keys) => keys.iter().map(|key| Key::Packed((*key).into()).hash()).collect(),
            Self::Wide(keys) => keys.iter().map(|key| Key::Packed(*key).hash()).collect(),
            Self::Bytes(keys) => (0..keys.len()).map(|row| Key::Bytes(keys.value(row)).hash()).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Narrow(keys) => keys.len(),
            Self::Wide(keys) => keys.len(),
            Self::Bytes(keys) => keys.len(),
        }
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Key<'_> {
        match self {
            Self::Narrow(keys) => Key::Packed(keys[row].into()),
            Self::Wide(keys) => Key::Packed(keys[row]),
            Self::Bytes(keys) => Key::Bytes(keys.value(row)),
        }
    }
}

impl<'a> Key<'a> {
    /// Bytes that sort as the key does.
    pub fn ordered(self) -> Cow<'a, [u8]> {
        match self {
            Self::Packed(key) => Cow::Owned(key.to_be_bytes().to_vec()),
            Self::Bytes(bytes) => Cow::Borrowed(bytes),
        }
    }

    /// The same on every worker.
    #[inline(always)]
    pub fn hash(self) -> u64 {
        let fold = |a: u64, b: u64| {
            let product = u128::from(a) * u128::from(b);
            product as u64 ^ (product >> 64) as u64
        };
        match self {
            Self::Packed(key) => {
                let high = fold((key >> 64) as u64 ^ 0x243f_6a88_85a3_08d3, 0x9e37_79b9_7f4a_7c15);
                fold(fold(key as u64 ^ high, 0xbf58_476d_1ce4_e5b9), 0x94d0_49bb_1331_11eb)
            }
            Self::Bytes(bytes) => xxhash_rust::xxh3::xxh3_64(bytes),
        }
    }
}

fn key_columns(array: ArrayRef, ty: &Type) -> Result<Vec<KeyColumn>> {
    // Text may come as its stored bytes, which need not be UTF-8.
    if let Type::String | Type::Uuid | Type::Binary | Type::Fixed(_) = ty {
        return Ok(vec![KeyColumn::Bytes(cast(&array, &DataType::Binary)?.as_binary().clone())]);
    }
    let array = cast_with_options(&array, &ty.to_arrow(), &CastOptions { safe: false, ..CastOptions::default() })?;
    Ok(vec![match ty {
        Type::Float => KeyColumn::Bits(
            array.as_primitive::<Float32Type>().values().iter().map(|v| v.to_bits().into()).collect(),
            32,
        ),
        Type::Double => {
            KeyColumn::Bits(array.as_primitive::<Float64Type>().values().iter().map(|v| v.to_bits()).collect(), 64)
        }
        Type::Decimal { precision: 19.., .. } => {
            let half = |shift: u32| {
                array.as_primitive::<Decimal128Type>().values().iter().map(|v| (v >> shift) as u64).collect()
            };
            return Ok(vec![KeyColumn::Bits(half(64), 64), KeyColumn::Bits(half(0), 64)]);
        }
        Type::Boolean | Type::Int | Type::Date => {
            KeyColumn::Bits(integers(ty, &array)?.iter().map(|value| (*value as u32 ^ 1 << 31).into()).collect(), 32)
        }
        _ => KeyColumn::Bits(integers(ty, &array)?.iter().map(|value| *value as u64 ^ 1 << 63).collect(), 64),
    }])
}

fn packed(columns: &[KeyColumn], rows: usize) -> Vec<u128> {
    if let [KeyColumn::Bits(high, _), KeyColumn::Bits(low, bits)] = columns {
        let unit = 1u128 << bits;
        return high.iter().zip(low).map(|(high, low)| (u128::from(*high) * unit) | u128::from(*low)).collect();
    }
    let mut keys = vec![0u128; rows];
    for column in columns {
        if let KeyColumn::Bits(values, bits) = column {
            let shifted = |key: u128| if *bits == 64 { key << 64 } else { key << 32 };
            keys.iter_mut().zip(values).for_each(|(key, value)| *key = shifted(*key) | u128::from(*value));
        }
    }
    keys
}

fn joined(columns: &[KeyColumn], rows: usize) -> Result<BinaryArray> {
    let mut bytes = Vec::new();
    let mut offsets = vec![0];
    for row in 0..rows {
        for column in columns {
            match column {
                KeyColumn::Bits(values, 64) => bytes.extend(values[row].to_le_bytes()),
                KeyColumn::Bits(values, _) => bytes.extend((values[row] as u32).to_le_bytes()),
                KeyColumn::Bytes(values) => {
                    bytes.extend(values.value_length(row).to_le_bytes());
                    bytes.extend_from_slice(values.value(row));
                }
            }
        }
        offsets.push(i32::try_from(bytes.len()).context(|| "a batch of keys is over 2 GiB")?);
    }
    Ok(BinaryArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), None)?)
}
