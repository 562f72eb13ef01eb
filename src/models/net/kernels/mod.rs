//! Single-threaded arithmetic on slices, compiled for each instruction set and chosen at run time.
//!
//! Every function is safe: it panics if its arguments' sizes disagree, which is a bug in the caller and never the
//! result of bad input. A row of a result depends on that row of the input alone, whatever its place in the batch.

mod buffer;
pub(crate) mod chosen;
mod denormals;
mod matrix;
mod noise;
mod product;
pub(crate) mod rows;
pub(crate) mod simd;
mod sparse;
#[cfg(test)]
mod tests;

pub(crate) use buffer::Buffer;
pub(crate) use denormals::FlushDenormals;
pub(crate) use matrix::{Matrix, MatrixMut};
pub(crate) use noise::Noise;
pub(crate) use product::{Packed, Start, multiply, multiply_packed};
pub(crate) use sparse::Nonzeros;
