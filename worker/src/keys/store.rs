//! The sections that wait to be matched. They are held by lane, and spilled when memory is short.

use std::ops::Range;

use icegauge_common::{Context, Error, Result};
use icegauge_measure::keys::Sections;
use icegauge_scan::memory::{Pool, Reservation};
use icegauge_scan::spill::{self, SpillFile};
use tokio_util::sync::CancellationToken;

use super::sections::Section;
use crate::worker::Sink;

/// This much is held even if others have filled the pool, or each batch would be spilled by itself.
const LEAST_SPILL_BYTES: u64 = 4 << 20;
/// A lane is written, and read back, in pieces of about this size.
const PIECE_BYTES: usize = 1 << 20;

pub(crate) struct Store {
    lanes: Vec<Lane>,
    held: Vec<Sections>,
    spill: Option<SpillFile>,
    reservation: Reservation,
    /// Stops the reading of lanes, which no `await` interrupts.
    pub cancelled: CancellationToken,
    /// Where each bucket that is taken up is reported, and as how many rows.
    pub progress: Option<(Sink, u64)>,
}

#[derive(Default)]
struct Lane {
    /// An index into [`Store::held`], and an entry of those sections.
    held: Vec<(u32, u32)>,
    spilled: Vec<Range<u64>>,
}

impl Store {
    pub(super) fn new(buckets: u32, memory: &Pool) -> Self {
        Self {
            lanes: (0..2 * buckets).map(|_| Lane::default()).collect(),
            held: Vec::new(),
            spill: None,
            reservation: memory.for_keys(),
            cancelled: CancellationToken::new(),
            progress: None,
        }
    }

    pub(super) fn hold(&mut self, sections: Sections) -> Result<()> {
        for (lane, entry) in sections.index.lanes().zip(0..) {
            let lane = self.lanes.get_mut(lane as usize).context(|| "keys came for a bucket that there is not")?;
            lane.held.push((self.held.len() as u32, entry));
        }
        let bytes = sections.bytes.len() as u64 + 2 * sections.index.bytes();
        self.held.push(sections);
        if self.reservation.bytes() + bytes < LEAST_SPILL_BYTES {
            self.reservation.grow(bytes);
        } else if self.reservation.try_grow(bytes).is_err() {
            self.spill().context(|| "its keys cannot be spilled")?;
        }
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        let file = match &self.spill {
            Some(file) => file,
            None => self.spill.insert(spill::folder()?.file()?),
        };
        let mut piece = Vec::new();
        for lane in &mut self.lanes {
            let mut held = std::mem::take(&mut lane.held).into_iter().peekable();
            while let Some((index, entry)) = held.next() {
                piece.extend_from_slice(self.held[index as usize].get(entry as usize));
                if piece.len() >= PIECE_BYTES || held.peek().is_none() {
                    lane.spilled.push(file.append(&piece)?);
                    piece.clear();
                }
            }
        }
        self.held.clear();
        self.reservation.resize(0);
        Ok(())
    }

    pub(super) fn has_bucket(&self, bucket: u32) -> bool {
        self.lanes[2 * bucket as usize..][..2].iter().any(|lane| !lane.held.is_empty() || !lane.spilled.is_empty())
    }

    /// Calls `visit` with each section of a lane, until it says false. Returns whether it saw them all.
    #[inline]
    pub(crate) fn each_section(&self, lane: u32, mut visit: impl FnMut(&Section) -> bool) -> Result<bool> {
        self.each_piece(lane, |mut bytes| {
            std::iter::from_fn(|| Section::take(&mut bytes)).all(|section| visit(&section))
        })
    }

    /// As [`Self::each_section`], for pieces that hold whole sections end to end.
    #[inline]
    pub(crate) fn each_piece(&self, lane: u32, mut visit_all: impl FnMut(&[u8]) -> bool) -> Result<bool> {
        let (lane, mut buffer) = (&self.lanes[lane as usize], Vec::new());
        for (range, file) in lane.spilled.iter().zip(self.spill.iter().cycle()) {
            self.go_on()?;
            buffer.resize((range.end - range.start) as usize, 0);
            file.read(range.start, &mut buffer)?;
            if !visit_all(&buffer) {
                return Ok(false);
            }
        }
        for held in lane.held.chunks(1024) {
            self.go_on()?;
            if !held.iter().all(|(index, entry)| visit_all(self.held[*index as usize].get(*entry as usize))) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn go_on(&self) -> Result<()> {
        if self.cancelled.is_cancelled() { Err(Error::transient("the task was cancelled")) } else { Ok(()) }
    }
}
