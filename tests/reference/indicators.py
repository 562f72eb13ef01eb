"""Writes indicators.json: every column of `ta` on synthetic bars with flat stretches and days without volume."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import ta

FIELDS = ["open", "high", "low", "close", "volume"]


def synthetic_bars(rows: int = 220) -> pd.DataFrame:
    random = np.random.default_rng(0)
    close = 40 * np.exp(0.02 * random.normal(size=rows).cumsum())
    opening = close * (1 + 0.01 * random.normal(size=rows))
    high = np.maximum(opening, close) * (1 + 0.01 * random.random(rows))
    low = np.minimum(opening, close) * (1 - 0.01 * random.random(rows))
    volume = random.integers(1_000, 900_000, rows).astype(float)
    bars = pd.DataFrame(dict(zip(FIELDS, [opening, high, low, close, volume], strict=True))).round(2)
    # A short and a long suspension, a stock that trades at one price, and a price range without volume.
    for first, last, traded in [(90, 92, 0.0), (120, 149, 0.0), (185, 196, 500.0)]:
        bars.loc[first:last] = [bars.close[first - 1]] * 4 + [traded]
    bars.loc[105, "volume"] = 0.0
    return bars


def indicators(bars: pd.DataFrame) -> pd.DataFrame:
    wide = ta.add_all_ta_features(bars.copy(), *FIELDS).drop(columns=FIELDS)
    return wide.assign(
        trend_wma=ta.trend.wma_indicator(bars.close), trend_psar=wide.trend_psar_up.fillna(wide.trend_psar_down)
    )


def main() -> None:
    bars = synthetic_bars()
    wide = indicators(bars)
    # A close exactly on a band is not outside it, whichever way pandas' rounding falls.
    for band in ["volatility_bbh", "volatility_bbl", "volatility_kch", "volatility_kcl"]:
        wide.loc[np.isclose(wide[band], bars.close, rtol=1e-13, atol=0), f"{band}i"] = 0.0
    columns = {
        name: [float(f"{value:.9g}") if np.isfinite(value) else None for value in column]
        for name, column in wide.items()
    }
    reference = {"bars": [bars[field].tolist() for field in FIELDS], "columns": columns}
    Path(__file__).with_suffix(".json").write_text(json.dumps(reference, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
