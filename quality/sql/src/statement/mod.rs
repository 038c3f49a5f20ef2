//! The statements of `exec`. A query or a condition within one stays the text that its author typed.

mod definition;
#[cfg(test)]
mod tests;
mod values;
mod words;

use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use icegauge_common::definition::{Alteration, Definition};
use icegauge_common::{Error, Result};

use self::words::{Offsets, Words};
use crate::syntax::{self, Dialect, from_parser};
use crate::{TableName, named_tables};

const REFUSED: [&str; 5] = ["UPDATE", "MERGE", "TRUNCATE", "INSERT OVERWRITE", "CREATE OR REPLACE"];

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    /// One of MaxCompute's settings, which mean nothing here.
    Setting,
    Use(Vec<String>),
    Select(String),
    Create {
        table: TableName,
        if_absent: bool,
        definition: Box<Definition>,
        query: Option<String>,
    },
    Insert(Insert),
    Delete {
        table: TableName,
        condition: Option<Condition>,
    },
    Alter {
        table: TableName,
        alteration: Alteration,
    },
    Drop {
        table: TableName,
        if_present: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Insert {
    pub table: TableName,
    /// Those that the query gives, or none for all of the table's.
    pub columns: Vec<String>,
    /// Whether each result goes to the column of its name.
    pub by_name: bool,
    /// The columns that `PARTITION` gives a value. `None` is a null.
    pub constants: Vec<(String, Option<String>)>,
    /// Those that `PARTITION` only names. The query gives them last.
    pub last_columns: Vec<String>,
    /// Its rows are those of all.
    pub queries: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub text: String,
    /// The same without the table's name before its columns. A struct may have that name too.
    pub unqualified: String,
}

/// The statements of a script, each with the line on which it starts.
pub fn split(script: &str) -> Result<Vec<(u64, &str)>> {
    let tokens =
        Tokenizer::new(&Dialect, script).tokenize_with_location().map_err(|error| from_parser(error.into()))?;
    syntax::require_line_feeds(&tokens)?;
    let (mut offsets, mut statements) = (Offsets::new(script), Vec::new());
    for own in tokens.split(|it| it.token == Token::SemiColon) {
        let words = || own.iter().filter(|it| !matches!(it.token, Token::Whitespace(_)));
        if let Some((first, last)) = words().next().zip(words().next_back()) {
            statements.push((first.span.start.line, &script[offsets.of(first.span.start)..offsets.of(last.span.end)]));
        }
    }
    Ok(statements)
}

impl Statement {
    pub fn parse(text: &str) -> Result<Self> {
        let words = &mut Words::new(text)?;
        if let Some(refused) = REFUSED.iter().find(|refused| words.sees(refused)) {
            return Err(Error::new(format!("{refused} is not supported; rows are changed by DELETE and INSERT INTO")));
        }
        let statement = if words.take("SET") {
            return match words.name()?.eq_ignore_ascii_case("odps") {
                true => Ok(Self::Setting),
                false => Err(Error::new("SET takes only MaxCompute's `odps.…` settings, which change nothing here")),
            };
        } else if words.take_any(&["USE SCHEMA", "USE"]) {
            Self::Use(words.path()?)
        } else if words.take_any(&["CREATE TABLE", "CREATE ICEBERG TABLE"]) {
            let (if_absent, table) = (words.take("IF NOT EXISTS"), words.table()?);
            let definition = Box::new(words.definition()?);
            if words.take("AS") {
                return Ok(Self::Create { table, if_absent, definition, query: Some(words.query()?) });
            }
            Self::Create { table, if_absent, definition, query: None }
        } else if words.take("INSERT INTO") {
            return words.insert().map(Self::Insert);
        } else if words.take("DELETE FROM") {
            let table = words.table()?;
            let has_alias = words.take("AS") || syntax::is_word(words.ahead(1), "WHERE");
            let own_name = if let TableName::Parts(parts) = &table { parts.last().cloned() } else { None };
            let name = if has_alias { Some(words.name()?) } else { own_name };
            if words.take("WHERE") {
                return Ok(Self::Delete { table, condition: Some(Condition::new(words.rest()?, name.as_deref())?) });
            }
            Self::Delete { table, condition: None }
        } else if words.take_any(&["ALTER TABLE", "ALTER ICEBERG TABLE"]) {
            Self::Alter { table: words.table()?, alteration: words.alteration()? }
        } else if words.take_any(&["DROP TABLE", "DROP ICEBERG TABLE"]) {
            let (if_present, table) = (words.take("IF EXISTS"), words.table()?);
            if words.sees("PURGE") {
                return Err(Error::new("PURGE is not supported: DROP TABLE leaves the files"));
            }
            Self::Drop { table, if_present }
        } else if words.sees_query(0) {
            return words.query().map(Self::Select);
        } else {
            return words.unexpected("SELECT, CREATE TABLE, INSERT INTO, DELETE FROM, ALTER TABLE, DROP TABLE or USE");
        };
        words.end().map(|()| statement)
    }

    /// The table that it changes.
    pub fn table(&self) -> Option<&TableName> {
        match self {
            Self::Setting | Self::Use(_) | Self::Select(_) => None,
            Self::Create { table, .. }
            | Self::Insert(Insert { table, .. })
            | Self::Delete { table, .. }
            | Self::Alter { table, .. }
            | Self::Drop { table, .. } => Some(table),
        }
    }

    /// Whether later statements of its script find their tables by it.
    pub fn gives_names(&self) -> bool {
        matches!(self, Self::Use(_)) || matches!(self, Self::Create { definition, .. } if definition.location.is_some())
    }
}

impl Condition {
    fn new(text: String, table: Option<&str>) -> Result<Self> {
        syntax::condition(&text)?;
        let tokens = syntax::tokens(&text)?;
        if tokens.iter().any(|it| syntax::is_word(&it.token, "SELECT")) {
            return Err(Error::new("the condition of a DELETE takes no subquery"));
        }
        let (mut offsets, mut unqualified, mut start) = (Offsets::new(&text), String::new(), 0);
        for (at, pair) in tokens.windows(2).enumerate() {
            let is_table = matches!(&pair[0].token, Token::Word(word) if table.is_some_and(|name| name.eq_ignore_ascii_case(&word.value)));
            if is_table && pair[1].token == Token::Period && (at == 0 || tokens[at - 1].token != Token::Period) {
                unqualified += &text[start..offsets.of(pair[0].span.start)];
                start = offsets.of(pair[1].span.end);
            }
        }
        Ok(Self { unqualified: unqualified + &text[start..], text })
    }
}

impl Words<'_> {
    fn sees_query(&self, ahead: usize) -> bool {
        let token = self.ahead(ahead);
        *token == Token::LParen || ["SELECT", "WITH", "VALUES", "FROM"].iter().any(|word| syntax::is_word(token, word))
    }

    fn query(&self) -> Result<String> {
        let query = self.rest()?;
        named_tables(&query).map(|_| query)
    }

    fn insert(&mut self) -> Result<Insert> {
        self.take("TABLE");
        let (table, mut columns, mut constants, mut last_columns) = (self.table()?, Vec::new(), Vec::new(), Vec::new());
        loop {
            if self.take("PARTITION") {
                self.list(|words| {
                    let name = words.name()?;
                    if words.take_sign(Token::Eq) {
                        words.take_any(&["DATE", "TIMESTAMP", "DATETIME"]);
                        constants.push((name, (!words.take("NULL")).then(|| words.text()).transpose()?));
                    } else {
                        last_columns.push(name);
                    }
                    Ok(())
                })?;
            } else if *self.ahead(0) == Token::LParen && !self.sees_query(1) {
                columns = self.list(Self::name)?;
            } else {
                let by_name = columns.is_empty() && self.take("BY NAME");
                let queries = values::parted(self.query()?)?;
                return Ok(Insert { table, columns, by_name, constants, last_columns, queries });
            }
        }
    }
}
