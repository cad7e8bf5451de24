from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from flopcount import FlopcountWarning, count
from tests.trace.count_cases import arr

pytestmark = pytest.mark.filterwarnings("error::flopcount.FlopcountWarning")

TILE = arr(128, 128)
PRODUCT, TILE_BYTES = 2 * 128**3, 4 * 128**2


def square(x, out):
    out[...] = x[...] @ x[...]


def products(kernel, grid):
    return count(pl.pallas_call(kernel, TILE, grid=grid), TILE).matmul_flops / PRODUCT


def test_a_loop_whose_bound_is_the_place_in_the_grid():
    def kernel(x, out):
        out[...] = lax.fori_loop(0, pl.program_id(1) + 1, lambda _, y: y @ y, x[...])

    assert products(kernel, (4, 16)) == 4 * 136


@pytest.mark.parametrize("side", [5, 1024])
def test_blocks_that_are_skipped_cost_nothing(side):
    def kernel(x, out):
        pl.when(pl.program_id(2) <= pl.program_id(1))(partial(square, x, out))

    assert products(kernel, (64, side, side)) == 64 * side * (side + 1) / 2


def test_nested_conditions():
    def kernel(x, out):
        @pl.when(pl.program_id(0) % 2 == 0)
        def _():
            last = pl.program_id(1) == pl.num_programs(1) - 1
            pl.when(last | (pl.program_id(0) == 4))(partial(square, x, out))

    assert products(kernel, (7, 5)) == 3 + 5


def guarded_by_a_table(table, x, **options):
    def kernel(table, x, out):
        pl.when(table[pl.program_id(0)] > 0)(partial(square, x, out))

    spec = pltpu.PrefetchScalarGridSpec(num_scalar_prefetch=1, grid=(6,))
    return pl.pallas_call(kernel, TILE, grid_spec=spec, **options)(table, x)


def test_a_constant_table_is_read():
    table = np.array([1, 0, 0, 2, 0, 1], np.int32)
    assert count(partial(guarded_by_a_table, table), TILE).matmul_flops == 3 * PRODUCT


def test_a_table_that_is_data_goes_by_the_estimate_or_else_the_most():
    table = jax.ShapeDtypeStruct((6,), "int32")
    declared = pl.CostEstimate(flops=2 * PRODUCT, transcendentals=0, bytes_accessed=12345)
    with pytest.warns(FlopcountWarning, match="cost_estimate"):
        cost = count(partial(guarded_by_a_table, cost_estimate=declared), table, TILE)
    assert (cost.matmul_flops, cost.bytes) == (2 * PRODUCT, 12345)
    with pytest.warns(FlopcountWarning, match="dearest"):
        assert count(guarded_by_a_table, table, TILE).matmul_flops == 6 * PRODUCT


def test_an_estimate_is_not_needed_where_the_work_is_known():
    wrong = pl.CostEstimate(flops=1, transcendentals=0, bytes_accessed=1)
    fn = pl.pallas_call(square, TILE, grid=(3,), cost_estimate=wrong)
    assert count(fn, TILE).matmul_flops == 3 * PRODUCT


@pytest.mark.parametrize(
    ("row", "fetches"),
    [(lambda i, j: i, 4), (lambda i, j: j, 16), (jnp.minimum, 1 + 1 + 3 + 4), (lambda i, j: 0, 1)],
)
def test_a_block_is_fetched_when_its_index_changes(row, fetches):
    """With the minimum, the rows are 0000 0111 0122 0123."""
    blocks = [pl.BlockSpec((128, 128), lambda i, j: (row(i, j), 0))]
    fn = pl.pallas_call(square, TILE, grid=(4, 4), in_specs=blocks)
    assert count(fn, arr(512, 128)).bytes == (fetches + 1) * TILE_BYTES


@pytest.mark.parametrize(
    ("shape", "block", "place"),
    [
        ((4, 512, 128), (None, 128, 128), lambda head, tile: (head, tile, 0)),
        ((4 * 512, 128), (128, 128), lambda head, tile: (4 * head + tile, 0)),
        ((512, 4 * 128), (128, 128), lambda head, tile: (tile, head)),
    ],
)
def test_attention_has_every_score_however_its_heads_are_laid_out(shape, block, place):
    def kernel(q, k, out):
        @pl.when(pl.program_id(2) <= pl.program_id(1))
        def _():
            scores = q[...] @ k[...].T
            out[...] += jnp.exp(scores - scores.max(1, keepdims=True)) @ k[...]

    rows = pl.BlockSpec(block, lambda head, i, j: place(head, i))
    columns = pl.BlockSpec(block, lambda head, i, j: place(head, j))
    x = arr(*shape)
    fn = pl.pallas_call(kernel, x, grid=(4, 4, 4), in_specs=[rows, columns], out_specs=rows)
    cost = count(fn, x, x)
    assert (cost.matmul_flops, cost.model_flops) == (4 * 10 * 2 * PRODUCT, 4 * 16 * 2 * PRODUCT)


def test_a_pipeline_inside_a_kernel():
    def kernel(x, out):
        block = pl.BlockSpec((128, 128), lambda i: (i, 0))
        pltpu.emit_pipeline(square, grid=(4,), in_specs=[block], out_specs=[block])(x, out)

    rows, anywhere = arr(512, 128), pl.BlockSpec(memory_space=pl.ANY)
    cost = count(pl.pallas_call(kernel, rows, in_specs=[anywhere], out_specs=anywhere), rows)
    assert (cost.matmul_flops, cost.bytes) == (4 * PRODUCT, 2 * 4 * TILE_BYTES)
    with pytest.raises(ValueError, match="Unsupported TPU"):  # as it was before the count
        pltpu.get_tpu_info()
