"""The networks in PyTorch. Informer and FEDformer need `pip install --no-deps neuralforecast==3.3.0`."""

import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from .cases import COLUMNS, GRU_UNITS, KEYWORDS, STOCKS, TOPIC, VOCABULARY, Case

torch.set_num_threads(1)


def encoder(case: Case, dropout: float) -> nn.Module:
    return nn.TransformerEncoderLayer(case.width, case.heads, 4 * case.width, dropout, "relu", 1e-6, batch_first=True)


class Tegru(nn.Module):
    def __init__(self, case: Case, columns: int = COLUMNS["tegru"]) -> None:
        super().__init__()
        self.project, self.block = nn.Linear(columns, case.width), encoder(case, 0.0)
        self.places = nn.Parameter(torch.randn(case.lookback, case.width) * 0.02)
        self.gru, self.head = nn.GRU(case.width, GRU_UNITS, batch_first=True), nn.Linear(GRU_UNITS, 1)

    def forward(self, window: Tensor) -> Tensor:
        _, last = self.gru(self.block(self.project(window) + self.places))
        return self.head(last[0])


class Lstm(nn.Module):
    def __init__(self, case: Case) -> None:
        super().__init__()
        self.layers = nn.LSTM(COLUMNS["lstm"], case.width, 2, batch_first=True, dropout=0.5)
        self.head = nn.Linear(case.width, case.outputs)

    def forward(self, window: Tensor) -> Tensor:
        states, _ = self.layers(window)
        return self.head(states[:, -1])


class Earnings(nn.Module):
    def __init__(self, case: Case) -> None:
        super().__init__()
        self.project, self.head = nn.Linear(COLUMNS["earnings"], case.width), nn.Linear(case.width, case.outputs)
        self.blocks = nn.Sequential(encoder(case, 0.5), encoder(case, 0.5))
        # Any constant table costs what the sinusoids do.
        self.places = nn.Buffer(torch.rand(case.lookback, case.width))

    def forward(self, window: Tensor) -> Tensor:
        return self.head(self.blocks(self.project(window) + self.places).mean(1))


class Han(nn.Module):
    def __init__(self, case: Case) -> None:
        super().__init__()
        width = 2 * case.width
        self.words = nn.Embedding(VOCABULARY, width).requires_grad_(False)
        self.scores = nn.ModuleList(nn.Linear(width, 1) for _ in range(3))
        self.gru = nn.GRU(width, case.width, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(nn.Linear(width, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 3))

    def pool(self, level: int, items: Tensor) -> Tensor:
        return (items * torch.softmax(torch.sigmoid(self.scores[level](items)), -2)).sum(-2)

    def forward(self, news: Tensor) -> Tensor:
        days, _ = self.gru(self.pool(1, self.pool(0, self.words(news))))
        return self.head(self.pool(2, days))


class CStock(nn.Module):
    def __init__(self, case: Case) -> None:
        super().__init__()
        width = case.width
        self.prices = nn.LSTM(COLUMNS["cstock"], width, 2, batch_first=True, bidirectional=True)
        self.words, self.stocks = nn.Embedding(VOCABULARY, width), nn.Embedding(STOCKS, TOPIC)
        self.ranks, self.bias = nn.Parameter(torch.full((KEYWORDS,), 0.3)), nn.Parameter(torch.zeros(width))
        self.text = nn.ModuleList(nn.LSTM(width + TOPIC, width, batch_first=True) for _ in range(2))
        self.conv = nn.Conv1d(width, width, 3, padding=1)
        self.head = nn.Sequential(nn.Linear(3 * width, 64), nn.ReLU(), nn.Linear(64, 2))

    def forward(self, prices: Tensor, keywords: Tensor, stocks: Tensor) -> Tensor:
        days = self.ranks @ self.words(keywords) + self.bias
        topic = self.stocks(stocks)[:, None].expand(-1, days.shape[1], -1)
        for layer in self.text:
            days = layer(torch.cat([days, topic], -1))[0]
        text = self.conv(days.mT).max(-1).values.relu()
        return self.head(torch.cat([self.prices(prices)[0][:, -1], text], -1))


class TextCnn(nn.Module):
    def __init__(self, case: Case) -> None:
        super().__init__()
        self.words, self.conv = (
            nn.Embedding(VOCABULARY, case.width),
            nn.Conv1d(case.width, 2 * case.width, 3, padding=1),
        )
        self.head = nn.Sequential(nn.ReLU(), nn.Dropout(0.5), nn.Linear(2 * case.width, 2))

    def forward(self, words: Tensor) -> Tensor:
        return self.head(self.conv(self.words(words).mT).max(-1).values)


class Rival(nn.Module):
    """Informer or FEDformer, as neuralforecast has it."""

    def __init__(self, case: Case) -> None:
        super().__init__()
        sys.path.append(str(Path(__file__).resolve().parents[2] / "tests/reference"))
        from rivals import load

        model = getattr(load(case.model), {"informer": "Informer", "fedformer": "FEDformer"}[case.model])
        sizes = {"hidden_size": case.width, "n_head": case.heads, "conv_hidden_size": 4 * case.width}
        self.model = model(h=1, input_size=case.lookback, dropout=0.05, **sizes)

    def forward(self, window: Tensor) -> Tensor:
        return self.model({"insample_y": window, "futr_exog": None})[:, 0]


NETWORKS = {"tegru": Tegru, "lstm": Lstm, "earnings": Earnings, "han": Han, "cstock": CStock, "text_cnn": TextCnn}


def differentiator(case: Case, network: Callable[..., Tensor]) -> Callable[[], None]:
    arrays, answers = case.random_batch()
    inputs, labels = [torch.from_numpy(array) for array in arrays], torch.from_numpy(answers)
    loss = functional.mse_loss if case.outputs == 1 else functional.cross_entropy
    return lambda: loss(network(*inputs), labels).backward()


def optimiser_step(case: Case, compiled: bool = False, sparse: bool = False) -> Callable[[], None]:
    """With `sparse`, the word vectors are updated by SparseAdam, as ablate updates them."""
    network = NETWORKS.get(case.model, Rival)(case)
    learned = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimisers: list[torch.optim.Optimizer] = []
    if sparse:
        network.words.sparse = True
        learned = [parameter for parameter in learned if parameter is not network.words.weight]
        optimisers.append(torch.optim.SparseAdam([network.words.weight], 1e-4))
    # The fused optimiser does not take FEDformer's complex weights.
    optimisers.append(torch.optim.Adam(learned, 1e-4, fused=case.model != "fedformer"))
    if compiled:
        # Or a second size of the same class would be compiled for shapes that vary.
        torch.compiler.reset()
    differentiate = differentiator(case, torch.compile(network) if compiled else network)

    def step() -> None:
        torch.set_flush_denormal(True)
        network.zero_grad()
        differentiate()
        for optimiser in optimisers:
            optimiser.step()
        torch.set_flush_denormal(False)

    return step


def multiply_adds(case: Case) -> int:
    """In the matrix products and convolutions of one step. PyTorch counts none inside its fused kernels."""
    differentiate = differentiator(case, NETWORKS.get(case.model, Rival)(case))
    unfused = torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)
    with unfused, sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        differentiate()
    return counter.get_total_flops() // 2
