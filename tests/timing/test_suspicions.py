"""Timings that are of something other than the call that was asked for."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import flopcount
from flopcount.benchmark.fixture import FixtureCall
from flopcount.timing.subject import jitted

X = jnp.asarray(np.random.default_rng(0).random((256, 256), np.float32))


def test_work_on_constants_is_named_if_the_compiler_did_it_beforehand():
    subject = jitted(lambda: X @ X)
    folded = (subject.compiled.cost_analysis() or {}).get("flops", 0) < 256**3
    assert any("folded them into constants" in text for text in subject.warnings) == folded


def mostly_constant(y):
    return (jnp.sin(X[:64]) * 3 + 1) + y


def test_each_way_of_timing_passes_the_warning_on():
    y, said = X[:64], "75.0% of the FLOPs depend on no argument"
    if jax.jit(mostly_constant).lower(y).compile().cost_analysis()["flops"] > y.size:
        pytest.skip("this JAX no longer folds what a function closes over")
    assert any(
        said in text for text in flopcount.measure(mostly_constant, y, max_time_s=0).warnings
    )
    with pytest.warns(flopcount.FlopcountWarning, match=f"fn_b: {said}"):
        assert len(flopcount.compare(jnp.sin, mostly_constant, y, max_time_s=0).warnings) == 1
    with pytest.warns(flopcount.FlopcountWarning, match=said):
        FixtureCall(mostly_constant, (y,), {}, (), None, timed=True)


@pytest.mark.parametrize(
    "fn",
    [
        lambda h: lax.scan(lambda h, _: (h @ (X @ X), None), h, length=4)[0],
        lambda h: lax.cond(h.sum() > 0, lambda: h @ (X @ X), lambda: h),
    ],
)
def test_so_is_that_inside_a_loop_or_a_branch(fn):
    subject = jitted(fn, X[:1])
    folded = subject.compiled.cost_analysis()["flops"] < 256**3
    assert any("folded them into constants" in text for text in subject.warnings) == folded


@pytest.mark.parametrize("fn", [lambda y: y @ X, lambda y: y * jnp.sin(jnp.tri(256) * 3 + 1)])
def test_weights_that_are_closed_over_and_tables_made_from_nothing_are_no_cause(fn):
    assert jitted(fn, X).warnings == ()


def test_a_donated_array_is_not_sorted_again_once_it_is_in_order():
    (warning,) = jitted(jnp.sort, X, donate_argnums=0).warnings
    assert "fresh copy" in warning


def test_a_loop_that_only_other_data_decides_is_no_cause():
    def repeated(x, trips):
        return lax.fori_loop(0, trips, lambda _, x: x @ x, x)

    assert jitted(repeated, X, jnp.int32(2), donate_argnums=0).warnings == ()


def test_periodic_work_is_not_timed_on_every_call():
    seen = []

    def step(x, number):
        jax.debug.callback(lambda number: seen.append(int(number)), number)
        return lax.cond(number % 100 == 0, lambda: x @ x, lambda: x), number + 1

    subject = jitted(step, X, jnp.int32(0), donate_argnums=(0, 1))
    subject.run(2)
    jax.effects_barrier()
    assert seen == [0, 1, 2]
    assert "fed back" in subject.warnings[0]


def test_donation_that_is_lost_inside_another_function():
    inner = jax.jit(lambda x: x.at[0].set(1), donate_argnums=0)
    assert "give donate_argnums" in jitted(lambda x: inner(x), X).warnings[0]
    assert jitted(lambda x: inner(x), X, donate_argnums=0).warnings == ()


def test_a_solver_whose_input_is_donated_starts_afresh_each_time():
    trips = []

    def solve(x):
        goes_on, step = lambda state: state[0].max() > 1, lambda s: (s[0] / 2, s[1] + 1)
        x, done = lax.while_loop(goes_on, step, (x, 0))
        jax.debug.callback(lambda done: trips.append(int(done)), done)
        return x

    timing = flopcount.measure(solve, jnp.full(8, 1024.0), donate_argnums=0, max_time_s=0)
    jax.effects_barrier()
    assert set(trips) == {10}
    assert len(trips) > 6
    assert any("donated" in text and "fresh copy" in text for text in timing.warnings)


def test_a_step_whose_work_is_fixed_is_fed_back_its_results():
    seen = []

    def step(x):
        jax.debug.callback(lambda x: seen.append(int(x)), x[0])
        return lax.fori_loop(0, 3, lambda _, x: x + 1, x)

    subject = jitted(step, jnp.zeros(8), donate_argnums=0)
    subject.run(2)
    jax.effects_barrier()
    assert (seen, subject.warnings) == ([0, 3, 6], ())
