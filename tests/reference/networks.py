"""Writes networks.safetensors: PyTorch's outputs, gradients and losses for each layer, on odd shapes."""

from collections.abc import Callable

import torch
from network_cases import WINDOW, Fixture, Named, Node, dense, norm, same, shaken
from torch import Tensor, nn
from torch.nn import functional


def recurrent(prefix: str, module: nn.RNNBase) -> Named:
    named: Named = {}
    for name, parameter in module.named_parameters():
        kind, source, layer, *reverse = name.split("_")
        parts = [prefix, f"layer_{int(layer[1:]) + 1}", *reverse, {"ih": "input", "hh": "state"}[source], kind]
        named[".".join(parts)] = (parameter, torch.t)
    return named


def encoder(prefix: str, block: nn.TransformerEncoderLayer) -> Named:
    named: Named = {}
    for place, part in enumerate(["query", "key", "value"]):
        for kind in ["weight", "bias"]:
            packed = getattr(block.self_attn, f"in_proj_{kind}")
            named[f"{prefix}.attention.{part}.{kind}"] = (packed, lambda w, place=place: w.chunk(3)[place].t())
    named |= dense(f"{prefix}.attention.output", block.self_attn.out_proj) | norm(
        f"{prefix}.attention.norm", block.norm1
    )
    named |= dense(f"{prefix}.ffn.hidden", block.linear1) | dense(f"{prefix}.ffn.output", block.linear2)
    return named | norm(f"{prefix}.ffn.norm", block.norm2)


def after_dense(
    fixture: Fixture,
    case: str,
    shape: tuple[int, int, int],
    nodes: list[Node],
    named: Named,
    run: Callable[[Tensor], Tensor],
) -> None:
    """The dense layer's gradient checks the gradient that the layers after it pass down."""
    samples, steps, width = shape
    embed = nn.Linear(3, width)
    nodes, named = [WINDOW, ("dense", width), *nodes], dense("dense_1", embed) | named
    fixture.gradients(case, nodes, named, lambda x: run(embed(x)), window=torch.randn(samples, steps, 3))


def simple_layers(fixture: Fixture) -> None:
    for name in ["relu", "gelu", "elu", "tanh", "sigmoid"]:
        after_dense(fixture, name, (3, 5, 11), [(name, None)], {}, getattr(functional, name))
    layer_norm = shaken(nn.LayerNorm(19))
    after_dense(fixture, "layer_norm", (3, 5, 19), [("layer_norm", None)], norm("layer_norm_1", layer_norm), layer_norm)
    after_dense(fixture, "mean", (3, 7, 9), [("mean", None)], {}, lambda x: x.mean(1))
    after_dense(fixture, "add_to_itself", (2, 3, 5), [("add", None, [1, 1, 1])], {}, lambda x: 3 * x)
    angles = torch.arange(6)[:, None] / 10000 ** (torch.arange(0, 7, 2) / 7)
    waves = torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, :7]
    after_dense(fixture, "sinusoidal", (2, 6, 7), [("positions", "sinusoidal")], {}, lambda x: x + waves)

    steps, facts, head = nn.Linear(3, 5), nn.Linear(2, 9, bias=False), nn.Linear(34, 2)

    def two_inputs(window: Tensor, company: Tensor) -> Tensor:
        shared = steps(window).relu()
        return head(torch.cat([shared.flatten(1), facts(company).tanh(), shared[:, -1]], 1))

    nodes: list[Node] = [
        WINDOW,
        ("dense", {"units": 5, "activation": "relu"}),
        ("flatten", None),
        ("input", "company"),
        ("dense", {"units": 9, "activation": "tanh", "bias": False}),
        ("last", None, [1]),
        ("concat", None, [2, 4, 5]),
        ("dense", 2),
    ]
    named = dense("dense_1", steps) | dense("dense_2", facts) | dense("dense_3", head)
    fixture.gradients("two_inputs", nodes, named, two_inputs, window=torch.randn(7, 4, 3), company=torch.randn(7, 2))


def convolutions(fixture: Fixture) -> None:
    def over_time(run: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        return lambda x: run(x.mT).mT

    for size, padding, settings in [
        (4, "zeros", {"padding": "same"}),
        (3, "circular", {"padding": 1, "padding_mode": "circular"}),
        (2, "none", {}),
    ]:
        conv = nn.Conv1d(5, 7, size, **settings)
        nodes: list[Node] = [("conv1d", {"units": 7, "size": size, "padding": padding})]
        after_dense(fixture, f"conv1d_{padding}", (3, 6, 5), nodes, dense("conv1d_1", conv), over_time(conv))
    pool = over_time(nn.MaxPool1d(3, 2))
    after_dense(fixture, "max_pool", (3, 8, 11), [("max_pool", {"size": 3, "stride": 2})], {}, pool)
    # Overlapping windows repeat their maxima, so the second pooling meets ties.
    ties = over_time(nn.Sequential(nn.MaxPool1d(3, 1), nn.MaxPool1d(2)))
    after_dense(fixture, "tied_pool", (2, 9, 5), [("max_pool", {"size": 3, "stride": 1}), ("max_pool", 2)], {}, ties)
    after_dense(fixture, "max", (3, 8, 11), [("max", None)], {}, lambda x: x.amax(1))


def blocks(fixture: Fixture) -> None:
    for shape, heads, ffn, layers, activation in [
        ((3, 7, 15), 3, 22, 2, "relu"),
        ((2, 53, 18), 1, 9, 1, "gelu"),
        ((5, 1, 4), 2, 3, 1, "relu"),
    ]:
        stack = [
            shaken(nn.TransformerEncoderLayer(shape[2], heads, ffn, 0.0, activation, batch_first=True))
            for _ in range(layers)
        ]
        named = {k: v for n, block in enumerate(stack, 1) for k, v in encoder(f"encoder_1.layer_{n}", block).items()}
        options = {"heads": heads, "ffn": ffn, "layers": layers, "activation": activation}
        after_dense(fixture, f"encoder_{shape[1]}", shape, [("encoder", options)], named, nn.Sequential(*stack))
    for name, kind in [("gru", nn.GRU), ("lstm", nn.LSTM)]:
        for shape, units, layers, both in [
            ((7, 9, 5), 19, 1, False),
            ((3, 4, 6), 5, 2, True),
            ((1, 1, 4), 1, 1, False),
        ]:
            cell = kind(shape[2], units, layers, batch_first=True, bidirectional=both)
            nodes: list[Node] = [(name, {"units": units, "layers": layers, "bidirectional": both})]
            after_dense(
                fixture, f"{name}_{units}", shape, nodes, recurrent(f"{name}_1", cell), lambda x, cell=cell: cell(x)[0]
            )


def ten_steps(
    fixture: Fixture, case: str, options: dict[str, object], labels: Tensor, loss: Callable[[Tensor, Tensor], Tensor]
) -> None:
    """A small TEGRU trained on one batch."""
    outputs = 1 if labels.is_floating_point() else 3
    embed, positions = nn.Linear(3, 6), nn.Parameter(0.1 * torch.randn(5, 6))
    block = shaken(nn.TransformerEncoderLayer(6, 2, 7, 0.0, batch_first=True))
    gru, head = nn.GRU(6, 5, batch_first=True), nn.Linear(5, outputs)
    named = dense("dense_1", embed) | {"positions_1.table": (positions, same)} | encoder("encoder_1.layer_1", block)
    named |= recurrent("gru_1", gru) | dense("dense_2", head)
    nodes: list[Node] = [WINDOW, ("dense", 6), ("positions", "learned"), ("encoder", {"heads": 2, "ffn": 7})]
    nodes += [("gru", 5), ("last", None), ("dense", outputs)]
    window = torch.randn(len(labels), 5, 3)
    training = {"epochs": 10, "batch": len(labels), "learning_rate": 0.01, **options}
    fixture.begin(case, nodes, named, {"window": window}, training=training, outputs=outputs)

    parameters = [positions, *nn.ModuleList([embed, block, gru, head]).parameters()]
    adam, losses = torch.optim.Adam(parameters, 0.01, weight_decay=options.get("weight_decay", 0)), []
    for _ in range(10):
        adam.zero_grad()
        losses.append(loss(head(gru(block(embed(window) + positions))[0][:, -1]).squeeze(1), labels))
        losses[-1].backward()
        nn.utils.clip_grad_norm_(parameters, options.get("clip", torch.inf))
        adam.step()
    fixture.keep(f"{case}/labels", labels)
    fixture.keep(f"{case}/losses", torch.stack(losses))


def training(fixture: Fixture) -> None:
    def directional(predicted: Tensor, actual: Tensor) -> Tensor:
        unchanged = 0.25
        return ((predicted - actual) ** 2 + (-(predicted - unchanged) * (actual - unchanged)).relu()).mean()

    values, classes = torch.randn(11), torch.tensor([0, 1, 1, 1, 2, 1, 1, 0, 1, 1, 1])
    balanced = nn.CrossEntropyLoss(len(classes) / (3 * classes.bincount()))
    ten_steps(fixture, "mse", {}, values, functional.mse_loss)
    ten_steps(fixture, "mae", {"loss": "mae", "weight_decay": 0.1}, values, functional.l1_loss)
    ten_steps(fixture, "huber", {"loss": "huber", "clip": 0.2, "weight_decay": 0.01}, values, functional.huber_loss)
    ten_steps(fixture, "directional", {"loss": "directional"}, values, directional)
    ten_steps(fixture, "cross_entropy", {}, classes, functional.cross_entropy)
    ten_steps(fixture, "balanced", {"class_weights": "balanced"}, classes, balanced)


if __name__ == "__main__":
    recorded = Fixture()
    simple_layers(recorded)
    blocks(recorded)
    training(recorded)
    convolutions(recorded)
    recorded.write("networks.safetensors")
