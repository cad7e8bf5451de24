"""The time of ``count`` over that of ``jax.make_jaxpr``, on the gradient step of a deep MLP.

Run with ``python -m bench.count_speed``. The two take turns, and each call traces afresh.
``count`` pauses the garbage collector, so tracing is timed both as it comes and with that help.
"""

import statistics
import time

import jax
import jax.numpy as jnp
from jax.experimental.pallas.ops.tpu.flash_attention import flash_attention

import flopcount
from flopcount.core import units
from flopcount.core.garbage import without_garbage_collection
from flopcount.core.machine import cpu_name

TARGET, GRID_TARGET_S = 1.2, 1
ROUNDS = {200: 9, 2000: 3}


def arr(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def gradient_step():
    """A new function each time, so that JAX has no trace of it to reuse."""

    def loss(layers, x):
        for layer in layers:
            x = jnp.tanh(x @ layer["w"] + layer["b"])
        return jnp.mean(x**2)

    def step(layers, x):
        return jax.tree.map(lambda w, g: w - 0.1 * g, layers, jax.grad(loss)(layers, x))

    return step


def seconds(call, *args):
    start = time.perf_counter()
    call(*args)
    return time.perf_counter() - start


def against_tracing(build, args, rounds):
    """Seconds of each round: tracing, tracing without the collector, and counting."""
    times = []
    for _ in range(rounds):
        traced = seconds(jax.make_jaxpr(build()), *args)
        with without_garbage_collection():
            paused = seconds(jax.make_jaxpr(build()), *args)
        times.append((traced, paused, seconds(flopcount.count, build(), *args)))
    return times


def deep_networks():
    for depth, rounds in ROUNDS.items():
        args = [{"w": arr(256, 256), "b": arr(256)}] * depth, arr(32, 256)
        flopcount.count(gradient_step(), args[0][:2], args[1])
        times = against_tracing(gradient_step, args, rounds)
        tracing, _, counting = map(statistics.median, zip(*times, strict=True))
        plain, paused = (statistics.median(each[2] / each[at] for each in times) for at in (0, 1))
        print(
            f"{depth} layers: make_jaxpr {units.duration(tracing)}, "
            f"count {units.duration(counting)}, ratio {plain:.2f} (target {TARGET}), "
            f"or {paused:.2f} if tracing has no collector either"
        )


def large_grid():
    """Tiles of 128 make 1,024 × 1,024 points for each head, on each of which the mask bears."""

    def attention():
        jax.clear_caches()
        return lambda q: flash_attention(q, q, q, causal=True)

    for heads in (1, 64):
        times = against_tracing(attention, [arr(1, heads, 2**17, 128)], rounds=5)
        added = statistics.median(counted - traced for traced, _, counted in times)
        print(
            f"A grid of {heads * 2**20:,} points adds {units.duration(added)} to tracing "
            f"(target {GRID_TARGET_S} s)"
        )


def main():
    deep_networks()
    large_grid()
    print(f"jax {jax.__version__} on {cpu_name()}")


if __name__ == "__main__":
    main()
