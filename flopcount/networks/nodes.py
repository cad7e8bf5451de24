"""What each node of a layer spec computes."""

from dataclasses import dataclass, field, replace
from functools import partial
from math import prod, sqrt
from typing import assert_never

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.ad_checkpoint import checkpoint_name

from flopcount.core.workload import ATTENDED, Lora, is_kept
from flopcount.models import spec
from flopcount.networks.cache import LayerCache
from flopcount.networks.experts import Routes
from flopcount.networks.formulations import Formulations
from flopcount.networks.image_ops import CHANNELS_LAST, EPSILON, normalise
from flopcount.networks.sequence_ops import Scoring, rotate, unit_rms
from flopcount.networks.variables import Arrays, Initial, Variables

KEPT = "kept"  # the tag of what remat doesn't compute again
ADAPTER = ".lora_"  # in the names of LoRA's weights
EMBEDDING = "embedding"

_STATS_MOMENTUM = 0.1
_TABLE_STD = 0.02
_RMS = spec.Norm("rms")


@dataclass
class LayerRun:
    """One pass through one layer."""

    variables: Variables
    ops: Formulations
    dtype: jnp.dtype
    training: bool
    key: Array | None = None
    embedding: Array | None = None
    remat: str = "none"
    lora: Lora | None = None
    cache: LayerCache | None = None  # in serving
    routes: Routes | None = None  # while it is among the experts
    new_stats: Arrays = field(default_factory=dict)
    penalty: Array | float = 0.0  # added to each sample's loss

    @property
    def position(self) -> Array | None:
        """Of the one token, if it is being decoded."""
        return self.cache.position if self.cache else None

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
            case spec.Dense():
                return self.dense(node, x)
            case spec.TiedOutput():
                assert self.embedding is not None
                return self.product(x, self.embedding.astype(self.dtype).T)
            case spec.Norm():
                return self.ops.by_pixel(partial(self.norm, node), x)
            case spec.Activation(function):
                return self.ops.by_pixel(getattr(jax.nn, function), x)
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
                return self.ops.concatenate(x, self.chain(body, x))
            case spec.Gated(gate, value):
                return self.chain(gate, x) * self.chain(value, x)
            case spec.Attention():
                return self.attention(node, x)
            case spec.LatentAttention():
                return self.latent_attention(node, x)
            case spec.Experts():
                return self.experts(node, x)
            case spec.Embed(vocab, features):
                table = self.variables.param(EMBEDDING, Initial((vocab, features), std=_TABLE_STD))
                return table[x].astype(self.dtype)
            case spec.Positions(length):
                table = self.table("positions", (length, width))
                return x + (table[: x.shape[1]] if self.position is None else table[self.position])
            case spec.ClassToken():
                token = jnp.broadcast_to(self.table("class_token", (1, width)), (batch, 1, width))
                return jnp.concatenate([token, x], axis=1)
            case spec.FirstToken():
                return x[:, 0]
            case spec.LastToken():
                return x[:, -1]
            case spec.Latent():
                return self.latent(x)
        assert_never(node)

    def dense(self, node: spec.Dense, x: Array) -> Array:
        name, width = self.variables.next_name("dense"), x.shape[-1]
        y = self.product(x, self.kernel(name, (width, node.features)), node.role)
        y = self.biased(name, y, node.bias)
        if self.lora and self.lora.adapts(node.role):
            down = self.kernel(f"{name}{ADAPTER}a", (width, self.lora.rank))
            up = self.kernel(f"{name}{ADAPTER}b", (self.lora.rank, node.features), gain=0)
            y += self.product(self.product(x, down, node.role), up)
        return y

    def product(self, x: Array, kernel: Array, role: str = "") -> Array:
        rows = x.reshape(-1, x.shape[-1])
        y = lax.ragged_dot(rows, kernel, self.routes.sizes) if self.routes else rows @ kernel
        return self.kept(y, role, is_dense=True).reshape(*x.shape[:-1], -1)

    def kept(self, x: Array, role: str, is_dense: bool) -> Array:
        tagged: Array = checkpoint_name(x, KEPT) if is_kept(self.remat, role, is_dense) else x
        return tagged

    def kernel(self, name: str, shape: spec.Shape, gain: float = 1) -> Array:
        initial = Initial((*self._stacked, *shape), std=sqrt(gain / prod(shape[:-1])))
        return self.variables.param(f"{name}.kernel", initial).astype(self.dtype)

    def table(self, name: str, shape: spec.Shape) -> Array:
        return self.variables.param(name, Initial(shape, std=_TABLE_STD)).astype(self.dtype)

    def biased(self, name: str, x: Array, bias: bool) -> Array:
        if not bias:
            return x
        offset = self.variables.param(f"{name}.bias", Initial((*self._stacked, x.shape[-1])))
        return x + (offset[self.routes.expert] if self.routes else offset).astype(self.dtype)

    @property
    def _stacked(self) -> spec.Shape:
        """Among the experts, every weight has an axis for them."""
        return self.routes.sizes.shape if self.routes else ()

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
        q, k, v = (
            self.dense(spec.Dense(heads * node.head_dim, node.bias, role), x)
            for role, heads in (("q", node.heads), ("k", node.kv_heads), ("v", node.kv_heads))
        )
        if node.qk_norm == "whole":
            q, k = self.norm(_RMS, q), self.norm(_RMS, k)
        q, k, v = (_in_heads(t, node.head_dim) for t in (q, k, v))
        if node.qk_norm == "head":
            q, k = self.norm(_RMS, q), self.norm(_RMS, k)
        if node.rotary:
            q, k = rotate(q, self.position), rotate(k, self.position)
        sinks = self.table("sinks", (node.heads,)) if node.sinks else None
        if cache := self.cache:
            cache.store(node.window, keys=k, values=v)
            if cache.position is not None:
                scores = cache.scores("keys", q * node.head_dim**-0.5)
                return cache.mixed("values", scores, sinks).reshape(len(x), 1, -1)
        return self.attended(q, k, v, Scoring(node.causal, node.window, sinks))

    def latent_attention(self, node: spec.LatentAttention, x: Array) -> Array:
        heads, plain, q = node.heads, node.plain_dim, x
        if node.q_rank:
            q = self.norm(_RMS, self.dense(spec.Dense(node.q_rank, node.bias, "q"), x))
        q = self.dense(spec.Dense(heads * (plain + node.rotary_dim), False, "q"), q)
        q, placed_q = jnp.split(_in_heads(q, plain + node.rotary_dim), [plain], axis=-1)
        down = self.dense(spec.Dense(node.kv_rank + node.rotary_dim, node.bias, "k v"), x)
        latent, placed_k = jnp.split(down, [node.kv_rank], axis=-1)
        latent = self.norm(_RMS, latent)
        placed_q, placed_k = (rotate(t, self.position) for t in (placed_q, placed_k[:, :, None]))
        if cache := self.cache:
            cache.store(latents=latent[:, :, None], placed_keys=placed_k)
            if cache.position is not None:
                return self.absorbed(node, cache, q, placed_q)
        up = self.dense(spec.Dense(heads * (plain + node.value_dim), False, "k v"), latent)
        k, v = jnp.split(_in_heads(up, plain + node.value_dim), [plain], axis=-1)
        placed_k = jnp.broadcast_to(placed_k, placed_q.shape)
        q, k = (jnp.concatenate(both, axis=-1) for both in ((q, placed_q), (k, placed_k)))
        return self.attended(q, k, v, Scoring(causal=True))

    def absorbed(
        self, node: spec.LatentAttention, cache: LayerCache, q: Array, placed_q: Array
    ) -> Array:
        """The expansion is applied to the one query and its result, not to every cached token."""
        width = node.plain_dim + node.value_dim
        kernel = self.kernel(self.variables.next_name("dense"), (node.kv_rank, node.heads * width))
        to_keys, to_values = jnp.split(_in_heads(kernel, width), [node.plain_dim], axis=-1)
        latent_q = jnp.einsum("bthw,rhw->bthr", q, to_keys)
        scores = cache.scores("latents", latent_q) + cache.scores("placed_keys", placed_q)
        mixed = cache.mixed("latents", scores * (node.plain_dim + node.rotary_dim) ** -0.5)
        return jnp.einsum("bthr,rhw->bthw", mixed, to_values).reshape(len(q), 1, -1)

    def attended(self, q: Array, k: Array, v: Array, scoring: Scoring) -> Array:
        y = self.ops.attention(q, k, v, scoring).reshape(*q.shape[:2], -1)
        return self.kept(y, ATTENDED, is_dense=False)

    def experts(self, node: spec.Experts, x: Array) -> Array:
        tokens = x.reshape(-1, x.shape[-1])
        routes = Routes.chosen(self.dense(spec.Dense(node.count, node.bias), tokens), node.active)
        outputs = replace(self, routes=routes).chain(node.mlp(x.shape[-1]), routes.dispatch(tokens))
        return routes.combine(outputs).reshape(x.shape)

    def latent(self, x: Array) -> Array:
        mean, raw_scale = jnp.split(x.astype(jnp.float32), 2, axis=-1)
        scale = jax.nn.softplus(raw_scale) + EPSILON
        divergence = (mean**2 + scale**2 - 1) / 2 - jnp.log(scale)  # from the standard normal
        self.penalty += divergence.sum(-1)
        noise = 0 if self.key is None else jax.random.normal(self.key, mean.shape)
        return (mean + scale * noise).astype(x.dtype)


def _in_heads(x: Array, head_dim: int) -> Array:
    return x.reshape(*x.shape[:-1], -1, head_dim)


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
