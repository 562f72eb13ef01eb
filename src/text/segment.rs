//! Cuts text into words.

use std::sync::LazyLock;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray, StringBuilder};
use arrow::datatypes::Schema;
use jieba_rs::Jieba;
use serde::{Deserialize, Serialize};

use super::{TEXT, require_text};
use crate::cancel::Cancellation;
use crate::error::Result;
use crate::registry::Named;
use crate::table::column::{self, Type};
use crate::table::{Context, Operation};

/// The column that holds a text's words, with one space between them.
pub const WORDS: &str = "words";

pub(super) static JIEBA: LazyLock<Jieba> = LazyLock::new(Jieba::new);

/// Calls `take` with each word of `text`. Spaces separate words, and jieba cuts what holds Chinese characters.
/// Punctuation around a word is dropped.
///
/// ```
/// let mut words = Vec::new();
/// ablate::text::segment("at&t's profit: 央行宣布降准!", |word| words.push(word));
/// assert_eq!(words, ["at&t's", "profit", "央行", "宣布", "降准"]);
/// ```
pub fn segment<'a>(text: &'a str, mut take: impl FnMut(&'a str)) {
    let mut trim = |word: &'a str| bare(word).into_iter().for_each(&mut take);
    for piece in text.split_whitespace() {
        if piece.contains(is_han) {
            JIEBA.cut(piece, true).iter().for_each(|token| trim(token.word));
        } else {
            trim(piece);
        }
    }
}

pub(super) fn is_han(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

/// The common Chinese characters come first, since Unicode's tables are slow.
pub(super) fn is_alphanumeric(c: char) -> bool {
    matches!(c, '\u{4e00}'..='\u{9fff}') || c.is_alphanumeric()
}

/// A word without the punctuation around it, unless that is all there is.
pub(super) fn bare(word: &str) -> Option<&str> {
    Some(word.trim_matches(|c| !is_alphanumeric(c))).filter(|word| !word.is_empty())
}

/// Sets [`WORDS`] to the words that [`segment`] finds in [`TEXT`].
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Segment {}

impl Named for Segment {
    const NAME: &'static str = "segment";
    const DOC: &'static str = "
        # Text
        Adds `words`: the column `text` with one space between words, and Chinese cut by jieba.
        > news.segment()";
}

impl Operation for Segment {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        require_text(inputs[0], TEXT)?;
        Ok(column::with_fields(inputs[0], [Type::Text.field(WORDS)]))
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        with_words(&inputs[0], context, |text, words| segment(text, |word| words.extend([word, " "])))
    }
}

/// The table's arrays with [`WORDS`] set to what `write` appends for each [`TEXT`]: words, each followed by a space.
pub(super) fn with_words(table: &RecordBatch, context: &Context<'_>, write: Writer) -> Result<Vec<ArrayRef>> {
    const FEWEST_ROWS: usize = 10_000;
    let texts = column::texts(table, TEXT)?;
    let size = texts.len().div_ceil(context.jobs()).max(FEWEST_ROWS);
    let slices = (0..=texts.len()).step_by(size).map(|first| texts.slice(first, size.min(texts.len() - first)));
    let cancellation = &Cancellation::current();
    let parts: Result<Vec<StringArray>> = std::thread::scope(|scope| {
        let threads: Vec<_> = slices.map(|texts| scope.spawn(move || spaced(&texts, write, cancellation))).collect();
        threads.into_iter().map(|thread| thread.join().expect("segmenting cannot panic")).collect()
    });
    let words = arrow::compute::concat(&parts?.iter().map(|part| part as &dyn Array).collect::<Vec<_>>())?;
    Ok(column::with_arrays(table, [(WORDS, words)]))
}

type Writer = fn(&str, &mut String);

fn spaced(texts: &StringArray, write: Writer, cancellation: &Cancellation) -> Result<StringArray> {
    let (mut column, mut words) = (StringBuilder::new(), String::new());
    for text in texts {
        cancellation.check()?;
        words.clear();
        write(text.unwrap_or_default(), &mut words);
        column.append_value(words.trim_end());
    }
    Ok(column.finish())
}
