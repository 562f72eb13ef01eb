//! Which stock a sample is of, so that a network can learn a vector for each.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Input, InputKind, Lesson, Lexicon, Scene};
use crate::error::Result;
use crate::registry::Named;
use crate::table::{Note, Plan};
use crate::text::Vocabulary;

/// An input of ids with a place for each stock in training, to be read as `input("stock").embedding(n).mean()`.
///
/// It holds the stock's own id and padding. A stock that training never saw has the ids of all those that it did, so its
/// vector is their mean, where a row of its own would still be as random as it started.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StockId {
    /// The name by which a network asks for it; `stock`.
    pub name: String,
}

impl Default for StockId {
    fn default() -> Self {
        Self { name: "stock".to_owned() }
    }
}

impl Named for StockId {
    const NAME: &'static str = "stock_id";
    const DOC: &'static str = r#"
        (name = "stock")
        Adds an input that names the stock. One that training never saw gets the mean vector of those that it did.
        > samples.stock_id().fit(input("stock").embedding(4).mean().dense(1))"#;
}

impl InputKind for StockId {
    const TABLES: &'static [&'static str] = &[];
    type State = ();

    fn name(&self) -> &str {
        &self.name
    }

    fn reach(&self) -> usize {
        0
    }

    fn check(&self, _: &[Plan]) -> Result<(Vec<usize>, Option<Lexicon>)> {
        Ok((vec![1], Some(Lexicon::of_words(1))))
    }

    fn fit(&self, scene: &mut Scene<'_>, lesson: &Lesson<'_>) -> Result<(Vocabulary, ())> {
        let symbols: BTreeSet<&str> = lesson.train.iter().map(|&sample| &*scene.symbols[sample as usize]).collect();
        Ok((Vocabulary::fit(symbols.into_iter().map(|symbol| (symbol, 1)), usize::MAX, 1), ()))
    }

    fn apply(&self, scene: &mut Scene<'_>, known: &Vocabulary, (): ()) -> Result<Arc<dyn Input>> {
        let input =
            StockInput { ids: known.ids(scene.symbols.iter().map(|symbol| &**symbol)), stocks: known.words().len() };
        let unseen = scene.wanted.iter().filter(|&&sample| input.id(sample).is_none());
        let unseen: BTreeSet<&str> = unseen.map(|&sample| &*scene.symbols[sample as usize]).collect();
        if !unseen.is_empty() {
            scene.notes.push(Arc::new(Note::Remark(format!(
                "Stocks without training samples get the mean `{}` vector of the others: {}.",
                self.name,
                Vec::from_iter(unseen).join(", ")
            ))));
        }
        Ok(Arc::new(input))
    }
}

struct StockInput {
    /// By sample.
    ids: Vec<u32>,
    stocks: usize,
}

impl StockInput {
    fn id(&self, sample: u32) -> Option<usize> {
        Some(self.ids[sample as usize] as usize).filter(|&id| id >= Vocabulary::RESERVED)
    }
}

impl Input for StockInput {
    fn shape(&self) -> Vec<usize> {
        vec![self.stocks]
    }

    fn gather(&self, samples: &[u32], batch: &mut [f32]) {
        batch.fill(0.0);
        for (&sample, places) in samples.iter().zip(batch.chunks_exact_mut(self.stocks)) {
            let ids = self.id(sample).map_or(Vocabulary::RESERVED..usize::MAX, |id| id..id + 1);
            places.iter_mut().zip(ids).for_each(|(place, id)| *place = id as f32);
        }
    }

    fn lexicon(&self) -> Option<Lexicon> {
        Some(Lexicon::of_words(self.stocks))
    }
}
