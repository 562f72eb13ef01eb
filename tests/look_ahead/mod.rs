//! Look-ahead in a plain run: the times of rows, the screening of files, and figures that were silently wrong.

mod causality;
mod corpus;
mod files;
mod fixture;
mod prices;
mod reporting;
