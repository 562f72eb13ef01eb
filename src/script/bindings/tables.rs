//! Tables: every registered operation, and the few functions that need rows.

use arrow::array::RecordBatch;
use rhai::Map;
use serde::Deserialize;
use serde_json::json;

use super::expressions::operand;
use crate::embed::Supplied;
use crate::error::{Error, Result};
use crate::market::LOADERS;
use crate::registry::{Arguments, Named};
use crate::report::{Markup, table_text};
use crate::script::Effort;
use crate::script::call::{Binder, Call, Held, to_array};
use crate::script::readings::Reader;
use crate::script::reference::Form;
use crate::table::ops::{Add, Group};
use crate::table::{Grid, Plan, Value, column, files};

impl Held for Plan {
    const NAME: &'static str = "table";
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Write {
    name: String,
    #[serde(default, deserialize_with = "column::one_or_many")]
    columns: Vec<String>,
}

const SHOWN_ROWS: usize = 10;

pub(super) fn bind(binder: &mut Binder<'_>) {
    binder.topic = "Tables";
    for (name, doc) in
        binder.session.operations.documented().filter(|(name, _)| !LOADERS.contains(name) && *name != Supplied::NAME)
    {
        binder.method(name, doc, move |table: Plan, call| {
            let inputs = std::iter::successors(Some(table), |_| call.optional()).collect();
            let operation = call.session.operations.build(name, arguments(name, call)?)?;
            operation.instance.address().into_iter().try_for_each(|address| call.session.permit_address(address))?;
            Plan::apply(operation, inputs, call.origin.clone())
        });
    }
    binder.method(
        "columns",
        "
        The names of the columns, without computing any row.
        > print(prices.columns())",
        |table: Plan, _| Ok(to_array(table.schema().fields().iter().map(|field| field.name().as_str()))),
    );
    binder.method(
        "has",
        r#"
        (column)
        Whether the table has this column.
        > if news.has("label") { news.select("label") }"#,
        |table: Plan, call| Ok(column::has(table.schema(), &call.text("a column's name")?)),
    );
    binder.method(
        "rows",
        "
        The number of rows. Like `values`, it carries no time of becoming known.
        > print(prices.rows())",
        |table: Plan, call| Ok(to_array(read_values(&table, Reader::RowCount, call)?).swap_remove(0)),
    );
    binder.method(
        "values",
        r#"
        (column)
        A column as an array. It carries no time of becoming known. A run reports it as suspect if it depends on the
        test period and reaches a trial.
        > print(prices.head(3).values("close"))"#,
        |table: Plan, call| Ok(to_array(read_values(&table, Reader::Values(call.text("a column's name")?), call)?)),
    );
    binder.method(
        "symbols",
        "
        The distinct symbols, sorted.
        > print(prices.symbols())",
        |table: Plan, call| Ok(to_array(read_values(&table, Reader::Symbols, call)?)),
    );
    binder.describe(
        "print",
        Form::Function,
        "
        (value)
        Shows any value: of a table, the first ten rows and the count.
        > print(prices);",
    );
    for name in ["to_string", "print", "to_debug", "debug"] {
        binder.hook(name, |table: Plan, call| {
            if matches!(call.session.effort, Effort::Check | Effort::Shard(_)) {
                return Ok("(a table, which a run shows)".to_owned());
            }
            let rows = rows(&table, call)?;
            let first = Grid::of(&rows.slice(0, SHOWN_ROWS.min(rows.num_rows())))?;
            Ok(format!("{}\n({} rows)", table_text(&first), rows.num_rows()))
        });
    }
    binder.method(
        "figures",
        r#"
        # Text
        What the last `learn` measured: each period's accuracy, that of the majority class so far, and the share
        selected.
        > news.learn("label").figures()"#,
        |table: Plan, call| call.session.evaluator.evaluate(&table)?.figures(),
    );
    binder.method(
        "write",
        r#"
        (name, columns = [])
        Saves the table under `--out` as a `.parquet`, `.csv`, `.md` or `.tex` file, and gives it back. With `columns`,
        the file has just those, in that order.
        > prices.write("closes.csv", ["date", "symbol", "close"])"#,
        |table: Plan, call| {
            let Write { name, columns } = call.options()?;
            let kept = columns.iter().map(|name| column::position(table.schema(), name)).collect::<Result<Vec<_>>>()?;
            let encode: fn(&RecordBatch) -> Result<Vec<u8>> =
                match name.rsplit_once('.').map(|(_, extension)| extension) {
                    Some("parquet") => files::to_parquet,
                    Some("csv") => |rows| files::to_csv(&Grid::of(rows)?),
                    Some("md") => |rows| Ok(Markup::Markdown.table(&Grid::of(rows)?).into_bytes()),
                    Some("tex") => |rows| Ok(Markup::Latex.table(&Grid::of(rows)?).into_bytes()),
                    _ => {
                        return Err(Error::script(format!(
                            "cannot write `{name}`: the name has to end in .parquet, .csv, .md or .tex"
                        )));
                    }
                };
            let chosen = |rows: RecordBatch| if kept.is_empty() { Ok(rows) } else { rows.project(&kept) };
            call.session.write(&name, || encode(&chosen(rows(&table, call)?)?)).map(|()| table)
        },
    );
}

/// For `add` and `group` a last map holds columns, not options.
fn arguments(name: &str, call: &mut Call<'_>) -> Result<Arguments> {
    let positional = match name {
        Add::NAME => vec![match call.optional::<Map>() {
            Some(columns) => call.json(&columns.into(), 0)?,
            None => json!({ call.text("a name and an expression, or a map of them")?: operand(call)? }),
        }],
        Group::NAME => {
            let (by, columns) = (call.any("the key columns")?, call.take::<Map>("a map of aggregates")?);
            vec![call.json(&by, 0)?, call.json(&columns.into(), 0)?]
        }
        _ => return call.arguments(),
    };
    Ok(Arguments { positional, ..Arguments::default() })
}

fn rows(table: &Plan, call: &Call<'_>) -> Result<RecordBatch> {
    Ok(call.session.evaluator.evaluate(table)?.table)
}

fn read_values(table: &Plan, reader: Reader, call: &Call<'_>) -> Result<Vec<Value>> {
    call.session.read_values(table, reader, call.origin.as_ref())
}
