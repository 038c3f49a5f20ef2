//! The rows of a chunk, by Arrow's readers.

use std::collections::HashSet;
use std::io::Cursor;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray, UInt32Array};
use arrow::compute::take;
use arrow::csv::reader::BufReader;
use arrow::datatypes::{DataType, Field as ArrowField, Fields, Schema, SchemaRef};
use arrow::error::ArrowError;
use bytes::Bytes;
use icegauge_common::schema::{Field, Type};
use icegauge_common::{Error, Result};
use icegauge_table::files::Text;
use icegauge_table::manifest::Format;

use super::convert::{as_text, convert};
use super::records::{Record, Records};
use super::{TextChunk, json};
use crate::read::batch::BatchLimit;
use crate::read::projection::Projected;
use crate::read::{Lane, Values, changed, conform};

/// The readers hold every field of a batch, wanted or not. So many stay in the processor's cache.
const FIELDS_AT_ONCE: usize = 64 << 10;

struct Decoder {
    batches: Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>> + Send>,
    fields: Vec<Field>,
    text: Arc<Text>,
    format: Format,
    bytes: Bytes,
    first_line: u64,
    rows_given: usize,
}

pub(super) fn lanes(stored: &TextChunk, bytes: Bytes, columns: Vec<Projected>, limit: BatchLimit) -> Result<Vec<Lane>> {
    let lane = |columns: &[Projected]| -> Result<Lane> {
        let mut decoder = Decoder::new(stored, bytes.clone(), columns, limit)?;
        Ok(Box::new(std::iter::from_fn(move || decoder.next_batch().transpose())))
    };
    // The reader of JSON fills only the first of two fields that have one name.
    let distinct: HashSet<usize> = columns.iter().map(Projected::index).collect();
    if stored.format == Format::JsonLines && distinct.len() < columns.len() {
        return columns.chunks(1).map(lane).collect();
    }
    Ok(vec![lane(&columns)?])
}

fn csv_reader(text: &Text, columns: &[Projected], bytes: &Bytes, rows: usize) -> Result<BufReader<Cursor<Bytes>>> {
    let mut projection: Vec<usize> = columns.iter().map(Projected::index).collect();
    let mut is_wanted = vec![false; text.columns.len()];
    projection.iter().for_each(|index| is_wanted[*index] = true);
    let wanted: Vec<usize> = (0..is_wanted.len()).filter(|index| is_wanted[*index]).collect();
    let (mut bytes, mut width) = (bytes.clone(), is_wanted.len());
    if 2 * wanted.len() <= width {
        (bytes, width) = (narrowed(&bytes, text.delimiter, &is_wanted).ok_or_else(changed)?, 1 + wanted.len());
        projection.iter_mut().for_each(|index| *index = 1 + wanted.partition_point(|other| other < index));
    }
    let all: Fields = (0..width).map(|_| ArrowField::new("", DataType::Utf8, true)).collect();
    let builder = arrow::csv::ReaderBuilder::new(Arc::new(Schema::new(all))).with_delimiter(text.delimiter);
    Ok(builder.with_projection(projection).with_batch_size(rows).build_buffered(Cursor::new(bytes))?)
}

/// The rows with only the wanted fields, since Arrow's reader spends as long on one that it drops as on one that it keeps.
/// An empty field goes first, so that no row becomes an empty line.
fn narrowed(bytes: &[u8], delimiter: u8, is_wanted: &[bool]) -> Option<Bytes> {
    let mut records = Records::new(str::from_utf8(bytes).ok()?, delimiter);
    let mut narrowed = Vec::with_capacity(bytes.len() / 4);
    loop {
        let keep = |index, field: &str| {
            if is_wanted.get(index) == Some(&true) {
                narrowed.push(delimiter);
                narrowed.extend_from_slice(field.as_bytes());
            }
        };
        match records.next(keep).ok()? {
            None => return (records.at == bytes.len()).then(|| narrowed.into()),
            Some(Record::EmptyLine) => {}
            Some(Record::Fields(count)) if count == is_wanted.len() => narrowed.push(b'\n'),
            Some(Record::Fields(_)) => return None,
        }
    }
}

fn json_reader(fields: &[Field], bytes: Bytes, rows: usize) -> Result<arrow::json::Reader<Cursor<Bytes>>> {
    let schema: SchemaRef = Arc::new(Schema::new(fields.iter().map(as_text).collect::<Fields>()));
    let builder = arrow::json::ReaderBuilder::new(schema).with_coerce_primitive(true);
    Ok(builder.with_batch_size(rows).build(Cursor::new(bytes))?)
}

impl Decoder {
    fn new(stored: &TextChunk, bytes: Bytes, columns: &[Projected], limit: BatchLimit) -> Result<Self> {
        let TextChunk { text, format, chunk, .. } = stored;
        let fields: Vec<Field> = columns.iter().map(|column| column.field.clone()).collect();
        let rows = (FIELDS_AT_ONCE / text.columns.len().max(1)).min(chunk.rows as usize).clamp(1, limit.rows);
        let batches: Box<dyn Iterator<Item = _> + Send> = if *format == Format::Csv {
            Box::new(csv_reader(text, columns, &bytes, rows)?)
        } else {
            Box::new(json_reader(&fields, bytes.clone(), rows)?)
        };
        Ok(Self { batches, fields, text: text.clone(), format: *format, bytes, first_line: chunk.line, rows_given: 0 })
    }

    /// Arrow's own messages quote values, so the place of a failure is sought row by row.
    fn next_batch(&mut self) -> Result<Option<Vec<Values>>> {
        let Some(batch) = self.batches.next() else { return Ok(None) };
        let batch = batch.map_err(|_| self.misshapen_row())?;
        let column = |(texts, field): (&ArrayRef, &Field)| {
            let texts = self.with_nulls(texts, &field.ty);
            typed(&texts, field).map(Values::Plain).map_err(|_| self.first_misfit(&texts, field))
        };
        let columns = batch.columns().iter().zip(&self.fields).map(column).collect::<Result<_>>()?;
        self.rows_given += batch.num_rows();
        Ok(Some(columns))
    }

    /// Where some text stands for a null, an empty field of text is itself.
    fn with_nulls(&self, texts: &ArrayRef, ty: &Type) -> ArrayRef {
        let Some(null) = self.text.null.as_deref() else { return texts.clone() };
        let empty = (*ty == Type::String).then_some("");
        let values = texts.as_string::<i32>().iter().map(|text| text.or(empty).filter(|text| *text != null));
        Arc::new(values.collect::<StringArray>())
    }

    fn first_misfit(&self, texts: &ArrayRef, field: &Field) -> Error {
        let fits = |row: usize| {
            take(texts, &UInt32Array::from_value(row as u32, 1), None).is_ok_and(|one| typed(&one, field).is_ok())
        };
        let line = (0..texts.len()).find(|row| !fits(*row)).and_then(|row| self.line_of(self.rows_given + row));
        line.map_or_else(changed, |line| self.misfit(line, field))
    }

    /// JSON may have an object where the table has a plain value, or the reverse. CSV was found sound by the survey.
    fn misshapen_row(&self) -> Error {
        let lines = json::lines(&self.bytes).filter(|_| self.format == Format::JsonLines).skip(self.rows_given);
        for (line, bytes) in lines {
            let fits = |fields: &[Field]| {
                json_reader(fields, self.bytes.slice_ref(bytes), 1).is_ok_and(|mut rows| rows.all(|row| row.is_ok()))
            };
            if !fits(&self.fields) {
                let field = self.fields.chunks(1).find(|field| !fits(field));
                return field.map_or_else(changed, |field| self.misfit(line, &field[0]));
            }
        }
        changed()
    }

    fn misfit(&self, line: u64, Field { name, ty, .. }: &Field) -> Error {
        let spelling = match ty {
            Type::Date => ", which is spelled as 2025-01-31",
            Type::Timestamp { .. } => ", which is spelled as 2025-01-31 23:59:00",
            _ if ty.is_number() => ", or has too many digits for one",
            _ => "",
        };
        let advice = if self.format == Format::Csv { "; if it stands for a null, give it with --null" } else { "" };
        Error::new(format!("line {}: the value of `{name}` is no {ty}{spelling}{advice}", self.first_line + line))
    }

    /// Within the chunk.
    fn line_of(&self, row: usize) -> Option<u64> {
        if self.format == Format::JsonLines {
            return json::lines(&self.bytes).nth(row).map(|(line, _)| line);
        }
        let mut records = Records::new(str::from_utf8(&self.bytes).ok()?, self.text.delimiter);
        let all = std::iter::from_fn(|| Some((records.line, records.next(|_, _| {}).ok()??)));
        all.filter(|(_, record)| *record != Record::EmptyLine).nth(row).map(|(line, _)| line)
    }
}

fn typed(texts: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    conform::from_normal(&convert(texts, field)?, field)
}
