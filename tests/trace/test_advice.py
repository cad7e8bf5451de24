"""Each piece of advice is given where the fault is large, and not once it is mended."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import PartitionSpec as P

from flopcount import count
from tests.trace.count_cases import arr
from tests.trace.sharded.programs import mesh_of, on

MESH = mesh_of(data=8)
N = 8192  # a square of float32 is 256 MiB


def advice(fn, *args):
    return "\n".join(count(fn, *args).advice)


def test_state_that_is_not_donated():
    def step(weights, x):
        return weights - jax.grad(lambda w: jnp.tanh(x @ w).sum())(weights)

    assert "weights isn't donated" in (given := advice(step, arr(N, N), arr(8, N)))
    assert "256 MiB" in given
    assert not advice(jax.jit(step, donate_argnums=0), arr(N, N), arr(8, N))
    assert not advice(step, arr(64, 64), arr(8, 64))


def test_an_array_that_could_be_split_and_the_work_that_it_repeats():
    def layers(weights, x):
        with jax.named_scope("second"):
            return x @ weights["a"], x @ weights["b"]

    split, x = on(MESH, (N, N), None, "data"), on(MESH, (64, N))
    given = advice(layers, {"a": split, "b": on(MESH, (N, N))}, x)
    assert "weights['b'] is replicated over data, and each device holds 256 MiB" in given
    assert "free up to 224 MiB" in given
    assert "77.8% of each device's matmul FLOPs repeat" in given  # 7/8 of 9/8
    assert f"second at {__file__}:" in given
    assert not advice(layers, {"a": split, "b": split}, x)


def test_the_same_gather_in_every_trip():
    def whole(w):
        return lax.with_sharding_constraint(jnp.tanh(w), P())  # XLA may hoist a bare gather

    def looped(w, x, inside):
        return lax.scan(lambda x, _: (x @ inside(w), None), x, length=10)[0]

    args = on(MESH, (N, N), "data"), on(MESH, (64, N), "data")
    given = advice(lambda w, x: looped(w, x, whole), *args)
    assert "The same 256 MiB are gathered 10 times" in given
    assert "sending 1.97 GiB" in given  # 9 × 7/8 × 256 MiB
    assert "gathered" not in advice(lambda w, x: looped(whole(w), x, lambda w: w), *args)
