"""Seconds that scikit-learn's SVC takes on the rows of benches/svm.rs.

    python benches/peers/svm.py ROWS COLUMNS DRAWS SKEW [--inputs sparse dense]

It prints a JSON line for sparse and for dense input, each with a cache that holds the whole kernel matrix.
Needs scikit-learn.
"""

import argparse
import json
import time
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.svm import SVC

SCORED = 10_000
BITS = 2**64 - 1


def uniforms() -> Iterator[float]:
    """The stream of ablate's `Random::new(0)`: SplitMix64, from the state that it derives from that seed."""
    state = 0x295CF6871E8D950B
    while True:
        state = (state + 0x9E3779B97F4A7C15) & BITS
        mixed = ((state ^ state >> 30) * 0xBF58476D1CE4E5B9) & BITS
        mixed = ((mixed ^ mixed >> 27) * 0x94D049BB133111EB) & BITS
        yield ((mixed ^ mixed >> 31) >> 11) / 2**53


def sample(count: int, case: argparse.Namespace, random: Iterator[float]) -> tuple[np.ndarray, np.ndarray]:
    rows, positive = np.zeros((count, case.columns)), np.zeros(count, dtype=bool)
    for number in range(count):
        row = list({int(case.columns * next(random) ** case.skew) for _ in range(case.draws)})
        lean = sum(1 if column % 2 == 0 else -1 for column in row)
        positive[number] = next(random) < 0.5 + 0.15 * lean / case.draws**0.5
        rows[number, row] = 1
    return rows, positive


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["rows", "columns", "draws", "skew"]:
        parser.add_argument(name, type=int)
    parser.add_argument("--inputs", nargs="+", choices=["sparse", "dense"], default=["sparse", "dense"])
    case, random = parser.parse_args(), uniforms()
    (rows, positive), (unseen, _) = sample(case.rows, case, random), sample(SCORED, case, random)
    for kind in case.inputs:
        train, test = (csr_matrix(rows), csr_matrix(unseen)) if kind == "sparse" else (rows, unseen)
        model = SVC(gamma=1 / case.draws, C=1.0, cache_size=4_000)
        # Processor time, so that other work on the machine does not count against it.
        started = time.process_time()
        model.fit(train, positive)
        fitted = time.process_time()
        size = np.abs(model.decision_function(test)).mean()
        times = {"fit_s": fitted - started, "score_s": time.process_time() - fitted}
        print(json.dumps({"input": kind, **times, "mean_size": size}), flush=True)


if __name__ == "__main__":
    main()
