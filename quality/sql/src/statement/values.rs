//! The rows of `INSERT … VALUES`. The engine gives all the values of a column one type, and would make `'007'` a number
//! because a later row has a 3. So only rows whose values are written alike stay in one list.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use icegauge_common::Result;

use super::words::Offsets;
use crate::syntax::{is_word, tokens};

/// How each value of a row is written, with its literals left out. `None` is a null, which is like any.
type Shape = Vec<Option<String>>;

/// Queries that have the rows of this one between them.
pub(super) fn parted(query: String) -> Result<Vec<String>> {
    let tokens = tokens(&query)?;
    let Some(rows) = rows(&tokens) else { return Ok(vec![query]) };
    let (mut offsets, mut lists) = (Offsets::new(&query), Vec::<(Shape, String)>::new());
    for row in rows {
        let text = &query[offsets.of(row[0].span.start)..offsets.of(row[row.len() - 1].span.end)];
        let shape: Shape = outermost(&row[1..row.len() - 1]).into_iter().map(written).collect();
        let is_alike = |known: &Shape| {
            known.len() == shape.len() && known.iter().zip(&shape).all(|(a, b)| a.is_none() || b.is_none() || a == b)
        };
        match lists.iter_mut().rev().find(|(known, _)| is_alike(known)) {
            Some((known, list)) => {
                known.iter_mut().zip(shape).for_each(|(known, own)| *known = known.take().or(own));
                list.extend([", ", text]);
            }
            None => lists.push((shape, format!("VALUES {text}"))),
        }
    }
    Ok(if lists.len() > 1 { lists.into_iter().map(|(_, list)| list).collect() } else { vec![query] })
}

/// Each with its parentheses, if the query is nothing but a list of rows.
fn rows(tokens: &[TokenWithSpan]) -> Option<Vec<&[TokenWithSpan]>> {
    let (first, rest) = tokens.split_first()?;
    let rows = outermost(rest.split(|it| it.token == Token::SemiColon).next()?);
    let is_row = |row: &&[TokenWithSpan]| matches!(row, [first, .., last] if first.token == Token::LParen && last.token == Token::RParen);
    let has_more =
        rest.iter().any(|it| ["SELECT", "ORDER", "LIMIT", "VALUES"].iter().any(|word| is_word(&it.token, word)));
    (is_word(&first.token, "VALUES") && !has_more && rows.iter().all(is_row)).then_some(rows)
}

/// The parts between the commas that are in no brackets.
fn outermost(tokens: &[TokenWithSpan]) -> Vec<&[TokenWithSpan]> {
    let mut depth = 0;
    let parts = tokens.split(|it| {
        depth += match it.token {
            Token::LParen | Token::LBracket | Token::LBrace => 1,
            Token::RParen | Token::RBracket | Token::RBrace => -1,
            _ => 0,
        };
        depth == 0 && it.token == Token::Comma
    });
    parts.collect()
}

fn written(value: &[TokenWithSpan]) -> Option<String> {
    // The names of a struct's members are strings too, and are a part of its type.
    let has_names = value.iter().any(|it| it.token == Token::LBrace || is_word(&it.token, "named_struct"));
    let part = |it: &TokenWithSpan| match &it.token {
        Token::Minus => String::new(),
        Token::Number(digits, _) if digits.contains(['e', 'E']) || digits.len() > 18 => format!("0e{}", digits.len()),
        Token::Number(digits, _) if digits.contains('.') => "0.0".into(),
        Token::Number(..) => "0".into(),
        Token::SingleQuotedString(_) if !has_names => "''".into(),
        Token::Word(word) if word.quote_style == Some('"') && !has_names => "''".into(),
        Token::HexStringLiteral(_) => "X''".into(),
        other => format!(" {other}").to_lowercase(),
    };
    (!matches!(value, [only] if is_word(&only.token, "NULL"))).then(|| value.iter().map(part).collect())
}
