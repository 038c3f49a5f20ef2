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
mod tables;
mod type_names;
mod using;

use datafusion::sql::sqlparser::ast::{Expr, Statement, Visit, VisitMut};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use icegauge_common::schema::Schema;
use icegauge_common::{Error, Result};

pub(crate) use self::dialect::Dialect;
pub(crate) use self::everyday::{names as everyday_names, usage as everyday_usage};
pub(crate) use self::limits::{MAX_DEPTH, MAX_NESTING, require_line_feeds, tokens};
pub use self::selection::selects_only_columns;
pub use self::tables::{NamedTable, TableName, Version};
pub(crate) use self::type_names::arrow_type;

pub(crate) fn condition(text: &str) -> Result<Expr> {
    checked(parse(tokens(text)?, |parser| {
        let expr = parser.parse_expr()?;
        while parser.consume_token(&Token::SemiColon) {}
        parser.expect_token(&Token::EOF).map(|_| expr)
    })?)
}

/// Anything but one query is refused.
pub fn only_query(text: &str) -> Result<Statement> {
    one_query(checked(parse(tokens(text)?, Parser::parse_statements)?)?)
}

/// A query that may name any tables, and those.
pub(crate) fn query_of_tables(text: &str) -> Result<(Statement, Vec<NamedTable>)> {
    let mut tokens = tables::fold_versions(tokens(text)?)?;
    if tokens.first().is_some_and(|first| is_word(&first.token, "VALUES")) {
        tokens = plain_literals(tokens);
    }
    let mut statement = one_query(parse(tokens, Parser::parse_statements)?)?;
    let tables = tables::rename(&mut statement);
    Ok((checked(statement)?, tables))
}

/// MaxCompute's users write strings in double quotes too, and the type of a number after it. A list of rows names no
/// column, and its numbers take the types of a table's.
fn plain_literals(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut plain: Vec<TokenWithSpan> = Vec::new();
    for TokenWithSpan { token, span } in tokens {
        let follows_number =
            plain.last().is_some_and(|last| matches!(last.token, Token::Number(..)) && last.span.end == span.start);
        let token = match token {
            suffix if follows_number && ["Y", "S", "BD"].iter().any(|word| is_word(&suffix, word)) => continue,
            Token::Word(word) if word.quote_style == Some('"') => Token::SingleQuotedString(word.value),
            Token::Number(digits, _) => Token::Number(digits, false),
            other => other,
        };
        plain.push(TokenWithSpan { token, span });
    }
    plain
}

/// In any case, and without quotes.
pub(crate) fn is_word(token: &Token, wanted: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
}

fn one_query(mut statements: Vec<Statement>) -> Result<Statement> {
    match (statements.pop(), statements.is_empty()) {
        (Some(statement @ Statement::Query(_)), true) => Ok(statement),
        _ => Err(Error::new("the SQL must be one query that only reads, such as SELECT ... FROM t")),
    }
}

fn parse<T: Visit>(
    tokens: Vec<TokenWithSpan>,
    read: impl FnOnce(&mut Parser<'static>) -> Result<T, ParserError>,
) -> Result<T> {
    let tree = read(&mut parser(tokens)).map_err(from_parser)?;
    limits::check(&tree).map(|()| tree)
}

fn checked<T: Visit>(tree: T) -> Result<T> {
    refusals::check(&tree).map(|()| tree)
}

pub(crate) fn parser(tokens: Vec<TokenWithSpan>) -> Parser<'static> {
    Parser::new(&Dialect).with_recursion_limit(MAX_NESTING).with_tokens_with_locations(tokens)
}

pub(crate) fn from_parser(error: ParserError) -> Error {
    match error {
        ParserError::RecursionLimitExceeded => limits::too_deep(),
        ParserError::ParserError(cause) | ParserError::TokenizerError(cause) => unreadable(&cause),
    }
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
