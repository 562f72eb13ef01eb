"""Writes portfolios.json: a synthetic market with scores, and what pandas, alphalens-reloaded, statsmodels and bt make
of them.

bt trades and values at one price a row, so each day is two rows: the open, when it trades, and the close.
"""

import json
from pathlib import Path

import alphalens
import bt
import numpy as np
import pandas as pd
import statsmodels.api as sm

DAYS, STOCKS, K, LAYERS, HORIZONS, FEE = 70, 14, 4, 4, (1, 5), 0.002
random = np.random.default_rng(4)
dates, symbols = pd.bdate_range("2021-03-01", periods=DAYS), [f"S{stock:02}" for stock in range(STOCKS)]


def frame(values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(values, index=dates, columns=symbols)


moves = 50 * np.exp(np.cumsum(random.normal(0, 0.012, (2 * DAYS, STOCKS)), axis=0))
# Each stock has a dividend or a split now and then, by which its raw prices drop.
factor = frame(np.cumprod(random.choice([1, 1.03, 2], (DAYS, STOCKS), p=[0.97, 0.02, 0.01]), axis=0))
raw_open, raw_close = (frame(moves[half::2]).div(factor).round(4) for half in (0, 1))
opens, closes = raw_open * factor, raw_close * factor
size = frame(random.normal(size=(DAYS, STOCKS))).round(4)
scores = (10 * (opens.shift(-2) / opens.shift(-1) - 1).fillna(0) + random.normal(size=(DAYS, STOCKS)) + size / 2).round(
    6
)
scores = scores.mask(random.random((DAYS, STOCKS)) < 0.08)
scores.iloc[-1 - max(HORIZONS) :] = np.nan
scored = scores.dropna(how="all")
sector = pd.Series([f"sector {stock % 3}" for stock in range(STOCKS)], index=symbols)


def daily_ic(factor: pd.DataFrame, days: int) -> pd.Series:
    return factor.corrwith((opens.shift(-1 - days) / opens.shift(-1) - 1).loc[factor.index], axis=1)


def newey_west_t(values: pd.Series, days: int) -> float:
    lags = days - 1 + int(4 * (len(values) / 100) ** (2 / 9))
    fit = sm.OLS(values.to_numpy(), np.ones(len(values))).fit(cov_type="HAC", cov_kwds={"maxlags": lags})
    return float(fit.tvalues[0])


def residuals(day: pd.Series) -> pd.Series:
    day = day.dropna()
    exposures = pd.get_dummies(sector, dtype=float).assign(size=size.loc[day.name]).loc[day.index]
    return sm.OLS(day, exposures).fit().resid


def factor_test() -> dict[str, object]:
    clean = alphalens.utils.get_clean_factor_and_forward_returns(
        scored.stack().dropna(), opens.shift(-1), quantiles=LAYERS, periods=HORIZONS, filter_zscore=None, max_loss=0
    )
    rank_ic = alphalens.performance.factor_information_coefficient(clean)
    layers = alphalens.performance.mean_return_by_quantile(clean, by_date=True, demeaned=False)[0]["1D"]
    turnover = alphalens.performance.quantile_turnover(clean["factor_quantile"], LAYERS)
    ic = daily_ic(scored, 1)
    daily = {f"layer_{layer}": layers.loc[layer] for layer in range(1, LAYERS + 1)}
    daily |= {"ic": ic, "ic_5": daily_ic(scored, 5), "rank_ic": rank_ic["1D"], "rank_ic_5": rank_ic["5D"]}
    return {
        "daily": {name: series.tolist() for name, series in daily.items()},
        "metrics": {
            "ic": ic.mean(),
            "ic_deviation": ic.std(),
            "icir": ic.mean() / ic.std(),
            "ic_t": newey_west_t(ic, 1),
            "ic_above_zero": (ic > 0).mean(),
            "top_minus_bottom": (layers.loc[LAYERS] - layers.loc[1]).mean(),
            "top_turnover": turnover.mean(),
            "coverage": scored.notna().mean(axis=1).mean(),
        },
        "ic_t_5": newey_west_t(daily_ic(scored, 5), 5),
        "neutral_ic": daily_ic(scored.apply(residuals, axis=1), 1).tolist(),
    }


def at(table: pd.DataFrame, hour: int) -> pd.DataFrame:
    return table.set_axis(table.index + pd.Timedelta(hours=hour))


def next_open(table: pd.DataFrame) -> pd.DataFrame:
    return at(table.set_axis(dates[1 : len(table) + 1]), 9)


class Dropout(bt.Algo):
    """Swaps the worst holding for the best other stock, if that has the higher score."""

    def __call__(self, target: bt.core.StrategyBase) -> bool:
        if target.now not in next_open(scored).index:
            return False
        day = next_open(scored).loc[target.now].fillna(-np.inf)
        held = sorted(name for name, child in target.children.items() if abs(child.position) > 1e-9)
        if not held:
            buys = day.nlargest(K).index
        else:
            worst, best = day[held[::-1]].idxmin(), day.drop(held).idxmax()
            buys = [best] if day[best] > day[worst] else []
            if buys:
                target.close(worst)
        cash = target.capital
        for name in buys:
            target.transact(cash / len(buys) / (1 + FEE) / target.universe.loc[target.now, name], name)
        return True


def run(algos: list[bt.Algo], fee: float = 0) -> dict[str, object]:
    prices = pd.concat([at(opens, 9), at(closes, 16)]).sort_index()
    test = bt.Backtest(
        bt.Strategy("test", algos),
        prices,
        initial_capital=1e6,
        integer_positions=False,
        commissions=lambda quantity, price: abs(quantity) * price * fee,
    )
    test.run()
    days = at(closes.iloc[1 : len(scored) + 1], 16).index
    value = test.strategy.values.loc[days] / 1e6
    held = (test.positions.loc[days] * prices.loc[days] / 1e6).reindex(columns=symbols).fillna(0)
    returns = value / value.shift(fill_value=1) - 1
    annual, drawdown = value.iloc[-1] ** (252 / len(value)) - 1, (1 - value / value.cummax().clip(lower=1)).max()
    metrics = {
        "total_return": value.iloc[-1] - 1,
        "annual_return": annual,
        "volatility": returns.std() * 252**0.5,
        "sharpe": returns.mean() / returns.std() * 252**0.5,
        "max_drawdown": drawdown,
        "calmar": annual / drawdown,
        "winning_days": (returns > 0).mean(),
    }
    return {"value": value.tolist(), "holdings": held.round(13).to_numpy().ravel().tolist(), "metrics": metrics}


def follow(weights: pd.DataFrame) -> dict[str, object]:
    return run([bt.algos.WeighTarget(next_open(weights.fillna(0.0))), bt.algos.Rebalance()])


top, bottom = scored.rank(axis=1, ascending=False) <= K, scored.rank(axis=1) <= K
positive = scored.where(top & (scored > 0))
equal = frame(np.full((DAYS, STOCKS), 1 / STOCKS)).loc[scored.index]
columns = {"open": raw_open, "close": raw_close, "adj_close": closes, "score": scores, "size": size}
reference = {
    "dates": (dates - pd.Timestamp("1970-01-01")).days.tolist(),
    "columns": {
        name: [None if np.isnan(x) else x for x in table.to_numpy().ravel()] for name, table in columns.items()
    },
    "factor_test": factor_test(),
    "backtests": {
        f"topk_dropout({K}), #{{ fee: {FEE} }}": run([Dropout()], FEE),
        f"top_k({K}), #{{ fee: 0 }}": follow(top / K),
        f'top_k({K}, #{{ weight: "score" }}), #{{ fee: 0 }}': follow(positive.div(positive.sum(axis=1), axis=0)),
        f"long_short({K}), #{{ fee: 0 }}": follow(top / K - bottom / K),
        "equal_weight(), #{ fee: 0 }": follow(equal),
        "buy_and_hold(), #{ fee: 0 }": follow(equal.iloc[:1]),
    },
}
Path(__file__).with_suffix(".json").write_text(json.dumps(reference, separators=(",", ":")) + "\n")
