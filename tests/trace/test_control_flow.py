import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.sharding import AbstractMesh, AxisType
from jax.sharding import PartitionSpec as P

from flopcount import FlopcountError, FlopcountWarning, count
from tests.trace.count_cases import arr

pytestmark = pytest.mark.filterwarnings("error::flopcount.FlopcountWarning")

X = arr(16, 16)
PRODUCT = 2 * 16**3


def until_small(x):
    return lax.while_loop(lambda y: y.sum() > 1, lambda y: y @ x, x)


def products(fn, *args, **options):
    whole, rest = divmod(count(fn, *args, **options).matmul_flops, PRODUCT)
    assert rest == 0
    return whole


def phases(fn, *args):
    by_phase = count(fn, *args).by_phase().items()
    return {phase: part.matmul_flops // PRODUCT for phase, part in by_phase if part.matmul_flops}


def test_a_loop_that_depends_on_the_data_warns_with_its_line():
    line = until_small.__code__.co_firstlineno + 1
    with pytest.warns(FlopcountWarning, match=f"test_control_flow.py:{line} depends on the data"):
        cost = count(until_small, X)
    assert (cost.matmul_flops, len(cost.assumptions)) == (PRODUCT, 1)
    with pytest.raises(FlopcountError, match="not exact: the while loop"):
        count(until_small, X, strict=True)


@pytest.mark.parametrize("trips", [0, 1, 7])
def test_stated_trips_are_listed_and_do_not_warn(trips):
    cost = count(until_small, X, while_trips=trips, strict=True)
    assert cost.matmul_flops == trips * PRODUCT
    assert "as stated" in cost.assumptions[0]


def test_the_test_of_a_loop_runs_once_more_than_its_body():
    def fn(x):
        return lax.while_loop(lambda y: (y @ y).sum() > 1, lambda y: y / 2, x)

    assert products(fn, X, while_trips=4) == 5


@pytest.mark.parametrize(
    ("first", "goes_on", "step"),
    [
        (0, lambda i: i < 10, 1),
        (3, lambda i: i <= 20, 4),
        (9, lambda i: i > 0, -2),
        (9, lambda i: i >= 3, -3),
        (0, lambda i: i != 12, 3),
        (5, lambda i: i < 5, 1),
        (1, lambda i: jnp.greater(7, i), 2),
    ],
)
def test_a_counted_while_loop_is_exact(first, goes_on, step):
    def fn(x):
        return lax.while_loop(
            lambda c: goes_on(c[0]), lambda c: (c[0] + step, c[1] @ x), (first, x)
        )

    trips, i = 0, first
    while goes_on(i):
        trips, i = trips + 1, i + step
    assert products(fn, X, while_trips=1000) == trips


@pytest.mark.parametrize(
    ("goes_on", "step"), [(lambda i: i < 9, -1), (lambda i: i != 9, 2), (lambda i: i < 9, 0)]
)
def test_a_counter_that_misses_its_bound_is_not_trusted(goes_on, step):
    def fn(x):
        return lax.while_loop(lambda c: goes_on(c[0]), lambda c: (c[0] + step, c[1] @ x), (0, x))

    assert products(fn, X, while_trips=3) == 3


def test_a_constant_bound_is_followed_through_calls_and_loops():
    power = jax.jit(lambda x, n: lax.fori_loop(0, n + 1, lambda _, y: y @ x, x))
    assert products(lambda x: lax.fori_loop(0, 3, lambda _, y: power(y, 4), x), X) == 15


def test_dead_work_inside_loops_is_dropped():
    def in_while(x):
        return lax.while_loop(
            lambda c: c[0].sum() > 1, lambda c: (c[0] @ x, c[1] @ c[1]), (x, x @ x)
        )[0]

    def in_scan(x):
        return lax.scan(lambda c, _: (c @ x, c @ c), x, length=3)[0]

    assert products(in_while, X, while_trips=3) == products(in_scan, X) == 3


def test_what_is_printed_is_not_dead():
    def fn(x):
        jax.debug.print("{}", x @ x)
        return x

    assert products(fn, X) == 1


def test_a_branch_is_its_dearest_arm_unless_the_choice_is_known_or_free():
    def branch(choose, x):
        return lax.cond(choose, lambda: x @ x, lambda: x @ x @ x)

    flag = arr(dtype=bool)
    with pytest.warns(FlopcountWarning, match="dearest of its 2 arms"):
        assert products(branch, flag, X) == 2
    assert products(lambda x: branch(True, x), X) == 1
    assert products(lambda p, x: lax.cond(p, lambda: x @ x, lambda: x.T @ x), flag, X) == 1
    assert products(jax.vmap(branch), arr(4, dtype=bool), arr(4, 16, 16)) == 4 * 3
    assert count(jnp.diagonal, X).assumptions == ()


def test_a_linear_solve_runs_one_of_its_four_functions():
    def solve(a, b):
        return lax.custom_linear_solve(
            lambda x: a @ a @ a @ x, b, lambda _, b: a @ b, lambda _, b: a @ (a @ b)
        )

    assert products(solve, X, X) == 1
    assert phases(jax.value_and_grad(lambda a, b: solve(a, b).sum(), 1), X, X) == {
        "forward": 1,
        "backward": 2,
    }


def test_other_kinds_of_call():
    def square(x):
        return x @ x

    mapped = jax.custom_batching.custom_vmap(square)
    mapped.def_vmap(lambda size, batched, x: (x @ x @ x, True))
    assert products(mapped, X) == products(lax.composite(square, name="my.square"), X) == 1
    assert products(jax.vmap(mapped), arr(3, 16, 16)) == 6
    linear = jax.custom_derivatives.linear_call
    assert products(lambda x: linear(jnp.matmul, jnp.matmul, x, x), X) == 1
    assert products(jax.pmap(square), arr(1, 16, 16)) == 1


def test_writes_to_a_reference_are_live():
    def fn(x):
        total = jax.new_ref(jnp.zeros_like(x))
        lax.fori_loop(0, 5, lambda i, _: jax.ref.addupdate(total, ..., x @ x), None)
        return total[...]

    assert products(fn, X) == 5


def test_calls_that_double_at_each_level_take_linear_time():
    fn = jax.jit(lambda x: x @ x)
    for _ in range(40):
        fn = jax.jit(lambda x, inner=fn: inner(inner(x)))
    assert products(fn, X) == 2**40


def layer(w, x):
    return jnp.tanh(x @ w)


def test_phases_of_a_training_step():
    def step(frozen, w, x):
        features = layer(frozen, x)
        gradient = jax.grad(lambda w: jax.checkpoint(layer)(w, layer(w, features)).sum())(w)
        return w - gradient @ gradient.T @ gradient

    assert phases(step, X, X, X) == {"forward": 2, "recompute": 1, "backward": 3, "other": 2}
    many = lambda frozen, w, x: lax.fori_loop(0, 3, lambda _, w: step(frozen, w, x), w)  # noqa: E731
    assert phases(many, X, X, X) == {"forward": 6, "recompute": 3, "backward": 9, "other": 6}


@pytest.mark.parametrize("new_rules", [False, True])
def test_recomputation_inside_a_scan(new_rules):
    def loss(ws, x):
        with jax.named_scope("stack"):
            body = jax.checkpoint(lambda h, w: (jax.named_scope("dense")(layer)(w, h), None))
            return lax.scan(body, x, ws)[0].sum()

    before = jax.config.jax_remat3
    jax.config.update("jax_remat3", new_rules)
    try:
        args = jax.value_and_grad(loss), arr(5, 16, 16), X
        assert phases(*args) == {"forward": 5, "recompute": 5, "backward": 10}
        assert count(*args).by_scope()["stack/dense"].matmul_flops == 20 * PRODUCT
        assert products(jax.checkpoint(layer), X, X) == 1
    finally:
        jax.config.update("jax_remat3", before)


def test_nested_shard_maps_multiply():
    mesh = AbstractMesh((4, 2), ("a", "b"), axis_types=(AxisType.Auto,) * 2)
    inner = jax.shard_map(lambda x: x @ x, in_specs=P("b"), out_specs=P("b"), axis_names={"b"})
    outer = jax.shard_map(inner, mesh=mesh, in_specs=P("a"), out_specs=P("a"), axis_names={"a"})
    assert products(outer, arr(8, 16, 16)) == 8


def test_a_kernel_with_a_loop_under_vmap():
    def kernel(x, w, out):
        out[...] = lax.fori_loop(0, 3, lambda _, y: y @ w[...], x[...])

    tiles = pl.BlockSpec((16, 16), lambda i: (i, 0))
    whole = pl.BlockSpec((16, 16), lambda i: (0, 0))
    call = pl.pallas_call(kernel, arr(64, 16), grid=(4,), in_specs=[tiles, whole], out_specs=tiles)
    cost = count(call, arr(64, 16), X)
    assert cost.matmul_flops == 4 * 3 * PRODUCT
    assert cost.bytes == 4 * (2 * 64 * 16 + 16 * 16)  # the weights stay on the chip
    assert products(jax.vmap(call, (0, None)), arr(5, 64, 16), X) == 5 * 4 * 3


def test_an_arm_that_is_tuned_for_a_cpu_is_not_counted():
    def square(x):
        return jax.lax.platform_dependent(x, cpu=lambda x: x @ x @ x, default=lambda x: x @ x)

    assert count(square, jax.ShapeDtypeStruct((8, 8), "float32"), strict=True).flops == 2 * 8**3
