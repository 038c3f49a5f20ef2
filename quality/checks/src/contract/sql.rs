//! A contract's SQL, made ready for an engine that calls the scanned table `t`.

use std::sync::LazyLock;

use icegauge_common::words::regex;
use icegauge_common::yaml::Node;
use icegauge_common::{Error, Result};
use itertools::Itertools;
use regex::{Captures, Regex};

use super::Path;
use super::objects::{Contract, named, physical_name};

/// With or without `$`, and with any quotes around it. A `{schema}.` before a table is dropped.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    regex(r#"["'`]?\$?\{(?:(object|model|table)|(property|field|column))\}["'`]?|["`]?\$?\{schema\}["`]?\."#)
});

/// A string, a comment, a name with its qualifiers (the last part is captured), or a mark that parts clauses.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let name = r#"(?:"(?:[^"]|"")*"|`[^`]*`|\w+)"#;
    regex(&format!(r"'[^']*'|--.*|(?s:/\*.*?\*/)|(?:{name}\.)*({name})|[(),;]"))
});

const ENDS_FROM: [&str; 9] = ["select", "where", "group", "having", "order", "limit", "window", "qualify", "values"];

pub struct Query {
    pub sql: String,
    pub tables: Vec<(String, String)>,
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A column or a struct's field.
pub fn field(path: &Path) -> String {
    let step = |(depth, name): (usize, &String)| match depth {
        0 => quoted(name),
        _ => format!("['{}']", name.replace('\'', "''")),
    };
    path.iter().enumerate().map(step).collect()
}

/// Each of the contract's objects that the query reads becomes a common table expression of the name that the query
/// uses, so that its aliases and qualified columns stand as they are. `own_field` is the SQL of the property, if any.
pub fn for_engine(typed: &str, contract: Contract, own: &Node, own_field: &str) -> Result<Query> {
    if own_field.is_empty() && PLACEHOLDER.captures_iter(typed).any(|found| found.get(2).is_some()) {
        return Err(Error::new("`{property}` can be used only in a rule under a property"));
    }
    let own_name = quoted(physical_name(own).unwrap_or("t"));
    let longest = own_name.len().max(own_field.len());
    contract.variables.charge(longest.saturating_mul(PLACEHOLDER.find_iter(typed).count()))?;
    let query =
        contract.fill(&PLACEHOLDER.replace_all(typed, |found: &Captures| match (found.get(1), found.get(2)) {
            (Some(_), _) => own_name.clone(),
            (_, Some(_)) => own_field.to_owned(),
            _ => String::new(),
        }))?;

    let mut objects: Vec<(String, &Node)> = Vec::new();
    // For each open bracket, whether a comma there parts tables.
    let mut in_from = vec![false];
    let mut is_table_next = false;
    let query = TOKEN.replace_all(&query, |token: &Captures| {
        let whole = &token[0];
        let word = token[0].to_lowercase();
        if whole.starts_with("--") || whole.starts_with("/*") || whole == ";" {
            return " ".to_owned();
        }
        let name = token.get(1).filter(|_| is_table_next).map(|name| name.as_str());
        let object =
            name.and_then(|name| named(contract.objects(), &name.trim_matches(['"', '`']).replace("\"\"", "\"")));
        is_table_next = word == "from" || word == "join" || (word == "," && in_from.last() == Some(&true));
        match (word.as_str(), in_from.last_mut()) {
            ("(", _) => in_from.push(false),
            (")", _) => drop(in_from.pop()),
            (word, Some(state)) if word == "from" || ENDS_FROM.contains(&word) => *state = word == "from",
            _ => {}
        }
        let Some((name, object)) = name.zip(object) else { return whole.to_owned() };
        objects.push((name.to_owned(), object));
        name.to_owned()
    });

    // An unquoted name is the same as its lower case in quotes.
    let folded =
        |name: &str| if name.starts_with(['"', '`']) { name[1..name.len() - 1].into() } else { name.to_lowercase() };
    let mut views = Vec::new();
    let mut tables = Vec::new();
    for (name, object) in objects.into_iter().unique_by(|(name, _)| folded(name)) {
        let mut source = "t".to_owned();
        if !std::ptr::eq(object, own) {
            source = format!("contract_table_{}", tables.len() + 1);
            tables.push((source.clone(), contract.table(object.text_of("name").unwrap_or_default())?));
        }
        if folded(&name) != source {
            views.push(format!("{name} AS (SELECT * FROM {source})"));
        }
    }
    let query = query.trim();
    let sql =
        if views.is_empty() { query.into() } else { format!("WITH {} SELECT * FROM ({query})", views.join(", ")) };
    Ok(Query { sql, tables })
}
