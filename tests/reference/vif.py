"""Writes vif.json: statsmodels' factors at each step of dropping the largest, on synthetic collinear columns."""

import json
from pathlib import Path

import numpy as np
from statsmodels.stats.outliers_influence import variance_inflation_factor


def main() -> None:
    random = np.random.default_rng(0)
    rows, count = 90, 16
    shared = random.normal(size=(rows, 5)).cumsum(axis=0) @ random.normal(size=(5, count))
    own = random.normal(size=(rows, count)) * random.permutation(np.geomspace(0.002, 8, count))
    columns = ((shared + own + 50) * np.geomspace(1, 1e6, count)).round(5)

    kept, factors, dropped = list(range(count)), [], []
    while True:
        design = np.c_[columns[:, kept], np.ones(rows)]
        factors.append([float(variance_inflation_factor(design, position)) for position in range(len(kept))])
        if max(factors[-1]) < 5:
            break
        dropped.append(int(np.argmax(factors[-1])))
        kept.pop(dropped[-1])
    reference = {"columns": columns.T.tolist(), "factors": factors, "dropped": dropped, "kept": kept}
    Path(__file__).with_suffix(".json").write_text(json.dumps(reference) + "\n")


if __name__ == "__main__":
    main()
