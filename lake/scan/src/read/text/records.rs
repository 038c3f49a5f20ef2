//! Where the rows and fields of CSV text end.
//!
//! Arrow's reader cannot say on which line or byte a row starts, and takes a stray quote for the start of a long value.
//! What is accepted here, it reads in the same way.

use super::survey::Fault;

pub(super) struct Records<'a> {
    text: &'a str,
    delimiter: u8,
    /// The byte and the line at which the next record starts.
    pub at: usize,
    pub line: u64,
}

#[derive(Debug, PartialEq)]
pub(super) enum Record {
    Fields(usize),
    EmptyLine,
}

impl<'a> Records<'a> {
    pub(super) fn new(text: &'a str, delimiter: u8) -> Self {
        Self { text, delimiter, at: 0, line: 0 }
    }

    /// Gives `visit` each field with its index, and with its quotes. `None` at the end, and for a last record that
    /// ends within quotes.
    #[inline]
    pub(super) fn next(&mut self, mut visit: impl FnMut(usize, &'a str)) -> Result<Option<Record>, Fault> {
        let bytes = self.text.as_bytes();
        let (mut at, mut line, mut fields) = (self.at, self.line, 0);
        let record = match bytes.get(at) {
            None => return Ok(None),
            Some(b'\n' | b'\r') => Record::EmptyLine,
            Some(_) => loop {
                let start = at;
                if bytes.get(at) == Some(&b'"') {
                    let Some(end) = closing_quote(bytes, at + 1, &mut line) else { return Ok(None) };
                    at = end + 1;
                } else {
                    at = find(bytes, at, [self.delimiter, b'\n', b'\r']);
                }
                visit(fields, &self.text[start..at]);
                fields += 1;
                match bytes.get(at) {
                    Some(byte) if *byte == self.delimiter => at += 1,
                    None | Some(b'\n' | b'\r') => break Record::Fields(fields),
                    Some(_) => return Err(self.stray_quote(fields)),
                }
            },
        };
        let line_break = if bytes[at..].starts_with(b"\r\n") { 2 } else { 1 };
        (self.at, self.line) = (bytes.len().min(at + line_break), line + 1);
        Ok(Some(record))
    }

    #[cold]
    fn stray_quote(&self, field: usize) -> Fault {
        let cause = format!(
            "has a quoted value that goes on after its closing quote, in column {field}; within quotes a quote is \
             written twice, and between values goes the --delimiter"
        );
        Fault { line: self.line, cause }
    }
}

/// A field less its outer quotes.
#[inline]
pub(super) fn unquoted(field: &str) -> &str {
    if field.starts_with('"') { &field[1..field.len() - 1] } else { field }
}

#[inline]
fn closing_quote(bytes: &[u8], mut at: usize, line: &mut u64) -> Option<usize> {
    loop {
        at = find(bytes, at, [b'"', b'\n']);
        if *bytes.get(at)? == b'\n' {
            *line += 1;
            at += 1;
        } else if bytes.get(at + 1) == Some(&b'"') {
            at += 2;
        } else {
            return Some(at);
        }
    }
}

/// The first of these bytes from `at` on, or else the end. It looks at eight at a time, since fields are too short to
/// pay for a call of `memchr`.
#[inline]
fn find<const N: usize>(bytes: &[u8], mut at: usize, sought: [u8; N]) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    while let Some(word) = bytes[at..].first_chunk() {
        let word = u64::from_le_bytes(*word);
        // The lowest byte of 0 is the lowest whose top bit is set by subtracting 1.
        let zeros = |word: u64| word.wrapping_sub(ONES) & !word;
        let found = sought.iter().fold(0, |found, byte| found | zeros(word ^ (ONES * u64::from(*byte)))) & (ONES << 7);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    bytes[at..].iter().position(|byte| sought.contains(byte)).map_or(bytes.len(), |index| at + index)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::AsArray;
    use arrow::csv::ReaderBuilder;
    use arrow::datatypes::{DataType, Field, Schema};

    use super::*;

    /// `None` unless it is accepted, and has two fields in each row.
    fn fields(text: &str) -> Option<Vec<String>> {
        let mut records = Records::new(text, b',');
        let mut fields = Vec::new();
        let without_quotes = |field: &str| field.replace('"', "");
        while let Some(record) = records.next(|_, field| fields.push(without_quotes(field))).ok()? {
            matches!(record, Record::Fields(2) | Record::EmptyLine).then_some(())?;
        }
        (records.at == text.len()).then_some(fields)
    }

    #[test]
    fn what_is_accepted_is_what_arrow_reads() {
        let schema = Arc::new(Schema::new(["a", "b"].map(|name| Field::new(name, DataType::Utf8, true)).to_vec()));
        let mut random = fastrand::Rng::with_seed(1);
        let mut accepted = 0;
        for _ in 0..30_000 {
            let words = ["é", "longer than eight", ",", ",", "\"", "\"", "\n", "\r", "\r\n"];
            let text: String = (0..random.usize(1..12)).map(|_| words[random.usize(..words.len())]).collect();
            let Some(ours) = fields(&text) else { continue };
            let mut theirs = Vec::new();
            for batch in ReaderBuilder::new(schema.clone()).with_batch_size(1).build(text.as_bytes()).unwrap() {
                let batch = batch.unwrap_or_else(|error| panic!("{text:?}: {error}"));
                theirs.extend(batch.columns().iter().map(|it| it.as_string::<i32>().value(0).replace('"', "")));
            }
            assert_eq!(ours, theirs, "{text:?}");
            accepted += 1;
        }
        assert!(accepted > 2000, "{accepted}");
    }
}
