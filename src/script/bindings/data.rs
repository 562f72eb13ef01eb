//! Parameters, datasets and the user's files.

use rhai::{Array, Dynamic};
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::features::indicators;
use crate::market::{Dataset, Known, Simulation, TABLES};
use crate::models::hub::Pretrained;
use crate::script::call::{Binder, Call, Held, to_array, to_dynamic, to_value};
use crate::table::column::one_or_many;
use crate::table::{Value, lock};
use crate::text::read_vectors;

impl Held for Dataset {
    const NAME: &'static str = "dataset";
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Read {
    path: String,
    #[serde(default)]
    known: Known,
    dated_by: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AcceptSignal {
    #[serde(deserialize_with = "one_or_many")]
    columns: Vec<String>,
}

pub(super) fn bind(binder: &mut Binder<'_>) {
    binder.topic = "Data";
    binder.function(
        "param",
        r#"
        (name, default = (), choices = ())
        The value of `--set name=...`, in the type of `default`, which can be an array. With no default it is text, or
        `()` if not set. A value outside the array `choices` is an error.
        > prices.head(param("rows", 5))"#,
        param,
    );
    binder.function(
        "dataset",
        "
        (effect = 0.5, seed = 0, symbols = 6, days = 750, headlines = 2, relevant = 1, decay = 0, same_day = 0)
        The dataset of `--data`, or else a simulated market with the options of `simulate`.
        > dataset(#{ symbols: 3 }).prices",
        |call| call.session.dataset(&call.options()?),
    );
    binder.function(
        "simulate",
        "
        (effect = 0.5, seed = 0, symbols = 6, days = 750, headlines = 2, relevant = 1, decay = 0, same_day = 0)
        A simulated New York market, whatever `--data` says, with prices, labelled headlines, earnings and filings.
        - `effect`: the correlation between the tone of the news up to a close and the stock's own move after the next
          open; at 0 nothing is predictable
        - `symbols`, `days`: how many stocks, and trading days from 2018-01-02
        - `headlines`: the mean number for a stock and day
        - `relevant`: the share of them that moves the price
        - `decay`: the share of a headline's effect that is left a day later
        - `same_day`: the correlation of news during a session with that day's move, which comes too late to trade on
        > simulate(#{ effect: 0.0, days: 100 }).prices",
        |call| Dataset::simulated(&call.options()?),
    );
    binder.function(
        "indicator_names",
        "
        # Indicators and events
        The name of one column of each of the 43 indicators.
        > prices.indicators().select(indicator_names())",
        |_| Ok(to_array(indicators::ETI)),
    );
    for table in TABLES {
        let session = binder.session.clone();
        let doc = format!("The dataset's {table}.parquet as a table, with when each row became known.\n> data.{table}");
        binder.property(table, &doc, move |data: Dataset| {
            session.has_table(&data, table);
            session.loaded(data.table(table)?, table == "prices")
        });
    }
    binder.property(
        "simulated",
        r#"
        Whether the data is made up.
        > if data.simulated { print("These prices are not real."); }"#,
        |data: Dataset| Ok(data.is_simulated()),
    );
    binder.property(
        "market",
        "
        The name of its market.
        > print(data.market)",
        |data: Dataset| Ok(data.market().name().to_owned()),
    );
    binder.method(
        "has",
        r#"
        (name)
        Whether the dataset has this table.
        > if data.has("news") { data.news }"#,
        |data: Dataset, call| match call.text("a table's name")? {
            name if TABLES.contains(&name.as_str()) => Ok(call.session.has_table(&data, &name)),
            name => Err(Error::unknown("table", &name, TABLES)),
        },
    );
    binder.engine.register_type_with_name::<Pretrained>("pretrained model");
    binder.function(
        "pretrained",
        r#"
        # Text
        (name)
        A pretrained encoder: a Hugging Face name such as `"ProsusAI/finbert"`, which is downloaded once, or a folder
        that the user gave with `--set`.
        > news.head(5).classify(pretrained(param("model")))"#,
        |call| call.session.pretrained(&call.text("a model's name or folder")?),
    );
    binder.function(
        "read",
        r#"
        (path, known = "end_of_day", dated_by = ())
        A Parquet file whose path the user gave with `--set`. Its rows are known by the first of the columns
        `known_at`, `published`, `filed` and `date` that it has. It is refused if another column may be its true time.
        - `known`: when in its day a row is known: `"end_of_day"`, `"close"` or `"by_timing"`; or `"always"` for a
          static file
        - `dated_by`: the column that dates the rows
        > prices.join_known(read(param("rates")))"#,
        |call| {
            let (Read { path, known, dated_by }, session) = (call.options()?, call.session);
            session.read_file(&path, |role, path| {
                let table = session.dataset(&Simulation::default())?.extra_table(role, path, known, dated_by)?;
                let contents = table.sources()[role].contents;
                Ok((session.loaded(table, false)?, Some(contents)))
            })
        },
    );
    binder.function(
        "accept_signal",
        r#"
        (columns)
        Says that the strong signal in one column, or an array of them, is real, so that later studies and backtests do
        not report it as suspect. `"news_*"` stands for all that start so, and `"predicted"` for a model's forecasts.
        > accept_signal("news_*"); prices"#,
        |call| {
            let AcceptSignal { columns } = call.options()?;
            lock(&call.session.trace).accepted_columns.extend(columns);
            Ok(())
        },
    );
    binder.function(
        "word_vectors",
        r#"
        # Text
        (path)
        A word2vec, fastText or GloVe text file whose path the user gave with `--set`, for `headlines`.
        > prices.headlines(news.segment(), word_vectors(param("vectors")))"#,
        |call| {
            let path = call.text("the path of a word2vec text file")?;
            call.session.read_file(&path, |role, path| Ok((read_vectors(role, path)?, None)))
        },
    );
}

/// `param(name)`, `param(name, default)` or `param(name, default, choices)`.
fn param(call: &mut Call<'_>) -> Result<Dynamic> {
    let (name, settings) = (call.text("a name")?, &call.session.settings);
    if let Some(default) = call.optional::<Array>() {
        let known: Vec<Value> = default.iter().filter_map(to_value).collect();
        return Ok(settings.list(&name, &known)?.map_or(default, to_array).into());
    }
    let default = if call.is_done() {
        Value::Missing
    } else {
        call.value("a number, text, true, false or an array as the default")?
    };
    let value = settings.value(&name, &default)?.unwrap_or(default);
    if !call.is_done() {
        let choices = call.values("an array of choices")?;
        if !choices.contains(&value) {
            return Err(Error::unknown(&name, &value.to_string(), choices.iter().map(Value::to_string)));
        }
    }
    Ok(to_dynamic(value))
}
