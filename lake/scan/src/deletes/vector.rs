//! A deletion vector's blob. The manifest says where it lies, so the Puffin footer is never needed.

use icegauge_common::{Context, Result};
use roaring::RoaringTreemap;

const MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];

/// The blob is a length, the magic bytes, a portable 64-bit Roaring bitmap and a checksum.
pub fn decode(blob: &[u8]) -> Result<RoaringTreemap> {
    let body = || {
        let (length, rest) = blob.split_first_chunk()?;
        let (body, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        (rest.first_chunk() == Some(&crc32fast::hash(body).to_be_bytes())).then_some(body)?.strip_prefix(&MAGIC)
    };
    let bitmap = body().context(|| "a deletion vector's length, magic bytes or checksum is wrong")?;
    RoaringTreemap::deserialize_from(bitmap).context(|| "a deletion vector is damaged")
}

pub fn encode(positions: &RoaringTreemap) -> Result<Vec<u8>> {
    let mut body = MAGIC.to_vec();
    positions.serialize_into(&mut body)?;
    let length = u32::try_from(body.len()).context(|| "a deletion vector is too large")?;
    Ok([&length.to_be_bytes()[..], &body, &crc32fast::hash(&body).to_be_bytes()].concat())
}
