"""Writes expressions.json: a small panel, and what pandas makes of each column expression on it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd


def main() -> None:
    rng = np.random.default_rng(7)
    panel = pd.DataFrame([(symbol, day) for symbol in "ABCD" for day in range(14)], columns=["symbol", "day"])
    panel = panel.drop([3, 20, 21, 42]).reset_index(drop=True)
    panel["close"] = rng.integers(8, 14, len(panel)).astype(float)
    panel["x"] = np.where(rng.random(len(panel)) < 0.15, np.nan, rng.normal(size=len(panel)).round(3))
    close, x = panel.close, panel.x
    past, past_x, day_x = close.groupby(panel.symbol), x.groupby(panel.symbol), x.groupby(panel.day)
    expected = {
        '(2 * col("close") - col("x")) / 4 + 1': (2 * close - x) / 4 + 1,
        '-col("x") ** 2': (-x) ** 2,
        '1 / (col("close") - 10)': 1 / (close - 10),
        'col("x").ln()': np.log(x.where(x > 0)),
        'col("x").abs().sqrt() * col("x").sign()': np.sqrt(x.abs()) * np.sign(x),
        'col("x").clip(-0.5, 1)': x.clip(-0.5, 1),
        'col("x").fill_missing(9)': x.fillna(9),
        'col("x").fill_forward()': past_x.ffill(),
        'when(col("x") > 0 & col("close") != 9, 1, 0)': ((x > 0) & (close != 9)).astype(float),
        'when(col("symbol").is_in(["A", "C"]) | col("x").is_missing(), 1, 0)': (
            panel.symbol.isin(["A", "C"]) | x.isna()
        ).astype(float),
        'col("x").lag(2)': past_x.shift(2),
        'col("close").diff()': past.diff(),
        'col("close").change(3)': past.pct_change(3),
        'col("close").ema(4)': past.transform(lambda s: s.ewm(span=4, adjust=False, min_periods=4).mean()),
        'col("close").rank()': close.groupby(panel.day).rank(pct=True),
        'col("x").rank()': day_x.rank(pct=True),
        'col("x").zscore()': (x - day_x.transform("mean")) / day_x.transform("std"),
        'col("close").change().rank().lag()': past.pct_change()
        .groupby(panel.day)
        .rank(pct=True)
        .groupby(panel.symbol)
        .shift(),
    }
    for name in ["sum", "mean", "std", "min", "max"]:
        expected[f'col("x").rolling_{name}(3)'] = past_x.rolling(3).agg(name).droplevel(0)
        expected[f'col("x").daily_{name}()'] = day_x.transform(name)

    def listed(values: pd.Series) -> list[float | None]:
        return [float(value) if np.isfinite(value) else None for value in values]

    fixture = {
        "symbol": panel.symbol.tolist(),
        "day": panel.day.tolist(),
        "close": close.tolist(),
        "x": listed(x),
        "expected": {code: listed(values) for code, values in expected.items()},
    }
    Path(__file__).with_suffix(".json").write_text(json.dumps(fixture) + "\n")


if __name__ == "__main__":
    main()
