"""Padding images to a size that a strided network can halve, and cutting them back."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from flopcount.kernels import cpu
from flopcount.kernels.arguments import Size, image_shape, whole, window


@partial(jax.jit, static_argnames="multiple")
def pad_to_multiple(images: jax.Array, multiple: int) -> jax.Array:
    """Height and width reflect-padded to a multiple, centred, with the odd pixel last."""
    _, height, width, _ = image_shape(images)
    missing = [-side % whole("multiple", multiple) for side in (height, width)]
    edges = [(n // 2, n - n // 2) for n in missing]
    result: jax.Array = lax.platform_dependent(
        cuda=lambda: reflect_by_index(images, edges),
        default=lambda: jnp.pad(images, [(0, 0), *edges, (0, 0)], "reflect"),
    )
    return result


def reflect_by_index(images: jax.Array, edges: Sequence[tuple[int, int]]) -> jax.Array:
    """One kernel on a GPU, where ``jnp.pad`` stores the batch between its two axes."""
    rows, columns = (
        np.pad(np.arange(side, dtype=np.int32), edge, "reflect")
        for side, edge in zip(images.shape[1:3], edges, strict=True)
    )
    return images.at[:, rows[:, None], columns].get(
        mode="promise_in_bounds", wrap_negative_indices=False
    )


@partial(jax.jit, static_argnames="size")
def crop_to(images: jax.Array, size: Size) -> jax.Array:
    """The central ``size``, a side or (height, width): the inverse of ``pad_to_multiple``."""
    _, height, width, _ = image_shape(images)
    rows, columns = window(size, height, width)
    top, left = (height - rows) // 2, (width - columns) // 2
    result: jax.Array = lax.platform_dependent(
        cpu=lambda: cpu.window(images, (top, left), (rows, columns)),
        default=lambda: images[:, top : top + rows, left : left + columns],
    )
    return result
