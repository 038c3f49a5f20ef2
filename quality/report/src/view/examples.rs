//! A rule's examples in words. They are rows of the table, or else groups, gaps or rows of a query.

use icegauge_common::report::Example;
use icegauge_common::words;
use itertools::Itertools;
use serde::Serialize;
use serde_json::Value as Json;

#[derive(Serialize)]
pub struct Examples {
    /// The rule's columns, and then the rest of the key.
    names: Vec<String>,
    rows: Vec<Row>,
    /// Whether they are rows of the table, which have a file and a position.
    pub placed: bool,
    /// What the paths of all their files begin with.
    folder: String,
    /// Such as `weight = -70 (id = 5)`, for each different value.
    #[serde(skip)]
    pub sentences: Vec<String>,
}

#[derive(Serialize)]
struct Row {
    /// One for each name.
    cells: Vec<String>,
    /// Below the folder.
    file: String,
    pos: Option<u64>,
}

impl Examples {
    pub fn new(examples: &[Example]) -> Self {
        let names = examples.iter().flat_map(|it| it.values.keys()).chain(examples.iter().flat_map(|it| it.key.keys()));
        let names = names.unique().cloned().collect_vec();
        let files = examples.iter().filter_map(|example| example.file.as_deref());
        let placed = files.clone().next().is_some();
        let folder = files.map(above_partitions).all_equal_value().unwrap_or_default();
        let row = |example: &Example| {
            let cell = |name| example.values.get(name).or(example.key.get(name)).map(words::value).unwrap_or_default();
            let file = example.file.as_ref().and_then(|file| file.strip_prefix(folder)).unwrap_or_default();
            Row { cells: names.iter().map(cell).collect(), file: file.into(), pos: example.pos }
        };
        let rows = examples.iter().map(row).collect();
        let sentences = examples.iter().filter_map(sentence).unique_by(|(gist, _)| gist.clone());
        let sentences = sentences.map(|(gist, rest)| gist + &rest).collect();
        Self { names, rows, placed, folder: folder.into(), sentences }
    }
}

/// The path without the file's name and the partition's folders.
fn above_partitions(file: &str) -> &str {
    let parts = file.split_inclusive('/').rev().enumerate();
    let below = parts.take_while(|(at, part)| *at == 0 || part.contains('=')).map(|(_, part)| part.len());
    &file[..file.len() - below.sum::<usize>()]
}

/// What it shows, and the row's key. Where the values are only nulls, the key is all that it has to show.
fn sentence(example: &Example) -> Option<(String, String)> {
    let pair = |(name, value): (&String, &Json)| format!("{name} = {}", words::value(value));
    let values = example.values.iter().map(pair).join(", ");
    let key = example.key.iter().filter(|(name, _)| !example.values.contains_key(*name)).map(pair).join(", ");
    match (example.values.values().all(Json::is_null), key.is_empty()) {
        (true, true) => None,
        (true, false) => Some((key, String::new())),
        (false, true) => Some((values, String::new())),
        (false, false) => Some((values, format!(" ({key})"))),
    }
}
