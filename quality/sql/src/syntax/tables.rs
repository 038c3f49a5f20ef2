//! The tables that a query names, at their versions. The engine knows each by a name of one part.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Ident, ObjectName, Query, Statement, TableAlias, TableFactor, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use icegauge_common::{Error, Result};

use super::is_word;

/// These start a last part of a name that stands for its version.
const VERSION: &str = " at version ";
const TIME: &str = " at time ";

#[derive(Clone, Debug, PartialEq)]
pub enum TableName {
    Parts(Vec<String>),
    /// What stood in single quotes.
    Path(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Version {
    /// A snapshot's id, a branch or a tag.
    Named(String),
    AsOf(String),
}

#[derive(Clone, Debug)]
pub struct NamedTable {
    /// The name under which the engine must be given it.
    pub alias: String,
    pub name: TableName,
    pub version: Option<Version>,
    /// Whether a `WITH` query has that name too, so that no such table need exist.
    pub is_optional: bool,
}

#[derive(Default)]
struct Renamer {
    tables: Vec<NamedTable>,
    defined: Vec<String>,
}

impl TableName {
    pub(crate) fn of(parts: &[Ident]) -> Self {
        match parts {
            [only] if only.quote_style == Some('\'') => Self::Path(only.value.clone()),
            _ => Self::Parts(parts.iter().map(|part| part.value.clone()).collect()),
        }
    }
}

impl std::fmt::Display for TableName {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Parts(parts) => f.write_str(&parts.join(".")),
            Self::Path(path) => f.write_str(path),
        }
    }
}

/// Makes `FOR VERSION AS OF 7` and `FOR TIMESTAMP AS OF '…'`, which the parser does not know, a part of the name before.
pub(super) fn fold_versions(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let (mut folded, mut rest) = (Vec::<TokenWithSpan>::new(), &tokens[..]);
    while let Some(first) = rest.first() {
        let is_any = |token: &TokenWithSpan, words: &[&str]| words.iter().any(|word| is_word(&token.token, word));
        let mark = match rest {
            [_, as_, of, ..] if !is_any(as_, &["AS"]) || !is_any(of, &["OF"]) => None,
            [_, _, _, ..] if is_any(first, &["VERSION", "SYSTEM_VERSION"]) => Some(VERSION),
            [_, _, _, ..] if is_any(first, &["TIMESTAMP", "SYSTEM_TIME"]) => Some(TIME),
            _ => None,
        };
        let Some(mark) = mark else {
            folded.push(first.clone());
            rest = &rest[1..];
            continue;
        };
        folded.pop_if(|last| is_any(last, &["FOR"]));
        let is_typed = rest.get(3).is_some_and(|it| is_any(it, &["TIMESTAMP", "TIMESTAMP_NTZ", "DATETIME", "DATE"]));
        rest = &rest[3 + usize::from(is_typed)..];
        let (value, length) = match (rest.first().map(|it| &it.token), rest.get(1).map(|it| &it.token)) {
            (Some(Token::SingleQuotedString(text) | Token::Number(text, _)), _) => (text.clone(), 1),
            (Some(Token::Minus), Some(Token::Number(digits, _))) => (format!("-{digits}"), 2),
            _ => return Err(Error::new("AS OF takes a snapshot's id, or a branch, a tag or a time in quotes")),
        };
        let part = Token::make_word(&format!("{mark}{value}"), Some('"'));
        folded.extend([Token::Period, part].map(|token| TokenWithSpan::new(token, first.span)));
        rest = &rest[length..];
    }
    Ok(folded)
}

pub(super) fn rename(statement: &mut Statement) -> Vec<NamedTable> {
    let mut renamer = Renamer::default();
    let _ = statement.visit(&mut renamer);
    let Renamer { mut tables, defined } = renamer;
    tables.iter_mut().for_each(|table| table.is_optional = defined.contains(&table.alias.to_lowercase()));
    tables
}

impl VisitorMut for Renamer {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        let defined = query.with.iter().flat_map(|with| &with.cte_tables);
        self.defined.extend(defined.map(|query| query.alias.name.value.to_lowercase()));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<()> {
        let TableFactor::Table { name, alias, args: None, .. } = table else { return ControlFlow::Continue(()) };
        let mut parts: Vec<Ident> = name.0.iter().filter_map(|part| part.as_ident().cloned()).collect();
        let marked = parts.pop_if(|last| [VERSION, TIME].iter().any(|mark| last.value.starts_with(mark)));
        let marked = marked.map(|part| part.value).unwrap_or_default();
        let version = (marked.strip_prefix(VERSION).map(|text| Version::Named(text.into())))
            .or(marked.strip_prefix(TIME).map(|text| Version::AsOf(text.into())));
        let own = TableName::of(&parts);
        let known_as = format!("{own}{marked}");
        let is_bare = matches!(&own, TableName::Parts(parts) if parts.len() == 1) && version.is_none();
        if !is_bare {
            *name = ObjectName::from(vec![Ident::with_quote('"', &known_as)]);
            let last = parts.pop().filter(|_| matches!(own, TableName::Parts(_)));
            let by_last = last.map(|name| TableAlias { explicit: true, name, columns: Vec::new(), at: None });
            *alias = alias.take().or(by_last);
        }
        let is_same =
            |known: &NamedTable| known.alias == known_as || (is_bare && known.alias.eq_ignore_ascii_case(&known_as));
        if !self.tables.iter().any(is_same) {
            self.tables.push(NamedTable { alias: known_as, name: own, version, is_optional: false });
        }
        ControlFlow::Continue(())
    }
}
