//! Ranks terms by how unevenly two classes of texts use them.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// A term with its table of texts by class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RankedTerm {
    /// The word or phrase.
    pub term: String,
    /// How many positive texts hold it.
    pub positive: usize,
    /// How many negative texts hold it.
    pub negative: usize,
    /// Pearson's chi-square, without a correction for continuity.
    pub chi_square: f64,
    /// Whether a larger share of the positive texts holds it than of the negative ones.
    pub leans_positive: bool,
}

/// The `most` terms with the largest (AD − BC)² / ((A + B)(C + D)), where A positive and B negative texts hold the term
/// and C and D do not. That is the order of chi-square, whose other factors are the same for every term.
///
/// Ties go by spelling. Left out are terms that fewer than `min_count` texts hold, and those that both classes use alike.
pub fn rank_terms<'a>(
    texts: impl IntoIterator<Item = (&'a [&'a str], bool)>,
    most: usize,
    min_count: usize,
) -> Vec<RankedTerm> {
    // With each term's counts goes the last text that added to them, so that a text counts once.
    let mut counts: HashMap<&str, ([usize; 2], Option<usize>)> = HashMap::default();
    let mut sizes = [0_usize; 2];
    for (number, (terms, positive)) in texts.into_iter().enumerate() {
        sizes[usize::from(positive)] += 1;
        for term in terms {
            let (holders, last) = counts.entry(term).or_default();
            holders[usize::from(positive)] += usize::from(last.replace(number) != Some(number));
        }
    }
    let [negatives, positives] = sizes.map(|size| size as f64);
    let scored = counts.into_iter().filter(|(_, ([b, a], _))| a + b >= min_count).filter_map(|(term, (holders, _))| {
        let [b, a] = holders.map(|count| count as f64);
        let (c, d) = (positives - a, negatives - b);
        let lean = a * d - b * c;
        (lean != 0.0).then(|| (lean * lean / ((a + b) * (c + d)), term, holders, lean > 0.0))
    });
    let mut scored: Vec<_> = scored.collect();
    scored.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    let ranked = scored.into_iter().take(most).map(|(score, term, [negative, positive], leans_positive)| RankedTerm {
        term: term.to_owned(),
        positive,
        negative,
        chi_square: score * (positives + negatives) / (positives * negatives),
        leans_positive,
    });
    ranked.collect()
}
