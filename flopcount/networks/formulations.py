"""The operations that are written one way for a CPU, and another for every other device."""

from collections.abc import Callable
from typing import NamedTuple

import jax
from jax import Array

from flopcount.models.spec import Conv
from flopcount.networks import cpu_ops, cpu_sequence_ops, image_ops, sequence_ops


class Formulations(NamedTuple):
    conv: Callable[[Array, Array, Conv], Array]
    # Given x, scale and offset, returns the output with the batch's mean and variance.
    batch_norm: Callable[[Array, Array, Array], tuple[Array, Array, Array]]
    max_pool: Callable[[Array, int, int, int], Array]
    concatenate: Callable[[Array, Array], Array]
    by_pixel: Callable[[Callable[[Array], Array], Array], Array]  # a function of channels alone
    attention: Callable[[Array, Array, Array, sequence_ops.Scoring], Array]
    layer_norm: Callable[[Array, Array, Array], Array]


PLAIN = Formulations(
    image_ops.conv,
    image_ops.batch_norm,
    image_ops.max_pool,
    image_ops.concatenate,
    image_ops.by_pixel,
    sequence_ops.attention,
    sequence_ops.layer_norm,
)
FOR_A_CPU = Formulations(
    cpu_ops.conv,
    cpu_ops.batch_norm,
    cpu_ops.max_pool,
    cpu_ops.concatenate,
    cpu_ops.by_pixel,
    sequence_ops.stacked_attention,
    cpu_sequence_ops.layer_norm,
)


def for_platform(platform: str | None = None) -> Formulations:
    """By default, for JAX's own."""
    return FOR_A_CPU if (platform or jax.default_backend()) == "cpu" else PLAIN
