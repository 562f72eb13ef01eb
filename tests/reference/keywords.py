"""Writes keywords.json: scikit-learn's TF-IDF keywords of made-up days of news, fitted on the first of them."""

import json
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

# Of 60 days the first 42 train, and the outcome of the last of these is known by the next day's decision.
DAYS, TRAINING_DAYS, KEYWORDS, MIN_COUNT = 60, 42, 4, 3

draw = np.random.default_rng(0)
words = [first + second for first in "bcdfghjklm" for second in ["ax", "ex", "ix", "ox", "ux", "yx"]]
shares = 1 / np.arange(1, len(words) + 1)
headlines = [
    [" ".join(draw.choice(words, draw.integers(1, 8), p=shares / shares.sum())) for _ in range(draw.integers(0, 4))]
    for _ in range(DAYS)
]
headlines = [sorted(set(day)) for day in headlines]
documents = [" ".join(day) for day in headlines]
vectorizer = TfidfVectorizer(min_df=MIN_COUNT, norm=None).fit([text for text in documents[:TRAINING_DAYS] if text])
names, rarities = vectorizer.get_feature_names_out(), vectorizer.idf_
keywords = [
    [name for score, _, name in sorted(zip(-scores, rarities, names, strict=True))[:KEYWORDS] if score < 0]
    for scores in vectorizer.transform(documents).toarray()
]
expected = {"headlines": headlines, "idf": dict(zip(names, rarities, strict=True)), "keywords": keywords}
Path(__file__).with_suffix(".json").write_text(json.dumps(expected) + "\n")
