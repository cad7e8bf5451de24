"""A decoder like Llama's, in plain JAX."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from bench.whole_steps.layouts import Layout
from bench.whole_steps.steps import Model, cross_entropy, tokens, zeros

HEAD_WIDTH = 64
POLICIES = {"full": None, "dots": jax.checkpoint_policies.dots_with_no_batch_dims_saveable}


def llama(
    layers: int, width: int, vocabulary: int, batch: int, length: int, layout: Layout,
    *, scan: bool = False, remat: str = "", dtype: str = "bfloat16",
) -> Model:  # fmt: skip
    layer = dict.fromkeys(("query", "key", "value", "out"), (width, width))
    layer |= {"gate": (width, 3 * width), "up": (width, 3 * width), "down": (3 * width, width)}
    layer |= {"norm1": (width,), "norm2": (width,)}
    stack = {name: (layers, *shape) for name, shape in layer.items()} if scan else [layer] * layers
    ends = {"embed": (vocabulary, width), "norm": (width,), "head": (width, vocabulary)}
    block = partial(_block, layout)
    if remat:
        block = jax.checkpoint(block, policy=POLICIES[remat], prevent_cse=not scan)

    def loss(weights: Any, key: jax.Array, inputs: jax.Array, targets: jax.Array) -> jax.Array:
        x = weights["embed"].at[inputs].get(out_sharding=layout.typed("b.."))
        x = layout.constrain(x.astype(dtype), "b..")
        if scan:
            x, _ = jax.lax.scan(lambda x, each: (block(x, each), None), x, weights["layers"])
        else:
            for each in weights["layers"]:
                x = block(x, each)
        logits = layout.dot(_rms_norm(x, weights["norm"]), weights["head"], "b.t")
        if not layout.axes("tensor"):
            return cross_entropy(logits, targets)
        # Indexing a split vocabulary could gather the logits.
        chosen = jax.nn.one_hot(targets, vocabulary)
        return -(chosen * jax.nn.log_softmax(logits.astype("float32"))).sum(-1).mean()

    return Model(partial(zeros, ends | {"layers": stack}), loss, *tokens(batch, length))


def _block(layout: Layout, x: jax.Array, weights: Any) -> jax.Array:
    y = _rms_norm(x, weights["norm1"])
    query, key, value = (
        layout.dot(y, weights[name], "b.t").reshape(*x.shape[:2], -1, HEAD_WIDTH)
        for name in ("query", "key", "value")
    )
    scores = jnp.einsum("bqhd,bkhd->bhqk", _rotated(query), _rotated(key)) * HEAD_WIDTH**-0.5
    scores = jnp.where(jnp.tri(x.shape[1], dtype=bool), scores.astype("float32"), -1e30)
    mixed = jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores).astype(x.dtype), value)
    x += layout.dot(mixed.reshape(x.shape), weights["out"], "b..")
    y = _rms_norm(x, weights["norm2"])
    y = jax.nn.silu(layout.dot(y, weights["gate"], "b.t")) * layout.dot(y, weights["up"], "b.t")
    return x + layout.dot(y, weights["down"], "b..")


def _rms_norm(x: jax.Array, scale: jax.Array) -> jax.Array:
    y = x.astype("float32")
    return (y * jax.lax.rsqrt((y * y).mean(-1, keepdims=True) + 1e-6) * scale).astype(x.dtype)


def _rotated(x: jax.Array) -> jax.Array:
    frequencies = 1e4 ** (-jnp.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)
    angles = jnp.arange(x.shape[1])[:, None, None] * frequencies
    (a, b), cos, sin = jnp.split(x, 2, -1), jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1).astype(x.dtype)
