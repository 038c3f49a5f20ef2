//! The parser's generic dialect, with PostgreSQL's precedence, and with no tree deeper than the limit.

use std::any::TypeId;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr};
use datafusion::sql::sqlparser::dialect::{self, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::MAX_DEPTH;

#[derive(Debug)]
pub(crate) struct Dialect;

impl dialect::Dialect for Dialect {
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        GenericDialect.is_delimited_identifier_start(character)
    }

    fn is_identifier_start(&self, character: char) -> bool {
        GenericDialect.is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        GenericDialect.is_identifier_part(character)
    }

    /// The generic dialect binds `=` tighter than `LIKE` and `->>`, and `||` as tight as `*`.
    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            Precedence::Eq => GenericDialect.prec_value(Precedence::Is) + 1,
            Precedence::Like => GenericDialect.prec_value(Precedence::Between),
            Precedence::PgOther => GenericDialect.prec_value(Precedence::PlusMinus) - 1,
            other => GenericDialect.prec_value(other),
        }
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        use Token::{ExclamationMarkTilde, ExclamationMarkTildeAsterisk, StringConcat, Tilde, TildeAsterisk};
        let token = &parser.peek_token_ref().token;
        matches!(token, StringConcat | Tilde | TildeAsterisk | ExclamationMarkTilde | ExclamationMarkTildeAsterisk)
            .then(|| Ok(self.prec_value(Precedence::PgOther)))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        use Keyword::{AND, DISTINCT, DIV, FROM, IS, NOT, OR};
        // Dropping a tree recurses, so one that is too deep must not even be built.
        if std::iter::successors(Some(left), |expr| left_operand(expr)).nth(MAX_DEPTH).is_some() {
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        // The parser's own takes all that follows for its right side:
        // https://github.com/apache/datafusion-sqlparser-rs/pull/2436
        let with_right = |parser: &mut Parser, make: fn(Box<Expr>, Box<Expr>) -> Expr| {
            parser.parse_subexpr(precedence).map(|right| make(Box::new(left.clone()), Box::new(right)))
        };
        if parser.parse_keywords(&[IS, DISTINCT, FROM]) {
            Some(with_right(parser, Expr::IsDistinctFrom))
        } else if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) {
            Some(with_right(parser, Expr::IsNotDistinctFrom))
        } else if parser.parse_keyword(DIV) {
            Some(with_right(parser, |left, right| Expr::BinaryOp { left, op: BinaryOperator::MyIntegerDivide, right }))
        } else if parser.peek_keyword(AND) {
            Some(chain(parser, left, AND, precedence).map(|terms| balanced(terms, &BinaryOperator::And)))
        } else if parser.peek_keyword(OR) {
            Some(chain(parser, left, OR, precedence).map(|terms| balanced(terms, &BinaryOperator::Or)))
        } else {
            None
        }
    }

    fn supports_unicode_string_literal(&self) -> bool {
        true
    }

    fn supports_group_by_expr(&self) -> bool {
        true
    }

    fn supports_group_by_with_modifier(&self) -> bool {
        true
    }

    fn supports_left_associative_joins_without_parens(&self) -> bool {
        true
    }

    fn supports_connect_by(&self) -> bool {
        true
    }

    fn supports_match_recognize(&self) -> bool {
        true
    }

    fn supports_pipe_operator(&self) -> bool {
        true
    }

    fn supports_window_function_null_treatment_arg(&self) -> bool {
        true
    }

    fn supports_dictionary_syntax(&self) -> bool {
        true
    }

    fn supports_window_clause_named_window_reference(&self) -> bool {
        true
    }

    fn supports_select_wildcard_except(&self) -> bool {
        true
    }

    fn support_map_literal_syntax(&self) -> bool {
        true
    }

    fn allow_extract_custom(&self) -> bool {
        true
    }

    fn allow_extract_single_quotes(&self) -> bool {
        true
    }

    fn supports_parens_around_table_factor(&self) -> bool {
        true
    }

    fn supports_values_as_table_factor(&self) -> bool {
        true
    }

    fn supports_limit_comma(&self) -> bool {
        true
    }

    fn supports_from_first_select(&self) -> bool {
        true
    }

    fn supports_projection_trailing_commas(&self) -> bool {
        true
    }

    fn supports_bitwise_shift_operators(&self) -> bool {
        true
    }

    fn supports_struct_literal(&self) -> bool {
        true
    }

    fn supports_nested_comments(&self) -> bool {
        true
    }

    fn supports_string_escape_constant(&self) -> bool {
        true
    }

    fn supports_array_typedef_with_brackets(&self) -> bool {
        true
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_select_wildcard_exclude(&self) -> bool {
        true
    }

    fn supports_select_wildcard_replace(&self) -> bool {
        true
    }

    fn supports_prewhere(&self) -> bool {
        true
    }

    fn supports_with_fill(&self) -> bool {
        true
    }

    fn supports_limit_by(&self) -> bool {
        true
    }

    fn supports_settings(&self) -> bool {
        true
    }

    fn supports_select_format(&self) -> bool {
        true
    }

    fn supports_comma_separated_trim(&self) -> bool {
        true
    }
}

fn chain(parser: &mut Parser, first: &Expr, keyword: Keyword, precedence: u8) -> Result<Vec<Expr>, ParserError> {
    let mut terms = vec![first.clone()];
    while parser.parse_keyword(keyword) {
        terms.push(parser.parse_subexpr(precedence)?);
    }
    Ok(terms)
}

/// The terms in their order, in a tree whose depth is the logarithm of their number. There is at least one.
pub(super) fn balanced(mut terms: Vec<Expr>, op: &BinaryOperator) -> Expr {
    if terms.len() == 1 {
        return terms.remove(0);
    }
    let right = terms.split_off(terms.len().div_ceil(2));
    Expr::BinaryOp { left: Box::new(balanced(terms, op)), op: op.clone(), right: Box::new(balanced(right, op)) }
}

/// Of the forms that the parser builds in a loop, where its limit on recursion does not see them.
fn left_operand(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::BinaryOp { left, .. }
        | Expr::AnyOp { left, .. }
        | Expr::AllOp { left, .. }
        | Expr::IsDistinctFrom(left, _)
        | Expr::IsNotDistinctFrom(left, _)
        | Expr::AtTimeZone { timestamp: left, .. }
        | Expr::JsonAccess { value: left, .. }
        | Expr::CompoundFieldAccess { root: left, .. }
        | Expr::IsTrue(left)
        | Expr::IsNotTrue(left)
        | Expr::IsFalse(left)
        | Expr::IsNotFalse(left)
        | Expr::IsNull(left)
        | Expr::IsNotNull(left)
        | Expr::IsUnknown(left)
        | Expr::IsNotUnknown(left)
        | Expr::IsNormalized { expr: left, .. }
        | Expr::InList { expr: left, .. }
        | Expr::InSubquery { expr: left, .. }
        | Expr::InUnnest { expr: left, .. }
        | Expr::Between { expr: left, .. }
        | Expr::Like { expr: left, .. }
        | Expr::ILike { expr: left, .. }
        | Expr::SimilarTo { expr: left, .. }
        | Expr::RLike { expr: left, .. }
        | Expr::UnaryOp { expr: left, .. }
        | Expr::Cast { expr: left, .. }
        | Expr::Collate { expr: left, .. } => Some(left),
        Expr::MemberOf(member) => Some(&member.value),
        _ => None,
    }
}
