"""A ConvNeXt in Equinox: written for one image with its channels first, and then mapped."""

from typing import Any

import equinox as eqx
import jax

from bench.whole_steps.layouts import Layout
from bench.whole_steps.steps import Model, cross_entropy, labelled_images


class _Block(eqx.Module):
    depthwise: eqx.nn.Conv2d
    norm: eqx.nn.LayerNorm
    mlp: eqx.nn.MLP

    def __init__(self, width: int, key: jax.Array) -> None:
        self.depthwise = eqx.nn.Conv2d(width, width, 7, padding=3, groups=width, key=key)
        self.norm = eqx.nn.LayerNorm(width)
        self.mlp = eqx.nn.MLP(width, width, 4 * width, 1, jax.nn.gelu, key=key)

    def __call__(self, x: jax.Array) -> jax.Array:
        pixels = jax.vmap(jax.vmap(lambda pixel: self.mlp(self.norm(pixel)), 1, 1), 1, 1)
        return x + pixels(self.depthwise(x))


def convnext(
    depth: int, width: int, batch: int, side: int, layout: Layout, *, remat: bool = False
) -> Model:
    def make(key: jax.Array) -> Any:
        layers = []
        for a, b, stride in (3, width, 4), (width, 2 * width, 2), (2 * width, 4 * width, 2):
            layers += [eqx.nn.Conv2d(a, b, stride, stride, key=key), *[_Block(b, key)] * depth]
        return layers, eqx.nn.Linear(4 * width, 1000, key=key)

    shapes = eqx.filter_eval_shape(make, jax.eval_shape(jax.random.key, 0))
    static = eqx.filter(shapes, lambda x: isinstance(x, jax.ShapeDtypeStruct), inverse=True)

    def loss(weights: Any, key: jax.Array, images: jax.Array, labels: jax.Array) -> jax.Array:
        (layers, head), x = eqx.combine(weights, static), images.transpose(0, 3, 1, 2)
        for layer in layers:
            x = jax.vmap(eqx.filter_checkpoint(layer) if remat else layer)(x)
        return cross_entropy(jax.vmap(head)(x.mean((2, 3))), labels)

    data = labelled_images(batch, side)
    return Model(lambda key: eqx.filter(make(key), eqx.is_array), loss, *data)
