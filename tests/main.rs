//! The one integration test binary.

mod authoring;
mod devices;
mod embedding;
mod eval;
mod indicators;
mod ingest;
mod look_ahead;
mod markets;
mod networks;
mod pipeline;
mod polarity;
mod portfolios;
mod predict;
mod slurm;
mod text_models;
mod trust;
mod verdicts;
