//! The single figures of a table or a column, which `metric` and `drift` judge.

use std::fmt::{self, Display};

use icegauge_common::schema::Type;
use icegauge_common::value::{DecimalText, Value};
use icegauge_common::yaml::Node;
use icegauge_common::{Context, Error, Result};
use icegauge_measure::groups::{Aggregate, Quantity, Statistic};
use icegauge_measure::partial::State;
use serde_json::Value as Json;

use crate::{Evidence, Observed};

/// The history knows a figure by its `Debug` form.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Metric {
    /// The one metric that has no column.
    Rows,
    /// Values that are not null.
    Count,
    Nulls,
    NullPercent,
    Nans,
    Blanks,
    Distinct,
    Min,
    Max,
    Sum,
    Mean,
    Stddev,
    /// In thousandths: the median is 500.
    Quantile(u16),
    MinLength,
    MaxLength,
    MeanLength,
}

pub(crate) const METRICS: [(&str, Metric); 17] = [
    ("rows", Metric::Rows),
    ("count", Metric::Count),
    ("nulls", Metric::Nulls),
    ("null_percent", Metric::NullPercent),
    ("nans", Metric::Nans),
    ("blanks", Metric::Blanks),
    ("distinct", Metric::Distinct),
    ("min", Metric::Min),
    ("max", Metric::Max),
    ("sum", Metric::Sum),
    ("mean", Metric::Mean),
    ("stddev", Metric::Stddev),
    ("median", Metric::Quantile(500)),
    ("p95", Metric::Quantile(950)),
    ("min_length", Metric::MinLength),
    ("max_length", Metric::MaxLength),
    ("mean_length", Metric::MeanLength),
];

impl Metric {
    pub(crate) fn read(node: &Node) -> Result<Self> {
        let percent = node.text()?.strip_prefix(['p', 'P']).and_then(DecimalText::parse);
        match percent.map(|percent| percent.floor(1)) {
            Some((thousandths @ 1..=999, true)) => Ok(Self::Quantile(thousandths as u16)),
            Some(_) => Err(Error::new("a percentile runs from p0.1 to p99.9, in steps of 0.1")),
            None => node.one_of(&METRICS),
        }
    }

    /// The type of the figure, if a column of this type has it.
    pub fn result_type(self, column: Option<&Type>) -> Result<Type> {
        if self == Self::Rows {
            return Ok(Type::Long);
        }
        let ty = column.context(|| "this metric needs a `column`")?;
        let has_length = ty.is_repeated() || matches!(ty, Type::String | Type::Binary | Type::Fixed(_));
        let (fits, figure) = match self {
            Self::Rows | Self::Count | Self::Nulls => (true, Type::Long),
            Self::NullPercent => (true, Type::Double),
            Self::Nans => (ty.is_number(), Type::Long),
            Self::Blanks => (*ty == Type::String, Type::Long),
            Self::Distinct => (ty.is_ordered(), Type::Long),
            Self::Min | Self::Max => (ty.is_ordered(), ty.clone()),
            Self::Quantile(_) => (ty.is_number() || ty.is_temporal(), ty.clone()),
            Self::Sum if !ty.is_float() => (
                ty.is_number(),
                Type::Decimal { precision: 38, scale: if let Type::Decimal { scale, .. } = ty { *scale } else { 0 } },
            ),
            Self::Sum | Self::Mean | Self::Stddev => (ty.is_number(), Type::Double),
            Self::MinLength | Self::MaxLength => (has_length, Type::Long),
            Self::MeanLength => (has_length, Type::Double),
        };
        fits.then_some(figure).context(|| format!("a {ty} does not have this metric"))
    }

    /// How workers find it for each group.
    pub fn statistic(self, column: Option<&Type>) -> Result<Statistic> {
        let result = self.result_type(column)?;
        let input = column.cloned().unwrap_or(Type::Unknown);
        if matches!(self, Self::Min | Self::Max) && !input.is_number() && !input.is_temporal() {
            return Err(Error::new(format!("with `per`, `{self}` needs a number or a time, and not a {input}")));
        }
        let (quantity, aggregate) = match self {
            Self::Rows => (Quantity::Presence, Aggregate::Rows),
            Self::Count => (Quantity::Presence, Aggregate::Count),
            Self::Nulls => (Quantity::Presence, Aggregate::Nulls),
            Self::NullPercent => (Quantity::Presence, Aggregate::NullPercent),
            Self::Nans => (Quantity::Nan, Aggregate::Count),
            Self::Blanks => (Quantity::Blank, Aggregate::Count),
            Self::Distinct => (Quantity::Value, Aggregate::Distinct),
            Self::Min => (Quantity::Finite, Aggregate::Min),
            Self::Max => (Quantity::Finite, Aggregate::Max),
            Self::Sum => (Quantity::Finite, Aggregate::Sum),
            Self::Mean => (Quantity::Finite, Aggregate::Mean),
            Self::Stddev => (Quantity::Finite, Aggregate::Stddev),
            Self::Quantile(at) => (Quantity::Finite, Aggregate::Quantile(at)),
            Self::MinLength => (Quantity::Length, Aggregate::Min),
            Self::MaxLength => (Quantity::Length, Aggregate::Max),
            Self::MeanLength => (Quantity::Length, Aggregate::Mean),
        };
        Ok(Statistic { quantity, aggregate, input, result })
    }

    /// Whether it tells of the column's values, and is no count or length.
    pub fn shows_values(self) -> bool {
        match self {
            Self::Min | Self::Max | Self::Sum | Self::Mean | Self::Stddev | Self::Quantile(_) => true,
            Self::Rows
            | Self::Count
            | Self::Nulls
            | Self::NullPercent
            | Self::Nans
            | Self::Blanks
            | Self::Distinct
            | Self::MinLength
            | Self::MaxLength
            | Self::MeanLength => false,
        }
    }

    pub fn observe(self, evidence: &Evidence) -> Result<Observed> {
        let count = |count: Option<u64>| count.map_or(Value::Null, |count| Value::Int(count as i64));
        let Some((profile, column)) = evidence.profile() else {
            let rows = if let Some((_, State::Tally(tally))) = evidence.measured {
                tally.counts.passed
            } else {
                evidence.rows
            };
            return Ok(Observed { value: count(Some(rows)), ty: Type::Long, is_estimate: false });
        };
        let mut ty = self.result_type(Some(column))?;
        let figures = profile.figures(column);
        let float = |value: Option<f64>| value.map_or(Value::Null, Value::Float);
        let lengths = figures.length.or(figures.size).unwrap_or_default();
        let value = match self {
            Self::Rows => count(Some(figures.count)),
            Self::Count => count(Some(figures.count - figures.nulls)),
            Self::Nulls => count(Some(figures.nulls)),
            Self::NullPercent => {
                float((figures.count > 0).then(|| 100.0 * figures.nulls as f64 / figures.count as f64))
            }
            Self::Nans => count(figures.nans),
            Self::Blanks => count(figures.blanks),
            Self::Distinct => count(figures.distinct),
            Self::Min => profile.range(column).unwrap_or_default().0,
            Self::Max => profile.range(column).unwrap_or_default().1,
            Self::Quantile(at) => profile.quantile(column, at).unwrap_or_default(),
            Self::Mean => float(figures.mean),
            Self::Stddev => float(figures.stddev),
            Self::MinLength => count(lengths.min),
            Self::MaxLength => count(lengths.max),
            Self::MeanLength => float(lengths.mean),
            Self::Sum => match profile.sum(column) {
                Some(sum) => {
                    let narrow = matches!(column, Type::Int | Type::Long).then_some(Type::Long);
                    let value;
                    (value, ty) = (narrow.into_iter().chain([ty, Type::Double]))
                        .find_map(|ty| Some((Value::try_parse(&sum, &ty)?, ty)))
                        .context(|| "the sum is too large")?;
                    value
                }
                None => Value::Null,
            },
        };
        let is_estimate = matches!(self, Self::Distinct | Self::Quantile(1..1000)) && !figures.estimated.is_empty();
        Ok(Observed { value, ty, is_estimate })
    }
}

impl Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (METRICS.iter().find(|(_, metric)| metric == self), self) {
            (None, Self::Quantile(thousandths)) => write!(f, "p{}", f64::from(*thousandths) / 10.0),
            (named, _) => f.write_str(named.map_or("", |(name, _)| name)),
        }
    }
}

/// A figure of a report as a number. A decimal is text there.
pub fn number(figure: &Json) -> Option<f64> {
    figure.as_f64().or_else(|| figure.as_str()?.parse().ok()).filter(|number| number.is_finite())
}
