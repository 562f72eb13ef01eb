//! The operations that layers are built from. Each file adds its constructors to [`Builder`](super::Builder).

mod attention;
mod batch_norm;
mod cells;
mod complex;
mod concat;
mod elementwise;
mod embed;
mod fourier;
mod gather;
mod head;
mod linear;
mod linear_max;
mod mix;
mod norm;
mod pool;
mod ranked;
mod recurrent;
mod sparse;
mod text;
mod weigh;

use std::any::Any;

use candle_core::{Result, Tensor};

pub(super) use attention::Attention;
pub(super) use cells::Cell;
pub(super) use elementwise::Add;
pub(super) use embed::prefetched;
pub(super) use fourier::Spectrum;
pub(super) use linear::Linear;
pub(super) use pool::window_count;
pub(super) use weigh::Weighting;

use super::kernels::rows::add_scaled;
use super::kernels::{Buffer, Matrix, MatrixMut, Noise, Nonzeros, Packed, Start, multiply};

/// One operation, as a plain composition and as a kernel.
pub(super) trait Op: Any + Send + Sync {
    /// The result from candle operations alone. Only the order of its numbers matters, not its shape.
    fn plain(&self, inputs: &[Tensor], pass: &mut Pass) -> Result<Tensor>;

    /// Overwrites `output`.
    fn forward(&self, call: Call, output: &mut [f32]);

    /// Adds to the gradient of each input, given `output` and its gradient, which it may spoil.
    fn backward(&self, call: Call, output: &[f32], gradient: &mut [f32], targets: &mut [Gradient]);

    /// How many numbers `forward` keeps for each sample besides the output.
    fn saved_numbers(&self) -> usize {
        0
    }
}

/// What an operation is told about the samples at hand.
#[derive(Default)]
pub(super) struct Pass {
    /// Chooses this batch's dropout masks. `None` when predicting.
    pub training: Option<u32>,
    /// The current step's stream.
    pub stream: u32,
    /// The place in the batch of the first sample at hand.
    pub first: usize,
    /// Whether each step's scratch has seen the parameters as they are now, so that what it derived from them holds.
    pub warm: bool,
    /// How many samples are at hand.
    pub samples: usize,
    /// What this batch showed for each running statistic, in the order of the parameters.
    pub observed: Vec<f32>,
    /// If asked for, the weights of each step that attends over an input of words, by its stream.
    pub attention: Option<Vec<(u32, crate::models::Attention)>>,
}

impl Pass {
    /// The current step's dropout mask, unless nothing is to be dropped.
    pub fn noise(&self, rate: f32) -> Option<Noise> {
        self.training.filter(|_| rate > 0.0).map(|batch| Noise { key: batch ^ self.stream, rate })
    }
}

/// The arguments of a kernel.
pub(super) struct Call<'a> {
    pub inputs: &'a [&'a [f32]],
    pub pass: &'a mut Pass,
    pub scratch: &'a mut Scratch,
}

/// A step's own storage, which lasts from batch to batch.
#[derive(Default)]
pub(super) struct Scratch {
    /// From the forward pass for the backward pass.
    pub saved: Buffer,
    pub chosen: Vec<usize>,
    pub groups: weigh::Groups,
    pub temporary: [Buffer; 3],
    /// A weight, packed when a batch first needs it.
    pub weight: Packed,
    /// Its transpose, for the backward pass.
    pub transposed: Packed,
    /// Of the input and of the gradient.
    pub nonzeros: [Nonzeros; 2],
}

/// The gradient of one value, summed over its users. The first to write need not clear it.
#[derive(Default)]
pub(super) struct Gradient {
    pub values: Buffer,
    /// False while `values` holds leftovers.
    pub written: bool,
    /// False if nobody will read it, so that costly work can be skipped.
    pub wanted: bool,
    /// For a table of word vectors, the rows that are not known to be zero.
    pub reached: Option<embed::Reached>,
}

impl Gradient {
    /// The sum so far, to add to.
    pub fn sum(&mut self) -> &mut [f32] {
        if !std::mem::replace(&mut self.written, true) {
            self.values.fill(0.0);
        }
        &mut self.values
    }

    pub fn add(&mut self, term: &[f32]) {
        if std::mem::replace(&mut self.written, true) {
            add_scaled(&mut self.values, term, 1.0);
        } else {
            self.values.copy_from_slice(term);
        }
    }

    /// The storage as a matrix, and how a product that covers all of it starts.
    pub fn for_product(&mut self, columns: usize) -> (MatrixMut<'_>, Start<'static>) {
        let start = if std::mem::replace(&mut self.written, true) { Start::Output } else { Start::Zero };
        (MatrixMut::new(&mut self.values, columns), start)
    }

    /// Adds `left × right`, which has `columns` columns.
    pub fn add_product(&mut self, left: Matrix, right: Matrix, columns: usize) {
        let (output, start) = self.for_product(columns);
        multiply(output, left, right, start);
    }
}

/// The mask of `noise` as a tensor shaped like `like`.
fn mask(noise: Noise, like: &Tensor) -> Result<Tensor> {
    let mut factors = vec![1.0; like.elem_count()];
    noise.apply(&mut factors, 0);
    Tensor::from_vec(factors, like.shape(), like.device())
}

/// Candle's own sigmoid is a CPU-parallel custom operation; this one is plain arithmetic.
fn sigmoid(x: &Tensor) -> Result<Tensor> {
    (x * 0.5)?.tanh()?.affine(0.5, 0.5)
}
