//! Headlines as text: cleaning, translation, words and their vectors.

mod chi_square;
mod clean;
mod corpus;
mod ops;
mod phrases;
mod relevance;
mod segment;
mod translate;
mod vectors;
mod vocabulary;

pub use chi_square::{RankedTerm, rank_terms};
pub use clean::clean;
pub(crate) use clean::without_markup;
pub use corpus::Corpus;
pub(crate) use ops::require_text;
pub use ops::{CleanText, Deduplicate, TEXT, Translate, register};
pub use phrases::{Phrases, is_phrase};
pub use relevance::Relevant;
pub use segment::{Segment, WORDS, segment};
pub use translate::{Translation, translate};
pub use vectors::{read_vectors, vector_width, vectors_of};
pub use vocabulary::Vocabulary;
