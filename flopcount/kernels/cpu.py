"""The same results by routes that suit XLA's CPU backend. Other devices never take them.

XLA gives a fused loop the shape of its output. With three channels innermost, it then fills vector
registers by shuffling, at half the speed or less. So these work on whole rows of width × channels
values, and keep XLA from fusing the reshape to NHWC, which is free, back into the loop.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

_OnRows = Callable[[jax.Array], jax.Array]
_LARGEST_INDEX = 2**31 - 1


def scale_pixels(images: jax.Array, scale: jax.Array, offset: jax.Array) -> jax.Array:
    width, channels = images.shape[-2:]
    scaled = row_scaler(scale, offset, width)
    rows = _unfused(lambda: scaled(images.reshape(-1, 1, width * channels)), scale[0])
    return rows.reshape(images.shape)


def row_scaler(scale: jax.Array, offset: jax.Array, width: int) -> _OnRows:
    scales, offsets = (jnp.tile(values, width)[None, None] for values in (scale, offset))
    return lambda rows: rows.astype(jnp.float32) * scales + offsets


def window(
    images: jax.Array, corner: tuple[int, int], size: tuple[int, int], then: _OnRows = lambda r: r
) -> jax.Array:
    """The same part of every image. ``then`` joins the same loop."""
    batch, height, width, channels = images.shape
    (top, left), (rows, columns) = corner, size

    def cut() -> jax.Array:
        whole = images.reshape(batch, height, width * channels)
        return then(whole[:, top : top + rows, left * channels : (left + columns) * channels])

    part = _unfused(cut, images[0, 0, 0, 0]) if images.size else cut()
    return part.reshape(batch, rows, columns, channels)


def can_shift(images: jax.Array, reach: int) -> bool:
    """Whether shifts up to ``reach`` pixels stay within one spare image, at 32-bit indices."""
    batch, height, width, channels = images.shape
    indexable = (batch + 2) * height * width * channels < _LARGEST_INDEX
    return batch > 0 and min(height, width) > reach and indexable


def shift(
    images: jax.Array, down: jax.Array, right: jax.Array, then: _OnRows = lambda rows: rows
) -> jax.Array:
    """Each image read from an offset, with black past its edges. ``then`` joins the same loop.

    A shifted image is one unbroken run of the flattened batch. What the run takes from
    neighbouring rows and images is blacked out, so no image needs a padded copy of its own.
    """
    batch, height, width, channels = images.shape
    row, image = width * channels, height * width * channels
    spaced = jnp.pad(images, [(1, 1), (0, 0), (0, 0), (0, 0)])
    starts = jnp.arange(1, batch + 1, dtype=jnp.int32) * image + down * row + right * channels

    def run_from(start: jax.Array) -> jax.Array:
        return lax.dynamic_slice(spaced.reshape(-1), [start], [image], allow_negative_indices=False)

    def shifted() -> jax.Array:
        rows = jax.vmap(run_from)(starts).reshape(batch, height, row)
        y = jnp.arange(height, dtype=jnp.int32)[None, :, None] + down[:, None, None]
        x = jnp.arange(row, dtype=jnp.int32)[None, None, :] + channels * right[:, None, None]
        inside = ((y >= 0) & (y < height)) & ((x >= 0) & (x < row))
        return then(jnp.where(inside, rows, jnp.zeros_like(rows)))

    return _unfused(shifted, down[0]).reshape(images.shape)


def _unfused(compute: Callable[[], jax.Array], unknown: jax.Array) -> jax.Array:
    """``compute()`` in a loop of its own.

    XLA's CPU backend drops an ``optimization_barrier`` before it fuses, but never fuses across a
    branch, even one whose arms are the same.
    """
    result: jax.Array = lax.cond(unknown.astype(bool), compute, compute)
    return result
