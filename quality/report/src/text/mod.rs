//! The report for a terminal. The verdict comes last, where it is still in sight after a long profile.

mod columns;
mod grid;
mod health;
mod history;
mod maintenance;
mod rules;

use console::{Style, measure_text_width};
pub(crate) use grid::paint;
pub use grid::table;
use grid::{Cell, Fit};
pub use health::health;
pub use history::{column_history, diff, history};
use icegauge_common::report::{PartitionReport, Report};
use icegauge_common::words;
use itertools::Itertools;
pub(crate) use maintenance::maintenance;

use crate::view::{Outcome, Summary, Values, label};
use crate::{Options, inert};

const MOST_PARTITIONS: usize = 10;

pub fn report(report: &Report, options: &Options) -> String {
    let summary = Summary::new(report, options, Values::Shown);
    let mut page = Page { lines: Vec::new(), options };
    page.wrapped(0, summary.name.split(' '), " ", &Style::new().bold());
    page.wrapped(0, &summary.facts, " · ", &Style::new());
    columns::write(&mut page, &report.columns);
    rules::write(&mut page, &summary);
    partitions(&mut page, report.partitions.as_deref().unwrap_or_default());
    page.list("Not run", summary.not_run.iter().map(|it| format!("{} (line {}): {}", it.name, it.line, it.reason)));
    page.list("Warnings about the table", summary.warnings.iter().cloned());
    verdict(&mut page, &summary);
    page.lines.join("\n") + "\n"
}

fn partitions(page: &mut Page, partitions: &[PartitionReport]) {
    let row = |partition: &PartitionReport| {
        let worst = partition.rules.first();
        let worst = worst.map(|rule| format!("{} missed {}", words::count(rule.counts.misses()), rule.name));
        let (rows, score) = (words::count(partition.rows), words::score(partition.score));
        [partition.partition.clone(), rows, score, worst.unwrap_or_default()].map(Cell::new).into()
    };
    let columns = [("partition", Fit::Cut), ("rows", Fit::Right), ("score", Fit::Right), ("worst rule", Fit::Cut)];
    page.table("Partitions, worst first", &columns, &partitions.iter().take(MOST_PARTITIONS).map(row).collect_vec());
    if let more @ 1.. = partitions.len().saturating_sub(MOST_PARTITIONS) {
        page.note(0, &format!("and {} more, which --format json lists", words::count(more as u64)));
    }
}

fn verdict(page: &mut Page, summary: &Summary) {
    let (mark, style) = look(summary.outcome);
    let status = if summary.partial {
        "… RUNNING".into()
    } else {
        format!("{mark} {}", label(summary.outcome).to_uppercase())
    };
    let status = paint(&status, &style.bold(), page.options);
    let score = summary.score.map_or("no score".into(), |score| format!("score {}", words::score(Some(score))));
    let score = paint(&score, &Style::new().bold(), page.options);
    page.lines.extend([String::new(), format!("{status}  {score}  {}", summary.tally)]);
    page.wrapped(0, summary.reason.iter().flat_map(|reason| reason.split(' ')), " ", &Style::new());
    let dimensions = summary.dimensions.iter().map(|(name, score)| format!("{name} {}", words::score(Some(*score))));
    page.wrapped(0, dimensions, " · ", &Style::new());
    page.wrapped(0, &summary.change, " ", &Style::new());
    page.note(0, &summary.work);
}

fn look(outcome: Outcome) -> (char, Style) {
    match outcome {
        Outcome::Error | Outcome::Failed => ('✗', Style::new().red()),
        Outcome::Warning => ('!', Style::new().yellow()),
        Outcome::NoData => ('–', Style::new().dim()),
        Outcome::Passed => ('✓', Style::new().green()),
    }
}

/// Text filled into lines, for the drawings that have no page of their own.
pub(crate) fn wrapped(indent: usize, text: &str, style: &Style, options: &Options) -> Vec<String> {
    let mut page = Page { lines: Vec::new(), options };
    page.wrapped(indent, text.split(' '), " ", style);
    page.lines
}

struct Page<'a> {
    lines: Vec<String>,
    options: &'a Options,
}

impl Page<'_> {
    fn heading(&mut self, title: &str) {
        self.lines.extend([String::new(), paint(title, &Style::new().bold(), self.options)]);
    }

    fn table(&mut self, title: &str, columns: &[(&str, Fit)], rows: &[Vec<Cell>]) {
        if !rows.is_empty() {
            self.heading(title);
            self.lines.extend(grid::lines(columns, rows, self.options));
        }
    }

    fn list(&mut self, title: &str, items: impl ExactSizeIterator<Item = String>) {
        if items.len() > 0 {
            self.heading(title);
        }
        for item in items {
            self.wrapped(0, format!("- {item}").split(' '), " ", &Style::new());
        }
    }

    fn note(&mut self, indent: usize, text: &str) {
        self.wrapped(indent, text.split(' '), " ", &Style::new().dim());
    }

    /// Fills lines with the pieces, each of which stays whole.
    fn wrapped(&mut self, indent: usize, pieces: impl IntoIterator<Item: AsRef<str>>, between: &str, style: &Style) {
        let room = self.options.width.saturating_sub(indent + measure_text_width(between));
        let pieces = pieces.into_iter().map(|piece| inert(piece.as_ref()).into_owned());
        let lines = pieces.coalesce(|line, piece| {
            let fits = measure_text_width(&line) + measure_text_width(&piece) <= room;
            if fits { Ok(line + between + &piece) } else { Err((line, piece)) }
        });
        let options = self.options;
        self.lines.extend(lines.map(|line| " ".repeat(indent) + &paint(&line, style, options)));
    }
}
