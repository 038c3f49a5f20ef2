//! Writing some files' live rows again. The new files are read back, and count only if they hold exactly those rows.

use std::sync::Arc;

use icegauge_common::schema::Field;
use icegauge_common::value::Value;
use icegauge_common::{Error, ErrorKind, Result};
use icegauge_scan::rows::Rows;
use icegauge_scan::split::{DataFile, Slice, Split};
use icegauge_storage::Storage;
use icegauge_table::manifest::Format;

use crate::commit::discard;
use crate::copy::Copies;
use crate::rows::{Options, Written, write_after};
use crate::verify::{self, Claims};
use crate::{Fitting, Layout, NewFile, lineage, pieces};

pub struct Group {
    /// Its splits are whole files.
    pub rows: Arc<Rows>,
    /// The table's columns, as they are read.
    pub fields: Vec<Field>,
    /// That of all the files, if they have one under the layout's spec.
    pub partition: Option<Vec<Value>>,
    pub threads: usize,
}

pub async fn rewrite(mut group: Group, mut layout: Layout, storage: Storage) -> Result<Written> {
    if layout.format_version >= 3 {
        group.fields.extend(lineage::fields());
        layout.schema.fields.extend(lineage::fields());
        // A row group may have nulls there, which stand for what it inherits from its file.
        group.partition = None;
    }
    let layout = Arc::new(layout);
    if let Some(partition) = &group.partition
        && let Some(copies) = Copies::find(&group.rows, &layout, partition).await?
    {
        match group.attempt(Some(copies), &layout, &storage).await {
            // Another writer's statistics may be wrong.
            Err(error) if error.kind != ErrorKind::Transient => {
                tracing::debug!("row groups are encoded, since their copy failed")
            }
            copied => return copied,
        }
    }
    group.attempt(None, &layout, &storage).await
}

impl Group {
    async fn attempt(&self, copies: Option<Copies>, layout: &Arc<Layout>, storage: &Storage) -> Result<Written> {
        let copied = copies.as_ref().map(|copies| copies.splits.clone()).unwrap_or_default();
        let is_copied = |split: &&Split| copied.iter().any(|other| other.file.path == split.file.path);
        let encoded = self.part(
            self.rows.slice.splits.iter().filter(|split| !is_copied(split)).cloned().collect(),
            &self.rows.storage,
        );
        let copied = self.part(copied, &self.rows.storage);
        let of_copies = verify::check(&copied, &self.fields, Default::default(), true).await?.digest;
        let pieces = pieces::of(encoded.clone(), self.fields.clone(), pieces::decoders_for(self.threads), true);
        let options = Options { fitting: Fitting::Exact, wants_digest: true, threads: self.threads };
        let mut written =
            write_after(copies, pieces, layout.clone(), options, storage.clone(), self.rows.reader.clone()).await?;
        written.digest.merge(of_copies);
        let doubt = [&encoded, &copied].into_iter().find_map(|rows| rows.facts.lock().doubt());
        let proof = match doubt {
            Some(doubt) => Err(Error::new(format!("engines may differ on the rows of {doubt}"))),
            None => self.prove(&written, layout, storage).await,
        };
        if proof.is_err() {
            discard(storage, written.files.iter().map(|file| file.path.clone()).collect()).await;
        }
        proof.map(|()| written)
    }

    /// Fails unless the files hold the rows of the digest, and all that their manifest will say is so.
    async fn prove(&self, written: &Written, layout: &Layout, storage: &Storage) -> Result<()> {
        let split = |file: &NewFile| {
            let NewFile { path, size, records, .. } = file.clone();
            Split {
                file: Arc::new(DataFile { path, format: Format::Parquet, size, records, ..DataFile::default() }),
                range: 0..u64::MAX,
            }
        };
        let claims = |file: &NewFile| {
            let partition = layout.partition.iter().cloned().zip(file.partition.iter().cloned()).collect();
            (file.path.clone(), Claims { records: file.records, partition, columns: file.columns.clone() })
        };
        let new = self.part(written.files.iter().map(split).collect(), storage);
        let found = verify::check(&new, &self.fields, written.files.iter().map(claims).collect(), true).await?;
        match found.faults.first() {
            Some((_, fault)) => Err(Error::new(format!("a new file is not what it should be: {fault}"))),
            None if found.digest != written.digest => {
                Err(Error::new("the new files do not hold the same rows as the old ones"))
            }
            None => Ok(()),
        }
    }

    fn part(&self, splits: Vec<Split>, storage: &Storage) -> Arc<Rows> {
        Rows::new(self.rows.reader.clone(), storage.clone(), Slice { splits, ..self.rows.slice.clone() }, None)
    }
}

#[cfg(test)]
mod tests;
