//! The rows of one attempt at a task, kept on disk until it is known whether the attempt counts.

use std::fmt;
use std::io::{self, BufReader, Read};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use icegauge_common::{Context, Error, Result};
use icegauge_scan::spill::{self, SpillFile};

use crate::marking::Marks;

/// Fewer bytes wait in memory to be written, and a spool that never has more needs no file.
const BUFFER_BYTES: usize = 16 << 10;

/// An Arrow IPC stream: a temporary file, and then the bytes that were too few to write.
#[derive(Clone)]
pub struct Spool {
    file: Option<Arc<SpillFile>>,
    tail: Arc<[u8]>,
    schema: SchemaRef,
    /// Added to each batch as it is read.
    marks: Option<Arc<Marks>>,
}

impl Spool {
    pub(crate) fn marked(&self, marks: Arc<Marks>) -> Self {
        Self { schema: Marks::schema(&self.schema), marks: Some(marks), ..self.clone() }
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Each call reads from the start, and disturbs no other.
    pub fn batches(&self) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let bytes = Cursor { file: self.file.clone(), position: 0 }.chain(io::Cursor::new(self.tail.clone()));
        let describe = || "the rows in a temporary file";
        let batches = StreamReader::try_new(BufReader::new(bytes), None).context(describe)?;
        let (marks, schema) = (self.marks.clone(), self.schema());
        Ok(batches.map(move |batch| match &marks {
            Some(marks) => marks.add_to(batch.context(describe)?, schema.clone()),
            None => batch.context(describe),
        }))
    }
}

impl fmt::Debug for Spool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Spool").field("schema", &self.schema).finish_non_exhaustive()
    }
}

#[derive(Default)]
pub struct SpoolWriter {
    stream: Option<(StreamWriter<Vec<u8>>, SchemaRef)>,
    file: Option<SpillFile>,
}

impl SpoolWriter {
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let (writer, schema) = match &mut self.stream {
            Some(open) => open,
            None => self.stream.insert((StreamWriter::try_new(Vec::new(), &batch.schema())?, batch.schema())),
        };
        // The stream has one schema, by which the bytes of every batch are read.
        let types = schema.fields().iter().map(|field| field.data_type());
        if !types.eq(batch.columns().iter().map(|column| column.data_type())) {
            return Err(Error::new("a task returned rows of two different schemas"));
        }
        writer.write(batch)?;
        if writer.get_ref().len() > BUFFER_BYTES {
            let file = match &self.file {
                Some(file) => file,
                None => self.file.insert(spill::folder()?.file()?),
            };
            file.append(writer.get_ref())?;
            writer.get_mut().clear();
        }
        Ok(())
    }

    /// How much it has on disk.
    pub fn bytes(&self) -> u64 {
        self.file.as_ref().map_or(0, SpillFile::size)
    }

    /// `None` if it was given no batch.
    pub fn finish(self) -> Result<Option<Spool>> {
        let Some((writer, schema)) = self.stream else { return Ok(None) };
        Ok(Some(Spool { file: self.file.map(Arc::new), tail: writer.into_inner()?.into(), schema, marks: None }))
    }
}

/// A position of its own in a shared file.
struct Cursor {
    file: Option<Arc<SpillFile>>,
    position: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(file) = &self.file else { return Ok(0) };
        let count = buffer.len().min((file.size() - self.position) as usize);
        file.read(self.position, &mut buffer[..count]).map_err(io::Error::other)?;
        self.position += count as u64;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, Int64Array, StringArray};

    use super::*;

    fn numbers(range: std::ops::Range<i64>) -> RecordBatch {
        RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from_iter_values(range)) as ArrayRef)]).unwrap()
    }

    #[test]
    fn readers_do_not_disturb_each_other() {
        let written = [numbers(0..0), numbers(0..5000), numbers(5000..9000)];
        let mut writer = SpoolWriter::default();
        written.iter().for_each(|batch| writer.write(batch).unwrap());
        let spool = writer.finish().unwrap().unwrap();
        let read: (Vec<_>, Vec<_>) =
            spool.batches().unwrap().map(Result::unwrap).zip(spool.batches().unwrap().map(Result::unwrap)).unzip();
        assert_eq!(read, (written.to_vec(), written.to_vec()));
    }

    #[test]
    fn a_second_schema_is_refused() {
        let mut writer = SpoolWriter::default();
        writer.write(&numbers(0..1)).unwrap();
        let text = RecordBatch::try_from_iter([("n", Arc::new(StringArray::from(vec!["a"])) as ArrayRef)]).unwrap();
        assert!(writer.write(&text).is_err());
    }
}
