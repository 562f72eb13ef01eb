//! A two-class kernel support vector machine over sparse rows. The problem and its solution are scikit-learn's `SVC`'s.
//!
//! ```
//! use ablate::models::linear::SparseRows;
//! use ablate::models::svm::{Kernel, Svc};
//!
//! let mut rows = SparseRows::new(2);
//! [0, 1, 0, 1].into_iter().for_each(|column| rows.push([(column, 1.0)]));
//! let machine = Svc::new(Kernel::Rbf { gamma: 0.5 }, 1.0).fit(&rows, &[true, false, true, false])?;
//! let decisions = machine.decisions(&rows)?;
//! assert!(decisions[0] > 0.0 && decisions[1] < 0.0);
//! # Ok::<(), ablate::error::Error>(())
//! ```

mod cache;
mod kernel;
mod solver;

use std::collections::BTreeMap;

use foldhash::HashMap;
pub use kernel::Kernel;
use kernel::{Index, Row, zeros};
use safetensors::SafeTensors;

use super::linear::{Rows, SparseRows};
use super::tensors;
use crate::cancel;
use crate::error::{Error, Result};

/// How to fit a support vector machine.
#[derive(Clone, Copy, Debug)]
pub struct Svc {
    /// The kernel.
    pub kernel: Kernel,
    /// What a row on the wrong side of the margin costs.
    pub c: f64,
    /// The search ends when no pair of rows violates the conditions of optimality by this much.
    pub tolerance: f64,
    /// The most memory for remembered kernel values, though two rows' are always held. No result depends on it.
    pub cache_bytes: usize,
}

/// A fitted support vector machine.
pub struct Machine {
    kernel: Kernel,
    vectors: SparseRows,
    /// For each support vector, its dual coefficient with the sign of its class.
    weights: Vec<f32>,
    bias: f32,
}

impl Svc {
    /// With a tolerance of 0.0001, a tenth of scikit-learn's, which can leave linear decision values off by 0.015.
    /// The cache is 4 MB: a sparse row is computed about as fast as it is fetched from main memory.
    pub fn new(kernel: Kernel, c: f64) -> Self {
        Self { kernel, c, tolerance: 1e-4, cache_bytes: 4 << 20 }
    }

    /// Fails with a script error that names the first option out of range.
    pub fn check(&self) -> Result<()> {
        require_positive("c", self.c)?;
        require_positive("tolerance", self.tolerance)?;
        self.kernel.check()
    }

    /// Learns which of `rows` are `positive`. Fails if an option is out of range, the rows and labels differ in number,
    /// a value is not finite, a class is absent, or the search does not converge.
    pub fn fit(&self, rows: &SparseRows, positive: &[bool]) -> Result<Machine> {
        self.check()?;
        check_two_classes(rows.rows(), positive)?;
        let (distinct, numbers) = distinct(rows)?;
        // Equal rows of one class are one row that costs as much as all of them.
        let mut counts = vec![[0.0; 2]; distinct.rows()];
        numbers.iter().zip(positive).for_each(|(&number, &class)| counts[number][usize::from(class)] += 1.0);
        let signed = counts.iter().enumerate().flat_map(|(number, &[no, yes])| [(number, -no), (number, yes)]);
        let (owners, limits): (Vec<usize>, Vec<f64>) =
            signed.filter(|&(_, count)| count != 0.0).map(|(number, count)| (number, count * self.c)).unzip();
        let distinct: Vec<&Row> = distinct.iter().collect();
        let merged: Vec<&Row> = owners.iter().map(|&number| distinct[number]).collect();
        let (solution, bias) = solver::solve(self, &merged, rows.columns(), &limits)?;

        let mut totals = vec![0.0; distinct.len()];
        owners.iter().zip(solution).for_each(|(&number, weight)| totals[number] += weight);
        let (mut vectors, mut weights) = (SparseRows::new(rows.columns()), Vec::new());
        for (row, weight) in distinct.into_iter().zip(totals).filter(|&(_, weight)| weight != 0.0) {
            vectors.push(row.iter().copied());
            weights.push(weight as f32);
        }
        Ok(Machine { kernel: self.kernel, vectors, weights, bias: bias as f32 })
    }
}

impl Machine {
    /// Its kernel.
    pub fn kernel(&self) -> Kernel {
        self.kernel
    }

    /// How many distinct support vectors it has.
    pub fn support(&self) -> usize {
        self.weights.len()
    }

    /// Each row's decision value, which is above zero for the positive class.
    /// Fails if the number of columns is not that of training, or a value is not finite.
    pub fn decisions(&self, rows: &SparseRows) -> Result<Vec<f64>> {
        let (columns, trained) = (rows.columns(), self.vectors.columns());
        if columns != trained {
            return Err(Error::input(format!("the rows have {columns} columns, and the SVM was trained on {trained}")));
        }
        let (distinct, numbers) = distinct(rows)?;
        let index = Index::new(self.kernel, &self.vectors.iter().collect::<Vec<_>>(), columns);
        let (mut values, mut weights) = (zeros(index.width()), self.weights.clone());
        weights.resize(index.width(), 0.0);
        let decide = |row: &Row| cancel::check().map(|()| index.weighted_sum(row, &weights, &mut values));
        let sums = distinct.iter().map(decide).collect::<Result<Vec<f64>>>()?;
        Ok(numbers.into_iter().map(|number| sums[number] + f64::from(self.bias)).collect())
    }

    /// A safetensors file of all but the kernel.
    pub(super) fn save(&self, metadata: &BTreeMap<String, String>) -> Result<Vec<u8>> {
        let lengths: Vec<f32> = self.vectors.iter().map(|row| row.len() as f32).collect();
        let entries: Vec<f32> =
            self.vectors.iter().flatten().flat_map(|&(column, value)| [column as f32, value]).collect();
        let parts =
            [("lengths", &lengths), ("entries", &entries), ("weights", &self.weights), ("bias", &vec![self.bias])];
        tensors::save(parts.map(|(name, values)| (name, vec![values.len()], values.as_slice())), metadata)
    }

    /// Reads what [`Self::save`] wrote of a machine with this kernel, number of columns and [`Self::support`].
    pub(super) fn load(file: &SafeTensors<'_>, kernel: Kernel, columns: usize, support: usize) -> Result<Self> {
        kernel.check()?;
        let lengths = tensors::read(file, "lengths", &[support])?;
        let count = lengths.iter().fold(0, |count: usize, &length| count.saturating_add(length as usize));
        let entries = tensors::read(file, "entries", &[count.saturating_mul(2)])?;
        if entries.iter().step_by(2).any(|&column| column as usize >= columns) {
            return Err(tensors::foreign(format!("a support vector has over {columns} columns")));
        }
        let (mut vectors, mut entries) = (SparseRows::new(columns), entries.chunks(2));
        for length in lengths {
            vectors.push(entries.by_ref().take(length as usize).map(|entry| (entry[0] as u32, entry[1])));
        }
        let (weights, bias) = (tensors::read(file, "weights", &[support])?, tensors::read(file, "bias", &[1])?[0]);
        Ok(Self { kernel, vectors, weights, bias })
    }
}

/// The distinct rows in order of first appearance, each with ascending columns, and every row's number among them.
fn distinct(rows: &SparseRows) -> Result<(SparseRows, Vec<usize>)> {
    let (mut distinct, mut numbers) = (SparseRows::new(rows.columns()), Vec::with_capacity(rows.rows()));
    let mut seen: HashMap<Vec<(u32, u32)>, usize> = HashMap::default();
    let (mut sorted, mut key) = (Vec::new(), Vec::new());
    for row in rows.iter() {
        row.clone_into(&mut sorted);
        sorted.sort_by_key(|entry| entry.0);
        key.clear();
        for same in sorted.chunk_by(|a, b| a.0 == b.0) {
            let (column, value) = (same[0].0, same.iter().map(|entry| entry.1).sum::<f32>());
            if column as usize >= rows.columns() || !value.is_finite() {
                let columns = rows.columns();
                return Err(Error::input(format!(
                    "an SVM of {columns} columns cannot take {value} in column {column}"
                )));
            }
            key.extend((value != 0.0).then_some((column, value.to_bits())));
        }
        numbers.push(seen.get(&key).copied().unwrap_or_else(|| {
            distinct.push(key.iter().map(|&(column, bits)| (column, f32::from_bits(bits))));
            seen.insert(key.clone(), distinct.rows() - 1);
            distinct.rows() - 1
        }));
    }
    Ok((distinct, numbers))
}

/// Fails unless there is a label for each of `rows`, and both classes occur.
pub(super) fn check_two_classes(rows: usize, positive: &[bool]) -> Result<()> {
    super::linear::check_labels(rows, &positive.iter().map(|&class| u32::from(class)).collect::<Vec<_>>(), 2)?;
    if positive.contains(&!positive[0]) {
        return Ok(());
    }
    let class = if positive[0] { "positive" } else { "negative" };
    Err(Error::trial(format!("one class only: all {rows} training rows are {class}")))
}

/// Fails with a script error unless the option `name` is finite and above zero.
pub(super) fn require_positive(name: &str, value: f64) -> Result<()> {
    if value > 0.0 && value.is_finite() {
        return Ok(());
    }
    Err(Error::script(format!("`{name}` must be above 0, not {value}")))
}
