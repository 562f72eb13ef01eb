"""The networks and sizes that are timed. benches/train_step.rs builds the same ones from their names."""

from dataclasses import dataclass

import numpy as np

VOCABULARY, STOCKS, TOPIC, KEYWORDS, HEADLINES, WORDS, GRU_UNITS = 20_000, 300, 16, 10, 5, 30, 50
# By model: the columns of its window, and its outputs.
COLUMNS = {"tegru": 15, "lstm": 21, "earnings": 21, "cstock": 5, "informer": 1, "fedformer": 1}
OUTPUTS = {"lstm": 3, "earnings": 3, "han": 3, "cstock": 2, "text_cnn": 2}


@dataclass(frozen=True)
class Case:
    model: str
    lookback: int
    batch: int
    width: int = 64
    heads: int = 4

    @property
    def name(self) -> str:
        heads = f", {self.heads} heads" if self.model in ("tegru", "earnings", "informer", "fedformer") else ""
        return f"{self.model}: lookback {self.lookback}, width {self.width}{heads}, batch {self.batch}"

    @property
    def outputs(self) -> int:
        return OUTPUTS.get(self.model, 1)

    def random_batch(self) -> tuple[list[np.ndarray], np.ndarray]:
        """The inputs and the labels."""
        draw, rows = np.random.default_rng(0), (self.batch, self.lookback)
        window = draw.standard_normal((*rows, COLUMNS.get(self.model, 0)), dtype=np.float32)
        inputs = {
            "han": [draw.integers(1, VOCABULARY, (*rows, HEADLINES, WORDS))],
            "text_cnn": [draw.integers(1, VOCABULARY, rows)],
            "cstock": [window, draw.integers(1, VOCABULARY, (*rows, KEYWORDS)), draw.integers(1, STOCKS, self.batch)],
        }.get(self.model, [window])
        if self.outputs == 1:
            return inputs, draw.standard_normal((self.batch, 1), dtype=np.float32)
        return inputs, draw.integers(0, self.outputs, self.batch)


STANDARD = [
    Case("tegru", 20, 32),
    Case("tegru", 200, 32),
    Case("lstm", 30, 8),
    Case("han", 10, 64),
    Case("earnings", 30, 8),
    Case("cstock", 50, 32),
    Case("text_cnn", 30, 64),
    Case("informer", 20, 32),
    Case("informer", 200, 32),
    Case("fedformer", 20, 32, heads=8),
    Case("fedformer", 200, 32, heads=8),
]
UNTUNED = [
    Case(model, lookback, 17, width, 3)
    for model in ["tegru", "lstm", "han", "earnings", "cstock", "text_cnn"]
    for lookback, width in [(7, 48), (120, 96)]
]
