"""A language model of GRUs and an MLP-Mixer, in Haiku."""

from collections.abc import Callable

import haiku as hk
import jax
import jax.numpy as jnp

from bench.whole_steps.layouts import Layout
from bench.whole_steps.steps import Model, cross_entropy, labelled_images, tokens


def gru(layers: int, width: int, vocabulary: int, batch: int, length: int, layout: Layout) -> Model:
    def logits(inputs: jax.Array) -> jax.Array:
        core = hk.DeepRNN([hk.GRU(width) for _ in range(layers)])  # one loop for all layers
        xs = layout.constrain(hk.Embed(vocabulary, width)(inputs), "b..")
        xs, _ = hk.dynamic_unroll(core, xs, core.initial_state(len(xs)), time_major=False)
        return hk.Linear(vocabulary)(hk.dropout(hk.next_rng_key(), 0.2, xs))

    return _model(logits, *tokens(batch, length))


def mixer(layers: int, width: int, batch: int, side: int, layout: Layout) -> Model:
    def mlp(x: jax.Array, hidden: int) -> jax.Array:
        with hk.name_scope("mlp"):  # or the second is up_1, a name that the layout doesn't split
            y = jax.nn.gelu(hk.Linear(hidden, name="up")(x))
            return hk.Linear(x.shape[-1], name="down")(y)

    def logits(images: jax.Array) -> jax.Array:
        x = hk.Conv2D(width, 16, 16)(images).reshape(len(images), -1, width)
        for _ in range(layers):
            x += mlp(hk.LayerNorm(-1, True, True)(x).mT, width // 2).mT
            x += mlp(hk.LayerNorm(-1, True, True)(x), 4 * width)
        return hk.Linear(1000)(x.mean(1))

    return _model(logits, *labelled_images(batch, side))


def _model(logits: Callable[[jax.Array], jax.Array], *batch: jax.ShapeDtypeStruct) -> Model:
    init, loss = hk.transform(lambda inputs, targets: cross_entropy(logits(inputs), targets))
    return Model(lambda key: init(key, *map(jnp.zeros_like, batch)), loss, *batch)
