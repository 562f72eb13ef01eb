//! Every stock's headlines as numbered words. It is a table, so all trials share the one that the evaluator holds.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, Int64Array, ListArray, RecordBatch, StringArray};
use arrow::buffer::{OffsetBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, UInt32Type};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::WORDS;
use crate::error::Result;
use crate::market::PUBLISHED;
use crate::registry::Named;
use crate::table::column::{self, ALWAYS, Type};
use crate::table::{Context, Evaluator, KNOWN_AT, Note, Operation, Plan, SYMBOL, series};

const TIMES: &str = "times";

/// The headlines of a segmented table, by stock and then in the order in which they became known.
///
/// Words are numbered over all dates, so their numbers must not reach a model: a [`Vocabulary`](super::Vocabulary)
/// stands between.
pub struct Corpus {
    stocks: HashMap<String, Range<usize>>,
    known_at: ScalarBuffer<i64>,
    published: ScalarBuffer<i64>,
    starts: OffsetBuffer<i32>,
    numbers: ScalarBuffer<u32>,
    spellings: StringArray,
    /// The notes of the table.
    pub notes: Vec<Arc<Note>>,
}

impl Corpus {
    /// Fails unless `news` has symbols and [`WORDS`].
    pub fn check(news: &Plan) -> Result<()> {
        NumberWords {}.schema(&[news.schema()]).map(drop)
    }

    /// A view of the corpus of `news`, which `evaluator` computes once. Fails as [`Self::check`] or the table does.
    pub fn of(news: &Plan, evaluator: &Evaluator) -> Result<Self> {
        let computed = evaluator.evaluate(&Plan::of(NumberWords {}, &[news])?)?;
        let list = |name| column::array(&computed.table, name).map(|array| array.as_list::<i32>());
        let (times, headlines) = (list(TIMES)?, list(WORDS)?.values().as_list::<i32>());
        let words = headlines.values().as_dictionary::<UInt32Type>();
        let symbols = column::texts(&computed.table, SYMBOL)?.iter().flatten().map(str::to_owned);
        Ok(Self {
            stocks: symbols.zip(times.offsets().windows(2).map(|ends| ends[0] as usize..ends[1] as usize)).collect(),
            known_at: times.values().as_primitive::<Int64Type>().values().clone(),
            published: list(PUBLISHED)?.values().as_primitive::<Int64Type>().values().clone(),
            starts: headlines.offsets().clone(),
            numbers: words.keys().values().clone(),
            spellings: words.values().as_string().clone(),
            notes: computed.notes,
        })
    }

    /// The headlines of a stock; none if it has no news.
    pub fn stock(&self, symbol: &str) -> Range<usize> {
        self.stocks.get(symbol).cloned().unwrap_or_default()
    }

    /// Those of one stock's `headlines` that became known after `after`, and at or before `until`.
    pub fn between(&self, headlines: Range<usize>, after: i64, until: i64) -> Range<usize> {
        let count = |limit: i64| self.known_at[headlines.clone()].partition_point(|&known| known <= limit);
        headlines.start + count(after)..headlines.start + count(until)
    }

    /// How many headlines there are.
    pub fn headlines(&self) -> usize {
        self.known_at.len()
    }

    /// When a headline was published; when it became known, if its table does not say.
    pub fn published(&self, headline: usize) -> i64 {
        self.published[headline]
    }

    /// The numbers of a headline's words; at least one.
    pub fn words(&self, headline: usize) -> &[u32] {
        &self.numbers[self.starts[headline] as usize..self.starts[headline + 1] as usize]
    }

    /// Each distinct word, by its number.
    pub fn spellings(&self) -> &StringArray {
        &self.spellings
    }
}

/// One row for each stock, with lists of when its headlines were known and published, and one of their words.
#[derive(Serialize, Deserialize)]
struct NumberWords {}

impl Named for NumberWords {
    const NAME: &'static str = "number_words";
}

impl Operation for NumberWords {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        column::require(inputs[0], SYMBOL, Type::Text)?;
        column::require(inputs[0], WORDS, Type::Text)
            .map_err(|error| error.hint("call clean_text().segment() on the news first"))?;
        let word = DataType::Dictionary(Box::new(DataType::UInt32), Box::new(DataType::Utf8));
        let list = |item| DataType::new_list(item, false);
        Ok(Schema::new(vec![
            Type::Text.field(SYMBOL),
            Type::Instant.field(KNOWN_AT),
            Field::new(TIMES, list(DataType::Int64), false),
            Field::new(PUBLISHED, list(DataType::Int64), false),
            Field::new(WORDS, list(list(word)), false),
        ]))
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let news = &inputs[0];
        let (symbols, texts, known_at) =
            (column::texts(news, SYMBOL)?, column::texts(news, WORDS)?, column::known_at(news)?);
        let words = |row: usize| texts.value(row).split_ascii_whitespace();
        let usable = |row: usize| {
            symbols.is_valid(row) && known_at[row] != ALWAYS && texts.is_valid(row) && words(row).next().is_some()
        };
        let mut stocks = series::groups(news, &[SYMBOL])?;
        for rows in &mut stocks {
            rows.retain(|&row| usable(row as usize));
            rows.sort_by_key(|&row| known_at[row as usize]);
        }
        stocks.retain(|rows| !rows.is_empty());
        let rows = stocks.concat();
        context.count("headlines", "dropped: no symbol, no time or no words", news.num_rows() - rows.len());

        let (mut number_of, mut spellings) = (HashMap::default(), Vec::new());
        let (mut numbers, mut lengths) = (Vec::new(), Vec::with_capacity(rows.len()));
        for &row in &rows {
            let before = numbers.len();
            numbers.extend(words(row as usize).map(|word| {
                *number_of.entry(word).or_insert_with(|| {
                    spellings.push(word);
                    spellings.len() as u32 - 1
                })
            }));
            lengths.push(numbers.len() - before);
        }
        let words = DictionaryArray::<UInt32Type>::try_new(numbers.into(), column::from_texts(spellings))?;
        let stamps = column::instants(news, PUBLISHED).unwrap_or_else(|_| known_at.clone());
        let published = rows.iter().map(|&row| row as usize).map(|row| match stamps[row] {
            ALWAYS => known_at[row],
            stamp => stamp,
        });
        let by_stock = |items| lists(items, stocks.iter().map(Vec::len));
        Ok(vec![
            column::from_texts(stocks.iter().map(|rows| symbols.value(rows[0] as usize))),
            column::from_instants(stocks.iter().map(|rows| series::latest(&known_at, rows))),
            by_stock(Arc::new(Int64Array::from(series::pick(&known_at, &rows))))?,
            by_stock(Arc::new(Int64Array::from_iter_values(published)))?,
            by_stock(lists(Arc::new(words), lengths)?)?,
        ])
    }
}

fn lists(items: ArrayRef, lengths: impl IntoIterator<Item = usize>) -> Result<ArrayRef> {
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), false));
    Ok(Arc::new(ListArray::try_new(field, OffsetBuffer::from_lengths(lengths), items, None)?))
}
