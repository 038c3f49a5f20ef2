//! Rules files: the top of the file, and the keys that any rule may have.

use icegauge_common::report::Severity;
use icegauge_common::schema::{ColumnName, Schema};

use icegauge_common::value::DecimalText;
use icegauge_common::yaml::{Content, Node, Variables, unknown};
use icegauge_common::{Context, Error, Result};

use crate::checks::KINDS;
use crate::keys::{self, Key, Shape, column, columns, some_columns, words};
use crate::names::DefaultName;
use crate::{Check, Per, Rule, RuleSet, Tolerance, each_column, names, scalar};

/// Patterns of columns could otherwise make millions.
const MAX_RULES: usize = 250_000;
const TOP_KEYS: [&str; 4] = ["rules", "include", "redact", "$schema"];
const SEVERITIES: [(&str, Severity); 3] =
    [("error", Severity::Error), ("warn", Severity::Warn), ("warning", Severity::Warn)];
const NULLS: [(&str, bool); 2] = [("ignore", false), ("fail", true)];

/// Beside `check`, and that check's own.
pub static RULE_KEYS: &[Key] = &[
    Key::optional("name", Shape::Value).help("Distinct within the file. History and alerts know the rule by it."),
    Key::optional("description", Shape::Value).help("Why the rule matters. Reports and alerts show it."),
    Key::optional("owner", Shape::Value).help("Who is to act when it fails. Reports and alerts show it."),
    Key::optional("tags", Shape::Values).help("`--only TAG` runs the rules that have a tag."),
    Key::optional("dimension", Shape::Words(|| keys::names(&scalar::DIMENSIONS))),
    Key::optional("severity", Shape::Words(|| keys::names(&SEVERITIES)))
        .help("Only a failed rule of severity `error` fails the scan."),
    Key::optional("where", Shape::Text).help("SQL. Other rows are ignored."),
    Key::optional("threshold", Shape::Amount).help("The score that the rule needs, from 0 to 100."),
    Key::optional("max_failed", Shape::Amount).help("How many rows may miss, in place of `threshold`."),
    Key::optional("per", Shape::Columns).help("`partition`, or columns: every group must pass."),
    Key::optional("nulls", Shape::Words(|| keys::names(&NULLS))).help("Whether a null is ignored, or counts as empty."),
    Key::optional("missing_values", Shape::Values).help("Values that count as null."),
];

/// `schema` has the columns for which a pattern may stand.
pub fn read(root: &Node, variables: &Variables, schema: &Schema) -> Result<RuleSet> {
    if root.entries().is_err() {
        return Err(Error::new(format!(
            "line {}: a rules file starts with `rules:`, above a list of rules",
            root.line
        )));
    }
    root.only_at_top(&TOP_KEYS)?;
    let redact = match root.get("redact") {
        Some(node) => {
            let filled = node.filled(variables);
            filled.and_then(|node| columns(&node)).context(|| format!("line {}: `redact`", node.line))?
        }
        None => Vec::new(),
    };
    let nodes = match root.get("rules").map(|node| (&node.content, node.line)) {
        Some((Content::List(nodes), _)) => nodes.as_slice(),
        None if !redact.is_empty() || root.get("include").is_some() => &[],
        Some((_, line)) => {
            return Err(Error::new(format!("line {line}: `rules` is a list: start each rule with `- `")));
        }
        None => return Err(Error::new(format!("line {}: `rules` is missing", root.line))),
    };
    let mut rules = Vec::new();
    for node in nodes {
        let typed = without_extensions(node);
        let filled = typed.filled(variables);
        match filled.as_ref().map_err(Error::clone).and_then(|filled| each_column::columns(filled, schema)) {
            Ok(None) => rules.push(rule(&typed, filled)),
            Err(error) => rules.push(rule(&typed, Err(error))),
            Ok(Some(columns)) => rules.extend(columns.iter().map(|column| {
                let filled = filled.as_ref().map(|filled| each_column::rule_for(filled, column));
                rule(&each_column::rule_for(&typed, column), filled.map_err(Error::clone))
            })),
        }
        if rules.len() > MAX_RULES {
            return Err(Error::new(format!(
                "line {}: the file makes more than the limit of {MAX_RULES} rules",
                node.line
            )));
        }
    }
    Ok(RuleSet { rules, redact, ..RuleSet::default() })
}

/// Keys that start with `x-` are their author's own.
fn without_extensions(rule: &Node) -> Node {
    let Ok(entries) = rule.entries() else { return rule.clone() };
    let known = entries.iter().filter(|entry| !entry.key.starts_with("x-"));
    Node { line: rule.line, content: Content::Map(known.cloned().collect()) }
}

fn rule(typed: &Node, filled: Result<Node>) -> Rule {
    let node = filled.as_ref().unwrap_or(typed);
    let default_name = default_name(node, typed);
    let name = node.text_of("name").map_or_else(|| default_name.spelled(names::brief), str::to_owned);
    let holds_sql = node.text_of("name").is_none() && default_name.holds_sql();
    let rule = filled.as_ref().map_err(Error::clone).and_then(|node| valid_rule(node, name.clone()));
    let rule = rule.unwrap_or_else(|error| {
        let check = Check::Invalid { check: node.text_of("check").unwrap_or_default().into(), error };
        // It keeps its tags, so that `--only` cannot hide it from the run that it was meant for.
        let tags = node.items_of("tags").iter().filter_map(|tag| Some(tag.text().ok()?.to_owned())).collect();
        Rule { tags, ..Rule::new(name, check) }
    });
    // A variable in the rule's name gives each of its values a history of its own.
    let varying = |key: &str| typed.text_of(key).filter(|text| text.contains("${"));
    let series = varying("where").map(|sql| format!("{sql}{}", varying("name").map_or("", |_| &rule.name)));
    let prose = |key: &str| node.text_of(key).map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned);
    Rule {
        line: Some(typed.line),
        is_named: node.get("name").is_some(),
        description: prose("description"),
        owner: prose("owner"),
        default_name: holds_sql.then_some(default_name),
        series,
        ..rule
    }
}

fn default_name(node: &Node, typed: &Node) -> DefaultName {
    let check = node.text_of("check").unwrap_or("rule").trim().to_lowercase();
    let lists_types = |key: &Key| matches!(key.shape, Shape::TypedColumns);
    let is_about_all = KINDS.iter().any(|kind| kind.name == check && kind.keys.iter().any(lists_types));
    // The columns of a period, and those by which groups are reconciled, tell such rules apart.
    let named = |node| -> Vec<ColumnName> {
        let single = ["column", "from", "to"].into_iter().filter_map(|key| Node::get(node, key));
        let columns = single.chain(node.items_of("columns")).chain(node.items_of("by")).filter(|_| !is_about_all);
        columns.filter_map(|node| column(node).ok()).collect()
    };
    let is_computed = |name: &ColumnName| matches!(name, ColumnName::Expression(_));
    let columns = named(node).into_iter().filter(|name| !is_computed(name));
    let computed = named(typed).into_iter().filter(is_computed).map(|name| name.to_string());
    DefaultName {
        check,
        subjects: node
            .text_of("metric")
            .map(str::to_lowercase)
            .into_iter()
            .chain(columns.map(|name| name.to_string()))
            .collect(),
        computed: typed.get("expr").and_then(|node| node.texts().ok()).into_iter().flatten().chain(computed).collect(),
        sql: typed.text_of("sql").map(str::to_owned),
        filter: typed.text_of("where").map(str::to_owned),
    }
}

fn valid_rule(node: &Node, name: String) -> Result<Rule> {
    node.entries().context(|| "a rule looks like `{check: not_null, column: id}`")?;
    let check_names = || KINDS.iter().map(|kind| kind.name);
    let Some(check) = node.optional("check", Node::text)? else {
        let any_key: Vec<&str> = KINDS
            .iter()
            .flat_map(|kind| kind.all_keys())
            .chain(RULE_KEYS.iter().copied())
            .map(|key| key.name)
            .collect();
        let mistyped = node.entries()?.iter().find(|entry| !any_key.contains(&entry.key.as_str()));
        let hint = mistyped.map(|entry| format!(" (is `{}` meant as that?)", entry.key)).unwrap_or_default();
        let names = check_names().collect::<Vec<_>>().join(", ");
        return Err(Error::new(format!("`check` is missing{hint}; it is one of {names}")));
    };
    let kind = KINDS.iter().find(|kind| kind.name.eq_ignore_ascii_case(check.trim()));
    let kind = kind.context(|| unknown("check", check, check_names()))?;
    let known: Vec<&str> = kind.all_keys().iter().chain(RULE_KEYS).map(|key| key.name).chain(["check"]).collect();
    // A value with a comma in it reads as a key.
    node.only(&known).map_err(scalar::quoting)?;
    node.optional("name", words)?;
    for prose in ["description", "owner"] {
        node.optional(prose, |text| if text.is_null() { Ok("") } else { text.text() })?;
    }

    let default = Rule::new(name, (kind.read)(node)?);
    let tolerance = match (node.optional("threshold", threshold)?, node.optional("max_failed", scalar::count)?) {
        (Some(_), Some(_)) => return Err(Error::new("give `threshold` or `max_failed`, not both")),
        (Some(score), None) => Tolerance::Threshold(score),
        (None, Some(rows)) => Tolerance::MaxFailed(rows),
        (None, None) => default.tolerance,
    };
    Ok(Rule {
        tags: node.optional("tags", Node::texts)?.unwrap_or_default(),
        dimension: node.optional("dimension", |word| word.one_of(&scalar::DIMENSIONS))?.unwrap_or(default.dimension),
        severity: node.optional("severity", |word| word.one_of(&SEVERITIES))?.unwrap_or_default(),
        filter: node.optional("where", words)?,
        tolerance,
        per: node.optional("per", per)?,
        nulls_fail: node.optional("nulls", |word| word.one_of(&NULLS))?.unwrap_or(false),
        missing_values: node.optional("missing_values", missing_values)?.unwrap_or_default(),
        ..default
    })
}

fn threshold(node: &Node) -> Result<String> {
    let typed = node.text()?.trim();
    let score = typed.strip_suffix('%').unwrap_or(typed).trim_end();
    let at_most = |limit: i128, (whole, exact): (i128, bool)| whole < limit || (whole == limit && exact);
    let floor = DecimalText::parse(score).map(|score| score.floor(0));
    let floor = floor.filter(|floor| floor.0 >= 0 && at_most(100, *floor));
    let floor = floor.context(|| format!("`{typed}` is not a score from 0 to 100, such as 99.5"))?;
    if score == typed && floor != (0, true) && at_most(1, floor) {
        return Err(Error::new(format!(
            "`{typed}` is ambiguous: write a score from 0 to 100, or `{typed}%` if so meant"
        )));
    }
    Ok(score.to_owned())
}

fn per(node: &Node) -> Result<Per> {
    if node.text().is_ok_and(|word| word == "partition") {
        return Ok(Per::Partition);
    }
    some_columns(node).map(Per::Columns)
}

/// A null is missing in any case, so here a bare `null` can only mean the word.
fn missing_values(node: &Node) -> Result<Vec<String>> {
    node.items().iter().map(|item| Ok(if item.is_null() { "null" } else { item.text()? }.to_owned())).collect()
}
