//! Suggestions as an ODCS 3.1 contract.

use std::collections::HashMap;

use super::{Guess, Promise, Step, Subject, list, literal, scalar, why_rows};
use crate::contract::logical_type;

/// In the order in which they were first named.
#[derive(Default)]
struct Properties<'a> {
    list: Vec<Property<'a>>,
    indexes: HashMap<&'a str, usize>,
}

struct Property<'a> {
    step: &'a Step,
    guesses: Vec<&'a Guess>,
    below: Properties<'a>,
}

/// Where a guess goes in its property.
enum Place {
    Own,
    Options,
    Quality,
}

pub fn lines(subjects: &[&Subject], table_name: &str) -> Vec<String> {
    let mut properties = Properties::default();
    let mut quality = Vec::new();
    for subject in subjects {
        match subject {
            Subject::Schema(columns) => columns.iter().for_each(|step| _ = properties.find_or_add(step)),
            Subject::Rows { min, now } => {
                quality.push(format!("- {{metric: rowCount, mustBeGreaterOrEqualTo: {min}}}  # {}", why_rows(*now)));
            }
            Subject::Column { path, guess, .. } => {
                let Some((top, rest)) = path.split_first() else { continue };
                let top = properties.find_or_add(top);
                rest.iter().fold(top, |parent, step| parent.below.find_or_add(step)).guesses.push(guess);
            }
        }
    }
    let name = scalar(table_name);
    let head = format!("apiVersion: v3.1.0\nkind: DataContract\nid: {name}\nversion: 1.0.0\nstatus: draft");
    let object = [vec!["physicalType: table".into()], under("quality", quality), listed(&properties, false)].concat();
    [vec![head], under("schema", item(table_name, object))].concat()
}

impl<'a> Properties<'a> {
    fn find_or_add(&mut self, step: &'a Step) -> &mut Property<'a> {
        let index = *self.indexes.entry(&step.name).or_insert(self.list.len());
        if index == self.list.len() {
            self.list.push(Property { step, guesses: Vec::new(), below: Properties::default() });
        }
        &mut self.list[index]
    }
}

fn indented(head: String, lines: Vec<String>) -> Vec<String> {
    [head].into_iter().chain(lines.into_iter().map(|line| format!("  {line}"))).collect()
}

fn item(name: &str, lines: Vec<String>) -> Vec<String> {
    indented(format!("- name: {}", scalar(name)), lines)
}

/// A key with nothing but comments under it would be null, so it is a comment too.
fn under(key: &str, lines: Vec<String>) -> Vec<String> {
    let mark = if lines.iter().all(|line| line.starts_with('#')) { "# " } else { "" };
    if lines.is_empty() { lines } else { indented(format!("{mark}{key}:"), lines) }
}

fn listed(properties: &Properties, in_list: bool) -> Vec<String> {
    under("properties", properties.list.iter().flat_map(|it| item(&it.step.name, body(it, in_list))).collect())
}

fn body(property: &Property, in_list: bool) -> Vec<String> {
    let type_name = property.step.type_name.as_str();
    let mut lines: Vec<String> =
        logical_type(type_name).map(|name| format!("logicalType: {name}")).into_iter().collect();
    lines.push(format!("physicalType: {}", scalar(type_name)));
    let mut options = Vec::new();
    let mut quality = Vec::new();
    for guess in &property.guesses {
        let (place, written) = written(guess, in_list);
        match place {
            Place::Own => lines.extend(written),
            Place::Options => options.extend(written),
            Place::Quality => quality.extend(written),
        }
    }
    let inside = match type_name {
        "struct" => listed(&property.below, in_list),
        "list" => under("items", property.below.list.iter().flat_map(|element| body(element, true)).collect()),
        // This version has no words for a map's keys and values.
        _ => Vec::new(),
    };
    [lines, under("logicalTypeOptions", options), under("quality", quality), inside].concat()
}

fn written(guess: &Guess, in_list: bool) -> (Place, Vec<String>) {
    let line = |place, yaml: String| (place, vec![guess.line(&yaml)]);
    let operator = match guess.outliers {
        0 => "mustBe: 0".to_owned(),
        outliers => format!("mustBeLessOrEqualTo: {outliers}"),
    };
    let counted = |condition: String| {
        let query = format!("SELECT count(*) FROM {{object}} WHERE {condition}");
        line(Place::Quality, format!("- {{type: sql, query: {}, {operator}}}", literal(&query)))
    };
    // `minimum` allows no exception, and SQL on rows cannot reach into a list.
    let is_counted = guess.outliers > 0 && !in_list;
    let limit = Guess { is_off: guess.is_off || guess.outliers > 0, ..guess.clone() };
    match &guess.promise {
        Promise::NotNull => line(Place::Own, "required: true".into()),
        Promise::Unique => line(Place::Own, "unique: true".into()),
        Promise::Format(format) => line(Place::Options, format!("format: {format}")),
        Promise::Shape(regex) => line(Place::Options, format!("pattern: {}", literal(&format!("^{regex}$")))),
        Promise::Allowed(values) => line(
            Place::Quality,
            format!("- {{metric: invalidValues, arguments: {{validValues: {}}}, {operator}}}", list(values)),
        ),
        Promise::Since(day) if is_counted => counted(format!("{{property}} < '{day}'")),
        Promise::Since(day) => (Place::Options, vec![limit.line(&format!("minimum: \"{day}\""))]),
        Promise::Range { min, max } if is_counted => {
            let above = max.as_ref().map(|max| format!(" OR {{property}} > {max}"));
            counted(format!("{{property}} < {min}{}", above.unwrap_or_default()))
        }
        Promise::Range { min, max } => {
            let max = max.iter().map(|max| format!("{}maximum: {max}", if limit.is_off { "# " } else { "" }));
            (Place::Options, [limit.line(&format!("minimum: {min}"))].into_iter().chain(max).collect())
        }
    }
}
