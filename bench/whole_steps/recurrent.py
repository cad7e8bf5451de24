"""A language model of stacked LSTMs, in plain JAX."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from bench.whole_steps.layouts import Layout
from bench.whole_steps.steps import Model, cross_entropy, tokens, zeros

_CHUNK = 32  # steps


def lstm(
    layers: int, width: int, vocabulary: int, batch: int, length: int, layout: Layout,
    *, remat: str = "", dtype: str = "float32",
) -> Model:  # fmt: skip
    """``remat`` recomputes each "step", each "chunk" of steps or each "layer"."""
    layer = {"input": (width, 4 * width), "hidden": (width, 4 * width), "bias": (4 * width,)}
    shapes = {"embed": (vocabulary, width), "layers": [layer] * layers, "head": (width, vocabulary)}

    def run(xs: jax.Array, weights: Any) -> jax.Array:
        def cell(carry: Any, x: jax.Array) -> Any:
            h, c = carry
            gates = x @ weights["input"] + h @ weights["hidden"] + weights["bias"]
            i, f, g, o = jnp.split(layout.constrain(gates, "b."), 4, -1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        start = (jnp.zeros_like(xs[0]),) * 2
        if remat == "chunk":
            chunk = jax.checkpoint(partial(jax.lax.scan, cell))
            _, hs = jax.lax.scan(chunk, start, xs.reshape(-1, _CHUNK, *xs.shape[1:]))
            return hs.reshape(xs.shape)
        return jax.lax.scan(jax.checkpoint(cell) if remat == "step" else cell, start, xs)[1]

    def loss(weights: Any, key: jax.Array, inputs: jax.Array, targets: jax.Array) -> jax.Array:
        weights = jax.tree.map(lambda x: x.astype(dtype), weights)
        xs = layout.constrain(weights["embed"][inputs.T], ".b.")
        for each in weights["layers"]:
            xs = (jax.checkpoint(run) if remat == "layer" else run)(xs, each)
        return cross_entropy(layout.dot(xs, weights["head"], ".b."), targets.T)

    return Model(partial(zeros, shapes), loss, *tokens(batch, length))
