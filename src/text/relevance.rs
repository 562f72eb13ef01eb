//! Keeps the texts that name their company.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Schema};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::segment::{bare, is_han};
use super::{TEXT, clean, require_text};
use crate::error::{Error, Result};
use crate::registry::Named;
use crate::table::column::{self, ALWAYS, Type};
use crate::table::ops::keep;
use crate::table::{Context, KNOWN_AT, Operation, SYMBOL};

const NAME: &str = "name";
const ALIASES: &str = "aliases";

/// Drops the rows whose [`TEXT`] names their company too seldom. The second table gives each symbol's `name`, and perhaps
/// `aliases`: a list, or one text with `;` or `|` between them. The rows of a symbol that has neither are kept.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Relevant {
    /// How often the name and the aliases must occur in all; 1.
    #[serde(default = "once")]
    pub mentions: usize,
}

fn once() -> usize {
    1
}

impl Named for Relevant {
    const NAME: &'static str = "relevant";
    const DOC: &'static str = "
        # Text
        (symbols, mentions = 1)
        Drops the rows whose `text` holds their company's name and aliases fewer than `mentions` times in all. The
        table `symbols` gives `name` and perhaps `aliases`.
        > news.relevant(data.symbols)";
}

impl Operation for Relevant {
    fn arity(&self) -> usize {
        2
    }

    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        require_text(inputs[0], TEXT)?;
        inputs.iter().try_for_each(|schema| column::require(schema, SYMBOL, Type::Text))?;
        column::position(inputs[1], NAME).map_err(|error| error.hint("the second table is data.symbols"))?;
        Ok(inputs[0].clone())
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let (news, companies) = (&inputs[0], companies(&inputs[1])?);
        let (mut known_at, mut wanted, mut nameless) = (column::known_at(news)?, Vec::new(), 0);
        for ((symbol, text), known) in
            column::texts(news, SYMBOL)?.iter().zip(column::texts(news, TEXT)?).zip(&mut known_at)
        {
            let company = symbol.and_then(|symbol| companies.get(symbol));
            nameless += usize::from(company.is_none());
            *known = company.map_or(*known, |company| company.known_at.max(*known));
            wanted.push(company.is_none_or(|company| company.mentions(text.unwrap_or_default()) >= self.mentions));
        }
        let reason = format!("dropped: names its company fewer than {} time(s)", self.mentions);
        context.count(Self::NAME, &reason, wanted.iter().filter(|&&wanted| !wanted).count());
        context.count(Self::NAME, "kept unread: the symbol has no name or alias", nameless);
        let columns = column::with_arrays(news, [(KNOWN_AT, column::from_instants(known_at))]);
        keep(&RecordBatch::try_new(news.schema(), columns)?, wanted.into_iter())
    }
}

struct Company {
    /// Cleaned as texts are.
    keywords: Vec<String>,
    known_at: i64,
}

impl Company {
    /// Overlapping mentions are one, so that "alibaba group" is not "alibaba" besides.
    fn mentions(&self, text: &str) -> usize {
        let places = self.keywords.iter().flat_map(|keyword| text.match_indices(keyword.as_str()));
        let mut spans: Vec<(usize, usize)> = places.map(|(start, found)| (start, start + found.len())).collect();
        spans.retain(|&(start, end)| !splits_a_word(text, start) && !splits_a_word(text, end));
        spans.sort_unstable();
        let mut reached = 0;
        let is_new = |&(start, end): &(usize, usize)| {
            let earlier = reached;
            reached = end.max(earlier);
            start >= earlier
        };
        spans.into_iter().filter(is_new).count()
    }
}

/// Chinese has no spaces, so a name may start or end anywhere in it.
fn splits_a_word(text: &str, at: usize) -> bool {
    let is_letter = |c: char| c.is_alphanumeric() && !is_han(c);
    text[..at].ends_with(is_letter) && text[at..].starts_with(is_letter)
}

/// The symbols that have a keyword.
fn companies(table: &RecordBatch) -> Result<HashMap<&str, Company>> {
    let lists = |name: &str| {
        let list = DataType::new_list(DataType::Utf8, true);
        let cast = table.column_by_name(name).map(|array| cast(array, &list)).transpose();
        cast.map_err(|cause| Error::input(format!("column `{name}` must hold text, or lists of text: {cause}")))
    };
    let (sources, known_at) = ([lists(NAME)?, lists(ALIASES)?], column::known_at(table)?);
    let mut companies: HashMap<&str, Company> = HashMap::default();
    for (row, symbol) in column::texts(table, SYMBOL)?.iter().enumerate() {
        let Some(symbol) = symbol else { continue };
        let company = companies.entry(symbol).or_insert(Company { keywords: Vec::new(), known_at: ALWAYS });
        company.known_at = company.known_at.max(known_at[row]);
        for list in sources.iter().flatten().filter(|list| list.is_valid(row)) {
            for text in list.as_list::<i32>().value(row).as_string::<i32>().iter().flatten() {
                company.keywords.extend(clean(text).split([';', '|']).filter_map(bare).map(str::to_owned));
            }
        }
    }
    companies.retain(|_, company| !company.keywords.is_empty());
    Ok(companies)
}
