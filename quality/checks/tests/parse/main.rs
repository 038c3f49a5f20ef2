//! The crate as its callers see it: bytes in, rules out.

mod contracts;
mod editor_schema;
mod patterns;
mod rules_files;
mod suggestions;
mod yaml;

use icegauge_checks::checks::pattern::Pattern;
use icegauge_checks::{Check, End, Limits, Options, Rule, RuleSet, parse};
use icegauge_common::schema::ColumnName;

fn read(text: &str) -> RuleSet {
    read_with(text, &[])
}

fn read_with(text: &str, variables: &[(&str, &str)]) -> RuleSet {
    let variables = variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    parse(text.as_bytes(), &Options { table_name: "orders".into(), variables, ..Options::default() }).unwrap()
}

fn refusal(file: impl AsRef<[u8]>) -> String {
    parse(file.as_ref(), &Options::default()).unwrap_err().message
}

/// The one rule with these keys.
fn rule(keys: &str) -> Rule {
    read(&format!("rules:\n  - {{{keys}}}")).rules.remove(0)
}

fn fault(rule: &Rule) -> &str {
    match &rule.check {
        Check::Invalid { error, .. } => &error.message,
        valid => panic!("{valid:?} is valid"),
    }
}

fn names(set: &RuleSet) -> Vec<&str> {
    set.rules.iter().map(|rule| rule.name.as_str()).collect()
}

fn name(text: &str) -> ColumnName {
    ColumnName::Text(text.into())
}

fn parts(parts: &[&str]) -> ColumnName {
    ColumnName::Parts(texts(parts))
}

fn texts(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|text| text.to_string()).collect()
}

/// An interval as mathematics writes it, such as `[0,)`. A leading `!` asks for what is outside.
fn limits(interval: &str) -> Limits {
    let inside = interval.trim_start_matches('!');
    let (min, max) = inside[1..inside.len() - 1].split_once(',').unwrap();
    let end = |text: &str, inclusive| (!text.is_empty()).then(|| End { text: text.into(), inclusive });
    Limits { min: end(min, inside.starts_with('[')), max: end(max, inside.ends_with(']')), outside: inside != interval }
}

fn matches(check: &Check, value: &str) -> bool {
    let regex = &check.get::<Pattern>().unwrap().regex;
    regex::Regex::new(regex).unwrap().is_match(value)
}
