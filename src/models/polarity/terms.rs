//! Headlines as sparse rows over the terms that chi-square chose.

use foldhash::HashMap;

use super::Procedure;
use super::lessons::{self, Lesson, Text};
use crate::error::{Error, Result};
use crate::models::linear::SparseRows;
use crate::text::{is_phrase, rank_terms};

pub(super) struct Terms {
    /// In the order of their columns.
    pub names: Vec<String>,
    /// Each one's column and value.
    entries: HashMap<String, (u32, f32)>,
}

impl Terms {
    /// Fails if no term is left.
    pub fn select(train: &[&Lesson<'_>], procedure: &Procedure) -> Result<Self> {
        let ranked = rank_terms(lessons::labelled(train), procedure.terms, procedure.min_count);
        if ranked.is_empty() {
            let (count, least) = (train.len(), procedure.min_count);
            return Err(Error::trial(format!(
                "no terms are left: none is in {least} or more of the {count} training headlines and commoner in one class"
            ))
            .hint("lower `min_count`, or raise `sample`"));
        }
        Ok(Self::new(ranked.into_iter().map(|ranked| ranked.term).collect(), procedure))
    }

    pub fn new(names: Vec<String>, procedure: &Procedure) -> Self {
        let value = |name: &str| if is_phrase(name) { procedure.phrase_weight as f32 } else { 1.0 };
        let entries = names.iter().zip(0..).map(|(name, column)| (name.clone(), (column, value(name)))).collect();
        Self { names, entries }
    }

    /// A term counts once, however often a text has it.
    pub fn rows(&self, texts: &[Text<'_>]) -> SparseRows {
        let (mut rows, mut row) = (SparseRows::new(self.names.len()), Vec::new());
        for text in texts {
            row.extend(text.iter().filter_map(|&term| self.entries.get(term).copied()));
            row.sort_unstable_by_key(|entry| entry.0);
            row.dedup();
            rows.push(row.drain(..));
        }
        rows
    }
}
