//! Reading a statement word by word.

use std::collections::BTreeMap;

use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan};
use icegauge_common::{Error, Result};

use crate::TableName;
use crate::syntax::{self, from_parser, is_word};

pub(super) struct Words<'a> {
    text: &'a str,
    pub parser: Parser<'static>,
}

/// Finds places in a text, each after the last.
pub(super) struct Offsets<'a> {
    rest: std::str::CharIndices<'a>,
    at: Location,
}

impl<'a> Offsets<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { rest: text.char_indices(), at: Location::new(1, 1) }
    }

    pub(super) fn of(&mut self, place: Location) -> usize {
        while self.at < place
            && let Some((_, char)) = self.rest.next()
        {
            self.at = if char == '\n' {
                Location::new(self.at.line + 1, 1)
            } else {
                Location::new(self.at.line, self.at.column + 1)
            };
        }
        self.rest.offset()
    }
}

impl<'a> Words<'a> {
    pub(super) fn new(text: &'a str) -> Result<Self> {
        // Two types may end at once.
        let apart = |it: TokenWithSpan| match it.token {
            Token::ShiftRight => vec![TokenWithSpan::new(Token::Gt, it.span); 2],
            _ => vec![it],
        };
        Ok(Self { text, parser: syntax::parser(syntax::tokens(text)?.into_iter().flat_map(apart).collect()) })
    }

    pub(super) fn ahead(&self, count: usize) -> &Token {
        &self.parser.peek_nth_token_ref(count).token
    }

    /// Whether these words, which have spaces between them, come next.
    pub(super) fn sees(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(at, word)| is_word(self.ahead(at), word))
    }

    pub(super) fn take(&mut self, words: &str) -> bool {
        let is_there = self.sees(words);
        words.split(' ').filter(|_| is_there).for_each(|_| self.parser.advance_token());
        is_there
    }

    pub(super) fn take_any(&mut self, choices: &[&str]) -> bool {
        choices.iter().any(|words| self.take(words))
    }

    pub(super) fn expect(&mut self, words: &str) -> Result<()> {
        if self.take(words) { Ok(()) } else { self.unexpected(words) }
    }

    pub(super) fn take_sign(&mut self, sign: Token) -> bool {
        self.parser.consume_token(&sign)
    }

    pub(super) fn expect_sign(&mut self, sign: Token) -> Result<()> {
        self.parser.expect_token(&sign).map(drop).map_err(from_parser)
    }

    pub(super) fn unexpected<T>(&self, wanted: &str) -> Result<T> {
        self.parser.expected_ref(wanted, self.parser.peek_token_ref()).map_err(from_parser)
    }

    pub(super) fn end(&mut self) -> Result<()> {
        while self.take_sign(Token::SemiColon) {}
        if *self.ahead(0) == Token::EOF { Ok(()) } else { self.unexpected("the end of the statement") }
    }

    /// All the text that is left, as it was typed.
    pub(super) fn rest(&self) -> Result<String> {
        match self.parser.peek_token_ref() {
            next if next.token == Token::EOF => self.unexpected("more"),
            next => Ok(self.text[Offsets::new(self.text).of(next.span.start)..].to_owned()),
        }
    }

    pub(super) fn name(&mut self) -> Result<String> {
        self.ident().map(|ident| ident.value)
    }

    fn ident(&mut self) -> Result<Ident> {
        self.parser.parse_identifier().map_err(from_parser)
    }

    pub(super) fn path(&mut self) -> Result<Vec<String>> {
        self.separated(Token::Period, Self::name)
    }

    pub(super) fn table(&mut self) -> Result<TableName> {
        Ok(TableName::of(&self.separated(Token::Period, Self::ident)?))
    }

    /// A string in either kind of quotes, a number or a bare word.
    pub(super) fn text(&mut self) -> Result<String> {
        let sign = if self.take_sign(Token::Minus) { "-" } else { "" };
        let text = match self.ahead(0) {
            Token::SingleQuotedString(text) | Token::Number(text, _) => format!("{sign}{text}"),
            Token::Word(word) => word.value.clone(),
            _ => return self.unexpected("a value"),
        };
        self.parser.advance_token();
        Ok(text)
    }

    pub(super) fn count(&mut self) -> Result<u32> {
        let text = self.text()?;
        let count = text.parse::<i32>().ok().filter(|count| *count > 0);
        count.map(i32::unsigned_abs).ok_or_else(|| Error::new(format!("`{text}` must be a whole number from 1 up")))
    }

    pub(super) fn separated<T>(&mut self, sign: Token, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take_sign(sign.clone()) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// In parentheses.
    pub(super) fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect_sign(Token::LParen)?;
        let items = self.separated(Token::Comma, item)?;
        self.expect_sign(Token::RParen).map(|()| items)
    }

    /// In parentheses, or not.
    pub(super) fn loose_list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if *self.ahead(0) == Token::LParen { self.list(item) } else { self.separated(Token::Comma, item) }
    }

    pub(super) fn properties(&mut self) -> Result<BTreeMap<String, String>> {
        let pair = |words: &mut Self| {
            let key = words.path()?.join(".");
            words.take_sign(Token::Eq);
            Ok((key, words.text()?))
        };
        Ok(self.list(pair)?.into_iter().collect())
    }
}
