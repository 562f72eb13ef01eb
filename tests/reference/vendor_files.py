"""Writes the same four bars as pandas, polars, DuckDB and openpyxl save them, into vendor_files/."""

import datetime as dt
import shutil
from pathlib import Path

import duckdb
import openpyxl
import pandas as pd
import polars as pl

OUT = Path(__file__).with_suffix("")
DAYS = [dt.datetime(2024, 1, 30), dt.datetime(2024, 1, 31)]
BARS = pd.DataFrame(
    {
        "Symbol": ["0005", "0005", "0700", "0700"],
        "Date": DAYS * 2,
        "Open": [61.5, 61.25, 280.0, 273.5],
        "High": [62.0, 61.75, 281.0, 275.0],
        "Low": [61.0, 60.5, 272.0, 269.0],
        "Close": [61.125, 61.5, 273.75, 270.625],
        "Volume": [1000, 2000, 3000, 4000],
    }
)


def with_pandas() -> None:
    """Indexes, categories, zones, narrow types and partitions."""
    zoned = BARS.assign(Date=BARS.Date.dt.as_unit("ns").dt.tz_localize("Asia/Hong_Kong"))
    zoned.set_index(["Symbol", "Date"]).to_parquet(OUT / "pandas-index.parquet", compression="gzip")
    narrow = BARS.astype({"Symbol": "category", "Close": "float32", "Volume": "uint32"})
    narrow.set_index("Date").rename_axis(None).to_parquet(OUT / "pandas-unnamed.parquet", compression="brotli")
    BARS.to_parquet(OUT / "pandas-int96.parquet", use_deprecated_int96_timestamps=True, compression=None)
    BARS.to_parquet(OUT / "pandas-parts.parquet", partition_cols=["Symbol"], basename_template="part-{i}.parquet")
    wide = BARS.pivot(index="Date", columns="Symbol").rename_axis(["Price", "Ticker"], axis="columns")
    wide.to_parquet(OUT / "wide.parquet")
    wide.to_excel(OUT / "wide.xlsx")


def with_polars() -> None:
    """Large and dictionary strings, dates and milliseconds."""
    table = pl.from_pandas(BARS).rename(str.upper)
    table.cast({"DATE": pl.Date}).write_parquet(OUT / "polars.parquet")
    coded = table.cast({"SYMBOL": pl.Categorical, "DATE": pl.Datetime("ms")})
    coded.write_parquet(OUT / "polars-categories.parquet", compression="lz4")
    table.write_parquet(OUT / "polars-parts.parquet", partition_by="SYMBOL")


def with_duckdb() -> None:
    """Decimals, and partitions by two columns that the files then lack."""
    columns = "Symbol, Date::DATE AS Date, Open, High, Low, Close::DECIMAL(12, 3) AS Close, Volume"
    duckdb.register("bars", BARS)
    for name, options in [("duckdb", ""), ("duckdb-parts", ", PARTITION_BY (Symbol, Date)")]:
        duckdb.sql(f"COPY (SELECT {columns} FROM bars) TO '{OUT / name}.parquet' (FORMAT parquet{options})")


def with_openpyxl() -> None:
    """A sheet of notes, then a sheet for each stock with a title, an offset table and a total."""
    book = openpyxl.Workbook()
    book.worksheets[0].append(["Exported for a test"])
    for symbol, bars in BARS.groupby("Symbol"):
        sheet = book.create_sheet(str(symbol))
        rows = bars.drop(columns="Symbol")
        for row in [["Daily prices"], [], list(rows.columns), *rows.to_numpy().tolist(), ["Total", None, None, 1]]:
            sheet.append([None, *row])
    book.save(OUT / "sheets.xlsx")


if __name__ == "__main__":
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir()
    with_pandas()
    with_polars()
    with_duckdb()
    with_openpyxl()
