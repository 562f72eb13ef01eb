//! The operations that prepare a table's text.

use arrow::array::{Array, ArrayRef, RecordBatch, StringBuilder};
use arrow::datatypes::Schema;
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::{Phrases, Relevant, Segment, Translation, clean, translate};
use crate::error::{Error, Result};
use crate::market::{TITLE, market_of};
use crate::registry::{Named, Registry};
use crate::table::column::{self, ALWAYS, Type, one_or_many};
use crate::table::ops::{keep, refuse_known_at};
use crate::table::{Context, Operation, SYMBOL};

/// The column that text models read unless told otherwise.
pub const TEXT: &str = "text";
/// The variable that holds the translation service's key, which stays out of plans and reports that way.
const KEY_VARIABLE: &str = "LIBRETRANSLATE_API_KEY";

/// Arrow counts the bytes of a text column in 32 bits.
const MAX_COLUMN_BYTES: usize = i32::MAX as usize;

/// Adds this module's operations to `operations`.
pub fn register(operations: &mut Registry<dyn Operation>) {
    operations.register::<CleanText>(|operation| operation);
    operations.register::<Deduplicate>(|operation| operation);
    operations.register::<Phrases>(|operation| operation);
    operations.register::<Relevant>(|operation| operation);
    operations.register::<Segment>(|operation| operation);
    operations.register::<Translate>(|operation| operation);
}

/// Sets [`TEXT`] to the [`clean`] form of some columns, joined. Rows of which nothing is left are dropped.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CleanText {
    /// By default `text` if the table has it, else `title`.
    #[serde(default, deserialize_with = "one_or_many")]
    pub columns: Vec<String>,
}

impl Named for CleanText {
    const NAME: &'static str = "clean_text";
    const DOC: &'static str = r#"
        # Text
        (columns = [])
        Sets `text` to the cleaned form of the given columns, joined: by default `text` if there is one, else `title`.
        Rows with nothing left are dropped.
        > data.news.clean_text("title")"#;
}

impl CleanText {
    fn sources(&self, schema: &Schema) -> Vec<&str> {
        match self.columns.is_empty() {
            true => vec![if column::has(schema, TITLE) && !column::has(schema, TEXT) { TITLE } else { TEXT }],
            false => self.columns.iter().map(String::as_str).collect(),
        }
    }
}

impl Operation for CleanText {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        self.sources(inputs[0]).iter().try_for_each(|name| column::require(inputs[0], name, Type::Text))?;
        Ok(column::with_fields(inputs[0], [Type::Text.field(TEXT)]))
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let table = &inputs[0];
        let sources = self.sources(table.schema_ref()).into_iter().map(|name| column::texts(table, name));
        let sources = sources.collect::<Result<Vec<_>>>()?;
        let bytes: usize =
            sources.iter().map(|source| source.iter().flatten().map(|text| text.len() + 1).sum::<usize>()).sum();
        let mut cleaned = StringBuilder::with_capacity(table.num_rows(), bytes.min(MAX_COLUMN_BYTES));
        for row in 0..table.num_rows() {
            context.check_cancelled()?;
            let parts = sources.iter().filter(|source| source.is_valid(row)).map(|source| clean(source.value(row)));
            let text =
                parts.filter(|part| !part.is_empty()).reduce(|text, part| format!("{text} {part}")).unwrap_or_default();
            if cleaned.values_slice().len() + text.len() > MAX_COLUMN_BYTES {
                return Err(Error::input("a column can hold at most 2 GiB of text").hint("clean fewer columns or rows"));
            }
            cleaned.append_value(text);
        }
        let cleaned = cleaned.finish();
        let has_text = || cleaned.iter().map(|text| text != Some(""));
        context.count(Self::NAME, "dropped: no text is left after cleaning", has_text().filter(|has| !has).count());
        let columns = column::with_arrays(table, [(TEXT, std::sync::Arc::new(cleaned.clone()) as ArrayRef)]);
        keep(&RecordBatch::try_new(context.schema().clone(), columns)?, has_text())
    }
}

/// Of the rows with the same symbol and [`TEXT`] that became known on one local day, keeps the first known.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deduplicate {}

impl Named for Deduplicate {
    const NAME: &'static str = "deduplicate";
    const DOC: &'static str = "
        # Text
        Of the rows with the same symbol, local day and `text`, keeps the first known.
        > news.deduplicate()";
}

impl Operation for Deduplicate {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        require_text(inputs[0], TEXT)?;
        market_of(inputs[0])?;
        Ok(inputs[0].clone())
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let table = &inputs[0];
        let (market, known_at, texts) =
            (market_of(table.schema_ref())?, column::known_at(table)?, column::texts(table, TEXT)?);
        let symbols = column::texts(table, SYMBOL).ok();
        let mut rows: Vec<usize> = (0..table.num_rows()).collect();
        rows.sort_by_key(|&row| known_at[row]);
        let (mut seen, mut wanted) = (HashSet::default(), vec![false; rows.len()]);
        for row in rows {
            let day = (known_at[row] != ALWAYS).then(|| market.local_date(known_at[row]));
            wanted[row] = seen.insert((symbols.map(|symbols| symbols.value(row)), day, texts.value(row)));
        }
        context.count(Self::NAME, "dropped: same symbol, day and text as an earlier row", wanted.len() - seen.len());
        keep(table, wanted.into_iter())
    }
}

/// Adds the translation of [`TEXT`] by a LibreTranslate service.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Translate {
    /// The service's address.
    pub url: String,
    /// The texts' language code; by default the service detects it.
    pub source: Option<String>,
    /// The language code to translate to; `en` by default.
    pub target: Option<String>,
    /// The most texts in one request.
    pub batch: Option<usize>,
    /// The new column; `translation` by default.
    pub into: Option<String>,
}

impl Named for Translate {
    const NAME: &'static str = "translate";
    const DOC: &'static str = r#"
        # Text
        (url, source = "auto", target = "en", batch = 32, into = "translation")
        Adds the translation of `text` by a LibreTranslate service, whose address the user has to give with `--set`.
        - `source`, `target`: language codes
        - `batch`: the most texts in a request
        - `into`: the new column
        > news.head(5).translate(param("url"), "id")"#;
}

impl Translate {
    fn request(&self) -> Translation {
        let Translation { url, source, target, batch } = Translation::new(&self.url);
        let (source, target) = (self.source.clone().unwrap_or(source), self.target.clone().unwrap_or(target));
        Translation { url, source, target, batch: self.batch.unwrap_or(batch) }
    }

    fn column(&self) -> &str {
        self.into.as_deref().unwrap_or("translation")
    }
}

impl Operation for Translate {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        if self.url.contains('@') {
            return Err(Error::script(
                "the translation address holds a password, which reports and saved models would show",
            )
            .hint(format!("give a key in {KEY_VARIABLE} instead")));
        }
        self.request().check()?;
        refuse_known_at(self.column())?;
        require_text(inputs[0], TEXT)?;
        Ok(column::with_fields(inputs[0], [Type::Text.field(self.column())]))
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let texts: Vec<&str> = column::texts(&inputs[0], TEXT)?.iter().map(Option::unwrap_or_default).collect();
        let (key, progress) = (std::env::var(KEY_VARIABLE).ok(), context.progress("Translating".to_owned()));
        let translated = translate(&texts, &self.request(), key.as_deref(), context.store(), &progress)?;
        Ok(column::with_arrays(&inputs[0], [(self.column(), column::from_texts(translated))]))
    }

    fn address(&self) -> Option<&str> {
        Some(&self.url)
    }
}

/// Fails unless the table has the text column `name`, and says how to get the usual one.
pub(crate) fn require_text(schema: &Schema, name: &str) -> Result<()> {
    let checked = column::require(schema, name, Type::Text);
    if name == TEXT { checked.map_err(|error| error.hint("call clean_text() first")) } else { checked }
}
