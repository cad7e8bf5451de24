"""Calls as people write them, which mean the same to whatever takes a function and arguments."""

from functools import partial, wraps

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import flopcount
from flopcount import FlopcountError, FlopcountWarning, count
from flopcount.benchmark.fixture import FixtureCall
from flopcount.targets.programs import on_one_device
from flopcount.timing.subject import jitted

pytestmark = pytest.mark.filterwarnings("error::flopcount.FlopcountWarning")

X = jnp.eye(64)
PRODUCT = 2 * 64**3
TAKERS = {
    "count": count,
    "measure": partial(flopcount.measure, max_time_s=0),
    "compare": lambda fn, *args, **more: flopcount.compare(fn, fn, *args, max_time_s=0, **more),
}


def agreed_products(fn, *args, **keywords):
    """As counted; the timer and the fixture must compile as many, and little else."""
    counted = count(fn, *args, **keywords).matmul_flops
    fixture = FixtureCall(fn, args, keywords, (), None, timed=True)
    fixture()
    assert fixture.cost.matmul_flops == counted
    for subject in (jitted(fn, *args, keywords=keywords), fixture._subject):
        assert counted <= subject.compiled.cost_analysis()["flops"] < 1.1 * counted
    for name in ("measure", "compare"):
        TAKERS[name](fn, *args, **keywords)
    return counted / PRODUCT


def tower(x, depth=1, *, w=None, scale=1.0):
    for _ in range(depth):
        x = scale * x @ (x if w is None else w)
    return x


@pytest.mark.parametrize(
    ("fn", "args", "keywords"),
    [
        (tower, (X,), {"depth": 3}),
        (tower, (), {"x": X, "depth": np.int64(3), "w": X, "scale": 0.5}),
        (tower, (X, 3), {}),
        (jax.jit(tower, static_argnames="depth"), (X,), {"depth": 3, "w": X}),
        (jax.jit(tower, static_argnums=1), (X, np.int64(3)), {}),
        (partial(jax.jit(tower, static_argnames="depth"), depth=3), (X,), {"w": X}),
        (partial(partial(jax.jit(tower, static_argnums=1), X), 3), (), {"w": X}),
        (eqx.filter_jit(tower), (X,), {"depth": 3, "w": X}),
    ],
)
def test_keywords_and_static_arguments(fn, args, keywords):
    assert agreed_products(fn, *args, **keywords) == 3


def test_an_array_given_by_keyword_is_an_input_and_may_be_a_shape():
    shape = jax.ShapeDtypeStruct((64, 64), "float32")
    by_place = count(lambda x, w: x @ w, shape, shape)
    by_name = count(lambda x, w: x @ w, shape, w=shape)
    assert by_name.peak_memory_bytes == by_place.peak_memory_bytes == 3 * 4 * 64**2


def test_a_module_that_is_the_function_takes_keywords():
    class Tower(eqx.Module):
        w: jax.Array

        def __call__(self, x, *, depth):
            return tower(x, depth, w=self.w)

    assert agreed_products(Tower(X), X, depth=2) == 2


def test_a_positional_number_is_still_traced():
    def repeated(x, trips):
        return jax.lax.fori_loop(0, trips, lambda _, x: x @ x, x)

    with pytest.warns(FlopcountWarning, match="depends on the data"):
        count(repeated, X, 5)
    assert count(repeated, X, trips=5).matmul_flops == 5 * PRODUCT


def test_a_number_that_must_be_static_leaves_the_others_traced():
    def repeated(x, trips, depth, rate=1.0):
        return jax.lax.fori_loop(0, trips, lambda _, x: tower(x, depth) * float(rate), x)

    assert count(repeated, X, np.int32(0), 2, while_trips=100).matmul_flops == 200 * PRODUCT
    assert count(repeated, X, 3, depth=1, rate=0.1, while_trips=10).matmul_flops == 10 * PRODUCT


def test_a_parameter_that_is_bound_already_is_no_clash():
    def scaled(x, *, strict):
        return x @ x * strict

    supplied = wraps(scaled)(lambda x: scaled(x, strict=2))
    for fn in (supplied, jax.jit(partial(scaled, strict=2))):
        assert count(fn, X, strict=True).matmul_flops == PRODUCT


@pytest.mark.parametrize(
    ("name", "keyword"), [("count", "strict"), ("measure", "max_time_s"), ("compare", "threshold")]
)
def test_our_own_keywords_win(name, keyword):
    needs = eval(f"lambda x, {keyword}: x * {keyword}")
    with pytest.raises(FlopcountError, match=rf"functools.partial\(fn, {keyword}=\.\.\.\)"):
        TAKERS[name](needs, X, **{keyword: 0.1})
    with pytest.warns(FlopcountWarning, match=f"{keyword} is a keyword of {name} itself"):
        TAKERS[name](eval(f"lambda x, {keyword}=1: x * {keyword}"), X, **{keyword: 0.1})
    TAKERS[name](partial(needs, **{keyword: 2}), X, **{keyword: 0.1})


def test_a_misspelt_keyword_is_named():
    with pytest.raises(FlopcountError, match=r"while_trip\b.*while_trips"):
        count(tower, X, while_trip=3)


def write(cache, value):
    return cache.at[0].set(value)


@pytest.mark.parametrize(
    ("fn", "keywords"),
    [
        (partial(jax.jit(write, donate_argnums=0), value=2.0), {}),
        (jax.jit(write, donate_argnames="cache"), {"value": 2.0}),
    ],
)
def test_donation_survives_a_keyword(fn, keywords):
    cache = jnp.ones((256, 256))
    fixture = FixtureCall(fn, (cache,), keywords, (), None, timed=True)
    for subject in (jitted(fn, cache, keywords=keywords), fixture._subject):
        assert subject.compiled.memory_analysis().alias_size_in_bytes == cache.nbytes
        subject.run(2)
    assert count(fn, cache, **keywords).peak_memory_bytes < 1.1 * cache.nbytes
    assert not cache.is_deleted()


def test_a_partial_is_compiled_for_another_device_with_its_donation():
    fn = partial(jax.jit(write, donate_argnums=0), value=2.0)
    compiled = on_one_device(fn, (X,), jax.devices()).compile()
    assert compiled.memory_analysis().alias_size_in_bytes == X.nbytes


@pytest.fixture
def training(nnx):
    def step(model, optimizer, x):
        loss, gradients = nnx.value_and_grad(lambda model: jnp.mean(model(x) ** 2))(model)
        optimizer.update(model, gradients)
        return loss

    model = nnx.Linear(64, 64, rngs=nnx.Rngs(0))
    return step, model, nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)


@pytest.mark.parametrize("how", ["cached_partial", "partial", "unjitted", "keywords", "method"])
def test_bound_modules(nnx, training, how):
    step, model, optimizer = training

    class Trainer(nnx.Module):
        def __init__(self):
            self.model, self.optimizer = model, optimizer

        def train(self, x):
            return step(self.model, self.optimizer, x)

    fn = {
        "cached_partial": lambda: nnx.cached_partial(nnx.jit(step), model, optimizer),
        "partial": lambda: partial(nnx.jit(step), model, optimizer),
        "unjitted": lambda: partial(step, model, optimizer),
        "keywords": lambda: partial(step, model=model, optimizer=optimizer),
        "method": lambda: Trainer().train,
    }[how]()
    assert agreed_products(fn, x=X) == 2  # forward, and the weights' gradient


def test_a_number_that_is_bound_beside_a_module_stays_a_constant(nnx):
    def repeated(model, trips, x):
        return jax.lax.fori_loop(0, trips, lambda _, x: model(x), x)

    fn = partial(repeated, nnx.Linear(64, 64, rngs=nnx.Rngs(0)), 8)
    assert count(fn, X).matmul_flops == 8 * PRODUCT


def test_a_module_that_updates_itself_may_be_the_function(nnx):
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(nnx.Linear(64, 64, rngs=rngs), nnx.BatchNorm(64, rngs=rngs))
    assert agreed_products(model, X) == agreed_products(partial(model), X) == 1


@pytest.mark.parametrize("name", TAKERS)
def test_a_module_that_is_closed_over_and_updated_is_refused(training, name):
    step, model, optimizer = training
    with pytest.raises(FlopcountError, match="pass the module as an argument"):
        TAKERS[name](lambda x: step(model, optimizer, x), X)
