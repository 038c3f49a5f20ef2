//! Exact counts of rows and misses under each value of some columns, and under each pair of values.

use std::borrow::Cow;
use std::collections::HashMap;

use icegauge_common::encoding::encode;
use icegauge_common::value::Value;
use serde::{Deserialize, Serialize};

use super::Dimension;
use super::grid::Grid;

/// Stands for one of a column's values.
pub type Code = u16;
pub const NULL: Code = 0;
/// Any value that is not told apart.
pub const OTHER: Code = 1;
const FIRST_VALUE: usize = 2;

/// Of a column with more values only the nulls are told apart.
pub const MOST_VALUES: usize = 10_000;
/// The same, within a pair.
pub const MOST_PAIRED_VALUES: usize = 512;
/// A pair with more combinations is given up.
const MOST_CELLS: usize = 1 << 16;

/// What is counted. Rules go by their index.
#[derive(Clone, Copy)]
pub enum Layer {
    Rows,
    /// The rows that a rule ignored, which are usually few. For a rule on elements, the elements that it judged.
    Scope(usize),
    Misses(usize),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Cube {
    /// One for each dimension.
    pub axes: Vec<Axis>,
    /// In the order of their axes. One that was given up has no grid.
    pairs: Vec<([usize; 2], Option<Grid>)>,
    /// How many cells all the pairs may have.
    most_cells: usize,
    /// Whether a pair was given up for want of memory.
    pub is_cramped: bool,
}

/// One column's values, and their counts.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Axis {
    values: Vec<Value>,
    value_bytes: u64,
    is_full: bool,
    is_paired: bool,
    counts: Grid,
}

impl Layer {
    fn index(self) -> usize {
        match self {
            Self::Rows => 0,
            Self::Scope(rule) => 2 * rule + 1,
            Self::Misses(rule) => 2 * rule + 2,
        }
    }
}

impl Axis {
    /// Whether it has met too many values to tell them apart.
    pub fn is_full(&self) -> bool {
        self.is_full
    }

    /// The code of a value that it has not met before.
    pub fn add(&mut self, value: Value) -> Code {
        if self.is_full || self.values.len() == MOST_VALUES {
            self.fill();
            return OTHER;
        }
        self.value_bytes += (2 * size_of::<Value>() + 2 * encode(&value).len()) as u64;
        self.values.push(value);
        (self.width() - 1) as Code
    }

    /// Null and each value, with their codes.
    pub fn values(&self) -> impl Iterator<Item = (Code, &Value)> {
        const NULL_VALUE: &Value = &Value::Null;
        std::iter::once((NULL, NULL_VALUE)).chain((FIRST_VALUE as Code..).zip(&self.values))
    }

    /// By code. Those at the end that are zero may be left out.
    pub fn counts(&self, layer: Layer) -> &[u64] {
        self.counts.cells(layer.index())
    }

    pub fn count(&self, layer: Layer, code: Code) -> u64 {
        self.counts.get(layer.index(), [code, 0])
    }

    fn fill(&mut self) {
        (self.values, self.value_bytes, self.is_full) = (Vec::new(), 0, true);
    }

    fn width(&self) -> usize {
        FIRST_VALUE + self.values.len()
    }

    fn paired_width(&self) -> usize {
        if self.values.len() > MOST_PAIRED_VALUES { FIRST_VALUE } else { self.width() }
    }

    /// Takes in the other's values, and gives the code here for each of its codes.
    fn adopt(&mut self, other: &Self) -> Vec<Code> {
        if other.is_full {
            self.fill();
        }
        let known: HashMap<Vec<u8>, Code> = self.values().map(|(code, value)| (encode(value), code)).collect();
        let code = |value: &Value| known.get(&encode(value)).copied().unwrap_or_else(|| self.add(value.clone()));
        [NULL, OTHER].into_iter().chain(other.values.iter().map(code)).collect()
    }
}

/// A batch of one column as pairs see it.
struct Side<'a> {
    codes: Cow<'a, [Code]>,
    /// How often each code comes.
    counts: Vec<u64>,
    /// The code of every row, if there is only one.
    constant: Option<usize>,
}

impl Cube {
    /// Its pairs take about `room` bytes at the most.
    pub fn new(dimensions: &[Dimension], rules: usize, room: u64) -> Self {
        let axis = |it: &Dimension| Axis { is_full: it.is_full, is_paired: it.is_paired, ..Axis::default() };
        let paired: Vec<usize> = (0..dimensions.len()).filter(|index| dimensions[*index].is_paired).collect();
        let pairs = paired.iter().flat_map(|a| paired.iter().filter(move |b| a < *b).map(move |b| [*a, *b]));
        Self {
            axes: dimensions.iter().map(axis).collect(),
            pairs: pairs.map(|axes| (axes, Some(Grid::default()))).collect(),
            most_cells: room as usize / size_of::<u64>() / (2 * rules + 1),
            is_cramped: false,
        }
    }

    /// Counts some rows, which are given as their codes on each axis.
    pub fn count(&mut self, layer: Layer, codes: &[Vec<Code>]) {
        if codes.first().is_none_or(Vec::is_empty) {
            return;
        }
        self.fit();
        let layer = layer.index();
        let sides: Vec<Option<Side>> =
            self.axes.iter_mut().zip(codes).map(|(axis, codes)| count_alone(axis, layer, codes)).collect();
        for ([a, b], grid) in &mut self.pairs {
            if let (Some(grid), Some(a), Some(b)) = (grid, &sides[*a], &sides[*b]) {
                count_together(grid, layer, a, b);
            }
        }
    }

    /// The count under a code on each of two axes, unless they were not counted together.
    pub fn count_of_pair(&self, layer: Layer, a: (usize, Code), b: (usize, Code)) -> Option<u64> {
        let (a, b) = (a.min(b), a.max(b));
        let at = self.pairs.binary_search_by_key(&[a.0, b.0], |(axes, _)| *axes).ok()?;
        let grid = self.pairs[at].1.as_ref()?;
        let is_told_apart = |(axis, code): (usize, Code)| usize::from(code) < self.axes[axis].paired_width();
        (is_told_apart(a) && is_told_apart(b)).then(|| grid.get(layer.index(), [a.1, b.1]))
    }

    pub fn merge(&mut self, other: Self) {
        if self.axes.is_empty() {
            *self = other;
            return;
        }
        let codes: Vec<Vec<Code>> = self.axes.iter_mut().zip(&other.axes).map(|(own, it)| own.adopt(it)).collect();
        let translate = |axis: usize, code: Code| codes[axis].get(usize::from(code)).copied().unwrap_or(OTHER);
        let given_up = self.pairs.iter_mut().zip(&other.pairs).filter(|(_, (_, theirs))| theirs.is_none());
        given_up.for_each(|((_, ours), _)| *ours = None);
        self.is_cramped |= other.is_cramped;
        self.fit();
        for (index, (axis, theirs)) in self.axes.iter_mut().zip(&other.axes).enumerate() {
            axis.counts.add(&theirs.counts, |side, code| if side == 0 { translate(index, code) } else { 0 });
        }
        for ((axes, ours), (_, theirs)) in self.pairs.iter_mut().zip(&other.pairs) {
            if let (Some(ours), Some(theirs)) = (ours, theirs) {
                ours.add(theirs, |side, code| translate(axes[side], code));
            }
        }
    }

    pub fn bytes(&self) -> u64 {
        let axes = self.axes.iter().map(|axis| axis.value_bytes + axis.counts.bytes());
        axes.chain(self.pairs.iter().flat_map(|(_, grid)| grid).map(Grid::bytes)).sum()
    }

    /// Gives each grid the shape that its axes have now. The largest pairs go until the others have room.
    fn fit(&mut self) {
        self.axes.iter_mut().for_each(|axis| axis.counts.reshape([axis.width(), 1]));
        let shape = |axes: [usize; 2]| axes.map(|axis| self.axes[axis].paired_width());
        let cells = |axes: [usize; 2]| shape(axes).iter().product::<usize>();
        self.pairs.iter_mut().filter(|(axes, _)| cells(*axes) > MOST_CELLS).for_each(|(_, grid)| *grid = None);
        let mut kept: Vec<_> = self.pairs.iter_mut().filter(|(_, grid)| grid.is_some()).collect();
        let mut total: usize = kept.iter().map(|(axes, _)| cells(*axes)).sum();
        if total > self.most_cells {
            self.is_cramped = true;
            kept.sort_by_key(|(axes, _)| cells(*axes));
        }
        for (axes, grid) in kept.into_iter().rev() {
            if total > self.most_cells {
                total -= cells(*axes);
                *grid = None;
            }
            grid.iter_mut().for_each(|grid| grid.reshape(shape(*axes)));
        }
    }
}

/// Codes may have been given out before the axis was full.
fn narrowed(codes: &[Code], width: usize) -> Cow<'_, [Code]> {
    if width > FIRST_VALUE { codes.into() } else { codes.iter().map(|code| OTHER.min(*code)).collect() }
}

fn count_alone<'a>(axis: &mut Axis, layer: usize, codes: &'a [Code]) -> Option<Side<'a>> {
    let (width, paired_width) = (axis.width(), axis.paired_width());
    let cells = axis.counts.cells_mut(layer);
    narrowed(codes, width).iter().for_each(|code| cells[usize::from(*code)] += 1);
    axis.is_paired.then(|| {
        let (codes, mut counts) = (narrowed(codes, paired_width), vec![0; paired_width]);
        codes.iter().for_each(|code| counts[usize::from(*code)] += 1);
        let constant = counts.iter().position(|count| *count == codes.len() as u64);
        Side { codes, counts, constant }
    })
}

fn count_together(grid: &mut Grid, layer: usize, a: &Side, b: &Side) {
    let width = grid.shape[1];
    let cells = grid.cells_mut(layer);
    match (a.constant, b.constant) {
        (Some(line), _) => cells[line * width..].iter_mut().zip(&b.counts).for_each(|(cell, count)| *cell += count),
        (_, Some(column)) => {
            cells[column..].iter_mut().step_by(width).zip(&a.counts).for_each(|(cell, count)| *cell += count)
        }
        _ => {
            for (line, column) in a.codes.iter().zip(b.codes.iter()) {
                cells[usize::from(*line) * width + usize::from(*column)] += 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use icegauge_common::column_ref::ColumnRef;
    use icegauge_common::encoding::decode;
    use icegauge_common::schema::{Field, Type};

    use super::*;

    /// Columns that are constant, narrow, too wide for pairs, and too wide for anything.
    const RANGES: [i64; 5] = [1, 3, 40, 700, 1 << 40];

    fn cube_of(rows: &[[Value; 5]], batch_rows: usize) -> Cube {
        let column = ColumnRef::top_level(Field::optional(1, "a", Type::Long));
        let mut cube = Cube::new(&vec![Dimension { column, is_full: false, is_paired: true }; 5], 0, 1 << 30);
        let mut known = HashMap::new();
        for batch in rows.chunks(batch_rows) {
            let mut code = |axis: usize, value: &Value| match value {
                Value::Int(int) => *known.entry((axis, *int)).or_insert_with(|| cube.axes[axis].add(value.clone())),
                _ => NULL,
            };
            let codes: Vec<Vec<Code>> =
                (0..5).map(|axis| batch.iter().map(|row| code(axis, &row[axis])).collect()).collect();
            cube.count(Layer::Rows, &codes);
        }
        decode(&encode(&cube)).unwrap()
    }

    #[test]
    fn any_split_gives_the_true_counts() {
        for seed in 0..4 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut value =
                |range: i64| if range > 1 && rng.u8(..10) == 0 { Value::Null } else { Value::Int(rng.i64(0..range)) };
            let rows: Vec<[Value; 5]> = (0..12_000).map(|_| RANGES.map(&mut value)).collect();
            let mut cube = Cube::default();
            for part in rows.chunks([12_000, 11_500, 4000, 300][seed as usize]) {
                cube.merge(cube_of(part, rng.usize(50..3000)));
            }
            assert_eq!(cube.axes.iter().map(|axis| axis.values().count()).collect::<Vec<_>>(), [2, 4, 41, 701, 1]);
            let some = |axis: usize| cube.axes[axis].values().take(3).map(move |(code, value)| (axis, code, value));
            for (a, code_a, value_a) in (0..5).flat_map(some) {
                let matching = || rows.iter().filter(|row| row[a] == *value_a);
                assert_eq!(cube.axes[a].count(Layer::Rows, code_a), matching().count() as u64);
                // Two wide columns are given up if a batch finds them both still narrow enough for pairs.
                for (b, code_b, value_b) in (0..a.min(3)).flat_map(some) {
                    let is_paired = |axis: usize, code: Code| axis < 3 || code == NULL;
                    let count = matching().filter(|row| row[b] == *value_b).count() as u64;
                    let expected = (is_paired(a, code_a) && is_paired(b, code_b)).then_some(count);
                    assert_eq!(cube.count_of_pair(Layer::Rows, (a, code_a), (b, code_b)), expected);
                }
            }
        }
    }
}
