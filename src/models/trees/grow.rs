//! Grows one tree, level by level, from histograms of binned columns.

use super::Trees;
use crate::error::Result;
use crate::models::flat;
use crate::samples::Examples;

const BINS: usize = 256;
/// The bins are cut on about this many training rows, evenly spread.
const ROWS_FOR_BINS: usize = 20_000;

/// Each column of the training rows and then the validation rows, as bins.
pub(super) struct Binned {
    /// A value is in the first bin whose edge is not below it.
    edges: Vec<Vec<f32>>,
    bins: Vec<Vec<u8>>,
}

impl Binned {
    pub fn new(examples: &Examples, samples: &[u32], width: usize) -> Result<Self> {
        let step = examples.train.len().div_ceil(ROWS_FOR_BINS);
        let spread: Vec<u32> = examples.train.iter().copied().step_by(step).collect();
        let mut columns = vec![Vec::new(); width];
        flat::each_row(&examples.inputs, &spread, width, |_, row| {
            columns.iter_mut().zip(row).for_each(|(column, &value)| column.push(value));
        })?;
        let edges: Vec<Vec<f32>> = columns.into_iter().map(edges).collect();
        let mut bins = vec![Vec::new(); width];
        flat::each_row(&examples.inputs, samples, width, |_, row| {
            for ((bins, edges), value) in bins.iter_mut().zip(&edges).zip(row) {
                bins.push(edges.partition_point(|edge| edge < value) as u8);
            }
        })?;
        Ok(Self { edges, bins })
    }
}

/// Each distinct value if they are few, else quantiles.
fn edges(mut values: Vec<f32>) -> Vec<f32> {
    values.sort_unstable_by(f32::total_cmp);
    let mut edges: Vec<f32> = (1..BINS).map(|bin| values[bin * values.len() / BINS]).collect();
    edges.dedup();
    values.dedup();
    if values.len() < BINS { values } else { edges }
}

/// The loss's slope and curvature at some rows, and their number.
#[derive(Clone, Copy, Default)]
pub(super) struct Sums {
    pub slope: f64,
    pub curvature: f64,
    pub rows: f64,
}

impl Sums {
    fn add(&mut self, other: Self, sign: f64) {
        self.slope += sign * other.slope;
        self.curvature += sign * other.curvature;
        self.rows += sign * other.rows;
    }

    /// The Newton step of a leaf with these rows.
    fn step(self, l2: f64) -> f64 {
        -self.slope / (self.curvature + l2).max(1e-6)
    }

    /// Twice the fall in loss that the step promises.
    fn gain(self, l2: f64) -> f64 {
        -self.slope * self.step(l2)
    }
}

/// A complete binary tree. The children of node n are 2n + 1, for values up to the threshold, and 2n + 2.
pub(super) struct Tree {
    /// The column and the threshold of each node. One that does not split sends every row left.
    pub splits: Vec<(usize, f32)>,
    pub leaves: Vec<f32>,
}

impl Tree {
    /// Grows a tree on `columns` for the `sums` of each training row, and gives the leaf of every binned row.
    pub fn grow(options: &Trees, binned: &Binned, columns: &[usize], sums: &[Sums]) -> (Self, Vec<u16>) {
        let (mut nodes, mut splits) = (vec![0u16; binned.bins[0].len()], Vec::new());
        let totals = |nodes: &[u16], count: usize| {
            let mut totals = vec![Sums::default(); count];
            nodes.iter().zip(sums).for_each(|(&node, &row)| totals[usize::from(node)].add(row, 1.0));
            totals
        };
        for level in 0..options.depth {
            let totals = totals(&nodes, 1 << level);
            let mut best = vec![(1e-12, 0, u8::MAX); totals.len()];
            for &column in columns {
                let mut histograms = vec![[Sums::default(); BINS]; totals.len()];
                for ((&node, &bin), &row) in nodes.iter().zip(&binned.bins[column]).zip(sums) {
                    histograms[usize::from(node)][usize::from(bin)].add(row, 1.0);
                }
                for ((best, histogram), &total) in best.iter_mut().zip(&histograms).zip(&totals) {
                    let (mut left, mut right) = (Sums::default(), total);
                    for (bin, &moved) in histogram[..binned.edges[column].len()].iter().enumerate() {
                        left.add(moved, 1.0);
                        right.add(moved, -1.0);
                        let gain = left.gain(options.l2) + right.gain(options.l2) - total.gain(options.l2);
                        if gain > best.0 && left.rows.min(right.rows) >= options.min_leaf as f64 {
                            *best = (gain, column, bin as u8);
                        }
                    }
                }
            }
            for (row, node) in nodes.iter_mut().enumerate() {
                let (_, column, bin) = best[usize::from(*node)];
                *node = 2 * *node + u16::from(binned.bins[column][row] > bin);
            }
            let edge = |column: usize, bin: u8| binned.edges[column].get(usize::from(bin)).copied().unwrap_or(f32::MAX);
            splits.extend(best.into_iter().map(|(_, column, bin)| (column, edge(column, bin))));
        }
        let leaves = totals(&nodes, 1 << options.depth).into_iter();
        (
            Self {
                splits,
                leaves: leaves.map(|leaf| (options.learning_rate * leaf.step(options.l2)) as f32).collect(),
            },
            nodes,
        )
    }

    pub fn value(&self, row: &[f32]) -> f32 {
        let mut node = 0;
        while let Some(&(column, threshold)) = self.splits.get(node) {
            node = 2 * node + 1 + usize::from(row[column] > threshold);
        }
        self.leaves[node - self.splits.len()]
    }
}
