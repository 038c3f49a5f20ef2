//! A condition on one row, or a value that is computed from one.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use chrono::{DateTime, Utc};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, Volatility};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use datafusion::sql::sqlparser::ast;
use icegauge_common::filter::Sql;
use icegauge_common::schema::{Schema, Type};
use icegauge_common::value::nearest_type;
use icegauge_common::{Error, Result};

use crate::errors::{explain, located};
use crate::plan::{self, Planning};
use crate::session::PLANNER;
use crate::{functions, syntax, types};

/// Checks a condition. `now` is kept only if the result can change from run to run.
pub fn bind(text: &str, schema: &Schema, now: DateTime<Utc>) -> Result<Sql> {
    bind_with(text, schema, now, compile).map(|(sql, _)| sql)
}

/// As [`bind`], for a value of any type.
pub fn bind_value(text: &str, schema: &Schema, now: DateTime<Utc>) -> Result<(Sql, Type)> {
    let type_of = |sql: &Sql| {
        let (expr, schema) = value(sql)?;
        compile_value(sql)?;
        Ok(nearest_type(&expr.get_type(&schema).map_err(explain)?))
    };
    bind_with(text, schema, now, type_of)
}

fn bind_with<T>(
    text: &str,
    schema: &Schema,
    now: DateTime<Utc>,
    check: impl Fn(&Sql) -> Result<T>,
) -> Result<(Sql, T)> {
    let written = syntax::condition(text)?;
    refuse_other_rows(&written)?;
    let checked = || {
        let (expr, _) = planned(written.clone(), schema)?;
        if let Some(call) = first_aggregate(&expr) {
            return Err(needs_other_rows(&call));
        }
        let named: HashSet<&str> = expr.column_refs().into_iter().map(|column| column.name()).collect();
        let columns = schema.fields.iter().filter(|field| named.contains(field.name.as_str())).cloned().collect();
        let is_mutable = |expr: &Expr| {
            Ok(matches!(expr, Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable))
        };
        let now = expr.exists(is_mutable).map_err(explain)?.then_some(now);
        let sql = Sql { text: text.to_owned(), columns, now };
        check(&sql).map(|checked| (sql, checked))
    };
    checked().map_err(|error| located(error, &written, &[schema]))
}

fn needs_other_rows(what: &impl std::fmt::Display) -> Error {
    Error::new(format!(
        "`{}` needs other rows, and a condition sees one row at a time; write a `query` rule",
        syntax::quoted(what)
    ))
}

fn refuse_other_rows(written: &ast::Expr) -> Result<()> {
    use ast::Expr::{Exists, Function, InSubquery, Subquery};
    let found = ast::visit_expressions(written, |expr| match expr {
        Exists { .. } | InSubquery { .. } | Subquery(_) | Function(ast::Function { over: Some(_), .. }) => {
            std::ops::ControlFlow::Break(needs_other_rows(expr))
        }
        _ => std::ops::ControlFlow::Continue(()),
    });
    found.break_value().map_or(Ok(()), Err)
}

fn first_aggregate(expr: &Expr) -> Option<String> {
    let calls = datafusion::logical_expr::utils::find_aggregate_exprs([expr]);
    let Expr::AggregateFunction(call) = calls.into_iter().next()?.unalias() else { return None };
    Some(format!("{}(…)", call.func.name()))
}

/// With its names bound, and nothing typed or folded yet.
pub(crate) fn planned(mut expr: ast::Expr, schema: &Schema) -> Result<(Expr, Arc<DFSchema>)> {
    syntax::prepare(&mut expr, &[schema])?;
    let columns = Arc::new(DFSchema::try_from(schema.to_arrow()).map_err(explain)?);
    let expr = PLANNER.create_logical_expr_from_sql_expr(ast::ExprWithAlias { expr, alias: None }, &columns);
    Ok((expr.map_err(explain)?, columns))
}

/// The value with its types made explicit and its constants folded.
pub fn value(sql: &Sql) -> Result<(Expr, Arc<DFSchema>)> {
    let (expr, schema) = planned(syntax::condition(&sql.text)?, &Schema { fields: sql.columns.clone() })?;
    Ok((Planning::new(sql.now).expression(expr, &schema).map_err(explain)?, schema))
}

/// As [`value`], for a condition.
pub fn simplified(sql: &Sql) -> Result<(Expr, Arc<DFSchema>)> {
    let (expr, schema) = value(sql)?;
    match expr.get_type(&schema).map_err(explain)? {
        DataType::Boolean => Ok((expr, schema)),
        DataType::Null => Ok((functions::cast(expr, &DataType::Boolean), schema)),
        other => Err(Error::new(format!(
            "the SQL must be true or false for a row, but it gives {}",
            types::described(&other)
        ))),
    }
}

/// Its columns are numbered as in `sql.columns`.
pub fn compile(sql: &Sql) -> Result<Arc<dyn PhysicalExpr>> {
    let (expr, schema) = simplified(sql)?;
    physical(vec![expr], &schema)
}

/// As [`compile`], for a value.
pub fn compile_value(sql: &Sql) -> Result<Arc<dyn PhysicalExpr>> {
    let (expr, schema) = value(sql)?;
    physical(vec![expr], &schema)
}

/// All of some conditions, which are [`simplified`], or which a query's plan has handed to a table.
pub fn physical(terms: Vec<Expr>, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
    let guarded = plan::guarded(plan::balanced(terms, Operator::And)).map_err(explain)?;
    create_physical_expr(&guarded, schema, PLANNER.execution_props()).map_err(explain)
}

#[cfg(test)]
mod tests {
    use icegauge_common::schema::Field;

    use super::*;

    fn bound(text: &str) -> Result<Sql> {
        let fields = vec![Field::optional(1, "Amount", Type::Long), Field::optional(2, "day", Type::Date)];
        bind(text, &Schema { fields }, DateTime::UNIX_EPOCH)
    }

    #[test]
    fn a_condition_knows_its_columns_and_whether_it_reads_the_clock() {
        let sql = bound("amount > 0").unwrap();
        assert_eq!((sql.columns[0].id, sql.columns.len(), sql.now), (1, 1, None));
        assert_eq!(bound("day <= current_date").unwrap().now, Some(DateTime::UNIX_EPOCH));
    }

    #[test]
    fn literal_times_of_any_year_compare_with_columns() {
        let fields = [("at", "timestamptz"), ("clock", "time")].into_iter().zip(1..);
        let fields = fields.map(|((name, ty), id)| Field::optional(id, name, ty.parse().unwrap())).collect();
        let schema = Schema { fields };
        for (text, literal) in [
            ("at = '9999-12-31'", "TimestampMicrosecond(253402214400000000"),
            ("at IN (TIMESTAMP '0001-01-01T00:00:00Z', '2024-01-01')", "TimestampMicrosecond(-62135596800000000"),
            ("at < TIMESTAMP '9999-12-31 00:00:00'", "TimestampMicrosecond(253402214400000000"),
            ("clock < TIME '00:00:01.5'", "Time64Microsecond(\"1500000\")"),
        ] {
            let found = simplified(&bind(text, &schema, DateTime::UNIX_EPOCH).unwrap()).unwrap().0.to_string();
            assert!(found.contains(literal), "{text} became {found}");
        }
    }

    #[test]
    fn mistakes_are_named() {
        assert_eq!(bound("amont > 0").unwrap_err().message, "the table has no column `amont`; did you mean `Amount`?");
        assert!(bound("amount + 1").unwrap_err().message.contains("true or false"));
        assert!(bound("amount > 0 amount").is_err());
        for text in ["DROP TABLE t", "COPY t TO 'x'", "SELECT 1; SELECT 2", "INSERT INTO t VALUES (1)"] {
            assert!(syntax::only_query(text).is_err(), "{text}");
        }
    }
}
