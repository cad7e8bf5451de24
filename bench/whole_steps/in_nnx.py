"""An encoder of patches and a decoder with grouped-query attention, in Flax NNX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from bench.whole_steps.layouts import Layout
from bench.whole_steps.steps import Model, cross_entropy, labelled_images, tokens


class _Grouped(nnx.Module):
    """Four query heads to a key, with attention and the MLP side by side as in PaLM."""

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        linear = partial(nnx.Linear, use_bias=False, dtype=jnp.bfloat16, rngs=rngs)
        self.norm = nnx.RMSNorm(width, dtype=jnp.bfloat16, rngs=rngs)
        self.query, self.out = linear(width, width), linear(width, width)
        self.key, self.value = linear(width, width // 4), linear(width, width // 4)
        self.up, self.down = linear(width, 4 * width), linear(4 * width, width)

    def __call__(self, x: jax.Array) -> jax.Array:
        y = self.norm(x)
        heads = (f(y).reshape(*x.shape[:2], -1, 128) for f in (self.query, self.key, self.value))
        mixed = jax.nn.dot_product_attention(*heads, is_causal=True).reshape(x.shape)
        return x + self.out(mixed) + self.down(nnx.relu(self.up(y)) ** 2)


def grouped(
    layers: int, width: int, vocabulary: int, batch: int, length: int, layout: Layout,
    *, remat: bool = False,
) -> Model:  # fmt: skip
    def layer(x: jax.Array, block: _Grouped) -> jax.Array:
        return layout.constrain(block(x), "b..")

    class Decoder(nnx.Module):
        def __init__(self, rngs: nnx.Rngs) -> None:
            self.embed = nnx.Embed(vocabulary, width, dtype=jnp.bfloat16, rngs=rngs)
            self.blocks = nnx.vmap(partial(_Grouped, width))(rngs.fork(split=layers))
            self.head = nnx.Linear(width, vocabulary, dtype=jnp.bfloat16, rngs=rngs)

        def __call__(self, inputs: jax.Array) -> jax.Array:
            stack = nnx.scan(nnx.remat(layer) if remat else layer, out_axes=nnx.Carry)
            x = stack(layout.constrain(self.embed(inputs), "b.."), self.blocks)
            return layout.constrain(30 * jnp.tanh(self.head(x) / 30), "b.t")

    return _model(Decoder, *tokens(batch, length))


def vit(
    layers: int, width: int, batch: int, side: int, layout: Layout, *, dtype: str = "bfloat16"
) -> Model:
    class Block(nnx.Module):
        def __init__(self, **common: Any) -> None:
            self.first, self.second = nnx.LayerNorm(width, **common), nnx.LayerNorm(width, **common)
            self.attend = nnx.MultiHeadAttention(width // 64, width, decode=False, **common)
            self.up = nnx.Linear(width, 4 * width, **common)
            self.down = nnx.Linear(4 * width, width, **common)

        def __call__(self, x: jax.Array) -> jax.Array:
            x += self.attend(self.first(x))
            return layout.constrain(x + self.down(nnx.gelu(self.up(self.second(x)))), "b..")

    class ViT(nnx.Module):
        def __init__(self, rngs: nnx.Rngs) -> None:
            self.patches = nnx.Conv(3, width, (16, 16), 16, dtype=dtype, rngs=rngs)
            self.positions = nnx.Param(jnp.zeros(((side // 16) ** 2 + 1, width)))
            self.blocks = nnx.Sequential(*(Block(dtype=dtype, rngs=rngs) for _ in range(layers)))
            self.head = nnx.Linear(width, 1000, rngs=rngs)

        def __call__(self, images: jax.Array) -> jax.Array:
            x = self.patches(images).reshape(len(images), -1, width)
            x = jnp.pad(x, ((0, 0), (1, 0), (0, 0))) + self.positions[...].astype(dtype)
            return self.head(self.blocks(x)[:, 0])  # of the class token

    return _model(ViT, *labelled_images(batch, side))


def _model(make: Callable[[nnx.Rngs], nnx.Module], *batch: jax.ShapeDtypeStruct) -> Model:
    graph = nnx.graphdef(nnx.eval_shape(lambda: make(nnx.Rngs(0))))

    def loss(weights: Any, key: jax.Array, inputs: jax.Array, targets: jax.Array) -> jax.Array:
        return cross_entropy(nnx.merge(graph, weights)(inputs), targets)

    return Model(lambda key: nnx.state(make(nnx.Rngs(key))), loss, *batch)
