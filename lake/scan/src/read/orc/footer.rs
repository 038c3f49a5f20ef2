//! The postscript, the footer and the stripes' footers: as much of each message as a scan reads.

use std::ops::Range;

use bytes::Bytes;
use icegauge_common::schema::FieldId;
use icegauge_common::{Context, Error, Result};
use prost::Message;

use super::stream::{Algorithm, Codec, Stream};
use crate::guard::guarded;
use crate::read::projection::Node;
use crate::read::{Fetched, MAX_FOOTER_BYTES};

const MAX_DEPTH: usize = 100;
/// The header of a compressed chunk has 23 bits for its length.
const MAX_BLOCK_BYTES: u64 = 1 << 23;
const DEFAULT_BLOCK_BYTES: u64 = 256 << 10;

pub(super) use orc_rust::proto::column_encoding::Kind as EncodingKind;
pub(super) use orc_rust::proto::stream::Kind as StreamKind;
pub(super) use orc_rust::proto::r#type::Kind as TypeKind;

#[derive(Clone, PartialEq, Message)]
pub(super) struct PostScript {
    #[prost(uint64, optional, tag = "1")]
    footer_length: Option<u64>,
    #[prost(int32, tag = "2")]
    compression: i32,
    #[prost(uint64, optional, tag = "3")]
    block_size: Option<u64>,
    #[prost(uint64, optional, tag = "5")]
    metadata_length: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Footer {
    #[prost(message, repeated, tag = "3")]
    pub stripes: Vec<StripeInformation>,
    #[prost(message, repeated, tag = "4")]
    pub types: Vec<OrcType>,
    #[prost(bytes = "vec", optional, tag = "10")]
    encryption: Option<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct StripeInformation {
    #[prost(uint64, tag = "1")]
    pub offset: u64,
    #[prost(uint64, tag = "2")]
    index_length: u64,
    #[prost(uint64, tag = "3")]
    pub data_length: u64,
    #[prost(uint64, tag = "4")]
    footer_length: u64,
    #[prost(uint64, tag = "5")]
    pub rows: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct OrcType {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(uint32, repeated, tag = "2")]
    pub subtypes: Vec<u32>,
    #[prost(string, repeated, tag = "3")]
    pub field_names: Vec<String>,
    /// Hive 0.11 recorded neither a decimal's precision nor its scale.
    #[prost(uint32, tag = "5")]
    pub precision: u32,
    #[prost(uint32, tag = "6")]
    pub scale: u32,
    #[prost(message, repeated, tag = "7")]
    attributes: Vec<Attribute>,
}

#[derive(Clone, PartialEq, Message)]
struct Attribute {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct StripeFooter {
    #[prost(message, repeated, tag = "1")]
    pub streams: Vec<StreamInformation>,
    #[prost(message, repeated, tag = "2")]
    pub encodings: Vec<Encoding>,
    #[prost(string, tag = "3")]
    pub writer_zone: String,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct StreamInformation {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(uint32, tag = "2")]
    pub column: u32,
    #[prost(uint64, tag = "3")]
    pub length: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Encoding {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(uint32, tag = "2")]
    pub dictionary_size: u32,
}

impl PostScript {
    /// The postscript, and where the footer lies.
    pub(super) fn read(tail: &Fetched, size: u64) -> Result<(Self, Range<u64>)> {
        let parse = || {
            let length = *tail.get(size.checked_sub(1)?..size).ok()?.first()?;
            let start = size.checked_sub(1 + u64::from(length))?;
            let script = Self::decode(tail.get(start..size - 1).ok()?).ok()?;
            let footer_length = script.footer_length.filter(|length| *length <= start.min(MAX_FOOTER_BYTES))?;
            (script.block_size() <= MAX_BLOCK_BYTES).then_some((script, start - footer_length..start))
        };
        parse().context(|| "it has no ORC footer: it is cut short, or no ORC file")
    }

    pub(super) fn codec(&self) -> Result<Codec> {
        use orc_rust::proto::CompressionKind as Kind;
        let algorithm = match Kind::try_from(self.compression).ok().context(|| "its ORC codec is not supported")? {
            Kind::None => Algorithm::None,
            Kind::Zlib => Algorithm::Zlib,
            Kind::Snappy => Algorithm::Snappy,
            Kind::Zstd => Algorithm::Zstd,
            Kind::Lzo | Kind::Lz4 => Algorithm::Other(self.library_codec()?),
        };
        Ok(Codec { algorithm, block_size: self.block_size.unwrap_or(DEFAULT_BLOCK_BYTES) as usize })
    }

    /// `orc-rust` gives out a codec only with a file's metadata, so it is shown an empty file.
    fn library_codec(&self) -> Result<orc_rust::compression::Compression> {
        let root = OrcType { kind: TypeKind::Struct as i32, ..OrcType::default() };
        let footer = Footer { types: vec![root], ..Footer::default() }.encode_to_vec();
        let footer = [&[(footer.len() as u8) << 1 | 1, 0, 0], &footer[..]].concat();
        let script = Self { footer_length: Some(footer.len() as u64), metadata_length: Some(0), ..self.clone() };
        let script = script.encode_to_vec();
        let mut file = Bytes::from([&footer[..], &script, &[script.len() as u8]].concat());
        let metadata = guarded(|| orc_rust::reader::metadata::read_metadata(&mut file).map_err(Error::caused_by))?;
        metadata.compression().context(|| "its ORC codec is not supported")
    }
}

pub(super) fn message<M: Message + Default>(fetched: &Fetched, range: Range<u64>, codec: Codec) -> Result<M> {
    let bytes = Stream::new(fetched, range, codec).whole(MAX_FOOTER_BYTES).context(|| "an ORC footer")?;
    M::decode(bytes.as_slice()).context(|| "an ORC footer")
}

impl Footer {
    /// The file's fields. It proves the types to be a tree, on which all that follows relies.
    pub(super) fn columns(&self) -> Result<Vec<Node>> {
        if self.encryption.is_some() {
            return Err(Error::new("it is encrypted, and encrypted tables are not supported"));
        }
        let root = node(&self.types, String::new(), &mut 0, 0).filter(|root| root.is_struct);
        Ok(root.context(|| "its ORC types are no tree")?.children)
    }
}

impl OrcType {
    pub(super) fn field_id(&self) -> Option<FieldId> {
        self.attributes.iter().find(|attribute| attribute.key == "iceberg.id")?.value.parse().ok()
    }
}

impl StripeInformation {
    /// Where its footer lies, which is where its streams end.
    pub(super) fn footer_range(&self, file_size: u64) -> Result<Range<u64>> {
        let start = self.offset.saturating_add(self.index_length).saturating_add(self.data_length);
        let end = start.saturating_add(self.footer_length);
        let is_sound = end <= file_size && self.footer_length <= MAX_FOOTER_BYTES;
        is_sound.then_some(start..end).context(|| "a stripe claims to lie beyond the end of the file")
    }
}

/// Types are numbered in pre-order, so `next` is the number that this one must have.
fn node(types: &[OrcType], name: String, next: &mut usize, depth: usize) -> Option<Node> {
    let first = *next;
    let ty = types.get(first).filter(|_| depth < MAX_DEPTH)?;
    *next += 1;
    let children = ty.subtypes.iter().enumerate().map(|(index, number)| {
        let name = ty.field_names.get(index).cloned().unwrap_or_default();
        (*number as usize == *next).then(|| node(types, name, next, depth + 1))?
    });
    let children = children.collect::<Option<_>>()?;
    Some(Node::new(name, ty.field_id(), children, ty.kind == TypeKind::Struct as i32, first..*next))
}
