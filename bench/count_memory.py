"""``peak_memory_bytes`` and ``bytes`` beside XLA's analyses of the compiled program.

Run with ``python -m bench.count_memory``. XLA's figures are for the default backend.
"""

import statistics
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from tabulate import tabulate

import flopcount
from flopcount.compilers.compiled import needed_bytes
from flopcount.core import units

TARGET = 0.15


def arr(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def mlp(batch, width, depth, activation):
    def fn(layers, x):
        for w, b in layers:
            x = activation(x @ w + b)
        return x

    return fn, [(arr(width, width), arr(width))] * depth, arr(batch, width)


def convnet(batch, size, channels, depth, pool=False, residual=False):
    def fn(filters, x):
        for w in filters:
            y = lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))
            x = jax.nn.relu(x + y if residual else y)
            if pool:
                x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        return x

    return fn, [arr(3, 3, channels, channels)] * depth, arr(batch, size, size, channels)


def attention(batch, length, width, heads, depth=1, feed_forward=False):
    def fn(blocks, x):
        for wq, wk, wv, wo, *dense in blocks:
            q, k, v = ((x @ w).reshape(batch, length, heads, -1) for w in (wq, wk, wv))
            scores = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, k) * (width / heads) ** -0.5)
            x += jnp.einsum("bhqk,bkhd->bqhd", scores, v).reshape(x.shape) @ wo
            if dense:
                x += jax.nn.gelu(jax.nn.standardize(x) @ dense[0]) @ dense[1]
        return x

    dense = [arr(width, 4 * width), arr(4 * width, width)] if feed_forward else []
    return fn, [[arr(width, width)] * 4 + dense] * depth, arr(batch, length, width)


def recurrent(steps, batch, width, gated):
    def fn(weights, xs):
        def step(state, x):
            h, c = state
            z = x @ weights[0] + h @ weights[1]
            if gated:
                i, f, g, o = jnp.split(z, 4, axis=-1)
                c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c) if gated else jnp.tanh(z)
            return (h, c), h

        return lax.scan(step, (jnp.zeros((batch, width)),) * 2, xs)[1]

    return fn, [arr(width, width * (4 if gated else 1))] * 2, arr(steps, batch, width)


MODELS = {
    "MLP, ReLU": partial(mlp, 512, 1024, 4, jax.nn.relu),
    "MLP, tanh, large batch": partial(mlp, 8192, 256, 6, jnp.tanh),
    "MLP, GELU": partial(mlp, 2048, 512, 3, jax.nn.gelu),
    "convolutions": partial(convnet, 32, 32, 64, 4),
    "convolutions, pooled": partial(convnet, 16, 64, 32, 3, pool=True),
    "convolutions, residual": partial(convnet, 8, 28, 128, 6, residual=True),
    "attention, long": partial(attention, 4, 1024, 256, 8),
    "attention, wide": partial(attention, 8, 128, 512, 4),
    "transformer": partial(attention, 8, 256, 256, 4, depth=3, feed_forward=True),
    "RNN": partial(recurrent, 100, 64, 256, gated=False),
    "LSTM": partial(recurrent, 64, 32, 256, gated=True),
    "LSTM, wide": partial(recurrent, 16, 16, 1024, gated=True),
}


def variants(fn):
    gradient = jax.grad(lambda weights, x: jnp.mean(fn(weights, x) ** 2))

    def update(weights, x):
        return jax.tree.map(lambda w, g: w - 0.1 * g, weights, gradient(weights, x))

    yield "forward", jax.jit(fn)
    yield "gradient", jax.jit(gradient)
    yield "donated step", jax.jit(update, donate_argnums=0)


def xla_memory(compiled):
    return needed_bytes(compiled.memory_analysis())


def main():
    rows, memory_errors, traffic_ratios = [], [], []
    for name, build in MODELS.items():
        fn, *args = build()
        for variant, jitted in variants(fn):
            cost, compiled = flopcount.count(jitted, *args), jitted.lower(*args).compile()
            theirs = xla_memory(compiled)
            memory_errors.append(cost.peak_memory_bytes / theirs - 1)
            sizes = map(units.size, (cost.peak_memory_bytes, theirs))
            rows.append([name, variant, *sizes, f"{memory_errors[-1]:+.1%}"])
            if build.func is not recurrent:  # XLA counts a loop's traffic once
                traffic_ratios.append(cost.bytes / compiled.cost_analysis()["bytes accessed"])
                rows[-1].append(units.times(traffic_ratios[-1]))
    headers = ["model", "function", "peak memory", "XLA's", "error", "traffic over XLA's"]
    print(tabulate(rows, headers, "github", disable_numparse=True))
    errors = list(map(abs, memory_errors))
    print(
        f"\nPeak memory: median error {statistics.median(errors):.1%} (target {TARGET:.0%}), "
        f"worst {max(errors):.1%}.\nTraffic: median {statistics.median(traffic_ratios):.2f}×."
        f"\njax {jax.__version__}, compiled for {jax.default_backend()}"
    )


if __name__ == "__main__":
    main()
