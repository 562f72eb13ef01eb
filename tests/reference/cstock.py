"""Writes cstock.safetensors: PyTorch's outputs and gradients for CStock's arms, and for layers over padded texts.

PyTorch sees each text alone, without its padding.
"""

from collections.abc import Callable

import torch
from network_cases import WINDOW, Fixture, Named, Node, dense, same, shaken
from networks import recurrent
from torch import Tensor, nn
from torch.nn import functional

WORDS, STOCKS, UNITS, WIDTH, TOPIC, FILTERS = 14, 5, 5, 19, 3, 4


class CStock(nn.Module):
    """The topic is joined to each step's input in both layers, which is the definition of a contextual LSTM."""

    def __init__(self, arm: str) -> None:
        super().__init__()
        self.arm, topic = arm, TOPIC if arm == "full" else 0
        self.prices = nn.LSTM(5, UNITS, 2, batch_first=True, bidirectional=True)
        self.words, self.stocks = nn.Embedding(WORDS, WIDTH), nn.Embedding(STOCKS, TOPIC)
        self.ranks, self.bias = nn.Parameter(torch.randn(3)), nn.Parameter(torch.randn(WIDTH))
        self.text = nn.ModuleList(nn.LSTM(width + topic, UNITS, batch_first=True) for width in [WIDTH, UNITS])
        self.conv = nn.Conv1d(UNITS, FILTERS, 3, padding=1)
        self.hidden, self.head = nn.Linear(2 * UNITS + FILTERS * (arm != "no_text"), 64), nn.Linear(64, 2)

    def forward(self, prices: Tensor, keywords: Tensor, stock: Tensor) -> Tensor:
        parts = [self.prices(prices)[0][:, -1]]
        if self.arm != "no_text":
            days = self.ranks @ (self.words(keywords.long()) * (keywords > 0)[..., None]) + self.bias
            topic = torch.stack([self.stocks(ids[ids > 0].long()).mean(0) for ids in stock])[:, None]
            for layer in self.text:
                joined = torch.cat([days, topic.expand(-1, days.shape[1], -1)], -1)
                days = layer(joined if self.arm == "full" else days)[0]
            parts.append(self.conv(days.mT).relu().max(-1).values)
        return self.head(self.hidden(torch.cat(parts, -1)).relu())

    def described(self) -> tuple[list[Node], Named]:
        nodes: list[Node] = [WINDOW, ("lstm", {"units": UNITS, "layers": 2, "bidirectional": True}), ("last", None)]
        named = recurrent("lstm_1", self.prices) | dense("dense_1", self.hidden) | dense("dense_2", self.head)
        head: list[Node] = [("dense", {"units": 64, "activation": "relu"}), ("dense", 2)]
        if self.arm == "no_text":
            return nodes + head, named
        nodes += [("input", "keywords"), ("embedding", WIDTH), ("weighted_sum", None)]
        named |= {"embedding_1.table": (self.words.weight, same), **dense("conv1d_1", self.conv)}
        named |= {"weighted_sum_1.weight": (self.ranks, same), "weighted_sum_1.bias": (self.bias, same)}
        if self.arm == "full":
            nodes += [("input", "stock"), ("embedding", TOPIC), ("mean", None)]
            named["embedding_2.table"] = (self.stocks.weight, same)
        nodes.append(("lstm", {"units": UNITS, "layers": 2}, [5, 8] if self.arm == "full" else [5]))
        for number, layer in enumerate(self.text, 1):
            prefix = f"lstm_2.layer_{number}"
            named |= {prefix + name.removeprefix(".layer_1"): pair for name, pair in recurrent("", layer).items()}
            if self.arm == "full":
                named[f"{prefix}.input.weight"] = (layer.weight_ih_l0, lambda w: w[:, :-TOPIC].t())
                named[f"{prefix}.topic.weight"] = (layer.weight_ih_l0, lambda w: w[:, -TOPIC:].t())
        nodes += [("conv1d", {"units": FILTERS, "activation": "relu"}), ("max", None)]
        return [*nodes, ("concat", None, [2, len(nodes) - 1]), *head], named


def arm(fixture: Fixture, name: str) -> None:
    net = shaken(CStock(name))
    keywords = torch.randint(2, WORDS, (4, 6, 3)) * (torch.arange(3) < torch.randint(0, 4, (4, 6, 1)))
    # The last stock was not in training.
    stock = torch.tensor([[2, 0, 0], [4, 0, 0], [2, 0, 0], [2, 3, 4]])
    inputs = {"window": torch.randn(4, 6, 5), "keywords": keywords.double(), "stock": stock.double()}
    fixture.gradients(name, *net.described(), net, **inputs)
    fixture.cases[name]["embeddings"] = {"window": None, "keywords": 1, "stock": 2}


def texts(fixture: Fixture, case: str, nodes: list[Node], named: Named, read: Callable[[Tensor], Tensor]) -> None:
    """`read` takes one text's vectors as [words, width]."""
    embed = nn.Embedding(WORDS, 6)
    # No word twice in a text, so that no maximum is tied.
    ids = torch.stack([(1 + torch.randperm(WORDS - 1)[:8]) * (torch.arange(8) < length) for length in [8, 4, 5, 7]])

    def run(batch: Tensor) -> Tensor:
        return torch.stack([read(embed(text[text > 0].long())) for text in batch])

    named = named | {"embedding_1.table": (embed.weight, same)}
    fixture.gradients(case, [("input", "words"), ("embedding", 6), *nodes], named, run, words=ids.double())


def layers_over_texts(fixture: Fixture) -> None:
    same_size, head = nn.Conv1d(6, 21, 3, padding=1), nn.Linear(21, 2)
    nodes: list[Node] = [("conv1d", {"units": 21, "activation": "relu"}), ("max", None), ("dropout", 0.0), ("dense", 2)]
    named = dense("conv1d_1", same_size) | dense("dense_1", head)
    texts(fixture, "text_cnn", nodes, named, lambda x: head(same_size(x.T).relu().amax(-1)))

    unpadded = nn.Conv1d(6, 7, 3)
    nodes = [("conv1d", {"units": 7, "padding": "none"}), ("max_pool", 2), ("mean", None)]
    named = dense("conv1d_1", unpadded)
    texts(fixture, "max_pool", nodes, named, lambda x: functional.max_pool1d(unpadded(x.T), 2).mean(-1))

    both_ways = {"units": 3, "layers": 2, "bidirectional": True}
    lstm, gru = nn.LSTM(6, 3, 2, bidirectional=True), nn.GRU(6, 3, 2, bidirectional=True)
    texts(fixture, "lstm", [("lstm", both_ways), ("last", None)], recurrent("lstm_1", lstm), lambda x: lstm(x)[0][-1])
    texts(fixture, "gru", [("gru", both_ways), ("max", None)], recurrent("gru_1", gru), lambda x: gru(x)[0].amax(0))


if __name__ == "__main__":
    recorded = Fixture()
    for one in ["full", "no_topic", "no_text"]:
        arm(recorded, one)
    layers_over_texts(recorded)
    recorded.write("cstock.safetensors")
