//! ORC files, stripe by stripe.
//!
//! `orc-rust` refuses text that is not UTF-8, misreads some times, expands every dictionary and allocates whatever a
//! length claims. So the streams are decoded here, and that crate supplies the format's constants and two codecs.

mod columns;
mod fields;
mod footer;
mod runs;
mod stream;
mod time;

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use icegauge_common::{Context, Error, Result};
use icegauge_storage::File;

use self::columns::Column;
use self::footer::{Footer, OrcType, PostScript, StreamKind, StripeFooter, StripeInformation, message};
use self::stream::{Codec, Stream};
use super::batch::{BatchLimit, MAX_ROW_BYTES, row_too_large};
use super::projection::Projected;
use super::{Contents, Description, Fetched, Lane, Stored, owned, read_tail, ready};

struct Stripe {
    types: Arc<[OrcType]>,
    codec: Codec,
    rows: usize,
    /// Without its streams.
    footer: StripeFooter,
    /// Those that hold values, in order of their types' numbers.
    streams: Vec<StreamLocation>,
}

struct StreamLocation {
    type_number: usize,
    kind: StreamKind,
    range: Range<u64>,
}

/// With the end of the file, and its true size.
async fn read_footer(file: &File, recorded_size: u64) -> Result<(Footer, Codec, Fetched, u64)> {
    let (tail, size) = read_tail(file, recorded_size).await?;
    let (script, footer_range) = PostScript::read(&tail, size)?;
    let codec = script.codec()?;
    let footer: Footer = message(&tail.extended(file, vec![footer_range.clone()]).await?, footer_range, codec)?;
    Ok((footer, codec, tail, size))
}

pub(super) async fn describe(file: &File, size: u64) -> Result<Description> {
    let (footer, ..) = read_footer(file, size).await?;
    Ok(Description {
        fields: fields::of(&footer)?,
        rows: footer.stripes.iter().fold(0, |sum, stripe| sum.saturating_add(stripe.rows)),
        split_offsets: footer.stripes.iter().map(|stripe| stripe.offset).collect(),
        ..Description::default()
    })
}

pub(super) async fn open(file: &File, recorded_size: u64, range: Range<u64>) -> Result<Contents> {
    let (footer, codec, tail, size) = read_footer(file, recorded_size).await?;
    let columns = footer.columns()?;
    let types: Arc<[OrcType]> = footer.types.into();

    let all = footer
        .stripes
        .iter()
        .map(|stripe| (stripe.rows, stripe.offset.saturating_add(stripe.data_length / 2), *stripe));
    let chosen = owned(all, &range)?;
    let footer_ranges = chosen.iter().map(|(_, _, stripe)| stripe.footer_range(size)).collect::<Result<_>>()?;
    let footers = tail.extended(file, footer_ranges).await?;
    let stripes = chosen
        .into_iter()
        .map(|(first, rows, information)| Ok((first, rows, Stripe::new(&information, &footers, size, &types, codec)?)));
    let row_groups = ready(stripes.collect::<Result<_>>()?);
    let rows = footer.stripes.iter().map(|stripe| stripe.rows).sum();
    Ok(Contents { columns, tail, size, rows: Some(rows), row_groups })
}

impl Stripe {
    fn new(
        information: &StripeInformation,
        footers: &Fetched,
        file_size: u64,
        types: &Arc<[OrcType]>,
        codec: Codec,
    ) -> Result<Self> {
        use StreamKind::{Data, DictionaryData, Length, Present, Secondary};
        let mut footer: StripeFooter = message(footers, information.footer_range(file_size)?, codec)?;
        let mut end = information.offset;
        let mut streams = Vec::new();
        for stream in std::mem::take(&mut footer.streams) {
            let range = end..end.saturating_add(stream.length);
            end = range.end;
            if let Ok(kind @ (Present | Data | Length | DictionaryData | Secondary)) = stream.kind.try_into() {
                streams.push(StreamLocation { type_number: stream.column as usize, kind, range });
            }
        }
        if end > file_size {
            return Err(Error::new("a stream claims to lie beyond the end of the file"));
        }
        streams.retain(|stream| !stream.range.is_empty());
        streams.sort_by_key(|stream| stream.type_number);
        Ok(Self { types: types.clone(), codec, rows: information.rows as usize, footer, streams })
    }

    fn streams_of(&self, type_numbers: Range<usize>) -> &[StreamLocation] {
        let first_from = |number| self.streams.partition_point(|stream| stream.type_number < number);
        &self.streams[first_from(type_numbers.start)..first_from(type_numbers.end)]
    }

    /// A writer leaves out a stream that would be empty.
    fn stream(&self, fetched: &Fetched, type_number: usize, kind: StreamKind) -> Option<Stream> {
        let location = self.streams_of(type_number..type_number + 1).iter().find(|stream| stream.kind == kind)?;
        Some(Stream::new(fetched, location.range.clone(), self.codec))
    }
}

impl Stored for Stripe {
    fn ranges(&self, column: &Projected) -> Vec<Range<u64>> {
        self.streams_of(column.all_leaves.clone()).iter().map(|stream| stream.range.clone()).collect()
    }

    fn lanes(
        &self,
        projected: Vec<Projected>,
        fetched: &Fetched,
        _: Option<&BooleanBuffer>,
        limit: BatchLimit,
    ) -> Result<Vec<Lane>> {
        let decoder = |column: &Projected| Column::top_level(self, fetched, column).context(|| column.label());
        let mut columns: Vec<Column> = projected.iter().map(decoder).collect::<Result<_>>()?;
        let mut rows_left = self.rows;
        let mut rows = limit.rows;
        let mut next_batch = move || {
            rows = (2 * rows).min(limit.rows).min(rows_left);
            if rows == 0 {
                return Ok(None);
            }
            while rows > 1 && !fits(&mut columns, &projected, rows, limit.bytes)? {
                rows /= 2;
            }
            if rows == 1 && !fits(&mut columns, &projected, 1, MAX_ROW_BYTES)? {
                return Err(row_too_large());
            }
            rows_left -= rows;
            let read = |(decoder, column): (&mut Column, &Projected)| {
                decoder.read_top_level(rows, column).context(|| column.label())
            };
            columns.iter_mut().zip(&projected).map(read).collect::<Result<_>>().map(Some)
        };
        Ok(vec![Box::new(std::iter::from_fn(move || next_batch().transpose()))])
    }
}

fn fits(columns: &mut [Column], projected: &[Projected], rows: usize, mut room: usize) -> Result<bool> {
    for (decoder, column) in columns.iter_mut().zip(projected) {
        let Some(left) = decoder.room_after(rows, room).context(|| column.label())? else { return Ok(false) };
        room = left;
    }
    Ok(true)
}
