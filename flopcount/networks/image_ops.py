"""Convolution, BatchNorm and pooling as one would write them, which GPUs and TPUs run best."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from flopcount.models.spec import Conv

CHANNELS_LAST = ("NHWC", "HWIO", "NHWC")
EPSILON = 1e-5


def conv(x: Array, kernel: Array, spec: Conv) -> Array:
    return lax.conv_general_dilated(
        x,
        kernel,
        (spec.stride,) * 2,
        [(spec.padding,) * 2] * 2,
        dimension_numbers=CHANNELS_LAST,
        feature_group_count=spec.groups,
    )


def batch_norm(x: Array, scale: Array, offset: Array) -> tuple[Array, Array, Array]:
    mean, variance = moments(x)
    return normalise(x, mean, variance, scale, offset), mean, variance


def moments(x: Array) -> tuple[Array, Array]:
    pixels = x.reshape(-1, x.shape[-1]).astype(jnp.float32)
    mean = pixels.mean(0)
    return mean, jnp.maximum(jnp.square(pixels).mean(0) - jnp.square(mean), 0)


def normalise(x: Array, mean: Array, variance: Array, scale: Array, offset: Array) -> Array:
    gain = scale * lax.rsqrt(variance + EPSILON)
    return (x * gain + (offset - mean * gain)).astype(x.dtype)


def max_pool(x: Array, window: int, stride: int, padding: int) -> Array:
    pads = [(0, 0), (padding, padding), (padding, padding), (0, 0)]
    shape, strides = (1, window, window, 1), (1, stride, stride, 1)
    pooled: Array = lax.reduce_window(x, -jnp.inf, lax.max, shape, strides, pads)
    return pooled


def concatenate(x: Array, y: Array) -> Array:
    return jnp.concatenate([x, y], axis=-1)


def by_pixel(fn: Callable[[Array], Array], x: Array) -> Array:
    return fn(x)
