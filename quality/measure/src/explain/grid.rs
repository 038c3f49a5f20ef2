//! Dense counts by two codes.

use serde::{Deserialize, Serialize};

use super::cube::{Code, OTHER};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Grid {
    /// How many codes each side has.
    pub shape: [usize; 2],
    /// Each has the cells line by line, or none while they are all zero.
    layers: Vec<Vec<u64>>,
}

impl Grid {
    pub(super) fn cells(&self, layer: usize) -> &[u64] {
        self.layers.get(layer).map_or(&[], Vec::as_slice)
    }

    pub(super) fn cells_mut(&mut self, layer: usize) -> &mut [u64] {
        if self.layers.len() <= layer {
            self.layers.resize(layer + 1, Vec::new());
        }
        self.layers[layer].resize(self.shape[0] * self.shape[1], 0);
        &mut self.layers[layer]
    }

    pub(super) fn get(&self, layer: usize, [line, column]: [Code; 2]) -> u64 {
        self.cells(layer).get(usize::from(line) * self.shape[1] + usize::from(column)).copied().unwrap_or(0)
    }

    pub(super) fn reshape(&mut self, shape: [usize; 2]) {
        if shape != self.shape {
            let old = std::mem::replace(self, Self { shape, layers: Vec::new() });
            self.add(&old, |_, code| code);
        }
    }

    /// `translate` turns a code of one of `other`'s sides into one of this grid. What has no place counts as [`OTHER`].
    pub(super) fn add(&mut self, other: &Self, translate: impl Fn(usize, Code) -> Code) {
        let shape = self.shape;
        let places = |side: usize| -> Vec<usize> {
            let codes = (0..other.shape[side]).map(|code| usize::from(translate(side, code as Code)));
            codes.map(|code| if code < shape[side] { code } else { OTHER.into() }).collect()
        };
        let (lines, columns) = (places(0), places(1));
        for (layer, theirs) in other.layers.iter().enumerate().filter(|(_, cells)| !cells.is_empty()) {
            let ours = self.cells_mut(layer);
            for (line, counts) in lines.iter().zip(theirs.chunks(columns.len())) {
                columns.iter().zip(counts).for_each(|(column, count)| ours[line * shape[1] + column] += count);
            }
        }
    }

    pub(super) fn bytes(&self) -> u64 {
        self.layers.iter().map(|cells| size_of_val(&cells[..]) as u64).sum()
    }
}
