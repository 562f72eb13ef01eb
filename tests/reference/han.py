"""Writes han.safetensors: PyTorch's outputs, gradients and losses for HAN and its arms, on ragged input."""

import torch
from network_cases import Fixture, Named, Node, dense, same
from networks import recurrent
from torch import Tensor, nn
from torch.nn import functional

IDS = 13


class Pool(nn.Module):
    """A weighted mean of the items that are present; equal weights if there is no score."""

    def __init__(self, width: int, score: str | None) -> None:
        super().__init__()
        self.name = score
        self.score = None if score is None else nn.Linear(width, 1, bias=score != "linear")

    def forward(self, items: Tensor, present: Tensor) -> Tensor:
        scores = torch.zeros_like(items[..., :1]) if self.score is None else self.score(items)
        scores = {"sigmoid": torch.sigmoid, "tanh": torch.tanh}.get(self.name or "", same)(scores)
        weights = scores.masked_fill(~present[..., None], -1e30).softmax(-2) * present[..., None]
        return (weights * items).sum(-2)


class Han(nn.Module):
    def __init__(self, width: int, scores: tuple[str | None, ...], frozen: bool, between: bool) -> None:
        super().__init__()
        self.embed = nn.Embedding(IDS, width, padding_idx=0).requires_grad_(not frozen)
        # Its bias makes padding other than zero, and keeps the embedding apart from the pooling.
        self.between = nn.Linear(width, width) if between else nn.Identity()
        self.pools = nn.ModuleList(Pool(size, score) for size, score in zip([width, width, 6], scores, strict=True))
        self.gru = nn.GRU(width, 3, batch_first=True, bidirectional=True)
        self.head = nn.Linear(6, 3)

    def forward(self, ids: Tensor) -> Tensor:
        word, news, day = self.pools
        headlines = word(self.between(self.embed(ids.long())), ids > 0)
        days = self.gru(news(headlines, (ids > 0).any(-1)))[0]
        return self.head(day(days, torch.ones(ids.shape[:2], dtype=torch.bool)))

    def described(self) -> tuple[list[Node], Named]:
        word, news, day = [("attention_pool", pool.name) if pool.name else ("mean", None) for pool in self.pools]
        width, linears = self.embed.embedding_dim, [m for m in (self.between, self.head) if isinstance(m, nn.Linear)]
        nodes: list[Node] = [
            ("input", "news"),
            ("embedding", {"width": width, "frozen": not self.embed.weight.requires_grad}),
            *[("dense", width)] * (len(linears) - 1),
            *[word, news, ("gru", {"units": 3, "bidirectional": True}), day, ("dense", 3)],
        ]
        named: Named = {"embedding_1.table": (self.embed.weight, same), **recurrent("gru_1", self.gru)}
        for kind, layers in [("dense", linears), ("attention_pool", [pool.score for pool in self.pools if pool.name])]:
            for number, layer in enumerate(layers, 1):
                named |= dense(f"{kind}_{number}", layer)
        return nodes, named


def ragged(samples: int) -> Tensor:
    """With short headlines, an empty day, a sample without news and a headline that recurs."""
    shape = (samples, 4, 3, 5)
    ids = torch.randint(1, IDS, shape)
    ids *= torch.arange(5) < torch.randint(1, 6, (*shape[:3], 1))
    ids *= torch.arange(3)[:, None] < torch.randint(1, 4, (*shape[:2], 1, 1))
    ids[0, 1], ids[1], ids[2, 3, 0] = 0, 0, ids[0, 0, 0]
    return ids.double()


def ten_steps(fixture: Fixture) -> None:
    net, ids, labels = Han(5, ("linear",) * 3, False, False), ragged(7), torch.tensor([0, 1, 2, 1, 0, 2, 2])
    training = {"epochs": 10, "batch": 7, "learning_rate": 0.01, "clip": 0.1}
    fixture.begin("ten_steps", *net.described(), {"news": ids}, training=training, outputs=3)
    adam, losses = torch.optim.Adam(net.parameters(), 0.01), []
    for _ in range(10):
        adam.zero_grad()
        losses.append(functional.cross_entropy(net(ids), labels))
        losses[-1].backward()
        nn.utils.clip_grad_norm_(net.parameters(), 0.1)
        adam.step()
    fixture.keep("ten_steps/labels", labels)
    fixture.keep("ten_steps/losses", torch.stack(losses))


if __name__ == "__main__":
    recorded = Fixture()
    for case, network in {
        "sigmoid": Han(167, ("sigmoid",) * 3, False, False),
        "tanh": Han(7, ("tanh",) * 3, False, False),
        "linear": Han(19, ("linear",) * 3, False, False),
        "frozen": Han(8, ("sigmoid",) * 3, True, False),
        "no_word_day": Han(9, (None, "linear", None), False, False),
        "none": Han(6, (None,) * 3, False, False),
        "dense_between": Han(5, ("tanh", None, "linear"), False, True),
    }.items():
        recorded.gradients(case, *network.described(), network, news=ragged(4))
    ten_steps(recorded)
    recorded.write("han.safetensors")
