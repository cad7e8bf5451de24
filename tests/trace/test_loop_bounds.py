"""Loops and branches that follow from an outer index, and trips that are stated one by one."""

import random
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from flopcount import FlopcountError, FlopcountWarning, count, plan
from tests.trace.count_cases import arr

pytestmark = pytest.mark.filterwarnings("error::flopcount.FlopcountWarning")

X = arr(16, 16)


def products(fn, *args, **options):
    return count(fn, X, *args, **options).matmul_flops / (2 * 16**3)


def squared(x, low, high):
    return lax.fori_loop(low, high, lambda _, x: x @ x, x)


def for_each(trips, body):
    return lambda x: lax.fori_loop(0, trips, body, x)


def test_a_triangle():
    assert products(for_each(8, lambda i, x: squared(x, 0, i + 1))) == 8 * 9 / 2


def test_a_tetrahedron():
    def layer(i, x):
        return lax.fori_loop(0, i + 1, lambda j, x: squared(x, 0, j + 1), x)

    assert products(for_each(10, layer)) == 10 * 11 * 12 / 6


def test_a_long_triangle():
    assert products(for_each(10**5, lambda i, x: squared(x, i, 10**5))) == 10**5 * (10**5 + 1) / 2


@pytest.mark.parametrize("seed", range(8))
def test_bounds_worked_out_from_the_index_agree_with_python(seed):
    a, b, c, trips = (random.Random(seed * 4 + at).randint(1, 9) for at in range(4))

    def bounds(i, least):
        return least(i // a, c), (i * b) % 11 - 2

    expected = sum(len(range(*bounds(i, min))) for i in range(3 * trips))
    fn = for_each(3 * trips, lambda i, x: squared(x, *bounds(i, jnp.minimum)))
    assert products(fn) == expected


@pytest.mark.parametrize("reverse", [False, True])
def test_bounds_from_a_scanned_table_and_a_carried_counter(reverse):
    table = np.array([3, 0, 7, 1])

    def step(carry, limit):
        x, done = carry
        return (squared(x, done, limit), done + 1), None

    def fn(x):
        return lax.scan(step, (x, 0), table, reverse=reverse)[0][0]

    assert products(fn) == (1 + 6 + 0 + 0 if reverse else 3 + 0 + 5 + 0)


@pytest.mark.parametrize(
    ("bound", "total"),
    [
        (lambda i: jnp.cumsum(np.array([3, 0, 2, 5]))[i], 3 + 3 + 5 + 10),
        (lambda i: (jnp.arange(9) < 2 * i).sum(), 0 + 2 + 4 + 6),
        (lambda i: jnp.round(i / 2).astype(int), 0 + 0 + 1 + 2),
    ],
)
def test_bounds_that_are_added_up_or_rounded(bound, total):
    assert products(for_each(4, lambda i, x: squared(x, 0, bound(i)))) == total


def test_a_counter_that_doubles():
    def fn(x):
        step = lambda state: (squared(state[0], 0, state[1]), 2 * state[1])  # noqa: E731
        return lax.while_loop(lambda state: state[1] < 100, step, (x, 1))[0]

    assert products(fn) == 1 + 2 + 4 + 8 + 16 + 32 + 64


def test_a_branch_on_the_index():
    def every_third(i, x):
        return lax.cond(i % 3 == 0, lambda x: x @ x, lambda x: x, x)

    assert products(for_each(10, every_third)) == 4


def test_the_gradient_of_a_branch_on_the_index():
    def loss(w, x):
        step = lambda x, i: (lax.cond(i % 3 == 0, lambda: x @ w, lambda: x), None)  # noqa: E731
        return lax.scan(step, x, jnp.arange(9))[0].sum()

    assert products(jax.value_and_grad(loss, (0, 1)), X) == 3 * 3


def test_a_bound_that_is_an_argument_is_not_guessed():
    fn = lambda x, n: for_each(4, lambda i, x: squared(x, i, n))(x)  # noqa: E731
    with pytest.warns(FlopcountWarning, match="depends on the data"):
        assert products(fn, jax.ShapeDtypeStruct((), "int32")) == 4


def solve(x):
    return lax.while_loop(lambda y: y.sum() > 1e6, lambda y: y @ x, x)


def search(x):
    return lax.while_loop(lambda y: y.max() > 1e6, lambda y: solve(y @ x), x)


SOLVE, SEARCH = (f"test_loop_bounds.py:{f.__code__.co_firstlineno + 1}" for f in (solve, search))


@pytest.mark.parametrize("names", [(SOLVE, SEARCH), ("solve", "search"), (SOLVE, "search")])
def test_each_loop_is_given_its_own_trips(names):
    assert products(search, while_trips=dict(zip(names, (20, 3), strict=True))) == 3 * (1 + 20)


def test_a_loop_that_was_left_out_still_warns():
    with pytest.warns(FlopcountWarning, match=SOLVE):
        assert products(search, while_trips={SEARCH: 3}) == 3 * (1 + 1)


def test_a_name_that_matches_no_loop_lists_those_there_are():
    with pytest.raises(FlopcountError, match=f"names 'slove'.*{SOLVE}"):
        count(solve, X, while_trips={"slove": 3})


def test_trips_in_a_file_of_jobs_and_from_python(rows, tmp_path):
    jobs = tmp_path / "jobs.csv"
    cells = "solve=20 search=3", "solve = 20; search = 3", '"solve=20, search=3"'
    lines = (f'{__file__}:search,"f32[16,16]",h100,{cell}\n' for cell in cells)
    jobs.write_text("model,arg,device,while_trips\n" + "".join(lines))
    (job,) = plan(
        (search, (X,)), device="h100", mode="infer", while_trips={"solve": 20, "search": 3}
    )
    counted = [job.matmul_flops, *(row["matmul_flops"] for row in rows("plan", "--from", jobs))]
    assert counted == [63 * 2 * 16**3] * 4


@pytest.mark.parametrize("command", ["count", "plan --device h100", "bench --max-time 0.01"])
def test_trips_on_the_command_line(rows, refusal, command):
    command = *command.split(), f"{__file__}:search", "--arg", "f32[16,16]"
    (row,) = rows(*command, "--while-trips", "solve=20", "--while-trips", "search=3")
    assert row["matmul_flops"] == 63 * 2 * 16**3
    refused = partial(refusal, *command, "--while-trips")
    assert "one number for all loops" in refused(2, "--while-trips", "solve=3")
    assert "--while-trips" in refused("solve=many")
