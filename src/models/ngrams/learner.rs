//! Trains the light student on a set of texts that grows.

use foldhash::HashMap;

use super::{LightClassifier, features};
use crate::error::Result;
use crate::models::linear::{Coefficients, Logistic, Product, Rows, SparseRows, check_labels};

// `C` and `GRAM_WEIGHT` were chosen on a third of the training rows of the SEntFiN headlines.
const C: f64 = 5.0;
/// A word has many n-grams, which at full weight would drown it.
const GRAM_WEIGHT: f32 = 0.3;
/// A feature of one text alone costs time and adds no accuracy, unless there are few texts.
const FEWEST_TEXTS: u32 = 2;
const SMALL_SET: usize = 1000;

/// Lists of numbers, end to end.
#[derive(Clone, Debug, Default)]
struct Lists {
    ends: Vec<usize>,
    items: Vec<u32>,
}

impl Lists {
    fn end_list(&mut self) {
        self.ends.push(self.items.len());
    }

    fn get(&self, list: usize) -> &[u32] {
        &self.items[list.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[list]]
    }

    fn iter(&self) -> impl Iterator<Item = &[u32]> {
        (0..self.ends.len()).map(|list| self.get(list))
    }
}

#[derive(Clone, Debug)]
struct Feature {
    hash: u64,
    /// How many texts hold it, and the last of them.
    texts: u32,
    last_text: usize,
}

/// Labelled texts, each tokenised once, and the last fit, from which the next one starts.
///
/// The same calls give the same models. A fit that continues differs from a fresh one within the solver's tolerance.
#[derive(Clone, Debug)]
pub struct LightLearner {
    labels: Vec<u32>,
    text_terms: Lists,
    term_features: Lists,
    term_ids: HashMap<u64, u32>,
    feature_ids: HashMap<u64, u32>,
    features: Vec<Feature>,
    /// A row of weights for each of `features`, used or not.
    learned: Coefficients,
}

impl LightLearner {
    /// A learner of `classes` classes, with no texts yet.
    pub fn new(classes: usize) -> Self {
        Self {
            labels: Vec::new(),
            text_terms: Lists::default(),
            term_features: Lists::default(),
            term_ids: HashMap::default(),
            feature_ids: HashMap::default(),
            features: Vec::new(),
            learned: Coefficients::zeros(0, classes),
        }
    }

    /// Adds texts to the training set. Fails, and adds none, unless each has one label below the number of classes.
    pub fn add(&mut self, texts: &[&str], labels: &[u32]) -> Result<()> {
        if texts.is_empty() && labels.is_empty() {
            return Ok(());
        }
        check_labels(texts.len(), labels, self.learned.intercepts.len())?;
        for (text, &label) in texts.iter().zip(labels) {
            features::terms(text, |term| self.add_term(&term));
            self.text_terms.end_list();
            self.labels.push(label);
        }
        Ok(())
    }

    fn add_term(&mut self, term: &features::Term<'_>) {
        let id = *self.term_ids.entry(term.hash).or_insert_with(|| {
            term.features(|hash| {
                self.term_features.items.push(*self.feature_ids.entry(hash).or_insert_with(|| {
                    self.features.push(Feature { hash, texts: 0, last_text: usize::MAX });
                    self.features.len() as u32 - 1
                }));
            });
            self.term_features.end_list();
            self.term_features.ends.len() as u32 - 1
        });
        self.text_terms.items.push(id);
        let text = self.labels.len();
        for &feature in self.term_features.get(id as usize) {
            let feature = &mut self.features[feature as usize];
            feature.texts += u32::from(std::mem::replace(&mut feature.last_text, text) != text);
        }
    }

    /// A model of all the texts so far. Fails if there are none.
    pub fn fit(&mut self) -> Result<LightClassifier> {
        let classes = self.learned.intercepts.len();
        let fewest = if self.labels.len() < SMALL_SET { 1 } else { FEWEST_TEXTS };
        let used: Vec<usize> = (0..self.features.len()).filter(|&id| self.features[id].texts >= fewest).collect();
        let values: Vec<f32> = used.iter().map(|&id| self.value(&self.features[id])).collect();

        self.learned.weights.resize(self.features.len() * classes, 0.0);
        let weights = used.iter().flat_map(|id| &self.learned.weights[id * classes..][..classes]).copied().collect();
        let start = Coefficients { weights, intercepts: self.learned.intercepts.clone() };
        let solver = Logistic { c: C, class_weights: None, tolerance: 1e-4, steps: 200 };
        let Coefficients { weights, intercepts } = solver.fit(&self.tf_idf(&used, &values), &self.labels, start)?;

        let mut table = Vec::with_capacity(used.len() * (classes + 1));
        for ((id, &value), weights) in used.iter().zip(&values).zip(weights.chunks_exact(classes)) {
            self.learned.weights[id * classes..][..classes].copy_from_slice(weights);
            table.push(value * value);
            table.extend(weights.iter().map(|&weight| value * weight as f32));
        }
        self.learned.intercepts.clone_from(&intercepts);
        let rows = used.iter().map(|&id| self.features[id].hash).zip(0..).collect();
        Ok(LightClassifier { intercepts, rows, table })
    }

    /// What one occurrence counts: the smoothed inverse document frequency.
    fn value(&self, feature: &Feature) -> f32 {
        let rarity = ((1.0 + self.labels.len() as f32) / (1.0 + feature.texts as f32)).ln() + 1.0;
        if features::is_gram(feature.hash) { GRAM_WEIGHT * rarity } else { rarity }
    }

    /// The texts by the `used` features. A row is divided by the root of its occurrences' summed squares, which is
    /// its length unless a feature repeats, and which can be summed term by term.
    fn tf_idf(&self, used: &[usize], values: &[f32]) -> impl Rows + use<> {
        let mut entries = vec![None; self.features.len()];
        used.iter().zip(values).zip(0..).for_each(|((&id, &value), column)| entries[id] = Some((column, value)));

        // For each term with a used feature, its row in `terms` and its squared length.
        let mut terms = SparseRows::new(used.len());
        let place_term = |features: &[u32]| {
            let entries = features.iter().filter_map(|&feature| entries[feature as usize]);
            let square: f32 = entries.clone().map(|(_, value)| value * value).sum();
            (square > 0.0).then(|| {
                terms.push(entries);
                (terms.rows() as u32 - 1, square)
            })
        };
        let places: Vec<Option<(u32, f32)>> = self.term_features.iter().map(place_term).collect();

        let mut texts = SparseRows::new(terms.rows());
        for text in self.text_terms.iter() {
            let places = text.iter().filter_map(|&term| places[term as usize]);
            let scale = places.clone().map(|(_, square)| square).sum::<f32>().sqrt().recip();
            texts.push(places.map(|(term, _)| (term, scale)));
        }
        Product::new(texts, terms)
    }
}
