"""Attention and a transformer's norms as one would write them, which GPUs and TPUs run best."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from flopcount.networks.image_ops import EPSILON


def attention(q: Array, k: Array, v: Array, causal: bool) -> Array:
    """Each is (batch, length, heads, width), and ``k`` and ``v`` may have fewer heads."""
    return jax.nn.dot_product_attention(q, k, v, is_causal=causal)


def layer_norm(x: Array, scale: Array, offset: Array) -> Array:
    centred = x - x.mean(-1, keepdims=True, dtype=jnp.float32)
    return (unit_rms(centred) * scale + offset).astype(x.dtype)


def unit_rms(x: Array) -> Array:
    return x * lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + EPSILON)
