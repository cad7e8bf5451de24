"""What each node of a layer spec computes."""

from dataclasses import dataclass, field
from math import prod, sqrt
from typing import assert_never

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.ad_checkpoint import checkpoint_name

from flopcount.models import spec
from flopcount.networks.formulations import Formulations
from flopcount.networks.image_ops import CHANNELS_LAST, EPSILON, normalise
from flopcount.networks.sequence_ops import unit_rms
from flopcount.networks.variables import Arrays, Initial, Variables

DENSE_OUTPUT = "dense_output"  # the tag by which selective remat keeps them
EMBEDDING = "embedding"

_STATS_MOMENTUM = 0.1
_TABLE_STD = 0.02
_ROTARY_BASE = 10_000


@dataclass
class LayerRun:
    """One pass through one layer."""

    variables: Variables
    ops: Formulations
    dtype: jnp.dtype
    training: bool
    key: Array | None = None
    embedding: Array | None = None
    new_stats: Arrays = field(default_factory=dict)
    penalty: Array | float = 0.0  # added to each sample's loss

    def chain(self, nodes: spec.Chain, x: Array) -> Array:
        for node in nodes:
            x = self.node(node, x)
        return x

    def node(self, node: spec.Node, x: Array) -> Array:
        batch, *_, width = x.shape
        match node:
            case spec.Conv(features, size, _, groups, bias):
                name = self.variables.next_name("conv")
                kernel = self.kernel(name, (size, size, width // groups, features), gain=2)
                return self.biased(name, self.ops.conv(x, kernel, node), bias)
            case spec.ConvTranspose(features, size, stride):
                name = self.variables.next_name("conv")
                kernel = self.kernel(name, (size, size, width, features), gain=2)
                y = lax.conv_transpose(x, kernel, (stride, stride), "SAME", None, CHANNELS_LAST)
                return self.biased(name, y, True)
            case spec.Dense(features, bias):
                name = self.variables.next_name("dense")
                return self.biased(name, _dense(x, self.kernel(name, (width, features))), bias)
            case spec.TiedOutput():
                assert self.embedding is not None
                return _dense(x, self.embedding.astype(self.dtype).T)
            case spec.Norm():
                return self.norm(node, x)
            case spec.Activation(function):
                activated: Array = getattr(jax.nn, function)(x)
                return activated
            case spec.Pool("max", window, stride, padding):
                return self.ops.max_pool(x, window, stride, padding)
            case spec.Pool(_, window):
                return _average_pool(x, window)
            case spec.AdaptivePool(size):
                return _adaptive_pool(x, size)
            case spec.Reshape(shape):
                return x.reshape(batch, *shape)
            case spec.Residual(body, shortcut):
                return self.chain(body, x) + self.chain(shortcut, x)
            case spec.Concat(body):
                return jnp.concatenate([x, self.chain(body, x)], axis=-1)
            case spec.Gated(gate, value):
                return self.chain(gate, x) * self.chain(value, x)
            case spec.Attention():
                return self.attention(node, x)
            case spec.Embed(vocab, features):
                table = self.variables.param(EMBEDDING, Initial((vocab, features), std=_TABLE_STD))
                return table[x].astype(self.dtype)
            case spec.Positions(length):
                return x + self.table("positions", (length, width))[: x.shape[1]]
            case spec.ClassToken():
                token = jnp.broadcast_to(self.table("class_token", (1, width)), (batch, 1, width))
                return jnp.concatenate([token, x], axis=1)
            case spec.FirstToken():
                return x[:, 0]
            case spec.Latent():
                return self.latent(x)
        assert_never(node)

    def kernel(self, name: str, shape: spec.Shape, gain: float = 1) -> Array:
        initial = Initial(shape, std=sqrt(gain / prod(shape[:-1])))
        return self.variables.param(f"{name}.kernel", initial).astype(self.dtype)

    def table(self, name: str, shape: spec.Shape) -> Array:
        return self.variables.param(name, Initial(shape, std=_TABLE_STD)).astype(self.dtype)

    def biased(self, name: str, x: Array, bias: bool) -> Array:
        if not bias:
            return x
        return x + self.variables.param(f"{name}.bias", Initial(x.shape[-1:])).astype(self.dtype)

    def norm(self, node: spec.Norm, x: Array) -> Array:
        name = self.variables.next_name("norm")
        zeros, ones = Initial(x.shape[-1:]), Initial(x.shape[-1:], mean=1)
        scale = self.variables.param(f"{name}.scale", ones)
        if node.kind == "rms":
            return (unit_rms(x.astype(jnp.float32)) * scale).astype(x.dtype)
        offset = self.variables.param(f"{name}.offset", zeros)
        if node.kind == "layer":
            return self.ops.layer_norm(x, scale, offset)

        mean = self.variables.stat(f"{name}.mean", zeros)
        variance = self.variables.stat(f"{name}.variance", ones)
        if not self.training:
            return normalise(x, mean, variance, scale, offset)
        y, batch_mean, batch_variance = self.ops.batch_norm(x, scale, offset)
        pixels = prod(x.shape[:-1])
        unbiased = batch_variance * (pixels / max(pixels - 1, 1))
        self.new_stats[f"{name}.mean"] = mean + _STATS_MOMENTUM * (batch_mean - mean)
        self.new_stats[f"{name}.variance"] = variance + _STATS_MOMENTUM * (unbiased - variance)
        return y

    def attention(self, node: spec.Attention, x: Array) -> Array:
        batch, length, _ = x.shape
        q, k, v = (
            self.node(spec.Dense(heads * node.head_dim, node.bias), x).reshape(
                batch, length, heads, node.head_dim
            )
            for heads in (node.heads, node.kv_heads, node.kv_heads)
        )
        if node.rotary:
            q, k = _rotate(q), _rotate(k)
        return self.ops.attention(q, k, v, node.causal).reshape(batch, length, -1)

    def latent(self, x: Array) -> Array:
        mean, raw_scale = jnp.split(x.astype(jnp.float32), 2, axis=-1)
        scale = jax.nn.softplus(raw_scale) + EPSILON
        divergence = (mean**2 + scale**2 - 1) / 2 - jnp.log(scale)  # from the standard normal
        self.penalty += divergence.sum(-1)
        noise = 0 if self.key is None else jax.random.normal(self.key, mean.shape)
        return (mean + scale * noise).astype(x.dtype)


def _dense(x: Array, kernel: Array) -> Array:
    tagged: Array = checkpoint_name(x.reshape(-1, x.shape[-1]) @ kernel, DENSE_OUTPUT)
    return tagged.reshape(*x.shape[:-1], -1)


def _average_pool(x: Array, window: int) -> Array:
    batch, height, width, channels = x.shape
    rows, columns = height // window, width // window
    whole = x[:, : rows * window, : columns * window]
    return whole.reshape(batch, rows, window, columns, window, channels).mean((2, 4))


def _adaptive_pool(x: Array, size: int) -> Array:
    if size == 1:
        return x.mean((1, 2), keepdims=True)
    for axis in (1, 2):
        if (length := x.shape[axis]) != size:
            spans = [(i * length // size, -(-(i + 1) * length // size)) for i in range(size)]
            means = [lax.slice_in_dim(x, *span, axis=axis).mean(axis) for span in spans]
            x = jnp.stack(means, axis)
    return x


def _rotate(x: Array) -> Array:
    """Rotary position embedding (Su et al., arXiv 2104.09864), pairing the two halves."""
    _, length, _, dim = x.shape
    half = dim // 2
    angles = jnp.arange(length)[:, None, None] * _ROTARY_BASE ** (-jnp.arange(half) / half)
    cos, sin = jnp.cos(angles).astype(x.dtype), jnp.sin(angles).astype(x.dtype)
    a, b, odd_one = jnp.split(x, (half, 2 * half), axis=-1)
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos, odd_one], axis=-1)
