"""GPT-2 and a U-Net in Flax Linen."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from bench.whole_steps.layouts import Layout
from bench.whole_steps.steps import Model, cross_entropy, labelled_images, tokens


class _Block(nn.Module):
    layout: Layout

    @nn.compact
    def __call__(self, x: jax.Array, _: None) -> tuple[jax.Array, None]:
        dense, norm = partial(nn.Dense, dtype=x.dtype), partial(nn.LayerNorm, dtype=x.dtype)
        drop, width, y = nn.Dropout(0.1, deterministic=False), x.shape[-1], norm()(x)
        heads = (dense(width, name=name)(y) for name in ("query", "key", "value"))
        heads = (each.reshape(*x.shape[:2], -1, 64) for each in heads)
        y = jax.nn.dot_product_attention(*heads, is_causal=True).reshape(x.shape)
        x += drop(dense(width, name="out")(y))
        y = nn.gelu(dense(4 * width, name="up")(norm()(x)))
        return self.layout.constrain(x + drop(dense(width, name="down")(y)), "b.."), None


def gpt2(
    layers: int, width: int, vocabulary: int, batch: int, length: int, layout: Layout,
    *, scan: bool = False, remat: bool = False, dtype: str = "bfloat16",
) -> Model:  # fmt: skip
    block = nn.remat(_Block, prevent_cse=not scan) if remat else _Block

    class GPT2(nn.Module):
        @nn.compact
        def __call__(self, inputs: jax.Array, targets: jax.Array) -> jax.Array:
            embed = nn.Embed(vocabulary, width, dtype=dtype, name="embed")
            x = embed(inputs) + nn.Embed(length, width, dtype=dtype)(jnp.arange(length))
            x = layout.constrain(x, "b..")
            if scan:
                streams = {"params": True, "dropout": True}
                stack = nn.scan(block, {"params": 0}, split_rngs=streams, length=layers)
                x, _ = stack(layout)(x, None)
            else:
                for _ in range(layers):
                    x, _ = block(layout)(x, None)
            logits = embed.attend(nn.LayerNorm(dtype=dtype)(x))
            return cross_entropy(layout.constrain(logits, "b.t"), targets)

    return _model(GPT2(), *tokens(batch, length))


class _Residual(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        y = x
        for _ in range(2):
            y = nn.Conv(self.width, (3, 3), dtype=x.dtype)(nn.silu(nn.GroupNorm(dtype=x.dtype)(y)))
        return y + nn.Conv(self.width, (1, 1), dtype=x.dtype)(x)


def unet(
    levels: int, width: int, batch: int, side: int, layout: Layout,
    *, remat: bool = False, dtype: str = "bfloat16",
) -> Model:  # fmt: skip
    """It learns the noise added to an image, as in diffusion."""
    block = nn.remat(_Residual) if remat else _Residual

    class UNet(nn.Module):
        @nn.compact
        def __call__(self, images: jax.Array, times: jax.Array) -> jax.Array:
            noise = jax.random.normal(self.make_rng("dropout"), images.shape)
            x = nn.Conv(width, (3, 3), dtype=dtype)(images + noise * times[:, None, None, None])
            skips = []
            for level in range(levels):
                skips.append(layout.constrain(block(width << level)(x), "b..."))
                x = nn.avg_pool(skips[-1], (2, 2), (2, 2))
            for skip in reversed(skips):
                x = nn.ConvTranspose(skip.shape[-1], (2, 2), (2, 2), dtype=dtype)(x)
                x = layout.constrain(block(skip.shape[-1])(jnp.concatenate([x, skip], -1)), "b...")
            return jnp.mean((nn.Conv(3, (3, 3), dtype=dtype)(x) - noise) ** 2)

    return _model(UNet(), *labelled_images(batch, side))


def _model(module: nn.Module, *batch: jax.ShapeDtypeStruct) -> Model:
    def loss(weights: Any, key: jax.Array, *batch: jax.Array) -> jax.Array:
        return module.apply(weights, *batch, rngs={"dropout": key})

    return Model(lambda key: module.init(key, *map(jnp.zeros_like, batch)), loss, *batch)
