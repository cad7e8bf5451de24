"""The closed form of each kind of parallelism. A layer has 2 products forwards and 4 backwards."""

from functools import partial

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

from flopcount import count
from flopcount.core.peak import by_kind
from tests.trace.sharded.programs import (
    HIDDEN,
    LAYERS,
    MATRIX,
    PRODUCT,
    ROWS,
    STREAM,
    WIDTH,
    exchanges,
    mesh_of,
    on,
    sgd_step,
)

STEP = 6 * LAYERS * PRODUCT
WEIGHTS = 2 * LAYERS * MATRIX
either_kind = pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=str)


def assert_split_evenly(cost, devices, flops=STEP):
    assert cost.devices == devices
    assert cost.matmul_flops == cost.model_flops == flops
    assert cost.per_device.matmul_flops == flops // devices
    assert not cost.assumptions


@either_kind
def test_data_parallel_sums_each_gradient_once(kind):
    cost = count(*sgd_step(mesh_of(kind, data=8), rows="data"))
    assert_split_evenly(cost, 8)
    assert exchanges(cost) == {("all-reduce", "data", MATRIX): 2 * LAYERS}
    assert cost.per_device.collective_bytes == 2 * WEIGHTS * 7 // 8
    assert cost.collective_bytes == 2 * WEIGHTS * 7
    assert by_kind(cost.memory)["weights"] == WEIGHTS
    assert {(each.group_size, each.carries) for each in cost.collectives} == {(8, "gradients")}


@either_kind
def test_fsdp_gathers_each_weight_for_each_pass_and_scatters_its_gradient(kind):
    cost = count(*sgd_step(mesh_of(kind, fsdp=4), rows="fsdp", width="fsdp"))
    assert_split_evenly(cost, 4)
    assert exchanges(cost) == {
        ("all-gather", "fsdp", MATRIX): 4 * LAYERS,
        ("reduce-scatter", "fsdp", MATRIX): 2 * LAYERS,
    }
    assert cost.per_device.collective_bytes == 3 * WEIGHTS * 3 // 4
    assert by_kind(cost.memory)["weights"] == WEIGHTS // 4
    assert {each.carries for each in cost.collectives if each.kind == "all-gather"} == {"weights"}


@either_kind
def test_tensor_parallel_sums_the_stream_once_in_each_pass(kind):
    """Megatron-LM's g forwards, after the second product, and its f backwards, before the first."""
    cost = count(*sgd_step(mesh_of(kind, model=4), hidden="model"))
    assert_split_evenly(cost, 4)
    assert exchanges(cost) == {("all-reduce", "model", STREAM): 2 * LAYERS}
    assert sorted(each.scope for each in cost.collectives) == ["down", "up"]
    assert by_kind(cost.memory)["weights"] == WEIGHTS // 4


@either_kind
def test_two_dimensions_are_fsdp_of_tensor_shards_and_tensor_parallelism_of_rows(kind):
    cost = count(*sgd_step(mesh_of(kind, fsdp=4, model=2), "fsdp", "fsdp", "model"))
    assert_split_evenly(cost, 8)
    assert exchanges(cost) == {
        ("all-gather", "fsdp", MATRIX // 2): 4 * LAYERS,
        ("reduce-scatter", "fsdp", MATRIX // 2): 2 * LAYERS,
        ("all-reduce", "model", STREAM // 4): 2 * LAYERS,
    }
    assert by_kind(cost.memory)["weights"] == WEIGHTS // 8
    assert cost.shardings["weights['up']"] == "P(None, 'fsdp', 'model')"


def test_recomputation_is_split_too_and_earns_nothing():
    """The second product's result isn't needed again."""
    cost = count(*sgd_step(mesh_of(data=8), rows="data", wrap=jax.checkpoint))
    assert cost.model_flops == STEP
    assert cost.per_device.by_phase()["recompute"].matmul_flops == LAYERS * PRODUCT // 8


def test_experts_exchange_their_tokens_there_and_back():
    """Each device gets a quarter of every device's rows, and each row meets one expert."""
    mesh = mesh_of(expert=4)
    exchange = partial(lax.all_to_all, axis_name="expert", split_axis=0, concat_axis=0, tiled=True)

    @jax.shard_map(mesh=mesh, in_specs=P("expert"), out_specs=P("expert"))
    def layer(up, down, sizes, x):
        hidden = jnp.tanh(lax.ragged_dot(exchange(x), up, sizes))
        return exchange(lax.ragged_dot(hidden, down, sizes))

    args = (
        on(mesh, (8, WIDTH, HIDDEN), "expert"),
        on(mesh, (8, HIDDEN, WIDTH), "expert"),
        on(mesh, (8,), "expert", dtype=jnp.int32),
        on(mesh, (ROWS, WIDTH), "expert"),
    )
    forward = count(layer, *args)
    assert_split_evenly(forward, 4, 2 * PRODUCT)
    assert exchanges(forward) == {("all-to-all", "expert", STREAM // 4): 2}
    assert forward.collective_bytes == 2 * STREAM * 3 // 4

    both = count(jax.grad(lambda *args: jnp.square(layer(*args)).sum(), (0, 1, 3)), *args)
    assert_split_evenly(both, 4, 6 * PRODUCT)
    assert exchanges(both) == {("all-to-all", "expert", STREAM // 4): 4}


def test_a_pipeline_works_through_its_bubble_and_passes_on_at_every_tick():
    """GPipe: m micro-batches take m + s − 1 ticks, and all but the last of s stages send."""
    stages, micro_batches = 4, 6
    ticks = micro_batches + stages - 1
    mesh = mesh_of(stage=stages)

    @jax.shard_map(mesh=mesh, in_specs=(P("stage"), P()), out_specs=P("stage"), check_vma=False)
    def pipeline(weights, batches):
        def tick(passed, fed):
            x = jnp.where(lax.axis_index("stage") == 0, fed, passed)
            y = jnp.tanh(x @ weights["up"][0]) @ weights["down"][0]
            return lax.ppermute(y, "stage", [(at, at + 1) for at in range(stages - 1)]), y

        padded = jnp.pad(batches, [(0, stages - 1), (0, 0), (0, 0)])
        return lax.scan(tick, jnp.zeros_like(batches[0]), padded)[1]

    weights = {
        "up": on(mesh, (stages, WIDTH, HIDDEN), "stage"),
        "down": on(mesh, (stages, HIDDEN, WIDTH), "stage"),
    }
    cost = count(pipeline, weights, on(mesh, (micro_batches, ROWS, WIDTH)))
    assert_split_evenly(cost, stages, stages * ticks * 2 * PRODUCT)
    assert exchanges(cost) == {("permute", "stage", STREAM): ticks}
    assert cost.collective_bytes == (stages - 1) * ticks * STREAM
    assert cost.per_device.collective_bytes == ticks * STREAM
    assert by_kind(cost.memory)["weights"] == 2 * MATRIX
