//! `ablate import`.

use std::path::PathBuf;

use ablate::ingest::{DateOrder, DecimalMark, Import, Kind};
use ablate::market::Market;
use ablate::{Event, Result};
use clap::Args;

use super::{Ending, Screen};

#[derive(Args)]
pub struct ImportArguments {
    /// prices, news, earnings, fundamentals or symbols
    #[arg(value_name = "TABLE")]
    kind: Kind,
    /// CSV, TSV, Excel, JSON Lines or Parquet files, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The dataset folder, which is made if need be
    #[arg(long, value_name = "DIR")]
    into: PathBuf,
    /// The exchange of a new dataset, such as XNYS
    #[arg(long, value_name = "MIC")]
    market: Option<Market>,
    /// The symbol of every row [default: from a column, the header or the file's name]
    #[arg(long, value_name = "S")]
    symbol: Option<String>,
    /// Say which column is which, as in date=Datum
    #[arg(long = "column", value_name = "COLUMN=NAME", value_parser = pair)]
    columns: Vec<(String, String)>,
    /// Name the columns of files with no header, as in date,open,high,low,close,volume
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    header: Option<Vec<String>>,
    /// How to read 01/02/24: dmy, mdy or ymd
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// The decimal mark: point or comma
    #[arg(long, value_name = "MARK")]
    decimal: Option<DecimalMark>,
    /// The zone of times that name none, such as UTC or America/New_York
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    time_zone: Option<String>,
    /// Read only this sheet of each workbook
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// Take values as they are: the last of rows that disagree wins, and no price is rescaled or refused
    #[arg(long)]
    replace: bool,
}

fn pair(text: &str) -> Result<(String, String), String> {
    let (column, name) = text.split_once('=').ok_or("expected COLUMN=NAME, as in date=Datum")?;
    Ok((column.trim().to_lowercase(), name.to_owned()))
}

pub(super) fn import(arguments: ImportArguments, screen: &Screen) -> Result<Ending> {
    let ImportArguments {
        kind,
        paths,
        into,
        market,
        symbol,
        columns,
        header,
        date_order,
        decimal,
        time_zone,
        sheet,
        replace,
    } = arguments;
    let import =
        Import { kind, paths, market, symbol, columns, header, date_order, decimal, time_zone, sheet, replace };
    screen.show(Event::Print(&import.run(into)?.to_string()));
    Ok(Ending::Done)
}
