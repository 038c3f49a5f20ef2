//! The plan that gives one figure of a column exactly.

use datafusion::common::{ScalarValue, UnnestOptions};
use datafusion::error::Result as EngineResult;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::functions_aggregate::expr_fn::{count, max};
use datafusion::functions_nested::expr_fn::{map_keys, map_values};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{Expr, ExprFunctionExt, LogicalPlan, WindowFrame, cast, ident, lit};
use datafusion::prelude::DataFrame;
use icegauge_common::schema::{Column, Type};
use icegauge_common::value::Value;
use icegauge_measure::task::{ExactFigure, Figure};

use super::into_engine;

pub(super) fn plan(table: DataFrame, asked: &ExactFigure) -> EngineResult<LogicalPlan> {
    let ty = asked.column.ty();
    let literal = |value: &Value| {
        let array = Value::to_array(&[value], ty).map_err(into_engine)?;
        ScalarValue::try_from_array(&array, 0).map(lit)
    };
    let (values, value) = match &asked.column.computed {
        Some(sql) => {
            let (computed, _) = icegauge_sql::value(sql).map_err(into_engine)?;
            (table.select([cast(computed, ty.to_arrow()).alias("value")])?, ident("value"))
        }
        None => values_of(table, &asked.column.column())?,
    };
    let mut values = values.filter(value.clone().is_not_null())?;
    if !asked.missing.is_empty() {
        let missing = asked.missing.iter().map(literal).collect::<EngineResult<_>>()?;
        values = values.filter(value.clone().in_list(missing, true))?;
    }
    let answer = match &asked.figure {
        Figure::Distinct => values.distinct()?.aggregate(Vec::new(), vec![count(lit(1))])?,
        Figure::GreatestUpTo(limit) => {
            values.filter(value.clone().lt_eq(literal(limit)?))?.aggregate(Vec::new(), vec![max(value)])?
        }
        Figure::AtRank(rank) => {
            if ty.is_float() {
                let above_least = value.clone().gt(literal(&Value::Float(f64::NEG_INFINITY))?);
                let below_greatest = value.clone().lt(literal(&Value::Float(f64::INFINITY))?);
                values = values.filter(above_least.and(below_greatest))?;
            }
            // A sort under a window can spill, and a sort with a limit cannot.
            let ranked = row_number().order_by(vec![value.clone().sort(true, false)]);
            let ranked = ranked.window_frame(WindowFrame::new(Some(true))).build()?;
            values.window(vec![ranked.alias("rank")])?.filter(ident("rank").eq(lit(*rank)))?.select([value])?
        }
    };
    Ok(answer.into_unoptimized_plan())
}

/// A table with a row for each of the column's values, and its one column.
fn values_of(table: DataFrame, column: &Column) -> EngineResult<(DataFrame, Expr)> {
    let mut name = "value_0".to_owned();
    let mut values = table.select([ident(&column.0[0].name).alias(&name)])?;
    for (depth, pair) in column.0.windows(2).enumerate() {
        let (parent, child) = (pair[0], pair[1]);
        let outer = ident(name);
        let inner = match &parent.ty {
            Type::List(_) => outer,
            Type::Map(entry) if entry[0].id == child.id => map_keys(outer),
            Type::Map(_) => map_values(outer),
            _ => get_field(outer, child.name.as_str()),
        };
        name = format!("value_{}", depth + 1);
        values = values.select([inner.alias(&name)])?;
        if parent.ty.is_repeated() {
            values = values.unnest_columns_with_options(&[&name], UnnestOptions::new().with_preserve_nulls(false))?;
        }
    }
    Ok((values, ident(name)))
}
