"""Writes polarity.json: scikit-learn's SVC and naive Bayes, and SciPy's chi-square, on small sparse problems."""

import json
from pathlib import Path

import numpy as np
from scipy.stats import chi2_contingency
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import SVC

TRAIN, TEST, COLUMNS = 1_200, 600, 60
KERNELS: list[tuple[float, str, dict[str, float]]] = [
    (0.3, "linear", {}),
    (5.0, "linear", {}),
    (1.0, "rbf", {"gamma": 0.2}),
    (30.0, "rbf", {"gamma": 0.05}),
    (0.001, "rbf", {"gamma": 1.0}),
    (1.0, "polynomial", {"gamma": 0.1, "coef0": 1.0, "degree": 3}),
    (3.0, "polynomial", {"gamma": 0.3, "coef0": 0.0, "degree": 2}),
    (1.0, "sigmoid", {"gamma": 0.02, "coef0": 0.0}),
    (2.0, "sigmoid", {"gamma": 0.1, "coef0": -1.0}),
]


def main() -> None:
    random = np.random.default_rng(0)
    # A few common columns and many rare ones, so that rows repeat and some are empty. Every third is a phrase, worth 2.
    held = random.random((TRAIN + TEST, COLUMNS)) < 0.5 / np.arange(1, COLUMNS + 1) ** 0.8
    rows = held * np.where(np.arange(COLUMNS) % 3 == 2, 2.0, 1.0)
    positive = rows @ random.normal(size=COLUMNS) + random.logistic(size=len(rows)) > 0
    train, labels, test = rows[:TRAIN], positive[:TRAIN], rows[TRAIN:]

    machines = []
    for c, name, options in KERNELS:
        model = SVC(C=c, kernel=name.replace("polynomial", "poly"), tol=1e-6, **options).fit(train, labels)
        kernel = {name: options} if options else name
        machines.append({"c": c, "kernel": kernel, "decisions": model.decision_function(test).round(4).tolist()})
    logs = MultinomialNB(alpha=0.5).fit(train, labels).predict_log_proba(test)
    tables = [[[np.sum((column == a) & (labels == b)) for b in (0, 1)] for a in (0, 1)] for column in held[:TRAIN].T]
    reference = {
        "rows": [np.flatnonzero(row).tolist() for row in held],
        "positive": positive.astype(int).tolist(),
        "machines": machines,
        "log_odds": (logs[:, 1] - logs[:, 0]).round(7).tolist(),
        "chi_square": [round(chi2_contingency(table, correction=False).statistic, 10) for table in tables],
    }
    Path(__file__).with_suffix(".json").write_text(json.dumps(reference, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
