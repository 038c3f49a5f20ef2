//! A comparison of rows for a terminal. The verdict comes last, where it stays in sight.

use console::{Style, measure_text_width, truncate_str};
use icegauge_common::changes::RowDiff;
use icegauge_common::words;
use itertools::Itertools;

use super::view::{Changed, Examples, Marked, Unpaired, View};
use crate::{Options, inert, table};

const MOST_COLUMNS: usize = 10;
/// Of a key, a column's name, or a value of an added or a removed row.
const MOST_CELL_WIDTH: usize = 28;
const LEAST_VALUE_WIDTH: usize = 16;
/// Between two columns.
const GAP: usize = 2;

pub fn text(diff: &RowDiff, options: &Options) -> String {
    let view = View::new(diff);
    let paint = |text: &str, style: Style| style.force_styling(options.color).apply_to(inert(text)).to_string() + "\n";
    let sides = ["from", "to"].iter().zip(&view.sides).map(|(word, side)| {
        [word.to_string(), side.name.clone(), side.snapshot.clone(), side.committed.clone(), words::count(side.rows)]
    });
    let mut parts = vec![table(["", "table", "snapshot", "committed", "rows"], sides, options)];
    let mut section = |title: &str, is_shown: bool, body: &dyn Fn() -> String| {
        parts.extend(is_shown.then(|| paint(title, Style::new().bold()) + &body()));
    };
    section("Schema", !view.schema.is_empty(), &|| table(["column", "change", "from", "to"], &view.schema, options));
    section("Columns that differ most", !view.columns.is_empty(), &|| {
        let rows = view.columns.iter().take(MOST_COLUMNS);
        let rows = rows.map(|column| [column.name.clone(), words::count(column.rows), column.share.clone()]);
        table(["column", "changed rows", "share"], rows, options) + &more(view.columns.len(), MOST_COLUMNS)
    });
    section(&title(&view.changed), !view.changed.rows.is_empty(), &|| changed(&view.changed.rows, &diff.key, options));
    for rows in &view.unpaired {
        section(&title(&rows.examples), !rows.examples.rows.is_empty(), &|| unpaired(rows, options));
    }
    let warnings = || view.warnings.iter().map(|warning| format!("- {}\n", inert(warning))).collect();
    section("Warnings about the tables", !view.warnings.is_empty(), &warnings);
    let (mark, style) = if view.differs { ('✗', Style::new().red()) } else { ('✓', Style::new().green()) };
    let counts = view.counts.iter().map(|(word, count)| format!("{} {word}", words::count(*count))).join(" · ");
    let verdict = [
        paint(&format!("{mark} {}", view.verdict), style.bold()),
        paint(&counts, Style::new()),
        paint(&view.facts.join(" · "), Style::new()),
        paint(&view.work, Style::new().dim()),
    ];
    parts.push(verdict.concat());
    parts.join("\n")
}

fn title<T>(examples: &Examples<T>) -> String {
    format!("{} ({})", examples.title, examples.extent)
}

fn more(columns: usize, shown: usize) -> String {
    let left = columns.checked_sub(shown).filter(|left| *left > 0);
    let words = |left| format!("and {}, which --format json lists\n", words::counted(left as u64, "more column"));
    left.map(words).unwrap_or_default()
}

fn cut(text: &str, width: usize) -> String {
    let text = inert(text);
    if measure_text_width(&text) <= width { text.into_owned() } else { truncate_str(&text, width, "…").into_owned() }
}

fn changed(rows: &[Changed], key: &[String], options: &Options) -> String {
    let key = cut(&key.join(", "), MOST_CELL_WIDTH);
    let widest = |texts: &mut dyn Iterator<Item = &String>| texts.map(|it| measure_text_width(&inert(it))).max();
    let key_width = widest(&mut rows.iter().map(|row| &row.key).chain([&key])).unwrap_or(0);
    let name_width = widest(&mut rows.iter().flat_map(|row| &row.cells).map(|cell| &cell.column)).unwrap_or(0);
    let width = (options.width.saturating_sub(key_width + name_width + 3 * GAP) / 2).max(LEAST_VALUE_WIDTH);
    let lines = rows.iter().flat_map(|row| {
        row.cells.iter().enumerate().map(move |(at, cell)| {
            let is_long = [&cell.before, &cell.after].iter().any(|it| measure_text_width(&inert(&whole(it))) > width);
            let [before, after] = [&cell.before, &cell.after].map(|value| around_change(value, is_long, width));
            [if at == 0 { row.key.clone() } else { String::new() }, cell.column.clone(), before, after]
        })
    });
    table([key.as_str(), "column", "before", "after"], lines, options)
}

fn whole(Marked { start, middle, end }: &Marked) -> String {
    format!("{start}{middle}{end}")
}

/// A long value loses its start, so that what differs is in sight.
fn around_change(value: &Marked, is_long: bool, width: usize) -> String {
    let kept = value.start.char_indices().rev().nth(width / 2).filter(|(at, _)| is_long && *at > 1);
    let text = whole(value);
    cut(&kept.map_or(text.clone(), |(at, _)| format!("…{}", &text[at..])), width)
}

/// As many columns as fit.
fn unpaired(Unpaired { headers, examples }: &Unpaired, options: &Options) -> String {
    let cut_all = |cells: &Vec<String>| cells.iter().map(|cell| cut(cell, MOST_CELL_WIDTH)).collect_vec();
    let (headers, rows) = (cut_all(headers), examples.rows.iter().map(cut_all).collect_vec());
    let mut used = 0;
    let fits = |at: &usize| {
        used += rows.iter().chain([&headers]).map(|row| measure_text_width(&row[*at]) + GAP).max().unwrap_or(0);
        *at == 0 || used <= options.width + GAP
    };
    let shown = (0..headers.len()).take_while(fits).count();
    table(&headers[..shown], rows.iter().map(|row| &row[..shown]), options) + &more(headers.len(), shown)
}
