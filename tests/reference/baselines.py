"""Writes baselines.json: synthetic rows, with scikit-learn's linear predictions and its boosted trees' test losses."""

import json
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_squared_error

ROWS, TRAIN, SHOWN, ALPHA = 2000, 1200, 40, 30.0
random = np.random.default_rng(7)
# Multiples of 1/64 are exact in single precision. With under 256 values a column, the choice of bins plays no part.
x = np.round(16 * (random.normal(size=(ROWS, 6)) + 0.5 * random.normal(size=(ROWS, 1)) + 0.3)) / 16
y = np.round(64 * (x[:, 0] * x[:, 1] + np.abs(x[:, 2]) - x[:, 3] + 0.5 * random.normal(size=ROWS))) / 64
classes = np.digitize(y, [0.3, 1.5])
train, test = slice(TRAIN), slice(TRAIN, None)
boosting = {"max_iter": 80, "max_depth": 4, "learning_rate": 0.1, "min_samples_leaf": 20, "l2_regularization": 1}

logistic = LogisticRegression(C=1 / ALPHA, tol=1e-12, max_iter=1000).fit(x[train], classes[train])
regressor = HistGradientBoostingRegressor(**boosting).fit(x[train], y[train])
classifier = HistGradientBoostingClassifier(**boosting).fit(x[train], classes[train])
reference = {
    "x": (64 * x).astype(int).ravel().tolist(),
    "y": (64 * y).astype(int).tolist(),
    "classes": classes.tolist(),
    "ridge": Ridge(alpha=ALPHA).fit(x[train], y[train]).predict(x[test][:SHOWN]).tolist(),
    "logistic": logistic.predict_proba(x[test][:SHOWN]).ravel().tolist(),
    "trees_mse": mean_squared_error(y[test], regressor.predict(x[test])),
    "trees_log_loss": log_loss(classes[test], classifier.predict_proba(x[test])),
}
Path(__file__).with_suffix(".json").write_text(json.dumps(reference, separators=(",", ":")) + "\n")
