"""Times pandas and polars on the files that `cargo bench --bench import -- FOLDER` leaves: CSV in, Parquet out.

They are told the layout, and neither check nor merge, so this is context and not a like-for-like race.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import polars as pl


def with_pandas(files: list[Path], case: str, out: Path) -> None:
    """Reads with the C parser and writes with pyarrow."""
    options = {"sep": ";", "decimal": ",", "dayfirst": True} if case.startswith("decimal") else {}
    dates = ["published" if case.startswith("news") else "Date"]
    pd.concat([pd.read_csv(file, parse_dates=dates, **options) for file in files]).to_parquet(out)


def with_polars(files: list[Path], case: str, out: Path) -> None:
    """Uses as many threads as POLARS_MAX_THREADS allows."""
    options = {"separator": ";", "decimal_comma": True} if case.startswith("decimal") else {}
    pl.scan_csv(files, try_parse_dates=True, **options).collect().write_parquet(out, compression="snappy")


def seconds(convert: Callable[[list[Path], str, Path], None], folder: Path) -> float:
    """The time of one conversion."""
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        convert(sorted(folder.iterdir()), folder.name, Path(scratch) / "out.parquet")
        return time.perf_counter() - start


if __name__ == "__main__":
    for folder in sorted(Path(sys.argv[1]).glob("* 500000")):
        for name, convert in [("pandas", with_pandas), ("polars", with_polars)]:
            least = min(seconds(convert, folder) for _ in range(2))
            print(json.dumps({"case": folder.name, "peer": name, "ms": round(least * 1e3)}))
