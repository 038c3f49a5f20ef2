//! Arithmetic, casts and their like become calls of [our own functions](crate::functions), whose types and results are
//! ours to define, and into which no optimizer looks.

use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, CastKind, CeilFloorKind, DateTimeField, Expr, FunctionArg, FunctionArgExpr,
    FunctionArgumentList, FunctionArguments, Ident, LimitClause, Query, UnaryOperator, Value, ValueWithSpan, VisitMut,
    VisitorMut,
};
use icegauge_common::{Context, Error, Result};

use super::dialect::balanced;
use super::patterns::{self, Step};
use super::{everyday, quoted, type_names};

/// Their first argument may be a bare word, such as `day`.
const TAKE_A_UNIT: [&str; 6] = ["date_add", "dateadd", "timestampadd", "date_diff", "datediff", "timestampdiff"];

/// Their second argument is a format, in which DataFusion takes all but `%` and a letter for plain text.
const TAKE_A_FORMAT: [&str; 4] = ["date_format", "to_char", "to_date", "to_timestamp"];

struct Lowering {
    /// The calls in a definition are not looked up again.
    is_definition: bool,
}

pub(super) fn lower(tree: &mut impl VisitMut) -> Result<()> {
    tree.visit(&mut Lowering { is_definition: false }).break_value().map_or(Ok(()), Err)
}

impl VisitorMut for Lowering {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let offset = match (&query.fetch, &query.limit_clause) {
            (None, _) => return ControlFlow::Continue(()),
            (_, None) => None,
            (_, Some(LimitClause::LimitOffset { limit: None, offset, .. })) => offset.clone(),
            _ => return ControlFlow::Break(Error::new("a query cannot have both LIMIT and FETCH")),
        };
        let limit = query.fetch.take().map(|fetch| fetch.quantity.unwrap_or(number(1)));
        query.limit_clause = Some(LimitClause::LimitOffset { limit, offset, limit_by: Vec::new() });
        ControlFlow::Continue(())
    }

    /// In `SELECT 1 AS k ... GROUP BY k`, DataFusion would take the 1 for a position.
    fn post_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Error> {
        for item in &mut select.projection {
            if let ast::SelectItem::ExprWithAlias { expr, .. } = item
                && (is_number(expr) || matches!(expr, Expr::UnaryOp { expr, .. } if is_number(expr)))
            {
                *expr = call("coalesce", [expr.clone()]);
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match self.lowered(std::mem::replace(expr, Expr::value(Value::Null))) {
            Ok(lowered) => *expr = lowered,
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }
}

impl Lowering {
    /// Its operands have been lowered.
    fn lowered(&self, expr: Expr) -> Result<Expr> {
        Ok(match expr {
            Expr::Value(ValueWithSpan { value: Value::Number(text, _), .. }) => numeric(&text),
            Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) if !self.is_definition => {
                return Err(Error::new(format!("the parameter `{name}` has no value")));
            }
            Expr::Nested(inner) if matches!(*inner, Expr::Value(_) | Expr::Function(_)) => *inner,
            Expr::BinaryOp { left, op, right } => operation(*left, op, *right)?,
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } if !is_number(&expr) => call("negative", [*expr]),
            Expr::UnaryOp { op: UnaryOperator::Plus, expr } if is_number(&expr) => *expr,
            Expr::Cast { kind, expr, data_type, .. } => {
                type_names::cast(*expr, &data_type, matches!(kind, CastKind::TryCast | CastKind::SafeCast))?
            }
            Expr::TypedString(typed) => type_names::cast(Expr::Value(typed.value), &typed.data_type, false)?,
            Expr::AtTimeZone { timestamp, time_zone } => call("timezone", [*time_zone, *timestamp]),
            Expr::Extract { field, expr, .. } => {
                call("date_part", [string(field.to_string().replace('\'', "")), *expr])
            }
            Expr::Floor { expr, field } => rounding("floor", *expr, field)?,
            Expr::Ceil { expr, field } => rounding("ceil", *expr, field)?,
            Expr::Substring { expr, substring_from: None, substring_for: None, .. } => call("substr", [*expr]),
            Expr::Interval(mut interval) if interval.leading_field.is_some() && !is_constant(&interval.value) => {
                let amount = std::mem::replace(&mut *interval.value, number(1));
                call("*", [Expr::Interval(interval), amount])
            }
            Expr::Like { negated, any, expr, pattern, escape_char: Some(escape) } => {
                Expr::Like { negated, any, expr, pattern: escaped(&pattern, &escape)?, escape_char: None }
            }
            Expr::ILike { negated, any, expr, pattern, escape_char: Some(escape) } => {
                Expr::ILike { negated, any, expr, pattern: escaped(&pattern, &escape)?, escape_char: None }
            }
            Expr::SimilarTo { negated, expr, pattern, escape_char } => {
                let escape = escape_char.as_ref().map_or(Ok(Some('\\')), escape_of)?;
                let pattern = text_of(&pattern).context(|| "the pattern of SIMILAR TO must be a string in quotes")?;
                matching(*expr, negated, string(patterns::similar(&pattern, escape)?))
            }
            Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } if !is_subquery(&right) => {
                among(*left, *right)?
            }
            Expr::AllOp { left, compare_op: BinaryOperator::NotEq, right } if !is_subquery(&right) => {
                negated_if(true, among(*left, *right)?)
            }
            Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } if !is_subquery(&right) => {
                return Err(Error::new(
                    "with a list, only = ANY and <> ALL are supported; compare with its array_min or array_max",
                ));
            }
            Expr::RLike { negated, expr, pattern, .. } => matching(*expr, negated, *pattern),
            Expr::InList { expr, list, negated } if matches!(*expr, Expr::Tuple(_)) && !list.is_empty() => {
                let rows = list.into_iter().map(|row| same_rows((*expr).clone(), row)).collect::<Result<_>>()?;
                negated_if(negated, balanced(rows, &BinaryOperator::Or))
            }
            Expr::Function(function)
                if function.name.to_string().eq_ignore_ascii_case("array")
                    && matches!(function.args, FunctionArguments::List(_)) =>
            {
                Expr::Function(ast::Function { name: Ident::new("make_array").into(), ..function })
            }
            Expr::Function(function) if !self.is_definition => expanded(function)?,
            other => other,
        })
    }
}

pub(super) fn call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).collect();
    Expr::Function(ast::Function {
        name: Ident::with_quote('"', name).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

pub(super) fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

pub(super) fn string(text: impl ToString) -> Expr {
    Expr::value(Value::SingleQuotedString(text.to_string()))
}

pub(super) fn number(number: impl ToString) -> Expr {
    Expr::value(Value::Number(number.to_string(), false))
}

fn is_number(expr: &Expr) -> bool {
    matches!(expr, Expr::Value(ValueWithSpan { value: Value::Number(..), .. }))
}

fn is_constant(expr: &Expr) -> bool {
    match expr {
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => is_number(expr),
        other => matches!(other, Expr::Value(_)),
    }
}

pub(super) fn text_of(expr: &Expr) -> Option<String> {
    if let Expr::Value(literal) = expr { literal.value.clone().into_string() } else { None }
}

fn negated_if(negated: bool, expr: Expr) -> Expr {
    if negated { Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(expr) } } else { expr }
}

/// A number is exact, unless it has an exponent or more digits than a decimal holds.
fn numeric(text: &str) -> Expr {
    let digits = text.trim_start_matches('0').bytes().filter(u8::is_ascii_digit).count();
    let typed = |ty: DataType| call("cast", [string(text), string(ty)]);
    if text.contains(['e', 'E']) || digits > 38 {
        typed(DataType::Float64)
    } else if text.contains('.') || text.parse::<i64>().is_ok() {
        number(text)
    } else {
        typed(DataType::Decimal128(digits as u8, 0))
    }
}

fn operation(left: Expr, op: BinaryOperator, right: Expr) -> Result<Expr> {
    use BinaryOperator::{Arrow, Divide, Eq, LongArrow, Minus, Modulo, Multiply, NotEq, Plus};
    Ok(match op {
        Plus | Minus | Multiply | Divide | Modulo => call(&op.to_string(), [left, right]),
        BinaryOperator::MyIntegerDivide => defined("div", [left, right])?,
        Arrow | LongArrow => {
            let steps = match text_of(&right).filter(|path| path.starts_with('$')) {
                Some(path) => patterns::json_path(&path)?.into_iter().map(json_step).collect(),
                None => vec![right],
            };
            call(
                if op == Arrow { "json_get_json" } else { "json_as_text" },
                std::iter::once(call("json_or_null", [left])).chain(steps),
            )
        }
        Eq | NotEq if matches!(left, Expr::Tuple(_)) => negated_if(op == NotEq, same_rows(left, right)?),
        op => binary(left, op, right),
    })
}

fn is_subquery(expr: &Expr) -> bool {
    matches!(expr, Expr::Subquery(_))
}

fn among(value: Expr, list: Expr) -> Result<Expr> {
    match list {
        Expr::Array(list) if !list.elem.is_empty() => {
            Ok(Expr::InList { expr: Box::new(value), list: list.elem, negated: false })
        }
        list => defined("any of", [value, list]),
    }
}

fn defined(name: &str, arguments: [Expr; 2]) -> Result<Expr> {
    let Expr::Function(function) = call(name, arguments) else { unreachable!("`call` makes one") };
    expanded(function)
}

fn json_step(step: Step) -> Expr {
    match step {
        Step::Key(key) => string(key),
        Step::Index(index) => number(index),
    }
}

/// As structs, two rows would be equal or not even where a null leaves that unknown.
fn same_rows(left: Expr, right: Expr) -> Result<Expr> {
    match (left, right) {
        (Expr::Tuple(left), Expr::Tuple(right)) if left.len() == right.len() && !left.is_empty() => {
            let pairs = left.into_iter().zip(right).map(|(left, right)| binary(left, BinaryOperator::Eq, right));
            Ok(balanced(pairs.collect(), &BinaryOperator::And))
        }
        _ => Err(Error::new("a list of values in parentheses can only be compared with another of the same length")),
    }
}

fn rounding(name: &str, value: Expr, field: CeilFloorKind) -> Result<Expr> {
    match field {
        CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) => Ok(call(name, [value])),
        CeilFloorKind::Scale(digits) => Ok(call(name, [value, Expr::Value(digits)])),
        CeilFloorKind::DateTimeField(unit) => {
            Err(Error::new(format!("{name}(... TO {unit}) is not supported; use date_trunc")))
        }
    }
}

fn matching(value: Expr, negated: bool, pattern: Expr) -> Expr {
    binary(value, if negated { BinaryOperator::PGRegexNotMatch } else { BinaryOperator::PGRegexMatch }, pattern)
}

fn escape_of(escape: &ValueWithSpan) -> Result<Option<char>> {
    let text = escape.value.clone().into_string().filter(|text| text.chars().count() <= 1);
    Ok(text.context(|| format!("ESCAPE takes one character, and not {}", quoted(escape)))?.chars().next())
}

fn escaped(pattern: &Expr, escape: &ValueWithSpan) -> Result<Box<Expr>> {
    Ok(Box::new(match (text_of(pattern), escape_of(escape)?) {
        (Some(pattern), escape) => string(patterns::like(&pattern, escape)?),
        (None, Some('\\')) => pattern.clone(),
        (None, _) => return Err(Error::new("with ESCAPE, the pattern of LIKE must be a string in quotes")),
    }))
}

/// A call of an [`everyday`] function becomes its definition.
fn expanded(mut function: ast::Function) -> Result<Expr> {
    let name = function.name.0.last().and_then(|part| part.as_ident()).map(|name| name.value.to_lowercase());
    let name = name.unwrap_or_default();
    let given = if let FunctionArguments::List(list) = &mut function.args { &mut list.args[..] } else { &mut [] };
    if let [FunctionArg::Unnamed(FunctionArgExpr::Expr(unit)), _, _] = given
        && let Expr::Identifier(word) = unit
        && TAKE_A_UNIT.contains(&name.as_str())
    {
        *unit = string(&word.value);
    }
    if let [_, FunctionArg::Unnamed(FunctionArgExpr::Expr(format))] = given
        && TAKE_A_FORMAT.contains(&name.as_str())
        && let Some(pattern) = text_of(format).filter(|pattern| !pattern.contains('%'))
    {
        *format = string(patterns::time_format(&pattern).context(|| format!("`{name}`"))?);
    }
    let Some(mut definition) = everyday::definition(&name, given.len())? else { return Ok(Expr::Function(function)) };
    let plain = |argument: &mut FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => Ok(std::mem::replace(argument, number(0))),
        other => Err(Error::new(format!("`{name}` does not take `{}`", quoted(other)))),
    };
    let arguments: Vec<Expr> = given.iter_mut().map(plain).collect::<Result<_>>()?;
    // A JSON path must be there to be lowered. The other arguments come last, so that none is lowered twice.
    everyday::fill(&mut definition, &arguments, |argument| text_of(argument).is_some())?;
    definition.visit(&mut Lowering { is_definition: true }).break_value().map_or(Ok(()), Err)?;
    everyday::pass_clauses(&mut definition, &function)?;
    everyday::fill(&mut definition, &arguments, |_| true)?;
    Ok(definition)
}
