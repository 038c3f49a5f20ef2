//! The names of rules that have none. History and alerts know a rule by its name, so a default name holds what the rule
//! is about, and not its limits or its line in the file.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use icegauge_common::Error;
use itertools::Itertools;

use crate::{Check, Rule, sql_text};

const MAX_SQL_CHARS: usize = 80;

/// The parts of a default name. SQL is as it was typed, so that a new value for a variable does not make a new rule.
#[derive(Clone, Debug, PartialEq)]
pub struct DefaultName {
    pub(crate) check: String,
    /// They stand in the brackets, unless there is `sql`.
    pub(crate) subjects: Vec<String>,
    /// The SQL that stands for columns, which follows the subjects.
    pub(crate) computed: Vec<String>,
    pub(crate) sql: Option<String>,
    pub(crate) filter: Option<String>,
}

impl DefaultName {
    pub(crate) fn holds_sql(&self) -> bool {
        self.sql.is_some() || self.filter.is_some() || !self.computed.is_empty()
    }

    pub(crate) fn spelled(&self, show: impl Fn(&str) -> String) -> String {
        let named = || self.subjects.iter().cloned().chain(self.computed.iter().map(|sql| show(sql))).collect();
        let subjects = self.sql.as_deref().map_or_else(named, |sql| vec![show(sql)]);
        let filter = self.filter.as_deref().map(|sql| format!(" where {}", show(sql)));
        call(&self.check, subjects) + &filter.unwrap_or_default()
    }

    /// For a rule that reads a redacted column.
    pub fn without_values(&self, is_column: &dyn Fn(&str) -> bool) -> String {
        self.spelled(|sql| brief(&sql_text::without_values(sql, is_column)))
    }
}

/// Such as `unique(order_id, line)`.
pub fn call(check: &str, subjects: impl IntoIterator<Item = impl Display>) -> String {
    match subjects.into_iter().join(", ") {
        subjects if subjects.is_empty() => check.to_owned(),
        subjects => format!("{check}({subjects})"),
    }
}

/// SQL or prose on one short line.
pub fn brief(text: &str) -> String {
    let line = text.split_whitespace().take(MAX_SQL_CHARS).join(" ");
    match line.char_indices().nth(MAX_SQL_CHARS) {
        Some((cut, _)) => format!("{}…", &line[..cut]),
        None => line,
    }
}

/// A name that was given belongs to the first rule that gives it, ahead of any default name.
pub(crate) fn settle(rules: &mut [Rule]) {
    let mut firsts = HashMap::new();
    let mut named = Vec::new();
    let mut others = Vec::new();
    for rule in rules {
        if !rule.is_named {
            others.push(rule);
        } else if let Some((file, line)) = firsts.get(&rule.name) {
            let elsewhere = Option::as_ref(file).filter(|_| *file != rule.file).map(|file| format!(" of {file}"));
            let error =
                Error::new(format!("the rule on line {line}{} has the same name", elsewhere.unwrap_or_default()));
            rule.check = Check::Invalid { check: rule.check.name().to_owned(), error };
            others.push(rule);
        } else {
            firsts.insert(rule.name.clone(), (rule.file.clone(), rule.line.unwrap_or_default()));
            named.push(rule);
        }
    }
    make_distinct(named.into_iter().chain(others));
}

/// Numbers the second and later rules of one name: `range(x)`, `range(x) #2`. Earlier rules keep theirs.
pub fn make_distinct<'a>(rules: impl IntoIterator<Item = &'a mut Rule>) {
    let mut taken = HashSet::new();
    let mut last_number = HashMap::new();
    for rule in rules {
        let base = rule.name.clone();
        while !taken.insert(rule.name.clone()) {
            let number = last_number.entry(base.clone()).or_insert(1);
            *number += 1;
            rule.name = format!("{base} #{number}");
        }
    }
}
