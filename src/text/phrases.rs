//! Phrases of two neighbouring words.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};

use super::Segment;
use super::segment::{JIEBA, bare, is_alphanumeric, is_han, with_words};
use crate::error::Result;
use crate::registry::Named;
use crate::table::{Context, Operation};

/// A no-break space: no word holds one, a phrase with it reads naturally, and a corpus does not split at it.
const JOINER: &str = "\u{a0}";

/// Whether one of the terms that [`Phrases`] wrote is a phrase.
pub fn is_phrase(term: &str) -> bool {
    term.contains(JOINER)
}

/// [`Segment`], with each text's phrases after its words.
///
/// In a text with Chinese characters, a phrase is a verb next to a noun, in either order, by jieba's tags. Other texts
/// have no tagger, so any two neighbouring words are one. No phrase reaches across punctuation.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Phrases {}

impl Named for Phrases {
    const NAME: &'static str = "phrases";
    const DOC: &'static str = "
        # Text
        As `segment`, with each text's phrases after its words. In Chinese a phrase is a verb next to a noun, and
        elsewhere any two neighbouring words.
        > news.phrases()";
}

impl Operation for Phrases {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        Segment {}.schema(inputs)
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        with_words(&inputs[0], context, write_terms)
    }
}

fn write_terms(text: &str, terms: &mut String) {
    // Each token with the first letter of its tag, which is its part of speech: `vn` is a kind of verb.
    let mut tokens: Vec<(&str, Option<u8>)> = Vec::new();
    for piece in text.split_whitespace() {
        if piece.contains(is_han) {
            tokens.extend(JIEBA.tag(piece, true).iter().map(|token| (token.word, token.tag.bytes().next())));
        } else {
            tokens.push((piece, None));
        }
    }
    tokens.iter().filter_map(|token| bare(token.0)).for_each(|word| terms.extend([word, " "]));
    let is_tagged = tokens.iter().any(|token| token.1.is_some());
    for (&(first, first_part), &(second, second_part)) in tokens.iter().zip(tokens.iter().skip(1)) {
        let parts_fit = !is_tagged || matches!(first_part.zip(second_part), Some((b'v', b'n') | (b'n', b'v')));
        let touch = first.ends_with(is_alphanumeric) && second.starts_with(is_alphanumeric);
        if parts_fit
            && touch
            && let Some((first, second)) = bare(first).zip(bare(second))
        {
            terms.extend([first, JOINER, second, " "]);
        }
    }
}
