from functools import partial

import jax
import jax.numpy as jnp
import pytest

import flopcount
from flopcount.core.step import Step

X = jax.ShapeDtypeStruct((512, 512), "float32")
SIZE = 4 * 512**2


def sweeps_and_launches(fn):
    table = Step.of(flopcount.count(fn, X)).ops.table(1, 1)
    return (table.bytes * table.repeat).sum() / SIZE, (table.kernel * table.repeat).sum()


def test_a_softmax_reads_twice_and_writes_once():
    assert sweeps_and_launches(jax.nn.softmax) == (pytest.approx(3, rel=0.01), 1)
    assert flopcount.count(jax.nn.softmax, X).bytes > 4 * SIZE  # as the kernels run


def test_an_activation_rides_on_its_product():
    product = sweeps_and_launches(lambda x: x @ x)
    assert sweeps_and_launches(lambda x: jnp.tanh(x @ x)) == product


def test_each_norm_in_a_chain_takes_a_pass():
    def chain(x):
        for _ in range(10):
            x = jax.nn.softmax(x)
        return x

    assert sweeps_and_launches(chain)[0] == pytest.approx(10 + 2, rel=0.01)


def test_what_is_read_shifted_must_be_written_first():
    def smoothed(x):
        for _ in range(10):
            x = x.reshape(256, 2, 512).sum(1)[1:].repeat(3, 0)[:512]
        return x

    assert sweeps_and_launches(smoothed)[0] == flopcount.count(smoothed, X).bytes / SIZE > 10


def test_a_norm_takes_a_pass_for_its_statistics_unless_they_are_of_rows():
    rows, columns = (sweeps_and_launches(partial(jax.nn.standardize, axis=at)) for at in (1, 0))
    assert (rows, columns) == ((pytest.approx(2, rel=0.01), 1), (pytest.approx(3, rel=0.01), 1))


def test_a_shortcut_is_added_by_its_product_and_a_norm_after_it_is_a_kernel():
    product, _ = sweeps_and_launches(lambda x: x @ x)
    assert sweeps_and_launches(lambda x: x @ x + x) == (product + 1, 1)
    normed = sweeps_and_launches(lambda x: jax.nn.standardize(x @ x + x))
    assert normed == (pytest.approx(product + 1 + 2, rel=0.01), 2)


def test_a_lookup_beside_a_reduction_leaves_it_its_two_passes():
    def loss(x):
        return jax.nn.logsumexp(x, 1) - x[jnp.arange(512), jnp.arange(512)]

    assert sweeps_and_launches(loss)[0] == pytest.approx(2, rel=0.01)


def test_what_is_fused_takes_no_time_but_that_of_its_arithmetic():
    def chain(x):
        for _ in range(100):
            x = x * 2
        return x

    assert sweeps_and_launches(chain) == (2, 1)
    table = Step.of(flopcount.count(chain, X)).ops.table(1, 1)
    assert table.repeat.sum() == 1
    assert (table.vector_flops * table.repeat).sum() == 100 * 512**2
