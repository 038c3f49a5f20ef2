//! Which rows of a data file are deleted. A delete file that cannot be read fails the scan.

mod equality;
mod positions;
pub mod vector;

use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use futures::{StreamExt, TryStreamExt, stream};
use icegauge_common::schema::Field;
use icegauge_common::{Context, Error, Result};

use parking_lot::Mutex;
use roaring::RoaringTreemap;

use self::equality::Equalities;
use self::positions::{Positions, bitmap_bytes};
pub use self::positions::{deleted_rows, position_fields};
use crate::budget::spawn;
use crate::facts::Warning;
use crate::memory::Reservation;
use crate::nested::{Frame, merged};
use crate::read::{self, Batch};
use crate::rows::{Decoded, Rows};
use crate::split::{DataFile, DeleteFile, DeleteKind, DeleteSet};

const FILES_AT_ONCE: usize = 32;

/// The content of a [`DeleteSet`], which a worker loads once for all the data files that share it.
pub struct LoadedSet {
    positions: Positions,
    equalities: Vec<Equalities>,
    /// Each with its file, and what to say after that file's name.
    warnings: Vec<(Warning, DeleteFile, String)>,
    reservation: Reservation,
}

/// The deletes of one data file. The rows that its plan leaves out count as deleted.
pub struct Deletes {
    positions: RoaringTreemap,
    /// The only rows that may be live, if the plan lists them.
    chosen: Option<RoaringTreemap>,
    sets: Vec<Arc<LoadedSet>>,
    sequence_number: i64,
    _reservation: Reservation,
}

impl Deletes {
    pub async fn load(rows: &Arc<Rows>, file: &DataFile) -> Result<Self> {
        let mut sets = Vec::new();
        for id in &file.delete_sets {
            let set = rows.delete_sets.get(id).context(|| "a delete set was not sent with its task")?;
            let set = rows.reader.delete_sets.get(rows.slice.cache_key(*id), LoadedSet::load(rows, set)).await?;
            // Whatever applies to any of the task's files applies to the oldest.
            let sharing =
                rows.slice.splits.iter().map(|split| &split.file).filter(|other| other.delete_sets.contains(id));
            if !set.warnings.is_empty()
                && sharing.min_by_key(|other| other.sequence_number).is_some_and(|oldest| oldest.path == file.path)
            {
                set.warn(rows, file);
            }
            sets.push(set);
        }
        let mut positions = RoaringTreemap::new();
        if let [only @ DeleteFile { kind: DeleteKind::Vector(range), .. }] = file.own_deletes.as_slice() {
            // A vector holds all of its file's earlier position deletes.
            let found =
                rows.slice.reading.resolver.file(&rows.storage, &only.path, only.in_store.elsewhere.as_deref()).await?;
            positions = vector::decode(&found.read_range(range.clone()).await?).context(|| &found.location)?;
        } else {
            if !file.own_deletes.is_empty() {
                let own = DeleteSet { files: file.own_deletes.clone(), ..DeleteSet::default() };
                let own = LoadedSet::load(rows, &own).await?;
                own.warn(rows, file);
                positions = own.positions.of(file);
            }
            sets.iter().for_each(|set| positions |= set.positions.of(file));
        }
        let mut chosen = None;
        match &file.choice {
            Some(choice) if choice.is_inverted => positions |= choice.positions()?,
            Some(choice) => chosen = Some(choice.positions()? - std::mem::take(&mut positions)),
            None => {}
        }
        let reservation = rows.reader.memory.reservation("the position deletes of one file");
        reservation.try_grow(bitmap_bytes(chosen.as_ref().unwrap_or(&positions)))?;
        Ok(Self { positions, chosen, sets, sequence_number: file.sequence_number, _reservation: reservation })
    }

    /// All that are deleted by position, of a file whose plan has all its rows.
    pub fn positions(&self) -> &RoaringTreemap {
        &self.positions
    }

    /// A mask for `rows` rows from the position `first`, if any of them is deleted.
    pub fn live_by_position(&self, first: u64, rows: usize) -> Option<BooleanBuffer> {
        let lists_live = self.chosen.is_some();
        let mut positions = self.chosen.as_ref().unwrap_or(&self.positions).iter();
        positions.advance_to(first);
        let mut listed = positions.map(|position| position - first).take_while(|row| *row < rows as u64).peekable();
        if !lists_live {
            listed.peek()?;
        }
        let mut live = BooleanBufferBuilder::new(rows);
        live.append_n(rows, !lists_live);
        listed.for_each(|row| live.set_bit(row as usize, lists_live));
        Some(live.finish())
    }

    pub fn key_roots(&self) -> impl Iterator<Item = &Field> {
        self.equalities().flat_map(|equalities| equalities.key.iter().map(|column| &column.root))
    }

    /// `frame` has the columns of [`Self::key_roots`].
    pub fn live_by_key(&self, frame: &Frame) -> Result<BooleanBuffer> {
        self.equalities().try_fold(BooleanBuffer::new_set(frame.rows), |live, equalities| {
            Ok(&live & &equalities.spared(frame, self.sequence_number)?)
        })
    }

    fn equalities(&self) -> impl Iterator<Item = &Equalities> {
        self.sets.iter().flat_map(|set| &set.equalities).filter(|equalities| equalities.newest > self.sequence_number)
    }
}

impl LoadedSet {
    async fn load(rows: &Arc<Rows>, set: &DeleteSet) -> Result<Self> {
        let empty = |(index, key): (usize, &Vec<_>)| {
            let files = set.files.iter().filter(|file| matches!(file.kind, DeleteKind::Equality(key) if key == index));
            let expected = files.map(|file| file.records).fold(0, u64::saturating_add);
            Equalities::new(key.clone(), expected, rows.reader.memory.size() / 24 / set.keys.len() as u64)
        };
        let equalities = set.keys.iter().enumerate().map(empty).collect();
        let reservation = rows.reader.memory.reservation("its partition's deletes, until the table is compacted,");
        let loaded = Arc::new(Mutex::new(Some(Self {
            positions: Positions::default(),
            equalities,
            warnings: Vec::new(),
            reservation,
        })));
        let load = |file: DeleteFile| {
            let fields = match file.kind {
                DeleteKind::Equality(key) => merged(set.keys[key].iter().map(|column| &column.root)),
                _ => position_fields(),
            };
            spawn(&rows.reader.threads.io, Self::add_file(loaded.clone(), rows.clone(), file, fields))
        };
        stream::iter(set.files.clone()).map(load).buffer_unordered(FILES_AT_ONCE).boxed().try_collect::<()>().await?;
        loaded.lock().take().context(|| "the deletes were taken twice")
    }

    async fn add_file(
        set: Arc<Mutex<Option<Self>>>,
        rows: Arc<Rows>,
        file: DeleteFile,
        fields: Vec<Field>,
    ) -> Result<()> {
        let (path, records) = (file.path.clone(), file.records);
        let stored = Arc::new(DataFile { path, format: file.format, size: file.size, records, ..DataFile::default() });
        let reading = &rows.slice.reading;
        let found = reading.resolver.file(&rows.storage, &file.path, file.in_store.elsewhere.as_deref()).await?;
        let read::OpenedFile { mut row_groups, mut warnings } =
            read::open_file(found, reading.name_mapping.as_ref(), &stored, 0..u64::MAX).await?;
        let mut skipped = false;
        while let Some(row_group) = row_groups.try_next().await? {
            let selection = row_group.select(&fields)?.normalized();
            if !selection.is_all_stored() {
                return Err(Error::new("it lacks a column by which it deletes rows").within(row_group.location()));
            }
            let (set, file, fields) = (set.clone(), file.clone(), fields.clone());
            let location = row_group.location().to_owned();
            let add = |mut decoded: Decoded| async move {
                let mut skipped = false;
                for batch in decoded.next_selection()? {
                    let batch = batch?;
                    if let Some(set) = &mut *set.lock() {
                        skipped |= set.add(&batch, &file, &fields).context(|| &location)?;
                    }
                }
                Ok(skipped)
            };
            skipped |= rows.compute(&row_group, vec![selection], add).await?;
        }
        warnings.extend(skipped.then(|| (Warning::DeleteWithoutPath, String::new())));
        if let Some(set) = &mut *set.lock() {
            set.warnings.extend(warnings.into_iter().map(|(warning, detail)| (warning, file.clone(), detail)));
        }
        Ok(())
    }

    /// Notes the warnings of those of its files that apply to a data file.
    fn warn(&self, rows: &Rows, data: &DataFile) {
        for (warning, file, detail) in self.warnings.iter().filter(|(_, file, _)| file.reach() >= data.sequence_number)
        {
            rows.facts.lock().delete_warnings.insert((*warning, rows.slice.reading.conceal(&file.path) + detail));
        }
    }

    /// Returns whether a row was skipped.
    fn add(&mut self, batch: &Batch, file: &DeleteFile, fields: &[Field]) -> Result<bool> {
        let DeleteKind::Equality(key) = file.kind else {
            let skipped = self.positions.add(batch, file.sequence_number)?;
            return self.reservation.try_resize(self.bytes()).map(|()| skipped);
        };
        let others = self.bytes() - self.equalities[key].bytes;
        let reserve = |bytes| self.reservation.try_resize(others + bytes);
        self.equalities[key].add(&Frame::new(fields, batch), file.sequence_number, reserve)?;
        Ok(false)
    }

    fn bytes(&self) -> u64 {
        self.positions.bytes + self.equalities.iter().map(|equalities| equalities.bytes).sum::<u64>()
    }
}
