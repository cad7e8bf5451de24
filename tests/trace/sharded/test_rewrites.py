"""Collectives that the GPU compiler merges or narrows after partitioning."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.sharding import PartitionSpec as P

from flopcount import count
from tests.trace.sharded.programs import HIDDEN, MATRIX, ROWS, STREAM, WIDTH, exchanges, mesh_of, on

MESH = mesh_of(model=4)
X = on(MESH, (ROWS, WIDTH), "model")


@pytest.mark.parametrize(("spec", "kind"), [(P(), "all-reduce"), (P("model"), "reduce-scatter")])
def test_products_that_are_added_up_are_summed_between_devices_once(spec, kind):
    def added(x, *weights):
        a, b, c = (lax.with_sharding_constraint(x @ w, spec) for w in weights)
        return a + b + c

    w = on(MESH, (HIDDEN, WIDTH), "model")
    cost = count(added, on(MESH, (ROWS, HIDDEN), None, "model"), w, w, w)
    assert exchanges(cost) == {(kind, "model", STREAM): 1}


def test_a_gradient_that_a_loop_accumulates_is_summed_after_it():
    def loss(w, x):
        return lax.scan(lambda x, _: (jnp.tanh(x @ w)[:, :WIDTH], None), x, length=9)[0].sum()

    cost = count(jax.grad(loss), on(MESH, (WIDTH, HIDDEN)), X)
    assert exchanges(cost) == {("all-reduce", "model", MATRIX): 1}


def test_a_psum_that_is_written_in_a_loop_stays_there():
    @jax.shard_map(mesh=MESH, in_specs=P("model"), out_specs=P())
    def total(x):
        return lax.scan(lambda so_far, row: (so_far + lax.psum(row, "model"), None), 0.0, x[:, 0])[
            0
        ]

    assert exchanges(count(total, X)) == {("all-reduce", "model", 4): ROWS // 4}


def test_a_weight_that_is_cast_for_one_product_is_gathered_in_the_narrower_type():
    def layer(x, w):
        return x @ lax.with_sharding_constraint(w, P()).astype(x.dtype)

    cost = count(layer, X.update(dtype=jnp.bfloat16), on(MESH, (WIDTH, HIDDEN), "model"))
    assert exchanges(cost) == {("all-gather", "model", MATRIX // 2): 1}
