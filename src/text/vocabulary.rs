//! The words that a model knows.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// Words in the order of their ids. Id 0 is padding, id 1 stands for every other word, and these start at 2.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Vocabulary(Vec<String>);

impl Vocabulary {
    /// How many ids come before the first word's.
    pub const RESERVED: usize = 2;
    const UNKNOWN: u32 = 1;

    /// Up to `most` of the words counted at least `min_count` times: the commonest, and of equals the first by spelling.
    pub fn fit<'a>(counts: impl Iterator<Item = (&'a str, usize)>, most: usize, min_count: usize) -> Self {
        let mut words: Vec<_> = counts
            .filter(|&(_, count)| count >= min_count.max(1))
            .map(|(word, count)| (Reverse(count), word))
            .collect();
        words.sort_unstable();
        Self(words.into_iter().take(most).map(|(_, word)| word.to_owned()).collect())
    }

    /// The words.
    pub fn words(&self) -> &[String] {
        &self.0
    }

    /// The id of each of `words`.
    pub fn ids<'a>(&self, words: impl Iterator<Item = &'a str>) -> Vec<u32> {
        let ids: HashMap<&str, u32> = self.0.iter().map(String::as_str).zip(Self::RESERVED as u32..).collect();
        words.map(|word| ids.get(word).copied().unwrap_or(Self::UNKNOWN)).collect()
    }
}
