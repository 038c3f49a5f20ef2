//! The limits on a text of SQL. Within them, planning takes bounded time, memory and stack.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, TableFactor, Visit, Visitor};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace};
use icegauge_common::{Error, Result};

use super::dialect::Dialect;

const MAX_BYTES: usize = 4 << 20;
const MAX_TOKENS: usize = 500_000;
const MAX_STRING_BYTES: usize = 256 << 10;
/// Of parentheses, calls and subqueries within one another.
pub(crate) const MAX_NESTING: usize = 100;
/// Of operators too, such as those of a sum. A chain of `AND` or of `OR` counts by its logarithm.
pub(crate) const MAX_DEPTH: usize = 500;
/// A common table expression counts at each use.
const MAX_TABLES: usize = 1000;
const MAX_JOINED_TABLES: usize = 64;
/// Of the expressions that planning visits. It visits some twice, so nesting those doubles the work each time.
const MAX_VISITS: u64 = 2_000_000;

pub(super) fn too_deep() -> Error {
    Error::new(format!(
        "the SQL is nested too deeply: the limits are {MAX_NESTING} levels of parentheses, and {MAX_DEPTH} operators \
         in a row other than AND and OR"
    ))
}

fn too_many_tables() -> Error {
    Error::new(format!(
        "the query reads too many tables: the limits are {MAX_JOINED_TABLES} in one FROM, and {MAX_TABLES} in all, \
         counting each use of a WITH query"
    ))
}

pub(crate) fn tokens(text: &str) -> Result<Vec<TokenWithSpan>> {
    if text.len() > MAX_BYTES {
        return Err(Error::new("the SQL is longer than the limit of 4 MiB"));
    }
    let mut tokens = Tokenizer::new(&Dialect, text)
        .tokenize_with_location()
        .map_err(|error| super::unreadable(&error.to_string()))?;
    require_line_feeds(&tokens)?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let count = |is_counted: fn(&Token) -> bool| tokens.iter().filter(|token| is_counted(&token.token)).count();
    if tokens.len() > MAX_TOKENS {
        Err(Error::new(format!("the SQL has more than the limit of {MAX_TOKENS} words and signs")))
    } else if count(|token| matches!(token, Token::SingleQuotedString(text) if text.len() > MAX_STRING_BYTES)) > 0 {
        Err(Error::new("a string in the SQL is longer than the limit of 256 KiB"))
    } else if count(chains_tables) > MAX_TABLES {
        Err(too_many_tables())
    } else {
        Ok(tokens)
    }
}

/// A comment ends only at a line feed, and would hide the lines that follow a carriage return alone.
pub(crate) fn require_line_feeds(tokens: &[TokenWithSpan]) -> Result<()> {
    let hides_lines = |it: &TokenWithSpan| match &it.token {
        Token::Whitespace(Whitespace::SingleLineComment { comment, .. }) => comment.trim_end().contains('\r'),
        _ => false,
    };
    if tokens.iter().any(hides_lines) {
        return Err(Error::new("a comment ends in a carriage return alone; save the SQL with LF or CRLF line ends"));
    }
    Ok(())
}

/// The parser builds these in a loop, each on top of the last.
fn chains_tables(token: &Token) -> bool {
    use Keyword::{EXCEPT, INTERSECT, MINUS, PIVOT, UNION, UNPIVOT};
    matches!(token, Token::Word(word) if matches!(word.keyword, UNION | EXCEPT | INTERSECT | MINUS | PIVOT | UNPIVOT))
}

pub(super) fn check(tree: &impl Visit) -> Result<()> {
    tree.visit(&mut Measure::default()).break_value().map_or(Ok(()), Err)
}

/// What planning a node costs.
#[derive(Clone, Copy, Default)]
struct Cost {
    visits: u64,
    tables: u64,
}

#[derive(Default)]
struct Measure {
    /// For each expression or query that is open, the cost of what has been seen of it, and whether it is a `CASE`.
    open: Vec<(Cost, bool)>,
    /// The names of the `WITH` queries that are yet to be seen, by their addresses.
    defining: HashMap<*const Query, String>,
    defined: HashMap<String, Cost>,
}

impl Measure {
    fn add(&mut self, cost: Cost) -> ControlFlow<Error> {
        let Some((total, _)) = self.open.last_mut() else { return ControlFlow::Continue(()) };
        total.visits += cost.visits;
        total.tables += cost.tables;
        if total.tables > MAX_TABLES as u64 {
            ControlFlow::Break(too_many_tables())
        } else if total.visits > MAX_VISITS {
            ControlFlow::Break(Error::new(
                "the SQL is too large to plan: nest CASE, IF, COALESCE, BETWEEN and subqueries less deeply",
            ))
        } else {
            ControlFlow::Continue(())
        }
    }
}

fn is_call_of(expr: &Expr, names: &[&str]) -> bool {
    matches!(expr, Expr::Function(call) if names.contains(&call.name.to_string().to_lowercase().as_str()))
}

impl Visitor for Measure {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        let defined = query.with.iter().flat_map(|with| &with.cte_tables);
        self.defining.extend(defined.map(|cte| (&raw const *cte.query, cte.alias.name.value.to_lowercase())));
        self.open.push(Default::default());
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        let (cost, _) = self.open.pop().unwrap_or_default();
        match self.defining.remove(&std::ptr::from_ref(query)) {
            Some(name) => {
                self.defined.insert(name, cost);
                self.add(Cost { tables: 0, ..cost })
            }
            None => self.add(cost),
        }
    }

    fn pre_visit_select(&mut self, select: &datafusion::sql::sqlparser::ast::Select) -> ControlFlow<Error> {
        let joined: usize = select.from.iter().map(|from| 1 + from.joins.len()).sum();
        if joined > MAX_JOINED_TABLES { ControlFlow::Break(too_many_tables()) } else { ControlFlow::Continue(()) }
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<Error> {
        let TableFactor::Table { name, .. } = table else { return ControlFlow::Continue(()) };
        let name = name.0.last().and_then(|part| part.as_ident()).map(|name| name.value.to_lowercase());
        let cost = name.and_then(|name| self.defined.get(&name)).copied().unwrap_or_default();
        self.add(Cost { tables: cost.tables.max(1), ..cost })
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Error> {
        self.open.push((Cost::default(), matches!(expr, Expr::Case { .. }) || is_call_of(expr, &["if", "iff"])));
        if self.open.len() > MAX_DEPTH { ControlFlow::Break(too_deep()) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Error> {
        let (cost, is_case) = self.open.pop().unwrap_or_default();
        let is_in_case = self.open.last().is_some_and(|(_, is_case)| *is_case);
        let times = match expr {
            Expr::InSubquery { .. } | Expr::AnyOp { .. } | Expr::AllOp { .. } => 3,
            Expr::Between { .. } | Expr::Tuple(_) => 2,
            _ if is_case && !is_in_case => 2,
            _ => 1,
        };
        let tables = if times == 3 { 3 * cost.tables } else { cost.tables };
        self.add(Cost {
            visits: 1 + times * cost.visits,
            tables: tables + u64::from(matches!(expr, Expr::Subquery(_))),
        })
    }
}
