//! What a period's texts look like.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Counts;

/// A period with more shapes holds free text.
const MOST_SHAPES: u16 = 16;
const SHAPE_BYTES: usize = 24;
/// Only the start of a longer text is looked at.
const READ_BYTES: usize = 256;

#[derive(Clone, Copy)]
pub(crate) enum Trait {
    UpperCase,
    LowerCase,
    Digit,
    NonAscii,
    Padded,
}

/// For each byte, the bit of the trait that it gives a text.
const TRAITS: [u8; 256] = {
    let (mut traits, mut byte) = ([0; 256], 0);
    while byte < 256 {
        traits[byte] = match byte as u8 {
            b'A'..=b'Z' => 1 << Trait::UpperCase as u8,
            b'a'..=b'z' => 1 << Trait::LowerCase as u8,
            b'0'..=b'9' => 1 << Trait::Digit as u8,
            128.. => 1 << Trait::NonAscii as u8,
            _ => 0,
        };
        byte += 1;
    }
    traits
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Text {
    /// The rows that have each trait.
    traits: [u64; 5],
    /// None once there are too many.
    pub shapes: Option<Counts>,
}

impl Default for Text {
    fn default() -> Self {
        Self { traits: [0; 5], shapes: Some(Counts::default()) }
    }
}

impl Text {
    #[inline]
    pub(crate) fn add(&mut self, text: &str, rows: u64) {
        let start = &text.as_bytes()[..text.len().min(READ_BYTES)];
        let is_padded = text.starts_with(char::is_whitespace) || text.ends_with(char::is_whitespace);
        let traits =
            start.iter().fold(u8::from(is_padded) << Trait::Padded as u8, |all, b| all | TRAITS[usize::from(*b)]);
        self.traits.iter_mut().enumerate().for_each(|(bit, count)| *count += rows * u64::from(traits >> bit & 1));
        if let Some(shapes) = &mut self.shapes {
            let (bytes, length) = shape(start);
            let name = str::from_utf8(&bytes[..length]).unwrap_or_default();
            if !shapes.add(xxh3_64(name.as_bytes()), name, rows, MOST_SHAPES) {
                self.shapes = None;
            }
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.traits.iter_mut().zip(other.traits).for_each(|(ours, theirs)| *ours += theirs);
        let both = self.shapes.take().zip(other.shapes);
        self.shapes = both.and_then(|(mut ours, theirs)| ours.merge(&theirs).then_some(ours));
    }

    pub(crate) fn rows_with(&self, wanted: Trait) -> u64 {
        self.traits[wanted as usize]
    }

    pub(crate) fn bytes(&self) -> usize {
        self.shapes.as_ref().map_or(0, Counts::bytes)
    }
}

/// A run of capitals is `A`, of other letters `a`, and of digits `9`. So `SKU-1042b` has the shape `A-9a`.
#[inline]
fn shape(text: &[u8]) -> ([u8; SHAPE_BYTES], usize) {
    let (mut shape, mut length) = ([0; SHAPE_BYTES], 0);
    for byte in text {
        let symbol = match byte {
            b'A'..=b'Z' => b'A',
            b'a'..=b'z' | 128.. => b'a',
            b'0'..=b'9' => b'9',
            other => *other,
        };
        if length == 0 || shape[length - 1] != symbol {
            shape[length] = symbol;
            length += 1;
            if length == SHAPE_BYTES {
                break;
            }
        }
    }
    (shape, length)
}
