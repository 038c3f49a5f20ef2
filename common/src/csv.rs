//! How a CSV file that is read is laid out, and rows as the lines of one that is written.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use serde::{Deserialize, Serialize};

use crate::schema::Type;
use crate::value::{Value, plain_column};
use crate::{Error, Result};

/// A spreadsheet takes a cell that starts with one of these for a formula. The last four are their full-width forms.
const FORMULA_SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CsvOptions {
    /// As it was typed. The default is a comma.
    pub delimiter: Option<String>,
    /// The text that stands for a null.
    pub null: Option<String>,
}

impl CsvOptions {
    /// The delimiter that was asked for, if any.
    pub fn delimiter_byte(&self) -> Result<Option<u8>> {
        match self.delimiter.as_deref().map(str::as_bytes) {
            None => Ok(None),
            Some(b"tab" | b"TAB" | b"\\t") => Ok(Some(b'\t')),
            Some([byte]) if !b"\"\r\n".contains(byte) => Ok(Some(*byte)),
            Some(_) => {
                Err(Error::new("--delimiter must be `tab`, or one ASCII character that is no quote or line break"))
            }
        }
    }
}

pub fn header(names: &[String]) -> String {
    let mut line = String::new();
    for (index, name) in names.iter().enumerate() {
        if index > 0 {
            line.push(',');
        }
        push_text(&mut line, name);
    }
    line + "\n"
}

/// A null is an empty field, and empty text is `""`. A struct, a list or a map is its JSON.
pub fn lines(batch: &RecordBatch) -> Result<String> {
    let columns: Vec<(ArrayRef, Type)> = batch.columns().iter().map(plain_column).collect::<Result<_>>()?;
    let mut lines = String::new();
    for row in 0..batch.num_rows() {
        let start = lines.len();
        for (index, (array, ty)) in columns.iter().enumerate() {
            if index > 0 {
                lines.push(',');
            }
            let value = || Value::from_array(array, row, ty).to_text(ty);
            match ty {
                _ if array.is_null(row) || *ty == Type::Unknown => {}
                Type::String => push_text(&mut lines, array.as_string::<i32>().value(row)),
                Type::Struct(_) | Type::List(_) | Type::Map(_) => push_text(&mut lines, &value()),
                _ => lines.push_str(&value()),
            }
        }
        // Readers skip an empty line.
        lines.push_str(if lines.len() == start { "\"\"\n" } else { "\n" });
    }
    Ok(lines)
}

/// Text that a spreadsheet would run gets an apostrophe. Semicolons and tabs are quoted too, since some split at them.
fn push_text(line: &mut String, text: &str) {
    let visible = text.trim_start_matches(|char: char| char.is_whitespace() || char.is_control());
    let is_formula = visible.starts_with(FORMULA_SIGNS) || text.starts_with(['\t', '\r']);
    let is_special = |byte: u8| matches!(byte, b',' | b'"' | b'\n' | b'\r' | b';' | b'\t');
    if is_formula || text.is_empty() || text.bytes().any(is_special) {
        line.extend([if is_formula { "\"'" } else { "\"" }, &text.replace('"', "\"\""), "\""]);
    } else {
        line.push_str(text);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Int64Array, StringArray};

    use super::*;

    #[test]
    fn text_stays_text_and_numbers_stay_numbers() {
        let texts = [Some("=1+1"), Some(" @x"), Some("-5"), Some("a;=b"), Some("say \"hi\""), Some(""), None];
        let texts: ArrayRef = Arc::new(StringArray::from(texts.to_vec()));
        let numbers: ArrayRef = Arc::new(Int64Array::from_value(-5, 7));
        let batch = RecordBatch::try_from_iter([("a", texts), ("b", numbers)]).unwrap();
        let expected = "\"'=1+1\",-5\n\"' @x\",-5\n\"'-5\",-5\n\"a;=b\",-5\n\"say \"\"hi\"\"\",-5\n\"\",-5\n,-5\n";
        assert_eq!(lines(&batch).unwrap(), expected);
        assert_eq!(header(&["+x".into(), "y".into()]), "\"'+x\",y\n");
        assert_eq!(lines(&batch.project(&[0]).unwrap().slice(6, 1)).unwrap(), "\"\"\n");
    }
}
