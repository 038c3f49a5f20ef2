//! Avro values into Arrow arrays.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float32Array, Float64Array, Int32Array, Int64Array,
    ListArray, MapArray, NullArray, NullBufferBuilder, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field};
use icegauge_common::value::unscaled;
use icegauge_common::{Context, Error, Result};
use icegauge_table::avro::{AvroField, AvroType, Cursor, Logical};

use super::batch::{MAX_ROW_BYTES, row_too_large};
use super::conform::retag;

/// The values of one field. Which of its vectors are used depends on the field's type.
pub(super) struct Builder {
    valid: NullBufferBuilder,
    /// Booleans, integers, and the bits of floats.
    numbers: Vec<i64>,
    decimals: Vec<i128>,
    bytes: Vec<u8>,
    /// Into `bytes`, or into the children of a list or a map.
    offsets: Vec<i32>,
    children: Vec<Builder>,
    /// A union of several types that are not null, which Iceberg does not have.
    is_mixed: bool,
    /// How many builders it is made of, each of which takes some bytes for a value.
    nodes: usize,
}

impl Builder {
    pub(super) fn new(ty: &AvroType) -> Self {
        let children: Vec<Self> = ty.fields().iter().map(|field| Self::new(&field.ty)).collect();
        Self {
            nodes: 1 + children.iter().map(|child| child.nodes).sum::<usize>(),
            valid: NullBufferBuilder::new(0),
            numbers: Vec::new(),
            decimals: Vec::new(),
            bytes: Vec::new(),
            offsets: vec![0],
            children,
            is_mixed: matches!(ty, AvroType::Union(all) if all.iter().filter(|ty| **ty != AvroType::Null).count() > 1),
        }
    }

    /// What it holds so far.
    pub(super) fn bytes(&self) -> usize {
        let own = 8 * self.numbers.len() + 16 * self.decimals.len() + 4 * self.offsets.len() + self.bytes.len();
        own + self.children.iter().map(Self::bytes).sum::<usize>()
    }

    #[inline]
    pub(super) fn read(&mut self, cursor: &mut Cursor, ty: &AvroType) -> Result<()> {
        match cursor.branch(ty)? {
            _ if self.is_mixed => return Err(Error::new("an Avro union of several types cannot be read")),
            AvroType::Union(_) => return Err(Error::new("an Avro union cannot hold a union")),
            AvroType::Null => {
                self.push_null(ty.unwrapped());
                return Ok(());
            }
            AvroType::Boolean => self.numbers.push(cursor.array::<1>()?[0].into()),
            AvroType::Int(_) | AvroType::Long(_) => self.numbers.push(cursor.long()?),
            AvroType::Float => self.numbers.push(i32::from_le_bytes(cursor.array()?).into()),
            AvroType::Double => self.numbers.push(i64::from_le_bytes(cursor.array()?)),
            AvroType::String => self.push_bytes(cursor.bytes()?, Logical::None)?,
            AvroType::Bytes(logical) => self.push_bytes(cursor.bytes()?, *logical)?,
            AvroType::Fixed(length, logical) => self.push_bytes(cursor.take(*length)?, *logical)?,
            AvroType::Enum(symbols) => {
                let symbol = symbols.get(cursor.long()? as usize).context(|| "an Avro enum is damaged")?;
                self.push_bytes(symbol.as_bytes(), Logical::None)?;
            }
            nested => self.read_nested(cursor, nested)?,
        }
        self.valid.append_non_null();
        Ok(())
    }

    #[inline(never)]
    fn read_nested(&mut self, cursor: &mut Cursor, ty: &AvroType) -> Result<()> {
        let members = |children: &mut [Self], cursor: &mut Cursor| {
            children.iter_mut().zip(ty.fields()).try_for_each(|(child, field)| child.read(cursor, &field.ty))
        };
        if let AvroType::Record(_) = ty {
            return members(&mut self.children, cursor);
        }
        // One byte may stand for a null of any width.
        let mut room = MAX_ROW_BYTES / 8;
        cursor.items(|cursor| {
            room = room.checked_sub(self.nodes - 1).ok_or_else(row_too_large)?;
            members(&mut self.children, cursor)
        })?;
        self.push_offset(self.children.first().map_or(0, |child| child.valid.len()))
    }

    #[inline]
    fn push_bytes(&mut self, bytes: &[u8], logical: Logical) -> Result<()> {
        if let Logical::Decimal { .. } = logical {
            self.decimals.push(unscaled(bytes).context(|| "an Avro decimal is too wide")?);
            return Ok(());
        }
        self.bytes.extend_from_slice(bytes);
        self.push_offset(self.bytes.len())
    }

    #[inline]
    fn push_offset(&mut self, offset: usize) -> Result<()> {
        self.offsets.push(offset.try_into().context(|| "a batch of Avro values is over 2 GiB")?);
        Ok(())
    }

    fn push_null(&mut self, ty: &AvroType) {
        self.valid.append_null();
        match ty {
            AvroType::Record(fields) => {
                self.children.iter_mut().zip(fields).for_each(|(child, field)| child.push_null(field.ty.unwrapped()));
            }
            AvroType::Null => {}
            AvroType::Boolean | AvroType::Int(_) | AvroType::Long(_) | AvroType::Float | AvroType::Double => {
                self.numbers.push(0);
            }
            AvroType::Bytes(Logical::Decimal { .. }) | AvroType::Fixed(_, Logical::Decimal { .. }) => {
                self.decimals.push(0)
            }
            _ => self.offsets.push(self.offsets[self.offsets.len() - 1]),
        }
    }

    pub(super) fn finish(mut self, ty: &AvroType) -> Result<ArrayRef> {
        let length = self.valid.len();
        let nulls = self.valid.finish();
        let numbers = self.numbers.iter();
        let offsets = OffsetBuffer::new(self.offsets.into());
        Ok(match ty.unwrapped() {
            AvroType::Null | AvroType::Union(_) => Arc::new(NullArray::new(length)),
            AvroType::Boolean => Arc::new(BooleanArray::new(numbers.map(|n| *n != 0).collect(), nulls)),
            AvroType::Int(logical) => {
                let ints = Int32Array::new(numbers.map(|n| *n as i32).collect(), nulls);
                match logical {
                    Logical::Date => retag(&ints, DataType::Date32)?,
                    Logical::Time(unit) => retag(&ints, DataType::Time32(*unit))?,
                    _ => Arc::new(ints),
                }
            }
            AvroType::Long(logical) => {
                let longs = Int64Array::new(self.numbers.into(), nulls);
                match logical {
                    Logical::Time(unit) => retag(&longs, DataType::Time64(*unit))?,
                    Logical::Timestamp { unit, .. } => retag(&longs, DataType::Timestamp(*unit, None))?,
                    _ => Arc::new(longs),
                }
            }
            AvroType::Float => Arc::new(Float32Array::new(numbers.map(|n| f32::from_bits(*n as u32)).collect(), nulls)),
            AvroType::Double => {
                Arc::new(Float64Array::new(numbers.map(|n| f64::from_bits(*n as u64)).collect(), nulls))
            }
            AvroType::Bytes(Logical::Decimal { scale, .. }) | AvroType::Fixed(_, Logical::Decimal { scale, .. }) => {
                Arc::new(
                    Decimal128Array::new(self.decimals.into(), nulls).with_data_type(DataType::Decimal128(38, *scale)),
                )
            }
            AvroType::String | AvroType::Enum(_) | AvroType::Bytes(_) | AvroType::Fixed(..) => {
                Arc::new(BinaryArray::try_new(offsets, self.bytes.into(), nulls)?)
            }
            AvroType::Record(fields) => Arc::new(record(self.children, fields, nulls, length)?),
            AvroType::Array(element) => {
                let items = self.children.remove(0).finish(&element.ty)?;
                let field = Arc::new(Field::new("element", items.data_type().clone(), true));
                Arc::new(ListArray::try_new(field, offsets, items, nulls)?)
            }
            AvroType::Map(entry) => {
                let count = self.children[0].valid.len();
                let pairs = record(self.children, entry.as_slice(), None, count)?;
                let field = Arc::new(Field::new("entries", DataType::Struct(pairs.fields().clone()), false));
                Arc::new(MapArray::try_new(field, offsets, pairs, nulls, false)?)
            }
        })
    }
}

fn record(
    children: Vec<Builder>,
    members: &[AvroField],
    nulls: Option<NullBuffer>,
    length: usize,
) -> Result<StructArray> {
    let arrays: Vec<ArrayRef> =
        children.into_iter().zip(members).map(|(child, m)| child.finish(&m.ty)).collect::<Result<_>>()?;
    let field = |(member, array): (&AvroField, &ArrayRef)| {
        Field::new(&member.name, array.data_type().clone(), array.is_nullable())
    };
    Ok(StructArray::try_new_with_length(members.iter().zip(&arrays).map(field).collect(), arrays, nulls, length)?)
}
