//! Rules that a table seems to keep. The caller takes these steps, and does the reading:
//!
//! 1. A profile.
//! 2. An [`Inquiry`] into what the profile does not tell: a column's codes, and the gaps in its tails.
//! 3. A scan with the [`candidates`], rendered as [`Format::Rules`], since a profile cannot prove a key or a shape.
//! 4. [`render`] for those that are [`confirmed`].
//!
//! `codes`, `ranges` and `shapes` each guess one kind of rule. `rules` and `odcs` write the two formats.

mod codes;
mod guess;
mod inquiry;
mod odcs;
mod ranges;
mod rules;
mod shapes;
mod trial;

use std::sync::LazyLock;

use icegauge_common::schema::ColumnName;
use icegauge_common::words::{self, regex};
use icegauge_common::yaml::unfillable;
use itertools::Itertools;
use regex::Regex;

pub use self::guess::candidates;
pub use self::inquiry::{Details, Inquiry};
pub use self::trial::confirmed;

/// What fewer values keep, they may well keep by chance.
const LEAST_VALUES: u64 = 30;
const MOST_QUOTED_CHARS: usize = 40;

static PLAIN: LazyLock<Regex> = LazyLock::new(|| regex("^[A-Za-z_][A-Za-z0-9_.-]*$"));
/// Other YAML readers take these for booleans or null.
const RESERVED: [&str; 9] = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Rules,
    Odcs,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Suggestion(Subject);

#[derive(Clone, Debug, PartialEq)]
enum Subject {
    Schema(Vec<Step>),
    Rows { min: u64, now: u64 },
    Column { name: ColumnName, path: Vec<Step>, guess: Guess },
}

/// A field, on the way to a column or at its end.
#[derive(Clone, Debug, PartialEq)]
struct Step {
    name: String,
    type_name: String,
}

#[derive(Clone, Debug, PartialEq)]
struct Guess {
    promise: Promise,
    /// How many values break it today. It passes with that many, and no more.
    outliers: u64,
    /// Whether it fails today, by a few rows. It is then written as a comment.
    is_off: bool,
    /// For a comment: any text from the table in it has been [`quoted`].
    why: String,
}

#[derive(Clone, Debug, PartialEq)]
enum Promise {
    NotNull,
    Unique,
    Allowed(Vec<String>),
    Format(&'static str),
    /// A regex for the whole value, which means the same in Rust and in ECMA-262.
    Shape(String),
    Range {
        min: String,
        max: Option<String>,
    },
    /// The first day that is allowed.
    Since(String),
}

impl Guess {
    fn new(promise: Promise, why: String) -> Self {
        Self { promise, outliers: 0, is_off: false, why }
    }

    /// One line of YAML with its reason.
    fn line(&self, yaml: &str) -> String {
        format!("{}{yaml}  # {}", if self.is_off { "# " } else { "" }, self.why)
    }
}

/// Whether so many of a column's values are exceptions, and not one of its ordinary kinds.
fn are_few(some: u64, values: u64) -> bool {
    some > 0 && some <= (values / 100).max(1)
}

/// A commented file. As [`Format::Rules`] it parses to one rule for each suggestion, in their order.
pub fn render(suggestions: &[Suggestion], format: Format, table_name: &str) -> String {
    let subjects = suggestions.iter().map(|suggestion| &suggestion.0).collect_vec();
    let lines = match format {
        Format::Rules => rules::lines(&subjects),
        Format::Odcs => odcs::lines(&subjects, table_name),
    };
    let mut head = format!(
        "# Suggested by icegauge from the rows of {}, which passes all of this today.\n\
         # Keep what must always hold, and delete the rest.\n",
        scalar(table_name)
    );
    for subject in &subjects {
        if let Subject::Rows { now: now @ ..LEAST_VALUES, .. } = subject {
            head += &format!(
                "# With only {}, most rules would hold by chance, and are left out.\n",
                words::counted(*now, "row")
            );
        }
    }
    let is_doubted = |it: &&&Subject| matches!(it, Subject::Column { guess, .. } if guess.is_off || guess.outliers > 0);
    match subjects.iter().filter(is_doubted).count() as u64 {
        0 => {}
        doubted => head += &format!("# Some values look wrong: see CHECK, in {}.\n", words::counted(doubted, "place")),
    }
    format!("{head}{}\n", lines.join("\n"))
}

fn why_rows(now: u64) -> String {
    format!("about half of today's {}", words::counted(now, "row"))
}

/// A value in a comment: short, in quotes, and on one line.
fn quoted(text: &str) -> String {
    match text.char_indices().nth(MOST_QUOTED_CHARS) {
        Some((cut, _)) => in_quotes(&format!("{}…", &text[..cut])),
        None => in_quotes(text),
    }
}

/// Any text as a YAML scalar on one line, with nothing in it that a terminal would act on.
fn scalar(text: &str) -> String {
    if PLAIN.is_match(text) && !RESERVED.contains(&text.to_lowercase().as_str()) {
        return text.to_owned();
    }
    in_quotes(text)
}

fn in_quotes(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c == '\'' || c.escape_debug().len() == 1 => c.to_string(),
        '\0'..='\u{ffff}' => format!("\\u{:04X}", u32::from(c)),
        _ => format!("\\U{:08X}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// For a value in which `${NAME}` would be filled.
fn literal(text: &str) -> String {
    scalar(&unfillable(text))
}

fn list(texts: &[String]) -> String {
    format!("[{}]", texts.iter().map(|text| literal(text)).join(", "))
}

fn column_name(name: &ColumnName) -> String {
    match name {
        ColumnName::Text(text) => literal(text),
        ColumnName::Parts(parts) => list(parts),
        ColumnName::Expression(sql) => serde_json::json!({"expr": sql}).to_string(),
    }
}
