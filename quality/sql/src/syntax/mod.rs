//! From text to a syntax tree that DataFusion plans as its author meant it.

mod dialect;
mod everyday;
mod headings;
mod limits;
mod lower;
mod names;
mod patterns;
mod refusals;
mod selection;
mod sorting;
mod type_names;
mod using;

use datafusion::sql::sqlparser::ast::{Expr, Statement, Visit, VisitMut};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;
use icegauge_common::schema::Schema;
use icegauge_common::{Error, Result};

use self::dialect::Dialect;
pub(crate) use self::everyday::{names as everyday_names, usage as everyday_usage};
pub(crate) use self::limits::MAX_DEPTH;
pub use self::selection::selects_only_columns;

pub(crate) fn condition(text: &str) -> Result<Expr> {
    parse(text, |parser| {
        let expr = parser.parse_expr()?;
        while parser.consume_token(&Token::SemiColon) {}
        parser.expect_token(&Token::EOF).map(|_| expr)
    })
}

/// Anything but one query is refused.
pub fn only_query(text: &str) -> Result<Statement> {
    let mut statements = parse(text, Parser::parse_statements)?;
    match (statements.pop(), statements.is_empty()) {
        (Some(statement @ Statement::Query(_)), true) => Ok(statement),
        _ => Err(Error::new("the SQL must be one query that only reads, such as SELECT ... FROM t")),
    }
}

fn parse<T: Visit>(text: &str, read: impl FnOnce(&mut Parser<'static>) -> Result<T, ParserError>) -> Result<T> {
    let tokens = limits::tokens(text)?;
    let mut parser = Parser::new(&Dialect).with_recursion_limit(limits::MAX_NESTING).with_tokens_with_locations(tokens);
    let tree = read(&mut parser).map_err(|error| match error {
        ParserError::RecursionLimitExceeded => limits::too_deep(),
        ParserError::ParserError(cause) | ParserError::TokenizerError(cause) => unreadable(&cause),
    })?;
    limits::check(&tree)?;
    refusals::check(&tree)?;
    Ok(tree)
}

fn unreadable(cause: &str) -> Error {
    // For an operator that it cannot parse, the parser prints its own structures.
    let position =
        cause.split_once("}) at ").map(|(_, position)| format!("the operator at {position} is not supported"));
    Error::new(format!("the SQL cannot be read: {}", position.as_deref().unwrap_or(cause)))
}

/// Spells names as the schemas do, and puts our own functions in the place of operators, casts and their like.
pub(crate) fn prepare(tree: &mut impl VisitMut, schemas: &[&Schema]) -> Result<()> {
    headings::name_results(tree);
    using::merge_columns(tree)?;
    names::respell(tree, schemas);
    sorting::separate_names(tree);
    lower::lower(tree)
}

/// The SQL of a node, cut to a length that suits a message or a heading.
pub(crate) fn quoted(node: &impl std::fmt::Display) -> String {
    const MOST_CHARACTERS: usize = 120;
    let text = node.to_string();
    text.char_indices().nth(MOST_CHARACTERS).map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
}
