"""From stored bytes to what a network takes."""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from flopcount.core.errors import InputError
from flopcount.data.arrays import CIFAR_PIXELS
from flopcount.kernels import cpu
from flopcount.kernels.arguments import PerChannel, scale_and_offset, whole

DEPTH_SIDE, DEPTH_BORDER = 32, 2
LEAST_DEPTH_RANGE = 0.01


@jax.jit
def cifar_decode(rows: jax.Array) -> jax.Array:
    """Rows of 3,072 bytes, one colour plane after another, as 32×32 colour images."""
    if rows.ndim != 2 or rows.shape[1] != CIFAR_PIXELS:
        raise InputError(f"rows must have the shape (batch, 3072), not {rows.shape}")
    return rows.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)


@jax.jit
def normalize(
    images: jax.Array, mean: PerChannel, std: PerChannel, max_value: ArrayLike = 255.0
) -> jax.Array:
    """(x/max − mean)/std for each channel, in float32.

    ``max_value`` is 255 whatever the images' type, so pass 1 for floats already on 0..1.

    >>> import numpy as np
    >>> normalize(np.full((1, 1, 1, 2), 4, np.uint8), (0.5, 0), (0.25, 1), max_value=4).tolist()
    [[[[2.0, 1.0]]]]
    """
    if images.ndim < 2:
        raise InputError(f"images must end in (width, channels), not have the shape {images.shape}")
    scale, offset = scale_and_offset(mean, std, max_value, images.shape[-1])
    result: jax.Array = lax.platform_dependent(
        images, scale, offset, cpu=cpu.scale_pixels, default=scale_pixels
    )
    return result


def scale_pixels(images: jax.Array, scale: jax.Array, offset: jax.Array) -> jax.Array:
    leading = range(images.ndim - 1)
    scale, offset = jnp.expand_dims(scale, leading), jnp.expand_dims(offset, leading)
    return images.astype(jnp.float32) * scale + offset


@partial(jax.jit, static_argnames="classes")
def one_hot(labels: jax.Array, classes: int) -> jax.Array:
    """Labels as float32 rows, for a stated number of classes.

    A label outside them gives a row of zeros.
    """
    # A narrow type such as uint8 would wrap around before it reached the last class.
    return jax.nn.one_hot(
        jnp.asarray(labels, jnp.int32), whole("classes", classes), dtype=jnp.float32
    )


@jax.jit
def flatten_cast(images: jax.Array) -> jax.Array:
    """Images as float32 vectors, with their values unchanged."""
    return images.reshape(len(images), math.prod(images.shape[1:])).astype(jnp.float32)


@jax.jit
def depth_minmax(depths: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Dex-Net's 32×32 depth images scaled to 0..1, cut to 28×28, inverted and flattened.

    Also returns a mask of the images whose range exceeds 0.01. A flat image comes out as ones.
    """
    if depths.shape[1:] not in ((DEPTH_SIDE, DEPTH_SIDE), (DEPTH_SIDE, DEPTH_SIDE, 1)):
        raise InputError(f"depths must have the shape (batch, 32, 32[, 1]), not {depths.shape}")
    depths = depths.reshape(-1, DEPTH_SIDE, DEPTH_SIDE).astype(jnp.float32)
    nearest = depths.min(axis=(1, 2), keepdims=True)
    extent = depths.max(axis=(1, 2), keepdims=True) - nearest
    corner, size = (DEPTH_BORDER,) * 2, (DEPTH_SIDE - 2 * DEPTH_BORDER,) * 2

    def invert(centre: jax.Array) -> jax.Array:
        return 1 - (centre - nearest) / jnp.where(extent > 0, extent, 1)

    inverted = lax.platform_dependent(
        cpu=lambda: cpu.window(depths[..., None], corner, size, invert)[..., 0],
        default=lambda: invert(depths[:, DEPTH_BORDER:-DEPTH_BORDER, DEPTH_BORDER:-DEPTH_BORDER]),
    )
    return flatten_cast(inverted), extent[:, 0, 0] > LEAST_DEPTH_RANGE
