"""The same convolution, BatchNorm and pooling, rearranged for XLA's CPU backend.

Its matrix products run near the processor's peak, but its convolutions don't, least of all their
filter gradients. Everything here computes the same values with the same ``matmul_flops``.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product

import jax
import jax.numpy as jnp
from jax import Array, lax

from flopcount.models.spec import Conv
from flopcount.networks import image_ops


def conv(x: Array, kernel: Array, spec: Conv) -> Array:
    size, _, inputs, outputs = kernel.shape
    if spec.groups > 1:
        return image_ops.conv(x, kernel, spec)
    if size > 1 and spec.stride == 1 and spec.padded and 2 * inputs >= outputs:
        y: Array = (_narrowing_conv if 2 * outputs <= inputs else _crossed_conv)(x, kernel)
        return y
    return _project(_patches(x, size, spec.stride, spec.padding), kernel.reshape(-1, outputs))


@jax.custom_vjp
def _crossed_conv(x: Array, kernel: Array) -> Array:
    """The filter's columns go with the input, and its rows with the output.

    Each side then grows by the filter's side, where whole patches would grow one by its area.
    """
    return _crossed_conv_forward(x, kernel)[0]


def _crossed_conv_forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    size, _, inputs, _ = kernel.shape
    beside = jnp.concatenate(_taps(_bordered(x, (0, size // 2)), size, 1, axis=2), axis=-1)
    by_row = _project(beside, kernel.transpose(1, 2, 0, 3).reshape(size * inputs, -1))
    return _sum_shifted(by_row, [(down, 0) for down in _reach(size)]), (beside, kernel)


def _crossed_conv_backward(saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    beside, kernel = saved
    size, _, inputs, outputs = kernel.shape
    above = jnp.concatenate(_taps(_bordered(dy, (size // 2, 0)), size, 1, axis=1)[::-1], axis=-1)
    by_column = _project(above, kernel.transpose(0, 3, 1, 2).reshape(size * outputs, -1))
    dx = _sum_shifted(by_column, [(0, -right) for right in _reach(size)])
    crossed = (_rows(beside).T @ _rows(above)).reshape(size, inputs, size, outputs)
    return dx, crossed.transpose(2, 0, 1, 3)


_crossed_conv.defvjp(_crossed_conv_forward, _crossed_conv_backward)


@jax.custom_vjp
def _narrowing_conv(x: Array, kernel: Array) -> Array:
    """With few outputs, it is cheapest to apply every tap first and shift the results."""
    size, _, inputs, _ = kernel.shape
    taps = _project(x, kernel.transpose(2, 0, 1, 3).reshape(inputs, -1))
    return _sum_shifted(taps, list(product(_reach(size), repeat=2)))


def _narrowing_conv_backward(saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    """Both gradients are products with the patches of dy, which are gathered once."""
    x, kernel = saved
    size, _, inputs, outputs = kernel.shape
    patches = _patches(dy, size, 1, size // 2)
    dx = _project(patches, kernel[::-1, ::-1].swapaxes(2, 3).reshape(-1, inputs))
    flipped = _rows(patches).T @ _rows(x)
    return dx, flipped.reshape(size, size, outputs, inputs).swapaxes(2, 3)[::-1, ::-1]


_narrowing_conv.defvjp(
    lambda x, kernel: (_narrowing_conv(x, kernel), (x, kernel)), _narrowing_conv_backward
)


def _patches(x: Array, size: int, stride: int, padding: int) -> Array:
    """For each output pixel, the input pixels under the filter, side by side."""
    batch, height, width, channels = x.shape
    if size == stride and not (padding or height % size or width % size):
        tiles = x.reshape(batch, height // size, size, width // size, size * channels)
        return tiles.swapaxes(2, 3).reshape(batch, height // size, width // size, -1)
    x = _bordered(x, (padding, padding)) if padding else x
    for axis in (2, 1):
        x = jnp.concatenate(_taps(x, size, stride, axis), axis=-1)
    return x


def _bordered(x: Array, by: tuple[int, int]) -> Array:
    """``lax.pad`` would fuse into every copy made of it, with a bounds check for each element."""
    batch, height, width, channels = x.shape
    border = jnp.zeros((batch, height + 2 * by[0], width + 2 * by[1], channels), x.dtype)
    return lax.dynamic_update_slice(border, x, (0, *by, 0))


def _taps(x: Array, size: int, stride: int, axis: int) -> list[Array]:
    """What each place of a window sees as it slides along an axis."""
    span = x.shape[axis] - size + 1
    return [lax.slice_in_dim(x, tap, tap + span, stride, axis) for tap in range(size)]


def _reach(size: int) -> range:
    """How far each tap's product must move to land on its output."""
    return range(size // 2, -(size // 2) - 1, -1)


def _sum_shifted(side_by_side: Array, shifts: Sequence[tuple[int, ...]]) -> Array:
    parts = jnp.split(side_by_side, len(shifts), axis=-1)
    return reduce(operator.add, map(_shift, parts, shifts))


def _shift(x: Array, by: tuple[int, ...]) -> Array:
    edges = [(pixels, -pixels, 0) for pixels in (0, *by, 0)]
    return lax.pad(x, jnp.zeros((), x.dtype), edges)


def _rows(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1])


def _project(x: Array, matrix: Array) -> Array:
    return (_rows(x) @ matrix).reshape(*x.shape[:-1], -1)


@jax.custom_vjp
def batch_norm(x: Array, scale: Array, offset: Array) -> tuple[Array, Array, Array]:
    return image_ops.batch_norm(x, scale, offset)


def _batch_norm_forward(
    x: Array, scale: Array, offset: Array
) -> tuple[tuple[Array, Array, Array], tuple[Array, ...]]:
    y, mean, variance = image_ops.batch_norm(x, scale, offset)
    return (y, mean, variance), (x, scale, mean, variance)


def _batch_norm_backward(
    saved: tuple[Array, ...], cotangents: tuple[Array, Array, Array]
) -> tuple[Array, Array, Array]:
    """The closed form (Ioffe and Szegedy, arXiv 1502.03167), which keeps only x.

    The mean and variance are returned for the running statistics, and get no gradient.
    """
    x, scale, mean, variance = saved
    dy, rows = (_rows(array).astype(jnp.float32) for array in (cotangents[0], x))
    inverse_std = lax.rsqrt(variance + image_ops.EPSILON)
    d_offset = dy.sum(0)
    d_scale = ((dy * rows).sum(0) - mean * d_offset) * inverse_std
    gain = scale * inverse_std
    slope = gain * d_scale * inverse_std / len(dy)
    dx = dy * gain - rows * slope + (mean * slope - gain * d_offset / len(dy))
    return dx.reshape(x.shape).astype(x.dtype), d_scale, d_offset


batch_norm.defvjp(_batch_norm_forward, _batch_norm_backward)


def concatenate(x: Array, y: Array) -> Array:
    """Without the barrier, XLA builds each concatenation afresh from all the earlier pieces."""
    rows: Array = lax.optimization_barrier(image_ops.concatenate(_rows(x), _rows(y)))
    return rows.reshape(*x.shape[:-1], -1)


def by_pixel(fn: Callable[[Array], Array], x: Array) -> Array:
    """As rows, like the products around it. XLA would store an image once for each shape."""
    return fn(_rows(x)).reshape(x.shape) if x.ndim == 4 else fn(x)


def max_pool(x: Array, window: int, stride: int, padding: int) -> Array:
    """By comparing slices, since XLA expands a window's gradient into a slow scatter."""
    edges = [(pixels, pixels, 0) for pixels in (0, padding, padding, 0)]
    x = lax.pad(x, jnp.array(-jnp.inf, x.dtype), edges)
    for axis in (2, 1):
        x = reduce(_first_largest, _taps(x, window, stride, axis))
    return x


def _first_largest(first: Array, second: Array) -> Array:
    """In a tie the first gets the whole gradient, which ``jnp.maximum`` would share out."""
    return jnp.where((second > first) | jnp.isnan(second), second, first)
