//! From the batches of one side of a column to what is compared, and to what is shown.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{Decimal128Type, Float64Type};
use icegauge_common::schema::{Field, Type};
use icegauge_common::value::Value;
use icegauge_common::{Error, Result};
use icegauge_measure::compare::{Margin, Operand};
use icegauge_scan::digest::{ColumnDigester, Digest};
use icegauge_scan::normal::Normalizer;
use icegauge_scan::read::{Values, faithful};

/// It takes the values of its operand's root, in the faithful form.
pub(super) struct OperandReader<'a> {
    operand: &'a Operand,
    digester: ColumnDigester,
}

/// The columns to select for these operands.
pub(super) fn roots(operands: &[Operand]) -> Vec<Field> {
    operands.iter().map(|operand| operand.column.root.clone()).collect()
}

impl<'a> OperandReader<'a> {
    /// `first` is the index of the first operand in its row. A column is known by its index, since its name may differ.
    pub(super) fn all(operands: &'a [Operand], first: usize) -> Vec<Self> {
        let reader = |(operand, index): (&'a Operand, usize)| {
            let ty = operand.converted.as_ref().unwrap_or(operand.column.ty());
            Self { operand, digester: ColumnDigester::new(&Field::optional(0, index.to_string(), ty.clone())) }
        };
        operands.iter().zip(first..).map(reader).collect()
    }

    /// The operand's own values. Each struct above it has no other member.
    pub(super) fn values(&self, root: &Values) -> Result<Values> {
        let member = |parent: Values, _| Ok(Values::Plain(parent.to_array()?.as_struct().column(0).clone()));
        self.operand.column.path.iter().try_fold(root.clone(), member)
    }

    /// Calls `take` with each row whose cell is not null, and that cell's digest.
    #[inline]
    pub(super) fn fold<T>(&mut self, root: &Values, rows: &mut [T], take: impl Fn(&mut T, Digest)) -> Result<()> {
        let mut values = self.values(root)?;
        if let Some(ty) = self.operand.converted.as_ref().filter(|ty| *ty != self.operand.column.ty()) {
            let converted = convert(&values, self.operand.column.column().field(), ty, false)?;
            values = Values::Plain(cast(&converted, &faithful::data_type(ty))?);
        }
        self.digester.fold(&values, rows, take);
        Ok(())
    }

    pub(super) fn add_to(&mut self, root: &Values, rows: &mut [Digest]) -> Result<()> {
        self.fold(root, rows, |sum, digest| *sum = sum.wrapping_add(digest))
    }

    pub(super) fn digests(&mut self, root: &Values) -> Result<Vec<Digest>> {
        let mut digests = vec![0; root.rows()];
        self.add_to(root, &mut digests).map(|()| digests)
    }

    /// Each cell's number if the column has a margin, and otherwise its digest.
    pub(super) fn words(&mut self, root: &Values) -> Result<Vec<u128>> {
        let Some(margin) = &self.operand.margin else { return self.digests(root) };
        let numbers = convert(&self.values(root)?, self.operand.column.column().field(), &margin.ty, false)?;
        Ok(match numbers.as_primitive_opt::<Float64Type>() {
            Some(floats) => floats.iter().map(|float| float.map_or(Margin::NULL, |it| it.to_bits().into())).collect(),
            None => {
                let decimals = numbers.as_primitive::<Decimal128Type>().iter();
                decimals.map(|decimal| decimal.map_or(Margin::NULL, |it| it as u128)).collect()
            }
        })
    }
}

/// A cell, with the sign of its zero and with the bytes of text that is not UTF-8, which may be all that differs.
pub(super) fn value(values: &Values, row: usize, ty: &Type) -> Result<Value> {
    let cell = Values::Plain(values.slice(row, 1).to_array()?);
    let is_shown_as_stored = ty.is_float() || *ty == Type::String;
    Ok(if is_shown_as_stored { cell } else { Normalizer::new(ty).apply(&cell)?.values }.value(0, ty))
}

/// From the faithful form of a field's type to the normal form of another. A value that does not fit becomes a null if
/// `may_lose`, and is otherwise an error.
pub(super) fn convert(values: &Values, field: &Field, to: &Type, may_lose: bool) -> Result<ArrayRef> {
    let plain = Values::Plain(values.to_array()?);
    let normal =
        if field.ty.is_float() { plain } else { Normalizer::new(&field.ty).apply(&plain)?.values }.to_array()?;
    if *normal.data_type() == to.to_arrow() {
        return Ok(normal);
    }
    // Arrow's own message would quote the value, which may be a redacted one.
    cast_with_options(&normal, &to.to_arrow(), &CastOptions { safe: may_lose, ..CastOptions::default() })
        .map_err(|_| Error::new(format!("a value of `{}` does not fit a {to}, which holds both sides", field.name)))
}
