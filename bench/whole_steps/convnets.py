"""A ResNet and a VGG in plain JAX. Batch norm keeps no running averages, which take kilobytes."""

from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp

from bench.whole_steps.layouts import Layout
from bench.whole_steps.steps import Model, cross_entropy, labelled_images, zeros


def convnet(
    depth: int, width: int, batch: int, side: int, layout: Layout,
    *, residual: bool = True, groups: int = 0, remat: bool = False, dtype: str = "bfloat16",
) -> Model:  # fmt: skip
    """Three stages of ``depth`` blocks, with batch norm unless ``groups`` are given."""
    widths = [width] + [width << stage for stage in range(3) for _ in range(depth)]
    blocks = [
        {"first": _unit(3, a, b), "second": _unit(3, b, b)}
        | ({"skip": _unit(1, a, b)} if residual and a != b else {})
        for a, b in pairwise(widths)
    ]
    shapes = {"stem": _unit(7, 3, width), "blocks": blocks, "head": (widths[-1], 1000)}
    convolve = partial(_normed_convolution, groups)

    def block(x: jax.Array, weights: Any) -> jax.Array:
        stride = weights["first"]["bias"].size // x.shape[-1]
        if not residual:
            x, stride = _max_pool(x, 2) if stride > 1 else x, 1
        y = convolve(jax.nn.relu(convolve(x, weights["first"], stride)), weights["second"], 1)
        if residual:
            y += convolve(x, weights["skip"], stride) if "skip" in weights else x
        return layout.constrain(jax.nn.relu(y), "b...")

    def loss(weights: Any, key: jax.Array, images: jax.Array, labels: jax.Array) -> jax.Array:
        x = jax.nn.relu(convolve(images.astype(dtype), weights["stem"], 2))
        x = _max_pool(x, 3) if residual else x
        for each in weights["blocks"]:
            x = (jax.checkpoint(block) if remat else block)(x, each)
        return cross_entropy(layout.dot(x.mean((1, 2)), weights["head"], "b."), labels)

    return Model(partial(zeros, shapes), loss, *labelled_images(batch, side))


def _unit(side: int, inputs: int, outputs: int) -> dict[str, tuple[int, ...]]:
    return {"kernel": (side, side, inputs, outputs), "scale": (outputs,), "bias": (outputs,)}


def _normed_convolution(groups: int, x: jax.Array, weights: Any, stride: int) -> jax.Array:
    kernel, order = weights["kernel"].astype(x.dtype), ("NHWC", "HWIO", "NHWC")
    y = jax.lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", dimension_numbers=order)
    if groups:
        z = jax.nn.standardize(y.astype("float32").reshape(*y.shape[:3], groups, -1), (1, 2, 4))
    else:
        z = jax.nn.standardize(y.astype("float32"), (0, 1, 2))
    return (z.reshape(y.shape) * weights["scale"] + weights["bias"]).astype(x.dtype)


def _max_pool(x: jax.Array, side: int) -> jax.Array:
    return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, side, side, 1), (1, 2, 2, 1), "SAME")
