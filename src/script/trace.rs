//! What a script read and asked for, which a lockfile records and an audit compares.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::readings::{Reading, ReadingKey};
use crate::error::{Error, Origin};
use crate::eval::Tool;
use crate::models::hub::Pretrained;
use crate::store::Key;
use crate::study::{Arm, Outline, Study};
use crate::table::{Plan, Value};

#[derive(Default)]
pub(crate) struct Trace {
    /// The tables of the user's dataset that it read or asked about.
    pub tables: BTreeSet<String>,
    /// The other files that it read, by the path as the user spelled it.
    pub files: BTreeMap<String, ReadFile>,
    /// Its pretrained models, by the name or path that it gave.
    pub models: BTreeMap<String, Pretrained>,
    /// The hashes of the host's tables that it read.
    pub host_tables: BTreeMap<String, Key>,
    /// For each function of the host's that it called, a hash of all that came back.
    pub host_results: BTreeMap<String, Key>,
    /// The addresses that it named.
    pub services: BTreeSet<String>,
    /// Its studies, and its backtests and factor tests of tables, in order.
    pub questions: Vec<Question>,
    /// For each study that it declared, the error that applies until the study is run.
    pub declared_studies: Vec<Option<Error>>,
    /// The studies that were only looked up.
    pub outlines: Vec<Outline>,
    /// What a check took on trust, and the trials that it or a shard found to fail.
    pub remarks: BTreeSet<String>,
    /// The columns whose strong signal it says is real.
    pub accepted_columns: Vec<String>,
    /// What it took out of tables.
    pub table_readings: BTreeMap<ReadingKey, Reading>,
    /// For a reading and a cutoff, its values with the later rows scrambled, if they differ.
    pub scrambled_readings: BTreeMap<(ReadingKey, i64), Option<Vec<Value>>>,
    /// How often it has been replayed with such values.
    pub replay_count: usize,
    /// Whether it looked into a study's results.
    pub uses_results: bool,
    /// In an audit, a hash of all that each file and line took out of tables, and how many questions came before.
    pub readings: BTreeMap<(String, usize), (Key, usize)>,
}

pub(crate) struct ReadFile {
    pub path: PathBuf,
    /// The identity of a table; other files are hashed when a lockfile is written.
    pub contents: Option<Key>,
}

pub(crate) struct Question {
    pub origin: Option<Origin>,
    pub subject: Subject,
}

#[expect(clippy::large_enum_variant, reason = "a script has few")]
pub(crate) enum Subject {
    Study(Study, Vec<Arm>),
    Scores { tool: Tool, scores: Plan, prices: Plan },
}
