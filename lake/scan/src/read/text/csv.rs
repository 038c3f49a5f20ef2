//! The survey of a CSV file. Its first row names its columns.

use std::collections::HashMap;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use icegauge_common::schema::{Field, Type};
use icegauge_common::words::counted;
use icegauge_common::{Error, Result};
use icegauge_table::files::Text;

use super::infer::{Seen, type_of};
use super::records::{Record, Records, unquoted};
use super::survey::{self, Blocks, Fault, Part};
use crate::read::{Description, Kind};

const MAX_COLUMNS: usize = 100_000;
const HEADER_ADVICE: &str = "the first line must name the columns, with no title above it";

struct Header {
    names: Vec<String>,
    line: u64,
    /// The byte and the line that follow it.
    end: (u64, u64),
}

/// What some rows hold. Each number is that of the first such line.
#[derive(Default)]
struct Findings {
    columns: Vec<Seen>,
    empty_line: Option<u64>,
    has_row_after_empty_line: bool,
    row_without_values: Option<u64>,
}

pub(super) async fn describe(mut blocks: Blocks, kind: &Kind) -> Result<Description> {
    let first = Bytes::from(blocks.try_next().await?.unwrap_or_default().concat());
    let Some(header) = Header::read(&first, kind.delimiter)? else {
        return match blocks.try_next().await? {
            Some(_) => Err(Error::new(HEADER_ADVICE)),
            None => Ok(Description::default()),
        };
    };
    let blocks = stream::iter([Ok(vec![first.slice(header.end.0 as usize..)])]).chain(blocks).boxed();
    let (width, delimiter, null) = (header.names.len(), kind.delimiter.unwrap_or(b','), kind.null.clone());
    let mut all = Findings { columns: vec![Seen::default(); width], ..Findings::default() };
    let survey = move |text: &str| survey_rows(text, width, delimiter, null.as_deref());
    let chunks = survey::walk(blocks, header.end, survey, |part, line| all.absorb(part, line)).await?;

    let mut found = Description { remarks: all.remarks(&header), ..Description::default() };
    let mut columns = header.names;
    for (index, (name, seen)) in columns.iter_mut().zip(all.columns).enumerate() {
        if name.is_empty() {
            match (seen.ty(), index) {
                // A delimiter ends each line.
                (Type::Unknown, _) => continue,
                // pandas and R write their row labels so.
                (_, 0) => "column_1".clone_into(name),
                _ => {
                    let cause = format!("line {} has no name for column {}", header.line, index + 1);
                    return Err(Error::new(format!("{cause}; {HEADER_ADVICE}")));
                }
            }
        }
        found.fields.push(Field::optional(0, name.as_str(), seen.ty()));
        found.seen.push(seen);
    }
    found.text = Some(Text { compression: None, delimiter, null: kind.null.clone(), columns, chunks });
    Ok(found)
}

impl Header {
    /// `None` if there are only empty lines.
    fn read(bytes: &[u8], delimiter: Option<u8>) -> Result<Option<Self>> {
        let whole = survey::utf8(bytes).map_err(|fault| fault.at(1))?;
        let text = whole.strip_prefix('\u{feff}').unwrap_or(whole);
        let mut records = Records::new(text, delimiter.unwrap_or(b','));
        let mut names = Vec::new();
        let (start, line, record) = loop {
            let (start, line) = (records.at, records.line + 1);
            match records.next(|_, name| names.push(unquoted(name).trim().replace("\"\"", "\""))) {
                Ok(Some(Record::EmptyLine)) => {}
                record => break (start, line, record),
            }
        };
        let refuse = |cause: String| Err(Error::new(format!("line {line} {cause}")));
        let first_line = text[start..].lines().next().unwrap_or_default();
        if first_line.contains('\0') {
            return refuse("is not UTF-8; save the file as UTF-8".into());
        }
        if let Some(other) = other_delimiter(first_line, delimiter).filter(|_| names.len() == 1) {
            return refuse(format!(
                "names only one column, and seems to have another delimiter; give --delimiter {other}"
            ));
        }
        match record.map_err(|fault| fault.at(1))? {
            None if start == text.len() => return Ok(None),
            None => return refuse("opens a quote that is not closed".into()),
            Some(_) if names.len() > MAX_COLUMNS => return refuse("names more than 100,000 columns".into()),
            Some(_) => {}
        }
        let mut numbers = HashMap::new();
        for (name, number) in names.iter().zip(1..).filter(|(name, _)| !name.is_empty()) {
            if let Some(earlier) = numbers.insert(name, number) {
                return refuse(format!("gives the columns {earlier} and {number} one name; {HEADER_ADVICE}"));
            }
        }
        Ok(Some(Self { names, line, end: ((whole.len() - text.len() + records.at) as u64, records.line + 1) }))
    }
}

/// As it is typed. A delimiter that was asked for is doubted only if the line has commas.
fn other_delimiter(line: &str, asked: Option<u8>) -> Option<&'static str> {
    let others: &[(char, &'static str)] = match asked {
        None => &[(';', "';'"), ('\t', "tab"), ('|', "'|'")],
        Some(b',') => &[],
        Some(_) => &[(',', "','")],
    };
    others.iter().find(|(other, _)| line.contains(*other)).map(|(_, typed)| *typed)
}

fn survey_rows(text: &str, width: usize, delimiter: u8, null: Option<&str>) -> Result<Part<Findings>, Fault> {
    let mut found = Findings { columns: vec![Seen::default(); width], ..Findings::default() };
    let mut records = Records::new(text, delimiter);
    let mut rows = 0;
    loop {
        let (start, line) = (records.at, records.line);
        let mut has_values = false;
        let record = records.next(|index, field| {
            let field = unquoted(field);
            if let Some(column) = found.columns.get_mut(index).filter(|_| !field.is_empty()) {
                has_values = true;
                if null != Some(field) {
                    column.note(field, line);
                }
            }
        })?;
        match record {
            None => return Ok(Part { bytes: records.at, lines: records.line, rows, found }),
            Some(Record::EmptyLine) => _ = found.empty_line.get_or_insert(line),
            Some(Record::Fields(count)) if count == width => {
                rows += 1;
                found.has_row_after_empty_line |= found.empty_line.is_some();
                if !has_values {
                    found.row_without_values.get_or_insert(line);
                }
            }
            Some(_) if text[start..records.at].trim().is_empty() => {
                return Err(Fault { line, cause: "has only spaces or tabs, and is no row; remove it".into() });
            }
            Some(Record::Fields(count)) => return Err(Fault { line, cause: wrong_width(count, width) }),
        }
    }
}

fn wrong_width(count: usize, width: usize) -> String {
    let advice = if count > width {
        format!("{HEADER_ADVICE}, and a value that holds the delimiter must be in quotes")
    } else {
        "each line below the header must be a whole row".to_owned()
    };
    format!("has {}, but the header has {width}; {advice}", counted(count as u64, "field"))
}

impl Findings {
    fn absorb(&mut self, Part { rows, found, .. }: Part<Self>, first_line: u64) -> Result<()> {
        let is_among_rows = found.has_row_after_empty_line || (self.empty_line.is_some() && rows > 0);
        self.empty_line = self.empty_line.or(found.empty_line.map(|line| first_line + line));
        self.row_without_values = self.row_without_values.or(found.row_without_values.map(|line| first_line + line));
        self.columns.iter_mut().zip(&found.columns).for_each(|(all, part)| all.absorb(part, first_line));
        match self.empty_line {
            Some(line) if is_among_rows && self.columns.len() == 1 => Err(Error::new(format!(
                "line {line} is empty, which in a file of one column may be a null or no row; write \"\" for a null, \
                 or remove the line"
            ))),
            _ => Ok(()),
        }
    }

    fn remarks(&self, header: &Header) -> Vec<String> {
        let mut remarks = Vec::new();
        if let Some(line) = self.row_without_values.filter(|_| self.columns.len() > 1) {
            remarks.push(format!("line {line} has only delimiters; each such empty row is read as a row of nulls"));
        }
        let types = header.names.iter().zip(self.columns.iter().map(Seen::ty));
        let mut typed = types.filter(|(_, ty)| !matches!(ty, Type::String | Type::Unknown)).peekable();
        if typed.peek().is_some() && typed.all(|(name, _)| type_of(name) != Type::String) {
            remarks.push(format!("line {} looks like a row, but is read as the names of the columns", header.line));
        }
        remarks
    }
}
