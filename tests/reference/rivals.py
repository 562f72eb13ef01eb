"""Writes rivals.safetensors: the outputs and gradients of neuralforecast 3.3's Transformer, Informer and FEDformer.

Needs `pip install --no-deps neuralforecast==3.3.0`. Its training framework is replaced by an empty base class. Where
ablate departs from it on purpose (docs/networks.md), the change is made here from outside, with a comment.
"""

import copy
import importlib
import importlib.util
import sys
from types import ModuleType, SimpleNamespace
from unittest import mock

import torch
from network_cases import WINDOW, Fixture, Named, Node, dense, norm, same, shaken
from torch import Tensor, nn


class BareModel(nn.Module):
    def __init__(self, h: int, **_: object) -> None:
        super().__init__()
        self.h, self.futr_exog_size, self.loss = h, 0, SimpleNamespace(outputsize_multiplier=1)


def load(name: str) -> ModuleType:
    """One module of neuralforecast.models, without the packages' imports of Lightning and Ray."""
    if "neuralforecast" not in sys.modules:
        root = importlib.util.find_spec("neuralforecast").submodule_search_locations[0]
        for package, folder in [("neuralforecast", root), ("neuralforecast.models", f"{root}/models")]:
            sys.modules[package] = ModuleType(package)
            sys.modules[package].__path__ = [folder]
        sys.modules["neuralforecast.common._base_model"] = SimpleNamespace(BaseModel=BareModel)
        sys.modules["neuralforecast.losses.pytorch"] = SimpleNamespace(MAE=object)
    return importlib.import_module(f"neuralforecast.models.{name}")


def reorder(inner: nn.Module, *axes: int) -> None:
    """Its caller views the result as [batch, steps, heads, size] without moving the axes there first."""
    inner.register_forward_hook(lambda _module, _inputs, result: (result[0].permute(axes).contiguous(), None))


def fix_sample(prefix: str, inner: nn.Module, queries: int, keys: int) -> Named:
    """ProbSparse attention's sample of keys, drawn once."""
    sample = torch.randint(keys, (queries, min(keys, inner.factor * int(torch.tensor(keys).log().ceil()))))
    forward = inner.forward

    def with_sample(*args: object, **options: object) -> object:
        with mock.patch("torch.randint", return_value=sample):
            return forward(*args, **options)

    inner.forward = with_sample
    reorder(inner, 0, 2, 1, 3)
    return {f"{prefix}.sample": (sample, same)}


def attention(prefix: str, layer: nn.Module, layer_norm: nn.Module, queries: int, keys: int) -> Named:
    named = norm(f"{prefix}.norm", layer_norm) | dense(f"{prefix}.output", layer.out_projection)
    for part in ["query", "key", "value"]:
        named |= dense(f"{prefix}.{part}", getattr(layer, f"{part}_projection"))
    if hasattr(layer.inner_attention, "factor"):
        return named | fix_sample(prefix, layer.inner_attention, queries, keys)
    # Only the path that also returns the weights applies the decoder's causal mask.
    layer.inner_attention.output_attention = True
    return named


def feed_forward(prefix: str, block: nn.Module, layer_norm: nn.Module) -> Named:
    return (
        dense(f"{prefix}.hidden", block.conv1)
        | dense(f"{prefix}.output", block.conv2)
        | norm(f"{prefix}.norm", layer_norm)
    )


def distilling(module: nn.Module) -> Named:
    # The normalisation takes the convolution's bias out again.
    module.downConv.bias = None
    running = {
        "distil_1.norm.mean": (module.norm.running_mean, same),
        "distil_1.norm.variance": (module.norm.running_var, same),
    }
    return dense("distil_1", module.downConv) | norm("distil_1.norm", module.norm) | running


def embedding(width: int) -> Node:
    return ("conv1d", {"units": width, "padding": "circular", "bias": False})


def forecast(model: nn.Module, window: Tensor) -> Tensor:
    return model({"insample_y": window, "futr_exog": None})


def encoder_decoder(fixture: Fixture, case: str, steps: int, sparse: int | None) -> None:
    sizes = {"h": 1, "input_size": steps, "hidden_size": 10, "n_head": 2, "conv_hidden_size": 7, "dropout": 0.0}
    model = (
        load("informer").Informer(factor=sparse, **sizes)
        if sparse
        else load("vanillatransformer").VanillaTransformer(**sizes)
    )
    model = shaken(model)
    options = {"heads": 2, "ffn": 7, "activation": "gelu", "sparse": sparse}
    named = dense("conv1d_2", model.enc_embedding.value_embedding.tokenConv)
    named |= dense("conv1d_1", model.dec_embedding.value_embedding.tokenConv)
    lengths = [steps, (steps + 3) // 2 if sparse else steps]
    for number, (block, length) in enumerate(zip(model.encoder.attn_layers, lengths, strict=True), 1):
        named |= attention(f"encoder_{number}.layer_1.attention", block.attention, block.norm1, length, length)
        named |= feed_forward(f"encoder_{number}.layer_1.ffn", block, block.norm2)
    block, tokens = model.decoder.layers[0], (steps + 1) // 2 + 1
    named |= attention("decoder_1.layer_1.attention", block.self_attention, block.norm1, tokens, tokens)
    named |= attention("decoder_1.layer_1.cross", block.cross_attention, block.norm2, tokens, lengths[1])
    named |= feed_forward("decoder_1.layer_1.ffn", block, block.norm3) | dense("dense_1", model.decoder.projection)
    named |= norm("layer_norm_1", model.encoder.norm) | norm("layer_norm_2", model.decoder.norm)
    named |= distilling(model.encoder.conv_layers[0]) if sparse else {}

    nodes: list[Node] = [WINDOW, ("start_tokens", None), embedding(10), ("positions", "sinusoidal")]
    nodes += [(*embedding(10), [0]), ("positions", "sinusoidal"), ("encoder", options)]
    nodes += [*([("distil", None)] if sparse else []), ("encoder", options), ("layer_norm", None)]
    nodes += [("decoder", options, [3, len(nodes) - 1]), ("layer_norm", None), ("last", None), ("dense", 1)]
    window = torch.randn(3, steps, 1)
    fixture.gradients(case, nodes, named, lambda x: forecast(model, x), window=window)
    fixture.keep(f"{case}/prediction", forecast(model.eval(), window[:2]))


def fourier(prefix: str, layer: nn.Module) -> Named:
    """Names one of FEDformer's attention layers, whose unused projections ablate leaves out."""
    inner, crossed = layer.inner_correlation, hasattr(layer.inner_correlation, "index_kv")
    reorder(inner, 0, 3, 1, 2)
    # Weights large enough for this layer to matter, and scores small enough for tanh not to saturate.
    inner.weights1 = nn.Parameter(torch.randn_like(inner.weights1, dtype=torch.cdouble) * (100 if crossed else 0.5))
    named = dense(f"{prefix}.query", layer.query_projection) | dense(f"{prefix}.output", layer.out_projection)
    named[f"{prefix}.filter"] = (inner.weights1, lambda w: torch.view_as_real(w.resolve_conj()).permute(0, 3, 1, 4, 2))
    named[f"{prefix}.query.frequencies"] = (torch.tensor(inner.index_q if crossed else inner.index), same)
    if crossed:
        layer.query_projection.weight.data *= 0.05
        layer.query_projection.bias.data *= 0.05
        named |= dense(f"{prefix}.key", layer.key_projection) | {
            f"{prefix}.key.frequencies": (torch.tensor(inner.index_kv), same)
        }
    return named


def fourier_modes(fixture: Fixture) -> None:
    """Cross attention between unlike lengths, on scattered modes."""
    fedformer = load("fedformer")
    inner = fedformer.FourierCrossAttention(24, 24, 8, 13, modes=3)
    inner.index_q, inner.index_kv = [0, 2, 3], [1, 4, 5]
    layer, queries, keys = fedformer.AutoCorrelationLayer(inner, 24, 8), nn.Linear(2, 24), nn.Linear(3, 24)
    named = fourier("fourier_attention_1", layer) | dense("dense_1", queries) | dense("dense_2", keys)
    nodes: list[Node] = [
        WINDOW,
        ("dense", 24),
        ("input", "memory"),
        ("dense", 24),
        ("fourier_attention", {"modes": 3}, [1, 3]),
    ]

    def run(window: Tensor, memory: Tensor) -> Tensor:
        return layer(queries(window), keys(memory), keys(memory), None)[0]

    fixture.gradients("fourier_attention", nodes, named, run, window=torch.randn(2, 8, 2), memory=torch.randn(2, 13, 3))


def decomposition(fixture: Fixture) -> None:
    """An average wider than the window."""
    embed, split = nn.Linear(2, 3), load("fedformer").SeriesDecomp(25)
    nodes: list[Node] = [WINDOW, ("dense", 3), ("seasonal", 25), ("trend", 25, [1]), ("concat", None, [2, 3])]
    fixture.gradients(
        "decomposition",
        nodes,
        dense("dense_1", embed),
        lambda x: torch.cat(split(embed(x)), 2),
        window=torch.randn(2, 5, 2),
    )


def fedformer(fixture: Fixture, steps: int, width: int, modes: int) -> None:
    # The lowest modes: of a scattered set, its FourierBlock would move each mode to a lower frequency.
    sizes = {"hidden_size": width, "conv_hidden_size": 5, "dropout": 0.0, "MovingAvg_window": 5, "modes": modes}
    model = shaken(load("fedformer").FEDformer(h=1, input_size=steps, mode_select="low", **sizes))
    # Its encoder layers share one filter.
    model.encoder.attn_layers[1] = copy.deepcopy(model.encoder.attn_layers[1])
    level, decoder = nn.Linear(1, 1), model.decoder.layers[0]
    nodes: list[Node] = [WINDOW]

    def then(name: str, options: object = None, *inputs: int) -> int:
        nodes.append((name, options, list(inputs) or [len(nodes) - 1]))
        return len(nodes) - 1

    def with_feed_forward(x: int) -> int:
        then("dense", {"units": 5, "activation": "gelu", "bias": False}, x)
        return then("add", None, x, then("dense", {"units": width, "bias": False}))

    def with_fourier(x: int) -> int:
        return then("add", None, x, then("fourier", {"modes": modes}, x))

    then("seasonal", 5), then("start_tokens")
    first = with_fourier(then(*embedding(width)))
    x = then(*embedding(width), 0)
    for _ in range(2):
        x = then("seasonal", 5, with_feed_forward(then("seasonal", 5, with_fourier(x))))
    memory, x = then("centre", None, then("layer_norm")), then("seasonal", 5, first)
    second = then("add", None, x, then("fourier_attention", {"modes": modes}, x, memory))
    third = with_feed_forward(then("seasonal", 5))
    then("seasonal", 5), then("layer_norm"), then("centre"), then("last")
    seasons = then("dense", 1)
    then("add", None, first, second, third), then("trend", 5)
    trend = then("last", None, then(*embedding(1)))
    then("add", None, seasons, trend, then("dense", 1, then("mean", None, 0)))

    named = dense("conv1d_1", model.dec_embedding.value_embedding.tokenConv) | dense("conv1d_3", decoder.projection)
    named |= dense("conv1d_2", model.enc_embedding.value_embedding.tokenConv) | fourier(
        "fourier_1", decoder.self_attention
    )
    for number, block in enumerate([*model.encoder.attn_layers, decoder], 1):
        named |= dense(f"dense_{2 * number - 1}", block.conv1) | dense(f"dense_{2 * number}", block.conv2)
        named |= (
            fourier("fourier_attention_1", block.cross_attention)
            if block is decoder
            else fourier(f"fourier_{number + 1}", block.attention)
        )
    named |= norm("layer_norm_1", model.encoder.norm.layernorm) | norm("layer_norm_2", model.decoder.norm.layernorm)
    named |= dense("dense_7", model.decoder.projection) | dense("dense_8", level)

    def run(window: Tensor) -> Tensor:
        # Its trend starts from the window's mean. ablate's target is not one of the inputs, so that passes a layer.
        return forecast(model, window)[:, 0] - window.mean(1) + level(window.mean(1))

    fixture.gradients(f"fedformer_{steps}", nodes, named, run, window=torch.randn(3, steps, 1))


if __name__ == "__main__":
    recorded = Fixture()
    encoder_decoder(recorded, "transformer", 7, None)
    encoder_decoder(recorded, "informer_29", 29, 2)
    encoder_decoder(recorded, "informer_5", 5, 1)
    decomposition(recorded)
    # Its Fourier layers ask for single precision by name.
    with mock.patch("torch.cfloat", torch.cdouble):
        fourier_modes(recorded)
        fedformer(recorded, 22, 16, 4)
        fedformer(recorded, 6, 8, 64)
    recorded.write("rivals.safetensors")
