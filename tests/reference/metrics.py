"""Writes metrics.json: synthetic predictions with each metric from scikit-learn or pandas, and one verdict.

The verdict comes from statsmodels' two-way analysis of variance on block means, which the jackknife equals for a
mean over equal blocks.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats
from sklearn import metrics
from statsmodels.formula.api import ols

DATES, STOCKS = 12, 6


def errors(actual: np.ndarray, predicted: np.ndarray, last: np.ndarray | float) -> dict[str, float]:
    return {
        "rmse": metrics.root_mean_squared_error(actual, predicted),
        "mae": metrics.mean_absolute_error(actual, predicted),
        "trend_accuracy": metrics.accuracy_score(actual > last, predicted > last),
    }


def prices(random: np.random.Generator) -> dict[str, object]:
    last = random.integers(50, 90, DATES * STOCKS).astype(float)
    actual, predicted = last + random.integers(-2, 3, len(last)), last + random.integers(-4, 5, len(last)) / 4
    expected, moving = errors(actual, predicted, last), actual != last
    expected["mape"] = 100 * metrics.mean_absolute_percentage_error(actual, predicted)
    expected["trend_accuracy_moving"] = errors(actual[moving], predicted[moving], last[moving])["trend_accuracy"]
    expected["acmape"] = 2 * (1 - expected["trend_accuracy"]) + expected["mape"] / 100
    return {"last": last.tolist(), "actual": actual.tolist(), "predicted": predicted.tolist(), "expected": expected}


def returns(random: np.random.Generator) -> dict[str, object]:
    # Rounded, so that ranks tie. The first date's outcomes are all equal.
    actual = (0.02 * random.normal(size=DATES * STOCKS)).round(2)
    actual[:STOCKS] = 0.0
    predicted = (0.3 * actual + 0.02 * random.normal(size=len(actual))).round(2)
    days = pd.DataFrame({"actual": actual, "predicted": predicted}).groupby(np.arange(len(actual)) // STOCKS)
    expected = errors(actual, predicted, 0.0)
    for name, method in [("ic", "pearson"), ("rank_ic", "spearman")]:
        expected[name] = days.corr(method).xs("actual", level=1).predicted.mean()
    return {"actual": actual.tolist(), "predicted": predicted.tolist(), "expected": expected}


def classes(random: np.random.Generator) -> dict[str, object]:
    # Class 2 is never predicted, class 3 never happens, and class 4 does neither.
    actual = random.choice(3, DATES * STOCKS, p=[0.5, 0.3, 0.2])
    weights = (random.random((len(actual), 5)) + 0.3 * np.eye(5)[actual]) * [1, 1, 0.01, 0.7, 0.01]
    weights[0, actual[0]] = 0.0
    probabilities = weights / weights.sum(axis=1, keepdims=True)
    predicted = probabilities.argmax(axis=1)
    macro = metrics.precision_recall_fscore_support(actual, predicted, average="macro", zero_division=0)
    expected = dict(zip(["macro_precision", "macro_recall", "macro_f1"], macro[:3], strict=True))
    expected["accuracy"] = metrics.accuracy_score(actual, predicted)
    costs = 1 - np.eye(5) + 2 * (np.eye(5, k=4) + np.eye(5, k=-4))
    expected["cost"] = (metrics.confusion_matrix(actual, predicted, labels=range(5)) * costs).sum() / len(actual)
    expected["mcc"] = metrics.matthews_corrcoef(actual, predicted)
    expected["log_loss"] = metrics.log_loss(actual, probabilities, labels=range(5))
    return {"actual": actual.tolist(), "predicted": probabilities.ravel().tolist(), "expected": expected}


def verdict(random: np.random.Generator, seeds: int, date_noise: float, seed_noise: float) -> dict[str, object]:
    """Absolute errors of one stock on 160 dates, which make 10 blocks, against a reference that is always off by 9."""
    luck = date_noise * random.normal(size=160) + seed_noise * random.normal(size=(seeds, 1))
    level = (8.7 + luck + random.normal(size=(seeds, 160))).round(3)
    cells = pd.DataFrame(level.reshape(seeds, 10, 16).mean(axis=2) - 9).stack().rename_axis(["seed", "block"])
    table = sm.stats.anova_lm(ols("value ~ C(block) + C(seed)", cells.reset_index(name="value")).fit())
    parts = table.mean_sq / len(cells) * [1, 1, -1]
    assert min(parts.iloc[:2]) > -parts.iloc[2]
    freedom = parts.sum() ** 2 / (parts**2 / table.df).sum()
    together = stats.t.ppf(0.975, freedom) * np.sqrt(parts.sum())
    alone = stats.ttest_1samp(level.mean(axis=1), 9)
    return {
        "errors": level.tolist(),
        "difference": cells.mean(),
        "margin": max(together, alone.confidence_interval().high - level.mean()),
        "p": max(2 * stats.t.sf(abs(cells.mean()) / np.sqrt(parts.sum()), freedom), alone.pvalue),
    }


def main() -> None:
    random = np.random.default_rng(0)
    reference = {"prices": prices(random), "returns": returns(random), "classes": classes(random)}
    verdicts = [verdict(random, 6, 1.0, 0.2), verdict(random, 3, 1.0, 0.8)]
    Path(__file__).with_suffix(".json").write_text(json.dumps({"metrics": reference, "verdicts": verdicts}) + "\n")


if __name__ == "__main__":
    main()
