"""The price scenarios of experiments/tegru.rhai with ta, statsmodels and PyTorch. Prints each trial's MAPE.

python -m peers.study PRICES UNTIL EPOCHS SYMBOL...
"""

import copy
import sys
import warnings

import numpy as np
import pandas as pd
import ta
import torch
from statsmodels.stats.outliers_influence import variance_inflation_factor
from torch.nn.functional import mse_loss

from .cases import Case
from .in_torch import Tegru

BARS, WARM_UP, TEGRU = ["open", "high", "low", "close", "volume"], 77, Case("tegru", 20, 32)
# One column from each of ta's 43 classes.
FAMILIES = {
    "volume": "adi obv cmf fi em vpt nvi mfi vwap",
    "volatility": "atr bbp kcp dcp ui",
    "trend": "aroon_ind macd ema_fast sma_fast wma trix mass_index ichimoku_a kst dpo cci adx vortex_ind_diff psar stc",
    "momentum": "rsi tsi uo stoch kama roc ao wr stoch_rsi ppo pvo",
    "others": "dr dlr cr",
}


def chosen_indicators(bars: pd.DataFrame) -> pd.DataFrame:
    """Those left when the largest VIF over the training rows is dropped until all are below 5."""
    with warnings.catch_warnings(action="ignore"):
        table = ta.add_all_ta_features(bars[BARS].copy(), *BARS)
        table["trend_wma"] = ta.trend.wma_indicator(bars["close"])
        table["trend_psar"] = table["trend_psar_down"].combine_first(table["trend_psar_up"])
        table = table[[f"{family}_{name}" for family, names in FAMILIES.items() for name in names.split()]]
        table = table.where(np.isfinite(table)).ffill().fillna(0)
        train = table[WARM_UP : len(table) * 7 // 10]
        train = ((train - train.mean()) / train.std()).dropna(axis=1)
        while train.shape[1] > 1:
            # The columns are centred, so the regressions need no intercept.
            design = train.to_numpy()
            factors = [variance_inflation_factor(design, column) for column in range(design.shape[1])]
            if max(factors) < 5:
                break
            train = train.drop(columns=train.columns[np.argmax(factors)])
    return table[train.columns]


def mape_of_tegru(inputs: np.ndarray, closes: np.ndarray, epochs: int) -> float:
    validation, test = (len(closes) * tenths // 10 - WARM_UP for tenths in (7, 8))
    inputs, changes = inputs[WARM_UP:-1], (closes[1:] / closes[:-1] - 1)[WARM_UP:]
    inputs = (inputs - inputs[:validation].mean(0)) / inputs[:validation].std(0)
    level, scale, first = changes[:validation].mean(), changes[:validation].std(), TEGRU.lookback - 1
    windows = torch.from_numpy(inputs).float().unfold(0, TEGRU.lookback, 1).mT
    labels = torch.from_numpy((changes[first:, None] - level) / scale).float()
    held = slice(validation - first, test - first)

    network = Tegru(TEGRU, inputs.shape[1])
    adam, least, best = torch.optim.Adam(network.parameters(), 1e-4, fused=True), np.inf, {}
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(adam)
    for _ in range(epochs):
        for batch in torch.randperm(held.start).split(TEGRU.batch):
            adam.zero_grad()
            mse_loss(network(windows[batch]), labels[batch]).backward()
            adam.step()
        with torch.inference_mode():
            loss = mse_loss(network(windows[held]), labels[held]).item()
        plateau.step(loss)
        if loss < least:
            least, best = loss, copy.deepcopy(network.state_dict())
    network.load_state_dict(best)
    with torch.inference_mode():
        forecasts = network(windows[held.stop :])[:, 0].numpy() * scale + level
    return 100 * float(np.abs((1 + forecasts) / (1 + changes[test:]) - 1).mean())


def main() -> None:
    path, until, epochs, *symbols = sys.argv[1:]
    prices = pd.read_parquet(path)
    prices = prices[prices["symbol"].isin(symbols)]
    for symbol, rows in prices[prices["date"].astype(str) <= until].groupby("symbol", observed=True):
        bars = rows[BARS].dropna().reset_index(drop=True).astype(float)
        scenarios = {"UNI": bars[["close"]], "OTI": bars, "ETI": bars[["close"]].join(chosen_indicators(bars))}
        for scenario, inputs in scenarios.items():
            print(symbol, scenario, mape_of_tegru(inputs.to_numpy(), bars["close"].to_numpy(), int(epochs)))


if __name__ == "__main__":
    main()
