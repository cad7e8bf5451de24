"""Sharding is found wherever it is written, and follows a product through any control flow."""

import subprocess
import sys
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from flopcount import FlopcountError, FlopcountWarning, count
from flopcount.core.limits import MAX_PARTITIONED_DEVICES
from flopcount.trace.sharded import partitioning
from tests.trace.count_cases import arr
from tests.trace.sharded.programs import ROWS, STREAM, WIDTH, exchanges, mesh_of, on

MESH = mesh_of(data=4, model=2)
TYPED = mesh_of(AxisType.Explicit, data=4, model=2)
X, W = on(MESH, (ROWS, WIDTH), "data"), on(MESH, (WIDTH, WIDTH), None, "model")
BOTH = NamedSharding(MESH, P("data", "model"))
BARE = arr(ROWS, WIDTH), arr(WIDTH, WIDTH)
PRODUCT = 2 * ROWS * WIDTH**2
by_rows = partial(jax.shard_map, mesh=MESH, in_specs=(P("data"), P()), out_specs=P("data"))


def repeated(x, w, times):
    return lax.scan(lambda x, _: (x @ w, None), x, length=times, unroll=2)[0]


def kernel(x, w):
    def block(x, w, out):
        out[...] = x[...] @ w[...]

    return pl.pallas_call(block, jax.ShapeDtypeStruct(x.shape, x.dtype))(x, w)


PRODUCTS = {  # the function, its arguments, and how many products it has
    "in_shardings": (jax.jit(jnp.matmul, in_shardings=(X.sharding, W.sharding)), BARE, 1),
    "out_shardings": (jax.jit(jnp.matmul, out_shardings=BOTH), BARE, 1),
    "constraint": (lambda x, w: lax.with_sharding_constraint(x @ w, BOTH), BARE, 1),
    "partly by hand": (by_rows(jnp.matmul, axis_names={"data"}), (X, W), 1),
    "automatic inside explicit": (
        jax.sharding.auto_axes(jnp.matmul, out_sharding=P("data", "model")),
        (on(TYPED, X.shape, "data"), on(TYPED, W.shape, None, "model")),
        1,
    ),
    "loops": (lambda x, w: lax.fori_loop(0, 3, lambda _, x: repeated(x, w, 5), x), (X, W), 15),
    "printing": (lambda x, w: (jax.debug.print("{}", x[0, 0]), x @ w), (X, W), 1),
}  # fmt: skip


@pytest.mark.parametrize(("fn", "args", "products"), PRODUCTS.values(), ids=PRODUCTS)
def test_each_device_does_an_eighth(fn, args, products):
    cost = count(fn, *args, strict=True)
    assert (cost.devices, cost.matmul_flops) == (8, products * PRODUCT)
    assert cost.per_device.matmul_flops == products * PRODUCT // 8
    assert list(cost.shardings.values()) == ["P('data')", "P(None, 'model')"]


def test_a_branch_is_its_dearest_arm_on_each_device_too():
    with pytest.warns(FlopcountWarning, match="dearest"):
        cost = count(lambda p, x, w: lax.cond(p > 0, lambda: x @ w @ w, lambda: x @ w), arr(), X, W)
    assert cost.per_device.matmul_flops == 2 * PRODUCT // 8
    assert exchanges(cost) == {("all-gather", "model", STREAM // 4): 1}


@pytest.fixture(params=["nnx", "equinox"])
def linear(request):
    if request.param == "equinox":
        return eqx.filter_eval_shape(eqx.nn.Linear, WIDTH, WIDTH, False, key=jax.random.key(0))
    nnx = request.getfixturevalue("nnx")
    return nnx.eval_shape(lambda: nnx.Linear(WIDTH, WIDTH, use_bias=False, rngs=nnx.Rngs(0)))


def test_a_modules_gradient_is_summed_over_the_batchs_axis(linear):
    layer = jax.tree.map(lambda w: on(MESH, w.shape), linear)
    cost = count(jax.grad(lambda layer, x: jnp.tanh(jax.vmap(layer)(x)).sum()), layer, X)
    assert cost.per_device.matmul_flops == 2 * PRODUCT // 4
    assert exchanges(cost) == {("all-reduce", "data", 4 * WIDTH**2): 1}


@pytest.mark.parametrize("fn", [by_rows(jnp.matmul), by_rows(kernel, check_vma=False), jnp.matmul])
def test_replicated_work_is_each_devices_and_earns_no_mfu(fn):
    cost = count(fn, X, on(MESH, W.shape), strict=True)
    assert cost.model_flops == PRODUCT
    assert cost.per_device.matmul_flops == PRODUCT // 4


def test_a_kernel_outside_a_shard_map_is_said_to_run_everywhere():
    with pytest.warns(FlopcountWarning, match="pallas_call block .* in full on every device"):
        cost = count(kernel, X, on(MESH, W.shape))
    assert cost.per_device.matmul_flops == PRODUCT
    assert exchanges(cost) == {("all-gather", "data", STREAM): 1}


def test_a_program_that_cannot_be_partitioned_is_split_evenly_and_not_exact():
    other = on(mesh_of(pair=2), W.shape, None, "pair")
    with pytest.warns(FlopcountWarning, match="split evenly"):
        assert count(jnp.matmul, X, other).per_device.matmul_flops == PRODUCT // 8


def test_an_unsharded_function_is_never_compiled(monkeypatch):
    monkeypatch.delattr(partitioning, "partition")
    cost = count(jnp.matmul, on(mesh_of(data=1), X.shape, "data"), BARE[1])
    assert (cost.devices, cost.per_device, cost.collectives) == (1, cost, ())


def test_a_mesh_past_the_limit_is_refused_before_tracing():
    x = on(mesh_of(data=2 * MAX_PARTITIONED_DEVICES), (2 * MAX_PARTITIONED_DEVICES,), "data")
    with pytest.raises(FlopcountError, match=f"at most {MAX_PARTITIONED_DEVICES:,} devices"):
        count(lambda x: pytest.fail("it was traced"), x)


def test_a_mesh_of_real_devices_is_read_too():
    script = """
import jax, flopcount
jax.config.update("jax_num_cpu_devices", 4)
with jax.set_mesh(jax.make_mesh((4,), ("data",))):
    x = jax.device_put(jax.numpy.ones((64, 8)), jax.P("data"))
    cost = flopcount.count(lambda x: jax.numpy.dot(x.T, x, out_sharding=jax.P()), x, strict=True)
print(cost.per_device.matmul_flops, *(each.kind for each in cost.collectives))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == [str(2 * 16 * 8 * 8), "all-reduce"]
