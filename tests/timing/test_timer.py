import itertools
import random

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from scipy import stats

import flopcount
from flopcount.timing import sampling
from flopcount.timing.compiling import WITHOUT_CUDA_GRAPHS
from flopcount.timing.donation import Recycler
from flopcount.timing.sampling import Series
from flopcount.timing.statistics import median_interval
from flopcount.timing.subject import Subject, jitted
from flopcount.timing.timer import diagnose, time_interleaved


class FakeMachine:
    """A clock that moves only when one of its subjects runs."""

    def __init__(self):
        self.now = 0.0
        self.log = []

    def subject(self, durations, name=""):
        durations = iter(durations)

        def run(calls):
            elapsed = sum(itertools.islice(durations, calls))
            self.now += elapsed
            self.log.append(name)
            return elapsed

        return Subject(run, "fake", compile_s=7.0)


@pytest.fixture
def machine(monkeypatch):
    fake = FakeMachine()
    monkeypatch.setattr(sampling, "perf_counter", lambda: fake.now)
    monkeypatch.setattr(sampling, "page_faults", lambda: 0)
    return fake


def noisy(mean, spread, seed=0):
    rng = random.Random(seed)
    return (mean * rng.uniform(1 - spread, 1 + spread) for _ in itertools.count())


def test_warm_up_outlasts_falling_times(machine):
    cold = [0.08, 0.04, 0.02, 0.015]
    subject = machine.subject(itertools.chain(cold, itertools.repeat(0.01)))
    (timing,) = time_interleaved([subject], max_time_s=2)
    assert set(timing.samples_s) == {0.01}
    assert (timing.compile_s, timing.device, timing.warnings) == (7.0, "fake", ())


@pytest.mark.parametrize(
    ("is_kept", "growths", "slow_samples"), [(True, 2, 0), (True, 5, 2), (False, 2, 2)]
)
def test_a_few_samples_in_which_a_kept_heap_grew_are_taken_again(
    machine, monkeypatch, is_kept, growths, slow_samples
):
    warm_up, slow_s = [0.1] * 4, 0.5
    durations = [*warm_up, *[0.1, slow_s] * growths, *[0.1] * 20]

    def faults_so_far():
        return 100_000 * durations[: len(machine.log)].count(slow_s)

    monkeypatch.setattr(sampling, "page_faults", faults_so_far)
    monkeypatch.setattr(sampling.allocator, "keeps_memory", lambda: is_kept)
    (series,) = sampling.sample([machine.subject(durations)], lambda _: True, 100, min_rounds=12)
    assert len(series.samples_s) == 12
    assert series.samples_s.count(slow_s) == slow_samples
    assert series.page_faults == 100_000 * slow_samples


def test_steady_times_stop_early_and_noisy_ones_at_the_cap(machine):
    time_interleaved([machine.subject(noisy(0.01, 0.001))], max_time_s=2)
    assert machine.now < 0.5
    machine.now = 0
    time_interleaved([machine.subject(noisy(0.01, 0.9))], max_time_s=2)
    assert 2 <= machine.now < 2.03


def test_a_slow_call_still_gets_six_samples(machine):
    (timing,) = time_interleaved([machine.subject(itertools.repeat(5.0))], max_time_s=1)
    assert len(timing.samples_s) == 6


def test_subjects_take_turns_in_random_order(machine):
    subjects = [machine.subject(noisy(0.01, 0.9), name) for name in "ab"]
    first, _ = time_interleaved(subjects, max_time_s=2)
    measured = machine.log[-2 * len(first.samples_s) :]
    assert set(zip(measured[::2], measured[1::2], strict=True)) == {("a", "b"), ("b", "a")}


@pytest.mark.parametrize("n", [6, 7, 9, 20, 100, 200, 201, 1000])
def test_interval_is_the_sign_tests(n):
    expected = stats.quantile_test(np.arange(n)).confidence_interval(0.95)
    assert median_interval(range(n)) == (expected.low, expected.high)


@pytest.mark.parametrize(
    ("series", "sign", "remedy"),
    [
        (Series(100, [5e-6] * 20), "too short", "larger batch"),
        (Series(1, [0.01] * 20, page_faults=20 * 30_000), "page faults", "MALLOC_"),
        (Series(1, [0.01] * 20 + [0.0115] * 20), "drifted by +15%", "interleaved"),
        (Series(1, [0.01, 0.01, 0.01, 0.01, 0.05] * 8), "8 of 40", "other work"),
        (Series(1, [0.008, 0.012] * 3), "spans 40%", "more time"),
    ],
)
def test_each_warning_comes_alone_with_its_remedy(series, sign, remedy):
    (warning,) = diagnose(series)
    assert sign in warning
    assert remedy in warning


def test_measure_waits_for_every_output():
    finished = []

    def slow(x):
        finished.append(True)
        return x

    def fn(x):
        return x + 1, jax.pure_callback(slow, x, jnp.linalg.matrix_power(x, 9))

    subject = jitted(fn, jnp.eye(300))
    finished.clear()
    subject.run(3)
    assert len(finished) == 3


@pytest.mark.parametrize("already_jitted", [False, True])
def test_donated_state_is_fed_back_and_the_callers_survives(already_jitted):
    seen = []

    def step(state, x):
        jax.debug.callback(lambda count: seen.append(float(count)), state["count"])
        return x.sum(), {"count": state["count"] + 1, "w": state["w"] * x}

    state = {"count": jnp.float32(0), "w": jnp.ones(4)}
    if already_jitted:
        subject = jitted(jax.jit(step, donate_argnums=0), state, jnp.ones(4))
    else:
        subject = jitted(step, state, jnp.ones(4), donate_argnums=0)
    subject.run(3)
    jax.effects_barrier()
    assert seen == [0, 1, 2, 3]
    assert state["w"].sum() == 4


def test_a_spent_buffer_without_a_successor_is_replaced():
    recycler = Recycler((jnp.ones((2, 3)),), protect=False)
    recycler.args[0].delete()
    recycler.recycle(jnp.ones(6))
    assert np.asarray(recycler.args[0]).shape == (2, 3)


def test_nothing_is_compiled_while_the_clock_runs(caplog):
    subject = jitted(lambda x: x * 3, np.ones(5, np.float32))
    with jax.log_compiles():
        subject.run(2)
    assert subject.compile_s > 0
    assert not caplog.records


def test_measure_takes_static_arguments_and_modules():
    model = eqx.nn.MLP(4, 2, 8, 1, key=jax.random.key(0))
    timing = flopcount.measure(lambda m, x, n: m(x[:n]), model, jnp.ones(9), 4, max_time_s=0.02)
    assert 0 < timing.ci_s[0] <= timing.median_s <= timing.ci_s[1]
    assert timing.device.startswith("CPU")


@pytest.mark.parametrize("wrap", [lambda fn: fn, nnx.jit], ids=["plain", "nnx.jit"])
def test_updates_made_in_place_are_timed(wrap):
    def step(model, optimizer, x):
        loss, gradients = nnx.value_and_grad(lambda model: (model(x) ** 2).sum())(model)
        optimizer.update(model, gradients)
        return loss

    model = nnx.Linear(64, 64, rngs=nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.sgd(1e-9), wrt=nnx.Param)
    subject = jitted(wrap(step), model, optimizer, jnp.ones((64, 64)))
    forward_and_weight_gradient = 2 * 2 * 64**3
    assert subject.compiled.cost_analysis()["flops"] >= forward_and_weight_gradient
    assert subject.run(2) > 0


@pytest.mark.parametrize(
    ("fn", "arg", "message"),
    [
        (lambda x: None, 1.0, "returns no array"),
        (jnp.sin, jax.ShapeDtypeStruct((2,), "float32"), "needs real arrays"),
        (3, 1.0, "must be a function"),
    ],
)
def test_what_cannot_be_timed_is_refused(fn, arg, message):
    with pytest.raises(flopcount.FlopcountError, match=message):
        flopcount.measure(fn, arg)


@pytest.mark.parametrize(("dispatch_s", "warns"), [(0, False), (60e-6, True)])
def test_a_call_that_is_mostly_an_accelerators_dispatch_is_pointed_out(dispatch_s, warns):
    subject = Subject(lambda calls: calls * 100e-6, "GPU", dispatch_s=dispatch_s)
    (timing,) = time_interleaved([subject], 0)
    assert any("mostly dispatch" in warning for warning in timing.warnings) is warns


@pytest.mark.parametrize("wrap", [lambda fn: fn, jax.jit])
def test_compiler_options_reach_the_program_that_runs(wrap, monkeypatch):
    from jax._src import compiler

    seen, real = [], compiler.get_compile_options

    def spy(*args, **options):
        seen.append(options.get("env_options_overrides"))
        return real(*args, **options)

    x = jax.device_put(np.ones(3, np.float32))
    monkeypatch.setattr(compiler, "get_compile_options", spy)
    jitted(wrap(lambda x: 3 * x), x, compiler_options=WITHOUT_CUDA_GRAPHS).run(1)
    assert seen == [WITHOUT_CUDA_GRAPHS]
