"""Writes logistic.json: scikit-learn's probabilities for small sparse problems."""

import json
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

ROWS, COLUMNS = 60, 12


def case(seed: int, classes: int, present: list[int], c: float, class_weights: list[float] | None) -> dict[str, object]:
    random = np.random.default_rng(seed)
    scales = np.geomspace(0.2, 8.0, COLUMNS)
    rows = np.round(8 * scales * random.normal(size=(ROWS, COLUMNS))) / 8 * (random.random((ROWS, COLUMNS)) < 0.4)
    scores = rows / scales @ random.normal(size=(COLUMNS, len(present))) + random.gumbel(size=(ROWS, len(present)))
    labels = np.array(present)[scores.argmax(axis=1)]
    weights = None if class_weights is None else {label: class_weights[label] for label in present}
    model = LogisticRegression(C=c, class_weight=weights, solver="newton-cholesky", tol=1e-12).fit(rows, labels)
    probabilities = np.zeros((ROWS, classes))
    probabilities[:, model.classes_] = model.predict_proba(rows)
    return {
        "rows": rows.tolist(),
        "labels": labels.tolist(),
        "classes": classes,
        "c": c,
        "class_weights": class_weights,
        "probabilities": probabilities.round(9).ravel().tolist(),
    }


def main() -> None:
    cases = [
        case(0, 3, [0, 1, 2], 1.0, None),
        case(1, 2, [0, 1], 5.0, None),
        case(2, 5, [0, 1, 2, 3, 4], 0.5, [1.0, 2.5, 0.5, 1.0, 3.0]),
        case(3, 4, [0, 2, 3], 10.0, None),
    ]
    Path(__file__).with_suffix(".json").write_text(json.dumps(cases, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
