//! A comparison of rows in words. The strings here are raw: each format escapes them.

use icegauge_common::changes::{ChangeCounts, ChangedRow, ComparedTable, RowChange, RowDiff};
use icegauge_common::report::{Report, Status};
use icegauge_common::words;
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Map, Value as Json};

use crate::Options;
use crate::view::{Summary, Values};

const REDACTED: &str = "redacted";

#[derive(Serialize)]
pub(super) struct View {
    pub title: String,
    pub differs: bool,
    pub verdict: &'static str,
    /// The old side and the new one.
    pub sides: [Side; 2],
    /// Each with its word.
    pub counts: Vec<(&'static str, u64)>,
    /// How the rows were compared.
    pub facts: Vec<String>,
    /// The column, what became of it, and its two types or names.
    pub schema: Vec<[String; 4]>,
    pub columns: Vec<Column>,
    pub changed: Examples<Changed>,
    pub unpaired: [Unpaired; 2],
    pub warnings: Vec<String>,
    pub work: String,
}

#[derive(Serialize)]
pub(super) struct Side {
    pub name: String,
    pub location: String,
    pub snapshot: String,
    pub committed: String,
    pub rows: u64,
}

#[derive(Serialize)]
pub(super) struct Column {
    pub name: String,
    pub rows: u64,
    /// Of the changed rows.
    pub percent: f64,
    pub share: String,
}

#[derive(Serialize)]
pub(super) struct Examples<T> {
    pub title: &'static str,
    /// Such as `5 of 6,031`.
    pub extent: String,
    pub rows: Vec<T>,
}

#[derive(Serialize)]
pub(super) struct Changed {
    pub key: String,
    pub cells: Vec<ChangedCell>,
}

#[derive(Serialize)]
pub(super) struct ChangedCell {
    pub column: String,
    pub before: Marked,
    pub after: Marked,
}

/// A value in three parts, of which the first and the last are the same on the other side.
#[derive(Serialize)]
pub(super) struct Marked {
    pub start: String,
    pub middle: String,
    pub end: String,
}

#[derive(Serialize)]
pub(super) struct Unpaired {
    pub headers: Vec<String>,
    #[serde(flatten)]
    pub examples: Examples<Vec<String>>,
}

impl View {
    pub(super) fn new(diff: &RowDiff) -> Self {
        let (counts, differs) = (&diff.changes, diff.status != Status::Passed);
        let column = |(name, rows): (&String, &Json)| {
            let rows = rows.as_u64().unwrap_or_default();
            let percent = 100.0 * rows as f64 / counts.changed.max(1) as f64;
            Column { name: name.clone(), rows, percent, share: words::share(rows, counts.changed) }
        };
        let schema = diff.schema.iter().map(|it| {
            let is_left_out = !it.compared && it.from.is_some() && it.to.is_some();
            let change = it.change.word().to_owned() + if is_left_out { ", and not compared" } else { "" };
            [it.column.clone(), change, it.from.clone().unwrap_or_default(), it.to.clone().unwrap_or_default()]
        });
        let of_kind = |change| diff.examples.iter().filter(move |example| example.change == change);
        let changed = of_kind(RowChange::Changed).map(|example| changed(example, &diff.key)).collect();
        let is_one_table = diff.from.table.location == diff.to.table.location;
        let names = [&diff.from, &diff.to].map(|side| {
            let has_namesake = !is_one_table && diff.from.table.name == diff.to.table.name;
            if has_namesake { &side.table.location } else { &side.table.name }
        });
        let mut counted = vec![("same", counts.same), ("added", counts.added), ("removed", counts.removed)];
        counted.extend((!diff.key.is_empty()).then_some(("changed", counts.changed)));
        let work = Report { work: diff.work.clone(), ..Report::default() };
        Self {
            title: names.iter().dedup().join(" and "),
            differs,
            verdict: match (counts.differing_rows() > 0, diff.schema.iter().any(|it| it.counts())) {
                (true, true) => "The rows and the schemas differ",
                (true, false) => "The rows differ",
                (false, true) => "The schemas differ",
                (false, false) => "The rows are the same",
            },
            sides: [Side::new(&diff.from, names[0]), Side::new(&diff.to, names[1])],
            counts: counted,
            facts: facts(diff, counts),
            schema: schema.collect(),
            columns: counts.columns.iter().map(column).collect(),
            changed: Examples::new("Changed rows", changed, counts.changed),
            unpaired: [
                Unpaired::new("Added rows", of_kind(RowChange::Added).collect(), counts.added),
                Unpaired::new("Removed rows", of_kind(RowChange::Removed).collect(), counts.removed),
            ],
            warnings: diff.warnings.clone(),
            work: Summary::new(&work, &Options::default(), Values::Shown).work,
        }
    }
}

impl Side {
    fn new(ComparedTable { table, rows }: &ComparedTable, name: &str) -> Self {
        // Plain files have no commit, and their snapshot's id means nothing to a reader.
        Self {
            name: name.to_owned(),
            location: table.location.clone(),
            snapshot: table.snapshot_id.clone().filter(|_| table.committed_at.is_some()).unwrap_or_else(|| "–".into()),
            committed: table.committed_at.map_or_else(|| "–".into(), words::time),
            rows: *rows,
        }
    }
}

impl<T> Examples<T> {
    fn new(title: &'static str, rows: Vec<T>, all: u64) -> Self {
        let some = if (rows.len() as u64) < all { format!("{} of ", rows.len()) } else { String::new() };
        Self { title, extent: some + &words::count(all), rows }
    }
}

impl Unpaired {
    fn new(title: &'static str, examples: Vec<&ChangedRow>, all: u64) -> Self {
        let cells = |example: &ChangedRow| -> Vec<(String, String)> {
            let values = example.key.iter().chain(example.before.iter().chain(&example.after).flatten());
            values.map(|(column, value)| (column.clone(), words::value(value))).collect()
        };
        let rows: Vec<_> = examples.into_iter().map(cells).filter(|cells| !cells.is_empty()).collect();
        let headers = rows.iter().take(1).flatten().map(|(column, _)| column.clone()).collect();
        let rows = rows.into_iter().map(|cells| cells.into_iter().map(|(_, value)| value).collect()).collect();
        Self { headers, examples: Examples::new(title, rows, all) }
    }
}

fn facts(diff: &RowDiff, counts: &ChangeCounts) -> Vec<String> {
    let pairing = match diff.key.join(", ") {
        key if !key.is_empty() => format!("paired by {key}"),
        _ if counts.added > 0 && counts.removed > 0 => "with no key, a changed row is one removed and one added".into(),
        _ => "compared with no key".into(),
    };
    let among = if diff.work.files_reused > 0 { " in the files that differ" } else { "" };
    let others = [
        (counts.duplicate_keys > 0).then(|| words::counted(counts.duplicate_keys, "repeated key") + among),
        diff.tolerance.as_ref().map(|tolerance| format!("numbers within {tolerance}")),
        diff.filter.as_ref().map(|sql| format!("where {sql}")),
    ];
    std::iter::once(pairing).chain(others.into_iter().flatten()).collect()
}

fn changed(example: &ChangedRow, key: &[String]) -> Changed {
    let shown = |values: Option<&Map<String, Json>>, column: &str| {
        values.and_then(|values| values.get(column)).map_or(REDACTED.into(), words::value)
    };
    let hidden = example.redacted.iter().filter(|column| !key.contains(column));
    let cell = |column: &String| {
        let [before, after] = [&example.before, &example.after].map(|values| shown(values.as_ref(), column));
        let is_text = example.after.iter().filter_map(|after| after.get(column)).any(|it| !it.is_number());
        let [before, after] = Marked::pair(&before, &after, is_text);
        ChangedCell { column: column.clone(), before, after }
    };
    Changed {
        key: key.iter().map(|column| shown(Some(&example.key), column)).join(", "),
        cells: example.after.iter().flat_map(Map::keys).chain(hidden).map(cell).collect(),
    }
}

impl Marked {
    /// Short values are easier to read whole.
    fn pair(before: &str, after: &str, is_text: bool) -> [Self; 2] {
        const SHORT: usize = 12;
        fn same_bytes(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
            a.zip(b).take_while(|(a, b)| a == b).map(|(same, _)| same.len_utf8()).sum()
        }
        let (mut start, mut end) = (0, 0);
        if is_text && before != after && before.len().min(after.len()) > SHORT {
            start = same_bytes(before.chars(), after.chars());
            end = same_bytes(before[start..].chars().rev(), after[start..].chars().rev());
        }
        [before, after].map(|text| Self {
            start: text[..start].to_owned(),
            middle: text[start..text.len() - end].to_owned(),
            end: text[text.len() - end..].to_owned(),
        })
    }
}
