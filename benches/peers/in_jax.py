"""The networks in JAX. Steps come first in a recurrent layer, whose input terms are one product outside the loop."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import optax
from flax import linen as nn
from jax import Array
from jax import numpy as jnp

from .cases import GRU_UNITS, KEYWORDS, STOCKS, TOPIC, VOCABULARY, Case


class Lstm(nn.Module):
    units: int
    reverse: bool = False

    @nn.compact
    def __call__(self, x: Array, topic: Array | None = None) -> Array:
        terms = nn.Dense(4 * self.units)(x) + (0 if topic is None else nn.Dense(4 * self.units)(topic))
        weight = self.param("state", nn.initializers.lecun_normal(), (self.units, 4 * self.units))

        def advance(carried: tuple[Array, Array], term: Array) -> tuple[tuple[Array, Array], Array]:
            admit, forget, new, emit = jnp.split(term + carried[1] @ weight, 4, -1)
            memory = nn.sigmoid(forget) * carried[0] + nn.sigmoid(admit) * jnp.tanh(new)
            state = nn.sigmoid(emit) * jnp.tanh(memory)
            return (memory, state), state

        start = jnp.zeros((x.shape[1], self.units))
        return jax.lax.scan(advance, (start, start), terms, reverse=self.reverse)[1]


class Gru(nn.Module):
    units: int
    reverse: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        weight = self.param("state", nn.initializers.lecun_normal(), (self.units, 3 * self.units))
        bias = self.param("bias", nn.initializers.zeros, (self.units,))

        def advance(state: Array, term: Array) -> tuple[Array, Array]:
            (reset, update, new), old = jnp.split(term, 3, -1), jnp.split(state @ weight, 3, -1)
            candidate = jnp.tanh(new + nn.sigmoid(reset + old[0]) * (old[2] + bias))
            state = candidate + nn.sigmoid(update + old[1]) * (state - candidate)
            return state, state

        start = jnp.zeros((x.shape[1], self.units))
        return jax.lax.scan(advance, start, nn.Dense(3 * self.units)(x), reverse=self.reverse)[1]


def drop(x: Array, rate: float) -> Array:
    return nn.Dropout(rate, deterministic=False)(x)


def encode(x: Array, heads: int, rate: float) -> Array:
    width = x.shape[-1]
    attention = nn.MultiHeadDotProductAttention(heads, dropout_rate=rate, broadcast_dropout=False, deterministic=False)
    x = nn.LayerNorm()(x + drop(attention(x), rate))
    return nn.LayerNorm()(x + drop(nn.Dense(width)(drop(nn.relu(nn.Dense(4 * width)(x)), rate)), rate))


def attend(items: Array, axis: int = -2) -> Array:
    return (items * nn.softmax(nn.sigmoid(nn.Dense(1)(items)), axis)).sum(axis)


def convolve_and_pool(x: Array, filters: int) -> Array:
    """As a product of shifted copies, which XLA runs faster on a CPU than its convolution."""
    padded = jnp.pad(x, ((1, 1), (0, 0), (0, 0)))
    return nn.relu(nn.Dense(filters)(jnp.concatenate([padded[:-2], x, padded[2:]], -1)).max(0))


class Network(nn.Module):
    case: Case

    @nn.compact
    def __call__(self, *inputs: Array) -> Array:
        return nn.Dense(self.case.outputs)(getattr(self, self.case.model)(self.case.width, *inputs))

    def tegru(self, width: int, window: Array) -> Array:
        places = self.param("places", nn.initializers.normal(0.02), (self.case.lookback, width))
        return Gru(GRU_UNITS)(encode(nn.Dense(width)(window) + places, self.case.heads, 0.0).swapaxes(0, 1))[-1]

    def lstm(self, width: int, window: Array) -> Array:
        return Lstm(width)(drop(Lstm(width)(window.swapaxes(0, 1)), 0.5))[-1]

    def earnings(self, width: int, window: Array) -> Array:
        x = nn.Dense(width)(window) + jnp.sin(jnp.arange(self.case.lookback * width).reshape(-1, width))
        return encode(encode(x, self.case.heads, 0.5), self.case.heads, 0.5).mean(1)

    def han(self, width: int, news: Array, vectors: Array) -> Array:
        days = attend(attend(vectors[news.swapaxes(0, 1)]))
        both = jnp.concatenate([Gru(width)(days), Gru(width, reverse=True)(days)], -1)
        return nn.relu(nn.Dense(32)(nn.relu(nn.Dense(64)(attend(both, 0)))))

    def cstock(self, width: int, prices: Array, keywords: Array, stocks: Array) -> Array:
        prices = prices.swapaxes(0, 1)
        for _ in range(2):
            prices = jnp.concatenate([Lstm(width)(prices), Lstm(width, reverse=True)(prices)], -1)
        ranks = self.param("ranks", nn.initializers.constant(0.3), (KEYWORDS, 1))
        bias = self.param("bias", nn.initializers.zeros, (width,))
        days = (ranks * nn.Embed(VOCABULARY, width)(keywords.swapaxes(0, 1))).sum(-2) + bias
        topic = nn.Embed(STOCKS, TOPIC)(stocks)
        text = convolve_and_pool(Lstm(width)(Lstm(width)(days, topic), topic), width)
        return nn.relu(nn.Dense(64)(jnp.concatenate([prices[-1], text], -1)))

    def text_cnn(self, width: int, words: Array) -> Array:
        return drop(convolve_and_pool(nn.Embed(VOCABULARY, width)(words.T), 2 * width), 0.5)


def optimiser_step(case: Case) -> Callable[[], None]:
    # The default generator is slower on a CPU.
    network, adam, key = Network(case), optax.adam(1e-4), jax.random.key(0, impl="rbg")
    inputs, labels = jax.tree.map(jnp.asarray, case.random_batch())
    draw = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    if case.model == "han":
        inputs.append(jax.device_put(draw((VOCABULARY, 2 * case.width))))

    @partial(jax.jit, donate_argnums=0)
    def update(state: Any, inputs: list[Array], labels: Array, key: Array) -> Any:
        def loss(weights: Any) -> Array:
            outputs = network.apply(weights, *inputs, rngs={"dropout": key})
            measure = optax.squared_error if case.outputs == 1 else optax.softmax_cross_entropy_with_integer_labels
            return measure(outputs, labels).mean()

        changes, moments = adam.update(jax.grad(loss)(state[0]), state[1])
        return optax.apply_updates(state[0], changes), moments

    # Compiling JAX's own initialisers takes longer than compiling the step.
    first = jax.tree.map(
        lambda like: jax.device_put(0.1 * draw(like.shape)), jax.eval_shape(network.init, key, *inputs)
    )
    state = first, jax.jit(adam.init)(first)

    def step() -> None:
        nonlocal state
        state = jax.block_until_ready(update(state, inputs, labels, key))

    return step
