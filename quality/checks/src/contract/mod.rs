//! Contracts in the Open Data Contract Standard (ODCS), version 3, compiled to the rules that a rules file would give.

mod custom;
mod json;
mod keys;
mod objects;
mod owners;
mod property;
mod quality;
mod relationship;
mod secrets;
mod sla;
mod sql;
mod types;

use std::collections::HashSet;

use icegauge_common::column_index::ColumnIndex;
use icegauge_common::report::NotRun;
use icegauge_common::schema::ColumnName;
use icegauge_common::yaml::{Node, Variables};
use icegauge_common::{Error, Result};

use self::objects::Contract;
pub(crate) use self::sql::field as sql_field;
pub(crate) use self::types::logical_type;
use crate::checks::schema::SchemaHas;
use crate::checks::schema::Wanted;
use crate::checks::unique::Unique;
use crate::{Check, Options, Rule, RuleSet, names};

/// The names of a field and of those above it, outermost first.
type Path = [String];

pub fn is_contract(root: &Node) -> bool {
    root.get("rules").is_none()
        && ["apiVersion", "kind", "dataContractSpecification"].iter().any(|key| root.get(key).is_some())
}

pub fn read(root: &Node, options: &Options, variables: &Variables) -> Result<RuleSet> {
    let is_version_3 =
        root.text_of("apiVersion").is_some_and(|version| version.trim_start_matches('v').starts_with("3."));
    if !is_version_3 || root.text_of("kind").is_some_and(|kind| kind != "DataContract") {
        let line = root.get("apiVersion").unwrap_or(root).line;
        return Err(Error::new(format!(
            "line {line}: a contract must be ODCS 3, with `kind: DataContract` and an `apiVersion` such as v3.1.0"
        )));
    }
    let contract = Contract { root, options, variables };
    let object = contract.chosen()?;
    let mut compiler = Compiler {
        contract,
        object,
        index: ColumnIndex::new(&options.schema),
        json_columns: HashSet::new(),
        set: RuleSet::default(),
        columns: Vec::new(),
        key: Vec::new(),
    };
    compiler.compile();
    let others = contract.objects().iter().filter(|other| !std::ptr::eq(*other, object));
    compiler.set.redact_elsewhere = others.flat_map(secrets::secret_columns).collect();
    names::make_distinct(&mut compiler.set.rules);
    Ok(compiler.set)
}

/// Gathers the rules of one object.
struct Compiler<'a> {
    contract: Contract<'a>,
    object: &'a Node,
    /// Of the table.
    index: ColumnIndex<'a>,
    /// The paths of the objects that it holds as JSON text.
    json_columns: HashSet<Vec<String>>,
    set: RuleSet,
    /// What the object's one `schema` rule asks for.
    columns: Vec<(ColumnName, Wanted)>,
    /// The parts of the primary key.
    key: Vec<KeyPart>,
}

struct KeyPart {
    position: u64,
    line: usize,
    column: ColumnName,
}

impl Compiler<'_> {
    fn compile(&mut self) {
        let object = self.object;
        self.unknown_keys(self.contract.root, keys::CONTRACT, &[]);
        self.unknown_keys(object, keys::OBJECT, &[]);
        self.properties(object, &[], property::Above::default());
        if !self.columns.is_empty() {
            let check = Check::table(SchemaHas { columns: std::mem::take(&mut self.columns), extra_fails: false });
            self.set.rules.insert(0, Rule { line: Some(object.line), ..Rule::new("schema".into(), check) });
        }
        self.primary_key();
        self.relationships(object, &[]);
        self.quality(object, &[]);
        self.service_levels();
        self.own_from(0, object);
        self.own_from(0, self.contract.root);
        self.own_by_team();
    }

    fn primary_key(&mut self) {
        self.key.sort_by_key(|part| part.position);
        let Some(line) = self.key.first().map(|part| part.line) else { return };
        let check = Check::rows(Unique { columns: self.key.drain(..).map(|part| part.column).collect() });
        let rule = Rule::new(names::call("unique", check.columns()), check);
        // A key of one column is often marked `unique` as well.
        let is_same =
            |other: &Rule| other.name == rule.name && Rule { line: None, owner: None, ..other.clone() } == rule;
        if !self.set.rules.iter().any(is_same) {
            self.set.rules.push(Rule { line: Some(line), ..rule });
        }
    }

    /// Adds the rule that a part of the contract asks for, if it asks for one, or else the reason that it cannot run.
    fn add(&mut self, line: usize, kind: &str, path: &Path, check: Result<Option<Check>>) {
        let rule = match check {
            Ok(None) => return,
            Ok(Some(check)) if self.is_in_json(path) => Rule::new(name_at(check.name(), path), check),
            Ok(Some(check)) => Rule::new(names::call(check.name(), check.columns()), check),
            Err(error) => invalid(name_at(kind, path), kind, error),
        };
        self.set.rules.push(Rule { line: Some(line), ..rule });
    }

    fn not_run(&mut self, line: usize, name: String, reason: impl Into<String>) {
        self.set.not_run.push(NotRun { name, reason: reason.into(), line });
    }

    fn unknown_keys(&mut self, node: &Node, known: &[&str], path: &Path) {
        if let Err(error) = node.entries() {
            self.add(node.line, "contract", path, Err(error));
        }
        for (entry, slip) in keys::unknown(node, known) {
            match slip {
                Some(error) => self.add(entry.line, "contract", path, Err(error)),
                None => self.not_run(entry.line, name_at(&entry.key, path), "the standard has no such key here"),
            }
        }
    }
}

fn invalid(name: String, kind: &str, error: Error) -> Rule {
    Rule::new(name, Check::Invalid { check: kind.into(), error })
}

/// Such as `nullValues(address.city)`, or `rowCount` for the object itself.
fn name_at(kind: &str, path: &Path) -> String {
    names::call(kind, (!path.is_empty()).then(|| path.join(".")))
}

/// A lone name may be a dotted path, as it may in a rules file.
fn stored_column(path: &Path) -> ColumnName {
    match path {
        [name] => ColumnName::Text(name.clone()),
        _ => ColumnName::Parts(path.to_vec()),
    }
}

fn below(path: &Path, name: &str) -> Vec<String> {
    path.iter().cloned().chain([name.to_owned()]).collect()
}
